"""What a network gives Fabric's own programs: MSP folders, an environment, MSP ids and ports."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from base64 import b64decode, b64encode
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ec import ECDSA
from cryptography.hazmat.primitives.hashes import SHA256
from fabric_protos.common import common_pb2, ledger_pb2
from fabric_protos.peer.transaction_pb2 import ProcessedTransaction

from eovkit.api import Code, audit_ledger
from eovkit.logs.check import check_logs
from eovkit.network.layout import free_addresses
from eovkit.network.plan import Plan
from eovkit.network.supervisor import Network
from eovkit.node.rpc.client import Client, Connection, load_connection
from eovkit.node.settings import load_identity
from eovkit.wire.blocks import block_from_message
from live import commit, eventually, running

ORG1 = "organizations/peerOrganizations/org1.example.com"
ODD_NAME = 'it\'s a "net"; `touch x` $(touch x) \\ é\n#'


def made(folder, plan=None):
    """As `net up` leaves it, but no node runs."""
    with closing(Network(folder, plan)) as network:
        network.write_fabric_files()
    return network


def sourced(file):
    """The variables that a program gets from a shell that has sourced the file."""
    show = "import json, os; print(json.dumps(dict(os.environ)))"
    command = ["sh", "-euc", '. "$0"; "$1" -c "$2"', file, sys.executable, show]
    return json.loads(subprocess.check_output(command, cwd=file.parent, env={"PATH": os.defpath}))


def only_file(folder):
    (file,) = Path(folder).iterdir()
    return file


def user_in(msp):
    return load_identity("", only_file(f"{msp}/signcerts"), only_file(f"{msp}/keystore"))


def require_right_files(network):
    for org in ("Org1", "Org2", "Orderer"):
        variables, admin = (
            sourced(network.folder / org / "env.sh"),
            load_connection(network.folder / org / "admin.json"),
        )
        assert [variables[name] for name in ("CORE_PEER_LOCALMSPID", "CORE_PEER_ADDRESS")] == [
            admin.msp_id,
            admin.endpoint,
        ]
        paths = {
            name: Path(value) for name, value in variables.items() if re.search("(_PATH|GPATH|_CA|_FILE)$", name)
        }
        assert all(path.exists() and path.is_relative_to(network.folder) for path in paths.values())
        assert (paths["FABRIC_CFG_PATH"] / "core.yaml").exists()
        user = user_in(paths["CORE_PEER_MSPCONFIGPATH"])
        assert user.certificate == x509.load_pem_x509_certificate(admin.certificate.read_bytes())
        root = only_file(paths["CORE_PEER_MSPCONFIGPATH"] / "cacerts")
        user.certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(root.read_bytes()))
        for prefix, node in {
            "ORDERER": "orderer1",
            "PEER0_ORG1": "peer1.org1",
            "PEER0_ORG2": "peer1.org2",
        }.items():
            settings = network.members[node].settings
            assert variables[f"{prefix}_ADDRESS"] == settings.listen
            assert paths[f"{prefix}_CA"].read_bytes() == settings.tls.trusted.read_bytes()


def test_the_environment_is_right_whatever_the_folder_is_called(tmp_path):
    require_right_files(network := made(tmp_path / ODD_NAME))
    assert sourced(network.folder / "env.sh")["CORE_PEER_LOCALMSPID"] == "Org1"
    assert list(tmp_path.rglob("x")) == []
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("priv_sk")} == {0}


def test_a_folder_from_before_these_files_gets_them(tmp_path):
    with closing(Network(tmp_path, Plan(orderers=1))):
        (tmp_path / "network.json").write_text('{"version": 1, "orderers": 1}')
    assert not (tmp_path / "env.sh").exists()
    require_right_files(made(tmp_path))


def test_a_network_opens_without_the_keys_that_it_does_not_need(tmp_path):
    with closing(Network(tmp_path)):
        (tmp_path / "Org2/client.key").unlink()
    made(tmp_path)
    assert len(list(tmp_path.rglob("priv_sk"))) == 5


@pytest.mark.parametrize("how", ["move", "copy", "link"])
def test_a_moved_or_copied_folder_gets_its_own_environment(tmp_path, how):
    old, new = made(tmp_path / "old"), tmp_path / "new"
    if how == "move":
        old.folder.rename(new)
    else:
        shutil.copytree(old.folder, new, copy_function=os.link if how == "link" else shutil.copy)
    require_right_files(network := made(new))
    assert (network.members["peer1.org1"].settings.listen == old.members["peer1.org1"].settings.listen) == (
        how == "move"
    )
    if how != "move":
        require_right_files(old)


def test_the_test_networks_ports_are_fixed_unless_others_are_given():
    def ports(**options):
        return {
            name: port for (name, listener), port in Plan(**options).fixed_ports.items() if listener == "listen"
        }

    usual = {"orderer1": 7050, "peer1.org1": 7051, "peer1.org2": 9051}
    assert ports(test_network=True, engines=("sparse",)) == usual
    assert ports(test_network=True, ports={"peer1.org2": 8051}) == usual | {"peer1.org2": 8051}
    assert ports(test_network=True, ports={"": 0}) == ports() == {}
    in_a_row = {"orderer1": 8000, "peer1.org1": 8003, "peer1.org2": 8006}
    assert ports(test_network=True, orderers=1, ports={"": 8000}) == in_a_row


def test_a_taken_port_is_named_before_anything_is_written_or_started(eovkit, tmp_path):
    folder, address = tmp_path / "net", next(free_addresses("127.0.0.1", 1))
    port = int(address.rpartition(":")[2])
    complaint = f"peer1.org2 cannot listen on {address}: another program has that port"
    with socket.create_server(("127.0.0.1", port)):
        run = eovkit("net", "up", "--dir", folder, "--port", f"peer1.org2={port}")
    assert (run.status, complaint in run.err, folder.exists()) == (2, True, False)
    assert made(folder, Plan(ports={"peer1.org2": port})).members["peer1.org2"].settings.listen == address
    with socket.create_server(("127.0.0.1", port)):
        run = eovkit("net", "up", "--dir", folder)
    assert (run.status, complaint in run.err, list(folder.rglob("output.log"))) == (2, True, [])


@contextmanager
def announced(folder, *options):
    command = [sys.executable, "-m", "eovkit.cli", "net", "up", "--json", "--dir", folder, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())
        finally:
            process.terminate()


def test_a_client_with_the_test_networks_names_and_paths_commits(eovkit, tmp_path):
    """These are the names and paths that Fabric's sample applications have in their source."""
    address = next(free_addresses("127.0.0.1", 1))
    options = [
        "--test-network",
        "--port=0",
        "--orderers=1",
        "--engine=sparse",
        "--engine=pipelined",
        "--event-logs",
    ]
    options += [
        "--port",
        f"peer1.org1={address.rpartition(':')[2]}",
        "--policy",
        "kv=AND('Org1MSP.peer', 'Org2MSP.peer')",
    ]
    user, tls = (
        tmp_path / ORG1 / "users/User1@org1.example.com/msp",
        tmp_path / ORG1 / "peers/peer0.org1.example.com/tls",
    )

    def sparse_peers():
        return json.loads(eovkit("admin", "filters", "--json", tmp_path / "Org1").out)["peers"]

    with announced(tmp_path, *options) as announcement:
        assert sourced(Path(announcement["environment"]))["CORE_PEER_LOCALMSPID"] == "Org1MSP"
        files = tls / "ca.crt", only_file(user / "signcerts"), only_file(user / "keystore")
        with closing(
            Client(Connection("mychannel", "Org1MSP", address, *files, "peer0.org1.example.com"))
        ) as client:
            commit(client, "kv", "put", "a", "1")
        height = json.loads(eovkit("call", "--json", tmp_path / "Org2", "kv", "put", "b", "2").out)["block"] + 1
        eventually(lambda: [one["decided"] for one in sparse_peers()] == [height] * 2)
    assert [eovkit("audit", tmp_path / org).status for org in ("Org1", "Org2")] == [0, 0]
    assert check_logs([tmp_path]).rejections == []


