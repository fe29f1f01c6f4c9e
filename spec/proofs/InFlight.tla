------------------------------ MODULE InFlight ------------------------------
(***************************************************************************)
(* The transactions that some sparse peer is not done with, and what a     *)
(* serial peer makes of them. Deferring puts sparse peers beside it.       *)
(*                                                                         *)
(* They stand in a window of at most N, which slides along the chain. A    *)
(* transaction's stamp is its place in the whole chain, and an entry is    *)
(* the stamp of its writer, or 0 for the genesis. So no variable grows     *)
(* with the chain.                                                         *)
(*                                                                         *)
(* Values, policies and codes are left out. A transaction comes with the   *)
(* effects of its serial verdict, which may be any.                        *)
(***************************************************************************)
EXTENDS Integers, Apalache

(*
  What is fixed when a transaction is ordered, besides its stamp, block and id:
    names    the contracts on its label
    writes   the keys whose value or policy it asks to set
    uses     the footprint of each peer's share
    changes  the keys that its serial verdict updates
    guards   the keys that its serial verdict repolicies

  How far each peer has got with it:
    stage    "absent", "waiting", "voted", "decided" or "stored"
    found    the entries that the peer's updates replaced
    heard    the contracts for which the peer has a vote
    voters   the peers that have ever cast one

  @typeAlias: flight = { stamp: Int, block: Int, id: Int, names: Set(Str), writes: Set(Str),
      uses: Str -> Set(Str), changes: Set(Str), guards: Set(Str), stage: Str -> Str,
      found: Str -> (Str -> Int), heard: Str -> Set(Str), voters: Set(Str) };
*)
InFlight_aliases == TRUE

CONSTANTS
    \* @type: Set(Str);
    Peers,
    \* @type: Set(Str);
    Keys,
    \* The ids whose use is followed from block to block. A transaction may have any other.
    \* @type: Set(Int);
    Watched,
    \* @type: Int;
    N

VARIABLES
    \* Each peer's contracts and keys. They never change.
    \* @type: Str -> Set(Str);
    covers,
    \* @type: Str -> Set(Str);
    holds,
    \* @type: Set($flight);
    window,
    \* How many transactions have been queued, and how many blocks cut.
    \* @type: Int;
    queued,
    \* @type: Int;
    cut,
    \* How many transactions have left the window, and the serial state after them.
    \* @type: Int;
    retired,
    \* @type: Str -> Int;
    origin,
    \* The block that first used each id, or 0.
    \* @type: Int -> Int;
    firstUse

chainVars == <<covers, holds, queued, cut, retired, origin, firstUse>>

Zeros == [k \in Keys |-> 0]

\* @type: (Str, $flight) => Set(Str);
Speaks(n, t) == covers[n] \cap t.names
\* @type: (Str, $flight) => Bool;
Concerns(n, t) == \E c \in t.names : c \in covers[n]

\* A verdict touches only keys that the transaction writes, and its label brings it to all who hold them.
\* @type: $flight => Bool;
Plausible(t) ==
    /\ t.changes \cup t.guards \subseteq t.writes
    /\ \A n \in Peers :
        LET held == holds[n]
        IN /\ t.writes \cap held \subseteq t.uses[n] /\ t.uses[n] \subseteq held
           /\ (\E k \in t.changes \cup t.guards : k \in held) => Concerns(n, t)

\* A key's entry once some transactions have been applied, in order, on top of `entry`.
\* @type: (Set($flight), Str, Int) => Int;
After(some, k, entry) ==
    LET stamps == {t.stamp : t \in {t \in some : k \in t.changes}}
    IN IF stamps = {} THEN entry ELSE CHOOSE i \in stamps : \A j \in stamps : j <= i

-----------------------------------------------------------------------------
\* The serial peer's view before a transaction, field by field as in Rules

SerialAsOf(number, k) == After({q \in window : q.block <= number}, k, origin[k])

\* @type: ($flight, Str) => Int;
SerialSettled(t, k) == SerialAsOf(t.block - 1, k)
\* @type: ($flight, Str) => Int;
SerialCurrent(t, k) == After({q \in window : q.stamp < t.stamp}, k, origin[k])
\* @type: ($flight, Str) => Bool;
SerialWritten(t, k) == \E q \in window : q.stamp < t.stamp /\ q.block = t.block /\ k \in q.changes
\* @type: ($flight, Str) => Bool;
SerialRepolicied(t, k) == \E q \in window : q.stamp < t.stamp /\ q.block = t.block /\ k \in q.guards
\* @type: ($flight, Int) => Bool;
SerialUsed(t, id) == 0 < firstUse[id] /\ firstUse[id] < t.block

\* Itself, or an earlier transaction of its block with its id. The verdicts on those give `admitted`.
\* @type: ($flight, $flight) => Bool;
CopyOf(q, t) == q.stamp <= t.stamp /\ q.block = t.block /\ q.id = t.id

-----------------------------------------------------------------------------
ChainInit ==
    window = {} /\ queued = 0 /\ cut = 0 /\ retired = 0 /\ origin = Zeros /\ firstUse = [id \in Watched |-> 0]

\* The orderer queues a transaction for the next block.
\* @type: $flight => Bool;
Queue(t) ==
    /\ queued < retired + N /\ Plausible(t)
    /\ window' = window \cup {[t EXCEPT !.stamp = queued + 1, !.block = cut + 1, !.voters = {},
                                        !.stage = [n \in Peers |-> "absent"], !.heard = [n \in Peers |-> {}],
                                        !.found = [n \in Peers |-> Zeros]]}
    /\ queued' = queued + 1
    /\ firstUse' = [id \in Watched |-> IF id = t.id /\ firstUse[id] = 0 THEN cut + 1 ELSE firstUse[id]]
    /\ UNCHANGED <<covers, holds, cut, retired, origin>>

\* The orderer cuts that block.
CutBlock == cut' = cut + 1 /\ UNCHANGED <<covers, holds, window, queued, retired, origin, firstUse>>

\* The blocks that end with this transaction leave the window.
\* @type: $flight => Bool;
Slide(last) ==
    /\ \A t \in window : t.block = last.block => t.stamp <= last.stamp
    /\ window' = {t \in window : t.stamp > last.stamp} /\ retired' = last.stamp
    /\ origin' = [k \in Keys |-> SerialAsOf(last.block, k)]
    /\ UNCHANGED <<covers, holds, queued, cut, firstUse>>
=============================================================================
