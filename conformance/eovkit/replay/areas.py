"""Which area a trace is of, and the driver that performs that area's actions."""

from typing import NamedTuple, TypeAlias

from eovkit.checking.itf import Trace
from eovkit.checking.values import State
from eovkit.ledger.errors import InputError
from eovkit.replay.commit_driver import CommitDriver
from eovkit.replay.ordering_driver import OrderingDriver
from eovkit.replay.pipeline_driver import PipelineDriver
from eovkit.replay.relay_driver import RelayDriver
from eovkit.replay.snapshot_driver import SnapshotDriver
from eovkit.replay.system_driver import SystemDriver
from eovkit.replay.validation_driver import ValidationDriver

Driver: TypeAlias = OrderingDriver | RelayDriver | ValidationDriver


class Area(NamedTuple):
    driver: type[Driver]
    variables: set[str]
    """Those that tell it from the areas after it."""


AREAS = {
    "ordering": Area(OrderingDriver, {"nodes", "network", "submitted"}),
    "sparse-block": Area(RelayDriver, {"accepted", "inFlight", "ordered"}),
    "system": Area(SystemDriver, {"peers", "served", "extracted"}),
    "snapshot": Area(SnapshotDriver, {"peers", "network", "transfer"}),
    "commit": Area(CommitDriver, {"peers", "network"}),
    "pipeline": Area(PipelineDriver, {"waiting", "edges", "jobs"}),
    "validation": Area(ValidationDriver, set()),
}


def area_of(trace: Trace) -> str:
    """The one that it names. Only a trace that another tool wrote is known by its variables."""
    if not trace.origin:
        return next(name for name, area in AREAS.items() if area.variables <= trace.states[0].keys())
    if trace.origin.area not in AREAS:
        raise InputError(f"{trace.name}: its area is {trace.origin.area}, which is none of {', '.join(AREAS)}")
    return trace.origin.area


def as_told(area: str, state: State) -> State:
    """A chain is told as sparse peers see it if the state has `peers`, which an edited spec may add anywhere."""
    is_full_peer = area in ("validation", "pipeline")
    return {name: value for name, value in state.items() if name != "peers"} if is_full_peer else state