@pytest.mark.live
def test_fabrics_msp_package_loads_each_user_in_its_role(tmp_path):
    tests, program = Path(__file__).parent, tmp_path / "load"
    subprocess.run(
        ["go", "build", "-o", program, tests / "go_msp/main.go"], cwd=tests.parent / "adapters/fabric", check=True
    )
    folder = made(tmp_path / "net").folder
    for org in ("Org1", "Org2", "Orderer"):
        variables = sourced(folder / org / "env.sh")
        msps = {
            "admin": variables["CORE_PEER_MSPCONFIGPATH"],
            "client": Path(variables["KEY_DIRECTORY_PATH"]).parent,
        }
        for role, msp in msps.items():
            loaded = json.loads(subprocess.check_output([program, msp, org]))
            assert loaded["roles"] == ["MEMBER", role.upper()]
            certificate = x509.load_pem_x509_certificate((folder / org / f"{role}.pem").read_bytes())
            certificate.public_key().verify(b64decode(loaded["signature"]), b"message", ECDSA(SHA256()))


@pytest.mark.live
@pytest.mark.parametrize("engine", ["serial", "sparse"])
def test_fabrics_peer_command_works(tmp_path, engine):
    if not (binary := os.environ.get("EOVKIT_TEST_FABRIC_PEER")):
        pytest.skip("EOVKIT_TEST_FABRIC_PEER names no `peer` binary of Fabric's")
    folder = tmp_path / "a net's"

    def peer(words, org="Org1", status=0):
        command = ["sh", "-ec", f'. "$0"; "$1" {words}', folder / org / "env.sh", binary]
        run = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True, timeout=60)
        assert run.returncode == status, run.stderr
        return run

    def qscc(*arguments):
        call = json.dumps({"Args": [arguments[0], "mychannel", *arguments[1:]]})
        return bytes.fromhex(peer(f"chaincode query -C mychannel -n qscc --hex -c '{call}'").stdout)

    orderer = '-o "$ORDERER_ADDRESS" --tls --cafile "$ORDERER_CA"'
    both = " ".join(f'--peerAddresses "$PEER0_ORG{n}_ADDRESS" --tlsRootCertFiles "$PEER0_ORG{n}_CA"' for n in "12")
    with (
        running(folder, orderers=1, engines=(engine,)) as network,
        closing(network.client("peer1.org1")) as client,
    ):
        assert peer("channel list").stdout.split()[-1] == "mychannel"
        # With sparse peers, the first holds only one of the two contracts.
        for contract, write, read, value in [
            ("kv", '"put","a","one"', '"get","a"', "one"),
            ("smallbank", '"create_account","ann","70","7"', '"balance","ann"', "77"),
        ]:
            call = f"""-C mychannel -n {contract} -c '{{"Args":[%s]}}'"""
            log = peer(f"chaincode invoke {call % write} {orderer} {both} --waitForEvent").stderr
            (tx_id,) = set(re.findall(r"txid \[(\w+)\] committed with status \(VALID\)", log))
            assert [peer(f"chaincode query {call % read}", org).stdout for org in ("Org1", "Org2")] == [
                value + "\n"
            ] * 2
        assert "no function 'nosuch'" in peer("chaincode query " + call % '"nosuch"', status=1).stderr

        chain = list(client.blocks())
        info = json.loads(peer("channel getinfo -c mychannel").stdout.partition(": ")[2])
        assert (info["height"], info["previousBlockHash"]) == (
            len(chain),
            b64encode(chain[-1].previous_hash).decode(),
        )
        for source, org in (("", "Org2"), (orderer, "Org1"), (orderer, "Orderer")):
            for which, number in {"oldest": 0, "config": 0, "1": 1, "newest": -1}.items():
                peer(f"channel fetch {which} got.block -c mychannel {source}", org)
                assert (
                    block_from_message((tmp_path / "got.block").read_bytes()).envelopes == chain[number].envelopes
                )

        assert ledger_pb2.BlockchainInfo.FromString(qscc("GetChainInfo")).height == len(chain)
        assert block_from_message(qscc("GetBlockByNumber", "1")).envelopes == chain[1].envelopes
        assert block_from_message(qscc("GetBlockByTxID", tx_id)).envelopes == chain[-1].envelopes
        found = ProcessedTransaction.FromString(qscc("GetTransactionByID", tx_id))
        assert found.validationCode == Code.VALID
        assert found.transactionEnvelope == common_pb2.Envelope.FromString(chain[-1].envelopes[0])

        assert "QueryInstalledChaincodes" in peer("lifecycle chaincode queryinstalled", status=1).stderr
        assert "JoinChain" in peer("channel join -b got.block", status=1).stderr
    assert audit_ledger(folder).agrees
