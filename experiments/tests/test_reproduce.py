"""`eovkit reproduce`: how claims are judged, what is written, and the notebooks."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest
from distributed import LocalCluster
from nbclient import NotebookClient
from typer.testing import CliRunner

from couch import couchdb  # noqa: F401
from eovkit.cli.main import app
from eovkit.hybrids.engines import home
from eovkit.ledger.errors import ToolError
from eovkit.studies.catalog import STUDIES
from eovkit.studies.jobs import VARIABLE
from eovkit.studies.study import Claim
from eovkit.suite.executors import workers_for

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted((ROOT / "experiments" / "notebooks").glob("*.ipynb"))


def reproduce(out, *options, engines=None):
    command = [sys.executable, "-m", "eovkit.cli", "reproduce", "--size", "tiny", "--out", str(out), *options]
    environment = {name: value for name, value in os.environ.items() if name != VARIABLE}
    environment["EOVKIT_ENGINES"] = str(engines or out)
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)


@pytest.mark.parametrize(
    ("paper", "values", "agrees"),
    [
        (10, [7, 9.2], True),
        (10, [7.9], False),
        (10, [12.1], False),
        ((5, 10), [11.9], True),
        ((5, 10), [3.9], False),
        ("rises", [1.02, 3], True),
        ("rises", [1.005, 3], False),
        ("falls", [0.98], True),
        ("falls", [0.1, 1.1], False),
        ("falls", [float("nan")], False),
        (10, [float("nan")], False),
        (None, [1], None),
    ],
)
def test_a_figure_agrees_within_a_fifth_and_a_direction_under_every_seed(paper, values, agrees):
    assert Claim("", paper, None).agrees(values) is agrees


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
    assert [claim["agrees"] for claim in claims if claim["source"] == "measured"] == [True, True]


def test_the_notebooks_show_every_study_and_keep_no_output():
    cells = [cell for path in NOTEBOOKS for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert sorted(name for cell in cells for name in re.findall(r'show_study\("(.*?)"', cell.source)) == sorted(
        STUDIES
    )
    assert [cell for cell in cells if cell.outputs] == []


@pytest.mark.live
@pytest.mark.parametrize(
    "path",
    [pytest.param(path, id=path.stem, marks=[pytest.mark.long] * (path.stem == "hybrids")) for path in NOTEBOOKS],
)
def test_a_notebook_runs_at_a_tiny_size(path, tmp_path, monkeypatch, request):
    monkeypatch.setenv("EOVKIT_SIZE", "tiny")
    if path.stem in ("benchmarking", "tuning"):
        server = request.getfixturevalue("couchdb")
        monkeypatch.setenv(VARIABLE, server.url.replace("://", f"://{server.user}:{server.password}@"))
    if path.stem == "hybrids":
        request.getfixturevalue("engines")
    notebook = NotebookClient(
        nbformat.read(path, 4), timeout=600, resources={"metadata": {"path": tmp_path}}
    ).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code" and not cell.source.startswith("from "):
            shown = {kind for output in cell.outputs for kind in output.get("data", ["text"])}
            assert {"image/png", "text/markdown"} <= shown if "show_study(" in cell.source else shown
