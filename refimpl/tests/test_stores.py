from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eovkit.ledger.errors import InputError
from eovkit.ledger.state import ABSENT, CONFIG_KEY, LIFECYCLE, Entry, Key, Position
from eovkit.ledger.transaction import RangeRead
from eovkit.storage.state import LevelDbStore, MemoryStore
from eovkit.storage.tables import plyvel

namespaces = st.sampled_from(["c", "cc", "c\0", "c/"])
names = st.sampled_from([b"", b"\0", b"a", b"a\0", b"a/", b"b", "é".encode(), b"\xff"])
keys = st.builds(Key, namespaces, st.sampled_from(["", "c"]), names)
blocks = st.lists(st.dictionaries(keys, st.sampled_from([b"", b"x", b"y"]), max_size=8), max_size=4)


@given(blocks, namespaces, names, names, st.booleans())
def test_both_stores_hold_what_was_written(blocks, namespace, start, end, exhausted):
    with TemporaryDirectory() as folder, LevelDbStore(folder) as on_disk:
        for store in (MemoryStore(), on_disk):
            written = {}
            for number, writes in enumerate(blocks):
                updates = {key: Entry(Position(number, 0), value) for key, value in writes.items()}
                store.commit(updates, {"id": Position(number, 0)})
                written |= updates
            live = {key: entry for key, entry in written.items() if entry.value}

            assert dict(store.entries()) == live
            assert all(store.get(key) == live.get(key, ABSENT) for key in written)
            assert store.height == len(blocks)
            assert store.first_use("id") == (Position(0, 0) if blocks else None)

            def inside(name):
                return (start <= name and (not end or name < end)) or (end and not exhausted and name == end)

            wanted = [(k, e) for k, e in sorted(live.items()) if k[:2] == (namespace, "") and inside(k.name)]
            assert list(store.scan(RangeRead(namespace, start, end, exhausted, ()).keys)) == wanted


def test_leveldb_keeps_everything_across_a_restart(tmp_path):
    config = Entry(Position(0, 0), b"config", b"policy")
    with LevelDbStore(tmp_path) as store:
        store.commit({CONFIG_KEY: config}, {"id": Position(0, 0)})
    with LevelDbStore(tmp_path) as store:
        assert (store.height, store.get(CONFIG_KEY), store.first_use("id")) == (1, config, (0, 0))


def test_a_definition_that_was_read_is_read_anew_after_a_commit(tmp_path):
    key = Key(LIFECYCLE, "", b"definition")
    with LevelDbStore(tmp_path) as store:
        for number, value in enumerate([b"first", b"second", b""]):
            store.get(key)
            store.commit({key: Entry(Position(number, 0), value)}, {})
            assert store.get(key).value == value


def test_format_1_is_what_its_documentation_says(tmp_path):
    database = plyvel.DB(str(tmp_path), create_if_missing=True)
    database.put(b"format", b"\x01")
    database.put(b"height", b"\x03")
    database.put(b"iabc", b"\x92\x02\x01")
    database.put(b"s92a26363a0/k", b"\x94\x92\x02\x01\xc4\x01v\xc4\x01p\xc0")
    database.close()
    with LevelDbStore(tmp_path) as store:
        assert dict(store.entries()) == {Key("cc", "", b"k"): Entry(Position(2, 1), b"v", b"p")}
        assert (store.height, store.first_use("abc")) == (3, (2, 1))


def test_someone_elses_database_is_refused_and_left_alone(tmp_path):
    database = plyvel.DB(str(tmp_path), create_if_missing=True)
    database.put(b"theirs", b"1")
    database.close()
    with pytest.raises(InputError, match="not an eovkit state database"):
        LevelDbStore(tmp_path)
    assert list(plyvel.DB(str(tmp_path))) == [(b"theirs", b"1")]
