"""`traces` and `replay`."""

from pathlib import Path

from eovkit.checking.locations import SPEC
from eovkit.checking.models import load_models, pick
from eovkit.checking.proofs import load_proofs
from eovkit.checking.traces import has_own_traces, write_traces
from eovkit.cli.models import warning_lines
from eovkit.cli.output import AS_EXPECTED, FINDING, note, print_json, say
from eovkit.faults.catalog import load_variant
from eovkit.forensics.wording import plural
from eovkit.ledger.errors import InputError
from eovkit.replay.player import ReplayReport, replay_paths, require_in_force

_MISMATCHES_SHOWN = 10


def write(as_json: bool, names: list[str], out: Path, seed: int, count: int | None, spec: Path | None) -> int:
    known = load_models(spec or SPEC)
    chosen = pick([*known, *load_proofs(spec or SPEC)], names) if names else list(filter(has_own_traces, known))
    if not chosen:
        raise InputError(f"{spec}: no model fails, tours or has samples. Name one, to get random walks of it.")
    files, warnings, surprises = [], {}, {}
    for model, written, outcome, warned in write_traces(chosen, out, seed, count):
        note("\n".join([f"  {model.name:<34} {plural(len(written), 'trace')}", *warning_lines(warned)]))
        files += written
        if warned:
            warnings[model.name] = warned
        if outcome != model.expected:
            surprises[model.name] = f"expected {model.expected}, found {outcome}"
    if as_json:
        totals = {"traces": len(files), "files": list(map(str, files))}
        print_json(totals | {"unexpected": surprises, "warnings": warnings})
    else:
        say(f"Wrote {plural(len(files), 'trace')} to {out}.")
        for name, surprise in surprises.items():
            say(f"Not as expected: {name}: {surprise}.")
    return FINDING if surprises else AS_EXPECTED


def replay(as_json: bool, paths: list[Path], variant: str | None) -> int:
    report = replay_paths(paths, load_variant(variant) if variant else None)
    require_in_force(report)
    if as_json:
        print_json(replay_fields(report))
        return FINDING if report.mismatches else AS_EXPECTED

    for fork in report.forks:
        say(f"{fork.trace}\n  breaks {fork.violates} on the wrong variant too: {fork.symptom}")
    for mismatch in report.mismatches[:_MISMATCHES_SHOWN]:
        say(f"{mismatch.trace}\n  step {mismatch.step}, {mismatch.action}: {mismatch.field} differs")
        say(f"    spec:    {mismatch.expected}\n    Python:  {mismatch.actual}")
    if len(report.mismatches) > _MISMATCHES_SHOWN:
        say(f"... and {len(report.mismatches) - _MISMATCHES_SHOWN:,} more, which --json lists.")
    if report.not_compared:
        say(f"Not compared, as the reference has no such variable: {', '.join(sorted(report.not_compared))}.")
    verdict = plural(len(report.mismatches), "mismatch") if report.mismatches else "no mismatch"
    say(f"Replayed {plural(report.traces, 'trace')} and {plural(report.steps, 'step')}: {verdict}.")
    return FINDING if report.mismatches else AS_EXPECTED


def replay_fields(report: ReplayReport) -> dict[str, object]:
    return {
        "traces": report.traces,
        "steps": report.steps,
        "mismatches": report.mismatches,
        "forks": report.forks,
        "distinct_transitions": report.distinct_transitions,
        "actions": dict(sorted(report.actions.items())),
        "edge_kinds": sorted(report.edge_kinds),
        "not_compared": sorted(report.not_compared),
    }
