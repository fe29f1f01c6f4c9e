"""Vectors of sparse blocks, decided by SparseBlock.tla. The fakes are those of Tampering.tla."""

from collections import defaultdict
from collections.abc import Iterator
from random import Random

from msgspec.structs import asdict, replace

from eovkit.authoring.senders import Sending, Sent, spec_sendings
from eovkit.suite.profile import replaced
from eovkit.suite.profiles.sparse_blocks import OBJECTIONS
from eovkit.suite.sparse.block_values import (
    ContractFilter,
    FilterBlock,
    InspectBlock,
    Relayed,
    Relaying,
    SlotLabel,
)
from eovkit.suite.sparse.tampering import ODD_CONTRACTS, random_block, truly_labelled
from eovkit.suite.vectors import Vector

_RANDOM, _OFFERS = 36, 3
_HONEST = "The data hash, the slots and the proof follow from the block and the filter, and a peer checks them."


def block(*contracts: str, wanted: str = "a", inverted: bool = False) -> FilterBlock:
    bodies = [f"t{slot} {names} v" for slot, names in enumerate(contracts)]
    return truly_labelled(bodies, ContractFilter(tuple(wanted.split()), inverted))


def mislabelled(slot: int, tx_id: str, *contracts: str) -> Sending:
    return Sending(replace(PAIR, labels=replaced(PAIR.labels, slot, SlotLabel(tx_id, contracts))))


PAIR = block("a", "b")
ODD = ",".join(reversed(ODD_CONTRACTS))

RULES = {
    "one-match": ("A matching transaction is shown, and a hash stands in for the other.", Sending(PAIR)),
    "one-slot": ("The root of a tree of one is its leaf.", Sending(block("a"))),
    "no-slots": ("The root of an empty tree is the hash of nothing, and needs no proof.", Sending(block())),
    "all-match": ("Where all is shown, the proof is empty.", Sending(block("a", "a", "a"))),
    "none-match": ("Where nothing matches, the proof is the root of the bodies.", Sending(block("b", "b", "b"))),
    "proof-order": ("A proof goes from left to right.", Sending(block("b", "a", "b"))),
    "proof-not-by-size": ("A proof does not go from the leaves up.", Sending(block("b", "b", "a", "b"))),
    "largest-subtree": ("One hash stands for all of a hidden subtree.", Sending(block("b", "b", "b", "b", "a"))),
    "empty-filter": ("An empty filter matches no contract.", Sending(block("a", "b", wanted=""))),
    "inverted": ("An inverted filter matches all but its names.", Sending(block("a", "b", "c", inverted=True))),
    "everything": ("An empty, inverted filter matches all.", Sending(block("a", "", wanted="", inverted=True))),
    "inverted-crossing": ("One covered contract is enough.", Sending(block("a,b", "a", inverted=True))),
    "lifecycle": ("Every filter covers _lifecycle.", Sending(block("_lifecycle", "b,_lifecycle", "b", wanted=""))),
    "unreadable": ("What does not parse falls to an inverted filter.", Sending(block("", "a", inverted=True))),
    "unreadable-hidden": ("What does not parse matches no list of names.", Sending(block("", "a"))),
    "whole-names": ("A name matches only itself.", Sending(block("ab", "A", "a"))),
    "byte-order": ("A label's names are hashed in the order of their UTF-8 bytes.", Sending(block(ODD))),
    "lengths-in-bytes": (
        "A length counts bytes, not characters.",
        Sending(truly_labelled(["\u00e9 \u00fc \U0001f600 and more"], ContractFilter(("\u00fc",), False))),
    ),
    "same-twice": (
        "Equal transactions each have their slot.",
        Sending(truly_labelled(["t0 a v", "t1 b v", "t0 a v", "t1 b v"], PAIR.filter)),
    ),
    "false-id": ("A body must have the id that its label lists.", mislabelled(0, "t9", "a")),
    "false-contracts": ("A body must name the contracts that its label lists.", mislabelled(1, "t1", "a")),
    "false-extra-contract": ("A label may not list more than its body names.", mislabelled(0, "t0", "a", "b")),
    "false-and-hidden": ("A false label on a hidden slot does not show.", mislabelled(0, "t0", "b")),
    "wrong-number": ("A signed block that links must still have the next number.", Sending(PAIR, "renumbering")),
    "extra-body": ("A body that does not match is refused, though it is genuine.", Sending(PAIR, "adding")),
    "body-past-the-end": ("A body needs a slot that has a label.", Sending(PAIR, "overrunning")),
    "spare-hash": ("A proof may have no hash to spare.", Sending(PAIR, "padding")),
    "relabelled-and-hidden": ("The root binds the contracts of a hidden slot.", Sending(PAIR, "disowning")),
    "other-filter-named": ("A message must name the peer's own filter.", Sending(block("a", "c"), "misnaming")),
}
FINDINGS = {
    "h6a-hidden-match": ("A matching transaction may not be hidden behind its hash.", Sending(PAIR, "hiding")),
    "h6b-unbound-ids": ("The root binds the id of a hidden slot.", Sending(PAIR, "renaming")),
    "trusted-filter": ("The peer goes by its own filter, not the sender's.", Sending(PAIR, "refiltering")),
    "unchecked-previous-hash": ("A signed block of another channel does not link.", Sending(PAIR, "relinking")),
    "unchecked-block-signature": ("A block that links must also be signed.", Sending(PAIR, "forging")),
    "withheld-cross-contract": ("A transaction is sent if any of its contracts matches.", Sending(block("a,b"))),
}
TABLE_3 = {f"table-3-{name}": block("cc", "cc,dd", "cc,dd,ee", wanted=name) for name in ("cc", "dd", "ee")}
TAMPERED = {"three": block("b", "a", "a,b"), "inverted": block("a", "b", "a", "_lifecycle", inverted=True)}


