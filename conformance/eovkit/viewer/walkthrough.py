"""A run to step through, as a View: its changes marked, packed for the page, and printed for a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from textwrap import wrap

from msgspec import Struct
from msgspec.structs import replace

from eovkit.forensics.text import one_line, printable
from eovkit.ledger.errors import InputError
from eovkit.viewer.display import Cell, Figure, Frame, Panel, Part, Row, Shape, Table, Tone
from eovkit.viewer.page import View

_LONGEST_FACT = 2_000
_STEPS_PRINTED_EACH_SIDE = 40
_MARKS = {"": " ", "new": "+", "changed": "~", "gone": "-"}
_WIDEST_COLUMN = 44


class Verdict(Struct, frozen=True):
    tone: Tone
    headline: str
    facts: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Walkthrough:
    kind: str
    title: str
    subtitle: str
    verdict: Verdict
    frames: Iterable[Frame]
    flags: dict[int, str] = field(default_factory=dict)
    """A word for some steps."""
    failing_step: int | None = None
    loop: int | None = None
    opens_at: int = 0
    departure: int | None = None
    """Where a counterexample first departs from the reference."""


class PartPool:
    """Each distinct row, shape and panel is in the page once, since a step changes few of them."""

    def __init__(self) -> None:
        self.places: dict[Part, int] = {}

    def place(self, part: Part) -> int:
        return self.places.setdefault(part, len(self.places))

    def add(self, panel: Panel) -> int:
        return self.place(replace(panel, parts=tuple(map(self.place, panel.parts))))


def view_of(run: Walkthrough, step: int | None) -> View:
    if step is None:
        step = run.opens_at if run.failing_step is None else run.failing_step
    pool, titles, panels, shown = PartPool(), [], [], None
    for number, frame in enumerate(with_marks(run.frames)):
        titles.append(frame.title)
        panels.append([pool.add(panel) for panel in frame.panels])
        if number == step:
            shown = frame
    if shown is None:
        raise InputError(f"{run.title}: has no step {step}. Its steps are 0 to {len(titles) - 1}.")

    title, subtitle = one_line(run.title), one_line(run.subtitle)
    facts = [(name, as_fact(text)) for name, text in run.verdict.facts]
    verdict = Verdict(run.verdict.tone, as_fact(run.verdict.headline), facts)
    data = {
        "title": title,
        "subtitle": subtitle,
        "verdict": verdict,
        "steps": titles,
        "flags": run.flags,
        "failing": run.failing_step,
        "departure": run.departure,
        "loop": run.loop,
        "opening": step,
        "frames": panels,
        "pool": list(pool.places),
    }
    lines = [title, subtitle, "", *verdict_lines(verdict), "", *step_lines(titles, run.flags, step)]
    lines += ["", f"After step {step}, {shown.title}   (+ new, ~ changed, - gone, ✗ wrong)"]
    lines += [line for panel in shown.panels for line in panel_lines(panel)]
    return View(
        title, data, ["steps.css", "panels.css", "panels.js", "steps.js"], lines, run.kind, len(titles) - 1, step
    )


def as_fact(text: str) -> str:
    cut = text if len(text) <= _LONGEST_FACT else f"{text[:_LONGEST_FACT]}..."
    return printable(cut).replace("\n", "\\n")


def verdict_lines(verdict: Verdict) -> Iterator[str]:
    yield verdict.headline
    for name, text in verdict.facts:
        for place, line in enumerate(wrap(text, 100, break_long_words=False, break_on_hyphens=False)):
            yield f"  {'' if place else name:<9} {line}"


def step_lines(titles: Sequence[str], flags: dict[int, str], current: int) -> Iterator[str]:
    near = range(len(titles))[max(current - _STEPS_PRINTED_EACH_SIDE, 0) : current + _STEPS_PRINTED_EACH_SIDE + 1]
    if near.start:
        yield f"  ... steps 0 to {near.start - 1}"
    for number in near:
        flag = f"   <- {flags[number]}" if number in flags else ""
        yield f"{'>' if number == current else ' '} {number:>3}  {titles[number]}{flag}"
    if near.stop < len(titles):
        yield f"  ... steps {near.stop} to {len(titles) - 1}"


def panel_lines(panel: Panel) -> Iterator[str]:
    if isinstance(panel, Table):
        lines = list(table_lines(panel)) if panel.parts else []
    else:
        said = (shape for shape in panel.parts if shape.says)
        lines = [f"{_MARKS[shape.mark]} {shape.says}{' ✗' * (shape.tone == 'alarm')}" for shape in said]
    yield from ("", panel.title, *(lines or ["  nothing"]))
    if panel.note:
        yield f"  {panel.note}"
    if isinstance(panel, Figure) and lines:
        yield from (f"  {term}" for term in panel.terms)


def table_lines(table: Table) -> Iterator[str]:
    rows = [(" ", [[column.text] for column in table.columns])]
    rows += [(_MARKS[row.mark], list(map(cell_lines, row.cells))) for row in table.parts]
    columns = zip_longest(*(cells for _, cells in rows), fillvalue=[""])
    widths = [min(max(len(line) for lines in column for line in lines), _WIDEST_COLUMN) for column in columns]
    for mark, cells in rows:
        for place, texts in enumerate(zip_longest(*cells, fillvalue="")):
            yield f"{' ' if place else mark} {'  '.join(map(str.ljust, texts, widths))}".rstrip()


def cell_lines(chips: Cell) -> list[str]:
    """A long cell breaks between its chips. A ghost stands in brackets, having no dashes here."""
    lines: list[str] = []
    for text in chip_texts(chips):
        if lines and len(lines[-1]) + len(text) + 2 <= _WIDEST_COLUMN:
            lines[-1] += f", {text}"
        else:
            lines[-1:] = [*(f"{line}," for line in lines[-1:]), text]
    return lines or [""]


def chip_texts(chips: Cell) -> list[str]:
    """The braces of a set hold on to its first and last member."""
    forms = {"ghost": "({})", "alarm": "✗ {}"}
    texts = [forms.get(chip.tone, "{}").format(chip.text) for chip in chips]
    if len(chips) > 2 and (chips[0].text, chips[-1].text) == ("{", "}"):
        texts = texts[1:-1]
        texts[0] = "{" + texts[0]
        texts[-1] += "}"
    return texts


# What a step changed, found by comparing its panels with those of the step before


def with_marks(frames: Iterable[Frame]) -> Iterator[Frame]:
    before: dict[str, Panel] | None = None
    for frame in frames:
        if before is None:
            yield frame
        else:
            yield replace(frame, panels=tuple(marked(before.get(panel.title), panel) for panel in frame.panels))
        before = {panel.title: panel for panel in frame.panels}


def marked(before: Panel | None, panel: Panel) -> Panel:
    if before is None or before == panel:
        return panel
    if isinstance(panel, Table):
        return replace(panel, parts=marked_rows(before.parts if isinstance(before, Table) else (), panel.parts))
    old = {shape.key: shape for shape in before.parts} if isinstance(before, Figure) else {}
    return replace(panel, parts=tuple(marked_shape(old.get(shape.key), shape) for shape in panel.parts))


def marked_rows(before: tuple[Row, ...], rows: tuple[Row, ...]) -> tuple[Row, ...]:
    """A row that has gone stays for one more frame, in its old place."""
    old, present = {row.cells[0]: row for row in before}, {row.cells[0] for row in rows}
    result = [marked_row(old.get(row.cells[0]), row) for row in rows]
    for place, row in enumerate(before):
        if row.cells[0] not in present:
            result.insert(place, replace(row, mark="gone"))
    return tuple(result)


def marked_row(before: Row | None, row: Row) -> Row:
    if before is None:
        return replace(row, mark="new")
    if before == row:
        return row
    cells = []
    for column, chips in enumerate(row.cells):
        old = set(before.cells[column] if column < len(before.cells) else ())
        cells.append(tuple(chip if chip in old else replace(chip, changed=True) for chip in chips))
    return Row(tuple(cells), "changed")


def marked_shape(before: Shape | None, shape: Shape) -> Shape:
    """Moving is no change, and nor is a ghost's first showing."""
    if not shape.key or (before is None and shape.tone == "ghost"):
        return shape
    if before is None:
        return replace(shape, mark="new")
    return shape if (before.says, before.tone) == (shape.says, shape.tone) else replace(shape, mark="changed")
