------------------------------- MODULE Bounds -------------------------------
(***************************************************************************)
(* Bounds on what clients submit, shared by every model of a peer.         *)
(***************************************************************************)
EXTENDS Submission, Workloads

CONSTANTS
    \* @type: Int;
    MaxTransactions,
    \* @type: Int;
    MaxBlocks,
    \* Whether a transaction may repeat an earlier id.
    \* @type: Bool;
    RepeatIds

Blocks == Append(chain, batch)
Submitted == LET Add(sum, block) == sum + Len(block) IN ApaFoldSeqLeft(Add, 0, Blocks)

Taken == UNION {IdsIn(Blocks[b]) : b \in DOMAIN Blocks}

\* Ids are only ever compared, so one above all in use stands for all unused ones.
NewIds == LET taken == {0} \cup Taken IN {1 + CHOOSE id \in taken : \A other \in taken : other <= id}
Heights == {0} \cup DOMAIN chain

MaySubmit == Len(chain) < MaxBlocks /\ Submitted < MaxTransactions

\* A random walk picks evenly among the instances of a top-level \E, so these set
\* its odds: one id in six is repeated, and a block holds about three transactions.
Die == 1..6
BlockOdds == 1..(3 * Cardinality(Requests))
=============================================================================
