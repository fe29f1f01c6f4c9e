----------------------------- MODULE EightSlots -----------------------------
(***************************************************************************)
(* Merkle trees of up to 8 slots, spelt out.                               *)
(*                                                                         *)
(* Merkle finds a tree's shape with powers and sets of sets, and builds    *)
(* lists piece by piece. Both are slow on a symbolic size. A proof puts    *)
(* these in their place, and MCEightSlots checks that they agree.          *)
(*                                                                         *)
(* A fork is named by the first slot of its right half, so a tree has a    *)
(* fork for every slot but 0. It is open if a slot under it is shown.      *)
(*                                                                         *)
(*     forks                   4                                           *)
(*                     2               6                                   *)
(*                 1       3       5       7                               *)
(*     slots     0   1   2   3   4   5   6   7                             *)
(*                                                                         *)
(* Apalache works out a LET once only if it has no parameters and no type  *)
(* variables. That is why most of these are typed for bodies alone.        *)
(***************************************************************************)
EXTENDS SparseBlock

\* @type: Bool => Int;
OneIf(condition) == IF condition THEN 1 ELSE 0

\* The sums of a count over slot 0, over slots 0 and 1, and so on.
\* @type: (Int => Int) => Seq(Int);
RunningTotals(Count(_)) ==
    LET t0 == Count(0)       t1 == t0 + Count(1)  t2 == t1 + Count(2)  t3 == t2 + Count(3)
        t4 == t3 + Count(4)  t5 == t4 + Count(5)  t6 == t5 + Count(6)  t7 == t6 + Count(7)
    IN <<t0, t1, t2, t3, t4, t5, t6, t7>>

\* The first slot at which a running total reaches n, or else 8.
\* @type: (Seq(Int), Int) => Int;
SlotReaching(totals, n) ==
    LET Or(s, later) == IF totals[s + 1] >= n THEN s ELSE later
    IN Or(0, Or(1, Or(2, Or(3, Or(4, Or(5, Or(6, Or(7, 8))))))))

\* How many of these forks are above a slot.
\* @type: (Set(Int), Int) => Int;
DepthUnder(forks, s) ==
    OneIf(4 \in forks) + OneIf(4 * (s \div 4) + 2 \in forks) + OneIf(2 * (s \div 2) + 1 \in forks)

\* @type: (Int, Set(Int)) => Set(Int);
OpenForks(size, shown) ==
    LET Open(fork, half) == {f \in {fork} : f < size /\ \E s \in (fork - half)..(fork + half - 1) : s \in shown}
    IN Open(4, 4) \cup Open(2, 2) \cup Open(6, 2) \cup Open(1, 1) \cup Open(3, 1) \cup Open(5, 1) \cup Open(7, 1)

\* The open forks cut the slots into pieces. Each is a shown slot, or a hidden subtree. These start the hidden.
\* @type: (Int, Set(Int), Set(Int)) => Set(Int);
HiddenStarts(size, shown, open) == {s \in 0..7 : s < size /\ s \notin shown /\ (s = 0 \/ s \in open)}

-----------------------------------------------------------------------------
\* For SlotSet.
\* @type: Seq(a) => Set(Int);
SlotSetOf8(items) == LET size == Len(items) IN {s \in 0..7 : s < size}

\* For MerkleRoot.
\* @type: Seq(a) => Seq({ depth: Int, item: a });
MerkleRootOf8(items) ==
    LET size == Len(items)
        forks == {fork \in 1..7 : fork < size}
        \* @type: Int => { depth: Int, item: a };
        At(s) == [depth |-> DepthUnder(forks, s), item |-> IF s < size THEN items[s + 1] ELSE items[1]]
    IN IF size = 0 THEN <<>> ELSE SubSeq(<<At(0), At(1), At(2), At(3), At(4), At(5), At(6), At(7)>>, 1, size)

\* For MerkleProof. At most 4 subtrees are hidden. Within one, a leaf is under the forks that are not open.
\* @type: (Seq($body), Set(Int)) => Seq($bodiesHash);
MerkleProofOf8(items, shown) ==
    LET size == Len(items)
        open == OpenForks(size, shown)
        closed == {fork \in 1..7 : fork < size /\ fork \notin open}
        starts == HiddenStarts(size, shown, open)
        hashesUpTo == RunningTotals(LAMBDA s : OneIf(s \in starts))
        \* @type: Int => { depth: Int, item: $body };
        At(s) == [depth |-> DepthUnder(closed, s), item |-> IF s < size THEN items[s + 1] ELSE items[1]]
        \* @type: $bodiesHash;
        leaves == <<At(0), At(1), At(2), At(3), At(4), At(5), At(6), At(7)>>
        \* @type: Int => $bodiesHash;
        Hash(n) ==
            LET first == SlotReaching(hashesUpTo, n)
                Or(s, later) == IF s > first /\ s \in open THEN s ELSE later
                nextPiece == Or(1, Or(2, Or(3, Or(4, Or(5, Or(6, Or(7, size)))))))
            IN SubSeq(leaves, first + 1, nextPiece)
    IN IF size = 0 THEN <<>> ELSE SubSeq(<<Hash(1), Hash(2), Hash(3), Hash(4)>>, 1, hashesUpTo[8])

\* For ProofFits.
\* @type: $sparseBlock => Bool;
ProofFitsOf8(m) ==
    LET size == Len(m.labels)
        shown == DOMAIN m.bodies
        starts == HiddenStarts(size, shown, OpenForks(size, shown))
    IN shown \subseteq SlotSetOf8(m.labels) /\ Len(m.proof) = RunningTotals(LAMBDA s : OneIf(s \in starts))[8]

\* For ProvenRoot, where the proof fits: its first 9 leaves, each looked up in the piece that gives it. They are
\* only compared with a hash of at most 8 leaves, from which a longer one differs whether it is cut short or not.
\* @type: (Seq(Int), Int -> $body, Seq($bodiesHash)) => $bodiesHash;
ProvenRootUpTo9(order, bodies, proof) ==
    LET size == Len(order)
        shown == DOMAIN bodies
        open == OpenForks(size, shown)
        starts == HiddenStarts(size, shown, open)
        hashesUpTo == RunningTotals(LAMBDA s : OneIf(s \in starts))
        \* Spelt out, since proof[n] would make the solver copy a whole hash.
        LengthOfHash(n) ==
            IF n = 1 THEN Len(proof[1]) ELSE IF n = 2 THEN Len(proof[2])
            ELSE IF n = 3 THEN Len(proof[3]) ELSE Len(proof[4])
        \* @type: (Int, Int) => { depth: Int, item: $body };
        LeafOfHash(n, i) ==
            IF n = 1 THEN proof[1][i] ELSE IF n = 2 THEN proof[2][i]
            ELSE IF n = 3 THEN proof[3][i] ELSE proof[4][i]
        LeavesFrom(s) == IF s \in starts THEN LengthOfHash(hashesUpTo[s + 1]) ELSE OneIf(s \in shown)
        leavesUpTo == RunningTotals(LeavesFrom)
        count == IF leavesUpTo[8] < 9 THEN leavesUpTo[8] ELSE 9
        \* @type: Seq(Int);
        depths == LET Of(s) == DepthUnder(open, s) IN <<Of(0), Of(1), Of(2), Of(3), Of(4), Of(5), Of(6), Of(7)>>
        \* @type: Int => { depth: Int, item: $body };
        Leaf(i) ==
            LET s == SlotReaching(leavesUpTo, i)
                n == hashesUpTo[s + 1]
                within == IF s = 0 THEN i ELSE i - leavesUpTo[s]
                leaf == IF s \in shown THEN [depth |-> 0, item |-> bodies[s]] ELSE LeafOfHash(n, within)
            IN [depth |-> leaf.depth + depths[s + 1], item |-> leaf.item]
        leaves == [i \in {j \in 1..9 : j <= count} |-> Leaf(i)]
        At(i) == IF i <= count THEN leaves[i] ELSE leaves[1]
    IN IF count = 0 THEN <<>>
       ELSE SubSeq(<<At(1), At(2), At(3), At(4), At(5), At(6), At(7), At(8), At(9)>>, 1, count)
=============================================================================
