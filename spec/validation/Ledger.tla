------------------------------- MODULE Ledger -------------------------------
(***************************************************************************)
(* How a peer looks up and changes its state.                              *)
(***************************************************************************)
EXTENDS Values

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

\* The entries that block `number` can see: all but private data that has expired.
\* @type: ($state, Int) => $state;
Unexpired(state, number) ==
    LET expired == {key \in DOMAIN Private \cap DOMAIN state :
                        Private[key].lives > 0 /\ number > state[key].version[1] + Private[key].lives + 1}
    IN IF expired = {} THEN state ELSE Without(state, expired)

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

-----------------------------------------------------------------------------
\* Types, for the TypeOK of each module

Flaws == {"", "BAD_CREATOR_SIGNATURE", "BAD_RWSET"}
Codes == (Flaws \ {""}) \cup {"VALID", "DUPLICATE_TXID", "INVALID_CHAINCODE", "ENDORSEMENT_POLICY_FAILURE",
                              "MVCC_READ_CONFLICT", "PHANTOM_READ_CONFLICT"}

\* @type: $position => Bool;
IsPosition(p) == p[1] \in Nat /\ p[2] \in Nat

\* Entries may be tombstones, which have no policy. A state has none.
\* @type: $state => Bool;
AreEntries(entries) ==
    \A key \in DOMAIN entries : IsPosition(entries[key].version) /\ (entries[key].value = "" => entries[key].policy = "")
\* @type: $state => Bool;
IsState(state) == AreEntries(state) /\ \A key \in DOMAIN state : state[key].value # ""

\* @type: $tx => Bool;
IsTransaction(tx) ==
    /\ tx.id \in Nat /\ tx.flaw \in Flaws
    /\ \A i \in DOMAIN tx.reads :
        LET read == tx.reads[i]
        IN /\ read.kind = "range" \/ (read.kind = "get" /\ Cardinality(DOMAIN read.seen) = 1)
           /\ \A key \in DOMAIN read.seen : read.seen[key] = NoVersion \/ IsPosition(read.seen[key])
=============================================================================
