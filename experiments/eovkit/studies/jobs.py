"""How a study gets one point: from the simulator, from a live network, or from the user's CouchDB.

A live network's nodes and its clients share this machine.
"""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from random import Random
from tempfile import TemporaryDirectory
from urllib.parse import quote

import urllib3
from msgspec import structs

from eovkit.bench.eov import bench_eov
from eovkit.bench.load import Load, Route, Wait
from eovkit.ledger.errors import ToolError
from eovkit.ledger.state import Entry, Key, Position
from eovkit.network.layout import couchdb_table
from eovkit.network.plan import Plan
from eovkit.node.settings import CouchDb
from eovkit.simulation.run import run
from eovkit.simulation.setup import Setup
from eovkit.storage.couchdb import CouchDbStore
from eovkit.studies.records import simulated_figures
from eovkit.studies.study import Claim, Figure, Job, Metrics, Paper, Point, Study, Unavailable
from eovkit.workloads.mixes import MIXES
from eovkit.workloads.workload import Workload

SECONDS, KEYS = 3, 2000
VARIABLE = "EOVKIT_COUCHDB"
_BLOCK_SIZE = 250
_SHARES = ("cpu", "fill", "deferred", "waited", "disagreeing")


def simulated(setup: Setup) -> Job:
    return Job(simulated_metrics, setup)


def simulated_study(
    name: str, paper: Paper, about: str, setups: dict[Point, Setup], figures: list[Figure], claims: list[Claim]
) -> Study:
    return Study(
        name, paper, about, "simulated", {at: simulated(one) for at, one in setups.items()}, figures, claims
    )


def simulated_metrics(setup: Setup, scale: float, seed: int) -> Metrics:
    """Times are in milliseconds, and shares in percent."""
    length = max(
        round(setup.transactions * scale), 6 * setup.block_size * setup.channels, 3 * (setup.clients or 0)
    )
    result = run(replace(setup, transactions=length, seed=seed))
    metrics: dict[str, object] = {
        "throughput": result.throughput,
        "goodput": result.goodput,
        "latency": 1000 * result.latency["total"],
        "endorse_latency": 1000 * result.latency["endorse"],
        **{
            name: value * (100 if name in _SHARES else 1)
            for name, value in simulated_figures(setup, result).items()
        },
    }
    if setup.nodes[0].upgrade:
        metrics["queue"] = [(time, queued) for time, queued, _ in result.timeline]
        metrics["invalid"] = [(time, 100 * share) for time, _, share in result.timeline]
    return metrics


@dataclass(frozen=True)
class Live:
    workload: str = "documents"
    clients: int = 24
    orderers: int = 1
    orgs: int = 1
    peers: int = 1
    block_size: int = 10
    wait: Wait = "org-any"
    route: Route = "gateway"
    couchdb: bool = False


def load_of(clients: int, scale: float, seed: int, rate: float | None = None) -> Load:
    return Load(max(SECONDS * scale, 1), rate, clients, seed)


def measured(live: Live) -> Job:
    return Job(live_metrics, live)


def live_metrics(live: Live, scale: float, seed: int) -> Metrics:
    plan = Plan(orderers=live.orderers, orgs=live.orgs, peers=live.peers, block_size=live.block_size)
    with ExitStack() as resources:
        if live.couchdb:
            url, prefix = resources.enter_context(scratch_prefix())
            plan = structs.replace(plan, couchdb=url, channels=(prefix,))
        load = load_of(live.clients, scale, seed)
        result = bench_eov(plan, Workload.named(live.workload, keys=KEYS), load, live.wait, live.route)
    latencies = {f"{phase}_latency": result.mean_latency(phase) for phase in ("endorse", "submit", "commit")}
    rates = {"throughput": result.throughput, "goodput": result.goodput}
    return result.figures({**rates, "latency": result.mean_latency(), **latencies})


def password_of(server: dict[str, str]) -> str:
    return CouchDb(server["url"], password=server["password"]).find_password()


@contextmanager
def scratch_prefix() -> Iterator[tuple[str, str]]:
    """The server's URL, and a new name. The databases whose names start with it are deleted afterwards."""
    if not (url := os.environ.get(VARIABLE)):
        raise Unavailable(f"it needs a CouchDB. Set {VARIABLE} to its URL, with an admin's user and password")
    server, prefix = couchdb_table(url), f"eovkit-{secrets.token_hex(8)}"
    headers = urllib3.make_headers(basic_auth=f"{server['user']}:{password_of(server)}")

    def ask(method: str, path: str) -> urllib3.BaseHTTPResponse:
        try:
            reply = urllib3.request(method, f"{server['url'].rstrip('/')}/{path}", headers=headers, timeout=30)
        except urllib3.exceptions.HTTPError as error:
            raise ToolError(f"{VARIABLE}: cannot reach {server['url']}: {error}") from None
        if reply.status >= 300:
            raise ToolError(f"{VARIABLE}: {server['url']} answers {reply.status} to {method} /{path}")
        return reply

    ask("GET", "_all_dbs?limit=1")
    try:
        yield url, prefix
    finally:
        for name in ask("GET", "_all_dbs").json():
            if name.startswith(prefix):
                ask("DELETE", quote(name, safe=""))


def write_documents(argument: tuple[str, int], scale: float, seed: int) -> Metrics:
    """Blocks of new documents, straight into the store. The first half only fills the B-tree."""
    (order, bulk_size), random, value = argument, Random(seed), MIXES["documents"].value.encode()
    blocks, times = 2 * max(round(4 * scale), 1), []
    with scratch_prefix() as (url, database), TemporaryDirectory() as folder:
        server = couchdb_table(url)
        user, password = server["user"], password_of(server)
        with CouchDbStore(
            server["url"], database, folder, user=user, password=password, bulk_size=bulk_size
        ) as store:
            for block in range(blocks):
                updates = {}
                for slot in range(_BLOCK_SIZE):
                    number = random.getrandbits(64) if order == "random" else block * _BLOCK_SIZE + slot
                    updates[Key("documents", "", b"%020d" % number)] = Entry(Position(block, slot), value)
                started = time.perf_counter()
                store.commit(updates, {})
                times.append(time.perf_counter() - started)
    return {"block_write": 1000 * sum(times[blocks // 2 :]) / (blocks // 2)}
