"""Paths through a small model that together take every transition."""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from eovkit.checking.states import StateReader
from eovkit.checking.values import Map, State, Value

_NODE = re.compile(r'(-?\d+) \[label=("(?:[^"\\]|\\.)*")(,style = filled)?')
_EDGE = re.compile(r"(-?\d+) -> (-?\d+)")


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
