"""An orderer that logs each step before the step's writes reach the disk.

So a kill can undo the last logged step, whose message nobody has seen, and no other. Logged
afterwards, a step could be on disk with no record of the message or envelope that caused it.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any, TypeVar, cast

from msgspec.structs import astuple

from eovkit.node.events import ordering_events as events
from eovkit.node.events.describing import digest
from eovkit.node.events.log import EventLog
from eovkit.ordering.blocks import Change, Disk, Envelope, LogEntry, Message, Settings, Snapshot, StoredBlock
from eovkit.ordering.orderer import Orderer

Core = TypeVar("Core", bound=Orderer)
Sent = TypeVar("Sent", bound=Message | None)

_REMEMBERED_HASHES = 64


def logged_orderer(core: type[Core], log: EventLog, channel: str) -> type[Core]:
    """A subclass with the same constructor. To construct it is to start or restart."""
    settings = {"event_log": log, "event_channel": channel}
    return cast(type[Core], type(f"Logged{core.__name__}", (_Logged, core), settings))


class _HoldingDisk:
    """Holds writes back until `release`. All else goes straight to the disk."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self.held_changes: list[Change] = []
        self.held_blocks: list[StoredBlock] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._disk, name)

    def save(self, change: Change) -> None:
        self.held_changes.append(change)

    def append_block(self, stored: StoredBlock) -> None:
        self.held_blocks.append(stored)

    def release(self) -> None:
        while self.held_changes:
            self._disk.save(self.held_changes.pop(0))
        while self.held_blocks:
            self._disk.append_block(self.held_blocks.pop(0))


class _Logged(Orderer):
    event_log: EventLog
    event_channel: str
    _in_step = False

    def restart(self) -> None:
        super().restart()
        self._holding = self.disk if isinstance(self.disk, _HoldingDisk) else _HoldingDisk(self.disk)
        self._holding.release()
        self.disk = self.log.disk = cast(Disk, self._holding)
        self._hash_of = lru_cache(_REMEMBERED_HASHES)(lambda block: self.block_hash(block).hex())
        self._write = self.event_log.writer("ordering", self.event_channel)
        genesis = self.disk.block(0).block
        assert genesis.settings
        event = events.Start(
            self.name,
            self._hash_of(genesis),
            _config(genesis.settings),
            self.max_unstored,
            self.max_entries,
            _snapshot(self.log.snapshot),
            self._entries(self.log.entries),
            self._hash_of(self.disk.block(self.disk.last_number).block),
            self._state(),
            channel=self.event_channel,
        )
        self._write(event)

    def timeout(self) -> None:
        self._step(super().timeout, events.Timeout)

    def request_vote(self, peer: str) -> Message:
        return self._step(partial(super().request_vote, peer), partial(events.RequestVote, peer))

    def campaign(self) -> None:
        self._step(super().campaign, events.Campaign)

    def lead(self) -> None:
        self._step(super().lead, events.Lead)

    def start_cutting(self) -> None:
        self._step(super().start_cutting, events.StartCutting)

    def submit(self, envelope: Envelope) -> Message | None:
        if self._in_step:  # a forwarded envelope, which is part of `receive`
            return super().submit(envelope)
        return self._step(partial(super().submit, envelope), partial(events.Submit, _envelope(envelope)))

    def cut_on_timeout(self) -> None:
        self._step(super().cut_on_timeout, events.CutOnTimeout)

    def replicate(self, peer: str) -> Message:
        return self._step(partial(super().replicate, peer), partial(events.Replicate, peer))

    def receive(self, message: Message) -> Message | None:
        return self._step(partial(super().receive, message), partial(events.Receive, self._message(message)))

    def advance_commit(self) -> None:
        self._step(super().advance_commit, events.AdvanceCommit)

    def write_block(self) -> None:
        self._step(super().write_block, events.WriteBlock)

    def compact(self) -> None:
        self._step(super().compact, events.Compact)

    def catch_up(self, fetched: StoredBlock) -> None:
        self._step(partial(super().catch_up, fetched), partial(events.CatchUp, self._hash_of(fetched.block)))

    def _step(self, take: Callable[[], Sent], event: Callable[..., events.Step]) -> Sent:
        last_index, self._in_step = self.log.last_index, True
        try:
            sent = take()
        finally:
            self._in_step = False
        added = self.log.between(last_index, self.log.last_index) if self.role == "leader" else []
        cut = [
            events.Block(
                block.number,
                self._hash_of(block),
                block.previous_hash.hex(),
                tuple([digest(envelope.data) for envelope in block.envelopes]),
            )
            for entry in added
            if (block := entry.block)
        ]
        stored = self._holding.held_blocks
        self._write(
            event(
                channel=self.event_channel,
                state=self._state(),
                sent=self._message(sent) if isinstance(sent, Message) else None,
                cut=tuple(cut),
                stored=self._hash_of(stored[-1].block) if stored else None,
            )
        )
        self._holding.release()
        return sent

    def _state(self) -> events.State:
        log = self.log
        return events.State(
            log.term,
            log.vote,
            log.commit,
            log.snapshot.index,
            log.last_index,
            log.term_at(log.last_index),
            self.disk.last_number + len(self._holding.held_blocks),
            self.role,
            self.applied,
        )

    def _entries(self, entries: Iterable[LogEntry]) -> tuple[events.Entry, ...]:
        return tuple(
            [events.Entry(entry.term, self._hash_of(entry.block) if entry.block else None) for entry in entries]
        )

    def _message(self, message: Message) -> events.Message:
        return events.Message(
            message.kind,
            message.sender,
            message.receiver,
            message.term,
            message.index,
            message.log_term,
            message.commit,
            self._entries(message.entries),
            _snapshot(message.snapshot) if message.snapshot else None,
            _envelope(message.envelope) if message.envelope else None,
        )


def _config(settings: Settings) -> events.Config:
    return events.Config(settings.consenters, settings.sequence, *astuple(settings.batch_size))


def _envelope(envelope: Envelope) -> events.Envelope:
    config = _config(envelope.settings) if envelope.settings else None
    return events.Envelope(digest(envelope.data), envelope.size, config)


def _snapshot(snapshot: Snapshot) -> events.Snapshot:
    settings = snapshot.settings
    return events.Snapshot(snapshot.index, snapshot.term, snapshot.height, settings.consenters, settings.sequence)
