------------------------------ MODULE SoundPeer -----------------------------
(***************************************************************************)
(* What stays true of a sparse peer, beside the serial peer of Foresight.  *)
(*                                                                         *)
(* On each peer, the transactions that clash over a key are decided in     *)
(* chain order, and stored in chain order. So when one is free to vote,    *)
(* the key's changers that are decided are exactly those before it. A      *)
(* crash takes back only the latest of them.                               *)
(***************************************************************************)
EXTENDS Tally, Foresight

WellFormedFuture == \A p \in Positions : IsWellFormed(TxOf(p))

\* @type: Set($key);
Keys == {<<namespace, name>> : namespace \in STRING, name \in STRING}

\* @type: ($filter, $position) => Bool;
Concerns(filter, p) == Covered(filter, ContractsOf(TxOf(p))) # {}
\* @type: $position => Set($key);
Affected(p) == DOMAIN VerdictOf(p).updates \cup VerdictOf(p).repolicied

\* A peer gets both, q first, and one of them affects a key that it needs for the other.
\* @type: ($filter, $position, $position) => Bool;
Clash(filter, q, p) ==
    /\ Precedes(q, p) /\ Concerns(filter, q) /\ Concerns(filter, p)
    /\ Affected(q) \cap KeysNeeded(filter, TxOf(p)) # {} \/ Affected(p) \cap KeysNeeded(filter, TxOf(q)) # {}

\* @type: ($peer, $position) => Bool;
InHand(peer, p) == p[1] \in DOMAIN peer.blocks /\ p[2] \in DOMAIN peer.blocks[p[1]].txs
\* @type: ($peer, $position) => Bool;
HasDecided(peer, p) == p \in DOMAIN peer.results \/ p \in DOMAIN peer.outcomes

\* @type: ($entry, $position, $key) => Bool;
IsLeftBefore(entry, p, key) == LastLeaves({q \in Positions : Precedes(q, p)}, key, LAMBDA left : entry = left)

\* @type: $vote => Bool;
IsSerialVote(vote) == IsRight(vote, TxOf(vote.at), ViewOf(vote.at))

\* @type: (Seq($tag), Int) => Bool;
AreLabelsOf(labels, number) ==
    Len(labels) = Len(Future[number]) /\ \A i \in DOMAIN labels : labels[i] = LabelOf(TxOf(<<number, i - 1>>))

\* @type: ($outcome, $filter, $position) => Bool;
IsSerialOutcome(outcome, filter, p) ==
    /\ IsShareOf(outcome, filter, VerdictOf(p)) /\ DOMAIN outcome.found = DOMAIN outcome.updates
    /\ \A key \in DOMAIN outcome.found : Visible(Lookup(outcome.found, key), key, p[1]) = Lookup(ViewOf(p).current, key)

-----------------------------------------------------------------------------
\* Blocks come in order, and a peer lets go of one only once it has committed it.
\* @type: ($filter, $peer) => Bool;
KeepsItsPlace(filter, peer) ==
    /\ peer.filter = filter /\ 0 <= peer.height /\ peer.height <= peer.received /\ peer.received <= Len(Future)
    /\ DOMAIN peer.blocks \subseteq 1..peer.received /\ (peer.height + 1)..peer.received \subseteq DOMAIN peer.blocks

\* An excerpt's labels and transactions are the chain's.
\* @type: ($filter, $peer) => Bool;
HasTrueLabels(filter, peer) == \A n \in DOMAIN peer.blocks : AreLabelsOf(peer.blocks[n].labels, n)
\* @type: ($filter, $peer) => Bool;
HasTrueCopies(filter, peer) ==
    \A n \in DOMAIN peer.blocks : \A i \in DOMAIN peer.blocks[n].txs : TxAt(peer, <<n, i>>) = TxOf(<<n, i>>)

\* A block brings all the transactions that concern a peer, and each stays in hand until it is stored.
\* @type: ($filter, $peer) => Bool;
SkipsNothing(filter, peer) ==
    /\ \A n \in DOMAIN peer.blocks : \A i \in DOMAIN peer.blocks[n].txs :
        <<n, i>> \in Positions /\ Concerns(filter, <<n, i>>) /\ <<n, i>> \notin DOMAIN peer.outcomes
    /\ \A p \in DOMAIN peer.results : InHand(peer, p)
    /\ \A p \in DOMAIN peer.outcomes : p \in Positions /\ Concerns(filter, p) /\ p[1] <= peer.height
    /\ \A p \in Positions : Concerns(filter, p) /\ p[1] <= peer.received => InHand(peer, p) \/ p \in DOMAIN peer.outcomes

\* A vote waits for the earlier transactions that it clashes with. A commit takes every result up to a
\* block, so it takes theirs too, and a crash cannot undo them alone.
\* @type: ($filter, $peer) => Bool;
KeepsClashesInOrder(filter, peer) ==
    \A q, p \in Positions : Clash(filter, q, p) =>
        /\ p \in Voted(peer) \/ p \in DOMAIN peer.results => HasDecided(peer, q)
        /\ p \in DOMAIN peer.outcomes => q \in DOMAIN peer.outcomes

\* Whether a vote is right depends on the chain alone, so no delay, copy or crash can spoil one.
\* @type: ($filter, $peer) => Bool;
HasRightVotes(filter, peer) ==
    /\ \A vote \in peer.heard : IsSerialVote(vote)
    /\ \A vote \in peer.cast : IsOwn(vote, filter, TxOf(vote.at), ViewOf(vote.at))
\* @type: ($filter, $peer) => Bool;
RecordsRightVotes(filter, peer) ==
    /\ \A p \in DOMAIN peer.results : IsSerialVote(peer.results[p].vote)
    /\ \A p \in DOMAIN peer.outcomes : IsSerialVote(peer.outcomes[p].vote)

\* An outcome, stored or not, is the peer's share of the serial verdict, and what it found is the serial entry.
\* @type: ($filter, $peer) => Bool;
HasSerialOutcomes(filter, peer) ==
    /\ \A p \in DOMAIN peer.results : IsSerialOutcome(peer.results[p], filter, p)
    /\ \A p \in DOMAIN peer.outcomes : IsSerialOutcome(peer.outcomes[p], filter, p)

\* A key's changers are stored in order, so a late commit never buries a newer entry.
\* @type: ($filter, $peer) => Bool;
StoresTheLastChange(filter, peer) ==
    /\ \A key \in DOMAIN peer.state : Holds(filter, key[1]) /\ peer.state[key].value # ""
    /\ \A key \in Keys : Holds(filter, key[1]) =>
        LastLeaves(DOMAIN peer.outcomes, key, LAMBDA entry : Lookup(peer.state, key) = entry)

\* They are decided in order too, and a commit drops a dirty entry only if it stores that very write.
\* @type: ($filter, $peer) => Bool;
RemembersTheLastChange(filter, peer) ==
    /\ \A key \in DOMAIN peer.dirty :
        LET last == peer.dirty[key].version
        IN Holds(filter, key[1]) /\ last \in DOMAIN peer.results /\ Changes(last, key) /\ peer.dirty[key] = VerdictOf(last).updates[key]
    /\ \A p \in DOMAIN peer.results : \A key \in DOMAIN VerdictOf(p).updates :
        Holds(filter, key[1]) => key \in DOMAIN peer.dirty /\ ~Precedes(peer.dirty[key].version, p)

\* What an outcome replaced is kept even if it had expired, since a query may ask as of an earlier block.
\* @type: ($filter, $peer) => Bool;
KeepsWhatItReplaced(filter, peer) ==
    LET \* @type: ($position, $state) => Bool;
        Kept(p, found) == \A key \in DOMAIN found : IsLeftBefore(Lookup(found, key), p, key)
    IN /\ \A p \in DOMAIN peer.results : Kept(p, peer.results[p].found)
       /\ \A p \in DOMAIN peer.outcomes : Kept(p, peer.outcomes[p].found)

\* A partial commit stores all the ids of its block, deferred or not, and never overwrites one.
\* @type: ($filter, $peer) => Bool;
StoresFirstUses(filter, peer) ==
    /\ \A id \in DOMAIN peer.ids : peer.ids[id] \in 1..peer.height /\ id \in BlockIds(peer.ids[id])
    /\ \A n \in 1..peer.height : \A id \in BlockIds(n) : id \in DOMAIN peer.ids /\ peer.ids[id] <= n
=============================================================================
