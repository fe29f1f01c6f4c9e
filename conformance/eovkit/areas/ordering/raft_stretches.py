"""The edge cases of `raft`. Every script expects the same, so a stretch may add any steps.

No request sets a term or an index, so a case gets there by filler, and then runs a race that a mistake at that
edge would lose. The cluster is then brought to rest, which a script cannot tell from its start, and the vector's
own steps follow.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from random import Random
from typing import Any

from msgspec.structs import replace

from eovkit.areas.ordering.raft_scripts import ClusterScript, ClusterStep, Invariants, Steps, renumbered, steps_of
from eovkit.suite.edges import LONGEST, MOST_EXACT, Halves, Stretch, numbers, powers, sizes

_BEGIN = "elect 1; settle 1"
_REST = "clear; settle; settle; elect 1; settle 1; restart 1"
"""All logs and terms are equal, and nobody leads."""
_MOST_STEPS = 20
"""Of a vector that follows filler, since each of its replies is long by then."""
_FEW_ENTRIES, _MESSAGES_PER_LOG = 16, 32
_SHORT, _LONG = 256, 1024


def script(*parts: str | ClusterStep | Iterable[ClusterStep]) -> Steps:
    return [
        step
        for part in parts
        for step in (
            steps_of(part) if isinstance(part, str) else [part] if isinstance(part, ClusterStep) else part
        )
    ]


def loop(times: int, text: str) -> Steps:
    return [ClusterStep("loop", times=times, steps=tuple(steps_of(text)))] if times > 0 else []


def fill(values: int, node: int, *peers: int) -> ClusterStep:
    return ClusterStep("fill", node, peers, times=values)


def bid(node: int, *voters: int) -> str:
    """A node that lacks a committed value stands for election. If it wins, it forks the log or gets stuck."""
    group = " ".join(map(str, (node, *voters)))
    return f"clear; campaign {group}; settle {group}; clear; probe {node}"


def voter_restarts(times: int) -> Steps:
    return script("campaign 3 2; elect 1 2", loop(times, "restart 2"), "settle 3 2; clear; elect 1; settle 1")


def holder_restarts(times: int) -> Steps:
    return script("propose 1; commit 1 2; clear", loop(times, "restart 2"), bid(3, 2), "elect 1; settle 1")


# Three nodes. An implementation's indexes and terms differ from these counts by its genesis and its empty entries,
# so a race is run at each of several in a row.


def long_log(length: int) -> Steps:
    one_more = f"propose 1; commit 1 2; restart 2; {bid(3, 2)}; elect 1; settle 1"
    return script(_BEGIN, fill(length - 5, 1), loop(6, one_more))


def far_behind(entries: int) -> Steps:
    """Node 3 is caught up by a leader that has to find where its log ends, and then must hold it all alone."""
    caught_up = "elect 2 1; clear; settle 2 3; settle 2 3; clear; restart 3; elect 3 1; propose 3; settle 3 1"
    return script(_BEGIN, fill(entries, 1, 2), "restart 2", bid(3, 2), caught_up)


def long_tail(entries: int, replacements: int) -> Steps:
    """Node 1 has entries of an older term. They win it no vote, and stay gone once they are replaced."""
    return script(
        f"{_BEGIN}; propose 1; settle 1",
        loop(entries, "propose 1"),
        "clear; compact 1; restart 1; elect 2 3; settle 2 3",
        fill(replacements, 2, 3),
        "campaign 1 3",  # to learn the term
        bid(1, 3),
        "elect 3 2; clear; settle 3 1; settle 3 1; clear; restart 1; elect 1 2; propose 1; settle 1 2",
    )


def long_append(entries: int) -> Steps:
    """All that a leader commits on one acknowledgement must have reached the node that sent it."""
    takeover = "clear; commit 1 2; clear; restart 2; elect 2 3; settle 2 3; propose 2; settle 2 3"
    return script(_BEGIN, loop(entries, "propose 1"), takeover)


def large_snapshot(length: int) -> Steps:
    return script(
        _BEGIN,
        fill(length - 3, 1, 2),
        loop(4, "propose 1; settle 1 2; compact 1; clear; settle 1 3; settle 1 3; compact 3; restart 3"),
        "restart 1; elect 3 1; propose 3; settle 3 1",
    )


def many_snapshots(times: int) -> Steps:
    return script(
        _BEGIN, loop(times, "propose 1; commit 1 2; compact 1; clear"), "restart 1", bid(3, 1), "elect 1"
    )


def high_term(term: int) -> Steps:
    def deposed(old: int, new: int) -> str:
        takeover = f"propose {old}; clear; elect {new} 2; settle {new} 2; propose {new}; commit {new} 2; clear"
        return f"{takeover}; restart 2; settle {old} 2; {bid(old, 2)}; elect {new}; settle {new}"

    ladder = loop(3, f"{deposed(3, 1)}; {deposed(1, 3)}")
    return script(loop(term - 6, "campaign 3 2; clear"), "elect 3; settle 3", ladder, _REST, voter_restarts(1))


def many_leaders(terms: int) -> Steps:
    """Node 1 misses them all, and then speaks as the leader that it was."""
    turns = loop(terms // 2, "elect 2 3; settle 2 3; elect 3 2; settle 3 2; clear")
    return script(_BEGIN, turns, "propose 3; commit 3 2; clear; propose 1; settle 1 2", bid(1, 2), "elect 3")


def late_vote(terms: int) -> Steps:
    """Node 2's vote for node 1 arrives so many terms later, in one for which node 2 has elected node 3."""
    waiting = loop(terms, "deliver 1 3; campaign 1 3")
    return script("campaign 1 2; deliver 1 2", waiting, "elect 3 2; deliver 1 2; clear")


