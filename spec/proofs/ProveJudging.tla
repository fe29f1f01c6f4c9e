---------------------------- MODULE ProveJudging ----------------------------
(***************************************************************************)
(* Judging from any state, on any transaction. Only Apalache reads this.   *)
(***************************************************************************)
EXTENDS Judging, AnyTransaction, WrongRules

ProofInit == LET genesis == AnyEntries(0) IN StartFrom(genesis)

ProofNext == (LET tx == AnyTransaction(0) IN JudgeOne(tx)) \/ EndBlock(Gen(3))

AnyState == view = AnyView(0) /\ next = Gen(1) /\ serial = AnyEntries(0) /\ sound \in BOOLEAN

\* Far into a chain, in a block that has deleted a key and set another's policy.
Interesting ==
    /\ next[1] > 1000000 /\ next[2] > 1000
    /\ \E key \in view.written : key \in DOMAIN view.settled /\ key \notin DOMAIN view.current
    /\ \E key \in view.repolicied : Lookup(view.current, key).policy # Lookup(view.settled, key).policy
=============================================================================
