------------------------------- MODULE Ledger -------------------------------
(***************************************************************************)
(* The values that every other module speaks of: keys, versions, state and *)
(* transactions.                                                           *)
(*                                                                         *)
(* Bytes and signatures are left out. A policy is the name of the one      *)
(* organisation that must endorse, since the protocol only asks whether a  *)
(* policy is met. A range is the set of keys between its ends. A private   *)
(* key is validated by its hash like any other key, so it needs no case.   *)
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
Ledger_aliases == TRUE

\* A contract's definition is an ordinary key, whose value is its policy.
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
\* @type: (a -> b, Set(a)) => a -> b;
Only(f, kept) == [x \in DOMAIN f \cap kept |-> f[x]]
\* @type: (a -> b, Set(a)) => a -> b;
Without(f, dropped) == [x \in DOMAIN f \ dropped |-> f[x]]

\* @type: ($position, $position) => Bool;
Precedes(p, q) == p[1] < q[1] \/ (p[1] = q[1] /\ p[2] < q[2])

\* An entry with the value "" is a tombstone: it records a delete.
\* @type: ($state, $key) => $entry;
Lookup(state, key) ==
    IF key \in DOMAIN state /\ state[key].value # "" THEN state[key] ELSE Absent

\* @type: ($state, $state) => $state;
Updated(state, updates) ==
    Without(updates @@ state, {key \in DOMAIN updates : updates[key].value = ""})

\* @type: $tx => Set($key);
Written(tx) == DOMAIN tx.writes \cup DOMAIN tx.policies

\* @type: ($tx, Str) => Set($key);
KeysRead(tx, kind) ==
    UNION {DOMAIN tx.reads[i].seen : i \in {i \in DOMAIN tx.reads : tx.reads[i].kind = kind}}

\* @type: ($read, $state) => Bool;
StillHolds(read, state) ==
    \A key \in DOMAIN read.seen : Lookup(state, key).version = read.seen[key]

\* The entries that a valid transaction leaves. A put keeps the key's policy and
\* a delete removes it. A policy alone bumps the version, unless the key is absent.
\* @type: ($tx, $position, $state) => $state;
Updates(tx, position, state) ==
    [key \in {key \in Written(tx) : key \in DOMAIN tx.writes \/ Lookup(state, key) # Absent} |->
        LET old == Lookup(state, key)
            value == IF key \in DOMAIN tx.writes THEN tx.writes[key] ELSE old.value
            policy == IF key \in DOMAIN tx.policies THEN tx.policies[key] ELSE old.policy
        IN [version |-> position, value |-> value, policy |-> IF value = "" THEN "" ELSE policy]]

\* @type: $block => Set(Int);
IdsIn(block) == {block[i].id : i \in DOMAIN block}
=============================================================================
