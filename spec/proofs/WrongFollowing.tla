--------------------------- MODULE WrongFollowing ---------------------------
(***************************************************************************)
(* Wrong rules, which the proof must refuse. The first two are also in     *)
(* WrongRelay. Only Apalache reads this module.                            *)
(***************************************************************************)
EXTENDS ProveSparse

\* For HoldsWhatMatches: any subset of the matching transactions will do, if it leads to the root.
\* @type: ($sparseBlock, Set(Str)) => Bool;
HoldsSomeMatches(m, filter) == m.filter = filter /\ DOMAIN m.bodies \subseteq MatchingSlots(m.labels, filter)

\* For SlotsToSend: a transaction is sent only if the filter has all of its contracts.
\* @type: (Seq($slotLabel), Set(Str)) => Set(Int);
SlotsWhollyCovered(labels, filter) == {s \in SlotSet(labels) : labels[s + 1].contracts \subseteq filter}

\* For ProvenDataHash: the labels must lead to their root, but the root of the bodies is taken on trust.
\* @type: $sparseBlock => $dataHash;
ProvenLabelsHash(m) == DataHash(MerkleRoot(m.labels), m.header.data.bodies)
=============================================================================
