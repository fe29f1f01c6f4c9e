"""A reader sees one height, whenever the commits come."""

from contextlib import nullcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eovkit.ledger.state import ABSENT, Entry, Key, KeyRange, Position
from eovkit.node.peer.isolation import IsolatedStore
from eovkit.storage.state import MemoryStore

KEYS = [Key("cc", "", name) for name in (b"a", b"b", b"b\0", b"c", b"d", b"e", b"f")]
blocks = st.dictionaries(st.sampled_from(KEYS), st.sampled_from([b"", b"value"]))


class Busy(MemoryStore):
    """Its scans show what has changed ahead of them, and a commit may come before or after any of its reads."""

    def get(self, key):
        return self.between(lambda: MemoryStore.get(self, key))

    def scan(self, keys):
        while row := self.between(lambda keys=keys: next(MemoryStore.scan(self, keys), None)):
            yield row
            keys = KeyRange(row[0]._replace(name=row[0].name + b"\0"), keys.end)

    def between(self, read):
        self.pause()
        found = read()
        self.pause()
        return found

    def pause(self):
        pass


@given(blocks, st.lists(blocks, max_size=20), st.sampled_from(KEYS), st.sampled_from(KEYS))
def test_a_reader_that_cannot_start_again_sees_the_state_at_which_it_began(first, later, start, end):
    store = IsolatedStore(busy := Busy(), nullcontext, nullcontext, may_restart=False)

    def commit(values):
        version = Position(store.height, 0)
        store.commit({key: Entry(version, value) for key, value in values.items()}, {f"tx{store.height}": version})

    def pause():
        if later:
            busy.pause = lambda: None
            commit(later.pop())
            busy.pause = pause

    def read(state):
        busy.pause = pause
        runs.append((list(state.scan(KeyRange(start, end))), [state.get(key) for key in KEYS]))
        assert (state.height, state.first_use("tx0"), state.first_use("tx1")) == (1, Position(0, 0), None)
        return b""

    commit(first)
    entries, runs = {key: Entry(Position(0, 0), first[key]) for key in KEYS if first.get(key)}, []
    store.read(read)
    within = [(key, entry) for key, entry in entries.items() if start <= key < end]
    assert runs == [(within, [entries.get(key, ABSENT) for key in KEYS])]


@pytest.mark.parametrize(("changed", "runs"), list(zip(KEYS[:5], [1, 2, 2, 2, 1], strict=True)))
def test_any_other_reader_starts_again_if_a_block_changes_its_range(changed, runs):
    store, heights = IsolatedStore(MemoryStore(), nullcontext, nullcontext), []

    def read(state):
        heights.append(state.height)
        if not state.height:
            store.commit({changed: Entry(Position(0, 0), b"value")}, {})
        return b"%d" % len(list(state.scan(KeyRange(KEYS[1], KEYS[4]))))

    assert (store.read(read), heights) == (b"%d" % (runs - 1), [0, 1][:runs])
