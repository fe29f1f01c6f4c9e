------------------------------- MODULE Promise ------------------------------
(***************************************************************************)
(* What a peer promises about its ledger, whatever it does inside. It uses *)
(* no operator of the protocol, so a wrong rule cannot excuse itself here. *)
(*                                                                         *)
(*   Serializable  Run one at a time in block order, the valid             *)
(*                 transactions read what they read when endorsed, and the *)
(*                 state is what they leave.                               *)
(*   Authorised    A valid transaction met every policy that applied.      *)
(*   ValidOnce     An id is valid at most once.                            *)
(*   Justified     Every refusal has a reason that the chain shows.        *)
(*   Deterministic Honest peers agree.                                     *)
(***************************************************************************)
EXTENDS Values

VARIABLES
    \* @type: $state;
    genesis,
    \* @type: Seq($block);
    blocks,
    \* @type: Seq(Seq(Str));
    codes,
    \* @type: $state;
    state,
    \* The codes of another honest peer on the same chain, at any height.
    \* @type: Seq(Seq(Str));
    otherCodes

(*
  What the chain shows before a transaction:
    start, now           what the valid transactions have left: before its block, and before itself
    changed, contested   the keys that its block has validly changed, and tried to give a policy
    taken, spent         the ids that count as used, and those that have been valid

  @typeAlias: past = { start: $state, now: $state, changed: Set($key), contested: Set($key),
      taken: Set(Int), spent: Set(Int) };
*)
Promise_aliases == TRUE

\* @type: ($state, $key) => $entry;
Find(entries, key) == IF key \in DOMAIN entries THEN entries[key] ELSE Absent
\* @type: $tx => Set($key);
Changes(tx) == DOMAIN tx.writes \cup DOMAIN tx.policies
\* @type: $tx => Bool;
Reconfigures(tx) == Config \in DOMAIN tx.writes

\* Running a transaction checks nothing. Each entry names the transaction that left it.
\* @type: ($tx, $position, $state) => $state;
Run(tx, at, entries) ==
    LET Value(key) == IF key \in DOMAIN tx.writes THEN tx.writes[key] ELSE Find(entries, key).value
        Policy(key) == IF key \in DOMAIN tx.policies THEN tx.policies[key] ELSE Find(entries, key).policy
    IN [key \in {key \in DOMAIN entries \cup Changes(tx) : Value(key) # ""} |->
            IF key \in Changes(tx) THEN [version |-> at, value |-> Value(key), policy |-> Policy(key)] ELSE entries[key]]

\* @type: ($past, $tx, $position, Str) => $past;
After(past, tx, at, code) ==
    LET tried == [past EXCEPT !.contested = @ \cup DOMAIN tx.policies]
    IN IF code = "VALID"
       THEN [tried EXCEPT !.now = Run(tx, at, @), !.changed = @ \cup Changes(tx),
                          !.taken = @ \cup {tx.id}, !.spent = @ \cup {tx.id}]
       ELSE IF code \in {"MVCC_READ_CONFLICT", "PHANTOM_READ_CONFLICT"} THEN [tried EXCEPT !.taken = @ \cup {tx.id}]
       ELSE tried

\* Private data is the one thing that goes with no writer, at the end of its last block.
\* @type: ($state, Int) => $state;
Surviving(entries, number) ==
    LET Lasts(key) == key \in DOMAIN Private /\ Private[key].lives > 0 => number - entries[key].version[1] <= Private[key].lives
    IN [key \in {key \in DOMAIN entries : Lasts(key)} |-> entries[key]]

-----------------------------------------------------------------------------
\* The keys that a read would now find as another transaction left them, and so perhaps with another
\* value. A key that was read as absent, and has come and gone since, is not among them.
\* @type: ($read, $past) => Set($key);
Moved(read, past) == {key \in DOMAIN read.seen : Find(past.now, key).version # read.seen[key]}

\* @type: $tx => Set(Str);
Answerable(tx) == IF Reconfigures(tx) THEN {} ELSE {tx.contract} \cup {key[1] : key \in Changes(tx)}
\* @type: (Str, $past) => Str;
Terms(contract, past) == IF contract = Lifecycle THEN "channel" ELSE Find(past.start, Definition(contract)).value

\* A change needs the first that exists of its key's policy, its collection's and its contract's,
\* as they stood before the block. A contract that is called and not changed needs its own.
\* @type: ($tx, Str, $past) => Bool;
Approves(tx, contract, past) ==
    LET text == Terms(contract, past)
        terms == IF text \in DOMAIN WithCollections THEN WithCollections[text] ELSE [policy |-> text, collections |-> Empty]
        keys == {key \in Changes(tx) : key[1] = contract}
        Signed(named) == LET policy == IF named = "channel" THEN Find(past.start, Config).value ELSE named
                         IN IF policy \notin DOMAIN Gates THEN policy \in tx.endorsers
                            ELSE \E enough \in Gates[policy].enough : enough \subseteq tx.endorsers
        Unknown(key) == key \in DOMAIN Private /\ Private[key].collection \notin DOMAIN terms.collections
        Collective(key) == IF key \in DOMAIN Private THEN terms.collections[Private[key].collection] ELSE ""
        Or(first, second) == IF first # "" THEN first ELSE second
    IN /\ text # "" /\ (keys = {} => Signed(terms.policy))
       /\ \A key \in keys : ~Unknown(key) /\ Signed(Or(Find(past.start, key).policy, Or(Collective(key), terms.policy)))

\* The claims about one transaction and its code.

\* @type: ($tx, Str, $past) => Bool;
ReadsHold(tx, code, past) == code = "VALID" => \A i \in DOMAIN tx.reads : Moved(tx.reads[i], past) = {}

\* @type: ($tx, Str, $past) => Bool;
MetItsPolicies(tx, code, past) ==
    code = "VALID" => /\ tx.flaw # "BAD_CREATOR_SIGNATURE" /\ (tx.flaw = "" \/ Reconfigures(tx))
                      /\ \A contract \in Answerable(tx) : Approves(tx, contract, past)

\* @type: ($tx, Str, $past) => Bool;
IsFirstValid(tx, code, past) == code = "VALID" /\ ~Reconfigures(tx) => tx.id \notin past.spent

\* @type: ($tx, Str, $past) => Bool;
HasReason(tx, code, past) ==
    LET reads == {tx.reads[i] : i \in DOMAIN tx.reads}
    IN \/ code = "VALID" \/ (code = tx.flaw /\ code # "")
       \/ code = "DUPLICATE_TXID" /\ tx.id \in past.taken
       \/ code = "INVALID_CHAINCODE" /\ \E contract \in Answerable(tx) : Terms(contract, past) = ""
       \/ code = "ENDORSEMENT_POLICY_FAILURE" /\ \/ Changes(tx) \cap past.contested # {}
                                                 \/ \E contract \in Answerable(tx) : ~Approves(tx, contract, past)
       \/ code = "MVCC_READ_CONFLICT" /\ \E read \in reads :
              read.kind # "range" /\ Moved(read, past) \cup (DOMAIN read.seen \cap past.changed) # {}
       \/ code = "PHANTOM_READ_CONFLICT" /\ \E read \in reads : read.kind = "range" /\ Moved(read, past) # {}

-----------------------------------------------------------------------------
\* A ledger starts from the genesis, and changes only by gaining a block, with a code for each transaction.
Grows ==
    /\ genesis' = genesis /\ (blocks = <<>> => state = genesis)
    /\ Len(blocks') = Len(blocks) + 1 /\ SubSeq(blocks', 1, Len(blocks)) = blocks
    /\ Len(codes') = Len(codes) + 1 /\ SubSeq(codes', 1, Len(codes)) = codes
    /\ Len(codes'[Len(codes')]) = Len(blocks'[Len(blocks')])

