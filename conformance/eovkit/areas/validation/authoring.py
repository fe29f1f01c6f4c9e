"""Vectors of `mvcc`, `ranges` and `endorsement`, decided by Rules.tla or by real Fabric."""

from collections.abc import Iterator, Sequence
from functools import cache
from random import Random
from typing import Any
from zlib import crc32

from msgspec.structs import astuple, replace

from eovkit.areas.validation.authoring_envelopes import SOURCE, LedgerPiece, scenarios
from eovkit.areas.validation.authoring_rules import SourcedChain, rule_chains
from eovkit.areas.validation.chains import (
    Chain,
    Found,
    Get,
    Judge,
    Ledger,
    Name,
    Put,
    ReportedRow,
    Row,
    Scan,
    SetPolicy,
    Tx,
    Validate,
    as_judged,
    is_open,
    outcomes_of,
    rows_of,
)
from eovkit.areas.validation.profile_chains import ENDORSEMENT, MVCC, RANGES
from eovkit.areas.validation.replay import NO_VERSION, PRIVATE, to_read
from eovkit.checking.files import TRACES
from eovkit.checking.itf import Trace, read_trace
from eovkit.checking.models import HOLDS, load_models
from eovkit.checking.traces import walks_of
from eovkit.checking.values import Value
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.ledger.transaction import RangeRead, Read, Transaction
from eovkit.suite.adapter import Version
from eovkit.suite.authoring import evaluate
from eovkit.suite.profile import VECTORS
from eovkit.suite.vectors import Vector, read_vectors

_TABLES = {
    "pipeline-table-1": ("table-1", "The worked example of pipelined validation, with its range's end included."),
    "commit-table-3": ("table-3", "The worked example of distributed commit, over three contracts."),
    "published-table-6": ("table-6", "The worked example of a snapshot."),
}
PAPER = "Thakkar and Natarajan, Scaling Hyperledger Fabric Using Pipelined Execution and Sparse Peers"
_WALKS = VECTORS / "endorsement" / "walks.json"

_RANDOM = [(MVCC, 80), (RANGES, 100), (ENDORSEMENT, 120)]
_OF_READS = {"VALID", "MVCC_READ_CONFLICT", "PHANTOM_READ_CONFLICT"}
_FAILURES = {
    "MVCC_READ_CONFLICT": "a get fails if its key has changed",
    "PHANTOM_READ_CONFLICT": "a range fails if it would find other keys or versions",
    "ENDORSEMENT_POLICY_FAILURE": "each policy that applies must be met",
    "DUPLICATE_TXID": "an id may be used once",
    "INVALID_CHAINCODE": "a contract needs a definition",
    "BAD_CREATOR_SIGNATURE": "the creator's signature must verify",
    "BAD_RWSET": "the body must parse",
}


def chain_vectors() -> Iterator[Vector]:
    cases = [*rule_chains()]
    for sourced in modelled_chains():
        cases += [sourced, *(sourced._replace(chain=plain) for plain in reads_alone(sourced.chain))]
    for drawn, count in _RANDOM:
        chains = (drawn.plain(Random(f"vector/{drawn.name}/{number}")) for number in range(count))
        own = (chain for chain in chains if profile_of(chain) == drawn.name)
        cases += [
            SourcedChain(f"random/{number:03}", "", "a random case", chain) for number, chain in enumerate(own)
        ]
    cases = [case for case in cases if not is_open(outcomes_of(case.chain)[0])]
    for case, ledger in zip(cases, spec_ledgers([case.chain for case in cases]), strict=True):
        profile, given = profile_of(case.chain), replace(case.chain, seed=crc32(case.name.encode()) % 2**16)
        yield Vector(
            profile, f"{profile}/{case.name}", case.rule or rule_in(ledger), case.source, "spec", given, ledger
        )
    for piece, scenario in scenarios():
        yield from recorded_vector(piece, scenario)


def profile_of(chain: Chain) -> str:
    if isinstance(chain, Judge):
        return "endorsement"
    return "ranges" if any(tx.ranges for _, tx in chain.transactions()) else "mvcc"


def rule_in(ledger: Ledger) -> str:
    met = [rule for code, rule in _FAILURES.items() if any(code in block for block in ledger.codes)]
    return f"Valid writes apply in order{''.join(f'; {rule}' for rule in met)}."


