--------------------------- MODULE MCRaftInvariant --------------------------
(***************************************************************************)
(* The runs of MCOrdering and MCAnyRaft with their history, so that TLC    *)
(* can check what the proofs of Raft assume and show.                      *)
(***************************************************************************)
EXTENDS MCAnyRaft, RaftCommits

MajoritiesOf(all) == {some \in SUBSET all : 2 * Cardinality(some) > Cardinality(all)}

\* For Quorums, FirstLog and FirstHolders
Majorities == MajoritiesOf(Founders)
ItsPreamble == Preamble
NoNodes == {}
\* For Envelopes
PlainEnvelopes == {Small(id) : id \in 1..4}

HistoryView == <<View, history>>
HistorySpec == MCInit /\ HistoryInit /\ [][MCNext /\ Recording]_<<HistoryView, action>>
DetourHistorySpec == MCInit /\ HistoryInit /\ [][DetourNext /\ Recording]_<<HistoryView, action>>

EveryMajorityIsAQuorum == \A n \in Nodes, some \in SUBSET Nodes : MajoritiesAreQuorums(some, Members(nodes[n]))
MajoritiesMeet == \A count \in 1..7 : \A one, other \in MajoritiesOf(1..count) : one \cap other # {}

\* It fails once a second leader has replaced an entry that follows a snapshot, and the node has committed the new one.
NothingInteresting ==
    ~\E n \in Nodes, old \in elected : \E index \in DOMAIN written[old.term] :
        /\ old.node = n /\ 0 < nodes[n].snapshot.index /\ index \in Indexes(nodes[n]) /\ index <= nodes[n].commit
        /\ TermAt(nodes[n], index) # written[old.term][index].term
=============================================================================
