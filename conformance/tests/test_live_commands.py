"""`eovkit net up` as users run it, also with CouchDB."""

import signal
import socket
from contextlib import closing

import psutil
import pytest

from couch import couchdb  # noqa: F401
from eovkit.api import Code, InputError, audit_ledger
from eovkit.network.layout import Layout
from eovkit.network.plan import Plan
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.client import Client, load_connection
from eovkit.node.settings import PeerSettings, load_settings
from live import commit, eventually, metrics_of, net_up, running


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
        (["--contract", "basic=../basic.tgz"], "'../basic.tgz'. A contract is a Python module"),
        (["--contract", "basic=basic.tar.gz"], "No module named 'basic'. A contract is a Python module"),
        (["--contract", "./cars.py"], "It cannot be a path"),
        (["--contract", "basic="], "cannot load the contract ''"),
        (["--contract", "a=kv", "--contract", "a=smallbank"], "gives a both kv and smallbank"),
        (["--contract", "qscc=kv"], "one of Fabric's system chaincodes"),
        (["--chaincode", "lscc=127.0.0.1:1"], "one of Fabric's system chaincodes"),
        (["--chaincode", "127.0.0.1:1"], "takes NAME=HOST:PORT"),
        (["--chaincode", "basic=grpc://127.0.0.1:1"], "basic needs HOST:PORT"),
        (["--chaincode", "basic=127.0.0.1:65536"], "basic needs HOST:PORT"),
        (["--chaincode", "a=127.0.0.1:1", "--contract", "a=kv"], "both as a contract and as a chaincode"),
        (["--channel", "a", "--channel", "a"], "no two of one name"),
        (["--couchdb", "http://admin@127.0.0.1:1"], "Set EOVKIT_COUCHDB_PASSWORD"),
        (["--couchdb", "http://admin@127.0.0.1:1", "--couchdb-password-file", "nosuch"], "nosuch: No such file"),
        (["--test-network", "--policy", "OR('Org1.peer')"], "the organisations are Org1MSP, Org2MSP"),
        (["--port", "peer1.org1=0"], "peer1.org1 would get port 0, and ports run from 1 to 65535"),
        (["--port", 65530], "would get port 65536"),
        (["--port", "localhost:7051"], "--port takes PORT or NODE=PORT"),
        (["--port", "peer0.org1=7051"], "there is no node peer0.org1 to give a port, only orderer1, "),
        (["--port", 8000, "--port", 9000], "gives all nodes both 8000 and 9000"),
        (["--port", "orderer1=8000", "--port", "peer1.org2=8000"], "twice: to orderer1 and to peer1.org2"),
        (["--port", 8000, "--port", "peer1.org1=8001"], "to orderer1's cluster_listen and to peer1.org1"),
        (["--test-network", "--port", "orderer2=7051"], "port 7051 is given twice"),
        (["--set", "pool=2"], "unknown field `pool`"),
        (["--engine", "sparse", "--couchdb", "http://127.0.0.1:1"], "not CouchDB"),
    ],
)
def test_unusable_options_are_named_and_nothing_is_written(eovkit, tmp_path, options, says):
    run = eovkit("net", "up", "--dir", tmp_path / "new", *options)
    assert (run.status, says in run.err, (tmp_path / "new").exists()) == (2, True, False)


