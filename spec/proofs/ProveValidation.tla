--------------------------- MODULE ProveValidation --------------------------
EXTENDS Judging, Failures, QuickGates, WrongRules

CONSTANTS
    \* @type: Set($tx);
    Transactions,
    \* @type: $state;
    Genesis

Listed == {Namespaces[i] : i \in DOMAIN Namespaces}
WellFormed == \A tx \in Transactions : tx.flaw \in Flaws /\ Config \notin DOMAIN tx.policies /\ Checked(tx) \subseteq Listed
Live == \A key \in DOMAIN Genesis : Genesis[key].value # ""
Init == StartFrom(Genesis)
Next == (\E tx \in Transactions : JudgeOne(tx)) \/ EndBlock
=============================================================================
