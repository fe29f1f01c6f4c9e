------------------------------ MODULE Deferral ------------------------------
(***************************************************************************)
(* SmartFabric's deferred distributed commit (Thakkar and Natarajan,       *)
(* section 4.3), repaired so that the sparse peers of one organisation     *)
(* together are one full Fabric peer. The promise is at the end.           *)
(*                                                                         *)
(* The peers trust each other. The network may delay, reorder, repeat and  *)
(* lose their votes. A peer that is down takes no step, so a crash and its *)
(* recovery are one.                                                       *)
(*                                                                         *)
(* A worker reads all that it needs in the step in which it votes, and the *)
(* graph has room for every block received. System takes those apart.      *)
(***************************************************************************)
EXTENDS Submission, SparsePeer

CONSTANTS
    \* The contracts that each peer lists. The lists may overlap.
    \* @type: Str -> Set(Str);
    Listed,
    \* The peer that also takes every contract that nobody lists.
    \* @type: Str;
    CatchAll

VARIABLES
    \* @type: Str -> $peer;
    peers,
    \* @type: Set({ to: Str, vote: $vote });
    network,
    \* The ledger that an auditor has assembled from the peers' disks, as in Validation.
    \* @type: Seq(Seq(Str));
    codes,
    \* @type: $state;
    state,
    \* @type: Set(Int);
    ids

ledgerVars == <<codes, state, ids>>
organisationVars == <<peers, network, ledgerVars>>
vars == <<submissionVars, organisationVars>>

Peers == DOMAIN peers

\* @type: Str => $filter;
FilterOf(name) ==
    Listed[name] \cup IF name = CatchAll THEN AllContracts \ UNION {Listed[n] : n \in DOMAIN Listed} ELSE {}

Init ==
    /\ SubmissionInit
    /\ peers = [name \in DOMAIN Listed |-> NewPeer(FilterOf(name), genesis)]
    /\ network = {}
    /\ codes = <<>> /\ state = genesis /\ ids = {}

\* @type: (Str, $peer) => Bool;
Becomes(name, peer) == peers' = [peers EXCEPT ![name] = peer] /\ UNCHANGED <<submissionVars, ledgerVars>>

-----------------------------------------------------------------------------
\* A peer on its own

\* A peer receives its excerpt of the next block.
Deliver(name) ==
    LET peer == peers[name]
    IN /\ peer.received < Len(chain)
       /\ Becomes(name, Delivered(peer, ExcerptOf(peer.filter, chain[peer.received + 1])))
       /\ UNCHANGED network

