----------------------------- MODULE PeerLemmas -----------------------------
(***************************************************************************)
(* What SparsePeer's operators give for a peer of which SoundPeer holds:   *)
(* a true excerpt, the serial view, a right vote, the serial outcome, and  *)
(* the last write to each key. No step of Deferral is taken here.          *)
(***************************************************************************)
EXTENDS SoundPeer

\* Any set of the chain's positions has a first and a last, which Before and NetUpdates choose.
\* @type: Set($position) => Bool;
FirstExists(among) ==
    among \subseteq Positions => \A some \in among :
        By(LeastExists({p[1] : p \in among}) /\ \A q \in among : LeastExists({p[2] : p \in {p \in among : p[1] = q[1]}}),
           \E p \in among : \A q \in among : ~Precedes(q, p))

\* @type: (Int, Set(Int), Int) => Bool;
GreatestFrom(gap, places, most) ==
    gap >= 0 /\ (\A i \in places : i <= most) /\ (\E i \in places : most - i <= gap) => \E i \in places : \A j \in places : j <= i

\* @type: (Set(Int), Int) => Bool;
GreatestExists(places, most) ==
    (\A i \in places : i <= most) => \A some \in places :
        By(GreatestFrom(most - some, places, most), \E i \in places : \A j \in places : j <= i)

\* @type: Set($position) => Bool;
LastExists(among) ==
    among \subseteq Positions => \A some \in among :
        By(/\ GreatestExists({p[1] : p \in among}, Len(Future))
           /\ \A q \in among : GreatestExists({p[2] : p \in {p \in among : p[1] = q[1]}}, Len(Future[q[1]])),
           \E p \in among : \A q \in among : ~Precedes(p, q))

-----------------------------------------------------------------------------
\* Excerpts and edges

\* @type: (Int, $filter, $block) => Bool;
LabelsOfAPrefix(count, filter, block) ==
    LET labels == ExcerptOf(filter, SubSeq(block, 1, count)).labels
    IN count \in 0..Len(block) => Len(labels) = count /\ \A i \in 1..count : labels[i] = LabelOf(block[i])

\* @type: ($excerpt, $filter, Int) => Bool;
IsExcerpt(excerpt, filter, n) ==
    /\ AreLabelsOf(excerpt.labels, n)
    /\ \A i \in DOMAIN excerpt.txs : <<n, i>> \in Positions /\ Concerns(filter, <<n, i>>) /\ excerpt.txs[i] = TxOf(<<n, i>>)
    /\ \A i \in 0..(Len(Future[n]) - 1) : Concerns(filter, <<n, i>>) => i \in DOMAIN excerpt.txs

\* An excerpt has every label of its block, and exactly the transactions that concern the peer.
\* @type: ($filter, $peer, $block, Int) => Bool;
ExcerptIsTrue(filter, peer, block, n) ==
    peer.filter = filter /\ n \in DOMAIN Future /\ block = Future[n] =>
        By(/\ LabelsOfAPrefix(Len(block), peer.filter, block)
           /\ \A i \in DOMAIN block : By(SameContracts(Future[n][i], block[i]), ContractsOf(block[i]) = ContractsOf(Future[n][i])),
           IsExcerpt(ExcerptOf(peer.filter, block), filter, n))

\* @type: ($peer, Int) => Bool;
LabelsGiveIds(peer, n) == AreLabelsOf(peer.blocks[n].labels, n) => IdsOf(peer, n) = BlockIds(n)

\* @type: ($filter, $tx) => Bool;
NeedsWhatItHolds(filter, tx) ==
    /\ \A key \in KeysNeeded(filter, tx) : Holds(filter, key[1])
    /\ \A key \in Written(tx) : Holds(filter, key[1]) => key \in KeysNeeded(filter, tx)

\* @type: ($filter, $position) => Bool;
AffectsItsOwn(filter, p) ==
    p \in Positions =>
        By(EffectsAreNamed(filter, TxOf(p), p, ViewOf(p)) /\ NeedsWhatItHolds(filter, TxOf(p)),
           \A key \in Affected(p) :
                key \in Written(TxOf(p)) /\ (Holds(filter, key[1]) => Concerns(filter, p) /\ key \in KeysNeeded(filter, TxOf(p))))

\* @type: (Seq(a), a => Bool, Int) => Bool;
SelectKeeps(items, Test(_), i) ==
    LET kept == SelectSeq(items, Test)
    IN i \in DOMAIN items /\ Test(items[i]) => \E j \in DOMAIN kept : kept[j] = items[i]

\* @type: ($filter, $peer, $position, $tx, $key) => Bool;
ShareHasItsKeys(filter, peer, p, tx, key) ==
    IsWellFormed(tx) /\ peer.filter = filter /\ TxAt(peer, p) = tx =>
        By(/\ IsConfig(ShareAt(peer, p)) = IsConfig(tx)
           /\ \A i \in DOMAIN tx.reads : key \in DOMAIN tx.reads[i].seen /\ Holds(filter, key[1]) =>
                By(HoldsRead(peer.filter, TxAt(peer, p).reads[i]) /\ SelectKeeps(TxAt(peer, p).reads, LAMBDA read : HoldsRead(peer.filter, read), i),
                   key \in KeysRead(ShareAt(peer, p), "get") \cup KeysRead(ShareAt(peer, p), "range")),
           /\ key \in KeysNeeded(filter, tx) => key \in Footprint(ShareAt(peer, p))
           /\ key \in Written(tx) /\ Holds(filter, key[1]) => key \in Written(ShareAt(peer, p)))

\* The edges of Dependencies cover every clash.
\* @type: ($filter, $peer, $position, $position) => Bool;
ClashesHaveEdges(filter, peer, q, p) ==
    /\ peer.filter = filter /\ TxAt(peer, q) = TxOf(q) /\ TxAt(peer, p) = TxOf(p)
    /\ q \in Waiting(peer) /\ q \in Positions /\ p \in Positions /\ Precedes(q, p)
    => \A key \in (Affected(q) \cap KeysNeeded(filter, TxOf(p))) \cup (Affected(p) \cap KeysNeeded(filter, TxOf(q))) :
        By(/\ ShareHasItsKeys(filter, peer, q, TxOf(q), key) /\ AffectsItsOwn(filter, q) /\ NeedsWhatItHolds(filter, TxOf(q))
           /\ ShareHasItsKeys(filter, peer, p, TxOf(p), key) /\ AffectsItsOwn(filter, p) /\ NeedsWhatItHolds(filter, TxOf(p)),
        By(KindsAt(peer, q, p) # {}, Blocked(peer, p)))

-----------------------------------------------------------------------------
\* A transaction whose turn it is

\* Of the transactions that affect what it needs, the peer has decided exactly those before it.
\* @type: ($filter, $peer, $position) => Bool;
HasItsTurn(filter, peer, p) ==
    \A q \in Positions : \A key \in Affected(q) \cap KeysNeeded(filter, TxOf(p)) : HasDecided(peer, q) <=> Precedes(q, p)

\* @type: ($peer, $position, $key) => Bool;
FindsTheSerialEntry(peer, p, key) == Visible(Lookup(peer.dirty @@ peer.state, key), key, p[1]) = Lookup(ViewOf(p).current, key)

\* @type: ($filter, $peer, $position) => Bool;
FindsSerialEntries(filter, peer, p) == \A key \in KeysNeeded(filter, TxOf(p)) : FindsTheSerialEntry(peer, p, key)

\* @type: ($state, $key, Int) => Bool;
ExpiryHides(entries, key, number) == Lookup(Unexpired(entries, number), key) = Visible(Lookup(entries, key), key, number)

\* @type: ($position -> $outcome, $key) => Bool;
BeforeIsFirst(done, key) ==
    LET writers == {p \in DOMAIN done : key \in DOMAIN done[p].found}
    IN DOMAIN done \subseteq Positions =>
        By(FirstExists(writers),
           /\ key \in DOMAIN Before(done) <=> writers # {}
           /\ writers # {} => \E p \in writers : Before(done)[key] = done[p].found[key] /\ \A q \in writers : ~Precedes(q, p))

\* The key's first change in the block found the settled entry. With no change, that is still the current one.
\* @type: ($filter, $peer, $position, $key) => Bool;
ViewIsRightAbout(filter, peer, p, key) ==
    LET done == DoneIn(peer, p[1])
        current == peer.dirty @@ peer.state
    IN /\ p \in Positions /\ key \in KeysNeeded(filter, TxOf(p)) /\ DOMAIN done \subseteq Positions
       /\ HasSerialOutcomes(filter, peer) /\ HasItsTurn(filter, peer, p) /\ FindsTheSerialEntry(peer, p, key)
       => By(/\ By(NeedsWhatItHolds(filter, TxOf(p)), Holds(filter, key[1]))
             /\ \A q \in Positions : key \in Affected(q) => (HasDecided(peer, q) <=> Precedes(q, p))
             /\ ViewSumsUpAKey(p[2], p[1], key),
          By(/\ \A q \in DOMAIN done : key \in DOMAIN done[q].found <=> Changes(q, key)
             /\ \A q \in DOMAIN done : key \in done[q].repolicied <=> key \in VerdictOf(q).repolicied
             /\ BeforeIsFirst(done, key),
          By(/\ key \in DOMAIN Before(done) <=> key \in ViewOf(p).written
             /\ \A q \in DOMAIN done : Changes(q, key) /\ (\A r \in DOMAIN done : Changes(r, key) => ~Precedes(r, q)) =>
                    By(ViewSumsUpAKey(q[2], q[1], key), Visible(Lookup(done[q].found, key), key, p[1]) = Lookup(ViewOf(p).settled, key)),
          By(/\ Visible(Lookup(Before(done) @@ current, key), key, p[1]) = Lookup(ViewOf(p).settled, key)
             /\ key \in ViewAt(peer, p).repolicied <=> key \in ViewOf(p).repolicied
             /\ ExpiryHides(current, key, p[1]) /\ ExpiryHides(Before(done) @@ current, key, p[1]),
             RightAbout(key, ViewAt(peer, p), ViewOf(p))))))

\* Each earlier block has its ids on the disk, or is still in hand.
\* @type: ($filter, $peer, $position) => Bool;
ViewHasTheIds(filter, peer, p) ==
    /\ KeepsItsPlace(filter, peer) /\ StoresFirstUses(filter, peer) /\ \A n \in DOMAIN peer.blocks : IdsOf(peer, n) = BlockIds(n)
    /\ p \in Positions /\ p[1] \in DOMAIN peer.blocks
    => By(ViewSumsUpItsBlock(p[2], p[1]) /\ IdsOfEarlierBlocks(p[1] - 1), ViewAt(peer, p).used = ViewOf(p).used)

-----------------------------------------------------------------------------
\* Deciding and storing

\* @type: ($peer, $position) => Bool;
HasAllItsVotes(peer, p) ==
    AreEnough(VotesOn(peer, p), TxOf(p), ViewOf(p)) /\ Repeated(peer, p) = (TxOf(p).id \in ViewOf(p).admitted)

\* A peer waits for the votes on each earlier copy of the id too, and so knows whether one was admitted.
\* @type: ($peer, $position) => Bool;
AwaitsAllItsVotes(peer, p) ==
    LET copies == {q \in Positions : q[1] = p[1] /\ q[2] <= p[2] /\ TxOf(q).id = TxOf(p).id}
    IN p \in Positions /\ AreLabelsOf(peer.blocks[p[1]].labels, p[1]) /\ (\A vote \in peer.heard : IsSerialVote(vote))
       /\ Awaited(peer, p) = {} =>
        By(/\ \A q \in copies : By(q \in CopiesOf(peer, p) /\ Lacking(peer, q) = {}, AreEnough(VotesOn(peer, q), TxOf(q), ViewOf(q)))
           /\ \A q \in copies :
                By(q \in CopiesOf(peer, p) /\ Lacking(peer, q) = {},
                By(AreEnough(VotesOn(peer, q), TxOf(q), ViewOf(q)) /\ SameAdmission(VotesOn(peer, q), TxOf(q), q, ViewOf(q)),
                   TxOf(p).id \in VerdictOf(q).admitted <=> Admit(VotesOn(peer, q))))
           /\ \A q \in Positions : By(VersionsArePositions(q), VerdictOf(q).admitted \subseteq {TxOf(q).id})
           /\ ViewSumsUpItsBlock(p[2], p[1]),
           HasAllItsVotes(peer, p))

\* @type: ($filter, $peer, $position) => Bool;
DecidesSerially(filter, peer, p) ==
    LET outcome == OutcomeOf(peer, p)
    IN /\ IsSerialVote(outcome.vote) /\ IsSerialOutcome(outcome, filter, p)
       /\ \A key \in DOMAIN outcome.found : outcome.found[key] = Lookup(peer.dirty @@ peer.state, key)

\* @type: ($filter, $peer, $position) => Bool;
OutcomeIsSerial(filter, peer, p) ==
    /\ peer.filter = filter /\ p \in Positions /\ TxAt(peer, p) = TxOf(p) /\ p \in Voted(peer)
    /\ HasRightVotes(filter, peer) /\ HasAllItsVotes(peer, p) /\ FindsSerialEntries(filter, peer, p)
    => By(/\ NeedsWhatItHolds(filter, TxOf(p)) /\ AffectsItsOwn(filter, p)
          /\ \A vote \in peer.cast : vote.at = p => IsOwn(vote, filter, TxOf(p), ViewOf(p))
          /\ \A key \in Written(TxOf(p)) : Holds(filter, key[1]) =>
                By(ExpiryHides(peer.dirty @@ peer.state, key, p[1]) /\ NeedsWhatItHolds(filter, TxOf(p)),
                   Lookup(Unexpired(peer.dirty @@ peer.state, p[1]), key) = Lookup(ViewOf(p).current, key))
          /\ SameEffects(peer, p, filter, TxOf(p), ViewOf(p)),
          DecidesSerially(filter, peer, p))

\* A commit writes the last change to each key.
\* @type: ($position -> $outcome, $key) => Bool;
NetIsLast(done, key) ==
    LET writers == {p \in DOMAIN done : key \in DOMAIN done[p].updates}
    IN DOMAIN done \subseteq Positions =>
        By(LastExists(writers),
           /\ key \in DOMAIN NetUpdates(done) <=> writers # {}
           /\ writers # {} => \E p \in writers : NetUpdates(done)[key] = done[p].updates[key] /\ \A q \in writers : ~Precedes(p, q))
=============================================================================
