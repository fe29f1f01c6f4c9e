------------------------------- MODULE Judging ------------------------------
(***************************************************************************)
(* Why validation keeps the Promise, however long the chain and its blocks.*)
(*                                                                         *)
(* This is ValidateBlock's fold, one transaction to a step, beside the     *)
(* Promise's own. No variable holds the chain, so an invariant that        *)
(* survives one step from every state holds for ever.                      *)
(***************************************************************************)
EXTENDS Rules

VARIABLES
    \* What the rules may ask before the next transaction, its position, and the ids in its block so far.
    \* @type: $view;
    view,
    \* @type: $position;
    next,
    \* @type: Set(Int);
    blockIds,
    \* What the Promise takes the chain to show there.
    \* @type: $past;
    shown,
    \* Whether each of its claims has held of every transaction so far.
    \* @type: { reads: Bool, policies: Bool, ids: Bool, refusals: Bool };
    held

vars == <<view, next, blockIds, shown, held>>

\* Only its claims about one transaction are used, and those read none of its variables.
\* @type: Seq($block);
NoBlocks == <<>>
\* @type: Seq(Seq(Str));
NoCodes == <<>>
Kept == INSTANCE Promise WITH genesis <- shown.start, state <- shown.now,
                         blocks <- NoBlocks, codes <- NoCodes, otherCodes <- NoCodes

\* @type: ($state, Set(Int), Set(Int)) => $past;
BeforeABlock(entries, taken, spent) ==
    [start |-> entries, now |-> entries, changed |-> {}, contested |-> {}, taken |-> taken, spent |-> spent]

\* @type: $state => Bool;
StartFrom(genesis) ==
    /\ view = FirstView(genesis, {}) /\ next = <<1, 0>> /\ blockIds = {} /\ shown = BeforeABlock(genesis, {}, {})
    /\ held = [reads |-> TRUE, policies |-> TRUE, ids |-> TRUE, refusals |-> TRUE]

\* The peer judges the next transaction, whatever it claims to have read.
\* @type: $tx => Bool;
JudgeOne(tx) ==
    \E verdict \in {Judge(tx, next, view)} :
        /\ view' = NextView(view, verdict)
        /\ next' = <<next[1], next[2] + 1>> /\ blockIds' = blockIds \cup {tx.id}
        /\ shown' = Kept!After(shown, tx, next, verdict.code)
        /\ held' = [reads |-> held.reads /\ Kept!ReadsHold(tx, verdict.code, shown),
                    policies |-> held.policies /\ Kept!MetItsPolicies(tx, verdict.code, shown),
                    ids |-> held.ids /\ Kept!IsFirstValid(tx, verdict.code, shown),
                    refusals |-> held.refusals /\ Kept!HasReason(tx, verdict.code, shown)]

\* The block ends. All its ids are used, and private data may expire.
EndBlock ==
    /\ view' = FirstView(Unexpired(view.current, next[1] + 1), view.used \cup blockIds)
    /\ next' = <<next[1] + 1, 0>> /\ blockIds' = {}
    /\ shown' = BeforeABlock(Kept!Surviving(shown.now, next[1]), shown.taken \cup blockIds, shown.spent)
    /\ UNCHANGED held

-----------------------------------------------------------------------------
\* Only a valid verdict has updates, and they are what running the transaction leaves.
SameState ==
    /\ view.current = shown.now /\ \A key \in DOMAIN shown.now : shown.now[key].value # ""
    /\ view.settled = shown.start /\ \A key \in DOMAIN shown.start : shown.start[key].value # ""

\* The rules hold nothing against a transaction that its block does not show.
KnowsItsBlock == view.written \subseteq shown.changed /\ view.repolicied \subseteq shown.contested

\* They refuse every id that has been valid, and only ids that the chain shows.
KnowsTheIds ==
    /\ shown.spent \subseteq view.used \cup view.admitted /\ view.used \cup view.admitted \subseteq shown.taken
    /\ view.admitted \subseteq blockIds

ReadsHeld == held.reads
PoliciesHeld == held.policies
IdsHeld == held.ids
RefusalsHeld == held.refusals

\* What the Promise asks of each block, of all the blocks so far.
KeepsThePromise == held.reads /\ held.policies /\ held.ids /\ held.refusals /\ view.current = shown.now
=============================================================================
