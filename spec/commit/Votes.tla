-------------------------------- MODULE Votes -------------------------------
(***************************************************************************)
(* One verdict, in parts. Each peer judges a transaction for its own       *)
(* contracts, by the checks of Rules, and the votes add up to Fabric's     *)
(* code.                                                                   *)
(*                                                                         *)
(* A vote follows from the chain alone. So it is the same whoever casts it *)
(* and whenever, and it may be sent before it is stored.                   *)
(***************************************************************************)
EXTENDS Filters

(*
  A bit would not do, since the first failure in Fabric's order gives the code:
    form    the code of the checks that come before any policy
    unmet   the code of each namespace whose policy is not met
    read    the place of the first read that fails, or 0

  @typeAlias: vote = { at: $position, contracts: Set(Str),
      form: Str, unmet: Str -> Str, read: Int };
*)
Votes_aliases == TRUE

\* @type: Set(Int) => Int;
LeastOrZero(places) == IF places = {} THEN 0 ELSE CHOOSE i \in places : \A j \in places : i <= j

\* @type: ($filter, $tx, $position, $view) => $vote;
VoteOn(filter, tx, p, view) ==
    LET blank == [at |-> p, contracts |-> Covered(filter, ContractsOf(tx)),
                  form |-> FormCode(tx, view), unmet |-> Empty, read |-> 0]
        unmet == {n \in Checked(tx) : Holds(filter, n) /\ NamespaceCode(tx, n, view) # "VALID"}
        stale == {i \in DOMAIN tx.reads : HoldsRead(filter, tx.reads[i]) /\ ReadCode(tx.reads[i], view) # "VALID"}
    IN IF blank.form # "VALID" THEN blank
       ELSE IF unmet # {} THEN [blank EXCEPT !.unmet = [n \in unmet |-> NamespaceCode(tx, n, view)]]
       ELSE [blank EXCEPT !.read = LeastOrZero(stale)]

\* Whether the transaction passes the policy stage.
\* @type: Set($vote) => Bool;
Admit(votes) == \A vote \in votes : vote.form = "VALID" /\ DOMAIN vote.unmet = {}

\* @type: ($vote, Set($vote)) => Int;
FirstStale(own, votes) == LeastOrZero({vote.read : vote \in votes} \ {0})

\* The votes cover all of the transaction's contracts. `repeated` says that an
\* earlier copy of its id in the block passed the policy stage.
\* @type: ($tx, $vote, Set($vote), Bool) => Str;
CodeFrom(tx, own, votes, repeated) ==
    LET CodeOf(n) == LET against == {vote \in votes : n \in DOMAIN vote.unmet}
                     IN IF against = {} THEN "VALID" ELSE (CHOOSE vote \in against : TRUE).unmet[n]
        stale == FirstStale(own, votes)
    IN IF own.form # "VALID" THEN own.form
       ELSE IF ~Admit(votes) THEN FirstFailure(Namespaces, CodeOf)
       ELSE IF repeated THEN "DUPLICATE_TXID"
       ELSE IF stale = 0 THEN "VALID"
       ELSE IF tx.reads[stale].kind = "get" THEN "MVCC_READ_CONFLICT" ELSE "PHANTOM_READ_CONFLICT"

\* A vote names only its first failure.
\* @type: $vote => Bool;
IsVote(vote) ==
    /\ IsPosition(vote.at) /\ vote.contracts # {} /\ vote.form \in Codes /\ vote.read \in Nat
    /\ \A n \in DOMAIN vote.unmet : vote.form = "VALID" /\ vote.unmet[n] \in Codes \ {"VALID"}
    /\ vote.read > 0 => vote.form = "VALID" /\ DOMAIN vote.unmet = {}
=============================================================================
