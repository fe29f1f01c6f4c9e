import json
import lzma
import os
import random
import signal
import subprocess
import sys
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event, Thread
from uuid import uuid4

import pytest
import urllib3

from couch import couchdb, running_couchdb  # noqa: F401
from couch_relay import Relay, held
from eovkit.checking.files import LEDGER
from eovkit.forensics.audit import audit_ledger
from eovkit.ledger.errors import InputError, ToolError
from eovkit.ledger.state import ABSENT, CONFIG_KEY, Entry, Key, Position
from eovkit.ledger.transaction import RangeRead
from eovkit.storage.couchdb import CouchDbStore
from eovkit.storage.state import MemoryStore

pytestmark = pytest.mark.live

KEYS = [Key("cc", "", b"k%02d" % index) for index in range(20)]
ALL = RangeRead("cc", b"", b"", True, ()).keys


def block(number, keys=KEYS):
    return {key: Entry(Position(number, 0), b"v%d" % number) for key in keys}


class Site:
    """A database name and a folder, both new."""

    def __init__(self, server, folder):
        self.server, self.folder, self.database = server, folder, f"test-{uuid4().hex}"

    def open(self, **changes):
        settings = self.server._asdict() | {"database": self.database, "folder": self.folder}
        return CouchDbStore(**settings | changes)

    def ask(self, method, path="", body=None):
        headers = urllib3.make_headers(basic_auth=f"{self.server.user}:{self.server.password}")
        url = f"{self.server.url}/{self.database}{path}"
        return urllib3.request(method, url, json=body, headers=headers, timeout=60).json()

    def put(self, name, content):
        revision = self.ask("POST", "/_all_docs", {"keys": [name]})["rows"][0].get("value", {}).get("rev")
        body = {"_id": name, "data": b64encode(content).decode()} | ({"_rev": revision} if revision else {})
        assert self.ask("POST", body=body)["ok"]


@pytest.fixture
def site(couchdb, tmp_path):  # noqa: F811
    return Site(couchdb, tmp_path / "peer")


@pytest.fixture
def relay(site):
    with Relay(site.server.url) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("bulk_size", "cache_bytes"), [(1, 2**20), (3, 0), (3, 3000), (1000, 2**20)])
def test_the_couchdb_store_behaves_as_the_memory_store_does(site, bulk_size, cache_bytes):
    chance = random.Random(bulk_size + cache_bytes)
    namespaces = ["c", "c\0", "_c/"]
    names = [b"", b"\0", b"\0a\0b\0", b"_design/a", b"A", b"a", b"a\0", b'a"?&', "é".encode(), b"\xff"]
    keys = [Key(space, part, name) for space in namespaces for part in ("", "c") for name in names]
    tx_ids = ["", "a", "%61", "_a", "a/b?c", "\0", "é\uffff"]
    memory, store = MemoryStore(), site.open(bulk_size=bulk_size, cache_bytes=cache_bytes)
    for number in range(16):
        store.prefetch(chance.sample(keys, 5), chance.sample(tx_ids, 2))
        updates = {
            key: Entry(
                Position(number, slot),
                chance.choice([b"", b"x", b"\xff"]),
                chance.choice([b"", b"policy"]),
                chance.choice([None, number + 2, 2**64 - 1]) if key.collection else None,
            )
            for slot, key in enumerate(chance.sample(keys, chance.choice([0, 15, 25])))
        }
        ids = {chance.choice(tx_ids): Position(number, 0)}
        memory.commit(updates, ids)
        store.commit(updates, ids)
        if number % 5 == 4:
            store.close()
            store = site.open(bulk_size=bulk_size, cache_bytes=cache_bytes)

        sample = chance.sample(keys, 10)
        start, end = chance.choices(names, k=2)
        span = RangeRead(chance.choice(namespaces), start, end, chance.random() < 0.5, ()).keys
        assert store.height == memory.height
        assert list(map(store.get, sample)) == list(map(memory.get, sample))
        assert list(map(store.first_use, tx_ids)) == list(map(memory.first_use, tx_ids))
        assert list(store.scan(span)) == list(memory.scan(span))
    assert dict(store.entries()) == dict(memory.entries()) != {}
    store.close()


