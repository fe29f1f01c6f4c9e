"""Fabric's own client, and chaincodes on its own shims, against networks that `net up` starts."""

import json
import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from fabric_protos.peer.chaincode_event_pb2 import ChaincodeEvent
from fabric_protos.peer.proposal_pb2 import ChaincodeAction
from fabric_protos.peer.proposal_response_pb2 import Response

from chaincode_calls import TRANSIENT, recorded_steps
from chaincode_servers import chaincode_commands, free_address, script, started  # noqa: F401
from eovkit.network.supervisor import readings
from eovkit.node.rpc import Refusal
from eovkit.node.settings import PeerSettings, load_settings
from live import commit, eventually, net_up, running


@pytest.fixture(scope="module")
def official_client(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("Fabric's client needs Node.js 20 or later, and npm")
    folder = shutil.copytree(Path(__file__).with_name("gateway_client"), tmp_path_factory.mktemp("npm") / "client")
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)
    return folder


@pytest.mark.live
@pytest.mark.parametrize("options", [[], ["--filter", "smallbank", "--filter", "kv"]], ids=["default", "sparse"])
def test_fabrics_own_client_works_against_the_network(official_client, tmp_path, options):
    with net_up(tmp_path, *options):
        environment = os.environ | {"CONNECTION": str(tmp_path / "connection.json")}
        command = ["node", "--test-reporter=tap", "gateway.test.mjs"]
        run = subprocess.run(
            command, cwd=official_client, env=environment, capture_output=True, text=True, timeout=120
        )
    assert (run.returncode, "# pass 5\n" in run.stdout) == (0, True), run.stdout + run.stderr


def on_fabric(call):
    """What the client's submit.mjs must print for a recorded call."""
    response = Response.FromString(call["response"])
    if not call["action"]:
        return {"error": f"chaincode response {response.status}, {response.message}"}
    outcome = {"code": 0, "result": response.payload.decode()}
    event = ChaincodeEvent.FromString(ChaincodeAction.FromString(call["action"]).events)
    return outcome | ({"event": [event.event_name, event.payload.decode()]} if event.event_name else {})


@pytest.mark.live
@pytest.mark.parametrize(
    ("one", "two", "engines"), [("go", "node", ["pipelined", "sparse"]), ("node", "go", ["sparse", "pipelined"])]
)
def test_chaincodes_give_fabrics_results_on_full_and_sparse_peers(
    official_client,
    chaincode_commands,  # noqa: F811
    tmp_path,
    eovkit,
    one,
    two,
    engines,
):
    """Both organisations must endorse, so each call runs on a full peer and on sparse ones, which must agree."""
    recorded = [step for step in recorded_steps() if step.get("contract") == "one" and step["arguments"]]
    expected, first, second = list(map(on_fabric, recorded)), free_address(), free_address()
    calls = [
        {"contract": "one", "script": call["arguments"][0].decode(), "hasEvent": "event" in outcome}
        for call, outcome in zip(recorded, expected, strict=True)
    ]
    options = ["--chaincode", f"one={first}", "--chaincode", f"two={second}", "--filter", "one", "--filter", "two"]
    options += ["--engine", engines[0], "--engine", engines[1], "--orderers", "1", "--block-size", "1"]
    with (
        started(chaincode_commands[one], first),
        started(chaincode_commands[two], second),
        net_up(tmp_path, *options, "--test-network", "--port", "0", "--event-logs"),
    ):
        run = subprocess.run(
            ["node", "submit.mjs"],
            input=json.dumps({"calls": calls, "transientData": {k: v.decode() for k, v in TRANSIENT.items()}}),
            cwd=official_client,
            env=os.environ | {"CONNECTION": str(tmp_path / "connection.json")},
            capture_output=True,
            text=True,
            timeout=300,
        )
        peers = [load_settings(path, PeerSettings) for path in tmp_path.glob("*/*/peer.toml")]
        eventually(lambda: len({readings(peer)["eovkit_height"] for peer in peers}) == 1)
    assert list(map(json.loads, run.stdout.split("\n")[:-1])) == expected, run.stderr
    for organisation in ("Org1", "Org2"):
        audit = eovkit("audit", tmp_path / organisation, "--json")
        assert (audit.status, audit.json["transaction_count"] > len(calls)) == (0, True), audit.err
    checked = eovkit("check-log", tmp_path, "--json")
    assert checked.status == 0, checked.out
    assert {check["area"] for check in checked.json["checks"]} >= {"ordering", "pipeline", "commit"}


@pytest.mark.live
def test_a_real_chaincode_that_crashes_hangs_or_floods_is_refused_and_then_used_again(
    chaincode_commands,  # noqa: F811
    tmp_path,
):
    addresses = {language: free_address() for language in chaincode_commands}
    with (
        running(tmp_path, orderers=1, orgs=1, chaincodes=addresses, tuning={"contract_seconds": 4}) as network,
        closing(network.client("peer1.org1")) as client,
    ):
        for name, address in addresses.items():
            with started(chaincode_commands[name], address) as process:
                for step, says in (
                    ("hang", "took more than 4 s"),
                    ("flood", "more than 128 MiB|took more than 4 s"),
                    ("private secrets k", "private data"),
                ):
                    with pytest.raises(Refusal, match=says):
                        client.endorse(name, script("put k lost", step))
                    assert commit(client, name, script("get k")).result == b""
                with pytest.raises(Refusal, match="has stopped"):
                    client.endorse(name, script("put k lost", "crash"))
                assert process.wait(60) == 1
            with started(chaincode_commands[name], address):
                assert commit(client, name, script("get k", "put k kept")).result == b"\n"
