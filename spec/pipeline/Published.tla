------------------------------ MODULE Published -----------------------------
(***************************************************************************)
(* The SmartFabric paper's rules where they differ from Pipeline, and the  *)
(* obvious choices where it is silent. A model puts one in place of the    *)
(* right definition and leaves every other rule repaired. docs/findings.md *)
(* says which is which.                                                    *)
(***************************************************************************)
EXTENDS Cases

-----------------------------------------------------------------------------
\* Fate: a valid writer aborts its readers unjudged

\* The reads of `later`, of the given kinds, that saw a key from before `earlier` wrote it.
OlderVersions(earlier, later, kinds) ==
    LET reads == {Tx(later).reads[i] : i \in DOMAIN Tx(later).reads}
        seen == UNION {{read.seen[key] : key \in DOMAIN read.seen \cap Written(Tx(earlier))} :
                           read \in {read \in reads : read.kind \in kinds}}
    IN {version \in seen : Precedes(version, earlier)}

\* As the paper detects edges: by key alone.
FateByKey(edge) == edge.kind \in {"rw", "pr", "ep-rw"}

\* As the paper defines them: the reader saw "a previous version".
FateByVersion(edge) == FateByKey(edge) /\ OlderVersions(edge.earlier, edge.later, {"get", "range"}) # {}

\* Only where the reader is certain to be invalid.
FateWhereCertain(edge) ==
    /\ FateByKey(edge)
    /\ \/ edge.earlier[1] = edge.later[1] /\ OlderVersions(edge.earlier, edge.later, {"get"}) # {}
       \/ OlderVersions(edge.earlier, edge.later, {"get", "range"}) \ {NoVersion} # {}

IsFate(edge) == FateByKey(edge)

\* For Remove. The paper has no codes, so a victim gets that of its edge.
RemoveWithFate(p) ==
    /\ Due(p, "Remove")
    /\ LET fatal == IF VerdictOf(p).code = "VALID" THEN {e \in edges : e.earlier = p /\ IsFate(e)} ELSE {}
           gone == {p} \cup {e.later : e \in fatal}
           CodeOf(q) == IF \E e \in fatal : e.later = q /\ e.kind # "pr"
                        THEN "MVCC_READ_CONFLICT" ELSE "PHANTOM_READ_CONFLICT"
       IN /\ results' = ResultsOf(p) @@ [q \in gone |-> [code |-> CodeOf(q), updates |-> Empty]] @@ results
          /\ waiting' = waiting \ gone
          /\ edges' = {e \in edges : e.earlier \notin gone /\ e.later \notin gone}
    /\ jobs' = Without(jobs, {p})
    /\ UNCHANGED <<submissionVars, ledgerVars, cursor, bufferVars>>

-----------------------------------------------------------------------------
\* Edges, each for Kinds

AllKinds(earlier, later) == Conflicts(Tx(earlier), Tx(later), earlier[1] = later[1])

\* An rw edge only for a reader of "a previous version".
KindsByVersion(earlier, later) ==
    AllKinds(earlier, later) \ IF OlderVersions(earlier, later, {"get"}) = {} THEN {"rw"} ELSE {}

\* A pr edge only to a writer that "creates a new or deletes an existing state".
KindsByCreateOrDelete(earlier, later) ==
    LET writes == Only(Tx(earlier).writes, KeysRead(Tx(later), "range"))
        Exists(key) == Lookup(dirty @@ state, key) # Absent
    IN AllKinds(earlier, later) \
        IF \E key \in DOMAIN writes : Exists(key) = (writes[key] = "") THEN {} ELSE {"pr"}

\* No pw edge: a range holds back only the writers of keys that it returned, by wr.
KindsWithoutGaps(earlier, later) ==
    LET ranges == {i \in DOMAIN Tx(earlier).reads : Tx(earlier).reads[i].kind = "range"}
        Returned(seen) == {key \in DOMAIN seen : seen[key] # NoVersion}
        returned == UNION {Returned(Tx(earlier).reads[i].seen) : i \in ranges}
    IN (AllKinds(earlier, later) \ {"pw"}) \cup {"wr" : key \in returned \cap Written(Tx(later))}

-----------------------------------------------------------------------------
\* The dirty state

\* For Flushed: clean up every key that the committed block wrote.
FlushedByKey(number) == UNION {DOMAIN results[p].updates : p \in Positions(number)}

\* For Dirtied: a delete removes the key, and leaves no tombstone.
DirtiedWithoutTombstones(updates) == Updated(dirty, updates)

\* For After: read the store, then the dirty state.
StoreFirst == [Claim |-> "ReadStore", ReadStore |-> "ReadDirty", ReadDirty |-> "Apply", Apply |-> "Remove"]

\* For ViewOf: a get is checked by its version alone.
ViewWithoutWritten(p) == [JobView(p) EXCEPT !.written = {}]

\* For ViewOf: policies too are read from the dirty state as it stands.
ViewWithDirtyPolicies(p) == LET view == JobView(p) IN [view EXCEPT !.settled = view.current]

-----------------------------------------------------------------------------
\* Repeated ids

EarlierCopies(p) == {q \in Positions(p[1]) : Precedes(q, p) /\ Tx(q).id = Tx(p).id}

\* For PendingIds: look for an id in the stored ledger alone.
NoPendingIds(p) == {}

\* For ResultsOf: results go by id, here named by the position of its first copy.
ResultsById(p) ==
    LET verdict == VerdictOf(p)
        first == CHOOSE q \in EarlierCopies(p) \cup {p} : EarlierCopies(q) = {}
    IN first :> [code |-> verdict.code, updates |-> verdict.updates]

\* For ViewOf: the first copy takes the id, whatever its policy outcome.
ViewWhereFirstCopyWins(p) ==
    [JobView(p) EXCEPT !.admitted = {Tx(q).id : q \in EarlierCopies(p)}]

-----------------------------------------------------------------------------
\* Fabric 1.4, on which the paper builds. Before any read is checked, the last
\* upgrade of a contract in a block rejects its other upgrades and all its calls.
\* (There the upgrade must first pass the policy stage, as all do in Cases.)

Under14(block) ==
    LET Upgraded(i) == {key[2] : key \in {key \in Written(block[i]) : key[1] = Lifecycle}}
        Rejected(i) == \E j \in DOMAIN block :
                           block[i].contract \in Upgraded(j) \/ (i < j /\ Upgraded(i) \cap Upgraded(j) # {})
    IN [i \in DOMAIN block |->
            IF Rejected(i) THEN Flawed("CHAINCODE_VERSION_CONFLICT", block[i]) ELSE block[i]]

SameValidityAsFabric14 ==
    Agrees(SerialLedger(genesis, [b \in DOMAIN chain |-> Under14(chain[b])]), LAMBDA ours, old : ours = old)

\* For Heights: every endorser is still at the genesis.
GenesisOnly == {0}
=============================================================================
