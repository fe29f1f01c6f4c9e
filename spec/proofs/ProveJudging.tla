---------------------------- MODULE ProveJudging ----------------------------
(***************************************************************************)
(* Judging from any state, on any transaction. Only Apalache reads this.   *)
(***************************************************************************)
EXTENDS Judging, AnyTransaction, WrongRules

ProofInit == LET genesis == AnyEntries(0) IN (\A key \in DOMAIN genesis : genesis[key].value # "") /\ StartFrom(genesis)

\* A flaw is none of the codes that the rules give, and the configuration has no policy of its own.
\* @type: $tx => Bool;
WellFormed(tx) == tx.flaw \notin Codes \ Flaws /\ Config \notin DOMAIN tx.policies

ProofNext == (\E tx \in {AnyTransaction(0)} : WellFormed(tx) /\ JudgeOne(tx)) \/ EndBlock

\* SameState fixes the Promise's two states, so they need not be made up too.
AnyState ==
    /\ view = AnyView(0) /\ next = Gen(1) /\ blockIds = Gen(3) /\ held = Gen(1)
    /\ shown = [start |-> view.settled, now |-> view.current, changed |-> AnyKeys(3), contested |-> AnyKeys(4),
               taken |-> Gen(6), spent |-> Gen(3)]

\* Far into a chain, in a block that has deleted a key and set another's policy.
Interesting ==
    /\ next[1] > 1000000 /\ next[2] > 1000
    /\ \E key \in view.written : key \in DOMAIN view.settled /\ key \notin DOMAIN view.current
    /\ \E key \in view.repolicied : Lookup(view.current, key).policy # Lookup(view.settled, key).policy
=============================================================================
