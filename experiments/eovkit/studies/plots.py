"""Draws a study's result: our curves with their intervals, beside the paper's values."""

import io
from collections.abc import Sequence
from math import ceil, isfinite
from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter
from PIL import Image

from eovkit.studies.catalog import studies_named
from eovkit.studies.outcomes import Estimate, band_of, estimate
from eovkit.studies.results import Finding, StudyResult
from eovkit.studies.study import Data, Figure, Point, quotient

_MARKERS = "osD^vPX<>"
_PAPER = {"marker": "*", "markersize": 13, "markeredgecolor": "black", "markeredgewidth": 0.8, "linestyle": "none"}
_OUTCOMES = {"reproduced": "#1a7f37", "refuted": "#cf222e", "inconclusive": "#777777", "calibrated": "#0969da"}
_PANEL_INCHES, _DOTS, _COLOURS = (5.2, 4.3), 90, 96


def draw(result: StudyResult) -> Canvas:
    (study,), data = studies_named([result.study]), result.data
    figures = [figure for figure in study.figures if data and points_of(figure, data[0])]
    has_claims = any(one.paper and one.ours is not None for one in result.claims)
    count = max(len(figures) + has_claims, 1)
    columns = 2 if count == 4 else min(count, 3)
    rows, (width, height) = ceil(count / columns), _PANEL_INCHES
    canvas = Canvas(figsize=(max(width * columns, 7), height * rows + 0.4), layout="constrained")
    canvas.suptitle(f"{study.about} ({study.source})", wrap=True)
    for place, figure in enumerate(figures, 1):
        plot(canvas.add_subplot(rows, columns, place), figure, data)
    if has_claims:
        plot_claims(canvas.add_subplot(rows, columns, count), result.claims)
    return canvas


def picture_of(canvas: Canvas) -> bytes:
    """A PNG with few colours, which takes a third of the bytes."""
    canvas.savefig(whole := io.BytesIO(), format="png", dpi=_DOTS)
    few = Image.open(whole).convert("RGB").quantize(_COLOURS, Image.Quantize.FASTOCTREE)
    few.save(small := io.BytesIO(), "png", optimize=True)
    return small.getvalue()


def points_of(figure: Figure, data: Data) -> list[Point]:
    return [
        at
        for at in data
        if figure.metric in data[at]
        and (not figure.series or at[0] in figure.series)
        and (not figure.over or figure.over(at) in data)
    ]


def estimate_at(point: Point, figure: Figure, data: Sequence[Data]) -> Estimate:
    metric, over = figure.metric, figure.over
    return estimate([quotient(one[point][metric], one[over(point)][metric] if over else 1) for one in data])


def whiskers_of(estimates: Sequence[Estimate]) -> list[list[float]]:
    return [[abs(one.interval[end] - one.mean) if one.interval else 0 for one in estimates] for end in (0, 1)]


def plot(axes: Axes, figure: Figure, data: Sequence[Data]) -> None:
    points = points_of(figure, data[0])
    if isinstance(data[0][points[0]][figure.metric], list):
        for seed, one in enumerate(data):
            for number, at in enumerate(points):
                curve, label = zip(*one[at][figure.metric], strict=True), None if seed else f"{at[1]}, each seed"
                axes.plot(*curve, color=f"C{number}", linewidth=0.8, label=label)
    else:
        plot_series(axes, figure, points, data)
    axes.set(xlabel=figure.x_label, ylabel=figure.y_label)
    axes.set_title(fill(figure.title, 56), fontsize="medium")
    if figure.log:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:,.10g}")
        low, high = axes.get_ylim()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(0, max(axes.get_ylim()[1], 1.1 if figure.over else 0) * 1.03)
    if figure.over:
        axes.axhline(1, color="grey", linewidth=0.6, zorder=0)
    handles = axes.get_legend_handles_labels()[0]
    if figure.paper.keys() & points:
        handles.append(Line2D([], [], color="white", label="the paper's value", **_PAPER))  # type: ignore[arg-type]
    finish(axes, handles)


