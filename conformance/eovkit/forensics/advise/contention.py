"""Counts, for each key and range, who uses it and who loses on it."""

from collections import Counter, defaultdict
from heapq import nsmallest
from typing import TypeAlias

from msgspec import Struct

from eovkit.forensics.explain.explanation import Party, Reason
from eovkit.forensics.text import exact_name, function_text, key_text, range_text
from eovkit.ledger.state import Key
from eovkit.ledger.transaction import Read, Transaction

_PAIRS_SHOWN = 3

Subject: TypeAlias = Key | tuple[str, str]
"""A key, or a contract and the text of a range."""


class Collision(Struct, frozen=True):
    """Each is CONTRACT.FUNCTION. The winner is None where there is none, or the blocks do not show it."""

    loser: str
    winner: str | None
    count: int


class HotSpot(Struct, frozen=True):
    """A range has no `key`, and its `writes` are not counted."""

    contract: str
    key: str | None
    text: str
    conflicts: int
    reads: int
    writes: int | None
    collisions: list[Collision]


class Contention:
    def __init__(self) -> None:
        self.reads: Counter[Subject] = Counter()
        self.writes: Counter[Subject] = Counter()
        self.collisions: dict[Subject, Counter[tuple[str, str | None]]] = defaultdict(Counter)

    def add(self, transaction: Transaction, caller: Party, reason: Reason | None) -> None:
        reads = transaction.reads
        self.reads.update({r.key if isinstance(r, Read) else (r.namespace, range_text(r)) for r in reads})
        self.writes.update(transaction.written.keys())
        if reason and (subject := subject_of(reason)):
            self.collisions[subject][
                function_of(caller), function_of(reason.winning) if reason.winning else None
            ] += 1

    def hottest(self, count: int, ranges: bool) -> list[HotSpot]:
        """By conflicts, and then by use. A key that is only read, or used once, cannot be hot."""
        used = [key for key, writes in self.writes.items() if writes > 1 or self.reads[key] > 1]
        subjects = {one for one in [*self.collisions, *used] if isinstance(one, Key) != ranges}

        def conflicts(subject: Subject) -> int:
            return self.collisions[subject].total() if subject in self.collisions else 0

        def heat(subject: Subject) -> tuple[int, int, int, Subject]:
            return -conflicts(subject), -self.writes[subject], -self.reads[subject], subject

        return [self.spot(subject, conflicts(subject)) for subject in nsmallest(count, subjects, key=heat)]

    def spot(self, subject: Subject, conflicts: int) -> HotSpot:
        pairs = self.collisions.get(subject, Counter()).most_common(_PAIRS_SHOWN)
        collisions = [Collision(loser, winner, count) for (loser, winner), count in pairs]
        if isinstance(subject, Key):
            named = subject.namespace, exact_name(subject), key_text(subject)
            return HotSpot(*named, conflicts, self.reads[subject], self.writes[subject], collisions)
        return HotSpot(subject[0], None, subject[1], conflicts, self.reads[subject], None, collisions)


def subject_of(reason: Reason) -> Subject | None:
    if reason.range:
        return reason.contract or "", reason.range.text
    if reason.key is None or reason.kind not in ("stale-read", "policy-just-changed"):
        return None
    name = bytes.fromhex(reason.key) if reason.collection else reason.key.encode()
    return Key(reason.contract or "", reason.collection or "", name)


def function_of(party: Party) -> str:
    return function_text(party.contract, party.function, with_argument=False)
