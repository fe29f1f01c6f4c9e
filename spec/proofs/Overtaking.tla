----------------------------- MODULE Overtaking -----------------------------
(***************************************************************************)
(* Why a worker of Pipeline sees what the serial ghost saw, whichever      *)
(* transactions have overtaken which.                                      *)
(*                                                                         *)
(* Edges keep transactions that clash in the chain's order. So while one   *)
(* has a job, all that could change its view have applied their writes if  *)
(* they are earlier, and none has if it is later. The newest such write is *)
(* dirty or stored. It is stored before it stops being dirty, and a worker *)
(* looks in the store last.                                                *)
(***************************************************************************)
EXTENDS SerialGhost

\* @type: Set(Str) => Set($position);
Jobs(steps) == {p \in DOMAIN jobs : jobs[p].due \in steps}

\* @type: $position => Bool;
HasApplied(p) == p \in DOMAIN judged /\ (p \notin waiting \/ Due(p, "Remove"))

\* A transaction waits, perhaps with a job, and then has a result. Its block is stored after that.
InOrder ==
    /\ Len(codes) < cursor[1]
    /\ \A p \in waiting : p \in DOMAIN judged /\ p \in DOMAIN newest /\ p[1] > Len(codes)
    /\ \A p \in DOMAIN jobs : p \in waiting /\ jobs[p].due \in {"ReadDirty", "ReadStore", "Apply", "Remove"}
    /\ \A p \in DOMAIN results : p \in DOMAIN judged /\ p \notin waiting

\* All ten kinds of edge.
\* @type: ($position, $position) => Bool;
Clash(q, p) ==
    \/ \E key \in judged[q].written : key \in judged[p].footprint
    \/ \E key \in judged[p].written : key \in judged[q].footprint
    \/ q[1] = p[1] /\ judged[q].id = judged[p].id

\* An edge lasts as long as its earlier transaction waits.
ClashesHaveEdges ==
    \A q \in waiting, p \in waiting : Precedes(q, p) /\ Clash(q, p) => \E edge \in edges : edge.later = p /\ edge.earlier = q

\* Claim waits for all edges, and no transaction can come to stand before a claimed one.
NoClashOvertakes ==
    \A q \in waiting, p \in DOMAIN judged : Precedes(q, p) /\ Clash(q, p) => p \in waiting \ DOMAIN jobs

\* A result is the serial verdict.
ResultsAreSerial ==
    \A p \in DOMAIN results : results[p].code = judged[p].verdict.code /\ results[p].updates = UpdatesOf(p)

-----------------------------------------------------------------------------
\* The store, the dirty state and the notes

\* @type: $position;
FirstUnstored == <<Len(codes) + 1, 0>>

\* The store is what the serial peer had after the same blocks.
StoreIsSerial == FirstUnstored \in DOMAIN newest /\ views[FirstUnstored] = FirstView(state, ids)

\* A key's writers apply in order. Clean-up drops only a key whose newest writer is stored.
DirtyIsApplied == \A key \in DOMAIN dirty : IsUpdate(dirty[key], key) /\ HasApplied(dirty[key].version)
DirtyIsNewest ==
    \A q \in DOMAIN judged : \A key \in DOMAIN UpdatesOf(q) :
        HasApplied(q) => IF key \in DOMAIN dirty THEN ~Precedes(dirty[key].version, q) ELSE q[1] <= Len(codes)

\* A block has notes from its first extraction until after it is stored.
NotesKnowTheIds ==
    /\ \A q \in DOMAIN judged : q[1] > Len(codes) => q[1] \in DOMAIN notes
    /\ \A b \in DOMAIN notes : notes[b].ids = {judged[q].id : q \in {q \in DOMAIN judged : q[1] = b}}

\* @type: Int => Set($position);
AppliedIn(number) == {q \in DOMAIN judged : q[1] = number /\ HasApplied(q)}

\* They gather the verdicts that have been applied in it.
NotesKnowTheirBlock ==
    \A b \in DOMAIN notes :
        /\ notes[b].repolicied = UNION {judged[q].verdict.repolicied : q \in AppliedIn(b)}
        /\ notes[b].admitted = UNION {judged[q].verdict.admitted : q \in AppliedIn(b)}
NotesKnowTheWritten == \A b \in DOMAIN notes : DOMAIN notes[b].before = UNION {DOMAIN UpdatesOf(q) : q \in AppliedIn(b)}

\* The first of a block to apply a write to a key is its first writer there, so it found the settled entry.
NotesHoldTheSettled ==
    \A b \in DOMAIN notes : \A key \in DOMAIN notes[b].before :
        b <= cursor[1] /\ Seen(notes[b].before, key, b) = Lookup(views[<<b, 0>>].current, key)

-----------------------------------------------------------------------------
\* A job's copy

\* Whether no block that is still to be stored changes a key before this transaction.
\* @type: ($position, $key) => Bool;
IsStored(p, key) == key \in DOMAIN newest[p] => newest[p][key].version[1] <= Len(codes)

\* Whether some entries give the serial view of each key that the store cannot.
\* @type: ($state, $position) => Bool;
CoversTheStore(entries, p) ==
    \A key \in judged[p].footprint :
        IF key \in DOMAIN entries THEN Seen(entries, key, p[1]) = Lookup(views[p].current, key) ELSE IsStored(p, key)

\* Whether notes, or a copy of them, have the settled entry of each key that was written ahead in the block.
\* @type: ($state, $position) => Bool;
HasTheSettled(before, p) ==
    \A key \in judged[p].consulted \cup judged[p].written :
        /\ key \in DOMAIN before <=> key \in views[p].written
        /\ key \in DOMAIN before => Seen(before, key, p[1]) = Lookup(views[p].settled, key)

\* @type: (Set($key), Set(Int), $position) => Bool;
HasThePolicyStage(repolicied, admitted, p) ==
    /\ \A key \in judged[p].written : key \in repolicied <=> key \in views[p].repolicied
    /\ judged[p].id \in admitted <=> judged[p].id \in views[p].admitted

\* A job's copy of the notes is right when it is made, and no serial view changes.
JobsKnowTheirBlock ==
    \A p \in Jobs({"ReadStore", "Apply", "Remove"}) :
        HasTheSettled(jobs[p].before, p) /\ HasThePolicyStage(jobs[p].repolicied, jobs[p].admitted, p)

\* So is its copy of the dirty state. What was not dirty is stored, and stays stored.
DirtyCopiesHold == \A p \in Jobs({"ReadStore"}) : CoversTheStore(jobs[p].dirty, p)

\* The store gives the rest.
WholeCopiesHold ==
    \A p \in Jobs({"Apply", "Remove"}) : \A key \in judged[p].footprint :
        Seen(jobs[p].dirty @@ jobs[p].stored, key, p[1]) = Lookup(views[p].current, key)

\* An earlier block's id is likewise in its notes until it is in the store.
JobsKnowTheIds ==
    \A p \in DOMAIN jobs :
        LET id == judged[p].id
        IN /\ id \in jobs[p].used => id \in views[p].used
           /\ id \in views[p].used /\ ~Due(p, "ReadDirty") => id \in jobs[p].used \/ (Due(p, "ReadStore") /\ id \in ids)

-----------------------------------------------------------------------------
\* What follows from the conjuncts: each place gives a job that reads it the serial view

\* What no unstored block changes is as the store has it, unless it has expired since.
StoreAnswers ==
    \A p \in waiting, key \in Keys : IsStored(p, key) => Seen(state, key, p[1]) = Lookup(views[p].current, key)

\* The store and the notes hold the ids of earlier blocks, and no others.
StoredIdsAreUsed == \A p \in waiting : ids \subseteq views[p].used
UsedIdsAreFound == \A p \in waiting : PendingIds(p) \subseteq views[p].used /\ views[p].used \subseteq PendingIds(p) \cup ids

Unapplied == Jobs({"ReadDirty", "ReadStore", "Apply"})

\* A key's applied writers are just its earlier ones, so what is dirty is the newest update.
DirtyAnswers ==
    \A p \in Unapplied :
        By(\A key \in judged[p].footprint :
            IF key \in DOMAIN dirty THEN key \in DOMAIN newest[p] /\ dirty[key] = newest[p][key] ELSE IsStored(p, key),
           CoversTheStore(dirty, p))

\* Of the verdicts in a job's block that concern it, the notes likewise have just the earlier ones.
NotesAnswer ==
    \A p \in Unapplied :
        By(\A key \in judged[p].footprint : key \in DOMAIN notes[p[1]].before <=> key \in views[p].written,
           HasTheSettled(notes[p[1]].before, p))
NotesAnswerThePolicyStage == \A p \in Unapplied : HasThePolicyStage(notes[p[1]].repolicied, notes[p[1]].admitted, p)

\* A worker judges on a view that looks like the serial one.
SeesSerially == \A p \in Jobs({"Apply", "Remove"}) : LookAlike(Tx(p), ViewOf(p), views[p])

\* So it gives the serial verdict.
JudgesSerially ==
    \A p \in Jobs({"Apply", "Remove"}) :
        By(Locality(Tx(p), p, ViewOf(p), views[p]) /\ IsRegular(Tx(p)), VerdictOf(p) = judged[p].verdict)
=============================================================================
