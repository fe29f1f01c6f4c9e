-------------------------------- MODULE Cases -------------------------------
(***************************************************************************)
(* Small chains on which one wrong rule shows. A model pins its workload   *)
(* by naming one as its Starts, and TLC still tries every schedule.        *)
(***************************************************************************)
EXTENDS MCPipeline, Chains

\* One conflict of each kind
PutThenGet == Case({}, << <<Writes(Put(A)), Reads(0, Get(A))>> >>)
GetThenPut == Case({}, << <<Reads(0, Get(A)), Writes(Put(A))>> >>)
TwoPutsThenGet == Case({}, << <<Writes(Put(A)), Writes(Put(A))>>, <<Reads(1, Get(A))>> >>)
PutThenRange == Case({}, << <<Writes(Put(A)), Reads(0, Range({A}))>> >>)
RangeThenPut == Case({}, << <<Reads(0, Range({A})), Writes(Put(A))>> >>)
UpgradeThenStaleCall == Case({}, << <<At(0, Define("cc", "Org1"))>>, <<Writes(Empty)>> >>)
CallThenUpgrade == Case({}, << <<Writes(Empty), At(0, Define("cc", "Org2"))>> >>)
BlindUpgradesThenCall ==
    LET Blind(policy) == At(0, Call(Lifecycle, <<>>, Definition("cc") :> policy))
    IN Case({}, << <<Blind("Org2"), Blind("Org1")>>, <<At(1, Invoke(<<>>, Empty))>> >>)
CopyInOneBlock == Case({}, << <<WithId(1, Writes(Empty)), WithId(1, Writes(Empty))>> >>)
ConfigThenCall ==
    Case({}, << <<At(0, Reconfigure("Org2"))>>, <<At(0, Call("dd", <<Get(Definition("dd"))>>, Empty))>> >>)

\* A reader that was endorsed after the write
FreshGet == Case({}, << <<Writes(Put(A))>>, <<Reads(1, Get(A))>> >>)
FreshRange == Case({}, << <<Writes(Put(A))>>, <<Reads(1, Range({A}))>> >>)
FreshUpdateThenGet ==
    Case({}, << <<Writes(Put(A))>>, <<At(1, Invoke(<<Get(A)>>, Put(A))), Reads(1, Get(A))>> >>)
FreshCall == Case({}, << <<At(0, Define("cc", "Org2"))>>, <<At(1, SignedBy({"Org2"}, Invoke(<<>>, Empty)))>> >>)

\* Definitions and key policies
UpgradeThenCallWithoutRead ==
    Case({}, << <<At(0, Define("cc", "Org1"))>>, <<At(0, Call("cc", <<>>, Put(A)))>> >>)
StaleUpgradeThenCall ==
    Case({}, << <<At(0, Define("cc", "Org1"))>>, <<At(0, Define("cc", "Org1")), At(1, Invoke(<<>>, Empty))>> >>)
GuardedKeyRecreated ==
    Case({}, << <<At(0, Setting(A, "Org2", Invoke(<<>>, Put(A))))>>,
                <<At(0, SignedBy({"Org2"}, Invoke(<<>>, Delete(A)))), Writes(Put(A))>> >>)

\* Ranges, and writes that cancel
UpdateThenRange == Case({A}, << <<Writes(Put(A)), Reads(0, Range({A}))>> >>)
RecreateThenRange == Case({A}, << <<Writes(Delete(A))>>, <<Writes(Put(A)), Reads(1, Range({A}))>> >>)
PutDeleteThenRange == Case({}, << <<Writes(Put(A)), Writes(Delete(A)), Reads(0, Range({A}))>> >>)
PutDeleteThenGet == Case({}, << <<Writes(Put(A)), Writes(Delete(A))>>, <<Reads(0, Get(A))>> >>)
IdleDeleteThenRange == Case({}, << <<Writes(Delete(A)), Reads(0, Range({A}))>> >>)
IdleDeleteThenGet == Case({}, << <<Writes(Delete(A)), Reads(0, Get(A))>> >>)

\* The dirty state
OverwriteThenStaleGet == Case({}, << <<Writes(Put(A))>>, <<Writes(Put(A))>>, <<Reads(1, Get(A))>> >>)
DeleteThenStaleGet == Case({A}, << <<Writes(Delete(A))>>, <<Reads(0, Get(A))>> >>)
PutThenStaleRange == Case({}, << <<Writes(Put(A))>>, <<Reads(0, Range({A}))>> >>)

\* Repeated ids
CopyInNextBlock == Case({}, << <<WithId(1, Writes(Empty))>>, <<WithId(1, Writes(Empty))>> >>)
BadCopyThenGoodCopy ==
    Case({}, << <<WithId(1, At(0, SignedBy({"Org2"}, Invoke(<<>>, Empty)))), WithId(1, Writes(Empty))>> >>)

