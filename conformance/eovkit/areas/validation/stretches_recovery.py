"""How the cases of `recovery` and `full-recovery` grow: in their restarts, and in what has to outlive one."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from random import Random
from typing import Any, Literal, TypeAlias

from msgspec.structs import replace

from eovkit.areas.validation.chains import Chain, Get, Judge, Ledger, Put, Validate
from eovkit.areas.validation.recovery import InterruptedChain, Interruption
from eovkit.areas.validation.stretches_chains import STALE
from eovkit.areas.validation.stretching import Decided, Filler, merged
from eovkit.suite.edges import LONGEST, MOST_EXACT, Halves, Stretch, numbers, sizes

_ENDS = 8
ENCODED = {
    "recovery": ("versions", "keys", "namespaces", "joined-names", "values", "formats", "long-value"),
    "full-recovery": ("ids-in-two-blocks", "used-ids", "organisations", "lifetimes"),
}
"""The stretches of chains that try how a peer encodes things on its disk. Every edge is played again."""
STORED = {
    "recovery": ("long-block", "rewrites", "rows", "writes", "written-namespaces", "deletes", "results"),
    "full-recovery": ("far-in-a-chain", "contracts", "key-policies"),
}
"""Those that make what it stores large. Only the last edge is played again."""

Plan: TypeAlias = Callable[[int, int], Iterable[Interruption]]
"""The interruptions, given how many blocks come before the filler, and how many before its end."""


def recovery_stretches(profile: str, chains: Sequence[Stretch[Any]]) -> list[Stretch[Any]]:
    """Whoever has endorsement can claim both profiles, so most sizes are left to the one without."""

    def up_to(longest: int) -> list[int]:
        return sorted({size + past for size in sizes(longest) for past in (0, 1) if size > 2})

    if profile == "recovery":
        replays, counts, far = [*up_to(256), 1025, LONGEST + 1], [*up_to(64), 257, 1025], [17, 129, 1025]
        heights = numbers(MOST_EXACT, 2 * _ENDS)
    else:
        replays, counts, far, heights = [*up_to(16), 1025], [*up_to(8), 257], [17, 257], [MOST_EXACT]

    def filled(name: str, about: str, edges: Sequence[int], plan: Plan) -> Stretch[int]:
        return Stretch(name, about, edges, partial(with_filler, plan))

    return [
        Stretch(
            "blocks-replayed",
            "Recovery replays every block that the state lacks.",
            replays,
            replayed,
        ),
        filled(
            "blocks-since-restart",
            "What was recovered counts however much later it is needed.",
            far,
            recovered_early,
        ),
        filled(
            "blocks-repeated", "A block that comes again changes nothing, however old it is.", far, repeated_late
        ),
        Stretch(
            "old-codes",
            "Each block that comes again has its own codes, before a crash and after it.",
            far[:2],
            partial(with_filler, repeated_around_a_crash, make=unlike_blocks),
        ),
        Stretch(
            "large-blocks",
            "Large blocks are all recovered, and so are those behind them.",
            [2**12, 2**16, 2**19] if profile == "recovery" else [2**16],
            with_large_blocks,
        ),
        filled(
            "checkpoints",
            "Nothing is lost, and nothing comes back, after any number of checkpoints.",
            counts,
            partial(after_each, ["checkpoint"]),
        ),
        filled(
            "restarts", "The ledger outlives any number of restarts.", counts, partial(after_each, ["restart"])
        ),
        filled(
            "crashes",
            "The ledger outlives any number of crashes.",
            far,
            partial(after_each, ["crash", "checkpoint"]),
        ),
        Stretch("idle-restarts", "Restarts with no block between them change nothing.", far, restarted_often),
        Stretch(
            "height",
            "A ledger is recovered at any height.",
            heights,
            at_height,
        ),
        *(played_again(one, one.edges) for one in chains if one.name in ENCODED[profile]),
        *(played_again(one, one.edges[-1:]) for one in chains if one.name in STORED[profile]),
    ]


def played_again(stretch: Stretch[Any], edges: Sequence[Any]) -> Stretch[Any]:
    def apply(given: InterruptedChain, expected: Ledger, edge: Any, random: Random) -> Halves | None:
        halves = stretch.apply(given.chain, expected, edge, random)
        return (stopped_throughout(halves[0]), halves[1]) if halves else None

    return Stretch(stretch.name, f"{stretch.about} A restart does not change that.", edges, apply)


def at_height(given: InterruptedChain, expected: Ledger, height: int, random: Random) -> Halves | None:
    """The chain ends at that height."""
    if not has_much_to_lose(given, expected):
        return None
    chain = given.chain
    return replace(stopped_throughout(chain), shift=height - chain.first_block - len(chain.blocks)), expected


def crash_and_restart(after: int) -> list[Interruption]:
    """What the blocks did is first replayed from the block store, and then read back from the state database."""
    return [Interruption(after, "crash"), Interruption(after, "restart")]


def stopped_throughout(chain: Chain) -> InterruptedChain:
    """After each block, or of a long chain the first and the last few."""
    assert isinstance(chain, Validate | Judge)
    places = range(1, len(chain.blocks) + 1)
    chosen = sorted({*places[:_ENDS], *places[-_ENDS:]})
    return InterruptedChain(chain, tuple(one for after in chosen for one in crash_and_restart(after)))


def has_much_to_lose(given: InterruptedChain, expected: Ledger) -> bool:
    """Whether it has a checkpoint, then a delete and an invalid transaction, a restart, and one more block."""
    if [one.do for one in given.interruptions] != ["checkpoint", "restart"]:
        return False
    between = slice(*(one.after for one in given.interruptions))
    deletes = any(put.value is None for block in given.chain.blocks[between] for tx in block for put in tx.writes)
    refusals = any(code != "VALID" for block in expected.codes[between] for code in block)
    return deletes and refusals and between.stop < len(given.chain.blocks)


def with_filler(
    plan: Plan,
    given: InterruptedChain,
    expected: Ledger,
    count: int,
    random: Random,
    make: Callable[[Chain, int], Decided] | None = None,
) -> Halves | None:
    """That many more blocks take the restart's place, between what must be recovered and what depends on it."""
    if not has_much_to_lose(given, expected):
        return None
    checkpoint, gap = given.interruptions[0], given.interruptions[1].after
    chain, ledger = merged(
        [Decided(given.chain, expected), (make or lasting_blocks)(given.chain, count)],
        lambda index, block, _: (block + (gap if index else count * (block >= gap)), 0),
    )
    assert isinstance(chain, Validate | Judge)
    return InterruptedChain(chain, (checkpoint, *plan(gap, gap + count))), ledger


