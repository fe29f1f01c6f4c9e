----------------------------- MODULE CommitCases ----------------------------
(***************************************************************************)
(* Small chains on which one wrong rule of deferred commit shows. TLC      *)
(* still tries every schedule.                                             *)
(***************************************************************************)
EXTENDS MCDeferral, Chains

Sparse(keys, blocks) == CaseFrom(SparseGenesis(keys), blocks)
Blind(writes) == At(0, On("cc", <<>>, writes))

OneCrossing == Sparse({}, << <<Blind(Put(A) @@ Put(D))>> >>)
GetThenCrossing == Sparse({}, << <<At(0, On("cc", <<Get(A)>>, Empty)), Blind(Put(A) @@ Put(D))>> >>)
CrossingThenPut == Sparse({}, << <<Blind(Put(A) @@ Put(D)), Blind(Put(A))>> >>)
CrossingThenOther == Sparse({}, << <<Blind(Put(A) @@ Put(D)), Blind(Put(B))>> >>)
UnlistedContract == Sparse({}, << <<Blind(Put(A) @@ Put(E))>> >>)
FreshGetOnReplicas == Sparse({}, << <<Blind(Put(A))>>, <<At(1, On("cc", <<Get(A)>>, Empty))>> >>)

\* The second transaction fails in both contracts, and differently.
StaleAndUnendorsed == Sparse({}, << <<Blind(Put(A)), At(0, SignedBy({"Org1"}, On("cc", <<Get(A)>>, Put(D))))>> >>)
StaleTwice == Sparse({}, << <<Blind(Put(A) @@ Put(D)), At(0, On("cc", <<Range({A}), Get(D)>>, Empty))>> >>)

\* The last transaction is deferred behind the second, and needs to know what its block has stored.
DeferredAfter(first, last) == << <<At(0, first), Blind(Put(B) @@ Put(D)), At(0, last)>> >>
DeferredAfterDelete == Sparse({}, DeferredAfter(On("cc", <<>>, Delete(A)), On("cc", <<Get(A)>>, Put(B))))
DeferredAfterGuard ==
    Sparse({A}, DeferredAfter(Setting(A, "Org2", On("cc", <<>>, Empty)), On("cc", <<>>, Put(A) @@ Put(B))))

UpgradeThenCall == Sparse({}, << <<At(0, Define("cc", "Org2"))>>, <<At(0, Invoke(<<>>, Empty))>> >>)

\* Two copies of an id name different contracts, and the first fails its policy.
CopiesApart == Sparse({}, << <<WithId(1, At(0, SignedBy({"Org2"}, Update(A)))), WithId(1, At(0, Update(D)))>> >>)

AllCases ==
    OneCrossing \cup GetThenCrossing \cup CrossingThenPut \cup CrossingThenOther \cup UnlistedContract
    \cup FreshGetOnReplicas \cup StaleAndUnendorsed \cup StaleTwice \cup DeferredAfterDelete
    \cup DeferredAfterGuard \cup UpgradeThenCall \cup CopiesApart

\* An earlier block is stored while a later one's write to the same key is dirty, and then that key is read.
OverwriteThenStaleGet == Sparse({}, << <<Blind(Put(A))>>, <<Blind(Put(A))>>, <<At(1, On("cc", <<Get(A)>>, Empty))>> >>)

\* Private data expires behind a deferred transaction that may still see it, and before one that may not.
ExpiryWhileDeferred ==
    CaseFrom(Redefined(WithSecrets, SparseGenesis({Secret})),
             << <<Blind(Put(A) @@ Put(D))>>, <<At(0, On("cc", <<Get(Secret)>>, Put(A)))>>,
                <<At(0, Setting(Secret, "Org1", On("cc", <<>>, Empty))), At(0, On("cc", <<Get(Secret)>>, Empty))>> >>)

\* One peer's long memory: policies, deletes and ids, in a block and after it.
Remembering ==
    LET Guard(policy, request) == At(0, Setting(A, policy, request))
        Org(name, writes) == At(0, SignedBy({name}, On("cc", <<>>, writes)))
    IN Sparse({}, << <<Guard("Org2", On("cc", <<>>, Put(A)))>>, <<Org("Org2", Delete(A)), Org("Org2", Put(A)), Org("Org1", Put(A))>> >>)
       \cup Sparse({A}, << <<Guard("Org1", SignedBy({"Org2"}, Update(A))), Guard("Org1", Flawed("BAD_CREATOR_SIGNATURE", Update(A))),
                             At(0, Update(A))>> >>)
       \cup Sparse({}, << <<WithId(1, At(0, Update(A))), WithId(1, At(0, Update(D)))>>, <<WithId(1, At(0, Update(A)))>> >>)
       \cup Sparse({}, << <<At(0, Reconfigure("Org2"))>>, <<At(0, Define("dd", "Org1")), At(0, Flawed("BAD_RWSET", Update(A)))>> >>)
       \cup Sparse({}, << <<Blind(Put(D)), At(0, On("cc", <<Get(A), Range({D})>>, Put(A)))>> >>)
       \cup Sparse({}, << <<Blind(Empty)>>, <<WithId(1, Blind(Empty)), WithId(1, Blind(Empty))>> >>)

MoreCases == OverwriteThenStaleGet \cup ExpiryWhileDeferred \cup Remembering

\* The paper's Tables 3 and 4. S1, S2 and S3 are "cc", "dd" and "ee".
Table3 ==
    LET k4 == <<"cc", "k4">>  k7 == <<"cc", "k7">>  k3 == <<"dd", "k3">>  k5 == <<"dd", "k5">>  k6 == <<"ee", "k6">>
    IN Sparse({k3, k4, k5, k6, k7},
              << <<At(0, Update(k7)),
                   At(0, On("dd", <<Get(k3)>>, Put(k4))),
                   At(0, On("cc", <<Get(k4), Get(k5), Get(k6)>>, Put(k4) @@ Put(k3) @@ Put(k6)))>> >>)
=============================================================================
