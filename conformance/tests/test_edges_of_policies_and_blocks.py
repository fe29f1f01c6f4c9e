"""Edge cases of policies, cutting, sparse-blocks and envelopes expect what is right, and catch what is wrong."""

import unicodedata
from functools import cache
from hashlib import sha256

import msgspec
import pytest
from msgspec.structs import replace

from eovkit.areas.ordering.authoring import spec_batches
from eovkit.areas.sparse_block import stretches as sparse_stretches
from eovkit.areas.sparse_block.authoring import Sending, spec_sendings
from eovkit.areas.table import profile_named
from eovkit.areas.validation import stretches_envelopes
from eovkit.areas.validation.authoring_policies import spec_verdicts
from eovkit.areas.validation.profile_envelopes import out_of_scope
from eovkit.drivers.variant import Variant
from eovkit.ledger.state import Position
from eovkit.sparse import blocks as sparse_blocks
from eovkit.suite.cases import Shrinker, edge_case, edges_of, failure_of
from eovkit.suite.server import Server, Setup
from eovkit.suite.vectors import encode_vectors, load_vectors, vectors_of
from eovkit.wire import blocks as wire_blocks
from eovkit.wire.envelopes import rwsets

PROFILES = ["policies", "cutting", "sparse-blocks", "envelopes"]


@cache
def numbers_by_stretch(profile):
    found = {}
    for number, (stretch, _) in enumerate(edges_of(profile)):
        found.setdefault(stretch.name, []).append(number)
    return found


def first_cases(profile, count):
    return [
        edge_case(profile, 0, one) for numbers in numbers_by_stretch(profile).values() for one in numbers[:count]
    ]


def require_the_references_result(cases):
    for case in cases:
        assert profile_named(case.profile).expect(case.given) == case.expected, case.name
        assert case.profile != "envelopes" or not out_of_scope(case.given), case.name


@pytest.mark.parametrize("profile", PROFILES)
def test_the_reference_agrees_on_the_first_edges_of_each_stretch(profile):
    require_the_references_result(first_cases(profile, 2))


@pytest.mark.long
@pytest.mark.parametrize("profile", PROFILES)
def test_the_reference_agrees_on_every_edge_and_each_case_can_be_saved(profile, tmp_path):
    for number in range(2 * len(edges_of(profile))):
        require_the_references_result([case := edge_case(profile, 0, number)])
        (tmp_path / "case.json").write_bytes(encode_vectors([case]))
        assert load_vectors(tmp_path / "case.json") == [case]


@pytest.mark.live
def test_the_specs_agree_on_the_first_edges_of_each_stretch():
    policies, cutting, sparse = (first_cases(profile, 2) for profile in PROFILES[:3])
    assert spec_verdicts([one.given for one in policies]) == [one.expected for one in policies]
    assert spec_batches([one.given for one in cutting]) == [one.expected for one in cutting]
    sent = spec_sendings([Sending(one.given.block) for one in sparse])
    assert [one.block for one in sent] == [one.expected.block for one in sparse]


def test_the_stretches_own_trees_give_the_specs_hashes():
    for vector in (one for one in vectors_of("sparse-blocks") if one.given.block.bodies):
        block, right = vector.given.block, vector.expected.block
        levels = sparse_stretches.levels_of([body.encode() for body in block.bodies])
        assert sparse_stretches.data_hash_of(block.labels, levels[-1][0]) == right.data_hash
        assert sparse_stretches.proof_in(levels, right.slots) == right.proof


def test_the_stretches_own_commits_give_the_hashes_that_fabric_recorded():
    kinds = (
        "/mvcc-",
        "/phantom-",
        "/expiry-of-stored-keys",
        "/cross-chaincode",
        "/non-ascii-order",
        "/references",
    )
    vectors = [one for one in vectors_of("envelopes") if any(kind in one.name for kind in kinds)]
    assert len(vectors) > 30
    for vector in vectors:
        writes = stretches_envelopes.recorded_writes(vector.given)
        assert (
            stretches_envelopes.applied(vector.given, writes, vector.expected.codes).hashes
            == vector.expected.hashes
        )


def test_envelopes_are_signed_alike_whatever_was_signed_before():
    few, many = numbers_by_stretch("envelopes")["endorsers"][:2]
    before = edge_case("envelopes", 0, few)
    stretches_envelopes.signers.cache_clear()
    edge_case("envelopes", 0, many)
    assert edge_case("envelopes", 0, few) == before != edge_case("envelopes", 1, few)


class Misreading:
    """The reference, once each field with one of these names has been changed in the request."""

    def __init__(self, profile, field, change):
        self.server, self.field, self.change = Server(Setup(profiles=[profile])), field, change

    def misread(self, value):
        if isinstance(value, tuple):
            return tuple(map(self.misread, value))
        if not isinstance(value, msgspec.Struct):
            return value
        parts = {name: self.misread(part) for name, part in msgspec.structs.asdict(value).items()}
        return replace(
            value,
            **{name: self.change(part) if name in self.field.split() else part for name, part in parts.items()},
        )

    def ask(self, request, reply):
        return self.server.ask(self.misread(request), reply)


