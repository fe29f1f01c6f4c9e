"""The commands of the conformance suite."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from eovkit.cli.live import Json
from eovkit.cli.output import run

commands = typer.Typer()

Junit = Annotated[Path | None, Option(metavar="FILE", help="Also write the results as JUnit XML.")]


class FullEngine(StrEnum):
    serial = "serial"
    pipelined = "pipelined"


@commands.command()
def conform(
    vectors: Annotated[
        list[Path] | None,
        Argument(metavar="[VECTORS]...", help="Run these files or folders, and not the shipped vectors."),
    ] = None,
    adapter: Annotated[str | None, Option(metavar="CMD", help="The command that starts the adapter.")] = None,
    faults: Annotated[bool, Option("--faults", help="Score the suite itself, on wrong implementations.")] = False,
    profile: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this profile. May be repeated.")
    ] = None,
    cases: Annotated[
        int | None, Option(min=0, max=1_000_000, help="Random cases per profile: 200, or none with VECTORS.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Picks the random cases.")] = 0,
    known: Annotated[Path | None, Option(metavar="FILE", help="The implementation's known differences.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where shrunk failures are saved.")] = Path("eovkit-failures"),
    timeout: Annotated[float, Option(min=0.01, max=3600, help="Seconds to wait for a reply.")] = 10,
    jobs: Annotated[int | None, Option(min=1, max=256, help="Adapters to run at once: one per core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    junit: Junit = None,
    json: Json = False,
) -> None:
    """Test another implementation through its adapter: vectors, then random cases."""
    if faults == (adapter is not None):
        raise typer.BadParameter("give either --adapter CMD or --faults. To try it: --adapter 'eovkit adapter'")
    if faults and (vectors or known):
        raise typer.BadParameter("--faults runs the shipped vectors, and knows no differences")
    jobs = jobs or min(os.cpu_count() or 1, 16)
    if faults:
        run("faults", "score", json, junit, profile or [], cases, seed, jobs, scheduler)
    what = {"profiles": profile or [], "vectors": vectors or [], "cases": cases, "seed": seed, "known": known}
    how = {"out": out, "timeout": timeout, "jobs": jobs, "scheduler": scheduler}
    run("conform", "run_suite", json, adapter, junit, what | how)


@commands.command("adapter")
def serve_adapter(
    engine: Annotated[
        FullEngine | None,
        Option(case_sensitive=False, help="The validator: serial, or the one that the variant changes."),
    ] = None,
    fault: Annotated[str | None, Option(metavar="NAME", help="Be this seeded wrong implementation.")] = None,
    variant: Annotated[
        str | None, Option(metavar="NAME", help="Be this variant, or your own MODULE:NAME.")
    ] = None,
) -> None:
    """Serve the reference as an adapter, on standard input and output."""
    run("faults", "serve_adapter", False, engine and engine.value, fault, variant)
