"""A model's traces: its counterexample, a tour of all its transitions, or random walks."""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from eovkit.checking.check import check_model, counterexample_in, require_full_search, run_search, side_by_side
from eovkit.checking.folders import is_full_copy
from eovkit.checking.itf import Trace, encode_trace
from eovkit.checking.models import HOLDS, Model, load_models
from eovkit.checking.proofs import Proof, check_proof
from eovkit.checking.searches import plan_for
from eovkit.checking.smt.evidence import counterexample_of
from eovkit.checking.smt.theorems import Theorem, load_theorems
from eovkit.checking.states import StateReader
from eovkit.checking.tlc import QUICK_START, TOP_SPEED, workspace
from eovkit.checking.values import Map, State, Value
from eovkit.ledger.errors import InputError

DEFAULT_WALKS = 20

_NODE = re.compile(r'(-?\d+) \[label=("(?:[^"\\]|\\.)*")(,style = filled)?')
_EDGE = re.compile(r"(-?\d+) -> (-?\d+)")


class WrittenTraces(NamedTuple):
    model: Model
    files: list[Path]
    outcome: str
    """Either "holds" or the property that one of the traces breaks."""
    warnings: tuple[str, ...]


def models_with_traces(folder: Path) -> list[Model]:
    """All of a user's own, and of a full copy those that are listed for their traces."""
    models = load_models(folder)
    return list(filter(has_own_traces, models)) if is_full_copy(folder) else models


def has_own_traces(model: Model) -> bool:
    """Whether the model is listed for its traces. Any other gives random walks when asked."""
    if model.expected != HOLDS and model.deep and not model.variant:
        # A run that only backs a theorem has nothing to replay on.
        return not any(model.name in (one.witness, one.counterexample) for one in load_theorems(model.folder))
    return model.expected != HOLDS or model.tour or model.samples > 0


def generate_traces(model: Model, seed: int = 0, count: int | None = None) -> Iterator[Trace]:
    """The same model, seed and TLC give the same traces. `count` sets the walks, or cuts a tour short."""
    if isinstance(model, Theorem):
        yield replace(next(generate_traces(counterexample_of(model), seed, count)), name=model.name)
    elif isinstance(model, Proof):
        if not (trace := check_proof(model).counterexample):
            raise InputError(f"{model.name} holds, so Apalache gives no trace")
        yield trace
    elif model.expected != HOLDS and not model.walks:
        if not (trace := check_model(model).counterexample):
            raise InputError(f"model {model.name} has no counterexample: {model.expected} holds")
        yield trace
    elif model.tour:
        yield from islice(tour_of(model), count)
    else:
        yield from walks_of(model, seed, count or model.samples or DEFAULT_WALKS)


def write_traces(
    models: Sequence[Model], folder: Path, seed: int = 0, count: int | None = None
) -> Iterator[WrittenTraces]:
    """Write each model's traces as NAME.itf.json, or NAME-0000.itf.json and so on."""

    def write(model: Model) -> WrittenTraces:
        files = []
        for trace in generate_traces(model, seed, count):
            files.append(write_trace(trace, folder))
        if not files:
            raise InputError(f"{model.place}: model {model.name} gives no trace")
        # An induction's counterexample has no origin.
        outcome = (trace.origin.violates or HOLDS) if trace.origin else model.expected
        return WrittenTraces(model, files, outcome, trace.warnings)

    return side_by_side(write, models)


def tour_of(model: Model) -> Iterator[Trace]:
    search = plan_for(model).searches[0]
    with workspace(model) as folder:
        output = run_search(search, folder, "-dump", "dot", "graph.dot", exhaustive=False, tuning=QUICK_START)
        if trace := counterexample_in(output, model, search):
            yield trace
            return
        require_full_search(model, output)
        reader = StateReader(model, output.warnings)
        with (folder / "graph.dot").open(encoding="utf-8") as lines:
            graph = read_graph(lines, reader)
    for number, path in enumerate(covering_paths(graph)):
        yield reader.trace(f"{model.name}-{number:04}", path)


def walks_of(model: Model, seed: int, count: int) -> Iterator[Trace]:
    search = plan_for(model).searches[0]
    with workspace(model) as folder:
        options = ("-simulate", f"file=walk,num={count}", "-depth", str(model.depth), "-seed", str(seed))
        output = run_search(
            search, folder, *options, exhaustive=False, tuning=QUICK_START if count <= 100 else TOP_SPEED
        )
        if trace := counterexample_in(output, model, search):
            yield trace
            return
        require_full_search(model, output)
        reader = StateReader(model, output.warnings)
        files = sorted(folder.glob("walk_*"), key=lambda path: [int(n) for n in re.findall(r"\d+", path.name)])
        for number, path in enumerate(files):
            text = re.sub(r"^(\\\*|====).*", "", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
            states = re.split(r"^STATE_\d+ ==", text, flags=re.MULTILINE)[1:]
            yield reader.trace(f"{model.name}-{number:04}", [reader.read(state) for state in states])


def write_trace(trace: Trace, folder: Path) -> Path:
    path = folder / f"{trace.name}.itf.json"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_trace(trace))
    except OSError as error:
        raise InputError(f"{error.filename}: cannot write there: {error.strerror}") from None
    return path


# A tour: paths through a small model that together take every transition


@dataclass
class StateGraph:
    """Its nodes are states apart from `action`, which labels the transitions instead."""

    starts: dict[int, State] = field(default_factory=dict)
    steps: list[dict[tuple[Value, int], State]] = field(default_factory=list)
    """For each node, and each action and node that can follow, the whole state after that step."""


def read_graph(dot_lines: Iterable[str], reader: StateReader) -> StateGraph:
    """Read TLC's `-dump dot` of a run without a VIEW."""
    graph = StateGraph()
    nodes: dict[Map, int] = {}
    dumped: dict[str, tuple[int, State]] = {}
    edges = []
    for line in dot_lines:
        if edge := _EDGE.match(line):
            edges.append((edge[1], edge[2]))
        elif match := _NODE.match(line):
            state = reader.read(json.loads(match[2], strict=False))
            node = nodes.setdefault(Map(state, action=None), len(nodes))
            dumped[match[1]] = node, state
            if match[3]:
                graph.starts[node] = state
    graph.steps = [{} for _ in nodes]
    for source, target in edges:
        node, state = dumped[target]
        graph.steps[dumped[source][0]][state.get("action"), node] = state
    return graph


def covering_paths(graph: StateGraph) -> Iterator[list[State]]:
    """Each path heads for the nearest transition not yet taken, and runs until none is in reach."""
    untaken = [set(steps) for steps in graph.steps]

    def route_from(start: int) -> list[tuple[Value, int]]:
        routes: dict[int, list[tuple[Value, int]]] = {start: []}
        queue = deque([start])
        while queue:
            node = queue.popleft()
            for step in graph.steps[node]:
                if step in untaken[node]:
                    untaken[node].remove(step)
                    return [*routes[node], step]
                if step[1] not in routes:
                    routes[step[1]] = [*routes[node], step]
                    queue.append(step[1])
        return []

    for start, first in graph.starts.items():
        while route := route_from(start):
            path, node = [first], start
            while route:
                for step in route:
                    path.append(graph.steps[node][step])
                    node = step[1]
                route = route_from(node)
            yield path
