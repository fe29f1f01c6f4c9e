------------------------------ MODULE Pipeline ------------------------------
(***************************************************************************)
(* SmartFabric's pipelined validator (Thakkar and Natarajan, section 3),   *)
(* repaired so that it gives Fabric's codes under every schedule.          *)
(*                                                                         *)
(* An extractor adds transactions to a dependency graph. Workers judge     *)
(* those that wait for nobody, from any block, and leave their writes in a *)
(* dirty state. A committer stores each block once all of it is decided.   *)
(*                                                                         *)
(* There is no "fate": no transaction is ever aborted without being        *)
(* judged, since that changes codes. The module Published shows how.       *)
(* Crashes are left out: all that is volatile is rebuilt from the blocks.  *)
(***************************************************************************)
EXTENDS Submission, Dependencies

CONSTANTS
    \* @type: Int;
    Workers,
    \* The most transactions in the graph, which bounds the edges on a hot key.
    \* @type: Int;
    Window

(*
  Notes hold what the dirty state cannot say about one block:
    before      for each key that it has changed, the entry that it found
    repolicied  the keys whose own policy it has set, which bars their later writers
    admitted    the ids that have passed the policy stage in it
    ids         the ids of its extracted transactions

  A job is a worker's private copy of what one transaction needs: its keys from the
  dirty state and from the store, its part of the notes, and in `used` its id, if an
  earlier block has that. `due` is its next step.

  In f @@ g, f wins where both have a key. In an EXCEPT, @ is the old value.
  ApaFoldSeqLeft(Step, start, sequence) is Python's reduce.

  @typeAlias: edge = { later: $position, earlier: $position, kind: Str };
  @typeAlias: notes = { before: $state, repolicied: Set($key),
      admitted: Set(Int), ids: Set(Int) };
  @typeAlias: job = { due: Str, dirty: $state, stored: $state, before: $state,
      repolicied: Set($key), admitted: Set(Int), used: Set(Int) };
  @typeAlias: result = { code: Str, updates: $state };
*)
Pipeline_aliases == TRUE

VARIABLES
    \* The committed ledger, as in Validation.
    \* @type: Seq(Seq(Str));
    codes,
    \* @type: $state;
    state,
    \* @type: Set(Int);
    ids,
    \* The next transaction to extract.
    \* @type: $position;
    cursor,
    \* The graph. An edge says that the later transaction waits for the earlier.
    \* @type: Set($position);
    waiting,
    \* @type: Set($edge);
    edges,
    \* @type: $position -> $job;
    jobs,
    \* The newest valid write to each key, tombstones included, until its block is stored.
    \* @type: $state;
    dirty,
    \* @type: Int -> $notes;
    notes,
    \* @type: $position -> $result;
    results

ledgerVars == <<codes, state, ids>>
graphVars == <<cursor, waiting, edges>>
bufferVars == <<dirty, notes>>
peerVars == <<ledgerVars, graphVars, jobs, bufferVars, results>>
vars == <<submissionVars, peerVars>>

\* @type: $position => $tx;
Tx(p) == chain[p[1]][p[2] + 1]
\* @type: Int => Set($position);
Positions(number) == {<<number, i - 1>> : i \in DOMAIN chain[number]}

Init ==
    /\ SubmissionInit
    /\ codes = <<>> /\ state = genesis /\ ids = {}
    /\ cursor = <<1, 0>> /\ waiting = {} /\ edges = {}
    /\ jobs = Empty /\ dirty = Empty /\ notes = Empty /\ results = Empty

-----------------------------------------------------------------------------
\* The extractor

\* @type: ($position, $position) => Set(Str);
Kinds(earlier, later) == Conflicts(Tx(earlier), Tx(later), earlier[1] = later[1])

\* Edges go to every conflicting transaction. The latest alone would not do if a
\* transaction that still waits could be aborted, as the paper's fate would have it.
\* @type: $position => Set($edge);
EdgesFrom(p) == UNION {{[later |-> p, earlier |-> q, kind |-> kind] : kind \in Kinds(q, p)} : q \in waiting}

HasRoom == Cardinality(waiting) < Window

\* The extractor adds the next transaction to the graph, and notes its id.
Extract ==
    /\ cursor[1] <= Len(chain) /\ HasRoom
    /\ waiting' = waiting \cup {cursor}
    /\ edges' = edges \cup EdgesFrom(cursor)
    /\ notes' = LET blank == [before |-> Empty, repolicied |-> {}, admitted |-> {}, ids |-> {}]
                IN [(notes @@ cursor[1] :> blank) EXCEPT ![cursor[1]].ids = @ \cup {Tx(cursor).id}]
    /\ cursor' = IF cursor[2] + 1 < Len(chain[cursor[1]]) THEN <<cursor[1], cursor[2] + 1>>
                 ELSE <<cursor[1] + 1, 0>>
    /\ UNCHANGED <<submissionVars, ledgerVars, jobs, dirty, results>>

-----------------------------------------------------------------------------
\* The workers

\* The dirty state is read first. The other way round, a block could move from
\* it to the store between the two reads, and be missed by both.
After == [Claim |-> "ReadDirty", ReadDirty |-> "ReadStore", ReadStore |-> "Apply", Apply |-> "Remove"]

\* @type: ($position, Str) => Bool;
Due(p, step) == p \in DOMAIN jobs /\ jobs[p].due = step

\* A free worker takes a transaction that waits for nobody.
Claim(p) ==
    /\ p \in waiting \ DOMAIN jobs /\ Cardinality(DOMAIN jobs) < Workers
    /\ \A edge \in edges : edge.later # p
    /\ jobs' = jobs @@ p :> [due |-> After.Claim, dirty |-> Empty, stored |-> Empty, before |-> Empty,
                             repolicied |-> {}, admitted |-> {}, used |-> {}]
    /\ UNCHANGED <<submissionVars, ledgerVars, graphVars, bufferVars, results>>

\* The ids of earlier blocks that the store may not hold yet.
\* @type: $position => Set(Int);
PendingIds(p) == UNION {notes[b].ids : b \in {b \in DOMAIN notes : b < p[1]}}

\* The worker copies what concerns its transaction from the dirty state and notes.
ReadDirty(p) ==
    /\ Due(p, "ReadDirty")
    /\ LET tx == Tx(p)
       IN jobs' = [jobs EXCEPT ![p].due = After.ReadDirty,
                               ![p].dirty = Only(dirty, Footprint(tx)),
                               ![p].before = Only(notes[p[1]].before, Consulted(tx) \cup Written(tx)),
                               ![p].repolicied = notes[p[1]].repolicied \cap Written(tx),
                               ![p].admitted = notes[p[1]].admitted \cap {tx.id},
                               ![p].used = @ \cup (PendingIds(p) \cap {tx.id})]
    /\ UNCHANGED <<submissionVars, ledgerVars, graphVars, bufferVars, results>>

