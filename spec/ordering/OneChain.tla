------------------------------ MODULE OneChain ------------------------------
(***************************************************************************)
(* What the ordering service promises to those who read blocks from any of *)
(* its nodes: one hash chain, the same for every reader, that holds only   *)
(* submitted envelopes and is never shortened.                             *)
(*                                                                         *)
(* It does not promise each envelope once. A client that hears nothing     *)
(* submits again, and the validator rejects the duplicate.                 *)
(*                                                                         *)
(* It uses no operator of the protocol, only the types in Blocks.          *)
(***************************************************************************)
EXTENDS Integers, Sequences

VARIABLES
    \* The blocks that each node serves.
    \* @type: Str -> Seq($cutBlock);
    ledgers,
    \* @type: Set($envelope);
    submitted

\* @type: (Seq($cutBlock), Seq($cutBlock)) => Bool;
IsPrefix(short, long) == Len(short) <= Len(long) /\ SubSeq(long, 1, Len(short)) = short

SameChain == \A m, n \in DOMAIN ledgers : IsPrefix(ledgers[m], ledgers[n]) \/ IsPrefix(ledgers[n], ledgers[m])

\* A symbolic hash lists the ids in each block so far, from the genesis, which has none.
Linked ==
    \A n \in DOMAIN ledgers : \A i \in DOMAIN ledgers[n] :
        LET block == ledgers[n][i]
        IN /\ block.number = i /\ Len(block.previous) = i
           /\ \A j \in DOMAIN ledgers[n] : j < i =>
                LET data == ledgers[n][j].data
                    hashed == block.previous[j + 1]
                IN Len(hashed) = Len(data) /\ \A k \in DOMAIN data : hashed[k] = data[k].id

OnlySubmitted ==
    \A n \in DOMAIN ledgers : \A i \in DOMAIN ledgers[n] :
        LET data == ledgers[n][i].data IN data # <<>> /\ \A j \in DOMAIN data : data[j] \in submitted

Grows == \A n \in DOMAIN ledgers : IsPrefix(ledgers[n], ledgers'[n])

Spec == [](SameChain /\ Linked /\ OnlySubmitted) /\ [][Grows]_ledgers
=============================================================================
