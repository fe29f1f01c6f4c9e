"""The dependency graph, laid out by Graphviz once for many steps, so that nothing moves from one to the next."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import pygraphviz

from eovkit.ledger.state import Position
from eovkit.validation.dependencies import DependencyGraph, Footprint
from eovkit.viewer.display import Box, Figure, Line, Shape, Tone

At: TypeAlias = tuple[int, int]
Pair: TypeAlias = tuple[At, At]
"""The later transaction, and the earlier one that it waits for."""
Edge: TypeAlias = tuple[At, At, str]

# Graphviz slows down faster than a graph grows, and a larger one cannot be read.
MOST_NODES, _MOST_IN_A_LAYOUT = 10, 14
_WIDTH, _HEIGHT, _MARGIN, _LETTER, _BADGE = 92, 42, 10, 7.4, 16
_POINTS_PER_INCH = 72


@dataclass(frozen=True)
class Graph:
    nodes: Mapping[At, tuple[str, Tone]]
    """What each waiting transaction is doing."""
    edges: Collection[Edge]
    lacking: Collection[Edge] = ()
    """Edges that the reference has, between transactions that have none here."""
    left_out: int = 0


@dataclass(frozen=True)
class Layout:
    width: float
    height: float
    centres: list[tuple[float, float]]
    curves: list[tuple[str, float, float]]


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
    layout = lay_out(len(nodes), tuple((nodes.index(a), nodes.index(b), letters[a, b]) for a, b in pairs))
    for graph, (present, lacking) in zip(graphs, labels, strict=True):
        shapes: list[Shape] = []
        for at, (x, y) in zip(nodes, layout.centres, strict=True):
            doing, tone = graph.nodes.get(at, ("", "ghost"))
            says = f"{name_of(at)} {doing}" if doing else ""
            shapes.append(Box(x, y, _WIDTH, _HEIGHT, name_of(at), doing, key=name_of(at), says=says, tone=tone))
        for pair, (path, x, y) in zip(pairs, layout.curves, strict=True):
            later, earlier = map(name_of, pair)
            if text := present.get(pair, ""):
                says = f"{later} waits for {earlier}: {text}"
                shapes.append(Line(path, True, text, x, y, key=f"{later}>{earlier}", says=says))
            elif text := lacking.get(pair, ""):
                says = f"{later} should wait for {earlier}, but {text}"
                shapes.append(Line(path, True, text, x, y, key=f"{later}>{earlier}", says=says, tone="bad"))
        note = "An arrow points to what must go first. A dashed box is not in the graph now."
        note = "The reference has an edge that this graph lacks." if lacking else note
        note += f" {graph.left_out:,} more are waiting, and are not drawn." if graph.left_out else ""
        wide = layout.width > 520
        yield Figure("Dependency graph", layout.width, layout.height, tuple(shapes), note, wide)


@lru_cache(maxsize=256)
def lay_out(count: int, edges: tuple[tuple[int, int, int], ...]) -> Layout:
    """Graphviz gets numbers alone: the nodes at each edge's ends, and the length of its label."""
    if not count:
        return Layout(0, 0, [], [])
    graph = pygraphviz.AGraph(directed=True, strict=False, rankdir="LR", nodesep=0.25, ranksep=0.3)
    size = {"width": _WIDTH / _POINTS_PER_INCH, "height": _HEIGHT / _POINTS_PER_INCH}
    # Unconnected nodes stack upwards, so the last goes in first.
    graph.add_nodes_from(reversed(range(count)), shape="box", fixedsize="true", label="", **size)
    for later, earlier, letters in edges:
        # A blank cell keeps the label's room, whatever fonts this machine has.
        cell = f'<TD FIXEDSIZE="TRUE" WIDTH="{round(letters * _LETTER) + _BADGE}" HEIGHT="22"></TD>'
        graph.add_edge(
            earlier, later, dir="back", label=f'<<TABLE BORDER="0" CELLSPACING="0"><TR>{cell}</TR></TABLE>>'
        )
    graph.layout("dot")
    *_, width, height = map(float, graph.graph_attr["bb"].split(","))

    def point(text: str) -> tuple[float, float]:
        x, y = map(float, text.split(",")[-2:])
        return round(x + _MARGIN, 1), round(height - y + _MARGIN, 1)

    curves = []
    for later, earlier, _ in edges:
        edge = graph.get_edge(earlier, later)
        tip, *controls = map(point, edge.attr["pos"].split())
        start, *rest, end = (f"{x} {y}" for x, y in [*reversed(controls), tip])
        curves.append((f"M{start}C{' '.join(rest)}L{end}", *point(edge.attr["lp"])))
    centres = [point(graph.get_node(node).attr["pos"]) for node in range(count)]
    graph.close()
    return Layout(width + 2 * _MARGIN, height + 2 * _MARGIN, centres, curves)


def name_of(at: At) -> str:
    block, slot = at
    return f"{block}:{slot}"
