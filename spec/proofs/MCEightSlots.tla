---------------------------- MODULE MCEightSlots ----------------------------
(***************************************************************************)
(* Every selection from every block of up to 8 slots: EightSlots agrees    *)
(* with the operators that it stands for, and the honest block verifies.   *)
(*                                                                         *)
(* The trees only move items about and add to depths, so items and depths  *)
(* that all differ stand for any. Whether a block verifies depends on its  *)
(* bodies only through which of them match.                                *)
(***************************************************************************)
EXTENDS EightSlots

\* @typeAlias: body = Int;
VARIABLES
    \* @type: Int;
    size,
    \* @type: Set(Int);
    chosen

vars == <<size, chosen>>

Init == size \in 0..8 /\ chosen \in SUBSET (0..7)
Next == UNCHANGED vars
MCSpec == Init /\ [][Next]_vars

Items == SubSeq(<<0, 1, 2, 3, 4, 5, 6, 7>>, 1, size)
All == 0..(size - 1)
Bodies == [s \in chosen |-> s]

\* Made-up hashes of these lengths, in which no two leaves have the same item or depth.
ProofOf(lengths) ==
    [n \in DOMAIN lengths |-> [i \in 1..lengths[n] |-> [depth |-> 100 * n + 10 * i, item |-> 10 * n + i]]]

\* Every way to give some hashes at most so many leaves between them.
RECURSIVE Shares(_, _)
Shares(hashes, leaves) ==
    IF hashes = 0 THEN {<<>>}
    ELSE UNION {{Append(rest, last) : rest \in Shares(hashes - 1, leaves - last)} : last \in 0..leaves}

SameRoot == chosen = {} => SlotSetOf8(Items) = SlotSet(Items) /\ MerkleRootOf8(Items) = MerkleRoot(Items)

SameProof == chosen \subseteq All => MerkleProofOf8(Items, chosen) = MerkleProof(Items, chosen)

SameFit ==
    \A hashes \in 0..8 : \A m \in {[labels |-> Items, bodies |-> Bodies, proof |-> [n \in 1..hashes |-> <<>>]]} :
        ProofFitsOf8(m) = ProofFits(m)

\* On hashes of all lengths that lead to at most 9 leaves, and on the longest hashes.
SameFirstLeaves ==
    chosen \subseteq All => \A hashes \in {Cardinality(HiddenSubtrees(All, chosen))} :
        \A lengths \in Shares(hashes, 9 - Cardinality(chosen)) \cup {[n \in 1..hashes |-> 8]} :
            \A proof \in {ProofOf(lengths)} : \A whole \in {ProvenRoot(Items, Bodies, proof)} :
                ProvenRootUpTo9(Items, Bodies, proof) = SubSeq(whole, 1, IF Len(whole) < 9 THEN Len(whole) ELSE 9)

EverySelectionVerifies ==
    LET Tag(s) == [id |-> s, contracts |-> IF s \in chosen THEN {"a"} ELSE {"b"}]
        parent == GenesisHeader("ours")
    IN chosen \subseteq All
        => \A m \in {SparseBlockFor(HeaderAfter(parent, Items, Tag), Items, {"a"}, Tag)} :
               DOMAIN m.bodies = chosen /\ Verifies(m, parent, {"a"}, Tag)
=============================================================================