@pytest.mark.parametrize("engine", ["serial", "pipelined"])
def test_the_real_ledger_gets_fabrics_codes_and_commit_hashes(site, engine):
    expected, memory = (
        json.loads(lzma.decompress(LEDGER.with_name("expected.json.xz").read_bytes())),
        MemoryStore(),
    )
    audit_ledger(LEDGER, store=memory)
    with site.open() as store:
        report = audit_ledger(LEDGER, store=store, engine=engine)
    assert report.agrees
    assert (report.counts, report.compared_hashes) == (expected["counts"], expected["height"] - 1)
    with site.open() as store:
        assert (store.height, dict(store.entries())) == (expected["height"], dict(memory.entries()))


def test_values_and_keys_beyond_couchdbs_limits_are_kept(site):
    large = {Key("cc", "", b"k" * 100_000): Entry(Position(0, 0), random.Random(0).randbytes(9_000_000))}
    with site.open(cache_bytes=0, bulk_size=1) as store:
        store.commit(large, {"x" * 100_000: Position(0, 0)})
        assert {key: store.get(key) for key in large} == dict(store.scan(ALL)) == large
        assert store.first_use("x" * 100_000) == (0, 0)
        store.commit(block(1, large), {})
        assert dict(store.scan(ALL)) == block(1, large)


@pytest.mark.parametrize(("bulk_size", "requests"), [(1, 21), (7, 3), (1000, 1)])
def test_bulk_size_sets_the_number_of_requests(site, relay, bulk_size, requests):
    with site.open(url=relay.url, bulk_size=bulk_size) as store:
        relay.paths.clear()
        store.prefetch(KEYS, ["id"])
        assert ([store.get(key) for key in KEYS], store.first_use("id")) == ([ABSENT] * 20, None)
        store.commit(block(0), {"id": Position(0, 0)})
        assert {key: store.get(key) for key in KEYS} == block(0)
    # The head is one more write.
    assert (relay.count("_all_docs"), relay.count("_bulk_docs")) == (requests, requests + 1)


def test_the_cache_is_bounded_and_keeps_what_was_used_last(site, relay):
    with site.open(url=relay.url, cache_bytes=25_000) as store:
        store.commit({key: Entry(Position(0, 0), bytes(10_000)) for key in KEYS[:3]}, {})
        relay.paths.clear()
        counts = [store.get(KEYS[index]) and len(relay.paths) for index in (2, 1, 0, 1, 2)]
    assert counts == [0, 0, 1, 1, 2]


@pytest.mark.parametrize("cache_bytes", [0, 2**20])
def test_readers_see_a_whole_block_while_it_is_half_written(site, relay, cache_bytes):
    with site.open(url=relay.url, bulk_size=4, cache_bytes=cache_bytes) as store:
        store.commit(block(0, KEYS[:15]), {})
        updates = block(1) | {KEYS[9]: Entry(Position(1, 0), b"")}
        with held(relay, "_bulk_docs", lambda: store.commit(updates, {"id": Position(1, 0)})):
            assert dict(store.scan(ALL)) == block(1, KEYS[:9] + KEYS[10:])
            assert (store.get(KEYS[9]), store.get(KEYS[19]).value) == (ABSENT, b"v1")
            assert store.first_use("id") == (1, 0)


def test_a_prefetch_that_commits_overtake_leaves_nothing_stale(site, relay):
    with site.open(url=relay.url) as store:
        with held(relay, "_all_docs", lambda: store.prefetch(KEYS, ["id"])):
            store.commit(block(0), {"id": Position(0, 0)})
            store.commit(block(1, KEYS[:5]), {})
        assert {key: store.get(key) for key in KEYS} == block(0) | block(1, KEYS[:5])
        assert store.first_use("id") == (0, 0)
        store.commit(block(2), {})


def test_readers_on_several_threads_never_go_back_in_time(site):
    done = Event()

    def read(key):
        while not done.is_set():
            height = store.height
            store.prefetch(KEYS[::3], [])
            assert store.get(key).version.block >= height - 1

    with site.open(bulk_size=8, cache_bytes=2000) as store, ThreadPoolExecutor(3) as pool:
        store.commit(block(0), {})
        readers = [pool.submit(read, key) for key in KEYS[:3]]
        try:
            for number in range(1, 12):
                store.commit(block(number), {})
        finally:
            done.set()
        for reader in readers:
            reader.result()


