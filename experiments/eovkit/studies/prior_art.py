"""SmartFabric's Table 7 gives no figures. Here its five designs meet the paper's own workloads."""

from dataclasses import replace

from eovkit.schedulers.designs import DESIGNS
from eovkit.schedulers.scheduler import score
from eovkit.studies.deployments import SMALLBANK, YCSB
from eovkit.studies.study import Claim, Figure, Job, Metrics, Study, ratio, value

_WORKLOADS = {
    "Smallbank": SMALLBANK,
    "YCSB": YCSB,
    "Smallbank, s = 1": replace(SMALLBANK, distribution="zipf", skew=1),
    "YCSB, s = 1": replace(YCSB, skew=1),
}
_HOT = "Smallbank, s = 1"


def scored(argument: tuple[str, str], scale: float, seed: int) -> Metrics:
    design, workload = argument
    result = score(DESIGNS[design], _WORKLOADS[workload], blocks=round(20 * scale), size=100, lag=1, seed=seed)
    return result._asdict() | {"aborted": 100 * result.aborted, "executed_again": 100 * result.executed_again}


SCHEDULERS = Study(
    "schedulers",
    "smartfabric",
    "The designs of Table 7, on blocks of 100 whose endorsers are one block behind",
    "simulated",
    {(design, workload): Job(scored, (design, workload)) for design in DESIGNS for workload in _WORKLOADS},
    [Figure("aborted", "Aborted, %", ""), Figure("parallelism", "Transactions a step", "", log=True)],
    [
        Claim(
            "Aborts on hot accounts, from ours to Fabric++",
            "falls",
            ratio(("Fabric++", _HOT), ("ours", _HOT), "aborted"),
        ),
        Claim(
            "From Fabric++ to FabricSharp", "falls", ratio(("FabricSharp", _HOT), ("Fabric++", _HOT), "aborted")
        ),
        Claim("From ours to XOX", "falls", ratio(("XOX", _HOT), ("ours", _HOT), "aborted")),
        Claim("What XOX executes again there, %", None, value(("XOX", _HOT), "executed_again")),
        Claim(
            "Parallelism on Smallbank: ours, across blocks, over ParBlockchain's",
            None,
            ratio(("ours", "Smallbank"), ("ParBlockchain", "Smallbank"), "parallelism"),
        ),
        Claim(
            "Reads that are not serializable, in all the histories",
            None,
            lambda data: sum(metrics["anomalies"] for metrics in data.values()),
        ),
    ],
)
