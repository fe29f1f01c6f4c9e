------------------------------ MODULE Deferring -----------------------------
(***************************************************************************)
(* Deferral on stamps, for chains of any length. MCDeferring maps          *)
(* Deferral's values to these, and has TLC check each step.                *)
(*                                                                         *)
(* A vote has no content here. Instead, `sound` records whether each vote  *)
(* was cast on the serial view, and each decision had all its votes. While *)
(* that is so, ProveTally shows that a decision is the serial verdict,     *)
(* which is the one that a peer applies here.                              *)
(*                                                                         *)
(* A vote once cast may reach any peer, at any time, any number of times,  *)
(* or never. That takes in loss, repeats and resending. A peer may commit  *)
(* at any time too. Queries, snapshots and progress are left out.          *)
(***************************************************************************)
EXTENDS InFlight

VARIABLES
    \* As in SparsePeer, for each peer. In `dirty` and `ids`, 0 stands for nothing.
    \* @type: Str -> Int;
    received,
    \* @type: Str -> Int;
    height,
    \* @type: Str -> (Str -> Int);
    disk,
    \* @type: Str -> (Str -> Int);
    dirty,
    \* @type: Str -> (Int -> Int);
    ids,
    \* @type: Bool;
    sound

diskVars == <<height, disk, ids>>
peerVars == <<received, diskVars, dirty, sound>>

Init ==
    /\ ChainInit /\ sound = TRUE
    /\ received = [n \in Peers |-> 0] /\ height = [n \in Peers |-> 0]
    /\ disk = [n \in Peers |-> Zeros] /\ dirty = [n \in Peers |-> Zeros]
    /\ ids = [n \in Peers |-> [id \in Watched |-> 0]]

\* @type: (Str, $flight) => Bool;
Undecided(n, t) == t.stage[n] \in {"waiting", "voted"}
\* @type: (Str, $flight) => Bool;
Unstored(n, t) == t.stage[n] \in {"waiting", "voted", "decided"}
\* @type: (Str, $flight) => Bool;
Done(n, t) == t.stage[n] \in {"decided", "stored"}

\* Whether the peer has a block in hand: one that it has not committed, or not wholly.
Open(n, number) ==
    number <= received[n] /\ (number > height[n] \/ \E t \in window : t.block = number /\ Unstored(n, t))

-----------------------------------------------------------------------------
\* A peer's view, field by field as in ViewAt

Current(n, k) == LET entry == dirty[n][k] IN IF entry # 0 THEN entry ELSE disk[n][k]
DoneIn(n, number) == {t \in window : t.block = number /\ Done(n, t)}

\* @type: (Str, $flight, Int) => Bool;
Used(n, t, id) ==
    \/ 0 < ids[n][id] /\ ids[n][id] < t.block
    \/ \E q \in window : q.id = id /\ q.block < t.block /\ Open(n, q.block)

\* The settled entry is what the block's first writer found, or else the current one.
\* @type: (Str, $flight) => Bool;
SeesSerialView(n, t) ==
    LET done == DoneIn(n, t.block)
    IN /\ \A id \in Watched : Used(n, t, id) = SerialUsed(t, id)
       /\ \A k \in t.uses[n] :
            LET writers == {q \in done : k \in q.changes}
                written == \E q \in writers : TRUE
                current == Current(n, k)
                settled == SerialSettled(t, k)
            IN /\ current = SerialCurrent(t, k)
               /\ ~written => current = settled
               /\ \A q \in writers : (\A other \in writers : q.stamp <= other.stamp) => q.found[n][k] = settled
               /\ written = SerialWritten(t, k)
               /\ (\E q \in done : k \in q.guards) = SerialRepolicied(t, k)

\* The edges of Dependencies, by the keys that the peer holds.
\* @type: (Str, $flight, $flight) => Bool;
Clash(n, q, t) == \E k \in q.uses[n] \cap t.uses[n] : k \in q.writes \/ k \in t.writes
\* @type: (Str, $flight) => Bool;
Blocked(n, t) == \E q \in window : q.stamp < t.stamp /\ Undecided(n, q) /\ (Clash(n, q, t) \/ CopyOf(q, t))

\* @type: (Str, $flight) => Bool;
HasVotes(n, t) == \A q \in window : CopyOf(q, t) => q.names \subseteq q.heard[n]

\* The contracts for which a vote on the transaction has been cast.
\* @type: $flight => Set(Str);
Spoken(t) == UNION {Speaks(voter, t) : voter \in t.voters}

-----------------------------------------------------------------------------
\* @type: $flight => Bool;
Becomes(new) == window' = {IF t.stamp = new.stamp THEN new ELSE t : t \in window}

\* A peer receives its excerpt of the next block.
Deliver(n) ==
    /\ received[n] < cut /\ received' = [received EXCEPT ![n] = @ + 1]
    /\ window' = {[t EXCEPT !.stage[n] = IF t.block = received[n] + 1 /\ Concerns(n, t) THEN "waiting" ELSE @]
                  : t \in window}
    /\ UNCHANGED <<chainVars, diskVars, dirty, sound>>

