"""The store in PostgreSQL, on a real server."""

import shutil
from contextlib import nullcontext
from threading import Event, Thread

import psycopg
import pytest

from eovkit.api import Entry, InputError, Key, Position, audit_ledger, check_store, open_postgres
from eovkit.checking.files import LEDGER
from eovkit.node.peer.isolation import IsolatedStore
from eovkit.storage import postgres as module
from eovkit.storage.state import TableReader
from eovkit.suite import stores
from live import commit, running
from postgres import postgres, postgres_server  # noqa: F401

KEY = Key("cars", "", b"car1")
on_a_server = [pytest.mark.live, pytest.mark.usefixtures("postgres")]


def tables():
    with psycopg.connect(module.server_at(None)) as connection:
        return set(connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"))


def put(store, value):
    store.commit({KEY: Entry(Position(store.height, 0), value)}, {})


@pytest.mark.parametrize(
    ("url", "status", "says"),
    [
        ("", 2, "set EOVKIT_POSTGRES"),
        ("http://me:secret@127.0.0.1", 2, "must have the form"),
        ("postgresql://me:se@secret@127.0.0.1/mine", 2, "must have the form"),
        ("postgresql://me:secret/x@127.0.0.1/mine", 2, "must have the form"),
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(eovkit, monkeypatch, tmp_path, url, status, says):
    monkeypatch.setenv("EOVKIT_POSTGRES", url)
    run = eovkit("net", "up", "--dir", tmp_path / "net", "--store", "Postgres")
    assert (run.status, says in run.err, "secret" in run.err) == (status, True, False)


class TestOnAServer:
    pytestmark = on_a_server

    def test_it_passes_the_tests_of_a_store_and_leaves_no_table(self):
        before, report = tables(), check_store("postgres")
        assert (report.failed, "snapshots stand still" in report.passed, tables()) == ({}, True, before)

    def test_a_snapshot_that_moves_fails_them(self, monkeypatch):
        monkeypatch.setattr(stores, "TESTS", stores.TESTS[:1])
        monkeypatch.setattr(module.PostgresStore, "snapshot", lambda store: nullcontext(TableReader(store._table)))
        assert [*check_store("postgres").failed] == ["snapshots stand still"]

    def test_a_contract_reads_one_height_while_a_block_commits(self, tmp_path):
        begun, resumed, seen = Event(), Event(), []

        def contract(state):
            seen.append(state.get(KEY).value)
            put(peer, b"newer")
            seen.append(state.get(KEY).value)
            return b""

        class Pause:
            def __enter__(self):
                if not begun.is_set():
                    begun.set()
                    assert resumed.wait(60)

            def __exit__(self, *error):
                pass

        with open_postgres(tmp_path) as store:
            put(store, b"old")
            peer = IsolatedStore(store, nullcontext, Pause)
            (committer := Thread(target=put, args=(peer, b"new"))).start()
            assert begun.wait(60)
            during = peer.read(lambda state: state.get(KEY).value)
            resumed.set()
            committer.join()
            peer.read(contract)
            assert (during, seen, store.get(KEY).value) == (b"old", [b"new", b"new"], b"newer")

    def test_a_copy_of_a_folder_leaves_the_originals_table_alone(self, tmp_path):
        with open_postgres(tmp_path / "one") as store:
            put(store, b"kept")
        shutil.copytree(tmp_path / "one", tmp_path / "unopened")
        store.discard(tmp_path / "unopened")
        with open_postgres(shutil.copytree(tmp_path / "one", tmp_path / "copy")) as copy:
            assert copy.height == 0
            put(copy, b"other")
        with open_postgres(tmp_path / "one") as store:
            assert (store.height, store.get(KEY).value) == (1, b"kept")

    def test_a_table_has_one_store_at_a_time(self, tmp_path, monkeypatch):
        monkeypatch.setattr(module, "_SETTINGS", "SET lock_timeout = 1")
        with open_postgres(tmp_path), pytest.raises(InputError, match="another store"):
            open_postgres(tmp_path)

    def test_a_peer_keeps_its_state_there_across_a_crash(self, tmp_path):
        with running(tmp_path, orderers=1, orgs=1, engines=("pipelined",), store="postgres") as network:
            commit(network.client("peer1.org1"), "kv", "put", "kept", "yes")
            network.kill("peer1.org1")
            network.start("peer1.org1")
            assert network.client("peer1.org1").evaluate("kv", "get", "kept") == b"yes"
        (deed,) = tmp_path.rglob("postgres.json")
        with open_postgres(deed.parent) as store:
            assert store.get(Key("kv", "", b"kept")).value == b"yes"
        assert audit_ledger(deed.parents[1]).agrees

    @pytest.mark.long
    def test_the_real_ledgers_audit_as_on_leveldb(self, more_ledgers, tmp_path):
        ledgers = [LEDGER, *sorted({path.parent for path in more_ledgers.rglob("blockfile_000000*")})]
        for number, ledger in enumerate(ledgers):
            due = audit_ledger(ledger)
            with open_postgres(tmp_path / str(number)) as store:
                found = audit_ledger(ledger, store=store)
            assert (found.agrees, found.counts, found.compared_hashes) == (
                due.agrees,
                due.counts,
                due.compared_hashes,
            )
