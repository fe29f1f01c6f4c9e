---------------------------- MODULE WrongOrdering ---------------------------
(* Wrong rules for Ordering. A model puts one in place of the right definition. *)
EXTENDS Scenarios

\* For MayCommit: any entry commits once a majority holds it.
CommitByCounting(node, index) == TRUE

\* For Recovered: the vote was never written to disk.
RecoveredWithoutVote(node) ==
    [Following(node, node.term, "") EXCEPT !.applied = node.snapshot.index, !.wanted = 0, !.vote = ""]

\* For Recovered: the disk is restored from a backup, taken at genesis.
RecoveredFromOldDisk(node) == NewNode

\* For MayCut: a new leader cuts at once, from its last stored block (FAB-13447).
CutEarly(node) == TRUE

\* For TipAfter: a leader goes on cutting while a change of consenters is in flight.
TipWhateverItHolds(block) == block

\* For Stored: a block is appended whatever its number.
StoredUnchecked(blocks, block) == IF block = NoBlock THEN blocks ELSE Append(blocks, block)

\* For MayInstall: a snapshot is installed and acknowledged before its blocks are there.
InstallAtOnce(node, snapshot) == TRUE

\* For Connects: a follower compares the index of the previous entry, but not its term.
ConnectsByIndex(node, m) == m.index <= LastIndex(node)

\* For EntriesFor: a leader sends an entry's term, and leaves out its block.
EntryWithoutBlock(n, peer, after, last) ==
    [Message("Append", n, peer, nodes[n].term) EXCEPT
        !.index = after, !.logTerm = TermAt(nodes[n], after),
        !.entries = IF last = after THEN <<>> ELSE <<[term |-> TermAt(nodes[n], after + 1), block |-> NoBlock]>>]

\* For TimerRuns: the timer is not stopped when the batch is cut.
TimerNeverStops(node) == node.tip # NoBlock

\* For FirstEntries: a new leader adds no entry, yet waits for the older ones to commit.
NoFirstEntry(node) == <<>>
=============================================================================
