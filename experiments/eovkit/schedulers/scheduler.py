"""What the designs share: a ledger, endorsers that lag behind it, and how a run is scored."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from random import Random
from typing import ClassVar, NamedTuple

from eovkit.contracts.stub import ContractError
from eovkit.ledger.state import Entry, Key, Position, StateReader
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.ledger.transaction import Read, Transaction
from eovkit.simulation.execution import LoadedState, execute
from eovkit.suite.history import Committed, find_anomalies
from eovkit.validation import dependencies
from eovkit.validation.dependencies import footprint_of
from eovkit.validation.pipeline import DEFAULT_WINDOW
from eovkit.workloads.calls import Call
from eovkit.workloads.workload import Workload


class Request(NamedTuple):
    call: Call
    transaction: Transaction
    """As it was endorsed."""


class Score(NamedTuple):
    """Shares are of the endorsed transactions."""

    aborted: float
    executed_again: float
    parallelism: float
    """Transactions a step, with as many workers as the graph can use."""
    anomalies: int
    """Reads that a serial run would not have made."""


class Scheduler:
    ACROSS_BLOCKS: ClassVar[bool] = False
    """Whether work on a block can start before the last is done."""

    def __init__(self, workload: Workload) -> None:
        self.code, self.state = workload.code, LoadedState(workload.state)
        self.committed: dict[Position, Transaction] = {}
        self.executed_again = 0

    def schedule(self, requests: Sequence[Request]) -> list[Transaction]:
        """Commit what it can of the next block's requests. Returns the block, as the peers get it."""
        raise NotImplementedError

    def serial_order(self) -> Sequence[Position]:
        """In which the committed transactions could have run."""
        return sorted(self.committed)

    def commit(self, slot: int, transaction: Transaction) -> None:
        position = Position(self.state.height, slot)
        self.committed[position] = transaction
        self.state.update({key: Entry(position, value) for key, value in transaction.writes.items()})

    def attempt(self, call: Call, tx_id: str, state: StateReader) -> Transaction | None:
        with suppress(ContractError):
            return execute(self.code, call, tx_id, state)
        return None

    def is_fresh(self, transaction: Transaction) -> bool:
        return all(self.state.get(key).version == version for key, version in versions_read(transaction).items())


def versions_read(transaction: Transaction) -> dict[Key, Position | None]:
    return {read.key: read.version for read in transaction.reads if isinstance(read, Read)}


def score(design: type[Scheduler], workload: Workload, blocks: int, size: int, lag: int, seed: int) -> Score:
    """The endorsers of a block have not seen the `lag` blocks before it."""
    scheduler, endorser, calls = design(workload), LoadedState(workload.state), iter(workload.calls(Random(seed)))
    unseen, chain, endorsed = deque[dict[Key, Entry]](), [], 0
    for number in range(1, blocks + 1):
        attempts = (
            (call, scheduler.attempt(call, f"{number}:{n}", endorser))
            for n, call in enumerate(islice(calls, size))
        )
        requests = [Request(call, transaction) for call, transaction in attempts if transaction]
        endorsed += len(requests)
        chain.append(block := scheduler.schedule(requests))
        scheduler.state.height = number + 1
        unseen.append({key: scheduler.state.get(key) for transaction in block for key in transaction.writes})
        if len(unseen) > lag:
            endorser.update(unseen.popleft())
    stretches = [[transaction for block in chain for transaction in block]] if design.ACROSS_BLOCKS else chain
    under_way = min((lag + 1) * size, DEFAULT_WINDOW)  # later blocks are endorsed on these ones' results
    return Score(
        aborted=1 - len(scheduler.committed) / endorsed,
        executed_again=scheduler.executed_again / endorsed,
        parallelism=sum(map(len, chain)) / sum(1 for stretch in stretches for _ in waves(stretch, under_way)),
        anomalies=len(find_anomalies(history_of(scheduler))),
    )


def waves(transactions: Sequence[Transaction], window: int = DEFAULT_WINDOW) -> Iterator[list[int]]:
    """The places of those that can run together, step by step, by the pipeline's own graph and window."""
    codec = SymbolicCodec()
    footprints = ((Position(0, place), footprint_of(one, codec)) for place, one in enumerate(transactions))
    return ([position.slot for position in wave] for wave in dependencies.waves(footprints, window))


def history_of(scheduler: Scheduler) -> list[Committed]:
    """A loaded value has no writer in it, like a key that is absent."""
    order = scheduler.serial_order()
    stamps: dict[Position | None, tuple[int, int]] = {position: (rank, 0) for rank, position in enumerate(order)}
    return [
        Committed(
            stamps[position],
            gets={(key.namespace, key.name): stamps.get(seen) for key, seen in versions_read(transaction).items()},
            writes={(key.namespace, key.name): "put" for key in transaction.writes},
        )
        for position, transaction in scheduler.committed.items()
    ]