\* A transaction that fails in two ways
PutThenUnendorsedGet == Case({}, << <<Writes(Put(A)), At(0, SignedBy({"Org2"}, Invoke(<<Get(A)>>, Empty)))>> >>)
PutsThenGetAndRange ==
    Case({A}, << <<Writes(Put(A)), Writes(Put(B)), At(0, Invoke(<<Get(B), Range({A})>>, Empty))>> >>)

\* The last writer of a has a stale read, and hides the writer before it.
DoomedLastWriter ==
    Case({}, << <<Writes(Put(A)), Writes(Put(B)), At(0, Invoke(<<Get(B)>>, Put(A))), Reads(0, Get(A))>> >>)
ReadModifyWrite == Case({}, << <<At(0, Invoke(<<Get(A)>>, Put(A)))>> >>)

\* Table 1 of the SmartFabric paper. Its range includes the end key.
Table1 ==
    LET k == [n \in 1..7 |-> <<"cc", "k" \o ToString(n)>>]
        Does(read, write) == At(0, Invoke(<<read>>, Put(write)))
    IN Case({k[1], k[4], k[6]},
            << <<Does(Get(k[6]), k[1]), Does(Get(k[1]), k[6]), Writes(Put(k[6])), Writes(Put(k[5]))>>,
               <<Does(Range({k[2], k[3], k[4], k[5]}), k[7]), Does(Get(k[4]), k[4])>> >>)

AllCases == UNION {
    PutThenGet, GetThenPut, TwoPutsThenGet, PutThenRange, RangeThenPut, UpgradeThenStaleCall,
    CallThenUpgrade, BlindUpgradesThenCall, CopyInOneBlock, ConfigThenCall, FreshGet, FreshRange,
    FreshUpdateThenGet, FreshCall, UpgradeThenCallWithoutRead, StaleUpgradeThenCall,
    GuardedKeyRecreated, UpdateThenRange, RecreateThenRange, PutDeleteThenRange, PutDeleteThenGet,
    IdleDeleteThenRange, IdleDeleteThenGet, OverwriteThenStaleGet, DeleteThenStaleGet,
    PutThenStaleRange, CopyInNextBlock, BadCopyThenGoodCopy, PutThenUnendorsedGet,
    PutsThenGetAndRange, DoomedLastWriter, ReadModifyWrite}

\* Private data that expires while it is dirty or just stored, and a gate that is set on the way.
ExpiryAndGates ==
    LET start == Redefined(WithSecrets, GenesisWith({Secret}))
        Org2(height, request) == At(height, SignedBy({"Org2"}, request))
    IN CaseFrom(start, << <<Org2(0, Setting(Secret, "Org1", Invoke(<<>>, Empty)))>>, <<Writes(Empty)>>,
                          <<Reads(1, Get(Secret))>>, <<Org2(1, Invoke(<<>>, Put(Secret))), Reads(3, Get(Secret))>> >>)
       \cup CaseFrom(start, << <<Writes(Empty)>>, <<Reads(0, Get(Secret))>>, <<Reads(0, Get(Secret))>> >>)
       \cup Case({}, << <<At(0, Define("cc", TwoOfThree))>>,
                        <<At(1, Invoke(<<>>, Empty)), At(1, SignedBy({"Org1", "Org3"}, Invoke(<<>>, Empty)))>> >>)

\* What a block's notes must keep: the first entry that it found, its policies and its ids.
Remembering ==
    LET Guard(policy, writes) == At(0, Setting(A, policy, Invoke(<<>>, writes)))
        Org2(writes) == At(0, SignedBy({"Org2"}, Invoke(<<>>, writes)))
    IN Case({}, << <<Guard("Org2", Put(A))>>, <<Org2(Delete(A)), Org2(Put(A)), Writes(Put(A))>> >>)
       \cup Case({}, << <<Writes(Put(B)), Guard("Org1", Empty), Writes(Put(A)), Reads(0, Get(A))>>, <<Writes(Put(A))>> >>)
       \cup Case({A}, << <<Writes(Empty), WithId(1, Writes(Put(A))), WithId(1, Reads(0, Get(A)))>>, <<WithId(1, Writes(Empty))>> >>)
       \cup Case({}, << <<Writes(Empty)>>, <<Guard("Org1", Empty), Writes(Put(A))>> >>)
       \cup Case({}, << <<Writes(Empty)>>, <<WithId(1, Writes(Empty)), WithId(1, Writes(Empty))>> >>)

MoreCases == ExpiryAndGates \cup Remembering

-----------------------------------------------------------------------------
\* Weaker than refinement, for rules that only claim to tell valid from invalid.

\* Whether the block just committed compares well with the same block of `ledger`.
Agrees(ledger, Compare(_, _)) ==
    NeedsCleanUp =>
        \A i \in DOMAIN codes[Len(codes)] :
            Compare(codes[Len(codes)][i] = "VALID", ledger.codes[Len(codes)][i] = "VALID")

SameValidity == Agrees(SerialLedger(genesis, chain), LAMBDA ours, serial : ours = serial)
NoInvalidAccepted == Agrees(SerialLedger(genesis, chain), LAMBDA ours, serial : ours => serial)
=============================================================================
