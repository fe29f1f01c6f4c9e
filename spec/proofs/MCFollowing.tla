----------------------------- MODULE MCFollowing ----------------------------
(***************************************************************************)
(* Following within bounds: a few blocks, and a sender that makes one      *)
(* change to the honest message.                                           *)
(***************************************************************************)
EXTENDS Following, Tampering

CONSTANTS
    \* @type: Int;
    MaxBlocks

Body(id, a, b) == [id |-> id, a |-> a, b |-> b, value |-> "v"]

Batches ==
    {SubSeq(batch, 1, n) : n \in 1..Slots,
                           batch \in {<<Body(1, TRUE, FALSE), Body(2, FALSE, TRUE), Body(1, TRUE, TRUE)>>}}
Filters == {{"a"}, {"b"}}
Forgeries == {[Body(1, TRUE, FALSE) EXCEPT !.value = "forged"]}

Init == \E batch \in Batches, filter \in Filters : StartFrom(GenesisHeader("a"), batch, filter)

Next ==
    /\ tip.number < MaxBlocks
    /\ \/ \E honest \in {SparseBlockFor(NextHeader, nextBatch, wanted, LabelOfBody)} :
              \E m \in {honest} \cup Tamperings(honest, nextBatch, Forgeries, Filters, LabelOfBody) :
                  \E batch \in Batches : Accept(m, batch)
       \/ \E filter \in Filters : SwitchFilter(filter)

MCSpec == Init /\ [][Next]_vars
=============================================================================
