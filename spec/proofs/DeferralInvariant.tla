------------------------- MODULE DeferralInvariant --------------------------
(***************************************************************************)
(* The invariant of Deferral's own Init and Next: every peer is sound, and *)
(* every vote on its way is right.                                         *)
(*                                                                         *)
(* Each claim is made of the states whose chain is Foreseen: a beginning   *)
(* of the constant Future. That restricts no step. Since Future is any     *)
(* chain of well-formed transactions, it may be a state's own.             *)
(***************************************************************************)
EXTENDS Deferral, PeerLemmas

Foreseen == IsForeseen(genesis, chain)

\* @type: (($filter, $peer) => Bool) => Bool;
Every(IsSound(_, _)) == Foreseen => \A name \in Peers : IsSound(FilterOf(name), peers[name])

\* A peer receives only what has been cut, and commits only what it has received.
WithinTheChain == \A name \in Peers : peers[name].received <= Len(chain) /\ peers[name].height <= peers[name].received

\* Every peer is sound. SoundPeer says why each part holds.
BlocksInOrder == Every(KeepsItsPlace)
LabelsAreTrue == Every(HasTrueLabels)
CopiesAreTrue == Every(HasTrueCopies)
ExcerptsAreWhole == Every(SkipsNothing)
ClashesKeepOrder == Every(KeepsClashesInOrder)
HeldVotesAreRight == Every(HasRightVotes)
RecordedVotesAreRight == Every(RecordsRightVotes)
OutcomesAreSerial == Every(HasSerialOutcomes)
DiskHasLastStored == Every(StoresTheLastChange)
DirtyHasLastDecided == Every(RemembersTheLastChange)
ReplacedEntriesAreKept == Every(KeepsWhatItReplaced)
IdsFollowHeight == Every(StoresFirstUses)

\* Nobody forges a vote: one that is sent was cast, or recorded.
SentVotesAreRight == Foreseen => \A message \in network : IsSerialVote(message.vote)

-----------------------------------------------------------------------------
\* What follows from it, for the steps to use

\* A run that is foreseen was so before its last block was cut.
CutsAreForeseen == ForeseenEarlier(genesis, chain, batch)

\* A peer gets each transaction that affects a key of its own, and needs that key for it.
EffectsAreLocal ==
    \A name \in Peers, p \in Positions : \A key \in Affected(p) :
        By(AffectsItsOwn(FilterOf(name), p),
           Holds(FilterOf(name), key[1]) => Concerns(FilterOf(name), p) /\ key \in KeysNeeded(FilterOf(name), TxOf(p)))

EntriesNameTheirWriter ==
    \A p \in Positions : \A key \in DOMAIN VerdictOf(p).updates : By(VersionsArePositions(p), VerdictOf(p).updates[key].version = p)

DeliveriesAreTrue ==
    Foreseen => \A n \in DOMAIN chain : \A name \in Peers :
        By(/\ peers[name].filter = FilterOf(name) /\ By(ForeseenBlock(genesis, chain, n), chain[n] = Future[n])
           /\ ExcerptIsTrue(FilterOf(name), peers[name], chain[n], n),
           IsExcerpt(ExcerptOf(peers[name].filter, chain[n]), FilterOf(name), n))

OpenIdsAreTrue ==
    Foreseen => \A name \in Peers : \A n \in DOMAIN peers[name].blocks :
        By(LabelsGiveIds(peers[name], n), IdsOf(peers[name], n) = BlockIds(n))

\* So one that is not blocked has its turn, and keeps that from its vote until it is decided.
\* @type: ($peer, $position) => Bool;
IsFree(peer, p) == ~Blocked(peer, p) \/ p \in Voted(peer)

\* A transaction is blocked by any earlier one that waits and clashes with it.
NobodyOvertakes ==
    Foreseen => \A name \in Peers : \A p \in Waiting(peers[name]), q \in Positions :
        Clash(FilterOf(name), q, p) /\ q \in Waiting(peers[name]) =>
            By(/\ TxAt(peers[name], q) = TxOf(q) /\ TxAt(peers[name], p) = TxOf(p) /\ peers[name].filter = FilterOf(name)
               /\ ClashesHaveEdges(FilterOf(name), peers[name], q, p),
               Blocked(peers[name], p))

FreeOnesHaveTheirTurn ==
    Foreseen => \A name \in Peers : \A p \in Waiting(peers[name]) : IsFree(peers[name], p) =>
        By(NeedsWhatItHolds(FilterOf(name), TxOf(p)), HasItsTurn(FilterOf(name), peers[name], p))

\* Its keys' changers are on the disk or in the dirty state, and the last of them shows.
FreeOnesFindTheLastChange ==
    Foreseen => \A name \in Peers : \A p \in Waiting(peers[name]) : IsFree(peers[name], p) =>
        \A key \in KeysNeeded(FilterOf(name), TxOf(p)) :
            By(/\ By(NeedsWhatItHolds(FilterOf(name), TxOf(p)), Holds(FilterOf(name), key[1]))
               /\ \A q \in Positions : Changes(q, key) => (HasDecided(peers[name], q) <=> Precedes(q, p)),
               IsLeftBefore(Lookup(peers[name].dirty @@ peers[name].state, key), p, key))

FreeOnesFindSerialEntries ==
    Foreseen => \A name \in Peers : \A p \in Waiting(peers[name]) : IsFree(peers[name], p) =>
        \A key \in KeysNeeded(FilterOf(name), TxOf(p)) : By(HistoryOfAView(p, key), FindsTheSerialEntry(peers[name], p, key))

\* It votes on the serial view, and so rightly. With all the votes, it records its share of the serial verdict.
ViewsAreSerial ==
    Foreseen => \A name \in Peers : \A p \in Waiting(peers[name]) : ~Blocked(peers[name], p) =>
        LET peer == peers[name]
            filter == FilterOf(name)
        IN /\ By(ViewHasTheIds(filter, peer, p), TxOf(p).id \in ViewAt(peer, p).used <=> TxOf(p).id \in ViewOf(p).used)
           /\ \A key \in KeysNeeded(filter, TxOf(p)) :
                By(/\ HasSerialOutcomes(filter, peer) /\ HasItsTurn(filter, peer, p) /\ FindsTheSerialEntry(peer, p, key)
                   /\ ViewIsRightAbout(filter, peer, p, key),
                   RightAbout(key, ViewAt(peer, p), ViewOf(p)))

NewVotesAreRight ==
    Foreseen => \A name \in Peers : \A p \in Waiting(peers[name]) : ~Blocked(peers[name], p) =>
        LET peer == peers[name]
            vote == VoteOn(peer.filter, TxAt(peer, p), p, ViewAt(peer, p))
        IN By(/\ TxAt(peer, p) = TxOf(p) /\ SeesAllItNeeds(FilterOf(name), TxOf(p), ViewAt(peer, p), ViewOf(p))
              /\ VoteIsRight(peer, p, ViewAt(peer, p), FilterOf(name), TxOf(p), ViewOf(p)),
              vote.at = p /\ IsOwn(vote, FilterOf(name), TxOf(p), ViewOf(p)))

DecisionsAreSerial ==
    Foreseen => \A name \in Peers : \A p \in Waiting(peers[name]) : p \in Voted(peers[name]) /\ Awaited(peers[name], p) = {} =>
        LET peer == peers[name]
            filter == FilterOf(name)
        IN By(/\ p \in Positions /\ peer.filter = filter /\ TxAt(peer, p) = TxOf(p) /\ FindsSerialEntries(filter, peer, p)
              /\ HasRightVotes(filter, peer) /\ AreLabelsOf(peer.blocks[p[1]].labels, p[1]),
           By(AwaitsAllItsVotes(peer, p) /\ OutcomeIsSerial(filter, peer, p), DecidesSerially(filter, peer, p)))

\* Of the results that a commit stores, the last to change a key is written.
CommitsWriteTheLastChange ==
    Foreseen => \A name \in Peers, number \in 0..Len(chain), key \in Keys :
        LET flushed == Only(peers[name].results, Flushed(peers[name], number))
            changers == {p \in DOMAIN flushed : Changes(p, key)}
        IN By(DOMAIN flushed \subseteq Positions /\ NetIsLast(flushed, key),
              IF key \in DOMAIN NetUpdates(flushed)
              THEN /\ Holds(FilterOf(name), key[1])
                   /\ \E p \in changers : NetUpdates(flushed)[key] = VerdictOf(p).updates[key] /\ \A q \in changers : ~Precedes(p, q)
              ELSE Holds(FilterOf(name), key[1]) => changers = {})
=============================================================================
