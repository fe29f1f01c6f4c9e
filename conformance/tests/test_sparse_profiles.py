"""The judges of `sparse-blocks` and `deferred-commit`: each check can fail, and none asks for our internals."""

from random import Random

import pytest
from msgspec.structs import replace

from eovkit.api import InputError, Nonconforming, load_vectors
from eovkit.areas.commit.requests import (
    DEFERRED,
    FOREIGN,
    AssembleBlock,
    PeerAdopt,
    PeerMail,
    PeerRelease,
    PeerRestart,
    PeerTimer,
    QueryState,
    ToPeer,
)
from eovkit.areas.sparse_block.profile import OBJECTIONS
from eovkit.areas.sparse_block.requests import FilterBlock, InspectBlock
from eovkit.areas.table import SEEDED_FAULTS, VARIANTS, profile_named
from eovkit.drivers.variant import REFERENCE
from eovkit.suite.cases import failure_of
from eovkit.suite.profile import VECTORS
from eovkit.suite.server import Server, Setup

PROFILES = ["sparse-blocks", "deferred-commit"]
FAULTS = [fault for fault in SEEDED_FAULTS.values() if fault.profiles[0] in PROFILES]
COMMIT_VECTORS = {vector.name.partition("/")[2]: vector for vector in load_vectors(profiles=PROFILES[1:])}
BLOCK_VECTORS = {vector.name.partition("/")[2]: vector for vector in load_vectors(profiles=PROFILES[:1])}


def reference(variant=REFERENCE):
    return Server(Setup(variant, profiles=PROFILES))


class Altered:
    """The reference, with some fields changed in its replies to one kind of request."""

    def __init__(self, kind, changes):
        self.server, self.kind, self.changes = reference(), kind, changes

    def ask(self, request, reply):
        answer = self.server.ask(request, reply)
        if not isinstance(request, self.kind):
            return answer
        return replace(answer, **(self.changes(answer) if callable(self.changes) else self.changes))


def all_codes(code):
    return lambda answer: {"codes": tuple((code,) * len(block) for block in answer.codes)}


def test_the_reference_passes_the_sparse_vectors_and_random_cases():
    server = reference()
    assert BLOCK_VECTORS and COMMIT_VECTORS
    for vector in (*BLOCK_VECTORS.values(), *COMMIT_VECTORS.values()):
        vector.check(server)
    for profile in map(profile_named, PROFILES):
        for given in (profile.generate(Random(seed)) for seed in range(10)):
            profile.run(server, given, profile.expect(given))
            assert profile.describe(given)


def test_the_spec_and_the_reference_name_the_same_failed_checks():
    profile = profile_named("sparse-blocks")
    assert [name for name, one in BLOCK_VECTORS.items() if profile.expect(one.given) != one.expected] == []
    assert {check for one in BLOCK_VECTORS.values() for check in one.expected.objections} == {"", *OBJECTIONS}


@pytest.mark.parametrize("name", ["blocking", "late-votes-kept"])
def test_a_sparse_peer_that_is_only_slow_or_leaky_conforms(name):
    server = reference(VARIANTS[name])
    vectors = [vector for name, vector in COMMIT_VECTORS.items() if name.startswith(("rules", "paper"))]
    assert vectors
    for vector in vectors:
        vector.check(server)


