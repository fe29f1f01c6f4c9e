------------------------------ MODULE Tampering -----------------------------
(***************************************************************************)
(* What a faulty sender can do to a sparse block in one step. It knows the *)
(* whole block and can hash anything, but cannot sign for the orderers.    *)
(***************************************************************************)
EXTENDS SparseBlock

\* Replace, insert or drop one item, or swap two.
\* @type: (Seq(a), Set(a)) => Set(Seq(a));
ListEdits(items, spare) ==
    LET Spliced(kept, new, resumed) == SubSeq(items, 1, kept) \o new \o SubSeq(items, resumed, Len(items))
    IN {[items EXCEPT ![i] = x] : i \in DOMAIN items, x \in spare}
       \cup {Spliced(i, <<x>>, i + 1) : i \in DOMAIN items \cup {0}, x \in spare}
       \cup {Spliced(i - 1, <<>>, i + 1) : i \in DOMAIN items}
       \cup {[items EXCEPT ![i] = items[j], ![j] = items[i]] : i, j \in DOMAIN items}

\* Put a body in a slot, drop one, or swap what two slots hold.
\* @type: ($sparseBlock, Set($body)) => Set(Int -> $body);
BodyEdits(m, spare) ==
    LET shown == DOMAIN m.bodies
        slots == SlotSet(m.labels)
        Swap(s, i, j) == IF s = i THEN j ELSE IF s = j THEN i ELSE s
    IN {[s \in shown \cup {t} |-> IF s = t THEN x ELSE m.bodies[s]] : t \in slots, x \in spare}
       \cup {[s \in shown \ {t} |-> m.bodies[s]] : t \in shown}
       \cup {[s \in {Swap(t, i, j) : t \in shown} |-> m.bodies[Swap(s, i, j)]] : i, j \in slots}

\* Change the number or the previous hash, or make the data hash fit what the message now holds.
\* @type: $sparseBlock => Set($header);
HeaderEdits(m) ==
    {[m.header EXCEPT !.number = @ + 1], [m.header EXCEPT !.previous = <<>>]}
    \cup (IF ProofFits(m) THEN {[m.header EXCEPT !.data = ProvenDataHash(m)]} ELSE {})

\* Show other slots of a block, with a proof that is right for them.
\* @type: ($sparseBlock, Seq($body), Set(Int)) => $sparseBlock;
Reselected(m, batch, shown) ==
    [m EXCEPT !.bodies = [s \in shown |-> batch[s + 1]], !.proof = MerkleProof(batch, shown)]

\* `batch` is the block that m was made from. The sender draws on the `spare` bodies and on `filters`.
\* @type: ($sparseBlock, Seq($body), Set($body), Set(Set(Str)), $body => $slotLabel) => Set($sparseBlock);
Tamperings(m, batch, spare, filters, Tag(_)) ==
    LET hashes == {LeafHash(x) : x \in spare} \cup {m.proof[i] : i \in DOMAIN m.proof}
        Claimed(other) == [SparseBlockFor(m.header, other, m.filter, Tag) EXCEPT !.signed = m.signed]
    IN UNION {
        {[m EXCEPT !.header = header] : header \in HeaderEdits(m)},
        {[m EXCEPT !.signed = {}]},
        {[m EXCEPT !.filter = filter] : filter \in filters},
        {[m EXCEPT !.labels = labels] : labels \in ListEdits(m.labels, {Tag(x) : x \in spare})},
        {[m EXCEPT !.bodies = bodies] : bodies \in BodyEdits(m, spare)},
        {[m EXCEPT !.proof = proof] : proof \in ListEdits(m.proof, hashes)},
        \* The rest change several parts, so that they agree with each other.
        {Reselected(m, batch, shown) : shown \in SUBSET SlotSet(batch)},
        {[SparseBlockFor(m.header, batch, filter, Tag) EXCEPT !.signed = m.signed] : filter \in filters},
        {Claimed(other) : other \in ListEdits(batch, spare)}
       } \ {m}
=============================================================================
