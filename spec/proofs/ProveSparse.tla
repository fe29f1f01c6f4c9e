----------------------------- MODULE ProveSparse ----------------------------
(***************************************************************************)
(* Following from any state, on any message. Only Apalache reads this      *)
(* module.                                                                 *)
(*                                                                         *)
(* Numbers, ids, values and depths are arbitrary. Every list has up to     *)
(* Slots items, and so has every hash, which need not be that of any tree. *)
(***************************************************************************)
EXTENDS Following, EightSlots

\* Each use of these makes up another value.
\* @type: Int => Int;
AnyNumber(fresh) == Gen(1)
\* @type: Int => Bool;
AnyTruth(fresh) == Gen(1)

\* @type: Int => Set(Str);
AnyNames(i) == {name \in Contracts : AnyTruth(i)}
\* @type: Int => $slotLabel;
AnyLabel(i) == [id |-> AnyNumber(i), contracts |-> AnyNames(i)]
\* @type: Int => $body;
AnyBody(i) == Gen(1)

\* @type: Int => Int;
AnyLength(most) == LET n == AnyNumber(0) IN IF 0 <= n /\ n <= most THEN n ELSE 0

\* @type: Int => Seq($slotLabel);
AnyLabels(i) == SubSeq(MkSeq(Slots, AnyLabel), 1, AnyLength(Slots))
\* @type: Int => Seq($body);
AnyBatch(i) == Gen(Slots)
\* @type: Int => (Int -> $body);
AnyBodies(i) == [s \in {t \in 0..(Slots - 1) : AnyTruth(t)} |-> AnyBody(s)]

\* @type: Int => { depth: Int, item: $slotLabel };
AnyLabelLeaf(i) == [depth |-> AnyNumber(i), item |-> AnyLabel(i)]
\* @type: Int => $bodiesHash;
AnyBodiesHash(i) == Gen(Slots)
\* @type: Int => Seq($bodiesHash);
AnyProof(i) == Gen(Slots)
\* @type: Int => $dataHash;
AnyDataHash(i) ==
    [labels |-> SubSeq(MkSeq(Slots, AnyLabelLeaf), 1, AnyLength(Slots)), bodies |-> AnyBodiesHash(i)]

\* @type: Int => { number: Int, data: $dataHash };
AnyLink(i) == [number |-> AnyNumber(i), data |-> AnyDataHash(i)]
\* @type: Int => $header;
AnyHeader(i) ==
    [number |-> AnyNumber(i), previous |-> SubSeq(MkSeq(2, AnyLink), 1, AnyLength(2)), data |-> AnyDataHash(i)]

ProofInit ==
    LET header == AnyHeader(0)
        filter == AnyNames(0)
    IN StartFrom(header, AnyBatch(0), filter)

ProofNext ==
    \/ LET header == AnyHeader(0)
           m == [header |-> header, signed |-> {h \in {header, AnyHeader(1)} : AnyTruth(0)},
                 filter |-> AnyNames(0), labels |-> AnyLabels(0), bodies |-> AnyBodies(0),
                 proof |-> AnyProof(0)]
       IN Accept(m, AnyBatch(0))
    \/ SwitchFilter(AnyNames(0))

AnyState ==
    /\ tip = AnyHeader(0) /\ lastBatch = AnyBatch(0) /\ nextBatch = AnyBatch(1) /\ wanted = AnyNames(0)
    /\ taken = [header |-> AnyHeader(1), filter |-> AnyNames(1), labels |-> AnyLabels(0), bodies |-> AnyBodies(0)]

\* Far up the chain, the peer took part of a full block. The next is full too, and it wants part of that.
Interesting ==
    /\ tip.number > 1000 /\ Len(lastBatch) = Slots /\ Len(nextBatch) = Slots
    /\ 0 \notin DOMAIN taken.bodies /\ 1 \in DOMAIN taken.bodies
    /\ MatchingSlots(LabelList(nextBatch, LabelOfBody), wanted) = {0}
    /\ nextBatch[1].id # nextBatch[2].id /\ nextBatch[1].value # nextBatch[2].value
=============================================================================
