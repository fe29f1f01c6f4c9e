"""The commands of the conformance suite: `conform` and `adapter`."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec.structs import asdict
from typer import Argument, BadParameter, Option

from eovkit.cli.junit import Case, Junit, require_place, write_junit
from eovkit.cli.output import (
    AS_EXPECTED,
    FINDING,
    UNUSABLE_INPUT,
    Json,
    note,
    print_json,
    progress,
    say,
)
from eovkit.forensics.text import one_line, plural
from eovkit.ledger.errors import InputError

if TYPE_CHECKING:
    from eovkit.campaign.conform import CampaignReport
    from eovkit.drivers.engines import Engine
    from eovkit.drivers.variant import Variant
    from eovkit.suite.cases import Result
    from eovkit.suite.conform import ConformReport, FailedStretch, Failure, ProfileReport, Score

_OTHERS_SHOWN = 10
_TOO_OLD = "the peer joins no channel of Fabric v3"


def conform(
    vectors: Annotated[
        list[Path] | None,
        Argument(
            metavar="[VECTORS]...", help="Run these files or folders: vectors, or chains that a campaign saved."
        ),
    ] = None,
    adapter: Annotated[str | None, Option(metavar="CMD", help="The command that starts the adapter.")] = None,
    fabric_peer: Annotated[
        str | None, Option(metavar="BINARY", help="Test this program as Fabric's `peer`, with no adapter.")
    ] = None,
    faults: Annotated[bool, Option("--faults", help="Score the suite itself, on wrong implementations.")] = False,
    profile: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this profile. May be repeated.")
    ] = None,
    stretch: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only the edge cases of this stretch. May be repeated.")
    ] = None,
    cases: Annotated[
        int | None,
        Option(
            min=0,
            max=1_000_000,
            help="Random cases per profile: 200, or none with VECTORS. Each 200 also reach every edge once.",
        ),
    ] = None,
    transactions: Annotated[
        int | None, Option(min=1, max=10**9, help="How many to send to a --fabric-peer: 10,000.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Picks the random cases, and the vectors to stretch.")] = 0,
    known: Annotated[Path | None, Option(metavar="FILE", help="The implementation's known differences.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where shrunk failures are saved.")] = Path("eovkit-failures"),
    timeout: Annotated[float, Option(min=0.01, max=3600, help="Seconds to wait for a reply or a block.")] = 10,
    jobs: Annotated[int | None, Option(min=1, max=256, help="Processes to test at once: one per core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    junit: Junit = None,
    json: Json = False,
) -> int:
    """Test another implementation through its adapter, or an unmodified Fabric peer."""
    from eovkit.suite.conform import conform

    if faults + (adapter is not None) + (fabric_peer is not None) != 1:
        raise BadParameter(
            "give either --adapter CMD, --fabric-peer BINARY or --faults. To try it: --adapter 'eovkit adapter'"
        )
    if fabric_peer is not None and (profile or scheduler or cases is not None):
        raise BadParameter("--fabric-peer takes no --profile, --cases or --scheduler. Its size is --transactions")
    if transactions and (fabric_peer is None or vectors):
        raise BadParameter("--transactions is for the chains that --fabric-peer generates")
    if stretch and adapter is None:
        raise BadParameter("--stretch is for an --adapter")
    if faults and (vectors or known):
        raise BadParameter("--faults runs the shipped vectors, and knows no differences")
    jobs = jobs or min(os.cpu_count() or 1, 16)
    require_place(junit)
    if fabric_peer is not None:
        from eovkit.campaign.conform import DEFAULT_TRANSACTIONS, conform_peer

        with progress("Testing") as on_progress:
            campaign = conform_peer(
                fabric_peer,
                saved=vectors or [],
                transactions=transactions or DEFAULT_TRANSACTIONS,
                seed=seed,
                known=known,
                out=out,
                timeout=timeout,
                jobs=jobs,
                on_progress=on_progress,
            )
        return show_campaign(campaign, junit, json)
    if adapter is None:
        return score(profile or [], cases, seed, jobs, scheduler, junit, json)
    with progress("Testing") as on_progress:
        report = conform(
            adapter,
            profiles=profile or [],
            vectors=vectors or [],
            stretches=stretch or [],
            cases=cases,
            seed=seed,
            known=known,
            out=out,
            timeout=timeout,
            jobs=jobs,
            scheduler=scheduler,
            on_progress=on_progress,
        )
    if junit:
        write_junit(junit, report.implementation, junit_cases(report))
    if json:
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
            "stretches",
            "unreached",
        )
        print_json({field: getattr(report, field) for field in fields})
    show = note if json else say
    show("\n".join([*table(report), *findings(report.failed, report.stretches), "", conclusion(report)]))
    return AS_EXPECTED if report.conforms else FINDING if report.failed else UNUSABLE_INPUT


def table(report: ConformReport) -> list[str]:
    lines = [report.implementation[:200], "", f"        {'Profile':<16} {'Vectors':>8} {'Random':>8} {'Edges':>8}"]
    for profile in (profile for profile in report.profiles if profile.claimed):
        counts = f"{profile.vectors:>8,} {profile.random:>8,} {profile.edges:>8,}"
        mark = "FAIL" if profile.failed else "-" if profile.skipped or profile.name in report.unchecked else "ok"
        lines.append(f"  {mark:<5} {profile.name:<16} {counts}   {remarks(profile)}".rstrip())
    if unclaimed := [profile.name for profile in report.profiles if not profile.claimed]:
        lines += ["", f"Not claimed, and so skipped: {', '.join(unclaimed)}."]
    if report.unreached and not report.vectors_given:
        lines.append(f"Not reached: {plural(report.unreached, 'edge')}, which a run with the default options has.")
    return lines + known_lines(report.known, "case")


def known_lines(known: Mapping[str, int], unit: str) -> list[str]:
    return [f"Known difference {name}: {plural(count, unit)}." for name, count in known.items()]


def remarks(profile: ProfileReport) -> str:
    counts = {"failed": profile.failed, "known to differ": profile.known, "not run": profile.skipped}
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)


def findings(failed: Sequence[Failure], stretches: Sequence[FailedStretch] = ()) -> list[str]:
    lines = []
    for failure in (failure for failure in failed if failure.smallest):
        lines += ["", f"FAIL {failure.name}", indent(details(failure), "  ")]
    others = [
        failure for failure in failed if not failure.smallest and (not failure.stretch or failure.kind == "stale")
    ]
    echoes = sum(bool(one.stretch) and one.kind != "stale" for one in failed) - sum(
        one.failed for one in stretches
    )
    if others or stretches or echoes:
        lines += ["", "Also failed:" if lines else "Failed:"]
    lines += [f"  {failure.name}: {first_line(failure.message)}" for failure in others[:_OTHERS_SHOWN]]
    if len(others) > _OTHERS_SHOWN:
        lines.append(f"  ... and {len(others) - _OTHERS_SHOWN:,} more, which --json and --junit list.")
    for name in dict.fromkeys(stretch.name for stretch in stretches):
        same = [stretch for stretch in stretches if stretch.name == name]
        edges = "; ".join(f"{one.profile} from {one.edge} ({one.failed:,} of {one.cases:,})" for one in same)
        lines += [f"  stretch {name}: {edges}", f"    {first_line(same[0].message)}"]
    if echoes:
        lines.append(f"  {plural(echoes, 'edge case')} made from a vector that fails by itself.")
    return lines


def first_line(message: str) -> str:
    return one_line(message.partition("\n")[0])


def details(failure: Failure) -> str:
    lines = [f"Rule: {failure.rule}"] if failure.rule else []
    if smallest := failure.smallest:
        lines += [
            f"Smallest case{' found' * smallest.cut_short}, {plural(smallest.size, smallest.unit)}:",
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


def result_cases(results: Sequence[Result], failed: Sequence[Failure]) -> list[Case]:
    failures, cases = iter(failed), []
    for result in results:
        case = Case(result.profile, result.name, result.seconds)
        if result.status == "failed":
            case = case._replace(problem="failure", message=result.message, details=details(next(failures)))
        elif result.status == "known":
            case = case._replace(
                problem="skipped", message=f"known difference {result.difference}", details=result.message
            )
        cases.append(case)
    return cases


def junit_cases(report: ConformReport) -> list[Case]:
    cases = result_cases(report.results, report.failed)
    if not report.failed:
        cases += [Case(name, name, 0, "failure", "nothing of it was checked") for name in report.unchecked]
    for profile in (profile for profile in report.profiles if profile.skipped):
        why = (report.stopped or "after a breakdown in their stretch") if profile.claimed else "not claimed"
        cases.append(
            Case(profile.name, f"{profile.name}/*", 0, "skipped", f"{plural(profile.skipped, 'case')}: {why}")
        )
    return cases


def show_campaign(report: CampaignReport, junit: Path | None, json: bool) -> int:
    """`conform --fabric-peer`."""
    totals, chains = report.totals, plural(len(report.results), "chain")
    if junit:
        cases = result_cases(report.results, report.failed)
        if not report.failed and not report.conforms:
            cases.append(Case("campaign", "campaign", 0, "failure", "nothing was checked"))
        cases += [Case("campaign", trait, 0, "skipped", _TOO_OLD) for trait in report.left_out]
        write_junit(junit, report.implementation, cases)
    if json:
        fields = ("implementation", "conforms", "transactions", "sent", "failed", "known", "left_out", "stopped")
        counts = {"chains": len(report.results), **asdict(totals)}
        print_json({field: getattr(report, field) for field in fields} | counts)

    lines = [report.implementation[:200]]
    if report.transactions:
        lines += ["", *(f"  {count:>9,} {code}" for code, count in totals.codes.most_common())]
    if report.transactions and report.left_out:
        lines += ["", f"Left out, as {_TOO_OLD}: {', '.join(report.left_out)}."]
    lines += known_lines(report.known, "chain")
    lines += findings([failure for failure in report.failed if failure.smallest])
    unshrunk = [failure for failure in report.failed if not failure.smallest]
    for message in dict.fromkeys(failure.message for failure in unshrunk):
        names = (failure.name for failure in unshrunk if failure.message == message)
        lines += ["", f"FAIL {', '.join(names)}", indent(message, "  ")]
    if rest := report.sent - report.transactions:
        why = "a chain ends where it fails" if report.failed else "they are known to differ, or follow such a one"
        lines += ["", f"Not compared: {plural(rest, 'transaction')}, as {why}."]
    agreed = (
        f"{plural(report.transactions, 'transaction')} ({totals.odd:,} with odd bytes)"
        f" and the commit hashes of {plural(totals.blocks, 'block')}"
    )
    if report.failed:
        last = f"{len(report.failed):,} of {chains} failed. It agreed on {agreed}."
        last += f" Stopped: {report.stopped}." * bool(report.stopped)
    elif report.conforms:
        last = f"It conforms on {agreed}, in {chains}{', but for its known differences' * bool(report.known)}."
    else:
        last = "Nothing was checked: every chain is known to differ from its first block on."
    (note if json else say)("\n".join([*lines, "", last]))
    return AS_EXPECTED if report.conforms else FINDING if report.failed else UNUSABLE_INPUT


def score(
    profiles: Sequence[str],
    cases: int | None,
    seed: int,
    jobs: int,
    scheduler: str | None,
    junit: Path | None,
    json: bool,
) -> int:
    """`conform --faults`."""
    from eovkit.areas.table import SEEDED_FAULTS, profile_named
    from eovkit.suite.cases import DEFAULT_CASES
    from eovkit.suite.conform import score_faults
    from eovkit.suite.executors import workers_for

    wanted = {profile_named(name).name for name in profiles}
    names = [name for name, fault in SEEDED_FAULTS.items() if not wanted or wanted & set(fault.profiles)]
    if bare := sorted(wanted - {profile for name in names for profile in SEEDED_FAULTS[name].profiles}):
        raise InputError(f"no seeded fault is for the profile {bare[0]}, so there is nothing to score")
    show, scores = note if json else say, []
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
    if json:
        print_json({"faults": scores, "caught": caught})
    show(f"\nCaught {caught} of {plural(len(scores), 'fault')}.")
    return AS_EXPECTED if all(one.as_expected for one in scores) else FINDING


def outcome(one: Score) -> str:
    from eovkit.suite.conform import MAX_TRANSACTIONS

    if one.size is None or one.unit is None:
        return "not caught"
    too_large = "" if one.as_expected else f", which is more than {MAX_TRANSACTIONS}"
    return f"{plural(one.size, one.unit):<16} {one.caught_by}{too_large}"


def adapter(
    engine: Annotated[
        Literal["serial", "pipelined"] | None,
        Option(case_sensitive=False, help="The validator: serial, or the one that the variant changes."),
    ] = None,
    fault: Annotated[str | None, Option(metavar="NAME", help="Be this seeded wrong implementation.")] = None,
    variant: Annotated[
        str | None, Option(metavar="NAME", help="Be this variant, or your own MODULE:NAME.")
    ] = None,
) -> int:
    """Serve the reference as an adapter, on standard input and output."""
    from eovkit.areas.table import SEEDED_FAULTS, load_variant
    from eovkit.suite.server import Setup, serve

    if fault and (variant or engine):
        raise InputError("a --fault has its own engine and variant")
    if not fault:
        own = load_variant(variant or "reference")
        setup = Setup(own, engine_for(own, engine))
        if unasked := sorted(own.hooks & {"cutter.arrange", "simulation"}):
            note(f"No request of the suite runs the variant's {' or '.join(unasked)}, so that is not checked.")
    elif chosen := SEEDED_FAULTS.get(fault.lower()):
        setup = Setup(chosen.variant, chosen.engine, chosen.profiles)
    else:
        raise InputError(f"there is no fault {fault}. There are {', '.join(SEEDED_FAULTS)}")
    serve(setup, sys.stdin.buffer, sys.stdout.buffer)
    return AS_EXPECTED


def check_store(
    store: Annotated[str, Argument(metavar="MODULE:NAME", help="What opens your store, or `postgres`.")],
    seed: Annotated[int, Option(min=0, help="Picks the random commits, and when the store is killed.")] = 0,
    json: Json = False,
) -> int:
    """Test a state store of your own."""
    from eovkit.suite.stores import check_store

    report = check_store(store, seed=seed)
    if json:
        print_json(report)
    else:
        for duty in report.passed:
            say(f"  ok    {duty}")
        for duty, failure in report.failed.items():
            say(f"  FAIL  {duty}: {failure}")
        say(f"\n{len(report.passed)} of {len(report.passed) + len(report.failed)} tests passed.")
    return AS_EXPECTED if report.conforms else FINDING


def engine_for(variant: Variant, asked: Engine | None) -> Engine:
    """An engine whose class the variant changes, if it changes one."""
    fields: dict[Engine, str] = {"serial": "serial", "pipelined": "pipeline"}
    fitting = [engine for engine, field in fields.items() if field in variant.parts] or list(fields)
    if asked and asked not in fitting:
        raise InputError(f"the variant changes the {fitting[0]} engine, so --engine {asked} would run without it")
    return asked or fitting[0]
