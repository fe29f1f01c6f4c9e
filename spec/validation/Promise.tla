------------------------------- MODULE Promise ------------------------------
(***************************************************************************)
(* What a peer promises about its ledger, whatever it does inside:         *)
(*                                                                         *)
(*   Serializable   The valid transactions could have run one at a time,   *)
(*                  in block order, and the state is what they leave.      *)
(*   Deterministic  A verdict depends only on the ledger before it, so     *)
(*                  honest peers agree.                                    *)
(***************************************************************************)
EXTENDS Ledger

CONSTANT
    \* Any function that judges the last transaction of a chain, given its genesis.
    \* @type: ($state, Seq($block)) => Str;
    CodeOfLast(_, _)

VARIABLES
    \* @type: $state;
    genesis,
    \* @type: Seq($block);
    blocks,
    \* @type: Seq(Seq(Str));
    codes,
    \* @type: $state;
    state

vars == <<genesis, blocks, codes, state>>

\* The ledger changes only by gaining a block, with a code for each transaction.
Grows ==
    /\ genesis' = genesis
    /\ Len(blocks') = Len(blocks) + 1 /\ SubSeq(blocks', 1, Len(blocks)) = blocks
    /\ Len(codes') = Len(codes) + 1 /\ SubSeq(codes', 1, Len(codes)) = codes
    /\ Len(codes'[Len(codes')]) = Len(blocks'[Len(blocks')])

\* Run in order, each valid transaction finds exactly what it read.
RunsSerially ==
    LET number == Len(blocks')
        \* @type: ({ index: Int, sound: Bool, state: $state }, $tx) => { index: Int, sound: Bool, state: $state };
        Run(run, tx) ==
            IF codes'[number][run.index + 1] # "VALID"
            THEN [run EXCEPT !.index = @ + 1]
            ELSE [index |-> run.index + 1,
                  sound |-> run.sound /\ \A i \in DOMAIN tx.reads : StillHolds(tx.reads[i], run.state),
                  state |-> Updated(run.state, Updates(tx, <<number, run.index>>, run.state))]
        end == ApaFoldSeqLeft(Run, [index |-> 0, sound |-> TRUE, state |-> state], blocks'[number])
    IN end.sound /\ state' = end.state

\* Each code follows from the chain cut off just after its transaction.
FollowsFromTheLedger ==
    LET number == Len(blocks')
    IN \A i \in DOMAIN blocks'[number] :
        codes'[number][i] = CodeOfLast(genesis, Append(blocks, SubSeq(blocks'[number], 1, i)))

Serializable == [][Grows /\ RunsSerially]_vars
Deterministic == [][Grows /\ FollowsFromTheLedger]_vars
=============================================================================
