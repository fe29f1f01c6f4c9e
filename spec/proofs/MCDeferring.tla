----------------------------- MODULE MCDeferring ----------------------------
(***************************************************************************)
(* ProveDeferral within bounds, and with the wrong rules at hand. TLC      *)
(* checks that real runs meet what the proof assumes and claims. The whole *)
(* chain is ordered at the start, and is the one foreseen.                 *)
(***************************************************************************)
EXTENDS ProveDeferral, PublishedCommit

VARIABLE
    \* The serial view and verdict at each position, so that TLC works them out only once.
    \* @type: $position -> { view: $view, verdict: $verdict };
    sights

\* For Origin, Future, Keys, LedgerOf, ViewOf and VerdictOf
OwnGenesis == genesis
OwnChain == chain
KeysInUse == DOMAIN genesis \cup UNION {Footprint(TxOf(p)) : p \in Positions}
RememberedView(p) == sights[p].view
RememberedVerdict(p) == sights[p].verdict

NoProphecy == [genesis |-> Empty, chain |-> <<>>]

SightAt(p) == LET view == SerialView(serial[p[1]], chain[p[1]], p[2]) IN [view |-> view, verdict |-> Judge(TxOf(p), p, view)]

ForeseeingInit == MCInit /\ sights = TLCEval([p \in Positions |-> SightAt(p)])
ForeseeingNext == MCNext /\ UNCHANGED sights
ForeseeingSpec == ForeseeingInit /\ [][ForeseeingNext]_<<allVars, sights>>

\* Fewer runs, for three peers: the second block comes only once the first transaction is stored everywhere.
IsFirstStored == \A name \in Peers : peers[name].height > 0 /\ ~InHand(peers[name], <<1, 0>>)
PacedSpec ==
    ForeseeingInit /\ [][ForeseeingNext /\ \A name \in Peers : peers'[name].received > 1 => IsFirstStored]_<<allVars, sights>>

\* A block is committed past a deferred transaction, and a later one repeats its id.
Overtaken ==
    Sparse({B}, << <<WithId(1, Blind(Put(A) @@ Put(D))), Blind(Delete(B))>>, <<WithId(1, Blind(Put(E)))>> >>)

AlwaysSerial == [][StepsAreSerial]_vars

\* A witness breaks this: a peer has crashed, two have stored one transaction, and the auditor has its block.
NothingInteresting ==
    ~(/\ budget.crashes < Crashes /\ Len(codes) > 0
      /\ \E p \in Positions : Cardinality({name \in Peers : p \in DOMAIN peers[name].outcomes}) > 1)
=============================================================================
