"""`eovkit bench`: the ways of waiting, the counting, and a run on a live network."""

import json
import math
import subprocess
import sys
from itertools import cycle, repeat
from threading import Event, Timer

import pytest
from typer.testing import CliRunner

from eovkit.api import audit_ledger
from eovkit.bench.eov import Commits, bench_eov
from eovkit.bench.load import Load, Receipt, Sample, distribution, measure, summarize
from eovkit.cli.main import app
from eovkit.ledger.errors import ToolError
from eovkit.network.plan import Plan
from eovkit.studies.hybrids import successes_in
from eovkit.workloads.calls import Call
from eovkit.workloads.workload import Workload

PEERS = {"b1": "B", "a1": "A", "a2": "A", "b2": "B"}


def bench(*options):
    command = [sys.executable, "-m", "eovkit.cli", "bench", *map(str, options)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240)


@pytest.mark.parametrize(
    ("wait", "commits"), [("none", 0), ("network-any", 1), ("org-any", 2), ("org-all", 3), ("network-all", 4)]
)
def test_a_client_goes_on_after_so_many_commits(wait, commits):
    hub = Commits(PEERS)
    watch = hub.watch("id", wait, "A")
    released = [watch.enough.is_set()]
    for peer in PEERS:
        hub.hear(peer, "another", "VALID")
        hub.hear(peer, "id", "MVCC_READ_CONFLICT")
        released.append(watch.enough.is_set())
    assert released == [heard >= commits for heard in range(5)]
    assert watch.code.result(0) == "MVCC_READ_CONFLICT"


def test_a_refusal_is_no_throughput_and_a_conflict_no_goodput():
    codes = {
        "VALID": {"commit": 0.5},
        "ANSWERED": {"query": 0.25},
        "MVCC_READ_CONFLICT": {"commit": 1},
        "REFUSED_X": {},
    }
    samples = [Sample(0, 2, Receipt.of(code, phases)) for code, phases in codes.items()]
    result = summarize(samples, seconds=2, arrivals=5, shed=1, unanswered=0)
    assert (result.offered, result.throughput, result.goodput) == (2.5, 1.5, 1)
    assert result.codes == dict.fromkeys(codes, 1)
    assert {phase: one["mean"] for phase, one in result.latency.items()} == {
        "commit": 750,
        "query": 250,
        "total": 2000,
    }


def test_peers_that_give_different_codes_are_noticed():
    hub = Commits(PEERS)
    hub.watch("id", "none", "A")
    hub.hear("a1", "id", "VALID")
    hub.hear("b1", "id", "VALID")
    assert not hub.fork
    hub.hear("b2", "id", "MVCC_READ_CONFLICT")
    assert hub.fork == "transaction id is MVCC_READ_CONFLICT on b2, and VALID on another peer"


def test_a_run_whose_writes_all_time_out_fails_although_its_queries_are_answered(monkeypatch):
    class Halted:
        def perform(self, call):
            if call.query:
                return Receipt.of("ANSWERED", {"query": 0})
            Event().wait(0.6)
            return Receipt.of("NO_STATUS", {})

    calls = cycle([Call("c", "f", query=True), Call("c", "f")])
    monkeypatch.setattr("eovkit.bench.load.WARM_UP", 0)
    monkeypatch.setattr("eovkit.cli.experiments.of_eov", lambda *_: lambda load: measure(Halted(), calls, load))
    run = CliRunner().invoke(app, ["bench", "--seconds", "0.5", "--json"])
    result = json.loads(run.stdout)
    assert (run.exit_code, [*result["codes"]], result["unanswered"] > 0) == (3, ["ANSWERED"], True)


def test_a_run_in_which_nothing_succeeds_gives_a_study_no_figure():
    result = summarize([Sample(0, 1, Receipt.of("REFUSED_X", {}))], seconds=1, arrivals=1, shed=0, unanswered=0)
    assert all(map(math.isnan, successes_in(result).values()))


@pytest.mark.live
def test_a_measurement_fails_if_a_node_stops_during_it(monkeypatch):
    def measure_without_a_committer(system, calls, load):
        system.network.processes["peer2.org1"].kill()
        return measure(system, calls, load)

    monkeypatch.setattr("eovkit.bench.eov.measure", measure_without_a_committer)
    with pytest.raises(ToolError, match=r"peer2\.org1 has stopped"):
        bench_eov(Plan(orderers=1, orgs=1, committers=1), Workload.named("write-1", keys=10), Load(0.2, 20))


def test_percentiles_are_by_nearest_rank():
    assert distribution([*range(200, 0, -1)]) == {"mean": 100.5, "p50": 100, "p90": 180, "p99": 198}
    assert distribution([7]) == {"mean": 7, "p50": 7, "p90": 7, "p99": 7}


