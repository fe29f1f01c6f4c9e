---------------------------- MODULE ProveDeferral ---------------------------
(***************************************************************************)
(* Deferral keeps its promise, for any number of peers, contracts, keys    *)
(* and transactions, whatever crashes and whatever becomes of the votes.   *)
(*                                                                         *)
(* By DeferralInvariant, each outcome on a disk is that peer's share of    *)
(* the serial verdict. Every contract has a peer, so the shares of a       *)
(* wholly decided block add up to the serial peer's step.                  *)
(***************************************************************************)
EXTENDS DeferralInvariant

CatchAllIsAPeer == CatchAll \in DOMAIN Listed

\* The auditor's ledger, and what Assemble would make of it.
\* @type: $ledger;
Audited == [codes |-> codes, state |-> state, ids |-> ids]
\* @type: $ledger;
Assembled ==
    LET number == Len(codes) + 1
        end == Joined(peers, number, chain[number], state)
    IN [codes |-> Append(codes, end.codes), state |-> Unexpired(end.state, number + 1),
        ids |-> UNION {StoredIds(peers[name], number + 1) : name \in Peers}]

\* Two more parts of the invariant: no peer comes or goes, and the auditor has the serial ledger.
PeersStay == Peers = DOMAIN Listed
LedgerIsSerial == By(LedgerSteps(0), Foreseen => Len(codes) <= Len(chain) /\ Audited = LedgerOf(Len(codes)))

-----------------------------------------------------------------------------
\* The shares add up

\* The catch-all peer takes what no other lists.
\* @type: Str => Bool;
ContractHasAPeer(contract) ==
    contract \in AllContracts \cup {Lifecycle} => \E name \in DOMAIN Listed : Covered(FilterOf(name), {contract}) # {}

\* @type: $position => Bool;
TransactionHasAPeer(p) ==
    LET tx == TxOf(p)
    IN p \in Positions =>
        By(/\ IsWellFormed(tx) /\ ContractHasAPeer(Lifecycle) /\ ContractHasAPeer(Unreadable) /\ ContractHasAPeer(tx.contract),
           /\ \E name \in DOMAIN Listed : Concerns(FilterOf(name), p)
           /\ \A key \in DOMAIN VerdictOf(p).updates :
                By(ContractHasAPeer(key[1]), \E name \in DOMAIN Listed : Holds(FilterOf(name), key[1])))

\* @type: (Str -> $peer, $position) => Bool;
IsWhole(all, p) == JoinedAt(all, p).code = VerdictOf(p).code /\ JoinedAt(all, p).updates = VerdictOf(p).updates

\* @type: (Str -> $peer, $position) => Bool;
SharesAddUp(all, p) ==
    /\ p \in Positions /\ DOMAIN all = DOMAIN Listed
    /\ \A name \in DOMAIN all :
        /\ Concerns(FilterOf(name), p) => p \in DOMAIN all[name].outcomes
        /\ p \in DOMAIN all[name].outcomes => IsShareOf(all[name].outcomes[p], FilterOf(name), VerdictOf(p))
    => By(/\ TransactionHasAPeer(p)
          /\ \A name \in DOMAIN all, key \in DOMAIN VerdictOf(p).updates :
                By(AffectsItsOwn(FilterOf(name), p), Holds(FilterOf(name), key[1]) => p \in DOMAIN all[name].outcomes),
          IsWhole(all, p))

\* The auditor's fold keeps pace with the serial peer's.
\* @type: (Int, Str -> $peer, Int, $block, $state) => Bool;
BlockAddsUp(count, all, number, block, start) ==
    LET end == Joined(all, number, SubSeq(block, 1, count), start)
    IN /\ number \in DOMAIN Future /\ count \in 0..Len(Future[number]) /\ start = LedgerOf(number - 1).state
       /\ \A i \in 0..(Len(Future[number]) - 1) : IsWhole(all, <<number, i>>)
       => By(ViewSteps(number, count) /\ (count > 0 => IsWhole(all, <<number, count - 1>>)),
             /\ Len(end.codes) = count /\ \A i \in 1..count : end.codes[i] = VerdictOf(<<number, i - 1>>).code
             /\ end.state = ViewOf(<<number, count>>).current)

\* @type: Int => Bool;
LedgerFollows(b) ==
    b \in DOMAIN Future => By(ChainUnfolds(b, b - 1, Origin, Future), LedgerOf(b) = ValidateBlock(LedgerOf(b - 1), Future[b]))

DecidedIsStored ==
    Foreseen => \A name \in Peers :
        /\ Decided(peers[name]) <= peers[name].height /\ \A n \in DOMAIN peers[name].blocks : Decided(peers[name]) < n

\* Assemble gives the next serial ledger, and so does Validation's Commit.
AssemblyIsSerial ==
    LET number == Len(codes) + 1
        end == Joined(peers, number, chain[number], state)
    IN Foreseen /\ MayAssemble =>
        By(CatchAll \in Peers /\ number \in DOMAIN chain /\ ForeseenBlock(genesis, chain, number),
        By(/\ \A i \in 0..(Len(Future[number]) - 1) : By(SharesAddUp(peers, <<number, i>>), IsWhole(peers, <<number, i>>))
           /\ BlockAddsUp(Len(chain[number]), peers, number, chain[number], state) /\ LedgerSteps(number),
           /\ number \in DOMAIN chain /\ Assembled.codes = LedgerOf(number).codes /\ Assembled.state = LedgerOf(number).state
           /\ By(IdsOfEarlierBlocks(number), Assembled.ids = LedgerOf(number).ids)))

ValidationIsSerial ==
    LET number == Len(codes) + 1
    IN Foreseen /\ number \in DOMAIN chain =>
        By(/\ By(ForeseenBlock(genesis, chain, number), chain[number] = Future[number]) /\ LedgerFollows(number)
           /\ ValidateBlockIsAFunction(Audited, chain[number], LedgerOf(number - 1), Future[number]),
           ValidateBlock(Audited, chain[number]) = LedgerOf(number))

\* Every step is one of Validation's, or leaves its variables alone.
StepsAreSerial == Foreseen => [Serial!Next]_<<submissionVars, ledgerVars>>

-----------------------------------------------------------------------------
\* The promise

\* Every outcome has the serial code.
CodesAreSerial ==
    Foreseen =>
        By(\A name \in Peers : \A p \in DOMAIN peers[name].results \cup DOMAIN peers[name].outcomes :
               By(p \in Positions /\ p[1] \in DOMAIN chain /\ ForeseenLedger(p[1], genesis, chain) /\ LedgerSteps(p[1]),
                  SerialAsOf(p[1]).codes[p[1]][p[2] + 1] = VerdictOf(p).code),
           SerialCodes)

\* With nothing deferred, the stored changers of a key are all those up to the peer's height.
SharesAreSerial ==
    Foreseen => \A name \in Peers :
        LET peer == peers[name]
            ledger == LedgerOf(peer.height)
        IN Decided(peer) = peer.height =>
            By(\A n \in DOMAIN peer.blocks : n > peer.height,
            By(/\ \A key \in Keys : By(HistoryOfALedger(peer.height, key),
                    /\ key \in DOMAIN ledger.state => ledger.state[key].value # ""
                    /\ Holds(FilterOf(name), key[1]) => Visible(Lookup(peer.state, key), key, peer.height + 1) = Lookup(ledger.state, key))
               /\ By(IdsOfEarlierBlocks(peer.height), DOMAIN peer.ids = ledger.ids)
               /\ By(ForeseenLedger(peer.height, genesis, chain), SerialAsOf(peer.height).state = ledger.state /\ SerialAsOf(peer.height).ids = ledger.ids),
               HoldsItsShare(peer)))

\* Each key of the serial state is on the disk of a peer that holds it.
DisksAreWhole ==
    Foreseen =>
        By(Done => \A key \in DOMAIN SerialAsOf(Len(chain)).state :
               By(/\ ForeseenLedger(Len(chain), genesis, chain) /\ HistoryOfALedger(Len(chain), key) /\ ContractHasAPeer(key[1])
                  /\ \A p \in Positions : Changes(p, key) =>
                        By(TransactionHasAPeer(p), \E name \in Peers : Holds(FilterOf(name), key[1])),
               By(/\ \E name \in Peers : Holds(FilterOf(name), key[1])
                  /\ \A name \in Peers : Holds(FilterOf(name), key[1]) =>
                        By(peers[name].height = Len(chain), key \in DOMAIN peers[name].state),
                  \E name \in Peers : key \in DOMAIN peers[name].state)),
           WholeState)

\* What a key held at the end of a wholly decided block: what the first later change found, if there is one.
\* @type: ($peer, Int, $key) => $entry;
EntryAsOf(peer, number, key) == Lookup(ReplacedAfter(peer, number) @@ peer.state, key)

PastEntriesAreKept ==
    Foreseen => \A name \in Peers, key \in Keys : \A number \in 0..Decided(peers[name]) :
        LET peer == peers[name]
            later == Only(peer.outcomes, {p \in DOMAIN peer.outcomes : p[1] > number})
            isReplaced == key \in DOMAIN ReplacedAfter(peer, number)
        IN By(/\ DOMAIN later \subseteq Positions /\ BeforeIsFirst(later, key)
              /\ \A p \in DOMAIN peer.outcomes : key \in DOMAIN peer.outcomes[p].found <=> Holds(FilterOf(name), key[1]) /\ Changes(p, key)
              /\ \A q \in Positions : Holds(FilterOf(name), key[1]) /\ Changes(q, key) /\ q \notin DOMAIN peer.outcomes =>
                    q[1] > number /\ \A p \in DOMAIN peer.outcomes : Changes(p, key) => ~Precedes(q, p),
              /\ isReplaced => Holds(FilterOf(name), key[1])
              /\ isReplaced /\ key \in DOMAIN peer.state => peer.state[key].version[1] > number
              /\ Holds(FilterOf(name), key[1]) => IsLeftBefore(EntryAsOf(peer, number, key), <<number + 1, 0>>, key))

\* So a query sees the serial state as of that block.
QueriesAreSerial ==
    Foreseen =>
        By(\A name \in Peers : \A number \in {0} \cup DOMAIN chain :
               LET peer == peers[name]
                   ledger == LedgerOf(number)
               IN number \in peer.base..Decided(peer) =>
                   By(/\ \A key \in Keys :
                            By(/\ HistoryOfALedger(number, key)
                               /\ Holds(FilterOf(name), key[1]) => IsLeftBefore(EntryAsOf(peer, number, key), <<number + 1, 0>>, key),
                            By(Holds(FilterOf(name), key[1]) =>
                                   /\ EntryAsOf(peer, number, key).version[1] <= number
                                   /\ Visible(EntryAsOf(peer, number, key), key, number + 1) = Lookup(ledger.state, key),
                               /\ key \in DOMAIN StateAsOf(peer, number) <=> Holds(FilterOf(name), key[1]) /\ key \in DOMAIN ledger.state
                               /\ key \in DOMAIN StateAsOf(peer, number) => StateAsOf(peer, number)[key] = ledger.state[key]))
                      /\ By(ForeseenLedger(number, genesis, chain), SerialAsOf(number).state = ledger.state),
                      StateAsOf(peer, number) = Held(peer.filter, SerialAsOf(number).state)),
           QueriesSeeAPrefix)
=============================================================================