def lasting_blocks(like: Chain, count: int) -> Decided:
    """Each reads what the one before wrote, and shows in the final state: it makes a key, or deletes that one."""
    filler = Filler(like)
    for number in range(count):
        own, last = ((Filler.NAMESPACE, f"k{one:04}") for one in (number, number - 1))
        filler.add(filler.get(last), Put(*last, None) if number % 3 == 2 else Put(*own, "v"))
        filler.cut()
    return filler.done()


def unlike_blocks(like: Chain, count: int) -> Decided:
    """Each spells its number in its codes, so no two have the same."""
    filler = Filler(like)
    for number in range(count):
        name = (Filler.NAMESPACE, f"k{number:04}")
        for digit in f"{number:b}":
            reads = [Get(*name, (0, 0))] * (digit == "0")
            filler.add(*reads, Put(*name, "v"), code=STALE if reads else "VALID")
        filler.cut()
    return filler.done()


def with_large_blocks(given: InterruptedChain, expected: Ledger, length: int, random: Random) -> Halves | None:
    """Each has a value of more than that length, and together they have more than 2 MiB, or are 65."""

    def large_blocks(like: Chain, count: int) -> Decided:
        filler = Filler(like)
        for number in range(count):
            filler.add(Put(Filler.NAMESPACE, f"k{number:04}", str(number).rjust(length + 1, "v")))
            filler.cut()
        return filler.done()

    return with_filler(crashed_late, given, expected, min(2**21 // length, 64) + 1, random, large_blocks)


def replayed(given: InterruptedChain, expected: Ledger, count: int, random: Random) -> Halves | None:
    """The count takes in the vector's own blocks since its checkpoint."""
    if not has_much_to_lose(given, expected):
        return None
    own = given.interruptions[-1].after - given.interruptions[0].after
    return with_filler(crashed_late, given, expected, count - own, random)


def crashed_late(start: int, end: int) -> list[Interruption]:
    """The next block comes before the restart, which could finish a replay that stopped short."""
    return [Interruption(end, "crash"), Interruption(end + 1, "restart")]


def recovered_early(start: int, end: int) -> list[Interruption]:
    return crash_and_restart(start)


def repeated_late(start: int, end: int) -> list[Interruption]:
    back = end - start + 1
    return [Interruption(end, "restart"), Interruption(end, "repeat", end), Interruption(end, "rewind", back)]


def repeated_around_a_crash(start: int, end: int) -> list[Interruption]:
    """A block that was stored a second time shows in the crash."""
    again = [Interruption(end, "rewind", end), Interruption(end + 1, "crash")]
    return [*again, *(Interruption(end + 1, "repeat", back) for back in range(1, end + 2))]


def after_each(
    kinds: Sequence[Literal["checkpoint", "restart", "crash"]], start: int, end: int
) -> list[Interruption]:
    each = [Interruption(after, kind) for after in range(start + 1, end + 1) for kind in kinds]
    return [*each, Interruption(end, "crash")]


def restarted_often(given: InterruptedChain, expected: Ledger, count: int, random: Random) -> Halves | None:
    if not has_much_to_lose(given, expected):
        return None
    checkpoint, restart = given.interruptions
    return InterruptedChain(given.chain, (checkpoint, Interruption(restart.after, "restart", count))), expected
