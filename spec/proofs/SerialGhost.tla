---------------------------- MODULE SerialGhost -----------------------------
(***************************************************************************)
(* Pipeline with a ghost: a serial peer that judges each transaction as it *)
(* is extracted, and forgets nothing. No step of Pipeline reads it.        *)
(*                                                                         *)
(* The conjuncts here say that the ghost follows the serial rules, and     *)
(* what its views therefore hold. None speaks of the workers.              *)
(***************************************************************************)
EXTENDS Pipeline, Recurrence

(*
  @typeAlias: judged = { id: Int, consulted: Set($key), written: Set($key),
      footprint: Set($key), verdict: $verdict };
*)
SerialGhost_aliases == TRUE

VARIABLES
    \* Each extracted transaction, with its keys and its serial verdict.
    \* @type: $position -> $judged;
    judged,
    \* The serial view at each position up to the cursor, and just past the end of each block.
    \* @type: $position -> $view;
    views,
    \* For each transaction up to the cursor, the newest update of each key before it, expired or not.
    \* @type: $position -> $state;
    newest

ghostVars == <<judged, views, newest>>

\* @type: $position => $position;
Beyond(p) == <<p[1], p[2] + 1>>

\* The first view of the block after this one, from its last.
\* @type: (Int, $view) => $view;
Opening(number, last) ==
    FirstView(Unexpired(last.current, number + 1), views[<<number, 0>>].used \cup IdsIn(chain[number]))

\* @type: $position => $verdict;
GhostVerdict(p) == Judge(Tx(p), p, views[p])

GhostInit == Init /\ judged = Empty /\ views = cursor :> FirstView(genesis, {}) /\ newest = cursor :> Empty

\* The ghost moves with the cursor. It only gives values to its own variables, so it holds up no step.
GhostMoves ==
    LET tx == Tx(cursor)
        verdict == GhostVerdict(cursor)
        after == NextView(views[cursor], verdict)
        stays == cursor' = cursor
    IN /\ judged' = IF stays THEN judged ELSE
            cursor :> [id |-> tx.id, consulted |-> Consulted(tx), written |-> Written(tx),
                       footprint |-> Footprint(tx), verdict |-> verdict] @@ judged
       /\ views' = IF stays THEN views ELSE Beyond(cursor) :> after @@ cursor' :> Opening(cursor[1], after) @@ views
       /\ newest' = IF stays THEN newest ELSE cursor' :> (verdict.updates @@ newest[cursor]) @@ newest

GhostNext == Next /\ GhostMoves

-----------------------------------------------------------------------------
\* All that is assumed

\* @type: $block => Bool;
AreRegular(block) == \A i \in DOMAIN block : IsRegular(block[i])
\* @type: Seq($block) => Bool;
AreBlocks(blocks) == \A b \in DOMAIN blocks : Len(blocks[b]) > 0 /\ AreRegular(blocks[b])

\* Each read is a get or a range, and a config transaction sets no key's policy.
RegularRequests == \A request \in Requests : IsRegular(request)

\* Private data from before block 0 could have expired for a worker, but not yet for a serial peer.
RegularStarts ==
    \A start \in Starts : AreBlocks(start.chain) /\ \A key \in DOMAIN start.genesis : IsPosition(start.genesis[key].version)

-----------------------------------------------------------------------------
\* The ghost follows the serial rules

\* Simulation leaves a transaction regular, and the orderer cuts no empty block.
ChainIsRegular == AreBlocks(chain) /\ AreRegular(batch)

\* @type: $position => Bool;
InChain(p) == p[1] \in DOMAIN chain /\ 0 <= p[2] /\ p[2] < Len(chain[p[1]])

\* The ghost has judged the chain up to the cursor, and no further.
KeepsUp ==
    /\ InChain(cursor) \/ cursor = <<Len(chain) + 1, 0>>
    /\ \A p \in DOMAIN judged : InChain(p) /\ Precedes(p, cursor)
    /\ \A p \in DOMAIN newest : (InChain(p) /\ Precedes(p, cursor)) \/ p = cursor
    /\ cursor \in DOMAIN newest /\ DOMAIN newest \subseteq DOMAIN views

\* It has left no transaction out.
SkipsNothing ==
    \A b \in DOMAIN chain : \A i \in 0..(Len(chain[b]) - 1) :
        Precedes(<<b, i>>, cursor) => <<b, i>> \in DOMAIN judged /\ <<b, i>> \in DOMAIN newest

