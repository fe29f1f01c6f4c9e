----------------------------- MODULE RaftCommits ----------------------------
(***************************************************************************)
(* Why a leader holds all that was committed before it. A leader commits   *)
(* an entry of its own term once a quorum has held it in that term. One of *)
(* them votes for any later leader, and only if that leader's log is as up *)
(* to date as its own.                                                     *)
(*                                                                         *)
(* A later leader may be elected before the entry is committed. So the     *)
(* first part speaks of every entry that a quorum might yet choose in that *)
(* way. The second shows that each commit index stems from such a choice.  *)
(***************************************************************************)
EXTENDS RaftLogs

Held(n, term, index) == Reach(n, term, index) \in reached

\* The indexes at which a term's leader made entries.
MadeIn(term) == {i \in DOMAIN written[term] : written[term][i].term = term}

\* Each of the quorum has held the entry in its term, or still can. Once false, this stays false.
\* @type: (Set(Str), Int, Int) => Bool;
MayChoose(quorum, term, index) == \A n \in quorum : Held(n, term, index) \/ nodes[n].term <= term

\* Every later leader has the entry.
Survives(term, index) == \A later \in DOMAIN written : term < later => Has(later, index, term)

\* The order in which voters compare logs.
\* @type: ($node, Int, Int) => Bool;
EndsNoEarlier(node, term, index) == LastTerm(node) > term \/ (LastTerm(node) = term /\ LastIndex(node) >= index)

\* The record of what nodes have held is complete, and names only what exists.
ReachesAreRecorded ==
    /\ \A n \in Nodes : LastTerm(nodes[n]) = nodes[n].term => \A i \in 1..LastIndex(nodes[n]) : Held(n, nodes[n].term, i)
    /\ \A reach \in reached :
        reach.term \in DOMAIN written /\ reach.index <= Len(written[reach.term]) /\ reach.term <= nodes[reach.node].term

\* A node gets votes only in a term that it has begun.
TermsHaveBegun ==
    /\ \A m \in network : m.kind = "Vote" => m.term <= nodes[m.sender].term
    /\ \A ballot \in ballots : ballot.term <= nodes[ballot.candidate].term

\* A candidate's log stays as its requests describe it.
RequestsAreTrue ==
    \A m \in network : m.kind = "Vote" /\ Stands(m.sender, m.term) =>
        m.logTerm = LastTerm(nodes[m.sender]) /\ m.index = LastIndex(nodes[m.sender])

\* No step takes a surviving entry from a node, since it cuts its log only where its leader's differs.
NodesKeep ==
    \A n \in Nodes, term \in DOMAIN written : \A index \in MadeIn(term) :
        Survives(term, index) /\ EndsNoEarlier(nodes[n], term, index) => EndsNoEarlier(nodes'[n], term, index)

\* So a node keeps an entry that it has held and that may be chosen.
HoldersKeep ==
    \A term \in DOMAIN written, quorum \in Quorums, n \in Nodes : \A index \in MadeIn(term) :
        MayChoose(quorum, term, index) /\ Held(n, term, index) => EndsNoEarlier(nodes[n], term, index)

\* So in a later term, it votes only for a log that ends no earlier.
HoldersVoteWell ==
    \A term \in DOMAIN written, quorum \in Quorums, ballot \in ballots : \A index \in MadeIn(term) :
        /\ MayChoose(quorum, term, index) /\ Held(ballot.voter, term, index)
        /\ term < ballot.term /\ Stands(ballot.candidate, ballot.term)
        => EndsNoEarlier(nodes[ballot.candidate], term, index)

\* One of those who elect a leader is in the quorum, and has held the entry.
WinnersAreUpToDate ==
    \A term \in DOMAIN written, quorum \in Quorums, n \in Nodes : \A index \in MadeIn(term) :
        /\ MayChoose(quorum, term, index) /\ term < nodes[n].term
        /\ nodes[n].role = "candidate" /\ Won(n, nodes[n].term)
        => EndsNoEarlier(nodes[n], term, index)

\* Each quorum has a voter for each leader, so it cannot choose an entry that an older leader makes afterwards.
LaterTermsHaveBegun ==
    \A term \in DOMAIN written, quorum \in Quorums : term > PreambleTerm => \E n \in quorum : term <= nodes[n].term

\* So every later leader has the entry.
LaterLeadersHold ==
    \A term \in DOMAIN written, quorum \in Quorums : \A index \in MadeIn(term) :
        MayChoose(quorum, term, index) => Survives(term, index)

-----------------------------------------------------------------------------
\* The second of two leaders' logs has the first one's terms, up to an index.
AgreeUpTo(one, other, index) ==
    index <= Len(written[other]) /\ \A i \in 1..index : written[one][i].term = written[other][i].term

\* A node that holds the last entry of a message holds its sender's log up to there.
KnownEntriesAgree ==
    \A m \in network : m.kind = "Append" =>
        LET node == nodes[m.receiver]
            last == m.index + Len(m.entries)
            lastTerm == IF m.entries = <<>> THEN m.logTerm ELSE m.entries[Len(m.entries)].term
        IN node.snapshot.index <= last /\ Holds(node, last, lastTerm) => AgreeUpTo(source[m.receiver], m.term, last)

\* A node has the log of a term's leader up to an index, unless it has gone on to a later term.
Follows(n, term, index) ==
    LET node == nodes[n]
    IN /\ term <= node.term /\ term \in DOMAIN written /\ index <= Len(written[term])
       /\ term = node.term => index <= LastIndex(node) /\ AgreeUpTo(source[n], term, index)

\* It also counts as a holder of that leader's own entries.
Acknowledged(n, term, index) ==
    index > 0 => Follows(n, term, index) /\ \A i \in MadeIn(term) : i <= index => Held(n, term, i)

\* An acceptance is true on its way,
AcceptancesAreTrue == \A m \in network : m.kind = "Accepted" => Acknowledged(m.sender, m.term, m.index)

\* and once the leader has noted it.
ProgressIsTrue ==
    \A n \in Nodes : \A peer \in DOMAIN nodes[n].progress :
        peer \in Nodes /\ Acknowledged(peer, nodes[n].term, nodes[n].progress[peer].match)

\* So a heartbeat commits only what its receiver has from its sender.
HeartbeatsAreSafe == \A m \in network : m.kind = "Heartbeat" /\ m.commit > 0 => Follows(m.receiver, m.term, m.commit)

\* And a leader counts only an entry of its own that a quorum has held.
CountsAreTrue ==
    \A count \in counted :
        /\ count.term \in DOMAIN written /\ count.index \in MadeIn(count.term)
        /\ \E quorum \in Quorums : \A n \in quorum : Held(n, count.term, count.index)

\* So that entry is in the log of every leader from then on, with all before it.
CountedEntriesAreKept ==
    \A count \in counted, later \in DOMAIN written : count.term <= later =>
        By(Has(later, count.index, count.term), AgreeUpTo(count.term, later, count.index))

WasCounted(term, index) == index > 0 => \E count \in counted : count.term <= term /\ index <= count.index

\* A leader tells of commits only as far as it or an earlier one has counted.
SentCommitsWereCounted ==
    \A m \in network :
        /\ m.kind \in {"Append", "Heartbeat"} => WasCounted(m.term, m.commit)
        /\ m.kind = "Snapshot" => \A snapshot \in m.snapshot : WasCounted(m.term, snapshot.index)

IsAsCounted(term, index) ==
    index > 0 => \E count \in counted : count.term <= term /\ index <= count.index /\ AgreeUpTo(count.term, term, index)

\* So it tells of the very entries that were counted.
SentCommitsAgree ==
    \A m \in network :
        /\ m.kind \in {"Append", "Heartbeat"} => IsAsCounted(m.term, m.commit)
        /\ m.kind = "Snapshot" => \A snapshot \in m.snapshot : IsAsCounted(m.term, snapshot.index)

\* A node commits them only as far as it has that leader's log.
CommitsWereCounted ==
    \A n \in Nodes :
        LET node == nodes[n]
        IN node.commit > 0 => \E count \in counted :
            /\ count.term <= node.term /\ node.commit <= count.index
            /\ written[count.term][node.commit].term = written[source[n]][node.commit].term

\* What a node has committed is in the log of every leader of its term or a later one.
CommitsAreKept ==
    \A n \in Nodes, term \in DOMAIN written : nodes[n].term <= term => AgreeUpTo(source[n], term, nodes[n].commit)

\* Any two nodes have committed the same entries, as far as both still hold them.
CommittedEntriesAgree ==
    \A m, n \in Nodes : \A i \in Indexes(nodes[m]) \cap Indexes(nodes[n]) :
        i <= nodes[m].commit /\ i <= nodes[n].commit => EntryAt(nodes[m], i) = EntryAt(nodes[n], i)
=============================================================================
