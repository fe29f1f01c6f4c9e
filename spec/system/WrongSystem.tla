----------------------------- MODULE WrongSystem ----------------------------
(***************************************************************************)
(* A wrong rule in one part, to show that the whole then breaks its        *)
(* promise.                                                                *)
(***************************************************************************)
EXTENDS MCSystem

\* For DataHash: as published, the root does not cover the ids.
DataHashWithoutIds(labelsRoot, bodiesRoot) == [labels |-> <<>>, bodies |-> bodiesRoot]
=============================================================================
