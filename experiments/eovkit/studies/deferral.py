"""Where deferred commit pays (SmartFabric's section 4.3 and Figure 16): simulated, and then live."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import nan
from statistics import fmean, stdev
from subprocess import Popen
from threading import Event, Thread
from typing import Any

from eovkit.bench.eov import modules_of
from eovkit.bench.load import WARM_UP, Measurement
from eovkit.ledger.errors import InputError
from eovkit.network.plan import Plan
from eovkit.simulation.setup import Setup
from eovkit.studies import timed_peers
from eovkit.studies.jobs import KEYS, Timed, kept_network, metrics_of, simulations
from eovkit.studies.smartfabric import SMALLBANK, fabric, sparse
from eovkit.studies.study import (
    THROUGHPUT,
    Claim,
    Figure,
    Job,
    Jobs,
    Metrics,
    Point,
    Study,
    Suspect,
    quotient,
    ratio,
    value,
)
from eovkit.studies.timed_peers import Write, writes_in
from eovkit.workloads.mixes import Mix
from eovkit.workloads.numbers import require_numbers
from eovkit.workloads.workload import workload_of

# Live: two sparse peers, with one contract each


@dataclass(frozen=True)
class Pair(Timed):
    deferring: bool = True
    crossing: float = 0.2
    block_size: int = 20
    rate: float | None = None
    stopped: float = 0
    """The share of the time in which the second peer's process is stopped."""
    cycle_seconds: float = 0.4

    def __post_init__(self) -> None:
        super().__post_init__()
        require_numbers(self, block_size=1)
        if not 0 <= self.stopped <= 0.9 or not 0.01 <= self.cycle_seconds <= 2:
            raise InputError("a peer is stopped for at most 0.9 of a cycle, which lasts 0.01 to 2 seconds")


