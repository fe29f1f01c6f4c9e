"""`eovkit net up` as users run it, with Fabric's own client and with CouchDB."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from couch import couchdb  # noqa: F401
from eovkit.api import InputError, audit_ledger
from eovkit.network.layout import Layout
from eovkit.network.plan import Plan
from eovkit.node.settings import PeerSettings, load_settings
from live import commit, eventually, metrics_of, running


@contextmanager
def net_up(folder, *options, ending=signal.SIGINT):
    command = [sys.executable, "-m", "eovkit.cli", "net", "up", "--dir", folder, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
        finally:
            process.send_signal(ending)


def listens(folder):
    def answers(config):
        host, port = load_settings(config, PeerSettings).listen.split(":")
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) == 0

    return any(map(answers, folder.glob("*/*/peer.toml")))


def test_the_default_network_stops_its_children_however_it_ends_and_starts_again(tmp_path, eovkit):
    with net_up(tmp_path) as process:
        assert (len(list(tmp_path.glob("*/*/orderer.toml"))), len(list(tmp_path.glob("Org*")))) == (3, 2)
        assert eovkit("call", tmp_path, "kv", "put", "kept", "yes").status == 0
        assert "is running already" in eovkit("net", "up", "--dir", tmp_path).err
    assert (process.returncode, listens(tmp_path)) == (0, False)
    assert "other options" in eovkit("net", "up", "--dir", tmp_path, "--orgs", 3).err
    with net_up(tmp_path, ending=signal.SIGKILL):
        assert eovkit("call", tmp_path, "--query", "kv", "get", "kept").out == "yes\n"
    eventually(lambda: not listens(tmp_path))


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--orgs", 0], ">= 1 - for --orgs"),
        (["--orgs", 40, "--peers", 2], "at most 64 nodes"),
        (["--channel", "My/Channel"], "is not a channel's name"),
        (["--policy", "AND('Org1.peer'"], "was never closed"),
        (["--policy", "AND('Org1MSP.peer')"], "names Org1MSP, and the organisations are Org1, Org2"),
        (["--policy", "__import__('os')"], "is not AND, OR or OutOf"),
        (["--policy", "nosuch=OR('Org1.peer')"], "there is no contract nosuch"),
        (["--filter", "kv", "--engine", "serial"], "need the sparse engine"),
        (["--contract", "nosuch"], "cannot load the contract nosuch: ModuleNotFoundError"),
        (["--set", "pool=2"], "unknown field `pool`"),
        (["--engine", "sparse", "--couchdb", "http://127.0.0.1:1"], "not CouchDB"),
    ],
)
def test_unusable_options_are_named_and_nothing_is_written(eovkit, tmp_path, options, says):
    run = eovkit("net", "up", "--dir", tmp_path / "new", *options)
    assert (run.status, says in run.err, (tmp_path / "new").exists()) == (2, True, False)


def test_a_config_file_as_users_save_and_mistype_it(tmp_path):
    Layout(Plan(), tmp_path).write()
    path = tmp_path / "Org1/peer1.org1/peer.toml"
    text, clean = path.read_text(), load_settings(path, PeerSettings)
    assert clean.listen.startswith("127.0.0.1:")
    path.write_text(text.replace("\n", "\n\n"), encoding="utf-8-sig", newline="\r\n")
    assert load_settings(path, PeerSettings) == clean
    for old, new, says in (
        ('"serial"', '"Serial"', r"'Serial' - at `\$.engine`"),
        ("version = 1", "version = 2", "needs `version = 1`, and has 2"),
        ("[tuning]", "[tunning]", "unknown field `tunning`"),
        ('data = "data"', "data = 7", r"at `\$.data`"),
        ('data = "data"', "data = data", r"line \d+, column 8"),
    ):
        path.write_text(text.replace(old, new))
        with pytest.raises(InputError, match=f"{path}: .*{says}"):
            load_settings(path, PeerSettings)


@pytest.fixture(scope="module")
def official_client(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("Fabric's client needs Node.js 20 or later, and npm")
    folder = shutil.copytree(Path(__file__).with_name("gateway_client"), tmp_path_factory.mktemp("npm") / "client")
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)
    return folder


@pytest.mark.live
@pytest.mark.parametrize("options", [[], ["--filter", "smallbank", "--filter", "kv"]], ids=["default", "sparse"])
def test_fabrics_own_client(official_client, tmp_path, options):
    with net_up(tmp_path, *options):
        environment = os.environ | {"CONNECTION": str(tmp_path / "connection.json")}
        command = ["node", "--test-reporter=tap", "gateway.test.mjs"]
        run = subprocess.run(
            command, cwd=official_client, env=environment, capture_output=True, text=True, timeout=120
        )
    assert (run.returncode, "# pass 5\n" in run.stdout) == (0, True), run.stdout + run.stderr


@pytest.mark.live
def test_peers_on_couchdb(couchdb, tmp_path):  # noqa: F811
    url = couchdb.url.replace("//", f"//{couchdb.user}:{couchdb.password}@")
    with running(tmp_path, orderers=1, couchdb=url, engines=("pipelined", "serial")) as network:
        for key in "abc":
            commit(network.client("peer1.org1"), "kv", "add", key, "1")
        assert 'phase="bulk_read"' in metrics_of(network, "peer1.org1")
        network.kill("peer1.org1")
        network.start("peer1.org1")
        assert network.client("peer1.org1").evaluate("kv", "scan", "b") == b'{"b": "1", "c": "1"}'
    assert audit_ledger(tmp_path / "Org1").agrees
