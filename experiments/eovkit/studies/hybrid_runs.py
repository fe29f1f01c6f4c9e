"""A measurement of a hybrid on its real engines, as a study's job."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace

from eovkit.bench.load import Load, Measurement
from eovkit.bench.run import bench_eov
from eovkit.hybrids.cluster import Cluster, running
from eovkit.hybrids.engines import MissingEngine
from eovkit.hybrids.isolation import probe
from eovkit.hybrids.layout import Design
from eovkit.hybrids.system import measure_cluster, rows_of
from eovkit.network.plan import Plan
from eovkit.studies.measured import SECONDS
from eovkit.studies.study import Metrics, Unavailable
from eovkit.workloads.calls import WORKLOADS, Workload

YCSB_A = replace(WORKLOADS["ycsb-a"], keys=1000, distribution="uniform")
CLIENTS = 128


class Keeper:
    """A cluster takes longer to start than to measure, so the last one is kept for the next job."""

    def __init__(self) -> None:
        self._resources = ExitStack()
        self._kept: Cluster | None = None

    def cluster(self, design: Design) -> Cluster:
        if not self._kept or self._kept.layout.design != design:
            self.close()
            try:
                self._kept = self._resources.enter_context(running(design, rows_of(YCSB_A)))
            except MissingEngine as error:
                raise Unavailable(str(error)) from None
        return self._kept

    def close(self) -> None:
        self._kept = None
        self._resources.close()


KEEPER = Keeper()


@dataclass(frozen=True)
class Trial:
    design: Design
    workload: Workload = YCSB_A
    clients: int = CLIENTS
    processing: float = 0


def load_of(clients: int, scale: float, seed: int) -> Load:
    return Load(max(SECONDS * scale, 1), None, clients, seed)


def metrics_of(result: Measurement) -> Metrics:
    """The paper counts only the calls that succeed."""
    writes, latency = result.codes.get("VALID", 0) / result.seconds, result.latency.get("total", {"mean": 0})
    return result.figures({"throughput": result.goodput, "writes": writes, "latency": latency["mean"]})


def tried(trial: Trial, scale: float, seed: int) -> Metrics:
    cluster, load = KEEPER.cluster(trial.design), load_of(trial.clients, scale, seed)
    return metrics_of(measure_cluster(cluster, trial.workload, load, processing=trial.processing))


def tried_on_eov(orgs: int, scale: float, seed: int) -> Metrics:
    KEEPER.close()
    return metrics_of(bench_eov(Plan(orgs=orgs), YCSB_A, load_of(CLIENTS, scale, seed)))


def counted(design: Design, scale: float, seed: int) -> Metrics:
    """What the nodes read from Kafka and wrote to it, since they started."""
    metrics = tried(Trial(design), scale, seed)
    counts = [Counter(node.call(dict[str, int], "traffic")) for node in KEEPER.cluster(design).store.nodes]
    total = sum(counts, Counter[str]())
    return {**metrics, **{f"kafka_{name}": total[name] / counts[0]["blocks"] for name in ("reads", "writes")}}


def probed(design: Design, scale: float, seed: int) -> Metrics:
    found = probe(KEEPER.cluster(design).store, max(round(4 * scale), 1), seed)
    return found._asdict() | {"level": found.level}
