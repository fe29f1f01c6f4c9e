----------------------------- MODULE EightSlots -----------------------------
(***************************************************************************)
(* The shape of a Merkle tree of up to 8 slots, spelt out.                 *)
(*                                                                         *)
(* Merkle finds it with powers and sets of sets, which are slow on a       *)
(* symbolic size. A proof puts these operators in their place, and         *)
(* MCEightSlots checks that they agree on every shape.                     *)
(***************************************************************************)
EXTENDS Merkle

\* For SlotSet.
\* @type: Seq(a) => Set(Int);
SlotSetOf8(items) == LET size == Len(items) IN {s \in 0..7 : s < size}

\* For DepthIn. A fork is above a subtree that lies in one of its halves, if it has a right half.
\* @type: (Set(Int), Set(Int)) => Int;
DepthIn8(slots, subtree) ==
    LET all == slots
        under == subtree
        Within(from, to) == \A s \in under : from <= s /\ s < to
        Fork(from, middle, to) == IF middle \in all /\ (Within(from, middle) \/ Within(middle, to)) THEN 1 ELSE 0
    IN Fork(0, 4, 8) + Fork(0, 2, 4) + Fork(4, 6, 8)
        + Fork(0, 1, 2) + Fork(2, 3, 4) + Fork(4, 5, 6) + Fork(6, 7, 8)

\* For HiddenSubtrees. At most one starts at each slot: the longest run from there in which nothing is shown,
\* unless a run from further left takes it in.
\* @type: (Set(Int), Set(Int)) => Set(Set(Int));
HiddenSubtrees8(slots, shown) ==
    LET all == slots
        seen == shown
        \* @type: Set(Int) => Bool;
        Hidden(run) == \A s \in run : s \notin seen
        \* @type: (Set(Int), Set(Int)) => Set(Int);
        Part(more, run) == LET hidden == Hidden(run) IN {s \in more : s \in all /\ hidden}
        \* @type: (Int, Set(Int), Bool) => Set(Set(Int));
        From(first, longest, free) == {subtree \in {longest} : first \in subtree /\ free}
        One(s) == Part({s}, {s})
        Two(s) == One(s) \cup Part({s + 1}, {s, s + 1})
        Four(s) == Two(s) \cup Part({s + 2, s + 3}, {s, s + 1, s + 2, s + 3})
    IN From(0, Four(0) \cup Part(4..7, 0..7), TRUE) \cup From(1, One(1), ~Hidden(0..1))
        \cup From(2, Two(2), ~Hidden(0..3)) \cup From(3, One(3), ~Hidden(2..3))
        \cup From(4, Four(4), ~Hidden(0..7)) \cup From(5, One(5), ~Hidden(4..5))
        \cup From(6, Two(6), ~Hidden(4..7)) \cup From(7, One(7), ~Hidden(6..7))

\* For FirstSlot.
\* @type: Set(Int) => Int;
FirstSlotOf8(subtree) ==
    LET Or(s, later) == IF s \in subtree THEN s ELSE later
    IN Or(0, Or(1, Or(2, Or(3, Or(4, Or(5, Or(6, 7)))))))

\* For MerkleRoot.
\* @type: Seq(a) => Seq({ depth: Int, item: a });
MerkleRootOf8(items) ==
    LET list == items
        slots == SlotSetOf8(list)
        \* @type: Int => { depth: Int, item: a };
        At(s) == [depth |-> DepthIn8(slots, {s}), item |-> IF s \in slots THEN list[s + 1] ELSE list[1]]
    IN IF Len(list) = 0 THEN <<>>
       ELSE SubSeq(<<At(0), At(1), At(2), At(3), At(4), At(5), At(6), At(7)>>, 1, Len(list))

\* For Grafted: its first 9 leaves. The result is only grafted on, and compared with a root of at most 8 leaves,
\* from which a longer one differs whether it is cut short or not.
\* @type: (Seq({ depth: Int, item: a }), Seq({ depth: Int, item: a }), Int) => Seq({ depth: Int, item: a });
GraftedUpTo9(left, hash, depth) ==
    LET old == left
        new == hash
        lower == depth
        size == IF Len(old) + Len(new) < 9 THEN Len(old) + Len(new) ELSE 9
        \* @type: Int => { depth: Int, item: a };
        At(i) ==
            IF i <= Len(old) THEN old[i]
            ELSE LET leaf == new[IF i <= size THEN i - Len(old) ELSE 1]
                 IN [depth |-> leaf.depth + lower, item |-> leaf.item]
    IN IF Len(new) = 0 THEN old
       ELSE SubSeq(<<At(1), At(2), At(3), At(4), At(5), At(6), At(7), At(8), At(9)>>, 1, size)
=============================================================================
