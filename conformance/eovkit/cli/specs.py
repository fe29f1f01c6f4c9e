"""The commands that check the specs, and hold the reference and nodes' logs to them."""

from __future__ import annotations

import shlex
import shutil
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from eovkit.cli.check import Names, Spec, warning_lines
from eovkit.cli.output import (
    AS_EXPECTED,
    FINDING,
    TOOL_FAILED,
    UNUSABLE_INPUT,
    Json,
    note,
    print_json,
    progress,
    say,
)
from eovkit.forensics.text import plural
from eovkit.ledger.errors import InputError

if TYPE_CHECKING:
    from eovkit.replay.player import ReplayReport

_MISMATCHES_SHOWN = 10


def models(spec: Spec = None, json: Json = False) -> int:
    """List the models, with the outcome that each must have."""
    from eovkit.checking.checkers import load_checks
    from eovkit.checking.files import SPEC

    checks = load_checks(spec or SPEC)
    if json:
        fields = ("name", "area", "expected", "deep", "about")
        tables = {"models": checks["tlc"], "theorems": checks["smt"], "proofs": checks["apalache"]}
        print_json(
            {name: [{f: getattr(one, f) for f in fields} for one in table] for name, table in tables.items()}
        )
    else:
        for checker, table in checks.items():
            for model in table:
                marks = {"smt": "(SMT) ", "apalache": "(Apalache) "}.get(checker, "") + "(deep) " * model.deep
                say(f"{model.name:<34} {model.expected:<23} {marks}{model.about}")
    return AS_EXPECTED


def specs(
    folder: Annotated[Path, Argument(metavar="DIR")],
    model: Annotated[str | None, Option(metavar="NAME", help="Write this model alone, for plain TLC.")] = None,
    spec: Spec = None,
    json: Json = False,
) -> int:
    """Copy the TLA+ specs into a new folder: all of them, or one model with its .cfg."""
    from eovkit.checking.files import SPEC

    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: is there already. Name a new or empty folder, so that no edit is lost.")
    if model is not None:
        return write_model(folder, model, spec or SPEC, json)
    if spec:
        raise InputError("--spec goes with --model NAME")
    # A .cfg would not follow an edit of models.toml, and the rest is what TLC leaves behind in a clone.
    stale = shutil.ignore_patterns("*.cfg", "*.out", "*.tlc", "*_TTrace_*", "states")
    # copyfile leaves out the permissions, which may be read-only in an installed package.
    shutil.copytree(SPEC, folder, ignore=stale, copy_function=shutil.copyfile, dirs_exist_ok=True)
    if json:
        print_json({"spec": str(folder)})
    else:
        say(f"Copied the specs. After editing them, run: eovkit check --spec {folder}")
    return AS_EXPECTED


def write_model(folder: Path, name: str, spec: Path, json: bool) -> int:
    from eovkit.checking.checkers import checks_named
    from eovkit.checking.export import claim_of, export, write_export
    from eovkit.checking.tlc import java, tlc_jar

    (model,) = checks_named(spec, [name])
    write_export(exported := export(model), folder)
    if json:
        fields = {
            field: getattr(exported, field) for field in ("module", "config", "workspace", "options", "caveats")
        }
        tools = {"tlc": str(tlc_jar()), "java": str(java())}
        print_json({"spec": str(folder), **fields, **tools, "expected": model.expected})
    else:
        command = [str(java()), "-cp", str(tlc_jar()), "tlc2.TLC", *exported.options, exported.module]
        say(" ".join([f"Wrote {folder / exported.config} and its modules.", claim_of(model), *exported.caveats]))
        say(f"  With TLC:      cd {shlex.quote(str(folder))} && {shlex.join(command)}")
        say(f"  With VS Code:  open {folder / exported.workspace}, and check {exported.module}")
    return AS_EXPECTED


