"""What the logs of an organisation's sparse peers say to each other: their votes, and their snapshots."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from eovkit.checking.logs.reading import Line, Stream
from eovkit.checking.logs.script import Objection
from eovkit.ledger.errors import InputError
from eovkit.node.events import peer_events as events
from eovkit.node.events.peer_events import Entry, Key, Position, Vote
from eovkit.sparse.filters import NOTHING, Filter


def filter_of(start: events.SparseStart) -> Filter:
    return Filter(start.contracts, start.inverted)


class Testimony:
    """Each peer's own check vouches for what is taken from its log here."""

    def __init__(self, streams: Sequence[Stream]) -> None:
        self.labels: dict[int, Sequence[events.Label]] = {}
        self.receivers: dict[int, set[tuple[str, Filter]]] = defaultdict(set)
        self.votes: set[Vote] = set()
        self.decisions: dict[Position, dict[Filter, events.Decide]] = defaultdict(dict)
        self.unmatched: set[Vote] = set()
        """Votes that were heard from a peer whose log is not given."""
        for stream in streams:
            held = NOTHING
            for event, *_ in stream.lines:
                match event:
                    case events.SparseStart():
                        held = filter_of(event)
                    case events.DeliverExcerpt():
                        self.labels.setdefault(event.block, event.labels)
                        self.receivers[event.block].add((stream.node, held))
                    case events.Cast():
                        self.votes.add(event.vote)
                    case events.Decide():
                        self.decisions[event.at][held] = event

    def written_keys(self) -> set[Key]:
        return {entry.key for all_ in self.decisions.values() for one in all_.values() for entry in one.updates}

    def require_cast(self, line: Line[events.Hear], hearer: str) -> None:
        vote = line.event.vote
        if vote in self.votes:
            return
        number, slot = vote.at
        labels = self.labels.get(number, ())
        named = labels[slot].contracts if slot < len(labels) else frozenset()
        for name, held in sorted(self.receivers.get(number, ()), key=str):
            if name != hearer and set(filter(held.covers, named)) == vote.contracts:
                raise Objection(
                    line, "Hear", f"a peer has cast this vote ({name} holds its contracts, and has not)"
                )
        self.unmatched.add(vote)

    def decisions_below(self, height: int, wanted: Filter, line: Line[Any]) -> Iterator[events.Decide]:
        """In block order, all that make up a snapshot of some contracts."""
        for number in range(height):
            if number not in self.labels:
                raise _no_donor(line, f"block {number}")
            for slot, label in enumerate(self.labels[number]):
                decisions = self.decisions.get((number, slot), {})
                for contract in filter(wanted.covers, label.contracts):
                    if not any(held.covers(contract) for held in decisions):
                        raise _no_donor(line, f"the outcome of transaction {number}:{slot} for {contract!r}")
                yield from decisions.values()


def held_by(wanted: Filter, entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if wanted.holds(entry.key.namespace)]


def _no_donor(line: Line[Any], lacking: str) -> InputError:
    return InputError(
        f"{line}: the peer starts from a snapshot, and none of its organisation's logs has {lacking}. "
        "Give the donor's log too."
    )
