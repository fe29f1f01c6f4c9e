"""A panel as lines for a terminal."""

from collections.abc import Iterator
from itertools import zip_longest

from eovkit.viewer.display import Cell, Panel, Table

_MARKS = {"": " ", "new": "+", "changed": "~", "gone": "-"}
_WIDEST_COLUMN = 44


def panel_lines(panel: Panel) -> Iterator[str]:
    if isinstance(panel, Table):
        lines = list(table_lines(panel)) if panel.parts else []
    else:
        lines = [f"{_MARKS[shape.mark]} {shape.says}" for shape in panel.parts if shape.says]
    yield from ("", panel.title, *(lines or ["  nothing"]))
    if panel.note:
        yield f"  {panel.note}"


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
    for chip in chips:
        text = f"({chip.text})" if chip.tone == "ghost" else chip.text
        if lines and len(lines[-1]) + len(text) + 2 <= _WIDEST_COLUMN:
            lines[-1] += f", {text}"
        else:
            lines.append(text)
    return lines or [""]
