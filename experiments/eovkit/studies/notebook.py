"""Shows studies in a notebook."""

from IPython.display import display

from eovkit.studies.catalog import studies_named
from eovkit.studies.runs import run_study


def show_study(study: str, size: str | None = None) -> None:
    """Run a study, or all of a paper's, and show the figures and claims."""
    for one in studies_named([study]):
        display(run_study(one.name, size=size))
