------------------------- MODULE DeferringInvariant -------------------------
(***************************************************************************)
(* Why deferred commit agrees with a serial peer, however long the chain.  *)
(*                                                                         *)
(* On each peer, the transactions that clash over a key are decided in     *)
(* chain order, and stored in chain order. So when one is free to vote,    *)
(* the key's writers that are done are exactly those before it. A crash    *)
(* takes back only the latest of them.                                     *)
(***************************************************************************)
EXTENDS Deferring

\* The orderer gives each transaction the next stamp, and only the oldest leave.
OnePerStamp ==
    /\ 0 <= retired /\ retired <= queued /\ queued <= retired + N
    /\ \A t \in window : retired < t.stamp /\ t.stamp <= queued
    /\ \A i \in 1..N : retired + i <= queued => \E t \in window : t.stamp = retired + i
    /\ \A q, t \in window : q.stamp = t.stamp => q = t

\* The orderer only appends, to the block after the last one cut, and a peer commits only what it has received.
BlocksInOrder ==
    /\ \A t \in window : 1 <= t.block /\ t.block <= cut + 1 /\ Plausible(t)
    /\ \A q, t \in window : q.stamp < t.stamp => q.block <= t.block
    /\ \A n \in Peers : 0 <= height[n] /\ height[n] <= received[n] /\ received[n] <= cut

\* A block brings all the transactions that concern a peer, and a crash drops only whole blocks past its height.
ExcerptsAreWhole ==
    \A n \in Peers, t \in window :
        /\ IF t.block <= received[n] /\ Concerns(n, t) THEN Undecided(n, t) \/ Done(n, t)
           ELSE t.stage[n] = "absent"
        /\ t.stage[n] = "stored" => t.block <= height[n]

\* A vote waits for the earlier transactions that it clashes with. A commit takes every result up to a
\* block, so it takes theirs too, and a crash cannot undo them alone.
ClashesKeepOrder ==
    \A n \in Peers : \A q, t \in window : q.stamp < t.stamp /\ Clash(n, q, t) =>
        /\ t.stage[n] \in {"voted", "decided"} => ~Undecided(n, q)
        /\ t.stage[n] = "stored" => ~Unstored(n, q)

\* A key's writers are stored in order, so a late commit never buries a newer entry.
DiskHasLastStored ==
    \A n \in Peers :
        LET stored == {t \in window : t.stage[n] = "stored"}
        IN \A k \in Keys : k \in holds[n] => disk[n][k] = After(stored, k, origin[k])

\* They are decided in order too, and a commit drops a dirty entry only if it stores that very write.
DirtyHasLastDecided ==
    \A n \in Peers :
        LET decided == {t \in window : t.stage[n] = "decided"}
        IN \A k \in Keys : k \in holds[n] => dirty[n][k] = After(decided, k, 0)

\* When a writer is decided, the key's earlier writers are done and its later ones still wait.
FoundSerialEntries ==
    \A t \in window, k \in Keys : k \in t.changes =>
        LET entry == SerialCurrent(t, k)
        IN \A n \in Peers : Done(n, t) /\ k \in holds[n] => t.found[n][k] = entry

\* An id's first block stays in the window until every peer has committed it.
FirstUsesAreKept ==
    \A id \in Watched :
        /\ firstUse[id] >= 0
        /\ \A t \in window : t.id = id => 0 < firstUse[id] /\ firstUse[id] <= t.block
        /\ \/ \A n \in Peers : firstUse[id] <= height[n]
           \/ \E t \in window : t.id = id /\ t.block = firstUse[id]

\* A partial commit stores all the ids of its block, deferred or not, and never overwrites one.
IdsFollowHeight ==
    \A n \in Peers, id \in Watched : ids[n][id] = IF firstUse[id] <= height[n] THEN firstUse[id] ELSE 0

\* Nobody forges a vote, and those that a peer recovers from its disk are its own.
HeardWasCast ==
    \A t \in window :
        LET spoken == Spoken(t)
        IN \A n \in Peers : t.heard[n] \subseteq spoken /\ (t.stage[n] = "voted" \/ Done(n, t) => n \in t.voters)

\* By the conjuncts above, a transaction that nothing blocks sees the serial view, until it is decided.
\* And a decision waits until it has heard for every contract.
StaysSound == sound

-----------------------------------------------------------------------------
\* With nothing deferred, a peer's disk is its share of the serial ledger: HoldsItsShare in Deferral.
SharesAreSerial ==
    \A n \in Peers : (\A t \in window : Unstored(n, t) => t.block > height[n]) =>
        /\ \A k \in holds[n] : disk[n][k] = SerialAsOf(height[n], k)
        /\ \A id \in Watched : ids[n][id] # 0 <=> 0 < firstUse[id] /\ firstUse[id] <= height[n]

\* Every vote was cast on the serial view, and every decision had all its votes. With Tally, that is SerialCodes.
AgreesWithSerial == sound /\ SharesAreSerial
=============================================================================