\* @type: (Str => Bool) => Set(Int);
IdsWhere(Counts(_)) == UNION {{blocks[b][i].id : i \in {i \in DOMAIN codes[b] : Counts(codes[b][i])}} : b \in DOMAIN codes}

\* What the chain shows before the new block.
\* @type: $past;
Shown == [start |-> state, now |-> state, changed |-> {}, contested |-> {},
          taken |-> IdsWhere(LAMBDA code : TRUE), spent |-> IdsWhere(LAMBDA code : code = "VALID")]

\* Goes along a block and its codes: whether a claim holds of each transaction, and what the block leaves.
\* @type: (($tx, Str, $past) => Bool, $past, Int, $block, Seq(Str)) => { index: Int, kept: Bool, past: $past };
Along(Demand(_, _, _), past, number, block, given) ==
    LET \* @type: ({ index: Int, kept: Bool, past: $past }, $tx) => { index: Int, kept: Bool, past: $past };
        Step(sofar, tx) ==
            LET code == given[sofar.index + 1]
            IN [index |-> sofar.index + 1, kept |-> sofar.kept /\ Demand(tx, code, sofar.past),
                past |-> After(sofar.past, tx, <<number, sofar.index>>, code)]
    IN ApaFoldSeqLeft(Step, [index |-> 0, kept |-> TRUE, past |-> past], block)

\* @type: (($tx, Str, $past) => Bool) => { index: Int, kept: Bool, past: $past };
Through(Demand(_, _, _)) == LET number == Len(codes') IN Along(Demand, Shown, number, blocks'[number], codes'[number])

\* Each of these holds of every step that changes the ledger.
Serializable == Grows /\ \E end \in {Through(ReadsHold)} : end.kept /\ state' = Surviving(end.past.now, Len(codes'))
Authorised == Through(MetItsPolicies).kept
ValidOnce == Through(IsFirstValid).kept
Justified == Through(HasReason).kept
Deterministic == \E theirs \in {otherCodes} : \A b \in DOMAIN codes' \cap DOMAIN theirs : codes'[b] = theirs[b]

Next == Serializable /\ Authorised /\ ValidOnce /\ Justified /\ Deterministic
vars == <<genesis, blocks, codes, state>>

Spec == [][Next]_vars
=============================================================================
