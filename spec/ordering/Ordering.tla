------------------------------ MODULE Ordering ------------------------------
(***************************************************************************)
(* Fabric's ordering service: a Raft leader cuts envelopes into blocks,    *)
(* replicates them as log entries, and every node stores those that        *)
(* commit. It keeps the promise in OneChain.                               *)
(*                                                                         *)
(* The network may lose, repeat and reorder messages. A node may restart   *)
(* between any two steps; one that is down just takes none. Clocks are     *)
(* left out, so a timeout may fire at any moment, and so are leases and    *)
(* leadership transfer. Fabric follows a config block with a second entry  *)
(* that changes the consenters; here the block's own entry does.           *)
(***************************************************************************)
EXTENDS RaftNode

CONSTANTS
    \* Every node that is ever a consenter, and those that are at genesis.
    \* @type: Set(Str);
    Nodes,
    \* @type: Set(Str);
    Founders,
    \* @type: Set($envelope);
    Envelopes,
    \* The channel's batch size.
    \* @type: Int;
    MaxCount,
    \* @type: Int;
    PreferredSize,
    \* @type: Int;
    AbsoluteSize,
    \* A leader takes no envelope while this many of its blocks are not yet stored.
    \* @type: Int;
    MaxUnstored,
    \* The most entries in one message.
    \* @type: Int;
    MaxEntries

VARIABLES
    \* @type: Str -> $node;
    nodes,
    \* @type: Set($message);
    network,
    \* @type: Set($envelope);
    submitted

vars == <<nodes, network, submitted>>

NewNode ==
    [term |-> 0, vote |-> "", commit |-> 0, log |-> <<>>, blocks |-> <<>>,
     snapshot |-> [index |-> 0, term |-> 0, height |-> 0, members |-> Founders, sequence |-> 0],
     role |-> "follower", leader |-> "", votes |-> {}, progress |-> [m \in {} |-> [next |-> 0, match |-> 0]],
     applied |-> 0, wanted |-> 0, pending |-> <<>>, tip |-> NoBlock]

Init == nodes = [n \in Nodes |-> NewNode] /\ network = {} /\ submitted = {}

\* @type: (Str, $node) => Bool;
Becomes(n, node) == nodes' = [nodes EXCEPT ![n] = node] /\ UNCHANGED <<network, submitted>>
\* @type: $message => Bool;
Sends(m) == network' = network \cup {m} /\ UNCHANGED <<nodes, submitted>>

-----------------------------------------------------------------------------
\* Elections

\* A consenter that hears from no leader asks whether it could win, before it disturbs the term.
Timeout(n) ==
    /\ nodes[n].role # "leader" /\ n \in Members(nodes[n])
    /\ Becomes(n, [nodes[n] EXCEPT !.role = "precandidate", !.leader = "", !.votes = {n}])

VoteRequest(n, peer) ==
    LET node == nodes[n]
        early == node.role = "precandidate"
    IN [Message(IF early THEN "PreVote" ELSE "Vote", n, peer, IF early THEN node.term + 1 ELSE node.term)
        EXCEPT !.index = LastIndex(node), !.logTerm = TermAt(node, LastIndex(node))]

\* It asks a peer for a pre-vote or a vote.
RequestVote(n, peer) ==
    /\ nodes[n].role \in {"precandidate", "candidate"} /\ peer \in Members(nodes[n]) \ nodes[n].votes
    /\ Sends(VoteRequest(n, peer))

\* With a majority of pre-votes, it starts a new term.
Campaign(n) ==
    /\ nodes[n].role = "precandidate" /\ IsQuorum(nodes[n], nodes[n].votes)
    /\ Becomes(n, [nodes[n] EXCEPT !.role = "candidate", !.term = @ + 1, !.vote = n, !.votes = {n}])

\* Older entries can only commit behind one of the leader's own term, so it adds an empty one.
\* @type: $node => Seq($logEntry);
FirstEntries(node) == <<[term |-> node.term, block |-> NoBlock]>>

\* With a majority of votes, it leads.
Lead(n) ==
    /\ nodes[n].role = "candidate" /\ IsQuorum(nodes[n], nodes[n].votes)
    /\ Becomes(n, [nodes[n] EXCEPT !.role = "leader", !.leader = n, !.votes = {}, !.log = @ \o FirstEntries(nodes[n])])

-----------------------------------------------------------------------------
\* Cutting blocks

\* @type: $node => Bool;
MayCut(node) == node.applied = LastIndex(node)

\* A leader waits until its whole log is stored, to know which block is last.
\* It does so when elected, and again after each config block.
StartCutting(n) ==
    /\ nodes[n].role = "leader" /\ nodes[n].tip = NoBlock /\ MayCut(nodes[n])
    /\ Becomes(n, [nodes[n] EXCEPT !.tip = LastOf(nodes[n].blocks)])

\* After a config block, a leader cuts no more until that has committed.
\* @type: $cutBlock => $cutBlock;
TipAfter(block) == IF MembersIn(block) = {} THEN block ELSE NoBlock

\* Each block names the hash of the one before, which need not be committed yet.
\* @type: ($node, Seq($envelope)) => $node;
Proposing(node, batch) ==
    LET block == Child(node.tip, batch)
    IN [node EXCEPT !.log = Append(@, [term |-> node.term, block |-> block]), !.tip = TipAfter(block)]

\* A config may add or remove one consenter. It must be the next in sequence, or
\* a late copy of an old one could undo a later change.
\* @type: ($node, $envelope) => Bool;
Takes(node, envelope) ==
    LET old == Members(node)
        new == envelope.members
    IN /\ node.tip # NoBlock /\ node.tip.number - Len(node.blocks) < MaxUnstored
       /\ new # {} => /\ envelope.sequence = SnapshotAt(node, node.commit).sequence + 1
                      /\ Cardinality((old \ new) \cup (new \ old)) <= 1

\* @type: ($node, $envelope) => $node;
Taking(node, envelope) ==
    LET cut == Batched(node.pending, envelope, MaxCount, PreferredSize)
    IN ApaFoldSeqLeft(Proposing, [node EXCEPT !.pending = cut.pending], cut.batches)

\* A client submits an envelope, perhaps not for the first time. A follower forwards it.
\* @type: (Str, $envelope) => Bool;
Submit(n, envelope) ==
    /\ envelope.size <= AbsoluteSize
    /\ IF nodes[n].role = "leader"
       THEN /\ Takes(nodes[n], envelope) = TRUE
            /\ nodes' = [nodes EXCEPT ![n] = Taking(@, envelope)] /\ UNCHANGED network
       ELSE /\ nodes[n].leader # ""
            /\ network' = network \cup {[Message("Forward", n, nodes[n].leader, 0) EXCEPT !.envelope = {envelope}]}
            /\ UNCHANGED nodes
    /\ submitted' = submitted \cup {envelope}

\* @type: $node => Bool;
TimerRuns(node) == node.pending # <<>>

\* The batch timer fires, and the leader cuts what is pending.
CutOnTimeout(n) ==
    /\ TimerRuns(nodes[n])
    /\ Becomes(n, Proposing([nodes[n] EXCEPT !.pending = <<>>], nodes[n].pending))

-----------------------------------------------------------------------------
\* Replication

Replication(n, peer) ==
    LET node == nodes[n]
        after == Max(ProgressOf(node, peer).next - 1, 0)
        first == after - node.snapshot.index + 1
    IN IF after < node.snapshot.index
       THEN [Message("Snapshot", n, peer, node.term) EXCEPT !.snapshot = {node.snapshot}]
       ELSE [Message("Append", n, peer, node.term) EXCEPT
                !.index = after, !.logTerm = TermAt(node, after), !.commit = node.commit,
                !.entries = SubSeq(node.log, first, Min(Len(node.log), first + MaxEntries - 1))]

\* The leader sends a follower its next entries, if any, or the snapshot that replaced them.
Replicate(n, peer) ==
    /\ nodes[n].role = "leader" /\ peer \in Members(nodes[n]) \ {n}
    /\ Sends(Replication(n, peer))

\* An older term's entry may still be overwritten, however many nodes hold it.
\* @type: ($node, Int) => Bool;
MayCommit(node, index) == TermAt(node, index) = node.term

\* The leader commits what a majority holds. It forgets a consenter that this
\* removes, and if that is itself, it steps down.
AdvanceCommit(n) ==
    LET node == nodes[n]
        Holders(index) == {n} \cup {peer \in DOMAIN node.progress : node.progress[peer].match >= index}
        safe == {index \in {node.snapshot.index + i : i \in DOMAIN node.log} :
                    index > node.commit /\ MayCommit(node, index) /\ IsQuorum(node, Holders(index))}
        after == [node EXCEPT !.commit = CHOOSE index \in safe : \A other \in safe : other <= index]
    IN /\ node.role = "leader" /\ safe # {}
       /\ Becomes(n, IF n \notin Members(after) THEN Following(after, after.term, "")
                     ELSE [after EXCEPT !.progress = [peer \in DOMAIN @ \cap Members(after) |-> @[peer]]])

\* A forwarded envelope that the node cannot take now is lost.
\* @type: $message => $answer;
AnswerTo(m) ==
    LET node == nodes[m.receiver]
        envelope == CHOOSE one \in m.envelope : TRUE
    IN IF m.kind # "Forward" THEN Answer(node, m)
       ELSE Silent(IF Takes(node, envelope) THEN Taking(node, envelope) ELSE node)

\* @type: ($message, Set($message)) => Bool;
Delivers(m, consumed) ==
    /\ m \in network
    /\ \E answer \in {AnswerTo(m)} :
        nodes' = [nodes EXCEPT ![m.receiver] = answer.node] /\ network' = (network \ consumed) \cup answer.replies
    /\ UNCHANGED submitted

\* A node receives a message; or a copy, and the message will come again; or nobody does.
Receive(m) == Delivers(m, {m})
ReceiveCopy(m) == Delivers(m, {})
Lose(m) == m \in network /\ network' = network \ {m} /\ UNCHANGED <<nodes, submitted>>

-----------------------------------------------------------------------------
\* The block store

\* A block may come twice, after a restart or from a peer, and is stored once.
\* @type: (Seq($cutBlock), $cutBlock) => Seq($cutBlock);
Stored(blocks, block) == IF block.number = Len(blocks) + 1 THEN Append(blocks, block) ELSE blocks

\* A node stores the block of its next committed entry.
WriteBlock(n) ==
    LET node == nodes[n]
    IN /\ node.applied < node.commit
       /\ Becomes(n, [node EXCEPT !.applied = @ + 1, !.blocks = Stored(@, EntryAt(node, node.applied + 1).block)])

\* It replaces the entries that it has stored by a snapshot.
Compact(n) ==
    LET node == nodes[n]
    IN /\ node.applied > node.snapshot.index
       /\ Becomes(n, [node EXCEPT !.snapshot = SnapshotAt(node, node.applied),
                                  !.log = SubSeq(@, node.applied - node.snapshot.index + 1, Len(@))])

\* @type: $node => Bool;
CaughtUp(node) == Len(node.blocks) >= node.wanted

\* Behind the leader's snapshot, it fetches a block from a peer.
CatchUp(n, peer, number) ==
    /\ ~CaughtUp(nodes[n]) /\ peer # n /\ number \in DOMAIN nodes[peer].blocks
    /\ Becomes(n, [nodes[n] EXCEPT !.blocks = Stored(@, nodes[peer].blocks[number])])

\* @type: $node => $node;
Recovered(node) == [Following(node, node.term, "") EXCEPT !.applied = node.snapshot.index, !.wanted = 0]

\* A node crashes and starts again. It loses its role, leader, votes, progress, wanted
\* height, pending batch and tip, and goes through its log again from the snapshot.
Restart(n) == Becomes(n, Recovered(nodes[n]))

-----------------------------------------------------------------------------
Next ==
    \/ \E n \in Nodes :
        \/ Timeout(n) \/ Campaign(n) \/ Lead(n) \/ StartCutting(n) \/ CutOnTimeout(n)
        \/ AdvanceCommit(n) \/ WriteBlock(n) \/ Compact(n) \/ Restart(n)
        \/ \E envelope \in Envelopes : Submit(n, envelope)
        \/ \E peer \in Nodes :
            \/ RequestVote(n, peer) \/ Replicate(n, peer)
            \/ \E number \in DOMAIN nodes[peer].blocks : CatchUp(n, peer, number)
    \/ \E m \in network : Receive(m) \/ ReceiveCopy(m) \/ Lose(m)

Spec == Init /\ [][Next]_vars

Kept == INSTANCE OneChain WITH ledgers <- [n \in Nodes |-> nodes[n].blocks]
THEOREM Spec => Kept!Spec

\* Raft's own invariants, from which that follows.

TypeOK ==
    /\ \A n \in Nodes : IsNode(nodes[n], Nodes) /\ (nodes[n].leader = n <=> nodes[n].role = "leader")
    /\ \A m \in network : IsMessage(m, Nodes) /\ Len(m.entries) <= MaxEntries

Leaders == {n \in Nodes : nodes[n].role = "leader"}
\* @type: $node => Set(Int);
Indexes(node) == {node.snapshot.index + i : i \in DOMAIN node.log}

ElectionSafety == \A m, n \in Leaders : nodes[m].term = nodes[n].term => m = n

\* Logs that agree on an entry's term agree on everything up to it.
LogMatching ==
    \A m, n \in Nodes :
        LET shared == IF m = n THEN {} ELSE Indexes(nodes[m]) \cap Indexes(nodes[n])
        IN \A i \in shared : TermAt(nodes[m], i) = TermAt(nodes[n], i) =>
            \A j \in shared : j <= i => EntryAt(nodes[m], j) = EntryAt(nodes[n], j)

\* A block is committed only once a majority of the consenters before it have its entry.
\* @type: ($node, $node, Int) => Bool;
Backs(other, node, index) ==
    index <= other.snapshot.index \/ (index \in Indexes(other) /\ EntryAt(other, index) = EntryAt(node, index))
CommittedOnAMajority ==
    \A n \in Nodes : \A index \in Indexes(nodes[n]) : index <= nodes[n].commit /\ EntryAt(nodes[n], index).block # NoBlock =>
        LET members == SnapshotAt(nodes[n], index - 1).members
        IN 2 * Cardinality({m \in members : Backs(nodes[m], nodes[n], index)}) > Cardinality(members)

\* Majorities overlap only while consenters change one at a time. So no block follows a config in
\* a log until that has committed, and each config is the next in sequence.
OneChangeAtATime ==
    \A n \in Nodes : \A index \in Indexes(nodes[n]) :
        LET block == EntryAt(nodes[n], index).block
            before == SnapshotAt(nodes[n], index - 1)
            new == MembersIn(block)
        IN /\ block # NoBlock => \E m \in Nodes : SnapshotAt(nodes[m], nodes[m].commit).sequence >= before.sequence
           /\ new # {} => /\ block.data[1].sequence = before.sequence + 1
                          /\ Cardinality((new \ before.members) \cup (before.members \ new)) <= 1

\* So a block is never on fewer nodes for their having dropped its entry.
SnapshotsAreBacked == \A n \in Nodes : Len(nodes[n].blocks) >= nodes[n].snapshot.height

\* A leader holds all that was committed in its term or before.
LeaderCompleteness ==
    \A leader \in Leaders, n \in Nodes : nodes[n].term <= nodes[leader].term =>
        /\ nodes[n].commit <= LastIndex(nodes[leader])
        /\ \A i \in Indexes(nodes[n]) \cap Indexes(nodes[leader]) :
            i <= nodes[n].commit => EntryAt(nodes[n], i) = EntryAt(nodes[leader], i)
=============================================================================
