"""Reordering in the orderer, in Python: the twin of Reordering.tla."""

from collections.abc import Sequence

from eovkit.api import Cutter, Read, Transaction, Variant


def affects(one: Transaction, other: Transaction) -> bool:
    """Affects."""
    return (
        any(isinstance(read, Read) and read.key in one.written for read in other.reads)
        or scans_writes_of(other, one)
        or scans_writes_of(one, other)
        or any(key in other.written for key in one.policies)
        or one.tx_id == other.tx_id
    )


def scans_writes_of(scanner: Transaction, writer: Transaction) -> bool:
    ranges = (read.keys for read in scanner.reads if not isinstance(read, Read))
    return any(start <= key < end for start, end in ranges for key in writer.written)


class KeepingCycles(Cutter):
    dropping = False
    moved = 0

    def arrange(self, transactions: Sequence[Transaction]) -> list[Transaction]:
        """InOrder."""
        waiting = list(range(len(transactions)))
        affected = [
            {j for j in waiting if j != i and affects(one, transactions[j])} for i, one in enumerate(transactions)
        ]
        order: list[int] = []
        while waiting:
            if harmless := [i for i in waiting if affected[i].isdisjoint(waiting)]:
                order += harmless
                waiting = [i for i in waiting if i not in harmless]
            elif self.dropping:
                waiting.pop()
            else:
                break
        block = [transactions[i] for i in order + waiting]
        self.moved += sum(ours != first for ours, first in zip(block, transactions, strict=False))
        return block


class DroppingCycles(KeepingCycles):
    dropping = True


first_attempt = Variant(cutter=DroppingCycles, variables={"moved": lambda run: run.cutter.moved})
repaired = Variant(cutter=KeepingCycles, variables={"moved": lambda run: run.cutter.moved})
