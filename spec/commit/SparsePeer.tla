----------------------------- MODULE SparsePeer -----------------------------
(***************************************************************************)
(* One sparse peer, as a value, and what each of its steps makes of it.    *)
(* Deferral puts such peers on a network.                                  *)
(*                                                                         *)
(* A peer votes on a transaction once nothing that it conflicts with waits *)
(* before it, and decides it once it has votes for all its contracts. It   *)
(* commits a block without waiting for other peers: what is undecided then *)
(* is deferred, and stored when it is decided.                             *)
(***************************************************************************)
EXTENDS Votes, Dependencies

(*
  On disk:
    filter     the contracts that it holds
    base       the block as of which it last took in a snapshot
    height     the last block that it has committed, in whole or in part
    state      its contracts' keys. Expired ones stay, since a deferred
               transaction reads as of its own block
    ids        the block that first used each id
    outcomes   for each stored transaction: the code, its own vote, its share of
               the updates, and the entries that those replaced
    blocks     up to `height`: the labels of each block with a deferred
               transaction, and those transactions

  In memory:
    blocks     past `height`: those received, which end at `received`
    cast       its votes on undecided transactions
    heard      all the votes that it may still need, its own included
    results    outcomes that are not stored yet, and in `dirty`, their writes

  @typeAlias: outcome = { code: Str, vote: $vote, updates: $state, found: $state,
      repolicied: Set($key) };
  @typeAlias: peer = { filter: $filter, base: Int, height: Int, state: $state,
      ids: Int -> Int, outcomes: $position -> $outcome, blocks: Int -> $excerpt,
      received: Int, cast: Set($vote), heard: Set($vote),
      results: $position -> $outcome, dirty: $state };
*)
SparsePeer_aliases == TRUE

\* @type: ($filter, $state) => $peer;
NewPeer(filter, start) ==
    [filter |-> filter, base |-> 0, height |-> 0, state |-> Held(filter, start), ids |-> Empty,
     outcomes |-> Empty, blocks |-> Empty, received |-> 0, cast |-> {}, heard |-> {},
     results |-> Empty, dirty |-> Empty]

\* @type: ($peer, $position) => $tx;
TxAt(peer, p) == peer.blocks[p[1]].txs[p[2]]
\* @type: ($peer, $position) => $tx;
ShareAt(peer, p) == ShareOf(peer.filter, TxAt(peer, p))
\* @type: ($peer, $position) => $tag;
LabelAt(peer, p) == peer.blocks[p[1]].labels[p[2] + 1]
\* @type: ($peer, Int) => Set(Int);
IdsOf(peer, number) == LET labels == peer.blocks[number].labels IN {labels[i].id : i \in DOMAIN labels}

\* Its undecided transactions.
\* @type: $peer => Set($position);
Waiting(peer) ==
    UNION {{<<n, i>> : i \in DOMAIN peer.blocks[n].txs} : n \in DOMAIN peer.blocks} \ DOMAIN peer.results

\* The last block up to which nothing is deferred.
\* @type: $peer => Int;
Decided(peer) == LeastOrZero(DOMAIN peer.blocks \cup {peer.height + 1}) - 1

\* @type: ($peer, $excerpt) => $peer;
Delivered(peer, excerpt) == [peer EXCEPT !.blocks = @ @@ (peer.received + 1) :> excerpt, !.received = @ + 1]

-----------------------------------------------------------------------------
\* Voting

\* The pipeline's edges, by the keys that this peer holds.
\* @type: ($peer, $position, $position) => Set(Str);
KindsAt(peer, earlier, later) == Conflicts(ShareAt(peer, earlier), ShareAt(peer, later), earlier[1] = later[1])

\* @type: ($peer, $position) => Bool;
Blocked(peer, p) == \E q \in Waiting(peer) : Precedes(q, p) /\ KindsAt(peer, q, p) # {}

\* @type: $peer => Set($position);
Voted(peer) == {vote.at : vote \in peer.cast}
\* @type: $peer => Set($position);
Ready(peer) == {p \in Waiting(peer) \ Voted(peer) : ~Blocked(peer, p)}

\* What a block has done so far, stored or not. Its later transactions need that
\* for as long as any is deferred, whatever a partial commit has written since.
\* @type: ($peer, Int) => $position -> $outcome;
DoneIn(peer, number) ==
    LET known == peer.results @@ peer.outcomes IN Only(known, {p \in DOMAIN known : p[1] = number})

