------------------------------ MODULE EventLog ------------------------------
(***************************************************************************)
(* How a trace spec follows an event log. Each step names an action and    *)
(* its arguments, so there is one behaviour to try, and the log is allowed *)
(* if that reaches the last step.                                          *)
(*                                                                         *)
(* A long log comes in segments. Each starts from the state in which the   *)
(* one before ended. Only TLC reads the trace specs, so they have no types.*)
(***************************************************************************)
EXTENDS Integers, Sequences, TLC

\* A generated module sets this register. TLC would go through a CONSTANT's whole
\* definition again for each mention of it.
Steps == TLCGet(1)

\* How many of them are taken.
VARIABLE done

Event == Steps[done + 1]

\* The view. It tells states apart, and spares TLC a fingerprint of all the rest.
Place == done

\* Both are false after saying why. An action's own guards decide whether it is
\* enabled; a Require in front of it gives one of them a name.
Require(condition, holds) == IF holds THEN TRUE ELSE ~PrintT(<<"unmet", condition>>)
Agree(field, allowed, logged) == IF allowed = logged THEN TRUE ELSE ~PrintT(<<"differs", field, allowed, logged>>)

\* The same, naming one that is at fault.
Nobody(condition, culprits) ==
    IF culprits = {} THEN TRUE ELSE ~PrintT(<<"unmet", condition, CHOOSE culprit \in culprits : TRUE>>)

Follow(Step, carried) ==
    IF done < Len(Steps) THEN Step /\ done' = done + 1 ELSE ~PrintT(<<"ended", carried>>)

\* A settled block is dropped, and this keeps its place in a sequence. TLC visits every
\* value of the state at each step, and a number is the quickest to visit.
Dropped == 0
AllDropped(count) == [i \in 1..count |-> Dropped]
=============================================================================
