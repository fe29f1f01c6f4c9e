"""The judges of `sparse-blocks` and `deferred-commit`: each check can fail, and none asks for our internals."""

from random import Random

import pytest
from msgspec.structs import replace

from eovkit.api import InputError, Nonconforming, load_vectors
from eovkit.drivers.variant import REFERENCE
from eovkit.faults.catalog import VARIANTS
from eovkit.faults.seeded import deferral, sparse_blocks
from eovkit.suite.cases import failure_of
from eovkit.suite.profiles import profile_named
from eovkit.suite.profiles.sparse_blocks import OBJECTIONS
from eovkit.suite.reference.server import Server, Setup
from eovkit.suite.sparse.block_values import FilterBlock, InspectBlock
from eovkit.suite.sparse.peer_values import (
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
from eovkit.suite.vectors import VECTORS

PROFILES = ["sparse-blocks", "deferred-commit"]
CASES = {vector.name.partition("/")[2]: vector for vector in load_vectors(profiles=PROFILES[1:])}
BLOCKS = {vector.name.partition("/")[2]: vector for vector in load_vectors(profiles=PROFILES[:1])}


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


def test_the_reference_passes_the_vectors_and_random_cases():
    server = reference()
    for vector in (*BLOCKS.values(), *CASES.values()):
        vector.check(server)
    for profile in map(profile_named, PROFILES):
        for given in (profile.generate(Random(seed)) for seed in range(10)):
            profile.run(server, given, profile.expect(given))
            assert profile.describe(given)


def test_the_spec_and_the_reference_name_the_same_failed_checks():
    profile = profile_named("sparse-blocks")
    assert [name for name, one in BLOCKS.items() if profile.expect(one.given) != one.expected] == []
    assert {check for one in BLOCKS.values() for check in one.expected.objections} == {"", *OBJECTIONS}


@pytest.mark.parametrize("name", ["blocking", "late-votes-kept"])
def test_a_peer_need_not_be_like_ours(name):
    server = reference(VARIANTS[name])
    for vector in (vector for name, vector in CASES.items() if name.startswith(("rules", "paper"))):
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
def test_each_check_can_fail(name, request_type, changes, kind):
    with pytest.raises(Nonconforming) as caught:
        (BLOCKS | CASES)[f"rules/{name}"].check(Altered(request_type, changes))
    assert caught.value.kind == kind


@pytest.mark.parametrize("fault", [*sparse_blocks.FAULTS, *deferral.FAULTS], ids=lambda fault: fault.name)
def test_a_fault_shows_in_what_is_judged_and_not_as_an_exception(fault):
    vectors = (BLOCKS if fault.profiles == ("sparse-blocks",) else CASES).values()
    with fault.variant.in_force():
        server = reference(fault.variant)
        assert next(filter(None, (failure_of(vector, server) for vector in vectors))).kind != "error"


def test_any_part_of_a_script_is_a_script():
    profile, server = profile_named("deferred-commit"), reference()
    for given in profile.smaller(CASES["rules/release-to-late-heir"].given):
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
def test_a_wrong_vector_is_refused(tmp_path, profile, old, new, says):
    (tmp_path / "mine.json").write_text((VECTORS / profile / "paper.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=says):
        load_vectors(tmp_path / "mine.json")
