----------------------------- MODULE ProveTally -----------------------------
(***************************************************************************)
(* Three peers with any filters vote on any transaction with two reads,    *)
(* each on any view that sees its share. p1 adds up its own vote and any   *)
(* of the others. Versions, ids, values and policies are not bounded.      *)
(* There are no steps, and only Apalache reads this module.                *)
(***************************************************************************)
EXTENDS Tally, QuickGates

VARIABLES
    \* @type: $tx;
    subject,
    \* @type: $verdict;
    serialVerdict,
    \* Whether an earlier copy of the id in the block was admitted.
    \* @type: Bool;
    copyAdmitted,
    \* p1's filter, view and vote.
    \* @type: $filter;
    myFilter,
    \* @type: $view;
    myView,
    \* @type: $vote;
    myVote,
    \* @type: Set($vote);
    tallied

\* @type: Seq(Str);
AnyNamespaces == <<Lifecycle, "cc", "dd">>

\* There is no configuration. With that and a third contract, Z3 does not finish.
\* @type: Set($key);
Keys == {Definition("cc"), Definition("dd"), <<"cc", "a">>, <<"dd", "d">>}

\* Every key has an entry, since a tombstone reads as an absent key does.
\* @type: (Set($key), Set($key)) => $view;
AnyView(written, repolicied) ==
    [settled |-> [key \in Keys |-> Gen(1)], current |-> [key \in Keys |-> Gen(1)], written |-> written,
     repolicied |-> repolicied, admitted |-> Gen(1), used |-> Gen(1)]

\* A flaw is a failure. The configuration has no policy of its own, since its namespace is not among Namespaces.
\* A read stays in one namespace. A config transaction reads nothing and sets no key's policy.
WellFormed ==
    /\ subject.flaw # "VALID" /\ Config \notin DOMAIN subject.policies
    /\ \A i \in DOMAIN subject.reads : \A key, other \in DOMAIN subject.reads[i].seen : key[1] = other[1]
    /\ IsConfig(subject) => /\ DOMAIN subject.policies = {}
                            /\ \A i \in DOMAIN subject.reads : DOMAIN subject.reads[i].seen = {}

AnyTransaction ==
    \E written, guarded, first, second \in SUBSET Keys, kind1, kind2 \in {"get", "range"} :
        \E contract \in {Lifecycle, "cc", "dd"} :
            subject = [id |-> Gen(1), contract |-> contract, endorsers |-> Gen(3), flaw |-> Gen(1),
                       reads |-> <<[kind |-> kind1, seen |-> [key \in first |-> Gen(1)]],
                                   [kind |-> kind2, seen |-> [key \in second |-> Gen(1)]]>>,
                       writes |-> [key \in written |-> Gen(1)], policies |-> [key \in guarded |-> Gen(1)]]

\* @type: ($filter, $view, $view) => Bool;
SeesItsShare(filter, view, serial) ==
    LET footprint == Footprint(ShareOf(filter, subject))
    IN RightAbout(subject, {key \in Keys : key \in footprint}, view, serial)

\* @type: $position;
At == <<7, 3>>

ProofInit ==
    /\ AnyTransaction /\ WellFormed
    /\ \E w0, r0, w1, r1, w2, r2, w3, r3 \in SUBSET Keys, filter2, filter3 \in SUBSET AllContracts :
       \E serial \in {AnyView(w0, r0)}, view2 \in {AnyView(w2, r2)}, view3 \in {AnyView(w3, r3)} :
        /\ myFilter \in SUBSET AllContracts /\ myView = AnyView(w1, r1)
        /\ SeesItsShare(myFilter, myView, serial)
        /\ SeesItsShare(filter2, view2, serial) /\ SeesItsShare(filter3, view3, serial)
        /\ serialVerdict = Judge(subject, At, serial) /\ copyAdmitted = (subject.id \in serial.admitted)
        /\ myVote = VoteOn(myFilter, subject, At, myView)
        /\ \E others \in SUBSET {VoteOn(filter2, subject, At, view2), VoteOn(filter3, subject, At, view3)} :
            tallied = {myVote} \cup others
    /\ Cover(tallied, subject)

ProofNext == UNCHANGED <<subject, serialVerdict, copyAdmitted, myFilter, myView, myVote, tallied>>

-----------------------------------------------------------------------------
SameCode == CodeFrom(subject, myVote, tallied, copyAdmitted) = serialVerdict.code

\* So the votes on an earlier copy of an id tell a later one what the serial view's `admitted` does.
SameAdmission == Admit(tallied) <=> subject.id \in serialVerdict.admitted

\* What OutcomeOf records is the peer's share of the verdict.
SameEffects ==
    LET share == ShareOf(myFilter, subject)
        updates == Updates(share, At, myView.current)
    IN \A key \in Keys :
        /\ (key \in DOMAIN share.policies /\ myVote.form = "VALID" /\ key[1] \notin DOMAIN myVote.unmet)
            <=> (Holds(myFilter, key[1]) /\ key \in serialVerdict.repolicied)
        /\ serialVerdict.code = "VALID" =>
            /\ key \in DOMAIN updates <=> (Holds(myFilter, key[1]) /\ key \in DOMAIN serialVerdict.updates)
            /\ key \in DOMAIN updates => updates[key] = serialVerdict.updates[key]

\* What InFlight asks of every transaction.
EffectsAreNamed ==
    \A key \in Keys : key \in DOMAIN serialVerdict.updates \/ key \in serialVerdict.repolicied =>
        key \in Written(subject) /\ (IF key[1] \in Shared THEN Lifecycle ELSE key[1]) \in ContractsOf(subject)

-----------------------------------------------------------------------------
\* For FirstStale, as in PublishedCommit: votes do not say which read failed, so a peer prefers its own.
\* @type: ($vote, Set($vote)) => Int;
OwnStaleFirst(mine, all) == IF mine.read # 0 THEN mine.read ELSE LeastOrZero({vote.read : vote \in all} \ {0})
=============================================================================
