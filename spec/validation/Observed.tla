------------------------------ MODULE Observed ------------------------------
(***************************************************************************)
(* Small chains, each with the codes that Fabric gives such a chain.       *)
(*                                                                         *)
(* The Promise lets a peer name any reason that the chain shows, and       *)
(* overlook some. These say which reason Fabric names where there are      *)
(* several, and what it refuses although the Promise would not.            *)
(***************************************************************************)
EXTENDS MCValidation, Chains

Valid == "VALID"
Stale == "MVCC_READ_CONFLICT"
Phantom == "PHANTOM_READ_CONFLICT"
Unmet == "ENDORSEMENT_POLICY_FAILURE"
Repeated == "DUPLICATE_TXID"
Forged == "BAD_CREATOR_SIGNATURE"

Gives(expected, cases) == {[start |-> start, codes |-> expected] : start \in cases}
Now(request) == At(0, request)
Idle == Invoke(<<>>, Empty)
Guard(key, request) == Setting(key, "Org1", request)
Wrongly(request) == SignedBy({"Org2"}, request)
Copy(request) == WithId(1, Now(request))
Filler == <<Now(Idle)>>

Observations == UNION {
    \* Any envelope uses up its id for later blocks. That is checked after the signature, and before the rest.
    Gives(<< <<Forged>>, <<Repeated, Forged, Repeated, Repeated>> >>,
          Case({}, << <<Copy(Flawed(Forged, Idle))>>,
                      <<Copy(Idle), Copy(Flawed(Forged, Idle)), Copy(Flawed("BAD_RWSET", Idle)), Copy(Wrongly(Idle))>> >>)),
    \* Within a block, an id is taken by passing the policy stage, and is checked between that and the reads.
    Gives(<< <<Valid, Unmet, Stale, Unmet, Repeated, Repeated>> >>,
          Case({}, << <<Writes(Put(A)), Copy(Wrongly(Idle)), Copy(Invoke(<<Get(A)>>, Empty)), Copy(Wrongly(Idle)),
                        Copy(Idle), Copy(Invoke(<<Get(A)>>, Empty))>> >>)),
    \* A config transaction needs no endorser and no new id, and governs the blocks after it.
    Gives(<< <<Valid>>, <<Valid>>, <<Unmet, Valid>> >>,
          Case({}, << <<Copy(Idle)>>, <<Copy(Reconfigure("Org2"))>>,
                      <<Now(Call("dd", <<>>, Empty)), Now(Wrongly(Call("dd", <<>>, Empty)))>> >>)),
    \* A policy set in a block bars the key's later writers there, and not its readers or the next block.
    Gives(<< <<Valid, Unmet, Unmet, Valid>>, <<Valid>> >>,
          Case({}, << <<Now(Guard(A, Idle)), Writes(Put(A)), Now(Guard(A, Idle)), Reads(0, Get(A))>>, <<Writes(Put(A))>> >>)),
    \* It does so if its transaction met that namespace's policies, even if it failed otherwise.
    Gives(<< <<Valid, Stale, Unmet, "INVALID_CHAINCODE", Unmet>> >>,
          Case({}, << <<Writes(Put(C)), Now(Guard(A, Invoke(<<Get(C)>>, Empty))), Writes(Put(A)),
                        Now(Guard(B, Invoke(<<>>, Put(E)))), Writes(Put(B))>> >>)),
    Gives(<< <<Unmet, Forged, Valid>> >>,
          Case({}, << <<Now(Wrongly(Guard(A, Idle))), Now(Flawed(Forged, Guard(A, Idle))), Writes(Put(A))>> >>)),
    \* A deleted key's policy still judges the rest of its block, and an upgrade only later blocks.
    Gives(<< <<Valid>>, <<Valid, Unmet>>, <<Valid>> >>,
          Case({}, << <<Now(Setting(A, "Org2", Invoke(<<>>, Put(A))))>>,
                      <<Now(Wrongly(Invoke(<<>>, Delete(A)))), Writes(Put(A))>>, <<Writes(Put(A))>> >>)),
    Gives(<< <<Valid, Stale, Unmet>> >>, Case({}, << <<Now(Define("cc", "Org2")), Now(Idle), Now(Wrongly(Idle))>> >>)),
    \* The policy comes before the reads, and the first read that fails gives the code.
    Gives(<< <<Valid, Unmet, Stale, Phantom>> >>,
          Case({}, << <<Writes(Put(A) @@ Put(D)), Now(Wrongly(Invoke(<<Get(A)>>, Empty))),
                        Now(Invoke(<<Get(A), Range({A})>>, Empty)), Now(Invoke(<<Range({A}), Get(D)>>, Empty))>> >>)),
    \* A key that comes and goes fails a get in that block, but no range, and nothing in the next.
    Gives(<< <<Valid, Valid, Stale, Valid>>, <<Valid>> >>,
          Case({}, << <<Writes(Put(A)), Writes(Delete(A)), Reads(0, Get(A)), Reads(0, Range({A}))>>, <<Reads(0, Get(A))>> >>)),
    \* With `lives` of 1, what block 1 writes is seen by blocks 2 and 3, and not by block 4.
    Gives(<< <<Valid>>, <<Valid>>, <<Valid>>, <<Stale, Valid>> >>,
          CaseFrom(Redefined(WithSecrets, GenesisWith({})),
                   << <<Now(Wrongly(Invoke(<<>>, Put(Secret))))>>, Filler, <<Reads(1, Get(Secret))>>,
                      <<Reads(1, Get(Secret)), Reads(0, Get(Secret))>> >>)),
    \* Other private data stays.
    Gives(<< <<Valid>>, <<Valid>>, <<Valid>> >>,
          CaseFrom(Redefined(WithSecrets, GenesisWith({Lasting})), <<Filler, Filler, <<Reads(0, Get(Lasting))>> >>)),
    \* Nobody may write to a collection before the block after the one that defines it.
    Gives(<< <<Valid, Unmet>>, <<Valid>> >>,
          Case({}, << <<Now(Define("cc", WithSecrets)), Now(Call("cc", <<>>, Put(Lasting)))>>,
                      <<Now(Call("cc", <<>>, Put(Lasting)))>> >>))}

