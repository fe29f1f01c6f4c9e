"""`eovkit bench` with a user's own calls and chaincodes."""

import json
import re
from collections import Counter
from itertools import islice, repeat

import pytest
from typer.testing import CliRunner

from chaincode_servers import chaincode_commands, free_address, script, started  # noqa: F401
from eovkit import api
from eovkit.api import Call, Chain, InputError, Workload, simulate, sweep
from eovkit.bench.eov import bench_eov, require_working
from eovkit.bench.load import Load, Measurement, Receipt, refusals_among
from eovkit.cli.main import app
from eovkit.ledger.errors import ToolError
from eovkit.network.plan import Plan
from eovkit.workloads.templates import template_from, workload_from
from eovkit.workloads.workload import calls_of

SERVERS = {"cars": "127.0.0.1:9999"}
"""No test calls it."""
CARS = ["--chaincode", "cars=127.0.0.1:9999"]


def bench(*options):
    return CliRunner().invoke(app, ["bench", *map(str, options)], catch_exceptions=False)


def written(*arguments):
    return json.dumps({"Args": arguments})


@pytest.mark.parametrize(
    "text",
    [
        '{"Args":["Sell","a=b","{\\"id\\":{key}}"]}',
        '{"function":"Sell","Args":["a=b","{\\"id\\":{key}}"]}',
        ' cars = {"args": ["a=b", "{\\"id\\":{key}}"],\r\n "Function": "Sell"}\n',
    ],
)
def test_a_call_is_read_as_fabrics_peer_command_reads_it(text):
    assert template_from("--invoke", text, SERVERS).filled({"key": 7}) == Call("cars", "Sell", "a=b", '{"id":7}')


def test_each_key_is_set_up_and_placeholders_are_filled_as_documented():
    setup = [
        template_from("--setup", written(*one), SERVERS) for one in (["Open", "{n}"], ["Make", "{key}", "{n}"])
    ]
    measured = [
        template_from("--invoke", written("Swap", "{key}", "{key2}", "{key}", "{n}"), SERVERS),
        template_from("--query", written("Show", "{key}", "{n}"), SERVERS),
    ]
    workload = workload_from(SERVERS, setup, measured, 3, "latest", 2)
    assert [[call.arguments[:-1] for call in step] for step in workload.setup] == [
        [("Open",)],
        [("Make", "0"), ("Make", "1"), ("Make", "2")],
    ]
    calls = list(islice(calls_of(workload, 1), 400))
    assert calls == list(islice(calls_of(workload, 1), 400))
    assert len({call.arguments[-1] for step in (*workload.setup, calls) for call in step}) == 404
    assert {(call.function, call.query) for call in calls} == {("Swap", False), ("Show", True)}
    assert all(one[1] == one[3] != one[2] for call in calls if (one := call.arguments)[0] == "Swap")
    assert [key for key, _ in Counter(call.arguments[1] for call in calls).most_common()] == ["2", "1", "0"]


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (CARS, "say what to call"),
        (["--chaincode", "cars=cars", "--query", written("f")], "--chaincode takes NAME=HOST:PORT"),
        (["--chaincode", "cars=127.0.0.1:0", "--query", written("f")], "needs HOST:PORT"),
        ([*CARS, "--setup", written("f")], "Say what to measure"),
        ([*CARS, "--invoke", "Sell car1"], "--invoke Sell car1: it is not JSON"),
        ([*CARS, "--invoke", '["Sell"]'], "has a list `Args`"),
        ([*CARS, "--invoke", "5"], "has a list `Args`"),
        ([*CARS, "--invoke", '{"Args":["a"],"args":["b"]}'], "has a list `Args`"),
        ([*CARS, "--invoke", '{"Args":["a"],"transient":{}}'], "at most a `function`"),
        ([*CARS, "--invoke", written()], "names no function"),
        ([*CARS, "--invoke", written("f", 5)], "5 is no string"),
        ([*CARS, "--invoke", written("f", "\ud800")], "surrogates not allowed"),
        ([*CARS, "--invoke", written("f", "{keys}")], "no placeholder {keys}, only {key}, {key2}, {n}"),
        ([*CARS, "--setup", written("f", "{key2}"), "--query", written("f")], "--setup has no placeholder {key2}"),
        ([*CARS, "--setup", written("f", "{key}"), "--query", written("f"), "--keys", 100_001], "at most 100,000"),
        ([*CARS, "--invoke", "boats=" + written("f")], "there is no contract boats"),
        ([*CARS, "--invoke", "kv=" + written("f")], "no --invoke or --query calls the chaincode cars"),
        (["--invoke", written("f")], "put NAME= before it"),
        ([*CARS, "--invoke", written("f"), "--keys", 5], "--keys would change nothing"),
        ([*CARS, "--invoke", written("f", "{key}"), "--record-size", 5], "--record-size would change nothing"),
        ([*CARS, "--invoke", written("f"), "--workload", "ycsb-a"], "take no other"),
        ([*CARS, "--invoke", written("f"), "--system", "bigchaindb"], "run on --system eov"),
    ],
)
def test_a_wrong_call_is_named(options, says):
    run = bench(*options)
    assert (run.exit_code, says in run.stderr) == (2, True), run.stderr


