"""Orderers' logs: their messages as a chart, and the state that each last logged."""

from collections.abc import Iterator, Sequence

from eovkit.node.events.ordering_events import Message, Receive, State, Step
from eovkit.viewer.areas.ordering import append_text, role_tone
from eovkit.viewer.display import Chip, Panel, Row, row, table
from eovkit.viewer.logs.chart import Happening, Logged, charts, event_text

_COLUMNS = ["node", "role", "term", "vote", "snapshot", "last entry", "commit", "applied", "last block"]


def orderer_panels(events: Sequence[Logged], first: int, rejected: bool) -> Iterator[list[Panel]]:
    """For each event from the `first` on. Messages name a node as a consenter, and so do the lanes."""
    names = {node: line.event.name for node, line in events if line.name == "ordering.start"}
    states = {names[node]: line.event.state for node, line in events[:first]}
    happenings, sent_at = [], dict[Message, int]()
    for place, (node, line) in enumerate(events[first:]):
        event = line.event
        if isinstance(event, Receive):
            message = event.message
            arrival = message.sender, message_text(message), sent_at.get(message)
            happenings.append(Happening(names[node], event_text(line), *arrival))
        else:
            happenings.append(Happening(names[node], event_text(line)))
        if isinstance(event, Step) and event.sent:
            sent_at[event.sent] = place
    for (node, line), chart in zip(
        events[first:], charts(sorted(set(names.values())), happenings, rejected), strict=True
    ):
        states[names[node]] = line.event.state
        yield [chart, table("Orderers", _COLUMNS, (state_row(*one) for one in sorted(states.items())), wide=True)]


def message_text(message: Message) -> str:
    entries = append_text(message.index, len(message.entries), message.commit)
    return f"{message.kind} t{message.term}" + (f", {entries}" if message.kind == "Append" else "")


def state_row(name: str, state: State) -> Row:
    return row(
        name,
        Chip(state.role, role_tone(state.role)),
        str(state.term),
        state.vote or Chip("none", "faint"),
        str(state.snapshot_index),
        f"{state.last_index} t{state.last_term}",
        *map(str, (state.commit, state.applied, state.last_block)),
    )
