---------------------------- MODULE MCSubmission ----------------------------
(***************************************************************************)
(* Submission within Bounds, for the models of a full peer, and the        *)
(* variable that records each step for replay.                             *)
(***************************************************************************)
EXTENDS Bounds

VARIABLE
    \* The last action and its arguments. Each action fills in those that it has.
    \* @type: { name: Str, at: $position, height: Int, request: Set($tx) };
    action

Named(name) == [name |-> name, at |-> NoVersion, height |-> 0, request |-> {}]

MCEndorse(offer, repeat) ==
    /\ MaySubmit
    /\ \E id \in IF repeat THEN Taken ELSE NewIds, height \in Heights :
        LET request == [offer EXCEPT !.id = id]
        IN /\ Endorse(request, height)
           /\ action' = [Named("Endorse") EXCEPT !.height = height, !.request = {request}]

MCCut == Cut /\ action' = Named("Cut")

MCSubmit == MCCut \/ \E offer \in Requests, repeat \in {FALSE, RepeatIds} : MCEndorse(offer, repeat)
=============================================================================
