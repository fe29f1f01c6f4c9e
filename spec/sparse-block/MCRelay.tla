------------------------------- MODULE MCRelay ------------------------------
(* Relay within bounds: a few blocks, and a few changes to each message. *)
EXTENDS Relay

CONSTANTS
    \* How often one message may be tampered with, or overtaken by a new filter.
    \* @type: Int;
    MaxEdits,
    \* The most transactions in a block of EveryBlock.
    \* @type: Int;
    MaxSlots

VARIABLES
    \* The edits left for the message in flight.
    \* @type: Int;
    budget,
    \* The last step. Each action fills in the fields that it needs.
    \* @type: { name: Str, channel: Str, number: Int, filter: Set(Str), message: Set($sparseBlock) };
    action

vars == <<relayVars, budget>>

Named(name) == [name |-> name, channel |-> "", number |-> 0, filter |-> {}, message |-> {}]

MCInit == Init /\ budget = 0 /\ action = Named("Init")

MCOffer(channel, number) ==
    /\ Offer(channel, number)
    /\ budget' = MaxEdits
    /\ action' = [Named("Offer") EXCEPT !.channel = channel, !.number = number]

MCTamper ==
    /\ budget > 0
    /\ budget' = budget - 1
    /\ \E fake \in Fakes : Tamper(fake) /\ action' = [Named("Tamper") EXCEPT !.message = {fake}]

MCInspect == Inspect /\ budget' = 0 /\ action' = Named("Inspect")

MCSwitchFilter(filter) ==
    /\ IF inFlight = {} THEN budget' = 0 ELSE budget > 0 /\ budget' = budget - 1
    /\ SwitchFilter(filter)
    /\ action' = [Named("SwitchFilter") EXCEPT !.filter = filter]

\* A run ends once the peer has the whole chain.
MCNext ==
    /\ Len(accepted) < Len(ordered["ours"])
    /\ \/ \E channel \in DOMAIN ordered : \E number \in DOMAIN ordered[channel] : MCOffer(channel, number)
       \/ MCTamper
       \/ MCInspect
       \/ \E filter \in PeerFilters : MCSwitchFilter(filter)

MCSpec == MCInit /\ [][MCNext]_<<vars, action>>

\* RFC 6962, section 2.1: a list splits after the largest power of two below its length.
RECURSIVE RfcRoot(_, _)
RfcRoot(items, depth) ==
    LET n == Len(items)
        k == CHOOSE k \in {2^i : i \in 0..n} : k < n /\ n <= 2 * k
    IN IF n = 1 THEN <<[depth |-> depth, item |-> items[1]]>>
       ELSE RfcRoot(SubSeq(items, 1, k), depth + 1) \o RfcRoot(SubSeq(items, k + 1, n), depth + 1)

RootsFollowTheRfc ==
    inFlight = {} => \A n \in DOMAIN ordered["ours"] :
        LET batch == ordered["ours"][n]
        IN TrueHeader("ours", n).data = [bodies |-> RfcRoot(batch, 0), labels |-> RfcRoot([i \in DOMAIN batch |-> BodyLabel(batch[i])], 0)]

\* Nothing rides along with a block: not another filter's name, nor a spare hash.
OnlyHonestMessagesPass ==
    [][accepted' # accepted => \A sent \in inFlight :
        [sent.message EXCEPT !.signed = {sent.message.header}] = Honest("ours", Len(accepted) + 1)]_accepted

-----------------------------------------------------------------------------
Body(id, contracts) == [id |-> id, contracts |-> contracts, value |-> "v"]

\* @type: (Seq(Seq($body)), Seq(Seq($body))) => Str -> Seq(Seq($body));
History(ours, other) == [channel \in {"ours", "other"} |-> IF channel = "ours" THEN ours ELSE other]

\* One block, in which each transaction names a, b or both.
EveryBlock ==
    LET choices == {{"a"}, {"b"}, {"a", "b"}}
    IN UNION {{History(<<[i \in 1..n |-> Body(i, named[i])]>>, <<>>) : named \in [1..n -> choices]} : n \in 1..MaxSlots}

OnePair == {History(<<<<Body(1, {"a"}), Body(2, {"b"})>>>>, <<>>)}

\* A tree of three levels, whose right half is cut short.
LongBlock == {History(<<[i \in 1..6 |-> Body(i, IF i = 3 THEN {"a"} ELSE {"b"})]>>, <<>>)}

\* The second block repeats an id.
TwoChannels ==
    {History(<<<<Body(1, {"a"}), Body(2, {"b"})>>, <<Body(1, {"a", "b"})>>>>, <<<<Body(3, {"a"})>>>>)}

FilterA == {{"a"}}
FiltersAOrB == {{"a"}, {"b"}}
EveryFilter == SUBSET {"a", "b"}

\* One has the first transaction's label. The other has its id, under another contract.
FewForgeries == {[Body(1, {"a"}) EXCEPT !.value = "forged"], Body(1, {"b"})}
=============================================================================