@contextmanager
def slowed(process: Popen[bytes], pair: Pair) -> Iterator[None]:
    def stop_and_go() -> None:
        while pair.stopped and not done.wait(pair.cycle_seconds * (1 - pair.stopped)):
            process.send_signal(signal.SIGSTOP)
            done.wait(pair.cycle_seconds * pair.stopped)
            process.send_signal(signal.SIGCONT)

    done = Event()
    (thread := Thread(target=stop_and_go)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def run_pair(pair: Pair, scale: float, seed: int) -> tuple[Measurement, list[list[Write]]]:
    """With each peer's writes in the measured time."""
    workload = workload_of(replace(SMALLBANK, keys=KEYS, contracts=2, crossing=pair.crossing))
    plan = Plan(
        orderers=1,
        orgs=1,
        contracts=modules_of(workload),
        filters=tuple((name,) for name in workload.contracts),
        block_size=pair.block_size,
        block_seconds=1,
        variant=f"{timed_peers.__name__}:{'DEFERRING' if pair.deferring else 'BLOCKING'}",
    )
    system, load = kept_network(plan, workload), pair.load(scale, seed, pair.rate)
    peers, start = sorted(system.commits.organisations), time.monotonic() + WARM_UP
    with slowed(system.network.processes[peers[1]], pair):
        result = system.measure(workload, load)
    return result, [[*writes_in(system.network.members[peer].log, start, start + load.seconds)] for peer in peers]


def variation_of(pair: Pair, scale: float, seed: int) -> Metrics:
    """A pause is counted once: the writes that met one are left out of the variation."""
    result, peers = run_pair(pair, scale, seed)
    pauses = [pause for writes in peers for write in writes for pause in write.pauses]
    times = [
        [
            one.busy / pair.block_size
            for one in writes
            if len(one.waits) + one.deferred >= pair.block_size and not one.pauses
        ]
        for writes in peers
    ]
    enough = min(map(len, times)) > 1
    return {
        "variation": 100 * fmean(stdev(own) / fmean(own) for own in times) if enough else nan,
        "unevenness": max(map(fmean, times)) / min(map(fmean, times)) if enough else nan,
        "paused": 100 * sum(pauses) / len(peers) / result.seconds,
        "pause": 1000 * fmean(pauses) if pauses else 0,
    }


_EQUAL = ("two equal peers", "at 100 a second")

PEER_VARIATION = Study(
    "peer-variation",
    "eovkit",
    "How much two equal live peers differ, vary and pause",
    "measured",
    lambda: {_EQUAL: Job(variation_of, Pair(crossing=1, rate=100, seconds=10, clients=512))},
    [
        Figure("From block to block", "variation", "Standard deviation over mean, %"),
        Figure("Pauses", "paused", "Share of the time, %"),
    ],
    [
        Claim("A block's time: its standard deviation over its mean, %", None, value(_EQUAL, "variation")),
        Claim("The slower peer's mean over the faster's", None, value(_EQUAL, "unevenness")),
        Claim("Time in pauses of 20 ms or more, %", None, value(_EQUAL, "paused")),
        Claim("A pause, ms", None, value(_EQUAL, "pause")),
    ],
    rounds=5,
    on_request=True,
)

MEASURED: dict[str, Any] = {"variation": 0.55, "paused": 0.0045, "pause_seconds": 0.031}
"""The recorded run of `peer-variation`, to two digits. The simulated peers below start from it."""


def slowed_metrics(pair: Pair, scale: float, seed: int) -> Metrics:
    result, (writes, _) = run_pair(pair, scale, seed)
    waits = [wait for write in writes for wait in write.waits]
    deferred = 100 * quotient(sum(write.deferred for write in writes), len(waits))
    return metrics_of(result) | {"store_latency": 1000 * quotient(sum(waits), len(waits)), "deferred": deferred}


def slowed_peer(stopped: Sequence[float] = (0, 25, 50)) -> Jobs:
    """In percent of the time."""
    return {
        ("live" + ", blocking" * (not deferring), share): Job(
            slowed_metrics, Pair(deferring, stopped=share / 100, clients=100)
        )
        for deferring in (True, False)
        for share in stopped
    }


def blocking(point: Point) -> Point:
    return f"{point[0]}, blocking", point[1]


def gains(x_label: str, paper: dict[Point, float]) -> list[Figure]:
    return [
        Figure("Throughput", "throughput", "With deferral over without", x_label, paper, over=blocking),
        Figure("A client's latency", "latency", "With deferral over without", x_label, over=blocking),
        Figure(
            "A faster peer's time to store a transaction",
            "store_latency",
            "With deferral over without",
            x_label,
            over=blocking,
        ),
    ]


def gain(text: str, point: Point, metric: str, paper: Any = None) -> Claim:
    return Claim(text, paper, ratio(point, blocking(point), metric))


SLOWED_PEER = Study(
    "slowed-peer",
    "smartfabric",
    "Deferral against blocking on two live peers, one of which is stopped again and again",
    "measured",
    slowed_peer,
    gains("Time in which one peer is stopped, %", {}),
    [
        gain(
            "One peer stopped half of the time: throughput, from blocking to deferral",
            ("live", 50),
            "throughput",
            "rises",
        ),
        gain("The other peer's time to store a transaction, likewise", ("live", 50), "store_latency", "falls"),
        gain("A client's latency, with deferral over without", ("live", 50), "latency"),
        gain("Neither stopped: throughput with deferral over without", ("live", 0), "throughput"),
        gain("The time to store a transaction, likewise", ("live", 0), "store_latency"),
    ],
    rounds=8,
    on_request=True,
)


# Simulated: the paper's four sparse peers


def mix(share: float, crossed: int = 2) -> Mix:
    return replace(SMALLBANK, crossing=share / 100, crossed=crossed if share else 2)


def varying(setup: Setup, slowdown: float = 1, **pace: Any) -> Setup:
    """Of several nodes, the last is the slow one."""
    *others, last = (replace(node, **MEASURED | pace) for node in setup.nodes)
    return replace(setup, nodes=(*others, replace(last, slowdown=slowdown) if others else last))


@simulations
def crossing(shares: Sequence[float] = (0, 50, 100), slowdown: float = 1) -> dict[Point, Setup]:
    return {
        (f"{name}, {crossed} contracts", share): varying(
            replace(setup, workload=workload_of(mix(share, crossed)), transactions=4500), slowdown
        )
        for name, setup in (
            ("Fabric", fabric()),
            ("SmartFabric", sparse()),
            ("no deferral", sparse(deferring=False)),
        )
        for crossed in (2, 3)
        for share in shares
    }


_TWO, _THREE = "SmartFabric, 2 contracts", "SmartFabric, 3 contracts"
_EQUAL_HARDWARE = Suspect("Our peers have equal hardware.", {"slowdown": 2})
_UNSTEADY = Suspect("Our peers vary and pause as much as our Python peer does.", {"variation": 0, "paused": 0})

CROSSING = Study(
    "crossing",
    "smartfabric",
    "Transactions that call two or three contracts, with deferral and without",
    "simulated",
    crossing,
    [
        Figure(
            "Figure 16: throughput",
            "throughput",
            THROUGHPUT,
            "Crossing, %",
            {(_TWO, 0): 7680, ("Fabric, 2 contracts", 0): 2560},
        ),
        Figure(
            "Figure 16: deferred transactions",
            "deferred",
            "Deferred, %",
            "Crossing, %",
            {(_TWO, 100): 5, (_THREE, 100): 10},
            (_TWO, _THREE),
        ),
    ],
    [
        Claim("Throughput from no crossing to all", "falls", ratio((_TWO, 100), (_TWO, 0))),
        *(
            claim
            for n, series in ((2, _TWO), (3, _THREE))
            for claim in (
                Claim(
                    f"SmartFabric over Fabric, all calling {n} contracts",
                    2,
                    ratio((series, 100), (f"Fabric, {n} contracts", 100)),
                    [_UNSTEADY],
                ),
                Claim(
                    f"Deferred then, %, {n} contracts",
                    (5, 10),
                    value((series, 100), "deferred"),
                    [_UNSTEADY],
                ),
            )
        ),
        Claim("The wait of a deferred transaction, ms", (30, 50), value((_TWO, 100), "deferral"), [_UNSTEADY]),
        Claim(
            "Throughput with deferral over without",
            2,
            ratio((_TWO, 100), ("no deferral, 2 contracts", 100)),
            [_EQUAL_HARDWARE],
        ),
    ],
    rounds=6,
)

_ALL, _FEW, _WHOLE = "all cross", "a fifth cross", "a fifth cross, whole blocks"


def arms(place: float, **pace: float) -> dict[Point, Setup]:
    setups = {
        _ALL: sparse(workload=mix(100), transactions=6750),
        _FEW: sparse(workload=mix(20), transactions=6750),
        _WHOLE: sparse(workload=mix(20), transactions=6750, whole_blocks=True),
    }
    return {
        point: varying(replace(setup, deferring=deferring), **pace)
        for name, setup in setups.items()
        for point, deferring in (((name, place), True), (blocking((name, place)), False))
    }


def questions(place: float, where: str) -> list[Claim]:
    return [
        gain(f"{label} with deferral over without, {where}: {series}", (series, place), metric)
        for label, metric in (("Throughput", "throughput"), ("Time to store", "store_latency"))
        for series in (_ALL, _FEW, _WHOLE)
    ]


@simulations
def uneven_peers(slowdowns: Sequence[float] = (1, 2, 4)) -> dict[Point, Setup]:
    return {at: setup for slowdown in slowdowns for at, setup in arms(slowdown, slowdown=slowdown).items()}


UNEVEN_PEERS = Study(
    "uneven-peers",
    "smartfabric",
    "Deferral against blocking, when one peer of four is slower",
    "simulated",
    uneven_peers,
    gains("The slow peer's time over the others'", {(_ALL, 1): 2}),
    questions(4, "one peer 4 times slower"),
    rounds=10,
    on_request=True,
)


@simulations
def pauses(paused: Sequence[float] = (0, 10, 25, 50), pause_seconds: float = 0.1) -> dict[Point, Setup]:
    """In percent of the time, for each peer."""
    return {
        at: setup
        for share in paused
        for at, setup in arms(share, paused=share / 100, pause_seconds=pause_seconds).items()
    }


PAUSES = Study(
    "pauses",
    "smartfabric",
    "Deferral against blocking, when each peer pauses at times of its own",
    "simulated",
    pauses,
    gains("Time in pauses, %", {(_ALL, 0): 2}),
    questions(25, "paused a quarter of the time"),
    rounds=10,
    on_request=True,
)
