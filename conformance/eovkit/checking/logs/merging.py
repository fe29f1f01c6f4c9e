"""Puts the events of a channel's orderers in one order, in which nothing is taken before it is offered."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from eovkit.checking.logs.reading import Line
from eovkit.node.events.ordering_events import CatchUp, Message, Receive, Start, Step

Lines: TypeAlias = Sequence[Line[Any]]
Offer: TypeAlias = Message | str
"""A message, or the hash of a stored block."""


def merged(logs: Mapping[str, Lines]) -> list[tuple[str, Line[Any]]]:
    """If the logs have no such order, the last event is one that takes what nobody has offered.

    A message may come twice, so an offer stands for good, and no choice here can block a later event.
    """
    received = {line.event.message for lines in logs.values() for line in lines if isinstance(line.event, Receive)}
    queues = {name: deque(without_undone(lines, received)) for name, lines in logs.items()}
    order: list[tuple[str, Line[Any]]] = []
    offered: set[Offer | None] = {None}
    while ready := [name for name, queue in queues.items() if queue and needed_by(queue[0]) in offered]:
        for name in ready:
            order.append((name, line := queues[name].popleft()))
            offered.update(offers_of(line))
    # Most of those that are stuck only wait for another that is.
    to_come = {offer for queue in queues.values() for line in queue for offer in offers_of(line)}
    stuck = [(name, queue[0]) for name, queue in queues.items() if queue]
    return order + sorted(stuck, key=lambda head: needed_by(head[1]) in to_come)[:1]


def needed_by(line: Line[Any]) -> Offer | None:
    event = line.event
    return event.message if isinstance(event, Receive) else event.block if isinstance(event, CatchUp) else None


def offers_of(line: Line[Any]) -> list[Offer]:
    event = line.event
    return [offer for offer in (event.sent, event.stored) if offer is not None] if isinstance(event, Step) else []


def without_undone(lines: Lines, received: set[Message]) -> Iterator[Line[Any]]:
    """Leave out a step that was logged, and then killed before its write: the next start does not show it.

    That excuses only the very last step, and only if nobody has heard of it.
    """
    sends = Counter(line.event.sent for line in lines if isinstance(line.event, Step))
    for line, following in pairwise(lines):
        event, start = line.event, following.event
        if isinstance(event, Step) and isinstance(start, Start) and event.state.durable != start.state.durable:
            sends[event.sent] -= 1
            if event.sent not in received or sends[event.sent]:
                continue
        yield line
    yield lines[-1]
