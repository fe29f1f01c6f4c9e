"""Marks what a step changed, by comparing its panels with those of the step before."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from eovkit.viewer.display import Figure, Frame, Panel, Row, Shape, Table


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
