----------------------------- MODULE MCSnapshots ----------------------------
(***************************************************************************)
(* Snapshots within bounds: one peer hands "cc" to another, once, as of    *)
(* any block after the genesis, and may then release it.                   *)
(***************************************************************************)
EXTENDS Snapshots, MCDeferral, Chains

CONSTANTS
    \* @type: Str;
    Donor,
    \* A peer that is listed makes this a merge, and any other a split.
    \* @type: Str;
    Heir

Moved == {"cc"}
Adopted == Heir \in Peers /\ Moved \subseteq peers[Heir].filter

Moving(name, peer, number) == action' = [Step(name, peer, NoVersion) EXCEPT !.contracts = Moved, !.height = number]

MCScale ==
    /\ Running /\ UNCHANGED budget
    /\ \/ \E number \in DOMAIN chain : ~Adopted /\ Donate(Donor, Moved, number) /\ Moving("Donate", Donor, number)
       \/ Copy /\ action' = Named("Copy")
       \/ Adopt(Heir) /\ Did("Adopt", Heir, NoVersion)
       \/ Moved \subseteq peers[Donor].filter /\ Release(Donor, Moved) /\ Moving("Release", Donor, 0)

ScalingView == <<View, transfer>>
ScalingNext == (MCNext /\ UNCHANGED transfer) \/ MCScale
MCScalingSpec ==
    MCInit /\ transfer = NoTransfer /\ [][ScalingNext]_<<allVars, transfer>> /\ WF_<<vars, transfer>>(ScalingNext)

\* Or "cc" goes back and forth between the two, as often as the spec allows.
ShuttleNext ==
    \/ MCNext /\ UNCHANGED transfer
    \/ /\ Running /\ UNCHANGED budget
       /\ \/ \E name \in Peers, number \in DOMAIN chain : Donate(name, Moved, number) /\ Moving("Donate", name, number)
          \/ Copy /\ action' = Named("Copy")
          \/ \E name \in {Donor, Heir} \ {transfer.donor} : Adopt(name) /\ Did("Adopt", name, NoVersion)
          \/ \E name \in Peers : Moved \subseteq peers[name].filter /\ Release(name, Moved) /\ Moving("Release", name, 0)
ShuttleSpec == MCInit /\ transfer = NoTransfer /\ [][ShuttleNext]_<<allVars, transfer>>

\* Deferral's own, with the transfer left as it is.
NeverStuckScaling == Done \/ ENABLED (Work /\ UNCHANGED transfer)

\* A finished copy is the state as of its block, however far the donor has gone on meanwhile.
CopiesAreExact ==
    transfer.copied = Len(Sources) => transfer.entries = Held(transfer.contracts, SerialAsOf(transfer.number).state)

HasStored(peer, number) == \A p \in Waiting(peer) \cup DOMAIN peer.results : p[1] > number
IsSettled(peer) == HasStored(peer, peer.height)

\* A transfer runs to its end as it was agreed. A peer takes or drops contracts only with nothing deferred,
\* keeps its place and its outcomes, and drops nothing that it is donating or that no other peer would judge.
HandsOverCleanly ==
    [][LET name == action'.peer
           old == peers[name]
           new == peers'[name]
           Agreed(one) == <<one.donor, one.contracts, one.number>>
           KeepsItsPlace == /\ IsSettled(old) /\ new.height = old.height /\ new.ids = old.ids
                            /\ \A p \in DOMAIN old.outcomes : p \in DOMAIN new.outcomes /\
                                 new.outcomes[p] = [old.outcomes[p] EXCEPT !.found = Held(new.filter, @)]
       IN CASE action'.name = "Donate" ->
                    /\ transfer = NoTransfer /\ transfer'.copied = 0 /\ Agreed(transfer') = <<name, Moved, action'.height>>
                    /\ action'.height \in old.base..old.height /\ HasStored(old, action'.height)
            [] action'.name = "Copy" -> transfer.donor \in Peers /\ Agreed(transfer') = Agreed(transfer)
            [] action'.name = "Adopt" ->
                    /\ transfer.copied = Len(Sources) /\ name \in Peers' /\ Moved \subseteq new.filter
                    /\ new.base = transfer.number /\ new.height = transfer.number /\ (name \in Peers => KeepsItsPlace)
            [] action'.name = "Release" ->
                    /\ name # transfer.donor /\ new.filter = old.filter \ Moved /\ new.base = old.base /\ KeepsItsPlace
                    /\ \E other \in Peers \ {name} : Moved \subseteq peers[other].filter /\ peers[other].base <= old.height
            [] OTHER -> TRUE]_<<vars, transfer>>

\* Whatever that allows can be done.
ScalingIsPossible ==
    /\ transfer # NoTransfer /\ transfer.copied < Len(Sources) => ENABLED Copy
    /\ transfer.copied = Len(Sources) => \A name \in {Donor, Heir} :
        (name \in Peers => IsSettled(peers[name]) /\ peers[name].height = transfer.number) => ENABLED Adopt(name)
    /\ \A name \in {name \in Peers : Moved \subseteq peers[name].filter /\ IsSettled(peers[name])} :
        /\ transfer = NoTransfer => \A number \in peers[name].base..peers[name].height : ENABLED Donate(name, Moved, number)
        /\ \A other \in Peers \ {name} :
            Moved \subseteq peers[other].filter /\ peers[other].base <= peers[name].height /\ transfer.donor # name
                => ENABLED Release(name, Moved)

-----------------------------------------------------------------------------
Rewriting == {Update(A), On("cc", <<>>, Delete(A)), Setting(A, "Org2", On("cc", <<>>, Empty))}

Writing(writes) == At(0, On("cc", <<>>, writes))
Alone(blocks) == CaseFrom(SparseGenesis({}), blocks)

\* The paper's Table 6: k1, k2 and k3 are A, B and C.
Table6 == Alone(<< <<Writing(Put(A))>>, <<Writing(Put(B))>>, <<Writing(Put(C))>>, <<Writing(Delete(A) @@ Put(B))>> >>)

ValidCrossing == Alone(<< <<Writing(Put(A) @@ Put(D))>> >>)
InvalidCrossing == Alone(<< <<At(0, SignedBy({"Org1"}, Both))>> >>)
InvalidPut == Alone(<< <<At(0, SignedBy({"Org2"}, Update(A)))>> >>)
PutTwice == Alone(<< <<Writing(Put(A))>>, <<Writing(Put(A))>> >>)
GuardedThenPut == Alone(<< <<At(0, Setting(A, "Org2", Update(A)))>>, <<Writing(Put(A))>> >>)
Replayed == Alone(<< <<WithId(1, Writing(Put(A)))>>, <<WithId(1, Writing(Put(A)))>> >>)

SnapshotCases == ValidCrossing \cup InvalidCrossing \cup InvalidPut \cup PutTwice \cup GuardedThenPut \cup Replayed

\* Private data that expires between two heights that a snapshot may be of.
Expiring == CaseFrom(Redefined(WithSecrets, SparseGenesis({Secret})), << <<Writing(Put(A))>>, <<Writing(Put(Lasting))>> >>)

\* A key is replaced after each block that a snapshot may be of.
PutThrice == Alone(<< <<Writing(Put(A))>>, <<Writing(Put(A))>>, <<Writing(Put(A))>> >>)
=============================================================================
