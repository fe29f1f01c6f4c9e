"""`bench`."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from eovkit.bench.commits import Wait
from eovkit.bench.load import WARM_UP, Load, Measurement
from eovkit.bench.run import bench_eov
from eovkit.cli.flags import flag, settings_from
from eovkit.cli.network import plan_from
from eovkit.cli.output import AS_EXPECTED, TOOL_FAILED, note, print_json, say
from eovkit.hybrids.layout import Design
from eovkit.hybrids.system import MAX_LOADED_BYTES, bench_hybrid
from eovkit.ledger.errors import InputError, ToolError
from eovkit.network.plan import Plan
from eovkit.workloads.calls import MODULE, Workload, workload_named

Bench: TypeAlias = Callable[[Load], Measurement]


def refuse(system: str, strangers: Collection[str]) -> None:
    if strangers:
        raise InputError(f"--system {system} has no {', '.join(sorted(map(flag, strangers)))}")


def of_eov(options: dict[str, Any], workload: Workload, wait: Wait, folder: Path | None) -> Bench:
    refuse("eov", options.keys() & {"shards", "storage"})
    if "nodes" in options and options.setdefault("orgs", nodes := options.pop("nodes")) != nodes:
        raise InputError("--nodes is another name for --orgs here, and they differ")
    route = options.pop("submit_to", "gateway")
    plan = plan_from(options | {"contracts": [f"{name}={MODULE}" for name in workload.contract_names]}) or Plan()
    if unused := plan.policies.keys() - {"", *workload.contract_names}:
        raise InputError(
            f"--policy names {min(unused)}, and the workload calls {', '.join(workload.contract_names)}"
        )
    return partial(bench_eov, plan, workload, wait=wait, route=route, folder=folder)


def of_hybrid(system: str, options: dict[str, Any], workload: Workload, wait: Wait, folder: Path | None) -> Bench:
    refuse(system, options.keys() - {*Design.__struct_fields__})
    if wait not in ("org-any", "none"):
        raise InputError("a hybrid's client waits for its own node (--wait org-any), or for none")
    if workload.keys * workload.contracts * max(len(workload.value), 100) > MAX_LOADED_BYTES:
        raise InputError(f"a hybrid is loaded with at most {MAX_LOADED_BYTES // 10**6} MB. Give fewer --keys")
    design = settings_from(options | {"system": system}, Design)
    return partial(bench_hybrid, design, workload, wait=wait != "none", folder=folder)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def bench(
    as_json: bool,
    system: str,
    name: str,
    changes: dict[str, Any],
    load: dict[str, Any],
    wait: Wait,
    folder: Path | None,
    options: dict[str, Any],
) -> int:
    workload = replace(workload_named(name), **given(changes))
    if workload.operation == "bank" and changes["value_bytes"]:
        raise InputError("Smallbank's accounts have no --record-size")
    if changes["skew"] is not None and workload.distribution == "uniform":
        raise InputError("a uniform --distribution has no --skew")
    run = (of_eov if system == "eov" else partial(of_hybrid, system))(given(options), workload, wait, folder)
    note(f"Starting a network, loading its keys, and then calling for {WARM_UP:g} + {load['seconds']:g} s")
    measurement = run(Load(**load))
    if not measurement.throughput:
        failures = ", ".join(f"{count} got {code}" for code, count in measurement.codes.items())
        raise ToolError(f"no call came through in {measurement.seconds:g} s. {failures}".strip())
    if as_json:
        print_json(measurement)
    else:
        tell(measurement)
    if measurement.unanswered:
        note(f"{measurement.unanswered:,} calls got no status, or no answer. The figures leave their outcome out.")
    elif not measurement.goodput:
        note("No call succeeded.")
    return TOOL_FAILED if measurement.unanswered or not measurement.goodput else AS_EXPECTED


def tell(measurement: Measurement) -> None:
    say(f"Offered     {measurement.offered:8.1f} a second ({measurement.shed:,} were shed)")
    say(f"Throughput  {measurement.throughput:8.1f} a second")
    say(f"Goodput     {measurement.goodput:8.1f} a second\n")
    for code, count in measurement.codes.items():
        say(f"{count:>8,}  {code}")
    say("\nLatency, ms " + "".join(f"{name:>8}" for name in measurement.latency["total"]))
    for phase, figures in measurement.latency.items():
        say(f"  {phase:<10}" + "".join(f"{figure:8.1f}" for figure in figures.values()))
