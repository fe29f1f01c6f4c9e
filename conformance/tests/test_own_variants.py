"""A user's variant judges a real ledger and runs a real network, wholly or not at all."""

import pytest

import own_variants
from eovkit.api import Code, InputError, audit_ledger
from eovkit.checking.files import LEDGER
from eovkit.network.layout import Layout
from eovkit.network.plan import Plan
from eovkit.storage.files import claim_folder
from live import commit, eventually, running


@pytest.mark.parametrize(
    "engine", ["serial", *(pytest.param(engine, marks=pytest.mark.long) for engine in ("pipelined", "sparse"))]
)
def test_an_audit_judges_by_the_variant(engine):
    report = audit_ledger(LEDGER, engine=engine, variant=own_variants.no_read_checks)
    assert not report.agrees
    assert "the variant gives VALID" in report.findings[0].message


@pytest.mark.long
@pytest.mark.parametrize("engine", ["pipelined", "sparse"])
def test_the_references_own_rules_keep_within_their_footprints(engine):
    assert audit_ledger(LEDGER, engine=engine, variant=own_variants.unchanged).agrees


@pytest.mark.parametrize(
    ("variant", "engine", "says"),
    [
        ("faulty_policies", "serial", "in is_met: InputError: no policy today"),
        ("faulty_updates", "pipelined", "in updates_of: SystemExit"),
        ("faulty_pipeline", "pipelined", "in has_room: ZeroDivisionError"),
        ("forgetful", "serial", "Check what its hooks take and return"),
        ("faulty_pipeline", "serial", "changes only --engine pipelined"),
        ("own_serial", "pipelined", "the pipelined engine cannot run"),
        ("own_judge", "sparse", "neither `vote_on` nor `verdict_from`"),
        ("Increments", "serial", "is not an eovkit.api.Variant"),
        ("absent", "serial", "has no attribute 'absent'"),
    ],
)
def test_a_variant_that_cannot_judge_is_neither_a_pass_nor_a_finding(eovkit, variant, engine, says):
    run = eovkit("audit", LEDGER, "--engine", engine, "--variant", f"own_variants:{variant}")
    assert (run.status, says in run.err) == (2, True), run.err


def test_a_data_directory_belongs_to_one_variant_and_to_its_code(tmp_path):
    claim_folder(tmp_path, "peer", "mine:variant", "1").close()
    claim_folder(tmp_path, "peer", "mine:variant", "1").close()
    for others, says in [
        ((), "under Fabric's rules"),
        (("mine:other", "1"), "cannot go on"),
        (("mine:variant", "2"), "changed"),
    ]:
        with pytest.raises(InputError, match=says):
            claim_folder(tmp_path, "peer", *others)


def test_no_network_is_made_for_a_variant_that_it_cannot_run(tmp_path):
    with pytest.raises(InputError, match="the pipelined engine cannot run"):
        Layout(Plan(variant="own_variants:own_serial", engines=("serial", "pipelined")), tmp_path).write()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.live
def test_every_node_runs_the_variant_and_only_it_agrees_with_their_ledgers(tmp_path, eovkit):
    name, folder = "own_variants:increments", tmp_path / "net"
    plan = {"orderers": 1, "orgs": 3, "engines": ("serial", "pipelined", "sparse"), "block_seconds": 0.5}
    with running(folder, variant=name, **plan) as network:
        client = network.client("peer1.org1")
        endorsed = [client.endorse("kv", "put", *call) for call in [("z", "+2"), ("dropped", "1"), ("z", "+3")]]
        for one in endorsed:
            client.submit(one)
        commit(client, "kv", "put", "a", "last")
        for peer in ("peer1.org1", "peer1.org2", "peer1.org3"):
            eventually(lambda: network.client(peer).evaluate("kv", "get", "a") == b"last")  # noqa: B023
        assert client.evaluate("kv", "get", "z") == b"5"
        assert f"dropped transaction '{endorsed[1].tx_id}'" in network.members["orderer1"].log.read_text()

        network.kill("peer1.org2")
        network.start("peer1.org2")
        assert network.client("peer1.org2").evaluate("kv", "get", "z") == b"5"
        client.submit(client.endorse("kv", "put", "z", "+x"))
        eventually(lambda: network.processes["peer1.org1"].poll())
        assert "own_variants.py, line" in network.members["peer1.org1"].log.read_text()

    ledger = folder / "Org1" / "peer1.org1" / "data"
    run = eovkit("audit", ledger, "--variant", name, "--index", tmp_path / "index", "--json")
    assert (run.status, run.json["variant"]) == (0, {"name": name, "not_run": ["cutter"]})
    assert run.json["counts"].keys() == {Code.VALID.name}
    assert eovkit("audit", ledger).status == 1
    assert "not of Fabric's rules" in eovkit("audit", ledger, "--index", tmp_path / "index").err
    writes = eovkit("history", ledger, "kv", "z", "--variant", name, "--json").json["writes"]
    assert {write["value"] for write in writes} == {"2", "5"}
