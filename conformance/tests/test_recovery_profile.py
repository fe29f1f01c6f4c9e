"""The profiles with restarts: what they ask of an adapter, and which wrong peers they catch."""

import json

import pytest
from msgspec.structs import replace

from eovkit.api import InputError, load_vectors
from eovkit.areas.table import PROFILES
from eovkit.areas.validation.authoring import spec_ledgers
from eovkit.areas.validation.profile_recovery import BLOCKS_PER_REQUEST, RECOVERY, requests_of
from eovkit.areas.validation.recovery import CommitBlocks, Interruption
from eovkit.areas.validation.seeded_recovery import FAULTS
from eovkit.areas.validation.stretches_recovery import ENCODED, STORED
from eovkit.suite.cases import Batch, Shrinker, edge_at, edge_case, edges_of, failure_of
from eovkit.suite.profile import VECTORS
from eovkit.suite.server import Server, Setup
from eovkit.suite.vectors import encode_vectors, vectors_of

NAMES = ["recovery", "full-recovery"]
LARGE = {
    "replay-reads-one-page": ("blocks-replayed", 101),
    "compaction-drops-tombstones": ("checkpoints", 32),
    "stored-index-in-one-byte": ("versions", 256),
}


def case_at(profile, stretch, edge):
    (number,) = (at for at, (one, own) in enumerate(edges_of(profile)) if (one.name, own) == (stretch, edge))
    return edge_case(profile, 0, number)


def server_of(fault):
    return Server(Setup(fault.variant, profiles=fault.profiles))


def unordered(ledger):
    return ledger.codes, set(ledger.state)


@pytest.mark.parametrize("fault", [one for one in FAULTS if one.name not in LARGE], ids=lambda fault: fault.name)
def test_a_vector_catches_a_fault_of_recovery_and_needs_its_interruption_for_that(fault):
    with fault.variant.in_force():
        server = server_of(fault)
        case = next(vector for vector in vectors_of(*fault.profiles) if failure_of(vector, server))
        case._replace(given=replace(case.given, interruptions=())).check(server)


@pytest.mark.parametrize("fault", [one for one in FAULTS if one.name in LARGE], ids=lambda fault: fault.name)
def test_an_edge_case_catches_a_fault_that_no_rule_shows(fault):
    with fault.variant.in_force():
        server = server_of(fault)
        for vector in load_vectors(VECTORS / "recovery" / "rules.json"):
            vector.check(server)
        assert failure_of(case_at("recovery", *LARGE[fault.name]), server)


def test_shrinking_keeps_a_crash_between_its_cause_and_its_effect():
    fault = next(fault for fault in FAULTS if fault.name == "replay-ignores-codes")
    with fault.variant.in_force():
        server, case = server_of(fault), case_at("recovery", "crashes", 17)
        case = case._replace(given=replace(case.given, interruptions=case.given.interruptions[:2]))
        small, _ = Shrinker(server, case, failure_of(case, server)).shrink()
    assert RECOVERY.size(small.given) <= 2
    assert [one.do for one in small.given.interruptions] == ["crash"]


def test_a_rewind_delivers_old_and_new_blocks_in_pages_and_never_lowers_the_height():
    chain = case_at("recovery", "blocks-repeated", 129).given.chain
    played = requests_of(chain, [Interruption(130, "rewind", 120)])
    sent = [(one.first_block, len(one.blocks), height) for one, height in played if isinstance(one, CommitBlocks)]
    assert BLOCKS_PER_REQUEST == 100
    assert sent == [(1, 100, 101), (101, 30, 131), (11, 100, 131), (111, 22, 133)]


def test_a_shared_vector_expects_what_was_decided_for_its_source():
    sources = {vector.name: vector for name in ("mvcc", "ranges", "endorsement") for vector in vectors_of(name)}
    shared = [vector for name in NAMES for vector in vectors_of(name) if "/shared/" in vector.name]
    assert shared
    for vector in shared:
        source = sources[vector.source]
        assert (vector.given.chain, vector.expected, vector.decided_by) == (
            source.given,
            source.expected,
            source.decided_by,
        )


def test_each_stretch_of_chains_that_is_to_be_played_again_exists():
    for name in NAMES:
        assert {*ENCODED[name], *STORED[name]} <= {stretch.name for stretch in PROFILES[name].stretches()}


@pytest.mark.parametrize("every", [41, pytest.param(1, marks=pytest.mark.long)])
@pytest.mark.parametrize("profile", NAMES)
def test_a_peer_that_restarts_and_one_that_does_not_both_give_an_edge_cases_result(profile, every):
    server = Server(Setup(profiles=[profile]))
    for case in Batch(profile, edges=range(0, len(edges_of(profile)), every)).cases():
        case.check(server)
        assert unordered(PROFILES[profile].expect(case.given)) == unordered(case.expected), case.name


@pytest.mark.live
def test_the_spec_gives_the_results_of_the_small_edge_cases():
    numbers = [
        (name, at) for name in NAMES for at in range(len(edges_of(name))) if edge_at(name, at)[1] in (4, 17)
    ]
    cases = [edge_case(name, 0, at) for name, at in numbers if edge_at(name, at)[0].name not in ENCODED[name]]
    cases = [case for case in cases if not case.given.shift]
    assert len({case.rule for case in cases}) == 8
    ledgers = spec_ledgers([case.given.chain for case in cases])
    assert list(map(unordered, ledgers)) == [unordered(case.expected) for case in cases]


def test_a_case_at_the_greatest_height_is_saved_and_read_again(tmp_path):
    case = case_at("recovery", "height", 2**53 - 1)
    (tmp_path / "saved.json").write_bytes(encode_vectors([case]))
    assert load_vectors(tmp_path) == [case]
    assert RECOVERY.describe(case.given)[-1].count(f"block {2**53 - 2}") == 1


@pytest.mark.parametrize(
    ("profile", "interruptions", "says"),
    [
        ("recovery", [{"after": 99, "do": "crash"}], "no more blocks than the chain has"),
        ("recovery", [{"after": 1, "do": "crash"}, {"after": 0, "do": "crash"}], "must be in order"),
        ("recovery", [{"after": 1, "do": "repeat", "count": 2}], "from before the chain"),
        ("full-recovery", [], "a request of the profile endorsement"),
    ],
)
def test_a_vector_that_cannot_be_played_is_refused(tmp_path, profile, interruptions, says):
    file = json.loads(encode_vectors(vectors_of("recovery")[:1])) | {"profile": profile}
    file["vectors"][0]["given"]["interruptions"] = interruptions
    (tmp_path / "mine.json").write_text(json.dumps(file))
    with pytest.raises(InputError, match=f"mine.json: vector recovery/rules/write.*{says}"):
        load_vectors(tmp_path)
