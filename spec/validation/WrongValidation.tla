--------------------------- MODULE WrongValidation --------------------------
(***************************************************************************)
(* Wrong rules that break the Promise, to show that its checks can fail.   *)
(* A model puts one in place of the right definition.                      *)
(***************************************************************************)
EXTENDS MCValidation, WrongRules

\* For Commit: ids are indexed when a block arrives, so later blocks count as well.
CommitWithQueuedIds ==
    /\ Len(codes) < Len(chain)
    /\ LET number == Len(codes) + 1
           others == UNION {IdsIn(chain[b]) : b \in DOMAIN chain \ {number}}
           next == ValidateBlock([codes |-> codes, state |-> state, ids |-> others], chain[number])
       IN codes' = next.codes /\ state' = next.state /\ ids' = ids \cup IdsIn(chain[number])
    /\ UNCHANGED submissionVars
=============================================================================