COMMITTER = """
import sys
from eovkit.ledger.state import Entry, Key, Position
from eovkit.storage.couchdb import CouchDbStore
url, database, folder, user, password = sys.argv[1:]
updates = {Key("cc", "", b"k%02d" % index): Entry(Position(1, 0), b"v1" * (index % 2)) for index in range(20)}
store = CouchDbStore(url, database, folder, user=user, password=password, bulk_size=8)
store.commit(updates, {"id": Position(1, 0)})
"""


@pytest.mark.parametrize("writes", [0, 1, 2, 3, 4])
def test_a_kill_between_bulk_writes_leaves_a_whole_block_or_none(site, relay, writes):
    with site.open() as store:
        store.commit(block(0), {})

    def kill(path):
        # Two reads open the store, and the third is the commit's first.
        if relay.count("_bulk_docs") == writes and relay.count("_all_docs") >= 3:
            process.kill()
            process.wait()

    relay.on_answer = kill
    arguments = [relay.url, site.database, site.folder, site.server.user, site.server.password]
    process = subprocess.Popen([sys.executable, "-c", COMMITTER, *arguments])
    assert process.wait() == -signal.SIGKILL

    with site.open() as store:
        found = (store.height, dict(store.entries()), store.first_use("id"))
        assert found == ((2, block(1, KEYS[1::2]), (1, 0)) if writes else (1, block(0), None))
        store.commit(block(store.height), {})


def test_a_refused_document_stops_the_store_until_it_is_opened_again(site):
    with site.open() as store:
        store.commit(block(0), {})
        site.put("s92a26363a0/6b3035", b"meddled")
        with pytest.raises(ToolError, match="refused s92a26363a0/6b3035: conflict"):
            store.commit(block(1), {})
        for use in (lambda: store.get(KEYS[0]), lambda: list(store.scan(ALL)), lambda: store.commit({}, {})):
            with pytest.raises(ToolError, match="must be opened again, as block 1 failed"):
                use()
    with site.open() as store:
        assert (store.height, dict(store.entries())) == (2, block(1))


def every_use(store):
    return [
        lambda: store.get(KEYS[0]),
        lambda: store.first_use("id"),
        lambda: list(store.scan(ALL)),
        lambda: list(store.entries()),
        lambda: store.prefetch(KEYS, []),
        lambda: store.commit(block(0), {}),
    ]


@pytest.mark.usefixtures("couchdb")
def test_a_server_that_goes_away_is_an_error_and_no_absent_key(tmp_path):
    with running_couchdb(Path(os.environ["EOVKIT_TEST_COUCHDB"]).resolve(), tmp_path) as server:
        site = Site(server, tmp_path / "peer")
        store = site.open()
    with store:
        for use in every_use(store):
            with pytest.raises(ToolError, match=f"CouchDB at {server.url}, .*no answer") as caught:
                use()
            assert server.password not in str(caught.value)
    with pytest.raises(ToolError, match="no answer"):
        site.open()


def test_a_database_that_goes_away_is_an_error(site):
    with site.open() as store:
        site.ask("DELETE")
        for use in every_use(store):
            with pytest.raises(ToolError, match=r"404.*does not exist"):
                use()


@pytest.mark.parametrize(
    ("status", "answer", "cause"),
    [
        (500, b'{"error":"nodedown"}', "status 500.*nodedown"),
        (202, b'{"rows":[]}', "status 202"),
        (302, b"", "status 302"),
        (200, b"<html>", "cannot be read"),
        (200, b'{"rows":[', "cannot be read"),
        (200, b'{"rows":[]}', "other documents"),
        (200, b'{"rows":[],"error":"timeout"}', "broke off.*timeout"),
        (200, b'{"rows":[{"key":"iid","error":"timeout"}]}', "could not read iid: timeout"),
        (200, b'{"rows":[{"key":"iid","value":{"rev":"1-a"},"doc":null}]}', "sent no document"),
        (200, b'{"rows":[{"key":"iid","doc":{"_rev":"1-a"}}]}', "damaged document"),
    ],
)
def test_a_bad_answer_is_an_error(site, relay, status, answer, cause):
    with site.open(url=relay.url) as store:
        relay.on_answer = lambda path: (status, answer)
        with pytest.raises(ToolError, match=cause):
            store.first_use("id")


