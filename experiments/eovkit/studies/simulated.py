"""A run of the simulator, as a study's job."""

from dataclasses import replace

from eovkit.simulation.run import simulate
from eovkit.simulation.setup import Setup
from eovkit.studies.study import Claim, Figure, Job, Metrics, Paper, Point, Study


def simulated(setup: Setup) -> Job:
    return Job(metrics_of, setup)


def simulated_study(
    name: str, paper: Paper, about: str, setups: dict[Point, Setup], figures: list[Figure], claims: list[Claim]
) -> Study:
    return Study(
        name, paper, about, "simulated", {at: simulated(one) for at, one in setups.items()}, figures, claims
    )


def metrics_of(setup: Setup, scale: float, seed: int) -> Metrics:
    """Times are in milliseconds, and shares in percent."""
    length = max(
        round(setup.transactions * scale), 6 * setup.block_size * setup.channels, 3 * (setup.clients or 0)
    )
    result = simulate(replace(setup, transactions=length, seed=seed))
    metrics: dict[str, object] = {
        "throughput": result.throughput,
        "goodput": result.goodput,
        "cpu": 100 * max(result.cpu),
        "fill": 100 * result.blocks["stored"] / setup.block_size,
        "deferred": 100 * result.deferred,
        "deferral": 1000 * result.deferral,
        "waited": 100 * result.waited,
        "disagreeing": 100 * max(result.disagreeing),
        "latency": 1000 * result.latency["total"],
        **{f"{phase}_latency": 1000 * result.latency[phase] for phase in ("endorse", "order", "commit")},
        **{f"block_{step}": 1000 * result.blocks[step] for step in ("policies", "versions", "write")},
    }
    if setup.nodes[0].upgrade:
        metrics["queue"] = [(time, queued) for time, queued, _ in result.timeline]
        metrics["invalid"] = [(time, 100 * share) for time, _, share in result.timeline]
    return metrics