def test_arrivals_go_on_while_the_system_hangs():
    class Hanging:
        def perform(self, call):
            released.wait()
            return Receipt.of("VALID", {"commit": 1})

    released = Event()
    Timer(3, released.set).start()
    result = measure(Hanging(), repeat(Call("c", "f")), Load(seconds=1, rate=200, clients=3))
    assert result.throughput == 0
    assert result.shed == result.offered > 0


def test_what_a_slow_generator_never_gets_to_is_offered_and_shed():
    class Quick:
        def perform(self, call):
            return Receipt.of("VALID", {"commit": 1})

    def slow_calls():
        while not Event().wait(0.01):
            yield Call("c", "f")

    result = measure(Quick(), slow_calls(), Load(seconds=0.5, rate=4000))
    assert result.shed / 0.5 == result.offered == pytest.approx(4000, rel=0.1)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--workload", "tpc"], "no workload tpc"),
        (["--crossing", "0.5"], "at least 2 contracts"),
        (["--seconds", "nan"], "--seconds"),
        (["--orgs", "0"], "--orgs"),
        (["--dir", __file__], "is not empty"),
        (["--record-size", "5"], "no --record-size"),
        (["--skew", "1", "--distribution", "uniform"], "no --skew"),
        (["--policy", "kv=OR('Org1.peer')"], "the workload calls contract1"),
        (["--client-org", "Org3"], "there are Org1, Org2"),
        (["--shards", "2"], "eov has no --shards"),
        (["--nodes", "4", "--orgs", "2"], "they differ"),
        (["--system", "BigchainDB", "--engine", "sparse"], "bigchaindb has no --engine"),
        (["--system", "bigchaindb", "--shards", "2"], "only blockchaindb"),
        (["--system", "bigchaindb", "--nodes", "17"], "for --nodes"),
        (["--system", "bigchaindb", "--wait", "network-all"], "its own node"),
        (["--system", "blockchaindb", "--shards", "5"], "more --shards than --nodes"),
        (["--system", "veritas-kafka", "--workload", "ycsb-a", "--keys", "1000000"], "fewer --keys"),
    ],
)
def test_bad_options_are_named(options, says):
    run = bench(*options)
    assert (run.returncode, says in run.stderr, "Traceback" in run.stderr) == (2, True, False)


@pytest.mark.parametrize(
    ("system", "engine"),
    [("veritas-kafka", "Kafka"), ("veritas-tendermint", "CometBFT"), ("blockchaindb", "geth")],
)
def test_a_missing_engine_is_named(system, engine, tmp_path, monkeypatch):
    monkeypatch.setenv("EOVKIT_ENGINES", str(tmp_path))
    run = bench("--system", system)
    assert (run.returncode, f"{engine} is not in" in run.stderr, "make engines" in run.stderr) == (3, True, True)


@pytest.mark.live
@pytest.mark.long
@pytest.mark.parametrize(
    "options",
    [
        "eov",
        "veritas-kafka",
        "veritas-kafka --storage sql --wait none",
        "veritas-tendermint",
        "bigchaindb",
        "bigchaindb-pv",
        "blockchaindb",
        "blockchaindb --shards 2",
    ],
)
def test_each_system_runs_ycsb_on_four_nodes(options, engines):
    load = "--workload ycsb-a --distribution uniform --keys 500 --nodes 4 --seconds 8 --rate 20 --json"
    run = bench(*load.split(), "--system", *options.split())
    assert run.returncode == 0, run.stderr
    codes = json.loads(run.stdout)["codes"]
    assert {"VALID", "ANSWERED"} <= codes.keys()
    assert codes.keys() <= {"VALID", "ANSWERED", "MVCC_CONFLICT", "DOUBLE_SPEND", "REFUSED_DOUBLE_SPEND"}


@pytest.mark.live
@pytest.mark.parametrize(
    "options",
    [
        "--orgs 1 --engine sparse --contracts 2 --crossing 0.5 --wait org-all --policy contract1=OR('Org1.peer')",
        "--orgs 1 --orderers 2 --workload read-write-3 --wait none --submit-to follower",
    ],
)
def test_what_bench_counts_is_in_the_ledger(tmp_path, options):
    run = bench("--json", "--seconds", 4, "--rate", 30, "--keys", 12, "--dir", tmp_path / "net", *options.split())
    result = json.loads(run.stdout)
    judged = {code: result["codes"][code] for code in ("VALID", "MVCC_READ_CONFLICT")}
    assert (result["throughput"], result["goodput"]) == (sum(judged.values()) / 4, judged["VALID"] / 4)
    peers = tmp_path / "net" / "Org1"
    report = audit_ledger(peers if "sparse" in options else peers / "peer1.org1" / "data")
    assert report.agrees
    assert all(report.counts[code] >= count for code, count in judged.items())
