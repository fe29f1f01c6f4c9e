"""`eovkit reproduce` and `run_study`: what is run, and what is written."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from distributed import LocalCluster
from typer.testing import CliRunner

from eovkit.api import Costs, InputError, Node, StudyResult, run_study, simulate
from eovkit.checking.check import cores
from eovkit.cli.main import app
from eovkit.hybrids.engines import home
from eovkit.ledger.errors import ToolError
from eovkit.studies.catalog import STUDIES
from eovkit.studies.running import in_order
from eovkit.studies.servers import VARIABLE
from eovkit.studies.study import Claim, Job
from eovkit.suite.executors import workers_for
from eovkit.workloads.mixes import MIXES
from eovkit.workloads.workload import workload_of


def reproduce(out, *options, engines=None):
    command = [sys.executable, "-m", "eovkit.cli", "reproduce", "--size", "tiny", "--out", str(out), *options]
    environment = {name: value for name, value in os.environ.items() if name != VARIABLE}
    environment["EOVKIT_ENGINES"] = str(engines or out)
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)


def test_reproduce_writes_data_plots_and_claims_and_fails_on_a_study_that_cannot_run(tmp_path):
    run = reproduce(tmp_path, "Endorsers", "documents", "--json", "--jobs", "1")
    result = json.loads(run.stdout)
    assert (run.returncode, "These could not run: documents" in run.stderr) == (3, True)
    assert "Skipped documents" in (tmp_path / "claims.md").read_text()
    assert [skip["study"] for skip in result["skipped"]] == ["documents"]
    assert {path.name for path in tmp_path.iterdir()} == {"claims.md", "endorsers.json", "endorsers.png"}
    data = json.loads((tmp_path / "endorsers.json").read_text())
    rates = {point["x"]: point["throughput"] for point in data["points"]}
    assert (data["version"], data["claims"]) == (1, result["claims"])
    assert [claim["ours"] for claim in result["claims"]] == [rates[2] / rates[1], rates[3] / rates[1]]
    assert {"study", "claim", "paper", "ours", "source", "agrees"} <= result["claims"][0].keys()
    assert {(claim["outcome"], claim["agrees"]) for claim in result["claims"]} == {("inconclusive", None)}
    assert {claim["undecided"] for claim in result["claims"]} == {"The run is tiny."}
    assert (data["size"], data["seeds"]) == ("tiny", [0])
    assert f"{cores()} cores" in data["machine"]
    head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=Path(__file__).parent, capture_output=True, text=True)
    assert data["commit"].startswith(head.stdout[:12] or "unknown")


@pytest.mark.parametrize(
    ("options", "status", "says"),
    [
        (["nonesuch"], 2, "no study nonesuch"),
        (["--size", "huge"], 2, "no size huge"),
        (["documents"], 3, VARIABLE),
        (["ranking"], 3, "make engines"),
    ],
)
def test_a_run_of_nothing_fails(tmp_path, options, status, says):
    run = reproduce(tmp_path, *options)
    assert (run.returncode, says in run.stderr, "Traceback" in run.stderr) == (status, True, False)


@pytest.mark.parametrize(("figure", "status"), [(1.0, 0), (float("nan"), 3)])
def test_a_refuted_claim_is_a_result_and_a_claim_with_no_figure_is_none(tmp_path, monkeypatch, figure, status):
    study = replace(STUDIES["endorsers"], claims=[Claim("it doubles", 2, lambda data: figure)])
    monkeypatch.setitem(STUDIES, "endorsers", study)
    options = ["endorsers", "--size", "tiny", "--jobs", "1", "--out", str(tmp_path)]
    assert CliRunner().invoke(app, ["reproduce", *options]).exit_code == status


def test_a_worker_that_dies_is_reported():
    with pytest.raises(ToolError, match="worker process died"), workers_for(2) as workers:
        list(workers.map(os._exit, [1]))


@pytest.mark.live
def test_a_dask_cluster_gives_what_local_cores_give(tmp_path):
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        there = reproduce(tmp_path, "pool", "--json", "--scheduler", cluster.scheduler_address)
    assert json.loads(there.stdout)["claims"] == json.loads(reproduce(tmp_path, "pool", "--json").stdout)["claims"]


@pytest.mark.live
def test_hybrids_are_simulated_and_measured(tmp_path, engines):
    run = reproduce(tmp_path, "nodes", "networking", "messages", "--json", engines=home())
    claims = json.loads(run.stdout)["claims"]
    assert {claim["study"] for claim in claims} == {"nodes", "networking", "messages"}
    assert [claim["ours"] for claim in claims if claim["source"] == "measured"] == pytest.approx([2, 4], rel=0.2)


def test_a_changed_set_up_reaches_the_simulator_and_gets_no_verdict():
    result = run_study("Endorsers", size="tiny", endorsers=[1, 2], vcpus=2, endorse=0.004)
    alike = simulate(
        workload_of(MIXES["documents"]),
        nodes=[Node(2, copies=2, pool=16)],
        costs=Costs(endorse=0.004),
        block_seconds=2,
        transactions=750,
    )
    assert result.points[1]["throughput"] == pytest.approx(alike["throughput"], rel=1e-5)
    assert result.parameters == {"endorsers": "[1, 2]", "vcpus": 2, "endorse": 0.004}
    assert [(one.claim, one.undecided) for one in result.claims] == [
        ("2 endorsers over 1", "The set-up is not the study's own.")
    ]


@pytest.mark.parametrize(
    ("study", "parameters", "says"),
    [
        ("tuning", {}, "no study tuning"),
        ("pool", {"pols": [1]}, "no parameter `pols`. It has pools, "),
        ("pool", {"pools": 4}, "`pools` is a list"),
        ("pool", {"pools": []}, "`pools` is a list"),
        ("pool", {"pools": ["4"]}, "takes numbers"),
        ("pool", {"vcpus": 0}, "at least 1"),
        ("pool", {"seed": -1}, "`seed`"),
        ("block-size", {"block_size": 10}, "itself varies `block_size`"),
        ("horizontal", {"peers": [1.5]}, "whole numbers"),
        ("hybrid-blocks", {"block_sizes": [0]}, "at least 1"),
        ("nodes", {"nodes": [0]}, "at least 1"),
        ("slowed-peer", {"stopped": [100]}, "at most 0.9"),
        ("leader", {"orderers": 100}, "at most 64 nodes"),
        ("leader", {"wait": "some"}, "'some' is none of"),
        ("messages", {"nodes": [500]}, "for `nodes`"),
        ("pool", {"policy": 3}, "`policy` is a text"),
        ("leader", {"clients": 10**6}, "at most 2048"),
    ],
)
def test_a_wrong_parameter_is_refused_by_name(study, parameters, says):
    with pytest.raises(InputError, match=says):
        run_study(study, **parameters)


def test_a_result_of_the_first_release_opens(tmp_path):
    claim = {"study": "endorsers", "claim": "c", "paper": 1.4, "ours": 2, "spread": [2, 2], "source": "simulated"}
    points = [{"series": "Fabric", "x": x, "seed": 0, "throughput": 100 * x} for x in (1, 2)]
    fields = {"version": 1, "study": "endorsers", "source": "simulated", "size": "tiny", "points": points}
    claims = [claim | {"agrees": False, "cause": "a guess"}]
    (tmp_path / "old.json").write_text(json.dumps(fields | {"claims": claims}), encoding="utf-8-sig")
    result = StudyResult.load(tmp_path / "old.json")
    assert (result.points, result.claims[0].cause, result.commit) == (points, "a guess", "unknown")
    assert list(result.plot().axes[0].lines[0].get_ydata()) == [1, 2]
    (tmp_path / "new.json").write_text(json.dumps(fields | {"claims": claims, "version": 2}))
    with pytest.raises(InputError, match=r"new\.json.*version"):
        StudyResult.load(tmp_path / "new.json")


def test_rounds_are_paired_and_shuffled():
    jobs = [Job(print, number, site) for site in "ab" for number in range(3)]
    runs = list(in_order(jobs, range(8), site_by_site=False))
    rounds = [[job for job, _ in runs[start : start + 6]] for start in range(0, 48, 6)]
    assert [seed for _, seed in runs] == sorted(list(range(8)) * 6)
    assert all(set(one) == set(jobs) and len({job.site for job in one[:3]}) == 1 for one in rounds)
    assert len({one[0] for one in rounds}) > 2
    assert [job.site for job, _ in in_order(jobs, range(2), site_by_site=True)] == [*"aaaaaabbbbbb"]
