------------------------------ MODULE Apalache ------------------------------
(***************************************************************************)
(* Apalache has folds built in and refuses recursion; TLC is the reverse.  *)
(* This module gives TLC the fold under Apalache's name, so that one text  *)
(* serves both checkers. Only TLC reads it.                                *)
(***************************************************************************)
LOCAL INSTANCE Naturals
LOCAL INSTANCE Sequences

\* TLC may evaluate an argument again at each use, which takes exponential time
\* in a fold. Drawing the argument from a set of one evaluates it once.
ApaFoldSeqLeft(Step(_, _), start, sequence) ==
    LET RECURSIVE From(_, _, _)
        From(sofar, items, n) ==
            IF n > Len(items) THEN sofar
            ELSE CHOOSE end \in {From(next, items, n + 1) : next \in {Step(sofar, items[n])}} : TRUE
    IN CHOOSE end \in {From(first, items, 1) : first \in {start}, items \in {sequence}} : TRUE

\* The function that has these pairs. Apalache can give the empty one any type.
SetAsFun(pairs) == [x \in {pair[1] : pair \in pairs} |-> (CHOOSE pair \in pairs : pair[1] = x)[2]]
=============================================================================
