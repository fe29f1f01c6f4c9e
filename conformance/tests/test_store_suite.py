"""The tests of a user's store pass right ones, and catch wrong ones."""

import pytest

from eovkit.api import InputError, LevelDbStore, MemoryStore, check_store
from eovkit.suite.stores import TESTS, failures_of
from live import commit, running
from own_stores import SLIPS, in_memory


@pytest.mark.parametrize(
    "store",
    [
        pytest.param("own_stores:Right", marks=pytest.mark.live),
        pytest.param(LevelDbStore, marks=pytest.mark.long),
        pytest.param(in_memory, marks=pytest.mark.long),
    ],
)
def test_a_right_store_passes(store):
    report = check_store(store)
    assert (report.failed, report.conforms, len(report.passed)) == ({}, True, len(TESTS))


LATE = list(SLIPS)[9:]


@pytest.mark.parametrize("slip", [pytest.param(one, marks=[pytest.mark.long] * (one in LATE)) for one in SLIPS])
def test_a_wrong_store_gives_a_wrong_answer(slip):
    failure = next(filter(None, (failure for _, failure in failures_of(f"own_stores:{slip}", seed=0))))
    assert failure.startswith("ProgrammingError" if slip == "has_one_thread" else "after ")


@pytest.mark.parametrize(
    ("store", "says"), [(lambda folder: MemoryStore(), "top of a module"), (MemoryStore, "a folder")]
)
def test_what_cannot_be_opened_in_another_process_is_refused(store, says):
    with pytest.raises(InputError, match=says):
        check_store(store)


def test_the_command_fails_what_is_no_store(eovkit):
    run = eovkit("check-store", "pathlib:Path", "--json")
    assert (run.status, run.json["passed"]) == (1, [])
    assert "is no StateStore" in run.json["failed"]["puts and deletes"]


@pytest.mark.live
def test_a_peer_keeps_its_state_in_a_users_store(tmp_path):
    with running(tmp_path, orderers=1, orgs=1, engines=("pipelined",), store="own_stores:Right") as network:
        commit(network.client("peer1.org1"), "kv", "put", "kept", "yes")
        network.kill("peer1.org1")
        network.start("peer1.org1")
        assert network.client("peer1.org1").evaluate("kv", "get", "kept") == b"yes"
    assert [path.parent.name for path in tmp_path.rglob("state.db")] == ["store"]
