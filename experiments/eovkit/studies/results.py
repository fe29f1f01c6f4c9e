"""What a study's run leaves: its points and its claims, as a file and as a table.

docs/reference/studies.md describes the file. A field that has a default was added after the first release.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

import msgspec
from msgspec import Struct

from eovkit.ledger.errors import InputError
from eovkit.studies.study import Data, Metrics, Point, Source, Stated

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

Outcome: TypeAlias = Literal["reproduced", "refuted", "inconclusive", "calibrated"]


class Control(Struct, frozen=True):
    """A claim's figure, with a suspected cause taken away."""

    cause: str
    parameters: dict[str, float | str]
    ours: float | None
    interval: tuple[float, float] | None
    supported: bool


class Finding(Struct, frozen=True):
    """A row of the table of claims."""

    study: str
    claim: str
    paper: Stated | None
    ours: float | None
    spread: tuple[float | None, float | None]
    source: Source
    agrees: bool | None
    cause: str
    outcome: Outcome | None = None
    interval: tuple[float, float] | None = None
    undecided: str = ""
    controls: list[Control] = []


class StudyResult(Struct, frozen=True, kw_only=True):
    version: Literal[1]
    study: str
    source: Source
    size: str
    seeds: list[int] = []
    commit: str = "unknown"
    machine: str = "unknown"
    parameters: dict[str, float | str] = {}
    """Empty if the set-up is the study's own."""
    skipped: str = ""
    claims: list[Finding]
    points: list[dict[str, Any]]

    @staticmethod
    def load(path: Path | str) -> "StudyResult":
        try:
            return msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=StudyResult)
        except (OSError, UnicodeError, msgspec.DecodeError) as error:
            raise InputError(f"{path}: is not a study's result: {error}") from None

    def save(self, folder: Path | str) -> None:
        Path(folder, f"{self.study}.json").write_bytes(msgspec.json.encode(self) + b"\n")

    @property
    def data(self) -> list[Data]:
        """By seed. JSON has null for a figure that a run did not give."""
        seeds: dict[int, dict[Point, Metrics]] = {}
        for point in self.points:
            metrics = {name: nan if value is None else value for name, value in point.items()}
            seeds.setdefault(point["seed"], {})[point["series"], point["x"]] = metrics
        return list(seeds.values())

    @property
    def provenance(self) -> str:
        changed = "".join(f", {name}={value}" for name, value in self.parameters.items())
        return (
            f"{self.source.capitalize()} at the {self.size} size{changed}. Seeds: {len(self.data)}. "
            f"Commit: {self.commit}. Machine: {self.machine}."
        )

    def plot(self) -> "Canvas":
        from eovkit.studies.plots import draw

        return draw(self)

    def table(self) -> str:
        """In Markdown."""
        return (
            f"Skipped {self.study}: {self.skipped}"
            if self.skipped
            else f"{markdown(self.claims)}\n{self.provenance}"
        )

    def _ipython_display_(self) -> None:
        from IPython.display import Image, Markdown, display

        from eovkit.studies.plots import picture_of

        if not self.skipped:
            display(Image(picture_of(self.plot())))
        display(Markdown(self.table()))

    def __repr__(self) -> str:
        return f"<{self.study}: {self.skipped or counted(self.claims)}>"


def counted(findings: Iterable[Finding]) -> str:
    counts = Counter(finding.outcome for finding in findings)
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in get_args(Outcome))


def number(value: float | None) -> str:
    return "none" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def span(ends: tuple[float, float] | None) -> str:
    return " to ".join(dict.fromkeys(map(number, ends or ())))


def as_stated(paper: Stated | None) -> str:
    return (
        span(paper)
        if isinstance(paper, tuple)
        else number(paper)
        if isinstance(paper, int | float)
        else paper or ""
    )


def remark(finding: Finding) -> str:
    if finding.outcome != "refuted":
        return finding.undecided
    sentences = [finding.cause]
    for control in finding.controls:
        changed = ", ".join(f"`{name}={value}`" for name, value in control.parameters.items())
        sentences.append(f"With {changed}, ours is {number(control.ours)}.")
    return " ".join(sentences)


def markdown(findings: Iterable[Finding]) -> str:
    """Of one study. The rows are numbered as in its plot."""
    rows = [
        (
            str(row),
            one.claim,
            as_stated(one.paper),
            number(one.ours),
            span(one.interval),
            one.outcome or "",
            remark(one),
        )
        for row, one in enumerate(findings, 1)
    ]
    head = (
        ("", "Claim", "Paper", "Ours", "95% interval", "Outcome", "Why"),
        ("--:", "---", *["--:"] * 3, "---", "---"),
    )
    return "".join(f"| {' | '.join(row)} |\n" for row in (*head, *rows))


def save_claims(results: Iterable[StudyResult], folder: Path) -> None:
    sections = (f"## {one.study}\n\n{one.table()}\n" for one in results)
    (folder / "claims.md").write_text("\n".join(sections), encoding="utf-8")


def rounded(value: Any) -> Any:
    """To six digits, so that a result's file is small, and gives back the claims that it states."""
    if isinstance(value, Mapping):
        return {name: rounded(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [*map(rounded, value)]
    return float(f"{value:.6g}") if isinstance(value, float) else value