def composed(name):
    return unicodedata.normalize("NFC", name)


def forgetting(signatures):
    """Those who have signed are forgotten after each 64 signatures."""
    return tuple(replace(one, signer=f"{one.signer}@{index // 64}") for index, one in enumerate(signatures))


MISREADINGS = [
    ("policies", "signers-met", "signatures", lambda items: items[:64]),
    ("policies", "far-apart-unmet", "signatures", forgetting),
    ("policies", "rules-met", "rules", lambda items: items[:100]),
    ("policies", "needed-unmet", "needed", lambda number: number % 2**16),
    ("policies", "majority-met", "policies", lambda items: items[:32]),
    ("policies", "signer-names-met", "signer", composed),
    ("policies", "msp-ids-unmet", "msp", str.strip),
    ("cutting", "max-count", "max_count", lambda number: number % 2**16 or 1),
    ("cutting", "batch-to-count", "max_count", lambda number: min(number, 500)),
    ("cutting", "sum", "preferred_bytes", lambda number: min(number, 2**31 - 1)),
    ("cutting", "size", "size", lambda number: number % 2**24),
    ("cutting", "batches", "events", lambda items: items[:256]),
    ("sparse-blocks", "filter-names", "names", lambda items: items[:64]),
    ("sparse-blocks", "label-contracts", "contracts", lambda items: items[:32]),
    ("sparse-blocks", "proof", "proof", lambda items: items[:16]),
    ("sparse-blocks", "ids", "id", composed),
    ("sparse-blocks", "lengths", "id", lambda name: name[:255]),
    ("sparse-blocks", "height", "number", lambda number: number % 2**32),
    ("sparse-blocks", "digit", "previous_hash last_hash", lambda digest: digest[:-1] + "1"),
    ("envelopes", "used-ids", "used_ids", lambda items: items[:100]),
    ("envelopes", "keys", "state", lambda items: items[:50]),
    ("envelopes", "block-number", "first_block", lambda number: number % 2**10 or 1),
]


def first_failure(profile, stretch, adapter):
    cases = (edge_case(profile, 0, number) for number in numbers_by_stretch(profile)[stretch])
    return next(((case, failure) for case in cases if (failure := failure_of(case, adapter))), None)


@pytest.mark.parametrize(("profile", "stretch", "field", "change"), MISREADINGS)
def test_a_stretch_catches_a_misreading_at_its_edge(profile, stretch, field, change):
    case, _ = first_failure(profile, stretch, Misreading(profile, field, change))
    assert case != edge_case(profile, 0, numbers_by_stretch(profile)[stretch][0]), "it is right on a small case"


def unsigned_header(block):
    digits = block.number.to_bytes((block.number.bit_length() + 7) // 8)
    body = bytes([2, len(digits)]) + digits + b"\4\x20" + block.previous_hash + b"\4\x20" + block.data_hash
    return sha256(bytes([0x30, len(body)]) + body).digest()


@pytest.mark.parametrize(
    ("stretch", "owner", "name", "wrong"),
    [
        ("block-number", wire_blocks.RawBlock, "header_hash", unsigned_header),
        ("block-length", wire_blocks, "varint", lambda number: bytes([number % 256])),
        ("block-length", wire_blocks, "_sized", lambda number: bytes([1, number % 256] if number else [0])),
        ("version", rwsets, "Position", lambda block, slot: Position(block, slot % 2**8)),
    ],
)
def test_a_stretch_catches_a_narrow_encoding_in_envelopes(monkeypatch, stretch, owner, name, wrong):
    monkeypatch.setattr(owner, name, wrong)
    case, _ = first_failure("envelopes", stretch, Server(Setup(profiles=["envelopes"])))
    assert int(case.name.rpartition("/")[2]) in (128, 256, 257)


def test_a_stretch_catches_a_label_that_is_checked_as_joined_text():
    right = sparse_blocks.encode_label

    def joined(label):
        return right(replace(label, contracts=frozenset(",".join(label.contracts).split(","))))

    with Variant(functions={"eovkit.sparse.blocks.encode_label": joined}).in_force():
        case, _ = first_failure("sparse-blocks", "joined-names", Server(Setup(profiles=["sparse-blocks"])))
    assert case.name.endswith("/comma")


@pytest.mark.parametrize(("index", "size"), [(0, 70), (8, 501), (12, 1), (19, 1)])
def test_a_large_failure_shrinks_and_prints_briefly(index, size):
    profile, stretch, field, change = MISREADINGS[index]
    adapter = Misreading(profile, field, change)
    case, _ = Shrinker(adapter, *first_failure(profile, stretch, adapter)).shrink()
    assert profile_named(profile).size(case.given) <= size
    assert len("\n".join(profile_named(profile).describe(case.given))) < 1500
