"""Puts transactions through a variant's cutter, and tells which it kept and which it dropped."""

from itertools import count
from typing import Generic, NamedTuple, TypeVar

from eovkit.ledger.errors import InputError
from eovkit.ledger.transaction import Transaction
from eovkit.ordering.blocks import Batch, BatchSize, Cutter, Envelope, arranged

Tag = TypeVar("Tag")

_NO_BYTE_LIMIT = 2**62


class Cut(NamedTuple, Generic[Tag]):
    kept: list[Tag]
    """In the block's order."""
    dropped: list[Tag]


class Batcher(Generic[Tag]):
    """The caller knows each transaction by a tag."""

    def __init__(self, cutter: Cutter, block_size: int) -> None:
        self._cutter, self._limits = cutter, BatchSize(block_size, _NO_BYTE_LIMIT, _NO_BYTE_LIMIT)
        self._pending: dict[bytes, tuple[Transaction, Tag]] = {}
        self._numbers = count()

    @property
    def waiting(self) -> int:
        return len(self._pending)

    def add(self, transaction: Transaction, tag: Tag, size: int = 0) -> list[Cut[Tag]]:
        envelope = Envelope(b"%d" % next(self._numbers), size)
        self._pending[envelope.data] = transaction, tag
        return self._cuts(self._cutter.add(envelope, self._limits))

    def time_out(self) -> list[Cut[Tag]]:
        return self._cuts([self._cutter.cut()])

    def _cuts(self, batches: list[Batch]) -> list[Cut[Tag]]:
        cuts = [self._arrange(batch) for batch in batches if batch]
        # What a cutter neither holds nor has cut, it has dropped by `add` or `cut`.
        if len(self._cutter.pending) < self.waiting:
            held = {envelope.data for envelope in self._cutter.pending}
            cuts.append(Cut([], [self._pending.pop(data)[1] for data in list(self._pending) if data not in held]))
        return cuts

    def _arrange(self, batch: Batch) -> Cut[Tag]:
        try:
            taken = {envelope.data: self._pending.pop(envelope.data) for envelope in batch}
        except KeyError:
            name = type(self._cutter).__qualname__
            raise InputError(
                f"the variant's {name} cut an envelope twice, or one that was not `pending`"
            ) from None
        block = arranged(self._cutter, batch, lambda envelope: taken[envelope.data][0])
        return Cut([taken.pop(envelope.data)[1] for envelope in block], [tag for _, tag in taken.values()])
