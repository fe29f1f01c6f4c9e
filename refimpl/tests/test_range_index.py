from hypothesis import given
from hypothesis import strategies as st

from eovkit.ledger.state import Key, KeyRange, Position
from eovkit.validation.indexes import RangeIndex

KEYS = [Key("cc", "", bytes([letter])) for letter in b"abcdefg"]
ranges = st.lists(st.sampled_from(KEYS), min_size=2, max_size=2).map(lambda ends: KeyRange(*sorted(ends)))
scans = st.tuples(ranges, st.builds(Position, st.just(1), st.integers(0, 3)))


@given(st.lists(scans, max_size=10).flatmap(lambda added: st.tuples(st.just(added), st.permutations(added))))
def test_it_finds_exactly_the_covering_ranges_and_ends_empty(orders):
    added, removed = orders
    index, held = RangeIndex(), []
    for change, note, order in ((index.add, held.append, added), (index.remove, held.remove, removed)):
        for scan in order:
            change(*scan)
            note(scan)
            for key in KEYS:
                assert set(index.covering(key)) == {owner for keys, owner in held if keys.start <= key < keys.end}
    assert len(index) == 0
