---------------------------- MODULE TraceDeferral ---------------------------
(***************************************************************************)
(* Follows one sparse peer's log through Deferral and Snapshots. Each      *)
(* event takes the action of its name, and must agree with what came of it.*)
(*                                                                         *)
(* A vote follows from the chain alone, so the peers' logs need no common  *)
(* order. One stand-in plays the rest of the organisation, and the checker *)
(* matches each vote that is heard with one that another log has cast.     *)
(* It also keeps the disk, as in TracePipeline.                            *)
(***************************************************************************)
EXTENDS Snapshots, LoggedRules

\* The ids in each open block.
VARIABLE blockIds

Me == "me"
Others == "others"
Self == peers[Me]
At == Event.at

\* A transaction of which the peer has only the label.
Foreign(label) ==
    [id |-> label.id, contract |-> CHOOSE contract \in label.contracts : TRUE,
     flaw |-> IF label.contracts = {Unreadable} THEN "BAD_PAYLOAD" ELSE "", writes |-> Empty, policies |-> Empty,
     reads |-> <<[kind |-> "get", seen |-> [key \in label.contracts \X {"any"} |-> NoVersion]]>>]

\* The definitions that those below replace. Each of those is the same, but leaves out
\* what cannot matter to the step at hand, which would cost time quadratic in the backlog.
Whole == INSTANCE SparsePeer

IsCommit == Event.action = "CommitPartly"

\* For Waiting. A commit asks about its own block and earlier ones, and a vote about its rivals.
WaitingNearby(peer) ==
    LET Matters(n, i) ==
            /\ IsCommit \/ (~Precedes(At, <<n, i>>) /\ ~Apart(peer.blocks[n].txs[i], TxAt(peer, At)))
            /\ <<n, i>> \notin DOMAIN peer.results
        last == IF IsCommit THEN peer.height + 1 ELSE At[1]
    IN UNION {{<<n, i>> : i \in {i \in DOMAIN peer.blocks[n].txs : Matters(n, i)}} :
                 n \in {n \in DOMAIN peer.blocks : n <= last}}

\* For Voted
VotedNearby(peer) == IF IsCommit THEN Whole!Voted(peer) ELSE {p \in {At} : \E vote \in peer.cast : vote.at = p}

\* For KindsAt
KindsUnlessApart(peer, earlier, later) ==
    IF Apart(TxAt(peer, earlier), TxAt(peer, later)) THEN {} ELSE Whole!KindsAt(peer, earlier, later)

\* For DoneIn
DoneNearby(peer, number) ==
    LET keys == TxAt(peer, At).touches
        Touches(outcome) == DOMAIN outcome.found \cap keys # {} \/ outcome.repolicied \cap keys # {}
        Nearby(known) == [p \in {p \in DOMAIN known : p[1] = number /\ Touches(known[p])} |-> known[p]]
    IN Whole!DoneIn([results |-> Nearby(peer.results), outcomes |-> Nearby(peer.outcomes)], number)

\* For OpenIds
OwnIdIfOpen(peer, number) ==
    {id \in {TxAt(peer, At).id} : \E n \in DOMAIN peer.blocks : n < number /\ id \in blockIds[n]}

\* For CopiesOf
CopiesIfAny(peer, p) ==
    IF Cardinality(blockIds[p[1]]) = Len(peer.blocks[p[1]].labels) THEN {p} ELSE Whole!CopiesOf(peer, p)

\* For MayCommit, to name a transaction that is in the way.
MayCommitOrWhyNot(peer, number) ==
    IF Whole!MayCommit(peer, number) THEN TRUE
    ELSE Nobody("all that it defers waits for another peer", {p \in Ready(peer) \cup Decidable(peer) : p[1] <= number})

-----------------------------------------------------------------------------
\* One operator for each event

DeferredBy(peer) ==
    UNION {{<<n, i>> : i \in DOMAIN peer.blocks[n].txs} : n \in {n \in DOMAIN peer.blocks : n <= peer.height}}

OnDeliver ==
    /\ Deliver(Me)
    /\ LET excerpt == peers'[Me].blocks[Len(chain)]
       IN /\ Agree("labels", excerpt.labels, Event.labels)
          /\ Agree("the slots of its transactions", DOMAIN excerpt.txs, Event.slots)

OnVote ==
    LET share == ShareAt(Self, At)
        rivals == UNION {{[earlier |-> q, kind |-> kind] : kind \in KindsAt(Self, q, At)} : q \in Waiting(Self) \ {At}}
    IN /\ Require("it has neither voted on the transaction nor decided it",
                  At \notin DOMAIN Self.results /\ At \notin Voted(Self))
       /\ Nobody("the transaction waits for nobody", rivals)
       /\ \E view \in {ViewAt(Self, At)} :
            SawSettled(share, view) /\ Agree("current", Live(view.current, Footprint(share)), Event.current)
       /\ Vote(Me, At)
       /\ Agree("vote", CHOOSE vote \in peers'[Me].cast : vote.at = At, Event.vote)

OnHear == Hear([to |-> Me, vote |-> Event.vote])

\* Whatever Resend takes from a peer is among its OwnVotes.
OnAnswer == Agree("vote", {vote \in OwnVotes(Self) \cup Event.recalled : vote.at = At}, Event.vote) /\ UNCHANGED vars

OnDecide ==
    /\ Require("it has cast its own vote", At \in Voted(Self))
    /\ Nobody("it has all the votes on the transaction, and on earlier copies of its id",
              {[on |-> q, lacking |-> Lacking(Self, q)] : q \in Awaited(Self, At)})
    /\ Require("each vote names a read that the transaction has",
               \A vote \in VotesOn(Self, At) : vote.read <= Len(TxAt(Self, At).reads))
    /\ Decide(Me, At)
    /\ Agree("code", peers'[Me].results[At].code, Event.code)
    /\ Agree("updates", peers'[Me].results[At].updates, Event.updates)

StoredAsLogged ==
    /\ Agree("stored", Flushed(Self, peers'[Me].height), Event.stored)
    /\ Agree("the disk", peers'[Me].state, Event.state)

OnCommit ==
    /\ CommitPartly(Me) /\ StoredAsLogged
    /\ Agree("deferred", {p \in DeferredBy(peers'[Me]) : p[1] = peers'[Me].height}, Event.deferred)

OnCommitLate ==
    /\ Require("a deferred transaction is decided", Flushed(Self, Self.height) # {})
    /\ CommitLate(Me) /\ StoredAsLogged

\* A start is a Recover, then perhaps an Adopt and a Release, and then this.
OnStarted ==
    /\ Agree("height", Self.height, Event.height)
    /\ Agree("base", Self.base, Event.base)
    /\ Agree("contracts", Self.filter, Event.contracts)
    /\ Agree("deferred", DeferredBy(Self), Event.deferred)
    /\ UNCHANGED vars

NothingDeferred == Me \in Peers => Nobody("nothing is deferred when its filter changes", DeferredBy(Self))

OnAdopt ==
    /\ NothingDeferred = TRUE
    /\ Require("the snapshot is of the peer's own height", Me \in Peers => Self.height = transfer.number)
    /\ Adopt(Me)

OnRelease == NothingDeferred = TRUE /\ Release(Me, Event.contracts)

-----------------------------------------------------------------------------
\* Steps that no node logs

Recall == Becomes(Me, [Self EXCEPT !.state = Event.state, !.ids = Event.ids]) /\ network' = {}

\* Another peer's vote is on its way.
Send == network' = {[to |-> Me, vote |-> Event.vote]} /\ UNCHANGED <<submissionVars, peers, ledgerVars>>

\* The stand-in has copied a snapshot, whose entries come with each Recall. A peer
\* that has committed nothing counts as new.
Offer ==
    /\ transfer' = [NoTransfer EXCEPT !.donor = Others, !.contracts = Event.contracts, !.number = Event.height,
                                      !.copied = Len(Sources)]
    /\ peers' = IF Me \in Peers /\ Self.height = 0 THEN Without(peers, {Me}) ELSE peers
    /\ UNCHANGED <<submissionVars, network, ledgerVars>>

\* The peer has its own copy of each block that it still needs.
Drop ==
    LET Open(known) == Only(known, {p \in DOMAIN known : p[1] \in DOMAIN Self.blocks})
    IN /\ chain' = IF Len(chain) = Self.received /\ chain # <<>> THEN [chain EXCEPT ![Len(chain)] = Dropped]
                   ELSE AllDropped(Self.received)
       /\ peers' = [peers EXCEPT ![Me].outcomes = Open(@)]
       /\ UNCHANGED <<genesis, batch, network, ledgerVars>>

Step ==
    /\ CASE Event.action = "Offer" -> Offer
         [] Event.action = "Adopt" -> OnAdopt
         [] Event.action = "Release" -> OnRelease
         [] OTHER ->
            /\ CASE Event.action = "Recall" -> Recall
                 [] Event.action = "Vote" -> OnVote
                 [] Event.action = "Decide" -> OnDecide
                 [] Event.action = "Send" -> Send
                 [] Event.action = "Hear" -> OnHear
                 [] Event.action = "Resend" -> OnAnswer
                 [] Event.action = "Drop" -> Drop
                 [] Event.action = "Batch" -> Batch /\ UNCHANGED organisationVars
                 [] Event.action = "Cut" -> Cut /\ UNCHANGED organisationVars
                 [] Event.action = "Deliver" -> OnDeliver
                 [] Event.action = "CommitPartly" -> OnCommit
                 [] Event.action = "CommitLate" -> OnCommitLate
                 [] Event.action = "Recover" -> Recover(Me)
                 [] Event.action = "Started" -> OnStarted
            /\ UNCHANGED transfer
    /\ blockIds' = IF Event.action # "Deliver" THEN blockIds
                   ELSE Len(chain) :> IdsOf(peers'[Me], Len(chain)) @@ Only(blockIds, DOMAIN Self.blocks)

TraceInit == Init /\ transfer = NoTransfer /\ blockIds = Empty

TraceNext ==
    Follow(Step, [genesis |-> genesis, chain |-> chain, batch |-> batch, peers |-> peers, network |-> network,
                  codes |-> codes, state |-> state, ids |-> ids, transfer |-> transfer, blockIds |-> blockIds])
=============================================================================
