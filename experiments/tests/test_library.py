"""What `eovkit.api` builds, judges, simulates and measures, on a user's own code."""

import json
from itertools import count, repeat
from types import ModuleType

import pytest
from distributed import LocalCluster

import own_variants
from eovkit.api import (
    Call,
    Chain,
    Code,
    Costs,
    InputError,
    Node,
    Position,
    Variant,
    Workload,
    bench,
    simulate,
    sweep,
)

ENGINES = ["serial", "pipelined", "sparse"]
SHORT = {"transactions": 300, "block_size": 10, "rate": 200}


def kv(*calls):
    return Workload({"kv": "kv"}, lambda random: (Call("kv", *random.choice(calls)) for _ in count()))


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_gives_fabrics_codes(engine):
    chain = Chain({"cars": {"a": "1"}, "boats": {}}, engine=engine, policy="AND('Org1.peer', 'Org2.peer')")
    made = chain.transaction
    first = [
        made("cars", reads=["a"], writes={"a": "2", "b": "2"}, tx_id="x"),
        made("cars", reads=["a"], writes={"a": "3"}),
        made("cars", ranges=[("b", "c")]),
    ]
    second = [
        made("boats", writes={"a": "4"}, endorsers=["Org1"]),
        made("boats", tx_id="x"),
        made("cars", writes={"b": None}),
    ]
    outcomes = chain.commit(first, second)
    assert [outcome.code.name for outcome in outcomes] == [
        *("VALID", "MVCC_READ_CONFLICT", "PHANTOM_READ_CONFLICT"),
        *("ENDORSEMENT_POLICY_FAILURE", "DUPLICATE_TXID", "VALID"),
    ]
    assert outcomes[1].cause.winner == Position(1, 0)
    assert (chain.state("cars"), chain.state("cars", height=2)) == ({"a": b"2"}, {"a": b"2", "b": b"2"})


@pytest.mark.parametrize("engine", ENGINES)
def test_a_chain_runs_a_variants_rules_and_cutter(engine):
    chain = Chain(contracts={"kv": "kv"}, variant=own_variants.increments, engine=engine)
    calls = [("z", "+2"), ("dropped", "1"), ("z", "+3"), ("a", "1")]
    outcomes = chain.commit([chain.endorse(Call("kv", "put", *call)) for call in calls])
    assert [outcome.position for outcome in outcomes] == [(1, 1), None, (1, 2), (1, 0)]
    assert [outcome.code for outcome in outcomes] == [Code.VALID, None, Code.VALID, Code.VALID]
    assert chain.state("kv") == {"a": b"1", "z": b"5"}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_simulation_runs_a_variants_rules_and_cutter(engine):
    hot = kv(("add", "a", 1))
    assert simulate(hot, engine=engine, **SHORT)["share_valid"] <= 0.1
    assert simulate(hot, engine=engine, variant=own_variants.no_read_checks, **SHORT)["share_valid"] == 1
    half = simulate(
        kv(("put", "a", 1), ("put", "dropped", 1)), engine=engine, variant=own_variants.increments, **SHORT
    )
    assert half["share_valid"] + half["share_dropped"] == 1
    assert (half["share_dropped"], half["goodput"]) == (pytest.approx(0.5, abs=0.1), pytest.approx(100, rel=0.25))


def test_a_users_costs_bound_the_throughput():
    options = {"variant": own_variants.increments, "transactions": 400, "block_size": 10}
    record = simulate(kv(("put", "a", 1)), costs=Costs(arrange=0.01), **options)
    assert (record["throughput"], record["costs"]) == (pytest.approx(100, rel=0.05), "Costs(arrange=0.01)")


def test_a_contract_from_a_notebook_can_scan_and_delete():
    exec(
        "def pop(stub):\n    stub.delete(next(iter(stub.range('', '')))[0])", vars(module := ModuleType("queue_"))
    )
    workload = Workload(
        {"queue": module},
        lambda random: repeat(Call("queue", "pop")),
        {"queue": dict.fromkeys(map(str, range(90)), "v")},
    )
    assert simulate(workload, **SHORT | {"transactions": 60, "rate": 2})["share_valid"] > 0.6
    with pytest.raises(InputError, match="A live node is another process"):
        bench(workload)


def test_records_are_flat_and_have_the_same_keys():
    records = sweep([SHORT | {"nodes": [Node(2)]}, SHORT | {"workload": "ycsb-b", "engine": "pipelined"}])
    assert list(records[0]) == list(records[1])
    assert {type(value) for record in records for value in record.values()} <= {str, int, float, bool}
    assert json.loads(json.dumps(records, allow_nan=False)) == records


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"blocksize": 10}, "no parameter `blocksize`"),
        ({"block_size": 0.5}, "`block_size` must be a whole number"),
        ({"rate": float("nan")}, "`rate` must be a number"),
        ({"engine": "fast"}, "no engine 'fast'"),
        ({"variant": own_variants.own_serial, "engine": "pipelined"}, "none of its nodes runs"),
        ({"variant": own_variants.own_judge, "engine": "sparse"}, "neither `vote_on`"),
        ({"workload": Workload({"kv": "kv"}, lambda random: [Call("kv", "put", "a", 1)])}, "ends after 1 calls"),
        ({"workload": kv(("putt", "a"))} | SHORT, "no call came through"),
    ],
)
def test_a_run_that_would_mislead_is_refused(options, says):
    with pytest.raises(InputError, match=says):
        simulate(**options)


def test_a_sweep_names_its_bad_run_before_it_starts_any():
    with pytest.raises(InputError, match="run 2 of the sweep"):
        sweep([{"workload": kv(("putt",))}, {"rate": -1}])


@pytest.mark.parametrize(
    "where", [pytest.param("dask", marks=pytest.mark.live), pytest.param("cores", marks=pytest.mark.long)]
)
def test_a_sweep_gives_the_same_records_wherever_it_runs(where):
    variants = [Variant(), own_variants.no_read_checks] * 2
    runs = [SHORT | {"workload": kv(("add", "a", 1)), "variant": one, "seed": n} for n, one in enumerate(variants)]
    if where == "cores":
        assert sweep(runs, jobs=2) == sweep(runs)
        return
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        assert sweep(runs, scheduler=cluster.scheduler_address) == sweep(runs)


@pytest.mark.live
def test_a_live_run_counts_what_the_cutter_drops():
    workload = kv(("put", "a", 1), ("put", "dropped", 1))
    record = bench(workload, variant=own_variants.increments, orderers=1, orgs=1, seconds=1, clients=8)
    assert record["share_valid"] + record["share_dropped"] == pytest.approx(1)
    assert min(record["share_valid"], record["share_dropped"]) > 0
    assert (record["source"], record["variant"]) == ("measured", "ByKey+Increments")


@pytest.mark.parametrize(
    "slip", [{"reads": "ab"}, {"ranges": ("aa", "bb")}, {"ranges": ["az"]}, {"writes": ["a"]}]
)
def test_a_string_is_not_taken_for_its_letters(slip):
    with pytest.raises(InputError, match=next(iter(slip))):
        Chain({"kv": {}}).transaction("kv", **slip)
