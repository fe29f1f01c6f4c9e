--------------------------- MODULE ProveOvertaking --------------------------
(***************************************************************************)
(* Overtaking from any state, on any transaction with any verdict. Turns,  *)
(* blocks, ids and entries are any numbers. Only Apalache reads this.      *)
(***************************************************************************)
EXTENDS OvertakingInvariant, Apalache

ThreeKeys == {"a", "b", "c"}

CONSTANT
    \* The most tasks in a state from which a step starts.
    \* @type: Int;
    MaxTasks

\* Each use of these makes up another value.
\* @type: a => Int;
AnyNumber(fresh) == Gen(1)
\* @type: a => Bool;
AnyTruth(fresh) == Gen(1)
\* @type: Int => Set(Str);
AnyKeys(fresh) == {key \in Keys : AnyTruth(key)}
\* @type: Int => $table;
AnyTable(fresh) == [key \in Keys |-> AnyNumber(key)]
\* @type: Int => $judged;
AnyJudged(i) ==
    [id |-> AnyNumber(i), consulted |-> AnyKeys(i), scanned |-> AnyKeys(i), written |-> AnyKeys(i),
     updates |-> AnyTable(i), repolicied |-> AnyKeys(i), admitted |-> AnyTruth(i)]
\* @type: Int => $task;
AnyTask(turn) ==
    [turn |-> turn, block |-> AnyNumber(turn), tx |-> AnyJudged(turn), due |-> Gen(1), found |-> AnyTable(turn),
     job |-> [dirty |-> AnyTable(turn), stored |-> AnyTable(turn), before |-> AnyTable(turn),
              repolicied |-> AnyKeys(turn), admitted |-> AnyTruth(turn), used |-> AnyTruth(turn)]]

ProofInit == LET genesis == AnyTable(0) IN KeysOf(genesis) = Keys /\ StartFrom(genesis)

ProofNext == Work \/ LET tx == AnyJudged(0) IN \E last \in BOOLEAN : Extract(tx, last)

\* Turns are only compared, so the first few stand for any. A step asks about no ids but the tasks',
\* so a few stored ids stand for any number.
AnyState ==
    /\ height = AnyNumber(0) /\ state = AnyTable(0) /\ cursor = Gen(1)
    /\ ids = {id \in {AnyNumber(i) : i \in 0..MaxTasks} : AnyTruth(id)}
    /\ tasks = {t \in {AnyTask(turn) : turn \in 1..MaxTasks} : AnyTruth(t.turn)}
    /\ dirty = AnyTable(0) /\ dirtiedIn = AnyTable(0)

\* Far up the chain, all the tasks wait. One has overtaken the first, from two blocks on, and has written.
\* Another is half way through its reads, and the first holds one up.
Interesting ==
    /\ height > 1000000 /\ \A turn \in 1..MaxTasks : \E t \in tasks : t.turn = turn /\ IsWaiting(t)
    /\ Due({"ReadStore"}) # {}
    /\ \E first \in tasks :
        /\ first.turn = 1 /\ ~HasApplied(first) /\ \E t \in tasks : t.turn > 1 /\ Conflict(first, t)
        /\ \E t \in tasks : HasApplied(t) /\ t.block > first.block + 1 /\ KeysOf(t.tx.updates) # {}

-----------------------------------------------------------------------------
\* Wrong rules, which the proof must not survive

\* For Conflict: as published, a write does not wait for an earlier range.
\* @type: ($task, $task) => Bool;
ConflictWithoutPw(earlier, later) ==
    \/ \E key \in earlier.tx.written : key \in Footprint(later.tx)
    \/ \E key \in later.tx.written : key \in earlier.tx.consulted
    \/ earlier.block = later.block /\ earlier.tx.id = later.tx.id

\* For Flushed: all the block's keys, although a later block may have written them since.
\* @type: Int => Set(Str);
FlushedByKey(block) == {key \in Keys : Writers(In(block), key) # {}}
=============================================================================
