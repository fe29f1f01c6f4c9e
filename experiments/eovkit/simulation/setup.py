"""What to simulate. docs/reference/simulator.md explains the model."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.ledger.errors import InputError
from eovkit.simulation.costs import Costs, identity_checks
from eovkit.simulation.variants import as_variant, require_engine, require_used
from eovkit.validation.pipeline import DEFAULT_WINDOW
from eovkit.workloads.numbers import require_numbers
from eovkit.workloads.workload import Workload, as_workload

Engine: TypeAlias = Literal["serial", "pipelined", "sparse"]

_MOST_PAUSED = 0.95


@dataclass(frozen=True)
class Node:
    """A peer. It stands for `copies` equal ones, among which the endorsements are spread."""

    vcpus: int = 16
    copies: int = 1
    engine: Engine | None = None
    """By default, the run's."""
    _: KW_ONLY
    pool: int | None = None
    """Validating threads per channel: by default, one for each vCPU."""
    contracts: Sequence[str] = ()
    """A sparse peer's filter. The contracts that no sparse peer lists are dealt out to those that list none."""
    endorses: bool = True
    validates: bool = True
    """If not, it gets each block with its codes from the first node, as in FastFabric."""
    persists: bool = True
    watched: bool = True
    """Clients wait for its commits."""
    variant: Variant | str | None = None
    """In place of the run's, from which it may differ only in the engines' classes."""
    upgrade: tuple[int, int] | None = None
    """Once so many blocks are queued, it gets so many vCPUs."""
    slowdown: float = 1
    """Its CPUs and its disk take so many times as long."""
    variation: float = 0
    """That factor is drawn again after each commit, with this standard deviation as a share of its mean."""
    paused: float = 0
    """The share of the time in which it stands still."""
    pause_seconds: float = 0.02

    def __post_init__(self) -> None:
        require_numbers(self, vcpus=1, copies=1, pool=1)
        require_numbers(self, slowdown=0.001, variation=0.0, paused=0.0, pause_seconds=0.001)
        if self.paused > _MOST_PAUSED:
            raise InputError(f"`paused` is a share of the time, from 0 to {_MOST_PAUSED}")
        require_engine(self.engine or "serial")
        if isinstance(self.contracts, str):
            raise InputError(f"a node's `contracts` is a list of names, such as [{self.contracts!r}]")


@dataclass(frozen=True)
class Experiment:
    """What a simulation shares with a live measurement."""

    workload: Workload | str = "smallbank"
    _: KW_ONLY
    variant: Variant | str = REFERENCE
    engine: Engine = "serial"
    block_size: int = 100
    block_seconds: float = 0.1
    rate: float | None = None
    """Arrivals a second. With none, each client calls again when it has its answer."""
    clients: int | None = None
    """The most calls under way. An arrival that finds all clients busy is shed."""
    seed: int = 0

    def __post_init__(self) -> None:
        require_numbers(self, block_size=1, block_seconds=0.001, rate=0.0, clients=1, seed=0)
        require_engine(self.engine)

    @cached_property
    def loaded_workload(self) -> Workload:
        return as_workload(self.workload)

    @cached_property
    def loaded_variant(self) -> Variant:
        return as_variant(self.variant)


