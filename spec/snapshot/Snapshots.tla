------------------------------ MODULE Snapshots -----------------------------
(***************************************************************************)
(* Scaling by snapshot (Thakkar and Natarajan, section 4.4). A peer, new   *)
(* or old, takes on contracts from a donor that goes on committing. A      *)
(* split ends when the donor releases them, and so does a merge.           *)
(*                                                                         *)
(* The promise: a peer that starts from a snapshot as of a block equals    *)
(* one that replayed from genesis. All that Deferral promises goes on      *)
(* holding.                                                                *)
(*                                                                         *)
(* One transfer is under way at a time. One that fails changes nothing,    *)
(* and is left out.                                                        *)
(***************************************************************************)
EXTENDS Deferral

VARIABLE
    \* `copied` counts the sources read so far. There is no transfer while `donor` is "".
    \* @type: { donor: Str, contracts: $filter, number: Int, copied: Int, entries: $state };
    transfer

NoTransfer == [donor |-> "", contracts |-> {}, number |-> 0, copied |-> 0, entries |-> Empty]

\* An entry moves from the state to the index when it is replaced. Read the other
\* way round, both could miss it.
\* @type: Seq(Str);
Sources == <<"state", "index">>

\* A deferred transaction may yet turn out either way.
\* @type: ($peer, Int) => Bool;
MayDonate(peer, number) == number \in peer.base..Decided(peer)

\* A peer agrees to donate some of its contracts as of a block.
Donate(donor, contracts, number) ==
    /\ transfer = NoTransfer /\ contracts \subseteq peers[donor].filter /\ MayDonate(peers[donor], number)
    /\ transfer' = [NoTransfer EXCEPT !.donor = donor, !.contracts = contracts, !.number = number]
    /\ UNCHANGED vars

\* @type: ($peer, Str) => $state;
Copied(peer, source) ==
    LET entries == IF source = "state" THEN peer.state ELSE ReplacedAfter(peer, transfer.number)
    IN Held(transfer.contracts, WrittenBy(entries, transfer.number))

\* The donor reads its next source, and takes no lock.
Copy ==
    /\ transfer.donor # "" /\ transfer.copied < Len(Sources)
    /\ transfer' = [transfer EXCEPT !.copied = @ + 1,
                                    !.entries = Copied(peers[transfer.donor], Sources[transfer.copied + 1]) @@ @]
    /\ UNCHANGED vars

\* @type: $peer => Int -> Int;
CopiedIds(peer) == Only(peer.ids, StoredIds(peer, transfer.number + 1))

\* A new peer takes the snapshot in, or an old one that stands at its very block.
Adopt(name) ==
    LET number == transfer.number
        old == IF name \in Peers THEN peers[name]
               ELSE [NewPeer({}, Empty) EXCEPT !.height = number, !.ids = CopiedIds(peers[transfer.donor])]
        new == [old EXCEPT !.filter = @ \cup transfer.contracts, !.base = number, !.state = transfer.entries @@ @]
    IN /\ transfer.copied = Len(Sources) /\ old.height = number /\ Decided(old) = number
       /\ peers' = name :> Restarted(new) @@ peers
       /\ transfer' = NoTransfer
       /\ UNCHANGED <<submissionVars, network, ledgerVars>>

\* The contracts that other peers vote on, from this peer's next block.
\* @type: Str => Set(Str);
Inherited(name) == UNION {peers[n].filter : n \in {n \in Peers \ {name} : peers[n].base <= peers[name].height}}

\* A peer gives up contracts, with their state and index. It keeps its votes.
Release(name, contracts) ==
    LET peer == peers[name]
        kept == peer.filter \ contracts
    IN /\ transfer.donor # name /\ Decided(peer) = peer.height /\ contracts \subseteq Inherited(name)
       /\ Becomes(name, Restarted([peer EXCEPT
            !.filter = kept, !.state = Held(kept, @),
            !.outcomes = [p \in DOMAIN peer.outcomes |-> [peer.outcomes[p] EXCEPT !.found = Held(kept, @)]]]))
       /\ UNCHANGED <<network, transfer>>

\* @type: Set(Str) => Bool;
Scale(names) ==
    \/ \E donor \in Peers, number \in {0} \cup DOMAIN chain :
        \E contracts \in SUBSET peers[donor].filter : Donate(donor, contracts, number)
    \/ Copy
    \/ \E name \in names : Adopt(name)
    \/ \E name \in Peers : \E contracts \in SUBSET peers[name].filter : Release(name, contracts)

ScalingSpec(names) ==
    /\ Init /\ transfer = NoTransfer
    /\ [][(Next /\ UNCHANGED transfer) \/ Scale(names)]_<<vars, transfer>>
    /\ WF_<<vars, transfer>>(Work /\ UNCHANGED transfer)

ScalingTypeOK ==
    /\ TypeOK /\ IsState(transfer.entries) /\ transfer.copied \in 0..Len(Sources)
    /\ transfer = NoTransfer \/ (transfer.donor \in Peers /\ transfer.contracts \subseteq peers[transfer.donor].filter)

EqualsReplay == \A name \in Peers : peers[name].base > 0 => HoldsItsShare(peers[name])
=============================================================================
