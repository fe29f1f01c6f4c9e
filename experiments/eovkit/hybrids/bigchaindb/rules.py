"""When a create or a transfer is valid."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from eovkit.hybrids.rpc import Refused
from eovkit.hybrids.values import VALID, Signed


class Operation(Struct, frozen=True):
    """What a user signs. It has one input and one output, and an asset cannot be divided."""

    asset: str
    spends: str | None
    """The id of the transaction that gave the signer the asset. None creates it."""
    owner: str
    data: str

    @property
    def claim(self) -> str:
        """What only one valid transaction may use up: an output, or a new asset's name."""
        return f"name {self.asset}" if self.spends is None else f"output {self.spends}"


class Entry(Struct, frozen=True):
    """A transaction in a block."""

    signed: Signed
    code: str
    height: int
    slot: int

    @property
    def operation(self) -> Operation:
        return self.signed.unchecked(Operation)


class History(Protocol):
    def entry(self, tx_id: str) -> Entry | None: ...

    def is_claimed(self, claim: str) -> bool: ...


class Recent:
    """Entries in memory, in front of an older history."""

    def __init__(self, older: History, entries: Iterable[Entry] = ()) -> None:
        self.older, self.entries, self.claims = older, dict[str, Entry](), set[str]()
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        self.entries[entry.signed.id] = entry
        if entry.code == VALID:
            self.claims.add(entry.operation.claim)

    def entry(self, tx_id: str) -> Entry | None:
        return self.entries.get(tx_id) or self.older.entry(tx_id)

    def is_claimed(self, claim: str) -> bool:
        return claim in self.claims or self.older.is_claimed(claim)


def judge(signed: Signed, history: History) -> str:
    """Raises Refused for what gets no entry: a forgery or a copy must not take the original's id."""
    operation = signed.checked(Operation)
    if history.entry(signed.id):
        raise Refused("DUPLICATE")
    if operation.spends is not None:
        source = history.entry(operation.spends)
        if not source or source.code != VALID or source.operation.asset != operation.asset:
            return "NO_SUCH_INPUT"
        if source.operation.owner != signed.user:
            return "NOT_THE_OWNER"
    return "DOUBLE_SPEND" if history.is_claimed(operation.claim) else VALID


def judge_block(
    height: int, block: Sequence[Signed], history: History, each: Callable[..., Iterator[list[Entry]]] = map
) -> list[Entry]:
    """No rule looks beyond one asset, so `each` may take the assets in parallel."""

    def judge_in_order(slots: list[int]) -> list[Entry]:
        recent = Recent(history)
        for slot in slots:
            try:
                recent.add(Entry(block[slot], judge(block[slot], recent), height, slot))
            except Refused:
                continue
        return list(recent.entries.values())

    by_asset: dict[str, list[int]] = {}
    for slot, signed in enumerate(block):
        by_asset.setdefault(signed.unchecked(Operation).asset, []).append(slot)
    entries = [entry for group in each(judge_in_order, by_asset.values()) for entry in group]
    return sorted(entries, key=lambda entry: entry.slot)
