"""Vectors of scheduling, whose dependencies Conflicts in Dependencies.tla decides."""

from collections.abc import Iterator, Sequence
from random import Random

from msgspec.structs import replace

from eovkit.areas.pipeline.profile import FULL_SCHEDULING, REASONS, SCHEDULING, with_choices
from eovkit.areas.pipeline.workloads import Dependencies, Dependency, Workload
from eovkit.areas.validation.authoring import modelled_chains, profile_of, reads_alone, spec_blocks
from eovkit.areas.validation.authoring_rules import rule_chains
from eovkit.areas.validation.chains import Blocks, as_judged, placed
from eovkit.suite.authoring import evaluate
from eovkit.suite.vectors import Vector

_RANDOM = 70
_DEPENDENCIES = """
    LET places == UNION {{<<b, i - 1>> : i \\in DOMAIN case[b]} : b \\in DOMAIN case}
        At(p) == case[p[1]][p[2] + 1]
    IN UNION {{<<later, earlier, kind>> : kind \\in Conflicts(At(earlier), At(later), earlier[1] = later[1])} :
              <<later, earlier>> \\in {pair \\in places \\X places : Precedes(pair[2], pair[1])}}"""


def scheduling_vectors() -> Iterator[Vector]:
    cases: list[tuple[str, str, Workload]] = []
    shapes = set()
    for name, _, source, chain in [*modelled_chains(), *rule_chains()]:
        points = [one for one in [*reads_alone(chain), chain] if profile_of(one) == "mvcc"]
        profile, blocks = (
            ("scheduling", points[0].blocks) if points else ("full-scheduling", as_judged(chain).blocks)
        )
        if not name.startswith("walks/") and (shape := shape_of(blocks)) not in shapes:
            shapes.add(shape)
            cases.append((f"{profile}/{name}", source, with_choices(blocks, Random(name))))
    for drawn in (SCHEDULING, FULL_SCHEDULING):
        for number in range(_RANDOM):
            given = drawn.plain(Random(f"vector/{drawn.name}/{number}"))
            cases.append((f"{drawn.name}/random/{number:03}", "a random case", given))

    answers = spec_dependencies([given.blocks for *_, given in cases])
    for (name, source, given), expected in zip(cases, answers, strict=True):
        kinds = {one.kind for one in expected.dependencies}
        reasons = [reason for kind, reason in REASONS.items() if kind in kinds]
        rule = f"A transaction waits for an earlier one if it {', or '.join(reasons[:3])}."
        rule = rule if reasons else "Every transaction is released, though none waits for another."
        yield Vector(name.partition("/")[0], name, rule, source, "spec", given, expected)


def spec_dependencies(workloads: Sequence[Blocks]) -> list[Dependencies]:
    asked = [
        spec_blocks(blocks, {name for _, tx in placed(blocks) for name in tx.names()}) for blocks in workloads
    ]
    answers = evaluate("Dependencies", _DEPENDENCIES, asked, {"Namespaces": ["cc"]})
    return [Dependencies(tuple(Dependency(*edge) for edge in sorted(answer))) for answer in answers]


def shape_of(blocks: Blocks) -> object:
    """All that a scheduler can tell chains apart by."""
    ids = [tx.id for _, tx in placed(blocks)]
    return tuple(
        (position, ids.index(tx.id), tx.contract, *(tuple(one.name for one in part) for part in keyed), *scans)
        for position, tx in placed(blocks)
        for keyed in [(tx.reads, (*tx.writes, *tx.policies))]
        for scans in [[replace(scan, results=()) for scan in tx.ranges]]
    )
