------------------------------ MODULE MCJudging -----------------------------
(***************************************************************************)
(* Judging within bounds, so that TLC guards the inductive invariant where *)
(* Apalache is not at hand.                                                *)
(***************************************************************************)
EXTENDS Judging, Workloads

CONSTANT MaxBlocks, MaxSlots

\* An endorser saw the key as the block began, or saw it absent.
Endorsed(request, snapshot) ==
    [request EXCEPT !.id = next[1] * MaxSlots + next[2], !.reads = [i \in DOMAIN @ |->
        [@[i] EXCEPT !.seen = [key \in DOMAIN @ |-> Lookup(snapshot, key).version]]]]

MCNext ==
    \/ next[2] < MaxSlots /\ \E request \in TwoKeys \cup KeyPolicies, snapshot \in {view.settled, GenesisWith({})} :
        JudgeOne(Endorsed(request, snapshot))
    \/ next[2] > 0 /\ next[1] < MaxBlocks /\ EndBlock

MCSpec == StartFrom(GenesisWith({A})) /\ [][MCNext]_vars
=============================================================================
