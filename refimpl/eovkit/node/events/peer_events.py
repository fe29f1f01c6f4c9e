"""The events of a pipelined peer and of a sparse peer."""

from typing import Annotated, NamedTuple, TypeAlias

from msgspec import Meta

from eovkit.node.events.log import Count, Event, Part, Unbounded

Position: TypeAlias = tuple[Count, Count]
Version: TypeAlias = tuple[Unbounded, Unbounded]
Code = Annotated[str, Meta(pattern=r"\A[A-Z]+(_[A-Z]+)+\Z|\AVALID\Z", max_length=60)]


class Key(NamedTuple):
    """Each character of `name` stands for a byte, so names sort as the keys do."""

    namespace: str
    collection: str
    name: str


class Entry(NamedTuple):
    """`value` and `policy` are digests. An empty value is a delete."""

    key: Key
    version: Position
    value: str
    policy: str


class Get(Part, frozen=True, tag="get", tag_field="kind"):
    key: Key
    version: Version | None


class Range(Part, frozen=True, tag="range", tag_field="kind"):
    """The keys from `start` up to, but not including, `end`. A summary stands in for results that are null."""

    namespace: str
    start: str
    end: str | None
    results: tuple[tuple[str, Version | None], ...] | None


class Transaction(Part, frozen=True):
    id: str
    contract: str = ""
    malformed: Code | None = None
    reads: tuple[Get | Range, ...] = ()
    writes: tuple[tuple[Key, str], ...] = ()
    policies: tuple[tuple[Key, str], ...] = ()
    irregular: bool = False
    """Its names or its repeated writes mean more to Fabric than these fields can say."""


Definitions: TypeAlias = dict[str, Annotated[tuple[Key, ...], Meta(min_length=1)]]
"""For each contract that a block invokes or writes to, the keys that hold its definition."""


class Trusted(Part, frozen=True):
    """What takes cryptography to find out."""

    refused: Code | None = None
    """The code of a check that comes before the look-up of the id."""
    unmet: tuple[tuple[str, Code], ...] = ()
    stale_summary: Count = 0
    """The place, from 1, of a summarised range that no longer holds."""


ALL_WELL = Trusted()


class PipelineStart(Event, frozen=True, tag="pipeline.start"):
    height: Count
    blocks: Count
    """How many blocks the block file holds."""


class Deliver(Event, frozen=True, tag="pipeline.deliver"):
    block: Count
    transactions: Annotated[tuple[Transaction, ...], Meta(min_length=1)]
    definitions: Definitions


class Extract(Event, frozen=True, tag="pipeline.extract"):
    at: Position


class Claim(Event, frozen=True, tag="pipeline.claim"):
    at: Position


class ReadDirty(Event, frozen=True, tag="pipeline.read_dirty"):
    at: Position
    entries: tuple[Entry, ...] = ()


class ReadStore(Event, frozen=True, tag="pipeline.read_store"):
    at: Position
    entries: tuple[Entry, ...] = ()


class Apply(Event, frozen=True, tag="pipeline.apply"):
    at: Position
    code: Code
    settled: tuple[Entry, ...] = ()
    """The entries that the policy stage saw."""
    trusted: Trusted = ALL_WELL
    updates: tuple[Entry, ...] = ()
    expires: tuple[tuple[Key, Unbounded], ...] = ()


class Remove(Event, frozen=True, tag="pipeline.remove"):
    at: Position


class Commit(Event, frozen=True, tag="pipeline.commit"):
    block: Count
    codes: tuple[Code, ...]


class CleanUp(Event, frozen=True, tag="pipeline.clean_up"):
    block: Count
    dirty: Count
    """How many keys stay in the dirty state."""


PipelineEvent: TypeAlias = (
    PipelineStart | Deliver | Extract | Claim | ReadDirty | ReadStore | Apply | Remove | Commit | CleanUp
)


class Vote(Part, frozen=True):
    at: Position
    contracts: frozenset[str]
    form: Code = "VALID"
    unmet: frozenset[tuple[str, Code]] = frozenset()
    read: Count = 0


class SparseStart(Event, frozen=True, tag="sparse.start"):
    organisation: str
    contracts: frozenset[str]
    inverted: bool
    base: Count
    height: Count
    deferred: frozenset[Position]


class Label(NamedTuple):
    id: str
    contracts: Annotated[frozenset[str], Meta(min_length=1)]


class DeliverExcerpt(Event, frozen=True, tag="sparse.deliver"):
    block: Count
    labels: Annotated[tuple[Label, ...], Meta(min_length=1)]
    transactions: tuple[tuple[Count, Transaction], ...]
    definitions: Definitions


class Cast(Event, frozen=True, tag="sparse.vote"):
    vote: Vote
    settled: tuple[Entry, ...] = ()
    current: tuple[Entry, ...] = ()
    """The entries that the read stage saw."""
    trusted: Trusted = ALL_WELL


class Hear(Event, frozen=True, tag="sparse.hear"):
    vote: Vote


class Answer(Event, frozen=True, tag="sparse.answer"):
    at: Position
    vote: Vote | None


class Decide(Event, frozen=True, tag="sparse.decide"):
    at: Position
    code: Code
    updates: tuple[Entry, ...] = ()
    expires: tuple[tuple[Key, Unbounded], ...] = ()


class CommitPartly(Event, frozen=True, tag="sparse.commit"):
    block: Count
    stored: frozenset[Position]
    deferred: frozenset[Position]


class CommitLate(Event, frozen=True, tag="sparse.commit_late"):
    stored: frozenset[Position]


SparseEvent: TypeAlias = SparseStart | DeliverExcerpt | Cast | Hear | Answer | Decide | CommitPartly | CommitLate
