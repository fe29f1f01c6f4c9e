------------------------------ MODULE WrongRaft -----------------------------
(* The proofs of Raft beside the wrong rules, for their twins. *)
EXTENDS RaftCommits, WrongOrdering

\* Some of ProofNext's steps. A twin that fails at one of them is spared the time to translate the rest.
FewSteps ==
    /\ \E n \in Nodes :
        \/ Restart(n)
        \/ \E index \in Indexes(nodes[n]), stays \in BOOLEAN : CommitUpTo(n, index, stays)
        \/ \E peer \in Nodes, index \in 0..LastIndex(nodes[n]) :
            \E last \in index..LastIndex(nodes[n]) : SendEntries(n, peer, index, last)
    /\ Recording
=============================================================================
