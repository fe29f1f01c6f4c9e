-------------------------------- MODULE Relay -------------------------------
(***************************************************************************)
(* One peer follows a chain of sparse blocks from a sender that it cannot  *)
(* trust. What it accepts is Genuine.                                      *)
(*                                                                         *)
(* The orderers are honest, and have cut their blocks before the start.    *)
(* They also sign for other channels, and a signature names no channel.    *)
(* One message in flight is enough, since a rejected one changes nothing.  *)
(***************************************************************************)
EXTENDS Tampering, Genuine

CONSTANTS
    \* The values that `ordered` may have.
    \* @type: Set(Str -> Seq(Seq($body)));
    Histories,
    \* The filters that the peer may have.
    \* @type: Set(Set(Str));
    PeerFilters,
    \* The bodies that the sender can make up.
    \* @type: Set($body);
    Forgeries

VARIABLES
    \* The peer's filter.
    \* @type: Set(Str);
    wanted,
    \* At most one message, and the block that it was made from.
    \* @type: Set({ message: $sparseBlock, batch: Seq($body) });
    inFlight,
    \* The check that failed, if the last step was a rejection.
    \* @type: Str;
    objection

relayVars == <<ordered, accepted, wanted, inFlight, objection>>

Init == ordered \in Histories /\ wanted \in PeerFilters /\ accepted = <<>> /\ inFlight = {} /\ objection = ""

\* @type: $body => $slotLabel;
BodyLabel(body) == [id |-> body.id, contracts |-> body.contracts]

TrueHeader(channel, number) == LastHeader(channel, SubSeq(ordered[channel], 1, number), BodyLabel)

Parent == IF accepted = <<>> THEN GenesisHeader("ours") ELSE accepted[Len(accepted)].header

Honest(channel, number) == SparseBlockFor(TrueHeader(channel, number), ordered[channel][number], wanted, BodyLabel)

\* An orderer filters a block. The sender may ask for any block of any channel.
Offer(channel, number) ==
    /\ inFlight = {}
    /\ inFlight' = {[message |-> Honest(channel, number), batch |-> ordered[channel][number]]}
    /\ objection' = ""
    /\ UNCHANGED <<ordered, accepted, wanted>>

Fakes == UNION {Tamperings(sent.message, sent.batch, Forgeries, PeerFilters, BodyLabel) : sent \in inFlight}

\* The sender puts one of the Fakes in the message's place.
Tamper(fake) ==
    /\ inFlight' = {[sent EXCEPT !.message = fake] : sent \in inFlight}
    /\ UNCHANGED <<ordered, accepted, wanted, objection>>

\* @type: ($sparseBlock, $header, Set(Str)) => Str;
ObjectionTo(m, parent, filter) == FailedCheck(m, parent, filter, BodyLabel)

\* The peer checks the message, and takes it or says why not.
Inspect ==
    \E m \in {sent.message : sent \in inFlight} :
        /\ objection' = ObjectionTo(m, Parent, wanted)
        /\ accepted' =
            IF objection' # "" THEN accepted
            ELSE Append(accepted, [header |-> m.header, filter |-> wanted, labels |-> m.labels, bodies |-> m.bodies])
        /\ inFlight' = {}
        /\ UNCHANGED <<ordered, wanted>>

\* The peer's admin gives it another filter, perhaps while a block for the old one is on its way.
SwitchFilter(filter) ==
    /\ filter # wanted
    /\ wanted' = filter
    /\ objection' = ""
    /\ UNCHANGED <<ordered, accepted, inFlight>>

Next ==
    \/ \E channel \in DOMAIN ordered : \E number \in DOMAIN ordered[channel] : Offer(channel, number)
    \/ \E fake \in Fakes : Tamper(fake)
    \/ Inspect
    \/ \E filter \in PeerFilters : SwitchFilter(filter)

Spec == Init /\ [][Next]_relayVars

TypeOK ==
    /\ ordered \in Histories /\ wanted \in PeerFilters /\ Cardinality(inFlight) <= 1
    /\ objection \in {"", "number", "previous", "signature", "selection", "proof", "root", "label"}
    /\ \A n \in DOMAIN accepted : accepted[n].filter \in PeerFilters

\* A peer that rejected everything would keep the promise too.
HonestBlockVerifies ==
    inFlight = {} /\ Len(accepted) < Len(ordered["ours"])
        => Verifies(Honest("ours", Len(accepted) + 1), Parent, wanted, BodyLabel)

THEOREM Spec => [](OnTheChain /\ TrueLabels /\ EveryMatchInPlace /\ HonestBlockVerifies)
=============================================================================
