------------------------------ MODULE RaftNode ------------------------------
(***************************************************************************)
(* One orderer's state, and how it answers each of Raft's messages. These  *)
(* are functions from a node to a node; Ordering makes actions of them.    *)
(***************************************************************************)
EXTENDS Blocks

(*
  An entry holds a block, or NoBlock if it is a new leader's first. A snapshot
  stands for the log up to its index: `height` is the last block in there.

  @typeAlias: logEntry = { term: Int, block: $cutBlock };
  @typeAlias: snapshot = { index: Int, term: Int, height: Int,
      members: Set(Str), sequence: Int };

  On disk:
    term, vote, commit   as in Raft; "" is no vote
    snapshot, log        the log holds the entries after the snapshot
    blocks               the block store
  In memory:
    role, leader, votes  "" is no known leader
    progress             a leader's view of each follower that has answered it
    applied              the entries whose blocks are in the block store
    wanted               the height of a snapshot whose blocks it must fetch
    pending              a leader's uncut batch
    tip                  the parent of the next block, or NoBlock if it may not cut

  @typeAlias: node = { term: Int, vote: Str, commit: Int, snapshot: $snapshot,
      log: Seq($logEntry), blocks: Seq($cutBlock), role: Str, leader: Str,
      votes: Set(Str), progress: Str -> { next: Int, match: Int }, applied: Int,
      wanted: Int, pending: Seq($envelope), tip: $cutBlock };

  Each kind of message fills in the fields that it needs.

  @typeAlias: message = { kind: Str, sender: Str, receiver: Str, term: Int,
      index: Int, logTerm: Int, commit: Int, entries: Seq($logEntry),
      snapshot: Set($snapshot), envelope: Set($envelope) };
  @typeAlias: answer = { node: $node, replies: Set($message) };
*)
RaftNode_aliases == TRUE

Min(a, b) == IF a < b THEN a ELSE b
Max(a, b) == IF a < b THEN b ELSE a

\* @type: $node => Int;
LastIndex(node) == node.snapshot.index + Len(node.log)
\* @type: ($node, Int) => $logEntry;
EntryAt(node, index) == node.log[index - node.snapshot.index]
\* @type: ($node, Int) => Int;
TermAt(node, index) == IF index = node.snapshot.index THEN node.snapshot.term ELSE EntryAt(node, index).term
\* @type: ($node, Int, Int) => Bool;
Holds(node, index, term) == index <= LastIndex(node) /\ TermAt(node, index) = term

\* A snapshot of the log up to an index.
\* @type: ($node, Int) => $snapshot;
SnapshotAt(node, index) ==
    LET \* @type: ($snapshot, $logEntry) => $snapshot;
        Add(sofar, entry) ==
            [index |-> sofar.index + 1, term |-> entry.term, height |-> Max(sofar.height, entry.block.number),
             members |-> IF MembersIn(entry.block) = {} THEN sofar.members ELSE MembersIn(entry.block),
             sequence |-> sofar.sequence + IF MembersIn(entry.block) = {} THEN 0 ELSE 1]
    IN ApaFoldSeqLeft(Add, node.snapshot, SubSeq(node.log, 1, index - node.snapshot.index))

\* A change of consenters counts once committed. That is safe because the commit
\* index is on disk, and a leader starts a change only once the last has committed:
\* so no node is more than one change behind its log, and majorities overlap.
\* @type: $node => Set(Str);
Members(node) == SnapshotAt(node, node.commit).members
\* @type: ($node, Set(Str)) => Bool;
IsQuorum(node, some) == LET all == Members(node) IN 2 * Cardinality(some \cap all) > Cardinality(all)

\* A deposed leader drops its pending batch. Those clients must submit again.
\* @type: ($node, Int, Str) => $node;
Following(node, term, leader) ==
    [node EXCEPT !.term = term, !.vote = IF term = node.term THEN @ ELSE "", !.role = "follower",
                 !.leader = leader, !.votes = {}, !.progress = [m \in {} |-> [next |-> 0, match |-> 0]],
                 !.pending = <<>>, !.tip = NoBlock]

\* @type: ($node, Str) => { next: Int, match: Int };
ProgressOf(node, peer) ==
    IF peer \in DOMAIN node.progress THEN node.progress[peer] ELSE [next |-> LastIndex(node), match |-> 0]