@dataclass(frozen=True, kw_only=True)
class Setup(Experiment):
    """With neither a rate nor clients, there are enough to keep a few blocks queued, which gives the peak."""

    nodes: Sequence[Node] = ()
    """By default one, or two if the engine is sparse and there are several contracts."""
    costs: Costs = Costs()  # noqa: RUF009
    endorsements: int = 1
    policy: str | None = None
    """Where identities are not cached, this decides how often they are checked. It decides no code."""
    channels: int = 1
    transactions: int = 3000
    """The run ends when so many calls have arrived or, without a rate, ended. The first third warms it up."""

    bulk: bool = False
    """A block's reads, and its writes, are one request to the database."""
    locking: bool = False
    """An endorser waits while a block is written, as in Fabric 1."""
    window: int = DEFAULT_WINDOW
    sparse_blocks: bool = True
    overlapping: bool = True
    """Sparse peers validate a block while they commit the last."""
    deferring: bool = True
    whole_blocks: bool = False
    """A sparse peer shows only the blocks in which nothing is deferred, as a live one does."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_numbers(self, endorsements=1, channels=1, transactions=3, window=1)
        if not isinstance(self.nodes, Sequence) or not all(isinstance(node, Node) for node in self.nodes):
            raise InputError("`nodes` is a list of Node, such as [Node(vcpus=4)]")
        if not isinstance(self.policy, str | None):
            raise InputError("`policy` is a text, such as \"OR('Org1.member', 'Org2.member')\"")
        if not isinstance(self.costs, Costs):
            raise InputError('`costs` is a Costs, such as Costs(endorse=0.001) or Costs.named("benchmarking")')

    @cached_property
    def identities(self) -> float:
        """How many a transaction's policy checks parse: its creator's, and its endorsers'."""
        return 1 + (identity_checks(self.policy, self.endorsements) if self.policy else self.endorsements)

    @cached_property
    def peers(self) -> list[Node]:
        """The nodes, each with its engine, variant and filter. A network that could not run is refused."""
        self.loaded_workload.require_simulable()
        contracts = list(self.loaded_workload.contracts)
        given = self.nodes or [Node()] * (min(len(contracts), 2) if self.engine == "sparse" else 1)
        nodes = [
            replace(
                node,
                engine=node.engine or self.engine,
                variant=as_variant(node.variant) if node.variant else self.loaded_variant,
            )
            for node in given
        ]
        nodes = with_filters(nodes, contracts)
        require_roles(nodes, contracts, self.endorsements)
        require_one_protocol(nodes)
        return nodes


def variant_of(peer: Node) -> Variant:
    assert isinstance(peer.variant, Variant), "a setup's peers have theirs loaded"
    return peer.variant


def with_filters(nodes: list[Node], contracts: list[str]) -> list[Node]:
    listed = {name for node in nodes for name in node.contracts}
    if unknown := listed - {*contracts}:
        raise InputError(f"a node lists the contract {min(unknown)}, and the workload has {', '.join(contracts)}")
    if any(node.contracts and node.engine != "sparse" for node in nodes):
        raise InputError("only a sparse node lists `contracts`")
    left = [name for name in contracts if name not in listed]
    takers = [place for place, node in enumerate(nodes) if node.engine == "sparse" and not node.contracts]
    if left and listed and not takers:
        raise InputError(f"no sparse node holds the contract {left[0]}")
    shares = {place: tuple(left[turn :: len(takers)]) for turn, place in enumerate(takers)}
    return [replace(node, contracts=shares.get(place, node.contracts)) for place, node in enumerate(nodes)]


def require_roles(nodes: list[Node], contracts: list[str], endorsements: int) -> None:
    followers = [node for node in nodes if not node.validates]
    if followers and not (nodes[0].validates and all(one.engine == "serial" for one in (nodes[0], *followers))):
        raise InputError("a node that does not validate follows the first, which must, and both are serial")
    for contract in contracts:
        holders = [node for node in nodes if node.engine != "sparse" or contract in node.contracts]
        if (endorsers := sum(node.copies for node in holders if node.endorses)) < endorsements:
            raise InputError(
                f"`endorsements` is {endorsements}, and the peers that endorse for {contract} are {endorsers}. "
                "Give a node more `copies`"
            )
        if not any(node.watched for node in holders):
            raise InputError(f"no node that holds {contract} is `watched`, so its clients would wait for ever")


def require_one_protocol(nodes: list[Node]) -> None:
    """Rules and functions are in force for the whole process, and there is one orderer."""
    variants = [*map(variant_of, nodes)]
    for place, variant in enumerate(variants):
        for part in ("rules", "functions", "cutter"):
            if getattr(variant, part) != getattr(variants[0], part):
                raise InputError(
                    f"all nodes share a variant's {part}. Give it to every node, as the run's `variant`"
                )
        if variant not in variants[:place]:
            require_used(variant, {str(node.engine) for node in nodes if node.variant == variant})