def reads_alone(chain: Chain) -> list[Validate]:
    """The chain for those who check only reads, if it is about nothing else."""
    txs, shared = [tx for _, tx in chain.transactions()], (CONFIG[0], LIFECYCLE)
    if len({tx.id for tx in txs}) < len(txs) or any(
        tx.policies or tx.flaw or "Org1" not in tx.endorsers for tx in txs
    ):
        return []
    if any(put.namespace in shared for tx in txs for put in tx.writes):
        return []
    blocks = [
        tuple(
            Tx(tx.id, tuple(get for get in tx.reads if get.namespace not in shared), tx.ranges, tx.writes)
            for tx in block
        )
        for block in chain.blocks
    ]
    return [Validate(tuple(row for row in chain.state if row.namespace not in shared), 1, tuple(blocks), 0)]


def recorded_vector(piece: LedgerPiece, scenario: Any) -> Iterator[Vector]:
    """A scenario without its envelopes, if only reads of public keys decide it and its ranges are listed."""
    txs = [tx for step in piece.steps for tx in step.block.transactions]
    codes = tuple(step.codes for step in piece.steps)
    if not all(map(is_plain, txs)) or not _OF_READS.issuperset(code for block in codes for code in block):
        return
    operations = [op for tx in scenario["txs"] for op in tx.get("ops", ())]
    unflagged = {op["k"] for op in operations if op["op"] == "put" and not op.get("v")}
    before, after = (
        rows_of(row for row in piece.entries(step) if row[0].namespace not in (CONFIG[0], LIFECYCLE))
        for step in (piece.before[-1], piece.steps[-1])
    )
    blocks = tuple(
        tuple(without_envelope(tx, unflagged) for tx in step.block.transactions) for step in piece.steps
    )
    given = Validate(tuple(Row(*astuple(row)) for row in before), len(piece.before), blocks, 0)
    profile = profile_of(given)
    yield Vector(
        profile, f"{profile}/scripted/{piece.name}", piece.rule, SOURCE, "fabric", given, Ledger(codes, after)
    )


def is_plain(tx: Transaction) -> bool:
    keys = [*tx.writes, *(read.key for read in tx.reads if isinstance(read, Read))]
    listed = all(isinstance(read.results, tuple) for read in tx.reads if isinstance(read, RangeRead))
    values = b"".join(tx.writes.values())
    small = values.isascii() and len(values) < 1000
    return (
        listed
        and small
        and tx.contract not in ("", LIFECYCLE)
        and not tx.policies
        and not any(key.collection for key in keys)
    )


def without_envelope(tx: Transaction, unflagged: set[str]) -> Tx:
    gets = [read for read in tx.reads if isinstance(read, Read) and read.namespace != LIFECYCLE]
    return Tx(
        tx.tx_id[:8],
        tuple(Get(get.namespace, get.key.name.decode(), get.version) for get in gets),
        tuple(scan_of(read) for read in tx.reads if isinstance(read, RangeRead)),
        tuple(
            Put(
                key.namespace,
                key.name.decode(),
                value.decode() if value or key.name.decode() in unflagged else None,
            )
            for key, value in tx.writes.items()
        ),
    )


@cache
def modelled_chains() -> list[SourcedChain]:
    """The chains that the models reach: the findings, the paper's tables, and TLC's random walks."""
    return list(_modelled_chains())


def _modelled_chains() -> Iterator[SourcedChain]:
    for model in load_models():
        if model.name in _TABLES:
            name, rule = _TABLES[model.name]
            yield SourcedChain(f"paper/{name}", rule, PAPER, chain_in(next(walks_of(model, 0, 1))))
        elif model.expected != HOLDS and not model.deep and model.area in ("validation", "pipeline", "commit"):
            chain = chain_in(read_trace(TRACES / "itf" / f"{model.name}.itf.json"))
            rule = f"The serial result stands, on the chain where a wrong rule fails: {model.about}."
            # These profiles have no collections, so an adapter would take a private key for a public one.
            if not any(PRIVATE in key for _, key in chain.names()):
                source = f"the counterexample of the model {model.name}"
                yield SourcedChain(f"findings/{model.name}", rule, source, chain)
    # TLC's random choices change with any edit of the specs, but users list vectors by name. So the walks'
    # chains stay as they were drawn, and only their results are decided again.
    for walk in read_vectors(_WALKS):
        yield SourcedChain(walk.name.partition("/")[2], "", walk.source, walk.given)