def late_messages(entries: int) -> Steps:
    """A case's first messages come again. They neither shorten node 2's log, nor commit what it lacks."""
    again = [ClusterStep("repeat", 1, (2,), pick) for pick in range(16)]
    return script(
        f"{_BEGIN}; propose 1; settle 1; propose 1; settle 1",
        fill(entries - 2, 1),
        "propose 1; commit 1 2; propose 1; clear",
        again,
        bid(3, 2),
        "elect 2 3; settle 2 3; propose 2; settle 2 3",
    )


def many_restarts(times: int) -> Steps:
    return script(voter_restarts(times), holder_restarts(times))


def many_heartbeats(times: int) -> Steps:
    """Silence is no acknowledgement, however long it lasts, and a follower that was silent is not given up."""
    alone = loop(times, "tick 1; clear")
    deserted = loop(times, "settle 1 2; clear")
    return script(_BEGIN, deserted, "propose 1", alone, "elect 3 2; settle 3 2; propose 3; settle 3 2")


def large_values(most: int) -> Steps:
    """Each goes through the log, a restart and a snapshot. One is given to a follower, which may forward it."""
    values = [value for value in numbers(most) if value > most >> 11]
    offers = ([ClusterStep("propose", 1, value=value), *steps_of("commit 1 2")] for value in values)
    forwarded = ClusterStep("propose", 2, value=most - 2)
    spreading = "settle 1 2; restart 2; settle 1 2; compact 1; clear; settle 1; settle 1; restart 1; elect 3"
    return script(_BEGIN, *offers, forwarded, spreading)