\* The worker looks in the store for the rest.
ReadStore(p) ==
    /\ Due(p, "ReadStore")
    /\ jobs' = [jobs EXCEPT ![p].due = After.ReadStore,
                            ![p].stored = Only(state, Footprint(Tx(p)) \ DOMAIN jobs[p].dirty),
                            ![p].used = @ \cup (ids \cap {Tx(p).id})]
    /\ UNCHANGED <<submissionVars, ledgerVars, graphVars, bufferVars, results>>

\* A dirty entry hides a stored one. Private data expires with no writer, and so with no
\* edge: the copy may hold some that is gone by the transaction's block.
\* @type: $position => $view;
JobView(p) ==
    LET job == jobs[p]
    IN [settled |-> Unexpired(job.before @@ job.dirty @@ job.stored, p[1]),
        current |-> Unexpired(job.dirty @@ job.stored, p[1]),
        written |-> DOMAIN job.before, repolicied |-> job.repolicied,
        admitted |-> job.admitted, used |-> job.used]

\* @type: $position => $view;
ViewOf(p) == JobView(p)

\* The worker judges from its own copy, by the same rules as a serial peer.
\* @type: $position => $verdict;
VerdictOf(p) == Judge(Tx(p), p, ViewOf(p))

\* @type: $state => $state;
Dirtied(updates) == updates @@ dirty

\* The worker publishes its writes and the outcome of its policy stage.
Apply(p) ==
    /\ Due(p, "Apply")
    /\ \E verdict \in {VerdictOf(p)} :
        /\ dirty' = Dirtied(verdict.updates)
        /\ notes' = [notes EXCEPT
              ![p[1]].before = @ @@ [key \in DOMAIN verdict.updates |-> Lookup(jobs[p].dirty @@ jobs[p].stored, key)],
              ![p[1]].repolicied = @ \cup verdict.repolicied,
              ![p[1]].admitted = @ \cup verdict.admitted]
    /\ jobs' = [jobs EXCEPT ![p].due = After.Apply]
    /\ UNCHANGED <<submissionVars, ledgerVars, graphVars, results>>

