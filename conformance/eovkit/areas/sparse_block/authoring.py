"""Vectors of `sparse-blocks`, decided by SparseBlock.tla. The fakes are those of Tampering.tla."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from random import Random
from typing import NamedTuple
from urllib.parse import quote, unquote

from msgspec.structs import asdict, replace

from eovkit.areas.sparse_block.profile import OBJECTIONS, ODD_CONTRACTS, random_block, truly_labelled
from eovkit.areas.sparse_block.replay import to_hash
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
    to_label,
)
from eovkit.checking.values import Value, format_value
from eovkit.ledger.state import LIFECYCLE
from eovkit.sparse.blocks import encode_label
from eovkit.sparse.merkle import node_hash
from eovkit.suite.authoring import evaluate
from eovkit.suite.profile import replaced
from eovkit.suite.vectors import Vector


class Sending(NamedTuple):
    block: FilterBlock
    sender: str = "honest"

    def contracts(self) -> set[str]:
        labels = (*self.block.labels, *map(label_in, self.block.bodies))
        return {"a", "b", *self.block.filter.names, *(name for one in labels for name in one.contracts)} - {
            LIFECYCLE
        }


class Sent(NamedTuple):
    block: FilteredBlock
    honest: SparseMessage
    offers: list[tuple[str, InspectBlock]]
    """All that the sender may make, each with the first check that it fails."""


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


def sparse_block_vectors() -> Iterator[Vector]:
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


# What each sender may make of the honest message m. An orderer labels a body with its `claim`.
_SENDERS = {
    "honest": "{m}",
    "any": "Tamperings(m, case.batch, {case.spare}, case.filters, Claim)",
    "hiding": "{Reselected(m, case.batch, DOMAIN m.bodies \\ {s}) : s \\in DOMAIN m.bodies}",
    "adding": "{Reselected(m, case.batch, DOMAIN m.bodies \\cup {s}) : s \\in hidden}",
    "renaming": '{[m EXCEPT !.labels[s + 1].id = "forged"] : s \\in hidden}',
    "disowning": '{[Reselected(m, case.batch, DOMAIN m.bodies \\ {s}) EXCEPT !.labels[s + 1].contracts = {"b"}]'
    " : s \\in DOMAIN m.bodies}",
    "refiltering": "{SparseBlockFor(m.header, case.batch, other, Claim) : other \\in case.filters}",
    "misnaming": "{[m EXCEPT !.filter = other] : other \\in case.filters}",
    "renumbering": "{Signed([m.header EXCEPT !.number = @ + step]) : step \\in {-1, 1}}",
    "relinking": '{Signed(HeaderAfter(Parent("other"), case.batch, Claim))}',
    "forging": "{[Honest(<<case.spare>>) EXCEPT !.signed = signed] : signed \\in {{}, m.signed}}",
    "padding": "{[m EXCEPT !.proof = Append(@, MerkleRoot(case.batch))]}",
    "overrunning": "{[m EXCEPT !.bodies = @ @@ Len(case.batch) :> case.batch[1]]}",
}
_HEIGHT = 3
_ANSWER = """
    LET Claim(body) == body.claim
        Parsed(body) == [id |-> body.id, contracts |-> body.contracts]
        Parent(channel) == [number |-> %d, previous |-> <<>>, data |-> channel]
        Honest(batch) == SparseBlockFor(HeaderAfter(Parent("ours"), batch, Claim), batch, case.filter, Claim)
    IN CHOOSE result \\in {
        LET hidden == SlotSet(case.batch) \\ DOMAIN m.bodies
            Signed(header) == [m EXCEPT !.header = header, !.signed = {header}]
        IN [honest |-> m,
            offers |-> {<<FailedCheck(sent, Parent("ours"), case.filter, Parsed), sent>> : sent \\in CASE %s}]
        : m \\in {Honest(case.batch)}} : TRUE"""
_ANY_OTHER = "(any other)"
"""A spec's filter lists all that it covers. An inverted one also has this, which no block names."""


