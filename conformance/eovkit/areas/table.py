"""The table of areas. Whatever differs from one area to the next is reached through its entry here."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from eovkit.areas.commit import logs as commit_logs
from eovkit.areas.commit import panels as commit_panels
from eovkit.areas.commit import replay as commit_replay
from eovkit.areas.commit import seeded as commit_seeded
from eovkit.areas.commit import variants as commit_variants
from eovkit.areas.commit.profile import DEFERRED_COMMIT
from eovkit.areas.ordering import logs as ordering_logs
from eovkit.areas.ordering import panels as ordering_panels
from eovkit.areas.ordering import replay as ordering_replay
from eovkit.areas.ordering import seeded as ordering_seeded
from eovkit.areas.ordering import variants as ordering_variants
from eovkit.areas.ordering.profile_cutting import CUTTING
from eovkit.areas.ordering.profile_raft import RAFT
from eovkit.areas.pipeline import logs as pipeline_logs
from eovkit.areas.pipeline import panels as pipeline_panels
from eovkit.areas.pipeline import replay as pipeline_replay
from eovkit.areas.pipeline import seeded as pipeline_seeded
from eovkit.areas.pipeline import variants as pipeline_variants
from eovkit.areas.pipeline.profile import FULL_SCHEDULING, SCHEDULING
from eovkit.areas.snapshot import replay as snapshot_replay
from eovkit.areas.snapshot import seeded as snapshot_seeded
from eovkit.areas.snapshot import variants as snapshot_variants
from eovkit.areas.sparse_block import panels as sparse_block_panels
from eovkit.areas.sparse_block import replay as sparse_block_replay
from eovkit.areas.sparse_block import seeded as sparse_block_seeded
from eovkit.areas.sparse_block import variants as sparse_block_variants
from eovkit.areas.sparse_block.profile import SPARSE_BLOCKS
from eovkit.areas.system import replay as system_replay
from eovkit.areas.validation import panels as validation_panels
from eovkit.areas.validation import replay as validation_replay
from eovkit.areas.validation import seeded as validation_seeded
from eovkit.areas.validation import seeded_envelopes, seeded_policies, seeded_recovery
from eovkit.areas.validation import variants as validation_variants
from eovkit.areas.validation.profile_chains import ENDORSEMENT, MVCC, RANGES
from eovkit.areas.validation.profile_envelopes import ENVELOPES
from eovkit.areas.validation.profile_policies import POLICIES
from eovkit.areas.validation.profile_recovery import FULL_RECOVERY, RECOVERY
from eovkit.checking.itf import Trace
from eovkit.checking.models import AreaName
from eovkit.checking.values import State, Value
from eovkit.drivers.variant import REFERENCE, Replayed, Variant
from eovkit.drivers.variant import load_variant as load_own_variant
from eovkit.ledger.errors import InputError
from eovkit.logs.reading import Line, NodeLine, Stream, in_turn
from eovkit.logs.script import Script
from eovkit.suite.profile import Fault, Profile
from eovkit.viewer.display import Panel


class Driver(Protocol):
    """Performs a spec's actions on the reference, or on a variant of it."""

    parts: set[str]
    """The `hooks` of the variant that it has run itself."""

    def perform(self, action: Value) -> None:
        """Raises StepError if the Python does not allow the action."""

    def project(self) -> State:
        """The Python's state, in the spec's terms."""

    def derive(self, state: State) -> State:
        """What the spec leaves implicit in a state, and the Python keeps explicitly."""

    def objects(self, state: State) -> Replayed:
        """For a user's own variables, given the projected state."""

    def describe_failure(self, violated: str) -> str:
        """How the Python has broken a property, in its own terms. Empty if it has not."""


class TracePanels(Protocol):
    def panels(self, step: int, state: State) -> Iterator[Panel]:
        """It is asked for each step in turn."""


@dataclass(frozen=True)
class LogRules:
    """How the event logs of an area's nodes are checked and drawn."""

    prefix: str
    """What the names of its events begin with."""
    scripts: Callable[[Sequence[Stream], Sequence[Stream]], Iterable[Script]]
    """What TLC is to follow, given the area's streams of one channel, and all of that channel's."""
    panels: Callable[[Sequence[NodeLine], int, bool, Sequence[Stream]], Iterator[list[Panel]]]
    """Given a check's events, the first to draw, whether the last was rejected, and the area's streams."""
    order: Callable[[Mapping[str, Sequence[Line[Any]]]], list[NodeLine]] = in_turn
    """The order in which a script takes its nodes' events."""


@dataclass(frozen=True, kw_only=True)
class Area:
    name: AreaName
    """That of its folder in spec/."""
    variables: set[str]
    """Those that mark a trace as this area's, if it names none."""
    driver: Callable[[State, Mapping[str, Value], Variant], Driver]
    """Made from a trace's first state, its model's constants, and the variant to run."""
    describe_action: Callable[[Value], str]
    summarise: Callable[[Trace], list[str]]
    """A whole trace in a few lines."""
    panels: Callable[[Trace, Variant], TracePanels]
    """Made from a trace, and the variant that it is replayed on."""
    variants: Mapping[str, Variant] = field(default_factory=dict)
    """The wrong variants, by the names that models.toml gives them."""
    logs: LogRules | None = None
    profiles: Sequence[Profile[Any, Any]] = ()
    """What an implementation may claim in the conformance suite, in the order that they run."""
    seeded_faults: Sequence[Fault] = ()
    """The wrong implementations that the suite must catch."""


