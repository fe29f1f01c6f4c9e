"""A node's copy of the shared table, and the ledger by which it can be verified."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from threading import Lock
from typing import NamedTuple

from msgspec import Struct, json

from eovkit.hybrids.values import VALID, Row, Status, Waiters
from eovkit.hybrids.veritas import merkle
from eovkit.hybrids.veritas.tables import Tables


class Proposal(Struct, frozen=True):
    """What a user signs."""

    timestamp: int
    reads: dict[str, int]
    """The version of each key that it got: 0 if the key was absent."""
    writes: dict[str, str]


class Decision(NamedTuple):
    tx_id: str
    code: str
    version: int
    writes: Mapping[str, str]


class Page(Struct, frozen=True):
    """The ledger's record of a block."""

    height: int = 0
    cursor: int = -1
    """Where the block stands in the shared log."""
    root: bytes = merkle.EMPTY
    contents: dict[str, bytes] = {}


class Prepared(NamedTuple):
    page: Page
    tree: merkle.Tree
    rows: dict[str, Row]
    statuses: dict[str, Status]


class Evidence(Struct, frozen=True):
    row: Row
    height: int
    root: bytes
    proof: merkle.Proof


def content_of(row: Row) -> bytes:
    return sha256(json.encode(row)).digest()


def row_in(stored: bytes) -> Row:
    """Whatever else someone has put there is served as it is, and fails its proof."""
    try:
        return Row(*json.decode(stored, type=tuple[str, int]))
    except ValueError:
        return Row(stored.decode(errors="replace"))


class Replica:
    def __init__(self, tables: Tables) -> None:
        """The tree is built from the ledger and never from the table, so it does not vouch for a changed row."""
        self.tables, self.waiters, self._lock = tables, Waiters(self._status), Lock()
        pages = [json.decode(page, type=Page) for page in tables.scan("ledger").values()]
        pages.sort(key=lambda page: page.height)
        self.last = pages[-1] if pages else Page()
        self.tree = merkle.updated(None, {key: value for page in pages for key, value in page.contents.items()})

    @property
    def methods(self) -> list[Callable[..., object]]:
        return [self.get, self.waiters.query, self.verify, self.root_at, self.digest]

    def get(self, key: str) -> Row:
        return self.rows([key])[key]

    def rows(self, keys: Iterable[str]) -> dict[str, Row]:
        stored = zip(wanted := list(keys), self.tables.read("rows", wanted), strict=True)
        return {key: Row() if row is None else row_in(row) for key, row in stored}

    def verify(self, key: str) -> Evidence:
        with self._lock:
            return Evidence(self.get(key), self.last.height, self.last.root, merkle.prove(self.tree, key))

    def root_at(self, height: int) -> bytes:
        """Empty, if this node is not that far."""
        (page,) = self.tables.read("ledger", [str(height)])
        return json.decode(page, type=Page).root if page else b"" if height else merkle.EMPTY

    def digest(self) -> str:
        return sha256(json.encode(sorted(self.tables.scan("rows").items()))).hexdigest()

    def _status(self, tx_id: str) -> Status | None:
        (stored,) = self.tables.read("statuses", [tx_id])
        return json.decode(stored, type=Status) if stored else None

    def prepare(self, decisions: Sequence[Decision], cursor: int) -> Prepared:
        """The next block. A copy of an earlier transaction changes nothing, not even that one's status."""
        height, rows, statuses = self.last.height + 1, dict[str, Row](), dict[str, Status]()
        earlier = self.tables.read("statuses", [decision.tx_id for decision in decisions])
        for slot, (tx_id, code, version, writes) in enumerate(decisions):
            if not earlier[slot] and tx_id not in statuses:
                statuses[tx_id] = Status(tx_id, code, (height, slot))
                if code == VALID:
                    rows |= {key: Row(value, version) for key, value in writes.items()}
        contents = {key: content_of(row) for key, row in rows.items()}
        tree = merkle.updated(self.tree, contents)
        return Prepared(Page(height, cursor, merkle.root_of(tree), contents), tree, rows, statuses)

    def commit(self, prepared: Prepared) -> None:
        page, tree, rows, statuses = prepared
        changes = {
            "rows": {key: json.encode((row.value, row.version)) for key, row in rows.items()},
            "statuses": {tx_id: json.encode(status) for tx_id, status in statuses.items()},
            "ledger": {str(page.height): json.encode(page)},
        }
        with self._lock:
            self.tables.write(changes)
            self.last, self.tree = page, tree
        self.waiters.announce(statuses.values())
