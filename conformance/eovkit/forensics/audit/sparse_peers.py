"""Sets up the sparse peers of an audit, each with a database of its own, and reports their shares of the work."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from eovkit.drivers.sparse import SparsePeers
from eovkit.forensics.audit.report import AuditReport, PeerReport
from eovkit.forensics.reading import Source
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import LIFECYCLE, OLD_LIFECYCLE, owner_of
from eovkit.sparse.filters import SHARED, UNREADABLE, balanced, contracts_of
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.tables import LevelDbTable
from eovkit.wire.envelopes import decode_block

DEFAULT_PEERS = 3
MAX_PEERS = 32


@contextmanager
def sparse_peers(source: Source, count: int) -> Iterator[SparsePeers]:
    """The ledger's contracts are spread over them by load. Their databases are deleted afterwards."""
    if not 1 <= count <= MAX_PEERS:
        raise InputError(f"an audit takes from 1 to {MAX_PEERS} sparse peers, not {count}")
    with TemporaryDirectory(prefix="eovkit-") as scratch, ExitStack() as tables:
        disks = {}
        for name, wanted in balanced(loads_in(source), count).items():
            disks[name] = SparseStore(tables.enter_context(closing(LevelDbTable(Path(scratch, name), sync=False))))
            disks[name].set_filter(wanted)
        yield SparsePeers(disks)


def loads_in(source: Source) -> Counter[str]:
    """How many transactions name each contract. This reads the ledger once more."""
    loads = Counter[str]()
    for raw in source.blocks():
        transactions = decode_block(raw, source.found.channel).transactions
        for transaction in transactions:
            loads.update({*map(owner_of, contracts_of(transaction))} - {LIFECYCLE, UNREADABLE})
        for transaction, code in zip(transactions, raw.recorded_codes(), strict=False):
            if code == Code.VALID and any(key.namespace == OLD_LIFECYCLE for key in transaction.written):
                cause = (
                    f"block {raw.number} defines a contract as Fabric 1.x does, which sparse peers do not share"
                )
                raise InputError(f"{cause}. Use --engine serial or pipelined")
    return loads


def with_shares(report: AuditReport, peers: SparsePeers) -> AuditReport:
    """Each peer's part of the work, unless the engine was stopped before its last block."""
    if not (peers.workloads and (total := report.counts.total())):
        return report
    parts = []
    for name, work in peers.workloads.items():
        disk = peers.disks[name]
        held = [namespace for namespace in disk.namespaces() if namespace not in SHARED]
        shares = work.transactions / total, work.deferred / max(work.transactions, 1)
        parts.append(PeerReport(name, str(disk.standing.filter), held, work.transactions, work.deferred, *shares))
    return replace(report, peers=parts, deferred_share=peers.deferred / total)
