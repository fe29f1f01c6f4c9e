------------------------------ MODULE Scenarios -----------------------------
(***************************************************************************)
(* Scripts for MCOrdering: ways to start, and schedules on which one wrong *)
(* rule shows. Raft's classic failures lie too deep for a search to reach  *)
(* in seconds.                                                             *)
(***************************************************************************)
EXTENDS MCOrdering

\* A node asks one peer for a pre-vote and then a vote. Asking only once tells it the peer's term, if
\* that is later, and otherwise makes it a candidate.
Elect(n, voter) ==
    LET ask == Between("RequestVote", n, voter)
    IN <<Step("Timeout", n), ask, ask>>
LearnTerm(n, peer) == <<Step("Timeout", n), Between("RequestVote", n, peer)>>
Send(n, peer, times) == [i \in 1..times |-> Between("Replicate", n, peer)]
Order(n, id) == <<Submitting(n, Small(id))>>
Once(name, n) == <<Step(name, n)>>

\* n1 leads and may cut. n3 has heard nothing.
Begin == Elect("n1", "n2") \o Send("n1", "n2", 1)

FirstLeader == <<Begin>>
AllInStep == <<Begin \o Send("n1", "n2", 1) \o Send("n1", "n3", 1)>>

\* n1 and n3 both stand in term 1, and n2 has not voted.
TwoCandidates == <<LearnTerm("n1", "n2") \o LearnTerm("n3", "n2")>>

\* Figure 8 of the Raft paper. n1's entry of term 1 reaches a majority in term 3,
\* and n3, which holds another of term 2, can still be elected.
OldEntryOnMajority == <<
    Elect("n1", "n2") \o LearnTerm("n3", "n2") \o Elect("n3", "n2")
    \o Once("Restart", "n1") \o LearnTerm("n1", "n2") \o Elect("n1", "n2") \o Send("n1", "n2", 2)
    \o Once("Restart", "n3") \o LearnTerm("n3", "n2") \o Elect("n3", "n2") >>

\* n1 and n3 both pass the pre-vote for term 1, and n2 restarts between their requests.
VoterRestarts == <<
    LearnTerm("n3", "n2") \o Elect("n1", "n2") \o Once("Restart", "n2") \o <<Between("RequestVote", "n3", "n2")>> >>

\* n2 takes over with a block in its log that is not stored yet.
TakeoverWithBlockInFlight == <<
    Begin \o Order("n1", 1) \o Send("n1", "n2", 1) \o LearnTerm("n3", "n2") \o Elect("n2", "n3")
    \o Order("n2", 2) \o Order("n2", 3) \o Send("n2", "n3", 6) >>

\* Only n1 and n2 hold block 1 when n2 restarts and n3 stands for election.
HolderRestarts == <<
    Begin \o Order("n1", 1) \o Send("n1", "n2", 2) \o Once("Restart", "n2")
    \o Elect("n3", "n2") \o Send("n3", "n2", 1) \o Order("n3", 2) \o Send("n3", "n2", 1) >>

\* n3 gets a snapshot of two blocks, and the first of them twice.
RepeatedFetch == <<
    Begin \o Order("n1", 1) \o Order("n1", 2) \o Send("n1", "n2", 2) \o Once("Compact", "n1") \o Send("n1", "n3", 1)
    \o <<Fetching("n3", "n1", 1), Fetching("n3", "n1", 1), Fetching("n3", "n1", 2)>> \o Send("n1", "n3", 1) >>

\* n1 has a block that nobody else got, where n2 has put entries of term 2.
DivergentTail == <<
    Begin \o Order("n1", 1) \o LearnTerm("n3", "n2") \o Elect("n2", "n3") \o Send("n2", "n3", 3)
    \o Order("n2", 2) \o Send("n2", "n1", 4) >>

\* The batch timer fires just after the count has cut the batch.
LateTimer == <<Begin \o Order("n1", 1) \o Once("CutOnTimeout", "n1") \o Send("n1", "n2", 2)>>

\* The leader restarts with a block in flight, and is elected again.
LeaderRestarts == <<Begin \o Order("n1", 1) \o Once("Restart", "n1") \o Elect("n1", "n2")>>

AllScenarios ==
    OldEntryOnMajority \o VoterRestarts \o TakeoverWithBlockInFlight \o HolderRestarts
    \o RepeatedFetch \o DivergentTail \o LateTimer \o LeaderRestarts

\* n3 is removed while it hears nothing, and the others go on without it.
RemovedUnawares == <<
    Begin \o <<Submitting("n1", Reconfiguration(7, Three \ {"n3"}))>> \o Send("n1", "n2", 2) \o Order("n2", 1)
    \o Send("n1", "n2", 2) \o Once("Compact", "n2") \o Once("Restart", "n2") >>

\* A follower is sent a snapshot of entries that it holds, and one that it must take in place of its log.
SnapshotOfHeldEntries == <<
    Begin \o Order("n1", 1) \o Send("n1", "n2", 1) \o LearnTerm("n3", "n2") \o Elect("n2", "n3") \o Send("n2", "n3", 4)
    \o Order("n2", 2) \o Order("n2", 3) \o Send("n2", "n3", 3) \o Once("Compact", "n2") \o Send("n2", "n1", 2) >>

\* Terms run ahead of indexes, and a node with a longer but older log asks for votes.
LongerButOlder == <<
    Begin \o Order("n1", 1) \o Order("n1", 2) \o LearnTerm("n3", "n2") \o Elect("n2", "n3") \o Send("n2", "n3", 3)
    \o Once("Restart", "n1") \o LearnTerm("n1", "n3") \o Elect("n1", "n3") \o Once("Restart", "n2") \o Elect("n3", "n1") >>

\* Both go on after a snapshot, and a new leader overwrites an entry that follows one.
AfterSnapshots == <<
    Begin \o Order("n1", 1) \o Order("n1", 2) \o Send("n1", "n2", 3) \o Once("Compact", "n1") \o Once("Compact", "n2")
    \o Order("n1", 3) \o Send("n1", "n2", 2) \o Order("n1", 4) \o Once("Compact", "n1") \o LearnTerm("n3", "n2")
    \o Elect("n2", "n3") \o Send("n2", "n1", 3) \o Once("Restart", "n1") >>

ScriptedEnvelopes == {Small(id) : id \in 1..4} \cup {Reconfiguration(7, Three \ {"n3"})}

\* A restart is always possible, so each of these comes to its end, and the run goes on.
EveryScenario ==
    LET all == AllScenarios \o RemovedUnawares \o SnapshotOfHeldEntries \o LongerButOlder \o AfterSnapshots
    IN [i \in DOMAIN all |-> all[i] \o Once("Restart", "n3")]
=============================================================================
