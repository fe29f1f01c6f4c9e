"""A hybrid as a system for `eovkit bench`. None has contracts, so the workload's runs in the client."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random
from typing import cast

from eovkit.bench.load import Load, Measurement, Receipt, measure
from eovkit.contracts.loading import Contract
from eovkit.contracts.stub import ContractError, Stub, as_bytes
from eovkit.hybrids.cluster import Cluster, running
from eovkit.hybrids.layout import Design
from eovkit.hybrids.rpc import Refused
from eovkit.hybrids.store import PATIENCE, Store, Transaction
from eovkit.hybrids.values import PENDING, VALID
from eovkit.workloads.calls import Call
from eovkit.workloads.mixes import MODULE, Mix, key_name

MAX_LOADED_BYTES = 200_000_000
"""Every node keeps its rows in memory."""

_CONTRACT = Contract(MODULE)


class Table:
    """As much of a stub as the workloads use. Each contract has a table."""

    def __init__(self, transaction: Transaction, name: str) -> None:
        self.transaction, self.name = transaction, name

    def get(self, key: str) -> bytes | None:
        value = self.transaction.get(f"{self.name}/{key}")
        return None if value is None else value.encode()

    def put(self, key: str, value: bytes | str) -> None:
        self.transaction.set(f"{self.name}/{key}", value if isinstance(value, str) else value.decode())

    def call(self, contract: str, *arguments: str | bytes) -> bytes:
        return _CONTRACT.run(cast(Stub, Table(self.transaction, contract)), [*map(as_bytes, arguments)])


class Hybrid:
    def __init__(self, store: Store, wait: bool = True, processing: float = 0) -> None:
        """`processing` adds so many seconds to each transaction."""
        self.store, self.wait, self.processing = store, wait, processing
        self._followers = ThreadPoolExecutor(len(store.nodes))

    def perform(self, call: Call) -> Receipt:
        try:
            return self._perform(call)
        except Refused as refusal:
            return Receipt.of(f"REFUSED_{refusal.code}", {})
        except ContractError:
            return Receipt.of("REFUSED_BY_CONTRACT", {})

    def _perform(self, call: Call) -> Receipt:
        started, transaction = time.monotonic(), self.store.begin()
        Table(transaction, call.contract).call(call.contract, *call.arguments)
        if call.query:
            return Receipt.of("ANSWERED", {"query": time.monotonic() - started})
        time.sleep(self.processing)
        executed, ids, submitted = time.monotonic(), transaction.send(), time.monotonic()
        phases = {"execute": executed - started, "submit": submitted - executed}
        if not self.wait:
            return Receipt(self._followers.submit(code_of, transaction, ids), phases)
        code = code_of(transaction, ids)
        return Receipt.of(code, {} if code == "NO_STATUS" else phases | {"commit": time.monotonic() - submitted})

    def close(self) -> None:
        self._followers.shutdown(wait=False, cancel_futures=True)


def code_of(transaction: Transaction, ids: list[str]) -> str:
    if not ids:
        return "ANSWERED"
    try:
        codes = {transaction.query(tx_id, PATIENCE).code for tx_id in ids} - {VALID}
    except Refused:
        return "NO_STATUS"
    return "NO_STATUS" if PENDING in codes else min(codes, default=VALID)


def rows_of(workload: Mix) -> dict[str, str]:
    keys = [key_name(number) for number in range(workload.keys)]
    return {f"{table}/{key}": workload.value for table in workload.contract_names for key in keys}


def measure_cluster(
    cluster: Cluster, workload: Mix, load: Load, wait: bool = True, processing: float = 0
) -> Measurement:
    """It fails if a process has stopped, or if the replicas do not end equal."""
    with closing(Hybrid(cluster.store, wait, processing)) as system:
        measurement = measure(system, workload(Random(f"{load.seed} calls")), load)
    cluster.supervisor.require_running()
    cluster.settle()
    return measurement


def bench_hybrid(
    design: Design, workload: Mix, load: Load, wait: bool = True, folder: Path | None = None
) -> Measurement:
    with running(design, rows_of(workload), folder) as cluster:
        return measure_cluster(cluster, workload, load, wait)
