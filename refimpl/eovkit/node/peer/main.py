"""Starts a peer."""

from eovkit.node.peer.committing import Committing
from eovkit.node.peer.endorser import Endorser
from eovkit.node.peer.endorsing import Endorsing
from eovkit.node.peer.event_streams import EventStreams
from eovkit.node.peer.fetcher import Fetcher
from eovkit.node.peer.full_ledger import FullLedger
from eovkit.node.peer.ledger import Ledger
from eovkit.node.peer.sparse_ledger import SparseLedger
from eovkit.node.peer.sparse_services import SparseServices
from eovkit.node.process import Node
from eovkit.node.rpc import methods
from eovkit.node.rpc.server import Method, StreamQuota, Unary
from eovkit.node.settings import PeerSettings


async def start_peer(settings: PeerSettings) -> Node:
    node = Node(settings, "sparse peer" if settings.sparse else "couchdb peer" if settings.couchdb else "peer")
    ledgers: dict[str, Ledger] = {}
    endorser = Endorser(node, settings, ledgers)
    for name in node.genesis_blocks:
        if settings.sparse:
            ledgers[name] = SparseLedger(node, settings, name, settings.sparse)
        else:
            ledgers[name] = FullLedger(node, settings, name)
        node.spawn(Fetcher(ledgers[name]).run())

    endorsing, committing = (
        Endorsing(endorser),
        Committing(ledgers, StreamQuota(max(settings.limits.requests // 2, 1))),
    )
    sparse = SparseServices(
        {name: one for name, one in ledgers.items() if isinstance(one, SparseLedger)}, endorser
    )
    public: dict[str, Method] = {
        methods.PROCESS_PROPOSAL: Unary(endorser.process),
        methods.EVALUATE: Unary(endorsing.evaluate),
        methods.ENDORSE: Unary(endorsing.endorse),
        methods.SUBMIT: Unary(committing.submit),
        methods.COMMIT_STATUS: Unary(committing.status),
        **EventStreams(ledgers, settings.limits.streams_per_client).methods,
    }
    await node.listen(
        public | (sparse.public if settings.sparse else {}), sparse.internal if settings.sparse else {}
    )
    return node
