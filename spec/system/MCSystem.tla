------------------------------ MODULE MCSystem ------------------------------
(***************************************************************************)
(* System within bounds, checked against Validation and against the        *)
(* Promise itself.                                                         *)
(*                                                                         *)
(* Of all that a sender can do, this one hides a transaction or changes an *)
(* id. Relay tries the rest.                                               *)
(***************************************************************************)
EXTENDS System, CommitCases

OneOrderer == {"o1"}
TwoOrderers == {"o1", "o2"}

\* The sender hides a transaction that matches, with a proof that is right for the others.
Omit(name, m, p) ==
    p[2] \in DOMAIN m.bodies /\ Fetch(name, Reselected(m, NextBlock(name), DOMAIN m.bodies \ {p[2]}))

\* The sender gives a transaction an id that no other has.
Mislabel(name, m, p) == Fetch(name, [m EXCEPT !.labels[p[2] + 1].id = 0])

MCFetch(name) ==
    /\ IsServed(name)
    /\ \E m \in {Honest(name)} :
        \/ Fetch(name, m) /\ Did("Fetch", name, NoVersion)
        \/ \E p \in {<<m.header.number, i - 1>> : i \in DOMAIN m.labels} :
            \/ Omit(name, m, p) /\ Did("Omit", name, p)
            \/ Mislabel(name, m, p) /\ Did("Mislabel", name, p)

MCPeerWork(name) ==
    \/ \E p \in Queue(name) : Extract(name, p) /\ Did("Extract", name, p)
    \/ \E p \in Graph(name) : Claim(name, p) /\ Did("Claim", name, p)
    \/ \E p \in DOMAIN jobs[name] :
        \/ ReadDirty(name, p) /\ Did("ReadDirty", name, p)
        \/ ReadStore(name, p) /\ Did("ReadStore", name, p)
        \/ Report(name, p) /\ Did("Report", name, p)
    \/ CommitExtracted(name) /\ Did("CommitPartly", name, NoVersion)
    \/ MCFinish(name) /\ UNCHANGED stageVars

MCServe(orderer) == Serve(orderer) /\ action' = [Named("Serve") EXCEPT !.other = orderer]

MCSystemNext ==
    \/ (MCSubmit \/ MCAssemble) /\ UNCHANGED stageVars
    \/ Running /\ \E orderer \in Orderers : MCServe(orderer) /\ UNCHANGED budget
    \/ Running /\ \E name \in Peers : (MCFetch(name) \/ MCPeerWork(name)) /\ UNCHANGED budget
    \/ Running /\ MCGossip /\ UNCHANGED stageVars
    \/ Running /\ \E name \in Peers : MCRecover(name) /\ Stopped(name)

SystemWalkNext ==
    \/ \E offer \in Requests, roll \in Die : MCEndorse(offer, RepeatIds /\ roll = 1) /\ UNCHANGED stageVars
    \/ \E chance \in BlockOdds : MCCut /\ UNCHANGED stageVars
    \/ MCAssemble /\ UNCHANGED stageVars
    \/ Running /\ \E orderer \in Orderers : MCServe(orderer) /\ UNCHANGED budget
    \/ Running /\ \E name \in Peers : MCFetch(name) /\ UNCHANGED budget
    \/ \E chance \in Die : Running /\ \E name \in Peers : MCPeerWork(name) /\ UNCHANGED budget
    \/ Running /\ MCGossip /\ UNCHANGED stageVars
    \/ Running /\ \E name \in Peers : peers[name].height > 0 /\ MCRecover(name) /\ Stopped(name)

SystemView == <<View, stageVars>>
MCSystemSpec == MCInit /\ StageInit /\ [][MCSystemNext]_<<allVars, stageVars>>
SystemWalkSpec == MCInit /\ StageInit /\ [][SystemWalkNext]_<<allVars, stageVars>>

\* For NeverStuck. Under ENABLED, TLC would take exponential time over a block's hash.
SystemNeverStuck == Done \/ (\E name \in Peers : IsServed(name)) \/ ENABLED OtherThanFetching

WorkersSeeTheSerialView ==
    \A name \in Peers : \A p \in DOMAIN jobs[name] : jobs[name][p].due = "Report" => SeesItsShare(name, p, JobView(name, p))

\* A peer takes each honest block, and passes each transaction through every stage, in turn.
StagesGoInTurn ==
    [][\A name \in Peers :
        LET Took(what) == action'.name = what /\ action'.peer = name
        IN /\ peers'[name].received > peers[name].received <=> Took("Fetch")
           /\ Took("Extract") => Graph(name)' \ Graph(name) = {action'.at} /\ Graph(name) \subseteq Graph(name)'
           /\ Took("Recover") \/ InTurn(<<"ReadDirty", "ReadStore", "Report">>, jobs[name], jobs'[name])
           /\ Took("CommitPartly") => \A p \in Queue(name) : p[1] > peers'[name].height]_<<systemVars, action>>

\* No stage waits for a later block.
StagesOverlap ==
    \A name \in Peers :
        /\ IsServed(name) <=> \E orderer \in Orderers : served[orderer] \in (peers[name].received + 1)..Len(chain)
        /\ (ENABLED CommitPartly(name)) /\ (\A p \in Queue(name) : p[1] # peers[name].height + 1) => ENABLED CommitExtracted(name)

-----------------------------------------------------------------------------
\* A transaction across both peers, then a block with a reader that missed it.
CrossingThenStaleGet == Sparse({}, << <<At(0, Both)>>, <<At(0, Update(A))>> >>)

\* An id comes again, in another block and on another peer.
CopyOnOtherPeer == Sparse({}, << <<WithId(1, At(0, Update(D)))>>, <<WithId(1, At(0, Update(A)))>> >>)

SystemCases == CrossingThenStaleGet \cup CopyOnOtherPeer

\* What a worker must copy: its block's notes, a dirty write and private data.
WorkerCases ==
    DeferredAfterGuard \cup OverwriteThenStaleGet \cup GetThenCrossing
    \cup Sparse({}, << <<WithId(1, Blind(Empty))>>, <<WithId(1, Blind(Empty))>> >>)
    \cup Sparse({}, << <<Blind(Delete(A)), At(0, On("cc", <<Get(A)>>, Empty))>> >>)
    \cup Sparse({}, << <<At(0, Define("cc", "Org3")), Blind(Put(A))>> >>)
    \cup CaseFrom(Redefined(WithSecrets, SparseGenesis({Secret})),
                  << <<Blind(Empty)>>, <<At(0, On("cc", <<Get(Secret)>>, Empty))>>, <<At(0, On("cc", <<Get(Secret)>>, Empty))>> >>)
=============================================================================
