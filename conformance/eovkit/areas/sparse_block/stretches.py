"""How the vectors of `sparse-blocks` grow.

The vector says which of its slots are shown, and filler names only contracts that it lists in the filter or leaves
out. Hashes cannot be carried over, so they are worked out here: level by level, where the reference goes from the
root down. Each fake is of one of Tampering.tla's kinds, and differs from the honest message just at the edge.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from hashlib import sha256
from random import Random
from struct import pack
from typing import Any, NamedTuple

from msgspec.structs import replace

from eovkit.areas.sparse_block.requests import (
    ContractFilter,
    FilterBlock,
    FilteredBlock,
    InspectBlock,
    Relayed,
    Relaying,
    ShownBody,
    SlotLabel,
    SparseHeader,
    SparseMessage,
    label_in,
)
from eovkit.ledger.state import LIFECYCLE
from eovkit.suite.edges import LONGEST, MOST_EXACT, Edge, Halves, Pair, Stretch, name_pairs, numbers, sizes
from eovkit.suite.profile import replaced

_HEIGHT, _LAST_HASH = 3, "11" * 32
_LISTED, _UNLISTED = "filler1", "filler0"


class Slot(NamedTuple):
    label: SlotLabel
    body: str
    shown: bool
    lies: Sequence[SlotLabel] = ()
    """Labels that are nearly its own, and match the filter as that does."""


class Grown(NamedTuple):
    """A vector's block with its filler. `names` join the filter, and `other_names` are nearly those."""

    slots: Sequence[Slot]
    names: Sequence[str] = (_LISTED,)
    other_names: Sequence[str] | None = None
    has_fakes: bool = False


def slot_of(tx_id: str, contracts: Sequence[str], shown: bool, *lies: SlotLabel, value: str = "v") -> Slot:
    return Slot(SlotLabel(tx_id, tuple(contracts)), f"{tx_id} {','.join(contracts)} {value}", shown, lies)


# The hashes


def levels_of(leaves: Sequence[bytes]) -> list[list[bytes]]:
    """RFC 6962's tree, from the leaves up. A last node without a partner rises as it is."""
    levels = [[sha256(b"\0" + leaf).digest() for leaf in leaves]]
    while len(level := levels[-1]) > 1:
        paired = [
            sha256(b"\1" + left + right).digest() for left, right in zip(level[::2], level[1::2], strict=False)
        ]
        levels.append(paired + level[2 * len(paired) :])
    return levels


def proof_in(levels: Sequence[Sequence[bytes]], shown: Sequence[int]) -> tuple[str, ...]:
    """The partners of the nodes above the shown slots, by the first slot under each."""
    found = {} if shown else {0: levels[-1][0]}
    for height, level in enumerate(levels):
        above = {slot >> height for slot in shown}
        found |= {node << height: level[node] for node in {one ^ 1 for one in above} - above if node < len(level)}
    return tuple(found[slot].hex() for slot in sorted(found))


def data_hash_of(labels: Sequence[SlotLabel], bodies_root: bytes) -> str:
    def string(text: str) -> bytes:
        return pack(">I", len(data := text.encode())) + data

    leaves = [
        b"".join([string(one.id), pack(">I", len(one.contracts)), *map(string, sorted(one.contracts))])
        for one in labels
    ]
    return sha256(b"\1" + levels_of(leaves)[-1][0] + bodies_root).hexdigest()


def with_another_digit(digest: str, index: int) -> str:
    return f"{digest[:index]}{int(digest[index], 16) ^ 1:x}{digest[index + 1 :]}"