\* For each key that a block has changed, the entry that it found.
\* @type: ($position -> $outcome) => $state;
Before(done) ==
    [key \in UNION {DOMAIN done[p].found : p \in DOMAIN done} |->
        LET writers == {p \in DOMAIN done : key \in DOMAIN done[p].found}
        IN done[CHOOSE p \in writers : \A q \in writers : ~Precedes(q, p)].found[key]]

\* The disk may hold the ids of the transaction's own block, and of later ones.
\* @type: ($peer, Int) => Set(Int);
StoredIds(peer, number) == {id \in DOMAIN peer.ids : peer.ids[id] < number}
\* @type: ($peer, Int) => Set(Int);
OpenIds(peer, number) == UNION {IdsOf(peer, n) : n \in {n \in DOMAIN peer.blocks : n < number}}

\* @type: ($peer, $position) => $view;
ViewAt(peer, p) ==
    LET done == DoneIn(peer, p[1])
        current == peer.dirty @@ peer.state
    IN [settled |-> Unexpired(Before(done) @@ current, p[1]), current |-> Unexpired(current, p[1]),
        written |-> DOMAIN Before(done),
        repolicied |-> UNION {done[q].repolicied : q \in DOMAIN done}, admitted |-> {},
        used |-> StoredIds(peer, p[1]) \cup OpenIds(peer, p[1])]

\* @type: ($peer, $vote) => $peer;
Casting(peer, vote) == [peer EXCEPT !.cast = @ \cup {vote}, !.heard = @ \cup {vote}]

\* The transactions of its block that have its id, itself included.
\* @type: ($peer, $position) => Set($position);
CopiesOf(peer, p) ==
    LET labels == peer.blocks[p[1]].labels
    IN {<<p[1], i - 1>> : i \in {i \in DOMAIN labels : labels[i].id = LabelAt(peer, p).id}}

\* A vote concerns the peers of its transaction, and those of later copies of the
\* id, which may name other contracts.
\* @type: ($peer, $position) => Set(Str);
Audience(peer, p) == UNION {LabelAt(peer, q).contracts : q \in {q \in CopiesOf(peer, p) : q[2] >= p[2]}}

\* A vote may come before its block, or after the peer is done with that.
\* @type: ($peer, $vote) => Bool;
Keeps(peer, vote) == vote.at[1] \in DOMAIN peer.blocks \/ vote.at[1] > peer.received

\* @type: ($peer, $vote) => $peer;
Hearing(peer, vote) == IF Keeps(peer, vote) THEN [peer EXCEPT !.heard = @ \cup {vote}] ELSE peer

\* @type: ($peer, $position) => Set($vote);
VotesOn(peer, p) == {vote \in peer.heard : vote.at = p}
\* @type: ($peer, $position) => Set(Str);
Lacking(peer, p) == LabelAt(peer, p).contracts \ UNION {vote.contracts : vote \in VotesOn(peer, p)}

