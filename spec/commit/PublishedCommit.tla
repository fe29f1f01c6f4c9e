--------------------------- MODULE PublishedCommit --------------------------
(***************************************************************************)
(* The SmartFabric paper's rules where they differ from Deferral, the      *)
(* obvious choices where it is silent, and some slips. A model puts one in *)
(* place of the right definition. docs/findings.md says which is which.    *)
(***************************************************************************)
EXTENDS CommitCases

\* For MayCommit: the paper's strawman, which is safe but waits for every vote.
OnlyWhenAllDecided(peer, number) == \A p \in Waiting(peer) : p[1] > number

\* For Ready: a transaction that has everyone's votes goes ahead, edges or not.
ReadyOnOthersVotes(peer) == {p \in Waiting(peer) \ Voted(peer) : ~Blocked(peer, p) \/ Awaited(peer, p) = {}}

\* For KindsAt: a writer does not wait for an earlier reader.
KindsWithoutReaders(peer, earlier, later) ==
    Conflicts(ShareAt(peer, earlier), ShareAt(peer, later), earlier[1] = later[1]) \ {"wr"}

\* For Keeps
KeepsOnlyForBlocksInHand(peer, vote) == vote.at[1] \in DOMAIN peer.blocks
KeepsEverything(peer, vote) == TRUE

\* For Answers: a vote is sent once.
NoAnswers(asker, voter) == {}

\* For OwnVotes: only the marks of deferred transactions are stored.
VotesInMemory(peer) == peer.cast \cup {peer.results[p].vote : p \in DOMAIN peer.results}

\* For Decidable: one vote against is enough.
DecidableOnFirstFailure(peer) ==
    {p \in Voted(peer) : Awaited(peer, p) = {} \/ \E vote \in VotesOn(peer, p) : ~Admit({vote}) \/ vote.read # 0}

\* For FirstStale: votes do not say which read failed, so a peer prefers its own.
OwnStaleFirst(own, votes) == IF own.read # 0 THEN own.read ELSE LeastOrZero({vote.read : vote \in votes} \ {0})

\* For FilterOf: a filter is just its list.
ListedOnly(name) == Listed[name]

\* For StateAsOf: a query reads the state database.
NewestState(peer, number) == IF number = Decided(peer) THEN peer.state
                             ELSE WrittenBy(peer.state, number) @@ WrittenBy(ReplacedAfter(peer, number), number)

\* For Flushed: deferred transactions leave the graph first, and are written in any order.
LatestFirst(peer, number) ==
    LET due == {p \in DOMAIN peer.results : p[1] <= number}
    IN IF number > peer.height THEN due ELSE {p \in due : \A q \in due : ~Precedes(p, q)}

\* For DoneIn: what a block has stored is forgotten, as the pipeline forgets it.
DoneInMemory(peer, number) == Only(peer.results, {p \in DOMAIN peer.results : p[1] = number})

\* For Recording: fate. A valid writer aborts its waiting readers unjudged.
RecordingWithFate(peer, p, outcome) ==
    LET victims == {q \in Waiting(peer) : outcome.code = "VALID" /\ Precedes(p, q) /\ "rw" \in KindsAt(peer, p, q)}
        aborts == {[at |-> q, contracts |-> Covered(peer.filter, LabelAt(peer, q).contracts),
                    form |-> "VALID", unmet |-> Empty, read |-> 1] : q \in victims}
    IN [peer EXCEPT !.results = @ @@ p :> outcome, !.dirty = outcome.updates @@ @,
                    !.cast = (@ \ {outcome.vote}) \cup aborts, !.heard = @ \cup aborts]

\* For ContractsOf: an upgrade invokes a system contract, which only the catch-all peer covers.
InvokedOnly(tx) == IF tx.contract = Lifecycle THEN {Unreadable} ELSE {tx.contract}

\* For Repeated: the list of ids is all that a peer knows of another's transaction.
RepeatedById(peer, p) == \E q \in CopiesOf(peer, p) : q[2] < p[2]

\* For StoredIds: any stored id counts as used, as on a full peer.
AllStoredIds(peer, number) == DOMAIN peer.ids

\* For Cleaned: every key that the stored transactions wrote leaves the dirty state.
CleanedByKey(peer, flushed) == UNION {DOMAIN peer.results[p].updates : p \in flushed}
=============================================================================
