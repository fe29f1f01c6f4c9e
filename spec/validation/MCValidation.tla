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
Serializable == [][UNCHANGED ledgerVars \/ Kept!Serializable]_vars
Authorised == [][UNCHANGED ledgerVars \/ Kept!Authorised]_vars
ValidOnce == [][UNCHANGED ledgerVars \/ Kept!ValidOnce]_vars
Justified == [][UNCHANGED ledgerVars \/ Kept!Justified]_vars
Deterministic == [][UNCHANGED ledgerVars \/ Kept!Deterministic]_vars

\* The Promise takes a read's version to name the writer whose value the endorser got. So it does.
EndorsersReportWhatTheyRead ==
    \A request \in Requests :
        Simulate(request, state) = [request EXCEPT !.reads = [i \in DOMAIN @ |->
            [@[i] EXCEPT !.seen = [key \in DOMAIN @ |-> Kept!Find(state, key).version]]]]

\* The chain only grows, by the batch, and a transaction joins that as its client sent it.
NothingIsLostOrMadeUp ==
    [][/\ genesis' = genesis
       /\ \/ chain' = Append(chain, batch) /\ batch' = <<>>
          \/ chain' = chain /\ Len(batch') = Len(batch) + 1 /\ SubSeq(batch', 1, Len(batch)) = batch]_submissionVars
=============================================================================
