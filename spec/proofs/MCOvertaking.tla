---------------------------- MODULE MCOvertaking ----------------------------
(***************************************************************************)
(* Pipeline within bounds, seen as Overtaking: each of its steps is one of *)
(* those, and each of its states meets the inductive invariant.            *)
(***************************************************************************)
EXTENDS WrongPipeline

\* Both follow from Pipeline's variables. They are kept so that TLC works each out once.
VARIABLES
    \* For each transaction of the chain, in order: its position, and itself with its serial verdict.
    judged,
    tasks

Keys == {Config, Definition("cc"), Definition("dd"), Definition("ee"), A, B, C, D, E}
Unset == [Absent EXCEPT !.policy = "unset"]

Table(entries, keys) == [key \in Keys |-> IF key \in keys THEN Lookup(entries, key) ELSE Unset]
Partial(entries) == Table(entries, DOMAIN entries)

Extracted == Cardinality({turn \in DOMAIN judged : Precedes(judged[turn].at, cursor)})

Flat == INSTANCE OvertakingInvariant WITH
    height <- Len(codes), state <- Table(state, Keys), cursor <- [turn |-> Extracted + 1, block |-> cursor[1]],
    dirty <- Partial(dirty),
    dirtiedIn <- [key \in Keys |-> IF key \in DOMAIN dirty THEN dirty[key].version[1] ELSE 0]

Flattened(tx, verdict) ==
    [id |-> tx.id, consulted |-> Consulted(tx), scanned |-> KeysRead(tx, "range"), written |-> Written(tx),
     updates |-> Partial(verdict.updates), repolicied |-> verdict.repolicied, admitted |-> verdict.admitted # {}]

JudgedSerially ==
    LET AddBlock(done, block) ==
            LET AddTx(sofar, tx) ==
                    LET p == <<Len(done.ledger.codes) + 1, Len(sofar.all) - Len(done.all)>>
                        verdict == Judge(tx, p, sofar.view)
                    IN [all |-> Append(sofar.all, [at |-> p, tx |-> Flattened(tx, verdict)]),
                        view |-> NextView(sofar.view, verdict)]
                start == [all |-> done.all, view |-> FirstView(done.ledger.state, done.ledger.ids)]
            IN [all |-> ApaFoldSeqLeft(AddTx, start, block).all, ledger |-> ValidateBlock(done.ledger, block)]
    IN ApaFoldSeqLeft(AddBlock, [all |-> <<>>, ledger |-> SerialLedger(genesis, <<>>)], chain).all

\* In a real job, a key that the store lacks is missing just like one that was not looked up.
CopyOf(job, tx) ==
    LET looked == IF job.due \in {"Apply", "Remove"} THEN Flat!Footprint(tx) \ DOMAIN job.dirty ELSE {}
    IN [dirty |-> Partial(job.dirty), stored |-> Table(job.stored, looked), before |-> Partial(job.before),
        repolicied |-> job.repolicied, admitted |-> job.admitted # {}, used |-> job.used # {}]

TaskOf(turn) ==
    LET p == judged[turn].at
        due == IF p \in DOMAIN jobs THEN jobs[p].due ELSE IF p \in waiting THEN "Claim" ELSE "Commit"
        Changed(t) == Flat!KeysOf(judged[t].tx.updates)
        first == Changed(turn) \ UNION {Changed(t) : t \in (turn - p[2])..(turn - 1)}
    IN [turn |-> turn, block |-> p[1], tx |-> judged[turn].tx, due |-> due,
        job |-> IF p \in DOMAIN jobs THEN CopyOf(jobs[p], judged[turn].tx) ELSE Flat!NoJob,
        found |-> Table(notes[p[1]].before, IF due \in {"Remove", "Commit"} THEN first ELSE {})]

Tasks == {TaskOf(turn) : turn \in {turn \in DOMAIN judged : judged[turn].at \in waiting \cup DOMAIN results}}

FlatInit == MCInit /\ judged = JudgedSerially /\ tasks = Tasks
FlatNext == MCNext /\ judged' = (IF chain' = chain THEN judged ELSE JudgedSerially') /\ tasks' = Tasks'
FlatSpec == FlatInit /\ [][FlatNext]_<<vars, action, judged, tasks>>

-----------------------------------------------------------------------------
StartsFlat == Unstarted => Flat!StartFrom(Table(genesis, Keys))

TakesFlatSteps ==
    [][Flat!Work \/ \E turn \in DOMAIN judged, last \in BOOLEAN : Flat!Extract(judged[turn].tx, last)]_peerVars

InOrder == Flat!InOrder
NoConflictOvertakes == Flat!NoConflictOvertakes
DirtyIsNewest == Flat!DirtyIsNewest
StoreIsReady == Flat!StoreIsReady
NotesHoldTheSettled == Flat!NotesHoldTheSettled
JobsKnowTheirBlock == Flat!JobsKnowTheirBlock
DirtyCopiesHold == Flat!DirtyCopiesHold
WholeCopiesHold == Flat!WholeCopiesHold
SeesSerially == Flat!SeesSerially
=============================================================================
