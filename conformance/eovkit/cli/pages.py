"""The pages of counterexamples and mismatches that `check` and `verify` write, for a CI job to upload."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Option

from eovkit.ledger.errors import InputError

if TYPE_CHECKING:
    from eovkit.checking.itf import Trace
    from eovkit.checking.models import Model

Pages = Annotated[Path | None, Option(metavar="DIR", help="Draw each counterexample as DIR/MODEL.html.")]


class Page(NamedTuple):
    path: Path
    is_mismatch: bool
    refusal: str
    """Why the variant could not replay the trace, which is then drawn without it."""

    def lines(self) -> list[str]:
        lines = [f"page: {self.path}" + ", where Python parts from the spec" * self.is_mismatch]
        return lines + [f"the page shows no replay on the variant: {self.refusal}"] * bool(self.refusal)


def require_folder(folder: Path | None) -> None:
    """Before the run, so that its result is not lost to a slip in the name."""
    if folder:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: is a file, and --pages takes the name of a folder")
        folder.mkdir(parents=True, exist_ok=True)


def write_page(folder: Path, model: Model, trace: Trace, variant: str | None) -> Page:
    from eovkit.viewer.inputs import model_view

    try:
        drawn, refusal = model_view(model, trace, variant, step=None), ""
    except InputError as error:
        if not variant:
            raise
        drawn, refusal = model_view(model, trace, None, step=None), str(error)
    (path := folder / f"{model.name}.html").write_text(drawn.html(), encoding="utf-8", newline="\n")
    return Page(path, drawn.kind == "mismatch", refusal)
