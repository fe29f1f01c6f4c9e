------------------------ MODULE OvertakingInvariant -------------------------
(***************************************************************************)
(* Why the pipeline gives the serial codes, however long it runs.          *)
(***************************************************************************)
EXTENDS Overtaking

\* A serial peer starts from the committed ledger, and runs what is ahead of a task.
\* @type: $task => Set($task);
EarlierBlocks(task) == {t \in tasks : height < t.block /\ t.block < task.block}
\* @type: $task => Set($task);
SameBlock(task) == {t \in In(task.block) : t.turn < task.turn}
\* @type: $task => Set($task);
Ahead(task) == {t \in tasks : height < t.block /\ t.turn < task.turn}

\* This is its view, field by field.
\* @type: ($task, Str) => Int;
Settled(task, key) == After(state, EarlierBlocks(task), key)
\* @type: ($task, Str) => Int;
Current(task, key) == After(state, Ahead(task), key)
\* @type: ($task, Str) => Bool;
IsWritten(task, key) == Writers(SameBlock(task), key) # {}
\* @type: ($task, Str) => Bool;
IsRepolicied(task, key) == \E t \in SameBlock(task) : key \in t.tx.repolicied
\* @type: $task => Bool;
IsAdmitted(task) == \E t \in SameBlock(task) : t.tx.id = task.tx.id /\ t.tx.admitted
\* @type: $task => Bool;
IsUsed(task) == task.tx.id \in ids \/ \E t \in EarlierBlocks(task) : t.tx.id = task.tx.id

-----------------------------------------------------------------------------
\* Extract goes in the chain's order. The one stored block that is still held is wholly decided.
InOrder ==
    /\ 0 <= height /\ height < cursor.block /\ KeysOf(state) = Keys
    /\ \A task \in tasks :
        /\ task.due \in {"Claim", "ReadDirty", "ReadStore", "Apply", "Remove", "Commit"}
        /\ task.turn < cursor.turn /\ task.block <= cursor.block /\ KeepsToItsWrites(task.tx)
        /\ task.block > height \/ (task.block = height /\ ~IsWaiting(task))
        /\ \A t \in tasks : (t.turn < task.turn => t.block <= task.block) /\ (t.turn = task.turn => t = task)

\* Claim waits for every earlier conflict, and no transaction can come to stand before a claimed one.
NoConflictOvertakes ==
    \A task \in tasks, t \in tasks :
        task.due # "Claim" /\ t.turn < task.turn /\ IsWaiting(t) => ~Conflict(t, task)

\* So a key's writers apply in order. Clean-up drops only a key whose newest writer is stored.
DirtyIsNewest ==
    \A key \in Keys :
        LET writers == Writers(Due({"Remove", "Commit"}), key)
        IN /\ writers = {} => dirty[key] = Unset
           /\ \A t \in Newest(writers) : dirty[key] = t.tx.updates[key] /\ dirtiedIn[key] = t.block

\* Commit comes before clean-up, so the store already has what the dirty state is about to lose.
StoreIsReady ==
    /\ \A key \in Keys : \A t \in Newest(Writers(In(height), key)) : state[key] = t.tx.updates[key]
    /\ \A t \in In(height) : t.tx.id \in ids

\* The first of a block to apply a write to a key is its first writer there, so it found the settled entry.
NotesHoldTheSettled ==
    \A task \in tasks, key \in Keys : task.block > height =>
        task.found[key] = IF HasApplied(task) /\ task.tx.updates[key] # Unset /\ ~IsWritten(task, key)
                          THEN Settled(task, key) ELSE Unset

\* When a job copied the notes, all in its block that concern it had applied if earlier, and none if later.
JobsKnowTheirBlock ==
    \A task \in Due({"ReadStore", "Apply", "Remove"}) :
        /\ \A key \in Keys : key \in task.tx.consulted \cup task.tx.written =>
            task.job.before[key] = IF IsWritten(task, key) THEN Settled(task, key) ELSE Unset
        /\ \A key \in task.tx.written : key \in task.job.repolicied <=> IsRepolicied(task, key)
        /\ task.job.admitted = IsAdmitted(task)

\* The same goes for the dirty state. What was not dirty is therefore stored, and no commit will change it.
DirtyCopiesHold ==
    \A task \in Due({"ReadStore"}) :
        /\ IsUsed(task) <=> task.job.used \/ task.tx.id \in ids
        /\ \A key \in Keys : key \in Footprint(task.tx) =>
            LET copied == task.job.dirty[key]
            IN IF copied = Unset THEN Writers(Ahead(task), key) = {} ELSE copied = Current(task, key)

\* The store gives the rest. A commit moves updates from the tasks to the state, and no serial view changes.
WholeCopiesHold ==
    \A task \in Due({"Apply", "Remove"}) :
        LET current == Over(task.job.dirty, task.job.stored)
        IN /\ task.job.used = IsUsed(task)
           /\ \A key \in Keys : key \in Footprint(task.tx) => current[key] = Current(task, key)

-----------------------------------------------------------------------------
\* The promise, which is Locality's premise: a worker judges on the serial peer's view.
SeesSerially ==
    \A task \in Due({"Apply", "Remove"}) :
        LET job == task.job
            current == Over(job.dirty, job.stored)
            settled == Over(job.before, current)
        IN /\ \A key \in Keys : key \in Footprint(task.tx) => current[key] = Current(task, key)
           /\ \A key \in Keys : key \in task.tx.consulted \cup task.tx.written =>
                settled[key] = Settled(task, key) /\ (job.before[key] # Unset <=> IsWritten(task, key))
           /\ \A key \in task.tx.written : key \in job.repolicied <=> IsRepolicied(task, key)
           /\ job.admitted = IsAdmitted(task) /\ job.used = IsUsed(task)
=============================================================================