def case_of(grown: Grown, wanted: ContractFilter) -> Halves:
    """`wanted` is the vector's filter."""

    def filter_with(names: Sequence[str]) -> ContractFilter:
        return replace(wanted, names=tuple(sorted({*wanted.names, *names})))

    labels, bodies = tuple(one.label for one in grown.slots), tuple(one.body for one in grown.slots)
    levels, own = levels_of([body.encode() for body in bodies]), filter_with(grown.names)
    shown = [index for index, one in enumerate(grown.slots) if one.shown]
    header = SparseHeader(_HEIGHT, _LAST_HASH, data_hash_of(labels, levels[-1][0]))

    def showing(slots: Sequence[int]) -> SparseMessage:
        sent = tuple(ShownBody(index, bodies[index]) for index in slots)
        return SparseMessage(header, header, own, labels, sent, proof_in(levels, slots))

    def offers(honest: SparseMessage) -> Iterator[tuple[SparseMessage, str]]:
        yield honest, ""
        for index, slot in enumerate(grown.slots):
            for lie in slot.lies:
                relabelled = replace(honest, labels=replaced(labels, index, lie))
                vouched = replace(header, data_hash=data_hash_of(relabelled.labels, levels[-1][0]))
                yield relabelled, "root"
                if slot.shown:
                    yield replace(relabelled, header=vouched, signed=vouched), "label"
        if grown.other_names is not None:
            yield replace(honest, filter=filter_with(grown.other_names)), "selection"
        if grown.has_fakes:
            last, hidden = honest.bodies[-1], max({*range(len(bodies))}.difference(shown))
            yield showing(shown[:-1]), "selection"
            yield showing(sorted([*shown, hidden])), "selection"
            yield replace(honest, bodies=(*honest.bodies[:-1], replace(last, body=last.body + "!"))), "root"
            yield replace(honest, proof=(*honest.proof, honest.proof[-1])), "proof"

    honest = showing(shown)
    messages, objections = zip(*offers(honest), strict=True)
    given = Relaying(
        FilterBlock(labels, bodies, own), tuple(InspectBlock(_HEIGHT, _LAST_HASH, own, one) for one in messages)
    )
    return given, Relayed(FilteredBlock(header.data_hash, tuple(shown), honest.proof), objections)


def growing(
    grow: Callable[[list[Slot], Edge], Grown | None], given: Relaying, expected: Relayed, edge: Edge, _: Random
) -> Halves | None:
    """For a truly labelled block with a list of names, of which some slots are shown and some hidden."""
    block, shown = given.block, expected.block.slots
    labels = [label_in(body) for body in block.bodies]
    if block.filter.inverted or not 0 < len(shown) < len(labels):
        return None
    if any((a.id, {*a.contracts}) != (b.id, {*b.contracts}) for a, b in zip(labels, block.labels, strict=True)):
        return None

    def kept_apart(names: Sequence[str]) -> list[str]:
        return [name if name in ("", LIFECYCLE) else f"own-{name}" for name in names]

    slots = [slot_of(one.id, kept_apart(one.contracts), index in shown) for index, one in enumerate(labels)]
    grown = grow(slots, edge)
    return grown and case_of(grown, ContractFilter(tuple(kept_apart(block.filter.names)), False))


def inverting(
    grow: Callable[[list[Slot], Edge], Grown | None],
    given: Relaying,
    expected: Relayed,
    edge: Edge,
    random: Random,
) -> Halves | None:
    """The filter lists the block's other contracts in place of its own, and is inverted."""
    if not (halves := growing(grow, given, expected, edge, random)):
        return None
    block, offers = halves[0].block, halves[0].offers
    labels = {label for offer in offers for label in offer.message.labels}
    named = {name for label in labels for name in label.contracts}.union(
        *(one.message.filter.names for one in offers)
    )

    def inverse(wanted: ContractFilter) -> ContractFilter:
        return ContractFilter(tuple(sorted(named - {LIFECYCLE, *wanted.names})), True)

    own = inverse(block.filter)
    offers = tuple(
        replace(one, filter=own, message=replace(one.message, filter=inverse(one.message.filter)))
        for one in offers
    )
    return (Relaying(replace(block, filter=own), offers), halves[1]) if "" not in named else None


# Long lists


def filler(count: int, is_shown: Callable[[int], bool]) -> list[Slot]:
    return [
        slot_of(f"f{index}", [_LISTED if is_shown(index) else _UNLISTED], is_shown(index))
        for index in range(count)
    ]


def after_hidden(slots: list[Slot], count: int) -> Grown | None:
    """The last slot is shown, so the proof runs down the tree's right edge."""
    if len(slots) > count or not slots[-1].shown:
        return None
    return Grown([*filler(count - len(slots), lambda index: False), *slots])


