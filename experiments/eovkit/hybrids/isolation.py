"""Which isolation a store gives, by the kit's history checker.

Every write has a value of its own, so a read names the write that it saw.
"""

from concurrent.futures import ThreadPoolExecutor
from random import Random
from secrets import token_hex
from typing import NamedTuple

from eovkit.hybrids.rpc import Refused
from eovkit.hybrids.store import Store, Transaction
from eovkit.hybrids.values import PENDING, VALID
from eovkit.ledger.errors import ToolError
from eovkit.suite.history import Committed, Stamp, find_anomalies

_CLIENTS, _KEYS = 8, 4
_NEVER = (-1, -1)


class Isolation(NamedTuple):
    committed: int
    dirty_reads: int
    """Of a value that was never committed."""
    lost_updates: int
    """Stale reads of a key that the reader then wrote."""
    stale_reads: int
    """Of any other key."""

    @property
    def level(self) -> str:
        if self.dirty_reads:
            return "none"
        return "read committed" if self.lost_updates else "no lost updates" if self.stale_reads else "serializable"


def isolation_of(committed: list[tuple[Stamp, Transaction]]) -> Isolation:
    writers: dict[str | None, Stamp | None] = {value: at for at, one in committed for value in one.writes.values()}
    writers[None] = None
    history = {
        at: Committed(
            at,
            gets={("", key.encode()): writers.get(row.value, _NEVER) for key, row in one.reads.items()},
            writes={("", key.encode()): "put" for key in one.writes},
        )
        for at, one in committed
    }
    anomalies = find_anomalies(list(history.values()))
    dirty = sum(anomaly.saw == _NEVER for anomaly in anomalies)
    lost = sum(anomaly.saw != _NEVER and anomaly.key in history[anomaly.reader].writes for anomaly in anomalies)
    return Isolation(len(history), dirty, lost, len(anomalies) - dirty - lost)


def probe(store: Store, rounds: int, seed: int = 0) -> Isolation:
    """The schedules of a lost update and of write skew, and then clients that race on a few keys.

    Blocks give the order, so the store must have one shard.
    """
    keys, committed = [f"probe-{token_hex(4)}/{n}" for n in range(_KEYS)], list[tuple[Stamp, Transaction]]()

    def prepared(written: str, other: str) -> Transaction:
        transaction = store.begin()
        transaction.get(written)
        transaction.get(other)
        transaction.set(written, token_hex(8))
        return transaction

    def commit(transaction: Transaction) -> None:
        try:
            (status,) = transaction.commit()
        except Refused as refusal:
            if refusal.code != "DOUBLE_SPEND":
                raise
            return
        if status.code == PENDING:
            raise ToolError("a transaction of the probe was never decided")
        if status.code == VALID:
            committed.append((status.position, transaction))

    def race(client: int) -> None:
        random = Random(f"{seed} {client}")
        for _ in range(rounds):
            commit(prepared(*random.sample(keys, 2)))

    a, b, c, d = keys
    for transaction in [prepared(a, b), prepared(a, b), prepared(c, d), prepared(d, c)]:
        commit(transaction)
    with ThreadPoolExecutor(_CLIENTS) as clients:
        list(clients.map(race, range(_CLIENTS)))
    return isolation_of(committed)
