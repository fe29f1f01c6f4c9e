"""How long a new peer takes to catch up: by every block, or from a snapshot (SmartFabric, 2.3.2 and 5.3).

Ten minutes of blocks are too many to simulate. So short runs give the rates, and the times follow from them.
"""

from dataclasses import replace
from functools import cache
from math import exp

from eovkit.simulation.run import simulate
from eovkit.simulation.setup import Node
from eovkit.studies.deployments import CONTRACTS, SMALLBANK, fabric, network
from eovkit.studies.study import Claim, Figure, Job, Metrics, Study, ratio

MINUTES = (2, 5, 10)
NEWCOMER = network([Node(endorses=False), Node(copies=64, watched=False)])
"""A peer that only commits, beside enough others to endorse for it."""

_ID_BYTES = 64
_PICKS = 8 / 6  # two of Smallbank's six operations touch two accounts


@cache
def rates(length: int, seed: int) -> tuple[float, float]:
    """The network's, with one peer in each organisation, and that of a peer which does not endorse."""
    growing, replaying = (simulate(replace(one, transactions=length, seed=seed)) for one in (fabric(1), NEWCOMER))
    return growing.throughput, replaying.throughput


def seconds_to_sync(argument: tuple[str, int], scale: float, seed: int) -> Metrics:
    (way, minutes), costs = argument, fabric().costs
    growing, replaying = rates(round(3000 * scale), seed)
    behind, copying = 60 * minutes * growing, 0.0
    if way != "every block":
        keys = SMALLBANK.keys * CONTRACTS
        written = keys * (1 - exp(-behind * _PICKS / keys))
        # Our snapshot also has every id, without which the new peer would accept a duplicate.
        ids = behind if way == "snapshot with ids" else 0
        size = written * len(SMALLBANK.value) + ids * _ID_BYTES
        copying = (written + ids) * costs.put + size * (costs.byte + 1 / costs.bytes_a_second)
        behind = copying * growing
    return {"seconds": copying + behind / (replaying - growing)}


_CAUSE = "The state stops growing at 100,000 accounts, and the paper does not say what else its copy costs."

SCALE_UP = Study(
    "scale-up",
    "smartfabric",
    "A new peer joins after some minutes of load",
    "simulated",
    {
        (way, minutes): Job(seconds_to_sync, (way, minutes))
        for way in ("every block", "snapshot", "snapshot with ids")
        for minutes in MINUTES
    },
    [Figure("seconds", "Seconds to catch up", "Minutes of load", log=True)],
    [
        *(
            Claim(
                f"Catching up by every block over by snapshot, after {minutes} minutes",
                (12, 26),
                ratio(("every block", minutes), ("snapshot", minutes), "seconds"),
                _CAUSE,
            )
            for minutes in (2, 10)
        ),
        Claim(
            "What our repairs cost: the same after 10 minutes, with every id in the snapshot",
            None,
            ratio(("every block", 10), ("snapshot with ids", 10), "seconds"),
        ),
    ],
)
