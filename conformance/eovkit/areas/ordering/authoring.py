"""Vectors of `cutting` and `raft`.

Batched in Blocks.tla decides where a block is cut. A Raft script expects that the invariants of Ordering.tla hold.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from eovkit.areas.ordering.profile_cutting import Batch, Batches, Cut, Event, random_case
from eovkit.areas.ordering.raft_scripts import (
    Action,
    ClusterScript,
    ClusterStep,
    Invariants,
    ScriptGenerator,
    steps_of,
)
from eovkit.suite.authoring import evaluate
from eovkit.suite.vectors import Vector

_CUT = """
    LET Step(sofar, event) ==
            LET next == IF event.kind = "timeout"
                        THEN [batches |-> IF sofar.pending = <<>> THEN <<>> ELSE <<sofar.pending>>,
                              pending |-> <<>>]
                        ELSE Batched(sofar.pending, event, case.count, case.size)
            IN [cuts |-> Append(sofar.cuts, next.batches), pending |-> next.pending]
    IN ApaFoldSeqLeft(Step, [cuts |-> <<>>, pending |-> <<>>], case.events).cuts"""

TIMEOUT, CONFIG = Event("timeout", 0), Event("config", 2)

CUTTING_RULES: dict[str, tuple[str, list[int | Event]]] = {
    "count": ("Reaching the count cuts at once.", [2, 2, 2, 2]),
    "fits-exactly": ("A batch may reach the preferred size, and that alone does not cut it.", [4, 6, TIMEOUT]),
    "overflow": ("An envelope that would take the batch above the size starts the next one.", [4, 7, 3, TIMEOUT]),
    "large-goes-alone": ("An envelope above the preferred size flushes the batch, and goes alone.", [2, 11, 2]),
    "large-first": ("An envelope above the preferred size is cut at once, with no empty batch before it.", [11]),
    "preferred-size-waits": ("An envelope of just the preferred size is not above it.", [10, TIMEOUT]),
    "config-goes-alone": ("A config flushes the batch, and goes alone.", [2, CONFIG, 2, TIMEOUT]),
    "idle-timeout": ("With nothing pending, a timeout cuts no block.", [TIMEOUT, 2, TIMEOUT, TIMEOUT]),
    "size-starts-again": ("After a cut, the size is counted from zero.", [9, TIMEOUT, 5, 5, TIMEOUT]),
}


def with_small_limits(events: list[int | Event]) -> Cut:
    return Cut(3, 10, tuple(Event("envelope", one) if isinstance(one, int) else one for one in events))


def cutting_vectors() -> Iterator[Vector]:
    cases = [
        (f"rules/{name}", rule, "Fabric's rules", with_small_limits(events))
        for name, (rule, events) in CUTTING_RULES.items()
    ]
    rule = "A batch is cut by its count, before it would pass the preferred size, at a config, or by the timer."
    menu: list[int | Event] = [5, 6, 11, CONFIG]
    for number, events in enumerate(product(menu, repeat=3)):
        cases.append(
            (f"triples/{number:03}", rule, "every three of four envelopes", with_small_limits([*events, TIMEOUT]))
        )
    for number in range(40):
        given = random_case(Random(f"vector/cutting/{number}"))
        cases.append((f"random/{number:03}", rule, "a random case", given))

    answers = spec_batches([given for *_, given in cases])
    for (name, rule, source, given), batches in zip(cases, answers, strict=True):
        yield Vector("cutting", f"cutting/{name}", rule, source, "spec", given, batches)


def spec_batches(cases: list[Cut]) -> list[Batches]:
    return [
        Batches(
            tuple(
                Batch(after, tuple(one["id"] for one in batch)) for after, cut in enumerate(cuts) for batch in cut
            )
        )
        for cuts in evaluate("Blocks", _CUT, list(map(cut_in_spec_terms, cases)))
    ]


def cut_in_spec_terms(given: Cut) -> dict[str, object]:
    events = [
        {
            "id": index,
            "kind": event.kind,
            "size": event.size,
            "members": {"n1"} if event.kind == "config" else set(),
        }
        for index, event in enumerate(given.events)
    ]
    return {"count": given.max_count, "size": given.preferred_bytes, "events": events}


RANDOM_SCRIPTS = 50
BEGIN = "elect 1; settle 1"
GROWN = f"{BEGIN}; change 1 #4; settle 1 2 4; settle 1 2 4; change 1 #5; settle 1 2 4 5; settle 1 2 4 5"
TAIL = "; ".join(["propose 1"] * 5)
LEADS_AGAIN = "elect 3 4 5; settle 3 4 5; settle 3 1; settle 3 1; settle 3 2; settle 3 2; elect 1 3 4"
"""Node 1 is deposed, loses its tail, and is elected again with no restart."""
OUTVOTED = "propose 1; settle 1 3; clear; elect 4 2 5; settle 4 2 5; propose 4; settle 4 2 5"
"""Node 1 has a value on two of five nodes, and the other three go on without it."""


class Scenario(NamedTuple):
    rule: str
    steps: str
    nodes: int = 3
    spare: int = 0
    """How many of the nodes wait to be added."""
    max_entries: int = 16


RULE_SCENARIOS = {
    "first-value": Scenario("A new cluster elects a leader, and commits a value on every member.", ""),
    "one-node": Scenario("A single member is its own majority.", f"{BEGIN}; propose 1; restart 1", nodes=1),
    "forwarded-twice": Scenario(
        "A value that is given to a follower commits no more often than it reaches the leader.",
        f"{BEGIN}; propose 2; deliver 2 1; repeat 2 1 #-1; settle 1",
    ),
    "all-restart": Scenario(
        "What is committed survives a restart of every node, and is not committed again.",
        f"{BEGIN}; propose 1; settle 1; restart 1; restart 2; restart 3",
    ),
    "half-is-no-majority": Scenario("Two of four members elect nobody.", "elect 1 2; elect 3 4", nodes=4),
    "vote-arrives-twice": Scenario(
        "A vote that arrives twice counts once.",
        "campaign 1 2 3; settle 1 2; repeat 1 2 #-1; elect 5 3 4",
        nodes=5,
    ),
    "vote-of-an-old-term": Scenario(
        "A vote counts only in the term for which it was given.",
        "campaign 1 2; deliver 1 2; campaign 1 3; elect 3 2; settle 1 2",
    ),
    "rival-with-equal-log": Scenario(
        "A node votes once in a term, even after an append that it had to refuse.",
        f"{BEGIN}; propose 1; settle 1 3 4; clear; campaign 4 2 5; elect 3 2 5; deliver 3 2; deliver 3 5; "
        "settle 4 2 5",
        nodes=5,
    ),
    "term-survives-restart": Scenario(
        "A node that restarts still refuses the leader of an earlier term.",
        f"{BEGIN}; elect 3 2; clear; restart 2; propose 1; settle 1 2; clear; settle 3 2; propose 3; settle 3 2",
    ),
    "late-append": Scenario(
        "An append that arrives late does not shorten a log.",
        f"{BEGIN}; propose 1; propose 1; deliver 1 2 #-1; deliver 1 2 #-1; deliver 1 2; clear; elect 3 2; "
        "elect 2 3",
    ),
    "late-append-of-an-old-entry": Scenario(
        "A late append of an older term's entry does not remove the newer ones behind it.",
        f"{BEGIN}; propose 1; clear; elect 3 2; clear; restart 1; elect 1 2; commit 1 2; repeat 1 2 #-4; clear; "
        "restart 3; elect 3 2; settle 3 2; propose 3; settle 3 2",
        max_entries=1,
    ),
    "late-snapshot": Scenario(
        "A snapshot of entries that a node holds does not remove the later ones that it has acknowledged.",
        f"{BEGIN}; propose 1; propose 1; deliver 1 2 #-1; deliver 1 3; deliver 1 3 #-1; compact 1; tick 1; "
        "deliver 1 2 #1; deliver 1 2 #-2; deliver 1 2 #-1; deliver 1 2 #-1; repeat 1 2 #-3; clear; "
        "elect 3 2; settle 3 2; propose 3; settle 3 2",
    ),
    "commit-only-what-matches": Scenario(
        "A leader's commit index says nothing of a follower's entries that it has not matched.",
        f"{BEGIN}; propose 1; clear; elect 2 3; settle 2 3; propose 2; settle 2 3; clear; settle 2 1",
        max_entries=1,
    ),
    "snapshot-over-a-tail": Scenario(
        "A snapshot replaces entries that never committed.",
        f"{BEGIN}; propose 1; clear; elect 2 3; settle 2 3; propose 2; settle 2 3; compact 2; clear; "
        "settle 2 1; settle 2 1; restart 1",
    ),
    "member-joins": Scenario(
        "A new member gets all that was committed, even from a leader that has compacted its log.",
        f"{BEGIN}; propose 1; settle 1; compact 1; change 1 #4; settle 1",
        nodes=4,
        spare=1,
    ),
    "leader-leaves": Scenario("The others go on when the leader is removed.", f"{BEGIN}; change 1 #1; settle 1"),
    "quorum-shrinks": Scenario(
        "A majority is one of the members that are left.",
        f"{BEGIN}; change 1 #4; settle 1; change 1 #3; settle 1",
        nodes=4,
    ),
    "two-changes-at-once": Scenario(
        "Members change one at a time, so that any two majorities meet.",
        f"{BEGIN}; change 1 #4; change 1 #5; propose 1; settle 1 4 5; elect 2 3; settle 2 3; "
        "propose 2; settle 2 3",
        nodes=5,
        spare=2,
    ),
    "snapshot-brings-members": Scenario(
        "A node that installs a snapshot learns from it who the members are.",
        f"{GROWN}; compact 1; clear; settle 1; settle 1; elect 3 2; settle 3 2; propose 3; settle 3 2; "
        "propose 1; settle 1 4 5",
        nodes=5,
        spare=2,
    ),
    "vote-in-a-known-term": Scenario(
        "A vote survives a restart, also if the node knew the term before it voted.",
        "elect 3; settle 3; campaign 1 2 4; campaign 5 2 4; settle 5 4; settle 3 4; settle 1 3; restart 3; "
        "settle 5 3; settle 1 2",
        nodes=5,
    ),
    "own-vote-survives-restart": Scenario(
        "A leader that restarts has still voted for itself.", "campaign 3 2; elect 1 2; restart 1; settle 3 1"
    ),
    "tail-stays-gone": Scenario(
        "Entries that fewer ones have replaced do not come back in a restart.",
        f"{BEGIN}; {TAIL}; clear; elect 2 3; settle 2 3; propose 2; settle 2 1; settle 2 1; clear; restart 1; "
        "elect 3 1; settle 3 1; propose 3; settle 3 1",
    ),
    "snapshot-survives-restart": Scenario(
        "A snapshot that a node has installed survives its restart, and so do the entries behind it.",
        f"{BEGIN}; propose 1; settle 1 2; compact 1; clear; settle 1 3; settle 1 3; propose 1; commit 1 3; clear; "
        "restart 3; elect 2 3; settle 2 3; propose 2; settle 2 3",
    ),
    "votes-of-a-lost-election": Scenario(
        "A candidate that stands again starts with no votes but its own.",
        "campaign 1 2 3; campaign 5 3 4; settle 1 2; settle 5 4; clear; campaign 1 3 4; settle 1 3; elect 5 2 4",
        nodes=5,
    ),
    "leader-again": Scenario(
        "A leader that is elected again counts nothing that was acknowledged in its earlier term.",
        f"{BEGIN}; {TAIL}; settle 1 2; clear; {LEADS_AGAIN}; {OUTVOTED}",
        nodes=5,
    ),
    "late-acknowledgement": Scenario(
        "An acknowledgement counts only in the term for which it was given.",
        f"{BEGIN}; {TAIL}; {'deliver 1 2; ' * 5}clear 1 3 4 5; {LEADS_AGAIN}; {'deliver 1 2; ' * 5}{OUTVOTED}",
        nodes=5,
    ),
    "change-overwritten": Scenario(
        "A change that never commits is undone with its entry.",
        f"{BEGIN}; change 1 #3; clear; elect 2 3; settle 2; settle 2; elect 1; probe 1",
    ),
    "snapshot-before-a-change": Scenario(
        "A snapshot has the members as of its last entry, without a change that has not committed.",
        f"{BEGIN}; propose 1; settle 1; change 1 #3; clear; compact 1; elect 2 3; settle 2; settle 2; restart 1; "
        "elect 1; probe 1",
    ),
    "members-survive-restart": Scenario(
        "A node that restarts still knows who the members are.",
        f"{GROWN}; settle 1; settle 1; clear; restart 2; restart 3; elect 3 2; settle 3 2; propose 3; settle 3 2; "
        "propose 1; settle 1 4 5",
        nodes=5,
        spare=2,
    ),
    "outsider-stands": Scenario(
        "The vote of a node that is not yet a member does not count, even for itself.",
        "elect 4 2; elect 1 3",
        nodes=4,
        spare=1,
    ),
    "removed-node-stands": Scenario(
        "The vote of a node that has been removed does not count, even for itself.",
        f"{BEGIN}; change 1 #4; settle 1; settle 1; elect 4 2; settle 4 2; propose 4; settle 4 2; propose 1; "
        "settle 1 3",
        nodes=4,
    ),
    "vote-behind-a-snapshot": Scenario(
        "A node that has compacted its whole log still refuses a candidate with a shorter one.",
        f"{BEGIN}; propose 1; settle 1 2; settle 1 2; clear; compact 2; elect 3 2; settle 3 2; propose 3; "
        "settle 3 2",
    ),
    "old-snapshot-again": Scenario(
        "A snapshot that arrives again takes back nothing that has committed since.",
        f"{BEGIN}; propose 1; settle 1 2; compact 1; clear; settle 1 3; settle 1 3; propose 1; settle 1 3; "
        f"{''.join(f'repeat 1 3 #{pick}; ' for pick in range(24))}clear; elect 2 3; settle 2 3; propose 2; "
        "settle 2 3",
    ),
    "rival-additions": Scenario(
        "A new leader adds no member while an earlier leader's change may yet commit.",
        f"{BEGIN}; change 1 #5; settle 1 5; clear; elect 2 3 4; change 2 #6; settle 2 3 6; settle 2 3 6; clear; "
        "elect 1 4 5; settle 1 4 5; propose 1; settle 1 4 5",
        nodes=6,
        spare=2,
    ),
    "rival-removals": Scenario(
        "A new leader removes no member while an earlier leader's change may yet commit.",
        f"{BEGIN}; change 1 #4; clear; elect 2 3 4; change 2 #1; settle 2 4; clear; elect 1 3; settle 1 3; "
        "propose 1; settle 1 3",
        nodes=4,
    ),
}

SPEC_SCENARIOS = {
    "old-entry-on-majority": Scenario(
        "An older term's entry does not commit because a majority holds it.",
        f"{BEGIN}; propose 1; clear; elect 3 2; clear; restart 1; elect 1 2; commit 1 2; clear; restart 3; "
        "elect 3 2; settle 3 2; propose 3; settle 3 2",
        max_entries=1,
    ),
    "voter-restarts": Scenario("A vote survives a restart.", "campaign 3 2; elect 1 2; restart 2; settle 3 2"),
    "takeover-with-block-in-flight": Scenario(
        "A new leader's first block follows the last one in its log, stored or not.",
        f"{BEGIN}; propose 1; deliver 1 2; clear; elect 2 3; propose 2; propose 2; settle 2 3",
    ),
    "holder-restarts": Scenario(
        "An entry that a node has acknowledged survives its restart.",
        f"{BEGIN}; propose 1; commit 1 2; clear; restart 2; elect 3 2; settle 3 2; propose 3; settle 3 2",
    ),
    "repeated-fetch": Scenario(
        "A node behind a snapshot gets each block, and stores it once.",
        f"{BEGIN}; propose 1; propose 1; settle 1 2; compact 1; clear; tick 1; tick 1; settle 1 3; repeat 1 3 #-1",
    ),
    "divergent-tail": Scenario(
        "A follower takes entries only behind one that has the leader's index and term.",
        f"{BEGIN}; propose 1; clear; elect 2 3; settle 2 3; propose 2; clear; settle 2 1",
    ),
    "late-timer": Scenario(
        "A timer that fires after a cut makes no block.", f"{BEGIN}; propose 1; tick 1; settle 1"
    ),
    "leader-restarts": Scenario(
        "A leader whose log ends in an older term's entry still goes on.",
        f"{BEGIN}; propose 1; deliver 1 2; deliver 1 3; clear; restart 1; elect 1",
    ),
}

_FIGURE_8 = f"{BEGIN}; propose 1; settle 1 2; clear; elect 5 3 4; propose 5; clear; restart 1; elect 1 2 3"

PAPER_SCENARIOS = {
    "split-vote": Scenario(
        "A term in which the votes are split has no leader, and a later one has.",
        "campaign 1 2 3; campaign 4 2 3; settle 1 2; settle 4 3; settle",
        nodes=4,
    ),
    "deposed-leader": Scenario(
        "A leader that has been deposed commits nothing more.",
        f"{BEGIN}; elect 3 2; settle 3 2; propose 3; commit 3 2; clear; propose 1; propose 1; settle 1 2",
    ),
    "shorter-log": Scenario(
        "Of two logs that end in the same term, the shorter gets no vote from the longer.",
        f"{BEGIN}; propose 1; commit 1 2; clear; elect 3 2; settle 3 2; propose 3; settle 3 2",
    ),
    "longer-but-older-log": Scenario(
        "A log that ends in an older term gets no vote, however long it is.",
        f"{BEGIN}; propose 1; clear; elect 3 2; clear; restart 3; elect 3 2; clear; elect 1 2; commit 1 2; clear; "
        "elect 3 2; settle 3 2; propose 3; settle 3 2",
    ),
    "figure-7": Scenario(
        "A leader repairs logs that lack entries, have extra ones, or both.",
        f"{BEGIN}; propose 1; propose 1; settle 1 2; clear; elect 3 4 5; settle 3 4 5; propose 3; settle 3 4 5; "
        "propose 3; propose 3; clear; elect 4 2 5; clear; elect 5 1 2",
        nodes=5,
        max_entries=1,
    ),
    "figure-8-overwritten": Scenario(
        "An older term's entry on a majority may yet be overwritten, so it is not committed.",
        f"{_FIGURE_8}; commit 1 2 3; clear; restart 5; elect 5 2 3 4; settle 5 2 3 4; propose 5; settle 5 2 3 4",
        nodes=5,
        max_entries=1,
    ),
    "figure-8-kept": Scenario(
        "An older term's entry is safe behind a committed one of the leader's own term.",
        f"{_FIGURE_8}; settle 1 2 3; propose 1; commit 1 2 3; clear; restart 5; elect 5 2 3 4; settle 5 2 3 4",
        nodes=5,
        max_entries=1,
    ),
}


INTERRUPTIONS: dict[str, tuple[str, Sequence[Action]]] = {
    "with-restarts": ("No restart changes that.", ["restart"]),
    "with-snapshots": ("No snapshot changes that, nor a restart from one.", ["compact", "restart"]),
}


def interrupted(script: ClusterScript, actions: Sequence[Action]) -> ClusterScript:
    """After each step, each node that it may have changed does these. One that must stay in office does not."""
    steps = []
    for index, step in enumerate(script.steps):
        steps.append(step)
        if step.do in ("clear", "drop", "restart"):
            continue
        is_local = step.do in ("timeout", "tick", "propose", "change", "compact")
        for node in (step.node, *step.peers) if step.peers or is_local else range(1, script.nodes + 1):
            own = (later.do for later in script.steps[index + 1 :] if later.node == node)
            if next(own, "restart") in ("elect", "campaign", "restart"):
                steps += [ClusterStep(action, node) for action in actions]
    return replace(script, steps=tuple(steps))


def raft_vectors() -> Iterator[Vector]:
    for file, source, scenarios in [
        ("rules", "Raft's rules", RULE_SCENARIOS),
        ("scenarios", "Scenarios.tla", SPEC_SCENARIOS),
        ("paper", "the Raft paper", PAPER_SCENARIOS),
    ]:
        for name, scenario in scenarios.items():
            script = script_of(scenario)
            yield Vector("raft", f"raft/{file}/{name}", scenario.rule, source, "spec", script, Invariants())
            for way, (words, actions) in INTERRUPTIONS.items() if script.steps else ():
                rule, given = f"{scenario.rule} {words}", interrupted(script, actions)
                yield Vector("raft", f"raft/{way}/{name}", rule, source, "spec", given, Invariants())
    rule = "Under any schedule there is one leader to a term and one committed sequence, and progress resumes."
    for number in range(RANDOM_SCRIPTS):
        script = ScriptGenerator(Random(f"vector/raft/{number}")).script()
        yield Vector("raft", f"raft/random/{number:03}", rule, "a random case", "spec", script, Invariants())


def script_of(scenario: Scenario) -> ClusterScript:
    steps = tuple(steps_of(scenario.steps))
    return ClusterScript(scenario.nodes, scenario.nodes - scenario.spare, scenario.max_entries, steps)
