----------------------------- MODULE LoggedRules ----------------------------
(***************************************************************************)
(* Rules, for real transactions. What takes cryptography is read from the  *)
(* event's `trusted` part: whether signatures are good and meet a policy,  *)
(* and whether a range matches its Merkle summary. Rules decides the rest. *)
(***************************************************************************)
EXTENDS Submission, Dependencies, EventLog

\* For each contract, the keys that hold its definition. It is defined if the first exists.
CONSTANT Definitions

\* The definitions that those below replace.
Plain == INSTANCE Dependencies

AllWell == [refused |-> "", unmet |-> Empty, stale_summary |-> 0]

\* For Definition
FirstDefinitionKey(contract) == Definitions[contract][1]

\* For Consulted
ConsultedWithDefinitions(tx) ==
    Plain!Consulted(tx) \cup UNION {{Definitions[c][i] : i \in DOMAIN Definitions[c]} : c \in Checked(tx) \ {Lifecycle}}

\* For FormCode
LoggedFormCode(tx, view) == IF Event.trusted.refused = "" THEN Plain!FormCode(tx, view) ELSE Event.trusted.refused

\* For Meets and NamespaceCode. A policy is met unless the log says otherwise.
MetUnlessLogged(tx, policy, view) == TRUE
LoggedNamespaceCode(tx, namespace, view) ==
    IF namespace \in DOMAIN Event.trusted.unmet THEN Event.trusted.unmet[namespace]
    ELSE Plain!NamespaceCode(tx, namespace, view)

\* For ReadCode. A summarised range has its place in the transaction as `summary`.
LoggedReadCode(read, view) ==
    IF "summary" \notin DOMAIN read THEN Plain!ReadCode(read, view)
    ELSE IF read.summary = Event.trusted.stale_summary THEN "PHANTOM_READ_CONFLICT" ELSE "VALID"

-----------------------------------------------------------------------------
\* The transactions of the next block wait to be Cut, each with its keys worked out once.
Batch ==
    /\ batch' = [i \in DOMAIN Event.txs |->
                    [touches |-> Footprint(Event.txs[i]), changes |-> Written(Event.txs[i])] @@ Event.txs[i]]
    /\ UNCHANGED <<genesis, chain>>

\* Then Conflicts is empty. This is far quicker to find out.
Apart(one, other) == one.changes \cap other.touches = {} /\ other.changes \cap one.touches = {} /\ one.id # other.id

Live(entries, keys) == Only(entries, {key \in keys : Lookup(entries, key) # Absent})

\* The log's policy outcome is trusted only for the right definitions, key policies and configuration.
SawSettled(tx, view) == Agree("settled", Live(view.settled, Consulted(tx) \cup Written(tx)), Event.settled)
=============================================================================
