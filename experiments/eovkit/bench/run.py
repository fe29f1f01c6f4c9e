"""One measurement, from an empty folder to its figures."""

from contextlib import closing
from pathlib import Path
from random import Random

from eovkit.bench.commits import Wait
from eovkit.bench.eov import Eov, Route, running
from eovkit.bench.load import Load, Measurement, measure
from eovkit.ledger.errors import ToolError
from eovkit.network.plan import Plan
from eovkit.workloads.calls import Workload


def bench_eov(
    plan: Plan,
    workload: Workload,
    load: Load,
    wait: Wait = "org-any",
    route: Route = "gateway",
    folder: Path | None = None,
) -> Measurement:
    with running(plan, workload, folder) as network, closing(Eov(network, wait, route)) as system:
        system.load(workload)
        measurement = measure(system, workload.calls(Random(f"{load.seed} calls")), load)
        network.require_running()
        if system.commits.fork:
            raise ToolError(system.commits.fork)
        return measurement
