"""The load generator, which measures any System.

It makes calls at a given rate whatever the system does, or from clients that each wait for their last.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from threading import Semaphore
from typing import Literal, NamedTuple, Protocol, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from eovkit.ledger.errors import InputError
from eovkit.workloads.calls import Call

Wait: TypeAlias = Literal["none", "network-any", "org-any", "org-all", "network-all"]
Route: TypeAlias = Literal["gateway", "leader", "follower"]

SUCCESSES = ("VALID", "ANSWERED")
"""A transaction that took effect, and a query."""

WARM_UP = 1.0
"""Seconds of load before the measurement starts."""
SHOWN = 10
"""The most kinds of refusal that a person is shown."""
_PERCENTILES = (50, 90, 99)
_LATE_CODE_SECONDS, _MAX_CLIENTS = 30, 2048
UNANSWERED = ("NO_STATUS", "REFUSED_UNAVAILABLE", "REFUSED_SERVICE_UNAVAILABLE", "REFUSED_DEADLINE_EXCEEDED")


class Receipt(NamedTuple):
    code: "Future[str]"
    """It comes later if the client does not wait for commits."""
    phases: Mapping[str, float]
    """Seconds."""
    error: str = ""
    """Why the call was refused, in the system's own words."""

    @staticmethod
    def of(code: str, phases: Mapping[str, float], error: str = "") -> "Receipt":
        known: Future[str] = Future()
        known.set_result(code)
        return Receipt(known, phases, error)


class System(Protocol):
    """All that the load generator asks of a system."""

    def perform(self, call: Call) -> Receipt:
        """Returns when a client would go on. Many threads call it at once."""


@dataclass(frozen=True)
class Load:
    seconds: float
    rate: float | None
    """Poisson arrivals a second. With none, a client makes its next call as soon as its last has returned."""
    clients: int = 512
    """The most calls under way. An arrival that finds them all busy is shed."""
    seed: int = 0


def require_few_clients(clients: int) -> None:
    if clients > _MAX_CLIENTS:
        raise InputError(f"a live client is a thread, so `clients` is at most {_MAX_CLIENTS}")


class Refused(Struct, frozen=True):
    """The calls of one function that were refused with one code, in the whole run."""

    contract: str
    function: str
    code: str
    count: int
    calls: int
    """All of that function."""
    error: str
    """The first one's."""

    def __str__(self) -> str:
        which = f"{self.count:,} of {self.calls:,} calls of {self.contract} {self.function:.100}"
        return f"{which} got {self.code}: {self.error}"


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
    refused: list[Refused] = []
    """The most frequent first."""

    def mean_latency(self, phase: str = "total") -> float:
        return self.latency[phase]["mean"] if phase in self.latency else 0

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
    functions: list[tuple[str, str]] = []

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
                samples.append(clients.submit(perform, call := next(calls), due))
                functions.append((call.contract, call.function))
            else:
                shed += due >= start
        returned = list(map(Future.result, samples))
    wait([sample.receipt.code for sample in returned], _LATE_CODE_SECONDS)
    unanswered = sum(code_of(sample.receipt.code) in UNANSWERED for sample in returned)
    counted = [sample for sample in returned if start <= sample.returned < end]
    measurement = summarize(counted, load.seconds, arrivals, shed, unanswered)
    return replace(measurement, refused=refusals_among(functions, [sample.receipt for sample in returned]))


def refusals_among(functions: Sequence[tuple[str, str]], receipts: Sequence[Receipt]) -> list[Refused]:
    """`functions` has each call's contract and function."""
    calls, errors = Counter(functions), defaultdict[tuple[str, str, str], list[str]](list)
    for function, receipt in zip(functions, receipts, strict=True):
        if receipt.error:
            errors[*function, code_of(receipt.code)].append(receipt.error)
    found = [Refused(*kind, len(texts), calls[kind[:2]], texts[0]) for kind, texts in errors.items()]
    return sorted(found, key=lambda one: -one.count)


def code_of(code: Future[str]) -> str:
    return code.result() if code.done() else "NO_STATUS"


def summarize(samples: list[Sample], seconds: float, arrivals: int, shed: int, unanswered: int) -> Measurement:
    codes, phases = Counter[str](), defaultdict[str, list[float]](list)
    for due, returned, (code, times, _) in samples:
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


@contextmanager
def new_folder(wanted: Path | None) -> Iterator[Path]:
    """For a measured system's files: the user's folder, which is kept, or else one that is deleted afterwards."""
    if not wanted:
        with TemporaryDirectory(prefix="eovkit-") as scratch:
            yield Path(scratch)
    elif wanted.exists() and (not wanted.is_dir() or any(wanted.iterdir())):
        raise InputError(f"{wanted}: is not empty, and a measurement starts from nothing")
    else:
        wanted.mkdir(parents=True, exist_ok=True)
        yield wanted
