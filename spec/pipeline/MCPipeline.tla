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

-----------------------------------------------------------------------------
\* What each part is held to. A slip here may cost only speed, or change a code only on a longer chain.

WorkersSeeTheSerialView ==
    \A p \in DOMAIN jobs : jobs[p].due = "Apply" =>
        \E serial \in {SerialView(SerialLedger(genesis, SubSeq(chain, 1, p[1] - 1)), chain[p[1]], p[2])}, view \in {ViewOf(p)} :
            LookAlike(Tx(p), view, serial)

JobsGoInTurn == [][InTurn(<<"ReadDirty", "ReadStore", "Apply", "Remove">>, jobs, jobs')]_jobs

\* Nobody waits without the reason that the edge names.
EveryEdgeHasAReason ==
    \A edge \in edges :
        LET first == Tx(edge.earlier)
            second == Tx(edge.later)
            Has(keys) == \E key \in keys : key[1] = Lifecycle <=> edge.kind \in {"ep-rw", "ep-wr", "ep-ww"}
        IN CASE edge.kind \in {"rw", "ep-rw", "pr"} -> Has(Written(first) \cap Footprint(second))
             [] edge.kind \in {"wr", "ep-wr", "pw"} -> Has(Footprint(first) \cap Written(second))
             [] edge.kind \in {"ww", "ep-ww"} -> Has(Written(first) \cap Written(second))
             [] edge.kind = "id" -> first.id = second.id /\ edge.earlier[1] = edge.later[1]
             [] OTHER -> IsConfig(first) \/ IsConfig(second)
=============================================================================
