----------------------------- MODULE SparseBlock ----------------------------
(***************************************************************************)
(* A block cut down to the transactions that match a filter, and how a     *)
(* peer checks one.                                                        *)
(*                                                                         *)
(* The data hash joins two trees: one over the labels, which are all sent, *)
(* and one over the bodies, of which a proof stands in for the hidden.     *)
(* A signature is the header that it signs.                                *)
(*                                                                         *)
(* Bodies are only compared, and passed to Tag, which gives their label.   *)
(* A module that extends this one declares the type alias `body`.          *)
(***************************************************************************)
EXTENDS Merkle

(*
  @typeAlias: slotLabel = { id: Int, contracts: Set(Str) };
  @typeAlias: labelsHash = Seq({ depth: Int, item: $slotLabel });
  @typeAlias: bodiesHash = Seq({ depth: Int, item: $body });
  @typeAlias: dataHash = { labels: $labelsHash, bodies: $bodiesHash };

  A header's hash lists the number and data hash of every block up to it.

  @typeAlias: headerHash = Seq({ number: Int, data: $dataHash });
  @typeAlias: header = { number: Int, previous: $headerHash, data: $dataHash };
  @typeAlias: sparseBlock = { header: $header, signed: Set($header), filter: Set(Str),
      labels: Seq($slotLabel), bodies: Int -> $body, proof: Seq($bodiesHash) };
*)
SparseBlock_aliases == TRUE

\* @type: (Seq($body), $body => $slotLabel) => Seq($slotLabel);
LabelList(batch, Tag(_)) ==
    LET \* @type: (Seq($slotLabel), $body) => Seq($slotLabel);
        Step(sofar, body) == Append(sofar, Tag(body))
    IN ApaFoldSeqLeft(Step, <<>>, batch)

\* @type: (Seq($slotLabel), Set(Str)) => Set(Int);
MatchingSlots(labels, filter) == {s \in SlotSet(labels) : labels[s + 1].contracts \cap filter # {}}

-----------------------------------------------------------------------------
\* What orderers do

\* @type: ($labelsHash, $bodiesHash) => $dataHash;
DataHash(labelsRoot, bodiesRoot) == [labels |-> labelsRoot, bodies |-> bodiesRoot]

\* @type: $header => $headerHash;
HeaderHash(header) == Append(header.previous, [number |-> header.number, data |-> header.data])

\* All that matters of a genesis block is that each channel has its own.
\* @type: Str => $header;
GenesisHeader(channel) ==
    [number |-> 0, previous |-> <<>>,
     data |-> [labels |-> LeafHash([id |-> 0, contracts |-> {channel}]), bodies |-> <<>>]]

\* Drawing a value from a set of one makes TLC work it out once.
\* @type: ($header, Seq($body), $body => $slotLabel) => $header;
HeaderAfter(parent, batch, Tag(_)) ==
    CHOOSE header \in {[number |-> parent.number + 1, previous |-> HeaderHash(parent),
                        data |-> DataHash(MerkleRoot(labels), MerkleRoot(bodies))] :
                           labels \in {LabelList(batch, Tag)}, bodies \in {batch}} : TRUE

\* The header of the last of a channel's blocks.
\* @type: (Str, Seq(Seq($body)), $body => $slotLabel) => $header;
LastHeader(channel, batches, Tag(_)) ==
    LET \* @type: ($header, Seq($body)) => $header;
        Step(parent, batch) == HeaderAfter(parent, batch, Tag)
    IN ApaFoldSeqLeft(Step, GenesisHeader(channel), batches)

\* @type: (Seq($slotLabel), Set(Str)) => Set(Int);
SlotsToSend(labels, filter) == MatchingSlots(labels, filter)

\* @type: ($header, Seq($body), Set(Str), $body => $slotLabel) => $sparseBlock;
SparseBlockFor(header, batch, filter, Tag(_)) ==
    LET labels == LabelList(batch, Tag)
    IN CHOOSE m \in {[header |-> header, signed |-> {header}, filter |-> filter, labels |-> labels,
                      bodies |-> [s \in shown |-> batch[s + 1]], proof |-> MerkleProof(batch, shown)] :
                         shown \in {SlotsToSend(labels, filter)}} : TRUE

-----------------------------------------------------------------------------
\* What a peer checks

\* @type: ($header, $header) => Bool;
LinksTo(header, parent) == header.previous = HeaderHash(parent)

\* @type: $sparseBlock => Bool;
IsSigned(m) == m.header \in m.signed

\* The filter is the peer's own. The labels say which bodies must be there.
\* @type: ($sparseBlock, Set(Str)) => Bool;
HoldsWhatMatches(m, filter) == m.filter = filter /\ DOMAIN m.bodies = MatchingSlots(m.labels, filter)

\* @type: $sparseBlock => Bool;
ProofFits(m) ==
    /\ DOMAIN m.bodies \subseteq SlotSet(m.labels)
    /\ Len(m.proof) = Cardinality(HiddenSubtrees(SlotSet(m.labels), DOMAIN m.bodies))

\* @type: $sparseBlock => $dataHash;
ProvenDataHash(m) == DataHash(MerkleRoot(m.labels), ProvenRoot(SlotList(m.labels), m.bodies, m.proof))

\* The first check that fails, or "". `parent` is the last header that the peer accepted.
\* @type: ($sparseBlock, $header, Set(Str), $body => $slotLabel) => Str;
FailedCheck(m, parent, filter, Tag(_)) ==
    IF m.header.number # parent.number + 1 THEN "number"
    ELSE IF ~LinksTo(m.header, parent) THEN "previous"
    ELSE IF ~IsSigned(m) THEN "signature"
    ELSE IF ~HoldsWhatMatches(m, filter) THEN "selection"
    ELSE IF ~ProofFits(m) THEN "proof"
    ELSE IF ProvenDataHash(m) # m.header.data THEN "root"
    ELSE IF \E s \in DOMAIN m.bodies : Tag(m.bodies[s]) # m.labels[s + 1] THEN "label"
    ELSE ""

\* @type: ($sparseBlock, $header, Set(Str), $body => $slotLabel) => Bool;
Verifies(m, parent, filter, Tag(_)) == FailedCheck(m, parent, filter, Tag) = ""
=============================================================================
