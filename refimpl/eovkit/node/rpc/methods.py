"""The paths of the gRPC methods: Fabric's, and our own, whose messages are MessagePack."""

BROADCAST, ORDERER_DELIVER = "/orderer.AtomicBroadcast/Broadcast", "/orderer.AtomicBroadcast/Deliver"

DELIVER, DELIVER_FILTERED = "/protos.Deliver/Deliver", "/protos.Deliver/DeliverFiltered"
DELIVER_WITH_PRIVATE_DATA = "/protos.Deliver/DeliverWithPrivateData"
PROCESS_PROPOSAL = "/protos.Endorser/ProcessProposal"

EVALUATE, ENDORSE, SUBMIT = "/gateway.Gateway/Evaluate", "/gateway.Gateway/Endorse", "/gateway.Gateway/Submit"
COMMIT_STATUS, CHAINCODE_EVENTS = "/gateway.Gateway/CommitStatus", "/gateway.Gateway/ChaincodeEvents"

RAFT_STEP, RAFT_FORWARD = "/eovkit.v1.Raft/Step", "/eovkit.v1.Raft/Forward"
SPARSE_DELIVER = "/eovkit.v1.SparseBlocks/Deliver"

HELLO, PART, CODE = "/eovkit.v1.Peers/Hello", "/eovkit.v1.Peers/Part", "/eovkit.v1.Peers/Code"
TELL_VOTES, ASK_VOTES = "/eovkit.v1.Votes/Tell", "/eovkit.v1.Votes/Ask"
ENDORSE_HERE, CALL_CONTRACT = "/eovkit.v1.Contracts/Endorse", "/eovkit.v1.Contracts/Call"
SNAPSHOT_TIP, SNAPSHOT_ENTRIES = "/eovkit.v1.Snapshots/Tip", "/eovkit.v1.Snapshots/Entries"
SNAPSHOT_IDS = "/eovkit.v1.Snapshots/Ids"
ADOPT, RELEASE = "/eovkit.v1.Snapshots/Adopt", "/eovkit.v1.Snapshots/Release"
FILTERS, MOVE = "/eovkit.v1.Admin/Filters", "/eovkit.v1.Admin/Move"
