------------------------------- MODULE Filters ------------------------------
(***************************************************************************)
(* Which contracts a transaction names, and so which sparse peers it       *)
(* concerns (Thakkar and Natarajan, section 4.1). A filter is a set of     *)
(* contracts.                                                              *)
(***************************************************************************)
EXTENDS Rules

(*
  Every peer learns a transaction's label. An excerpt is a block as one peer
  gets it: every label, and the matching transactions by their index.

  @typeAlias: filter = Set(Str);
  @typeAlias: tag = { id: Int, contracts: Set(Str) };
  @typeAlias: excerpt = { labels: Seq($tag), txs: Int -> $tx };
*)
Filters_aliases == TRUE

\* Every peer holds the configuration and the definitions.
Shared == {Config[1], Lifecycle}

\* The contract of a transaction that does not parse.
Unreadable == ""

AllContracts == {Unreadable} \cup ({Namespaces[i] : i \in DOMAIN Namespaces} \ {Lifecycle})

\* @type: ($filter, Set(Str)) => Set(Str);
Covered(filter, contracts) == contracts \cap (filter \cup {Lifecycle})
\* @type: ($filter, Str) => Bool;
Holds(filter, namespace) == namespace \in Shared \cup filter
\* @type: ($filter, $key -> a) => $key -> a;
Held(filter, table) == Only(table, {key \in DOMAIN table : Holds(filter, key[1])})
\* @type: ($filter, $read) => Bool;
HoldsRead(filter, read) == \A key \in DOMAIN read.seen : Holds(filter, key[1])

\* To change what all peers share is to name Lifecycle, which every filter covers.
\* To read it is not.
\* @type: $tx => Set(Str);
ContractsOf(tx) ==
    LET changed == {tx.contract} \cup {key[1] : key \in Written(tx)}
        read == {key[1] : key \in KeysRead(tx, "get") \cup KeysRead(tx, "range")}
    IN IF IsConfig(tx) THEN {Lifecycle}
       ELSE IF tx.flaw \notin {"", "BAD_CREATOR_SIGNATURE"} THEN {Unreadable}
       ELSE ((changed \cup read) \ Shared) \cup IF changed \cap Shared = {} THEN {} ELSE {Lifecycle}

\* @type: $tx => $tag;
LabelOf(tx) == [id |-> tx.id, contracts |-> ContractsOf(tx)]

\* @type: ($filter, $block) => $excerpt;
ExcerptOf(filter, block) ==
    LET \* @type: (Seq($tag), $tx) => Seq($tag);
        AddLabel(labels, tx) == Append(labels, LabelOf(tx))
        matching == {i \in DOMAIN block : Covered(filter, ContractsOf(block[i])) # {}}
    IN [labels |-> ApaFoldSeqLeft(AddLabel, <<>>, block),
        txs |-> [index \in {i - 1 : i \in matching} |-> block[index + 1]]]

\* The transaction without the keys that other peers hold.
\* @type: ($filter, $tx) => $tx;
ShareOf(filter, tx) ==
    LET Mine(read) == HoldsRead(filter, read)
    IN [tx EXCEPT !.reads = SelectSeq(@, Mine), !.writes = Held(filter, @), !.policies = Held(filter, @)]
=============================================================================
