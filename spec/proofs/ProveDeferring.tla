--------------------------- MODULE ProveDeferring ---------------------------
(***************************************************************************)
(* Deferring from any state of three peers, each with any of three         *)
(* contracts and any of three keys. Stamps, block numbers and ids are not  *)
(* bounded. Only Apalache reads this module.                               *)
(***************************************************************************)
EXTENDS DeferringInvariant

ThreePeers == {"p1", "p2", "p3"}
ThreeKeys == {"a", "d", "e"}
Contracts == {"cc", "dd", "ee"}

\* Ids are only ever compared, so this one stands for each.
OneId == {1}

\* Gen(1) is any value of its type, and another at each use.
\* @type: Set(Str) => Set(Str);
SomeOf(set) == {x \in set : Gen(1)}
\* @type: Set(a) => a -> Int;
AnyNumbers(set) == [x \in set |-> Gen(1)]

\* @type: Int => $flight;
AnyFlight(stamp) ==
    [stamp |-> stamp, block |-> Gen(1), id |-> Gen(1), names |-> SomeOf(Contracts), writes |-> SomeOf(Keys),
     uses |-> [n \in Peers |-> SomeOf(Keys)], changes |-> SomeOf(Keys), guards |-> SomeOf(Keys),
     stage |-> [n \in Peers |-> Gen(1)], found |-> [n \in Peers |-> AnyNumbers(Keys)],
     heard |-> [n \in Peers |-> SomeOf(Contracts)], voters |-> SomeOf(Peers)]

AnyFilters == covers = [n \in Peers |-> SomeOf(Contracts)] /\ holds = [n \in Peers |-> SomeOf(Keys)]

ProofInit == AnyFilters /\ Init

ProofNext == Work \/ \E t \in {AnyFlight(0)} : Order(t)

\* Every window that meets OnePerStamp has this form.
AnyState ==
    /\ AnyFilters /\ queued \in Int /\ cut \in Int /\ retired \in Int
    /\ window = {t \in {AnyFlight(retired + i) : i \in 1..N} : t.stamp <= queued}
    /\ origin = AnyNumbers(Keys) /\ firstUse = AnyNumbers(Watched)
    /\ received = AnyNumbers(Peers) /\ height = AnyNumbers(Peers) /\ ids = [n \in Peers |-> AnyNumbers(Watched)]
    /\ disk = [n \in Peers |-> AnyNumbers(Keys)] /\ dirty = [n \in Peers |-> AnyNumbers(Keys)]
    /\ sound \in BOOLEAN

\* Far into a chain, in a full window, p2 has decided a transaction that p1 has deferred, since p2's vote is
\* still on its way. A later block's write has overtaken it on p1's disk, and p3 has received neither.
Interesting ==
    /\ retired > 1000000 /\ height["p1"] > 1000 /\ queued = retired + N
    /\ holds["p1"] = {"a", "e"} /\ holds["p2"] = {"d"} /\ covers["p1"] = {"cc", "ee"} /\ covers["p2"] = {"dd"}
    /\ \E t, later \in window :
        /\ t.changes = {"a", "d"} /\ t.names = {"cc", "dd"} /\ dirty["p2"]["d"] = t.stamp
        /\ t.stage["p1"] = "voted" /\ "p2" \in t.voters /\ "dd" \notin t.heard["p1"]
        /\ later.block > t.block /\ later.stage["p1"] = "stored" /\ "e" \in later.changes
        /\ disk["p1"]["e"] = later.stamp /\ received["p3"] < t.block

-----------------------------------------------------------------------------
\* For Blocked: a writer does not wait for an earlier reader.
\* @type: (Str, $flight) => Bool;
BlockedByWritersOnly(n, t) ==
    \E q \in window : q.stamp < t.stamp /\ Undecided(n, q) /\ (q.writes \cap t.uses[n] # {} \/ CopyOf(q, t))

\* The step on which that shows.
SomeVote == \E n \in Peers, t \in window : Vote(n, t)
=============================================================================
