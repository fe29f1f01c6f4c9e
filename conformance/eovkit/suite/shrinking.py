"""From a failing case to one that fails in the same way, and from which nothing more can be taken."""

from collections.abc import Iterable, Iterator
from typing import Any

from eovkit.suite.cases import failure_of
from eovkit.suite.profiles import profile_named
from eovkit.suite.protocol import Asked, Breakdown, Nonconforming
from eovkit.suite.vectors import Vector

MAX_TRIES = 20_000
_SEEDS = range(40)
# What a breakdown costs, in tries: a hang takes the whole timeout, and any of them a restart.
_COSTS = {"hang": MAX_TRIES // 3, "flood": MAX_TRIES // 10, "crash": MAX_TRIES // 30, "rubbish": MAX_TRIES // 30}


class Shrinker:
    def __init__(self, adapter: Asked, case: Vector, failure: Nonconforming) -> None:
        self.adapter, self.case, self.failure = adapter, case, failure
        self.profile = profile_named(case.profile)
        self.tries_left = MAX_TRIES

    def shrink(self) -> tuple[Vector, Nonconforming]:
        """A race may show in a smaller case under another schedule, so at the end those are tried too."""
        while self.take_first(self.profile.smaller(self.case.given)):
            pass
        if self.depends_on_seed():
            while self.take_first(self.reseeded(self.profile.smaller(self.case.given))):
                pass
        return self.case, self.failure

    def reseeded(self, candidates: Iterable[Any]) -> Iterator[Any]:
        return (self.profile.reseeded(given, seed) for given in candidates for seed in _SEEDS)

    def depends_on_seed(self) -> bool:
        others = (given for given in self.reseeded([self.case.given]) if given != self.case.given)
        return any(not self.attempt(given)[1] for given in others if self.tries_left > 0)

    def take_first(self, candidates: Iterable[Any]) -> bool:
        for given in candidates:
            if self.tries_left <= 0:
                break
            case, failure = self.attempt(given)
            if failure and failure.kind == self.failure.kind:
                self.case, self.failure = case, failure
                return True
        return False

    def attempt(self, given: Any) -> tuple[Vector, Nonconforming | None]:
        case = self.case._replace(given=given, expected=self.profile.expect(given), decided_by="reference")
        failure = failure_of(case, self.adapter)
        self.tries_left -= _COSTS[failure.kind] if isinstance(failure, Breakdown) else 1
        return case, failure
