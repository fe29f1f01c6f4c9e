------------------------------- MODULE Judging ------------------------------
(***************************************************************************)
(* Why a block that ValidateBlock has judged keeps the Promise.            *)
(*                                                                         *)
(* The rules go along a block with a view, and the Promise with a past. A  *)
(* verdict on a view that agrees with the past meets each claim, and the   *)
(* next view agrees with the next past. Induction does the rest.           *)
(***************************************************************************)
EXTENDS Validation, Recurrence

\* All that is assumed of a transaction. It may claim to have read anything.
\* @type: $tx => Bool;
IsJudgeable(tx) == tx.flaw \in Flaws /\ Checked(tx) \subseteq {Namespaces[i] : i \in DOMAIN Namespaces}

\* @type: $state => Bool;
HasNoTombstone(entries) == \A key \in DOMAIN entries : entries[key].value # ""

\* With GatesAgree, this is all that the proof knows of the tables in Values.
\* @type: Bool;
DefinitionsHavePolicies == \A text \in DOMAIN WithCollections : text # "" /\ WithCollections[text].policy # ""

\* @type: ($view, $past) => Bool;
Agrees(view, past) ==
    \* The rules have the states that running the valid transactions leaves.
    /\ view.settled = past.start /\ HasNoTombstone(past.start)
    /\ view.current = past.now /\ HasNoTombstone(past.now)
    \* They hold nothing against a transaction that its block does not show.
    /\ view.written \subseteq past.changed /\ view.repolicied \subseteq past.contested
    \* They refuse every id that has been valid, and only ids that the chain shows.
    /\ past.spent \subseteq view.used \cup view.admitted /\ view.used \cup view.admitted \subseteq past.taken

-----------------------------------------------------------------------------
\* One transaction

\* @type: ($tx, $position, $view, $past) => Bool;
ReadsAreChecked(tx, at, view, past) ==
    IsJudgeable(tx) /\ Agrees(view, past) => Kept!ReadsHold(tx, Judge(tx, at, view).code, past)

\* @type: ($tx, $position, $view, $past) => Bool;
PoliciesAreChecked(tx, at, view, past) ==
    IsJudgeable(tx) /\ Agrees(view, past) =>
        By(GatesAgree(tx.endorsers) /\ DefinitionsHavePolicies, Kept!MetItsPolicies(tx, Judge(tx, at, view).code, past))

\* @type: ($tx, $position, $view, $past) => Bool;
IdsAreChecked(tx, at, view, past) ==
    IsJudgeable(tx) /\ Agrees(view, past) => Kept!IsFirstValid(tx, Judge(tx, at, view).code, past)

\* @type: ($tx, $position, $view, $past) => Bool;
RefusalsHaveReasons(tx, at, view, past) ==
    IsJudgeable(tx) /\ Agrees(view, past) =>
        By(GatesAgree(tx.endorsers) /\ DefinitionsHavePolicies, Kept!HasReason(tx, Judge(tx, at, view).code, past))

\* @type: ($tx, Str, $past) => Bool;
MeetsEveryClaim(tx, code, past) ==
    /\ Kept!ReadsHold(tx, code, past) /\ Kept!MetItsPolicies(tx, code, past)
    /\ Kept!IsFirstValid(tx, code, past) /\ Kept!HasReason(tx, code, past)

\* @type: ($tx, $position, $view, $past) => Bool;
AllIsChecked(tx, at, view, past) ==
    IsJudgeable(tx) /\ Agrees(view, past) =>
        By(/\ ReadsAreChecked(tx, at, view, past) /\ PoliciesAreChecked(tx, at, view, past)
           /\ IdsAreChecked(tx, at, view, past) /\ RefusalsHaveReasons(tx, at, view, past),
           MeetsEveryClaim(tx, Judge(tx, at, view).code, past))

\* @type: ($tx, $position, $view, $past) => Bool;
AgreementLasts(tx, at, view, past) ==
    LET verdict == Judge(tx, at, view)
    IN IsJudgeable(tx) /\ Agrees(view, past) => Agrees(NextView(view, verdict), Kept!After(past, tx, at, verdict.code))

-----------------------------------------------------------------------------
\* One block. As in Recurrence, `less` keeps the prover from opening the shorter fold.

