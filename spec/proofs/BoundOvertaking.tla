--------------------------- MODULE BoundOvertaking --------------------------
(***************************************************************************)
(* The part of Overtaking's induction that orders a key's writers, for a   *)
(* second checker: one step from any state of four transactions, with any  *)
(* verdicts, on two keys. Only Apalache reads this module.                 *)
(*                                                                         *)
(* Gen(n) is any value of its type with at most n members in each set.     *)
(* Each use of it, and so of these operators, makes up another.            *)
(***************************************************************************)
EXTENDS ProvePipeline

\* @type: Set($position);
Slots == {<<1, 0>>, <<2, 0>>, <<2, 1>>, <<3, 0>>}
\* @type: Set($key);
TwoKeys == {<<"cc", "a">>, <<"cc", "b">>}

\* @type: a => Bool;
AnyTruth(fresh) == Gen(1)
\* @type: Set(a) => Set(a);
SomeOf(values) == {value \in values : AnyTruth(value)}
\* @type: a => $state;
AnyEntries(fresh) == [key \in SomeOf(TwoKeys) |-> Gen(1)]

\* @type: $position => $judged;
AnyJudged(p) ==
    [id |-> Gen(1), consulted |-> {}, written |-> SomeOf(TwoKeys), footprint |-> SomeOf(TwoKeys),
     verdict |-> [code |-> "VALID", updates |-> AnyEntries(p), repolicied |-> {}, admitted |-> {}]]

\* @type: $position => $job;
AnyJob(p) ==
    [due |-> Gen(1), dirty |-> Empty, stored |-> Empty, before |-> Empty, repolicied |-> {}, admitted |-> {}, used |-> {}]

\* These steps ask only how long a block is.
\* @type: $tx;
Filler == [id |-> 0, contract |-> "cc", endorsers |-> {}, flaw |-> "", reads |-> <<>>, writes |-> Empty, policies |-> Empty]

ProofInit ==
    /\ genesis = Empty /\ chain = << <<Filler>>, <<Filler, Filler>>, <<Filler>> >> /\ batch = <<>>
    /\ codes \in {<<>>, << <<"VALID">> >>} /\ state = Empty /\ ids = {} /\ cursor = <<4, 0>>
    /\ judged = [p \in Slots |-> AnyJudged(p)] /\ views = Empty /\ newest = [p \in Slots |-> Empty]
    /\ waiting = SomeOf(Slots) /\ jobs = [p \in SomeOf(Slots) |-> AnyJob(p)] /\ results = Empty
    /\ edges = SomeOf([later : Slots, earlier : Slots, kind : {"ww"}]) /\ dirty = AnyEntries(0)
    /\ notes = [b \in SomeOf({1, 2, 3}) |-> [before |-> Empty, repolicied |-> {}, admitted |-> {}, ids |-> {}]]
    /\ VerdictsKeepToTheirKeys /\ InOrder /\ ClashesHaveEdges /\ NoClashOvertakes /\ DirtyIsApplied /\ DirtyIsNewest

ProofNext == UNCHANGED ghostVars /\ (CleanUp \/ \E p \in waiting : Claim(p) \/ Apply(p) \/ Remove(p))

\* For VerdictOf, as JudgesSerially allows.
\* @type: $position => $verdict;
NotedVerdict(p) == judged[p].verdict

\* For Flushed, and wrong: all the block's keys, although a later block may have written them since.
\* @type: Int => Set($key);
FlushedByKey(number) == UNION {DOMAIN UpdatesOf(p) : p \in Positions(number)}

\* These play no part.
\* @type: Seq(Str);
NoNamespaces == <<>>
\* @type: Set($tx);
NoRequests == {}
\* @type: Set({ genesis: $state, chain: Seq($block) });
NoStarts == {}
=============================================================================