def traces(
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the *.itf.json files.")],
    names: Names = None,
    seed: Annotated[int, Option(min=0, max=2**63 - 1, help="Picks the random walks.")] = 0,
    count: Annotated[int | None, Option(min=1, max=100_000, help="Traces per passing model.")] = None,
    spec: Spec = None,
    json: Json = False,
) -> int:
    """Write traces: counterexamples, random walks and tours of every transition."""
    from eovkit.checking.checkers import checks_named
    from eovkit.checking.files import SPEC
    from eovkit.checking.traces import models_with_traces, write_traces

    chosen = checks_named(spec or SPEC, names) if names else models_with_traces(spec or SPEC)
    if not chosen:
        raise InputError(f"{spec}: models.toml lists no model with traces. Name one, to get random walks of it.")
    files, warnings, surprises = [], {}, {}
    for model, written, outcome, warned in write_traces(chosen, out, seed, count):
        note("\n".join([f"  {model.name:<34} {plural(len(written), 'trace')}", *warning_lines(warned)]))
        files += written
        if warned:
            warnings[model.name] = warned
        if outcome != model.expected:
            surprises[model.name] = f"expected {model.expected}, found {outcome}"
    if json:
        totals = {"traces": len(files), "files": list(map(str, files))}
        print_json(totals | {"unexpected": surprises, "warnings": warnings})
    else:
        say(f"Wrote {plural(len(files), 'trace')} to {out}.")
        for name, surprise in surprises.items():
            say(f"Not as expected: {name}: {surprise}.")
    return FINDING if surprises else AS_EXPECTED


def replay(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Trace files, or folders of them.")],
    variant: Annotated[
        str | None, Option(metavar="NAME", help="Play on this wrong variant, or on your own MODULE:NAME.")
    ] = None,
    json: Json = False,
) -> int:
    """Replay traces on the Python reference, comparing its state after every step."""
    from eovkit.areas.table import load_variant
    from eovkit.replay.player import replay_paths, require_in_force

    report = replay_paths(paths, load_variant(variant) if variant else None)
    require_in_force(report)
    if json:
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
        say(f"Not compared, as no variant gives it in `variables`: {', '.join(sorted(report.not_compared))}.")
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


def check_log(
    paths: Annotated[list[Path], Argument(metavar="LOG...", help="Logs, or folders of *.jsonl files.")],
    json: Json = False,
) -> int:
    """Have TLC check nodes' logs: their steps against the specs, or their outcomes against the promises."""
    from eovkit.logs.check import check_logs

    with progress("checking events") as update:
        report = check_logs(paths, update)
    if json:
        totals = {"events": report.events, "accepted": report.accepted, "unchecked": report.unchecked}
        print_json(totals | {"rejections": report.rejections, "checks": report.checks, "notes": report.notes})
    else:
        for check in report.checks:
            mark, subject = "REJECTED" if check.rejection else "ok", f"{', '.join(check.nodes)} on {check.channel}"
            say(f"  {mark:<9} {check.area:<9} {subject}: {plural(check.events, 'event')}")
        for remark in (*report.notes, *report.rejections, *report.unchecked):
            say(f"\n{remark}")
        if not report.accepted:
            say("\nRejected.")
        elif report.unchecked:
            say("\nNo promise is broken, but not all could be checked.")
        else:
            say(f"\nThe specs allow all {plural(report.events, 'event')}.")
    return FINDING if not report.accepted else UNUSABLE_INPUT if report.unchecked else AS_EXPECTED


def doctor(json: Json = False) -> int:
    """Say which tools are found, and how to get the rest."""
    from eovkit.checking.doctor import examine, probe
    from eovkit.hybrids.engines import ENGINES, place_of

    tools = examine() + [
        probe(name, "the hybrids", partial(place_of, name), "", required=False) for name in ENGINES
    ]
    missing = [tool for tool in tools if tool.required and not tool.found]
    if json:
        print_json({"tools": tools})
    else:
        for tool in tools:
            mark = "ok" if tool.found else "MISSING" if tool.required else "optional"
            say(f"  {mark:<9} {tool.name:<18} {tool.detail}")
        needs = "; ".join(f"{tool.name} (for {tool.needed_for})" for tool in missing)
        say(f"\nStill needed: {needs}." if missing else "\nEverything that eovkit needs is here.")
    return TOOL_FAILED if missing else AS_EXPECTED