\* The block comes after this ledger, which agrees with this past, and `given` are its codes.
\* @type: ($ledger, $block, $past, Seq(Str)) => Bool;
IsJudged(ledger, block, past, given) ==
    /\ Agrees(FirstView(ledger.state, ledger.ids), past)
    /\ \A i \in DOMAIN block : IsJudgeable(block[i]) /\ given[i] = SerialVerdict(ledger, block, i - 1).code

\* @type: (Int, ($tx, Str, $past) => Bool, $ledger, $block, $past, Seq(Str)) => { index: Int, kept: Bool, past: $past };
AlongUpTo(count, Claim(_, _, _), ledger, block, past, given) ==
    Kept!Along(Claim, past, Len(ledger.codes) + 1, SubSeq(block, 1, count), given)

\* @type: (Int, ($tx, Str, $past) => Bool, $ledger, $block, $past, Seq(Str)) => Bool;
AgreesAlong(count, Claim(_, _, _), ledger, block, past, given) ==
    LET after == AlongUpTo(count, Claim, ledger, block, past, given)
    IN IsJudged(ledger, block, past, given) /\ count \in 0..Len(block) => \A less \in Int : less = count - 1 =>
        LET before == AlongUpTo(less, Claim, ledger, block, past, given)
            view == SerialView(ledger, block, less)
            \* @type: $position;
            at == <<Len(ledger.codes) + 1, less>>
            verdict == Judge(block[count], at, view)
        IN By(count > 0 => By(IsJudgeable(block[count]) /\ Agrees(view, before.past) /\ before.index = less /\ given[count] = verdict.code,
                           By(AgreementLasts(block[count], at, view, before.past), Agrees(NextView(view, verdict), after.past))),
           By(SerialViewSteps(ledger, block, count),
              after.index = count /\ Agrees(SerialView(ledger, block, count), after.past)))

\* A claim is kept if it is one of the four.
\* @type: (Int, ($tx, Str, $past) => Bool, $ledger, $block, $past, Seq(Str)) => Bool;
KeptAlong(count, Claim(_, _, _), ledger, block, past, given) ==
    LET Before(i) == AlongUpTo(i, Claim, ledger, block, past, given).past
    IN /\ IsJudged(ledger, block, past, given) /\ count \in 0..Len(block)
       /\ \A i \in DOMAIN block : MeetsEveryClaim(block[i], given[i], Before(i - 1)) => Claim(block[i], given[i], Before(i - 1))
       => \A less \in Int : less = count - 1 =>
            By(count > 0 => By(/\ AgreesAlong(less, Claim, ledger, block, past, given)
                               /\ AllIsChecked(block[count], <<Len(ledger.codes) + 1, less>>, SerialView(ledger, block, less), Before(less)),
                               /\ AlongUpTo(less, Claim, ledger, block, past, given).index = less
                               /\ MeetsEveryClaim(block[count], given[count], Before(less))),
               AlongUpTo(count, Claim, ledger, block, past, given).kept)

\* @type: ($ledger, $block, $past) => Bool;
BlockKeepsThePromise(ledger, block, past) ==
    LET number == Len(ledger.codes) + 1
        next == ValidateBlock(ledger, block)
        given == next.codes[number]
        \* @type: (($tx, Str, $past) => Bool) => Bool;
        IsKept(Claim(_, _, _)) ==
            By(KeptAlong(Len(block), Claim, ledger, block, past, given), Kept!Along(Claim, past, number, block, given).kept)
    IN Agrees(FirstView(ledger.state, ledger.ids), past) /\ (\A i \in DOMAIN block : IsJudgeable(block[i])) =>
        By(By(BlockCodes(Len(block), ledger, block), IsJudged(ledger, block, past, given) /\ Len(given) = Len(block)),
           /\ Len(given) = Len(block)
           /\ IsKept(Kept!ReadsHold) /\ IsKept(Kept!MetItsPolicies) /\ IsKept(Kept!IsFirstValid) /\ IsKept(Kept!HasReason)
           /\ By(AgreesAlong(Len(block), Kept!ReadsHold, ledger, block, past, given),
                 /\ next.state = Kept!Surviving(Kept!Along(Kept!ReadsHold, past, number, block, given).past.now, number)
                 /\ HasNoTombstone(next.state)))
=============================================================================
