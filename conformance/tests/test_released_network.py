"""What a network of format 1 stored still opens: the data and logs of an orderer and of both kinds of peer.

The release that introduced the format wrote network-1.tar.xz, without private keys. Never write it again.
Its chain defines two contracts, puts a = 1, makes an account, puts a key, adds 1 to a, loses an add of 5,
and deletes that key.
"""

import tarfile
from contextlib import closing
from pathlib import Path

import pytest
import tomli_w

from eovkit.api import Key, LevelDbStore, Position, audit_ledger
from eovkit.logs.check import check_logs
from eovkit.network.layout import Layout, load_plan
from eovkit.network.relocation import take_new_ports
from eovkit.network.supervisor import Network
from eovkit.storage.history import History
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.tables import LevelDbTable
from eovkit.storage.text import read_toml
from live import eventually, gauge

SAMPLE = Path(__file__).with_name("network-1.tar.xz")
HEIGHT, A, GONE = 8, Key("kv", "", b"a"), Key("kv", "", b"gone")


def unpack(folder):
    with tarfile.open(SAMPLE) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("part", ["Orderer", "Org1", "Org2", "."])
def test_each_kind_of_node_is_audited(tmp_path, part):
    report = audit_ledger(unpack(tmp_path) / part)
    assert (report.agrees, report.judged_blocks) == (True, HEIGHT)
    assert report.counts == {"VALID": 8, "MVCC_READ_CONFLICT": 1}


def test_the_nodes_start_and_find_on_disk_what_their_logs_say(tmp_path):
    """They get new keys, which the channel does not know. So nothing can reach them but from their own disks."""
    Layout(load_plan(unpack(tmp_path / "old")), folder := tmp_path / "net").write()
    nodes = {path: read_toml(path) for path in unpack(folder).glob("*/*/*.toml")}
    take_new_ports(list(nodes.values()), "127.0.0.1")
    for path, fields in nodes.items():
        path.write_text(tomli_w.dumps(fields))
    with closing(Network(folder)) as network:
        network.start(*network.members)
        eventually(lambda: all(gauge(network, name, "height") == HEIGHT for name in network.members))
        network.require_running()
    assert all(log.read_text().count('.start"') > 1 for log in folder.rglob("events.jsonl"))
    report = check_logs([folder])
    assert (len(report.checks), report.rejections) == (4, [])

    full, sparse = (folder / peer / "data/mychannel" for peer in ("Org2/peer1.org2", "Org1/peer1.org1"))
    with LevelDbStore(full / "state") as state, closing(LevelDbTable(sparse / "state")) as table:
        for store in (state, SparseStore(table)):
            assert (store.height, store.get(A).value, store.get(GONE).version) == (HEIGHT, b"2", None)
    for peer in (full, sparse):
        with closing(LevelDbTable(peer / "history")) as table:
            assert sorted(History(table).writers(A, HEIGHT)) == [Position(2, 0), Position(5, 0)]
