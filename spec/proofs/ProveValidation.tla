--------------------------- MODULE ProveValidation --------------------------
(***************************************************************************)
(* Validation's own Init and Next keep the Promise, in every run.          *)
(*                                                                         *)
(* Between blocks, the peer's ledger agrees with what the chain shows, so  *)
(* Judging covers each Commit. The ledger is also the serial one of its    *)
(* height, so no other honest peer has other codes.                        *)
(***************************************************************************)
EXTENDS Judging

\* Assumed: a flaw is one of Fabric's, Namespaces lacks no namespace, and the genesis has no tombstone.

\* @type: Seq($block) => Bool;
AreJudgeable(blocks) == \A b \in DOMAIN blocks : \A i \in DOMAIN blocks[b] : IsJudgeable(blocks[b][i])

RequestsAreJudgeable == \A request \in Requests : IsJudgeable(request)
StartsAreJudgeable == \A start \in Starts : HasNoTombstone(start.genesis) /\ AreJudgeable(start.chain)

-----------------------------------------------------------------------------
\* @type: $ledger;
Committed == [codes |-> codes, state |-> state, ids |-> ids]

\* Endorsing changes only what a request has read.
AllAreJudgeable == AreJudgeable(chain) /\ \A i \in DOMAIN batch : IsJudgeable(batch[i])

\* A delete leaves nothing in the state.
NoTombstones == HasNoTombstone(state)

\* Each committed transaction has a code.
CodesFitBlocks ==
    /\ Len(codes) <= Len(chain) /\ \A b \in DOMAIN codes : Len(codes[b]) = Len(chain[b])
    /\ codes = <<>> => state = genesis

\* The ids are those of the committed transactions.
KnowsTheIds == ids = UNION {IdsIn(chain[b]) : b \in DOMAIN codes}

\* The ledger is the fold of the committed blocks.
IsSerial == By(ChainUnfolds(Len(codes), Len(codes) - 1, genesis, chain), Committed = LedgerAt(genesis, chain, Len(codes)))

-----------------------------------------------------------------------------
\* What each step does

Commits == Len(codes') > Len(codes)

StaysSerial ==
    LET height == Len(codes)
        serial == LedgerAt(genesis, chain, height)
    IN By(/\ Commits => /\ ChainUnfolds(height + 1, height, genesis, chain)
                        /\ ValidateBlockIsAFunction(Committed, chain[height + 1], serial, chain[height + 1])
          /\ Len(chain') > Len(chain) => SamePrefix(height, genesis, chain, chain'),
          IsSerial')

CommitIsSound ==
    Commits => By(Agrees(FirstView(state, ids), Kept!Shown) /\ BlockKeepsThePromise(Committed, chain[Len(codes) + 1], Kept!Shown),
                  /\ Kept!Serializable /\ Kept!Authorised /\ Kept!ValidOnce /\ Kept!Justified
                  /\ NoTombstones')

CommitIsDeterministic == Commits => By(CodesStay(Len(chain), Len(codes) + 1, genesis, chain), Kept!Deterministic)

KeepsThePromise == [Kept!Next]_(Kept!vars)
=============================================================================
