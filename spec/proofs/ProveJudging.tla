---------------------------- MODULE ProveJudging ----------------------------
(***************************************************************************)
(* Judging from any state of five keys, on any transaction with two reads. *)
(* Versions, ids, values, policies and positions are not bounded. Only     *)
(* Apalache reads this module.                                             *)
(***************************************************************************)
EXTENDS Judging, WrongRules

\* @type: Seq(Str);
AnyNamespaces == <<Lifecycle, "cc">>

\* @type: Set($key);
Keys == {Config, Definition("cc"), <<"cc", "a">>, <<"cc", "b">>, <<"cc", "c">>}

\* Gen(n) is any value of its type with at most n members in each set, and another at each use.
\* @type: Set($key) => $state;
AnyEntries(keys) == [key \in keys |-> Gen(1)]
\* @type: Set($key) => $key -> Str;
AnyTexts(keys) == [key \in keys |-> Gen(1)]
\* @type: Set($key) => $read;
AnyRead(keys) == [kind |-> Gen(1), seen |-> [key \in keys |-> Gen(1)]]

ProofInit == \E keys \in SUBSET Keys : \E genesis \in {AnyEntries(keys)} : StartFrom(genesis)

ProofNext ==
    \/ \E written, guarded, first, second \in SUBSET Keys, contract \in {Lifecycle, "cc"} :
        \E tx \in {[id |-> Gen(1), contract |-> contract, endorsers |-> Gen(3), flaw |-> Gen(1),
                    reads |-> <<AnyRead(first), AnyRead(second)>>,
                    writes |-> AnyTexts(written), policies |-> AnyTexts(guarded)]} : JudgeOne(tx)
    \/ EndBlock(Gen(3))

AnyState ==
    \E settled, current, written, repolicied, run \in SUBSET Keys :
        /\ view = [settled |-> AnyEntries(settled), current |-> AnyEntries(current), written |-> written,
                   repolicied |-> repolicied, admitted |-> Gen(3), used |-> Gen(3)]
        /\ next = Gen(1) /\ serial = AnyEntries(run) /\ sound \in BOOLEAN

\* Far into a chain, in a block that has deleted a key and set another's policy.
Interesting ==
    /\ next[1] > 1000000 /\ next[2] > 1000
    /\ \E key \in view.written : key \in DOMAIN view.settled /\ key \notin DOMAIN view.current
    /\ \E key \in view.repolicied : Lookup(view.current, key).policy # Lookup(view.settled, key).policy
=============================================================================
