------------------------- MODULE PublishedSnapshots -------------------------
(***************************************************************************)
(* The SmartFabric paper's way of taking a snapshot, the choices that it   *)
(* leaves open, and one slip.  docs/findings.md says which is which.       *)
(***************************************************************************)
EXTENDS MCSnapshots

\* Which positions the query on the index finds.
InRange(p) == p[1] <= transfer.number
InPrintedRange(p) == ~Precedes(<<transfer.number - 1, 0>>, p)

\* Which transactions the index counts.
IsValid(peer, p) == p \in DOMAIN peer.outcomes /\ peer.outcomes[p].code = "VALID"
Indexed(peer, p) == IsValid(peer, p)
ValidOrDeferred(peer, p) == IsValid(peer, p) \/ p \notin DOMAIN peer.outcomes
ValidOrNot(peer, p) == TRUE

\* For Copied: the index names the keys. Each comes from the state if its version is
\* in range, and otherwise from the write set of its last writer in range.
CopiedFromWriteSets(peer, source) ==
    LET positions == UNION {{<<n, i - 1>> : i \in DOMAIN chain[n]} : n \in 1..peer.height}
        found == {p \in positions : InRange(p) /\ Indexed(peer, p)}
        WritesAt(p) == Held(transfer.contracts, chain[p[1]][p[2] + 1].writes)
        EntryOf(key) ==
            LET writers == {p \in found : key \in DOMAIN WritesAt(p)}
                last == CHOOSE p \in writers : \A q \in writers : ~Precedes(p, q)
            IN IF key \in DOMAIN peer.state /\ InRange(peer.state[key].version) THEN peer.state[key]
               ELSE [version |-> last, value |-> WritesAt(last)[key], policy |-> ""]
    IN IF source = "index" THEN Empty
       ELSE Updated(Held({}, peer.state), [key \in UNION {DOMAIN WritesAt(p) : p \in found} |-> EntryOf(key)])

\* For MayDonate: any committed block will do.
OnceCommitted(peer, number) == number \in peer.base..peer.height

\* For CopiedIds: "the State DB copy would suffice".
NoIds(peer) == Empty

\* For Sources
IndexFirst == <<"index", "state">>
=============================================================================
