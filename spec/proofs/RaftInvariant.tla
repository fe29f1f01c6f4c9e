---------------------------- MODULE RaftInvariant ---------------------------
(***************************************************************************)
(* Why a term has one leader and logs match, while the consenters stay the *)
(* same. These conjuncts survive every step of Ordering together:          *)
(* ProveOrdering shows it of those on elections, and ProveLogs of those on *)
(* logs.                                                                   *)
(*                                                                         *)
(* No history is needed. The nodes that might yet back a candidate in a    *)
(* term only get fewer, so a term that is decided stays decided. And only  *)
(* a term's leader makes entries of that term; all other steps copy or     *)
(* drop them.                                                              *)
(***************************************************************************)
EXTENDS Ordering

\* Apalache checks an equation in one piece, which is quicker than one query for each part.
\* @type: Bool => Bool;
Whole(formula) == formula = TRUE

\* Only nodes send, and a message carries what its kind needs.
WellFormed == Whole(
    /\ \A n \in Nodes :
        LET node == nodes[n]
        IN node.leader \in Nodes \cup {""} /\ node.votes \subseteq Nodes /\ DOMAIN node.progress \subseteq Nodes
    /\ \A m \in network :
        /\ m.sender \in Nodes /\ m.receiver \in Nodes
        /\ m.kind = "Snapshot" => m.snapshot # {}
        /\ m.kind = "Forward" => m.envelope # {})

\* @type: Seq($logEntry) => Bool;
NoConfigIn(entries) == \A i \in DOMAIN entries : MembersIn(entries[i].block) = {}

\* No client submits a config, so none is anywhere, and every snapshot names all nodes.
FixedConsenters == Whole(
    /\ \A n \in Nodes :
        LET node == nodes[n]
        IN /\ node.snapshot.members = Nodes /\ NoConfigIn(node.log)
           /\ \A i \in DOMAIN node.pending : node.pending[i].members = {}
    /\ \A m \in network :
        /\ NoConfigIn(m.entries)
        /\ \A snapshot \in m.snapshot : snapshot.members = Nodes
        /\ \A envelope \in m.envelope : envelope.members = {})

\* A node compacts only what it has stored, stores only what has committed, and cuts its log only above that.
IndexesInOrder == Whole(
    \A n \in Nodes :
        LET node == nodes[n]
        IN node.snapshot.index <= node.applied /\ node.applied <= node.commit /\ node.commit <= LastIndex(node))

-----------------------------------------------------------------------------
\* Elections

\* What elections see of each node. As a set, since each look-up in `nodes` costs Apalache a copy of a node.
\* @typeAlias: elector = { name: Str, term: Int, vote: Str, role: Str, votes: Set(Str), last: Int };
\* @type: Set($elector);
Electors ==
    {LET node == nodes[n]
     IN [name |-> n, term |-> node.term, vote |-> node.vote, role |-> node.role, votes |-> node.votes,
         last |-> LastIndex(node)] : n \in Nodes}

\* @type: ($elector, Int) => Bool;
Stands(n, term) == n.role = "candidate" /\ n.term = term
\* @type: ($message, $elector, $elector) => Bool;
IsVote(m, voter, n) == m.kind = "Voted" /\ m.sender = voter.name /\ m.receiver = n.name

\* The voter's vote in a term can still be cast for n, or is on its way there, or has been counted there.
\* @type: ($elector, $elector, Int) => Bool;
MayBack(voter, n, term) ==
    \/ voter.term < term
    \/ voter.term = term /\ (voter.vote = "" \/ voter.vote = n.name)
    \/ \E m \in network : IsVote(m, voter, n) /\ m.term = term
    \/ Stands(n, term) /\ voter.name \in n.votes

\* Nobody can be elected in this term any more: whoever may stand lacks a majority that may back it.
\* @type: (Set($elector), Int) => Bool;
Decided(all, term) ==
    \A n \in all : n.term < term \/ Stands(n, term) =>
        2 * Cardinality({voter.name : voter \in {one \in all : MayBack(one, n, term)}}) <= Cardinality(Nodes)

\* The votes that are on their way, and those that a candidate has counted.
Ballots ==
    {[voter |-> m.sender, candidate |-> m.receiver, term |-> m.term] : m \in {m \in network : m.kind = "Voted"}}
        \cup UNION {{[voter |-> voter, candidate |-> n.name, term |-> n.term] :
                        voter \in {one \in Nodes : n.role = "candidate" /\ one \in n.votes}} : n \in Electors}

\* A vote is on disk before it is sent, and is cleared only for a later term.
VotesAreRemembered ==
    LET all == Electors
    IN \A ballot \in Ballots : Whole(\A n \in all :
        n.name = ballot.voter => n.term > ballot.term \/ (n.term = ballot.term /\ n.vote = ballot.candidate))

\* A node that remembers its vote gives no other in that term.
OneVotePerTerm ==
    LET all == Ballots IN \A a, b \in all : a.voter = b.voter /\ a.term = b.term => a.candidate = b.candidate

\* A majority gave its one vote to the leader, which cannot stand twice in a term.
LedTermsAreDecided ==
    LET all == Electors
    IN \A term \in {n.term : n \in {n \in all : n.role = "leader"}} : Whole(Decided(all, term))

\* Whoever is elected found its term undecided, and so without a leader.
OneLeaderPerTerm == Whole(
    LET all == Electors
    IN \A m, n \in all : m.role = "leader" /\ n.role = "leader" /\ m.term = n.term => m.name = n.name)

-----------------------------------------------------------------------------
\* Logs

\* A link is an entry with its index and the term before it, which for the first is given.
\* @typeAlias: link = { index: Int, before: Int, entry: $logEntry };
\* @type: (Int, Int, Seq($logEntry)) => Set($link);
LinksAfter(index, term, entries) ==
    {[index |-> index + i, before |-> IF i = 1 THEN term ELSE entries[i - 1].term, entry |-> entries[i]] :
        i \in DOMAIN entries}

Links ==
    UNION {LET node == nodes[n] IN LinksAfter(node.snapshot.index, node.snapshot.term, node.log) : n \in Nodes}
        \cup UNION {LinksAfter(m.index, m.logTerm, m.entries) : m \in network}
\* @type: (Int, Int) => Set($link);
LinksAt(index, term) == {link \in Links : link.index = index /\ link.entry.term = term}

\* A leader that steps down drops its tip and its batch.
OnlyLeadersCut == Whole(
    \A n \in Nodes : LET node == nodes[n] IN node.role # "leader" => node.tip = NoBlock /\ node.pending = <<>>)

\* The next three hold of every term and index. Of those that no entry has, they say nothing.

\* A leader made each entry, and its term has stayed decided.
\* @type: Int => Bool;
DecidedIfWritten(term) ==
    (\E link \in Links : link.entry.term = term) => LET all == Electors IN Decided(all, term)

\* A new leader's term has no entries yet. It makes them all, and its log does not shrink while it leads.
\* @type: (Int, Int) => Bool;
LeaderReaches(index, term) ==
    (\E link \in Links : link.index = index /\ link.entry.term = term) =>
        \A n \in Electors : n.role = "leader" /\ n.term = term => index <= n.last

\* So a leader uses each index once, and a follower copies an entry only behind the term that it came behind.
\* @type: (Int, Int) => Bool;
OneLinkAt(index, term) == LET here == LinksAt(index, term) IN \A a, b \in here : a = b

WrittenTermsAreDecided == \A link \in Links : DecidedIfWritten(link.entry.term)
LeadersAreAhead == \A link \in Links : LeaderReaches(link.index, link.entry.term)

\* OneLinkAt, everywhere. LogMatching follows, one link at a time.
LinksAgree == LET all == Links IN \A a, b \in all : a.index = b.index /\ a.entry.term = b.entry.term => a = b
=============================================================================
