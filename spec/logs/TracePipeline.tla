---------------------------- MODULE TracePipeline ---------------------------
(***************************************************************************)
(* Follows one peer's log through Pipeline. Each event takes the action of *)
(* its name, and must agree with what came of it.                          *)
(*                                                                         *)
(* The store would grow for ever, so the checker keeps it. Before a step   *)
(* that looks there, Recall brings back the part that the step can see.    *)
(***************************************************************************)
EXTENDS Pipeline, LoggedRules

\* The most blocks that the peer has ever committed.
VARIABLE highest

At == Event.at

\* For EdgesFrom. On a hot key the edges are quadratic in the window, so they are worked
\* out at Claim. They are the same then, less those to transactions that have left.
NoEdgesYet(p) == {}
EdgesLeft(p) ==
    UNION {{[earlier |-> q, kind |-> kind] : kind \in Kinds(q, p)} :
              q \in {q \in waiting : Precedes(q, p) /\ ~Apart(Tx(q), Tx(p))}}

\* For PendingIds, of which ReadDirty wants only the transaction's own.
OwnIdIfPending(p) == {id \in {Tx(p).id} : \E b \in DOMAIN notes : b < p[1] /\ id \in notes[b].ids}

-----------------------------------------------------------------------------
\* One operator for each event

IsDue(step) ==
    /\ Require("a worker has claimed the transaction", At \in DOMAIN jobs)
    /\ Agree("the worker's next step", jobs[At].due, step)

OnDeliver == Cut /\ UNCHANGED peerVars

OnExtract == Agree("at", cursor, At) /\ Extract

OnClaim ==
    /\ Require("the transaction is in the graph, and no worker has it", At \in waiting /\ At \notin DOMAIN jobs)
    /\ Nobody("the transaction waits for nobody", EdgesLeft(At))
    /\ Claim(At)

OnReadDirty == IsDue("ReadDirty") /\ ReadDirty(At) /\ Agree("entries", jobs'[At].dirty, Event.entries)

OnReadStore == IsDue("ReadStore") /\ ReadStore(At) /\ Agree("entries", jobs'[At].stored, Event.entries)

OnApply ==
    /\ IsDue("Apply") /\ SawSettled(Tx(At), ViewOf(At))
    /\ \E verdict \in {VerdictOf(At)} :
        Agree("code", verdict.code, Event.code) /\ Agree("updates", verdict.updates, Event.updates)
    /\ Apply(At)

OnRemove == IsDue("Remove") /\ Remove(At)

OnCommit ==
    /\ Require("the block before is cleaned up", ~NeedsCleanUp)
    /\ Nobody("every transaction of the block is decided", Positions(Len(codes) + 1) \ DOMAIN results)
    /\ Commit
    /\ Agree("codes", codes'[Len(codes')], Event.codes)
    /\ Agree("the store", state', Event.state)

OnCleanUp ==
    /\ Require("a committed block waits to be cleaned up", NeedsCleanUp)
    /\ Agree("block", Len(codes) - 1, Event.block)
    /\ CleanUp
    /\ Agree("dirty", Cardinality(DOMAIN dirty'), Event.dirty)

\* Pipeline has no crash, since a peer that restarts is a new one on the old store.
OnRestart ==
    /\ Require("it still has every block that it committed", Event.blocks >= highest)
    /\ Require("its store holds no block that it has not committed", Event.height <= Len(codes))
    /\ chain' = AllDropped(Event.height) /\ codes' = AllDropped(Event.height)
    /\ cursor' = <<Event.height + 1, 0>> /\ waiting' = {} /\ edges' = {}
    /\ jobs' = Empty /\ dirty' = Empty /\ notes' = Empty /\ results' = Empty
    /\ UNCHANGED <<genesis, batch, state, ids>>

-----------------------------------------------------------------------------
\* Steps that no node logs

Recall ==
    /\ state' = Event.state /\ ids' = Event.ids
    /\ UNCHANGED <<submissionVars, codes, graphVars, jobs, bufferVars, results>>

Drop ==
    /\ chain' = [chain EXCEPT ![Len(codes)] = Dropped] /\ codes' = [codes EXCEPT ![Len(codes)] = Dropped]
    /\ UNCHANGED <<genesis, batch, state, ids, graphVars, jobs, bufferVars, results>>

Step ==
    /\ CASE Event.action = "Recall" -> Recall
         [] Event.action = "Extract" -> OnExtract
         [] Event.action = "Claim" -> OnClaim
         [] Event.action = "ReadDirty" -> OnReadDirty
         [] Event.action = "ReadStore" -> OnReadStore
         [] Event.action = "Apply" -> OnApply
         [] Event.action = "Remove" -> OnRemove
         [] Event.action = "Batch" -> Batch /\ UNCHANGED peerVars
         [] Event.action = "Cut" -> OnDeliver
         [] Event.action = "Commit" -> OnCommit
         [] Event.action = "CleanUp" -> OnCleanUp
         [] Event.action = "Drop" -> Drop
         [] Event.action = "Restart" -> OnRestart
    /\ highest' = IF Len(codes') > highest THEN Len(codes') ELSE highest

TraceInit == Init /\ highest = 0

TraceNext ==
    Follow(Step, [genesis |-> genesis, chain |-> chain, batch |-> batch, codes |-> codes, state |-> state, ids |-> ids,
                  cursor |-> cursor, waiting |-> waiting, edges |-> edges, jobs |-> jobs, dirty |-> dirty,
                  notes |-> notes, results |-> results, highest |-> highest])
=============================================================================
