"""The notebooks: they run, and what they show is the recorded run."""

import base64
import io
import re
import runpy
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from PIL import Image, ImageChops

from couch import couchdb  # noqa: F401
from eovkit.studies.catalog import STUDIES
from eovkit.studies.notebook import show_study
from eovkit.studies.servers import VARIABLE
from postgres import postgres, postgres_server  # noqa: F401

FOLDER = Path(__file__).parents[1] / "notebooks"
REFRESH = runpy.run_path(FOLDER / "refresh.py")
PAPERS = REFRESH["PAPERS"]


def studies_in(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.startswith("run_study(")]


def shown(cell):
    return {kind: content for output in cell.outputs for kind, content in output.get("data", {"text": ""}).items()}


def pixels(cell):
    return Image.open(io.BytesIO(base64.b64decode(shown(cell)["image/png"]))).convert("L")


def test_the_notebooks_show_every_study_with_its_own_set_up_and_stay_small():
    names = []
    for path in PAPERS:
        assert path.stat().st_size < 600_000
        for cell in studies_in(nbformat.read(path, 4)):
            name, parameters = eval(cell.source, {"run_study": lambda name, **given: (name, given)})
            assert STUDIES[name].jobs_with(parameters) == STUDIES[name].jobs, name
            assert re.search(r"at the default size\. Seeds: \d+\. Commit: \w{12}\.", shown(cell)["text/markdown"])
            names.append(name)
    assert sorted(names) == sorted(STUDIES)


def test_show_study_takes_a_papers_name(monkeypatch):
    monkeypatch.setattr("eovkit.studies.notebook.display", (results := []).append)
    monkeypatch.setenv("EOVKIT_RESULTS", str(FOLDER.parent / "results"))
    show_study("Proposals")
    assert [result.study for result in results] == ["state-databases", "threshold"]


@pytest.mark.live
@pytest.mark.parametrize("path", PAPERS, ids=lambda path: path.stem)
def test_a_notebook_is_not_stale(path):
    """If it is, run `make notebooks`."""
    for kept, new in zip(*map(studies_in, (nbformat.read(path, 4), REFRESH["refreshed"](path))), strict=True):
        assert shown(kept)["text/markdown"] == shown(new)["text/markdown"]
        assert pixels(kept).size == pixels(new).size, kept.source
        # Another processor may round an edge's shade differently.
        assert sum(ImageChops.difference(pixels(kept), pixels(new)).histogram()[64:]) < 20, kept.source


@pytest.mark.live
@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=[pytest.mark.long] * (path.stem == "hybrids"))
        for path in sorted(FOLDER.glob("*.ipynb"))
    ],
)
def test_a_notebook_runs_at_a_tiny_size(path, tmp_path, monkeypatch, request):
    monkeypatch.setenv("EOVKIT_SIZE", "tiny")
    if path.stem in ("benchmarking", "tuning"):
        server = request.getfixturevalue("couchdb")
        monkeypatch.setenv(VARIABLE, server.url.replace("://", f"://{server.user}:{server.password}@"))
    for fixture in {"tuning": ["postgres"], "hybrids": ["engines"]}.get(path.stem, ()):
        request.getfixturevalue(fixture)
    client = NotebookClient(nbformat.read(path, 4), timeout=600, resources={"metadata": {"path": tmp_path}})
    notebook = client.execute()
    assert all(shown(cell) for cell in notebook.cells if cell.cell_type == "code" and "import" not in cell.source)
    for cell in studies_in(notebook):
        table = shown(cell)["text/markdown"]
        assert "image/png" in shown(cell), table
        assert "at the tiny size" in table
        assert not re.search(r"\| (reproduced|refuted|calibrated) \|", table)
