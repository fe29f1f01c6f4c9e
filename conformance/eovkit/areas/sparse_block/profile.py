"""The `sparse-blocks` profile: an orderer cuts a block down to a filter, and a peer checks what it is sent."""

from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import Any, TypeVar

from msgspec.structs import replace

from eovkit.areas.sparse_block.requests import (
    ContractFilter,
    FilterBlock,
    FilteredBlock,
    InspectBlock,
    Inspection,
    Relayed,
    Relaying,
    ShownBody,
    SlotLabel,
    SparseHeader,
    SparseMessage,
    filtered,
    label_in,
    objection_to,
)
from eovkit.areas.sparse_block.stretches import STRETCHES
from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import Variant
from eovkit.ledger.state import LIFECYCLE
from eovkit.sparse.merkle import proof_for
from eovkit.suite.adapter import Implementation, Nonconforming
from eovkit.suite.edges import SHORT, Stretch, abridged, name_text
from eovkit.suite.profile import Handlers, Profile, replaced, with_fewer

Item = TypeVar("Item")

# A prefix, another letter case, and two names that UTF-16 would put the other way round.
ODD_CONTRACTS = ("B", "a", "ab", "\uff5e", "\U0001f600")
_HEIGHT, _LAST_HASH, _OTHER_HASH = 3, "11" * 32, "22" * 32


OBJECTIONS = {
    "number": "it is not the next block",
    "previous": "it does not name the hash of the last header",
    "signature": "the orderers did not sign its header",
    "selection": "it does not hold just what matches the peer's own filter",
    "proof": "its proof does not have one hash for each hidden subtree",
    "root": "what it holds does not lead to its data hash",
    "label": "a body does not have the label that is listed for it",
}


class SparseBlocks(Profile[Relaying, Relayed]):
    def run(self, adapter: Implementation, given: Relaying, expected: Relayed) -> None:
        found, right = adapter.ask(given.block, FilteredBlock), expected.block
        for part, theirs, ours in [
            ("slots", list(found.slots), list(right.slots)),
            ("data_hash", found.data_hash.lower(), right.data_hash),
            ("proof", [digest.lower() for digest in found.proof], list(right.proof)),
        ]:
            if theirs != ours:
                raise Nonconforming(part, difference_text(part, theirs, ours))
        for index, (offer, objection) in enumerate(zip(given.offers, expected.objections, strict=True)):
            accepted = adapter.ask(offer, Inspection).accepted
            if accepted and objection:
                raise Nonconforming("accepted", f"it accepts offer {index}, though {OBJECTIONS[objection]}")
            if not accepted and not objection:
                raise Nonconforming("rejected", f"it rejects offer {index}, which passes every check")

    def expect(self, given: Relaying) -> Relayed:
        return Relayed(filtered(given.block), tuple(map(objection_to, given.offers)))

    def handlers(self, variant: Variant, engine: Engine) -> Handlers:
        return {FilterBlock: filtered, InspectBlock: lambda offer: Inspection(not objection_to(offer))}

    def generate(self, random: Random) -> Relaying:
        block = random_block(random, most=random.choice([4, 8, 20]))
        return Relaying(block, offers_of(block, random))

    def stretches(self) -> Sequence[Stretch[Any]]:
        return STRETCHES

    def smaller(self, given: Relaying) -> Iterator[Relaying]:
        """An offer holds its block's hashes, so a smaller block gets offers of its own."""
        block = given.block
        fewer_offers = (replace(given, offers=fewer) for fewer in with_fewer(given.offers))
        # A large block is too costly to try with a fake of every kind, so it goes with its honest message alone.
        is_large = (
            max(len(block.bodies), len(block.filter.names), *(len(one.contracts) for one in block.labels)) > SHORT
        )
        if is_large:
            yield from fewer_offers
        for less in smaller_blocks(block):
            offers = (honest_offer(less),) if is_large else offers_of(less, Random(0))
            yield Relaying(less, offers if given.offers else ())
        yield from fewer_offers

    def size(self, given: Relaying) -> int:
        return len(given.block.bodies)

    def describe(self, given: Relaying) -> list[str]:
        slots = enumerate(zip(given.block.labels, given.block.bodies, strict=True))
        return [
            f"filter: {filter_text(given.block.filter)}",
            *abridged(f"{slot}: {body_text(body)}, labelled {label_text(label)}" for slot, (label, body) in slots),
            *(f"offer {index}: {offer_text(offer)}" for index, offer in enumerate(given.offers)),
        ]

    def require_fit(self, given: Relaying, expected: Relayed) -> None:
        if len(given.offers) != len(expected.objections) or not {"", *OBJECTIONS}.issuperset(expected.objections):
            raise ValueError(f"`objections` must have, for each offer, '' or one of {', '.join(OBJECTIONS)}")


def smaller_blocks(block: FilterBlock) -> Iterator[FilterBlock]:
    for kept in filter(None, with_fewer(range(len(block.bodies)))):
        labels, bodies = zip(*((block.labels[slot], block.bodies[slot]) for slot in kept), strict=True)
        yield FilterBlock(labels, bodies, block.filter)
    if len(block.filter.names) > SHORT:
        yield from (
            replace(block, filter=replace(block.filter, names=names)) for names in with_fewer(block.filter.names)
        )


