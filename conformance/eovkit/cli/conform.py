"""`conform --adapter`."""

from pathlib import Path
from textwrap import indent
from typing import Any

from eovkit.cli.junit import Case, require_place, write_junit
from eovkit.cli.output import AS_EXPECTED, FINDING, UNUSABLE_INPUT, note, print_json, progress, say
from eovkit.forensics.wording import plural
from eovkit.suite.conform import conform
from eovkit.suite.report import ConformReport, Failure, ProfileReport

_OTHERS_SHOWN = 10


def run_suite(as_json: bool, adapter: str, junit: Path | None, options: dict[str, Any]) -> int:
    require_place(junit)
    with progress("Testing") as on_progress:
        report = conform(adapter, on_progress=on_progress, **options)
    if junit:
        write_junit(junit, report.implementation, junit_cases(report))
    if as_json:
        fields = (
            "implementation",
            "conforms",
            "cases",
            "failed",
            "skipped",
            "known",
            "profiles",
            "stopped",
            "unchecked",
        )
        print_json({field: getattr(report, field) for field in fields})
    show = note if as_json else say
    show("\n".join([*table(report), *findings(report), "", conclusion(report)]))
    return AS_EXPECTED if report.conforms else FINDING if report.failed else UNUSABLE_INPUT


def table(report: ConformReport) -> list[str]:
    lines = [report.implementation[:200], "", f"        {'Profile':<16} {'Vectors':>8} {'Random':>8}"]
    for profile in (profile for profile in report.profiles if profile.claimed):
        counts = f"{profile.vectors:>8,} {profile.random:>8,}"
        mark = "FAIL" if profile.failed else "-" if profile.skipped or profile.name in report.unchecked else "ok"
        lines.append(f"  {mark:<5} {profile.name:<16} {counts}   {remarks(profile)}".rstrip())
    if unclaimed := [profile.name for profile in report.profiles if not profile.claimed]:
        lines += ["", f"Not claimed, and so skipped: {', '.join(unclaimed)}."]
    return lines + [f"Known difference {name}: {plural(count, 'case')}." for name, count in report.known.items()]


def remarks(profile: ProfileReport) -> str:
    counts = {"failed": profile.failed, "known to differ": profile.known, "not run": profile.skipped}
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)


def findings(report: ConformReport) -> list[str]:
    lines = []
    for failure in (failure for failure in report.failed if failure.smallest):
        lines += ["", f"FAIL {failure.name}", indent(details(failure), "  ")]
    if others := [failure for failure in report.failed if not failure.smallest]:
        lines += ["", "Also failed:" if lines else "Failed:"]
        lines += [
            f"  {failure.name}: {failure.message.splitlines()[0][:150]}" for failure in others[:_OTHERS_SHOWN]
        ]
    if len(others) > _OTHERS_SHOWN:
        lines.append(f"  ... and {len(others) - _OTHERS_SHOWN:,} more, which --json and --junit list.")
    return lines


def details(failure: Failure) -> str:
    lines = [f"Rule: {failure.rule}"] if failure.rule else []
    if smallest := failure.smallest:
        lines += [
            f"Smallest case, {plural(smallest.size, smallest.unit)}:",
            *(f"  {line}" for line in smallest.lines),
        ]
        lines += [f"Here {smallest.message}", f"Repeat: {smallest.repeat}"]
    return "\n".join(lines)


def conclusion(report: ConformReport) -> str:
    if report.stopped:
        return f"Stopped after {plural(report.cases, 'case')}: {report.stopped}."
    if report.failed:
        return f"{len(report.failed):,} of {plural(report.cases, 'case')} failed."
    if report.unchecked:
        reasons = {
            one.name: "not claimed" if not one.claimed else "all cases known to differ" if one.known else "no case"
            for one in report.profiles
        }
        return f"Nothing was checked of {', '.join(f'{name} ({reasons[name]})' for name in report.unchecked)}."
    return (
        f"It conforms on {plural(report.cases, 'case')}{', but for its known differences' * bool(report.known)}."
    )


def junit_cases(report: ConformReport) -> list[Case]:
    failures, cases = iter(report.failed), []
    for result in report.results:
        case = Case(result.profile, result.name, result.seconds)
        if result.status == "failed":
            case = case._replace(problem="failure", message=result.message, details=details(next(failures)))
        elif result.status == "known":
            case = case._replace(
                problem="skipped", message=f"known difference {result.difference}", details=result.message
            )
        cases.append(case)
    if not report.failed:
        cases += [Case(name, name, 0, "failure", "nothing of it was checked") for name in report.unchecked]
    for profile in (profile for profile in report.profiles if profile.skipped):
        why = report.stopped if profile.claimed else "not claimed"
        cases.append(
            Case(profile.name, f"{profile.name}/*", 0, "skipped", f"{plural(profile.skipped, 'case')}: {why}")
        )
    return cases
