----------------------------- MODULE MCOrdering -----------------------------
(***************************************************************************)
(* Ordering within bounds, with the reference's own choices. A run first   *)
(* follows a script, if it has one, and then takes every schedule that its *)
(* budgets allow. MCAnyRaft has the rest of Next.                          *)
(*                                                                         *)
(* Two things keep that search small, and narrow it. A node sends only     *)
(* messages that would change something. And unless a model replaces       *)
(* Prompt, it finishes its own bookkeeping before anything else happens.   *)
(* Random walks have neither limit.                                        *)
(***************************************************************************)
EXTENDS Conduct

CONSTANTS
    \* How often each of these may happen after the script.
    Timeouts, Submissions, Restarts, Compactions, Losses, Copies,
    \* The most messages in the network at once.
    MaxInFlight,
    \* A sequence of scripts, each a sequence of steps. A run follows one of them.
    Scripts,
    \* Whether timeouts and clients come to the rescue when all else has stopped.
    Rescues

VARIABLES
    \* The last action and its arguments. Each action fills in those that it has.
    \* @type: { name: Str, node: Str, peer: Str, number: Int, envelope: Set($envelope), message: Set($message) };
    action,
    \* Which script the run follows, and its next step.
    \* @type: <<Int, Int>>;
    cue,
    \* How often each budgeted action may still happen.
    \* @type: Str -> Int;
    budget

View == <<vars, cue, budget>>

One == {"n1"}
Three == {"n1", "n2", "n3"}
Four == Three \cup {"n4"}
Five == Four \cup {"n5"}
Small(id) == [id |-> id, size |-> 1, members |-> {}, sequence |-> 0]
Reconfiguration(id, members) == [id |-> id, size |-> 1, members |-> members, sequence |-> 1]
OneEnvelope == {Small(1)}
TwoEnvelopes == {Small(1), Small(2)}
Removals == {Reconfiguration(7, Three \ {"n1"}), Reconfiguration(8, Three \ {"n3"})}
Addition == {Reconfiguration(9, Four)}
\* The second config is in sequence only after the first, and the last two change two consenters at once.
TwoChanges ==
    {Small(1), Reconfiguration(7, Three \ {"n3"}), [Reconfiguration(8, One) EXCEPT !.sequence = 2], Reconfiguration(9, One),
     Reconfiguration(10, Five)}
Sized == TwoEnvelopes \cup {[Small(size + 1) EXCEPT !.size = size] : size \in 2..5}
Changes == <<Four, Five, Four, Three>>
AnyEnvelope == Sized \cup {[Reconfiguration(10 + i, Changes[i]) EXCEPT !.sequence = i] : i \in DOMAIN Changes}
NoScript == << <<>> >>

Step(name, n) == [name |-> name, node |-> n, peer |-> "", number |-> 0, envelope |-> {}, message |-> {}]
Between(name, n, peer) == [Step(name, n) EXCEPT !.peer = peer]
Submitting(n, envelope) == [Step("Submit", n) EXCEPT !.envelope = {envelope}]
Fetching(n, peer, number) == [Between("CatchUp", n, peer) EXCEPT !.number = number]
Carrying(name, m) == [Step(name, m.receiver) EXCEPT !.message = {m}]

Do(step) ==
    LET n == step.node
    IN /\ CASE step.name = "Timeout" -> Timeout(n)
            [] step.name = "RequestVote" -> RequestVote(n, step.peer)
            [] step.name = "Campaign" -> Campaign(n)
            [] step.name = "Lead" -> Lead(n)
            [] step.name = "StartCutting" -> StartCutting(n)
            [] step.name = "Submit" -> \E envelope \in step.envelope : Submit(n, envelope)
            [] step.name = "CutOnTimeout" -> CutOnTimeout(n)
            [] step.name = "Replicate" -> Replicate(n, step.peer)
            [] step.name = "AdvanceCommit" -> AdvanceCommit(n)
            [] step.name = "Receive" -> \E m \in step.message : Receive(m)
            [] step.name = "ReceiveCopy" -> \E m \in step.message : ReceiveCopy(m)
            [] step.name = "Lose" -> \E m \in step.message : Lose(m)
            [] step.name = "WriteBlock" -> WriteBlock(n)
            [] step.name = "Compact" -> Compact(n)
            [] step.name = "CatchUp" -> CatchUp(n, step.peer, step.number)
            [] step.name = "Restart" -> Restart(n)
       /\ action' = step

Free(step) == Do(step) /\ UNCHANGED <<cue, budget>>
Paid(step) == budget[step.name] > 0 /\ Do(step) /\ budget' = [budget EXCEPT ![step.name] = @ - 1] /\ UNCHANGED cue

MCInit ==
    /\ Init /\ action = Step("Init", "") /\ cue \in {<<script, 1>> : script \in DOMAIN Scripts}
    /\ budget = [Timeout |-> Timeouts, Submit |-> Submissions, Restart |-> Restarts,
                 Compact |-> Compactions, Lose |-> Losses, ReceiveCopy |-> Copies]

-----------------------------------------------------------------------------
\* Whether a node's bookkeeping comes before all else. In a script, it always does.
Prompt == TRUE
Unhurried == FALSE

HasChore(n) == ENABLED (Campaign(n) \/ Lead(n) \/ AdvanceCommit(n) \/ WriteBlock(n) \/ StartCutting(n))
Chore(n) ==
    \E step \in {Step(name, n) : name \in {"Campaign", "Lead", "AdvanceCommit", "WriteBlock", "StartCutting"}} :
        Free(step)

\* A script's messages arrive at once. A step of it that is not enabled is passed over.
Script == Scripts[cue[1]]
Scripted ==
    IF network # {} THEN \E m \in network : Free(Carrying("Receive", m))
    ELSE \E next \in cue[2]..Len(Script) :
        /\ \A passed \in cue[2]..(next - 1) : ~ENABLED Do(Script[passed])
        /\ Do(Script[next]) /\ cue' = <<cue[1], next + 1>> /\ UNCHANGED budget

Matters(m) ==
    /\ Cardinality(network) < MaxInFlight /\ m \notin network
    /\ \E answer \in {AnswerTo(m)} :
        answer.node # nodes[m.receiver] \/ \E reply \in answer.replies : AnswerTo(reply).node # nodes[m.sender]

Routine ==
    \/ \E m \in network : Free(Carrying("Receive", m))
    \/ \E n \in Nodes :
        \/ Free(Step("CutOnTimeout", n))
        \/ \E peer \in Nodes \ {n} :
            \/ /\ nodes[n].role \in {"precandidate", "candidate"} /\ Matters(VoteRequest(n, peer)) = TRUE
               /\ Free(Between("RequestVote", n, peer))
            \/ /\ nodes[n].role = "leader" /\ Matters(Replication(n, peer)) = TRUE
               /\ Free(Between("Replicate", n, peer))
            \/ ~CaughtUp(nodes[n]) /\ Free(Fetching(n, peer, Len(nodes[n].blocks) + 1))

Budgeted ==
    \/ \E n \in Nodes :
        \/ \E name \in {"Timeout", "Restart", "Compact"} : Paid(Step(name, n))
        \/ \E envelope \in Envelopes : Paid(Submitting(n, envelope)) /\ Cardinality(network') <= MaxInFlight
    \/ \E m \in network : \E name \in {"Lose", "ReceiveCopy"} :
        Paid(Carrying(name, m)) /\ Cardinality(network') <= MaxInFlight

InChainOf(n, envelope) ==
    \E i \in DOMAIN nodes[n].blocks : \E j \in DOMAIN nodes[n].blocks[i].data : nodes[n].blocks[i].data[j] = envelope

\* The timing that Raft needs for progress: once all is quiet and nobody leads, one
\* node with a latest log times out alone. And a client that got no block tries again.
Rescue ==
    /\ Rescues /\ ~ENABLED Routine
    /\ \E n \in Nodes :
        \/ /\ Leaders = {} /\ \A other \in Nodes : IsUpToDate(nodes[other], VoteRequest(n, other))
           /\ Free(Step("Timeout", n))
        \/ n \in Leaders /\ \E envelope \in submitted : ~InChainOf(n, envelope) /\ Free(Submitting(n, envelope))

MCNext ==
    IF (Prompt \/ cue[2] <= Len(Script)) /\ \E n \in Nodes : HasChore(n) THEN \E n \in Nodes : Chore(n)
    ELSE IF cue[2] <= Len(Script) THEN Scripted
    ELSE Routine \/ Budgeted \/ Rescue \/ (~Prompt /\ \E n \in Nodes : Chore(n))

MCSpec == MCInit /\ [][MCNext]_<<View, action>> /\ WF_View(MCNext)

\* A walk picks evenly among the instances of a top-level \E, so `odds` makes useful steps likelier than faults.
WalkNext ==
    \/ \E n \in Nodes, odds \in 1..8 :
        \/ \E name \in {"Campaign", "Lead", "AdvanceCommit", "WriteBlock", "StartCutting"} : Free(Step(name, n))
        \/ \E peer \in Nodes, name \in {"RequestVote", "Replicate"} :
            Cardinality(network) < MaxInFlight /\ Free(Between(name, n, peer)) /\ network' # network
        \/ \E m \in network : Free(Carrying("Receive", m))
        \/ Leaders = {} /\ network = {} /\ odds = 1 /\ nodes[n].role = "follower" /\ Free(Step("Timeout", n))
    \/ \E n \in Nodes, odds \in 1..2 :
        \/ \E envelope \in Envelopes : nodes[n].leader # "" /\ Paid(Submitting(n, envelope))
        \/ \E peer \in Nodes : \E number \in DOMAIN nodes[peer].blocks : Free(Fetching(n, peer, number))
        \/ Free(Step("CutOnTimeout", n)) \/ Paid(Step("Compact", n))
    \/ \E n \in Nodes : nodes[n].commit > 0 /\ \E name \in {"Timeout", "Restart"} : Paid(Step(name, n))
    \/ \E name \in {"Lose", "ReceiveCopy"} : \E m \in network : Paid(Carrying(name, m))

WalkSpec == MCInit /\ [][WalkNext]_<<View, action>>

-----------------------------------------------------------------------------
\* The promise, restated because TLC names a failed property only at the top level.
SameChain == Kept!SameChain
Linked == Kept!Linked
OnlySubmitted == Kept!OnlySubmitted
NeverShortened == [][Kept!Grows]_nodes

\* Once the faults are over, someone leads and every consenter stores all that was submitted.
EveryEnvelopeIsOrdered ==
    <>[](\E leader \in Leaders : \A n \in Members(nodes[leader]), envelope \in submitted : InChainOf(n, envelope))
=============================================================================
