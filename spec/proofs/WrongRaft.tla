------------------------------ MODULE WrongRaft -----------------------------
(* The proofs of Raft beside the wrong rules, for their twins. *)
EXTENDS RaftCommits, WrongOrdering
=============================================================================
