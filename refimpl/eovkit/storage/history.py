"""Which valid transactions wrote each public key. It can be rebuilt from the blocks, so it is not synced.

Format 1: "height", "partial", and an empty row for each write, under "k" + the key in MessagePack + block + slot.
"""

from collections.abc import Iterator, Mapping

from msgspec import msgpack

from eovkit.ledger.errors import InputError
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import Transaction
from eovkit.sparse.filters import NOTHING, Filter
from eovkit.storage.tables import Table

FORMAT = b"history 1"


class History:
    def __init__(self, table: Table) -> None:
        self.table = table
        if table.get(b"format") not in (None, FORMAT):
            raise InputError(f"{table.name}: not an eovkit database of the format {FORMAT.decode()!r}")
        self.height = int.from_bytes(table.get(b"height") or b"")
        self.partial = msgpack.decode(table.get(b"partial") or msgpack.encode(NOTHING), type=Filter)
        """The contracts that came by snapshot, whose earlier writes it has not seen."""

    def mark_partial(self, contracts: Filter) -> None:
        self.partial |= contracts
        self.table.write({b"partial": msgpack.encode(self.partial)})

    def add(self, number: int, valid: Mapping[int, Transaction]) -> None:
        rows: dict[bytes, bytes | None] = {b"format": FORMAT, b"height": (number + 1).to_bytes(8)}
        for slot, transaction in valid.items():
            place = number.to_bytes(8) + slot.to_bytes(4)
            rows |= {b"k" + msgpack.encode(key) + place: b"" for key in transaction.writes if not key.collection}
        self.table.write(rows)
        self.height = number + 1

    def writers(self, key: Key, height: int) -> Iterator[Position]:
        """The oldest first."""
        prefix = b"k" + msgpack.encode(key)
        for row, _ in self.table.scan(prefix, prefix + height.to_bytes(8)):
            yield Position(int.from_bytes(row[-12:-4]), int.from_bytes(row[-4:]))
