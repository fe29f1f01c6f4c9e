---------------------------- MODULE MCValidation ----------------------------
(* Validation within bounds, checked against the Promise. *)
EXTENDS Validation, MCSubmission

MCInit == Init /\ action = Named("Init")

MCCommit == Commit /\ action' = Named("Commit")

MCNext == (MCSubmit /\ UNCHANGED ledgerVars) \/ MCCommit

WalkNext ==
    \/ \E offer \in Requests, roll \in Die : MCEndorse(offer, RepeatIds /\ roll = 1) /\ UNCHANGED ledgerVars
    \/ \E chance \in BlockOdds : (MCCut /\ UNCHANGED ledgerVars) \/ MCCommit

MCSpec == MCInit /\ [][MCNext]_<<vars, action>>
WalkSpec == MCInit /\ [][WalkNext]_<<vars, action>>

\* The Promise, restated because TLC names a failed property only at the top level.
Serializable == [][Kept!Grows /\ Kept!RunsSerially]_(Kept!vars)
Deterministic == [][Kept!Grows /\ Kept!FollowsFromTheLedger]_(Kept!vars)
=============================================================================
