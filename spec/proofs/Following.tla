------------------------------ MODULE Following -----------------------------
(***************************************************************************)
(* Why sparse blocks are sound and complete, however long the chain.       *)
(*                                                                         *)
(* A peer follows the orderers, one block to a step. Only the last block   *)
(* and the next are kept, so an invariant that survives one step from      *)
(* every state holds for ever. A rejected message changes nothing, and is  *)
(* no step.                                                                *)
(*                                                                         *)
(* A header's symbolic hash lists every block before it. The rules only    *)
(* extend that list and compare it, so here its last entry stands for the  *)
(* whole, as 32 bytes do in a real header.                                 *)
(***************************************************************************)
EXTENDS SparseBlock

Contracts == {"a", "b"}

\* A body has a flag for each contract that it may name, since a solver copies flags faster than sets.
\* @typeAlias: body = { id: Int, a: Bool, b: Bool, value: Str };
\* @type: $body => Set(Str);
NamedBy(body) == {name \in Contracts : IF name = "a" THEN body.a ELSE body.b}

\* @type: $body => $slotLabel;
LabelOfBody(body) == [id |-> body.id, contracts |-> NamedBy(body)]

CONSTANTS
    \* The most transactions in a block.
    \* @type: Int;
    Slots

VARIABLES
    \* The orderers' header and transactions at the peer's height, and the transactions of their next block.
    \* @type: $header;
    tip,
    \* @type: Seq($body);
    lastBatch,
    \* @type: Seq($body);
    nextBatch,
    \* What the peer took from the last block, and its own filter at the time.
    \* @type: { header: $header, filter: Set(Str), labels: Seq($slotLabel), bodies: Int -> $body };
    taken,
    \* The peer's filter.
    \* @type: Set(Str);
    wanted

vars == <<tip, lastBatch, nextBatch, taken, wanted>>

\* @type: $header => $header;
Shortened(header) == [header EXCEPT !.previous = IF Len(@) = 0 THEN <<>> ELSE <<@[Len(@)]>>]

NextHeader == HeaderAfter(Shortened(tip), nextBatch, LabelOfBody)

\* All that is assumed of the orderers: they sign one block on top of the tip. At other heights, and on
\* other chains, they may have signed anything.
\* @type: ($header, $header) => Bool;
MayBeSigned(header, next) == header.number = next.number /\ header.previous = next.previous => header = next

\* The peer starts from a header that it trusts: a genesis block's, or a snapshot's.
\* @type: ($header, Seq($body), Set(Str)) => Bool;
StartFrom(header, batch, filter) ==
    /\ tip = header /\ lastBatch = <<>> /\ nextBatch = batch /\ wanted = filter
    /\ taken = [header |-> header, filter |-> filter, labels |-> <<>>, bodies |-> SetAsFun({})]

\* The peer takes a message that verifies, whoever made it up. The orderers cut another block.
\* @type: ($sparseBlock, Seq($body)) => Bool;
Accept(m, batch) ==
    LET next == NextHeader
        parent == Shortened(taken.header)
    IN /\ \A header \in m.signed : MayBeSigned(header, next)
       /\ Verifies(m, parent, wanted, LabelOfBody)
       /\ taken' = [header |-> m.header, filter |-> wanted, labels |-> m.labels, bodies |-> m.bodies]
       /\ tip' = next /\ lastBatch' = nextBatch /\ nextBatch' = batch
       /\ UNCHANGED wanted

\* The peer's admin gives it another filter.
\* @type: Set(Str) => Bool;
SwitchFilter(filter) == wanted' = filter /\ UNCHANGED <<tip, lastBatch, nextBatch, taken>>

-----------------------------------------------------------------------------
\* Nothing grows: an accepted header is the orderers', and they build it on a shortened one.
StaysSmall ==
    /\ Len(tip.previous) <= 2 /\ Len(tip.data.labels) <= Slots /\ Len(tip.data.bodies) <= Slots
    /\ Len(lastBatch) <= Slots /\ Len(nextBatch) <= Slots

\* A header that verifies is signed, and follows the tip by number and by hash. Only one such is signed.
SameHeader == taken.header = tip

\* The labels lead to one half of that header's data hash, and no other list has the same root.
SameLabels == taken.labels = LabelList(lastBatch, LabelOfBody)

\* The peer demands the very slots whose labels match its own filter, and the labels are true.
SameSelection ==
    DOMAIN taken.bodies = {s \in SlotSet(lastBatch) : NamedBy(lastBatch[s + 1]) \cap taken.filter # {}}

\* The bodies lead to the other half, so they are among the block's, in its order. Each has a matching label,
\* and there are as many as match, so not even a hash of the wrong shape can shift one to another slot.
SameBodies == \A s \in DOMAIN taken.bodies : s \in SlotSet(lastBatch) /\ taken.bodies[s] = lastBatch[s + 1]

Inductive == StaysSmall /\ SameHeader /\ SameLabels /\ SameSelection /\ SameBodies

\* Genuine's three promises, for the last block.
Sound ==
    LET matching == {s \in SlotSet(lastBatch) : NamedBy(lastBatch[s + 1]) \cap taken.filter # {}}
    IN /\ taken.header = tip
       /\ taken.labels = LabelList(lastBatch, LabelOfBody)
       /\ taken.bodies = [s \in matching |-> lastBatch[s + 1]]

\* The honest sparse block verifies. Of the conjuncts, this needs only SameHeader.
Complete ==
    LET next == NextHeader
        parent == Shortened(taken.header)
        honest == SparseBlockFor(next, nextBatch, wanted, LabelOfBody)
    IN Verifies(honest, parent, wanted, LabelOfBody)
=============================================================================
