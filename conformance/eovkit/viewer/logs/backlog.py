"""Follows a peer's log, to know the transactions that it has received and not yet stored."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from eovkit.checking.logs.vocabulary import transactions_in, written_by
from eovkit.ledger.state import CONFIG_KEY, Key, KeyRange
from eovkit.ledger.transaction import Transaction
from eovkit.node.events import peer_events as events
from eovkit.node.events.log import Event
from eovkit.validation.dependencies import Footprint
from eovkit.viewer.graph import At, Pair, reference_edges


@dataclass
class Open:
    transaction: events.Transaction
    stage: str
    code: str = ""
    deferred: bool = False

    @property
    def in_graph(self) -> bool:
        return self.stage not in ("delivered", "decided")


@dataclass
class Backlog:
    """It believes the log, rejected event and all."""

    open: dict[At, Open] = field(default_factory=dict)
    votes: dict[At, dict[events.Vote, None]] = field(default_factory=dict)
    definitions: events.Definitions = field(default_factory=dict)
    _conflicts: dict[Pair, bool] = field(default_factory=dict)

    def follow(self, event: Event) -> None:
        match event:
            case events.PipelineStart():
                self.open = {}
            case events.SparseStart():
                kept = (at for at in sorted(event.deferred) if at in self.open)
                self.open = {at: Open(self.open[at].transaction, "waiting", deferred=True) for at in kept}
                self.votes = {}
            case events.Deliver() | events.DeliverExcerpt():
                self.definitions |= event.definitions
                stage = "delivered" if isinstance(event, events.Deliver) else "waiting"
                self.open |= {(event.block, slot): Open(tx, stage) for slot, tx in transactions_in(event)}
            case events.Extract():
                self.advance(event.at, "waiting")
            case events.Claim():
                self.advance(event.at, "claimed")
            case events.ReadDirty() | events.ReadStore():
                self.advance(event.at, "read dirty" if isinstance(event, events.ReadDirty) else "read store")
            case events.Apply():
                self.advance(event.at, "applied", event.code)
            case events.Remove():
                self.advance(event.at, "decided")
            case events.Decide():
                self.advance(event.at, "decided", event.code)
            case events.Cast() | events.Hear():
                self.votes.setdefault(event.vote.at, {})[event.vote] = None
                if isinstance(event, events.Cast):
                    self.advance(event.vote.at, "voted")
            case events.Commit():
                self.close((event.block, slot) for slot in range(len(event.codes)))
            case events.CommitLate():
                self.close(event.stored)
            case events.CommitPartly():
                self.close(event.stored)
                for at in event.deferred & self.open.keys():
                    self.open[at].deferred = True

    def advance(self, at: At, stage: str, code: str = "") -> None:
        if one := self.open.get(at):
            one.stage, one.code = stage, code or one.code

    def close(self, stored: Iterable[At]) -> None:
        for at in stored:
            self.open.pop(at, None)
            self.votes.pop(at, None)

    def conflict(self, later: At, earlier: At) -> bool:
        if (pair := (later, earlier)) not in self._conflicts:
            self._conflicts[pair] = bool(reference_edges({at: self.footprint(at) for at in pair}))
        return self._conflicts[pair]

    def footprint(self, at: At) -> Footprint:
        tx = self.open[at].transaction
        written = set(map(ledger_key, written_by(tx)))
        contracts = {tx.contract, *(key.namespace for key in written)}
        consulted = [key for contract in contracts for key in self.definitions.get(contract, ())]
        consulted += [read.key for read in tx.reads if isinstance(read, events.Get)]
        ranges = {key_range(read) for read in tx.reads if isinstance(read, events.Range)}
        keys = {CONFIG_KEY, *map(ledger_key, consulted)}
        return Footprint(Transaction(tx.id, tx.contract), keys, written, ranges, keys | written)


def ledger_key(key: events.Key) -> Key:
    return Key(key.namespace, key.collection, key.name.encode("latin-1", "backslashreplace"))


def key_range(scan: events.Range) -> KeyRange:
    """The first private key of a namespace comes after all its public ones."""
    end = (
        Key(scan.namespace, "\0", b"")
        if scan.end is None
        else ledger_key(events.Key(scan.namespace, "", scan.end))
    )
    return KeyRange(ledger_key(events.Key(scan.namespace, "", scan.start)), end)
