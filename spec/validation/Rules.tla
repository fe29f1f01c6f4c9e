-------------------------------- MODULE Rules -------------------------------
(***************************************************************************)
(* How Fabric judges one transaction, and so a block and a chain. There    *)
(* are no variables here: these rules are the serial meaning of a ledger.  *)
(*                                                                         *)
(* A transaction passes two stages. The policy stage sees the state as the *)
(* previous block left it. The read stage also sees the valid transactions *)
(* before it in its own block. The first failure gives the code.           *)
(***************************************************************************)
EXTENDS Ledger

CONSTANT
    \* Every namespace, in name order.
    \* @type: Seq(Str);
    Namespaces

(*
  A view is all that the rules may ask about the ledger before a transaction:
    settled     the state at the end of the previous block
    current     that state, with this block's valid transactions so far
    written     the keys that those transactions changed
    repolicied  the keys whose policy was set in this block, by a transaction
                that met the policies of their namespace, valid or not
    admitted    the ids in this block that passed the policy stage
    used        the ids in earlier blocks, whatever their codes

  @typeAlias: view = { settled: $state, current: $state, written: Set($key),
      repolicied: Set($key), admitted: Set(Int), used: Set(Int) };

  Besides its code and updates, a verdict holds the outcome of the policy
  stage, which matters to the rest of the block even when the code is not VALID.

  @typeAlias: verdict = { code: Str, updates: $state,
      repolicied: Set($key), admitted: Set(Int) };
  @typeAlias: ledger = { codes: Seq(Seq(Str)), state: $state, ids: Set(Int) };
*)
Rules_aliases == TRUE

\* @type: (Seq(a), a => Str) => Str;
FirstFailure(checks, CodeOf(_)) ==
    LET Step(code, check) == IF code = "VALID" THEN CodeOf(check) ELSE code
    IN ApaFoldSeqLeft(Step, "VALID", checks)

-----------------------------------------------------------------------------
\* The policy stage

\* @type: $tx => Bool;
IsConfig(tx) == Config \in DOMAIN tx.writes

\* The contract invoked, and any other that is written to.
\* @type: $tx => Set(Str);
Checked(tx) ==
    IF IsConfig(tx) THEN {} ELSE {tx.contract} \cup {key[1] : key \in Written(tx)}

\* The envelope is checked before its id, and its body after.
\* @type: ($tx, $view) => Str;
FormCode(tx, view) ==
    IF tx.flaw = "BAD_CREATOR_SIGNATURE" THEN tx.flaw
    ELSE IF IsConfig(tx) THEN "VALID"
    ELSE IF tx.id \in view.used THEN "DUPLICATE_TXID"
    ELSE IF tx.flaw # "" THEN tx.flaw
    ELSE "VALID"

Greedy == INSTANCE Policies

\* @type: (Str, Set(Str)) => Bool;
PassesGate(policy, endorsers) ==
    LET \* @type: (Seq($signature), Str) => Seq($signature);
        Sign(signatures, org) == Append(signatures, [signer |-> org, msp |-> org, role |-> "peer", verifies |-> org \in endorsers])
    IN Greedy!IsMet(Gates[policy].tree, ApaFoldSeqLeft(Sign, <<>>, Signatories))

\* @type: ($tx, Str, $view) => Bool;
Meets(tx, policy, view) ==
    LET meant == IF policy = "channel" THEN Lookup(view.settled, Config).value ELSE policy
    IN IF meant \in DOMAIN Gates THEN PassesGate(meant, tx.endorsers) ELSE meant \in tx.endorsers

\* The contract that stores the definitions has none of its own, and follows the channel.
\* @type: (Str, $view) => { policy: Str, collections: Str -> Str };
DefinitionOf(namespace, view) ==
    LET text == IF namespace = Lifecycle THEN "channel" ELSE Lookup(view.settled, Definition(namespace)).value
    IN IF text \in DOMAIN WithCollections THEN WithCollections[text] ELSE [policy |-> text, collections |-> Empty]

