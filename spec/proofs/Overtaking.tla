----------------------------- MODULE Overtaking -----------------------------
(***************************************************************************)
(* Pipeline's steps on flat values, small enough for a solver.             *)
(* MCOvertaking checks that Pipeline takes no other steps.                 *)
(*                                                                         *)
(* The peer holds a task for each transaction, from extraction to          *)
(* clean-up, so nothing grows with the run. Edges, pending ids and a       *)
(* block's notes are read off the tasks. Workers are not counted.          *)
(*                                                                         *)
(* Judge is left out. A transaction comes with the verdict that a serial   *)
(* peer gives it, which may be anything, and its worker publishes that.    *)
(* A real worker does too if it sees what the serial peer sees (Locality), *)
(* and that it always does is what there is to prove.                      *)
(***************************************************************************)
EXTENDS Integers

(*
  An entry is only ever copied, so a number stands for it. So does one for
  "no such key". A table has Unset for the keys of which it says nothing.

  @typeAlias: table = Str -> Int;
  @typeAlias: judged = { id: Int, consulted: Set(Str), scanned: Set(Str), written: Set(Str),
      updates: $table, repolicied: Set(Str), admitted: Bool };
  @typeAlias: copy = { dirty: $table, stored: $table, before: $table,
      repolicied: Set(Str), admitted: Bool, used: Bool };

  A task has its `turn` in the chain, the step that is `due`, its worker's copy,
  and the entries that it was the first of its block to replace.

  @typeAlias: task = { turn: Int, block: Int, tx: $judged, due: Str, job: $copy, found: $table };
*)
Overtaking_aliases == TRUE

CONSTANTS
    \* @type: Set(Str);
    Keys,
    \* @type: Int;
    Unset

VARIABLES
    \* The committed ledger.
    \* @type: Int;
    height,
    \* @type: $table;
    state,
    \* @type: Set(Int);
    ids,
    \* The next transaction to extract.
    \* @type: { turn: Int, block: Int };
    cursor,
    \* @type: Set($task);
    tasks,
    \* The newest valid write to each key, and its block or else 0.
    \* @type: $table;
    dirty,
    \* @type: Str -> Int;
    dirtiedIn

ledgerVars == <<height, state, ids>>
\* @type: <<$table, Str -> Int>>;
dirtyVars == <<dirty, dirtiedIn>>

\* @type: $table;
Blank == [key \in Keys |-> Unset]
\* @type: ($table, Set(Str)) => $table;
Only(table, keys) == [key \in Keys |-> IF key \in keys THEN table[key] ELSE Unset]
\* @type: ($table, $table) => $table;
Over(upper, lower) == [key \in Keys |-> LET entry == upper[key] IN IF entry # Unset THEN entry ELSE lower[key]]
\* @type: $table => Set(Str);
KeysOf(table) == {key \in Keys : table[key] # Unset}

\* @type: (Set($task), Str) => Set($task);
Writers(those, key) == {t \in those : t.tx.updates[key] # Unset}
\* @type: Set($task) => Set($task);
Newest(those) == LET all == those IN {t \in all : \A other \in all : other.turn <= t.turn}
\* @type: (Set(Int), Int) => Int;
TheOr(entries, otherwise) == LET all == entries IN IF all = {} THEN otherwise ELSE CHOOSE entry \in all : TRUE

\* An entry after the updates of these tasks, in the chain's order.
\* @type: ($table, Set($task), Str) => Int;
After(table, those, key) == TheOr({t.tx.updates[key] : t \in Newest(Writers(those, key))}, table[key])

\* @type: $task => Bool;
IsWaiting(t) == t.due # "Commit"
\* @type: $task => Bool;
HasApplied(t) == t.due \in {"Remove", "Commit"}
Due(steps) == {t \in tasks : t.due \in steps}
In(block) == {t \in tasks : t.block = block}

\* @type: $judged => Set(Str);
Footprint(tx) == tx.consulted \cup tx.scanned \cup tx.written

\* All ten kinds of edge.
\* @type: ($task, $task) => Bool;
Conflict(earlier, later) ==
    \/ \E key \in earlier.tx.written : key \in Footprint(later.tx)
    \/ \E key \in later.tx.written : key \in Footprint(earlier.tx)
    \/ earlier.block = later.block /\ earlier.tx.id = later.tx.id

\* Of any verdict, by Locality.
\* @type: $judged => Bool;
KeepsToItsWrites(tx) == KeysOf(tx.updates) \cup tx.repolicied \subseteq tx.written

\* @type: $copy;
NoJob ==
    [dirty |-> Blank, stored |-> Blank, before |-> Blank, repolicied |-> {}, admitted |-> FALSE, used |-> FALSE]

\* @type: $table => Bool;
StartFrom(genesis) ==
    /\ height = 0 /\ state = genesis /\ ids = {} /\ cursor = [turn |-> 1, block |-> 1]
    /\ tasks = {} /\ dirty = Blank /\ dirtiedIn = [key \in Keys |-> 0]

-----------------------------------------------------------------------------
\* The extractor takes the next transaction, which may be the last of its block.
\* @type: ($judged, Bool) => Bool;
Extract(tx, last) ==
    /\ KeepsToItsWrites(tx)
    /\ tasks' = tasks \cup {[turn |-> cursor.turn, block |-> cursor.block, tx |-> tx,
                             due |-> "Claim", job |-> NoJob, found |-> Blank]}
    /\ cursor' = [turn |-> cursor.turn + 1, block |-> IF last THEN cursor.block + 1 ELSE cursor.block]
    /\ UNCHANGED <<ledgerVars, dirtyVars>>

\* @type: $task => Bool;
Becomes(task) ==
    LET new == task IN tasks' = {t \in tasks : t.turn # new.turn} \cup {new} /\ UNCHANGED <<ledgerVars, cursor>>

\* A worker takes a transaction that waits for nobody.
\* @type: $task => Bool;
Claim(task) ==
    /\ task.due = "Claim" /\ \A t \in tasks : t.turn < task.turn /\ IsWaiting(t) => ~Conflict(t, task)
    /\ Becomes([task EXCEPT !.due = "ReadDirty"]) /\ UNCHANGED dirtyVars

\* For each key that the block has changed, the entry that it found.
\* @type: Int => $table;
Before(block) == [key \in Keys |-> TheOr({entry \in {t.found[key] : t \in In(block)} : entry # Unset}, Unset)]

\* The worker copies what concerns its transaction from the dirty state and notes.
\* @type: $task => Bool;
ReadDirty(task) ==
    LET tx == task.tx
        before == Before(task.block)
        done == {t \in In(task.block) : HasApplied(t)}
        job == [dirty |-> Only(dirty, Footprint(tx)), stored |-> Blank,
                before |-> Only(before, tx.consulted \cup tx.written),
                repolicied |-> {key \in tx.written : \E t \in done : key \in t.tx.repolicied},
                admitted |-> \E t \in done : t.tx.id = tx.id /\ t.tx.admitted,
                used |-> \E t \in tasks : t.tx.id = tx.id /\ t.block < task.block]
    IN task.due = "ReadDirty" /\ Becomes([task EXCEPT !.due = "ReadStore", !.job = job]) /\ UNCHANGED dirtyVars

\* The worker looks in the store for the rest.
\* @type: $task => Bool;
ReadStore(task) ==
    LET rest == Footprint(task.tx) \ KeysOf(task.job.dirty)
        job == [task.job EXCEPT !.stored = Only(state, rest), !.used = @ \/ task.tx.id \in ids]
    IN task.due = "ReadStore" /\ Becomes([task EXCEPT !.due = "Apply", !.job = job]) /\ UNCHANGED dirtyVars

\* The worker publishes its writes, and notes what they replace.
\* @type: $task => Bool;
Apply(task) ==
    LET changed == KeysOf(task.tx.updates)
        before == Before(task.block)
        first == changed \ KeysOf(before)
        current == Over(task.job.dirty, task.job.stored)
    IN /\ task.due = "Apply"
       /\ Becomes([task EXCEPT !.due = "Remove", !.found = Only(current, first)])
       /\ dirty' = Over(task.tx.updates, dirty)
       /\ dirtiedIn' = [key \in Keys |-> IF key \in changed THEN task.block ELSE dirtiedIn[key]]

\* The worker releases those that waited for it.
\* @type: $task => Bool;
Remove(task) ==
    task.due = "Remove" /\ Becomes([task EXCEPT !.due = "Commit", !.job = NoJob]) /\ UNCHANGED dirtyVars

\* The committer stores the next block, once all of it is decided.
Commit ==
    LET block == In(height + 1)
    IN /\ In(height) = {} /\ height + 1 < cursor.block /\ \A t \in block : ~IsWaiting(t)
       /\ height' = height + 1 /\ ids' = ids \cup {t.tx.id : t \in block}
       /\ state' = [key \in Keys |-> After(state, block, key)]
       /\ UNCHANGED <<cursor, tasks, dirtyVars>>

\* @type: Int => Set(Str);
Flushed(block) == {key \in Keys : dirtiedIn[key] = block}

\* The committer drops what the store now answers for.
CleanUp ==
    LET flushed == Flushed(height)
    IN /\ In(height) # {}
       /\ tasks' = {t \in tasks : t.block # height}
       /\ dirty' = Only(dirty, Keys \ flushed)
       /\ dirtiedIn' = [key \in Keys |-> IF key \in flushed THEN 0 ELSE dirtiedIn[key]]
       /\ UNCHANGED <<ledgerVars, cursor>>

Work == Commit \/ CleanUp \/ \E t \in tasks : Claim(t) \/ ReadDirty(t) \/ ReadStore(t) \/ Apply(t) \/ Remove(t)
=============================================================================
