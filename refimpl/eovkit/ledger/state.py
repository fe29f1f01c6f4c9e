"""Keys, versions and the entries that they name."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

from msgspec import Struct

from eovkit.ledger.errors import InputError


class Position(NamedTuple):
    """A transaction's place in the chain. A key's version is the position that wrote it."""

    block: int
    slot: int

    def __str__(self) -> str:
        return f"{self.block}:{self.slot}"


BEFORE_SNAPSHOT = Position(0, -1)
"""Where an id was used, if a snapshot lists it. A snapshot keeps no positions for ids."""


class Key(NamedTuple):
    """A public key has no collection. A private key goes by the hash of its name."""

    namespace: str
    collection: str
    name: bytes

    def __str__(self) -> str:
        if self.collection:
            return f"{self.namespace}/{self.collection}/{self.name.hex()}"
        return f"{self.namespace}/{repr(self.name.decode(errors='backslashreplace'))[1:-1]}"


MAX_BLOCK = 2**64 - 1

LIFECYCLE = "_lifecycle"
"""The namespace that holds contract definitions."""

OLD_LIFECYCLE = "lscc"
"""The namespace that held them under Fabric 1.x."""

CONFIG_KEY = Key("", "", b"CHANNEL_CONFIG_ENV_BYTES")
"""Where a peer keeps the channel's configuration. No contract can write there."""


HASHES, PRIVATE_DATA = "$$h", "$$p"
"""Fabric's database keeps a collection in two namespaces, named by its contract, one of these and itself."""


def owner_of(namespace: str) -> str:
    """The contract whose keys Fabric's database finds under a name. A NUL ends a namespace there."""
    if "$" not in namespace and "\0" not in namespace:
        return namespace
    return namespace.partition("\0")[0].partition(HASHES)[0]


def is_reserved(namespace: str) -> bool:
    """Whether Fabric's database keeps other keys under this name than those of a contract that has it."""
    return (
        namespace in (CONFIG_KEY.namespace, OLD_LIFECYCLE)
        or owner_of(namespace) != namespace
        or PRIVATE_DATA in namespace
    )


class KeyRange(NamedTuple):
    """The keys from `start` up to, but not including, `end`."""

    start: Key
    end: Key


class Entry(Struct, frozen=True, gc=False):
    """What is known of a key. With an empty value it is a tombstone, which records a delete."""

    version: Position | None
    value: bytes
    policy: bytes = b""
    last_block: int | None = None
    """The last block that sees the key, if its collection lets private data expire."""

    def seen_from(self, block: int) -> "Entry":
        """Expiry follows from the block's number alone, so it orders no transactions."""
        return ABSENT if self.last_block is not None and block > self.last_block else self

    @property
    def live_version(self) -> Position | None:
        """The version that a reader sees: none, once the key is deleted."""
        return self.version if self.value else None


ABSENT = Entry(None, b"")


class StateReader(Protocol):
    """A read-only view of committed state, safe to use while another thread commits."""

    @property
    def height(self) -> int:
        """The number of blocks committed, the genesis included."""

    def get(self, key: Key) -> Entry:
        """The key's entry as the next block sees it, or ABSENT."""

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        """The entries in a range, in key order. None is a tombstone."""

    def first_use(self, tx_id: str) -> Position | None:
        """Where a committed block first used this id."""


class StateStore(StateReader, Protocol):
    """A channel's state. docs/reference/stores.md has its duties."""

    def commit(self, updates: Mapping[Key, Entry], ids: Mapping[str, Position]) -> None:
        """Store the next block's updates and ids as one atomic change."""


def require_store(store: object) -> None:
    if isinstance(store, type):
        raise InputError(f"{store.__name__} is a class. Open a store with it, and give that")
    if lacking := [name for name in ("height", "get", "scan", "first_use", "commit") if not hasattr(store, name)]:
        raise InputError(f"a {type(store).__name__} is no StateStore: it has no {' or '.join(lacking)}")
    if not isinstance(height := getattr(store, "height"), int):  # noqa: B009
        raise InputError(f"the height of a {type(store).__name__} must be a number, and is {height!r}")
