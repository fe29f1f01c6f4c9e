"""How a study gets one point: from the simulator, or from a live network on this machine."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import wraps
from typing import ParamSpec

from msgspec import structs

from eovkit.bench.eov import Eov, running
from eovkit.bench.load import Load, Measurement, Route, Wait, require_few_clients
from eovkit.ledger.errors import InputError
from eovkit.network.plan import MAX_NODES, Plan
from eovkit.simulation.run import run
from eovkit.simulation.setup import Setup
from eovkit.studies.records import simulated_figures
from eovkit.studies.servers import KEPT, scratch_prefix
from eovkit.studies.study import Job, Jobs, Metrics, Point
from eovkit.workloads.numbers import require_choice, require_numbers
from eovkit.workloads.workload import Workload

SECONDS, KEYS = 2, 2000
_SHARES = ("cpu", "fill", "deferred", "waited", "disagreeing")

Parameters = ParamSpec("Parameters")


def simulations(set_up: Callable[Parameters, Mapping[Point, Setup]]) -> Callable[Parameters, Jobs]:
    @wraps(set_up)
    def jobs(*arguments: Parameters.args, **options: Parameters.kwargs) -> Jobs:
        return {at: Job(simulated_metrics, setup) for at, setup in set_up(*arguments, **options).items()}

    return jobs


def simulated_metrics(setup: Setup, scale: float, seed: int) -> Metrics:
    """Times are in milliseconds, and shares in percent."""
    length = max(
        round(setup.transactions * scale), 6 * setup.block_size * setup.channels, 3 * (setup.clients or 0)
    )
    result = run(replace(setup, transactions=length, seed=seed))
    metrics: dict[str, object] = {
        "throughput": result.throughput,
        "goodput": result.goodput,
        "latency": 1000 * result.latency["total"],
        "endorse_latency": 1000 * result.latency["endorse"],
        **{
            name: value * (100 if name in _SHARES else 1)
            for name, value in simulated_figures(setup, result).items()
        },
    }
    if setup.nodes[0].upgrade:
        metrics["queue"] = [(time, queued) for time, queued, _ in result.timeline]
        metrics["invalid"] = [(time, 100 * share) for time, _, share in result.timeline]
    return metrics


@dataclass(frozen=True, kw_only=True)
class Timed:
    seconds: float = SECONDS
    """Of one run at the default size, after its warm-up."""
    clients: int = 24

    def __post_init__(self) -> None:
        require_numbers(self, seconds=0.1, clients=1)
        require_few_clients(self.clients)

    def load(self, scale: float, seed: int, rate: float | None = None) -> Load:
        return Load(max(self.seconds * scale, 1), rate, self.clients, seed)


@dataclass(frozen=True)
class Live(Timed):
    workload: str = "documents"
    orderers: int = 1
    orgs: int = 1
    peers: int = 1
    block_size: int = 10
    wait: Wait = "org-any"
    route: Route = "gateway"
    couchdb: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_numbers(self, orderers=1, orgs=1, peers=1, block_size=1)
        require_choice(self.wait, Wait)
        require_choice(self.route, Route)
        if self.orderers + self.orgs * self.peers > MAX_NODES:
            raise InputError(f"a network has at most {MAX_NODES} nodes")


def kept_network(plan: Plan, workload: Workload, couchdb: bool = False) -> Eov:
    @contextmanager
    def start() -> Iterator[Eov]:
        with ExitStack() as resources:
            url, channel = resources.enter_context(scratch_prefix()) if couchdb else (None, plan.channels[0])
            network = resources.enter_context(
                running(structs.replace(plan, couchdb=url, channels=(channel,)), workload)
            )
            system = resources.enter_context(closing(Eov(network)))
            system.load(workload)
            yield system

    return KEPT.get((repr(plan), workload, couchdb), start)


def live_metrics(live: Live, scale: float, seed: int) -> Metrics:
    plan = Plan(orderers=live.orderers, orgs=live.orgs, peers=live.peers, block_size=live.block_size)
    workload = Workload.named(live.workload, keys=KEYS)
    system = kept_network(plan, workload, live.couchdb)
    system.use(live.wait, live.route)
    return metrics_of(system.measure(workload, live.load(scale, seed)))


def metrics_of(result: Measurement) -> dict[str, float]:
    latencies = {f"{phase}_latency": result.mean_latency(phase) for phase in ("endorse", "submit", "commit")}
    rates = {"throughput": result.throughput, "goodput": result.goodput}
    return result.figures({**rates, "latency": result.mean_latency(), **latencies})