def spec_sendings(cases: Sequence[Sending]) -> list[Sent]:
    """Has TLC filter each block, tamper with the message and check it. Its symbolic hashes become SHA-256."""
    arms = "\n            [] ".join(f'case.sender = "{name}" -> {made}' for name, made in _SENDERS.items())
    answers = evaluate("Tampering, TLC", _ANSWER % (_HEIGHT - 1, arms), list(map(in_spec_terms, cases)))
    results = []
    for case, answer in zip(cases, answers, strict=True):
        honest = to_message(answer["honest"], case)
        tip = (_HEIGHT, honest.header.previous_hash, case.block.filter)
        offers = [(check, InspectBlock(*tip, to_message(message, case))) for check, message in answer["offers"]]
        block = FilteredBlock(honest.header.data_hash, tuple(one.slot for one in honest.bodies), honest.proof)
        results.append(Sent(block, honest, sorted(offers, key=repr)))
    return results


def in_spec_terms(case: Sending) -> Value:
    """TLC reads only ASCII, so all text is quoted."""

    def spec_label(label: SlotLabel) -> Value:
        return {"id": quote(label.id), "contracts": set(map(quote, label.contracts))}

    def spec_body(body: str, claim: SlotLabel) -> Value:
        return spec_label(label_in(body)) | {"text": quote(body), "claim": spec_label(claim)}

    def spec_filter(names: Iterable[str], inverted: bool) -> frozenset[str]:
        covered = case.contracts().difference(names) if inverted else names
        return frozenset({LIFECYCLE, *map(quote, covered), *[_ANY_OTHER] * inverted})

    block, wanted = case.block, case.block.filter
    forged = "t0 a forged"
    return {
        "sender": case.sender,
        "batch": list(map(spec_body, block.bodies, block.labels)),
        "filter": spec_filter(wanted.names, wanted.inverted),
        "filters": {
            spec_filter(wanted.names, not wanted.inverted),
            spec_filter({*wanted.names} ^ {"b"}, wanted.inverted),
        },
        "spare": spec_body(forged, label_in(forged)),
    }


def to_slot_label(label: Value) -> SlotLabel:
    """The contracts go in falling order, so that an implementation has to sort them."""
    return SlotLabel(unquote(label["id"]), tuple(sorted(map(unquote, label["contracts"]), reverse=True)))


def bodies_hash(leaves: Value) -> bytes:
    return to_hash(leaves, lambda body: unquote(body["text"]).encode())


def to_header(header: Value) -> SparseHeader:
    """The previous hash is only compared, so any digest of its symbol will do."""
    of_labels = to_hash(header["data"]["labels"], lambda label: encode_label(to_label(to_slot_label(label))))
    data_hash = node_hash(of_labels, bodies_hash(header["data"]["bodies"]))
    previous = sha256(format_value(header["previous"]).encode())
    return SparseHeader(header["number"], previous.hexdigest(), data_hash.hex())


def to_message(message: Value, case: Sending) -> SparseMessage:
    covered, inverted = set(map(unquote, message["filter"])) - {LIFECYCLE}, _ANY_OTHER in message["filter"]
    # TLC prints a function of the slots 1 to n as a sequence.
    bodies = dict(enumerate(message["bodies"], 1)) if isinstance(message["bodies"], tuple) else message["bodies"]
    return SparseMessage(
        to_header(message["header"]),
        next(map(to_header, message["signed"]), None),
        ContractFilter(tuple(sorted(case.contracts() - covered if inverted else covered)), inverted),
        tuple(map(to_slot_label, message["labels"])),
        tuple(ShownBody(slot, unquote(bodies[slot]["text"])) for slot in sorted(bodies)),
        tuple(bodies_hash(subtree).hex() for subtree in message["proof"]),
    )
