"""The layout of the dependency graph, judged by the coordinates that it gives."""

import re
from itertools import combinations

from hypothesis import example, given
from hypothesis import strategies as st

from eovkit.viewer.layout import BOX_HEIGHT, BOX_WIDTH, lay_out

PAIRS = list(combinations(range(8), 2))


def points_of(path):
    """The tail, the two ends of the level part, and the tip."""
    x0, y0, *_, x1, y, x2, _, _, _, _, x3, y3 = map(float, re.findall(r"[\d.]+", path))
    return (x0, y0), (x1, y), (x2, y), (x3, y3)


def around(x, y, width, height):
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def overlap(a, b):
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


@given(st.dictionaries(st.sampled_from(PAIRS), st.integers(2, 40), min_size=1))
@example(dict.fromkeys(PAIRS, 8))
def test_arrows_join_their_boxes_and_nothing_covers_anything_else(letters):
    arrows = tuple((later, earlier, count) for (earlier, later), count in letters.items())
    layout = lay_out(8, arrows)
    areas = [around(x, y, BOX_WIDTH, BOX_HEIGHT) for x, y in layout.centres]
    for (later, earlier, count), (path, x, y) in zip(arrows, layout.curves, strict=True):
        tail, (right, level), (left, _), tip = points_of(path)
        assert tail[0] == areas[later][0] and areas[later][1] < tail[1] < areas[later][3]
        assert tip[0] == areas[earlier][2] and areas[earlier][1] < tip[1] < areas[earlier][3]
        assert tip[0] < left < x < right < tail[0]
        areas += [around(x, y, count * 6.6, 12), (left, level - 1, right, level + 1)]
    assert [pair for pair in combinations(areas, 2) if overlap(*pair)] == []
    assert all(x0 > 0 and y0 > 0 and x1 < layout.width and y1 < layout.height for x0, y0, x1, y1 in areas)


def test_a_chain_is_drawn_in_one_line():
    layout = lay_out(6, ((2, 0, 5), (4, 2, 2), (5, 4, 2)))
    assert len({y for path, *_ in layout.curves for _, y in points_of(path)}) == 1


def test_arrows_that_need_not_cross_do_not():
    # In the order of their numbers, the boxes of this zigzag would make arrows cross.
    layout = lay_out(6, ((5, 0, 2), (3, 2, 2), (3, 1, 2), (4, 0, 2), (4, 2, 2)))
    heights = sorted([y for _, y in points_of(path)] for path, *_ in layout.curves)
    assert [list(stage) == sorted(stage) for stage in zip(*heights, strict=True)] == [True] * 4


def test_a_cycle_from_a_wrong_spec_is_drawn_with_each_arrow_pointing_its_own_way():
    backwards, forwards, _ = (points_of(path) for path, *_ in lay_out(2, ((1, 0, 2), (0, 1, 2), (1, 1, 2))).curves)
    assert backwards[0][0] == forwards[-1][0] > forwards[0][0] == backwards[-1][0]
