"""The mutants of the specs are what their names say, and only a named property counts as catching one."""

import pytest
from spec_mutants import EQUIVALENT, PROTOCOLS, Mutant, all_mutants, edited, outcome_of

from eovkit.checking.models import load_models, pick
from eovkit.storage.text import read_toml


@pytest.fixture(scope="module")
def mutants():
    return all_mutants(seed=0)


def test_every_area_has_mutants_and_none_is_of_a_property(mutants):
    assert {mutant.area for mutant in mutants} == set(PROTOCOLS)
    changed = {mutant.name.partition(":")[0] for mutant in mutants}
    assert {"Ledger!Updates", "Policies!IsMet", "Ordering!Takes", "SparsePeer!Storing"} <= changed
    assert not changed & {"Pipeline!TypeOK", "Ordering!LogMatching", "Deferral!SerialCodes", "Promise!Run"}
    assert len({mutant.text for mutant in mutants}) == len(mutants)


def test_each_listed_equivalent_is_a_mutant_of_todays_specs(mutants):
    listed = read_toml(EQUIVALENT)["equivalent"]
    assert listed
    assert listed.keys() <= {mutant.name for mutant in mutants}


def test_a_list_to_the_right_of_an_edit_keeps_its_columns():
    text = "A == IF x < 1 THEN /\\ p\n                   /\\ q\n     ELSE r\n"
    assert (
        edited(text, [((10, 11), "<=")]) == "A == IF x <= 1 THEN /\\ p\n                    /\\ q\n     ELSE r\n"
    )


@pytest.mark.parametrize(
    ("right", "wrong", "outcome"),
    [
        (
            "Cardinality(waiting) < Window",
            "Cardinality(waiting) <= Window",
            ("caught", "TypeOK in pipeline-promise"),
        ),
        ("jobs) < Workers", "jobs) < 1", ("survived", "other states in pipeline-promise")),
        ("chain[p[1]][p[2] + 1]", "chain[p[1]][p[2]]", ("broken", "pipeline-promise")),
    ],
)
def test_a_mutant_is_caught_only_by_a_named_property(right, wrong, outcome):
    (model,) = pick(load_models(), ["pipeline-promise"])
    mutant = Mutant("pipeline", "Pipeline", "", model.modules()["Pipeline"].replace(right, wrong))
    assert outcome_of(mutant, [model], seconds=0) == outcome
