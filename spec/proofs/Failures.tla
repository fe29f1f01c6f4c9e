------------------------------ MODULE Failures ------------------------------
(***************************************************************************)
(* FirstFailure is a fold, which a solver cannot see into. These lemmas    *)
(* say what it gives, by induction on the number of checks.                *)
(***************************************************************************)
EXTENDS Rules, Reasons

\* @type: (Str, Seq(a), Int, a => Str) => Bool;
IsFirstAmong(code, checks, count, CodeOf(_)) ==
    IF code = "VALID" THEN \A i \in 1..count : CodeOf(checks[i]) = "VALID"
    ELSE \E i \in 1..count : CodeOf(checks[i]) = code /\ \A j \in 1..(i - 1) : CodeOf(checks[j]) = "VALID"

\* @type: (Int, Seq(a), a => Str) => Bool;
FirstOfAPrefix(count, checks, CodeOf(_)) ==
    count \in 0..Len(checks) => IsFirstAmong(FirstFailure(SubSeq(checks, 1, count), CodeOf), checks, count, CodeOf)

\* @type: (Seq(a), a => Str) => Bool;
FirstFailureIsLeast(checks, CodeOf(_)) ==
    By(FirstOfAPrefix(Len(checks), checks, CodeOf), IsFirstAmong(FirstFailure(checks, CodeOf), checks, Len(checks), CodeOf))
=============================================================================
