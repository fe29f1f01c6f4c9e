------------------------------- MODULE Reasons ------------------------------
(***************************************************************************)
(* How a proof leads the solver. This changes no formula's meaning.        *)
(***************************************************************************)

\* The prover shows the reasons first, and then the claim with their help.
\* @type: (Bool, Bool) => Bool;
By(reasons, claim) == claim
=============================================================================
