"""The flags of the commands that measure and simulate."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from eovkit.cli.live import (
    BlockSeconds,
    BlockSize,
    CouchDb,
    Engines,
    Json,
    Orderers,
    Orgs,
    PasswordFile,
    Peers,
    Policies,
    Tuning,
)
from eovkit.cli.output import run

commands = typer.Typer()


class System(StrEnum):
    eov = "eov"
    veritas_kafka = "veritas-kafka"
    veritas_tendermint = "veritas-tendermint"
    bigchaindb = "bigchaindb"
    bigchaindb_pv = "bigchaindb-pv"
    blockchaindb = "blockchaindb"


class Storage(StrEnum):
    redis = "redis"
    sql = "sql"


class Distribution(StrEnum):
    uniform = "uniform"
    zipf = "zipf"
    latest = "latest"


class Wait(StrEnum):
    none = "none"
    network_any = "network-any"
    org_any = "org-any"
    org_all = "org-all"
    network_all = "network-all"


class Route(StrEnum):
    gateway = "gateway"
    leader = "leader"
    follower = "follower"


@commands.command()
def bench(
    system: Annotated[System, Option(case_sensitive=False, help="What to measure.")] = System.eov,
    workload: Annotated[str, Option(metavar="NAME", help="Such as ycsb-a, write-3 or documents.")] = "smallbank",
    seconds: Annotated[float, Option(min=0.1, max=600, help="How long to measure.")] = 10,
    rate: Annotated[
        float,
        Option(min=0, max=20_000, help="Calls a second. 0: each client calls again at once."),
    ] = 100,
    clients: Annotated[int, Option(min=1, max=2048, help="The most calls under way.")] = 512,
    wait: Annotated[Wait, Option(case_sensitive=False, help="Whose commit a client waits for.")] = Wait.org_any,
    submit_to: Annotated[Route, Option(case_sensitive=False, help="Or straight to an orderer.")] = Route.gateway,
    keys: Annotated[
        int | None, Option(min=2, max=1_000_000, help="In each contract: 10,000, or 1,000 in a hybrid.")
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
    tuning: Tuning = None,
    json: Json = False,
) -> None:
    """Start a network on loopback, put a workload on it, and report rates and latencies."""
    if skew is not None and distribution is None:
        distribution = Distribution.zipf
    changes = {
        "keys": keys or (10_000 if system == System.eov else 1000),
        "value_bytes": record_size,
        "distribution": distribution,
        "skew": skew,
        "contracts": contracts,
        "crossing": crossing,
    }
    load = {"seconds": seconds, "rate": rate or None, "clients": clients, "seed": seed}
    options = {
        "orderers": orderers,
        "orgs": orgs,
        "peers": peers,
        "engines": [*map(str, engines or ())] or None,
        "policies": policies,
        "couchdb": couchdb,
        "couchdb_password_file": couchdb_password_file,
        "tuning": tuning,
        "submit_to": None if submit_to == Route.gateway else submit_to.value,
        "nodes": nodes,
        "shards": shards,
        "storage": storage and storage.value,
        "block_size": block_size,
        "block_seconds": block_seconds,
    }
    run("bench", "bench", json, system.value, workload, changes, load, wait.value, folder, options)


@commands.command()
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
) -> None:
    """Run the papers' experiments again, and put their values beside ours."""
    if listing:
        run("reproduce", "list_studies", json, studies or [])
    run("reproduce", "reproduce", json, studies or [], out, size, seed, jobs, scheduler)
