"""Makes calls at a given rate whatever the system does, or from clients that each wait for their last."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from threading import Semaphore
from typing import NamedTuple

from msgspec import Struct

from eovkit.bench.system import SUCCESSES, Receipt, System
from eovkit.workloads.calls import Call

WARM_UP = 1.0
"""Seconds of load before the measurement starts."""

_PERCENTILES = (50, 90, 99)
_LATE_CODE_SECONDS = 30


@dataclass(frozen=True)
class Load:
    seconds: float
    rate: float | None
    """Poisson arrivals a second. With none, a client makes its next call as soon as its last has returned."""
    clients: int = 512
    """The most calls under way. An arrival that finds them all busy is shed."""
    seed: int = 0


class Measurement(Struct, frozen=True):
    """Of the calls that returned within the measured time."""

    seconds: float
    offered: float
    throughput: float
    goodput: float
    codes: dict[str, int]
    shed: int
    latency: dict[str, dict[str, float]]
    """For each phase, milliseconds: the mean and percentiles."""


class Sample(NamedTuple):
    due: float
    returned: float
    receipt: Receipt


@contextmanager
def threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """After an interrupt it waits for no call. Those under way end when their system is closed."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def measure(system: System, calls: Iterator[Call], load: Load) -> Measurement:
    random, free, samples, shed = Random(load.seed), Semaphore(load.clients), list[Future[Sample]](), 0

    def perform(call: Call, due: float) -> Sample:
        try:
            receipt = system.perform(call)
            return Sample(due, time.monotonic(), receipt)
        finally:
            free.release()

    due = time.monotonic()
    start, end, arrivals = due + WARM_UP, due + WARM_UP + load.seconds, 0
    with threads(load.clients) as clients:
        while True:
            if load.rate:
                # Latency counts from when a call was due, so a generator that falls behind hides nothing.
                due += random.expovariate(load.rate)
                if (early := min(due, end) - time.monotonic()) > 0:
                    time.sleep(early)
                taken = time.monotonic() < end and free.acquire(blocking=False)
            else:
                taken, due = free.acquire(), time.monotonic()
            if due >= end:
                break
            arrivals += due >= start
            if taken:
                samples.append(clients.submit(perform, next(calls), due))
            else:
                shed += due >= start
        counted = [sample for sample in map(Future.result, samples) if start <= sample.returned < end]
    return summarize(counted, load.seconds, arrivals, shed)


def summarize(samples: list[Sample], seconds: float, arrivals: int, shed: int) -> Measurement:
    wait([sample.receipt.code for sample in samples], _LATE_CODE_SECONDS)
    codes, phases = Counter[str](), defaultdict[str, list[float]](list)
    for due, returned, (code, times) in samples:
        codes[code.result() if code.done() else "NO_STATUS"] += 1
        # A call that failed has no phases, and its speed would flatter the system.
        for phase, taken in {**times, "total": returned - due}.items() if times else ():
            phases[phase].append(1000 * taken)
    return Measurement(
        seconds=seconds,
        offered=arrivals / seconds,
        throughput=len(phases.get("total", ())) / seconds,
        goodput=sum(codes[code] for code in SUCCESSES) / seconds,
        codes=dict(codes.most_common()),
        shed=shed,
        latency={phase: distribution(phases[phase]) for phase in sorted(phases, key="total".__eq__)},
    )


def distribution(values: list[float]) -> dict[str, float]:
    """Percentiles are by nearest rank."""
    ranked = sorted(values)
    percentiles = {f"p{percent}": ranked[(len(ranked) * percent - 1) // 100] for percent in _PERCENTILES}
    return {"mean": sum(ranked) / len(ranked), **percentiles}
