------------------------------- MODULE Conduct ------------------------------
(***************************************************************************)
(* What a single orderer may be held to, in the words of Raft's paper and  *)
(* of Fabric's configuration. A breach of OneChain takes several faults    *)
(* and dozens of steps. The first lie or slip that could lead there takes  *)
(* a few, so a small model finds it.                                       *)
(***************************************************************************)
EXTENDS Ordering

\* Whether nodes are held to the reference's own choices too. A model of all of Next replaces this.
OwnChoices == TRUE

TakesStepsOfNext == [][Next]_vars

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
                /\ m.kind = "Snapshot" => \A snapshot \in m.snapshot :
                    /\ snapshot.index <= IF OwnChoices THEN from.snapshot.index ELSE from.commit
                    /\ snapshot.height <= Len(from.blocks)
                /\ m.kind = "Heartbeat" => m.commit <= from.commit /\ (to.term = m.term => SameUpTo(from, to, m.commit))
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

\* A crash loses nothing that is on disk, and all else.
RestartsFromItsDisk ==
    \A n \in Nodes :
        LET old == nodes[n]
        IN Recovered(old) = [NewNode EXCEPT !.term = old.term, !.vote = old.vote, !.commit = old.commit, !.log = old.log,
                                !.snapshot = old.snapshot, !.blocks = old.blocks, !.applied = old.snapshot.index]

\* Safety is easy for a node that does nothing. These it must be ready to do.
NothingIsHeldBack ==
    \A n \in Nodes : \E node \in {nodes[n]} : \E members \in {Members(node)}, all \in {SnapshotAt(node, LastIndex(node))} :
        /\ node.role # "leader" /\ n \in members => ENABLED Timeout(n)
        /\ node.votes # {} => \A peer \in members \ node.votes : ENABLED RequestVote(n, peer)
        /\ node.role # "follower" /\ 2 * Cardinality(node.votes \cap members) > Cardinality(members) => ENABLED (Campaign(n) \/ Lead(n))
        /\ node.applied < node.commit => ENABLED WriteBlock(n)
        /\ node.snapshot.index < node.applied => ENABLED Compact(n)
        /\ CaughtUp(node) <=> node.wanted \in 0..Len(node.blocks)
        /\ node.role = "follower" /\ node.leader # "" => ENABLED Submit(n, [id |-> 0, size |-> AbsoluteSize, members |-> {}, sequence |-> 0])
        /\ node.role = "leader" =>
            /\ \A peer \in members \ {n} : ENABLED Replicate(n, peer)
            /\ node.tip = NoBlock /\ node.applied = LastIndex(node) => ENABLED StartCutting(n)
            /\ \A index \in (node.commit + 1)..LastIndex(node) :
                LET holders == {peer \in members : peer = n \/ ProgressOf(node, peer).match >= index}
                IN EntryAt(node, index).term = node.term /\ 2 * Cardinality(holders) > Cardinality(members) => ENABLED AdvanceCommit(n)
            /\ node.tip # NoBlock /\ all.height < Len(node.blocks) + MaxUnstored =>
                \A new \in {{}, members \ {n}, members \cup {"another"}} :
                    ENABLED Submit(n, [id |-> 0, size |-> AbsoluteSize, members |-> new, sequence |-> all.sequence + 1])

-----------------------------------------------------------------------------
\* What a node owes the sender of a message, after Figure 2 of Raft's paper.

\* @type: ($node, $message, $node, Set($message)) => Bool;
FollowsTheLeader(old, m, new, replies) ==
    LET last == m.index + Len(m.entries)
        Says(kind, index) == replies # {} /\ \A reply \in replies : reply.kind = kind /\ reply.index = index
        same == [new EXCEPT !.log = old.log, !.commit = old.commit, !.snapshot = old.snapshot, !.applied = old.applied]
        Has(index, term) == index \in old.snapshot.index..LastIndex(old) /\ TermAt(old, index) = term
    IN /\ new.role = "follower" /\ new.leader = m.sender /\ new.blocks = old.blocks
       /\ m.kind = "Append" =>
            /\ new.wanted = old.wanted /\ new.applied = old.applied
            /\ IF m.index < old.commit THEN new = same /\ Says("Accepted", old.commit)
               ELSE IF ~Has(m.index, m.logTerm) THEN new = same /\ Says("Rejected", Min(m.index - 1, LastIndex(old)))
               ELSE /\ Says("Accepted", last) /\ new.commit = Max(old.commit, Min(m.commit, last))
                    /\ SameUpTo(old, new, m.index) /\ last <= LastIndex(new)
                    /\ \A i \in DOMAIN m.entries : EntryAt(new, m.index + i) = m.entries[i]
                    /\ new.log = old.log \/ (LastIndex(new) = last /\ ~SameUpTo(old, new, last))
       /\ m.kind = "Heartbeat" =>
            new = [same EXCEPT !.commit = Max(@, Min(m.commit, LastIndex(old))), !.wanted = old.wanted] /\ replies = {}
       /\ \A snapshot \in m.snapshot :
            IF snapshot.index <= old.commit \/ Has(snapshot.index, snapshot.term)
            THEN /\ new = [same EXCEPT !.commit = Max(@, snapshot.index), !.wanted = old.wanted] /\ Says("Accepted", new.commit)
            ELSE IF snapshot.height > Len(old.blocks) THEN new = [same EXCEPT !.wanted = Max(old.wanted, snapshot.height)] /\ replies = {}
            ELSE new.snapshot = snapshot /\ new.log = <<>> /\ new.applied = snapshot.index /\ Says("Accepted", snapshot.index)

\* @type: ($node, $message, $node, Set($message)) => Bool;
AnswersInFull(old, m, new, replies) ==
    LET said == {<<reply.kind, reply.term>> : reply \in replies}
        fresh == m.logTerm > LogEnd(old)[1] \/ (m.logTerm = LogEnd(old)[1] /\ m.index >= LastIndex(old))
        Grants(kind, willing) == said = IF willing /\ fresh THEN {<<kind, m.term>>} ELSE {}
        Counts(counted) == replies = {} /\ new.votes = IF counted THEN old.votes \cup {m.sender} ELSE old.votes
    IN /\ \A reply \in replies : reply.sender = m.receiver /\ reply.receiver = m.sender
       /\ IF m.kind = "PreVoted" THEN new.term = old.term /\ Counts(old.role = "precandidate" /\ m.term = old.term + 1)
          ELSE IF m.kind = "PreVote" /\ m.term > old.term THEN new = old /\ Grants("PreVoted", TRUE)
          ELSE IF m.kind = "PreVote" \/ m.term < old.term
          THEN new = old /\ said = IF m.kind \in {"PreVote", "Vote", "Append", "Snapshot"} THEN {<<"Outdated", old.term>>} ELSE {}
          ELSE /\ new.term = m.term /\ \A reply \in replies : reply.term = m.term
               /\ new.vote = IF m.kind = "Vote" /\ replies # {} THEN m.sender ELSE IF m.term = old.term THEN old.vote ELSE ""
               /\ CASE m.kind \in {"Append", "Heartbeat", "Snapshot"} -> FollowsTheLeader(old, m, new, replies)
                    [] m.kind = "Vote" -> Grants("Voted", m.term > old.term \/ old.vote \in {"", m.sender})
                    [] m.term > old.term -> new.role = "follower" /\ new.leader = "" /\ replies = {}
                    [] m.kind = "Voted" -> Counts(old.role = "candidate")
                    [] m.kind \in {"Accepted", "Rejected"} /\ old.role = "leader" /\ m.sender \in Members(old) ->
                        LET known == ProgressOf(new, m.sender)
                        IN /\ known.match = Max(ProgressOf(old, m.sender).match, IF m.kind = "Accepted" THEN m.index ELSE 0)
                           /\ known.next = Max(known.match, m.index) + 1
                           /\ new = [old EXCEPT !.progress = m.sender :> known @@ @]
                    [] OTHER -> new = old

\* @type: $message => Bool;
IsAnswered(m) == m.kind = "Forward" \/ \E answer \in {AnswerTo(m)} : AnswersInFull(nodes[m.receiver], m, answer.node, answer.replies)

MessagesAreAnswered == \A m \in network : IsAnswered(m)

\* The network may hold a message for any time, and a model has room for few. So this tries more, in
\* every state: each part of a log that a leader could send, and each kind of reply from each term.
\* @type: (Str, Str) => Set($message);
Strays(n, peer) ==
    LET node == nodes[n]
        base == node.snapshot.index
        terms == {term \in (nodes[peer].term - 1)..(nodes[peer].term + 1) : term > 0}
    IN IF node.role = "leader"
       THEN {[Message("Append", n, peer, node.term) EXCEPT !.index = after, !.logTerm = TermAt(node, after), !.commit = node.commit,
                !.entries = SubSeq(node.log, after - base + 1, Min(Len(node.log), after - base + 2))] : after \in base..LastIndex(node)}
            \cup {[Message("Snapshot", n, peer, node.term) EXCEPT !.snapshot = {SnapshotAt(node, i)}] : i \in Max(base, 1)..node.applied}
       ELSE {[VoteRequest(n, peer) EXCEPT !.kind = kind, !.term = term] : kind \in {"PreVote", "Vote"}, term \in terms}
            \cup {[Message(kind, n, peer, term) EXCEPT !.index = node.commit] : kind \in {"PreVoted", "Voted", "Accepted", "Rejected"}, term \in terms}

StraysAreAnswered == network = {} => \A n \in Nodes : \A peer \in Nodes \ {n} : \A m \in Strays(n, peer) : IsAnswered(m)

-----------------------------------------------------------------------------
\* Each of these holds of every step, and says what became of one node.

\* Terms, votes, committed entries and a leader's own log are never taken back.
\* @type: ($node, $node) => Bool;
KeepsItsWord(old, new) ==
    /\ new.term >= old.term /\ new.snapshot.index >= old.snapshot.index
    /\ new.commit >= old.commit /\ SameUpTo(old, new, old.commit)
    /\ new.snapshot # old.snapshot =>
        /\ OwnChoices => new.snapshot.index = new.applied
        /\ new.applied = old.applied => LastIndex(new) = LastIndex(old)
    /\ new.wanted \in {0, old.wanted} \cup {snapshot.height : snapshot \in UNION {m.snapshot : m \in network}}
    /\ new.term = old.term /\ old.vote # "" => new.vote = old.vote
    /\ new.term = old.term /\ old.role = "leader" => SameUpTo(old, new, LastIndex(old))

\* A node leads after a majority of votes, from consenters whose logs are no newer. The reference
\* also stands only after a majority of pre-votes.
\* @type: (Str, $node, $node) => Bool;
ElectsFairly(n, old, new) ==
    LET majority == 2 * Cardinality(old.votes \cap Members(old)) > Cardinality(Members(old))
    IN /\ new.role # old.role \/ new.term # old.term =>
            CASE new.role = "precandidate" -> old.role # "leader" /\ n \in Members(old) /\ new.term = old.term
              [] new.role = "candidate" -> /\ old.role # "leader" /\ n \in Members(old) /\ new.term = old.term + 1
                                           /\ OwnChoices => old.role = "precandidate" /\ majority
              [] new.role = "leader" -> old.role = "candidate" /\ majority /\ new.term = old.term
              [] OTHER -> TRUE
       /\ new.term # old.term /\ new.role # "candidate" => \E m \in network : m.receiver = n /\ m.term = new.term /\ m.kind \notin {"PreVote", "PreVoted"}
       /\ \A m \in network' \ network : m.sender = n /\ m.kind \in {"PreVoted", "Voted"} =>
            \E asked \in network : /\ asked.sender = m.receiver /\ asked.term = m.term
                                   /\ asked.logTerm > LogEnd(old)[1] \/ (asked.logTerm = LogEnd(old)[1] /\ asked.index >= LastIndex(old))
       /\ \A m \in network' \ network : m.sender = n /\ m.kind \in {"PreVote", "Vote"} =>
            /\ old.role = (IF m.kind = "Vote" THEN "candidate" ELSE "precandidate") /\ m.receiver \in Members(old) \ old.votes
            /\ <<m.logTerm, m.index>> = LogEnd(old) /\ m.term = old.term + (IF m.kind = "Vote" THEN 0 ELSE 1)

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

\* A follower forwards to its leader. The reference's leader sends each consenter all it can of what that lacks.
\* @type: $message => Bool;
IsRightlySent(m) ==
    LET from == nodes[m.sender]
        next == ProgressOf(from, m.receiver).next
    IN /\ m.kind = "Forward" => m.receiver = from.leader
       /\ m.kind \in {"Append", "Heartbeat", "Snapshot"} => from.role = "leader" /\ m.term = from.term
       /\ m.kind = "Append" => m.index >= from.snapshot.index /\ m.commit = from.commit
       /\ OwnChoices =>
            /\ m.kind \in {"Append", "Snapshot"} => m.receiver \in Members(from)
            /\ m.kind = "Snapshot" => m.snapshot = {from.snapshot} /\ next <= from.snapshot.index
            /\ m.kind = "Append" => m.index = next - 1 /\ Len(m.entries) = Min(MaxEntries, LastIndex(from) - m.index)

\* A step takes at most one message from the network, and hands it to its receiver alone.
MessagesGoWhereTheyShould ==
    [][/\ Cardinality(network \ network') <= 1 /\ \A m \in network' \ network : IsRightlySent(m)
       /\ \A m \in network \ network', n \in Nodes : n = m.receiver \/ nodes'[n] = nodes[n]]_network

WordsAreKept == [][\A n \in Nodes : nodes'[n] = nodes[n] \/ KeepsItsWord(nodes[n], nodes'[n])]_nodes
ElectionsAreFair == [][\A n \in Nodes : ElectsFairly(n, nodes[n], nodes'[n])]_vars
BlocksKeepTheLimits == [][\A n \in Nodes : nodes'[n] = nodes[n] \/ CutsByTheLimits(nodes[n], nodes'[n])]_nodes
=============================================================================
