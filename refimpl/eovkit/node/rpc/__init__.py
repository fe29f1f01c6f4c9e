"""What both ends of a gRPC call know: the methods' paths, and how a request is refused.

The first paths are Fabric's. Those under `eovkit.v1` are our own, and their messages are MessagePack.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from fabric_protos.gateway import gateway_pb2
from grpc import StatusCode

from eovkit.ledger.errors import EovkitError
from eovkit.wire.protobuf import bytes_field, varint

BROADCAST, ORDERER_DELIVER = "/orderer.AtomicBroadcast/Broadcast", "/orderer.AtomicBroadcast/Deliver"

DELIVER, DELIVER_FILTERED = "/protos.Deliver/Deliver", "/protos.Deliver/DeliverFiltered"
DELIVER_WITH_PRIVATE_DATA = "/protos.Deliver/DeliverWithPrivateData"
PROCESS_PROPOSAL = "/protos.Endorser/ProcessProposal"

EVALUATE, ENDORSE, SUBMIT = "/gateway.Gateway/Evaluate", "/gateway.Gateway/Endorse", "/gateway.Gateway/Submit"
COMMIT_STATUS, CHAINCODE_EVENTS = "/gateway.Gateway/CommitStatus", "/gateway.Gateway/ChaincodeEvents"

RAFT_STEP, RAFT_FORWARD = "/eovkit.v1.Raft/Step", "/eovkit.v1.Raft/Forward"
SPARSE_DELIVER = "/eovkit.v1.SparseBlocks/Deliver"

HELLO, PART, CODE = "/eovkit.v1.Peers/Hello", "/eovkit.v1.Peers/Part", "/eovkit.v1.Peers/Code"
BLOCK_NUMBER = "/eovkit.v1.Peers/BlockNumber"
TELL_VOTES, ASK_VOTES = "/eovkit.v1.Votes/Tell", "/eovkit.v1.Votes/Ask"
ENDORSE_HERE, CALL_CONTRACT = "/eovkit.v1.Contracts/Endorse", "/eovkit.v1.Contracts/Call"
SNAPSHOT_TIP, SNAPSHOT_ENTRIES = "/eovkit.v1.Snapshots/Tip", "/eovkit.v1.Snapshots/Entries"
SNAPSHOT_IDS = "/eovkit.v1.Snapshots/Ids"
ADOPT, RELEASE = "/eovkit.v1.Snapshots/Adopt", "/eovkit.v1.Snapshots/Release"
FILTERS, MOVE = "/eovkit.v1.Admin/Filters", "/eovkit.v1.Admin/Move"

_INSTEAD = {
    "discovery.Discovery": "There is no discovery. Use a peer's Gateway service, or name the endorsing peers",
    "gossip.Gossip": "There is no gossip. Each peer takes its blocks from the orderers",
    "protos.Snapshot": "There are no ledger snapshots. A new peer takes all the blocks from the orderers",
    "protos.ChaincodeSupport": "A chaincode does not connect to the peer. Run it as a server, and give it to "
    "`eovkit net up --chaincode NAME=HOST:PORT`",
    **dict.fromkeys(("orderer.Cluster", "orderer.ClusterNodeService"), "Only eovkit's orderers can join its Raft"),
    **dict.fromkeys(("protos.Endorser", "protos.Deliver", "gateway.Gateway"), "Ask a peer"),
    "orderer.AtomicBroadcast": "Ask an orderer",
    "eovkit.v1.Admin": "Ask a sparse peer",
}
"""By service: what to do about a method that a node does not have."""

_MAX_TEXT = 1500
"""A status travels in HTTP headers, which clients limit to 8 KiB."""

BROKEN = "INTERNAL"
"""Between peers: the peer is up, and its contract's server is not."""


class Detail(NamedTuple):
    """What one endorser or orderer answered."""

    address: str
    msp_id: str
    message: str


class Refusal(EovkitError):
    """Why a request was not served: a gRPC status, as an exception."""

    def __init__(self, status: str, message: str, details: Sequence[Detail] = ()) -> None:
        """`status` is the name of a gRPC status code."""
        super().__init__(message)
        self.status, self.details = status, details

    @property
    def text(self) -> str:
        return clipped(str(self), _MAX_TEXT // 2)

    def trailers(self) -> list[tuple[str, bytes]]:
        """A google.rpc.Status with a gateway.ErrorDetail for each detail, as Fabric's clients read it."""
        status = b"\x08" + varint(StatusCode[self.status].value[0]) + bytes_field(2, self.text.encode())
        for address, msp_id, message in self.details[:8]:
            message = clipped(message, _MAX_TEXT // len(self.details[:8]))
            detail = gateway_pb2.ErrorDetail(address=address, msp_id=msp_id, message=message).SerializeToString()
            status += bytes_field(
                3, bytes_field(1, b"type.googleapis.com/gateway.ErrorDetail") + bytes_field(2, detail)
            )
        return [("grpc-status-details-bin", status)] if self.details else []


def not_served(path: str, served: Collection[str]) -> Refusal:
    """`served` has the paths of the methods that the node does have on that port."""
    service = path.lstrip("/").partition("/")[0]
    if siblings := [other.rpartition("/")[2] for other in served if other.startswith(f"/{service}/")]:
        advice = f"Of that service, it has {', '.join(siblings)}"
    else:
        advice = _INSTEAD.get(service, f"It has {', '.join(sorted({other.split('/')[1] for other in served}))}")
    return Refusal("UNIMPLEMENTED", f"Method not found: {path[:200]} is not served by this eovkit node. {advice}")


def clipped(text: str, size: int) -> str:
    return text.encode(errors="replace")[:size].decode(errors="ignore")
