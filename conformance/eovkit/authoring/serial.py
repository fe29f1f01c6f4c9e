"""Chains in the specs' terms and back, and their serial meaning by Rules.tla."""

from collections.abc import Sequence

from eovkit.areas.validation.replay import NO_VERSION, to_read
from eovkit.authoring.oracle import evaluate
from eovkit.checking.itf import Trace
from eovkit.checking.values import Value
from eovkit.ledger.transaction import RangeRead
from eovkit.suite.chain.engine import as_judged
from eovkit.suite.chain.values import (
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
)
from eovkit.suite.protocol import Version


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