def before_shown(slots: list[Slot], count: int) -> Grown:
    return Grown([*slots, *filler(count, lambda index: True)])


def every_other_shown(slots: list[Slot], count: int) -> Grown:
    """The fakes are of the two slots just past so many others."""
    padded = [*slots, *filler(count - len(slots), lambda index: index % 2 == 0)][-count:]
    last = slot_of("last", [_LISTED], True, SlotLabel("lost", (_LISTED,)))
    return Grown([*padded, last, slot_of("hidden", [_UNLISTED], False)], has_fakes=True)


def many_in_a_label(slots: list[Slot], count: int) -> Grown:
    """The contract that matches is the last, as listed and in byte order. The others come in falling order."""
    others = [f"c{number:04}" for number in reversed(range(count))]
    lie = SlotLabel("long", (*others[1:], "d", _LISTED))
    return Grown([*slots, slot_of("long", [*others, _LISTED], True, lie)])


def many_in_a_filter(slots: list[Slot], count: int) -> Grown:
    names = [f"c{number:04}" for number in range(count + 2)]
    ends = [slot_of(name, [name], name != names[-1]) for name in (names[0], *names[-3:])]
    return Grown([*slots, *ends], [*names[:-1], "unused"], names[:-1])


def many_left_out(slots: list[Slot], count: int) -> Grown:
    """An inverted filter must list them all to hide this slot."""
    return Grown([*slots, slot_of("long", [f"c{number:04}" for number in range(count + 1)], False)])


# Long and near-equal names


def of_length(slots: list[Slot], length: int) -> Grown:
    """An id, a contract and a body of so many bytes. Each has a twin that differs in the last."""
    name, twin = ("k" * (length - 1) + last for last in "xy")
    long = [
        slot_of(name, [_LISTED], True, SlotLabel(twin, (_LISTED,))),
        slot_of("t", [twin], False),
        slot_of("t", [name], True),
        slot_of("t", [_LISTED], True, value="v" * (length - len(f"t {_LISTED} "))),
    ]
    return Grown([*slots, *long], [_LISTED, name], has_fakes=True)


def twin_ids(slots: list[Slot], pair: Pair) -> Grown:
    twins = [(pair.first, pair.second), (pair.second, pair.first)]
    return Grown([*slots, *(slot_of(own, [_LISTED], True, SlotLabel(other, (_LISTED,))) for own, other in twins)])


def twin_contracts(lists_second: bool, slots: list[Slot], pair: Pair) -> Grown:
    """One of the two is in the filter. A label with both has them out of order."""
    one, other = (pair.second, pair.first) if lists_second else (pair.first, pair.second)
    twins = [
        slot_of("listed", [one], True, SlotLabel("listed", (one, other))),
        slot_of("unlisted", [other], False),
        slot_of("both", [pair.second, pair.first], True),
        slot_of("beside", [other, _LISTED], True, SlotLabel("beside", (one, _LISTED))),
    ]
    return Grown([*slots, *twins], [_LISTED, one], [_LISTED, other])


def nearly_lifecycle(slots: list[Slot], name: str) -> Grown:
    return Grown([*slots, slot_of("near", [name], False)])


_SEPARATORS = {"nothing": "", "comma": ",", "space": " ", "colon": ":", "slash": "/", "bar": "|", "dash": "-"}


def equal_once_joined(slots: list[Slot], separator: str) -> Grown:
    """A label may hold a comma or a space, though a body's cannot."""
    between = _SEPARATORS[separator]

    def slot_with(*more: str) -> Slot:
        lies = SlotLabel("t", (f"c{between}d", *more)), SlotLabel(f"t{between}c", ("d", *more))
        return slot_of("t", ["c", "d", *more], bool(more), *lies)

    return Grown([*slots, slot_with(), slot_with(_LISTED)], ["x", "y", _LISTED], [f"x{between}y", _LISTED])


def fits_a_body(name: str) -> bool:
    return not {" ", ","}.intersection(name)


# Headers


