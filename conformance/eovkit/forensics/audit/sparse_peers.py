"""Audits a ledger on an organisation of sparse peers, each with a database of its own."""

from collections import Counter
from collections.abc import Generator, Iterable
from functools import partial
from pathlib import Path

from eovkit.drivers.engines import LOOKAHEAD
from eovkit.drivers.sparse import SparseScheduler
from eovkit.forensics.audit.report import AuditReport, PeerReport
from eovkit.forensics.reading import Source
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import LIFECYCLE, StateStore
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome
from eovkit.sparse.deferral import Organisation
from eovkit.sparse.filters import SHARED, UNREADABLE, balanced, contracts_of
from eovkit.sparse.peer import SparsePeer
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.tables import LevelDbTable
from eovkit.wire.codec import FabricCodec
from eovkit.wire.envelopes import decode_block

DEFAULT_PEERS = 3
MAX_PEERS = 32


class SparseAudit:
    def __init__(self, source: Source, codec: FabricCodec, peers: int, seed: int, scratch: Path) -> None:
        if not 1 <= peers <= MAX_PEERS:
            raise InputError(f"an audit takes from 1 to {MAX_PEERS} sparse peers, not {peers}")
        directory = balanced(loads_in(source), peers)
        self.tables = {name: LevelDbTable(scratch / name, sync=False) for name in directory}
        disks = {name: SparseStore(table) for name, table in self.tables.items()}
        for name, disk in disks.items():
            disk.set_filter(directory[name])
        self.scheduler = SparseScheduler(Organisation(disks, partial(SparsePeer, codec=codec)), seed, LOOKAHEAD)

    def validate(
        self, blocks: Iterable[Block], total: StateStore | None, report: AuditReport
    ) -> Generator[BlockOutcome, None, None]:
        """The peers' shares go into the report once the last block is through."""
        count = 0
        for outcome in self.scheduler.run(blocks):
            count += len(outcome.verdicts)
            if total is not None:
                total.commit(outcome.updates, outcome.block.ids())
            yield outcome
        if count:
            report.peers = [self.describe(name, count) for name in self.tables]
            report.deferred_share = self.scheduler.deferred / count

    def describe(self, name: str, count: int) -> PeerReport:
        peer, work = self.scheduler.organisation.peers[name], self.scheduler.workloads[name]
        held = [namespace for namespace in peer.store.namespaces() if namespace not in SHARED]
        shares = work.transactions / count, work.deferred / max(work.transactions, 1)
        return PeerReport(name, str(peer.filter), held, work.transactions, work.deferred, *shares)

    def close(self) -> None:
        for table in self.tables.values():
            table.close()


def loads_in(source: Source) -> Counter[str]:
    """How many transactions name each contract. This reads the ledger once more."""
    blocks = (decode_block(raw, source.found.channel) for raw in source.blocks())
    named = (contracts_of(tx) - {LIFECYCLE, UNREADABLE} for block in blocks for tx in block.transactions)
    return Counter(contract for contracts in named for contract in contracts)
