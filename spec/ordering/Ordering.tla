------------------------------ MODULE Ordering ------------------------------
(***************************************************************************)
(* Fabric's ordering service: a Raft leader cuts envelopes into blocks,    *)
(* replicates them as log entries, and every node stores those that        *)
(* commit. It keeps the promise in OneChain.                               *)
(*                                                                         *)
(* The network may lose, repeat and reorder messages. A node may restart   *)
(* between any two steps; one that is down just takes none. Fabric follows *)
(* a config block with a second entry that changes the consenters; here    *)
(* the block's own entry does.                                             *)
(*                                                                         *)
(* Clocks and flow control are left out. Next leaves open all that they    *)
(* decide: when a node stands or steps down, what a leader sends, and      *)
(* which messages a node heeds. So it allows etcd's Raft, with its leases  *)
(* and leadership transfer. The reference's own choices follow Next.       *)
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

\* @type: $node;
NewNode ==
    [term |-> 0, vote |-> "", commit |-> 0, log |-> <<>>, blocks |-> <<>>,
     snapshot |-> [index |-> 0, term |-> 0, height |-> 0, members |-> Founders, sequence |-> 0],
     role |-> "follower", leader |-> "", votes |-> {}, progress |-> [m \in {} |-> [next |-> 0, match |-> 0]],
     applied |-> 0, wanted |-> 0, pending |-> <<>>, tip |-> NoBlock]

\* The founders, and perhaps others, may begin in term 1 with the same committed entries, which are of that
\* term and hold no block. In etcd's Raft there is one for each founder, and in the reference none.
\* @type: Seq($logEntry);
Preamble == <<>>

\* @type: (Seq($logEntry), Set(Str)) => Bool;
InitWith(preamble, holders) ==
    LET primed == [NewNode EXCEPT !.term = Min(Len(preamble), 1), !.log = preamble, !.commit = Len(preamble)]
    IN nodes = [n \in Nodes |-> IF n \in Founders \cup holders THEN primed ELSE NewNode] /\ network = {} /\ submitted = {}

Init == InitWith(Preamble, {})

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

\* A consenter starts a new term. Safety needs no pre-votes, and a leader's chosen successor asks for none.
Stand(n) ==
    /\ nodes[n].role # "leader" /\ n \in Members(nodes[n])
    /\ Becomes(n, [nodes[n] EXCEPT !.role = "candidate", !.term = @ + 1, !.vote = n, !.leader = "", !.votes = {n}])

\* A node gives up leading or standing, as when it hears from no majority, or forgets its leader.
StepDown(n) == Becomes(n, Following(nodes[n], nodes[n].term, ""))

\* It tells a peer its term, and nothing else.
TellTerm(n, peer) == peer # n /\ Sends(Message("Outdated", n, peer, nodes[n].term))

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

\* @type: (Str, Str) => Bool;
LeadsOver(n, peer) == nodes[n].role = "leader" /\ peer # n

\* Entries go with the leader's whole commit index, or a follower could fall two changes of consenters behind its log.
\* @type: (Str, Str, Int, Int) => $message;
EntriesFor(n, peer, after, last) ==
    LET node == nodes[n]
    IN [Message("Append", n, peer, node.term) EXCEPT
            !.index = after, !.logTerm = TermAt(node, after), !.commit = node.commit,
            !.entries = SubSeq(node.log, after - node.snapshot.index + 1, last - node.snapshot.index)]

\* The leader sends any stretch of its log, whatever the peer has acknowledged.
SendEntries(n, peer, after, last) ==
    /\ LeadsOver(n, peer) /\ nodes[n].snapshot.index <= after /\ after <= last
    /\ last <= Min(LastIndex(nodes[n]), after + MaxEntries)
    /\ Sends(EntriesFor(n, peer, after, last))

\* @type: (Str, Str, Int) => $message;
SnapshotFor(n, peer, index) == [Message("Snapshot", n, peer, nodes[n].term) EXCEPT !.snapshot = {SnapshotAt(nodes[n], index)}]

\* It sends a snapshot of entries that it has stored, which it need not have dropped.
SendSnapshot(n, peer, index) ==
    /\ LeadsOver(n, peer) /\ nodes[n].snapshot.index <= index /\ index <= nodes[n].applied
    /\ Sends(SnapshotFor(n, peer, index))

\* It sends a heartbeat, which commits only what the peer has acknowledged. Past that, their logs may differ.
SendHeartbeat(n, peer, commit) ==
    /\ LeadsOver(n, peer) /\ commit <= Min(nodes[n].commit, ProgressOf(nodes[n], peer).match)
    /\ Sends([Message("Heartbeat", n, peer, nodes[n].term) EXCEPT !.commit = commit])

\* An older term's entry may still be overwritten, however many nodes hold it.
\* @type: ($node, Int) => Bool;
MayCommit(node, index) == TermAt(node, index) = node.term

\* @type: $node => Set(Int);
Indexes(node) == {node.snapshot.index + i : i \in DOMAIN node.log}

\* @type: Str => Set(Int);
Committable(n) ==
    LET node == nodes[n]
        Holders(index) == {n} \cup {peer \in DOMAIN node.progress : node.progress[peer].match >= index}
    IN {index \in Indexes(node) : index > node.commit /\ MayCommit(node, index) /\ IsQuorum(node, Holders(index))}

\* @type: (Str, Int, Bool) => $node;
Committing(n, index, stays) ==
    LET after == [nodes[n] EXCEPT !.commit = index]
    IN IF ~stays /\ n \notin Members(after) THEN Following(after, after.term, "")
       ELSE [after EXCEPT !.progress = [peer \in DOMAIN @ \cap Members(after) |-> @[peer]]]

\* The leader commits an entry that a majority holds, and forgets a consenter that this removes.
\* If that is itself, it steps down, or stays and no longer counts towards a majority.
CommitUpTo(n, index, stays) ==
    nodes[n].role = "leader" /\ index \in Committable(n) /\ Becomes(n, Committing(n, index, stays))

\* A forwarded envelope that the node cannot take now is lost.
\* @type: $message => $answer;
AnswerTo(m) ==
    LET node == nodes[m.receiver]
        envelope == CHOOSE one \in m.envelope : TRUE
    IN IF m.kind # "Forward" THEN Answer(node, m)
       ELSE Silent(IF Takes(node, envelope) THEN Taking(node, envelope) ELSE node)

\* A node takes all that a message says, or only its term, or nothing, as of a vote while it holds a lease.
Heeds == {"all", "term", "nothing"}
\* @type: ($message, Str) => $answer;
Heeding(m, heeds) ==
    IF heeds = "all" THEN AnswerTo(m)
    ELSE Silent(IF heeds = "term" THEN Skimming(nodes[m.receiver], m) ELSE nodes[m.receiver])

\* @type: ($message, $node, Set($message), Set($message)) => Bool;
Responds(m, node, replies, consumed) ==
    /\ nodes' = [nodes EXCEPT ![m.receiver] = node] /\ network' = (network \ consumed) \cup replies
    /\ UNCHANGED submitted

\* A node gets a message, which may come again. It gives the reply that is due, an idle one, or none.
\* A rejection may hint at any entry up to the one that did not connect.
\* @type: ($message, Str, Int, Bool) => Bool;
Handle(m, heeds, hint, again) ==
    /\ m \in network /\ hint <= m.index
    /\ \E answer \in {Heeding(m, heeds)} : \E reply \in answer.replies \cup IdleReplies(answer.node, m, hint), silent \in BOOLEAN :
        Responds(m, answer.node, IF silent THEN {} ELSE {reply}, IF again THEN {} ELSE {m})

\* Nobody gets a message.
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

\* It replaces some of the entries that it has stored by a snapshot.
CompactUpTo(n, index) ==
    LET node == nodes[n]
    IN /\ node.snapshot.index < index /\ index <= node.applied
       /\ Becomes(n, [node EXCEPT !.snapshot = SnapshotAt(node, index),
                                  !.log = SubSeq(@, index - node.snapshot.index + 1, Len(@))])

\* It fetches a block from a peer.
FetchBlock(n, peer, number) ==
    /\ peer # n /\ number \in DOMAIN nodes[peer].blocks
    /\ Becomes(n, [nodes[n] EXCEPT !.blocks = Stored(@, nodes[peer].blocks[number])])

\* @type: $node => $node;
Recovered(node) == [Following(node, node.term, "") EXCEPT !.applied = node.snapshot.index, !.wanted = 0]

\* A node crashes and starts again. It loses its role, leader, votes, progress, wanted
\* height, pending batch and tip, and goes through its log again from the snapshot.
Restart(n) == Becomes(n, Recovered(nodes[n]))

-----------------------------------------------------------------------------
Next ==
    \/ \E n \in Nodes :
        \/ Timeout(n) \/ Stand(n) \/ Lead(n) \/ StepDown(n) \/ StartCutting(n) \/ CutOnTimeout(n)
        \/ WriteBlock(n) \/ Restart(n)
        \/ \E envelope \in Envelopes : Submit(n, envelope)
        \/ \E index \in Indexes(nodes[n]) : CompactUpTo(n, index) \/ \E stays \in BOOLEAN : CommitUpTo(n, index, stays)
        \/ \E peer \in Nodes :
            \/ RequestVote(n, peer) \/ TellTerm(n, peer)
            \/ \E index \in 0..LastIndex(nodes[n]) :
                \/ SendSnapshot(n, peer, index) \/ SendHeartbeat(n, peer, index)
                \/ \E last \in index..LastIndex(nodes[n]) : SendEntries(n, peer, index, last)
            \/ \E number \in DOMAIN nodes[peer].blocks : FetchBlock(n, peer, number)
    \/ \E m \in network :
        \/ Lose(m)
        \/ \E heeds \in Heeds, again \in BOOLEAN : \E hint \in 0..m.index : Handle(m, heeds, hint, again)

Spec == Init /\ [][Next]_vars

Kept == INSTANCE OneChain WITH ledgers <- [n \in Nodes |-> nodes[n].blocks]
THEOREM Spec => Kept!Spec

-----------------------------------------------------------------------------
\* The reference's own choices. Each is a step of Next.

\* It stands only with a majority of pre-votes.
Campaign(n) == nodes[n].role = "precandidate" /\ IsQuorum(nodes[n], nodes[n].votes) /\ Stand(n)

Replication(n, peer) ==
    LET node == nodes[n]
        after == Max(ProgressOf(node, peer).next - 1, 0)
    IN IF after < node.snapshot.index THEN SnapshotFor(n, peer, node.snapshot.index)
       ELSE EntriesFor(n, peer, after, Min(LastIndex(node), after + MaxEntries))

\* It sends a consenter the entries after its last answer, if any, or the snapshot that replaced them.
Replicate(n, peer) ==
    /\ nodes[n].role = "leader" /\ peer \in Members(nodes[n]) \ {n}
    /\ Sends(Replication(n, peer))

\* It commits all that it can, and steps down if that removes it.
AdvanceCommit(n) ==
    /\ nodes[n].role = "leader"
    /\ \E safe \in {Committable(n)} : \E index \in safe :
        (\A other \in safe : other <= index) /\ Becomes(n, Committing(n, index, FALSE))

\* It answers in full each message, and each copy of one that will come again.
\* @type: ($message, Set($message)) => Bool;
Delivers(m, consumed) == m \in network /\ \E answer \in {AnswerTo(m)} : Responds(m, answer.node, answer.replies, consumed)
Receive(m) == Delivers(m, {m})
ReceiveCopy(m) == Delivers(m, {})

\* It compacts all that it has stored.
Compact(n) == CompactUpTo(n, nodes[n].applied)

\* @type: $node => Bool;
CaughtUp(node) == Len(node.blocks) >= node.wanted

\* It fetches blocks only while it is behind the leader's snapshot.
CatchUp(n, peer, number) == ~CaughtUp(nodes[n]) /\ FetchBlock(n, peer, number)

-----------------------------------------------------------------------------
\* Raft's own invariants, from which the promise follows.

TypeOK ==
    /\ \A n \in Nodes : IsNode(nodes[n], Nodes) /\ (nodes[n].leader = n <=> nodes[n].role = "leader")
    /\ \A m \in network : IsMessage(m, Nodes) /\ Len(m.entries) <= MaxEntries

Leaders == {n \in Nodes : nodes[n].role = "leader"}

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
\* a log until the node knows that to be committed, and each config is the next in sequence.
OneChangeAtATime ==
    \A n \in Nodes : \A index \in Indexes(nodes[n]) :
        LET block == EntryAt(nodes[n], index).block
            before == SnapshotAt(nodes[n], index - 1)
            new == MembersIn(block)
        IN /\ block # NoBlock => SnapshotAt(nodes[n], nodes[n].commit).sequence >= before.sequence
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