\* A peer judges its share of a transaction.
\* @type: (Str, $flight) => Bool;
Vote(n, t) ==
    /\ t.stage[n] = "waiting" /\ ~Blocked(n, t)
    /\ Becomes([t EXCEPT !.stage[n] = "voted", !.heard[n] = @ \cup Speaks(n, t), !.voters = @ \cup {n}])
    /\ sound' = (sound /\ SeesSerialView(n, t))
    /\ UNCHANGED <<chainVars, received, diskVars, dirty>>

\* A vote arrives.
\* @type: (Str, $flight, Str) => Bool;
Hear(n, t, voter) ==
    /\ voter \in t.voters /\ Becomes([t EXCEPT !.heard[n] = @ \cup Speaks(voter, t)])
    /\ UNCHANGED <<chainVars, peerVars>>

\* A peer adds up the votes. Its updates build on the entries that it finds.
\* @type: (Str, $flight) => Bool;
Decide(n, t) ==
    LET updated == t.changes \cap holds[n]
    IN /\ t.stage[n] = "voted" /\ HasVotes(n, t)
       /\ Becomes([t EXCEPT !.stage[n] = "decided",
                            !.found[n] = [k \in Keys |-> IF k \in updated THEN Current(n, k) ELSE 0]])
       /\ dirty' = [dirty EXCEPT ![n] = [k \in Keys |-> IF k \in updated THEN t.stamp ELSE @[k]]]
       /\ sound' = /\ sound /\ \A q \in window : CopyOf(q, t) => q.names \subseteq Spoken(q)
                   /\ \A k \in t.uses[n] : Current(n, k) = SerialCurrent(t, k)
       /\ UNCHANGED <<chainVars, received, diskVars>>

\* @type: (Str, $flight, Int) => Bool;
Flushed(n, t, number) == t.stage[n] = "decided" /\ t.block <= number

\* A peer stores what it has decided up to a block: the next in a partial commit, the last in a late one.
Store(n, number) ==
    LET flushed == {t \in window : Flushed(n, t, number)}
        left == {t \in window : Unstored(n, t) /\ ~Flushed(n, t, number)}
        Closed(block) == block <= number /\ \A t \in left : t.block # block
        IsNew(id) == number > height[n] /\ \E t \in window : t.block = number /\ t.id = id
    IN /\ number <= received[n] /\ height' = [height EXCEPT ![n] = number]
       /\ window' = {[t EXCEPT !.stage[n] = IF Flushed(n, t, number) THEN "stored" ELSE @,
                               !.heard[n] = {c \in @ : ~Closed(t.block)}] : t \in window}
       /\ disk' = [disk EXCEPT ![n] = [k \in Keys |-> IF k \in holds[n] THEN After(flushed, k, @[k]) ELSE @[k]]]
       /\ dirty' = [dirty EXCEPT ![n] = [k \in Keys |-> IF @[k] \in {t.stamp : t \in flushed} THEN 0 ELSE @[k]]]
       /\ ids' = [ids EXCEPT ![n] = [id \in Watched |-> IF @[id] = 0 /\ IsNew(id) THEN number ELSE @[id]]]
       /\ UNCHANGED <<chainVars, received, sound>>

\* A peer crashes. It keeps what it has stored or deferred, and its own votes in the blocks that are still open.
Recover(n) ==
    LET \* @type: $flight => $flight;
        Restarted(t) ==
            IF t.stage[n] = "stored" THEN [t EXCEPT !.heard[n] = IF Open(n, t.block) THEN Speaks(n, t) ELSE {}]
            ELSE [t EXCEPT !.stage[n] = IF Unstored(n, t) /\ t.block <= height[n] THEN "waiting" ELSE "absent",
                           !.found[n] = Zeros, !.heard[n] = {}]
    IN /\ received' = [received EXCEPT ![n] = height[n]] /\ dirty' = [dirty EXCEPT ![n] = Zeros]
       /\ window' = {Restarted(t) : t \in window}
       /\ UNCHANGED <<chainVars, diskVars, sound>>

\* Every peer has wholly committed the oldest blocks, which makes room for more.
\* @type: $flight => Bool;
Retire(last) ==
    /\ \A n \in Peers : last.block <= height[n] /\ \A t \in window : t.block <= last.block => ~Unstored(n, t)
    /\ Slide(last) /\ UNCHANGED peerVars

\* @type: $flight => Bool;
Order(t) == (Queue(t) \/ CutBlock) /\ UNCHANGED peerVars

Work ==
    \/ \E n \in Peers : Deliver(n) \/ Recover(n) \/ \E more \in {0, 1} : Store(n, height[n] + more)
    \/ \E n \in Peers, t \in window : Vote(n, t) \/ Decide(n, t) \/ \E voter \in Peers : Hear(n, t, voter)
    \/ \E t \in window : Retire(t)
=============================================================================
