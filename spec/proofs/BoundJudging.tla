---------------------------- MODULE BoundJudging ----------------------------
(***************************************************************************)
(* The step of Judging's induction, for a second checker: any transaction  *)
(* with two reads, on any view of three keys. Versions, ids, values and    *)
(* policies are not bounded. Only Apalache reads this module.              *)
(*                                                                         *)
(* Gen(n) is any value of its type with at most n members in each set.     *)
(* Each use of it, and so of these operators, makes up another.            *)
(***************************************************************************)
EXTENDS ProveValidation, WrongRules

VARIABLES
    \* @type: $tx;
    judged,
    \* @type: $position;
    place,
    \* @type: $view;
    seen,
    \* @type: $past;
    shown,
    \* @type: $verdict;
    outcome

\* @type: Seq(Str);
AnyNamespaces == <<Lifecycle, "cc">>

\* @type: Set($key);
Keys == {Config, Definition("cc"), <<"cc", "secret$$s">>}

\* @type: a => Bool;
AnyTruth(fresh) == Gen(1)
\* @type: Int => Set($key);
AnyKeys(fresh) == {key \in Keys : AnyTruth(key)}
\* @type: Int => $state;
AnyEntries(i) == [key \in AnyKeys(i) |-> Gen(1)]
\* @type: Int => ($key -> Str);
AnyTexts(i) == [key \in AnyKeys(i) |-> Gen(1)]
\* @type: Int => $read;
AnyRead(i) == [kind |-> IF AnyTruth(i) THEN "get" ELSE "range", seen |-> [key \in AnyKeys(i) |-> Gen(1)]]

\* @type: Int => $tx;
AnyTransaction(i) ==
    [id |-> Gen(1), contract |-> IF AnyTruth(i) THEN Lifecycle ELSE "cc", endorsers |-> Gen(3), flaw |-> Gen(1),
     reads |-> <<AnyRead(1), AnyRead(2)>>, writes |-> AnyTexts(1), policies |-> AnyTexts(2)]

\* @type: Int => $view;
AnyView(i) ==
    [settled |-> AnyEntries(1), current |-> AnyEntries(2), written |-> AnyKeys(1), repolicied |-> AnyKeys(2),
     admitted |-> Gen(3), used |-> Gen(3)]

\* Agrees fixes the past's two states, so they need not be made up too.
ProofInit ==
    /\ genesis = Empty /\ chain = <<>> /\ batch = <<>> /\ codes = <<>> /\ state = Empty /\ ids = {}
    /\ judged = AnyTransaction(0) /\ place = Gen(1) /\ seen = AnyView(0)
    /\ shown = [start |-> seen.settled, now |-> seen.current, changed |-> AnyKeys(3), contested |-> AnyKeys(4),
                taken |-> Gen(6), spent |-> Gen(3)]
    /\ IsJudgeable(judged) /\ Agrees(seen, shown)
    /\ outcome = Judge(judged, place, seen)

ProofNext == UNCHANGED <<vars, judged, place, seen, shown, outcome>>

\* The conclusions of AllIsChecked and AgreementLasts.
ClaimsAreMet == MeetsEveryClaim(judged, outcome.code, shown)
StillAgrees == Agrees(NextView(seen, outcome), Kept!After(shown, judged, place, outcome.code))

\* These play no part.
\* @type: Set($tx);
NoRequests == {}
\* @type: Set({ genesis: $state, chain: Seq($block) });
NoStarts == {}
=============================================================================
