----------------------------- MODULE RaftHistory ----------------------------
(***************************************************************************)
(* Ordering, with a record of its past that no action reads, and all that  *)
(* the proofs of Raft assume. RaftElections, RaftLogs and RaftCommits      *)
(* build on this module, in that order.                                    *)
(*                                                                         *)
(* There may be any number of nodes, terms, entries and messages, but the  *)
(* consenters never change.                                                *)
(***************************************************************************)
EXTENDS Ordering, Reasons

CONSTANTS
    \* The majorities of the founders.
    \* @type: Set(Set(Str));
    Quorums,
    \* Any preamble, and the other nodes that begin with it.
    \* @type: Seq($logEntry);
    FirstLog,
    \* @type: Set(Str);
    FirstHolders

\* No node has the name that stands for nobody, and only nodes begin with a log.
NodesHaveNames == "" \notin Nodes /\ Founders \cup FirstHolders \subseteq Nodes

NoConfigs == \A envelope \in Envelopes : envelope.members = {}

PreambleIsBlank == \A i \in DOMAIN FirstLog : FirstLog[i] = [term |-> 1, block |-> NoBlock]

\* A solver cannot count, so these three are all that it knows of majorities.
QuorumsAreOfFounders == Quorums # {} /\ \A quorum \in Quorums : quorum \subseteq Founders
QuorumsMeet == \A one, other \in Quorums : \E n \in one : n \in other
\* @type: (Set(Str), Set(Str)) => Bool;
MajoritiesAreQuorums(some, all) ==
    all = Founders /\ 2 * Cardinality(some \cap all) > Cardinality(all) => \E quorum \in Quorums : quorum \subseteq some

-----------------------------------------------------------------------------
VARIABLES
    \* Every vote that was ever cast.
    \* @type: Set({ voter: Str, term: Int, candidate: Str });
    ballots,
    \* Every node that has led, with the term.
    \* @type: Set({ node: Str, term: Int });
    elected,
    \* For each term that has had a leader, the whole of that leader's log, from index 1.
    \* @type: Int -> Seq($logEntry);
    written,
    \* The term that each node was in when the end of its log last moved.
    \* @type: Str -> Int;
    source,
    \* A node's log has had an index and ended in an entry of a term, while the node was in that term.
    \* @type: Set({ node: Str, term: Int, index: Int });
    reached,
    \* Every index that a leader has committed by counting, with its term.
    \* @type: Set({ term: Int, index: Int });
    counted

history == <<ballots, elected, written, source, reached, counted>>

Ballot(voter, term, candidate) == [voter |-> voter, term |-> term, candidate |-> candidate]
Election(n, term) == [node |-> n, term |-> term]
Reach(n, term, index) == [node |-> n, term |-> term, index |-> index]

\* @type: $node => Int;
LastTerm(node) == TermAt(node, LastIndex(node))

PreambleTerm == Min(Len(FirstLog), 1)

HistoryInit ==
    /\ ballots = {} /\ elected = {}
    /\ written = [term \in 0..PreambleTerm |-> IF term = 0 THEN <<>> ELSE FirstLog]
    /\ source = [n \in Nodes |-> nodes[n].term]
    /\ reached = {Reach(n, 1, i) : n \in Founders \cup FirstHolders, i \in DOMAIN FirstLog}
    /\ counted = {[term |-> 1, index |-> i] : i \in DOMAIN FirstLog}

\* What a node may do in a step. `Moves` is of the end of its log, and `Counts` of a commit on no other node's word.
Votes(n) == nodes'[n].vote # "" /\ ~(nodes'[n].term = nodes[n].term /\ nodes'[n].vote = nodes[n].vote)
Wins(n) == nodes'[n].role = "leader" /\ nodes[n].role # "leader"
Writes(n) == nodes'[n].role = "leader" /\ Len(nodes'[n].log) > Len(nodes[n].log)
Moves(n) == ~(LastTerm(nodes'[n]) = LastTerm(nodes[n]) /\ LastIndex(nodes'[n]) = LastIndex(nodes[n]))
Reaches(n) == Moves(n) /\ LastTerm(nodes'[n]) = nodes'[n].term
Counts(n) ==
    /\ nodes[n].role = "leader" /\ nodes'[n].commit > nodes[n].commit
    /\ nodes'[n].role = "leader" \/ nodes'[n].leader = ""

\* What a node had, with what it has dropped for a snapshot, and then its new entries.
WholeLogAfter(n) ==
    SubSeq(written[source[n]], 1, LastIndex(nodes[n]))
        \o SubSeq(nodes'[n].log, Len(nodes[n].log) + 1, Len(nodes'[n].log))

\* It rules out no step: for `written`, it takes a node that writes if there is one, and otherwise any.
Recording ==
    /\ ballots' = ballots \cup {Ballot(n, nodes'[n].term, nodes'[n].vote) : n \in {n \in Nodes : Votes(n)}}
    /\ elected' = elected \cup {Election(n, nodes'[n].term) : n \in {n \in Nodes : Wins(n)}}
    /\ \E n \in {n \in Nodes : Writes(n) \/ \A other \in Nodes : ~Writes(other)} :
        written' = IF Writes(n) THEN nodes'[n].term :> WholeLogAfter(n) @@ written ELSE written
    /\ source' = [n \in Nodes |-> IF Moves(n) THEN nodes'[n].term ELSE source[n]]
    /\ reached' = reached \cup
        UNION {{Reach(n, nodes'[n].term, i) : i \in 1..LastIndex(nodes'[n])} : n \in {n \in Nodes : Reaches(n)}}
    /\ counted' = counted \cup {[term |-> nodes[n].term, index |-> nodes'[n].commit] : n \in {n \in Nodes : Counts(n)}}

ProofInit == (IF FirstLog = <<>> THEN Init ELSE InitWith(FirstLog, FirstHolders)) /\ HistoryInit
ProofNext == Next /\ Recording
=============================================================================
