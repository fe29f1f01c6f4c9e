"""Two things that the tuning paper proposes and does not build: state in PostgreSQL, and threshold endorsement."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any, cast

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from eovkit.drivers.user_code import load_store, open_postgres
from eovkit.ledger.errors import EovkitError, InputError
from eovkit.ledger.state import StateStore
from eovkit.simulation.costs import Costs
from eovkit.simulation.setup import Node
from eovkit.studies import threshold
from eovkit.studies.jobs import KEYS, Timed
from eovkit.studies.runs import bench, simulate
from eovkit.studies.servers import KEPT
from eovkit.studies.study import THROUGHPUT, Claim, Figure, Job, Jobs, Metrics, Study, Unavailable, ratio, value
from eovkit.suite.pki import Org
from eovkit.workloads.workload import Workload

# Section 11.1


class WithoutSnapshots:
    """Opens a store in PostgreSQL whose endorsers wait for a commit, as they do on the other two."""

    def __call__(self, folder: Path) -> StateStore:
        vars(store := open_postgres(folder))["snapshot"] = None
        return store

    def discard(self, root: Path) -> None:
        cast(Any, load_store("postgres")).discard(root)


WITHOUT_SNAPSHOTS = WithoutSnapshots()

_STORES = {
    "LevelDB": None,
    "CouchDB": "couchdb",
    "PostgreSQL": "postgres",
    "PostgreSQL, no snapshots": f"{__name__}:WITHOUT_SNAPSHOTS",
}
_LEVELDB, _COUCHDB, _POSTGRES, _LOCKING = (("ours", name) for name in _STORES)


@dataclass(frozen=True)
class Stored(Timed):
    database: str
    block_size: int = 50


def on_database(stored: Stored, scale: float, seed: int) -> Metrics:
    try:
        load_store("postgres")
    except EovkitError as error:
        raise Unavailable(str(error)) from None
    record = bench(
        Workload.named("documents", keys=KEYS),
        store=_STORES[stored.database],
        orderers=1,
        orgs=1,
        block_size=stored.block_size,
        clients=stored.clients,
        seconds=stored.load(scale, seed).seconds,
        seed=seed,
    )
    return {name: record[name] for name in ("throughput", "goodput", "latency", "endorse_latency")}


STATE_DATABASES = Study(
    "state-databases",
    "proposals",
    "A peer's state in LevelDB, in CouchDB, and in PostgreSQL with snapshots and without",
    "measured",
    lambda: {("ours", name): Job(on_database, Stored(name, seconds=3, clients=100)) for name in _STORES},
    [
        Figure(
            "Table 10 and section 11.1",
            "throughput",
            "Throughput over CouchDB's",
            paper={_LEVELDB: 1189 / 890},
            over=lambda at: _COUCHDB,
        ),
        Figure("Here", "endorse_latency", "Endorsement, ms"),
    ],
    [
        Claim("Throughput, LevelDB over CouchDB", 1189 / 890, ratio(_LEVELDB, _COUCHDB)),
        Claim("Throughput, from CouchDB to PostgreSQL", "rises", ratio(_POSTGRES, _COUCHDB)),
        Claim("Throughput on PostgreSQL, from no snapshots to snapshots", "rises", ratio(_POSTGRES, _LOCKING)),
        Claim(
            "Endorsement latency there, with snapshots over without",
            None,
            ratio(_POSTGRES, _LOCKING, "endorse_latency"),
        ),
        Claim("Throughput, PostgreSQL over LevelDB", None, ratio(_POSTGRES, _LEVELDB)),
    ],
    rounds=8,
    on_request=True,
)


# Section 11.3

ECDSA, SINGLY, TOGETHER = _SCHEMES = "ECDSA", "threshold", "threshold, a block at once"
_BLOCK, _RESPONSE_BYTES, _MOST_ENDORSERS = 100, 1000, 64


def seconds_each(action: Callable[[Any], object], items: Sequence[Any]) -> float:
    started = time.process_time()
    for item in items:
        action(item)
    return (time.process_time() - started) / len(items)


def time_signatures(needed: int, seed: int) -> dict[str, dict[str, float]]:
    """For each scheme: a transaction's bytes, its seconds of checking, and an endorser's seconds of signing."""
    random, algorithm = Random(seed), ec.ECDSA(hashes.SHA256())
    messages = [random.randbytes(_RESPONSE_BYTES) for _ in range(_BLOCK)]

    peer = Org("Org1").enrol("peer")
    public, plain = (
        cast(ec.EllipticCurvePublicKey, peer.key.public_key()),
        [(one, peer.sign(one)) for one in messages],
    )
    key, shares = threshold.deal(needed, needed + 1, random)
    parts = [{number: threshold.sign(shares[number], one) for number in range(1, needed + 1)} for one in messages]
    combined = [*zip(messages, map(threshold.combine, parts), strict=True)]
    if not threshold.verify_together(key, combined, random):
        raise AssertionError("the combined signatures are wrong")
    shared = {
        "bytes": len(combined[0][1]),
        "sign": seconds_each(lambda one: threshold.sign(shares[1], one), messages),
        "combine": seconds_each(threshold.combine, parts),
    }
    return {
        ECDSA: {
            "bytes": needed * (len(peer.serialized) + len(plain[0][1])),
            "sign": seconds_each(peer.sign, messages),
            "combine": 0,
            "check": seconds_each(lambda one: public.verify(one[1], one[0], algorithm), plain * needed) * needed,
        },
        SINGLY: shared | {"check": seconds_each(lambda one: threshold.verify(key, *one), combined)},
        TOGETHER: shared
        | {
            "check": seconds_each(lambda block: threshold.verify_together(key, block, random), [combined]) / _BLOCK
        },
    }


def under_scheme(argument: tuple[str, int, int], scale: float, seed: int) -> Metrics:
    """The simulator's costs are another machine's. So it gets ours in units of one ECDSA check."""
    (scheme, needed, vcpus), costs = argument, Costs()
    timed = KEPT.get((needed, seed), lambda: nullcontext(time_signatures(needed, seed)))
    own, speed = timed[scheme], costs.signature * needed / timed[ECDSA]["check"]
    costs = replace(
        costs,
        signature=own["check"] * speed / needed,
        endorse=costs.endorse + (own["sign"] - timed[ECDSA]["sign"]) * speed,
        endorsement_bytes=costs.endorsement_bytes if scheme == ECDSA else round(own["bytes"] / needed),
    )
    nodes = [Node(vcpus, copies=4 * needed)]
    record = simulate(
        costs=costs, nodes=nodes, endorsements=needed, block_seconds=1, transactions=round(2400 * scale), seed=seed
    )
    return {
        "bytes": own["bytes"],
        **{name: 1000 * own[name] for name in ("check", "sign", "combine")},
        "throughput": record["throughput"],
    }


def schemes(endorsements: Sequence[int] = (1, 3, 8, 16), vcpus: int = 16) -> Jobs:
    if max(endorsements) > _MOST_ENDORSERS:
        raise InputError(f"`endorsements` are at most {_MOST_ENDORSERS}")
    return {
        (scheme, needed): Job(under_scheme, (scheme, needed, vcpus))
        for scheme in _SCHEMES
        for needed in endorsements
    }


THRESHOLD = Study(
    "threshold",
    "proposals",
    "One combined BLS signature against k ECDSA endorsements. The throughput is simulated from the times",
    "measured",
    schemes,
    [
        Figure(
            "Section 11.3: size",
            "bytes",
            "A transaction's endorsements, bytes",
            "k",
            series=(ECDSA, SINGLY),
            log=True,
        ),
        Figure("Section 11.3: validation", "check", "Checking them, ms", "k", log=True),
        Figure("In the simulator", "throughput", THROUGHPUT, "k"),
    ],
    [
        Claim("Bytes, from 3 endorsements to one signature", "falls", ratio((SINGLY, 3), (ECDSA, 3), "bytes")),
        Claim("The time to check them, likewise", "falls", ratio((SINGLY, 3), (ECDSA, 3), "check")),
        Claim("That time with a block at once, over ECDSA's", None, ratio((TOGETHER, 3), (ECDSA, 3), "check")),
        Claim("The same for 16 endorsements", None, ratio((TOGETHER, 16), (ECDSA, 16), "check")),
        Claim("Combining 3 parts, at the client, ms", None, value((SINGLY, 3), "combine")),
        *(
            Claim(f"Simulated throughput over ECDSA's, k = {k}: {scheme}", None, ratio((scheme, k), (ECDSA, k)))
            for scheme in (SINGLY, TOGETHER)
            for k in (3, 16)
        ),
    ],
    on_request=True,
)