\* The chain only grows, so what was noted of a transaction stays true.
KeysAreNoted ==
    \A p \in DOMAIN judged :
        /\ judged[p].id = Tx(p).id /\ judged[p].consulted = Consulted(Tx(p))
        /\ judged[p].written = Written(Tx(p)) /\ judged[p].footprint = Footprint(Tx(p))

\* So does its verdict.
VerdictsAreSerial == \A p \in DOMAIN judged : judged[p].verdict = GhostVerdict(p)

\* Each view follows from the one before it.
ViewsFollow ==
    \A p \in DOMAIN judged : Beyond(p) \in DOMAIN views /\ views[Beyond(p)] = NextView(views[p], judged[p].verdict)
BlocksFollow == \A b \in 1..(cursor[1] - 1) : views[<<b + 1, 0>>] = Opening(b, views[<<b, Len(chain[b])>>])

-----------------------------------------------------------------------------
\* What its views hold

\* Every key there is. TLC is given those of its workload.
\* @type: Set($key);
Keys == {<<namespace, name>> : namespace \in STRING, name \in STRING}

\* What a block finds for a key among some entries, in which it may have expired.
\* @type: ($state, $key, Int) => $entry;
Seen(entries, key, number) == Lookup(Unexpired(Only(entries, {key}), number), key)

\* @type: $position => $state;
UpdatesOf(p) == judged[p].verdict.updates

\* An entry's version names the transaction that wrote it.
\* @type: ($entry, $key) => Bool;
IsUpdate(entry, key) ==
    LET writer == entry.version
    IN writer \in DOMAIN judged /\ key \in DOMAIN UpdatesOf(writer) /\ UpdatesOf(writer)[key] = entry

\* A verdict touches only its transaction's own keys and id.
VerdictsKeepToTheirKeys ==
    \A p \in DOMAIN judged :
        /\ DOMAIN UpdatesOf(p) \cup judged[p].verdict.repolicied \subseteq judged[p].written
        /\ judged[p].consulted \cup judged[p].written \subseteq judged[p].footprint
        /\ judged[p].verdict.admitted \subseteq {judged[p].id}
        /\ \A key \in DOMAIN UpdatesOf(p) : UpdatesOf(p)[key].version = p

\* The newest update of a key is an earlier one, and no other comes between.
NewestIsEarlier ==
    \A p \in DOMAIN newest : \A key \in DOMAIN newest[p] : IsUpdate(newest[p][key], key) /\ Precedes(newest[p][key].version, p)
NewestIsLast ==
    \A p \in DOMAIN newest, q \in DOMAIN judged : \A key \in DOMAIN UpdatesOf(q) :
        Precedes(q, p) => key \in DOMAIN newest[p] /\ ~Precedes(newest[p][key].version, q)

\* What has expired stays expired, so it is enough to ask at the block that looks.
ViewsShowTheNewest ==
    \A p \in DOMAIN newest, key \in Keys : Lookup(views[p].current, key) = Seen(newest[p] @@ genesis, key, p[1])

\* A key counts as written if its newest update is in the same block.
ViewsKnowTheWritten ==
    \A p \in DOMAIN newest : views[p].written = {key \in DOMAIN newest[p] : newest[p][key].version[1] = p[1]}

\* Any other is as the block found it.
ViewsKeepTheSettled ==
    \A p \in DOMAIN newest, key \in Keys :
        /\ Lookup(views[p].settled, key) = Lookup(views[<<p[1], 0>>].current, key)
        /\ key \notin views[p].written => Lookup(views[p].settled, key) = Lookup(views[p].current, key)

\* @type: $position => Set($position);
Ahead(p) == {q \in DOMAIN judged : q[1] = p[1] /\ q[2] < p[2]}

\* The rest of a view is gathered from the transactions ahead in its block, or in earlier blocks.
ViewsKnowTheirBlock ==
    \A p \in DOMAIN newest :
        /\ views[p].repolicied = UNION {judged[q].verdict.repolicied : q \in Ahead(p)}
        /\ views[p].admitted = UNION {judged[q].verdict.admitted : q \in Ahead(p)}
ViewsKnowTheIds ==
    \A p \in DOMAIN newest : views[p].used = {judged[q].id : q \in {q \in DOMAIN judged : q[1] < p[1]}}
=============================================================================