def spec_ledgers(chains: Sequence[Chain]) -> list[Ledger]:
    """The codes and the final state that SerialLedger gives each chain."""
    judged = [as_judged(chain) for chain in chains]
    namespaces = {namespace for chain in judged for namespace, _ in chain.names()}
    namespaces |= {tx.contract for chain in judged for _, tx in chain.transactions()}
    cases = [in_spec_terms(chain) for chain in judged]
    answers = evaluate(
        "Rules", "SerialLedger(case.genesis, case.chain)", cases, {"Namespaces": sorted(namespaces)}
    )
    ledgers = []
    for chain, whole, answer in zip(chains, judged, answers, strict=True):
        names, own = {spec_key(name): name for name in whole.names()}, chain.names()
        entries = sorted((names[key], entry) for key, entry in dict(answer["state"]).items())
        rows = [ReportedRow(*name, e["value"], e["version"], e["policy"]) for name, e in entries if name in own]
        ledgers.append(Ledger(answer["codes"], tuple(rows)))
    return ledgers


def spec_key(name: Name) -> Name:
    """TLC reads only ASCII, and the specs never compare two keys but for equality."""
    return name[0], name[1].encode("unicode_escape").decode().replace("\\", "%")


def in_spec_terms(chain: Chain) -> Value:
    if chain.first_block != 1:
        raise ValueError("the specs number blocks from 1")
    genesis = {spec_key(r.name): {"version": r.version, "value": r.value, "policy": r.policy} for r in chain.state}
    return {"genesis": genesis, "chain": spec_blocks(chain.blocks, chain.names())}


def spec_blocks(blocks: Sequence[Sequence[Tx]], names: set[Name]) -> Value:
    """A spec's range lists every key that it covers, of all that the chain mentions."""

    def spec_reads(tx: Tx) -> Value:
        reads = [(get.namespace, "get", {get.name: get.version}) for get in tx.reads]
        for scan in tx.ranges:
            seen: dict[Name, Version | None] = dict.fromkeys(filter(scan.covers, names))
            reads.append(
                (scan.namespace, "range", seen | {(scan.namespace, f.key): f.version for f in scan.results})
            )
        return [
            {"kind": kind, "seen": {spec_key(name): version or NO_VERSION for name, version in seen.items()}}
            for _, kind, seen in sorted(reads, key=lambda read: read[0])
        ]

    ids = sorted({tx.id for block in blocks for tx in block})
    return [
        [
            {
                "id": ids.index(tx.id),
                "contract": tx.contract,
                "endorsers": set(tx.endorsers),
                "flaw": tx.flaw,
                "reads": spec_reads(tx),
                "writes": {spec_key(put.name): put.value or "" for put in tx.writes},
                "policies": {spec_key(one.name): one.policy for one in tx.policies},
            }
            for tx in block
        ]
        for block in blocks
    ]


def chain_in(trace: Trace) -> Judge:
    """The genesis and the blocks that a trace ends with."""
    last = trace.states[-1]
    rows = [
        Row(key[0], key[1], e["value"], tuple(e["version"]), e["policy"])
        for key, e in sorted(last["genesis"].items())
    ]
    return Judge(tuple(rows), 1, tuple(tuple(map(transaction_of, block)) for block in last["chain"]), 0)


def transaction_of(tx: Value) -> Tx:
    gets, scans = [], []
    for read in map(to_read, tx["reads"]):
        if isinstance(read, RangeRead):
            scans.append(scan_of(read))
        else:
            gets.append(Get(read.key.namespace, read.key.name.decode(), read.version))
    return Tx(
        f"t{tx['id']}",
        tuple(gets),
        tuple(scans),
        tuple(Put(key[0], key[1], value or None) for key, value in sorted(dict(tx["writes"]).items())),
        tx["contract"],
        tuple(sorted(tx["endorsers"])),
        tuple(SetPolicy(key[0], key[1], policy) for key, policy in sorted(dict(tx["policies"]).items())),
        tx["flaw"],
    )


def scan_of(read: RangeRead) -> Scan:
    assert isinstance(read.results, tuple)
    found = [Found(one.key.name.decode(), one.version) for one in read.results if one.version]
    return Scan(read.namespace, read.start.decode(), read.end.decode(), read.exhausted, tuple(found))
