--------------------------- MODULE WrongValidation --------------------------
(***************************************************************************)
(* Wrong rules that break the Promise, to show that its checks can fail.   *)
(* A model puts one in place of the right definition.                      *)
(***************************************************************************)
EXTENDS MCValidation

\* For ReadCode: a range rechecks only the keys that it returned, and misses inserts.
ReadCodeIgnoringInserts(read, view) ==
    IF read.kind = "range"
    THEN LET returned == {key \in DOMAIN read.seen : read.seen[key] # NoVersion}
         IN IF StillHolds([read EXCEPT !.seen = Only(@, returned)], view.current)
            THEN "VALID" ELSE "PHANTOM_READ_CONFLICT"
    ELSE IF StillHolds(read, view.current) /\ DOMAIN read.seen \cap view.written = {}
         THEN "VALID" ELSE "MVCC_READ_CONFLICT"

\* For ReadCode: reads are checked against the previous block's state alone.
ReadCodeIgnoringTheBlock(read, view) ==
    IF StillHolds(read, view.settled) THEN "VALID"
    ELSE IF read.kind = "range" THEN "PHANTOM_READ_CONFLICT" ELSE "MVCC_READ_CONFLICT"

\* For Commit: ids are indexed when a block arrives, so later blocks count as well.
CommitWithQueuedIds ==
    /\ Len(codes) < Len(chain)
    /\ LET number == Len(codes) + 1
           others == UNION {IdsIn(chain[b]) : b \in DOMAIN chain \ {number}}
           next == ValidateBlock([codes |-> codes, state |-> state, ids |-> others], chain[number])
       IN codes' = next.codes /\ state' = next.state /\ ids' = ids \cup IdsIn(chain[number])
    /\ UNCHANGED submissionVars
=============================================================================
