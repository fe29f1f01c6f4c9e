------------------------------- MODULE RaftLogs -----------------------------
(***************************************************************************)
(* Why logs match. Each term has one leader, which is elected once and     *)
(* only adds to its log. Every other log, snapshot and message is a        *)
(* stretch of such a leader's log: a follower joins a stretch to its own   *)
(* only at an index where both have the same term, and leaders' logs that  *)
(* agree there agree on all before it.                                     *)
(*                                                                         *)
(* The first part speaks of entries' terms, and the second of their blocks.*)
(***************************************************************************)
EXTENDS RaftElections

\* The term at an index of the log of a term's leader.
TermIn(term, index) == IF index = 0 THEN 0 ELSE written[term][index].term
Has(term, index, entryTerm) ==
    term \in DOMAIN written /\ index \in 0..Len(written[term]) /\ TermIn(term, index) = entryTerm

\* That log has these entries after an index, and this term at the index.
\* @type: (Int, Int, Int, Seq($logEntry)) => Bool;
HasStretch(term, index, indexTerm, entries) ==
    /\ Has(term, index, indexTerm) /\ index + Len(entries) <= Len(written[term])
    /\ \A i \in DOMAIN entries : written[term][index + i].term = entries[i].term

\* A node that steps down drops all that it needs to cut blocks and to commit them.
OnlyLeadersCut ==
    \A n \in Nodes :
        LET node == nodes[n]
        IN node.role # "leader" => node.tip = NoBlock /\ node.pending = <<>> /\ DOMAIN node.progress = {}

\* Only founders stand, and they begin in the preamble's term.
ElectionsFollowThePreamble ==
    /\ \A n \in Founders : PreambleTerm <= nodes[n].term
    /\ \A n \in Nodes : nodes[n].role \in {"candidate", "leader"} => PreambleTerm < nodes[n].term

\* A node that has led a term cannot stand in it again.
NobodyWinsTwice == \A won \in elected : won.term <= nodes[won.node].term /\ ~Stands(won.node, won.term)

\* After the preamble, only a leader begins a term's log.
WrittenTermsWereWon ==
    \A term \in DOMAIN written : term > PreambleTerm => \E n \in Nodes : Election(n, term) \in elected

\* So a term has no log yet when its leader is elected.
WonTermsAreNew ==
    \A n \in Nodes : nodes[n].role = "candidate" /\ Won(n, nodes[n].term) => nodes[n].term \notin DOMAIN written

\* While it leads, its log ends where the record does.
LeadersAreAhead ==
    \A n \in Leaders :
        LET node == nodes[n]
        IN node.term \in DOMAIN written /\ source[n] = node.term /\ LastIndex(node) = Len(written[node.term])

\* A leader adds entries of its own term, after older ones.
TermsRise ==
    \A term \in DOMAIN written :
        /\ 0 <= term
        /\ \A i \in DOMAIN written[term] : written[term][i].term \in 1..term
        /\ \A i, j \in DOMAIN written[term] : i <= j => written[term][i].term <= written[term][j].term

\* Each entry is in the log of the leader that made it.
EntriesHaveAuthors ==
    \A term \in DOMAIN written : \A i \in DOMAIN written[term] :
        LET author == written[term][i].term
        IN author \in DOMAIN written /\ i <= Len(written[author]) /\ written[author][i].term = author

\* Leaders' logs that agree at an index agree before it, since a new one begins as a copy of an older one.
LinksAgree ==
    \A one, other \in DOMAIN written : \A i, j \in DOMAIN written[one] :
        j <= i /\ i <= Len(written[other]) /\ written[one][i].term = written[other][i].term
            => written[one][j].term = written[other][j].term

\* A node's snapshot and log are a stretch of the log of the leader that last changed them.
LogsAreCopies ==
    \A n \in Nodes :
        LET node == nodes[n]
        IN source[n] <= node.term /\ HasStretch(source[n], node.snapshot.index, node.snapshot.term, node.log)

\* A leader sends stretches of its own.
MessagesAreCopies ==
    \A m \in network :
        /\ m.kind \in LeadersKinds => m.term \in DOMAIN written
        /\ m.kind = "Append" => HasStretch(m.term, m.index, m.logTerm, m.entries)
        /\ m.kind = "Snapshot" => \A snapshot \in m.snapshot : Has(m.term, snapshot.index, snapshot.term)

-----------------------------------------------------------------------------
\* @type: (Int, Seq($logEntry)) => Bool;
AreAsWritten(index, entries) == \A i \in DOMAIN entries : entries[i].block = written[entries[i].term][index + i].block

\* Every copy of an entry holds the block that its author put there.
BlocksAreCopies ==
    /\ \A n \in Nodes : AreAsWritten(nodes[n].snapshot.index, nodes[n].log)
    /\ \A m \in network : m.kind = "Append" => AreAsWritten(m.index, m.entries)

\* So an index and a term fix an entry.
SameTermSameEntry ==
    \A m, n \in Nodes : \A i \in Indexes(nodes[m]) \cap Indexes(nodes[n]) :
        LET one == EntryAt(nodes[m], i)
            other == EntryAt(nodes[n], i)
        IN one.term = other.term =>
            By(one.block = written[one.term][i].block /\ other.block = written[other.term][i].block, one = other)
=============================================================================
