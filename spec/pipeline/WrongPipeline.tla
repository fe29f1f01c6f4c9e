---------------------------- MODULE WrongPipeline ---------------------------
(***************************************************************************)
(* Mistakes that are not the paper's: each edge kind left out, and slips   *)
(* that an implementer might make. They show that every edge is needed and *)
(* that every check can fail.                                              *)
(***************************************************************************)
EXTENDS Published

\* For Kinds
Dropping(kind, earlier, later) == AllKinds(earlier, later) \ {kind}
NoRw(earlier, later) == Dropping("rw", earlier, later)
NoWr(earlier, later) == Dropping("wr", earlier, later)
NoWw(earlier, later) == Dropping("ww", earlier, later)
NoPr(earlier, later) == Dropping("pr", earlier, later)
NoPw(earlier, later) == Dropping("pw", earlier, later)
NoEpRw(earlier, later) == Dropping("ep-rw", earlier, later)
NoEpWr(earlier, later) == Dropping("ep-wr", earlier, later)
NoEpWw(earlier, later) == Dropping("ep-ww", earlier, later)
NoId(earlier, later) == Dropping("id", earlier, later)
NoConfig(earlier, later) == Dropping("config", earlier, later)

EdgesTo(targets, p) == UNION {{[later |-> p, earlier |-> q, kind |-> kind] : kind \in Kinds(q, p)} : q \in targets}

\* For EdgesFrom: a reader waits for the last writer alone. That one waits for the
\* writers before it, unless something like fate takes it out of the graph early.
EdgesToLastWriter(p) ==
    LET all == EdgesTo(waiting, p)
        Hidden(edge) == \E other \in all : other.kind = "rw" /\ Precedes(edge.earlier, other.earlier)
    IN {edge \in all : ~(edge.kind = "rw" /\ Hidden(edge))}

\* For EdgesFrom: a transaction's keys are indexed before they are looked up.
EdgesIncludingSelf(p) == EdgesTo(waiting \cup {p}, p)

\* For Flushed: clean-up goes by live versions, and overlooks tombstones.
FlushedExceptTombstones(number) == {key \in DOMAIN dirty : Lookup(dirty, key).version[1] = number}

\* For HasRoom: decided transactions keep their place in the window until they commit.
HasRoomBesideResults == Cardinality(waiting \cup DOMAIN results) < Window
=============================================================================