@pytest.mark.parametrize("source", ["import sys; sys.exit(0)", "raise KeyboardInterrupt", "def f(:"])
def test_a_contract_that_ends_its_own_import_is_unusable(eovkit, tmp_path, monkeypatch, source):
    (tmp_path / "quitter.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    run = eovkit("net", "up", "--dir", tmp_path / "new", "--contract", "quitter")
    assert (run.status, "cannot load the contract quitter" in run.err) == (2, True)


@pytest.mark.parametrize(
    "url", ["http://admin:hush[@127.0.0.1:1/?", "http://admin:hush", "admin:hush@127.0.0.1:1", "ftp://a:hush/@b"]
)
def test_an_error_in_couchdbs_url_does_not_repeat_the_password(eovkit, tmp_path, url):
    run = eovkit("net", "up", "--dir", tmp_path / "new", "--couchdb", url, "--json")
    assert (run.status, "hush" in run.out + run.err, (tmp_path / "new").exists()) == (2, False, False)


def test_couchdbs_password_comes_from_the_environment_or_a_file_and_is_not_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("EOVKIT_COUCHDB_PASSWORD", "hush one")
    (file := tmp_path / "password").write_text("hush two\n", encoding="utf-8-sig", newline="\r\n")
    for folder, path, password in ((tmp_path / "a", None, "hush one"), (tmp_path / "b", str(file), "hush two")):
        Layout(Plan(couchdb="http://admin@127.0.0.1:1", couchdb_password_file=path), folder).write()
        couch = load_settings(folder / "Org1/peer1.org1/peer.toml", PeerSettings).couchdb
        assert (couch.user, couch.find_password()) == ("admin", password)
        assert [path for path in folder.rglob("*.*") if path.is_file() and b"hush " in path.read_bytes()] == []


def test_a_call_that_times_out_gives_its_id_and_a_halted_node_fails_net_up(tmp_path, eovkit):
    with net_up(
        tmp_path, "--orderers", "1", "--orgs", "1", "--block-size", "2", "--block-timeout", "600"
    ) as process:
        run = eovkit("call", tmp_path, "kv", "add", "n", "1", "--timeout", "1", "--json")
        assert run.status == 2 and f"{run.json['tx_id']} has no status, and may yet commit" in run.err
        assert eovkit("call", tmp_path, "kv", "put", "second", "1").status == 0
        with closing(Client(load_connection(tmp_path))) as client:
            assert client.status(run.json["tx_id"]).code is Code.VALID
            (peer,) = [one for one in psutil.Process(process.pid).children() if "peer" in one.cmdline()]
            (tmp_path / "Org1/peer1.org1/data/mychannel/blockfile_000000").unlink()
            with pytest.raises(Refusal):
                list(client.blocks())
            eventually(lambda: not peer.is_running())
    assert process.returncode == 3


@pytest.mark.parametrize(
    ("name", "fields", "says"),
    [
        ("kv", "", "kv is both in .contracts. and in .chaincodes."),
        ("cars", 'tls_ca = "a"\ntls_certificate = "b"', "must be given together"),
        ("cars", 'tls_certificate = "a"\ntls_private_key = "b"', "TLS needs `tls_ca`"),
        ("cars", 'server_name = "a"', "TLS needs `tls_ca`"),
    ],
)
def test_a_chaincodes_settings_that_would_be_passed_over_are_refused(tmp_path, name, fields, says):
    Layout(Plan(orderers=1, orgs=1), tmp_path).write()
    path = tmp_path / "Org1/peer1.org1/peer.toml"
    path.write_text(f'{path.read_text()}\n[chaincodes.{name}]\naddress = "127.0.0.1:1"\n{fields}\n')
    with pytest.raises(InputError, match=says):
        load_settings(path, PeerSettings)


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


@pytest.mark.live
def test_peers_on_couchdb_restart_and_pass_the_audit(couchdb, tmp_path, tmp_path_factory):  # noqa: F811
    (file := tmp_path_factory.mktemp("secret") / "password").write_text(f"{couchdb.password}\n")
    server = {"couchdb": couchdb.url.replace("//", f"//{couchdb.user}@"), "couchdb_password_file": str(file)}
    with running(tmp_path, orderers=1, engines=("pipelined", "serial"), **server) as network:
        for key in "abc":
            commit(network.client("peer1.org1"), "kv", "add", key, "1")
        assert 'phase="bulk_read"' in metrics_of(network, "peer1.org1")
        network.kill("peer1.org1")
        network.start("peer1.org1")
        assert network.client("peer1.org1").evaluate("kv", "scan", "b") == b'{"b": "1", "c": "1"}'
    assert audit_ledger(tmp_path / "Org1").agrees
