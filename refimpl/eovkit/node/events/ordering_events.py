"""The events of an orderer. A block is spelt out once, where it is cut, and goes by its hash elsewhere."""

from typing import Annotated, Literal, NamedTuple, TypeAlias

from msgspec import Meta, field

from eovkit.node.events.log import Count, Event, Part, Unbounded
from eovkit.ordering.blocks import Kind


class Config(Part, frozen=True):
    consenters: Annotated[tuple[str, ...], Meta(min_length=1)]
    sequence: Unbounded
    max_count: Unbounded
    preferred_bytes: Unbounded
    absolute_bytes: Unbounded


class Envelope(Part, frozen=True):
    id: str
    size: Count
    config: Config | None = None


class Block(Part, frozen=True):
    number: Count
    hash: str
    previous: str
    envelopes: tuple[str, ...]


class Entry(NamedTuple):
    term: Count
    block: str | None


class Snapshot(Part, frozen=True):
    index: Count
    term: Count
    height: Count
    consenters: tuple[str, ...]
    sequence: Unbounded


class Message(Part, frozen=True):
    kind: Kind | Literal["Heartbeat"]
    sender: str
    receiver: str
    term: Count
    index: Count = 0
    log_term: Count = 0
    commit: Count = 0
    entries: tuple[Entry, ...] = ()
    snapshot: Snapshot | None = None
    envelope: Envelope | None = None


class State(Part, frozen=True):
    term: Count
    vote: str | None
    commit: Count
    snapshot_index: Count
    last_index: Count
    last_term: Count
    last_block: Count
    role: Literal["follower", "precandidate", "candidate", "leader"]
    applied: Count

    @property
    def durable(self) -> tuple[object, ...]:
        log = self.snapshot_index, self.last_index, self.last_term
        return self.term, self.vote, self.commit, log, self.last_block


class Start(Event, frozen=True, tag="ordering.start"):
    name: str
    genesis: str
    config: Config
    max_unstored: Count
    max_entries: Count
    snapshot: Snapshot
    entries: tuple[Entry, ...]
    last_hash: str
    state: State


class Step(Event, frozen=True, kw_only=True):
    """What came of a step. Each kind adds what went into it."""

    state: State | None = None
    """A Raft library may take a few steps in one call, and show its state only after the last."""
    sent: Message | None = None
    cut: tuple[Block, ...] = ()
    stored: str | None = None


class Timeout(Step, frozen=True, tag="ordering.timeout"): ...


class RequestVote(Step, frozen=True, tag="ordering.request_vote"):
    peer: str


class Campaign(Step, frozen=True, tag="ordering.campaign"): ...


class Lead(Step, frozen=True, tag="ordering.lead"): ...


class StepDown(Step, frozen=True, tag="ordering.step_down"): ...


class TellTerm(Step, frozen=True, tag="ordering.tell_term"):
    peer: str


class StartCutting(Step, frozen=True, tag="ordering.start_cutting"): ...


class Submit(Step, frozen=True, tag="ordering.submit"):
    envelope: Envelope


class CutOnTimeout(Step, frozen=True, tag="ordering.cut_on_timeout"): ...


class Replicate(Step, frozen=True, tag="ordering.replicate"):
    peer: str


class Receive(Step, frozen=True, tag="ordering.receive"):
    message: Message


class AdvanceCommit(Step, frozen=True, kw_only=True, tag="ordering.advance_commit"):
    state: State = field()


class WriteBlock(Step, frozen=True, tag="ordering.write_block"): ...


class Compact(Step, frozen=True, kw_only=True, tag="ordering.compact"):
    state: State = field()


class CatchUp(Step, frozen=True, tag="ordering.catch_up"):
    block: str


OrderingEvent: TypeAlias = (
    Start
    | Timeout
    | RequestVote
    | Campaign
    | Lead
    | StepDown
    | TellTerm
    | StartCutting
    | Submit
    | CutOnTimeout
    | Replicate
    | Receive
    | AdvanceCommit
    | WriteBlock
    | Compact
    | CatchUp
)
