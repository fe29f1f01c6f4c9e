------------------------------- MODULE Chains -------------------------------
(***************************************************************************)
(* A vocabulary for pinning a model's workload to one chain.               *)
(*                                                                         *)
(* At(h, request) is endorsed by a peer that has committed h blocks, so    *)
(* every version read is one that an honest endorser could give.           *)
(***************************************************************************)
EXTENDS Submission, Workloads

At(height, request) == [height |-> height, request |-> request]
Reads(height, read) == At(height, Invoke(<<read>>, Empty))
Writes(writes) == At(0, Invoke(<<>>, writes))
WithId(id, step) == [step EXCEPT !.request.id = id]

\* Ids are distinct unless given.
CaseFrom(start, blocks) ==
    LET AddBlock(ordered, steps) ==
            LET AddTx(block, step) ==
                    LET tx == Simulate(step.request, SerialLedger(start, SubSeq(ordered, 1, step.height)).state)
                    IN Append(block, [tx EXCEPT !.id = IF @ = 0 THEN 10 * (Len(ordered) + 1) + Len(block) ELSE @])
            IN Append(ordered, ApaFoldSeqLeft(AddTx, <<>>, steps))
    IN {[genesis |-> start, chain |-> ApaFoldSeqLeft(AddBlock, <<>>, blocks)]}

\* The data keys at genesis, then the blocks.
Case(keys, blocks) == CaseFrom(GenesisWith(keys), blocks)
=============================================================================
