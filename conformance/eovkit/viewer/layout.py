"""Places the boxes and labelled arrows of a small graph, from left to right.

Boxes stand in every second column, a wave at a time. Each arrow runs level, in a lane of its own, across the
columns between its two boxes, and bends only at its ends. So it never runs over a box or a label. Boxes and lanes
are put in one order from top to bottom, in which few arrows cross, and then slid towards what they are joined to.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, combinations, starmap
from math import ceil, inf
from random import Random
from statistics import fmean, median_low
from typing import TypeAlias

BOX_WIDTH, BOX_HEIGHT = 92, 42
# The sizes of what panels.js draws. A badge stands before a label that has changed.
_LETTER, _BADGE, _LABEL_HEIGHT, _ARROWHEAD = 6.6, 18, 14, 8
_SPACING, _MARGIN, _WIDEST_BEND = 14, 10, 50
_SIFTS, _SLIDES, _EFFORT = 4, 30, 8000
_LEFT, _RIGHT = -1, 1

Arrow: TypeAlias = tuple[int, int, int]
"""The box at its tail, the box at its head, and the letters in its label."""


@dataclass(frozen=True)
class Layout:
    width: float
    height: float
    centres: list[tuple[float, float]]
    curves: list[tuple[str, float, float]]
    """For each arrow, its SVG path and the centre of its label."""


@dataclass(eq=False)
class Item:
    """A box or a lane, with the room that it needs above and below `y`."""

    columns: range
    above: float
    below: float
    y: float = 0
    joined: dict[tuple[int, int], list["Item"]] = field(default_factory=dict)
    """What it meets on leaving a column to the left or the right."""


@lru_cache(maxsize=256)
def lay_out(count: int, arrows: tuple[Arrow, ...]) -> Layout:
    """Of two boxes that an arrow joins, the one with the lower number stands further left."""
    if not count:
        return Layout(0, 0, [], [])
    half = BOX_HEIGHT / 2 + 2
    boxes = [Item(range(2 * wave, 2 * wave + 1), half, half) for wave in waves(count, arrows)]
    ends = [(boxes[min(tail, head)], boxes[max(tail, head)]) for tail, head, _ in arrows]
    lanes = [lane_between(*pair) for pair in ends]
    items = untangled([box for box in boxes if box.joined] + lanes) + [box for box in boxes if not box.joined]
    slide(items)

    # A label takes the middle one of its lane's columns that hold no boxes.
    label_columns = [lane.columns[len(lane.columns) // 4 * 2] for lane in lanes]
    widths = [0.0 if column % 2 else BOX_WIDTH for column in range(max(item.columns.stop for item in items))]
    for column, (*_, letters) in zip(label_columns, arrows, strict=True):
        widths[column] = max(widths[column], round(letters * _LETTER))
    gaps = [gap_after(column, items) for column in range(len(widths) - 1)] + [_MARGIN]
    lefts = list(accumulate(map(sum, zip(widths, gaps, strict=True)), initial=_MARGIN))

    def side_of(column: int, side: int) -> float:
        return lefts[column] + widths[column] * (1 + side) / 2

    curves = []
    for (tail, head, _), lane, (first, last), column in zip(arrows, lanes, ends, label_columns, strict=True):
        points = [
            (side_of(first.columns[0], _RIGHT), port(first, _RIGHT, lane)),
            (side_of(lane.columns[0], _LEFT), lane.y),
            (side_of(lane.columns[-1], _RIGHT), lane.y),
            (side_of(last.columns[0], _LEFT), port(last, _LEFT, lane)),
        ]
        path = path_through(points[::-1] if head < tail else points)
        curves.append((path, lefts[column] + widths[column] / 2, lane.y - _LABEL_HEIGHT + 4))
    centres = [(lefts[box.columns[0]] + BOX_WIDTH / 2, box.y) for box in boxes]
    return Layout(lefts[-1], max(item.y + item.below for item in items) + _MARGIN, centres, curves)


def waves(count: int, arrows: Iterable[Arrow]) -> list[int]:
    """Each box comes one wave after the last of the lower boxes that it is joined to."""
    wave = [0] * count
    for low, high in sorted((min(a, b), max(a, b)) for a, b, _ in arrows if a != b):
        wave[high] = max(wave[high], wave[low] + 1)
    return wave


def lane_between(first: Item, last: Item) -> Item:
    start = first.columns.stop
    lane = Item(range(start, max(last.columns.start, start + 1)), _LABEL_HEIGHT, 0)
    for box, column, side in ((first, lane.columns[0], _LEFT), (last, lane.columns[-1], _RIGHT)):
        lane.joined[column, side] = [box]
        box.joined.setdefault((box.columns[0], -side), []).append(lane)
    return lane


def untangled(items: list[Item]) -> list[Item]:
    """The best order that sifting finds, from as many starts as the graph's size allows. It is always the same."""
    best, fewest, random = items, inf, Random(0)
    for attempt in range(1 + _EFFORT // max(len(items), 20) ** 2):
        order = sifted(random.sample(items, len(items)) if attempt else items.copy())
        if (total := sum(starmap(crossings, combinations(order, 2)))) < fewest:
            best, fewest = order, total
        if not fewest:
            break
    return best


def sifted(order: list[Item]) -> list[Item]:
    """Each item in turn sinks from top to bottom, and goes back to where the fewest arrows crossed."""
    for item in order * _SIFTS:
        order.remove(item)
        for place, other in enumerate(order):
            other.y = place
        item.y, totals = -0.5, [0]
        for other in order:
            totals.append(totals[-1] + crossings(other, item) - crossings(item, other))
            item.y += 1
        item.y = min(reversed(range(len(totals))), key=totals.__getitem__) - 0.5
        order.insert(ceil(item.y), item)
    return order


def crossings(upper: Item, lower: Item) -> int:
    """Among the arrows that leave the two, in the columns that they share. A lane that goes on meets itself."""
    return sum(
        ours.y > theirs.y
        for way in upper.joined.keys() | lower.joined.keys()
        if way[0] in upper.columns and way[0] in lower.columns
        for ours in upper.joined.get(way, [upper])
        for theirs in lower.joined.get(way, [lower])
    )


def slide(items: Sequence[Item]) -> None:
    """Give each item its height: near what it is joined to, and clear of the others in its columns."""
    over: dict[Item, dict[Item, float]] = {item: {} for item in items}
    under: dict[Item, dict[Item, float]] = {item: {} for item in items}
    lowest: dict[int, Item] = {}
    for item in items:
        for column in item.columns:
            if upper := lowest.get(column):
                over[item][upper] = under[upper][item] = upper.below + _SPACING + item.above
            lowest[column] = item
        item.y = 0
    neighbours = {item: [other for some in item.joined.values() for other in some] for item in items}

    # Collisions can be settled by pushing items down, or up. Halfway between the two, nothing collides either.
    for _ in range(_SLIDES):
        down = {item: fmean(other.y for other in [item, *neighbours[item]]) for item in items}
        up = down.copy()
        for item, mirror in zip(items, reversed(items), strict=True):
            down[item] = max([down[item], *(down[other] + room for other, room in over[item].items())])
            up[mirror] = min([up[mirror], *(up[other] - room for other, room in under[mirror].items())])
        for item in items:
            item.y = (down[item] + up[item]) // 2

    # Where there is room, an item goes exactly level with a neighbour. A box with none closes up.
    for item in sorted(items, key=lambda item: item.columns.start) * 3:
        highest = max((other.y + room for other, room in over[item].items()), default=-inf)
        deepest = min((other.y - room for other, room in under[item].items()), default=inf)
        heights = [other.y for other in neighbours[item]] or [item.y if highest == -inf else highest]
        item.y = min(max(median_low(heights), highest), deepest)
    top = min(item.y - item.above for item in items)
    for item in items:
        item.y += _MARGIN - top


def gap_after(column: int, items: Iterable[Item]) -> float:
    """Wider where an arrow has further to climb."""
    climbs = (abs(item.y - other.y) for item in items for other in item.joined.get((column, _RIGHT), ()))
    return _BADGE + min(max(climbs, default=0) // 4, _WIDEST_BEND)


def port(box: Item, side: int, lane: Item) -> float:
    """Where an arrow meets a box: as nearly level with its lane as the box's other arrows allow."""
    lanes = sorted(box.joined[box.columns[0], side], key=lambda lane: lane.y)
    reach, place = BOX_HEIGHT / 2 - 4, lanes.index(lane)
    step = min(_ARROWHEAD, 2 * reach / max(len(lanes) - 1, 1))
    highest, deepest = box.y - reach + step * place, box.y + reach - step * (len(lanes) - 1 - place)
    return min(max(lane.y, highest), deepest)


def path_through(points: Sequence[tuple[float, float]]) -> str:
    """A bend from a box into the lane, the lane, and a bend out of it."""
    (x0, y0), (x1, y), (x2, _), (x3, y3) = points
    into = f"C{(2 * x0 + x1) / 3:.1f} {(3 * y0 + y) / 4:.1f} {(x0 + x1) / 2:.1f} {y:g} {x1:g} {y:g}"
    out = f"C{(x3 + x2) / 2:.1f} {y:g} {(2 * x3 + x2) / 3:.1f} {(3 * y3 + y) / 4:.1f} {x3:g} {y3:g}"
    return f"M{x0:g} {y0:g}{into}H{x2:g}{out}"
