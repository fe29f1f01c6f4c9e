"""The dependency graph, laid out once for many steps, so that nothing moves from one to the next."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from eovkit.ledger.state import Position
from eovkit.validation.dependencies import DependencyGraph, Footprint
from eovkit.viewer.display import Box, Figure, Line, Shape, Tone
from eovkit.viewer.layout import BOX_HEIGHT, BOX_WIDTH, lay_out

At: TypeAlias = tuple[int, int]
Pair: TypeAlias = tuple[At, At]
"""The later transaction, and the earlier one that it waits for."""
Edge: TypeAlias = tuple[At, At, str]

# A larger graph cannot be read.
MOST_NODES, _MOST_IN_A_LAYOUT = 10, 14

_MEANINGS = {
    "rw": "the later one reads a key that the earlier writes",
    "wr": "the later one writes a key that the earlier reads",
    "ww": "both write one key",
    "pr": "the later one scans a range that the earlier writes in",
    "pw": "the later one writes in a range that the earlier scans",
    "ep-rw": "the later one needs a contract's definition that the earlier writes",
    "ep-wr": "the later one writes a contract's definition that the earlier needs",
    "ep-ww": "both write one contract's definition",
    "id": "both have one id, in one block",
    "config": "one of them changes the channel's configuration",
}


@dataclass(frozen=True)
class Graph:
    nodes: Mapping[At, tuple[str, Tone]]
    """What each waiting transaction is doing."""
    edges: Collection[Edge]
    lacking: Collection[Edge] = ()
    """Edges that the reference has, between transactions that have none here."""
    left_out: int = 0


def reference_edges(footprints: Mapping[At, Footprint]) -> list[Edge]:
    graph = DependencyGraph()
    for at in sorted(footprints):
        graph.add(Position(*at), footprints[at])
    return sorted(graph.edges())


def graph_figures(graphs: Sequence[Graph]) -> Iterator[Figure]:
    """One for each graph. Successive graphs share a layout for as long as their nodes fit in one."""
    run: list[Graph] = []
    nodes: set[At] = set()
    for graph in map(cut_down, graphs):
        if len(nodes | graph.nodes.keys()) > _MOST_IN_A_LAYOUT:
            yield from figures_in_one_layout(run, sorted(nodes))
            run, nodes = [], set()
        run.append(graph)
        nodes.update(graph.nodes)
    yield from figures_in_one_layout(run, sorted(nodes))


def cut_down(graph: Graph) -> Graph:
    nodes = dict(sorted(graph.nodes.items())[:MOST_NODES])
    edges, lacking = (
        [e for e in some if e[0] in nodes and e[1] in nodes] for some in (graph.edges, graph.lacking)
    )
    return Graph(nodes, edges, lacking, graph.left_out + len(graph.nodes) - len(nodes))


def labelled(edges: Iterable[Edge], form: str = "{}") -> dict[Pair, str]:
    kinds = defaultdict(list)
    for later, earlier, kind in sorted(edges):
        kinds[later, earlier].append(kind)
    return {pair: form.format(" ".join(names)) for pair, names in kinds.items()}


def figures_in_one_layout(graphs: Sequence[Graph], nodes: Sequence[At]) -> Iterator[Figure]:
    labels = [(labelled(graph.edges), labelled(graph.lacking, "lacks {}")) for graph in graphs]
    letters: dict[Pair, int] = defaultdict(int)
    for present, lacking in labels:
        for pair, text in (lacking | present).items():
            letters[pair] = max(letters[pair], min(len(text), 40))
    pairs = sorted(letters)
    kinds = {kind for graph in graphs for *_, kind in (*graph.edges, *graph.lacking)}
    terms = tuple(f"{kind}: {meaning}." for kind, meaning in _MEANINGS.items() if kind in kinds)
    layout = lay_out(len(nodes), tuple((nodes.index(a), nodes.index(b), letters[a, b]) for a, b in pairs))
    for graph, (present, lacking) in zip(graphs, labels, strict=True):
        shapes: list[Shape] = []
        for at, (x, y) in zip(nodes, layout.centres, strict=True):
            doing, tone = graph.nodes.get(at, ("", "ghost"))
            says = f"{name_of(at)} {doing}" if doing else ""
            shapes.append(
                Box(x, y, BOX_WIDTH, BOX_HEIGHT, name_of(at), doing, key=name_of(at), says=says, tone=tone)
            )
        for pair, (path, x, y) in zip(pairs, layout.curves, strict=True):
            later, earlier = map(name_of, pair)
            if text := present.get(pair, ""):
                says = f"{later} waits for {earlier}: {text}"
                tone = "" if pair[0] > pair[1] else "alarm"
                shapes.append(Line(path, True, text, x, y, key=f"{later}>{earlier}", says=says, tone=tone))
            elif text := lacking.get(pair, ""):
                says = f"{later} should wait for {earlier}, but {text}"
                shapes.append(Line(path, True, text, x, y, key=f"{later}>{earlier}", says=says, tone="bad"))
        note = "An arrow points to what must go first. A dashed box is not in the graph now."
        note += " A dashed arrow is one that the reference draws, and this run did not." if lacking else ""
        note += f" {graph.left_out:,} more are waiting, and are not drawn." if graph.left_out else ""
        wide = layout.width > 520
        yield Figure("Dependency graph", layout.width, layout.height, tuple(shapes), note, wide, terms)


def name_of(at: At) -> str:
    block, slot = at
    return f"{block}:{slot}"
