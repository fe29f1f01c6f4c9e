"""The sparse-block models' traces against the reference."""

from typing import get_args

import pytest
from msgspec.structs import replace

from eovkit.areas.sparse_block.variants import VARIANTS
from eovkit.checking.traces import generate_traces
from eovkit.replay.player import replay_traces
from eovkit.sparse.blocks import Check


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


@pytest.mark.parametrize("name", VARIANTS)
def test_the_tour_alone_exposes(name, tour):
    assert any(replay_traces([trace], VARIANTS[name]).mismatches for trace in tour)
