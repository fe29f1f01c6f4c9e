"""The ordering model's values as the reference's, and back. A hash is the list of all ids so far."""

import json
from collections.abc import Iterable
from functools import lru_cache

from eovkit.checking.values import Record, Value
from eovkit.ordering.blocks import BatchSize, CutBlock, Envelope, LogEntry, Message, Settings, Snapshot

NO_BLOCK = Record(number=-1, previous=(), data=())


def genesis_block(founders: Iterable[str], limits: BatchSize) -> CutBlock:
    return CutBlock(0, b"[]", (Envelope(b"", 0, Settings(tuple(sorted(founders)), limits)),))


def symbolic_hash(block: CutBlock) -> bytes:
    ids = [int(envelope.data) for envelope in block.envelopes if block.number]
    return json.dumps([*json.loads(block.previous_hash), ids]).encode()


def to_envelope(envelope: Value, limits: BatchSize) -> Envelope:
    members = tuple(sorted(envelope["members"]))
    return Envelope(
        b"%d" % envelope["id"],
        envelope["size"],
        Settings(members, limits, envelope["sequence"]) if members else None,
    )


def from_envelope(envelope: Envelope) -> Value:
    members = frozenset(envelope.settings.consenters if envelope.settings else ())
    sequence = envelope.settings.sequence if envelope.settings else 0
    return Record(id=int(envelope.data), size=envelope.size, members=members, sequence=sequence)


@lru_cache(maxsize=1024)
def from_block(block: CutBlock | None) -> Value:
    if block is None:
        return NO_BLOCK
    data = tuple(map(from_envelope, block.envelopes)) if block.number else ()
    return Record(number=block.number, previous=tuple(map(tuple, json.loads(block.previous_hash))), data=data)


def from_entries(entries: Iterable[LogEntry]) -> Value:
    return tuple(Record(term=entry.term, block=from_block(entry.block)) for entry in entries)


def from_snapshot(snapshot: Snapshot) -> Value:
    members = frozenset(snapshot.settings.consenters)
    return Record(
        index=snapshot.index,
        term=snapshot.term,
        height=snapshot.height,
        members=members,
        sequence=snapshot.settings.sequence,
    )


def from_message(message: Message) -> Value:
    return Record(
        kind=message.kind,
        sender=message.sender,
        receiver=message.receiver,
        term=message.term,
        index=message.index,
        logTerm=message.log_term,
        commit=message.commit,
        entries=from_entries(message.entries),
        snapshot=frozenset([from_snapshot(message.snapshot)] if message.snapshot else []),
        envelope=frozenset([from_envelope(message.envelope)] if message.envelope else []),
    )
