"""The profiles `recovery` and `full-recovery`: a chain's codes and state, with restarts between its blocks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from random import Random
from typing import Any

from msgspec.structs import replace

from eovkit.areas.validation.chains import Chain, Judge, Ledger, Validate, compare_codes, compare_state
from eovkit.areas.validation.profile_chains import (
    ENDORSEMENT,
    RANGES,
    Chains,
    smaller_chains,
    with_flagged_deletes,
)
from eovkit.areas.validation.recovery import (
    CheckpointLedger,
    CommitBlocks,
    InterruptedChain,
    Interruption,
    Machine,
    OpenLedger,
    ReadLedger,
    RestartLedger,
    Standing,
)
from eovkit.areas.validation.stretches_recovery import recovery_stretches
from eovkit.areas.validation.stretching import Decided, shifted
from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import Variant
from eovkit.forensics.text import plural
from eovkit.suite.adapter import Implementation, Nonconforming, Request
from eovkit.suite.edges import SHORT, Stretch, thinned
from eovkit.suite.profile import Handlers, Profile, replaced, shortened

BLOCKS_PER_REQUEST = 100
"""A peer may wait for its disk after each block, and must still reply in time."""
_FEW = 3


@dataclass(frozen=True, kw_only=True)
class Recovery(Profile[InterruptedChain, Ledger]):
    uninterrupted: Chains
    """The profile whose chains it plays."""

    def run(self, adapter: Implementation, given: InterruptedChain, expected: Ledger) -> None:
        chain, expected = as_played(given, expected)
        first = chain.first_block
        for request, height in requests_of(chain, given.interruptions):
            found = adapter.ask(request, Standing)
            if found.height != height:
                op = request.__struct_config__.tag
                raise Nonconforming("height", f"after {op} its height is {found.height}, and should be {height}")
            if isinstance(request, CommitBlocks):
                start = request.first_block - first
                compare_codes(
                    request.first_block, found.codes, expected.codes[start : start + len(request.blocks)]
                )
        try:
            compare_codes(first, found.codes, expected.codes)
        except Nonconforming as failure:
            raise Nonconforming(failure.kind, f"in the end, as read_ledger has it, {failure}") from None
        compare_state(found.state, expected.state, lambda row: f"{row.namespace}/{row.key}")

    def expect(self, given: InterruptedChain) -> Ledger:
        return self.uninterrupted.expect(given.chain)

    def handlers(self, variant: Variant, engine: Engine) -> Handlers:
        machine = Machine(variant, engine)
        return {
            OpenLedger: machine.open,
            CommitBlocks: machine.commit,
            CheckpointLedger: machine.checkpoint,
            RestartLedger: machine.restart,
            ReadLedger: machine.read,
        }

    def generate(self, random: Random) -> InterruptedChain:
        chain = max((self.uninterrupted.generate(random) for _ in range(2)), key=lambda chain: len(chain.blocks))
        assert isinstance(chain, Validate | Judge)
        interruptions = []
        for after in range(len(chain.blocks) + 1):
            kinds: list[Any] = ["checkpoint", "restart", "crash", "crash", *["repeat", "rewind"] * bool(after)]
            for kind in random.choices(kinds, k=random.choice([0, 1, 1, 2, 3])):
                one = Interruption(after, kind)
                interruptions.append(replace(one, count=random.randint(1, after)) if one.delivers else one)
        return InterruptedChain(chain, tuple(interruptions))

    def smaller(self, given: InterruptedChain) -> Iterator[InterruptedChain]:
        """The chain comes first if the interruptions are many, since they mostly go with their blocks."""
        ways = (with_fewer_interruptions(given), with_smaller_chain(given))
        for way in ways if len(given.interruptions) <= SHORT else reversed(ways):
            yield from way
        for step in range(given.shift.bit_length()):
            yield replace(given, shift=given.shift - (given.shift >> step))

    def size(self, given: InterruptedChain) -> int:
        return self.uninterrupted.size(given.chain)

    def describe(self, given: InterruptedChain) -> list[str]:
        chain, _ = as_played(given, Ledger())
        lines = self.uninterrupted.describe(chain)
        places = [(after, list(own)) for after, own in groupby(given.interruptions, lambda one: one.after)]
        texts = [(after, ", ".join(interruption_text(one, chain) for one in own)) for after, own in places]
        for text, same in groupby(texts, lambda pair: pair[1]):
            lines.append(f"{places_text([after for after, _ in same], chain)}: {text}")
        return lines

    def stretches(self) -> Sequence[Stretch[Any]]:
        return recovery_stretches(self.name, self.uninterrupted.stretches())

    def require_fit(self, given: InterruptedChain, expected: Ledger) -> None:
        if not isinstance(given.chain, self.uninterrupted.given):
            raise ValueError(f"its chain must be a request of the profile {self.uninterrupted.name}")
        self.uninterrupted.require_fit(given.chain, expected)

    def reseeded(self, given: InterruptedChain, seed: int) -> InterruptedChain:
        return replace(given, chain=replace(given.chain, seed=seed))


def without_ranges(given: InterruptedChain) -> InterruptedChain:
    blocks = tuple(tuple(replace(tx, ranges=()) for tx in block) for block in given.chain.blocks)
    return replace(given, chain=replace(given.chain, blocks=blocks))


RECOVERY, FULL_RECOVERY = (
    Recovery(
        name,
        f"As {chains.name}, with restarts between the blocks, which must change nothing.",
        InterruptedChain,
        Ledger,
        dict.fromkeys((OpenLedger, CommitBlocks, CheckpointLedger, RestartLedger, ReadLedger), Standing),
        traits={
            "empty-value": lambda given: replace(given, chain=with_flagged_deletes(given.chain)),
            "ranges": without_ranges,
        },
        uninterrupted=chains,
    )
    for name, chains in [("recovery", RANGES), ("full-recovery", ENDORSEMENT)]
)


def as_played(given: InterruptedChain, expected: Ledger) -> Decided:
    case = Decided(given.chain, expected)
    return shifted(case, given.chain.first_block + given.shift) if given.shift else case


def requests_of(chain: Chain, interruptions: Sequence[Interruption]) -> Iterator[tuple[Request, int]]:
    """Each with the height that it leaves. Only the last reads the state, which might warm a cache or mend it."""
    first, delivered, stored = chain.first_block, 0, 0

    def deliveries(end: int) -> Iterator[tuple[Request, int]]:
        for start in range(delivered, end, BLOCKS_PER_REQUEST):
            blocks = chain.blocks[start : min(end, start + BLOCKS_PER_REQUEST)]
            yield CommitBlocks(first + start, blocks), first + max(stored, start + len(blocks))

    yield OpenLedger(chain.state, first, isinstance(chain, Judge), chain.seed), first
    for one in interruptions:
        if one.after > stored:
            yield from deliveries(one.after)
            delivered = stored = one.after
        if one.do == "rewind":
            delivered = stored - one.count
        elif one.do == "repeat":
            yield CommitBlocks(first + stored - one.count, (chain.blocks[stored - one.count],)), first + stored
        else:
            request = CheckpointLedger() if one.do == "checkpoint" else RestartLedger(one.do == "crash")
            yield from [(request, first + stored)] * one.count
    yield from deliveries(len(chain.blocks))
    yield ReadLedger(), first + len(chain.blocks)


def with_fewer_interruptions(given: InterruptedChain) -> Iterator[InterruptedChain]:
    for fewer in (shortened if len(given.interruptions) <= SHORT else thinned)(given.interruptions):
        yield replace(given, interruptions=fewer)
    for index, one in enumerate(given.interruptions):
        for count in (one.count - (one.count >> shift) for shift in range(1, one.count.bit_length())):
            yield replace(given, interruptions=replaced(given.interruptions, index, replace(one, count=count)))


def with_smaller_chain(given: InterruptedChain) -> Iterator[InterruptedChain]:
    """It is not known which blocks have gone, so each place for the gap is tried, or else the two ends."""
    interruptions, count = given.interruptions, len(given.interruptions)
    for chain in smaller_chains(given.chain):
        length = len(chain.blocks)
        gone = len(given.chain.blocks) - length
        ways = (
            moved(interruptions[:gap], 0, length) + moved(interruptions[gap:], gone, length)
            for gap in (range(count + 1) if count <= _FEW else (0, count))
        )
        for way in dict.fromkeys(ways):
            with suppress(ValueError):  # they are out of order
                yield InterruptedChain(chain, way, given.shift)


def moved(interruptions: Sequence[Interruption], back: int, length: int) -> tuple[Interruption, ...]:
    """Those that would pile up at an end of the chain come to one of each sort."""
    kept = (replace(one, after=min(max(one.after - back, 0), length)) for one in interruptions)
    fitting = [replace(one, count=min(one.count, one.after)) if one.delivers else one for one in kept]
    return tuple(one for one in (dict.fromkeys(fitting) if len(fitting) > _FEW else fitting) if one.count)


def interruption_text(one: Interruption, chain: Chain) -> str:
    if one.delivers:
        number = chain.first_block + one.after - one.count
        return f"block {number} comes again" if one.do == "repeat" else f"delivery goes back to block {number}"
    return one.do if one.count == 1 else f"{one.do} {one.count:,} times"


def places_text(places: Sequence[int], chain: Chain) -> str:
    names = [f"block {chain.first_block + after - 1}" if after else "opening" for after in places]
    if len(names) > _FEW:
        return f"at {plural(len(names), 'place')}, from after {names[0]} to after {names[-1]}"
    return f"after {' and after '.join(names)}"