def plot_series(axes: Axes, figure: Figure, points: Sequence[Point], data: Sequence[Data]) -> None:
    """Named places get bars, and numbers get curves."""
    names, places = list(dict.fromkeys(name for name, _ in points)), list(dict.fromkeys(x for _, x in points))
    named, width = isinstance(places[0], str), 0.8 / len(names)
    for number, name in enumerate(names):
        own, colour = [at for at in points if at[0] == name], f"C{number}"
        estimates = [estimate_at(at, figure, data) for at in own]
        means, whiskers = [one.mean for one in estimates], whiskers_of(estimates)
        xs = [places.index(x) - 0.4 + (number + 0.5) * width if named else float(x) for _, x in own]
        if named:
            axes.bar(xs, means, width, yerr=whiskers, color=colour, alpha=0.55, label=name)
        else:
            # Dashes let a curve show through another that lies on it.
            style = _MARKERS[number % len(_MARKERS)] + ("-" if number < len(names) / 2 else "--")
            axes.errorbar(xs, means, whiskers, fmt=style, color=colour, markersize=4, capsize=2, label=name)
        for x, at in zip(xs, own, strict=True):
            if at in figure.paper:
                axes.plot(x, figure.paper[at], color=colour, zorder=3, **_PAPER)  # type: ignore[arg-type]
    if named:
        axes.set_xticks(
            range(len(places)),
            [fill(str(x), 66 // len(places), break_long_words=False) for x in places],
            fontsize=8 if len(places) < 6 else 7,
        )
    else:
        ticks = [*map(float, places)]
        if min(ticks) > 0 and max(ticks) / min(ticks) >= 16:
            axes.set_xscale("log")
            axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
        axes.set_xticks(ticks, [f"{x:g}" for x in ticks])


def plot_claims(axes: Axes, findings: Sequence[Finding]) -> None:
    """Each claim's interval against the values that would bear it out."""
    rows = [
        (row, one, one.paper, one.ours)
        for row, one in enumerate(findings, 1)
        if one.paper and one.ours is not None
    ]
    ends, bands = [0.5, 2.0], []
    for place, (_, finding, paper, ours) in enumerate(rows):
        unit = 1 if isinstance(paper, str) else paper[0] if isinstance(paper, tuple) else paper
        # A log scale has no zero.
        low, mean, high = (max(x / unit, 0.01) for x in sorted([ours, *(finding.interval or (ours, ours))]))
        colour = _OUTCOMES[finding.outcome or "inconclusive"]
        axes.errorbar(
            mean, place, xerr=[[mean - low], [high - mean]], color=colour, marker="o", markersize=5, capsize=3
        )
        bands.append([bound / unit for bound in band_of(paper)])
        ends += [low, high, *filter(isfinite, bands[-1])]
    left, right = min(ends) / 1.3, max(ends) * 1.3
    for place, (least, most) in enumerate(bands):
        axes.fill_betweenx(
            [place - 0.3, place + 0.3], max(least, left), min(most, right), color="#d5ecd9", zorder=0
        )
    axes.axvline(1, color="grey", linewidth=0.6, zorder=0)
    axes.set(xscale="log", xlim=(left, right), ylim=(len(rows) - 0.4, -0.6), ylabel="Row of the table")
    axes.set_xlabel("Ours over the paper's, or the change for a direction")
    axes.set_title("The claims. Shaded values bear one out", fontsize="medium")
    axes.set_yticks(range(len(rows)), [str(row) for row, *_ in rows])
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if right / left < 100 else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    shown = {finding.outcome for _, finding, *_ in rows}
    finish(
        axes, [Line2D([], [], color=c, marker="o", label=name) for name, c in _OUTCOMES.items() if name in shown]
    )


def finish(axes: Axes, handles: Sequence[object]) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(
        handles=handles, fontsize=8, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.19), ncols=2
    )
