"""The promises are independent of the protocols, and each property catches a bug that is planted for it."""

import re
import shutil

import pytest
from msgspec.structs import replace

from eovkit.checking.check import check_model
from eovkit.checking.files import SPEC
from eovkit.checking.models import HOLDS

MODULES = {path.stem: path.read_text() for path in SPEC.rglob("*.tla")}
STANDARD = {"Integers", "Sequences", "FiniteSets", "TLC", "Apalache"}

# For the properties that no shipped model breaks: a model that checks one, a module, and an edit to that.
PLANTED = {
    "TypeOK": ("pipeline-promise", "Pipeline", "Cardinality(waiting) < Window", "Cardinality(waiting) <= Window"),
    "ScalingTypeOK": ("snapshot-private", "Snapshots", "!.copied = @ + 1", "!.copied = @ + 3"),
    "SystemTypeOK": ("system-window", "System", "Graph(name)) < Window", "Graph(name)) <= Window"),
    "EndorsersReportWhatTheyRead": (
        "validation-overwrites",
        "Submission",
        "Lookup(snapshot, key).version",
        "NoVersion",
    ),
    "NothingIsLostOrMadeUp": (
        "validation-overwrites",
        "Submission",
        "Append(chain, block)",
        "Append(chain, <<block[1]>>)",
    ),
    "AsFabricDoes": ("validation-observed", "Rules", "/\\ key \\notin view.repolicied", "/\\ TRUE"),
    "CommittedOnAMajority": ("ordering-two-configs", "Ordering", ".match >= index}", ".next >= index}"),
    "MessagesAreTrue": (
        "ordering-two-configs",
        "Ordering",
        "!.commit = node.commit,",
        "!.commit = LastIndex(node),",
    ),
    "BeliefsAreTrue": ("ordering-two-configs", "RaftNode", "match |-> match]", "match |-> LastIndex(node)]"),
    "StoresWhatItApplied": ("ordering-two-configs", "RaftNode", "THEN 0 ELSE 1]", "THEN 0 ELSE 2]"),
    "WordsAreKept": ("ordering-rivals", "RaftNode", 'node.vote \\in {"", m.sender}', "TRUE"),
    "ElectionsAreFair": (
        "ordering-rivals",
        "Ordering",
        '"candidate" /\\ IsQuorum(nodes[n], nodes[n].votes)',
        '"candidate"',
    ),
    "BlocksKeepTheLimits": ("ordering-sizes", "Blocks", "pending) > preferredSize", "pending) >= preferredSize"),
    "RestartsFromItsDisk": ("ordering-sizes", "Ordering", "!.wanted = 0]", "!.wanted = 1]"),
    "NothingIsHeldBack": ("ordering-two-configs", "Ordering", "(new \\ old)) <= 1", "(new \\ old)) < 1"),
    "MessagesAreAnswered": ("ordering-rivals", "RaftNode", "m.index >= LastIndex", "m.index > LastIndex"),
    "StraysAreAnswered": ("ordering-strays", "RaftNode", "m.term = old.term + 1", "m.term <= old.term + 1"),
    "MessagesGoWhereTheyShould": ("ordering-rivals", "Ordering", "(network \\ consumed)", "{}"),
    "TakesStepsOfNext": ("ordering-own-choices", "Ordering", "\\/ Stand(n) \\/ Lead(n)", "\\/ Lead(n)"),
    "SignaturesCountAsInFabric": ("validation-observed", "Policies", "j < i => signatures", "j < 0 => signatures"),
    "WorkersSeeTheSerialView": ("pipeline-promise", "Pipeline", "DOMAIN job.before,", "DOMAIN job.dirty,"),
    "JobsGoInTurn": ("pipeline-promise", "Pipeline", 'Due(p, "ReadDirty")', "TRUE"),
    "EveryEdgeHasAReason": ("pipeline-promise", "Pipeline", "Tx(earlier), Tx(later)", "Tx(later), Tx(earlier)"),
    "VotersSeeTheSerialView": ("commit-cases", "SparsePeer", "DOMAIN Before(done),", "{},"),
    "WaitsOnlyForConflicts": ("commit-cases", "SparsePeer", "KindsAt(peer, q, p) # {}", "TRUE"),
    "WaitsOnlyForVotes": ("commit-cases", "SparsePeer", "q[2] <= p[2]", "q[1] <= p[2]"),
    "BooksAreKept": ("commit-promise", "SparsePeer", "p[1] \\in open}", "FALSE}"),
    "CommitsWhatItCan": ("commit-cases", "Deferral", "MayCommit(peer, peer.height + 1)", "TRUE"),
    "VotesReachWhoNeedsThem": ("commit-cases", "Deferral", "{n \\in Peers \\ {name} :", "{n \\in {} :"),
    "CopiesAreExact": ("snapshot-private", "Snapshots", "WrittenBy(entries, transfer.number)", "entries"),
    "HandsOverCleanly": ("snapshot-shuttle", "Snapshots", "transfer.donor # name", "TRUE"),
    "ScalingIsPossible": ("snapshot-private", "Snapshots", "peer.base..Decided", "peer.height..Decided"),
    "StagesGoInTurn": ("system-workers", "System", 'Due(name, p, "ReadDirty")', "TRUE"),
    "StagesOverlap": ("system-workers", "System", "peers[name].height + 1)", "peers[name].received)"),
    "RootsFollowTheRfc": ("sparse-block-long", "Merkle", "subtree \\subseteq above", "above \\subseteq subtree"),
    "OnlyHonestMessagesPass": ("sparse-block-chain", "SparseBlock", "m.filter = filter", "TRUE"),
}