def cases() -> Iterator[tuple[str, str, str, Sending]]:
    for name, (rule, case) in RULES.items():
        yield f"rules/{name}", rule, "the rules of sparse blocks", case
    for name, (rule, case) in FINDINGS.items():
        yield f"findings/{name}", rule, f"the attack that the model {name} finds", case
    for name, table in TABLE_3.items():
        yield f"paper/{name}", _HONEST, "the block of Thakkar and Natarajan's Table 3", Sending(table)
    for size in (6, 7, 8, 9, 11, 13, 16, 17):
        for name, slot in (("first", 0), ("last", size - 1)):
            lone = block(*replaced(["b"] * size, slot, "a"))
            rule = "A left subtree takes the largest power of two that leaves something for the right."
            yield f"sizes/{name}-of-{size}", rule, "the tree of RFC 6962", Sending(lone)
    for name, base in TAMPERED.items():
        yield f"tampered/{name}", "", "the tamperings of one message", Sending(base, "any")
    for number in range(_RANDOM):
        random = Random(f"vector/sparse-blocks/{number}")
        yield f"random/{number:03}", _HONEST, "a random case", Sending(random_block(random, most=12))


def vectors() -> Iterator[Vector]:
    listed = list(cases())
    for (name, rule, source, case), sent in zip(listed, spec_sendings([case for *_, case in listed]), strict=True):
        parts = kinds_of_fake(name, sent) if case.sender == "any" else [(name, rule, sent.offers)]
        for part, sentence, offers in parts:
            given = Relaying(case.block, tuple(offer for _, offer in offers))
            expected = Relayed(sent.block, tuple(check for check, _ in offers))
            yield Vector("sparse-blocks", f"sparse-blocks/{part}", sentence, source, "spec", given, expected)


def kinds_of_fake(name: str, sent: Sent) -> Iterator[tuple[str, str, list[tuple[str, InspectBlock]]]]:
    """A few fakes for each check that fails, and each set of the message's parts that is changed."""
    kinds: dict[tuple[str, ...], list[tuple[str, InspectBlock]]] = defaultdict(list)
    for check, offer in sent.offers:
        changed = [part for part, value in asdict(offer.message).items() if value != getattr(sent.honest, part)]
        kinds[check, *changed].append((check, offer))
    for (check, *changed), offers in sorted(kinds.items()):
        some = Random(name).sample(offers, min(len(offers), _OFFERS))
        yield f"{name}-{'-'.join(changed)}-fail-{check}", f"A peer rejects a message if {OBJECTIONS[check]}.", some
