----------------------------- MODULE Reordering -----------------------------
(***************************************************************************)
(* Reordering in the orderer, after Fabric++ (Sharma et al., 2019). A      *)
(* transaction fails if an earlier one of its block writes what it read.   *)
(* So the orderer puts readers before writers.                             *)
(***************************************************************************)
EXTENDS MCValidation

\* Whether `one` can change the code of `other` by coming before it. A write can also mend a
\* range, by deleting a key that has come since, so there the order matters both ways.
Affects(one, other) ==
    \/ Written(one) \cap (KeysRead(other, "get") \cup KeysRead(other, "range")) # {}
    \/ KeysRead(one, "range") \cap Written(other) # {}
    \/ DOMAIN one.policies \cap Written(other) # {}
    \/ one.id = other.id

\* Those that affect none of the others go first, and so on. `waiting` holds indexes into `txs`.
RECURSIVE Sorted(_, _, _)
Sorted(txs, waiting, dropping) ==
    LET IsHarmless(i) == \A j \in DOMAIN waiting : waiting[j] = i \/ ~Affects(txs[i], txs[waiting[j]])
        harmless == SelectSeq(waiting, IsHarmless)
    IN IF harmless # <<>> THEN harmless \o Sorted(txs, SelectSeq(waiting, LAMBDA i : ~IsHarmless(i)), dropping)
       ELSE IF dropping /\ waiting # <<>> THEN Sorted(txs, SubSeq(waiting, 1, Len(waiting) - 1), dropping)
       ELSE waiting

InOrder(txs, dropping) ==
    LET order == Sorted(txs, [i \in DOMAIN txs |-> i], dropping) IN [i \in DOMAIN order |-> txs[order[i]]]

\* Two rules for Arranged. They differ in what they do once only cycles are left.
\* The first attempt drops the latest transaction, since one of a cycle must fail anyway.
DroppingCycles(txs) == InOrder(txs, TRUE)
\* The repair leaves them all as they came.
KeepingCycles(txs) == InOrder(txs, FALSE)

-----------------------------------------------------------------------------
\* A variable of our own, which replay compares too: how many transactions a block has in another's place.
VARIABLE moved

Block == chain'[Len(chain')]
Count == moved' = moved + IF chain' = chain THEN 0 ELSE Cardinality({i \in DOMAIN Block : Block[i] # batch[i]})

allVars == <<vars, moved>>
ReorderingSpec == MCInit /\ moved = 0 /\ [][MCNext /\ Count]_<<allVars, action>>

-----------------------------------------------------------------------------
\* The transactions that Fabric's rules would accept, if `block` came next.
Accepted(block) ==
    LET given == JudgeAll(SerialLedger(genesis, chain), block).codes
    IN {block[i] : i \in {i \in DOMAIN block : given[i] = "VALID"}}

\* The promise: what would be valid in the order of arrival is valid in ours.
NobodyLoses == [][chain' # chain => Accepted(batch) \subseteq Accepted(Block)]_vars

\* To do nothing would keep that promise too. So one model must break this.
NobodyGains == [][chain' # chain => Accepted(Block) \subseteq Accepted(batch)]_vars
=============================================================================
