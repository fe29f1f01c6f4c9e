--------------------------- MODULE ProvePipeline ----------------------------
(***************************************************************************)
(* Pipeline refines Validation, for any number of transactions, keys and   *)
(* workers, and any window.                                                *)
(*                                                                         *)
(* By Overtaking, each result is the ghost's verdict. So Commit's fold and *)
(* ValidateBlock's both pass through the ghost's views, and end alike.     *)
(* The other steps leave Validation's variables alone, or are its own.     *)
(***************************************************************************)
EXTENDS Overtaking

\* Simulation fills in versions, and leaves each read its kind. This is by induction on the reads.
\* @type: (Int, $tx, $state) => Bool;
SimulationKeepsKinds(count, request, snapshot) ==
    LET reads == Simulate([request EXCEPT !.reads = SubSeq(@, 1, count)], snapshot).reads
    IN count \in 0..Len(request.reads) => Len(reads) = count /\ \A i \in 1..count : reads[i].kind = request.reads[i].kind

\* Commit's fold, over any results.
\* @type: ($position -> $result, Int, $state, $block) => { codes: Seq(Str), state: $state };
Collected(decided, number, start, block) ==
    LET \* @type: ({ codes: Seq(Str), state: $state }, $tx) => { codes: Seq(Str), state: $state };
        Collect(sofar, tx) ==
            LET result == decided[<<number, Len(sofar.codes)>>]
            IN [codes |-> Append(sofar.codes, result.code), state |-> Updated(sofar.state, result.updates)]
    IN ApaFoldSeqLeft(Collect, [codes |-> <<>>, state |-> start], block)

\* It passes through any states that follow from each other by those results. This is by induction on the block.
\* @type: (Int, $position -> $result, Int, $state, $block, Int => $state) => Bool;
CollectionRecurs(count, decided, number, start, block, State(_)) ==
    LET end == Collected(decided, number, start, SubSeq(block, 1, count))
    IN /\ count \in 0..Len(block) /\ State(0) = start
       /\ \A i \in DOMAIN block : State(i) = Updated(State(i - 1), decided[<<number, i - 1>>].updates)
       => /\ end.state = State(count) /\ Len(end.codes) = count
          /\ \A i \in 1..count : end.codes[i] = decided[<<number, i - 1>>].code

-----------------------------------------------------------------------------
\* What holds of each step

\* What a client queues is regular.
QueuesRegular ==
    Len(batch') > Len(batch) =>
        By(\A request \in Requests, height \in {0} \cup DOMAIN chain :
            SimulationKeepsKinds(Len(request.reads), request, SerialLedger(genesis, SubSeq(chain, 1, height)).state),
           AreRegular(batch'))

\* No later step changes what the ghost has judged, or its view of that.
VerdictsStay ==
    Len(chain') > Len(chain) \/ cursor' # cursor =>
        \A p \in DOMAIN judged' :
            By(/\ JudgeIsAFunction(Tx(p)', p, views'[p], Tx(p), p, views[p])
               /\ Tx(p)' = Tx(p) /\ views'[p] = views[p],
               GhostVerdict(p)' = GhostVerdict(p))

\* The ghost's next verdict touches only its transaction's own keys and id.
NewVerdictKeepsToItsKeys == cursor' # cursor => KeepsToItsWrites(Tx(cursor), cursor, views[cursor])

Stores == Len(codes') > Len(codes)
Stored == Len(codes) + 1

\* The block that is stored is wholly extracted and decided.
StoresWhatIsDecided ==
    Stores => By(\A i \in 0..(Len(chain[Stored]) - 1) : <<Stored, i>> \in DOMAIN results,
                 Stored < cursor[1] /\ \A p \in waiting : p[1] # Stored)

\* Commit and ValidateBlock both give the ghost's codes, and its view of the next block.
StoresSerially ==
    LET block == chain[Stored]
        ledger == [codes |-> codes, state |-> state, ids |-> ids]
        View(i) == views[<<Stored, i>>]
        State(i) == View(i).current
        Verdict(i) == judged[<<Stored, i>>].verdict
        Ends(next) == IsNextLedger(next, ledger, block, Verdict, View(Len(block)))
    IN Stores =>
        By(\A i \in DOMAIN block : <<Stored, i - 1>> \in DOMAIN results /\ <<Stored, i - 1>> \in DOMAIN judged,
        By(/\ By(/\ CollectionRecurs(Len(block), results, Stored, state, block, State)
                 /\ \A i \in DOMAIN block : State(i) = Updated(State(i - 1), results[<<Stored, i - 1>>].updates),
                 Ends([codes |-> codes', state |-> state', ids |-> ids']))
           /\ By(BlockRecurs(ledger, block, View, Verdict) /\ Recurs(ledger, block, View, Verdict),
                 Ends(ValidateBlock(ledger, block))),
           Serial!Commit /\ views[<<Stored + 1, 0>>] = FirstView(state', ids')))

-----------------------------------------------------------------------------
\* The safety part of Pipeline's THEOREM

StartsAsValidation == Init => Serial!Init

TakesSerialSteps == [Serial!Next]_Serial!vars
=============================================================================
