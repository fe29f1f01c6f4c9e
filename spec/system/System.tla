------------------------------- MODULE System -------------------------------
(***************************************************************************)
(* All the parts together: orderers that keep OneChain's promise, sparse   *)
(* blocks from a sender who is not trusted, peers that each run the        *)
(* pipeline, and deferred commit between them. The whole keeps the         *)
(* Promise.                                                                *)
(*                                                                         *)
(* Ordering is checked against OneChain on its own, so here an orderer is  *)
(* just how much of the one chain it serves. A peer judges only what it    *)
(* has received.                                                           *)
(***************************************************************************)
EXTENDS Deferral, Tampering

CONSTANTS
    \* @type: Set(Str);
    Orderers,
    \* As in Pipeline, for each peer.
    \* @type: Int;
    Workers,
    \* @type: Int;
    Window

(*
  @typeAlias: body = $tx;
  @typeAlias: job = { due: Str, dirty: $state, stored: $state, before: $state,
      repolicied: Set($key), used: Set(Int) };
*)
System_aliases == TRUE

VARIABLES
    \* @type: Str -> Int;
    served,
    \* The last transaction that each peer has added to its graph.
    \* @type: Str -> $position;
    extracted,
    \* @type: Str -> $position -> $job;
    jobs

stageVars == <<served, extracted, jobs>>
systemVars == <<vars, stageVars>>

StageInit ==
    /\ served = [orderer \in Orderers |-> 0]
    /\ extracted = [name \in Peers |-> NoVersion] /\ jobs = [name \in Peers |-> Empty]

-----------------------------------------------------------------------------
\* Ordering and delivery

\* An orderer stores the next block of the chain.
Serve(orderer) ==
    /\ served[orderer] < Len(chain)
    /\ served' = [served EXCEPT ![orderer] = @ + 1]
    /\ UNCHANGED <<vars, extracted, jobs>>

HeaderOf(number) == LastHeader("ours", SubSeq(chain, 1, number), LabelOf)
Wanted(name) == peers[name].filter \cup {Lifecycle}
NextBlock(name) == chain[peers[name].received + 1]
IsServed(name) == {orderer \in Orderers : served[orderer] > peers[name].received} # {}

\* What an orderer sends a peer next.
Honest(name) == SparseBlockFor(HeaderOf(peers[name].received + 1), NextBlock(name), Wanted(name), LabelOf)

\* A peer gets a sparse block, and takes it if it verifies.
Fetch(name, message) ==
    /\ \E m \in {message}, parent \in {HeaderOf(peers[name].received)} :
        IF Verifies(m, parent, Wanted(name), LabelOf)
        THEN Becomes(name, Delivered(peers[name], [labels |-> m.labels, txs |-> m.bodies]))
        ELSE UNCHANGED <<submissionVars, peers, ledgerVars>>
    /\ UNCHANGED <<network, stageVars>>

-----------------------------------------------------------------------------
\* Each peer's pipeline

Graph(name) == {p \in Waiting(peers[name]) : ~Precedes(extracted[name], p)}
Queue(name) == Waiting(peers[name]) \ Graph(name)

\* The extractor adds the next matching transaction. Deferred ones count towards the window.
Extract(name, p) ==
    /\ p \in Queue(name) /\ \A q \in Queue(name) : ~Precedes(q, p)
    /\ Cardinality(Graph(name)) < Window
    /\ extracted' = [extracted EXCEPT ![name] = p]
    /\ UNCHANGED <<vars, served, jobs>>

Due(name, p, step) == p \in DOMAIN jobs[name] /\ jobs[name][p].due = step
Working(name, own) == jobs' = [jobs EXCEPT ![name] = own] /\ UNCHANGED <<served, extracted>>

\* A free worker takes a transaction that waits for nobody.
Claim(name, p) ==
    /\ p \in (Graph(name) \cap Ready(peers[name])) \ DOMAIN jobs[name]
    /\ Cardinality(DOMAIN jobs[name]) < Workers
    /\ Working(name, jobs[name] @@ p :> [due |-> "ReadDirty", dirty |-> Empty, stored |-> Empty,
                                         before |-> Empty, repolicied |-> {}, used |-> {}])
    /\ UNCHANGED vars

\* The worker copies what concerns its share from memory.
ReadDirty(name, p) ==
    LET share == ShareAt(peers[name], p)
        view == ViewAt(peers[name], p)
    IN /\ Due(name, p, "ReadDirty")
       /\ Working(name, [jobs[name] EXCEPT
            ![p].due = "ReadStore",
            ![p].dirty = Only(peers[name].dirty, Footprint(share)),
            ![p].before = Only(Before(DoneIn(peers[name], p[1])), Consulted(share) \cup Written(share)),
            ![p].repolicied = view.repolicied \cap Written(share),
            ![p].used = OpenIds(peers[name], p[1]) \cap {share.id}])
       /\ UNCHANGED vars

\* The worker looks on disk for the rest. Commits, partial or late, may have come between.
ReadStore(name, p) ==
    LET share == ShareAt(peers[name], p)
    IN /\ Due(name, p, "ReadStore")
       /\ Working(name, [jobs[name] EXCEPT
            ![p].due = "Report",
            ![p].stored = Only(peers[name].state, Footprint(share) \ DOMAIN jobs[name][p].dirty),
            ![p].used = @ \cup (StoredIds(peers[name], p[1]) \cap {share.id})])
       /\ UNCHANGED vars

\* @type: (Str, $position) => $view;
JobView(name, p) ==
    LET job == jobs[name][p]
    IN [settled |-> Unexpired(job.before @@ job.dirty @@ job.stored, p[1]),
        current |-> Unexpired(job.dirty @@ job.stored, p[1]),
        written |-> DOMAIN job.before, repolicied |-> job.repolicied, admitted |-> {}, used |-> job.used]

\* The worker votes from its own copy, and is free again.
Report(name, p) ==
    /\ Due(name, p, "Report")
    /\ Cast(name, p, JobView(name, p))
    /\ Working(name, Without(jobs[name], {p}))

\* The committer takes a block only once all of it has been in the graph.
CommitExtracted(name) ==
    (\A p \in Queue(name) : p[1] > peers[name].height + 1) /\ CommitPartly(name) /\ UNCHANGED stageVars

\* A crash also empties the graph, and stops the workers.
Stopped(name) ==
    /\ extracted' = [extracted EXCEPT ![name] = NoVersion]
    /\ jobs' = [jobs EXCEPT ![name] = Empty]
    /\ UNCHANGED served

-----------------------------------------------------------------------------
PeerWork(name) ==
    \/ \E p \in Waiting(peers[name]) :
        \/ Extract(name, p) \/ Claim(name, p) \/ ReadDirty(name, p) \/ ReadStore(name, p) \/ Report(name, p)
        \/ Decide(name, p) /\ UNCHANGED stageVars
    \/ CommitExtracted(name)
    \/ CommitLate(name) /\ UNCHANGED stageVars

OtherThanFetching ==
    \/ \E orderer \in Orderers : Serve(orderer)
    \/ (Gossip \/ Assemble) /\ UNCHANGED stageVars
    \/ \E name \in Peers : PeerWork(name)

SystemWork == OtherThanFetching \/ \E name \in Peers : IsServed(name) /\ Fetch(name, Honest(name))

Fakes(name) == Tamperings(Honest(name), NextBlock(name), Requests, SUBSET AllContracts, LabelOf)

SystemNext ==
    \/ Submit /\ UNCHANGED <<organisationVars, stageVars>>
    \/ SystemWork
    \/ \E name \in Peers : Recover(name) /\ Stopped(name)
    \/ \E message \in network : (HearTwice(message) \/ LoseVote(message)) /\ UNCHANGED stageVars
    \/ \E name \in Peers : IsServed(name) /\ \E fake \in Fakes(name) : Fetch(name, fake)

SystemSpec == Init /\ StageInit /\ [][SystemNext]_systemVars /\ WF_systemVars(SystemWork)

THEOREM SystemSpec => Serial!Spec /\ Serial!Kept!Spec

SystemTypeOK ==
    /\ TypeOK /\ \A orderer \in Orderers : served[orderer] \in 0..Len(chain)
    /\ \A name \in Peers :
        /\ \E orderer \in Orderers : peers[name].received <= served[orderer]
        /\ Cardinality(Graph(name)) <= Window /\ Voted(peers[name]) \subseteq Graph(name)
        /\ DOMAIN jobs[name] \subseteq Graph(name) \ Voted(peers[name]) /\ Cardinality(DOMAIN jobs[name]) <= Workers
        /\ \A p \in DOMAIN jobs[name] : jobs[name][p].due \in {"ReadDirty", "ReadStore", "Report"}
        /\ \A p \in DOMAIN jobs[name] : DOMAIN jobs[name][p].dirty \cap DOMAIN jobs[name][p].stored = {}
=============================================================================
