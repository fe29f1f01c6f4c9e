--------------------------- MODULE WrongFollowing ---------------------------
(***************************************************************************)
(* Two of WrongRelay's rules, which the proof must refuse. Only Apalache   *)
(* reads this module.                                                      *)
(***************************************************************************)
EXTENDS ProveSparse

\* For HoldsWhatMatches: any subset of the matching transactions will do, if it leads to the root.
\* @type: ($sparseBlock, Set(Str)) => Bool;
HoldsSomeMatches(m, filter) == m.filter = filter /\ DOMAIN m.bodies \subseteq MatchingSlots(m.labels, filter)

\* For SlotsToSend: a transaction is sent only if the filter has all of its contracts.
\* @type: (Seq($slotLabel), Set(Str)) => Set(Int);
SlotsWhollyCovered(labels, filter) == {s \in SlotSet(labels) : labels[s + 1].contracts \subseteq filter}
=============================================================================
