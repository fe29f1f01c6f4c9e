----------------------------- MODULE MCPipeline -----------------------------
(***************************************************************************)
(* Pipeline within bounds, checked against Validation.                     *)
(*                                                                         *)
(* The whole chain is ordered before the peer starts. That loses nothing:  *)
(* the peer looks at a block only from when it extracts it, which it may   *)
(* put off for as long as it likes, and clients never look at this peer.   *)
(***************************************************************************)
EXTENDS Pipeline, MCSubmission

Unstarted == cursor = <<1, 0>>
Ordered == Unstarted => batch = <<>> /\ ~MaySubmit

Did(name, p) == action' = [Named(name) EXCEPT !.at = p]

MCInit == Init /\ action = Named("Init")

MCWork ==
    \/ Ordered /\ Extract /\ Did("Extract", cursor)
    \/ \E p \in waiting : Claim(p) /\ Did("Claim", p)
    \/ \E p \in DOMAIN jobs : ReadDirty(p) /\ Did("ReadDirty", p)
    \/ \E p \in DOMAIN jobs : ReadStore(p) /\ Did("ReadStore", p)
    \/ \E p \in DOMAIN jobs : Apply(p) /\ Did("Apply", p)
    \/ \E p \in DOMAIN jobs : Remove(p) /\ Did("Remove", p)
    \/ Commit /\ action' = Named("Commit")
    \/ CleanUp /\ action' = Named("CleanUp")

MCNext == (Unstarted /\ MCSubmit /\ UNCHANGED peerVars) \/ MCWork

WalkNext ==
    \/ \E offer \in Requests, roll \in Die :
        Unstarted /\ MCEndorse(offer, RepeatIds /\ roll = 1) /\ UNCHANGED peerVars
    \/ \E chance \in BlockOdds : MCCut /\ UNCHANGED peerVars
    \/ MCWork

MCSpec == MCInit /\ [][MCNext]_<<vars, action>> /\ WF_vars(MCNext)
WalkSpec == MCInit /\ [][WalkNext]_<<vars, action>>

\* Refinement. Both specs share Submit, so only the ledger's steps are left to
\* check. Testing for a stutter first spares TLC a block's validation per step.
RefinesValidation == [][UNCHANGED ledgerVars \/ Serial!Commit]_vars

\* The Promise itself, restated because TLC names a failed property only at the top level.
Serializable == [][UNCHANGED ledgerVars \/ Serial!Kept!Serializable]_vars
Authorised == [][UNCHANGED ledgerVars \/ Serial!Kept!Authorised]_vars
ValidOnce == [][UNCHANGED ledgerVars \/ Serial!Kept!ValidOnce]_vars
Justified == [][UNCHANGED ledgerVars \/ Serial!Kept!Justified]_vars
Deterministic == [][UNCHANGED ledgerVars \/ Serial!Kept!Deterministic]_vars
=============================================================================