def among_three(
    race: Callable[[int], Steps], given: ClusterScript, expected: Invariants, edge: int, random: Random
) -> Halves | None:
    """A vector that sends single entries needs that for its race, and so suits only a short log."""
    steps = race(edge)
    length = sum(step.times for step in steps if step.do == "fill" or "propose" in (one.do for one in step.steps))
    if not suits(given, 3) or (given.max_entries < _FEW_ENTRIES and length > _MESSAGES_PER_LOG):
        return None
    max_entries = max(given.max_entries, length // _MESSAGES_PER_LOG)
    return ClusterScript(3, 3, max_entries, tuple(script(steps, _REST, given.steps))), expected


def suits(given: ClusterScript, nodes: int) -> bool:
    return given.nodes == given.members == nodes and len(given.steps) <= _MOST_STEPS


def with_max_entries(given: ClusterScript, expected: Invariants, most: int, random: Random) -> Halves | None:
    """One entry more than a message holds, as far as a log gets."""
    if not suits(given, 3) or given.max_entries < min(most, _FEW_ENTRIES):
        return None
    steps = script(long_append(most + 1 if most <= _LONG else 3), _REST, given.steps)
    return ClusterScript(3, 3, most, tuple(steps)), expected


def in_single_entries(given: ClusterScript, expected: Invariants, entries: int, random: Random) -> Halves | None:
    if not suits(given, 3) or given.max_entries > 1:
        return None
    return replace(given, steps=tuple(script(far_behind(entries), _REST, given.steps))), expected


# More nodes


def widened(steps: Iterable[ClusterStep], nodes: int) -> Steps:
    """A script of three nodes, for more. Nodes 1 and 3 become the first and the last, and each brings a bloc.

    Node 2 is what the two least majorities share: one node, or two if their number is even.
    """
    bloc = (nodes - 1) // 2
    parts = {1: range(1, bloc + 1), 2: range(bloc + 1, nodes - bloc + 1), 3: range(nodes, nodes - bloc, -1)}
    wide = []
    for step in steps:
        node = step.node and parts[step.node][0]
        group = sorted({*chain(*(parts[one] for one in (step.node, *step.peers)))} - {node}) if step.peers else []
        actors = parts[2] if (step.do, step.node) == ("restart", 2) else [node]
        wide += [
            replace(step, node=one, peers=tuple(group), steps=tuple(widened(step.steps, nodes))) for one in actors
        ]
    return wide


def large_cluster(given: ClusterScript, expected: Invariants, nodes: int, random: Random) -> Halves | None:
    """Neither the low numbers nor the high ones elect or commit without a majority."""
    if not suits(given, 3) or not all(map(keeps_meaning_when_wide, given.steps)):
        return None
    low, high = (
        " ".join(map(str, half)) for half in (range(1, nodes // 2 + 1), [nodes, *range(nodes // 2 + 1, nodes)])
    )
    minorities = script(
        voter_restarts(1),
        "propose 1; settle 1 1; clear; elect 3 2; settle 3 2; propose 3; settle 3 2",
        "propose 3; settle 3 3; clear; elect 2 1; settle 2 1; propose 2; settle 2 1",
    )
    steps = script(
        f"elect {low}; elect {high}; clear; elect {nodes}",
        widened(script(_REST, minorities, _REST, given.steps), nodes),
    )
    return ClusterScript(nodes, nodes, given.max_entries, tuple(steps)), expected


def keeps_meaning_when_wide(step: ClusterStep) -> bool:
    return step.do not in ("deliver", "repeat", "drop", "change") and bool(step.node or not step.peers)


def high_numbers(given: ClusterScript, expected: Invariants, number: int, random: Random) -> Halves | None:
    """Three of five members have high numbers, so no majority is without them. The other nodes are never added."""
    if not suits(given, 5) or any(step.do == "change" for step in given.steps):
        return None
    joining = [f"change 1 #{node}; settle 1; settle 1" for node in (3, 4, 5)]
    rivals = "campaign 4 2 3; elect 1 2 3; restart 2; restart 3; settle 4 2 3; clear; elect 4; settle 4"
    mirrored = "campaign 1 2 3; elect 4 2 3; restart 2; restart 3; settle 1 2 3; clear; elect 4; settle 4"
    steps = script(_BEGIN, *joining, _REST, rivals, "compact 4; restart 4", mirrored, _REST, given.steps)
    high = renumbered(steps, lambda node: node if node <= 2 else number + node - 3)
    return ClusterScript(number + 2, 2, given.max_entries, high), expected


def replaced_members(given: ClusterScript, expected: Invariants, count: int, random: Random) -> Halves | None:
    """So many members are replaced, one by one. The two that stay are then no majority, even after a restart."""
    if not suits(given, 3) or not all(map(keeps_meaning_when_wide, given.steps)):
        return None
    members, nodes = count + 2, 2 * count + 2
    order = [node for gone in range(3, members + 1) for node in (gone + count, gone)]
    joined = " ".join(map(str, [nodes, *range(members + 1, nodes)]))
    steps = script(
        _BEGIN,
        *(f"change 1 #{node}; settle 1; settle 1" for node in order),
        f"compact 2; restart 1; restart 2; elect {joined}; propose {nodes}; settle {joined}",
        bid(1, 2),
        _REST,
        renumbered(widened(given.steps, members), lambda node: node if node <= 2 else node + count),
    )
    return ClusterScript(nodes, members, given.max_entries, tuple(steps)), expected


def many_configs(given: ClusterScript, expected: Invariants, times: int, random: Random) -> Halves | None:
    """The last member joins, and is then added again and again. The vector's own changes must still count."""
    changed = [step.pick for step in given.steps if step.do == "change"]
    if not changed or min(changed) <= given.members or given.members < 3 or len(given.steps) > _MOST_STEPS:
        return None
    again = loop(times, f"change 1 #{given.members}; commit 1 2 {given.members}; clear")
    steps = script(f"{_BEGIN}; change 1 #{given.members}; settle 1; settle 1", again, _REST, given.steps)
    return ClusterScript(
        given.nodes, given.members - 1, max(given.max_entries, _FEW_ENTRIES), tuple(steps)
    ), expected


def near_an_edge(given: ClusterScript, random: Random) -> ClusterScript:
    """Some random scripts start just short of a round term or length, or have large values."""
    if random.random() > 0.2:
        return given
    amount = random.choice([10, 16, 32]) - random.randint(2, 6)
    filler = random.choice([loop(amount, "campaign 1; clear"), script(_BEGIN, fill(amount, 1))])
    values = iter(random.sample(numbers(least=_LONG), len(given.steps)))
    steps = (replace(step, value=next(values)) if step.do == "propose" else step for step in given.steps)
    return replace(given, steps=tuple(script(filler, "restart 1", steps)))


_WIDTHS = [size for size in powers(_SHORT) if size >= 8]
_LENGTHS = [*(size for size in sizes(_SHORT) if size >= 8), _SHORT + 1]
"""Beyond the short ones, a case costs too much to have one for each size."""


def of_three(name: str, about: str, race: Callable[[int], Steps], edges: Sequence[int]) -> Stretch[int]:
    return Stretch(name, about, edges, partial(among_three, race))


STRETCHES: Sequence[Stretch[Any]] = [
    of_three(
        "value",
        "A value may be any integer that JSON carries.",
        large_values,
        [2**11, 2**22, 2**33, 2**44, MOST_EXACT],
    ),
    of_three(
        "log-length",
        "Logs are compared and kept rightly at any length.",
        long_log,
        [size + odd for size in _WIDTHS for odd in (0, 1)],
    ),
    of_three("entries-behind", "A follower catches up from any distance.", far_behind, [*_LENGTHS, _LONG + 1]),
    Stretch(
        "single-entries", "A follower catches up through any number of messages.", [17, 129], in_single_entries
    ),
    of_three(
        "tail",
        "A tail of any length gives way to one entry.",
        partial(long_tail, replacements=1),
        [*_LENGTHS, _LONG + 1],
    ),
    of_three(
        "two-tails",
        "Logs may differ over any length.",
        lambda entries: long_tail(entries, entries),
        [9, 65, _SHORT + 1],
    ),
    Stretch(
        "max-entries",
        "A message carries any number of entries.",
        [*sizes(_SHORT), _LONG, 2**15, 2**16],
        with_max_entries,
    ),
    of_three("snapshot-length", "A snapshot stands for any number of entries.", large_snapshot, [*_WIDTHS, _LONG]),
    of_three("snapshots", "A log is compacted any number of times.", many_snapshots, [17, _SHORT + 1]),
    of_three(
        "term",
        "Terms are compared and kept rightly however high they are.",
        high_term,
        [*(size + step for size in (10, 16, 100, 128, _SHORT) for step in (0, 1, 2)), LONGEST],
    ),
    of_three("leaders", "A log has entries of any number of terms.", many_leaders, [16, _SHORT]),
    of_three("late-vote", "A vote counts in no later term.", late_vote, _WIDTHS),
    of_three("late-messages", "A message does no harm, however late it comes.", late_messages, [16, 64, _SHORT]),
    of_three(
        "restarts", "Votes and entries survive any number of restarts.", many_restarts, [2, 16, _SHORT, _LONG]
    ),
    of_three("heartbeats", "No number of heartbeats stands for an answer.", many_heartbeats, [17, _SHORT + 1]),
    Stretch("members", "A majority is more than half, of any number.", [*range(4, 13), 16, 17, 33], large_cluster),
    Stretch("node-number", "Nodes are told apart, whatever their numbers.", _WIDTHS, high_numbers),
    Stretch("replaced-members", "Any number of members may come and go.", [4, 9], replaced_members),
    Stretch("configs", "A change counts after any number of others.", [17, _SHORT + 1], many_configs),
]
