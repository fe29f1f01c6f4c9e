------------------------------- MODULE Conduct ------------------------------
(***************************************************************************)
(* What a single orderer may be held to, in the words of Raft's paper and  *)
(* of Fabric's configuration. A breach of OneChain takes several faults    *)
(* and dozens of steps. The first lie or slip that could lead there takes  *)
(* a few, so a small model finds it.                                       *)
(***************************************************************************)
EXTENDS Ordering

\* @type: ($node, $node, Int) => Bool;
SameUpTo(one, other, last) ==
    /\ last <= LastIndex(one) /\ last <= LastIndex(other)
    /\ \A i \in Indexes(one) \cap Indexes(other) : i <= last => EntryAt(one, i) = EntryAt(other, i)

\* @type: $node => <<Int, Int>>;
LogEnd(node) == <<TermAt(node, LastIndex(node)), LastIndex(node)>>

\* While its sender is still in the term of a message, the message tells the truth about the sender.
MessagesAreTrue ==
    \A m \in network :
        LET from == nodes[m.sender]
            to == nodes[m.receiver]
        IN /\ m.kind \notin {"PreVote", "PreVoted"} => m.term <= from.term
           /\ m.kind = "Forward" => m.envelope \subseteq submitted
           /\ m.term = from.term =>
                /\ m.kind = "Vote" => from.vote = m.sender /\ (from.role = "candidate" => <<m.logTerm, m.index>> = LogEnd(from))
                /\ m.kind = "Voted" => from.vote = m.receiver
                /\ m.kind = "Accepted" /\ to.term = m.term /\ to.role = "leader" => SameUpTo(from, to, m.index)
                /\ m.kind = "Snapshot" => \A snapshot \in m.snapshot : snapshot.index <= from.snapshot.index
                /\ m.kind = "Append" =>
                    /\ m.commit <= from.commit /\ m.index + Len(m.entries) <= LastIndex(from)
                    /\ m.index >= from.snapshot.index => m.logTerm = TermAt(from, m.index)
                    /\ \A i \in DOMAIN m.entries : m.index + i \in Indexes(from) => m.entries[i] = EntryAt(from, m.index + i)

\* So what a node believes of others in its term is true.
BeliefsAreTrue ==
    \A n \in Nodes : \A peer \in {peer \in Nodes : nodes[peer].term = nodes[n].term} :
        LET node == nodes[n]
        IN /\ node.role = "candidate" /\ peer \in node.votes => nodes[peer].vote = n
           /\ node.leader = peer => nodes[peer].vote = peer
           /\ peer \in DOMAIN node.progress => SameUpTo(node, nodes[peer], node.progress[peer].match)

\* What is applied is stored, and a snapshot of it sums up exactly those blocks.
StoresWhatItApplied ==
    \A n \in Nodes :
        LET node == nodes[n]
            summary == SnapshotAt(node, node.applied)
            configs == {i \in DOMAIN node.blocks : i <= summary.height /\ node.blocks[i].data[1].members # {}}
        IN /\ summary.index = node.applied /\ summary.term = TermAt(node, node.applied)
           /\ summary.height <= Len(node.blocks) /\ summary.sequence = Cardinality(configs)
           /\ Len(node.blocks) <= Max(SnapshotAt(node, node.commit).height, node.wanted)
              \/ \E m \in Nodes \ {n} : Len(node.blocks) <= Len(nodes[m].blocks)
           /\ summary.members = IF configs = {} THEN Founders
                                ELSE node.blocks[CHOOSE i \in configs : \A j \in configs : j <= i].data[1].members
           /\ \A i \in Indexes(node) : LET block == EntryAt(node, i).block IN
                i <= node.applied /\ block # NoBlock => block.number <= summary.height /\ node.blocks[block.number] = block
           /\ \A m \in Nodes : node.applied \in nodes[m].snapshot.index..nodes[m].commit => SnapshotAt(nodes[m], node.applied) = summary

\* @type: Seq($envelope) => Bool;
FitsOneBlock(batch) ==
    LET \* @type: (Int, $envelope) => Int;
        Add(sum, envelope) == sum + envelope.size
    IN /\ Len(batch) <= MaxCount /\ \A i \in DOMAIN batch : batch[i].size <= AbsoluteSize
       /\ Len(batch) > 1 => ApaFoldSeqLeft(Add, 0, batch) <= PreferredSize /\ \A i \in DOMAIN batch : batch[i].members = {}

\* @type: Seq($envelope) => Bool;
MayWait(batch) == FitsOneBlock(batch) /\ Len(batch) < MaxCount /\ batch[1].members = {} /\ batch[1].size <= PreferredSize

-----------------------------------------------------------------------------
\* Each of these holds of every step, and says what became of one node.

\* Terms, votes, committed entries and a leader's own log are never taken back.
\* @type: ($node, $node) => Bool;
KeepsItsWord(old, new) ==
    /\ new.term >= old.term /\ new.snapshot.index >= old.snapshot.index
    /\ new.commit >= old.commit /\ SameUpTo(old, new, old.commit)
    /\ new.term = old.term /\ old.vote # "" => new.vote = old.vote
    /\ new.term = old.term /\ old.role = "leader" => SameUpTo(old, new, LastIndex(old))

\* A node stands after a majority of pre-votes, and leads after a majority of votes, from consenters whose
\* logs are no newer. A leader gives way only to a later term, a restart or its own removal.
\* @type: (Str, $node, $node) => Bool;
ElectsFairly(n, old, new) ==
    LET majority == 2 * Cardinality(old.votes \cap Members(old)) > Cardinality(Members(old))
    IN /\ new.role # old.role =>
            CASE new.role = "precandidate" -> old.role # "leader" /\ n \in Members(old) /\ new.term = old.term
              [] new.role = "candidate" -> old.role = "precandidate" /\ majority /\ new.term = old.term + 1
              [] new.role = "leader" -> old.role = "candidate" /\ majority /\ new.term = old.term
              [] OTHER -> TRUE
       /\ new.term # old.term /\ new.role # "candidate" => \E m \in network : m.receiver = n /\ m.term = new.term /\ m.kind \notin {"PreVote", "PreVoted"}
       /\ \A m \in network' \ network : m.sender = n /\ m.kind \in {"PreVoted", "Voted"} =>
            \E asked \in network : /\ asked.sender = m.receiver /\ asked.term = m.term
                                   /\ asked.logTerm > LogEnd(old)[1] \/ (asked.logTerm = LogEnd(old)[1] /\ asked.index >= LastIndex(old))
       /\ \A m \in network' \ network : m.sender = n /\ m.kind \in {"PreVote", "Vote"} =>
            /\ old.role = (IF m.kind = "Vote" THEN "candidate" ELSE "precandidate") /\ m.receiver \in Members(old) \ old.votes
            /\ <<m.logTerm, m.index>> = LogEnd(old) /\ m.term = old.term + (IF m.kind = "Vote" THEN 0 ELSE 1)
       /\ \A m \in network' \ network : m.sender = n /\ m.kind \in {"Append", "Snapshot"} =>
            old.role = "leader" /\ m.term = old.term /\ m.receiver \in Members(old)

\* A leader's new blocks and pending batch hold the envelopes that it had, in order, and at most one more.
\* Each block is as full as the limits let it be, unless the timer cut it.
\* @type: ($node, $node) => Bool;
CutsByTheLimits(old, new) ==
    old.role = "leader" /\ new.role = "leader" =>
        LET cut == SubSeq(new.log, LastIndex(old) - new.snapshot.index + 1, Len(new.log))
            \* @type: (Seq($envelope), $logEntry) => Seq($envelope);
            Add(envelopes, entry) == envelopes \o entry.block.data
            all == ApaFoldSeqLeft(Add, <<>>, cut) \o new.pending
        IN /\ Len(all) \in {Len(old.pending), Len(old.pending) + 1} /\ SubSeq(all, 1, Len(old.pending)) = old.pending
           /\ \A i \in DOMAIN cut : cut[i].term = old.term /\ cut[i].block.data # <<>> /\ FitsOneBlock(cut[i].block.data)
           /\ new.pending # <<>> => MayWait(new.pending)
           /\ Len(all) > Len(old.pending) =>
                /\ SnapshotAt(old, LastIndex(old)).height - Len(old.blocks) < MaxUnstored
                /\ FitsOneBlock(all) => Len(cut) = (IF MayWait(all) THEN 0 ELSE 1)

WordsAreKept == [][\A n \in Nodes : nodes'[n] = nodes[n] \/ KeepsItsWord(nodes[n], nodes'[n])]_nodes
ElectionsAreFair == [][\A n \in Nodes : ElectsFairly(n, nodes[n], nodes'[n])]_vars
BlocksKeepTheLimits == [][\A n \in Nodes : nodes'[n] = nodes[n] \/ CutsByTheLimits(nodes[n], nodes'[n])]_nodes
=============================================================================
