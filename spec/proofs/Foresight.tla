------------------------------ MODULE Foresight -----------------------------
(***************************************************************************)
(* What a serial peer sees and decides at each position of one chain,      *)
(* which may be any. A proof that compares a run with this chain has       *)
(* nothing to say when a block is cut.                                     *)
(*                                                                         *)
(* The lemmas say of a serial view what it is made of, with no recursion.  *)
(* Above all, a key's entry is what its last change left.                  *)
(***************************************************************************)
EXTENDS Recurrence

CONSTANT
    \* @type: { genesis: $state, chain: Seq($block) };
    Prophecy

Origin == Prophecy.genesis
Future == Prophecy.chain

\* The genesis is block 0. It has no tombstone, and no key but the configuration outside the namespaces.
SoundOrigin ==
    \A key \in DOMAIN Origin :
        /\ Origin[key].version[1] = 0 /\ Origin[key].value # ""
        /\ key = Config \/ \E i \in DOMAIN Namespaces : key[1] = Namespaces[i]

\* @type: Set($position);
Positions == UNION {{<<b, i>> : i \in 0..(Len(Future[b]) - 1)} : b \in DOMAIN Future}

\* @type: Int => $ledger;
LedgerOf(height) == LedgerAt(Origin, Future, height)
\* @type: Int => Set(Int);
BlockIds(number) == IdsIn(Future[number])
\* @type: $position => $tx;
TxOf(p) == Future[p[1]][p[2] + 1]
\* @type: $position => $view;
ViewOf(p) == SerialView(LedgerOf(p[1] - 1), Future[p[1]], p[2])
\* @type: $position => $verdict;
VerdictOf(p) == Judge(TxOf(p), p, ViewOf(p))

\* Whether a run's genesis and blocks so far are those of this chain.
\* @type: ($state, Seq($block)) => Bool;
IsForeseen(start, blocks) == start = Origin /\ Len(blocks) <= Len(Future) /\ \A b \in DOMAIN blocks : blocks[b] = Future[b]

\* @type: ($position, $key) => Bool;
Changes(p, key) == key \in DOMAIN VerdictOf(p).updates

\* An entry, as block `number` sees it.
\* @type: ($entry, $key, Int) => $entry;
Visible(entry, key, number) ==
    IF key \in DOMAIN Private /\ Private[key].lives > 0 /\ number > entry.version[1] + Private[key].lives + 1
    THEN Absent ELSE entry

\* Whether the entry fits that the last of these transactions to change a key leaves, or else the entry at the start.
\* @type: (Set($position), $key, $entry => Bool) => Bool;
LastLeaves(among, key, Fits(_)) ==
    LET changers == {q \in among : Changes(q, key)}
    IN \/ changers = {} /\ Fits(Lookup(Origin, key))
       \/ \E q \in changers : Fits(Lookup(VerdictOf(q).updates, key)) /\ \A r \in changers : ~Precedes(q, r)

\* @type: ($state, $position, $key) => Bool;
ShowsAllBefore(entries, p, key) ==
    /\ LastLeaves({q \in Positions : Precedes(q, p)}, key, LAMBDA entry : Lookup(entries, key) = Visible(entry, key, p[1]))
    /\ key \in DOMAIN entries => entries[key].value # ""

-----------------------------------------------------------------------------
\* An entry's version is the position that wrote it.
\* @type: $position => Bool;
VersionsArePositions(p) ==
    By(KeepsToItsWrites(TxOf(p), p, ViewOf(p)),
       /\ \A key \in DOMAIN VerdictOf(p).updates : VerdictOf(p).updates[key].version = p
       /\ VerdictOf(p).admitted \subseteq {TxOf(p).id})

\* @type: (Int, Int) => Bool;
SameVerdict(b, i) ==
    LET ledger == LedgerOf(b - 1)
        \* @type: $position;
        p == <<b, i>>
    IN b \in DOMAIN Future =>
        By(/\ CodesStay(b - 1, 0, Origin, Future)
           /\ JudgeIsAFunction(TxOf(p), p, ViewOf(p), TxOf(p), <<Len(ledger.codes) + 1, i>>, ViewOf(p)),
           VerdictOf(p) = SerialVerdict(ledger, Future[b], i))

\* Each view follows from the one before, and each ledger from its block's last view.
\* @type: (Int, Int) => Bool;
ViewSteps(b, i) ==
    b \in DOMAIN Future =>
        By(SerialViewSteps(LedgerOf(b - 1), Future[b], i) /\ SameVerdict(b, i - 1),
           /\ i = 0 => ViewOf(<<b, i>>) = FirstView(LedgerOf(b - 1).state, LedgerOf(b - 1).ids)
           /\ i \in DOMAIN Future[b] => ViewOf(<<b, i>>) = NextView(ViewOf(<<b, i - 1>>), VerdictOf(<<b, i - 1>>)))

\* @type: Int => Bool;
LedgerSteps(b) ==
    By(/\ ChainUnfolds(b, b - 1, Origin, Future) /\ CodesStay(b - 1, 0, Origin, Future)
       /\ BlockIsSerial(LedgerOf(b - 1), Future[b]),
       /\ b = 0 => LedgerOf(b) = FirstLedger(Origin)
       /\ b \in DOMAIN Future =>
            /\ LedgerOf(b).state = Unexpired(ViewOf(<<b, Len(Future[b])>>).current, b + 1)
            /\ LedgerOf(b).ids = LedgerOf(b - 1).ids \cup BlockIds(b)
            /\ Len(LedgerOf(b).codes) = b /\ SubSeq(LedgerOf(b).codes, 1, b - 1) = LedgerOf(b - 1).codes
            /\ Len(LedgerOf(b).codes[b]) = Len(Future[b])
            /\ \A i \in DOMAIN Future[b] : By(SameVerdict(b, i - 1), LedgerOf(b).codes[b][i] = VerdictOf(<<b, i - 1>>).code))

\* @type: Int => Bool;
IdsOfEarlierBlocks(b) == b \in 0..Len(Future) => By(LedgerSteps(b), LedgerOf(b).ids = UNION {BlockIds(n) : n \in 1..b})

\* A view's sets are the unions of what its block's earlier verdicts added.
\* @type: (Int, Int) => Bool;
ViewSumsUpItsBlock(i, b) ==
    LET view == ViewOf(<<b, i>>)
    IN b \in DOMAIN Future /\ i \in 0..Len(Future[b]) =>
        By(ViewSteps(b, i),
           /\ view.used = LedgerOf(b - 1).ids
           /\ view.admitted = UNION {VerdictOf(<<b, j>>).admitted : j \in 0..(i - 1)})

\* @type: (Int, Int, $key) => Bool;
ViewSumsUpAKey(i, b, key) ==
    LET view == ViewOf(<<b, i>>)
    IN b \in DOMAIN Future /\ i \in 0..Len(Future[b]) =>
        By(ViewSteps(b, i),
           /\ key \in view.written <=> \E j \in 0..(i - 1) : Changes(<<b, j>>, key)
           /\ key \in view.repolicied <=> \E j \in 0..(i - 1) : key \in VerdictOf(<<b, j>>).repolicied
           /\ Lookup(view.settled, key) = Lookup(LedgerOf(b - 1).state, key)
           /\ key \notin view.written => Lookup(view.current, key) = Lookup(view.settled, key))

\* Each key shows its last change: by induction along a block, and then along the chain.
\* @type: (Int, Int, $key) => Bool;
HistoryInABlock(i, b, key) ==
    b \in DOMAIN Future /\ i \in 0..Len(Future[b]) /\ ShowsAllBefore(LedgerOf(b - 1).state, <<b, 0>>, key) =>
        By(ViewSteps(b, i) /\ VersionsArePositions(<<b, i - 1>>), ShowsAllBefore(ViewOf(<<b, i>>).current, <<b, i>>, key))

\* @type: (Int, $key) => Bool;
HistoryOfALedger(b, key) ==
    b \in 0..Len(Future) =>
        By(LedgerSteps(b) /\ HistoryInABlock(Len(Future[b]), b, key), ShowsAllBefore(LedgerOf(b).state, <<b + 1, 0>>, key))

\* @type: ($position, $key) => Bool;
HistoryOfAView(p, key) ==
    p \in Positions =>
        By(HistoryOfALedger(p[1] - 1, key) /\ HistoryInABlock(p[2], p[1], key), ShowsAllBefore(ViewOf(p).current, p, key))

-----------------------------------------------------------------------------
\* @type: ($state, Seq($block)) => Bool;
ForeseenStart(start, blocks) == IsForeseen(start, blocks) => start = Origin /\ Len(blocks) <= Len(Future)

\* @type: ($state, Seq($block), Int) => Bool;
ForeseenBlock(start, blocks, b) == IsForeseen(start, blocks) /\ b \in DOMAIN blocks => blocks[b] = Future[b]

\* @type: ($state, Seq($block), $block) => Bool;
ForeseenEarlier(start, blocks, block) == IsForeseen(start, Append(blocks, block)) => IsForeseen(start, blocks)

\* A run that is foreseen has the same serial ledgers.
\* @type: (Int, $state, Seq($block)) => Bool;
ForeseenLedger(b, start, blocks) ==
    IsForeseen(start, blocks) /\ b \in 0..Len(blocks) =>
        By(/\ ChainUnfolds(b, b - 1, start, blocks) /\ ChainUnfolds(b, b - 1, Origin, Future) /\ ForeseenBlock(start, blocks, b)
           /\ ValidateBlockIsAFunction(LedgerAt(start, blocks, b - 1), blocks[b], LedgerOf(b - 1), Future[b]),
           LedgerAt(start, blocks, b) = LedgerOf(b))
=============================================================================
