---------------------------- MODULE BoundJudging ----------------------------
(***************************************************************************)
(* The step of Judging's induction, for a second checker: any transaction  *)
(* with two reads, on any view of six keys. Versions, ids, values and      *)
(* policies are not bounded. Only Apalache reads this module.              *)
(*                                                                         *)
(* Gen(n) is any value of its type with at most n members in each set.     *)
(* Each use of it, and so of these operators, makes up another.            *)
(***************************************************************************)
EXTENDS ProveValidation, WrongRules

VARIABLE
    \* @type: { tx: $tx, at: $position, view: $view, past: $past };
    case

\* @type: Seq(Str);
AnyNamespaces == <<Lifecycle, "cc">>

\* @type: Set($key);
Keys == {Config, Definition("cc"), <<"cc", "a">>, <<"cc", "b">>, <<"cc", "c">>, <<"cc", "secret$$s">>}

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
    /\ \E view \in {AnyView(0)} :
        case = [tx |-> AnyTransaction(0), at |-> Gen(1), view |-> view,
                past |-> [start |-> view.settled, now |-> view.current, changed |-> AnyKeys(3), contested |-> AnyKeys(4),
                          taken |-> Gen(6), spent |-> Gen(3)]]

ProofNext == UNCHANGED <<vars, case>>

ClaimsAreMet == AllIsChecked(case.tx, case.at, case.view, case.past)
StillAgrees == AgreementLasts(case.tx, case.at, case.view, case.past)

\* These play no part.
\* @type: Set($tx);
NoRequests == {}
\* @type: Set({ genesis: $state, chain: Seq($block) });
NoStarts == {}
=============================================================================
