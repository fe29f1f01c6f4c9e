"""The traces of deferred commit, snapshots and the whole system against the reference."""

import re

import pytest

from eovkit.areas.commit import variants as deferral
from eovkit.areas.snapshot import variants as snapshots
from eovkit.checking.traces import generate_traces
from eovkit.replay.player import replay_traces

COUNTS = {"commit-cases": 10, "commit-walks": 20, "snapshot-cases": 20, "snapshot-merge": 10, "system-walks": 4}


def walks(models, counts):
    return [trace for name, count in counts.items() for trace in generate_traces(models[name], 1, count)]


@pytest.fixture(scope="module")
def traces(models):
    return walks(models, {"snapshot-cases": 150, "commit-cases": 150, "commit-walks": 100})


def test_they_match_and_reach_every_action(models):
    report = replay_traces(walks(models, COUNTS))
    assert report.mismatches == []
    modules = models["system"].modules()
    text = modules["MCDeferral"] + modules["MCSnapshots"] + modules["MCSystem"]
    assert set(report.actions) == set(re.findall(r'(?:Named|Did|DidWith|Step|Moving)\("(\w+)"', text)) - {"Init"}


# Replay cannot see a guard that is too lax, or what a query answers. Their own counterexamples show these.
UNSEEN = {"out-of-turn", "first-invalid-wins", "no-catch-all", "newest-state"}


@pytest.mark.long
@pytest.mark.parametrize("name", sorted({*deferral.VARIANTS, *snapshots.VARIANTS} - UNSEEN))
def test_the_passing_models_traces_alone_expose(name, traces):
    variant = (deferral.VARIANTS | snapshots.VARIANTS)[name]
    assert any(replay_traces([trace], variant).mismatches for trace in traces)


@pytest.mark.parametrize("name", ["strawman", "published-table-6"])
def test_a_passing_model_of_a_changed_rule_replays_on_its_variant(models, name):
    assert replay_traces(generate_traces(models[name])).mismatches == []
