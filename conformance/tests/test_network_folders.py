"""A network's folder starts wherever it is moved or copied to, and only if its nodes are there."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from couch import couchdb  # noqa: F401
from eovkit.api import InputError
from eovkit.network.layout import Layout
from eovkit.network.plan import Plan
from eovkit.network.supervisor import Network
from live import commit, edit_config, running

SMALL = {"orderers": 1, "orgs": 1}


def assert_copy_is_a_network_of_its_own(tmp_path, eovkit, **options):
    first, moved, copy = (tmp_path / name for name in ("first", "moved here", "copy"))
    with running(first, **options) as network:
        commit(network.client("peer1.org1"), "kv", "put", "kept", "yes")
        port = network.members["peer1.org1"].settings.listen
    first.rename(moved)
    with running(moved, **options) as network:
        assert network.members["peer1.org1"].settings.listen == port
    shutil.copytree(moved, copy)
    with running(moved, **options):
        early = eovkit("call", copy, "kv", "put", "kept", "no")
        assert (early.status, f"copied from {moved}" in early.err) == (2, True)
        with running(copy, **options):
            for folder in (moved, copy):
                assert eovkit("call", folder, "kv", "put", folder.name, "1").status == 0
            for folder in (moved, copy):
                state = json.loads(eovkit("call", folder, "--query", "kv", "scan").out)
                assert state == {"kept": "yes", folder.name: "1"}
    for path in [*copy.glob("*.json"), *copy.glob("*/*.json")]:
        assert str(moved) not in path.read_text()
    assert Path(json.loads((copy / "connection.json").read_text())["private_key"]) == copy / "Org1/client.key"


def test_a_moved_network_keeps_its_ports_and_a_copy_runs_beside_it(tmp_path, eovkit):
    assert_copy_is_a_network_of_its_own(tmp_path, eovkit, **SMALL)


@pytest.mark.live
@pytest.mark.long
def test_a_copy_with_sparse_peers_and_several_orderers_runs_beside_the_original(tmp_path, eovkit):
    assert_copy_is_a_network_of_its_own(tmp_path, eovkit, orgs=1, filters=(("smallbank",), ("kv",)))


@pytest.mark.live
def test_a_copy_on_couchdb_gets_its_own_databases(tmp_path, eovkit, couchdb, monkeypatch):  # noqa: F811
    monkeypatch.setenv("EOVKIT_COUCHDB_PASSWORD", couchdb.password)
    url = couchdb.url.replace("//", f"//{couchdb.user}@")
    assert_copy_is_a_network_of_its_own(tmp_path, eovkit, couchdb=url, **SMALL)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path for path in files if couchdb.password.encode() in path.read_bytes()] == []


def test_a_copy_never_writes_to_the_data_of_the_original(tmp_path):
    with closing(Network(original := tmp_path / "original", Plan(**SMALL))) as network:
        edit_config(network, "orderer1", data=str(original / "Orderer/orderer1/data"))
        with closing(Network(shutil.copytree(original, tmp_path / "copy"))) as copy:
            assert copy.members["orderer1"].settings.data == tmp_path / "copy/Orderer/orderer1/data"
        edit_config(network, "orderer1", data=str(tmp_path / "elsewhere"))
    with pytest.raises(InputError, match="elsewhere, which this copy would share with the original"):
        Network(shutil.copytree(original, tmp_path / "second copy"))


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda folder: shutil.rmtree(folder / "Org1/peer1.org1"), "holds no peer of Org1"),
        (lambda folder: shutil.rmtree(folder / "Orderer/orderer1"), "holds no orderer"),
        (lambda folder: shutil.copytree(folder / "Org1/peer1.org1", folder / "Org1/old"), "has the same name as"),
    ],
)
def test_a_folder_that_lacks_nodes_is_not_reported_ready(tmp_path, damage, says):
    Layout(Plan(**SMALL), tmp_path).write()
    damage(tmp_path)
    with pytest.raises(InputError, match=says):
        Network(tmp_path)
