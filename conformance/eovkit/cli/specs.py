"""The commands that check the specs, and hold the reference and nodes' logs to them."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from eovkit.cli.junit import Case, Junit, require_place, write_junit
from eovkit.cli.ledgers.audit import audit_fields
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
    from eovkit.checking.check import CheckResult
    from eovkit.checking.models import Model
    from eovkit.replay.player import ReplayReport
    from eovkit.replay.verify import Verification

Names = Annotated[list[str] | None, Argument(metavar="[MODEL]...", show_default=False)]
Spec = Annotated[Path | None, Option(metavar="DIR", help="Use an edited copy of the specs.")]

_MISMATCHES_SHOWN = 10


def verify(
    every_model: Annotated[bool, Option("--all", help="Check every quick model, not two per area.")] = False,
    json: Json = False,
) -> int:
    """Check models, replay their traces and audit a real ledger. Start here."""
    from eovkit.checking.proofs import load_proofs
    from eovkit.replay.verify import verify as verify_chain

    done = verify_chain(every_model, lambda result: note(describe_result(result)), note)
    if json:
        print_json(
            {
                "problems": done.problems,
                "models": list(map(result_fields, done.checks)),
                "not_run": [proof.name for proof in load_proofs()],
                "replay": replay_fields(done.replay),
                "audits": {engine: audit_fields(report) for engine, report in done.audits.items()},
            }
        )
    elif done.problems:
        say(f"\nNOT VERIFIED: {plural(len(done.problems), 'problem')}")
        say("\n".join(f"  {problem}" for problem in done.problems[:20]))
    else:
        say(summary(done))
    return FINDING if done.problems else AS_EXPECTED


def summary(done: Verification) -> str:
    from eovkit.checking.models import HOLDS
    from eovkit.checking.proofs import load_proofs

    holding = [result for result in done.checks if result.outcome == HOLDS]
    states = sum(result.distinct_states or 0 for result in holding)
    replay, audit = done.replay, done.audits["serial"]
    codes, hashes, peers = audit.compared_codes, audit.compared_hashes, len(done.audits["sparse"].peers)
    return f"""
Verified, in {done.seconds:.0f} s.

  Specs     {plural(len(holding), "model")} hold, in each of the {states:,} states within their bounds.
            {plural(len(done.checks) - len(holding), "model")} with a wrong rule fail, as they must.
  Python    The reference matches the specs after every one of {replay.steps:,} steps, in {replay.traces:,} traces.
            {plural(len(replay.forks), "counterexample")} go wrong in Python too, given the same wrong rule.
  Fabric    On a ledger written by Fabric v3.1.5, the serial peer, the pipelined peer and
            {peers} sparse peers together each give all {codes:,} codes and {hashes:,} commit hashes.
  Not run   Apalache's {len(load_proofs())} checks, its proofs among them: `eovkit check --checker apalache`.