@pytest.mark.parametrize(
    ("name", "request_type", "changes", "kind"),
    [
        ("one-match", FilterBlock, {"slots": (1,)}, "slots"),
        ("one-match", FilterBlock, {"data_hash": "no hex"}, "data_hash"),
        ("one-match", FilterBlock, {"proof": ()}, "proof"),
        ("one-match", InspectBlock, {"accepted": False}, "rejected"),
        ("false-id", InspectBlock, {"accepted": True}, "accepted"),
        ("crossing", ToPeer, all_codes("BAD_RWSET"), "code"),
        ("crossing", ToPeer, all_codes(DEFERRED), "stuck"),
        ("crossing", ToPeer, all_codes(FOREIGN), "unjudged"),
        ("restart-after-part", PeerRestart, {"codes": ()}, "changed"),
        ("restart-after-part", PeerRestart, all_codes(FOREIGN), "changed"),
        ("crossing", ToPeer, {"codes": (("VALID",), ("VALID",))}, "shape"),
        ("crossing", ToPeer, {"codes": ((),)}, "shape"),
        ("crossing", ToPeer, {"received": 2}, "shape"),
        ("crossing", ToPeer, {"received": -1}, "shape"),
        ("crossing", PeerTimer, {"messages": (PeerMail("p9", ""),)}, "address"),
        ("crossing", PeerTimer, {"messages": (PeerMail("p1", ""),) * 30_000}, "chatter"),
        ("crossing", PeerTimer, {"messages": (PeerMail("p1", "0" * 2**14),) * 5000}, "chatter"),
        ("query-behind-writes", QueryState, {"rows": ()}, "query"),
        ("query-behind-writes", QueryState, {"used": ("t3",)}, "query"),
        ("crossing", QueryState, {"refused": True}, "refused"),
        ("crossing", QueryState, lambda answer: {"rows": answer.rows[:-1]}, "state"),
        ("crossing", QueryState, {"used": ()}, "ids"),
        ("crossing", AssembleBlock, {"codes": (FOREIGN,)}, "assembled"),
        ("crossing", AssembleBlock, {"changes": ()}, "assembled"),
        ("split", PeerAdopt, {"refused": True}, "refused"),
        ("split", PeerRelease, {"refused": True}, "refused"),
    ],
)
def test_each_check_of_the_sparse_profiles_catches_a_wrong_reply(name, request_type, changes, kind):
    with pytest.raises(Nonconforming) as caught:
        (BLOCK_VECTORS | COMMIT_VECTORS)[f"rules/{name}"].check(Altered(request_type, changes))
    assert caught.value.kind == kind


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_fault_shows_in_what_is_judged_and_not_as_an_exception(fault):
    vectors = (BLOCK_VECTORS if fault.profiles == ("sparse-blocks",) else COMMIT_VECTORS).values()
    with fault.variant.in_force():
        server = reference(fault.variant)
        assert next(filter(None, (failure_of(vector, server) for vector in vectors))).kind != "error"


def test_the_reference_passes_every_smaller_case_of_deferred_commit():
    profile, server = profile_named("deferred-commit"), reference()
    smaller = list(profile.smaller(COMMIT_VECTORS["rules/release-to-late-heir"].given))
    assert smaller
    for given in smaller:
        profile.run(server, given, profile.expect(given))


@pytest.mark.parametrize(
    ("profile", "old", "new", "says"),
    [
        ("sparse-blocks", '"t0 cc v"', '"t0"', "is not an id, its contracts and a value"),
        ("sparse-blocks", '"bodies":["t0 cc v",', '"bodies":[', "one label for each body"),
        ("sparse-blocks", '"names":["cc"]', '"names":["dd","cc"]', "byte order"),
        ("sparse-blocks", '["cc","dd"]', '["cc","cc"]', "names a contract twice"),
        ("sparse-blocks", '"slot":1', '"slot":0', "rising slot"),
        ("sparse-blocks", '"last_hash":"', '"last_hash":"z', "last_hash"),
        ("sparse-blocks", '"objections":[""]', '"objections":["wrong"]', "for each offer"),
        ("deferred-commit", '"catch_all":"p', '"catch_all":"q', "must be one of them"),
        ("deferred-commit", '"p1":["cc"]', '"p1":["*"]', "no peer may list"),
        ("deferred-commit", '"block","peer":"p1"', '"block","peer":""', "needs a peer"),
        ("deferred-commit", '"version":[0,0]', '"version":[1,0]', "from before `first_block`"),
        ("deferred-commit", '"changes":[', '"changes":[[],', "a list for each block"),
    ],
)
def test_a_malformed_sparse_vector_is_refused(tmp_path, profile, old, new, says):
    (tmp_path / "mine.json").write_text((VECTORS / profile / "paper.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=says):
        load_vectors(tmp_path / "mine.json")