\* @type: (Str, Str, Str, Int) => $message;
Message(kind, sender, receiver, term) ==
    [kind |-> kind, sender |-> sender, receiver |-> receiver, term |-> term, index |-> 0, logTerm |-> 0,
     commit |-> 0, entries |-> <<>>, snapshot |-> {}, envelope |-> {}]

\* @type: $node => $answer;
Silent(node) == [node |-> node, replies |-> {}]
\* @type: ($node, $message, Str, Int, Int) => $answer;
Reply(node, m, kind, term, index) ==
    [node |-> node, replies |-> {[Message(kind, m.receiver, m.sender, term) EXCEPT !.index = index]}]

-----------------------------------------------------------------------------
\* Elections

\* @type: ($node, $message) => Bool;
IsUpToDate(node, m) ==
    LET lastTerm == TermAt(node, LastIndex(node))
    IN m.logTerm > lastTerm \/ (m.logTerm = lastTerm /\ m.index >= LastIndex(node))

\* A pre-vote asks about a term that has not begun, and changes nobody's state.
\* @type: ($node, $message) => $answer;
OnPreVote(node, m) ==
    IF m.term <= node.term THEN Reply(node, m, "Outdated", node.term, 0)
    ELSE IF IsUpToDate(node, m) THEN Reply(node, m, "PreVoted", m.term, 0)
    ELSE Silent(node)

\* @type: ($node, $message) => $answer;
OnVote(node, m) ==
    IF node.vote \in {"", m.sender} /\ IsUpToDate(node, m)
    THEN Reply([node EXCEPT !.vote = m.sender], m, "Voted", m.term, 0)
    ELSE Silent(node)

\* @type: ($node, $message, Bool) => $answer;
Counting(node, m, counts) == Silent(IF counts THEN [node EXCEPT !.votes = @ \cup {m.sender}] ELSE node)

-----------------------------------------------------------------------------
\* Replication

\* @type: ($node, $message) => Bool;
Connects(node, m) == Holds(node, m.index, m.logTerm)

\* The log is cut only at a conflict, so that a late message cannot shorten it.
\* @type: ($node, $message) => $answer;
OnAppend(node, m) ==
    LET last == m.index + Len(m.entries)
        known == \A i \in DOMAIN m.entries : Holds(node, m.index + i, m.entries[i].term)
        merged == IF known THEN node.log ELSE SubSeq(node.log, 1, m.index - node.snapshot.index) \o m.entries
    IN IF m.index < node.commit THEN Reply(node, m, "Accepted", m.term, node.commit)
       ELSE IF ~Connects(node, m) THEN Reply(node, m, "Rejected", m.term, Min(m.index - 1, LastIndex(node)))
       ELSE Reply([node EXCEPT !.log = merged, !.commit = Max(@, Min(m.commit, last))], m, "Accepted", m.term, last)

\* A heartbeat names no entry. Its sender has made sure that the node holds all that it commits.
\* @type: ($node, $message) => $answer;
OnHeartbeat(node, m) == Silent([node EXCEPT !.commit = Max(@, Min(m.commit, LastIndex(node)))])

\* A snapshot holds no blocks, so the node fetches those first. Otherwise it would
\* give up its log, and count towards a majority, for blocks that it does not have.
\* @type: ($node, $snapshot) => Bool;
MayInstall(node, snapshot) == Len(node.blocks) >= snapshot.height

\* @type: ($node, $message) => $answer;
OnSnapshot(node, m) ==
    LET new == CHOOSE snapshot \in m.snapshot : TRUE
        Accepting(after) == Reply(after, m, "Accepted", m.term, after.commit)
    IN IF new.index <= node.commit THEN Accepting(node)
       ELSE IF Holds(node, new.index, new.term) THEN Accepting([node EXCEPT !.commit = new.index])
       ELSE IF ~MayInstall(node, new) THEN Silent([node EXCEPT !.wanted = Max(@, new.height)])
       ELSE Accepting([node EXCEPT !.snapshot = new, !.log = <<>>, !.commit = new.index, !.applied = new.index])

\* Either answer names the entry after which the leader should go on.
\* @type: ($node, $message) => $answer;
OnProgress(node, m) ==
    LET match == Max(ProgressOf(node, m.sender).match, IF m.kind = "Accepted" THEN m.index ELSE 0)
    IN Silent(IF node.role # "leader" \/ m.sender \notin Members(node) THEN node
              ELSE [node EXCEPT !.progress = m.sender :> [next |-> Max(match, m.index) + 1, match |-> match] @@ @])

