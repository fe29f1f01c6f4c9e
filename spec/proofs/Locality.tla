------------------------------ MODULE Locality ------------------------------
(***************************************************************************)
(* Judge looks at no more than a worker copies, and changes no more than   *)
(* the edges guard. Overtaking rests on both. Only Apalache reads this.    *)
(*                                                                         *)
(* A state is any transaction with two reads, and any two views of it.     *)
(***************************************************************************)
EXTENDS Dependencies, AnyTransaction

VARIABLES
    \* @type: $tx;
    judged,
    \* @type: $position;
    at,
    \* @type: $view;
    serial,
    \* @type: $view;
    copy

\* A config transaction has no write set, and so sets no key's policy.
ProofInit ==
    /\ judged = AnyTransaction(0) /\ at = Gen(1) /\ serial = AnyView(0) /\ copy = AnyView(1)
    /\ IsConfig(judged) => DOMAIN judged.policies = {}

ProofNext == UNCHANGED <<judged, at, serial, copy>>

\* That they look alike is what SeesSerially promises.
Alike == LookAlike(judged, copy, serial)

\* The solver is slow at a whole verdict, so it is shown one field at a time.
Ours == Judge(judged, at, copy)
Theirs == Judge(judged, at, serial)

SameCode == Alike => Ours.code = Theirs.code
SameAdmitted == Alike => Ours.admitted = Theirs.admitted
SameRepolicied == Alike => \A key \in Keys : key \in Ours.repolicied <=> key \in Theirs.repolicied
SameUpdates == Alike /\ SameCode => Ours.updates = Theirs.updates

\* Clean-up finds an entry's block in its version.
KeepsToItsWrites ==
    LET verdict == Judge(judged, at, serial)
    IN /\ DOMAIN verdict.updates \cup verdict.repolicied \subseteq Written(judged)
       /\ verdict.admitted \subseteq {judged.id}
       /\ \A key \in DOMAIN verdict.updates : verdict.updates[key].version = at

\* For Consulted, and wrong: only the definitions that the endorser read.
\* @type: $tx => Set($key);
ConsultedByReads(tx) == KeysRead(tx, "get") \cup {Config}
=============================================================================
