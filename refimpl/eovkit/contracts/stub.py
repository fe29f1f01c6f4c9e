"""What a contract can do. docs/reference/contracts.md is its manual."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple, Protocol

from fabric_protos.msp import identities_pb2

from eovkit.ledger.state import Key
from eovkit.validation.submission import Batches, Simulation
from eovkit.wire.identity.policies import signature_policy_from
from eovkit.wire.protobuf import unmarshal

if TYPE_CHECKING:
    from eovkit.wire.envelopes.requests import Proposal

MAX_CALL_DEPTH = 8

_SEPARATOR, _LAST_CHARACTER = "\0", "\U0010ffff"
_LAST_SECOND = datetime(9999, 12, 31, tzinfo=UTC).timestamp()


class ContractError(Exception):
    """A contract raises this to refuse a call. The client gets its text."""


class Modification(NamedTuple):
    """`value` is None for a delete."""

    tx_id: str
    timestamp: datetime
    value: bytes | None


class Page(NamedTuple):
    """`bookmark` is empty on the last page."""

    pairs: list[tuple[str, bytes]]
    bookmark: str


class Host(Protocol):
    """The endorser, as the contracts of one proposal see it."""

    proposal: "Proposal"
    simulation: Simulation

    def call(self, contract: str, arguments: Sequence[bytes]) -> bytes: ...

    def history(self, key: Key) -> Iterator[Modification]: ...


def as_bytes(value: bytes | str) -> bytes:
    if not isinstance(value, bytes | str):
        raise TypeError(f"a value is bytes or a string, not {type(value).__name__}")
    return value.encode() if isinstance(value, str) else value


def time_of(nanoseconds: int) -> datetime:
    """A client may give any time. One that a datetime cannot hold becomes the nearest that it can."""
    return datetime.fromtimestamp(min(max(nanoseconds / 1e9, 0), _LAST_SECOND), UTC)


def _simple_range(start: str, end: str) -> tuple[str, str]:
    if _SEPARATOR in (start[:1], end[:1]):
        raise ContractError("a range is over simple keys: use by_partial_key")
    return start or "\x01", end


class Stub:
    """Reads see committed state only: a transaction does not see its own writes."""

    def __init__(self, host: Host, contract: str) -> None:
        self._host, self._simulation, self._contract = host, host.simulation, contract
        self.event: tuple[str, bytes] | None = None
        proposal = host.proposal
        self._creator = unmarshal(identities_pb2.SerializedIdentity, proposal.signed.signer)
        self.tx_id, self.channel = proposal.tx_id, proposal.channel
        self.transient: Mapping[str, bytes] = proposal.transient
        self.msp_id: str = self._creator.mspid

    @property
    def certificate(self) -> bytes:
        """The client's."""
        return bytes(self._creator.id_bytes)

    @property
    def timestamp(self) -> datetime:
        """The client's, and so the same on every endorser."""
        return time_of(self._host.proposal.nanoseconds)

    def _key(self, name: str) -> Key:
        if not isinstance(name, str) or not name:
            raise ContractError("a key is a string, and not an empty one")
        return Key(self._contract, "", name.encode())

    def get(self, key: str) -> bytes | None:
        return self._simulation.get(self._key(key)) or None

    def put(self, key: str, value: bytes | str) -> None:
        """An empty value deletes the key."""
        self._simulation.put(self._key(key), as_bytes(value))

    def delete(self, key: str) -> None:
        self.put(key, b"")

    def range(self, start: str = "", end: str = "") -> Iterator[tuple[str, bytes]]:
        """The keys from `start` up to, but not including, `end`. Composite keys are left out."""
        return self._scan(*_simple_range(start, end))

    def page(self, size: int, start: str = "", end: str = "", *, bookmark: str = "") -> Page:
        """So many pairs of a range, and the bookmark of the next page. Only for a call that writes nothing."""
        return self._page(size, *_simple_range(start, end), bookmark)

    def _page(self, size: int, start: str, end: str, bookmark: str) -> Page:
        if size < 1:
            raise ContractError("a page has at least one pair")
        found, following = self._simulation.page(self._contract, (bookmark or start).encode(), end.encode(), size)
        return Page([(name.decode(), value) for name, value in found.items()], following.decode())

    def _scan(self, start: str, end: str) -> Iterator[tuple[str, bytes]]:
        results = Batches(self._simulation.cursor(self._contract, start.encode(), end.encode()))
        return ((name.decode(), value) for name, value in results)

    @staticmethod
    def composite_key(kind: str, *attributes: str) -> str:
        if any(_SEPARATOR in part or _LAST_CHARACTER in part for part in (kind, *attributes)):
            raise ContractError("no part of a composite key may hold U+0000 or U+10FFFF")
        return _SEPARATOR.join(("", kind, *attributes, ""))

    @staticmethod
    def split_key(key: str) -> list[str]:
        """A composite key's kind, and then its attributes."""
        return key.split(_SEPARATOR)[1:-1]

    def by_partial_key(self, kind: str, *attributes: str) -> Iterator[tuple[str, bytes]]:
        prefix = self.composite_key(kind, *attributes)
        return self._scan(prefix, prefix + _LAST_CHARACTER)

    def page_by_partial_key(self, size: int, kind: str, *attributes: str, bookmark: str = "") -> Page:
        prefix = self.composite_key(kind, *attributes)
        return self._page(size, prefix, prefix + _LAST_CHARACTER, bookmark)

    def get_policy(self, key: str) -> bytes | None:
        """The key's own endorsement policy, as Fabric stores it. This counts as a read of the key."""
        return self._simulation.get_policy(self._key(key)) or None

    def set_policy(self, key: str, policy: str | None) -> None:
        """A policy such as "AND('Org1.peer', 'Org2.peer')". None gives the key back to the contract's."""
        encoded = signature_policy_from(policy).SerializeToString() if policy else b""
        self._simulation.set_policy(self._key(key), encoded)

    def history(self, key: str) -> Iterator[Modification]:
        """The valid writes of a key, the newest first. As in Fabric, validation does not check this read."""
        return self._host.history(self._key(key))

    def set_event(self, name: str, payload: bytes | str = b"") -> None:
        """A transaction has one event: the last that the contract which the client called has set."""
        if not isinstance(name, str) or not name.encode():
            raise ContractError("an event's name is a string, and not an empty one")
        self.event = name, as_bytes(payload)

    def call(self, contract: str, function: str, *arguments: bytes | str) -> bytes:
        """Run another contract within this transaction, wherever it is held."""
        return self._host.call(contract, [as_bytes(part) for part in (function, *arguments)])
