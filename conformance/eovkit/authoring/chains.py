"""Vectors of `mvcc`, `ranges` and `endorsement`, decided by Rules.tla or by real Fabric."""

from collections.abc import Iterator
from random import Random
from typing import Any
from zlib import crc32

from msgspec.structs import astuple, replace

from eovkit.authoring.envelopes import SOURCE
from eovkit.authoring.recorded import Piece, scenarios
from eovkit.authoring.rules import rule_chains
from eovkit.authoring.serial import scan_of, spec_ledgers
from eovkit.authoring.sources import Sourced, modelled_chains
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.ledger.transaction import RangeRead, Read, Transaction
from eovkit.suite.chain.engine import is_open, outcomes_of, rows_of
from eovkit.suite.chain.values import Chain, Get, Judge, Ledger, Put, Row, Tx, Validate
from eovkit.suite.profiles import profile_named
from eovkit.suite.vectors import Vector

_RANDOM = {"mvcc": 80, "ranges": 100, "endorsement": 120}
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


def vectors() -> Iterator[Vector]:
    cases = [*rule_chains()]
    for sourced in modelled_chains():
        cases += [sourced, *(sourced._replace(chain=plain) for plain in reads_alone(sourced.chain))]
    for name, count in _RANDOM.items():
        chains = (profile_named(name).generate(Random(f"vector/{name}/{number}")) for number in range(count))
        own = (chain for chain in chains if profile_of(chain) == name)
        cases += [Sourced(f"random/{number:03}", "", "a random case", chain) for number, chain in enumerate(own)]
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


def recorded_vector(piece: Piece, scenario: Any) -> Iterator[Vector]:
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
    blocks = tuple(tuple(plain(tx, unflagged) for tx in step.block.transactions) for step in piece.steps)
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


def plain(tx: Transaction, unflagged: set[str]) -> Tx:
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