_TABLE = (
    Area(
        name="validation",
        variables=set(),
        driver=validation_replay.ValidationDriver,
        describe_action=validation_panels.describe_action,
        summarise=validation_panels.summarise,
        panels=validation_panels.ValidationPanels,
        variants=validation_variants.VARIANTS,
        profiles=[MVCC, RANGES, POLICIES, ENDORSEMENT, ENVELOPES, RECOVERY, FULL_RECOVERY],
        seeded_faults=validation_seeded.FAULTS
        + seeded_policies.FAULTS
        + seeded_envelopes.FAULTS
        + seeded_recovery.FAULTS,
    ),
    Area(
        name="pipeline",
        variables={"waiting", "edges", "jobs"},
        driver=pipeline_replay.PipelineDriver,
        describe_action=validation_panels.describe_action,
        summarise=validation_panels.summarise,
        panels=pipeline_panels.PipelinePanels,
        variants=pipeline_variants.VARIANTS,
        profiles=[SCHEDULING, FULL_SCHEDULING],
        seeded_faults=pipeline_seeded.FAULTS,
        logs=LogRules("pipeline", pipeline_logs.scripts, pipeline_panels.log_panels),
    ),
    Area(
        name="ordering",
        variables={"nodes", "network", "submitted"},
        driver=ordering_replay.OrderingDriver,
        describe_action=ordering_panels.describe_action,
        summarise=ordering_panels.summarise,
        panels=ordering_panels.OrderingPanels,
        variants=ordering_variants.VARIANTS,
        profiles=[CUTTING, RAFT],
        seeded_faults=ordering_seeded.FAULTS,
        logs=LogRules("ordering", ordering_logs.scripts, ordering_panels.log_panels, ordering_logs.causal_order),
    ),
    Area(
        name="sparse-block",
        variables={"accepted", "inFlight", "ordered"},
        driver=sparse_block_replay.SparseBlockDriver,
        describe_action=sparse_block_panels.describe_action,
        summarise=sparse_block_panels.summarise,
        panels=sparse_block_panels.SparseBlockPanels,
        variants=sparse_block_variants.VARIANTS,
        profiles=[SPARSE_BLOCKS],
        seeded_faults=sparse_block_seeded.FAULTS,
    ),
    Area(
        name="commit",
        variables={"peers", "network"},
        driver=commit_replay.CommitDriver,
        describe_action=commit_panels.describe_action,
        summarise=commit_panels.summarise,
        panels=commit_panels.CommitPanels,
        variants=commit_variants.VARIANTS,
        profiles=[DEFERRED_COMMIT],
        seeded_faults=commit_seeded.FAULTS,
        logs=LogRules("sparse", commit_logs.scripts, commit_panels.log_panels),
    ),
    Area(
        name="snapshot",
        variables={"peers", "network", "transfer"},
        driver=snapshot_replay.SnapshotDriver,
        describe_action=commit_panels.describe_action,
        summarise=commit_panels.summarise,
        panels=commit_panels.CommitPanels,
        variants=snapshot_variants.VARIANTS,
        seeded_faults=snapshot_seeded.FAULTS,
    ),
    Area(
        name="system",
        variables={"peers", "served", "extracted"},
        driver=system_replay.SystemDriver,
        describe_action=commit_panels.describe_action,
        summarise=commit_panels.summarise,
        panels=commit_panels.CommitPanels,
    ),
)

AREAS: dict[str, Area] = {area.name: area for area in _TABLE}
VARIANTS = {name: variant for area in _TABLE for name, variant in area.variants.items()}
PROFILES = {profile.name: profile for area in _TABLE for profile in area.profiles}
SEEDED_FAULTS = {fault.name: fault for area in _TABLE for fault in area.seeded_faults}
LOG_RULES: dict[str, LogRules] = {area.name: area.logs for area in _TABLE if area.logs}


def area_of(trace: Trace) -> Area:
    """The one that it names. A trace that another tool wrote is of the area that its variables fit best."""
    if not trace.origin:
        fitting = (area for area in _TABLE if area.variables <= trace.states[0].keys())
        return max(fitting, key=lambda area: len(area.variables))
    if trace.origin.area not in AREAS:
        raise InputError(f"{trace.name}: its area is {trace.origin.area}, which is none of {', '.join(AREAS)}")
    return AREAS[trace.origin.area]


def profile_named(name: str) -> Profile[Any, Any]:
    if name.lower() not in PROFILES:
        raise InputError(f"there is no profile {name!r}. There are {', '.join(PROFILES)}")
    return PROFILES[name.lower()]


def load_variant(name: str) -> Variant:
    """A shipped variant, or a user's own as MODULE:NAME. That runs the module, so no trace may ask for it."""
    if name.lower() == "reference":
        return REFERENCE
    if name.lower() in VARIANTS:
        return VARIANTS[name.lower()]
    if ":" not in name:
        raise InputError(f"there is no variant {name}. Give MODULE:NAME, or one of {', '.join(VARIANTS)}")
    return load_own_variant(name)
