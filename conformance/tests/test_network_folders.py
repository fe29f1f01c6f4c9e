"""`audit` on the whole folder of a network that has run, with full and sparse peers."""

import shutil

import pytest
from msgspec.structs import replace

from eovkit.api import audit_ledger
from eovkit.wire.blocks.files import read_blocks
from ledger_files import save
from live import commit, eventually, gauge, running


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    options = {"orderers": 1, "engines": ("sparse", "serial"), "filters": (("kv",), ("smallbank",))}
    with running(tmp_path_factory.mktemp("network"), **options) as network:
        client = network.client("peer1.org2")
        commit(client, "kv", "put", "a", "1")
        commit(client, "smallbank", "create_account", "ann", "100", "0")
        commit(client, "kv", "put", "b", "2")
        height = gauge(network, "orderer1", "height")
        eventually(lambda: all(gauge(network, name, "height") == height for name in network.members))
    return network.folder, height


@pytest.fixture
def folder(stopped, tmp_path):
    return shutil.copytree(stopped[0], tmp_path / "net")


def test_every_nodes_ledger_is_read_in_the_folder_and_in_its_archive(stopped, tmp_path):
    folder, height = stopped
    for ledger in (folder, shutil.make_archive(tmp_path / "net", "gztar", folder)):
        report = audit_ledger(ledger)
        assert (report.agrees, report.judged_blocks, report.compared_hashes) == (True, height, height - 1)
        whole = [copy.path for copy in report.copies if copy.last_block == height - 1]
        nodes = ("orderer1", "peer1.org1", "peer2.org1", "peer1.org2")
        assert all(any(node in path for path in whole) for node in nodes)


@pytest.mark.parametrize("node", ["Orderer/orderer1", "Org2/peer1.org2"])
def test_an_altered_block_in_one_node_is_a_finding(eovkit, folder, node):
    (file,) = (folder / node).rglob("blockfile_*")
    *blocks, last = read_blocks(file)
    save(file, [*blocks, replace(last, envelopes=(last.envelopes[0][:-1] + b"\xff",))])
    run = eovkit("audit", folder)
    assert (run.status, str(file) in run.out) == (1, True)


@pytest.mark.parametrize(("name", "status"), [("codes", 2), ("parts", 1)])
def test_a_sparse_peers_shortened_file_does_not_hide_the_later_blocks(eovkit, folder, name, status):
    (file,) = (folder / "Org1/peer1.org1").rglob(name)
    file.write_bytes(file.read_bytes()[:-5])
    run = eovkit("audit", folder / "Org1")
    assert (run.status, str(file.parent) in run.out) == (status, True)
