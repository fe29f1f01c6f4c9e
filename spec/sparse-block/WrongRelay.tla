------------------------------ MODULE WrongRelay ----------------------------
(***************************************************************************)
(* Wrong rules for sparse blocks. The first two are the paper's (4.1),     *)
(* which binds neither the selection nor the list of ids to the root.      *)
(* A model puts one in place of the right definition.                      *)
(***************************************************************************)
EXTENDS MCRelay

\* For HoldsWhatMatches: any subset of the matching transactions will do, if it leads to the root.
HoldsSomeMatches(m, filter) == m.filter = filter /\ DOMAIN m.bodies \subseteq MatchingSlots(m.labels, filter)

\* For DataHash: the tree is over the transactions alone, and the ids travel beside it.
DataHashOfBodies(labelsRoot, bodiesRoot) == [labels |-> <<>>, bodies |-> bodiesRoot]

\* For HoldsWhatMatches: the peer goes by the filter that the sender says it applied.
HoldsWhatSenderChose(m, filter) == DOMAIN m.bodies = MatchingSlots(m.labels, m.filter)

\* For LinksTo: a signed block with the right number is enough.
LinksToAnything(header, parent) == TRUE

\* For IsSigned: a block that links to the last one is enough.
IsSignedOrNot(m) == TRUE

\* For SlotsToSend: a transaction is sent only if the filter has all of its contracts.
SlotsWhollyCovered(labels, filter) == {s \in SlotSet(labels) : labels[s + 1].contracts \subseteq filter}
=============================================================================
