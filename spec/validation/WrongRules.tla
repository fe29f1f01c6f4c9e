----------------------------- MODULE WrongRules -----------------------------
(***************************************************************************)
(* Wrong ways to check a read. A model or a proof puts one in place of the *)
(* right definition.                                                       *)
(***************************************************************************)
EXTENDS Rules

\* For ReadCode: a range rechecks only the keys that it returned, and misses inserts.
\* @type: ($read, $view) => Str;
ReadCodeIgnoringInserts(read, view) ==
    IF read.kind = "range"
    THEN LET returned == {key \in DOMAIN read.seen : read.seen[key] # NoVersion}
         IN IF StillHolds([read EXCEPT !.seen = Only(@, returned)], view.current)
            THEN "VALID" ELSE "PHANTOM_READ_CONFLICT"
    ELSE IF StillHolds(read, view.current) /\ DOMAIN read.seen \cap view.written = {}
         THEN "VALID" ELSE "MVCC_READ_CONFLICT"

\* For ReadCode: reads are checked against the previous block's state alone.
\* @type: ($read, $view) => Str;
ReadCodeIgnoringTheBlock(read, view) ==
    IF StillHolds(read, view.settled) THEN "VALID"
    ELSE IF read.kind = "range" THEN "PHANTOM_READ_CONFLICT" ELSE "MVCC_READ_CONFLICT"
=============================================================================
