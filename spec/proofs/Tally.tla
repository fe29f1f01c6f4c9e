-------------------------------- MODULE Tally -------------------------------
(***************************************************************************)
(* Votes add up to Judge's verdict, for any transaction and any number of  *)
(* peers with any filters.                                                 *)
(*                                                                         *)
(* A peer whose view is right about the keys of its share casts a right    *)
(* vote: one that names only real failures, and the first of those in its  *)
(* contracts. Each check belongs to one namespace. So among right votes    *)
(* that cover a transaction, one names its first failure of all.           *)
(*                                                                         *)
(* A `copy` is a peer's own value, equal to the original. The solver must  *)
(* be told that the two give the same results.                             *)
(***************************************************************************)
EXTENDS SparsePeer, Recurrence

\* A read stays in one namespace, and so belongs to some peer whole. A transaction that parses calls and
\* writes only namespaces that exist. A config transaction writes the configuration, and does nothing else.
\* @type: $tx => Bool;
IsWellFormed(tx) ==
    /\ tx.flaw \in Flaws
    /\ \A i \in DOMAIN tx.reads :
        /\ tx.reads[i].kind \in {"get", "range"}
        /\ \A key, other \in DOMAIN tx.reads[i].seen : key[1] = other[1]
    /\ tx.flaw # "BAD_RWSET" => Checked(tx) \subseteq {Namespaces[i] : i \in DOMAIN Namespaces}
    /\ IsConfig(tx) => Len(tx.reads) = 0 /\ DOMAIN tx.writes = {Config} /\ DOMAIN tx.policies = {}

\* The keys that a peer looks up to vote.
\* @type: ($filter, $tx) => Set($key);
KeysNeeded(filter, tx) ==
    {key \in Written(tx) \cup UNION {DOMAIN tx.reads[i].seen : i \in DOMAIN tx.reads} : Holds(filter, key[1])}
    \cup {Definition(n) : n \in {n \in Checked(tx) \ {Lifecycle} : Holds(filter, n)}} \cup {Config}

\* A peer's view need be right only about those keys, and about the transaction's id.
\* @type: ($key, $view, $view) => Bool;
RightAbout(key, view, serial) ==
    /\ Lookup(view.settled, key) = Lookup(serial.settled, key)
    /\ Lookup(view.current, key) = Lookup(serial.current, key)
    /\ key \in view.written <=> key \in serial.written
    /\ key \in view.repolicied <=> key \in serial.repolicied

\* @type: ($filter, $tx, $view, $view) => Bool;
SeesAllItNeeds(filter, tx, view, serial) ==
    /\ tx.id \in view.used <=> tx.id \in serial.used
    /\ \A key \in KeysNeeded(filter, tx) : RightAbout(key, view, serial)

\* Each failure that a vote names is real. Of the contracts that it speaks for, it names every unmet policy, or
\* else a stale read that is no later than their first.
\* @type: ($vote, $tx, $view) => Bool;
IsRight(vote, tx, serial) ==
    LET IsStale(i) == ReadCode(tx.reads[i], serial) # "VALID"
    IN /\ vote.form = FormCode(tx, serial)
       /\ \A n \in DOMAIN vote.unmet :
            vote.form = "VALID" /\ n \in Checked(tx) /\ vote.unmet[n] = NamespaceCode(tx, n, serial) /\ vote.unmet[n] # "VALID"
       /\ vote.read # 0 => vote.read \in DOMAIN tx.reads /\ IsStale(vote.read)
       /\ \A n \in Checked(tx) :
            vote.form = "VALID" /\ Holds(vote.contracts, n) /\ NamespaceCode(tx, n, serial) # "VALID" => n \in DOMAIN vote.unmet
       /\ \A i \in DOMAIN tx.reads : \A key \in DOMAIN tx.reads[i].seen :
            Admit({vote}) /\ Holds(vote.contracts, key[1]) /\ IsStale(i) => vote.read \in 1..i

-----------------------------------------------------------------------------
\* Voting

\* That a set of natural numbers has a least member takes an induction.
\* @type: (Int, Set(Int)) => Bool;
LeastUpTo(most, places) ==
    places \subseteq Nat /\ (\E i \in places : i <= most) => \E i \in places : \A j \in places : i <= j

\* @type: Set(Int) => Bool;
LeastExists(places) ==
    places \subseteq Nat => \A some \in places : By(LeastUpTo(some, places), \E i \in places : \A j \in places : i <= j)

\* @type: Set(Int) => Bool;
LeastIsLeast(places) ==
    LET least == LeastOrZero(places)
    IN By(LeastExists(places),
          /\ places = {} => least = 0
          /\ places \subseteq Nat => \A i \in places : least \in places /\ least <= i)

\* Each check looks only at the keys that its own peers need.
\* @type: ($filter, $tx, $tx, Str, $view, $view) => Bool;
NamespaceIsLocal(filter, tx, copy, n, view, serial) ==
    copy = tx /\ SeesAllItNeeds(filter, tx, view, serial) /\ n \in Checked(tx) /\ Holds(filter, n) =>
        By(GatesAgree(tx.endorsers) /\ GatesAgree(copy.endorsers),
        By(/\ \A policy \in DOMAIN Gates : PassesGate(policy, tx.endorsers) = PassesGate(policy, copy.endorsers)
           /\ RightAbout(Config, view, serial) /\ DefinitionOf(n, view) = DefinitionOf(n, serial),
           NamespaceCode(copy, n, view) = NamespaceCode(tx, n, serial)))

\* @type: ($filter, $tx, $tx, Int, $view, $view) => Bool;
ReadIsLocal(filter, tx, copy, i, view, serial) ==
    copy = tx /\ SeesAllItNeeds(filter, tx, view, serial) /\ i \in DOMAIN tx.reads /\ HoldsRead(filter, tx.reads[i]) =>
        By(\A key \in DOMAIN tx.reads[i].seen : RightAbout(key, view, serial),
           ReadCode(copy.reads[i], view) = ReadCode(tx.reads[i], serial))

\* @type: ($tx, $tx) => Bool;
SameContracts(tx, copy) == copy = tx => ContractsOf(copy) = ContractsOf(tx) /\ Checked(copy) = Checked(tx)

\* @type: ($vote, $filter, $tx, $view) => Bool;
IsOwn(vote, filter, tx, serial) == IsRight(vote, tx, serial) /\ vote.contracts = Covered(filter, ContractsOf(tx))

\* So a peer that sees all it needs casts a right vote.
\* @type: ($peer, $position, $view, $filter, $tx, $view) => Bool;
VoteIsRight(peer, p, view, filter, tx, serial) ==
    LET copy == TxAt(peer, p)
        vote == VoteOn(peer.filter, copy, p, view)
    IN IsWellFormed(tx) /\ peer.filter = filter /\ copy = tx /\ SeesAllItNeeds(filter, tx, view, serial) =>
        By(/\ SameContracts(tx, copy) /\ FormCode(copy, view) = FormCode(tx, serial)
           /\ \A n \in Checked(tx) : Holds(filter, n) =>
                By(NamespaceIsLocal(filter, tx, copy, n, view, serial), NamespaceCode(copy, n, view) = NamespaceCode(tx, n, serial))
           /\ \A i \in DOMAIN tx.reads : HoldsRead(peer.filter, copy.reads[i]) =>
                By(ReadIsLocal(filter, tx, copy, i, view, serial), ReadCode(copy.reads[i], view) = ReadCode(tx.reads[i], serial)),
           vote.at = p /\ IsOwn(vote, filter, tx, serial))

-----------------------------------------------------------------------------
\* Adding up

\* Whatever a transaction reads or writes belongs to a contract that it names, or to all peers.
\* @type: $tx => Bool;
NamesWhatItTouches(tx) ==
    /\ ContractsOf(tx) # {}
    /\ IF IsConfig(tx) THEN Checked(tx) = {} ELSE \A key \in Written(tx) : key[1] \in Checked(tx)
    /\ IsWellFormed(tx) /\ (IsConfig(tx) \/ tx.flaw = "") =>
        /\ \A n \in Checked(tx) : Holds(ContractsOf(tx), n)
        /\ \A i \in DOMAIN tx.reads : HoldsRead(ContractsOf(tx), tx.reads[i])
        /\ \A key \in Written(tx) : (IF IsConfig(tx) \/ key[1] \in Shared THEN Lifecycle ELSE key[1]) \in ContractsOf(tx)

\* @type: (Set($vote), $tx, $view) => Bool;
AreEnough(votes, tx, serial) ==
    /\ \A vote \in votes : IsRight(vote, tx, serial)
    /\ ContractsOf(tx) \subseteq UNION {vote.contracts : vote \in votes}

\* So some vote speaks for each check.
\* @type: (Set($vote), $tx, $view) => Bool;
FailuresAreNamed(votes, tx, serial) ==
    IsWellFormed(tx) /\ AreEnough(votes, tx, serial) =>
        By(NamesWhatItTouches(tx),
           /\ \E vote \in votes : vote.form = FormCode(tx, serial)
           /\ \A n \in Checked(tx) : FormCode(tx, serial) = "VALID" /\ NamespaceCode(tx, n, serial) # "VALID" =>
                \E vote \in votes : n \in DOMAIN vote.unmet
           /\ \A i \in DOMAIN tx.reads : Admit(votes) /\ ReadCode(tx.reads[i], serial) # "VALID" =>
                \E vote \in votes : vote.read \in 1..i)

\* So the votes on an earlier copy of an id tell a later one what the serial view's `admitted` does.
\* @type: (Set($vote), $tx, $position, $view) => Bool;
SameAdmission(votes, tx, p, serial) ==
    IsWellFormed(tx) /\ AreEnough(votes, tx, serial) =>
        By(FailuresAreNamed(votes, tx, serial) /\ NamesWhatItTouches(tx), Judge(tx, p, serial).admitted = IF Admit(votes) THEN {tx.id} ELSE {})

\* The votes add up to the serial code.
\* @type: ($vote, Set($vote), Bool, $tx, $tx, $position, $view) => Bool;
SameCode(own, votes, repeated, tx, copy, p, serial) ==
    /\ IsWellFormed(tx) /\ AreEnough(votes, tx, serial) /\ own.form = FormCode(tx, serial)
    /\ copy = tx /\ repeated = (tx.id \in serial.admitted)
    => By(/\ FailuresAreNamed(votes, tx, serial) /\ NamesWhatItTouches(tx)
          /\ \A i \in DOMAIN tx.reads : ReadCode(tx.reads[i], serial) \in
                {"VALID", IF copy.reads[i].kind = "get" THEN "MVCC_READ_CONFLICT" ELSE "PHANTOM_READ_CONFLICT"},
       By(Admit(votes) <=> PolicyCode(tx, serial) = "VALID",
       By(/\ Admit(votes) => CodeFrom(copy, own, votes, repeated) = Judge(tx, p, serial).code
          /\ ~Admit(votes) => CodeFrom(copy, own, votes, repeated) = Judge(tx, p, serial).code,
          CodeFrom(copy, own, votes, repeated) = Judge(tx, p, serial).code)))

\* A verdict changes a key only on peers that get the transaction.
\* @type: ($filter, $tx, $position, $view) => Bool;
EffectsAreNamed(filter, tx, p, serial) ==
    LET verdict == Judge(tx, p, serial)
    IN IsWellFormed(tx) => \A key \in DOMAIN verdict.updates \cup verdict.repolicied :
        By(NamesWhatItTouches(tx), key \in Written(tx) /\ (Holds(filter, key[1]) => Covered(filter, ContractsOf(tx)) # {}))

\* @type: ($outcome, $filter, $verdict) => Bool;
IsShareOf(outcome, filter, verdict) ==
    /\ outcome.code = verdict.code
    /\ outcome.updates = Held(filter, verdict.updates)
    /\ outcome.repolicied = {key \in verdict.repolicied : Holds(filter, key[1])}

\* What a peer records is its share of the serial verdict.
\* @type: ($peer, $position, $filter, $tx, $view) => Bool;
SameEffects(peer, p, filter, tx, serial) ==
    LET outcome == OutcomeOf(peer, p)
        verdict == Judge(tx, p, serial)
        current == peer.dirty @@ peer.state
    IN /\ IsWellFormed(tx) /\ peer.filter = filter /\ TxAt(peer, p) = tx /\ p \in Voted(peer)
       /\ \A vote \in peer.cast : vote.at = p => IsOwn(vote, filter, tx, serial)
       /\ AreEnough(VotesOn(peer, p), tx, serial) /\ Repeated(peer, p) = (tx.id \in serial.admitted)
       /\ \A key \in Written(tx) : Holds(filter, key[1]) => Lookup(Unexpired(current, p[1]), key) = Lookup(serial.current, key)
       => By(/\ outcome.vote.at = p /\ IsOwn(outcome.vote, filter, tx, serial) /\ NamesWhatItTouches(tx)
             /\ SameCode(outcome.vote, VotesOn(peer, p), Repeated(peer, p), tx, TxAt(peer, p), p, serial),
          By(outcome.code = verdict.code,
             /\ outcome.vote.at = p /\ IsRight(outcome.vote, tx, serial) /\ IsShareOf(outcome, filter, verdict)
             /\ outcome.found = [key \in DOMAIN outcome.updates |-> Lookup(current, key)]))
=============================================================================
