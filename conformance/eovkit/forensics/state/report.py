"""What a comparison of states found. These fields are also those of `state` in `eovkit audit --json`."""

from typing import Literal, TypeAlias

from msgspec import Struct, field

MAX_DIFFERENCES = 1000

Kind: TypeAlias = Literal["missing", "extra", "value", "version", "policy", "private-value"]
"""The first that applies. A private value is the data itself, where it does not have the hash in the blocks."""


class Held(Struct, frozen=True):
    """What a key holds. Its text may have any character, so escape it before you show it."""

    version: str | None
    """As BLOCK:SLOT. None for a CouchDB document that has none."""
    value: str
    """A long one is cut around its first difference, with `...`."""
    encoding: Literal["text", "hex"]
    """Hex is for a private key's hash, and for bytes that are not text."""
    size: int
    policy: str | None
    """The key's own endorsement policy, in words."""


class Access(Struct, frozen=True):
    """A transaction that wrote or read a key."""

    position: str
    tx_id: str | None
    """None for one before the first block at hand."""
    code: str | None
    how: Literal["wrote", "deleted", "read", "scanned"]
    """A scan is of a range that covers the key."""
    saw: str | None = None
    """The version that a read saw. None if it saw the key as absent."""


class Difference(Struct):
    contract: str
    collection: str | None
    key: str
    """The name of a public key, or the hash of a private one in hex."""
    key_text: str
    """The key in one readable line, without its contract."""
    kind: Kind
    found: Held | None
    expected: Held | None
    """Each is None where the key is absent."""
    source: str = ""
    """The state that it was found in."""
    expired: bool = False
    """It should be absent because its collection's time to live has run out."""
    last_writer: Access | None = None
    readers: list[Access] = field(default_factory=list)
    """The first of the transactions after the last writer that read the key. They may rest on the wrong value."""
    reader_count: int = 0


class Compared(Struct):
    """One state that was compared."""

    source: str
    database: Literal["LevelDB", "CouchDB"]
    is_snapshot: bool
    height: int
    """The number of blocks that it has applied, the genesis included."""
    keys: int
    """Public keys, and hashes of private ones."""
    difference_count: int = 0
    unchecked_keys: int = 0
    """Those that blocks which are not at hand may have changed."""
    private_values: int = 0
    """Private data that was hashed again."""
    private_documents: int = 0
    """Private data that cannot be, since CouchDB has written its JSON another way."""


class StateReport(Struct):
    height: int
    keys: int
    """Both are those of the first of the `sources`."""
    sources: list[Compared]
    differences: list[Difference] = field(default_factory=list)
    """The first thousand, of all the sources."""
    difference_count: int = 0
    unchecked: list[str] = field(default_factory=list)
    """For each part that could not be compared, a sentence that says why."""
    peers_left_out: list[str] = field(default_factory=list)
    """The block folders of other peers there, for which no state was given."""


class StoreHeight(Struct, frozen=True):
    """One of the databases in a node's data directory."""

    path: str
    store: Literal["state", "history", "block index", "private data"]
    height: int
    blocks: int | None
    """The height of the same node's block files, if they are there."""
