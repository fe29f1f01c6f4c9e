"""`conform --faults`, and `adapter`, which serves the reference or one of those faults."""

import sys
from collections.abc import Sequence
from pathlib import Path

from eovkit.cli.junit import Case, require_place, write_junit
from eovkit.cli.output import AS_EXPECTED, FINDING, note, print_json, say
from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import Variant
from eovkit.faults.catalog import load_variant
from eovkit.faults.seeded import seeded_faults
from eovkit.forensics.wording import plural
from eovkit.ledger.errors import InputError
from eovkit.suite.conform import DEFAULT_CASES
from eovkit.suite.executors import workers_for
from eovkit.suite.profiles import profile_named
from eovkit.suite.reference.server import Setup, serve
from eovkit.suite.score import MAX_TRANSACTIONS, Score, score_faults


def score(
    as_json: bool,
    junit: Path | None,
    profiles: Sequence[str],
    cases: int | None,
    seed: int,
    jobs: int,
    scheduler: str | None,
) -> int:
    require_place(junit)
    wanted = {profile_named(name).name for name in profiles}
    names = [name for name, fault in seeded_faults().items() if not wanted or wanted & set(fault.profiles)]
    if bare := sorted(wanted - {profile for name in names for profile in seeded_faults()[name].profiles}):
        raise InputError(f"no seeded fault is for the profile {bare[0]}, so there is nothing to score")
    show, scores = note if as_json else say, []
    with workers_for(jobs, scheduler) as workers:
        for one in score_faults(workers, names, DEFAULT_CASES if cases is None else cases, seed):
            scores.append(one)
            show(f"  {'ok' if one.as_expected else 'FAIL':<5} {one.name:<38} {outcome(one)}")
    if junit:
        tests = [
            Case(one.origin, one.name, 0, None if one.as_expected else "failure", outcome(one), one.about)
            for one in scores
        ]
        write_junit(junit, "seeded faults", tests)
    caught = sum(one.caught_by is not None for one in scores)
    if as_json:
        print_json({"faults": scores, "caught": caught})
    show(f"\nCaught {caught} of {plural(len(scores), 'fault')}.")
    return AS_EXPECTED if all(one.as_expected for one in scores) else FINDING


def outcome(one: Score) -> str:
    if one.size is None or one.unit is None:
        return "not caught"
    too_large = "" if one.as_expected else f", which is more than {MAX_TRANSACTIONS}"
    return f"{plural(one.size, one.unit):<16} {one.caught_by}{too_large}"


def engine_for(variant: Variant, asked: Engine | None) -> Engine:
    """An engine whose class the variant changes, if it changes one."""
    fields: dict[Engine, str] = {"serial": "serial", "pipelined": "pipeline"}
    fitting = [engine for engine, field in fields.items() if field in variant.parts] or list(fields)
    if asked and asked not in fitting:
        raise InputError(f"the variant changes the {fitting[0]} engine, so --engine {asked} would run without it")
    return asked or fitting[0]


def serve_adapter(as_json: bool, engine: Engine | None, fault: str | None, variant: str | None) -> int:
    if fault and (variant or engine):
        raise InputError("a --fault has its own engine and variant")
    if not fault:
        own = load_variant(variant or "reference")
        setup = Setup(own, engine_for(own, engine))
    elif chosen := seeded_faults().get(fault.lower()):
        setup = Setup(chosen.variant, chosen.engine, chosen.profiles)
    else:
        raise InputError(f"there is no fault {fault}. There are {', '.join(seeded_faults())}")
    serve(setup, sys.stdin.buffer, sys.stdout.buffer)
    return AS_EXPECTED
