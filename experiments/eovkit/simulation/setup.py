"""What to simulate. docs/reference/simulator.md explains the model."""

from dataclasses import dataclass
from typing import Literal

from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.ledger.policy import OutOf
from eovkit.simulation.costs import Costs
from eovkit.validation.pipeline import DEFAULT_WINDOW
from eovkit.workloads.calls import Workload


@dataclass(frozen=True)
class Node:
    """A peer. It stands for `copies` equal ones, among which the endorsements are spread."""

    vcpus: int = 16
    copies: int = 1
    engine: Literal["serial", "pipelined", "sparse"] = "serial"
    pool: int | None = None
    """Validating threads per channel: by default, one for each vCPU."""
    contracts: tuple[str, ...] = ()
    """A sparse peer's filter."""
    endorses: bool = True
    validates: bool = True
    """If not, it gets each block with its codes from the first node, as in FastFabric."""
    persists: bool = True
    watched: bool = True
    """Clients wait for its commits."""
    variant: str = ""
    """A wrong variant, by name."""
    upgrade: tuple[int, int] | None = None
    """Once so many blocks are queued, it gets so many vCPUs."""

    @property
    def rules(self) -> Variant:
        if not self.variant:
            return REFERENCE
        from eovkit.areas.table import load_variant  # slow to import, and few studies need it

        return load_variant(self.variant)


@dataclass(frozen=True)
class Setup:
    costs: Costs
    workload: Workload
    nodes: tuple[Node, ...]
    endorsements: int = 1
    policy: OutOf | None = None
    """Where identities are not cached, this decides how often they are checked."""
    channels: int = 1
    block_size: int = 100
    block_seconds: float = 1

    rate: float | None = None
    """Arrivals a second. With none, clients keep a few blocks queued, which gives the peak."""
    clients: int | None = None
    """Or else so many clients, each of which calls again at once."""
    transactions: int = 3000
    """The run ends when so many have arrived. The first third warms it up."""
    seed: int = 0

    bulk: bool = False
    """A block's reads, and its writes, are one request to the database."""
    locking: bool = False
    """An endorser waits while a block is written, as in Fabric 1."""
    window: int = DEFAULT_WINDOW
    sparse_blocks: bool = True
    overlapping: bool = True
    """Sparse peers validate a block while they commit the last."""
    deferring: bool = True
