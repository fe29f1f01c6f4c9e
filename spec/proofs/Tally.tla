-------------------------------- MODULE Tally -------------------------------
(***************************************************************************)
(* What Deferring takes on trust: votes that were cast on the serial view, *)
(* and that cover a transaction's contracts, add up to Judge's verdict.    *)
(* These are the real operators, on real values. ProveTally checks it.     *)
(***************************************************************************)
EXTENDS SparsePeer

\* A peer's view need be right only about the transaction's id, and the footprint of its share.
\* @type: ($tx, Set($key), $view, $view) => Bool;
RightAbout(tx, footprint, view, serial) ==
    /\ (tx.id \in view.used) = (tx.id \in serial.used)
    /\ \A key \in footprint :
        /\ Lookup(view.settled, key) = Lookup(serial.settled, key)
        /\ Lookup(view.current, key) = Lookup(serial.current, key)
        /\ (key \in view.written) = (key \in serial.written)
        /\ (key \in view.repolicied) = (key \in serial.repolicied)

\* @type: (Set($vote), $tx) => Bool;
Cover(votes, tx) == \A contract \in ContractsOf(tx) : \E vote \in votes : contract \in vote.contracts
=============================================================================
