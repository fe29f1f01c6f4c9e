----------------------------- MODULE Validation -----------------------------
(***************************************************************************)
(* Fabric's execute-order-validate protocol, seen from one peer that       *)
(* validates a block at a time. It keeps the Promise.                      *)
(***************************************************************************)
EXTENDS Submission

VARIABLES
    \* For each committed block, the code of each transaction.
    \* @type: Seq(Seq(Str));
    codes,
    \* @type: $state;
    state,
    \* The ids in committed blocks.
    \* @type: Set(Int);
    ids

ledgerVars == <<codes, state, ids>>
vars == <<submissionVars, ledgerVars>>

Init == SubmissionInit /\ codes = <<>> /\ state = genesis /\ ids = {}

\* The peer validates the next block and commits it.
Commit ==
    /\ Len(codes) < Len(chain)
    /\ LET next == ValidateBlock([codes |-> codes, state |-> state, ids |-> ids], chain[Len(codes) + 1])
       IN codes' = next.codes /\ state' = next.state /\ ids' = next.ids
    /\ UNCHANGED submissionVars

Next == (Submit /\ UNCHANGED ledgerVars) \/ Commit

Spec == Init /\ [][Next]_vars /\ WF_vars(Commit)

-----------------------------------------------------------------------------
TypeOK ==
    /\ SubmissionTypeOK /\ IsState(state) /\ Len(codes) <= Len(chain)
    /\ \A b \in DOMAIN codes : Len(codes[b]) = Len(chain[b]) /\ \A i \in DOMAIN codes[b] : codes[b][i] \in Codes
    /\ ids = UNION {IdsIn(chain[b]) : b \in DOMAIN codes}

\* The other peer has committed each block as soon as it was cut.
Kept == INSTANCE Promise WITH blocks <- SubSeq(chain, 1, Len(codes)), otherCodes <- SerialLedger(genesis, chain).codes

THEOREM Spec => Kept!Spec
=============================================================================
