------------------------------ MODULE Verdicts ------------------------------
(***************************************************************************)
(* What a verdict depends on, and what it changes. With these lemmas, the  *)
(* proof of a parallel validator need not look inside Judge.               *)
(***************************************************************************)
EXTENDS Dependencies, Failures, QuickGates

\* Walking a gate's tree gives what its list of organisations says. No other lemma looks
\* inside the tables of Values, so all of them hold for any tables of which this is true.
\* @type: Set(Str) => Bool;
GatesAgree(endorsers) == \A policy \in DOMAIN Gates : PassesGate(policy, endorsers) <=> HasEnough(policy, endorsers)

\* @type: ($tx, $position, $view) => Bool;
KeepsToItsWrites(tx, at, view) ==
    LET verdict == Judge(tx, at, view)
    IN /\ DOMAIN verdict.updates \subseteq Written(tx) /\ verdict.repolicied \subseteq DOMAIN tx.policies
       /\ verdict.admitted \subseteq {tx.id}
       /\ \A key \in DOMAIN verdict.updates :
            /\ verdict.code = "VALID" /\ verdict.updates[key].version = at
            /\ verdict.updates[key].value = "" => verdict.updates[key].policy = ""

\* Every read is a get or a range, and a config transaction sets no key's policy.
\* @type: $tx => Bool;
IsRegular(tx) ==
    /\ \A i \in DOMAIN tx.reads : tx.reads[i].kind \in {"get", "range"}
    /\ IsConfig(tx) => DOMAIN tx.policies = {}

\* Two verdicts are the same if each check on the way to them ends the same.
\* @type: ($tx, $position, $view, $tx, $position, $view) => Bool;
JudgedAlike(tx, at, one, same, there, other) ==
    By(/\ Checked(tx) = Checked(same) /\ FormCode(tx, one) = FormCode(same, other)
       /\ \A namespace \in Checked(tx) \cup {key[1] : key \in DOMAIN tx.policies} :
            By(DefinitionOf(namespace, one) = DefinitionOf(namespace, other),
               NamespaceCode(tx, namespace, one) = NamespaceCode(same, namespace, other))
       /\ \A i \in DOMAIN tx.reads : ReadCode(tx.reads[i], one) = ReadCode(same.reads[i], other),
    By(PolicyCode(tx, one) = PolicyCode(same, other),
    By(/\ Judge(tx, at, one).code = Judge(same, there, other).code
       /\ Judge(tx, at, one).repolicied = Judge(same, there, other).repolicied
       /\ Updates(tx, at, one.current) = Updates(same, there, other.current),
       Judge(tx, at, one) = Judge(same, there, other))))

\* Judge looks at no more than the edges guard.
\* @type: ($tx, $position, $view, $view) => Bool;
Locality(tx, at, one, other) == IsRegular(tx) /\ LookAlike(tx, one, other) => JudgedAlike(tx, at, one, tx, at, other)

\* A solver must be told this, since sets and functions that are equal may be written differently.
\* @type: ($tx, $position, $view, $tx, $position, $view) => Bool;
JudgeIsAFunction(tx, at, one, same, there, other) ==
    tx = same /\ at = there /\ one = other =>
        By(GatesAgree(tx.endorsers) /\ GatesAgree(same.endorsers),
        By(\A policy \in DOMAIN Gates : PassesGate(policy, tx.endorsers) = PassesGate(policy, same.endorsers),
           JudgedAlike(tx, at, one, same, there, other)))
=============================================================================
