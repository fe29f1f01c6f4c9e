"""State for simulated peers, in which a workload's keys exist without being loaded."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Entry, Key, KeyRange, Position
from eovkit.sparse.filters import Excerpt, Filter
from eovkit.sparse.peer import Batch, Standing

ENDORSER = b"Org1"
"""Every policy names it. A transaction's real signatures are only paid for."""

_GENESIS = Position(0, 0)


class LoadedState:
    """After the genesis block. No workload deletes or scans."""

    def __init__(self, value: str) -> None:
        self.height = 1
        self.entries: dict[Key, Entry] = {}
        self.ids: dict[str, Position] = {}
        self._loaded, self._policy = Entry(_GENESIS, value.encode()), Entry(_GENESIS, ENDORSER)

    def get(self, key: Key) -> Entry:
        if entry := self.entries.get(key):
            return entry
        return self._policy if key.namespace in (LIFECYCLE, CONFIG_KEY.namespace) else self._loaded

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        raise NotImplementedError("a simulated workload cannot scan")

    def first_use(self, tx_id: str) -> Position | None:
        return self.ids.get(tx_id)

    def commit(self, updates: Mapping[Key, Entry], ids: Mapping[str, Position]) -> None:
        self.entries.update(updates)
        self.ids.update(ids)
        self.height += 1


class LoadedDisk:
    """As much of a sparse peer's disk as a peer needs that never restarts, and is never asked again."""

    def __init__(self, value: str, wanted: Filter) -> None:
        self.state = LoadedState(value)
        self.get, self.scan, self.first_use = self.state.get, self.state.scan, self.state.first_use
        self.standing = Standing(wanted, base=0, decided=1, height=1)

    @property
    def height(self) -> int:
        return self.state.height

    def open_blocks(self) -> list[Excerpt]:
        return []

    def commit(self, batch: Batch) -> None:
        for outcome in batch.outcomes.values():
            self.state.entries.update(outcome.verdict.updates)
        if batch.block:
            self.state.commit({}, batch.block.ids())
        self.standing = replace(self.standing, decided=batch.decided, height=self.height)
