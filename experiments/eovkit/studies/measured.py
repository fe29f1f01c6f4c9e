"""A live network's measurement, as a study's job. Its nodes and its clients share this machine."""

from contextlib import ExitStack
from dataclasses import dataclass, replace

from msgspec import structs

from eovkit.bench.commits import Wait
from eovkit.bench.eov import Route
from eovkit.bench.load import Load
from eovkit.bench.run import bench_eov
from eovkit.network.plan import Plan
from eovkit.studies.couchdb import scratch_prefix
from eovkit.studies.study import Job, Metrics
from eovkit.workloads.calls import WORKLOADS

SECONDS, KEYS = 3, 2000


@dataclass(frozen=True)
class Live:
    workload: str = "documents"
    clients: int = 24
    orderers: int = 1
    orgs: int = 1
    peers: int = 1
    block_size: int = 10
    wait: Wait = "org-any"
    route: Route = "gateway"
    couchdb: bool = False


def measured(live: Live) -> Job:
    return Job(metrics_of, live)


def metrics_of(live: Live, scale: float, seed: int) -> Metrics:
    plan = Plan(orderers=live.orderers, orgs=live.orgs, peers=live.peers, block_size=live.block_size)
    with ExitStack() as resources:
        if live.couchdb:
            url, prefix = resources.enter_context(scratch_prefix())
            plan = structs.replace(plan, couchdb=url, channels=(prefix,))
        load = Load(max(SECONDS * scale, 1), None, live.clients, seed)
        result = bench_eov(plan, replace(WORKLOADS[live.workload], keys=KEYS), load, live.wait, live.route)
    means = {phase: figures["mean"] for phase, figures in result.latency.items()}
    latencies = {f"{phase}_latency": means.get(phase, 0) for phase in ("endorse", "submit", "commit")}
    rates = {"throughput": result.throughput, "goodput": result.goodput}
    return result.figures({**rates, "latency": means.get("total", 0), **latencies})