\* @type: (Str, $position, $view) => Bool;
Cast(name, p, view) ==
    \E vote \in {VoteOn(peers[name].filter, TxAt(peers[name], p), p, view)} :
        LET concerned == {n \in Peers \ {name} : Covered(peers[n].filter, Audience(peers[name], p)) # {}}
        IN /\ Becomes(name, Casting(peers[name], vote))
           /\ network' = network \cup {[to |-> n, vote |-> vote] : n \in concerned}

\* A peer judges its share of a transaction, and tells the peers concerned.
Vote(name, p) == p \in Ready(peers[name]) /\ \E view \in {ViewAt(peers[name], p)} : Cast(name, p, view)

\* A peer adds up the votes, and releases the transactions that waited.
Decide(name, p) ==
    /\ p \in Decidable(peers[name])
    /\ \E outcome \in {OutcomeOf(peers[name], p)} : Becomes(name, Recording(peers[name], p, outcome))
    /\ UNCHANGED network

\* A peer stores the next block with what is decided so far, and the rest as deferred.
CommitPartly(name) ==
    LET peer == peers[name]
    IN /\ peer.height < peer.received /\ MayCommit(peer, peer.height + 1)
       /\ Becomes(name, Storing(peer, peer.height + 1))
       /\ UNCHANGED network

\* A peer stores the deferred transactions that it has decided since.
CommitLate(name) ==
    LET peer == peers[name]
    IN /\ Flushed(peer, peer.height) # {}
       /\ Becomes(name, Storing(peer, peer.height))
       /\ UNCHANGED network

\* A peer crashes, and starts again from its disk.
Recover(name) == Becomes(name, Restarted(peers[name])) /\ UNCHANGED network

-----------------------------------------------------------------------------
\* The network

\* A vote arrives.
Hear(message) ==
    /\ message \in network
    /\ Becomes(message.to, Hearing(peers[message.to], message.vote))
    /\ network' = network \ {message}

\* A vote arrives, and will again.
HearTwice(message) ==
    /\ message \in network
    /\ Becomes(message.to, Hearing(peers[message.to], message.vote))
    /\ UNCHANGED network

\* A vote is lost.
LoseVote(message) ==
    /\ message \in network
    /\ network' = network \ {message}
    /\ UNCHANGED <<submissionVars, peers, ledgerVars>>

\* @type: (Str, Str) => Set($vote);
Answers(asker, voter) ==
    LET awaited == UNION {Awaited(peers[asker], p) : p \in Voted(peers[asker])}
    IN {vote \in OwnVotes(peers[voter]) : vote.at \in awaited /\ vote.contracts \cap Lacking(peers[asker], vote.at) # {}}

\* A peer asks for a vote that it lacks, and another sends that again.
Resend(asker, voter, vote) ==
    /\ vote \in Answers(asker, voter) /\ [to |-> asker, vote |-> vote] \notin network
    /\ network' = network \cup {[to |-> asker, vote |-> vote]}
    /\ UNCHANGED <<submissionVars, peers, ledgerVars>>

-----------------------------------------------------------------------------
\* The auditor, who changes nothing in the peers

MayAssemble == \A name \in Peers : Decided(peers[name]) > Len(codes)

\* What the peers have stored of one transaction, put together.
\* @type: (Str -> $peer, $position) => { code: Str, updates: $state };
JoinedAt(all, p) ==
    LET parts == {all[n].outcomes[p] : n \in {n \in DOMAIN all : p \in DOMAIN all[n].outcomes}}
    IN [code |-> IF parts = {} THEN "NOT_VALIDATED" ELSE (CHOOSE part \in parts : TRUE).code,
        updates |-> [key \in UNION {DOMAIN part.updates : part \in parts} |->
                        (CHOOSE part \in parts : key \in DOMAIN part.updates).updates[key]]]

\* @type: (Str -> $peer, Int, $block, $state) => { codes: Seq(Str), state: $state };
Joined(all, number, block, start) ==
    LET \* @type: ({ codes: Seq(Str), state: $state }, $tx) => { codes: Seq(Str), state: $state };
        Join(sofar, tx) ==
            LET whole == JoinedAt(all, <<number, Len(sofar.codes)>>)
            IN [codes |-> Append(sofar.codes, whole.code), state |-> Updated(sofar.state, whole.updates)]
    IN ApaFoldSeqLeft(Join, [codes |-> <<>>, state |-> start], block)

\* The auditor joins the peers' outcomes for the next wholly decided block.
Assemble ==
    LET number == Len(codes) + 1
    IN /\ MayAssemble
       /\ \E end \in {Joined(peers, number, chain[number], state)} :
            codes' = Append(codes, end.codes) /\ state' = Unexpired(end.state, number + 1)
       /\ ids' = UNION {StoredIds(peers[name], number + 1) : name \in Peers}
       /\ UNCHANGED <<submissionVars, peers, network>>

-----------------------------------------------------------------------------
OwnWork(name) ==
    \/ Deliver(name) \/ CommitLate(name)
    \/ \E p \in Waiting(peers[name]) : Decide(name, p) \/ Vote(name, p)
    \/ CommitPartly(name)

Gossip ==
    \/ \E message \in network : Hear(message)
    \/ \E asker \in Peers, voter \in Peers : \E vote \in Answers(asker, voter) : Resend(asker, voter, vote)

Work == Gossip \/ Assemble \/ \E name \in Peers : OwnWork(name)

Mishap == (\E name \in Peers : Recover(name)) \/ \E message \in network : HearTwice(message) \/ LoseVote(message)

Next == (Submit /\ UNCHANGED organisationVars) \/ Work \/ Mishap

Spec == Init /\ [][Next]_vars /\ WF_vars(Work)

-----------------------------------------------------------------------------
\* The promise

\* The wholly decided prefix is the ledger of a serial peer.
Serial == INSTANCE Validation
THEOREM Spec => Serial!Spec

TypeOK ==
    /\ Serial!TypeOK
    /\ \A name \in Peers : IsPeer(peers[name]) /\ peers[name].received <= Len(chain)
    /\ \A message \in network : message.to \in Peers /\ IsVote(message.vote)

\* @type: Int => $ledger;
SerialAsOf(number) == SerialLedger(genesis, SubSeq(chain, 1, number))

\* Past that prefix too, every code that any peer has decided is the serial code.
SerialCodes ==
    \A name \in Peers :
        LET known == peers[name].results @@ peers[name].outcomes
        IN \A p \in DOMAIN known : known[p].code = SerialAsOf(p[1]).codes[p[1]][p[2] + 1]

\* @type: $peer => Bool;
HoldsItsShare(peer) ==
    Decided(peer) = peer.height =>
        /\ Unexpired(peer.state, peer.height + 1) = Held(peer.filter, SerialAsOf(peer.height).state)
        /\ DOMAIN peer.ids = SerialAsOf(peer.height).ids

Done == Len(codes) = Len(chain) /\ \A name \in Peers : Decided(peers[name]) = Len(chain)

\* With nothing deferred, a peer holds its share of a full peer's state and no more,
\* and the shares add up to the whole.
WholeState ==
    /\ \A name \in Peers : HoldsItsShare(peers[name])
    /\ Done => DOMAIN SerialAsOf(Len(chain)).state \subseteq UNION {DOMAIN peers[name].state : name \in Peers}

\* Meanwhile, a query sees a full peer's state as of a wholly decided block. It
\* never sees a write that has overtaken a deferred transaction.
QueriesSeeAPrefix ==
    \A name \in Peers : \A number \in {0} \cup DOMAIN chain :
        LET peer == peers[name]
        IN number \in peer.base..Decided(peer) => StateAsOf(peer, number) = Held(peer.filter, SerialAsOf(number).state)

\* A peer commits every block without a word from the others.
NeverBlocked == \A name \in Peers : peers[name].height = Len(chain) \/ ENABLED OwnWork(name)

NeverStuck == Done \/ ENABLED Work

NothingLeftBehind == Done => \A name \in Peers : peers[name] = Restarted(peers[name])

\* Of a chain that stops growing, once the mishaps stop.
EveryTransactionIsDecided == <>[]Done
=============================================================================
