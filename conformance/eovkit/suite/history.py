"""Whether committed transactions are serializable in their commit order, phantoms included.

This is a second opinion on any validator, so it imports nothing from eovkit's. It keeps no current
state: it lists every key's versions first, and then asks what each read should have seen.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Name: TypeAlias = tuple[str, bytes]
"""A key: any label for its table, and its bytes, which give the order."""

Stamp: TypeAlias = tuple[int, int]
"""A place in the commit order."""


@dataclass(frozen=True)
class Scan:
    table: str
    low: bytes
    high: bytes | None
    high_included: bool
    found: Mapping[bytes, Stamp]

    def covers(self, name: bytes) -> bool:
        below = self.high is None or name < self.high or (self.high_included and name == self.high)
        return self.low <= name and below


@dataclass(frozen=True)
class Committed:
    """A "touch" gives a key a new version if it exists, as a policy update does."""

    stamp: Stamp
    gets: Mapping[Name, Stamp | None] = field(default_factory=dict)
    scans: Sequence[Scan] = ()
    writes: Mapping[Name, Literal["put", "delete", "touch"]] = field(default_factory=dict)


@dataclass(frozen=True)
class Anomaly:
    kind: Literal["stale read", "phantom"]
    reader: Stamp
    key: Name
    saw: Stamp | None
    should_see: Stamp | None


def find_anomalies(history: Sequence[Committed]) -> list[Anomaly]:
    """Every read that a run of the transactions one at a time, in order, would not have made."""
    stamps: defaultdict[Name, list[Stamp]] = defaultdict(list)
    deletions: set[tuple[Name, Stamp]] = set()

    def visible(key: Name, reader: Stamp) -> Stamp | None:
        earlier = stamps.get(key, [])
        count = bisect_left(earlier, reader)
        return earlier[count - 1] if count and (key, earlier[count - 1]) not in deletions else None

    for transaction in sorted(history, key=lambda transaction: transaction.stamp):
        for key, kind in transaction.writes.items():
            if kind != "touch" or visible(key, transaction.stamp):
                stamps[key].append(transaction.stamp)
            if kind == "delete":
                deletions.add((key, transaction.stamp))

    anomalies = []
    for transaction in history:
        reader = transaction.stamp
        for key, saw in transaction.gets.items():
            if saw != visible(key, reader):
                anomalies.append(Anomaly("stale read", reader, key, saw, visible(key, reader)))
        for scan in transaction.scans:
            ever_inside = {name for table, name in stamps if table == scan.table and scan.covers(name)}
            for name in sorted(ever_inside | scan.found.keys()):
                key, saw = (scan.table, name), scan.found.get(name)
                if saw != visible(key, reader):
                    anomalies.append(Anomaly("phantom", reader, key, saw, visible(key, reader)))
    return anomalies