\* The transactions whose missing votes hold this one up.
\* @type: ($peer, $position) => Set($position);
Awaited(peer, p) == {q \in CopiesOf(peer, p) : q[2] <= p[2] /\ Lacking(peer, q) # {}}

\* The votes that it can send again.
\* @type: $peer => Set($vote);
OwnVotes(peer) ==
    LET known == peer.results @@ peer.outcomes IN peer.cast \cup {known[p].vote : p \in DOMAIN known}

-----------------------------------------------------------------------------
\* Deciding

\* It needs its own vote even where others cover everything: that shows that its
\* edges have cleared.
\* @type: $peer => Set($position);
Decidable(peer) == {p \in Voted(peer) : Awaited(peer, p) = {}}

\* @type: ($peer, $position) => Bool;
Repeated(peer, p) == \E q \in CopiesOf(peer, p) : q[2] < p[2] /\ Admit(VotesOn(peer, q))

\* @type: ($peer, $position) => $outcome;
OutcomeOf(peer, p) ==
    LET own == CHOOSE vote \in peer.cast : vote.at = p
        share == ShareAt(peer, p)
        current == peer.dirty @@ peer.state
        code == CodeFrom(TxAt(peer, p), own, VotesOn(peer, p), Repeated(peer, p))
        updates == IF code = "VALID" THEN Updates(share, p, Unexpired(current, p[1])) ELSE Empty
    IN [code |-> code, vote |-> own, updates |-> updates,
        found |-> [key \in DOMAIN updates |-> Lookup(current, key)],
        repolicied |-> {key \in DOMAIN share.policies : own.form = "VALID" /\ key[1] \notin DOMAIN own.unmet}]

\* @type: ($peer, $position, $outcome) => $peer;
Recording(peer, p, outcome) ==
    [peer EXCEPT !.results = @ @@ p :> outcome, !.dirty = outcome.updates @@ @, !.cast = @ \ {outcome.vote}]

-----------------------------------------------------------------------------
\* Committing

\* All that is undecided up to this block waits for another peer, or for a
\* transaction that does.
\* @type: ($peer, Int) => Bool;
MayCommit(peer, number) == \A p \in Ready(peer) \cup Decidable(peer) : p[1] > number

\* Every result up to a block. So none reaches the disk before one that it waited for.
\* @type: ($peer, Int) => Set($position);
Flushed(peer, number) == {p \in DOMAIN peer.results : p[1] <= number}

\* The last write to each key.
\* @type: ($position -> $outcome) => $state;
NetUpdates(done) ==
    [key \in UNION {DOMAIN done[p].updates : p \in DOMAIN done} |->
        LET writers == {p \in DOMAIN done : key \in DOMAIN done[p].updates}
        IN done[CHOOSE p \in writers : \A q \in writers : ~Precedes(p, q)].updates[key]]

\* The dirty keys whose newest write is among those stored. One that has been written since must stay.
\* @type: ($peer, Set($position)) => Set($key);
Cleaned(peer, flushed) == {key \in DOMAIN peer.dirty : peer.dirty[key].version \in flushed}

\* One atomic write, after which the peer has committed up to block `number`.
\* @type: ($peer, Int) => $peer;
Storing(peer, number) ==
    LET flushed == Flushed(peer, number)
        left == [n \in DOMAIN peer.blocks |->
                    [peer.blocks[n] EXCEPT !.txs = Without(@, {i \in DOMAIN @ : <<n, i>> \in flushed})]]
        closed == {n \in DOMAIN left : n <= number /\ DOMAIN left[n].txs = {}}
    IN [peer EXCEPT
        !.height = number,
        !.state = Updated(@, NetUpdates(Only(peer.results, flushed))),
        !.ids = IF number = peer.height THEN @ ELSE @ @@ [id \in IdsOf(peer, number) |-> number],
        !.outcomes = @ @@ Only(peer.results, flushed),
        !.blocks = Without(left, closed),
        !.heard = {vote \in @ : vote.at[1] \notin closed},
        !.results = Without(@, flushed),
        !.dirty = Without(@, Cleaned(peer, flushed))]

\* It will vote afresh on what it deferred: all that would change those keys has waited.
\* @type: $peer => $peer;
Restarted(peer) ==
    LET open == {n \in DOMAIN peer.blocks : n <= peer.height}
    IN [peer EXCEPT !.blocks = Only(@, open), !.received = peer.height, !.cast = {},
                    !.heard = {peer.outcomes[p].vote : p \in {p \in DOMAIN peer.outcomes : p[1] \in open}},
                    !.results = Empty, !.dirty = Empty]

-----------------------------------------------------------------------------
\* The state as of a block: each entry written by then is either still in the
\* state, or is what a later write found.

\* @type: ($state, Int) => $state;
WrittenBy(entries, number) ==
    LET live == {key \in DOMAIN entries : entries[key].value # "" /\ entries[key].version[1] <= number}
    IN Unexpired(Only(entries, live), number + 1)

\* @type: ($peer, Int) => $state;
ReplacedAfter(peer, number) == Before(Only(peer.outcomes, {p \in DOMAIN peer.outcomes : p[1] > number}))

\* What a query reads. It may ask as of any block from `base` to Decided.
\* @type: ($peer, Int) => $state;
StateAsOf(peer, number) == WrittenBy(peer.state, number) @@ WrittenBy(ReplacedAfter(peer, number), number)

-----------------------------------------------------------------------------
\* @type: $peer => Bool;
IsPeer(peer) ==
    LET known == peer.results @@ peer.outcomes
    IN /\ 0 <= peer.base /\ peer.base <= peer.height /\ peer.height <= peer.received
       /\ IsState(peer.state) /\ AreEntries(peer.dirty)
       /\ \A key \in DOMAIN peer.state \cup DOMAIN peer.dirty : Holds(peer.filter, key[1])
       /\ \A id \in DOMAIN peer.ids : peer.ids[id] \in 1..peer.height
       /\ \A n \in DOMAIN peer.blocks : n \in 1..peer.received
       /\ \A vote \in peer.heard : IsVote(vote)
       /\ peer.cast \subseteq peer.heard /\ Voted(peer) \subseteq Waiting(peer)
       /\ DOMAIN peer.results \cap DOMAIN peer.outcomes = {} /\ \A p \in DOMAIN peer.outcomes : p[1] <= peer.height
       /\ \A p \in DOMAIN known : known[p].code \in Codes /\ known[p].vote.at = p /\ AreEntries(known[p].updates)
=============================================================================