\* The results that a finished job adds, by position: ids can repeat.
\* @type: $position => $position -> $result;
ResultsOf(p) == LET verdict == VerdictOf(p) IN p :> [code |-> verdict.code, updates |-> verdict.updates]

\* The worker records the result and releases those that waited for it.
Remove(p) ==
    /\ Due(p, "Remove")
    /\ results' = ResultsOf(p) @@ results
    /\ waiting' = waiting \ {p}
    /\ edges' = {edge \in edges : edge.earlier # p}
    /\ jobs' = Without(jobs, {p})
    /\ UNCHANGED <<submissionVars, ledgerVars, cursor, bufferVars>>

-----------------------------------------------------------------------------
\* The committer

NeedsCleanUp == Len(codes) \in DOMAIN notes

\* The committer stores the next block, once all of it is decided.
Commit ==
    LET number == Len(codes) + 1
        \* @type: ({ codes: Seq(Str), state: $state }, $tx) => { codes: Seq(Str), state: $state };
        Collect(sofar, tx) ==
            LET result == results[<<number, Len(sofar.codes)>>]
            IN [codes |-> Append(sofar.codes, result.code), state |-> Updated(sofar.state, result.updates)]
    IN /\ ~NeedsCleanUp /\ number <= Len(chain) /\ Positions(number) \subseteq DOMAIN results
       /\ \E end \in {ApaFoldSeqLeft(Collect, [codes |-> <<>>, state |-> state], chain[number])} :
            codes' = Append(codes, end.codes) /\ state' = Unexpired(end.state, number + 1)
       /\ ids' = ids \cup IdsIn(chain[number])
       /\ UNCHANGED <<submissionVars, graphVars, jobs, bufferVars, results>>

\* A key that a later block has written since must stay.
\* @type: Int => Set($key);
Flushed(number) == {key \in DOMAIN dirty : dirty[key].version[1] = number}

\* The committer drops what the store now answers for.
CleanUp ==
    /\ NeedsCleanUp
    /\ dirty' = Without(dirty, Flushed(Len(codes)))
    /\ notes' = Without(notes, {Len(codes)})
    /\ results' = Without(results, Positions(Len(codes)))
    /\ UNCHANGED <<submissionVars, ledgerVars, graphVars, jobs>>

-----------------------------------------------------------------------------
Work ==
    \/ Extract \/ CleanUp \/ Commit
    \/ \E p \in waiting : Claim(p) \/ ReadDirty(p) \/ ReadStore(p) \/ Apply(p) \/ Remove(p)

Next == (Submit /\ UNCHANGED peerVars) \/ Work

Spec == Init /\ [][Next]_vars /\ WF_vars(Work)

-----------------------------------------------------------------------------
\* The pipeline is a serial peer, code for code.
Serial == INSTANCE Validation
THEOREM Spec => Serial!Spec

TypeOK ==
    LET extracted == {p \in UNION {Positions(b) : b \in DOMAIN chain} : Precedes(p, cursor)}
    IN /\ Serial!TypeOK /\ AreEntries(dirty)
       /\ cursor = <<Len(chain) + 1, 0>> \/ (cursor[1] \in DOMAIN chain /\ cursor \in Positions(cursor[1]))
       /\ waiting \subseteq extracted /\ Cardinality(waiting) <= Window
       /\ DOMAIN jobs \subseteq waiting /\ Cardinality(DOMAIN jobs) <= Workers
       /\ \A p \in DOMAIN jobs : /\ jobs[p].due \in {"ReadDirty", "ReadStore", "Apply", "Remove"}
                                 /\ AreEntries(jobs[p].dirty) /\ IsState(jobs[p].stored)
       /\ DOMAIN results \subseteq extracted \ waiting /\ \A p \in DOMAIN results : results[p].code \in Codes
       /\ DOMAIN notes = {p[1] : p \in waiting \cup DOMAIN results}

\* Edges join waiting transactions and point back in time, so there is no cycle.
EdgesPointBack ==
    \A edge \in edges : {edge.later, edge.earlier} \subseteq waiting /\ Precedes(edge.earlier, edge.later)

Idle == Len(codes) = Len(chain) /\ ~NeedsCleanUp

NothingLeftBehind ==
    Idle => /\ waiting = {} /\ edges = {}
            /\ jobs = Empty /\ dirty = Empty /\ notes = Empty /\ results = Empty

NeverStuck == Idle \/ ENABLED Work

\* Of a chain that stops growing.
EveryBlockCommits == <>[]Idle
=============================================================================
