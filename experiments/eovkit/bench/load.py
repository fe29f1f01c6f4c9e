"""Makes calls at a given rate whatever the system does, or from clients that each wait for their last."""

import math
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
_UNANSWERED = ("NO_STATUS", "REFUSED_UNAVAILABLE", "REFUSED_SERVICE_UNAVAILABLE", "REFUSED_DEADLINE_EXCEEDED")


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
    unanswered: int
    """Calls of the whole run, however late they returned, that got no status or found the system unreachable."""

    def figures(self, metrics: dict[str, float]) -> dict[str, float]:
        """A run in which nothing succeeded has none. Its zeros would bear out any claim that something falls."""
        return metrics if self.goodput else dict.fromkeys(metrics, math.nan)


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
        returned = list(map(Future.result, samples))
    wait([sample.receipt.code for sample in returned], _LATE_CODE_SECONDS)
    unanswered = sum(code_of(sample.receipt.code) in _UNANSWERED for sample in returned)
    counted = [sample for sample in returned if start <= sample.returned < end]
    return summarize(counted, load.seconds, arrivals, shed, unanswered)


def code_of(code: Future[str]) -> str:
    return code.result() if code.done() else "NO_STATUS"


def summarize(samples: list[Sample], seconds: float, arrivals: int, shed: int, unanswered: int) -> Measurement:
    codes, phases = Counter[str](), defaultdict[str, list[float]](list)
    for due, returned, (code, times) in samples:
        codes[code_of(code)] += 1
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
        unanswered=unanswered,
    )


def distribution(values: list[float]) -> dict[str, float]:
    """Percentiles are by nearest rank."""
    ranked = sorted(values)
    percentiles = {f"p{percent}": ranked[(len(ranked) * percent - 1) // 100] for percent in _PERCENTILES}
    return {"mean": sum(ranked) / len(ranked), **percentiles}
