"""The exhaustive ordering models are narrowed, so these check that they still reach what they claim to."""

import shutil

import pytest
from msgspec.structs import replace

from eovkit.checking.check import check_model
from eovkit.checking.files import SPEC

WITNESSES = """---- MODULE Witnesses ----
EXTENDS WrongOrdering
Terms(n) == {nodes[n].log[i].term : i \\in {i \\in DOMAIN nodes[n].log : nodes[n].log[i].block # NoBlock}}
NoBlocksOfTwoLeaders ==
    ~(budget.Restart = 0 /\\ \\E n \\in Leaders \\ {"n1"} : Terms(n) = {1, 2} /\\ Len(nodes[n].blocks) = 2)
NoCatchUp == action.name # "CatchUp"
NoLeaderRemoved == ~\\E n \\in Leaders : "n1" \\notin Members(nodes[n])
NoNewcomerLeads == "n4" \\notin Leaders
====
"""


@pytest.mark.parametrize(
    ("name", "witness"),
    [
        ("ordering", "NoBlocksOfTwoLeaders"),
        ("ordering-snapshots", "NoCatchUp"),
        ("ordering-removal", "NoLeaderRemoved"),
        ("ordering-addition", "NoNewcomerLeads"),
    ],
)
def test_a_narrowed_ordering_model_reaches_the_case_that_it_is_for(models, tmp_path, name, witness):
    shutil.copytree(SPEC, tmp_path, dirs_exist_ok=True)
    (tmp_path / "Witnesses.tla").write_text(WITNESSES)
    model = replace(models[name], folder=tmp_path, module="Witnesses", invariants=(witness,), properties=())
    assert check_model(model).outcome == witness


def test_the_search_finds_a_forgotten_vote_without_a_script(models):
    right = models["ordering-elections"]
    wrong = replace(right, module="WrongOrdering", replace=right.replace | {"Recovered": "RecoveredWithoutVote"})
    assert check_model(wrong).outcome == "ElectionSafety"
