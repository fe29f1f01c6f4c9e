------------------------------- MODULE Leaves -------------------------------
(***************************************************************************)
(* Which items the leaves of a Merkle root hold, for any number of slots.  *)
(* Nothing here depends on the shape of the tree.                          *)
(*                                                                         *)
(* Each `count` is an induction's. The prover opens the last step of every *)
(* fold whose length has it, so the shorter fold's length is named `less`. *)
(***************************************************************************)
EXTENDS Merkle, Reasons

\* @type: (Int, Seq(a)) => Bool;
SlotsAreListed(count, items) ==
    LET list == SlotList(SubSeq(items, 1, count))
    IN count \in 0..Len(items) => Len(list) = count /\ \A i \in 1..count : list[i] = i - 1

\* The fold of MerkleRoot, stopped early.
\* @type: (Int, Seq(a)) => Seq({ depth: Int, item: a });
RootUpTo(count, items) ==
    LET \* @type: (Seq({ depth: Int, item: a }), a) => Seq({ depth: Int, item: a });
        Step(sofar, item) == Append(sofar, [depth |-> DepthIn(SlotSet(items), {Len(sofar)}), item |-> item])
    IN ApaFoldSeqLeft(Step, <<>>, SubSeq(items, 1, count))

\* @type: (Int, Seq(a)) => Bool;
RootListsItems(count, items) ==
    LET root == RootUpTo(count, items)
    IN count \in 0..Len(items) => Len(root) = count /\ \A i \in 1..count : root[i].item = items[i]

\* @type: (Int, Seq({ depth: Int, item: a }), Seq({ depth: Int, item: a }), Int) => Bool;
GraftKeepsLeaves(count, left, hash, depth) ==
    LET whole == Grafted(left, SubSeq(hash, 1, count), depth)
    IN count \in 0..Len(hash) => Len(whole) >= Len(left) /\ \A i \in DOMAIN left : whole[i].item = left[i].item

-----------------------------------------------------------------------------
\* The fold of ProvenRoot, stopped early, and the parts of its step.

\* @type: (Seq(Int), Set(Int)) => Set(Int);
StartsOfHidden(order, shown) == {FirstSlot(subtree) : subtree \in HiddenSubtrees(SlotSet(order), shown)}
\* @type: (Seq(Int), Set(Int), Int) => Int;
HashNumber(order, shown, s) == Cardinality({t \in StartsOfHidden(order, shown) : t <= s})
\* @type: (Seq(Int), Set(Int), Int) => Int;
HashDepth(order, shown, s) == DepthIn(SlotSet(order), CHOOSE subtree \in HiddenSubtrees(SlotSet(order), shown) : s \in subtree)

\* @type: (Int, Seq(Int), Int -> a, Seq(Seq({ depth: Int, item: a }))) => Seq({ depth: Int, item: a });
ProvenUpTo(count, order, shown, proof) ==
    LET \* @type: (Seq({ depth: Int, item: a }), Int) => Seq({ depth: Int, item: a });
        Step(sofar, s) ==
            IF s \in DOMAIN shown THEN Grafted(sofar, LeafHash(shown[s]), DepthIn(SlotSet(order), {s}))
            ELSE IF s \in StartsOfHidden(order, DOMAIN shown)
            THEN Grafted(sofar, proof[HashNumber(order, DOMAIN shown, s)], HashDepth(order, DOMAIN shown, s))
            ELSE sofar
    IN ApaFoldSeqLeft(Step, <<>>, SubSeq(order, 1, count))

\* The leaf of a shown slot follows those of the slots before it, and stays there.
\* @type: (Int, Seq(Int), Int -> a, Seq(Seq({ depth: Int, item: a }))) => Bool;
ShownLeavesStay(count, order, shown, proof) ==
    LET Root(n) == ProvenUpTo(n, order, shown, proof)
        hash == proof[HashNumber(order, DOMAIN shown, order[count])]
    IN count \in 0..Len(order) /\ (\A i \in DOMAIN order : order[i] = i - 1) => \A less \in Int : less = count - 1 =>
        By(GraftKeepsLeaves(Len(hash), Root(less), hash, HashDepth(order, DOMAIN shown, order[count])),
           \A s \in DOMAIN shown : s \in 0..(count - 1) =>
               Len(Root(s)) < Len(Root(count)) /\ Root(count)[Len(Root(s)) + 1].item = shown[s])

-----------------------------------------------------------------------------
\* A map of some slots into themselves that keeps their order moves none.

\* @type: (Set(Int), Int, Int => Int) => Bool;
KeepsOrder(slots, size, Place(_)) ==
    /\ \A s \in slots : s \in 0..(size - 1) /\ Place(s) \in slots
    /\ \A s, t \in slots : s < t => Place(s) < Place(t)

\* @type: (Int, Set(Int), Int, Int => Int) => Bool;
NoneMovesLeft(count, slots, size, Place(_)) ==
    count >= 0 /\ KeepsOrder(slots, size, Place) => \A s \in slots : s < count => Place(s) >= s

\* @type: (Int, Set(Int), Int, Int => Int) => Bool;
NoneMovesRight(count, slots, size, Place(_)) ==
    count >= 0 /\ KeepsOrder(slots, size, Place) => \A s \in slots : s >= size - count => Place(s) <= s

\* If only the shown slots of a root can hold the shown items, each holds its own. A hash of the
\* wrong length cannot shift one.
\* @type: (Seq(Int), Int -> a, Seq(Seq({ depth: Int, item: a }))) => Bool;
ShownAreInPlace(order, shown, proof) ==
    LET size == Len(order)
        root == ProvenRoot(order, shown, proof)
        Place(s) == Len(ProvenUpTo(s, order, shown, proof))
    IN /\ \A i \in DOMAIN order : order[i] = i - 1
       /\ \A s \in DOMAIN shown : s \in 0..(size - 1) /\ \A i \in DOMAIN root : root[i].item = shown[s] => i - 1 \in DOMAIN shown
       => By(/\ By(ShownLeavesStay(size, order, shown, proof),
                   \A s \in DOMAIN shown : Place(s) < Len(root) /\ root[Place(s) + 1].item = shown[s])
             /\ \A t \in DOMAIN shown : By(ShownLeavesStay(t, order, shown, proof), \A s \in DOMAIN shown : s < t => Place(s) < Place(t)),
          By(KeepsOrder(DOMAIN shown, size, Place),
          By(NoneMovesLeft(size, DOMAIN shown, size, Place) /\ NoneMovesRight(size, DOMAIN shown, size, Place),
             \A s \in DOMAIN shown : root[s + 1].item = shown[s])))
=============================================================================
