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

\* Deferral's own, with the transfer left as it is.
NeverStuckScaling == Done \/ ENABLED (Work /\ UNCHANGED transfer)

-----------------------------------------------------------------------------
Rewriting == {Update(A), On("cc", <<>>, Delete(A)), Setting(A, "Org2", On("cc", <<>>, Empty))}

Writing(writes) == At(0, On("cc", <<>>, writes))
Alone(blocks) == CaseFrom(SparseGenesis({}), blocks)

\* The paper's Table 6: k1, k2 and k3 are A, B and C.
Table6 == Alone(<< <<Writing(Put(A))>>, <<Writing(Put(B))>>, <<Writing(Put(C))>>, <<Writing(Delete(A) @@ Put(B))>> >>)

ValidCrossing == Alone(<< <<Writing(Put(A) @@ Put(D))>> >>)
InvalidCrossing == Alone(<< <<At(0, By({"Org1"}, Both))>> >>)
InvalidPut == Alone(<< <<At(0, By({"Org2"}, Update(A)))>> >>)
PutTwice == Alone(<< <<Writing(Put(A))>>, <<Writing(Put(A))>> >>)
GuardedThenPut == Alone(<< <<At(0, Setting(A, "Org2", Update(A)))>>, <<Writing(Put(A))>> >>)
Replayed == Alone(<< <<WithId(1, Writing(Put(A)))>>, <<WithId(1, Writing(Put(A)))>> >>)

SnapshotCases == ValidCrossing \cup InvalidCrossing \cup InvalidPut \cup PutTwice \cup GuardedThenPut \cup Replayed

\* Private data that expires between two heights that a snapshot may be of.
Expiring == CaseFrom(Redefined(WithSecrets, SparseGenesis({Secret})), << <<Writing(Put(A))>>, <<Writing(Put(Lasting))>> >>)
=============================================================================
