------------------------------- MODULE Judging ------------------------------
(***************************************************************************)
(* Why validation is serializable, however long the chain and its blocks.  *)
(*                                                                         *)
(* This is ValidateBlock's fold, one transaction to a step, beside a run   *)
(* that checks nothing and executes the valid transactions one at a time.  *)
(* No variable grows with the chain, so an invariant that survives one     *)
(* step from every state holds for ever.                                   *)
(***************************************************************************)
EXTENDS Rules

VARIABLES
    \* What the rules may ask, before the next transaction, and its position.
    \* @type: $view;
    view,
    \* @type: $position;
    next,
    \* The state that the valid transactions leave, run one at a time.
    \* @type: $state;
    serial,
    \* Whether each of them found there what it had read.
    \* @type: Bool;
    sound

vars == <<view, next, serial, sound>>

\* @type: $state => Bool;
StartFrom(genesis) == view = FirstView(genesis, {}) /\ next = <<1, 0>> /\ serial = genesis /\ sound = TRUE

\* The peer judges the next transaction, whatever it claims to have read.
\* @type: $tx => Bool;
JudgeOne(tx) ==
    LET verdict == Judge(tx, next, view)
        valid == verdict.code = "VALID"
    IN /\ view' = NextView(view, verdict)
       /\ next' = <<next[1], next[2] + 1>>
       /\ serial' = IF valid THEN Updated(serial, Updates(tx, next, serial)) ELSE serial
       /\ sound' = (sound /\ (valid => \A i \in DOMAIN tx.reads : StillHolds(tx.reads[i], serial)))

\* The block ends. The proof does not care which ids are used.
\* @type: Set(Int) => Bool;
EndBlock(used) ==
    /\ view' = FirstView(view.current, used)
    /\ next' = <<next[1] + 1, 0>>
    /\ UNCHANGED <<serial, sound>>

-----------------------------------------------------------------------------
\* Only a valid verdict has updates, and they are those of the serial run.
SameState == view.current = serial

\* A block starts from the state that the last one left.
SettledAtStart == next[2] >= 0 /\ (next[2] = 0 => view.settled = view.current)

\* A verdict is valid only if every read holds in the current state, which is the serial one.
ReadsHeld == sound

\* What Promise asks of each block, of all the blocks so far.
RunsSerially == sound /\ (next[2] = 0 => view.settled = serial)
=============================================================================