def selling(random):
    return repeat(Call("cars", "Sell"))


@pytest.mark.parametrize(
    ("attempt", "says"),
    [
        (lambda: simulate(Workload(SERVERS, selling)), "cars is a chaincode at 127.0.0.1:9999"),
        (lambda: sweep([{"workload": Workload(SERVERS, selling)}]), "run 1 of the sweep: cars is a chaincode"),
        (lambda: Chain({}, contracts=SERVERS), "cars is a chaincode"),
        (lambda: simulate(Workload({"cars": "kv"}, selling, setup=[Call("cars", "f")])), "only `bench` makes"),
        (lambda: Workload(SERVERS, selling, {"cars": {"a": "1"}}), "give it `setup` calls, not a state"),
        (lambda: Workload(SERVERS, selling, setup=[[Call("boats", "f")]]), "a set-up call is of boats"),
        (lambda: Workload(SERVERS, selling, setup=["Sell"]), "and no eovkit.api.Call"),
        (lambda: Workload(SERVERS, selling, setup=iter([])), "`setup` is a list"),
    ],
)
def test_what_a_chaincode_cannot_do_is_refused(attempt, says):
    with pytest.raises(InputError, match=says):
        attempt()


def measurement_of(*groups):
    """Each group is a function, a code and a number of calls."""
    calls = [(function, code) for function, code, count in groups for _ in range(count)]
    receipts = [Receipt.of(code, {}, "no such car" * code.startswith("REFUSED")) for _, code in calls]
    refused = refusals_among([("cars", function) for function, _ in calls], receipts)
    return Measurement(1, 1, 1, sum(code == "VALID" for _, code in calls), {}, 0, {}, 0, refused)


@pytest.mark.parametrize(
    ("groups", "says"),
    [
        ([("Sell", "VALID", 99), ("Sell", "REFUSED_UNAVAILABLE", 1)], "1 of 100 calls of cars Sell"),
        ([("Make", "VALID", 99), ("Sell", "REFUSED_ABORTED", 6), ("Sell", "REFUSED_UNKNOWN", 4)], "6 of 10 calls"),
        ([("Sell", "REFUSED_ABORTED", 2)], "2 of 2 calls of cars Sell got REFUSED_ABORTED: no such car"),
    ],
)
def test_a_failing_chaincode_gives_its_error_and_no_figures(groups, says):
    with pytest.raises(ToolError, match=says):
        require_working(measurement_of(*groups))


def test_some_refusals_are_part_of_a_measurement():
    result = measurement_of(("Sell", "VALID", 1), ("Make", "REFUSED_ABORTED", 2), ("Sell", "REFUSED_ABORTED", 50))
    require_working(result)
    assert [(one.function, one.count, one.calls) for one in result.refused] == [("Sell", 50, 51), ("Make", 2, 2)]


