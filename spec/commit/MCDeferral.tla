----------------------------- MODULE MCDeferral -----------------------------
(***************************************************************************)
(* Deferral within bounds, checked against Validation.                     *)
(*                                                                         *)
(* The whole chain is ordered before the peers start, as in MCPipeline.    *)
(* The auditor assembles each block as soon as it can. No peer can tell,   *)
(* and what it reads no longer changes.                                    *)
(***************************************************************************)
EXTENDS Deferral, Bounds, Organisations

CONSTANTS
    \* How many times each mishap may happen.
    \* @type: Int;
    Crashes,
    \* @type: Int;
    LostVotes,
    \* @type: Int;
    RepeatedVotes

VARIABLES
    \* The last action and its arguments. Each action fills in those that it has.
    \* @type: { name: Str, peer: Str, other: Str, at: $position, height: Int, contracts: Set(Str), request: Set($tx) };
    action,
    \* @type: { crashes: Int, losses: Int, repeats: Int };
    budget,
    \* The serial ledger as of each block from 0, so that TLC works it out only once.
    \* @type: Seq($ledger);
    serial

View == <<vars, budget>>
allVars == <<vars, action, budget, serial>>

\* For SerialAsOf
Remembered(number) == serial[number + 1]

Named(name) ==
    [name |-> name, peer |-> "", other |-> "", at |-> NoVersion, height |-> 0, contracts |-> {}, request |-> {}]
Step(name, peer, p) == [Named(name) EXCEPT !.peer = peer, !.at = p]
Carrying(step, vote) == [step EXCEPT !.at = vote.at, !.contracts = vote.contracts]

Did(name, peer, p) == action' = Step(name, peer, p)
DidWith(name, message) == action' = Carrying(Step(name, message.to, NoVersion), message.vote)
Spend(kind) == budget[kind] > 0 /\ budget' = [budget EXCEPT ![kind] = @ - 1]

MCInit ==
    /\ Init /\ action = Named("Init")
    /\ budget = [crashes |-> Crashes, losses |-> LostVotes, repeats |-> RepeatedVotes]
    /\ LET Add(ledgers, block) == Append(ledgers, ValidateBlock(ledgers[Len(ledgers)], block))
       IN serial = ApaFoldSeqLeft(Add, <<SerialLedger(genesis, <<>>)>>, chain)

Unstarted == budget.crashes = Crashes /\ \A name \in Peers : peers[name].received = 0
Ordered == Unstarted => batch = <<>> /\ ~MaySubmit

MCEndorse(offer, repeat) ==
    /\ Unstarted /\ MaySubmit
    /\ \E id \in IF repeat THEN Taken ELSE NewIds, height \in Heights :
        LET request == [offer EXCEPT !.id = id]
        IN /\ Endorse(request, height)
           /\ action' = [Named("Endorse") EXCEPT !.height = height, !.request = {request}]
    /\ UNCHANGED <<organisationVars, budget, serial>>

MCCut ==
    /\ Cut /\ action' = Named("Cut")
    /\ serial' = Append(serial, ValidateBlock(serial[Len(serial)], batch))
    /\ UNCHANGED <<organisationVars, budget>>

MCSubmit == MCCut \/ \E offer \in Requests, repeat \in {FALSE, RepeatIds} : MCEndorse(offer, repeat)

Running == Ordered /\ ~MayAssemble /\ UNCHANGED serial

MCAssemble == Assemble /\ action' = Named("Assemble") /\ UNCHANGED <<budget, serial>>

MCOwnWork(name) ==
    \/ Deliver(name) /\ Did("Deliver", name, NoVersion)
    \/ \E p \in Waiting(peers[name]) : Vote(name, p) /\ Did("Vote", name, p)
    \/ CommitPartly(name) /\ Did("CommitPartly", name, NoVersion)

\* The steps that System shares.
MCFinish(name) ==
    \/ \E p \in Voted(peers[name]) : Decide(name, p) /\ Did("Decide", name, p)
    \/ CommitLate(name) /\ Did("CommitLate", name, NoVersion)

MCGossip ==
    \/ \E message \in network : Hear(message) /\ DidWith("Hear", message) /\ UNCHANGED budget
    \/ \E message \in network : Spend("repeats") /\ HearTwice(message) /\ DidWith("HearTwice", message)
    \/ \E message \in network : Spend("losses") /\ LoseVote(message) /\ DidWith("LoseVote", message)
    \/ \E asker \in Peers : \E voter \in Peers \ {asker} : \E vote \in Answers(asker, voter) :
        /\ Resend(asker, voter, vote) /\ UNCHANGED budget
        /\ action' = Carrying([Step("Resend", asker, NoVersion) EXCEPT !.other = voter], vote)

\* A crash that loses nothing would only use up the budget.
MCRecover(name) ==
    Spend("crashes") /\ Restarted(peers[name]) # peers[name] /\ Recover(name) /\ Did("Recover", name, NoVersion)

MCRun ==
    \/ MCAssemble
    \/ Running /\ \E name \in Peers : (MCOwnWork(name) \/ MCFinish(name)) /\ UNCHANGED budget
    \/ Running /\ MCGossip
    \/ Running /\ \E name \in Peers : MCRecover(name)

MCNext == MCSubmit \/ MCRun

\* A random walk picks evenly among the instances of a top-level \E, so these set its odds.
WalkNext ==
    \/ \E offer \in Requests, roll \in Die : MCEndorse(offer, RepeatIds /\ roll = 1)
    \/ \E chance \in BlockOdds : MCCut
    \/ MCAssemble
    \/ \E chance \in Die : Running /\ \E name \in Peers : (MCOwnWork(name) \/ MCFinish(name)) /\ UNCHANGED budget
    \/ \E chance \in 1..3 : Running /\ MCGossip
    \/ Running /\ \E name \in Peers : peers[name].height > 0 /\ MCRecover(name)

MCSpec == MCInit /\ [][MCNext]_allVars /\ WF_vars(MCNext)
WalkSpec == MCInit /\ [][WalkNext]_allVars

\* Both specs share Submit, so only the ledger's steps are left to check.
RefinesValidation == [][UNCHANGED ledgerVars \/ Serial!Commit]_vars

\* The Promise itself, restated because TLC names a failed property only at the top level.
Serializable == [][UNCHANGED ledgerVars \/ Serial!Kept!Serializable]_vars
Authorised == [][UNCHANGED ledgerVars \/ Serial!Kept!Authorised]_vars
ValidOnce == [][UNCHANGED ledgerVars \/ Serial!Kept!ValidOnce]_vars
Justified == [][UNCHANGED ledgerVars \/ Serial!Kept!Justified]_vars
Deterministic == [][UNCHANGED ledgerVars \/ Serial!Kept!Deterministic]_vars
=============================================================================
