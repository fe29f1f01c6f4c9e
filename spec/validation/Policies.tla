------------------------------ MODULE Policies ------------------------------
(***************************************************************************)
(* Whether a list of signatures meets a policy, such as two out of three.  *)
(*                                                                         *)
(* Evaluation is greedy. A leaf takes the first unused signer that fits.   *)
(* A gate tries all its rules, even once it has enough: one that succeeds  *)
(* keeps what it took, and one that fails gives it back. So AND(OR(A,B),B) *)
(* fails when A and B sign.                                                *)
(***************************************************************************)
EXTENDS Integers, Sequences, FiniteSets, Apalache

(*
  A policy is its tree, written out from left to right: "open" starts a gate
  that needs so many of its rules, "leaf" asks for a role, and "close" ends the
  gate. A signer whose msp is "" has no organisation.

  @typeAlias: token = { kind: Str, needed: Int, msp: Str, role: Str };
  @typeAlias: signature = { signer: Str, msp: Str, role: Str, verifies: Bool };
  @typeAlias: gate = { needed: Int, met: Int, unused: Set(Int) };
*)
Policies_aliases == TRUE

\* A bad signature is dropped, and is never fatal. A signer counts once.
\* @type: Seq($signature) => Set(Int);
Accepted(signatures) ==
    LET sound == {i \in DOMAIN signatures : signatures[i].verifies /\ signatures[i].msp # ""}
    IN {i \in sound : \A j \in sound : j < i => signatures[j].signer # signatures[i].signer}

\* @type: ($signature, $token) => Bool;
Fits(signature, leaf) == signature.msp = leaf.msp /\ leaf.role \in {"member", signature.role}

\* The stack holds the gates that are open, the innermost first.
\* @type: (Seq($token), Seq($signature)) => Bool;
IsMet(policy, signatures) ==
    LET \* @type: (Seq($gate), Set(Int)) => Seq($gate);
        Succeed(stack, unused) == [stack EXCEPT ![1].met = @ + 1, ![1].unused = unused]
        \* @type: (Seq($gate), $token) => Seq($gate);
        Step(stack, token) ==
            LET gate == Head(stack)
                fitting == {i \in gate.unused : Fits(signatures[i], token)}
            IN CASE token.kind = "open" -> <<[needed |-> token.needed, met |-> 0, unused |-> gate.unused]>> \o stack
                 [] token.kind = "close" -> IF gate.met >= gate.needed THEN Succeed(Tail(stack), gate.unused)
                                            ELSE Tail(stack)
                 [] OTHER -> IF fitting = {} THEN stack
                             ELSE Succeed(stack, {i \in gate.unused : i \in fitting => \E j \in fitting : j < i})
    IN Head(ApaFoldSeqLeft(Step, <<[needed |-> 1, met |-> 0, unused |-> Accepted(signatures)]>>, policy)).met = 1

\* A channel's ANY, ALL or MAJORITY. Each of its policies sees all the signers.
\* @type: (Str, Seq(Seq($token)), Seq($signature)) => Bool;
QuorumIsMet(rule, policies, signatures) ==
    LET met == Cardinality({i \in DOMAIN policies : IsMet(policies[i], signatures)})
    IN \/ met = Len(policies)
       \/ rule = "ANY" /\ met > 0
       \/ rule = "MAJORITY" /\ 2 * met > Len(policies)
=============================================================================
