"""What `eovkit reproduce` writes. docs/reference/studies.md describes the files."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from eovkit.studies.plots import draw
from eovkit.studies.running import Finding, Outcome
from eovkit.studies.tables import markdown

FORMAT = 1


def save_study(outcome: Outcome, size: str, first_seed: int, folder: Path) -> None:
    study = outcome.study
    points = [
        {"series": series, "x": x, "seed": seed, **metrics}
        for seed, data in enumerate(outcome.data, first_seed)
        for (series, x), metrics in data.items()
    ]
    fields = {"version": FORMAT, "study": study.name, "source": study.source, "size": size, "points": points}
    (folder / f"{study.name}.json").write_bytes(msgspec.json.encode(fields | {"claims": outcome.findings}) + b"\n")
    draw(outcome).savefig(folder / f"{study.name}.png", dpi=130)


def save_claims(findings: Iterable[Finding], skipped: Iterable[Mapping[str, str]], folder: Path) -> None:
    notes = "".join("\nSkipped {study}: {why}\n".format_map(skip) for skip in skipped)
    (folder / "claims.md").write_text(markdown(findings) + notes, encoding="utf-8")
