"""Shows a study in a notebook."""

import io
import os

from IPython.display import Image, Markdown, display

from eovkit.checking.check import cores
from eovkit.studies.catalog import studies_named
from eovkit.studies.report import draw, markdown
from eovkit.studies.study import run_studies, size_named
from eovkit.suite.executors import workers_for


def show_study(study: str, size: str | None = None) -> None:
    """Run it, and show its figures and claims. The size is by default that in EOVKIT_SIZE, or else "default"."""
    wanted, studies = size_named(size or os.environ.get("EOVKIT_SIZE") or "default"), studies_named([study])
    with workers_for(cores()) as workers:
        for outcome in run_studies(studies, wanted, workers):
            if outcome.skipped:
                display(Markdown(f"**Skipped:** {outcome.skipped}"))
            else:
                draw(outcome).savefig(picture := io.BytesIO(), format="png")
                display(Image(picture.getvalue()), Markdown(markdown(outcome.findings)))
