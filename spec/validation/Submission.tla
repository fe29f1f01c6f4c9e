----------------------------- MODULE Submission -----------------------------
(***************************************************************************)
(* Execute and order: how transactions reach a peer's validator.           *)
(*                                                                         *)
(* An endorser runs a request on its own state, which may be at any height *)
(* of the chain: behind the validating peer, or ahead of it. Since that    *)
(* height is free, endorsing and queueing can be one step with no loss.    *)
(* The ordering service is one chain that only grows.                      *)
(***************************************************************************)
EXTENDS Rules

CONSTANTS
    \* Transactions before execution: their reads name keys but no versions yet.
    \* @type: Set($tx);
    Requests,
    \* The state at block 0, and any blocks already ordered when the peer starts.
    \* @type: Set({ genesis: $state, chain: Seq($block) });
    Starts

VARIABLES
    \* @type: $state;
    genesis,
    \* The ordered blocks, from block 1.
    \* @type: Seq($block);
    chain,
    \* The transactions that wait for the next block.
    \* @type: $block;
    batch

submissionVars == <<genesis, chain, batch>>

\* @type: ($tx, $state) => $tx;
Simulate(request, snapshot) ==
    LET \* @type: (Seq($read), $read) => Seq($read);
        Record(reads, read) ==
            Append(reads, [read EXCEPT !.seen = [key \in DOMAIN @ |-> Lookup(snapshot, key).version]])
    IN [request EXCEPT !.reads = ApaFoldSeqLeft(Record, <<>>, @)]

SubmissionInit ==
    /\ \E start \in Starts : genesis = start.genesis /\ chain = start.chain
    /\ batch = <<>>

\* A client has a request endorsed by a peer that has committed `height` blocks,
\* and the orderer queues it. A config transaction goes alone in its block.
Endorse(request, height) ==
    /\ IF batch = <<>> THEN TRUE ELSE ~IsConfig(request) /\ ~IsConfig(batch[1])
    /\ batch' = Append(batch, Simulate(request, SerialLedger(genesis, SubSeq(chain, 1, height)).state))
    /\ UNCHANGED <<genesis, chain>>

\* The block that a batch becomes. Fabric's orderer keeps every transaction, in the order of arrival.
\* @type: $block => $block;
Arranged(txs) == txs

\* The orderer cuts a block, unless nothing is left of the batch.
Cut ==
    /\ batch # <<>>
    /\ LET block == Arranged(batch) IN IF block = <<>> THEN UNCHANGED chain ELSE chain' = Append(chain, block)
    /\ batch' = <<>>
    /\ UNCHANGED genesis

Submit ==
    \/ \E request \in Requests, height \in {0} \cup DOMAIN chain : Endorse(request, height)
    \/ Cut

SubmissionTypeOK ==
    /\ IsState(genesis)
    /\ \A i \in DOMAIN batch : IsTransaction(batch[i]) /\ (IsConfig(batch[i]) => Len(batch) = 1)
    /\ \A b \in DOMAIN chain :
        chain[b] # <<>> /\ \A i \in DOMAIN chain[b] : IsTransaction(chain[b][i]) /\ (IsConfig(chain[b][i]) => Len(chain[b]) = 1)
=============================================================================
