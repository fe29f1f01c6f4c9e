"""The traces of sparse blocks, deferred commit, snapshots and the whole system against the reference."""

import re
from typing import get_args

import pytest
from msgspec.structs import replace

from eovkit.areas.commit import variants as commit
from eovkit.areas.snapshot import variants as snapshot
from eovkit.areas.sparse_block import variants as sparse_block
from eovkit.checking.traces import generate_traces
from eovkit.replay.player import replay_traces
from eovkit.sparse.blocks import Check

COUNTS = {"commit-cases": 10, "commit-walks": 20, "snapshot-cases": 20, "snapshot-merge": 10, "system-walks": 4}


def walks(models, counts):
    return [trace for name, count in counts.items() for trace in generate_traces(models[name], 1, count)]


@pytest.fixture(scope="module")
def traces(models):
    return walks(models, {"snapshot-cases": 150, "commit-cases": 150, "commit-walks": 100})


def test_the_traces_of_sparse_peers_match_and_reach_every_action(models):
    report = replay_traces(walks(models, COUNTS))
    assert report.mismatches == []
    modules = models["system"].modules()
    text = modules["MCDeferral"] + modules["MCSnapshots"] + modules["MCSystem"]
    assert set(report.actions) == set(re.findall(r'(?:Named|Did|DidWith|Step|Moving)\("(\w+)"', text)) - {"Init"}


# Replay cannot see a guard that is too lax, or what a query answers. Their own counterexamples show these.
UNSEEN = {"out-of-turn", "first-invalid-wins", "no-catch-all", "newest-state"}


@pytest.mark.long
@pytest.mark.parametrize("name", sorted({*commit.VARIANTS, *snapshot.VARIANTS} - UNSEEN))
def test_the_passing_models_traces_alone_expose_each_wrong_sparse_peer(name, traces):
    variant = (commit.VARIANTS | snapshot.VARIANTS)[name]
    assert any(replay_traces([trace], variant).mismatches for trace in traces)


@pytest.mark.parametrize("name", ["strawman", "published-table-6"])
def test_a_passing_model_of_a_changed_rule_replays_on_its_variant(models, name):
    assert replay_traces(generate_traces(models[name])).mismatches == []


@pytest.fixture(scope="module")
def tour(models):
    """Too long to ship, so the model is listed for its walks."""
    return list(generate_traces(replace(models["sparse-block-chain"], tour=True)))


def test_the_tour_replays_and_fails_every_check_that_a_sender_can_fail(tour):
    report = replay_traces(tour)
    assert report.mismatches == []
    assert set(report.actions) == {"Offer", "Tamper", "Inspect", "SwitchFilter"}
    # Only an orderer can put a false label under the root.
    assert {state["objection"] for trace in tour for state in trace.states} == {"", *get_args(Check)} - {"label"}


def test_a_deeper_tree_has_the_specs_shape(models):
    traces = list(generate_traces(replace(models["sparse-block-long"], tour=True)))
    assert replay_traces(traces).mismatches == []
    assert any(trace.states[-1]["accepted"] for trace in traces)


@pytest.mark.parametrize("name", sparse_block.VARIANTS)
def test_the_tour_alone_exposes_each_wrong_rule_of_sparse_blocks(name, tour):
    assert any(replay_traces([trace], sparse_block.VARIANTS[name]).mismatches for trace in tour)
