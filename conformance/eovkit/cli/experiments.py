"""The commands that measure and simulate: `bench` and `reproduce`."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from typer import Argument, Option

from eovkit.cli.network import (
    BlockSeconds,
    BlockSize,
    Chaincodes,
    CouchDb,
    Engines,
    NodesVariant,
    Orderers,
    Orgs,
    PasswordFile,
    Peers,
    Policies,
    StoreName,
    Tuning,
    by_name,
    chaincode,
    flag,
    plan_from,
    settings_from,
)
from eovkit.cli.output import (
    AS_EXPECTED,
    TOOL_FAILED,
    Json,
    note,
    print_json,
    progress,
    say,
)
from eovkit.ledger.errors import InputError, ToolError

if TYPE_CHECKING:
    from eovkit.bench.load import Load, Measurement
    from eovkit.studies.results import StudyResult
    from eovkit.studies.study import Study
    from eovkit.workloads.mixes import Mix
    from eovkit.workloads.workload import Workload

System = Literal["eov", "veritas-kafka", "veritas-tendermint", "bigchaindb", "bigchaindb-pv", "blockchaindb"]
Storage = Literal["redis", "sql"]
Distribution = Literal["uniform", "zipf", "latest"]
Wait = Literal["none", "network-any", "org-any", "org-all", "network-all"]
Route = Literal["gateway", "leader", "follower"]
Bench: TypeAlias = "Callable[[Load], Measurement]"

_FEW_KEYS = 1000


def bench(
    system: Annotated[System, Option(case_sensitive=False, help="What to measure.")] = "eov",
    workload: Annotated[
        str | None,
        Option(metavar="NAME", help="smallbank by default. Or such as ycsb-a, or your own MODULE:NAME."),
    ] = None,
    chaincodes: Chaincodes = None,
    invokes: Annotated[
        list[str] | None,
        Option("--invoke", metavar="CALL", help="A transaction to measure, as for `peer chaincode invoke -c`."),
    ] = None,
    queries: Annotated[list[str] | None, Option("--query", metavar="CALL", help="A query to measure.")] = None,
    setup: Annotated[
        list[str] | None,
        Option(metavar="CALL", help="A transaction to make first: for each key, if it has {key}."),
    ] = None,
    variant: NodesVariant = None,
    seconds: Annotated[float, Option(min=0.1, max=600, help="How long to measure.")] = 10,
    rate: Annotated[
        float,
        Option(min=0, max=20_000, help="Calls a second. 0: each client calls again at once."),
    ] = 100,
    clients: Annotated[int, Option(min=1, max=2048, help="The most calls under way.")] = 512,
    wait: Annotated[Wait, Option(case_sensitive=False, help="Whose commit a client waits for.")] = "org-any",
    submit_to: Annotated[Route, Option(case_sensitive=False, help="Or straight to an orderer.")] = "gateway",
    keys: Annotated[
        int | None,
        Option(min=2, max=1_000_000, help="In each contract: 10,000, or 1,000 in a hybrid or for {key}."),
    ] = None,
    record_size: Annotated[int | None, Option(min=1, max=131_072, help="A value's bytes.")] = None,
    distribution: Annotated[Distribution | None, Option(case_sensitive=False, help="Of the keys.")] = None,
    skew: Annotated[float | None, Option(min=0, max=3, help="Zipf's s: 0.99 by default.")] = None,
    contracts: Annotated[int | None, Option(min=1, max=64, help="Copies of the contract: 1 by default.")] = None,
    crossing: Annotated[float | None, Option(min=0, max=1, help="The share that calls two contracts.")] = None,
    seed: Annotated[int, Option(min=0, help="Picks the calls, and their times.")] = 0,
    folder: Annotated[
        Path | None, Option("--dir", metavar="DIR", help="Keep the network in this new folder.")
    ] = None,
    nodes: Annotated[int | None, Option(help="A hybrid's: 4 by default. For eov, it is --orgs.")] = None,
    shards: Annotated[int | None, Option(help="Of blockchaindb: 1 by default.")] = None,
    storage: Annotated[Storage | None, Option(case_sensitive=False, help="Of Veritas: redis by default.")] = None,
    orderers: Orderers = None,
    orgs: Orgs = None,
    peers: Peers = None,
    engines: Engines = None,
    policies: Policies = None,
    block_size: BlockSize = None,
    block_seconds: BlockSeconds = None,
    couchdb: CouchDb = None,
    couchdb_password_file: PasswordFile = None,
    store: StoreName = None,
    tuning: Tuning = None,
    test_network: Annotated[
        bool, Option("--test-network", help="Take the MSP ids of Fabric's test network.")
    ] = False,
    client_org: Annotated[
        str | None, Option(metavar="ORG", help="Make all calls as this organisation, and not as each in turn.")
    ] = None,
    json: Json = False,
) -> int:
    """Start a network on loopback, put a workload on it, and report rates and latencies."""
    from eovkit.bench.eov import require_working
    from eovkit.bench.load import SHOWN, WARM_UP, Load
    from eovkit.workloads.mixes import mix_named
    from eovkit.workloads.workload import KEYS, load_workload, workload_of

    if skew is not None and distribution is None:
        distribution = "zipf"
    if skew is not None and distribution == "uniform":
        raise InputError("a uniform --distribution has no --skew")
    changes: dict[str, object] = {
        "keys": keys,
        "value_bytes": record_size,
        "distribution": distribution,
        "skew": skew,
        "contracts": contracts,
        "crossing": crossing,
    }
    options: dict[str, object] = {
        "orderers": orderers,
        "orgs": orgs,
        "peers": peers,
        "engines": engines,
        "policies": policies,
        "couchdb": couchdb,
        "couchdb_password_file": couchdb_password_file,
        "tuning": tuning,
        "variant": variant,
        "store": store,
        "test_network": test_network or None,
        "client_org": client_org,
        "submit_to": None if submit_to == "gateway" else submit_to,
        "nodes": nodes,
        "shards": shards,
        "storage": storage,
        "block_size": block_size,
        "block_seconds": block_seconds,
    }
    servers = by_name("--chaincode", map(chaincode, chaincodes or ()))
    texts = {"--setup": setup or [], "--invoke": invokes or [], "--query": queries or []}
    if any(texts.values()):
        if system != "eov" or workload:
            raise InputError(
                "--invoke, --query and --setup make a workload, so take no other, and run on --system eov"
            )
        run = of_eov(given(options), workload_of_calls(servers, texts, given(changes)), wait, folder)
    elif workload and ":" in workload:
        if system != "eov" or given(changes):
            raise InputError("a workload of your own picks its keys and calls itself, and runs on --system eov")
        own = load_workload(workload)
        if strays := servers.keys() - own.contracts.keys():
            raise InputError(f"--chaincode names {min(strays)}, and the workload has {', '.join(own.contracts)}")
        run = of_eov(given(options), replace(own, contracts={**own.contracts, **servers}), wait, folder)
    elif servers:
        raise InputError("say what to call of the --chaincode, with --invoke, --query or --workload MODULE:NAME")
    else:
        mix = replace(
            mix_named(workload or "smallbank"),
            **given(changes | {"keys": keys or (KEYS if system == "eov" else _FEW_KEYS)}),
        )
        if mix.operation == "bank" and record_size:
            raise InputError("Smallbank's accounts have no --record-size")
        if system == "eov":
            run = of_eov(given(options), workload_of(mix), wait, folder)
        else:
            run = of_hybrid(system, given(options), mix, wait, folder)
    note(f"Starting a network, loading its keys, and then calling for {WARM_UP:g} + {seconds:g} s")
    measurement = run(Load(seconds, rate or None, clients, seed))
    if any(texts.values()):
        require_working(measurement)
    for refused in measurement.refused[:SHOWN]:
        note(str(refused))
    if not measurement.throughput:
        failures = ", ".join(f"{count} got {code}" for code, count in measurement.codes.items())
        raise ToolError(f"no call came through in {measurement.seconds:g} s. {failures}".strip())
    if json:
        print_json(measurement)
    else:
        tell_measurement(measurement)
    if measurement.unanswered:
        note(f"{measurement.unanswered:,} calls got no status, or no answer. The figures leave their outcome out.")
    elif not measurement.goodput:
        note("No call succeeded.")
    return TOOL_FAILED if measurement.unanswered or not measurement.goodput else AS_EXPECTED


def workload_of_calls(servers: dict[str, str], texts: dict[str, list[str]], changes: dict[str, Any]) -> Workload:
    from eovkit.workloads.mixes import Mix
    from eovkit.workloads.templates import template_from, uses_keys, workload_from

    setup, invokes, queries = ([template_from(name, one, servers) for one in some] for name, some in texts.items())
    if not (measured := invokes + queries):
        raise InputError("--setup only prepares. Say what to measure, with --invoke or --query")
    if servers and not any(template.contract in servers for template in measured):
        raise InputError(f"no --invoke or --query calls the chaincode {' or '.join(servers)}")
    drawn = ["keys", "distribution", "skew"] if uses_keys(measured) else ["keys"] * uses_keys(setup)
    if idle := changes.keys() - drawn:
        raise InputError(
            f"{flag(min(idle))} would change nothing in these calls. Only a {{key}} in them is drawn at random"
        )
    distribution = changes.get("distribution", Mix.distribution)
    return workload_from(
        servers, setup, measured, changes.get("keys", _FEW_KEYS), distribution, changes.get("skew", Mix.skew)
    )


def of_eov(options: dict[str, Any], workload: Workload, wait: Wait, folder: Path | None) -> Bench:
    from eovkit.bench.eov import bench_eov, modules_of
    from eovkit.network.plan import Plan

    refuse("eov", options.keys() & {"shards", "storage"})
    if "nodes" in options and options.setdefault("orgs", nodes := options.pop("nodes")) != nodes:
        raise InputError("--nodes is another name for --orgs here, and they differ")
    route, client_org = options.pop("submit_to", "gateway"), options.pop("client_org", None)
    for field, named in {"contracts": modules_of(workload), "chaincodes": workload.chaincodes}.items():
        options[field] = [f"{name}={value}" for name, value in named.items()]
    plan = plan_from(options | ({"ports": ["0"]} if "test_network" in options else {})) or Plan()
    if unused := plan.policies.keys() - {"", *workload.contracts}:
        raise InputError(f"--policy names {min(unused)}, and the workload calls {', '.join(workload.contracts)}")
    return partial(bench_eov, plan, workload, wait=wait, route=route, folder=folder, client_org=client_org)


def of_hybrid(system: str, options: dict[str, Any], workload: Mix, wait: Wait, folder: Path | None) -> Bench:
    from eovkit.hybrids.layout import Design
    from eovkit.hybrids.system import MAX_LOADED_BYTES, bench_hybrid

    refuse(system, options.keys() - {*Design.__struct_fields__})
    if wait not in ("org-any", "none"):
        raise InputError("a hybrid's client waits for its own node (--wait org-any), or for none")
    if workload.keys * workload.contracts * max(len(workload.value), 100) > MAX_LOADED_BYTES:
        raise InputError(f"a hybrid is loaded with at most {MAX_LOADED_BYTES // 10**6} MB. Give fewer --keys")
    design = settings_from(options | {"system": system}, Design)
    return partial(bench_hybrid, design, workload, wait=wait != "none", folder=folder)


def refuse(system: str, strangers: Collection[str]) -> None:
    if strangers:
        raise InputError(f"--system {system} has no {', '.join(sorted(map(flag, strangers)))}")


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def tell_measurement(measurement: Measurement) -> None:
    say(f"Offered     {measurement.offered:8.1f} a second ({measurement.shed:,} were shed)")
    say(f"Throughput  {measurement.throughput:8.1f} a second")
    say(f"Goodput     {measurement.goodput:8.1f} a second\n")
    for code, count in measurement.codes.items():
        say(f"{count:>8,}  {code}")
    say("\nLatency, ms " + "".join(f"{name:>8}" for name in measurement.latency["total"]))
    for phase, figures in measurement.latency.items():
        say(f"  {phase:<10}" + "".join(f"{figure:8.1f}" for figure in figures.values()))


def reproduce(
    studies: Annotated[
        list[str] | None,
        Argument(metavar="[STUDY]...", help="Studies or papers. By default, all but the long ones."),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where data, plots and claims go.")] = Path("eovkit-results"),
    size: Annotated[
        str, Option(metavar="tiny|default|large", help="The seeds, and each run's length.")
    ] = "default",
    seed: Annotated[int, Option(min=0, help="The first seed.")] = 0,
    listing: Annotated[bool, Option("--list", help="Only name the studies.")] = False,
    jobs: Annotated[int | None, Option(min=1, max=256, help="Simulations at once: one per core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Simulate on this Dask cluster.")] = None,
    json: Json = False,
) -> int:
    """Run the papers' experiments again, and put their values beside ours."""
    from eovkit.checking.check import cores
    from eovkit.suite.executors import workers_for

    try:
        from eovkit.studies.catalog import studies_named
        from eovkit.studies.plots import picture_of
        from eovkit.studies.results import StudyResult, counted, save_claims
        from eovkit.studies.running import Runner, seeds_of, size_named
    except ModuleNotFoundError as error:
        raise ToolError(
            f"this needs {error.name}. In eovkit's folder, run: pip install '.[experiments]'"
        ) from None

    chosen = studies_named(studies or [])
    if listing:
        return list_studies(chosen, json)
    size, started, results = size_named(size), time.monotonic(), list[StudyResult]()
    out.mkdir(parents=True, exist_ok=True)
    due = [study for study in chosen if studies or not study.on_request]
    done, total = (
        itertools.count(1),
        sum(len({*one.jobs.values()}) * len(seeds_of(one, size, seed)) for one in due),
    )
    with workers_for(jobs or cores(), scheduler) as workers, progress("Running") as update:
        runner = Runner(size, workers, seed, {}, lambda: update(min(next(done), total), total))
        for study in due:
            results.append(result := runner.run(study))
            if not result.skipped:
                result.save(out)
                (out / f"{study.name}.png").write_bytes(picture_of(result.plot()))
            if any(one.claims for one in results):
                save_claims(results, out)
            if not json:
                tell_result(study, result)
    findings = [finding for result in results for finding in result.claims]
    unavailable = [{"study": result.study, "why": result.skipped} for result in results if result.skipped]
    left = [one.name for one in chosen if one not in due]
    if not findings:
        raise ToolError(f"no study could run: {unavailable[0]['why']}")
    if json:
        long = [{"study": name, "why": f"it is long. Run: eovkit reproduce {name}"} for name in left]
        run = {"size": size, "seed": seed, "commit": results[0].commit, "machine": results[0].machine}
        print_json({**run, "claims": findings, "skipped": unavailable + long})
    note(
        f"{counted(findings)}. It took {time.monotonic() - started:.0f} s. Data, plots and claims.md are in {out}"
    )
    if size == "tiny":
        note("A tiny run shows only that a study runs, and decides no claim.")
    if left:
        note(f"These are long, and run only if you name them: {', '.join(left)}")
    # A claim that does not reproduce is a result. A study that cannot run, or a claim with no figure, is none.
    if unavailable:
        note(f"These could not run: {', '.join(skip['study'] for skip in unavailable)}")
    empty = [finding for finding in findings if finding.ours is None]
    for finding in empty:
        note(f"{finding.study} gave no figure for: {finding.claim}")
    return TOOL_FAILED if unavailable or empty else AS_EXPECTED


def list_studies(studies: Iterable[Study], json: bool) -> int:
    rows = [(study.name, study.paper, study.source, study.about) for study in studies]
    if json:
        print_json(
            {"studies": [dict(zip(("study", "paper", "source", "about"), row, strict=True)) for row in rows]}
        )
    else:
        for name, paper, source, about in rows:
            say(f"{name:<22}{paper:<14}{source:<11}{about}")
    return AS_EXPECTED


def tell_result(study: Study, result: StudyResult) -> None:
    from eovkit.studies.results import as_stated, number, remark, span

    say(f"{study.name} ({study.source}): {study.about}")
    if result.skipped:
        say(f"  skipped: {result.skipped}")
    for one in result.claims:
        paper = "" if one.paper is None else f"paper: {as_stated(one.paper)}"
        interval = f"({span(one.interval)})" if one.interval else ""
        say(f"  {one.outcome or '':<12}{number(one.ours):>7} {interval:<17} {paper:<16} {one.claim}")
        if result.size != "tiny" and remark(one):
            say(f"{'':<16}{remark(one)}")
    say()
