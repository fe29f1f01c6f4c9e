----------------------------- MODULE QuickGates -----------------------------
(***************************************************************************)
(* For PassesGate, since a solver is slow at walking a policy's tree. TLC  *)
(* checks that the two agree on every set of endorsers: validation-gates.  *)
(***************************************************************************)
EXTENDS Values

\* @type: (Str, Set(Str)) => Bool;
HasEnough(policy, endorsers) == \E enough \in Gates[policy].enough : enough \subseteq endorsers
=============================================================================
