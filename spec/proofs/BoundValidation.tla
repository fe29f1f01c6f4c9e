--------------------------- MODULE BoundValidation --------------------------
(***************************************************************************)
(* Short runs of Validation itself, with their actions recorded as replay  *)
(* needs them. Only Apalache reads this module.                            *)
(***************************************************************************)
EXTENDS Validation, WrongRules, QuickGates

VARIABLE
    \* As in MCSubmission.
    \* @type: { name: Str, at: $position, height: Int, request: Set($tx) };
    action

\* @type: (Str, Int, Set($tx)) => Bool;
Did(name, height, request) == action' = [name |-> name, at |-> NoVersion, height |-> height, request |-> request]

\* @type: Seq(Str);
TwoNamespaces == <<Lifecycle, "cc">>

\* @type: Set($tx);
OneKeyRequests ==
    LET \* @type: $key;
        key == <<"cc", "a">>
    IN {[id |-> 0, contract |-> "cc", endorsers |-> {"Org1"}, flaw |-> "", policies |-> Empty,
         reads |-> <<[kind |-> kind, seen |-> key :> NoVersion]>>, writes |-> key :> value] :
            kind \in {"get", "range"}, value \in {"v", ""}}

\* @type: Set({ genesis: $state, chain: Seq($block) });
DefinedStart ==
    {[genesis |-> [key \in {Config, Definition("cc")} |-> [version |-> <<0, 0>>, value |-> "Org1", policy |-> ""]],
      chain |-> <<>>]}

ProofInit == Init /\ action = [name |-> "Init", at |-> NoVersion, height |-> 0, request |-> {}]

\* Endorsers are at genesis, and an id is any integer.
ProofNext ==
    \/ \E offer \in Requests, id \in Nat :
        LET request == [offer EXCEPT !.id = id]
        IN Endorse(request, 0) /\ UNCHANGED ledgerVars /\ Did("Endorse", 0, {request})
    \/ Cut /\ UNCHANGED ledgerVars /\ Did("Cut", 0, {})
    \/ Commit /\ Did("Commit", 0, {})

Serializable == Len(codes') > Len(codes) => Kept!Serializable
=============================================================================
