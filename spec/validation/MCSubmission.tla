---------------------------- MODULE MCSubmission ----------------------------
(***************************************************************************)
(* Bounds on what clients submit, shared by the models of both areas, and  *)
(* the variable that records each step for replay.                         *)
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

VARIABLE
    \* The last action and its arguments. Each action fills in those that it has.
    \* @type: { name: Str, at: $position, height: Int, request: Set($tx) };
    action

Named(name) == [name |-> name, at |-> NoVersion, height |-> 0, request |-> {}]

Blocks == Append(chain, batch)
Submitted == LET Add(sum, block) == sum + Len(block) IN ApaFoldSeqLeft(Add, 0, Blocks)

Taken == UNION {IdsIn(Blocks[b]) : b \in DOMAIN Blocks}

\* Ids are only ever compared, so the next unused one stands for all unused ones.
NewIds == {Cardinality(Taken) + 1}
Heights == {0} \cup DOMAIN chain

MaySubmit == Len(chain) < MaxBlocks /\ Submitted < MaxTransactions

MCEndorse(offer, repeat) ==
    /\ MaySubmit
    /\ \E id \in IF repeat THEN Taken ELSE NewIds, height \in Heights :
        LET request == [offer EXCEPT !.id = id]
        IN /\ Endorse(request, height)
           /\ action' = [Named("Endorse") EXCEPT !.height = height, !.request = {request}]

MCCut == Cut /\ action' = Named("Cut")

MCSubmit == MCCut \/ \E offer \in Requests, repeat \in {FALSE, RepeatIds} : MCEndorse(offer, repeat)

\* A random walk picks evenly among the instances of a top-level \E, so these set
\* its odds: one id in six is repeated, and a block holds about three transactions.
Die == 1..6
BlockOdds == 1..(3 * Cardinality(Requests))
=============================================================================
