------------------------------- MODULE Blocks -------------------------------
(***************************************************************************)
(* Envelopes and blocks as an orderer sees them, and how it cuts the one   *)
(* into the other. An orderer never looks inside a transaction.            *)
(***************************************************************************)
EXTENDS Integers, Sequences, FiniteSets, TLC, Apalache

(*
  A config envelope names the new set of consenters, and counts the configs so
  far in its sequence. Any other envelope names none.
  A hash is symbolic: it lists the ids of all blocks so far, so none collide.

  @typeAlias: envelope = { id: Int, size: Int, members: Set(Str), sequence: Int };
  @typeAlias: cutBlock = { number: Int, previous: Seq(Seq(Int)), data: Seq($envelope) };
*)
Blocks_aliases == TRUE

\* @type: $cutBlock;
GenesisBlock == [number |-> 0, previous |-> <<>>, data |-> <<>>]
NoBlock == [GenesisBlock EXCEPT !.number = -1]

\* @type: $cutBlock => Seq(Seq(Int));
Hash(block) ==
    LET \* @type: (Seq(Int), $envelope) => Seq(Int);
        AddId(ids, envelope) == Append(ids, envelope.id)
    IN Append(block.previous, ApaFoldSeqLeft(AddId, <<>>, block.data))

\* @type: ($cutBlock, Seq($envelope)) => $cutBlock;
Child(parent, data) == [number |-> parent.number + 1, previous |-> Hash(parent), data |-> data]

\* A ledger lists its blocks from number 1.
\* @type: Seq($cutBlock) => $cutBlock;
LastOf(ledger) == IF ledger = <<>> THEN GenesisBlock ELSE ledger[Len(ledger)]

\* @type: $cutBlock => Set(Str);
MembersIn(block) == IF block.data = <<>> THEN {} ELSE block.data[1].members

\* The batches that one more envelope completes, and what stays pending. A config,
\* or an envelope above the preferred size, flushes the batch and goes alone.
\* @type: (Seq($envelope), $envelope, Int, Int) => { batches: Seq(Seq($envelope)), pending: Seq($envelope) };
Batched(pending, envelope, maxCount, preferredSize) ==
    LET \* @type: (Int, $envelope) => Int;
        AddSize(sum, other) == sum + other.size
        alone == envelope.members # {} \/ envelope.size > preferredSize
        flushes == pending # <<>> /\ (alone \/ ApaFoldSeqLeft(AddSize, envelope.size, pending) > preferredSize)
        flushed == IF flushes THEN <<pending>> ELSE <<>>
        batch == Append(IF flushes THEN <<>> ELSE pending, envelope)
    IN IF alone \/ Len(batch) >= maxCount
       THEN [batches |-> Append(flushed, batch), pending |-> <<>>]
       ELSE [batches |-> flushed, pending |-> batch]
=============================================================================