Next: `eovkit models` lists the models, and `eovkit audit LEDGER` checks a ledger of yours."""


def check(
    names: Names = None,
    checker: Annotated[
        Literal["tlc", "apalache"], Option(case_sensitive=False, help="The model checker.")
    ] = "tlc",
    deep: Annotated[bool, Option("--deep", help="Add the larger scopes.")] = False,
    spec: Spec = None,
    junit: Junit = None,
    json: Json = False,
) -> int:
    """Model-check all the quick models, or those named."""
    from eovkit.checking.apalache import program, version_of
    from eovkit.checking.files import SPEC
    from eovkit.checking.models import load_models, pick
    from eovkit.checking.proofs import check_all, load_proofs

    require_place(junit)
    models, proofs = load_models(spec or SPEC), load_proofs(spec or SPEC)
    known: Sequence[Model] = proofs if checker == "apalache" else models
    chosen = pick([*models, *proofs], names) if names else [model for model in known if deep or not model.deep]
    if stray := next((model for model in chosen if model not in known), None):
        raise InputError(f"{stray.name} is for --checker {'apalache' if stray in proofs else 'tlc'}")
    if not chosen:
        raise InputError(f"{spec}: models.toml lists nothing for {checker} to check")
    note(
        f"Checking {plural(len(chosen), 'model')} with {version_of(program()) if checker == 'apalache' else 'TLC'}"
    )
    show, results = note if json else say, []
    for result in check_all(chosen):
        results.append(result)
        show(describe_result(result))
        if result.counterexample and (names or not result.as_expected):
            show("\n".join(f"        {line}" for line in counterexample_lines(result)))

    if junit:
        write_junit(junit, "models", list(map(junit_case, results)))
    left_out = [] if names else [model.name for model in known if model not in chosen]
    surprises = [result.model.name for result in results if not result.as_expected]
    if json:
        results.sort(key=lambda result: chosen.index(result.model))
        print_json({"models": list(map(result_fields, results)), "checker": results[0].tool, "not_run": left_out})
    elif surprises:
        say(f"\nNot as expected: {', '.join(surprises)}.")
    else:
        say(f"\n{plural(len(results), 'model')} checked, with the expected outcome.")
    if left_out and not json:
        say(f"Not run without --deep: {plural(len(left_out), 'model')}, which `eovkit models` marks.")
    return FINDING if surprises else AS_EXPECTED


def describe_result(result: CheckResult) -> str:
    from eovkit.checking.models import HOLDS
    from eovkit.checking.proofs import Proof

    model = result.model
    size = plural(model.walks, "walk") if model.walks else plural(result.distinct_states or 0, "state")
    if isinstance(model, Proof):
        size = model.kind if model.length is None else plural(model.length, "step")
    outcome = HOLDS if result.outcome == HOLDS else f"breaks {result.outcome}"
    if not result.as_expected:
        outcome += f", but should {'hold' if model.expected == HOLDS else f'break {model.expected}'}"
    elif result.outcome != HOLDS:
        outcome += ", as it should"
    mark = "ok" if result.as_expected else "FAIL"
    line = f"  {mark:<5} {model.name:<34} {size:>16} {result.seconds:5.0f} s  {outcome}"
    return "\n".join([line, *warning_lines(result.warnings)])


def counterexample_lines(result: CheckResult) -> list[str]:
    if not result.counterexample:
        return []
    from eovkit.viewer.traces import summarise

    return summarise(result.counterexample)


def warning_lines(warnings: Sequence[str]) -> list[str]:
    return [f"        warning: {warning}" for warning in warnings]


def junit_case(result: CheckResult) -> Case:

    model = result.model
    problem = f"expected {model.expected}, found {result.outcome}"
    return Case(
        model.area,
        model.name,
        result.seconds,
        None if result.as_expected else "failure",
        problem,
        "\n".join(counterexample_lines(result)),
        "\n".join(result.warnings),
    )


def result_fields(result: CheckResult) -> dict[str, object]:
    from eovkit.checking.proofs import Proof

    return {
        "name": result.model.name,
        "area": result.model.area,
        "method": result.model.kind
        if isinstance(result.model, Proof)
        else "walks"
        if result.model.walks
        else "search",
        "expected": result.model.expected,
        "outcome": result.outcome,
        "distinct_states": result.distinct_states,
        "seconds": round(result.seconds, 2),
    } | ({"warnings": result.warnings} if result.warnings else {})


def models(spec: Spec = None, json: Json = False) -> int:
    """List the models, with the outcome that each must have."""
    from eovkit.checking.files import SPEC
    from eovkit.checking.models import load_models
    from eovkit.checking.proofs import Proof, load_proofs

    models, proofs = load_models(spec or SPEC), load_proofs(spec or SPEC)
    if json:
        fields = ("name", "area", "expected", "deep", "about")
        tables: dict[str, Sequence[Model]] = {"models": models, "proofs": proofs}
        print_json(
            {name: [{f: getattr(one, f) for f in fields} for one in table] for name, table in tables.items()}
        )
    else:
        for model in [*models, *proofs]:
            marks = "(Apalache) " * isinstance(model, Proof) + "(deep) " * model.deep
            say(f"{model.name:<34} {model.expected:<23} {marks}{model.about}")
    return AS_EXPECTED


def specs(folder: Annotated[Path, Argument(metavar="DIR")], json: Json = False) -> int:
    """Copy the TLA+ specs into a new folder, to edit them."""
    from eovkit.checking.files import SPEC

    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: is there already. Name a new or empty folder, so that no edit is lost.")
    # copyfile leaves out the permissions, which may be read-only in an installed package.
    shutil.copytree(SPEC, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    if json:
        print_json({"spec": str(folder)})
    else:
        say(f"Copied the specs. After editing them, run: eovkit check --spec {folder}")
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
    from eovkit.checking.files import SPEC
    from eovkit.checking.models import load_models, pick
    from eovkit.checking.proofs import load_proofs
    from eovkit.checking.traces import has_own_traces, write_traces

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
