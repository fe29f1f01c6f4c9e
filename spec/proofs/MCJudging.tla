------------------------------ MODULE MCJudging -----------------------------
(***************************************************************************)
(* The proof of validation within bounds, beside the wrong rules. TLC      *)
(* checks that real runs meet its assumptions and its invariant.           *)
(***************************************************************************)
EXTENDS ProveValidation, WrongValidation

TwoKeysAndPolicies == TwoKeys \cup KeyPolicies

\* The invariant of the induction along a block.
ViewsAgree ==
    Len(codes) < Len(chain) =>
        \E block \in {chain[Len(codes) + 1]} : \E given \in {JudgeAll(Committed, block).codes} : \A i \in 0..Len(block) :
            Agrees(SerialView(Committed, block, i), AlongUpTo(i, MeetsEveryClaim, Committed, block, Kept!Shown, given).past)

\* A later block refuses a stale read. It then accepts a transaction whose view has changed, but looks alike.
NothingInteresting ==
    ~ /\ Len(codes) = 2 /\ codes[2] = <<"MVCC_READ_CONFLICT", "VALID">>
      /\ LET View(index) == SerialView(LedgerAt(genesis, chain, 1), chain[2], index)
         IN IsRegular(chain[2][2]) /\ View(0) # View(1) /\ LookAlike(chain[2][2], View(0), View(1))
=============================================================================
