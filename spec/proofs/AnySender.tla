------------------------------ MODULE AnySender -----------------------------
(***************************************************************************)
(* Why Relay's peer accepts only what is Genuine, whatever it is sent.     *)
(*                                                                         *)
(* A header that verifies is signed and follows the peer's last, so it is  *)
(* the orderers' next. Its data hash lists the true labels and bodies. A   *)
(* shown body has a matching label, so it can sit only in a matching slot, *)
(* and all of those are shown. So each is in its own.                      *)
(***************************************************************************)
EXTENDS Relay, Leaves

\* @type: (Int, Seq($body)) => Bool;
LabelsAreListed(count, batch) ==
    LET list == LabelList(SubSeq(batch, 1, count), BodyLabel)
    IN count \in 0..Len(batch) => Len(list) = count /\ \A i \in 1..count : list[i] = BodyLabel(batch[i])

\* @type: ($dataHash, Seq($body)) => Bool;
Covers(data, batch) ==
    /\ Len(data.labels) = Len(batch) /\ \A i \in DOMAIN batch : data.labels[i].item = BodyLabel(batch[i])
    /\ Len(data.bodies) = Len(batch) /\ \A i \in DOMAIN batch : data.bodies[i].item = batch[i]

\* Whether a header's hash begins with the genesis block of a channel.
\* @type: ($header, Str) => Bool;
IsOfChannel(header, channel) ==
    LET labels == HeaderHash(header)[1].data.labels IN Len(labels) = 1 /\ labels[1].item.contracts = {channel}

\* @type: (Int, Str, Seq(Seq($body))) => Bool;
HeadersAreTrue(count, channel, batches) ==
    LET header == LastHeader(channel, SubSeq(batches, 1, count), BodyLabel)
    IN count \in 0..Len(batches) => header.number = count /\ Len(header.previous) = count /\ IsOfChannel(header, channel)

\* @type: Seq($body) => $dataHash;
DataOf(batch) == DataHash(MerkleRoot(LabelList(batch, BodyLabel)), MerkleRoot(batch))

\* @type: Seq($body) => Bool;
DataCovers(batch) ==
    LET labels == LabelList(batch, BodyLabel)
    IN By(LabelsAreListed(Len(batch), batch) /\ RootListsItems(Len(labels), labels) /\ RootListsItems(Len(batch), batch),
          Covers(DataOf(batch), batch))

\* @type: (Int, Str, Seq(Seq($body))) => Bool;
HeadersHoldData(count, channel, batches) ==
    count \in DOMAIN batches => LastHeader(channel, SubSeq(batches, 1, count), BodyLabel).data = DataOf(batches[count])

\* Whether the orderers signed this header for a block of a channel.
\* @type: ($header, Str, Seq(Seq($body)), Int) => Bool;
IsOrdered(header, channel, batches, number) == header = LastHeader(channel, SubSeq(batches, 1, number), BodyLabel)

\* Whether a message has a block's true labels, and each body that matches, in place.
\* @type: ($sparseBlock, Seq($body), Set(Str)) => Bool;
IsTrueTo(m, batch, filter) ==
    /\ Len(m.labels) = Len(batch) /\ \A i \in DOMAIN batch : m.labels[i] = BodyLabel(batch[i])
    /\ DOMAIN m.bodies = {s \in SlotSet(batch) : batch[s + 1].contracts \cap filter # {}}
    /\ \A s \in DOMAIN m.bodies : m.bodies[s] = batch[s + 1]

\* @type: ($sparseBlock, $header, Set(Str), Seq($body)) => Bool;
ContentsAreTrue(m, parent, filter, batch) ==
    LET order == SlotList(m.labels)
        root == ProvenRoot(order, m.bodies, m.proof)
    IN ObjectionTo(m, parent, filter) = "" /\ Covers(m.header.data, batch) =>
        By(/\ By(RootListsItems(Len(m.labels), m.labels),
                 Len(m.labels) = Len(batch) /\ \A i \in DOMAIN batch : m.labels[i] = BodyLabel(batch[i]))
           /\ Len(root) = Len(batch) /\ \A i \in DOMAIN batch : root[i].item = batch[i]
           /\ SlotsAreListed(Len(m.labels), m.labels),
        By(/\ DOMAIN m.bodies = {s \in SlotSet(batch) : batch[s + 1].contracts \cap filter # {}}
           /\ \A s \in DOMAIN m.bodies : m.bodies[s].contracts \cap filter # {},
        By(\A s \in DOMAIN m.bodies : \A i \in DOMAIN root : root[i].item = m.bodies[s] => i - 1 \in DOMAIN m.bodies,
        By(By(ShownAreInPlace(order, m.bodies, m.proof), \A s \in DOMAIN m.bodies : root[s + 1].item = m.bodies[s]),
           IsTrueTo(m, batch, filter)))))

\* @type: ($header, Str, Seq(Seq($body)), Int) => Bool;
OrderedIsTrue(header, channel, batches, number) ==
    number \in DOMAIN batches /\ IsOrdered(header, channel, batches, number) =>
        By(HeadersAreTrue(number, channel, batches) /\ HeadersHoldData(number, channel, batches) /\ DataCovers(batches[number]),
           /\ header.number = number /\ Len(header.previous) = number /\ IsOfChannel(header, channel)
           /\ Covers(header.data, batches[number]))

\* @type: $sparseBlock => Bool;
BearsSignature(m) == m.header \in m.signed

\* @type: ($sparseBlock, $header, Set(Str)) => Bool;
HeadersAreChecked(m, parent, filter) ==
    ObjectionTo(m, parent, filter) = "" =>
        m.header.number = parent.number + 1 /\ m.header.previous = HeaderHash(parent) /\ BearsSignature(m)

-----------------------------------------------------------------------------
\* All that is assumed of a sender: it cannot sign for the orderers.
SignaturesAreGenuine ==
    \A sent \in inFlight : BearsSignature(sent.message) =>
        \E channel \in DOMAIN ordered : \E number \in DOMAIN ordered[channel] :
            IsOrdered(sent.message.header, channel, ordered[channel], number)

\* Any such messages arrive, and the filter may change. This has Offer, Tamper and SwitchFilter in it.
Anything == UNCHANGED <<ordered, accepted>> /\ SignaturesAreGenuine'

AnyNext == Inspect \/ Anything

\* Each accepted header links back to our genesis block. Genuine's own claims are the other conjuncts.
OnOurChannel == \A n \in DOMAIN accepted : IsOfChannel(accepted[n].header, "ours")

-----------------------------------------------------------------------------
\* What follows of the messages that the peer would accept now

Passing == {m \in {sent.message : sent \in inFlight} : ObjectionTo(m, Parent, wanted) = ""}
Expected == Len(accepted) + 1

\* Their headers extend the last one's hash, and so list every accepted block.
PassingLink ==
    \A m \in Passing, n \in DOMAIN accepted :
        LET link == [number |-> n, data |-> accepted[n].header.data]
        IN By(Len(Parent.previous) = Len(accepted) /\ HeaderHash(Parent)[n + 1] = link,
           By(By(HeadersAreChecked(m, Parent, wanted), m.header.previous[n + 1] = HeaderHash(Parent)[n + 1]),
              m.header.previous[n + 1] = link))

\* They have the next number, on our channel.
PassingAreOurs ==
    \A m \in Passing :
        By(HeadersAreChecked(m, Parent, wanted), m.header.number = Expected /\ IsOfChannel(m.header, "ours") /\ BearsSignature(m))

\* So the orderers signed them for our next block.
PassingAreOrdered ==
    \A m \in Passing :
        By(\A channel \in DOMAIN ordered : \A number \in DOMAIN ordered[channel] :
               IsOrdered(m.header, channel, ordered[channel], number) =>
                   By(OrderedIsTrue(m.header, channel, ordered[channel], number), channel = "ours" /\ number = Expected),
        By(Expected \in DOMAIN ordered["ours"] /\ IsOrdered(m.header, "ours", ordered["ours"], Expected),
        By(OrderedIsTrue(m.header, "ours", ordered["ours"], Expected),
           /\ Expected \in DOMAIN ordered["ours"] /\ Len(m.header.previous) = Expected
           /\ Covers(m.header.data, ordered["ours"][Expected]))))

\* So they hold its labels, and its bodies that match.
PassingAreTrue ==
    \A m \in Passing :
        LET batch == ordered["ours"][Expected]
        IN By(Covers(m.header.data, batch) /\ ContentsAreTrue(m, Parent, wanted, batch), IsTrueTo(m, batch, wanted))
=============================================================================
