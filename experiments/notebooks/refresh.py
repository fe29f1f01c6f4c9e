"""Runs the papers' notebooks on the recorded results, and keeps their outputs. `make notebooks` runs it."""

import os
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).resolve().parent
PAPERS = [FOLDER / f"{paper}.ipynb" for paper in ("smartfabric", "benchmarking", "tuning", "hybrids")]


def refreshed(path: Path) -> nbformat.NotebookNode:
    environment = os.environ | {"EOVKIT_RESULTS": str(FOLDER.parent / "results"), "EOVKIT_SIZE": "default"}
    notebook = NotebookClient(nbformat.read(path, 4), timeout=None, record_timing=False).execute(env=environment)
    del notebook.metadata["language_info"]  # it names this machine's Python
    return notebook


if __name__ == "__main__":
    for path in PAPERS:
        nbformat.write(refreshed(path), path)