def extended_by(module):
    return set(re.search(r"^EXTENDS (.*)", MODULES[module], re.MULTILINE)[1].split(", "))


@pytest.mark.parametrize(("promise", "shared"), [("Promise", {"Values"}), ("OneChain", set()), ("Genuine", set())])
def test_a_promise_can_name_no_operator_of_its_protocol(promise, shared):
    assert extended_by(promise) - STANDARD == shared
    assert "INSTANCE" not in MODULES[promise]


def test_the_shared_values_hold_no_rule():
    assert extended_by("Values") <= STANDARD
    assert re.findall(r"^(\w+)\(.*\) ==", MODULES["Values"], re.MULTILINE) == ["Definition"]


@pytest.mark.parametrize("area", ["validation", "pipeline", "commit", "system"])
def test_a_quick_model_checks_the_whole_promise_and_the_types_of_each_kind_of_peer(models, area):
    claims = {"Serializable", "Authorised", "ValidOnce", "Justified", "Deterministic"}
    assert any(
        claims <= set(model.properties) and any(name.endswith("TypeOK") for name in model.invariants)
        for model in models.values()
        if (model.area, model.expected, model.deep) == (area, HOLDS, False)
    )


def test_every_property_has_a_wrong_rule_or_a_planted_bug_that_breaks_it(models):
    # The models of spec/proofs check lemmas. A proof is shown to bite as a whole, by its wrong twin.
    own = [model for model in models.values() if not (SPEC / "proofs" / f"{model.module}.tla").exists()]
    checked = {name for m in own for name in (*m.invariants, *m.properties, m.liveness) if name}
    assert checked == {*PLANTED, *(model.expected for model in own)} - {HOLDS}


def with_bug(model, folder, module, right, wrong):
    shutil.copytree(SPEC, folder, dirs_exist_ok=True)
    assert MODULES[module].count(right) == 1
    next(folder.rglob(f"{module}.tla")).write_text(MODULES[module].replace(right, wrong))
    return replace(model, folder=folder)


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_bug_breaks_its_property(models, tmp_path, name):
    model = with_bug(models[PLANTED[name][0]], tmp_path, *PLANTED[name][1:])
    assert name in (*model.invariants, *model.properties)
    alone = {field: {name}.intersection(getattr(model, field)) for field in ("invariants", "properties")}
    assert check_model(replace(model, **{field: tuple(names) for field, names in alone.items()})).outcome == name


# Each freedom of Ordering's Next has a guard. The reference never tries to pass one, so these have no variant.
UNGUARDED = {
    "a heartbeat commits what the peer has not acknowledged": (
        "Ordering",
        "Min(nodes[n].commit, ProgressOf(nodes[n], peer).match)",
        "nodes[n].commit",
        "LeaderCompleteness",
    ),
    "entries go without the commit index": ("Ordering", "!.commit = node.commit,", "", "OneChangeAtATime"),
    "a follower sends entries": (
        "Ordering",
        'nodes[n].role = "leader" /\\ peer # n',
        "peer # n",
        "MessagesGoWhereTheyShould",
    ),
    "a snapshot of unstored entries is sent": ("Ordering", "index <= nodes[n].applied", "TRUE", "MessagesAreTrue"),
    "unstored entries are compacted": (
        "Ordering",
        "index <= node.applied",
        "index <= node.commit",
        "SnapshotsAreBacked",
    ),
    "an idle reply acknowledges uncommitted entries": (
        "RaftNode",
        '"Accepted", m.term, node.commit), Saying',
        '"Accepted", m.term, LastIndex(node)), Saying',
        "BeliefsAreTrue",
    ),
    "a node that steps down forgets its vote": (
        "Ordering",
        'Following(nodes[n], nodes[n].term, "")',
        '[Following(nodes[n], nodes[n].term, "") EXCEPT !.vote = ""]',
        "WordsAreKept",
    ),
}


@pytest.mark.live
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * (place > 1)) for place, name in enumerate(UNGUARDED)]
)
def test_a_freedom_of_raft_without_its_guard_breaks_a_property(models, tmp_path, name):
    *edit, broken = UNGUARDED[name]
    model = with_bug(models["any-raft-detours"], tmp_path, *edit)
    alone = {field: tuple({broken}.intersection(getattr(model, field))) for field in ("invariants", "properties")}
    assert check_model(replace(model, **alone)).outcome == broken


@pytest.mark.parametrize(
    ("module", "right", "wrong", "claim"),
    [
        (
            "Ledger",
            "[version |-> position,",
            "[version |-> IF old = Absent THEN position ELSE old.version,",
            "Serializable",
        ),
        ("Rules", "ELSE meant \\in tx.endorsers", "ELSE tx.endorsers # {}", "Authorised"),
        ("Rules", "ELSE FirstFailure(tx.reads, CodeOf)", 'ELSE "MVCC_READ_CONFLICT"', "Justified"),
    ],
    ids=["lost-update", "any-endorser", "refuses-everything"],
)
def test_a_bug_in_the_rules_themselves_cannot_excuse_itself(models, tmp_path, module, right, wrong, claim):
    assert (
        check_model(with_bug(models["validation-key-policies"], tmp_path, module, right, wrong)).outcome == claim
    )