def test_a_server_that_never_answers_is_an_error(site, relay):
    released = Event()
    relay.on_answer = lambda path: released.wait() and None
    try:
        with pytest.raises(ToolError, match="timed out"):
            site.open(url=relay.url, timeout=0.2)
    finally:
        released.set()


def test_a_wrong_password_is_reported_and_not_repeated(site):
    with pytest.raises(ToolError, match=r"401.*password is incorrect") as caught:
        site.open(password="hünter2")
    assert "hünter2" not in str(caught.value)


def test_proxy_variables_are_ignored(site, relay, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, relay.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    site.open().close()
    assert relay.paths == []


def test_a_database_name_is_one_part_of_the_url(site):
    with site.open(database=f"{site.database}/a+b$(c)") as store:
        store.commit(block(0), {})
    assert site.ask("GET")["error"] == "not_found"
    assert site.ask("GET", "%2Fa%2Bb%24%28c%29")["doc_count"] == 21


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"url": "http://admin:secret@couch.invalid"}, "must not hold a user or password"),
        ({"url": "couch.invalid:5984"}, "must have the form"),
        ({"url": "http://couch.invalid:secret"}, "must have the form"),
        ({"url": "http://couch.invalid/?secret"}, "must have the form"),
        ({"database": "_users"}, "cannot name"),
        ({"database": "a/../b?c"}, "cannot name"),
        ({"database": ""}, "cannot name"),
        ({"bulk_size": 0}, "at least 1"),
    ],
)
def test_unusable_settings_are_refused_before_any_request(tmp_path, monkeypatch, changes, cause):
    monkeypatch.delattr(urllib3, "PoolManager")
    settings = {"url": "http://couch.invalid", "database": "a", "user": "admin", "password": "secret"}
    with pytest.raises(InputError, match=cause) as caught:
        CouchDbStore(folder=tmp_path, **settings | changes)
    assert "secret" not in str(caught.value)


def test_format_1_is_what_its_documentation_says(site):
    site.ask("PUT")
    site.put("head", b"\x93\x01\xa2me\x03")
    site.put("ia%2Fb", b"\x92\x02\x01")
    site.put("s92a26363a0/6b", b"\x94\x92\x02\x01\xc4\x01v\xc4\x01p\xc0")
    site.folder.mkdir()
    (site.folder / "couchdb.redo").write_bytes(b"\x94\x01\xa2me\x04\x81\xa2ic\xc4\x03\x92\x03\x00")
    with site.open() as store:
        assert dict(store.entries()) == {Key("cc", "", b"k"): Entry(Position(2, 1), b"v", b"p")}
        assert (store.height, store.first_use("a/b"), store.first_use("c")) == (4, (2, 1), (3, 0))


@pytest.mark.parametrize(("name", "content"), [("theirs", b"1"), ("head", b"\x93\x02\xa2me\x03"), ("head", b"")])
def test_a_database_of_another_format_is_refused_and_left_alone(site, name, content):
    site.ask("PUT")
    site.put(name, content)
    before = site.ask("GET", "/_all_docs")
    with pytest.raises(InputError, match="not an eovkit state database of format 1"):
        site.open()
    assert site.ask("GET", "/_all_docs") == before


def test_a_database_and_its_folder_go_together(site, tmp_path):
    redo_file = site.folder / "couchdb.redo"
    with site.open() as store:
        store.commit({CONFIG_KEY: Entry(Position(0, 0), b"config")}, {})
        backup = redo_file.read_bytes()
        store.commit({}, {})
        with pytest.raises(InputError, match="in use by another peer"):
            site.open()
    with pytest.raises(InputError, match="belongs to another peer's folder"):
        site.open(folder=tmp_path / "other")
    with pytest.raises(InputError, match="missing or empty, but should hold 2 blocks"):
        site.open(database=f"{site.database}-typo")
    with site.open() as store:
        assert store.get(CONFIG_KEY).value == b"config"

    for content, cause in [(backup, r"holds 2 blocks, but .* says 1"), (backup[:-1], "not an eovkit redo file")]:
        redo_file.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            site.open()