@pytest.mark.live
def test_set_up_calls_that_conflict_each_commit_once(tmp_path):
    """They empty the bank, so every measured payment is refused, while the queries are answered."""
    payment = "smallbank=" + written("send_payment", "bank", "a{key}", "1")
    run = bench(
        *("--orderers", 1, "--keys", 6, "--seconds", 1, "--rate", 30, "--json", "--dir", tmp_path),
        *("--setup", "smallbank=" + written("create_account", "bank", "6", "0")),
        *("--setup", "smallbank=" + written("create_account", "a{key}", "0", "0")),
        *("--setup", payment, "--invoke", payment, "--query", "smallbank=" + written("balance", "a{key}")),
    )
    assert (run.exit_code, [*json.loads(run.stdout)]) == (3, ["error"])
    assert re.search(r"(\d+) of \1 calls of smallbank send_payment got REFUSED_ABORTED: .*bank", run.stderr)
    for account, writes in {"bank": 7, "a0": 2, "a5": 2}.items():
        history = CliRunner().invoke(app, ["history", "--json", str(tmp_path / "Org1"), "smallbank", account])
        assert len(json.loads(history.stdout)["writes"]) == writes


def test_a_chaincode_must_stand_for_one_of_a_workloads_contracts(tmp_path, monkeypatch):
    """Or else a slip in its name would have the workload's Python contract measured in its place."""
    (tmp_path / "fleet.py").write_text("from eovkit.api import Workload\nsales = Workload({'car': 'kv'}, iter)")
    monkeypatch.syspath_prepend(tmp_path)
    run = bench(*CARS, "--workload", "fleet:sales")
    assert (run.exit_code, "names cars, and the workload has car" in run.stderr) == (2, True)


@pytest.mark.live
def test_a_go_chaincode_is_set_up_and_measured_on_sparse_peers(chaincode_commands, tmp_path):  # noqa: F811
    with started(chaincode_commands["go"], address := free_address()):
        run = bench(
            *("--chaincode", f"cars={address}", "--engine", "sparse", "--orderers", 1, "--dir", tmp_path),
            *("--keys", 3, "--seconds", 2, "--rate", 30, "--json", "--test-network", "--client-org", "Org2"),
            *("--setup", written(script("put car{key} new"))),
            *("--invoke", written(script("get car{key}", "put car{key} owner{n}"))),
            *("--query", written(script("get car{key}"))),
        )
    codes = json.loads(run.stdout)["codes"]
    assert (run.exit_code, {"VALID", "ANSWERED"} <= codes.keys()) == (0, True)
    report = api.audit_ledger(tmp_path / "Org2")
    assert report.counts["VALID"] >= codes["VALID"]
    history = CliRunner().invoke(app, ["history", str(tmp_path / "Org2"), "cars", "car2"]).stdout
    assert ("new" in history, set(re.findall(r"by (\w+):", history))) == (True, {"Org2MSP"})


@pytest.mark.live
def test_a_chaincode_that_dies_during_a_measurement_fails_it(chaincode_commands):  # noqa: F811
    def calls(random):
        yield from repeat(Call("cars", script("put a 1")), 3)
        yield from repeat(Call("cars", script("crash")))

    with (
        started(chaincode_commands["go"], address := free_address()),
        pytest.raises(ToolError, match=f"REFUSED_UNAVAILABLE: .*the chaincode cars at {address}"),
    ):
        api.bench(Workload({"cars": address}, calls), orderers=1, orgs=1, seconds=1, clients=1)


@pytest.mark.live
def test_one_call_that_hangs_is_not_taken_for_a_refusal(chaincode_commands):  # noqa: F811
    def calls(random):
        yield Call("cars", script("hang"))
        yield from repeat(Call("cars", script("put a 1")))

    plan = Plan(orderers=1, orgs=1, tuning={"contract_seconds": 1})
    with (
        started(chaincode_commands["go"], address := free_address()),
        pytest.raises(ToolError, match=r"1 of 1 calls of cars .*hang.* got REFUSED_DEADLINE_EXCEEDED"),
    ):
        bench_eov(plan, Workload({"cars": address}, calls), Load(0.5, None, clients=2))
