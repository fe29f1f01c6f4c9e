------------------------------ MODULE ProveLogs -----------------------------
(***************************************************************************)
(* The second half of ProveOrdering: given that elections are safe, all    *)
(* links at an index and a term are the same, and so logs match. Only      *)
(* Apalache reads this module.                                             *)
(***************************************************************************)
EXTENDS ProveOrdering

VARIABLES
    \* Any index and term, chosen at the start. No action reads them, so what is proved
    \* of them holds of all. That is far quicker than a proof of all at once.
    \* @type: { index: Int, term: Int };
    watched,
    \* A record of the link that appeared there when there was none.
    \* @type: $link;
    original

WatchedLinks == LinksAt(watched.index, watched.term)
Watching ==
    /\ UNCHANGED watched
    /\ original' = IF WatchedLinks # {} THEN original
                   ELSE LET new == WatchedLinks' IN IF new = {} THEN original ELSE CHOOSE link \in new : TRUE

WatchedTermIsDecided == Whole(DecidedIfWritten(watched.term))
WatchedLeaderIsAhead == Whole(LeaderReaches(watched.index, watched.term))
WatchedLinksAreCopies == \A link \in WatchedLinks : link = original

WatchedLinksAgree == OneLinkAt(watched.index, watched.term)

WatchedInit == ProofInit /\ watched = Gen(1) /\ original = Gen(1) /\ (WatchedLinks = {} \/ original \in WatchedLinks)
WatchedNext == Next /\ Watching

\* The proof of ElectionSafety shows that every step keeps these.
AnySafeState ==
    /\ AnyState /\ watched = Gen(1) /\ original = Gen(1)
    /\ WellFormed /\ FixedConsenters /\ IndexesInOrder
    /\ VotesAreRemembered /\ OneVotePerTerm /\ LedTermsAreDecided /\ OneLeaderPerTerm

\* The watched link is in flight, too.
InterestingAndWatched ==
    Interesting /\ \E m \in network : \E link \in LinksAfter(m.index, m.logTerm, m.entries) :
        link.index = watched.index /\ link.entry.term = watched.term

\* The last step to LogMatching starts from WatchedLinksAgree for every index and term, which is LinksAgree.
AnyAgreeingState == AnyState /\ watched = Gen(1) /\ original = Gen(1) /\ LinksAgree

-----------------------------------------------------------------------------
\* WrongOrdering's rule for Connects, with a type: a follower does not compare the previous entry's term.
\* @type: ($node, $message) => Bool;
ConnectsByIndex(node, m) == m.index <= LastIndex(node)

SomeAppend == (\E m \in network : m.kind = "Append" /\ ReceiveCopy(m)) /\ Watching
=============================================================================
