"""The settled prefix that the trace specs drop: a peer's stored entries and ids, and the chain so far."""

from collections.abc import Iterable
from typing import Any

from eovkit.checking.logs.reading import Line, Stream
from eovkit.checking.logs.script import Objection
from eovkit.checking.logs.vocabulary import transactions_in
from eovkit.ledger.errors import InputError
from eovkit.node.events import peer_events as events
from eovkit.node.events.peer_events import Entry, Key


class Store:
    """Takes only updates that TLC has agreed with, since a check ends at the first that it has not."""

    def __init__(self) -> None:
        self.entries: dict[Key, Entry] = {}
        self.ids: dict[str, int] = {}
        """The block that first used each."""
        self._last_blocks: dict[Key, int] = {}

    def look_up(self, keys: Iterable[Key]) -> list[Entry]:
        return [self.entries[key] for key in keys if key in self.entries]

    def write(self, updates: Iterable[Entry]) -> None:
        for entry in updates:
            if entry.value:
                self.entries[entry.key] = entry
            else:
                self.entries.pop(entry.key, None)

    def use(self, ids: Iterable[str], number: int) -> None:
        for tx_id in ids:
            self.ids.setdefault(tx_id, number)

    def note_expiry(self, event: events.Apply | events.Decide) -> None:
        for entry in event.updates if self._last_blocks else ():
            self._last_blocks.pop(entry.key, None)
        self._last_blocks.update(event.expires)

    def require_unexpired(self, keys: Iterable[Key], number: int, line: Line[Any]) -> None:
        if self._last_blocks and any(self._last_blocks.get(key, number) < number for key in keys):
            raise InputError(f"{line}: the transaction touches expired private data, which the specs leave out")


class Chain:
    """A channel's blocks, as they first appear in its peers' logs. Every peer must get the same, each time."""

    def __init__(self, streams: Iterable[Stream]) -> None:
        self.ids: dict[int, list[str]] = {}
        self._transactions: dict[tuple[int, int], events.Transaction] = {}
        self._first: dict[int, Line[Any]] = {}
        for line in (line for stream in streams for line in stream.lines):
            if isinstance(event := line.event, events.Deliver | events.DeliverExcerpt):
                self._first.setdefault(event.block, line)
                self.ids.setdefault(event.block, ids_in(event))
                for slot, transaction in transactions_in(event):
                    self._transactions.setdefault((event.block, slot), transaction)

    def require_same(self, line: Line[events.Deliver | events.DeliverExcerpt]) -> None:
        event, number = line.event, line.event.block
        same = all(self._transactions[number, slot] == transaction for slot, transaction in transactions_in(event))
        if not same or ids_in(event) != self.ids[number]:
            raise Objection(line, "Deliver", f"block {number} is the same each time (see {self._first[number]})")


def ids_in(event: events.Deliver | events.DeliverExcerpt) -> list[str]:
    return [one.id for one in (event.transactions if isinstance(event, events.Deliver) else event.labels)]
