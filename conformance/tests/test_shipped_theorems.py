"""The shipped proofs are of the protocol modules' own text. `make prove` runs them in full."""

import re
import shutil

import pytest

from eovkit.api import check_theorems, load_theorems
from eovkit.checking.checkers import checks_named
from eovkit.checking.files import SPEC

THEOREMS = load_theorems()

RELEASED = """
    prove-validation prove-unseen-inserts bound-validation bound-unseen-inserts prove-locality
    prove-unread-definition prove-pipeline prove-no-pw prove-clean-up-by-key prove-deferral prove-tally
    prove-overtaken-reader prove-votes-without-places prove-sparse-blocks prove-unbound-bodies prove-hidden-match
    prove-withheld-cross-contract prove-election prove-forgotten-vote prove-links prove-log-matching
    prove-unchecked-previous-term judging overtaking overtaking-key-policies deferring deferring-cases following
    eight-slots raft-invariant
"""

# No wrong twin has any of these faults.
EDITS = {
    "a get is not checked against the store": (
        ("validation/Rules.tla", r"StillHolds(read, view.current) /\ DOMAIN", "DOMAIN"),
        ("prove-validation", "ReadsAreChecked"),
    ),
    "clean-up empties the whole dirty state": (
        ("pipeline/Pipeline.tla", r"{key \in DOMAIN dirty : dirty[key].version[1] = number}", "DOMAIN dirty"),
        ("prove-pipeline", "DirtyIsNewest/CleanUp"),
    ),
    "a sparse peer does not wait for the votes on earlier copies of an id": (
        ("commit/SparsePeer.tla", r"q[2] <= p[2] /\ Lacking", r"q[2] = p[2] /\ Lacking"),
        ("prove-deferral", "AwaitsAllItsVotes"),
    ),
    "a sparse peer keeps its dirty state through a crash": (
        ("commit/SparsePeer.tla", "!.results = Empty, !.dirty = Empty]", "!.results = Empty]"),
        ("prove-deferral", "DirtyHasLastDecided/Recover"),
    ),
    "a sparse peer votes without waiting for earlier blocks": (
        ("commit/SparsePeer.tla", r"/\ KindsAt(peer, q, p) # {}", r"/\ q[1] = p[1] /\ KindsAt(peer, q, p) # {}"),
        ("prove-deferral", "ClashesHaveEdges"),
    ),
    "a candidate leads without a majority": (
        ("ordering/Ordering.tla", r'= "candidate" /\ IsQuorum(nodes[n], nodes[n].votes)', '= "candidate"'),
        ("prove-election", "LeadersHaveWon/Lead"),
    ),
    "a sparse block's root is not checked": (
        ("sparse-block/SparseBlock.tla", "IF ProvenDataHash(m) # m.header.data", "IF FALSE"),
        ("prove-genuine", "ContentsAreTrue"),
    ),
    "half of the consenters are a quorum": (
        ("ordering/RaftNode.tla", "> Cardinality(all)", ">= Cardinality(all)"),
        ("prove-election", "CountsAQuorum"),
    ),
    "a voter does not compare logs": (
        ("ordering/RaftNode.tla", r"m.sender} /\ IsUpToDate(node, m)", "m.sender}"),
        ("prove-leader-completeness", "HoldersVoteWell/*OnVote*"),
    ),
    "a heartbeat commits what its receiver may lack": (
        ("ordering/Ordering.tla", "Min(nodes[n].commit, ProgressOf(nodes[n], peer).match)", "nodes[n].commit"),
        ("prove-leader-completeness", "HeartbeatsAreSafe/SendHeartbeat"),
    ),
}


@pytest.mark.live
@pytest.mark.parametrize(("edit", "proof"), EDITS.values(), ids=EDITS)
def test_an_unsafe_edit_to_a_protocol_module_fails_its_proof(eovkit, tmp_path, edit, proof):
    (module, old, new), (theorem, goal) = edit, proof
    path = shutil.copytree(SPEC, tmp_path / "spec") / module
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))
    run = eovkit("check", "--checker", "smt", "--spec", tmp_path / "spec", theorem, "--goal", goal, "--json")
    (result,) = run.json["models"]
    assert (run.status, {one["goal"] for one in result["open"]}) == (1, {goal.partition("/")[0]})


@pytest.mark.long
def test_cvc5_refutes_no_obligation_and_confirms_most():
    results = list(check_theorems(THEOREMS, cvc5=100))
    assert [problem for result in results for problem in result.problems] == []
    opinions = [one.cvc5 for result in results for one in result.obligations if one.answer == "unsat"]
    assert opinions.count("unsat") > opinions.count("unknown")


def test_the_released_names_still_name_checks():
    assert [one.name for one in checks_named(SPEC, RELEASED.split())] == RELEASED.split()


def test_each_theorem_has_a_wrong_twin_and_a_row_in_the_table():
    rows = "".join(re.findall(r"^\|.*", (SPEC.parent / "docs/reference/proofs.md").read_text(), re.MULTILINE))
    assert [one.name for one in THEOREMS if f"`{one.name}`" not in rows] == []
    claims = {one.name: (one.lemmas, one.conjuncts, one.invariants) for one in THEOREMS}
    twinned = [claims[one.name] for one in THEOREMS if one.fails]
    assert [name for name in claims if claims[name] not in twinned] == []
