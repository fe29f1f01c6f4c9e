"""A run as one flat record. docs/reference/library.md defines its keys."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from math import nan
from typing import TYPE_CHECKING, Any, TypeAlias

from eovkit.drivers.variant import Variant
from eovkit.ledger.codes import Code
from eovkit.simulation.variants import label_of
from eovkit.workloads.workload import Workload

if TYPE_CHECKING:
    from eovkit.simulation.record import Result
    from eovkit.simulation.setup import Experiment, Setup

Record: TypeAlias = dict[str, Any]
"""Each value is a number or a string."""

_ENDS = (*Code.__members__, "DROPPED", "REFUSED", "NO_STATUS")


def flat(value: object) -> float | str:
    """A parameter, as a record holds it. Of a Node or Costs, that is what differs from the default."""
    if isinstance(value, int | float | str):
        return value
    if isinstance(value, Variant):
        return label_of(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(str(flat(part)) for part in value)}]"
    if is_dataclass(value) and not isinstance(value, Workload | type):
        parts = ((one, getattr(value, one.name)) for one in fields(value))
        changed = (
            f"{one.name}={flat(part)}" for one, part in parts if one.default is MISSING or part != one.default
        )
        return f"{type(value).__name__}({', '.join(changed)})"
    return "" if value is None else str(value)


def parameters(experiment: Experiment, source: str) -> Record:
    given = {one.name: flat(getattr(experiment, one.name)) for one in fields(experiment)}
    return {"source": source, **given, "rate": experiment.rate or 0.0, "clients": experiment.clients or 0}


def figures(
    seconds: float, codes: Mapping[str, int], shed: int, latency: Mapping[str, float], endorsing: float
) -> Record:
    """The same for a simulation and a measurement. `latency` is empty if nothing came through."""
    ends = Counter[str]()
    for code, count in codes.items():
        ends[code.partition("_")[0] if code.startswith("REFUSED") else code] += count
    queries = ends.pop("ANSWERED", 0)
    committed = sum(ends[name] for name in Code.__members__)
    return {
        "seconds": seconds,
        "goodput": ends["VALID"] / seconds,
        "throughput": committed / seconds,
        "queries": queries / seconds,
        "ended": ends.total(),
        "shed": shed,
        "latency": latency.get("mean", nan),
        **{f"latency_{name}": latency.get(name, nan) for name in ("p50", "p90", "p99")},
        "endorse_latency": endorsing if committed else nan,
        **{f"share_{name.lower()}": ends[name] / max(ends.total(), 1) for name in _ENDS},
    }


def simulated_figures(setup: Setup, result: Result) -> dict[str, float]:
    """What only the simulator can tell."""
    return {
        **{f"{phase}_latency": 1000 * result.latency[phase] for phase in ("order", "commit")},
        **{f"block_{step}": 1000 * result.blocks[step] for step in ("policies", "versions", "write")},
        "cpu": max(result.cpu),
        "fill": result.blocks["stored"] / setup.block_size,
        "waited": result.waited,
        "deferred": result.deferred,
        "deferral": 1000 * result.deferral,
        "store_latency": 1000 * result.storing,
        "disagreeing": max(result.disagreeing),
    }
