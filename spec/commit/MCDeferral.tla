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

-----------------------------------------------------------------------------
\* What each peer is held to. A slip here may cost only speed, or change a code only on a longer chain.

\* Repeats within a block are left to the votes, so a peer's view has no admitted ids.
SeesItsShare(name, p, view) ==
    \E ours \in {view}, theirs \in {SerialView(SerialAsOf(p[1] - 1), chain[p[1]], p[2])} :
        LookAlike(ShareAt(peers[name], p), ours, [theirs EXCEPT !.admitted = {}])

VotersSeeTheSerialView == \A name \in Peers : \A p \in Ready(peers[name]) : SeesItsShare(name, p, ViewAt(peers[name], p))

InChain(p) == chain[p[1]][p[2] + 1]
IsEarlier(q, p) == 100 * q[1] + q[2] < 100 * p[1] + p[2]

\* A peer holds back its vote exactly while an earlier transaction touches the same keys there, or is a copy.
WaitsOnlyForConflicts ==
    \A name \in Peers :
        LET peer == peers[name]
            Touches(p, q) == \E key \in Written(InChain(p)) \cap Footprint(ShareOf(peer.filter, InChain(q))) : Holds(peer.filter, key[1])
        IN \E undecided \in {Waiting(peer)} :
            Ready(peer) = {p \in undecided : /\ \A vote \in peer.cast : vote.at # p
                                             /\ \A q \in undecided : IsEarlier(q, p) =>
                                                  ~(Touches(p, q) \/ Touches(q, p) \/ (p[1] = q[1] /\ InChain(p).id = InChain(q).id))}

\* Having voted, it waits exactly while it lacks a vote on the transaction or on an earlier copy in its block.
WaitsOnlyForVotes ==
    \A name \in Peers :
        LET peer == peers[name]
            HasAll(q) == \A contract \in ContractsOf(InChain(q)) : \E vote \in peer.heard : vote.at = q /\ contract \in vote.contracts
        IN Decidable(peer) = {p \in {vote.at : vote \in peer.cast} :
                                 \A i \in 0..p[2] : InChain(<<p[1], i>>).id = InChain(p).id => HasAll(<<p[1], i>>)}

\* Its tables follow from the chain and its outcomes.
BooksAreKept ==
    \A name \in Peers :
        LET peer == peers[name]
            known == peer.results @@ peer.outcomes
        IN /\ \A id \in DOMAIN peer.ids : id \in SerialAsOf(peer.ids[id]).ids \ SerialAsOf(peer.ids[id] - 1).ids
           /\ DOMAIN peer.ids = SerialAsOf(peer.height).ids
           /\ DOMAIN peer.dirty = UNION {DOMAIN peer.results[p].updates : p \in DOMAIN peer.results}
           /\ \A p \in DOMAIN peer.results : \A key \in DOMAIN peer.results[p].updates : ~IsEarlier(peer.dirty[key].version, p)
           /\ \A p \in DOMAIN known : /\ known[p].vote.contracts = Covered(peer.filter, ContractsOf(InChain(p)))
                                      /\ p[1] \in DOMAIN peer.blocks => known[p].vote \in peer.heard
           /\ \A vote \in peer.heard : vote.at[1] \in DOMAIN peer.blocks \/ vote.at[1] > peer.received

\* The disk changes only in a commit, which stores all that is decided up to its block. The first
\* transaction that it defers lacks the vote of another peer.
CommitsWhatItCan ==
    [][\A name \in Peers :
        LET old == peers[name]
            new == peers'[name]
            deferred == {p \in Waiting(new) : p[1] <= new.height}
        IN /\ new.filter = old.filter /\ new.base = old.base
           /\ IF action'.peer = name /\ action'.name \in {"CommitPartly", "CommitLate"}
              THEN /\ new.height = old.height + (IF action'.name = "CommitPartly" THEN 1 ELSE 0) /\ new # old
                   /\ new.outcomes @@ new.results = old.outcomes @@ old.results /\ \A p \in DOMAIN new.results : p[1] > new.height
                   /\ new.cast = old.cast /\ \A vote \in old.heard \ new.heard : vote.at[1] \notin DOMAIN new.blocks
                   /\ new.height > old.height => \A p \in deferred :
                        (p \in Voted(new) /\ Awaited(new, p) # {}) \/ \E q \in deferred : IsEarlier(q, p)
              ELSE /\ <<new.height, new.state, new.ids, new.outcomes>> = <<old.height, old.state, old.ids, old.outcomes>>
                   /\ action'.name = "Recover" \/ old.heard \subseteq new.heard]_peers

\* A vote goes at once to the peers that need it, and again only to one that lacks it. Whoever needs it keeps it.
VotesReachWhoNeedsThem ==
    [][LET p == action'.at
           name == action'.peer
           IsIt(vote) == vote.at = p /\ vote.contracts = action'.contracts
           Needs(n) == \E i \in (p[2] + 1)..Len(chain[p[1]]) :
                           chain[p[1]][i].id = InChain(p).id /\ Covered(peers[n].filter, ContractsOf(chain[p[1]][i])) # {}
       IN /\ network \ network' = IF action'.name \notin {"Hear", "LoseVote"} THEN {}
                                  ELSE {m \in network : m.to = name /\ IsIt(m.vote)}
          /\ CASE action'.name \in {"Vote", "Report"} ->
                    network' = network \cup [to : {n \in Peers \ {name} : Needs(n)}, vote : peers'[name].cast \ peers[name].cast]
               [] action'.name = "Resend" ->
                    /\ Needs(name) /\ \A m \in network' \ network : m.to = name
                    /\ ~(action'.contracts \subseteq UNION {vote.contracts : vote \in {vote \in peers[name].heard : vote.at = p}})
               [] OTHER -> network' \subseteq network
          /\ action'.name \in {"Hear", "HearTwice"} /\ (p[1] > peers[name].height \/ \E q \in Waiting(peers[name]) : q[1] = p[1])
                => \E vote \in peers'[name].heard : IsIt(vote)]_<<vars, budget>>
=============================================================================
