----------------------------- MODULE Validation -----------------------------
(***************************************************************************)
(* Fabric's execute-order-validate protocol, seen from one peer that       *)
(* validates a block at a time. It keeps the Promise.                      *)
(*                                                                         *)
(* One peer is enough: a code that follows from the chain alone is the     *)
(* same on every peer.                                                     *)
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
\* @type: ($state, Seq($block)) => Str;
SerialCodeOfLast(start, prefix) ==
    LET last == SerialLedger(start, prefix).codes[Len(prefix)] IN last[Len(last)]

Kept == INSTANCE Promise WITH blocks <- SubSeq(chain, 1, Len(codes)), CodeOfLast <- SerialCodeOfLast

THEOREM Spec => Kept!Serializable /\ Kept!Deterministic
=============================================================================
