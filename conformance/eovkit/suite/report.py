"""What a run of the suite found. These fields are also those of `eovkit conform --json`."""

from collections import Counter

from msgspec import Struct, field

from eovkit.suite.cases import Result


class Smallest(Struct, frozen=True):
    """A failure, shrunk. `size` counts what `unit` says."""

    message: str
    size: int
    unit: str
    lines: list[str]
    file: str | None
    repeat: str | None


class Failure(Struct):
    name: str
    profile: str
    kind: str
    message: str
    rule: str
    smallest: Smallest | None = None


class ProfileReport(Struct):
    name: str
    claimed: bool
    vectors: int = 0
    random: int = 0
    """These two count the cases that were run."""
    failed: int = 0
    known: int = 0
    skipped: int = 0


class ConformReport(Struct):
    implementation: str
    profiles: list[ProfileReport] = field(default_factory=list)
    failed: list[Failure] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    stopped: str | None = None
    """Why some cases of a claimed profile were not run."""
    vectors_given: bool = False
    """Whether the vectors were the user's own choice."""

    @property
    def cases(self) -> int:
        return len(self.results)

    @property
    def skipped(self) -> int:
        return sum(profile.skipped for profile in self.profiles)

    @property
    def known(self) -> dict[str, int]:
        """For each known difference, how many cases showed it."""
        return dict(Counter(result.difference for result in self.results if result.difference))

    @property
    def unchecked(self) -> list[str]:
        """The claimed profiles of which no case passed or failed, and those whose vectors were given in vain."""
        judged = {result.profile for result in self.results if result.status != "known"}
        return [
            one.name for one in self.profiles if one.name not in judged and (one.claimed or self.vectors_given)
        ]

    @property
    def conforms(self) -> bool:
        return bool(self.results) and not self.failed and not self.unchecked
