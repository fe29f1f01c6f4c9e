---------------------------- MODULE RaftElections ---------------------------
(***************************************************************************)
(* Why a term has one leader. A node votes once in a term, a leader has    *)
(* the votes of a quorum, and any two quorums share a node.                *)
(*                                                                         *)
(* The first half shows that every node takes the founders for the         *)
(* consenters, so that its majorities are quorums.                         *)
(***************************************************************************)
EXTENDS RaftHistory

\* @type: Seq($logEntry) => Bool;
NoConfigIn(entries) == \A i \in DOMAIN entries : MembersIn(entries[i].block) = {}

\* SnapshotAt is a fold. By induction on the entries that it covers, this is what it gives.
\* @type: (Int, $node) => Bool;
SnapshotOfFirst(count, node) ==
    LET index == node.snapshot.index + count
        snapshot == SnapshotAt(node, index)
    IN count \in 0..Len(node.log) =>
        /\ snapshot.index = index /\ snapshot.term = TermAt(node, index)
        /\ NoConfigIn(node.log) => snapshot.members = node.snapshot.members

\* IsQuorum asks for a majority.
\* @type: ($node, Set(Str)) => Bool;
CountsAQuorum(node, some) ==
    By(MajoritiesAreQuorums(some, Members(node)),
       Members(node) = Founders /\ IsQuorum(node, some) => \E quorum \in Quorums : quorum \subseteq some)

\* A node forwards envelopes to the one that it follows.
FollowsANode == \A n \in Nodes : nodes[n].leader \in Nodes \cup {""}

\* Only nodes send and receive, and a message carries what its kind needs.
WellAddressed ==
    /\ DOMAIN nodes = Nodes
    /\ \A m \in network :
        /\ m.sender \in Nodes /\ m.receiver \in Nodes
        /\ m.kind = "Snapshot" => m.snapshot # {}
        /\ m.kind = "Forward" => m.envelope # {}

\* A node compacts only what it has stored, stores only what has committed, and cuts its log only above that.
IndexesInOrder ==
    \A n \in Nodes :
        LET node == nodes[n]
        IN /\ 0 <= node.snapshot.index /\ node.snapshot.index <= node.applied
           /\ node.applied <= node.commit /\ node.commit <= LastIndex(node)

\* No client submits a config, so none is anywhere, and every snapshot names the founders.
FixedConsenters ==
    /\ \A n \in Nodes :
        LET node == nodes[n]
        IN /\ node.snapshot.members = Founders /\ NoConfigIn(node.log)
           /\ \A i \in DOMAIN node.pending : node.pending[i].members = {}
    /\ \A m \in network :
        /\ NoConfigIn(m.entries)
        /\ \A snapshot \in m.snapshot : snapshot.members = Founders
        /\ \A envelope \in m.envelope : envelope.members = {}

\* SnapshotOfFirst, of every node and index.
SnapshotsFitLogs ==
    \A n \in Nodes : \A index \in nodes[n].snapshot.index..LastIndex(nodes[n]) :
        SnapshotOfFirst(index - nodes[n].snapshot.index, nodes[n])

\* So the consenters are always the founders.
FoundersConsent ==
    \A n \in Nodes :
        LET node == nodes[n] IN By(SnapshotOfFirst(node.commit - node.snapshot.index, node), Members(node) = Founders)

-----------------------------------------------------------------------------
Stands(n, term) == nodes[n].role = "candidate" /\ nodes[n].term = term
Won(n, term) == \E quorum \in Quorums : \A voter \in quorum : Ballot(voter, term, n) \in ballots

\* The record has each node's vote.
VotesAreRecorded == \A n \in Nodes : nodes[n].vote # "" => Ballot(n, nodes[n].term, nodes[n].vote) \in ballots

\* A vote is on disk before it is sent, and only a later term clears it.
VotesAreRemembered ==
    \A ballot \in ballots :
        /\ ballot.voter \in Nodes /\ ballot.candidate # "" /\ ballot.term <= nodes[ballot.voter].term
        /\ ballot.term = nodes[ballot.voter].term => ballot.candidate = nodes[ballot.voter].vote

\* So it gives no other in that term.
OneVotePerTerm == \A a, b \in ballots : a.voter = b.voter /\ a.term = b.term => a.candidate = b.candidate

\* The votes that are on their way, and those that a candidate has counted, were cast.
VotesWereCast ==
    /\ \A m \in network : m.kind = "Voted" => Ballot(m.sender, m.term, m.receiver) \in ballots
    /\ \A n \in Nodes : \A voter \in nodes[n].votes :
        nodes[n].role = "candidate" => Ballot(voter, nodes[n].term, n) \in ballots

\* The record has each leader.
LeadersAreRecorded == \A n \in Leaders : Election(n, nodes[n].term) \in elected

\* A quorum voted for whoever has led.
LeadersHaveWon == \A election \in elected : Won(election.node, election.term)

\* This is more than ElectionSafety, which allows a term two leaders one after the other.
OneLeaderEver == \A a, b \in elected : a.term = b.term => a.node = b.node
=============================================================================
