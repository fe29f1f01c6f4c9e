"""A worker's private copy of what one transaction needs, so that it can judge without a lock."""

from bisect import bisect_left

from msgspec import Struct, field

from eovkit.ledger.channel import Codec
from eovkit.ledger.state import ABSENT, Entry, Key, KeyRange, Position
from eovkit.ledger.verdict import Verdict
from eovkit.validation.footprint import Footprint
from eovkit.validation.view import View


class Job(Struct):
    position: Position
    footprint: Footprint
    due: str
    """The name of its next step."""
    dirty: dict[Key, Entry] = field(default_factory=dict)
    stored: dict[Key, Entry] = field(default_factory=dict)
    before: dict[Key, Entry] = field(default_factory=dict)
    repolicied: dict[Key, Position] = field(default_factory=dict)
    admitted: dict[str, Position] = field(default_factory=dict)
    used: dict[str, Position] = field(default_factory=dict)
    verdict: Verdict | None = None

    def found(self, key: Key) -> Entry:
        """The entry that a write to this key replaces."""
        entry = self.dirty.get(key) or self.stored.get(key, ABSENT)
        return entry if entry.value else ABSENT

    def view(self, codec: Codec) -> View:
        current, block = self.stored | self.dirty, self.position.block
        settled = current | self.before if self.before else current
        ordered = sorted(current) if self.footprint.ranges else []

        def scan(keys: KeyRange) -> list[tuple[Key, Entry]]:
            inside = ordered[bisect_left(ordered, keys.start) : bisect_left(ordered, keys.end)]
            return [(key, current[key]) for key in inside]

        return View(
            codec,
            block,
            settled=lambda key: settled.get(key, ABSENT).seen_from(block),
            current=lambda key: current.get(key, ABSENT).seen_from(block),
            scan=scan,
            written=self.before,
            repolicied=self.repolicied,
            admitted=self.admitted,
            used=self.used.get,
        )
