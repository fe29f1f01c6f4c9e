"""A chain of the protocol in the reference's own values, and what its validators make of it."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from eovkit.drivers.engines import Engine, validate
from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.ledger.channel import Codec
from eovkit.ledger.codes import Code
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Entry, Key, Position
from eovkit.ledger.symbolic import BAD, CONFIG, GOOD, SymbolicCodec
from eovkit.ledger.transaction import Block, Defect, Layer, RangeRead, Read, Signature, Transaction
from eovkit.ledger.verdict import BlockOutcome
from eovkit.storage.state import MemoryStore
from eovkit.suite.chain.values import Chain, Judge, Ledger, Name, ReportedRow, Row, Scan, Tx

_WINDOWS, _WORKERS = (512, 512, 2, 3), 3


def to_key(name: Name) -> Key:
    return CONFIG_KEY if name == CONFIG else Key(name[0], "", name[1].encode())


def to_range(scan: Scan) -> RangeRead:
    results = tuple(Read(to_key((scan.namespace, one.key)), Position(*one.version)) for one in scan.results)
    return RangeRead(scan.namespace, scan.start.encode(), scan.end.encode(), scan.exhausted, results)


def to_transaction(tx: Tx) -> Transaction:
    """Reads are checked namespace by namespace, and in each the gets before the ranges."""
    gets = [Read(to_key(get.name), Position(*get.version) if get.version else None) for get in tx.reads]
    reads: list[Read | RangeRead] = [*gets, *map(to_range, tx.ranges)]
    return Transaction(
        tx_id=tx.id,
        contract=tx.contract,
        creator=Signature(b"client", b"", BAD if tx.flaw == "BAD_CREATOR_SIGNATURE" else GOOD),
        endorsements=tuple(Signature(name.encode(), b"", GOOD) for name in tx.endorsers),
        reads=tuple(sorted(reads, key=lambda read: read.namespace)),
        writes={to_key(put.name): (put.value or "").encode() for put in tx.writes},
        policies={to_key(one.name): one.policy.encode() for one in tx.policies},
        defect=Defect(Layer.RESPONSE, Code.BAD_RWSET, "it is malformed") if tx.flaw == "BAD_RWSET" else None,
    )


def to_entries(state: Iterable[Row]) -> dict[Key, Entry]:
    return {
        to_key(row.name): Entry(Position(*row.version), row.value.encode(), row.policy.encode()) for row in state
    }


def to_blocks(chain: Chain) -> list[Block]:
    return [
        Block(number, tuple(map(to_transaction, txs)))
        for number, txs in enumerate(chain.blocks, chain.first_block)
    ]


def rows_of(entries: Iterable[tuple[Key, Entry]]) -> tuple[ReportedRow, ...]:
    return tuple(
        ReportedRow(*name, entry.value.decode(), entry.version or (0, 0), entry.policy.decode())
        for key, entry in sorted(entries)
        for name in [CONFIG if key == CONFIG_KEY else (key.namespace, key.name.decode())]
    )


def as_judged(chain: Chain) -> Judge:
    """Where only reads count, the same chain with every contract defined and every transaction endorsed."""
    if isinstance(chain, Judge):
        return chain
    contracts = sorted({"cc", *(namespace for namespace, _ in chain.names())})
    added = [Row(*name, "Org1", (0, 0)) for name in [CONFIG, *((LIFECYCLE, name) for name in contracts)]]
    blocks = [tuple(replace(tx, contract="cc", endorsers=("Org1",)) for tx in block) for block in chain.blocks]
    return Judge((*added, *chain.state), chain.first_block, tuple(blocks), chain.seed)


def store_at(height: int, entries: dict[Key, Entry], ids: Iterable[str] = ()) -> MemoryStore:
    store = MemoryStore()
    store.commit(entries, dict.fromkeys(ids, Position(0, 0)))
    store.height = height
    return store


def commit_all(
    blocks: Sequence[Block], store: MemoryStore, codec: Codec, variant: Variant, engine: Engine, seed: int
) -> list[BlockOutcome]:
    window = _WINDOWS[seed % len(_WINDOWS)]
    return list(validate(blocks, store, codec, engine, variant, seed=seed, workers=_WORKERS, window=window))


def outcomes_of(
    chain: Chain, variant: Variant = REFERENCE, engine: Engine = "serial"
) -> tuple[list[BlockOutcome], MemoryStore]:
    judged = as_judged(chain)
    store = store_at(judged.first_block, to_entries(judged.state))
    return commit_all(to_blocks(judged), store, SymbolicCodec(), variant, engine, chain.seed), store


def ledger_of(chain: Chain, variant: Variant = REFERENCE, engine: Engine = "serial") -> Ledger:
    outcomes, store = outcomes_of(chain, variant, engine)
    added = () if isinstance(chain, Judge) else (CONFIG[0], LIFECYCLE)
    return Ledger(code_names(outcomes), rows_of(row for row in store.entries() if row[0].namespace not in added))


def code_names(outcomes: Iterable[BlockOutcome]) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(code.name for code in outcome.codes) for outcome in outcomes)


def is_open(outcomes: Iterable[BlockOutcome]) -> bool:
    """Whether Fabric might give other codes as well. No implementation is judged on such a chain."""
    verdicts = [verdict for outcome in outcomes for verdict in outcome.verdicts]
    return any(verdict.alternative or verdict.code is Code.NOT_VALIDATED for verdict in verdicts)
