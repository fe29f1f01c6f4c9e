------------------------------- MODULE Genuine ------------------------------
(***************************************************************************)
(* What sparse blocks promise to a peer, whoever sends them: a block that  *)
(* verifies is the orderers' next, has the true label of every slot, and   *)
(* holds each matching transaction, unaltered and in place.                *)
(*                                                                         *)
(* It uses no operator of the protocol, only the types in SparseBlock.     *)
(***************************************************************************)
EXTENDS Integers, Sequences

\* @typeAlias: body = { id: Int, contracts: Set(Str), value: Str };
Genuine_aliases == TRUE

VARIABLES
    \* The transactions of each block that the orderers signed, by channel. The peer's is "ours".
    \* @type: Str -> Seq(Seq($body));
    ordered,
    \* What the peer took from each block, and its own filter at the time.
    \* @type: Seq({ header: $header, filter: Set(Str), labels: Seq($slotLabel), bodies: Int -> $body });
    accepted

InBoth == DOMAIN accepted \cap DOMAIN ordered["ours"]

\* A symbolic hash lists what it covers. Each header covers its block's transactions, and all headers before it.
CoversItsBlock ==
    \A n \in DOMAIN accepted :
        LET header == accepted[n].header
        IN /\ n \in InBoth /\ header.number = n /\ Len(header.previous) = n
           /\ Len(header.data.bodies) = Len(ordered["ours"][n])
           /\ \A i \in DOMAIN header.data.bodies : header.data.bodies[i].item = ordered["ours"][n][i]
CoversTheEarlier ==
    \A n, m \in DOMAIN accepted : m < n => accepted[n].header.previous[m + 1] = [number |-> m, data |-> accepted[m].header.data]
OnTheChain == CoversItsBlock /\ CoversTheEarlier

TrueLabels ==
    \A n \in InBoth :
        LET batch == ordered["ours"][n]
        IN /\ Len(accepted[n].labels) = Len(batch)
           /\ \A i \in DOMAIN batch : accepted[n].labels[i] = [id |-> batch[i].id, contracts |-> batch[i].contracts]

EveryMatchInPlace ==
    \A n \in InBoth :
        LET batch == ordered["ours"][n]
            matching == {i \in DOMAIN batch : batch[i].contracts \cap accepted[n].filter # {}}
        IN accepted[n].bodies = [slot \in {i - 1 : i \in matching} |-> batch[slot + 1]]
=============================================================================
