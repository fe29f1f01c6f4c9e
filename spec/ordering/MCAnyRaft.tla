----------------------------- MODULE MCAnyRaft ------------------------------
(***************************************************************************)
(* All of Ordering's Next within bounds, and not only the reference's own  *)
(* choices. It has far more runs, so there are three ways to try them: in  *)
(* full on two nodes, a few steps from each state of a script, and at      *)
(* random. The reference cannot replay these runs.                         *)
(***************************************************************************)
EXTENDS Scenarios

CONSTANTS
    \* The last term, and the last index of a log.
    MaxTerm, MaxIndex,
    \* The most steps in a detour from a script.
    DetourSteps

\* For OwnChoices
AnyChoices == FALSE
\* For Preamble
OneBlank == <<[term |-> 1, block |-> NoBlock]>>

Two == {"n1", "n2"}
HardScenarios == DivergentTail \o RemovedUnawares

\* It records the node that changed, and the messages that came or went.
AnyStep ==
    /\ Next /\ vars' # vars /\ Cardinality(network') <= MaxInFlight
    /\ \A n \in Nodes : nodes'[n].term <= MaxTerm /\ LastIndex(nodes'[n]) <= MaxIndex
    /\ LET changed == {n \in Nodes : nodes'[n] # nodes[n]}
       IN action' = [Step("Next", IF changed = {} THEN "" ELSE CHOOSE n \in changed : TRUE)
                        EXCEPT !.message = (network \ network') \cup (network' \ network)]
    /\ UNCHANGED budget

\* Every run from the end of a script.
FullSpec == MCInit /\ [][IF cue[2] <= Len(Script) THEN MCNext ELSE AnyStep /\ UNCHANGED cue]_<<View, action>>

\* Every detour from any state of a script. The cue counts a detour's steps on from the script's end.
DetourNext ==
    \/ cue[2] <= Len(Script) /\ MCNext
    \/ /\ cue[2] <= Len(Script) + DetourSteps /\ AnyStep
       /\ cue' = <<cue[1], Max(cue[2], Len(Script) + 1) + 1>>
DetourSpec == MCInit /\ [][DetourNext]_<<View, action>>

\* Steps that are all chosen evenly would seldom commit a block, so the reference's are mixed in.
AnyWalkSpec == MCInit /\ [][WalkNext \/ \E odds \in 1..4 : AnyStep /\ UNCHANGED cue]_<<View, action>>
=============================================================================
