----------------------------- MODULE Increments -----------------------------
(***************************************************************************)
(* Commutative increments. To add to a counter, a Fabric contract must     *)
(* read it, so all but one of a block's increments fail. Here a contract   *)
(* writes "+1" and reads nothing, and the peer adds when it validates.     *)
(***************************************************************************)
EXTENDS MCPipeline

Increment == "+1"

\* Values are strings. An absent counter is 0.
Number(value) == IF value = "" THEN 0 ELSE CHOOSE n \in 0..MaxTransactions : ToString(n) = value

\* The new rule, for Updates. Through an instance it can still call the rule that it replaces.
Fabric == INSTANCE Ledger
AddingUpdates(tx, position, current) ==
    LET Sum(key) == ToString(Number(Lookup(current, key).value) + 1)
        writes == [key \in DOMAIN tx.writes |-> IF tx.writes[key] = Increment THEN Sum(key) ELSE tx.writes[key]]
    IN Fabric!Updates([tx EXCEPT !.writes = writes], position, current)

\* The first attempt also replaces Conflicts: increments commute, so why should one wait for another?
Graph == INSTANCE Dependencies
OnlyAdds(tx) == DOMAIN tx.policies = {} /\ \A key \in DOMAIN tx.writes : tx.writes[key] = Increment
UnorderedIncrements(earlier, later, sameBlock) ==
    Graph!Conflicts(earlier, later, sameBlock) \ IF OnlyAdds(earlier) /\ OnlyAdds(later) THEN {"ww"} ELSE {}

-----------------------------------------------------------------------------
\* What clients send: they add to the counter A, read it, reset it or delete it.
Add == Invoke(<<>>, A :> Increment)
Counting == {Add, Invoke(<<Get(A)>>, Empty), Invoke(<<Get(A)>>, A :> "0"), Invoke(<<>>, Delete(A))}

\* What they are promised. It uses neither rule above, so a wrong one cannot excuse itself.
Committed == UNION {Positions(b) : b \in DOMAIN codes}
Valid == {p \in Committed : codes[p[1]][p[2] + 1] = "VALID"}
Adds == {p \in Committed : Tx(p).writes = Add.writes}
Resets == {p \in Valid \ Adds : A \in DOMAIN Tx(p).writes}

NoIncrementFails == Adds \subseteq Valid
EachCountsOnce == Number(Lookup(state, A).value) = Cardinality({p \in Adds : \A q \in Resets : Precedes(q, p)})
=============================================================================
