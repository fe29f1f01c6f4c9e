"""`reproduce`."""

import math
import time
from collections import Counter
from itertools import chain
from pathlib import Path

from eovkit.checking.check import cores
from eovkit.cli.output import AS_EXPECTED, TOOL_FAILED, note, print_json, progress, say
from eovkit.ledger.errors import ToolError
from eovkit.suite.executors import workers_for

try:
    from eovkit.studies.catalog import studies_named
    from eovkit.studies.files import save_claims, save_study
    from eovkit.studies.running import Finding, Outcome, run_studies
    from eovkit.studies.study import size_named
    from eovkit.studies.tables import cells
except ModuleNotFoundError as error:
    raise ToolError(f"this needs {error.name}. In eovkit's folder, run: pip install '.[experiments]'") from None

_MARKS = {True: "yes", False: "NO", None: "new"}


def list_studies(as_json: bool, names: list[str]) -> int:
    rows = [(study.name, study.paper, study.source, study.about) for study in studies_named(names)]
    if as_json:
        print_json(
            {"studies": [dict(zip(("study", "paper", "source", "about"), row, strict=True)) for row in rows]}
        )
    else:
        for name, paper, source, about in rows:
            say(f"{name:<16}{paper:<14}{source:<11}{about}")
    return AS_EXPECTED


def reproduce(
    as_json: bool, names: list[str], out: Path, size: str, seed: int, jobs: int | None, scheduler: str | None
) -> int:
    """A claim that does not reproduce is a result. A study that cannot run, or a claim with no figure, is none."""
    studies, wanted, started = studies_named(names), size_named(size), time.monotonic()
    out.mkdir(parents=True, exist_ok=True)
    findings, skipped = list[Finding](), list[dict[str, str]]()
    due = [study for study in studies if names or not study.on_request]
    left = [
        Outcome(one, [], f"it is long. Run: eovkit reproduce {one.paper}") for one in studies if one not in due
    ]
    with workers_for(jobs or cores(), scheduler) as workers, progress("Running") as update:
        for outcome in chain(run_studies(due, wanted, workers, seed, update), left):
            if outcome.skipped:
                skipped.append({"study": outcome.study.name, "why": outcome.skipped})
            else:
                save_study(outcome, size.lower(), seed, out)
                findings += outcome.findings
            if findings:
                save_claims(findings, skipped, out)
            if not as_json:
                tell(outcome)
    if not findings:
        raise ToolError(f"no study could run: {skipped[0]['why']}")
    if as_json:
        print_json({"claims": findings, "skipped": skipped})
    counts = Counter(finding.agrees for finding in findings)
    note(
        f"{counts[True]} claims agree, {counts[False]} do not, and {counts[None]} are new. "
        f"{len(skipped)} of {len(studies)} studies were skipped. It took {time.monotonic() - started:.0f} s. "
        f"Data, plots and claims.md are in {out}"
    )
    unavailable = [skip["study"] for skip in skipped if any(study.name == skip["study"] for study in due)]
    if unavailable:
        note(f"These could not run: {', '.join(unavailable)}")
    empty = [finding for finding in findings if math.isnan(finding.ours)]
    for finding in empty:
        note(f"{finding.study} gave no figure for: {finding.claim}")
    return TOOL_FAILED if unavailable or empty else AS_EXPECTED


def tell(outcome: Outcome) -> None:
    say(f"{outcome.study.name} ({outcome.study.source}): {outcome.study.about}")
    if outcome.skipped:
        say(f"  skipped: {outcome.skipped}")
    for finding in outcome.findings:
        _, claim, paper, ours, *_ = cells(finding)
        say(f"  {_MARKS[finding.agrees]:<4}{ours:>7}  {f'paper: {paper}' if paper else '':<16} {claim}")
    say()
