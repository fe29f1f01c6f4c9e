"""The rule that judges a claim, the controls that test its cause, and the recorded results."""

from math import nan
from pathlib import Path
from random import Random

import pytest

from eovkit.api import StudyResult
from eovkit.studies.catalog import STUDIES
from eovkit.studies.deferral import MEASURED
from eovkit.studies.outcomes import band_of, estimate, judge
from eovkit.studies.running import Runner, run_job, seeds_of
from eovkit.studies.study import Claim, Job, Study, Suspect, value
from eovkit.suite.executors import Workers

RECORD = Path(__file__).parents[1] / "results"
SIMULATED = [name for name, study in STUDIES.items() if study.source == "simulated"]


def recorded(name):
    return StudyResult.load(RECORD / f"{name}.json")


def outcome(paper, values, **options):
    return judge(Claim("", paper, None, **options), estimate(values))[0]


@pytest.mark.parametrize(
    ("paper", "values", "expected"),
    [
        (10, [9, 9.2, 9.1], "reproduced"),
        (10, [5, 10, 20], "inconclusive"),
        (10, [7.9, 8, 8.1], "inconclusive"),
        (10, [7.5, 7.6, 7.7], "refuted"),
        (10, [12.1, 12.1], "refuted"),
        (10, [10], "inconclusive"),
        ((5, 10), [11.9, 11.9], "reproduced"),
        ((5, 10), [3.9, 3.9], "refuted"),
        (0, [0, 0], "reproduced"),
        ("rises", [1.2, 1.21, 1.22], "reproduced"),
        ("rises", [1.02, 1.1, 3], "inconclusive"),
        ("rises", [1, 1], "refuted"),
        ("falls", [0, 0.1, 0.05], "reproduced"),
        ("falls", [1.2, 1.21, 1.22], "refuted"),
        ("falls", [0.5, nan, 0.5], "inconclusive"),
        (None, [1, 1], None),
    ],
)
def test_a_claim_is_decided_only_by_its_whole_interval(paper, values, expected):
    assert outcome(paper, values) == expected


def test_a_fitted_row_or_a_rate_from_other_hardware_is_never_reproduced():
    assert [outcome(10, [ours] * 2, basis="fitted") for ours in (10, 20)] == ["calibrated", "inconclusive"]
    assert {outcome(10, [ours] * 2, basis="other hardware") for ours in (10, 20)} == {"inconclusive"}
    assert {claim.basis for name in ("nodes", "networking", "baselines") for claim in STUDIES[name].claims} == {
        "fitted"
    }


def test_the_interval_is_students():
    """By the tables, t is 4.303 for 2 degrees of freedom."""
    assert estimate([-1, 0, 1]).interval == pytest.approx((-4.303 / 3**0.5, 4.303 / 3**0.5), rel=1e-3)


def test_noise_with_no_effect_seldom_passes_for_one():
    random = Random(0)
    outcomes = [outcome("rises", [random.lognormvariate(0, 0.2) for _ in range(3)]) for _ in range(2000)]
    assert outcomes.count("reproduced") / 2000 < 0.035


def test_no_change_at_all_bears_out_no_claim_of_a_change():
    for study in STUDIES.values():
        for claim in study.claims:
            if claim.basis == "predicted" and claim.paper is not None:
                low, high = band_of(claim.paper)
                assert not low <= 1 <= high or claim.paper == pytest.approx(1, abs=0.02), claim.text


def constant(figure, scale, seed):
    return {"throughput": figure}


@pytest.mark.parametrize(
    ("control", "cause"), [(10, "It is this."), (5, "The cause is unknown."), (50, "The cause is unknown.")]
)
def test_a_cause_is_shown_only_if_the_claim_is_reproduced_without_it(control, cause):
    def set_up(figure=2.0):
        return {("read", 1): Job(constant, figure), ("unread", 1): Job(constant, -figure)}

    claim = Claim("", 10, value(("read", 1)), [Suspect("It is this.", {"figure": control})])
    runner = Runner("default", Workers(1), 0, {})
    (finding,) = runner.run(Study("toy", "eovkit", "", "simulated", set_up, [], [claim])).claims
    assert (finding.outcome, finding.agrees, finding.cause) == ("refuted", False, cause)
    assert [one.ours for one in finding.controls] == [control]
    assert {job.argument for job, *_ in runner.known} == {2, -2, control}


@pytest.mark.parametrize("name", STUDIES)
def test_the_record_follows_from_its_points_by_todays_claims(name):
    study, result = STUDIES[name], recorded(name)
    assert (result.size, result.seeds, result.parameters) == ("default", [*seeds_of(study, "default", 0)], {})
    assert all(data.keys() == study.jobs.keys() for data in result.data)
    for claim, row in zip(study.claims, result.claims, strict=True):
        found = estimate([claim.ours(data) for data in result.data])
        assert (row.claim, row.paper, row.outcome) == (claim.text, claim.paper, judge(claim, found)[0])
        assert [row.ours, *row.interval] == pytest.approx([found.mean, *found.interval])
        tried = [(one.cause, one.control) for one in claim.suspects if row.outcome == "refuted"]
        assert [(one.cause, one.parameters) for one in row.controls] == tried
    for figure in study.figures:
        assert figure.paper.keys() <= study.jobs.keys()


@pytest.mark.parametrize(
    "whole", [pytest.param(False, marks=pytest.mark.live), pytest.param(True, marks=pytest.mark.long)]
)
@pytest.mark.parametrize("name", SIMULATED)
def test_todays_simulator_gives_the_recorded_points(name, whole):
    jobs, data = STUDIES[name].jobs, recorded(name).data[0]
    for point in jobs if whole else [*jobs][-1:]:
        for metric, figure in run_job((jobs[point], 1, 0)).items():
            assert figure == (
                data[point][metric] if isinstance(figure, list) else pytest.approx(data[point][metric], rel=1e-4)
            )


def test_simulated_peers_vary_as_the_recorded_live_ones():
    variation, _, paused, pause = (row.ours for row in recorded("peer-variation").claims)
    live = {"variation": variation / 100, "paused": paused / 100, "pause_seconds": pause / 1000}
    assert {name: float(f"{figure:.2g}") for name, figure in live.items()} == MEASURED
