"""The `verify` command: of the kit itself, or of a user's models and variants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from eovkit.cli.check import (
    Deep,
    Names,
    Spec,
    choose,
    counterexample_lines,
    describe_result,
    indented,
    result_fields,
)
from eovkit.cli.junit import Case, Junit, require_place, write_junit
from eovkit.cli.ledgers.audit import audit_fields
from eovkit.cli.output import AS_EXPECTED, FINDING, UNUSABLE_INPUT, Json, note, print_json, say
from eovkit.cli.pages import Page, Pages, require_folder, write_page
from eovkit.cli.specs import replay_fields
from eovkit.forensics.text import plural
from eovkit.ledger.errors import InputError

if TYPE_CHECKING:
    from eovkit.replay.verify import Verification, VerifiedModel


def verify(
    names: Names = None,
    every_model: Annotated[bool, Option("--all", help="Check every quick model, not two per area.")] = False,
    spec: Spec = None,
    deep: Deep = False,
    variant: Annotated[
        str | None, Option(metavar="NAME", help="Replay on this variant, whichever a model names.")
    ] = None,
    pages: Pages = None,
    junit: Junit = None,
    json: Json = False,
) -> int:
    """Check models, replay their traces and audit a real ledger. Start here.

    With --spec, check your models, and replay each one's traces on the variant that it names.
    """
    if not spec:
        if names or deep or variant or pages or junit:
            raise InputError("a MODEL, --deep, --variant, --pages and --junit go with --spec DIR")
        return verify_kit(every_model, json)

    from eovkit.checking.models import Model
    from eovkit.replay.verify import unused_parts, verify_models

    chosen, left_out = choose(names, "tlc", deep, spec)
    if stray := next((one for one in chosen if type(one) is not Model), None):
        raise InputError(f"{stray.name} is a theorem, and has no trace to replay. `eovkit check` proves it.")
    require_place(junit)
    require_folder(pages)
    note(f"Checking {plural(len(chosen), 'model')} with TLC, and replaying their traces")
    show, verified, drawn = note if json else say, list["VerifiedModel"](), dict[str, Page]()
    for done in verify_models(chosen, variant):
        verified.append(done)
        model, lines = done.check.model, replay_lines(done)
        if pages and done.to_draw:
            # The viewer finds a shipped variant by itself, and does not then ask that each part of it runs.
            named = done.variant if variant or ":" in done.variant else None
            drawn[model.name] = write_page(pages, model, done.to_draw, named)
            lines += drawn[model.name].lines()
        show("\n".join([describe_result(done.check), *indented(lines)]))
    for done, unused in unused_parts(verified):
        done.unchecked.append(unused)

    verified.sort(key=lambda done: chosen.index(done.check.model))
    problems = [f"model {one.check.model.name}: {fault}" for one in verified for fault in faults_in(one)]
    if junit:
        write_junit(junit, "verify", list(map(junit_case, verified)))
    if json:
        models = [model_fields(one, drawn.get(one.check.model.name)) for one in verified]
        print_json({"problems": problems, "models": models, **left_out.fields()})
    else:
        say("\n".join(["", *(problem_lines(problems) if problems else totals(verified)), *left_out.lines()]))
    return FINDING if any(one.findings for one in verified) else UNUSABLE_INPUT if problems else AS_EXPECTED


def faults_in(done: VerifiedModel) -> list[str]:
    return [*done.findings, *done.unchecked]


def replay_lines(done: VerifiedModel) -> list[str]:
    lines = [] if done.check.as_expected else counterexample_lines(done.check)
    if report := done.replay:
        verdict = plural(len(report.mismatches), "mismatch") if report.mismatches else "no mismatch"
        lines.append(f"{plural(report.traces, 'trace')} replayed on {done.variant}: {verdict}")
        if done.variant != "reference" and not report.mismatches:
            lines[-1] += f". The reference differs on {done.telling or 'none'} of them"
        lines += [f"Python breaks {fork.violates} too: {fork.symptom}" for fork in report.forks]
    return lines


def problem_lines(problems: Sequence[str]) -> list[str]:
    return [f"NOT VERIFIED: {plural(len(problems), 'problem')}", *(f"  {problem}" for problem in problems[:20])]


def totals(verified: Sequence[VerifiedModel]) -> list[str]:
    reports = [one.replay for one in verified if one.replay]
    steps, traces = sum(report.steps for report in reports), sum(report.traces for report in reports)
    lines = [
        f"Verified: {plural(len(verified), 'model')} with the expected outcome. "
        f"Python matches after {plural(steps, 'step')}, in {plural(traces, 'trace')}."
    ]
    if copied := len(verified) - len(reports):
        lines.append(f"Not replayed: {plural(copied, 'shipped model')} with no traces of their own.")
    return lines


def junit_case(done: VerifiedModel) -> Case:
    model, faults = done.check.model, faults_in(done)
    details = "\n".join([*faults, *counterexample_lines(done.check)])
    return Case(
        model.area, model.name, done.check.seconds, "failure" if faults else None, "; ".join(faults), details
    )


def model_fields(done: VerifiedModel, page: Page | None) -> dict[str, object]:
    replay = done.replay and replay_fields(done.replay)
    return result_fields(done.check, page) | {
        "variant": done.variant,
        "telling_traces": done.telling,
        "replay": replay,
    }


def verify_kit(every_model: bool, json: bool) -> int:
    from eovkit.checking.proofs import load_proofs
    from eovkit.checking.smt.theorems import load_theorems
    from eovkit.replay.verify import verify as verify_chain

    done = verify_chain(every_model, lambda result: note(describe_result(result)), note)
    if json:
        print_json(
            {
                "problems": done.problems,
                "models": list(map(result_fields, done.checks)),
                "not_run": list(dict.fromkeys(one.name for one in (*load_theorems(), *load_proofs()))),
                "replay": replay_fields(done.replay),
                "audits": {engine: audit_fields(report) for engine, report in done.audits.items()},
            }
        )
    elif done.problems:
        say("\n".join(["", *problem_lines(done.problems)]))
    else:
        say(summary(done))
    return FINDING if done.problems else AS_EXPECTED


def summary(done: Verification) -> str:
    from eovkit.checking.models import HOLDS
    from eovkit.checking.proofs import load_proofs
    from eovkit.checking.smt.theorems import load_theorems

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
  Not run   {len(load_theorems())} checks by the prover, for any size: `eovkit check --checker smt`.
            Apalache's {len(load_proofs())} checks: `eovkit check --checker apalache`.

Next: `eovkit models` lists the models, and `eovkit audit LEDGER` checks a ledger of yours."""
