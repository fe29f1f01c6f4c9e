---------------------------- MODULE Organisations ---------------------------
(***************************************************************************)
(* The filters and the menus of requests that the models of sparse peers   *)
(* draw on. Here "cc" and "ee" need Org1's endorsement and "dd" needs      *)
(* Org2's, so a request can fail one contract's policy and meet another's. *)
(***************************************************************************)
EXTENDS Workloads

TwoPeers == [p1 |-> {"cc"}, p2 |-> {"dd"}]
ThreePeers == [p1 |-> {"cc"}, p2 |-> {"dd"}, p3 |-> {"ee"}]
Overlapping == [p1 |-> {"cc", "dd"}, p2 |-> {"cc"}]
Replicas == [p1 |-> {"cc"}, p2 |-> {"dd"}, p3 |-> {"cc"}]
OnePeer == [p1 |-> {}]

SparseGenesis(keys) ==
    LET Defined(policy) == [version |-> Initial, value |-> policy, policy |-> ""]
    IN Definition("dd") :> Defined("Org2") @@ Definition("ee") :> Defined("Org1") @@ GenesisWith(keys)

StartSparse == {[genesis |-> SparseGenesis({}), chain |-> <<>>]}

\* These leave out the read of the definition, which only an upgrade can make stale.
On(contract, reads, writes) == SignedBy({"Org1", "Org2"}, Call(contract, reads, writes))
Update(key) == On(key[1], <<Get(key)>>, Put(key))
Both == On("cc", <<Get(A), Get(D)>>, Put(A) @@ Put(D))

\* Read and write one contract's key, or both contracts'.
Updating == {Update(A), Update(D), Both}

\* Each way in which two contracts can meet, and can fail.
Crossing ==
    Updating \cup {On("cc", <<Range({A})>>, Put(D)), On("dd", <<Get(D)>>, Delete(A)), SignedBy({"Org1"}, Both)}

Spanning == {Both, On("dd", <<Get(D), Get(E)>>, Put(E)), On("cc", <<Range({A})>>, Put(D) @@ Put(E))}

SparseCopies ==
    {Update(A), Update(D), SignedBy({"Org2"}, Update(A)), SignedBy({"Org1"}, Both), Flawed("BAD_RWSET", Update(A))}

SparsePolicies ==
    {Setting(A, "Org2", Both), Setting(A, "Org2", SignedBy({"Org1"}, Both)), SignedBy({"Org1"}, On("cc", <<>>, Put(A))),
     Define("cc", "Org2"), Reconfigure("Org2"), SignedBy({"Org1"}, Invoke(<<>>, Put(E)))}

SparseEverything ==
    Crossing \cup Spanning \cup SparseCopies \cup SparsePolicies \cup {Update(E), Define("ee", "")}
    \cup {Flawed("BAD_CREATOR_SIGNATURE", Both), On("cc", <<Get(B)>>, Delete(A) @@ Put(B))}
=============================================================================
