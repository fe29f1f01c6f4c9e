"""Random blocks, and the faulty sender of Tampering.tla, for random and shrunk cases."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import TypeVar

from msgspec.structs import replace

from eovkit.ledger.state import LIFECYCLE
from eovkit.sparse.merkle import proof_for
from eovkit.suite.profile import replaced
from eovkit.suite.sparse.block_engine import filtered
from eovkit.suite.sparse.block_values import (
    ContractFilter,
    FilterBlock,
    InspectBlock,
    ShownBody,
    SlotLabel,
    SparseHeader,
    SparseMessage,
    label_in,
)

Item = TypeVar("Item")

# A prefix, another letter case, and two names that UTF-16 would put the other way round.
ODD_CONTRACTS = ("B", "a", "ab", "\uff5e", "\U0001f600")
_HEIGHT, _LAST_HASH, _OTHER_HASH = 3, "11" * 32, "22" * 32


def truly_labelled(bodies: Sequence[str], wanted: ContractFilter) -> FilterBlock:
    return FilterBlock(tuple(map(label_in, bodies)), tuple(bodies), wanted)


def random_block(random: Random, most: int) -> FilterBlock:
    """Now and then an id repeats, or the orderer gives a false label."""
    names = ODD_CONTRACTS if random.random() < 0.2 else ("a", "b", "c")
    bodies = []
    for slot in range(random.randint(1, most)):
        usual = ",".join(random.sample(names, random.choice([1, 1, 1, 2])))
        (contracts,) = random.choices([usual, "", LIFECYCLE, f"{LIFECYCLE},{usual}"], [20, 1, 1, 1])
        bodies.append(f"t{random.choice([*[slot] * 9, 0])} {contracts} v{slot}")
    listed = sorted(random.sample(names, random.choice([0, 1, 1, 1, 2])))
    block = truly_labelled(bodies, ContractFilter(tuple(listed), random.random() < 0.3))
    if random.random() < 0.15:
        slot = random.randrange(len(bodies))
        false = random.choice(false_labels(block.labels[slot]))
        return replace(block, labels=replaced(block.labels, slot, false))
    return block


def false_labels(label: SlotLabel) -> list[SlotLabel]:
    return [replace(label, id="forged"), replace(label, contracts=tuple(sorted({*label.contracts} ^ {"a"})))]


def honest(block: FilterBlock) -> SparseMessage:
    made = filtered(block)
    header = SparseHeader(_HEIGHT, _LAST_HASH, made.data_hash)
    return SparseMessage(header, header, block.filter, block.labels, shown(block, made.slots), made.proof)


def shown(block: FilterBlock, slots: Sequence[int]) -> tuple[ShownBody, ...]:
    return tuple(ShownBody(slot, block.bodies[slot]) for slot in slots)


def offers_of(block: FilterBlock, random: Random) -> tuple[InspectBlock, ...]:
    """The honest message, and one of each kind of fake."""
    message = honest(block)
    fakes = [random.choice(kind) for kind in tamperings(message, block, random) if kind]
    return tuple(InspectBlock(_HEIGHT, _LAST_HASH, block.filter, one) for one in (message, *fakes))


def edits(items: Sequence[Item], spare: Sequence[Item]) -> Iterator[tuple[Item, ...]]:
    """Add, replace or drop one item, or swap two."""
    yield from ((*items, one) for one in spare)
    for index, item in enumerate(items):
        yield from (replaced(items, index, one) for one in spare)
        yield (*items[:index], *items[index + 1 :])
        yield replaced(replaced(items, index, items[0]), 0, item)


def tamperings(message: SparseMessage, block: FilterBlock, random: Random) -> Iterator[list[SparseMessage]]:
    header, wanted, slots = message.header, block.filter, [one.slot for one in message.bodies]
    elsewhere = [replace(header, number=_HEIGHT + step) for step in (1, -1)]
    yield [replace(message, header=other, signed=other) for other in elsewhere]
    yield [replace(message, header=(other := replace(header, previous_hash=_OTHER_HASH)), signed=other)]
    yield [replace(message, signed=other) for other in (None, *elsewhere)]

    slot = random.randrange(len(block.bodies))
    forged = replace(block, bodies=replaced(block.bodies, slot, block.bodies[slot] + "!"))
    yield [replace(honest(forged), signed=header)]
    yield [replace(honest(forged), header=header, signed=header)]
    yield [replace(message, labels=other) for other in edits(block.labels, false_labels(block.labels[slot]))]
    yield [replace(message, proof=other) for other in edits(message.proof, [_OTHER_HASH])]
    beyond = ShownBody(len(block.bodies), block.bodies[slot])
    yield [replace(message, bodies=other) for other in ((*message.bodies, beyond), message.bodies[1:])]

    names = tuple(sorted({*wanted.names} ^ {random.choice("abz")}))
    refiltered = replace(
        block, filter=random.choice([replace(wanted, inverted=not wanted.inverted), replace(wanted, names=names)])
    )
    yield [honest(refiltered)]
    for changed in (slots, [other for other in range(len(block.bodies)) if other not in slots]):
        if changed:
            selection = sorted({*slots} ^ {random.choice(changed)})
            proof = proof_for([body.encode() for body in block.bodies], selection)
            yield [replace(message, bodies=shown(block, selection), proof=tuple(one.hex() for one in proof))]
