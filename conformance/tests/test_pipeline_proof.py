"""Each wrong rule on which TLC forks the pipeline also breaks its proof, at the step that the rule belongs to."""

import pytest
from msgspec.structs import replace

from eovkit.checking.models import pick
from eovkit.checking.smt.obligations import Prover
from eovkit.checking.smt.solvers import ask_z3
from eovkit.checking.smt.theorems import load_theorems

EDGES = ["rw", "wr", "ww", "pr", "ep-rw", "ep-wr", "ep-ww", "id", "config"]
BROKEN = {
    **{f"without-{kind}": "ClashesHaveEdges/Extract" for kind in EDGES},
    "h1a-fate-kills-fresh-get": "ResultsAreSerial/Remove",
    "h2e-policy-from-dirty-state": "SeesSerially",
    "h5b-no-tombstones": "DirtyIsNewest/Apply",
    "h5c-store-before-dirty": "JobsKnowTheirBlock/Claim",
    "h7a-id-not-yet-stored": "UsedIdsAreFound",
    "h7c-first-copy-wins": "SeesSerially",
    "x2-versions-alone": "SeesSerially",
}


@pytest.mark.long
@pytest.mark.parametrize(("wrong", "broken"), BROKEN.items())
def test_a_rule_that_forks_the_pipeline_breaks_its_proof(models, wrong, broken):
    (right,) = pick(load_theorems(), ["prove-pipeline"])
    rules = {name: rule for name, rule in models[wrong].replace.items() if name not in models["pipeline"].replace}
    evidence = {"fails": broken + "*", "counterexample": wrong, "expected": models[wrong].expected}
    twin = replace(right, module="MCOvertaking", replace=rules, **evidence)
    obligations = Prover(twin).obligations(lambda name: name.startswith(broken))
    assert any(ask_z3(one.script(), effort=1) != "unsat" for one in obligations)