ObservedStarts == {observation.start : observation \in Observations}

AsFabricDoes ==
    Len(codes) = Len(chain) => [start |-> [genesis |-> genesis, chain |-> chain], codes |-> codes] \in Observations

\* How Fabric counts signatures, where an organisation has several signers or a rule names a role.
SignaturesCountAsInFabric ==
    LET Token(kind, needed, org, role) == <<[kind |-> kind, needed |-> needed, msp |-> org, role |-> role]>>
        OutOf(needed, rules) == Token("open", needed, "", "") \o rules \o Token("close", 0, "", "")
        Needs(org, role) == Token("leaf", 0, org, role)
        Signer(name, org, role) == [signer |-> name, msp |-> org, role |-> role, verifies |-> TRUE]
        any1 == Needs("Org1", "member")
        any2 == Needs("Org2", "member")
        peer == Signer("p", "Org1", "peer")
        admin == Signer("a", "Org1", "admin")
        Met(policy, signatures) == Greedy!IsMet(policy, signatures)
    IN codes = <<>> =>
        \* A signer counts once, and a bad signature does not use it up.
        /\ ~Met(OutOf(2, any1 \o any1), <<peer, peer>>)
        /\ Met(OutOf(2, any1 \o any1), <<[peer EXCEPT !.verifies = FALSE], peer, Signer("q", "Org1", "peer")>>)
        /\ ~Met(Needs("", "member"), <<Signer("x", "", "peer")>>)
        \* A rule takes the first signer that fits, even one that a later rule needs.
        /\ Met(OutOf(2, any1 \o Needs("Org1", "admin")), <<peer, admin>>)
        /\ ~Met(OutOf(2, any1 \o Needs("Org1", "admin")), <<admin, peer>>)
        \* A gate that is met keeps all that it took, and one that fails gives it back.
        /\ ~Met(OutOf(2, OutOf(1, any1 \o any2) \o any2), <<peer, Signer("r", "Org2", "peer")>>)
        /\ Met(OutOf(1, OutOf(2, any1 \o any2) \o any1), <<peer>>)
=============================================================================
