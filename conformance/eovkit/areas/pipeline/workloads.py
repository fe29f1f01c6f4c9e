"""What a vector of scheduling holds: blocks with a schedule, and who must wait for whom."""

from eovkit.areas.validation.chains import Blocks
from eovkit.suite.adapter import Value, Version


class Workload(Value, frozen=True, omit_defaults=True):
    """The blocks are numbered from 1.

    Each choice is an index, modulo their number, into the steps that are possible: adding the next block, and
    then finishing each running transaction. A transaction is invalid if the choice that finishes it is negative.
    With `held` there is only one run, in which those transactions finish when no other step is possible.
    """

    blocks: Blocks
    choices: tuple[int, ...]
    held: tuple[Version, ...] | None = None


class Dependency(Value, frozen=True):
    later: Version
    earlier: Version
    kind: str


class Dependencies(Value, frozen=True):
    dependencies: tuple[Dependency, ...]
