---------------------------- MODULE ProveOrdering ---------------------------
(***************************************************************************)
(* Ordering on three nodes, from any state within the sizes below. Every   *)
(* number in that state is any integer. Only Apalache reads this module.   *)
(***************************************************************************)
EXTENDS RaftInvariant

ThreeNodes == {"n1", "n2", "n3"}

\* Two envelopes that are not configs. Under a preferred size of 2, the second goes alone.
\* @type: Set($envelope);
PlainEnvelopes == {[id |-> size, size |-> size, members |-> {}, sequence |-> 0] : size \in {1, 3}}

\* Gen(1) is any value in which each set and sequence has at most one element. Each use makes a new one.
\* @type: Int => Bool;
Perhaps(fresh) == Gen(1)
\* @type: Int => Int;
AnyNumber(fresh) == Gen(1)
\* @type: Int => $logEntry;
AnyEntry(fresh) == Gen(1)

\* @type: Int => Set(Str);
SomeNodes(fresh) == {n \in Nodes : Perhaps(0)}

\* @type: Int => Seq($logEntry);
AnyEntries(fresh) ==
    SubSeq(<<AnyEntry(1), AnyEntry(2)>>, 1, IF Perhaps(1) THEN 0 ELSE IF Perhaps(2) THEN 1 ELSE 2)

\* @type: Int => $snapshot;
AnySnapshot(fresh) ==
    [index |-> Gen(1), term |-> Gen(1), height |-> Gen(1), members |-> SomeNodes(0), sequence |-> Gen(1)]

\* @type: Int => $node;
AnyNode(fresh) ==
    [term |-> Gen(1), vote |-> Gen(1), commit |-> Gen(1), snapshot |-> AnySnapshot(0), log |-> AnyEntries(0),
     blocks |-> Gen(1), role |-> Gen(1), leader |-> Gen(1), votes |-> SomeNodes(0),
     progress |-> [peer \in SomeNodes(0) |-> [next |-> AnyNumber(1), match |-> AnyNumber(2)]],
     applied |-> Gen(1), wanted |-> Gen(1), pending |-> Gen(1), tip |-> Gen(1)]

\* @type: Int => $message;
AnyMessage(fresh) ==
    [kind |-> Gen(1), sender |-> Gen(1), receiver |-> Gen(1), term |-> Gen(1), index |-> Gen(1),
     logTerm |-> Gen(1), commit |-> Gen(1), entries |-> AnyEntries(0),
     snapshot |-> {snapshot \in {AnySnapshot(0)} : Perhaps(0)}, envelope |-> Gen(1)]

AnyState ==
    /\ nodes = [n \in Nodes |-> AnyNode(0)]
    /\ network = {m \in {AnyMessage(1), AnyMessage(2), AnyMessage(3)} : Perhaps(0)}
    /\ submitted = Gen(1)

\* @type: $logEntry;
Blank == [term |-> 1, block |-> NoBlock]

\* With no preamble, or one of up to three entries.
ProofInit == \E count \in 0..3 : InitWith(SubSeq(<<Blank, Blank, Blank>>, 1, count), {})
ProofNext == Next

\* Two leaders whose logs differ at an index, a candidate with a vote on its way, and entries in flight.
Interesting ==
    /\ \E old, new \in Leaders :
        /\ nodes[old].term > 100 /\ nodes[old].term < nodes[new].term /\ nodes[old].snapshot.index > 100
        /\ \E i \in Indexes(nodes[old]) \cap Indexes(nodes[new]) : TermAt(nodes[old], i) # TermAt(nodes[new], i)
    /\ \E m \in network : m.kind = "Voted" /\ \E n \in Electors : n.name = m.receiver /\ Stands(n, m.term)
    /\ \E m \in network : m.kind = "Append" /\ Len(m.entries) = 2

-----------------------------------------------------------------------------
\* WrongOrdering's rule for Recovered, with a type: the vote was never written to disk.
\* @type: $node => $node;
RecoveredWithoutVote(node) ==
    [Following(node, node.term, "") EXCEPT !.applied = node.snapshot.index, !.wanted = 0, !.vote = ""]

SomeRestart == \E n \in Nodes : Restart(n)
=============================================================================
