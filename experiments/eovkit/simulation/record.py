"""What a run leaves behind, and the figures that studies read from it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, NamedTuple

from eovkit.ledger.codes import Code
from eovkit.ledger.state import Position


class Fate(NamedTuple):
    """One transaction's times."""

    arrived: float
    endorsed: float
    ordered: float
    committed: float
    code: Code


class Unordered(NamedTuple):
    """A call that ended outside any block."""

    arrived: float
    ended: float
    how: Literal["ANSWERED", "REFUSED", "DROPPED"]
    why: str = ""


@dataclass
class PeerRecord:
    """One node, on all its channels."""

    samples: defaultdict[str, list[tuple[float, float]]] = field(default_factory=lambda: defaultdict(list))
    codes: dict[tuple[int, Position], Code] = field(default_factory=dict)
    """By channel and position."""
    judged: int = 0
    waited: int = 0
    """Of the transactions that a pipeline has judged, those that had an edge."""

    def note(self, now: float, **values: float) -> None:
        for name, value in values.items():
            self.samples[name].append((now, value))


@dataclass(frozen=True)
class Result:
    """Rates and means are of the time after the warm-up."""

    seconds: float
    throughput: float
    goodput: float
    codes: dict[str, int]
    """Fabric's, and the ways in which a call ends outside any block."""
    shed: int
    latency: dict[str, float]
    """A transaction's mean seconds: `endorse`, `order`, `commit` and `total`."""
    latencies: list[float]
    """The seconds of each transaction and each answered query."""
    cpu: list[float]
    """Each node's use of its vCPUs, from 0 to 1."""
    blocks: dict[str, float]
    """The first node's mean block: seconds in `policies`, `versions` and `write`, and how many it `stored`."""
    deferred: float
    """The share of the sparse peers' transactions that they deferred."""
    deferral: float
    """The mean wait of those."""
    storing: float
    """The first sparse peer's mean seconds from taking a block in to storing one of its transactions."""
    waited: float
    """The share of the first node's transactions that had an edge."""
    disagreeing: list[float]
    """For each node, the share of transactions on whose validity it differs from the first."""
    timeline: list[tuple[float, float, float]]
    """At each of the first node's commits: the time, the blocks queued, and the share that was invalid."""


def summarize(
    fates: list[Fate],
    unordered: list[Unordered],
    shed: list[float],
    records: list[PeerRecord],
    warm: float,
    done: float,
    cpu: list[float],
) -> Result:
    def since_warm(record: PeerRecord, name: str) -> list[float]:
        return [value for time, value in record.samples[name] if time >= warm]

    def mean(values: list[float]) -> float:
        return fmean(values) if values else 0

    # Transactions commit a block at a time, so a rate is counted from one commit to another.
    start = max((fate.committed for fate in fates if fate.committed <= warm), default=warm)
    counted = [fate for fate in fates if fate.committed > start]
    end = counted[-1].committed if counted else done
    seconds, others = end - start or 1, [call for call in unordered if start < call.ended <= end]
    codes, first = Counter([*(fate.code.name for fate in counted), *(call.how for call in others)]), records[0]
    phases = {"endorse": (0, 1), "order": (1, 2), "commit": (2, 3), "total": (0, 3)}
    deferrals = [wait for record in records for _, wait in record.samples["deferral"]]
    queued, invalid = first.samples["queued"], first.samples["invalid"]
    return Result(
        seconds=seconds,
        throughput=len(counted) / seconds,
        goodput=codes[Code.VALID.name] / seconds,
        codes=dict(codes),
        shed=sum(start < time <= end for time in shed),
        latency={name: mean([fate[b] - fate[a] for fate in counted]) for name, (a, b) in phases.items()},
        latencies=[fate.committed - fate.arrived for fate in counted]
        + [call.ended - call.arrived for call in others if call.how == "ANSWERED"],
        cpu=cpu,
        blocks={name: mean(since_warm(first, name)) for name in ("policies", "versions", "write", "stored")},
        deferred=len(deferrals) / max(sum(len(record.codes) for record in records), 1),
        deferral=mean(deferrals),
        storing=mean(since_warm(first, "storing")),
        waited=first.waited / max(first.judged, 1),
        disagreeing=[mean(disagreements(first, record)) for record in records],
        timeline=[(time, blocks, share) for (time, blocks), (_, share) in zip(queued, invalid, strict=True)],
    )


def disagreements(one: PeerRecord, other: PeerRecord) -> list[float]:
    shared = one.codes.keys() & other.codes.keys()
    return [(one.codes[place] is Code.VALID) != (other.codes[place] is Code.VALID) for place in shared]
