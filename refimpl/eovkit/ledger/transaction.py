"""Transactions and blocks, as the validator sees them."""

from collections.abc import Collection, Mapping
from enum import Enum

from msgspec import Struct, field

from eovkit.ledger.codes import Code
from eovkit.ledger.state import CONFIG_KEY, Key, KeyRange, Position


class Read(Struct, frozen=True, tag=True, gc=False, omit_defaults=True):
    """A get, and the version that the endorser saw: none if the key was absent."""

    key: Key
    version: Position | None
    alias: str | None = None
    """The namespace that it was listed in, if it spelt its key another way. See wire/envelopes/names.py."""

    @property
    def namespace(self) -> str:
        return self.key.namespace if self.alias is None else self.alias

    @property
    def is_aliased(self) -> bool:
        return self.alias is not None


class RangeSummary(Struct, frozen=True):
    """The top of a Merkle tree over a long range's results, which stands in for them."""

    degree: int
    level: int
    hashes: tuple[bytes, ...]


class RangeRead(Struct, frozen=True, tag=True, omit_defaults=True):
    """A scan of public keys, and what the endorser found.

    An empty end is unbounded. A scan that stopped early is not `exhausted`: its end is then the
    last key fetched, and is part of the range.
    """

    namespace: str
    start: bytes
    end: bytes
    exhausted: bool
    results: tuple[Read, ...] | RangeSummary
    stored_as: KeyRange | None = None
    """The keys that it covers, if its namespace is another spelling of theirs."""
    last: Key | None = None
    """Its end, where Fabric fetches that after `keys` and not as one of them."""

    @property
    def is_aliased(self) -> bool:
        return self.stored_as is not None

    @property
    def keys(self) -> KeyRange:
        if self.stored_as:
            return self.stored_as
        namespace, start, end = self.namespace, self.start, self.end
        if not end:
            # Every collection's name sorts after the empty one of the public keys.
            return KeyRange(Key(namespace, "", start), Key(namespace, "\0", b""))
        if not self.exhausted:
            start, end = min(start, end), end + b"\0"
        return KeyRange(Key(namespace, "", start), Key(namespace, "", max(start, end)))


class Signature(Struct, frozen=True, gc=False):
    signer: bytes
    message: bytes
    signature: bytes


class Layer(Enum):
    """How deep in an envelope a defect lies, which decides what Fabric checks before it."""

    HEADER = 1  # found first
    PROPOSAL = 2  # after the creator's signature
    RESPONSE = 3  # after the look-up of the id as well


class Defect(Struct, frozen=True):
    """What is wrong with an envelope in itself, whatever the ledger holds."""

    layer: Layer
    code: Code
    reason: str


class RefusedWrite(Struct, frozen=True, tag=True):
    """A write that CouchDB cannot hold: for a `field` of its JSON value or, without one, for its key's name."""

    key: Key
    field: str = ""


class Transaction(Struct, frozen=True):
    """One envelope of a block.

    `reads` stand in the order that Fabric checks them: namespace by namespace, and within one, the
    gets, the ranges and then the private gets. In `writes` an empty value deletes the key, and in
    `policies` it clears the key's policy. A config transaction is a write of CONFIG_KEY.
    """

    tx_id: str
    contract: str = ""
    creator: Signature | None = None
    endorsements: tuple[Signature, ...] = ()
    reads: tuple[Read | RangeRead, ...] = ()
    writes: Mapping[Key, bytes] = field(default_factory=dict)
    policies: Mapping[Key, bytes] = field(default_factory=dict)
    defect: Defect | None = None
    id_omitted: bool = False
    """The header's id was empty, so `tx_id` is the computed one, which Fabric counts as used."""
    odd_writes: bool = False
    """It listed a key twice, or a collection without a name. `writes` and `policies` are what that comes to."""
    named_policies: tuple[Key, ...] | None = None
    """The keys for which it lists a policy, if odd writes make those differ from the keys of `policies`."""
    refused_write: RefusedWrite | None = None
    """The first of its writes that a peer with CouchDB would refuse."""
    on_couchdb: bool = False
    """Whether it is judged as by such a peer."""
    recorded: Code | None = None
    """The code that a peer gave it. It stands in only for a check that the rules cannot make."""

    @property
    def is_config(self) -> bool:
        return not self.contract and CONFIG_KEY in self.writes

    @property
    def written(self) -> Mapping[Key, bytes]:
        """Has every key whose value or policy is written."""
        return {**self.writes, **self.policies} if self.policies else self.writes

    @property
    def repolicied(self) -> Collection[Key]:
        """The keys whose policy it asks to set."""
        return self.policies if self.named_policies is None else self.named_policies

    def as_first_released(self) -> "Transaction":
        """The first release left odd writes unjudged, and its peers' codes and its orderers' labels say so."""
        if not self.odd_writes:
            return self
        reason = "it has odd writes, which the release of eovkit that stored it did not judge"
        return Transaction(
            self.tx_id, creator=self.creator, defect=Defect(Layer.RESPONSE, Code.NOT_VALIDATED, reason)
        )


class Block(Struct, frozen=True):
    number: int
    transactions: tuple[Transaction, ...]

    def ids(self) -> dict[str, Position]:
        """Where the block first uses each id. Even an invalid transaction uses up its own."""
        first: dict[str, Position] = {}
        for slot, transaction in enumerate(self.transactions):
            first.setdefault(transaction.tx_id, Position(self.number, slot))
        return first
