----------------------------- MODULE MCAnySender ----------------------------
(***************************************************************************)
(* The proof of AnySender within bounds, beside the wrong rules. TLC       *)
(* checks that Relay's own sender is one of those that it covers.          *)
(***************************************************************************)
EXTENDS AnySender, WrongRelay

\* The peer has taken a part of one block, and is about to take the next.
NothingInteresting ==
    ~(Len(accepted) = 1 /\ Cardinality(DOMAIN accepted[1].bodies) \in 1..(Len(accepted[1].labels) - 1) /\ Passing # {})
=============================================================================
