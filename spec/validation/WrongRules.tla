----------------------------- MODULE WrongRules -----------------------------
(***************************************************************************)
(* Wrong rules of validation. A model or a proof puts one in place of the  *)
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

\* For ReadCode: a peer that refuses everything.
\* @type: ($read, $view) => Str;
ReadCodeRefusingAll(read, view) == "MVCC_READ_CONFLICT"

\* For Meets: any endorser will do.
\* @type: ($tx, Str, $view) => Bool;
MetByAnyone(tx, policy, view) == tx.endorsers # {}

\* For FormCode: an id is checked within its block alone.
\* @type: ($tx, $view) => Str;
FormCodeIgnoringOldIds(tx, view) == IF tx.flaw = "" THEN "VALID" ELSE tx.flaw

\* For Updates: a key that exists keeps its version, so that updates are lost.
\* @type: ($tx, $position, $state) => $state;
UpdatesKeepingVersions(tx, position, state) ==
    [key \in DOMAIN tx.writes |->
        [version |-> IF Lookup(state, key) = Absent THEN position ELSE state[key].version, value |-> tx.writes[key], policy |-> ""]]

\* For Unexpired: private data stays for ever.
\* @type: ($state, Int) => $state;
NeverExpired(state, number) == state
=============================================================================
