"""Has TLC filter a block, tamper with the message and check it, and turns its symbolic hashes into SHA-256."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import quote, unquote

from eovkit.areas.sparse_block.replay import to_hash
from eovkit.authoring.oracle import evaluate
from eovkit.checking.values import Value, format_value
from eovkit.ledger.state import LIFECYCLE
from eovkit.sparse.blocks import encode_label
from eovkit.sparse.merkle import node_hash
from eovkit.suite.sparse.block_engine import to_label
from eovkit.suite.sparse.block_values import (
    ContractFilter,
    FilterBlock,
    FilteredBlock,
    InspectBlock,
    ShownBody,
    SlotLabel,
    SparseHeader,
    SparseMessage,
    label_in,
)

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


def spec_sendings(cases: Sequence[Sending]) -> list[Sent]:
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
