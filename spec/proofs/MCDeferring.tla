----------------------------- MODULE MCDeferring ----------------------------
(***************************************************************************)
(* Deferral within bounds, seen as Deferring. TLC checks that each real    *)
(* step is one of Deferring's, or none, and that the conjuncts of the      *)
(* proof hold of what the real peers hold.                                 *)
(*                                                                         *)
(* The window fills and slides as soon as it can. It holds the peers back  *)
(* only in that a block must be in it before it is delivered.              *)
(***************************************************************************)
EXTENDS PublishedCommit, Tally

CONSTANT N

VARIABLES
    \* By stamp, each transaction with the serial peer's view and verdict, so that TLC works them out only once.
    judged,
    \* What the real state does not record: where the window stands, who has voted, and whether all was sound.
    history,
    \* Deferring's variables, by the mapping below.
    flat

Names == DOMAIN Listed
Keys == {Config, Definition("cc"), Definition("dd"), Definition("ee"), A, B, D, E}
Watched == {1, 2}

Flat == INSTANCE DeferringInvariant WITH
    Peers <- Names, queued <- history.queued, cut <- history.cut, retired <- history.retired,
    sound <- history.sound, covers <- flat.covers, holds <- flat.holds, window <- flat.window,
    origin <- flat.origin, firstUse <- flat.firstUse, received <- flat.received, height <- flat.height,
    disk <- flat.disk, dirty <- flat.dirty, ids <- flat.ids

-----------------------------------------------------------------------------
\* The mapping

Greatest(numbers) == CHOOSE i \in numbers \cup {0} : \A j \in numbers : j <= i

Judged ==
    LET AddBlock(before, number) ==
            LET AddTx(all, tx) ==
                    LET p == <<number, Len(all) - Len(before)>>
                        view == IF p[2] = 0 THEN FirstView(serial[number].state, serial[number].ids)
                                ELSE NextView(all[Len(all)].view, all[Len(all)].verdict)
                    IN Append(all, [at |-> p, tx |-> tx, view |-> view, verdict |-> Judge(tx, p, view),
                                    uses |-> [name \in Names |-> Footprint(ShareOf(FilterOf(name), tx))]])
            IN ApaFoldSeqLeft(AddTx, before, chain[number])
    IN ApaFoldSeqLeft(AddBlock, <<>>, [number \in DOMAIN chain |-> number])

StampAt(p) == Greatest({i \in DOMAIN judged : judged[i].at = p})
Known(peer) == peer.results @@ peer.outcomes

\* An absent key has no version. Its stamp is that of the last of these outcomes to delete it.
StampOf(entry, key, outcomes) ==
    IF entry # Absent THEN StampAt(entry.version)
    ELSE Greatest({StampAt(p) : p \in {p \in DOMAIN outcomes :
                      LET left == outcomes[p].updates IN key \in DOMAIN left /\ left[key].value = ""}})

StageAt(peer, p) ==
    CASE p \in DOMAIN peer.outcomes -> "stored"
      [] p \in DOMAIN peer.results -> "decided"
      [] p \in Voted(peer) -> "voted"
      [] OTHER -> IF p \in Waiting(peer) THEN "waiting" ELSE "absent"

FoundAt(peer, p) ==
    LET entries == IF p \in DOMAIN Known(peer) THEN Known(peer)[p].found ELSE Empty
        earlier == Only(Known(peer), {q \in DOMAIN Known(peer) : Precedes(q, p)})
    IN [key \in Keys |-> IF key \in DOMAIN entries THEN StampOf(entries[key], key, earlier) ELSE 0]

DiskOf(peer) == [key \in Keys |-> StampOf(Lookup(peer.state, key), key, peer.outcomes)]
DirtyOf(peer) == [key \in Keys |-> IF key \in DOMAIN peer.dirty THEN StampAt(peer.dirty[key].version) ELSE 0]
IdsAt(peer) == [id \in Watched |-> IF id \in DOMAIN peer.ids THEN peer.ids[id] ELSE 0]

Each(Of(_)) == [name \in Names |-> Of(peers[name])]

Flight(stamp) ==
    LET it == judged[stamp]
    IN [stamp |-> stamp, block |-> it.at[1], id |-> it.tx.id, names |-> ContractsOf(it.tx), uses |-> it.uses,
        writes |-> Written(it.tx), changes |-> DOMAIN it.verdict.updates, guards |-> it.verdict.repolicied,
        stage |-> Each(LAMBDA peer : StageAt(peer, it.at)), found |-> Each(LAMBDA peer : FoundAt(peer, it.at)),
        heard |-> Each(LAMBDA peer : UNION {vote.contracts : vote \in VotesOn(peer, it.at)}),
        voters |-> {name \in Names : <<name, it.at>> \in history.voters}]

Mapped ==
    [window |-> {Flight(stamp) : stamp \in (history.retired + 1)..history.queued},
     origin |-> [key \in Keys |-> Greatest({i \in 1..history.retired : key \in DOMAIN judged[i].verdict.updates})],
     firstUse |-> [id \in Watched |->
                      LeastOrZero({judged[i].at[1] : i \in {i \in 1..history.queued : judged[i].tx.id = id}})],
     covers |-> Each(LAMBDA peer : peer.filter \cup {Lifecycle}),
     holds |-> Each(LAMBDA peer : {key \in Keys : Holds(peer.filter, key[1])}),
     received |-> Each(LAMBDA peer : peer.received), height |-> Each(LAMBDA peer : peer.height),
     disk |-> Each(DiskOf), dirty |-> Each(DirtyOf), ids |-> Each(IdsAt)]

-----------------------------------------------------------------------------
\* The history. Here `sound` is what Deferring takes it to mean, of the real views and outcomes.

VotesSoundly(peer, p) ==
    RightAbout(TxAt(peer, p), Footprint(ShareAt(peer, p)), ViewAt(peer, p), judged[StampAt(p)].view)

DecidedSoundly(peer, p) ==
    LET outcome == peer.results[p]
        verdict == judged[StampAt(p)].verdict
    IN /\ outcome.code = verdict.code /\ outcome.updates = Held(peer.filter, verdict.updates)
       /\ outcome.repolicied = {key \in verdict.repolicied : Holds(peer.filter, key[1])}

Noted(step) ==
    CASE step.name = "Vote" -> [history EXCEPT !.voters = @ \cup {<<step.peer, step.at>>},
                                               !.sound = @ /\ VotesSoundly(peers[step.peer], step.at)]
      [] step.name = "Decide" -> [history EXCEPT !.sound = @ /\ DecidedSoundly(peers'[step.peer], step.at)]
      [] OTHER -> history

\* Where the window goes next, if anywhere.
Advanced ==
    LET oldest == judged[history.retired + 1].at[1]
        inBatch == Cardinality({t \in flat.window : t.block > history.cut})
    IN IF flat.window # {} /\ \A name \in Names : Decided(peers[name]) >= oldest
       THEN [history EXCEPT !.retired = @ + Len(chain[oldest]), !.voters = {voter \in @ : voter[2][1] > oldest}]
       ELSE IF history.cut = Len(chain) THEN history
       ELSE IF inBatch = Len(chain[history.cut + 1]) THEN [history EXCEPT !.cut = @ + 1]
       ELSE IF history.queued < history.retired + N THEN [history EXCEPT !.queued = @ + 1]
       ELSE history

WindowInit ==
    /\ MCInit /\ judged = Judged
    /\ history = [queued |-> 0, cut |-> 0, retired |-> 0, voters |-> {}, sound |-> TRUE]
    /\ flat = Mapped

Beside(RealNext) ==
    /\ IF Advanced # history THEN history' = Advanced /\ action' = Named("Advance") /\ UNCHANGED <<View, serial, judged>>
       ELSE /\ RealNext /\ \A name \in Names : peers'[name].received <= history.cut
            /\ history' = Noted(action') /\ judged' = IF chain' = chain THEN judged ELSE Judged'
    /\ flat' = Mapped'

WindowSpec == WindowInit /\ [][Beside(MCNext)]_<<allVars, judged, history, flat>>
WindowView == <<View, history>>

-----------------------------------------------------------------------------
RefinesDeferring == Flat!Init /\ [][Flat!Work \/ \E t \in flat'.window : Flat!Order(t)]_<<flat, history>>

\* InFlight's serial peer is that of Rules.
SameSerialViews ==
    \A t \in flat.window :
        LET view == judged[t.stamp].view
            Entry(stamp, key) == Lookup(IF stamp = 0 THEN genesis ELSE judged[stamp].verdict.updates, key)
        IN /\ \A id \in Watched : Flat!SerialUsed(t, id) = (id \in view.used)
           /\ \A key \in Keys : /\ Entry(Flat!SerialSettled(t, key), key) = Lookup(view.settled, key)
                                /\ Entry(Flat!SerialCurrent(t, key), key) = Lookup(view.current, key)
                                /\ Flat!SerialWritten(t, key) = (key \in view.written)
                                /\ Flat!SerialRepolicied(t, key) = (key \in view.repolicied)

OnePerStamp == Flat!OnePerStamp
BlocksInOrder == Flat!BlocksInOrder
ExcerptsAreWhole == Flat!ExcerptsAreWhole
ClashesKeepOrder == Flat!ClashesKeepOrder
DiskHasLastStored == Flat!DiskHasLastStored
DirtyHasLastDecided == Flat!DirtyHasLastDecided
FoundSerialEntries == Flat!FoundSerialEntries
FirstUsesAreKept == Flat!FirstUsesAreKept
IdsFollowHeight == Flat!IdsFollowHeight
HeardWasCast == Flat!HeardWasCast
StaysSound == Flat!StaysSound
AgreesWithSerial == Flat!AgreesWithSerial

\* A delete can overtake a transaction that crosses two contracts. Then the window slides, and an id is repeated.
Overtaken ==
    Sparse({B}, << <<WithId(1, Blind(Put(A) @@ Put(D))), Blind(Delete(B))>>, <<WithId(1, Blind(Put(E)))>> >>)
=============================================================================
