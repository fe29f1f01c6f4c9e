---------------------------- MODULE MCEightSlots ----------------------------
(***************************************************************************)
(* Every selection from every block of up to 8 slots: EightSlots agrees    *)
(* with Merkle, and the honest sparse block verifies.                      *)
(*                                                                         *)
(* The trees only move items about, so items that all differ stand for     *)
(* any. Whether a block verifies depends on its bodies only through which  *)
(* of them match.                                                          *)
(***************************************************************************)
EXTENDS SparseBlock, EightSlots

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

SameShape ==
    /\ chosen \subseteq All => HiddenSubtrees8(All, chosen) = HiddenSubtrees(All, chosen)
    /\ chosen # {} => FirstSlotOf8(chosen) = FirstSlot(chosen)
    /\ chosen \in Subtrees(All) => DepthIn8(All, chosen) = DepthIn(All, chosen)

SameRoot == chosen = {} => SlotSetOf8(Items) = SlotSet(Items) /\ MerkleRootOf8(Items) = MerkleRoot(Items)

SameFirstLeaves ==
    chosen = {} => \A before \in 0..9, depth \in 0..3 :
        LET left == SubSeq([i \in 1..9 |-> [depth |-> -i, item |-> -i]], 1, before)
            hash == SubSeq([i \in 1..8 |-> [depth |-> 10 * i, item |-> i]], 1, size)
            whole == Grafted(left, hash, depth)
        IN GraftedUpTo9(left, hash, depth) = SubSeq(whole, 1, IF Len(whole) < 9 THEN Len(whole) ELSE 9)

EverySelectionVerifies ==
    LET Tag(s) == [id |-> s, contracts |-> IF s \in chosen THEN {"a"} ELSE {"b"}]
        parent == GenesisHeader("ours")
    IN chosen \subseteq All
        => \A m \in {SparseBlockFor(HeaderAfter(parent, Items, Tag), Items, {"a"}, Tag)} :
               DOMAIN m.bodies = chosen /\ Verifies(m, parent, {"a"}, Tag)
=============================================================================
