---------------------------- MODULE Dependencies ----------------------------
(***************************************************************************)
(* When a later transaction must wait for an earlier one. Seven kinds of   *)
(* edge are SmartFabric's (Thakkar and Natarajan, section 3.1.1), and      *)
(* Fabric's exact codes need three more: pw, id and config.                *)
(*                                                                         *)
(*                   the later one      the earlier one                    *)
(*   rw, ep-rw       reads a key that   writes                             *)
(*   wr, ep-wr       writes a key that  reads                              *)
(*   ww, ep-ww       writes a key that  writes                             *)
(*   pr              scans a range      writes inside                      *)
(*   pw              writes inside a    range that it scans                *)
(*   id              has the id of      a transaction of the same block    *)
(*   config          either one changes the channel's configuration        *)
(*                                                                         *)
(* The ep- kinds are those whose key is a contract's definition. An edge   *)
(* ignores versions and the kind of write: it orders, and decides nothing. *)
(***************************************************************************)
EXTENDS Rules

\* The keys that judging a transaction looks up, those it writes aside. Everyone
\* consults the configuration, which makes a config block a barrier.
\* @type: $tx => Set($key);
Consulted(tx) ==
    KeysRead(tx, "get") \cup {Definition(contract) : contract \in Checked(tx) \ {Lifecycle}} \cup {Config}

\* Every key that can matter to a transaction's verdict.
\* @type: $tx => Set($key);
Footprint(tx) == Consulted(tx) \cup KeysRead(tx, "range") \cup Written(tx)

\* @type: (Set($key), Str, Str) => Set(Str);
Labels(keys, onData, onDefinition) ==
    {IF key = Config THEN "config" ELSE IF key[1] = Lifecycle THEN onDefinition ELSE onData : key \in keys}

\* @type: ($tx, $tx, Bool) => Set(Str);
Conflicts(earlier, later, sameBlock) ==
    Labels(Written(earlier) \cap Consulted(later), "rw", "ep-rw")
    \cup Labels(Consulted(earlier) \cap Written(later), "wr", "ep-wr")
    \cup Labels(Written(earlier) \cap Written(later), "ww", "ep-ww")
    \cup {"pr" : key \in Written(earlier) \cap KeysRead(later, "range")}
    \cup {"pw" : key \in KeysRead(earlier, "range") \cap Written(later)}
    \cup IF sameBlock /\ earlier.id = later.id THEN {"id"} ELSE {}

-----------------------------------------------------------------------------
\* What the edges are for: a transaction that waits for nobody sees what a serial peer would.

\* The view that a serial peer has of the transaction at an index of the block after this ledger.
\* @type: ($ledger, $block, Int) => $view;
SerialView(ledger, block, index) == JudgeAll(ledger, SubSeq(block, 1, index)).view

\* Whether two views agree on all that can matter to a transaction.
\* @type: ($tx, $view, $view) => Bool;
LookAlike(tx, one, other) ==
    /\ \A key \in Footprint(tx) : Lookup(one.current, key) = Lookup(other.current, key)
    /\ \A key \in Consulted(tx) \cup Written(tx) :
        /\ Lookup(one.settled, key) = Lookup(other.settled, key)
        /\ key \in one.written <=> key \in other.written
    /\ \A key \in Written(tx) : key \in one.repolicied <=> key \in other.repolicied
    /\ tx.id \in one.admitted <=> tx.id \in other.admitted
    /\ tx.id \in one.used <=> tx.id \in other.used

\* Whether a worker's job goes from one of these steps only to the next, and ends only after the last.
\* @type: (Seq(Str), $position -> { due: Str, a }, $position -> { due: Str, a }) => Bool;
InTurn(steps, before, after) ==
    /\ \A p \in DOMAIN after \ DOMAIN before : after[p].due = steps[1]
    /\ \A p \in DOMAIN before : \E i \in DOMAIN steps :
        /\ before[p].due = steps[i]
        /\ IF p \notin DOMAIN after THEN i = Len(steps)
           ELSE after[p] = before[p] \/ (i < Len(steps) /\ after[p].due = steps[i + 1])
=============================================================================
