---------------------------- MODULE TraceOrdering ---------------------------
(***************************************************************************)
(* Follows the merged logs of a channel's orderers through Ordering. Each  *)
(* event takes an action of Next, and must agree with what came of it.     *)
(***************************************************************************)
EXTENDS Ordering, EventLog

CONSTANTS
    GenesisLimits,
    \* How many entries the founders' logs begin with, and who else begins with them.
    PreambleLength, PreambleHolders

VARIABLES
    \* Each node's log up to its commit index, so that no step folds over all of it.
    committed,
    \* The batch size that each committed config set, by its sequence.
    limits

\* The definitions that those below replace.
Raft == INSTANCE RaftNode

Actor == Event.node
Before == nodes[Actor]
Limits == limits[committed[Actor].sequence]

\* For SnapshotAt
SnapshotFromCommitted(node, index) ==
    LET known == committed[Actor]
        offset == node.snapshot.index
        rest == SubSeq(node.log, known.index - offset + 1, index - offset)
    IN IF known.index = index THEN known
       ELSE IF known.index \notin offset..index THEN Raft!SnapshotAt(node, index)
       ELSE Raft!SnapshotAt([snapshot |-> known, log |-> rest], index)

\* For Batched. The model's batch size is a constant, and a real config may change it.
BatchedByConfig(pending, envelope, maxCount, preferredSize) ==
    Raft!Batched(pending, envelope, Limits.count, Limits.preferred)

\* For Hash
LoggedHash(block) == IF block.number < 1 THEN "genesis" ELSE block.hash

\* For Child. Once a block agrees with the log, its hash stands for its envelopes.
LoggedChild(parent, data) ==
    LET child == Raft!Child(parent, data)
        allowed == [number |-> child.number, previous |-> child.previous,
                    envelopes |-> [i \in DOMAIN data |-> data[i].id]]
        place == IF Event.cut # <<>> /\ Event.cut[1].hash = Hash(parent) THEN 2 ELSE 1
        logged == Event.cut[place]
    IN IF /\ Require("it cuts each batch that is complete", place \in DOMAIN Event.cut)
          /\ Agree("cut", allowed, [field \in DOMAIN allowed |-> logged[field]])
       THEN [number |-> child.number, previous |-> child.previous, hash |-> logged.hash,
             data |-> IF MembersIn(child) = {} THEN <<>> ELSE data]
       ELSE NoBlock

-----------------------------------------------------------------------------
\* One operator for each event

StateOf(node) ==
    [term |-> node.term, vote |-> node.vote, commit |-> node.commit, snapshot_index |-> node.snapshot.index,
     last_index |-> LastIndex(node), last_term |-> TermAt(node, LastIndex(node)),
     last_block |-> Len(node.blocks), role |-> node.role, applied |-> node.applied]

Leads == Require("it is the leader", Before.role = "leader")
MayStand == Require("it is a consenter that does not lead", Before.role # "leader" /\ Actor \in Members(Before))
ToAnother == Require("the peer is another node", Event.peer # Actor)

OnTimeout == MayStand /\ Timeout(Actor)

OnRequestVote ==
    /\ Require("it stands for election", Before.role \in {"precandidate", "candidate"})
    /\ Require("the peer is a consenter whose vote it lacks", Event.peer \in Members(Before) \ Before.votes)
    /\ RequestVote(Actor, Event.peer)

OnCampaign == MayStand /\ Stand(Actor)

OnTellTerm == ToAnother /\ TellTerm(Actor, Event.peer)

OnLead ==
    /\ Require("it has a majority of votes", Before.role = "candidate" /\ IsQuorum(Before, Before.votes))
    /\ Lead(Actor)

OnStartCutting ==
    /\ Leads /\ Require("it is not cutting already", Before.tip = NoBlock)
    /\ Require("its whole log is stored", MayCut(Before))
    /\ StartCutting(Actor)

OnSubmit ==
    /\ Require("the envelope is within the absolute size", Event.envelope.size <= Limits.absolute)
    /\ IF Before.role = "leader" THEN Require("it may take the envelope now", Takes(Before, Event.envelope))
       ELSE Require("it knows a leader", Before.leader # "")
    /\ Submit(Actor, Event.envelope)

OnCutOnTimeout == Require("an envelope is pending", TimerRuns(Before)) /\ CutOnTimeout(Actor)

OnEntries(m) ==
    LET last == m.index + Len(m.entries)
    IN /\ Require("the entries are in its log", Before.snapshot.index <= m.index /\ last <= LastIndex(Before))
       /\ Require("there are at most max_entries", Len(m.entries) <= MaxEntries)
       /\ SendEntries(Actor, Event.peer, m.index, last)

OnHeartbeatSent(m) ==
    /\ Require("the heartbeat commits only what is committed", m.commit <= Before.commit)
    /\ Require("the heartbeat commits only what the peer has acknowledged", m.commit <= ProgressOf(Before, Event.peer).match)
    /\ SendHeartbeat(Actor, Event.peer, m.commit)

OnSnapshotSent(m) ==
    /\ Require("the snapshot ends between its own and its last applied entry",
               \E snapshot \in m.snapshot : snapshot.index \in Before.snapshot.index..Before.applied)
    /\ \E snapshot \in m.snapshot : SendSnapshot(Actor, Event.peer, snapshot.index)

OnReplicate ==
    /\ Leads /\ ToAnother
    /\ Require("it sends entries, a heartbeat or a snapshot", \E m \in Event.sent : m.kind \in LeadersKinds)
    /\ \E m \in Event.sent :
        CASE m.kind = "Append" -> OnEntries(m) [] m.kind = "Heartbeat" -> OnHeartbeatSent(m) [] OTHER -> OnSnapshotSent(m)

\* The log does not say how much of a message the node heeded, so this takes the most that explains the event.
\* If nothing does, the answer in full shows what differs. A config may have lowered the absolute size since
\* an envelope was forwarded, and then that is lost.
OnReceive ==
    LET m == Event.message
        hint == IF Event.sent = {} THEN 0 ELSE Min(m.index, (CHOOSE reply \in Event.sent : TRUE).index)
        Explains(heeds) ==
            \E answer \in {Heeding(m, heeds)} :
                /\ Event.state \subseteq {StateOf(answer.node)}
                /\ Event.sent \subseteq answer.replies \/ Event.sent \subseteq IdleReplies(answer.node, m, hint)
        Heeded(heeds) == Handle(m, heeds, hint, Event.again) /\ network' \ network = Event.sent
        InFull == IF Event.again THEN ReceiveCopy(m) ELSE Receive(m)
    IN /\ Require("the message was sent", m \in network)
       /\ IF \E envelope \in m.envelope : envelope.size > Limits.absolute
          THEN IF Event.again THEN UNCHANGED vars ELSE Lose(m)
          ELSE IF m.kind = "Forward" THEN InFull
          ELSE IF Explains("all") THEN Heeded("all")
          ELSE IF Explains("term") THEN Heeded("term")
          ELSE IF Explains("nothing") THEN Heeded("nothing")
          ELSE InFull

OnAdvanceCommit ==
    LET index == Event.index
        holders == {Actor} \cup {peer \in DOMAIN Before.progress : Before.progress[peer].match >= index}
    IN /\ Leads
       /\ Require("the entry is in its log, and not yet committed", index \in (Before.commit + 1)..LastIndex(Before))
       /\ Require("the entry is of its own term", MayCommit(Before, index))
       /\ Require("a majority holds the entry", IsQuorum(Before, holders))
       /\ CommitUpTo(Actor, index, \E state \in Event.state : state.role = "leader")

OnWriteBlock == Require("a committed entry waits", Before.applied < Before.commit) /\ WriteBlock(Actor)

OnCompact ==
    /\ Require("the snapshot ends at an entry that it has applied since its last", Event.index \in (Before.snapshot.index + 1)..Before.applied)
    /\ CompactUpTo(Actor, Event.index)

\* What it finds on its disk is what it had.
OnRestart ==
    /\ Restart(Actor)
    /\ Agree("snapshot", Before.snapshot, Event.snapshot)
    /\ Agree("entries", Before.log, Event.entries)
    /\ Agree("last_hash", Hash(LastOf(Before.blocks)), Event.last_hash)

AgreesWith(after) ==
    LET added == IF after.role # "leader" THEN <<>>
                 ELSE SubSeq(after.log, LastIndex(Before) - after.snapshot.index + 1, Len(after.log))
        cut == {added[i].block : i \in DOMAIN added} \ {NoBlock}
        stored == IF Len(after.blocks) > Len(Before.blocks) THEN Hash(LastOf(after.blocks)) ELSE ""
    IN /\ \A state \in Event.state : Agree("state", StateOf(after), state)
       /\ Agree("sent", network' \ network, Event.sent)
       /\ Agree("cut", {Hash(block) : block \in cut}, {Event.cut[i].hash : i \in DOMAIN Event.cut})
       /\ Agree("stored", stored, Event.stored)

Remember(after) ==
    LET newly == (Max(Before.commit, after.snapshot.index) + 1)..after.commit
        configs == {EntryAt(after, i).block.data[1] : i \in {i \in newly : MembersIn(EntryAt(after, i).block) # {}}}
    IN /\ committed' = [committed EXCEPT ![Actor] = SnapshotAt(after, after.commit)]
       /\ limits' = limits @@ [sequence \in {config.sequence : config \in configs} |->
                                  (CHOOSE config \in configs : config.sequence = sequence).limits]

Logged ==
    /\ CASE Event.action = "Receive" -> OnReceive
         [] Event.action = "Replicate" -> OnReplicate
         [] Event.action = "Submit" -> OnSubmit
         [] Event.action = "WriteBlock" -> OnWriteBlock
         [] Event.action = "AdvanceCommit" -> OnAdvanceCommit
         [] Event.action = "CutOnTimeout" -> OnCutOnTimeout
         [] Event.action = "Timeout" -> OnTimeout
         [] Event.action = "RequestVote" -> OnRequestVote
         [] Event.action = "Campaign" -> OnCampaign
         [] Event.action = "Lead" -> OnLead
         [] Event.action = "StepDown" -> StepDown(Actor)
         [] Event.action = "TellTerm" -> OnTellTerm
         [] Event.action = "StartCutting" -> OnStartCutting
         [] Event.action = "Compact" -> OnCompact
         [] Event.action = "CatchUp" -> FetchBlock(Actor, Event.peer, Event.number)
         [] Event.action = "Restart" -> OnRestart
    /\ \E after \in {nodes'[Actor]} : AgreesWith(after) /\ Remember(after)

-----------------------------------------------------------------------------
\* Steps that no node logs

\* Stored blocks are dropped, but for a node's last. One is put back when a peer fetches it.
Swap ==
    LET Put(all, slot) == [all EXCEPT ![slot.node].blocks[slot.number] = slot.block]
    IN nodes' = ApaFoldSeqLeft(Put, nodes, Event.slots) /\ submitted' = {} /\ UNCHANGED network

Step ==
    CASE Event.action = "Lose" -> Lose(Event.message) /\ UNCHANGED <<committed, limits>>
      [] Event.action = "Swap" -> Swap /\ UNCHANGED <<committed, limits>>
      [] OTHER -> Logged

TraceInit ==
    /\ InitWith([i \in 1..PreambleLength |-> [term |-> 1, block |-> NoBlock]], PreambleHolders)
    /\ committed = [n \in Nodes |-> NewNode.snapshot] /\ limits = (0 :> GenesisLimits)

TraceNext ==
    Follow(Step, [nodes |-> nodes, network |-> network, submitted |-> submitted,
                  committed |-> committed, limits |-> limits])
=============================================================================
