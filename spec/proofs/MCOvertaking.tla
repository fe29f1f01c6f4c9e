---------------------------- MODULE MCOvertaking ----------------------------
(***************************************************************************)
(* Pipeline and its ghost within bounds, so that TLC can check the proof's *)
(* conjuncts. The proof's wrong twins find their rules here too.           *)
(***************************************************************************)
EXTENDS WrongPipeline, ProvePipeline

GhostSpec == GhostInit /\ MCInit /\ [][MCNext /\ GhostMoves]_<<vars, action, ghostVars>>

\* For Keys
KeysInUse == DOMAIN genesis \cup UNION {judged[p].footprint : p \in DOMAIN judged}

\* For Starts
CasesWithExpiry == AllCases \cup ExpiryAndGates
TwoWritesTwoReads == Case({}, << <<Writes(Put(A))>>, <<Reads(1, Get(A))>>, <<Writes(Put(B)), Reads(0, Range({B}))>> >>)

\* With a block stored, a worker is between its two reads. A transaction from a
\* later block has overtaken it and has written, and holds up another.
NothingInteresting ==
    ~\E slow \in Jobs({"ReadStore"}), edge \in edges :
        /\ Len(codes) > 0 /\ edge.earlier[1] > slow[1]
        /\ HasApplied(edge.earlier) /\ UpdatesOf(edge.earlier) # Empty
=============================================================================
