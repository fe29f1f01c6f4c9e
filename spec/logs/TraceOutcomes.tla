---------------------------- MODULE TraceOutcomes ---------------------------
(***************************************************************************)
(* Judges logs of outcomes by the promises alone. It uses no protocol, so  *)
(* a node of any design can pass.                                          *)
(*                                                                         *)
(* Each step is a claim that stands by itself: a transaction with the part *)
(* of the past that it touches, a block beside its neighbour, or what two  *)
(* nodes say of one thing. So its cost does not grow with the chain. The   *)
(* promises only compare names, values and versions, so a claim has small  *)
(* symbols for them. A broken claim is printed, and the next is judged.    *)
(***************************************************************************)
EXTENDS EventLog, Values

Kept == INSTANCE Promise WITH genesis <- Empty, blocks <- <<>>, state <- Empty, codes <- <<>>, otherCodes <- <<>>
Peers(ours, theirs) ==
    INSTANCE Promise WITH genesis <- Empty, blocks <- <<>>, state <- Empty, codes <- ours, otherCodes <- theirs
Orderers(stored, sent) == INSTANCE OneChain WITH ledgers <- stored, submitted <- sent

\* How the claims are written.

Row(version, value, policy) == [version |-> version, value |-> value, policy |-> policy]
Get(key, version) == [kind |-> "get", seen |-> key :> version]
Range(seen) == [kind |-> "range", seen |-> seen]
Tx(contract, endorsers, flaw, reads, writes, policies) ==
    [id |-> 1, contract |-> contract, endorsers |-> endorsers, flaw |-> flaw,
     reads |-> reads, writes |-> writes, policies |-> policies]
Past(start, now, changed, contested, taken, spent) ==
    [start |-> start, now |-> now, changed |-> changed, contested |-> contested, taken |-> taken, spent |-> spent]

Judged(tx, at, code, past, left) == [kind |-> "judged", tx |-> tx, at |-> at, code |-> code, past |-> past, left |-> left]
Pair(kind, ours, theirs) == [kind |-> kind, ours |-> ours, theirs |-> theirs]

-----------------------------------------------------------------------------
\* True in any case. `keys` are those at fault.
Judge(promise, holds, keys) ==
    IF holds THEN TRUE ELSE PrintT(<<"broken", done, promise, IF keys = {} THEN <<>> ELSE CHOOSE key \in keys : TRUE>>)

\* `left` is what the checker goes on with. It holds later claims and the peer's writes to that.
Transaction(tx, at, code, past, left) ==
    LET moved == UNION {Kept!Moved(tx.reads[i], past) : i \in DOMAIN tx.reads}
        Alone(key) == [tx EXCEPT !.writes = key :> "", !.policies = Empty]
    IN /\ Judge("Serializable", Kept!ReadsHold(tx, code, past), moved)
       /\ Judge("Authorised", Kept!MetItsPolicies(tx, code, past),
                {key \in Kept!Changes(tx) : ~Kept!Approves(Alone(key), key[1], past)})
       /\ Judge("ValidOnce", Kept!IsFirstValid(tx, code, past), {})
       /\ Judge("Justified", Kept!HasReason(tx, code, past), moved)
       /\ \E now \in {Kept!After(past, tx, at, code).now} :
            Assert(\A key \in Kept!Changes(tx) : Kept!Find(now, key) = Kept!Find(left, key),
                   "the checker keeps another state than the Promise")

\* A block of OneChain that has one envelope.
Block(number, previous, id) == [number |-> number, previous |-> previous, data |-> <<[id |-> id]>>]
First(id) == Block(1, << <<>> >>, id)
Chain(ids) == [i \in DOMAIN ids |-> First(ids[i])]

\* The node says `ours`, and it is held to `theirs`.
Holds(kind, ours, theirs) ==
    CASE \* The parts of a key's entry that a write, a restart or a query shows.
         kind = "shows" -> \A part \in DOMAIN ours : ours[part] = theirs[part]
      [] kind = "code" -> Peers(<< <<ours>> >>, << <<theirs>> >>)!Deterministic
      [] kind = "block" -> Orderers(<<Chain(<<ours>>), Chain(<<theirs>>)>>, {})!SameChain
         \* A block's previous hash, and the hash of the block before.
      [] kind = "link" -> Orderers(<< <<First(theirs), Block(2, << <<>>, <<ours>> >>, ours)>> >>, {})!Linked
         \* A block's number, and that which is due.
      [] kind = "next" -> Orderers(<< <<Block(1 + ours - theirs, << <<>> >>, "")>> >>, {})!Linked
         \* A block's envelopes, and those that were submitted.
      [] kind = "envelopes" -> Orderers(<< <<[data |-> ours]>> >>, theirs)!OnlySubmitted
         \* Blocks that must be there, and those that are.
      [] kind = "kept" -> Orderers(<<>>, {})!IsPrefix(Chain(ours), Chain(theirs))
         \* Two who led one term.
      [] kind = "leader" -> ours = theirs

TraceInit == TRUE

TraceNext ==
    Follow(\E claim \in {Event} :
               IF claim.kind = "judged" THEN Transaction(claim.tx, claim.at, claim.code, claim.past, claim.left)
               ELSE Judge("", Holds(claim.kind, claim.ours, claim.theirs), {}),
           done)
=============================================================================
