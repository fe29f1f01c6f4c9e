"""Hands contracts from one live sparse peer to another: snapshots, adopting and releasing."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

from msgspec import Raw, Struct, msgpack
from msgspec.structs import replace

from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Entry, Key, Position
from eovkit.node.peer.sparse_ledger import PATIENCE_SECONDS, SparseLedger
from eovkit.node.rpc import methods
from eovkit.node.rpc.access import sealed
from eovkit.sparse.blocks import Tip
from eovkit.sparse.filters import NOTHING, Filter, union
from eovkit.sparse.snapshots import Snapshot

_PAGE_ROWS, _PAGE_BYTES = 1000, 2**20
TRANSFER_SECONDS = 3600.0


class Wanted(Struct, frozen=True):
    """Which snapshot. A new peer gives no height, and takes the donor's."""

    contracts: Filter
    height: int | None


class Scaling:
    def __init__(self, ledger: SparseLedger) -> None:
        self.ledger, self.node, self.disk = ledger, ledger.node, ledger.store
        self._one_at_a_time = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1)

    # The donor

    async def snapshot(self, wanted: Wanted) -> Snapshot:
        await self.ledger.reach(wanted.height or 1)
        return Snapshot(self.disk, wanted.contracts, wanted.height or self.ledger.height)

    async def tip(self, wanted: Wanted) -> Tip:
        height = (await self.snapshot(wanted)).height
        with self.node.storage():
            return self.ledger.parts.tip_at(height)

    async def pages(
        self, wanted: Wanted, rows: Callable[[Snapshot], Iterable[object]]
    ) -> AsyncGenerator[bytes, None]:
        snapshot = await self.snapshot(wanted)

        def read() -> Iterator[bytes]:
            with self.node.storage():
                yield from paged(rows(snapshot))

        pages = read()
        while page := await asyncio.to_thread(next, pages, None):
            yield page

    async def release(self, contracts: Filter) -> None:
        """The peer says that it is releasing before it looks for heirs, so two cannot count on each other."""
        colleagues = self.ledger.colleagues
        async with self._one_at_a_time:
            colleagues.releasing = contracts
            try:
                await self.node.loop.run_in_executor(self._thread, self._release, contracts)
            finally:
                colleagues.releasing = NOTHING

    def _release(self, contracts: Filter) -> None:
        others = self.node.wait_for(self.ledger.colleagues.survey())
        able = [one for one in others if one.standing.height and one.endorses >= self.ledger.settings.endorses]
        staying = [replace(one.standing, filter=one.standing.filter - one.releasing) for one in able]
        heirs = [other for other in staying if other.filter - contracts != other.filter]
        if (orphans := contracts - union(heir.filter for heir in heirs)) != NOTHING:
            raise StepError(f"no other peer that is up holds {orphans}")
        self.node.wait_for(self.ledger.reach(max((heir.base for heir in heirs), default=0)))
        with self.ledger.refiltering(), self.node.storage():
            self.disk.set_filter(self.disk.standing.filter - contracts)

    # The heir

    async def adopt(self, donor: str, contracts: Filter) -> int:
        """Returns the height of the snapshot."""
        async with self._one_at_a_time:
            return await self.node.loop.run_in_executor(self._thread, self._adopt, donor, contracts)

    def _adopt(self, donor: str, contracts: Filter) -> int:
        if not self.ledger.from_snapshot:
            self.node.wait_for(self.ledger.reach(1))
        with self.ledger.refiltering():
            asked = Wanted(contracts, self.disk.height or None)
            asking = self.node.links.ask(
                donor, methods.SNAPSHOT_TIP, self.ledger.name, asked, Tip, 2 * PATIENCE_SECONDS
            )
            tip: Tip = self.node.wait_for(asking)
            wanted = Wanted(contracts, tip.height)
            entries = self._rows(donor, methods.SNAPSHOT_ENTRIES, wanted, tuple[Key, Entry])
            ids = self._rows(donor, methods.SNAPSHOT_IDS, wanted, tuple[str, Position])
            with self.node.storage():
                if not self.disk.height:
                    self.ledger.parts.begin_at(tip)
                self.ledger.history.mark_partial(contracts)
                self.disk.adopt(self.disk.standing.filter | contracts, tip.height, entries, ids)
            return tip.height

    def _rows(self, donor: str, method: str, wanted: Wanted, kind: Any) -> Iterator[Any]:
        request = sealed(self.node.identity, method, self.ledger.name, wanted)
        for page in self.node.pull(self.node.links.stream(donor, method, request, TRANSFER_SECONDS)):
            yield from msgpack.decode(page, type=list[kind])


def paged(rows: Iterable[object]) -> Iterator[bytes]:
    encoded = (Raw(msgpack.encode(row)) for row in rows)
    while True:
        page, size = [], 0
        for row in islice(encoded, _PAGE_ROWS):
            page.append(row)
            if (size := size + len(row)) > _PAGE_BYTES:
                break
        if not page:
            return
        yield msgpack.encode(page)
