------------------------------- MODULE Genuine ------------------------------
(***************************************************************************)
(* What sparse blocks promise to a peer, whoever sends them: a block that  *)
(* verifies is the orderers' next, has the true label of every slot, and   *)
(* holds each matching transaction, unaltered and in place.                *)
(***************************************************************************)
EXTENDS SparseBlock

\* @typeAlias: body = { id: Int, contracts: Set(Str), value: Str };
\* @type: $body => $slotLabel;
BodyLabel(body) == [id |-> body.id, contracts |-> body.contracts]

VARIABLES
    \* The transactions of each block that the orderers signed, by channel. The peer's is "ours".
    \* @type: Str -> Seq(Seq($body));
    ordered,
    \* What the peer took from each block, and its own filter at the time.
    \* @type: Seq({ header: $header, filter: Set(Str), labels: Seq($slotLabel), bodies: Int -> $body });
    accepted

TrueHeader(channel, number) == LastHeader(channel, SubSeq(ordered[channel], 1, number), BodyLabel)

OnTheChain == \A n \in DOMAIN accepted : n \in DOMAIN ordered["ours"] /\ accepted[n].header = TrueHeader("ours", n)

TrueLabels ==
    \A n \in DOMAIN accepted \cap DOMAIN ordered["ours"] :
        accepted[n].labels = LabelList(ordered["ours"][n], BodyLabel)

EveryMatchInPlace ==
    \A n \in DOMAIN accepted \cap DOMAIN ordered["ours"] :
        LET batch == ordered["ours"][n]
            matching == {s \in SlotSet(batch) : batch[s + 1].contracts \cap accepted[n].filter # {}}
        IN accepted[n].bodies = [s \in matching |-> batch[s + 1]]
=============================================================================
