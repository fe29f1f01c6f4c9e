------------------------------ MODULE OneChain ------------------------------
(***************************************************************************)
(* What the ordering service promises to those who read blocks from any of *)
(* its nodes: one hash chain, the same for every reader, that holds only   *)
(* submitted envelopes and is never shortened.                             *)
(*                                                                         *)
(* It does not promise each envelope once. A client that hears nothing     *)
(* submits again, and the validator rejects the duplicate.                 *)
(***************************************************************************)
EXTENDS Blocks

VARIABLES
    \* The blocks that each node serves.
    \* @type: Str -> Seq($cutBlock);
    ledgers,
    \* @type: Set($envelope);
    submitted

\* @type: (Seq($cutBlock), Seq($cutBlock)) => Bool;
IsPrefix(short, long) == Len(short) <= Len(long) /\ SubSeq(long, 1, Len(short)) = short

SameChain == \A m, n \in DOMAIN ledgers : IsPrefix(ledgers[m], ledgers[n]) \/ IsPrefix(ledgers[n], ledgers[m])

Linked ==
    \A n \in DOMAIN ledgers : \A i \in DOMAIN ledgers[n] :
        ledgers[n][i] = Child(LastOf(SubSeq(ledgers[n], 1, i - 1)), ledgers[n][i].data)

OnlySubmitted ==
    \A n \in DOMAIN ledgers : \A i \in DOMAIN ledgers[n] :
        LET data == ledgers[n][i].data IN data # <<>> /\ \A j \in DOMAIN data : data[j] \in submitted

Grows == \A n \in DOMAIN ledgers : IsPrefix(ledgers[n], ledgers'[n])

Spec == [](SameChain /\ Linked /\ OnlySubmitted) /\ [][Grows]_ledgers
=============================================================================
