------------------------------- MODULE Values -------------------------------
(***************************************************************************)
(* The values that every other module speaks of: keys, versions, state and *)
(* transactions. There is no rule here. This is all that the protocol and  *)
(* its Promise share.                                                      *)
(*                                                                         *)
(* Bytes and signatures are left out: an endorser is the name of its       *)
(* organisation. A range is the set of keys between its ends.              *)
(***************************************************************************)
EXTENDS Integers, Sequences, FiniteSets, TLC, Apalache

(*
  A key is <<namespace, name>>. A position is <<block, index>>, and a version
  is the position of the transaction that wrote it. Block 0 is the genesis.

  @typeAlias: key = <<Str, Str>>;
  @typeAlias: position = <<Int, Int>>;
  @typeAlias: entry = { version: $position, value: Str, policy: Str };
  @typeAlias: state = $key -> $entry;

  A read is a "get" of one key or a "range", with the version that the
  endorser saw for each key. Reads are listed in the order Fabric checks them.

  @typeAlias: read = { kind: Str, seen: $key -> $position };

  Writing the value "" deletes a key, and setting the policy "" clears it.
  The flaw of a malformed transaction is the code that Fabric gives for it.

  @typeAlias: tx = { id: Int, contract: Str, endorsers: Set(Str), flaw: Str,
      reads: Seq($read), writes: $key -> Str, policies: $key -> Str };
  @typeAlias: block = Seq($tx);
*)
Values_aliases == TRUE

\* A contract's definition is an ordinary key.
Lifecycle == "_lifecycle"
\* @type: Str => $key;
Definition(contract) == <<Lifecycle, contract>>

\* So is the channel's configuration. Its value is what the policy "channel" means.
\* @type: $key;
Config == <<"", "config">>

\* @type: $position;
NoVersion == <<-1, -1>>
Absent == [version |-> NoVersion, value |-> "", policy |-> ""]

\* @type: a -> b;
Empty == SetAsFun({})

-----------------------------------------------------------------------------
\* What texts mean. TLA+ cannot take a string apart, so those that say more than a
\* name are listed here. The Python reference parses them, and so takes any like them.

\* A policy is the one organisation that must endorse, or one of these gates. Each is
\* given twice: as the tree that a peer evaluates (see Policies), and as the sets of
\* organisations that are enough for it.
\* @type: Str -> { tree: Seq({ kind: Str, needed: Int, msp: Str, role: Str }), enough: Set(Set(Str)) };
Gates ==
    LET Open(needed) == [kind |-> "open", needed |-> needed, msp |-> "", role |-> ""]
        Org(name) == [kind |-> "leaf", needed |-> 0, msp |-> name, role |-> "member"]
        close == [kind |-> "close", needed |-> 0, msp |-> "", role |-> ""]
    IN "OutOf(2, Org1, Org2, Org3)" :>
           [tree |-> <<Open(2), Org("Org1"), Org("Org2"), Org("Org3"), close>>,
            enough |-> {{"Org1", "Org2"}, {"Org1", "Org3"}, {"Org2", "Org3"}}]
       @@ "OutOf(1, OutOf(2, Org1, Org2), OutOf(2, Org1, Org3))" :>
           [tree |-> <<Open(1), Open(2), Org("Org1"), Org("Org2"), close,
                                Open(2), Org("Org1"), Org("Org3"), close, close>>,
            enough |-> {{"Org1", "Org2"}, {"Org1", "Org3"}}]

\* The organisations that gates name.
\* @type: Seq(Str);
Signatories == <<"Org1", "Org2", "Org3">>

\* A definition is its contract's policy, or one of these, which also have collections
\* of private data. A collection with the policy "" leaves that to its contract.
\* @type: Str -> { policy: Str, collections: Str -> Str };
WithCollections ==
    "Org1; secret: Org2, lives 1; kept:" :> [policy |-> "Org1", collections |-> "secret" :> "Org2" @@ "kept" :> ""]

\* A key is public, or one of these. A peer knows a private key only by its hash, and
\* validates that like any key. If `lives` is not 0, then that many blocks and one more
\* see what was written, and then it expires. Fabric lets no upgrade change that number.
\* @type: $key -> { collection: Str, lives: Int };
Private ==
    <<"cc", "secret$$s">> :> [collection |-> "secret", lives |-> 1]
    @@ <<"cc", "kept$$k">> :> [collection |-> "kept", lives |-> 0]
=============================================================================
