----------------------------- MODULE Recurrence -----------------------------
(***************************************************************************)
(* ValidateBlock and SerialLedger are folds, which a solver cannot see     *)
(* into. These lemmas put recurrences in their place: of views along a     *)
(* block, and of ledgers along a chain. Each `count` is an induction's.    *)
(***************************************************************************)
EXTENDS Verdicts

\* @type: ($ledger, $block, Int) => { codes: Seq(Str), view: $view };
JudgedUpTo(ledger, block, count) == JudgeAll(ledger, SubSeq(block, 1, count))

\* The verdict on the transaction at an index, from 0, of the block after this ledger.
\* @type: ($ledger, $block, Int) => $verdict;
SerialVerdict(ledger, block, index) == Judge(block[index + 1], <<Len(ledger.codes) + 1, index>>, SerialView(ledger, block, index))

\* The prover opens the last step of each fold whose length has `count` in it. So the shorter one's has another name.
\* @type: (Int, Int, $ledger, $block) => Bool;
BlockUnfolds(count, less, ledger, block) ==
    LET before == JudgedUpTo(ledger, block, less)
        after == JudgedUpTo(ledger, block, count)
        verdict == Judge(block[count], <<Len(ledger.codes) + 1, Len(before.codes)>>, before.view)
    IN /\ count = 0 => after.codes = <<>> /\ after.view = FirstView(ledger.state, ledger.ids)
       /\ count \in DOMAIN block /\ less = count - 1 =>
            after.codes = Append(before.codes, verdict.code) /\ after.view = NextView(before.view, verdict)

\* That step, with its verdict named. It is no lemma, but two uses of lemmas.
\* @type: ($ledger, $block, Int) => Bool;
LastStep(ledger, block, count) ==
    LET before == JudgedUpTo(ledger, block, count - 1)
        number == Len(ledger.codes) + 1
    IN /\ BlockUnfolds(count, count - 1, ledger, block)
       /\ JudgeIsAFunction(block[count], <<number, Len(before.codes)>>, before.view, block[count], <<number, count - 1>>, before.view)

\* @type: (Int, $ledger, $block) => Bool;
BlockCodes(count, ledger, block) ==
    LET given == JudgedUpTo(ledger, block, count).codes
    IN count \in 0..Len(block) =>
        By(LastStep(ledger, block, count),
           Len(given) = count /\ \A i \in 1..count : given[i] = SerialVerdict(ledger, block, i - 1).code)

\* The view at an index follows from the view and the verdict before it.
\* @type: ($ledger, $block, Int) => Bool;
SerialViewSteps(ledger, block, index) ==
    LET view == SerialView(ledger, block, index)
    IN By(LastStep(ledger, block, index) /\ BlockCodes(index - 1, ledger, block),
          /\ index = 0 => view = FirstView(ledger.state, ledger.ids)
          /\ index \in DOMAIN block => view = NextView(SerialView(ledger, block, index - 1), SerialVerdict(ledger, block, index - 1)))

\* Whether `next` is the ledger with a block added, given the verdict at each index and the view after the last.
\* @type: ($ledger, $ledger, $block, Int => $verdict, $view) => Bool;
IsNextLedger(next, ledger, block, Verdict(_), last) ==
    LET number == Len(ledger.codes) + 1
    IN /\ Len(next.codes) = number /\ SubSeq(next.codes, 1, number - 1) = ledger.codes
       /\ Len(next.codes[number]) = Len(block) /\ \A i \in DOMAIN block : next.codes[number][i] = Verdict(i - 1).code
       /\ next.state = Unexpired(last.current, number + 1)
       /\ next.ids = ledger.ids \cup IdsIn(block)

\* @type: ($ledger, $block) => Bool;
BlockIsSerial(ledger, block) ==
    By(BlockCodes(Len(block), ledger, block),
       IsNextLedger(ValidateBlock(ledger, block), ledger, block,
                    LAMBDA index : SerialVerdict(ledger, block, index), SerialView(ledger, block, Len(block))))

\* Views and verdicts by index, from anywhere, each of which follows from the one before as a serial peer's does.
\* @type: ($ledger, $block, Int => $view, Int => $verdict) => Bool;
Recurs(ledger, block, View(_), Verdict(_)) ==
    /\ \A i \in 0..Len(block) : i = 0 => View(i) = FirstView(ledger.state, ledger.ids)
    /\ \A i \in DOMAIN block : /\ Verdict(i - 1) = Judge(block[i], <<Len(ledger.codes) + 1, i - 1>>, View(i - 1))
                               /\ View(i) = NextView(View(i - 1), Verdict(i - 1))

\* They are the serial peer's.
\* @type: (Int, $ledger, $block, Int => $view, Int => $verdict) => Bool;
ViewsRecur(count, ledger, block, View(_), Verdict(_)) ==
    LET \* @type: $position;
        at == <<Len(ledger.codes) + 1, count - 1>>
    IN Recurs(ledger, block, View, Verdict) /\ count \in 0..Len(block) =>
        By(/\ SerialViewSteps(ledger, block, count)
           /\ JudgeIsAFunction(block[count], at, View(count - 1), block[count], at, SerialView(ledger, block, count - 1)),
        By(count > 0 => Verdict(count - 1) = SerialVerdict(ledger, block, count - 1),
           /\ count > 0 => Verdict(count - 1) = SerialVerdict(ledger, block, count - 1)
           /\ View(count) = SerialView(ledger, block, count)))

\* So they give the next ledger.
\* @type: ($ledger, $block, Int => $view, Int => $verdict) => Bool;
BlockRecurs(ledger, block, View(_), Verdict(_)) ==
    Recurs(ledger, block, View, Verdict) =>
        By(/\ \A i \in DOMAIN block : By(ViewsRecur(i, ledger, block, View, Verdict),
                                         Verdict(i - 1).code = SerialVerdict(ledger, block, i - 1).code)
           /\ ViewsRecur(Len(block), ledger, block, View, Verdict) /\ BlockIsSerial(ledger, block),
           IsNextLedger(ValidateBlock(ledger, block), ledger, block, Verdict, View(Len(block))))

\* @type: (Int, $ledger, $block, $ledger, $block) => Bool;
JudgeAllIsAFunction(count, ledger, block, other, same) ==
    LET ours == JudgedUpTo(ledger, block, count - 1)
        theirs == JudgedUpTo(other, same, count - 1)
    IN ledger = other /\ block = same /\ count \in 0..Len(block) =>
        By(/\ BlockUnfolds(count, count - 1, ledger, block) /\ BlockUnfolds(count, count - 1, other, same)
           /\ JudgeIsAFunction(block[count], <<Len(ledger.codes) + 1, Len(ours.codes)>>, ours.view,
                               same[count], <<Len(other.codes) + 1, Len(theirs.codes)>>, theirs.view),
           JudgedUpTo(ledger, block, count) = JudgedUpTo(other, same, count))

\* @type: ($ledger, $block, $ledger, $block) => Bool;
ValidateBlockIsAFunction(ledger, block, other, same) ==
    ledger = other /\ block = same =>
        By(JudgeAllIsAFunction(Len(block), ledger, block, other, same), ValidateBlock(ledger, block) = ValidateBlock(other, same))

-----------------------------------------------------------------------------
\* @type: ($state, Seq($block), Int) => $ledger;
LedgerAt(start, blocks, height) == SerialLedger(start, SubSeq(blocks, 1, height))

\* @type: $state => $ledger;
FirstLedger(start) == [codes |-> <<>>, state |-> start, ids |-> {}]

\* @type: (Int, Int, $state, Seq($block)) => Bool;
ChainUnfolds(count, less, start, blocks) ==
    /\ count = 0 => LedgerAt(start, blocks, count) = FirstLedger(start)
    /\ count \in DOMAIN blocks /\ less = count - 1 =>
        LedgerAt(start, blocks, count) = ValidateBlock(LedgerAt(start, blocks, less), blocks[count])

\* Ledgers by height, each of which follows from the one before, are the serial peer's.
\* @type: (Int, $state, Seq($block), Int => $ledger) => Bool;
LedgersRecur(count, start, blocks, Held(_)) ==
    /\ count \in 0..Len(blocks)
    /\ \A b \in 0..count : b = 0 => Held(b) = FirstLedger(start)
    /\ \A b \in 1..count : Held(b) = ValidateBlock(Held(b - 1), blocks[b])
    => By(/\ ChainUnfolds(count, count - 1, start, blocks)
          /\ ValidateBlockIsAFunction(Held(count - 1), blocks[count], LedgerAt(start, blocks, count - 1), blocks[count]),
          Held(count) = LedgerAt(start, blocks, count))

\* A ledger does not depend on later blocks.
\* @type: (Int, $state, Seq($block), Seq($block)) => Bool;
SamePrefix(count, start, blocks, others) ==
    count \in 0..Len(blocks) /\ count <= Len(others) /\ (\A b \in 1..count : blocks[b] = others[b]) =>
        LET ours == LedgerAt(start, blocks, count - 1)
            theirs == LedgerAt(start, others, count - 1)
        IN By(count > 0 => By(ours = theirs /\ blocks[count] = others[count],
                           By(ValidateBlockIsAFunction(ours, blocks[count], theirs, others[count]),
                              ValidateBlock(ours, blocks[count]) = ValidateBlock(theirs, others[count]))),
           By(ChainUnfolds(count, count - 1, start, blocks) /\ ChainUnfolds(count, count - 1, start, others),
              LedgerAt(start, blocks, count) = LedgerAt(start, others, count)))

\* Later blocks change no code.
\* @type: (Int, Int, $state, Seq($block)) => Bool;
CodesStay(count, height, start, blocks) ==
    LET given == LedgerAt(start, blocks, count).codes
    IN count \in 0..Len(blocks) =>
        By(ChainUnfolds(count, count - 1, start, blocks),
           Len(given) = count /\ (height \in 0..count => SubSeq(given, 1, height) = LedgerAt(start, blocks, height).codes))
=============================================================================
