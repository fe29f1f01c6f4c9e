"""What earlier transactions did. A cause needs deletes and callers, of which state keeps no trace."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import Struct

from eovkit.forensics.audit import JudgedBlock
from eovkit.forensics.text import CODE_NAMES
from eovkit.ledger.codes import Code
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Key, Position
from eovkit.ledger.transaction import Read, Transaction
from eovkit.ledger.verdict import Verdict
from eovkit.validation.indexes import KeyIndex
from eovkit.wire.codec import FabricCodec
from eovkit.wire.config import FabricConfig
from eovkit.wire.envelopes import Call, call_in

# The codes that Fabric gives only to a transaction that has passed the policy stage.
ENDORSED = {"VALID", "MVCC_READ_CONFLICT", "PHANTOM_READ_CONFLICT", None}


class Actor(Struct, frozen=True, gc=False):
    """All that is remembered of a transaction. Its code is None if it is neither computed nor recorded."""

    position: Position
    tx_id: str
    code: str | None
    call: Call


class Change(NamedTuple):
    by: Actor
    exists: bool

    @property
    def version(self) -> Position | None:
        return self.by.position if self.exists else None


class Moment(NamedTuple):
    """A transaction, at the point where it is judged."""

    actor: Actor
    transaction: Transaction
    verdict: Verdict | None
    recorded: str | None
    unjudged: str


class LedgerHistory:
    def __init__(self, codec: FabricCodec, matters: Callable[[Key | str], bool] = lambda subject: True) -> None:
        """It remembers only the keys and ids that matter, so that one question takes little memory."""
        self.codec, self.matters = codec, matters
        self.changes: KeyIndex[list[Change]] = KeyIndex()
        self.policy_changes: dict[Key, list[Actor]] = {}
        self.uses: dict[str, list[Actor]] = {}
        """Up to the end of the current block. No copy in a later one can be valid."""
        self.doubtful: dict[Key, Actor] = {}
        """Policy updates of keys that may not have existed, and so may not have been written."""
        self.barred: dict[Key, Actor] = {}
        """The keys whose policy the current block has set."""
        self.settled: dict[Key, bytes] = {}
        """The configuration and the definitions, as far as the blocks before the current one have shown them."""
        self.first_block: int | None = None
        self.next_block = 0
        self.has_gaps = False

    @property
    def config(self) -> FabricConfig | None:
        return self.codec.config(self.settled[CONFIG_KEY]) if CONFIG_KEY in self.settled else None

    def moments(self, block: JudgedBlock) -> Iterator[Moment]:
        """Each transaction of the next block. It is remembered once the caller has moved on from it."""
        record, number, shared = block.record, block.record.block.number, dict[Key, bytes]()
        self.has_gaps |= self.first_block is not None and number != self.next_block
        self.first_block = number if self.first_block is None else self.first_block
        self.next_block, self.barred = number + 1, {}
        moments = []
        for slot, transaction in enumerate(record.block.transactions):
            recorded = CODE_NAMES[record.codes[slot]] if slot < len(record.codes) else None
            verdict = block.outcome.verdicts[slot] if block.outcome else None
            call = call_in(record.raw.envelopes[slot])
            actor = Actor(Position(number, slot), transaction.tx_id, code_of(verdict, recorded), call)
            moments.append(Moment(actor, transaction, verdict, recorded, block.unjudged))
            if self.matters(actor.tx_id):
                self.uses.setdefault(actor.tx_id, []).append(actor)
        for moment in moments:
            yield moment
            self.remember(moment, shared)
        self.settled |= shared

    def remember(self, moment: Moment, shared: dict[Key, bytes]) -> None:
        """With neither a verdict nor a recorded code, a transaction is taken to be valid."""
        actor, transaction = moment.actor, moment.transaction
        if moment.verdict.repolicied if moment.verdict else actor.code in ENDORSED:
            for key in moment.verdict.repolicied if moment.verdict else transaction.repolicied:
                self.barred.setdefault(key, actor)
        if actor.code not in (Code.VALID.name, None):
            return
        shared |= {key: value for key, value in transaction.writes.items() if is_shared(key)}
        for key in moment.verdict.updates if moment.verdict else transaction.written:
            if not is_shared(key) and not self.matters(key):
                continue
            exists = bool(moment.verdict.updates[key].value) if moment.verdict else self.leaves(transaction, key)
            if exists is None:
                self.doubtful[key] = actor
            elif exists or key in transaction.writes:
                self.doubtful.pop(key, None)
                self.changes[key] = changes = self.changes.get(key, [])
                changes.append(Change(actor, exists))
                if key in transaction.policies:
                    self.policy_changes.setdefault(key, []).append(actor)

    def leaves(self, transaction: Transaction, key: Key) -> bool | None:
        """Whether a key that a valid transaction writes exists after it, if the blocks show that."""
        if key in transaction.writes:
            return bool(transaction.writes[key])
        if own := next((read for read in transaction.reads if isinstance(read, Read) and read.key == key), None):
            return own.version is not None
        return last.exists if (last := self.last_change(key)) else None

    def last_change(self, key: Key, before_block: int | None = None) -> Change | None:
        changes = self.changes.get(key, [])
        if before_block is None:
            return changes[-1] if changes else None
        count = bisect_left(changes, before_block, key=lambda change: change.by.position.block)
        return changes[count - 1] if count else None


def is_shared(key: Key) -> bool:
    return key == CONFIG_KEY or (key.namespace == LIFECYCLE and not key.collection)


def code_of(verdict: Verdict | None, recorded: str | None) -> str | None:
    """The rules' own, unless Fabric may give either of two and has recorded the other."""
    if verdict is None or (verdict.alternative and verdict.alternative.name == recorded):
        return recorded
    return verdict.code.name