\* A written key must meet the first that exists of its own policy, its collection's and
\* its contract's. Nobody may write to a collection that the contract does not have.
\* @type: ($tx, $key, { policy: Str, collections: Str -> Str }, $view) => Bool;
MayWrite(tx, key, definition, view) ==
    LET own == Lookup(view.settled, key).policy
        shared == IF key \in DOMAIN Private THEN definition.collections[Private[key].collection] ELSE ""
    IN /\ key \in DOMAIN Private => Private[key].collection \in DOMAIN definition.collections
       /\ key \notin view.repolicied
       /\ Meets(tx, IF own # "" THEN own ELSE IF shared # "" THEN shared ELSE definition.policy, view)

\* With no key written, the contract's policy applies.
\* @type: ($tx, Str, $view) => Str;
NamespaceCode(tx, namespace, view) ==
    LET definition == DefinitionOf(namespace, view)
        keys == {key \in Written(tx) : key[1] = namespace}
        allowed == IF keys = {} THEN Meets(tx, definition.policy, view)
                   ELSE \A key \in keys : MayWrite(tx, key, definition, view)
    IN IF definition.policy = "" THEN "INVALID_CHAINCODE" ELSE IF allowed THEN "VALID" ELSE "ENDORSEMENT_POLICY_FAILURE"

\* Fabric visits namespaces in no fixed order. We go by name.
\* @type: ($tx, $view) => Str;
PolicyCode(tx, view) ==
    LET checked == Checked(tx)
        CodeOf(namespace) ==
            IF namespace \in checked THEN NamespaceCode(tx, namespace, view) ELSE "VALID"
    IN IF FormCode(tx, view) # "VALID" THEN FormCode(tx, view) ELSE FirstFailure(Namespaces, CodeOf)

-----------------------------------------------------------------------------
\* The read stage

\* A get fails after any write in its block, even one that leaves the key absent
\* as it was read. A range compares only the keys and versions that it finds.
\* @type: ($read, $view) => Str;
ReadCode(read, view) ==
    IF read.kind = "range"
    THEN IF StillHolds(read, view.current) THEN "VALID" ELSE "PHANTOM_READ_CONFLICT"
    ELSE IF StillHolds(read, view.current) /\ DOMAIN read.seen \cap view.written = {}
         THEN "VALID" ELSE "MVCC_READ_CONFLICT"

-----------------------------------------------------------------------------
\* A transaction, a block, a chain

\* @type: ($tx, $position, $view) => $verdict;
Judge(tx, position, view) ==
    LET policyCode == PolicyCode(tx, view)
        CodeOf(read) == ReadCode(read, view)
        code == IF policyCode # "VALID" THEN policyCode
                ELSE IF tx.id \in view.admitted THEN "DUPLICATE_TXID"
                ELSE FirstFailure(tx.reads, CodeOf)
    IN [code |-> code,
        updates |-> IF code = "VALID" THEN Updates(tx, position, view.current) ELSE Empty,
        repolicied |-> {key \in DOMAIN tx.policies :
                            /\ FormCode(tx, view) = "VALID"
                            /\ NamespaceCode(tx, key[1], view) = "VALID"},
        admitted |-> IF policyCode = "VALID" THEN {tx.id} ELSE {}]

\* @type: ($state, Set(Int)) => $view;
FirstView(state, used) ==
    [settled |-> state, current |-> state, written |-> {}, repolicied |-> {}, admitted |-> {}, used |-> used]

\* @type: ($view, $verdict) => $view;
NextView(view, verdict) ==
    [view EXCEPT !.current = Updated(@, verdict.updates),
                 !.written = @ \cup DOMAIN verdict.updates,
                 !.repolicied = @ \cup verdict.repolicied,
                 !.admitted = @ \cup verdict.admitted]

\* The codes of a block's transactions, and the view after the last.
\* @type: ($ledger, $block) => { codes: Seq(Str), view: $view };
JudgeAll(ledger, block) ==
    LET \* @type: ({ codes: Seq(Str), view: $view }, $tx) => { codes: Seq(Str), view: $view };
        Step(sofar, tx) ==
            LET verdict == Judge(tx, <<Len(ledger.codes) + 1, Len(sofar.codes)>>, sofar.view)
            IN [codes |-> Append(sofar.codes, verdict.code), view |-> NextView(sofar.view, verdict)]
    IN ApaFoldSeqLeft(Step, [codes |-> <<>>, view |-> FirstView(ledger.state, ledger.ids)], block)

\* The state that a block leaves is what the next one can see.
\* @type: ($ledger, $block) => $ledger;
ValidateBlock(ledger, block) ==
    LET end == JudgeAll(ledger, block)
    IN [codes |-> Append(ledger.codes, end.codes),
        state |-> Unexpired(end.view.current, Len(ledger.codes) + 2),
        ids |-> ledger.ids \cup IdsIn(block)]

\* The ledger of any honest peer that has committed exactly these blocks.
\* @type: ($state, Seq($block)) => $ledger;
SerialLedger(genesis, blocks) ==
    ApaFoldSeqLeft(ValidateBlock, [codes |-> <<>>, state |-> genesis, ids |-> {}], blocks)
=============================================================================
