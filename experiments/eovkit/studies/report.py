"""What `eovkit reproduce` writes: points, figures and claims. docs/reference/studies.md describes the files."""

from collections.abc import Iterable, Mapping
from math import isnan
from pathlib import Path
from statistics import fmean

import msgspec
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from eovkit.studies.study import Figure, Finding, Outcome

FORMAT = 1


HEADINGS = ("Study", "Claim", "Paper", "Ours", "Over seeds", "Source", "Agrees")
_MARKERS = "osD^vPX"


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


def figure(number: float) -> str:
    return "none" if isnan(number) else f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def cells(finding: Finding) -> tuple[str, ...]:
    paper = finding.paper
    if isinstance(paper, tuple):
        stated = " to ".join(map(figure, paper))
    else:
        stated = "" if paper is None else paper if isinstance(paper, str) else figure(paper)
    low, high = map(figure, finding.spread)
    verdict = {None: "", True: "yes", False: f"no. {finding.cause}".removesuffix(". ")}[finding.agrees]
    spread = f"{low} to {high}" if low != high else ""
    return finding.study, finding.claim, stated, figure(finding.ours), spread, finding.source, verdict


def markdown(findings: Iterable[Finding]) -> str:
    rows = [HEADINGS, ("---", "---", "--:", "--:", "--:", "---", "---"), *map(cells, findings)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def draw(outcome: Outcome) -> Canvas:
    """A study's figures side by side. Bars and points are means, and whiskers the range over the seeds."""
    study = outcome.study
    canvas = Canvas(figsize=(max(5.5 * len(study.figures), 7.5), 4.8), layout="constrained")
    canvas.suptitle(f"{study.about} ({study.source})", wrap=True)
    for axes, figure in zip(canvas.subplots(1, len(study.figures), squeeze=False)[0], study.figures, strict=True):
        plot(axes, figure, outcome)
        axes.set(xlabel=figure.x_label, ylabel=figure.y_label, yscale="log" if figure.log else "linear")
        if not figure.log:
            axes.set_ylim(bottom=0)
        axes.spines[["top", "right"]].set_visible(False)
        below = -0.3 if any(label.get_rotation() for label in axes.get_xticklabels()) else -0.15
        axes.legend(fontsize="small", frameon=False, loc="upper center", bbox_to_anchor=(0.5, below), ncols=2)
    return canvas


def plot(axes: Axes, figure: Figure, outcome: Outcome) -> None:
    first, metric = outcome.data[0], figure.metric
    points = [at for at in first if metric in first[at] and (not figure.series or at[0] in figure.series)]
    if isinstance(first[points[0]][metric], list):
        for at in points:
            axes.plot(*zip(*first[at][metric], strict=True), label=f"{at[0]}, {at[1]}")
        return
    names, places = list(dict.fromkeys(name for name, _ in points)), list(dict.fromkeys(x for _, x in points))
    named = isinstance(places[0], str)
    for number, name in enumerate(names):
        xs = [x for series, x in points if series == name]
        samples = [[data[name, x][metric] for data in outcome.data] for x in xs]
        means = [fmean(sample) for sample in samples]
        whiskers = [[abs(end(s) - mean) for s, mean in zip(samples, means, strict=True)] for end in (min, max)]
        if named:
            width = 0.8 / len(names)
            centres = [places.index(x) - 0.4 + (number + 0.5) * width for x in xs]
            axes.bar(centres, means, width, yerr=whiskers, label=name)
        else:
            axes.errorbar(xs, means, whiskers, marker=_MARKERS[number % len(_MARKERS)], markersize=4, label=name)
    if named:
        axes.set_xticks(range(len(places)), [*map(str, places)], rotation=20, ha="right")
    else:
        axes.set_xticks([*map(float, places)], [f"{x:g}" for x in places])
