------------------------------ MODULE Workloads -----------------------------
(***************************************************************************)
(* A small vocabulary for writing transactions, and the menus of requests  *)
(* that the models draw on. The contract "cc" needs Org1's endorsement,    *)
(* "dd" needs the channel's choice, and "ee" starts undefined.             *)
(***************************************************************************)
EXTENDS Ledger

AllNamespaces == <<Lifecycle, "cc", "dd", "ee">>

A == <<"cc", "a">>
B == <<"cc", "b">>
C == <<"cc", "c">>
D == <<"dd", "d">>
E == <<"ee", "e">>

\* Private keys: one that expires, and one that stays.
Secret == <<"cc", "secret$$s">>
Lasting == <<"cc", "kept$$k">>

TwoOfThree == "OutOf(2, Org1, Org2, Org3)"
Org1AndAnother == "OutOf(1, OutOf(2, Org1, Org2), OutOf(2, Org1, Org3))"
WithSecrets == "Org1; secret: Org2, lives 1; kept:"

Initial == <<0, 0>>

\* A genesis state in which exactly these data keys exist.
GenesisWith(keys) ==
    LET values == Config :> "Org1" @@ Definition("cc") :> "Org1" @@ Definition("dd") :> "channel"
                  @@ [key \in keys |-> "v"]
    IN [key \in DOMAIN values |-> [version |-> Initial, value |-> values[key], policy |-> ""]]

Fresh(keys) == [genesis |-> GenesisWith(keys), chain |-> <<>>]
StartEmpty == {Fresh({})}
StartWithA == {Fresh({A})}
StartEitherWay == StartEmpty \cup StartWithA
Redefined(text, start) == [start EXCEPT ![Definition("cc")].value = text]
StartWithSecret == {[genesis |-> Redefined(WithSecrets, GenesisWith({Secret})), chain |-> <<>>]}
StartUnderGates ==
    {[genesis |-> [Redefined(gate, GenesisWith({})) EXCEPT ![Config].value = gate], chain |-> <<>>] : gate \in DOMAIN Gates}
StartAnyWay == {Fresh(keys) : keys \in SUBSET {A, B, C, D}}

-----------------------------------------------------------------------------
Got(key, version) == [kind |-> "get", seen |-> key :> version]
Saw(seen) == [kind |-> "range", seen |-> seen]
Get(key) == Got(key, NoVersion)
Range(keys) == Saw([key \in keys |-> NoVersion])
Put(key) == key :> "v"
Delete(key) == key :> ""

Call(contract, reads, writes) ==
    [id |-> 0, contract |-> contract, endorsers |-> {"Org1"}, flaw |-> "",
     reads |-> reads, writes |-> writes, policies |-> Empty]

\* An endorser reads the definition of the contract that it runs.
Invoke(reads, writes) == Call("cc", <<Get(Definition("cc"))>> \o reads, writes)
Define(contract, policy) ==
    Call(Lifecycle, <<Get(Definition(contract))>>, Definition(contract) :> policy)
Reconfigure(policy) == [Call("", <<>>, Config :> policy) EXCEPT !.endorsers = {}]

SignedBy(endorsers, tx) == [tx EXCEPT !.endorsers = endorsers]
Setting(key, policy, tx) == [tx EXCEPT !.policies = key :> policy]
Flawed(flaw, tx) == [tx EXCEPT !.flaw = flaw]

-----------------------------------------------------------------------------
ByEither(requests) == {SignedBy({org}, request) : org \in {"Org1", "Org2"}, request \in requests}

\* At most one read and one write, and at least one of the two.
Accesses(reads, writes) ==
    {Invoke(r, w) : r \in {<<>>} \cup {<<read>> : read \in reads}, w \in {Empty} \cup writes}
        \ {Invoke(<<>>, Empty)}

OneKey == Accesses({Get(A), Range({A})}, {Put(A), Delete(A)})
OneKeyGetPut == Accesses({Get(A)}, {Put(A)})
TwoKeys == Accesses({Get(A), Get(B), Range({A, B})}, {Put(A), Put(B), Delete(A), Delete(B)})
TwoKeysGetPut == Accesses({Get(A), Get(B)}, {Put(A), Put(B)})

KeyPolicies ==
    ByEither({Invoke(<<>>, Put(A)), Setting(A, "Org2", Invoke(<<>>, Empty))})
    \cup {Invoke(<<>>, Delete(A)), SignedBy({"Org2"}, Setting(A, "", Invoke(<<>>, Empty))),
          Setting(A, "Org2", Invoke(<<Get(A)>>, Put(A)))}

Definitions ==
    ByEither({Invoke(<<>>, Empty), Call("dd", <<Get(Definition("dd"))>>, Empty)})
    \cup {Define("cc", "Org2"), Define("ee", "Org2"), Reconfigure("Org2"), Invoke(<<>>, Put(E))}

Upgrades == ByEither({Invoke(<<>>, Empty)}) \cup {Define("cc", "Org1"), Define("cc", "Org2")}

Copies ==
    {Invoke(<<Get(A)>>, Put(A)), SignedBy({"Org2"}, Invoke(<<>>, Empty))}
    \cup {Flawed(flaw, Invoke(<<>>, Empty)) : flaw \in {"BAD_CREATOR_SIGNATURE", "BAD_RWSET"}}

\* Every set of endorsers, against a contract's gate, the channel's and a key's.
Coalitions ==
    {SignedBy(orgs, request) : orgs \in SUBSET {"Org1", "Org2", "Org3"},
                         request \in {Setting(A, TwoOfThree, Invoke(<<>>, Put(A))), Call("dd", <<>>, Empty)}}

Secrets ==
    ByEither({Invoke(<<Get(Secret)>>, Put(Secret)), Invoke(<<>>, Put(Lasting))})
    \cup {Invoke(<<Get(Secret)>>, Empty), SignedBy({"Org2"}, Setting(Secret, "Org1", Invoke(<<>>, Empty)))}

\* Two values, two contracts, and each change that keeps a part of the entry before it.
Overwrites ==
    {Invoke(<<Get(A)>>, A :> "w"), Invoke(<<>>, Put(A) @@ Put(D)), Invoke(<<Range({A, B})>>, Delete(B)),
     Setting(A, "Org1", Invoke(<<>>, Empty)), Setting(B, "Org1", Invoke(<<>>, Delete(B)))}

\* Requests that can fail in two ways at once, so that precedence decides the code.
Mixtures ==
    LET both == <<Get(Definition("cc")), Get(Definition("dd"))>>
    IN ByEither({Invoke(<<Get(A), Range({B, C})>>, Put(A) @@ Put(B)),
                 Call("cc", both \o <<Range({A, B, C}), Get(D)>>, Delete(B) @@ Put(D)),
                 Setting(A, "Org2", Invoke(<<Get(C)>>, Put(C) @@ Put(E))),
                 Setting(B, "Org2", Invoke(<<>>, Delete(B)))})

\* For models whose blocks are all given at the start.
NoRequests == {}

Everything == TwoKeys \cup KeyPolicies \cup Definitions \cup Copies \cup Mixtures
=============================================================================
