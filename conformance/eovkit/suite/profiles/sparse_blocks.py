"""The `sparse-blocks` profile: an orderer cuts a block down to a filter, and a peer checks what it is sent."""

from collections.abc import Iterator
from random import Random

from msgspec.structs import replace

from eovkit.suite.profile import Profile, shortened
from eovkit.suite.protocol import Asked, Nonconforming
from eovkit.suite.sparse.block_engine import filtered, objection_to
from eovkit.suite.sparse.block_values import (
    FilterBlock,
    FilteredBlock,
    InspectBlock,
    Inspection,
    Relayed,
    Relaying,
)
from eovkit.suite.sparse.tampering import offers_of, random_block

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
    def run(self, adapter: Asked, given: Relaying, expected: Relayed) -> None:
        found, right = adapter.ask(given.block, FilteredBlock), expected.block
        for part, theirs, ours in [
            ("slots", list(found.slots), list(right.slots)),
            ("data_hash", found.data_hash.lower(), right.data_hash),
            ("proof", [digest.lower() for digest in found.proof], list(right.proof)),
        ]:
            if theirs != ours:
                raise Nonconforming(part, f"`{part}` is {str(theirs)[:400]}, and should be {ours}")
        for index, (offer, objection) in enumerate(zip(given.offers, expected.objections, strict=True)):
            accepted = adapter.ask(offer, Inspection).accepted
            if accepted and objection:
                raise Nonconforming("accepted", f"it accepts offer {index}, though {OBJECTIONS[objection]}")
            if not accepted and not objection:
                raise Nonconforming("rejected", f"it rejects offer {index}, which passes every check")

    def expect(self, given: Relaying) -> Relayed:
        return Relayed(filtered(given.block), tuple(map(objection_to, given.offers)))

    def generate(self, random: Random) -> Relaying:
        block = random_block(random, most=random.choice([4, 8, 20]))
        return Relaying(block, offers_of(block, random))

    def smaller(self, given: Relaying) -> Iterator[Relaying]:
        """An offer holds its block's hashes, so a smaller block gets offers of its own."""
        block = given.block
        for kept in filter(None, shortened(range(len(block.bodies)))):
            labels, bodies = zip(*((block.labels[slot], block.bodies[slot]) for slot in kept), strict=True)
            less = FilterBlock(labels, bodies, block.filter)
            yield Relaying(less, offers_of(less, Random(0)) if given.offers else ())
        yield from (replace(given, offers=fewer) for fewer in shortened(given.offers))

    def size(self, given: Relaying) -> int:
        return len(given.block.bodies)

    def describe(self, given: Relaying) -> list[str]:
        slots = enumerate(zip(given.block.labels, given.block.bodies, strict=True))
        return [
            f"filter: {given.block.filter}",
            *(f"{slot}: {body!r}, labelled {label}" for slot, (label, body) in slots),
            *(f"offer {index}: {offer_text(offer)}" for index, offer in enumerate(given.offers)),
        ]

    def require_fit(self, given: Relaying, expected: Relayed) -> None:
        if len(given.offers) != len(expected.objections) or not {"", *OBJECTIONS}.issuperset(expected.objections):
            raise ValueError(f"`objections` must have, for each offer, '' or one of {', '.join(OBJECTIONS)}")


def offer_text(offer: InspectBlock) -> str:
    message, header = offer.message, offer.message.header
    return (
        f"to a peer at height {offer.height} after {offer.last_hash[:8]}, "
        f"{'a signed' if message.signed == header else 'an unsigned'} block {header.number} "
        f"after {header.previous_hash[:8]} for {message.filter}; labels {' '.join(map(str, message.labels))}; "
        f"bodies { {one.slot: one.body for one in message.bodies} }; proof {[one[:8] for one in message.proof]}"
    )


PROFILES = [
    SparseBlocks(
        "sparse-blocks",
        "A block is cut down to a filter, and a peer accepts only the orderers' next, with all that matches.",
        Relaying,
        Relayed,
        {FilterBlock: FilteredBlock, InspectBlock: Inspection},
    )
]