def difference_text(part: str, theirs: Sequence[object], ours: Sequence[object]) -> str:
    if isinstance(ours, str) or max(len(theirs), len(ours)) <= 4:
        return f"`{part}` is {str(theirs)[:400]}, and should be {ours}"
    index = next(at for at in range(len(ours) + 1) if theirs[at : at + 1] != ours[at : at + 1])
    found, right = (str(side[index])[:80] if index < len(side) else "missing" for side in (theirs, ours))
    return f"`{part}` has {len(theirs)} items. Item {index} is {found}, and should be {right}"


def listed(texts: Iterable[str], between: str = ", ") -> str:
    return between.join(abridged(texts))


def filter_text(wanted: ContractFilter) -> str:
    return f"{'all but ' * wanted.inverted}[{listed(map(name_text, wanted.names))}]"


def label_text(label: SlotLabel) -> str:
    return f"{name_text(label.id)}({listed(map(name_text, label.contracts), ',')})"


def body_text(body: str) -> str:
    tx_id, contracts, value = body.split(" ", 2)
    return f"'{name_text(tx_id)} {listed(map(name_text, contracts.split(',')), ',')} {name_text(value)}'"


def offer_text(offer: InspectBlock) -> str:
    message, header = offer.message, offer.message.header
    return (
        f"to a peer at height {offer.height} after {offer.last_hash[:8]}, "
        f"{'a signed' if message.signed == header else 'an unsigned'} block {header.number} "
        f"after {header.previous_hash[:8]} for {filter_text(message.filter)}; "
        f"labels {listed(map(label_text, message.labels), ' ')}; "
        f"bodies {listed(f'{one.slot}: {body_text(one.body)}' for one in message.bodies)}; "
        f"proof [{listed(one[:8] for one in message.proof)}]"
    )


SPARSE_BLOCKS = SparseBlocks(
    "sparse-blocks",
    "A block is cut down to a filter, and a peer accepts only the orderers' next, with all that matches.",
    Relaying,
    Relayed,
    {FilterBlock: FilteredBlock, InspectBlock: Inspection},
)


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


def honest_message(block: FilterBlock) -> SparseMessage:
    made = filtered(block)
    header = SparseHeader(_HEIGHT, _LAST_HASH, made.data_hash)
    return SparseMessage(header, header, block.filter, block.labels, shown_bodies(block, made.slots), made.proof)


def honest_offer(block: FilterBlock) -> InspectBlock:
    return InspectBlock(_HEIGHT, _LAST_HASH, block.filter, honest_message(block))


def shown_bodies(block: FilterBlock, slots: Sequence[int]) -> tuple[ShownBody, ...]:
    return tuple(ShownBody(slot, block.bodies[slot]) for slot in slots)


def offers_of(block: FilterBlock, random: Random) -> tuple[InspectBlock, ...]:
    """The honest message, and one of each kind of fake."""
    honest = honest_offer(block)
    fakes = [random.choice(kind) for kind in tamperings(honest.message, block, random) if kind]
    return honest, *(replace(honest, message=fake) for fake in fakes)


def edits(items: Sequence[Item], spare: Sequence[Item]) -> Iterator[tuple[Item, ...]]:
    """Add, replace or drop one item, or swap two."""
    yield from ((*items, one) for one in spare)
    for index, item in enumerate(items):
        yield from (replaced(items, index, one) for one in spare)
        yield (*items[:index], *items[index + 1 :])
        yield replaced(replaced(items, index, items[0]), 0, item)


def tamperings(message: SparseMessage, block: FilterBlock, random: Random) -> Iterator[list[SparseMessage]]:
    """The faulty sender of Tampering.tla: for each kind of fake, the messages that it may make."""
    header, wanted, slots = message.header, block.filter, [one.slot for one in message.bodies]
    elsewhere = [replace(header, number=_HEIGHT + step) for step in (1, -1)]
    yield [replace(message, header=other, signed=other) for other in elsewhere]
    yield [replace(message, header=(other := replace(header, previous_hash=_OTHER_HASH)), signed=other)]
    yield [replace(message, signed=other) for other in (None, *elsewhere)]

    slot = random.randrange(len(block.bodies))
    forged = replace(block, bodies=replaced(block.bodies, slot, block.bodies[slot] + "!"))
    yield [replace(honest_message(forged), signed=header)]
    yield [replace(honest_message(forged), header=header, signed=header)]
    yield [replace(message, labels=other) for other in edits(block.labels, false_labels(block.labels[slot]))]
    yield [replace(message, proof=other) for other in edits(message.proof, [_OTHER_HASH])]
    beyond = ShownBody(len(block.bodies), block.bodies[slot])
    yield [replace(message, bodies=other) for other in ((*message.bodies, beyond), message.bodies[1:])]

    names = tuple(sorted({*wanted.names} ^ {random.choice("abz")}))
    refiltered = replace(
        block, filter=random.choice([replace(wanted, inverted=not wanted.inverted), replace(wanted, names=names)])
    )
    yield [honest_message(refiltered)]
    for changed in (slots, [other for other in range(len(block.bodies)) if other not in slots]):
        if changed:
            selection = sorted({*slots} ^ {random.choice(changed)})
            proof = proof_for([body.encode() for body in block.bodies], selection)
            yield [
                replace(message, bodies=shown_bodies(block, selection), proof=tuple(one.hex() for one in proof))
            ]
