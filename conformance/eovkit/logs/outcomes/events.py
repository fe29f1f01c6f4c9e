"""The lines of a log of outcomes. docs/reference/outcome-logs.md describes them.

The docstrings are published in the JSON Schema. A list may be null, since some languages write an empty one so.
"""

from typing import Annotated, Any, TypeAlias

from msgspec import Meta, json

from eovkit.node.events.log import FORMAT, Event, Header, Part, Unbounded

Version: TypeAlias = tuple[Unbounded, Unbounded]
Codes: TypeAlias = tuple[str | None, ...]

DECIDED_CODES = ["VALID", "DUPLICATE_TXID", "MVCC_READ_CONFLICT", "PHANTOM_READ_CONFLICT"]
"""The chain decides these, so a log cannot excuse them."""


class Keyed(Part, frozen=True, kw_only=True):
    namespace: str = ""
    key: str


class Get(Keyed, frozen=True, kw_only=True):
    """The version is null if the key was absent."""

    version: Version | None = None


class Seen(Get, frozen=True, kw_only=True):
    """What a query found: the version, the value or both. With neither, the key was absent."""

    value: str | None = None


class Found(Part, frozen=True):
    """A key in a range. Only a query gives its value, and may then leave out its version."""

    key: str
    version: Version | None = None
    value: str | None = None


class Scan(Part, frozen=True):
    """An empty end is unbounded. The end is part of the range only if the scan is not exhausted."""

    namespace: str = ""
    start: str = ""
    end: str = ""
    exhausted: bool = True
    results: tuple[Found, ...] | None = None


class Put(Keyed, frozen=True, kw_only=True):
    """A null or empty value is a delete."""

    value: str | None = None


class SetPolicy(Keyed, frozen=True, kw_only=True):
    """An empty policy clears the key's."""

    policy: str = ""


class Written(Put, frozen=True, kw_only=True):
    """What a key holds. Only a delete may leave out its version."""

    version: Version | None = None
    policy: str = ""

    def __post_init__(self) -> None:
        if self.value and not self.version:
            raise ValueError("a key that has a value needs a `version`")


class Transaction(Part, frozen=True):
    """`flaw` is the code of a defect that the log cannot show, such as a bad signature."""

    id: str
    reads: tuple[Get, ...] | None = None
    ranges: tuple[Scan, ...] | None = None
    writes: tuple[Put, ...] | None = None
    flaw: Annotated[str, Meta(extra_json_schema={"not": {"enum": DECIDED_CODES}})] = ""
    contract: str = ""
    endorsers: tuple[str, ...] | None = None
    policies: tuple[SetPolicy, ...] | None = None

    def __post_init__(self) -> None:
        if self.flaw.upper() in DECIDED_CODES:
            raise ValueError(f"{self.flaw} is no flaw, since the chain decides it")
        if any(not found.version for scan in self.ranges or () for found in scan.results or ()):
            raise ValueError("each result of a transaction's range needs a `version`")


class Outcome(Event, frozen=True, kw_only=True):
    channel: str = "default"


class PeerStart(Outcome, frozen=True, tag="peer.start"):
    """The peer starts, or restarts. `height` is the number of the next block that it will commit."""

    height: Unbounded
    state: tuple[Written, ...] | None = None
    used_ids: tuple[str, ...] | None = None
    namespaces: frozenset[str] | None = None

    def __post_init__(self) -> None:
        if self.state and len({(row.namespace, row.key) for row in self.state}) < len(self.state):
            raise ValueError("`state` has a key twice")


class PeerBlock(Outcome, frozen=True, tag="peer.block"):
    """The peer has got a block."""

    block: Unbounded
    transactions: tuple[Transaction, ...] | None
    hash: str | None = None


class PeerCommit(Outcome, frozen=True, tag="peer.commit"):
    """The peer commits a block. With a list of codes for each, it commits several, from `block` on."""

    block: Unbounded
    codes: tuple[str | Codes | None, ...] | None
    writes: tuple[Written, ...] | None = None
    synced: bool = True

    def __post_init__(self) -> None:
        if len({isinstance(one, tuple) for one in self.codes or ()}) > 1:
            raise ValueError("`codes` is a list of codes, or a list of such lists, and not a mix")

    def codes_by_block(self) -> dict[int, Codes]:
        batch = [one for one in self.codes or () if isinstance(one, tuple)]
        single = tuple(one for one in self.codes or () if not isinstance(one, tuple))
        return dict(enumerate(batch or [single], self.block))


class PeerSync(Outcome, frozen=True, tag="peer.sync"):
    """The blocks below `height`, or else all that it has committed, will outlive a restart."""

    height: Unbounded | None = None


class PeerQuery(Outcome, frozen=True, tag="peer.query"):
    """All that one query saw: the state at `height`, or else at any one height from `min_height` on."""

    reads: tuple[Seen, ...] | None = None
    ranges: tuple[Scan, ...] | None = None
    min_height: Unbounded = 0
    height: Unbounded | None = None


class OrdererStart(Outcome, frozen=True, tag="orderer.start"):
    """The orderer starts, or restarts. `height` is the number of the next block that it will store."""

    height: Unbounded
    last_hash: str | None = None
    nodes: tuple[str, ...] | None = None


class OrdererSubmit(Outcome, frozen=True, tag="orderer.submit"):
    """A client has submitted the envelope with this transaction id."""

    id: str


class OrdererLead(Outcome, frozen=True, tag="orderer.lead"):
    """`leader`, or else this node, leads the term."""

    term: Unbounded
    leader: str | None = None


class OrdererStore(Outcome, frozen=True, tag="orderer.store"):
    """The orderer adds a decided block to the chain that it serves."""

    block: Unbounded
    envelopes: tuple[str, ...] | None
    hash: str | None = None
    previous: str | None = None
    synced: bool = True


class OrdererSync(Outcome, frozen=True, tag="orderer.sync"):
    """The blocks below `height`, or else all that it has stored, will outlive a restart."""

    height: Unbounded | None = None


PeerOutcome: TypeAlias = PeerStart | PeerBlock | PeerCommit | PeerSync | PeerQuery
OrdererOutcome: TypeAlias = OrdererStart | OrdererSubmit | OrdererLead | OrdererStore | OrdererSync


def shows_a_transaction(event: Event) -> bool:
    if isinstance(event, PeerCommit):
        return any(map(any, event.codes_by_block().values()))
    return isinstance(event, OrdererStore) and bool(event.envelopes)


def line_schema() -> dict[str, Any]:
    lines, definitions = json.schema_components([Header, PeerOutcome | OrdererOutcome])
    definitions["Header"]["properties"]["format"] = {"const": FORMAT}
    return {"title": "A line of an eovkit log of outcomes", "anyOf": lines, "$defs": definitions}
