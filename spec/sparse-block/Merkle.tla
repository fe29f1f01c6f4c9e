------------------------------- MODULE Merkle -------------------------------
(***************************************************************************)
(* RFC 6962's Merkle tree over a sequence of items, and proofs for any set *)
(* of them at once. Slots count from 0.                                    *)
(*                                                                         *)
(* A hash is symbolic: it lists the leaves under it, each with its depth.  *)
(* That list fixes the tree, so two hashes are equal only if their trees   *)
(* are, and no leaf can pass for a node. SHA-256 gives the first, and      *)
(* RFC 6962's prefix bytes the second.                                     *)
(***************************************************************************)
EXTENDS Integers, Sequences, FiniteSets, Apalache

\* @type: Seq(a) => Set(Int);
SlotSet(items) == {i - 1 : i \in DOMAIN items}

\* @type: Seq(a) => Seq(Int);
SlotList(items) ==
    LET \* @type: (Seq(Int), a) => Seq(Int);
        Step(sofar, item) == Append(sofar, Len(sofar))
    IN ApaFoldSeqLeft(Step, <<>>, items)

\* A subtree is the set of slots under it: a run of 2^k, cut short at the end.
\* @type: Set(Int) => Set(Set(Int));
Subtrees(slots) == {{t \in slots : t \div 2^k = s \div 2^k} : s \in slots, k \in slots}

\* @type: Set(Int) => Int;
FirstSlot(subtree) == CHOOSE s \in subtree : \A t \in subtree : s <= t

\* @type: (Set(Int), Set(Int)) => Int;
DepthIn(slots, subtree) == Cardinality({above \in Subtrees(slots) \ {subtree} : subtree \subseteq above})

\* @type: a => Seq({ depth: Int, item: a });
LeafHash(item) == <<[depth |-> 0, item |-> item]>>

\* The leaves to the left, and then those of a hash that hangs at this depth.
\* @type: (Seq({ depth: Int, item: a }), Seq({ depth: Int, item: a }), Int) => Seq({ depth: Int, item: a });
Grafted(left, hash, depth) ==
    LET \* @type: (Seq({ depth: Int, item: a }), { depth: Int, item: a }) => Seq({ depth: Int, item: a });
        Step(sofar, leaf) == Append(sofar, [leaf EXCEPT !.depth = @ + depth])
    IN ApaFoldSeqLeft(Step, left, hash)

\* @type: Seq(a) => Seq({ depth: Int, item: a });
MerkleRoot(items) ==
    LET \* @type: (Seq({ depth: Int, item: a }), a) => Seq({ depth: Int, item: a });
        Step(sofar, item) == Append(sofar, [depth |-> DepthIn(SlotSet(items), {Len(sofar)}), item |-> item])
    IN ApaFoldSeqLeft(Step, <<>>, items)

\* The largest subtrees in which no slot is shown.
\* @type: (Set(Int), Set(Int)) => Set(Set(Int));
HiddenSubtrees(slots, shown) ==
    LET hidden == {subtree \in Subtrees(slots) : subtree \cap shown = {}}
    IN {subtree \in hidden : \A other \in hidden : subtree \subseteq other => subtree = other}

\* A proof is their hashes, from left to right.
\* @type: (Seq(a), Set(Int)) => Seq(Seq({ depth: Int, item: a }));
MerkleProof(items, shown) ==
    LET hidden == HiddenSubtrees(SlotSet(items), shown)
        \* @type: (Seq(Seq({ depth: Int, item: a })), Int) => Seq(Seq({ depth: Int, item: a }));
        Step(sofar, s) ==
            IF \E subtree \in hidden : FirstSlot(subtree) = s
            THEN LET size == Cardinality(CHOOSE subtree \in hidden : s \in subtree)
                 IN Append(sofar, MerkleRoot(SubSeq(items, s + 1, s + size)))
            ELSE sofar
    IN ApaFoldSeqLeft(Step, <<>>, SlotList(items))

\* The root that the shown items and a proof of the right length lead to. `order` is <<0, 1, ...>>.
\* @type: (Seq(Int), Int -> a, Seq(Seq({ depth: Int, item: a }))) => Seq({ depth: Int, item: a });
ProvenRoot(order, shown, proof) ==
    LET slots == SlotSet(order)
        hidden == HiddenSubtrees(slots, DOMAIN shown)
        starts == {FirstSlot(subtree) : subtree \in hidden}
        \* @type: (Seq({ depth: Int, item: a }), Int) => Seq({ depth: Int, item: a });
        Step(sofar, s) ==
            IF s \in DOMAIN shown THEN Grafted(sofar, LeafHash(shown[s]), DepthIn(slots, {s}))
            ELSE IF s \in starts
            THEN Grafted(sofar, proof[Cardinality({t \in starts : t <= s})],
                         DepthIn(slots, CHOOSE subtree \in hidden : s \in subtree))
            ELSE sofar
    IN ApaFoldSeqLeft(Step, <<>>, order)
=============================================================================