def with_headers(
    fakes: Callable[[InspectBlock, Edge], Iterator[tuple[InspectBlock, str]]],
    given: Relaying,
    expected: Relayed,
    edge: Edge,
    _: Random,
) -> Halves | None:
    if expected.objections != ("",) or not 0 < len(given.block.bodies) < 4:
        return None
    offers, objections = zip(*fakes(given.offers[0], edge), strict=True)
    return replace(given, offers=offers), replace(expected, objections=objections)


def headed(offer: InspectBlock, header: SparseHeader, signed: SparseHeader | None = None) -> InspectBlock:
    return replace(offer, message=replace(offer.message, header=header, signed=signed or header))


def at_height(offer: InspectBlock, height: int) -> Iterator[tuple[InspectBlock, str]]:
    """The wrong numbers are one less, and the height without its top bit."""
    offer, header = replace(offer, height=height), replace(offer.message.header, number=height)
    before, wrapped = (replace(header, number=height - less) for less in (1, 1 << height.bit_length() - 1))
    yield headed(offer, header), ""
    yield headed(offer, before), "number"
    yield headed(offer, wrapped), "number"
    yield headed(replace(offer, height=wrapped.number), header), "number"
    yield headed(offer, header, wrapped), "signature"


def one_digit_off(offer: InspectBlock, index: int) -> Iterator[tuple[InspectBlock, str]]:
    header = offer.message.header
    unlinked = replace(header, previous_hash=with_another_digit(header.previous_hash, index))
    unrooted = replace(header, data_hash=with_another_digit(header.data_hash, index))
    yield offer, ""
    yield headed(offer, unlinked), "previous"
    yield headed(offer, unrooted), "root"
    yield from ((headed(offer, header, signed), "signature") for signed in (unlinked, unrooted))


_AROUND_POWERS = sorted({2**power + step for power in range(2, LONGEST.bit_length()) for step in (-1, 0, 1)})
_PAIRS = name_pairs(lambda name: fits_a_body(name) and "\0" not in name)
"""A NUL would end a contract's name in Fabric's database."""
_LOOKALIKES = ["lifecycle", LIFECYCLE[:-1], f"{LIFECYCLE}2", f"a{LIFECYCLE}", "_Lifecycle", "_", "lscc"]
_TREE, _LABEL = (
    "The trees and checks are the same for any number of slots.",
    "A label is hashed and checked whole.",
)
_NAMES, _FILTER = "Contracts that differ at all are two.", "Each name of a filter counts, however many there are."

STRETCHES: list[Stretch[Any]] = [
    Stretch("slots", _TREE, _AROUND_POWERS, partial(growing, after_hidden)),
    Stretch("shown", _TREE, sizes(), partial(growing, before_shown)),
    Stretch("proof", _TREE, sizes()[2:], partial(growing, every_other_shown)),
    Stretch("label-contracts", _LABEL, sorted({127, 255, *sizes()}), partial(growing, many_in_a_label)),
    Stretch("filter-names", _FILTER, sizes(), partial(growing, many_in_a_filter)),
    Stretch("inverted-names", _FILTER, sizes(), partial(inverting, many_left_out)),
    Stretch("lengths", _LABEL, numbers(2**16 + 1, 15), partial(growing, of_length)),
    Stretch("ids", _LABEL, name_pairs(fits_a_body), partial(growing, twin_ids)),
    Stretch("first-contract", _NAMES, _PAIRS, partial(growing, partial(twin_contracts, False))),
    Stretch("second-contract", _NAMES, _PAIRS, partial(growing, partial(twin_contracts, True))),
    Stretch("inverted-contract", _NAMES, _PAIRS, partial(inverting, partial(twin_contracts, True))),
    Stretch("lookalikes", "Only _lifecycle is in every filter.", _LOOKALIKES, partial(growing, nearly_lifecycle)),
    Stretch("joined-names", _LABEL, [*_SEPARATORS], partial(growing, equal_once_joined)),
    Stretch(
        "height", "A block's number is a 64-bit integer.", numbers(MOST_EXACT, 2), partial(with_headers, at_height)
    ),
    Stretch("digit", "Hashes are compared whole.", range(0, 64, 3), partial(with_headers, one_digit_off)),
]