-----------------------------------------------------------------------------
\* A node's answer in full.
\* @type: ($node, $message) => $answer;
Answer(old, m) ==
    LET node == IF m.term > old.term THEN Following(old, m.term, "") ELSE old
    IN IF m.kind = "PreVote" THEN OnPreVote(old, m)
       ELSE IF m.kind = "PreVoted" THEN Counting(old, m, old.role = "precandidate" /\ m.term = old.term + 1)
       ELSE IF m.term < old.term
            THEN IF m.kind \in {"Vote", "Append", "Snapshot"} THEN Reply(old, m, "Outdated", old.term, 0)
                 ELSE Silent(old)
       ELSE CASE m.kind = "Vote" -> OnVote(node, m)
              [] m.kind = "Voted" -> Counting(node, m, node.role = "candidate")
              [] m.kind = "Append" -> OnAppend(Following(node, m.term, m.sender), m)
              [] m.kind = "Heartbeat" -> OnHeartbeat(Following(node, m.term, m.sender), m)
              [] m.kind = "Snapshot" -> OnSnapshot(Following(node, m.term, m.sender), m)
              [] m.kind \in {"Accepted", "Rejected"} -> OnProgress(node, m)
              [] OTHER -> Silent(node)

LeadersKinds == {"Append", "Heartbeat", "Snapshot"}

\* It may instead take from a message only the term, and who leads that.
\* @type: ($node, $message) => $node;
Skimming(node, m) ==
    IF m.kind \in {"PreVote", "PreVoted"} \/ m.term < node.term THEN node
    ELSE IF m.kind \in LeadersKinds THEN Following(node, m.term, m.sender)
    ELSE IF m.term > node.term THEN Following(node, m.term, "") ELSE node

\* These replies bind it to nothing new, so it may give one whatever it took from the message.
\* "Outdated" tells only its term, and so serves for any refusal.
\* @type: ($node, $message, Int) => Set($message);
IdleReplies(node, m, hint) ==
    LET \* @type: (Str, Int, Int) => $message;
        Saying(kind, term, index) == [Message(kind, m.receiver, m.sender, term) EXCEPT !.index = index]
    IN {Saying("Outdated", node.term, 0)} \cup
        IF m.kind = "PreVote" /\ IsUpToDate(node, m) THEN {Saying("PreVoted", m.term, 0)}
        ELSE IF m.kind \in LeadersKinds /\ m.term = node.term
        THEN {Saying("Accepted", m.term, node.commit), Saying("Rejected", m.term, hint)}
        ELSE {}

-----------------------------------------------------------------------------
\* Types, given the names of all nodes

\* @type: ($node, Set(Str)) => Bool;
IsNode(node, names) ==
    /\ node.role \in {"follower", "precandidate", "candidate", "leader"}
    /\ {node.vote, node.leader} \subseteq names \cup {""} /\ node.votes \cup DOMAIN node.progress \subseteq names
    /\ node.role \in {"follower", "leader"} <=> node.votes = {}
    /\ node.role \in {"precandidate", "candidate"} => node.leader = ""
    /\ node.role # "leader" => node.tip = NoBlock /\ node.pending = <<>> /\ DOMAIN node.progress = {}
    /\ 0 <= node.snapshot.index /\ node.snapshot.index <= node.applied
    /\ node.applied <= node.commit /\ node.commit <= LastIndex(node)
    /\ node.wanted \in Nat /\ TermAt(node, LastIndex(node)) \in 0..node.term
    /\ \A peer \in DOMAIN node.progress :
        LET known == node.progress[peer] IN 0 <= known.match /\ known.match < known.next /\ known.next <= LastIndex(node) + 1

\* @type: ($message, Set(Str)) => Bool;
IsMessage(m, names) ==
    /\ m.kind \in LeadersKinds \cup {"PreVote", "PreVoted", "Vote", "Voted", "Accepted", "Rejected", "Outdated", "Forward"}
    /\ m.sender \in names /\ m.receiver \in names \ {m.sender}
    /\ m.term \in Nat /\ m.index \in Nat /\ m.logTerm \in 0..m.term /\ m.commit \in Nat
    /\ (m.kind = "Snapshot" <=> m.snapshot # {}) /\ (m.kind = "Forward" <=> m.envelope # {})
=============================================================================
