"""Each hybrid on 4 nodes, on its real engines. A design's tests share a cluster, and tampering comes last."""

import ipaddress
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import count, product
from threading import Event

import psutil
import pytest
from pymongo import MongoClient
from redis import Redis

from eovkit.bench.load import Load
from eovkit.hybrids.blockchaindb.client import Sent
from eovkit.hybrids.blockchaindb.contract import shard_of
from eovkit.hybrids.cluster import running
from eovkit.hybrids.isolation import probe
from eovkit.hybrids.layout import Design
from eovkit.hybrids.rpc import Refused
from eovkit.hybrids.system import measure_cluster, rows_of
from eovkit.hybrids.values import Row, User
from eovkit.storage.tables import plyvel
from eovkit.workloads.mixes import MIXES

pytestmark = pytest.mark.live

YCSB = replace(MIXES["ycsb-a"], keys=100, distribution="uniform")

# Table 5's concurrency control: MVCC checks every read, a spend checks its own key, and serial sets check nothing.
LEVELS = {
    "veritas-kafka": "serializable",
    "veritas-tendermint": "read committed",
    "bigchaindb": "no lost updates",
    "bigchaindb-pv": "no lost updates",
    "blockchaindb": "read committed",
}


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[pytest.mark.long] * name.endswith("-pv")) for name in LEVELS],
)
def cluster(request, engines):
    with running(Design(request.param), rows_of(YCSB)) as cluster:
        yield cluster


def put(store, key, value, node=None):
    transaction = store.begin(node)
    transaction.set(key, value)
    (status,) = transaction.commit()
    return status.code


def everywhere(cluster, key):
    cluster.settle()
    return {node.call(Row, "get", key).value for node in cluster.store.nodes}


@pytest.mark.parametrize("workload", [YCSB, replace(MIXES["smallbank"], keys=100)], ids=["ycsb", "smallbank"])
def test_replicas_end_equal(cluster, workload):
    if workload is not YCSB:
        with ThreadPoolExecutor(50) as pool:
            list(pool.map(lambda row: put(cluster.store, *row), rows_of(workload).items()))
        cluster.settle()
    before = cluster.store.nodes[0].call(str, "digest")
    assert measure_cluster(cluster, workload, Load(4, 20)).codes["VALID"]
    assert cluster.replicas_agree()
    assert cluster.store.nodes[0].call(str, "digest") != before


def test_any_text_is_a_key_and_a_value(cluster):
    rows = {"t/empty": "", 't/{"$ne": 1}\r\n\0é': "=\0\n'\"😀" * 9, "t/word": "x" * 31, "t/words": "x" * 32}
    with ThreadPoolExecutor(len(rows)) as pool:
        assert set(pool.map(lambda row: put(cluster.store, *row), rows.items())) == {"VALID"}
    assert {key: everywhere(cluster, key) for key in rows} == {key: {value} for key, value in rows.items()}
    assert all(cluster.store.verify(key, 2) for key in [*rows, "t/absent"])


def test_an_asynchronous_commit_is_followed_by_query(cluster):
    transaction = cluster.store.begin()
    transaction.set("t/later", "v")
    (status,) = transaction.commit(wait=False)
    assert (status.code, cluster.store.begin().query(status.id, 60).code) == ("PENDING", "VALID")
    assert transaction.query("0" * 64).code == "PENDING"


def test_each_design_gives_its_expected_isolation(cluster):
    assert probe(cluster.store, rounds=2).level == LEVELS[cluster.layout.design.system]


def test_everything_listens_on_loopback_and_nothing_on_udp(cluster):
    sockets = [
        one
        for child in cluster.supervisor.processes.values()
        for one in psutil.Process(child.pid).net_connections()
    ]
    addresses = {ipaddress.ip_address(one.laddr.ip.removeprefix("::ffff:")) for one in sockets}
    assert {str(address) for address in addresses} == {"127.0.0.1"}
    assert {one.type.name for one in sockets} == {"SOCK_STREAM"}


@pytest.mark.parametrize("victim", [0, pytest.param(3, marks=pytest.mark.long)])
def test_a_restart_loses_no_acknowledged_write(cluster, victim):
    acknowledged, stop, numbers = [], Event(), count()

    def write(node):
        while not stop.wait(0.02):
            key = f"restart{victim}/{next(numbers)}"
            with suppress(Refused):
                if put(cluster.store, key, key, node) == "VALID":
                    acknowledged.append((node, key))

    def wait_for_writes_at_every_node():
        start = len(acknowledged)

        def least():
            return min([node for node, _ in acknowledged[start:]].count(wanted) for wanted in range(4))

        cluster.supervisor.wait_until("every node commits", lambda: least() > 3)

    with ThreadPoolExecutor(8) as writers:
        running = [writers.submit(write, number % 4) for number in range(8)]
        try:
            wait_for_writes_at_every_node()
            cluster.kill(victim)
            for shared in {"kafka", "oracle"} & cluster.supervisor.processes.keys() if victim else ():
                cluster.supervisor.kill(shared)
            stop.wait(1)
            cluster.start()
            wait_for_writes_at_every_node()
        finally:
            stop.set()
    assert [writer.exception() for writer in running] == [None] * 8
    cluster.settle()
    for node in cluster.store.nodes:
        assert [key for _, key in acknowledged if node.call(Row, "get", key).value != key] == []


def tamper(cluster, node, old, new):
    """Straight in the node's database."""
    layout = cluster.layout
    if layout.design.system.startswith("veritas"):
        with Redis(port=layout.ports[f"redis{node}"], host="127.0.0.1") as redis:
            redis.hset(
                "rows",
                mapping={k: v.replace(old.encode(), new.encode()) for k, v in redis.hgetall("rows").items()},
            )
    elif layout.design.system.startswith("bigchaindb"):
        with MongoClient("127.0.0.1", layout.ports[f"mongo{node}"]) as mongo:
            body = {"$replaceAll": {"input": "$signed.body", "find": old, "replacement": new}}
            mongo.bigchain.transactions.update_many({}, [{"$set": {"signed.body": body}}])
    else:
        cluster.kill(node)
        with plyvel.DB(str(layout.folder(f"geth{node}") / "geth" / "chaindata")) as database:
            for key, value in database:
                if len(key) == 32 and old.encode() in value:  # a node of the state's trie
                    database.put(key, value.replace(old.encode(), new.encode()))
        cluster.start()


def test_a_tampered_value_fails_verify(cluster):
    store = cluster.store
    assert put(store, "t/deed", "the truth") == "VALID"
    assert everywhere(cluster, "t/deed") == {"the truth"}
    tamper(cluster, 1, "the truth", "a big lie")
    assert store.begin(1).get("t/deed") == "a big lie"
    assert [store.verify("t/deed", node) for node in range(4)] == [True, False, True, True]
    if cluster.layout.design.system == "blockchaindb":
        with pytest.raises(Refused, match="NOT_VERIFIED"):
            store.begin(1, "online").get("t/deed")
        assert (store.begin(1, "offline").get("t/deed"), store.verify_offline()) == ("a big lie", False)


def test_a_row_that_is_rolled_back_or_garbled_fails_verify(cluster):
    store, ports = cluster.store, cluster.layout.ports
    if cluster.layout.design.system == "blockchaindb":
        pytest.skip("geth keeps no rows")
    for key, value in product(["t/back", "t/garbled"], ["old", "new"]):
        assert put(store, key, value, 1) == "VALID"
    if "redis1" in ports:
        with Redis(port=ports["redis1"], host="127.0.0.1") as redis:
            redis.hset("rows", mapping={"t/back": '["old", 1]', "t/garbled": b"\xff"})
    else:
        with MongoClient("127.0.0.1", ports["mongo1"]) as mongo:
            mongo.bigchain.transactions.delete_one({"_id": store.begin(1).row("t/back").version})
            mongo.bigchain.transactions.update_many({"asset": "t/garbled"}, {"$set": {"signed.body": "?"}})
    assert store.begin(1).get("t/back") == "old"
    assert [store.verify(key, node) for key in ("t/back", "t/garbled") for node in (0, 1)] == [True, False] * 2
    assert not cluster.replicas_agree()


def test_an_asset_changes_hands_once(engines):
    with running(Design("bigchaindb", nodes=1), {}) as cluster:
        ann, bob = cluster.store.begin(), cluster.store.begin(user=User())
        made = ann.create("car", "new")
        assert ann.query(made, 60).code == "VALID"
        sold = ann.transfer("car", made, bob.user.name, "used")
        assert ann.query(sold, 60).code == "VALID"
        assert (bob.details(sold).operation.owner, bob.get("car")) == (bob.user.name, "used")
        for code, attempt in {
            "DUPLICATE": lambda: ann.create("car", "new"),
            "DOUBLE_SPEND": lambda: ann.transfer("car", made, ann.user.name, ""),
            "NOT_THE_OWNER": lambda: ann.transfer("car", sold, ann.user.name, ""),
            "NOT_FOUND": lambda: ann.details("0"),
        }.items():
            with pytest.raises(Refused, match=code):
                attempt()


def test_shards_hold_their_own_keys_and_bear_out_sets(engines):
    keys = [f"t/{number}" for number in range(6)]
    with running(Design("blockchaindb", shards=2), {}) as cluster:
        store = cluster.store
        for verification in ("online", "offline"):
            transaction = store.begin(0, verification)
            transaction.writes = dict.fromkeys(keys, verification)
            statuses = transaction.commit()
            assert {status.code for status in statuses} == {"VALID"}
        assert (len(store.unverified), store.verify_offline()) == (6, True)
        assert not store.bears_out([Sent(keys[0], "another value", statuses[0].id)])
        assert {store.begin(3).get(key) for key in keys} == {"offline"}
        for key, status in zip(keys, statuses, strict=True):
            held = [one.call("eth_getTransactionByHash", [status.id]) is not None for one, _ in store.chains]
            assert held == [shard == shard_of(key, 2) for shard in range(2)]
        with pytest.raises(Refused, match="OUT_OF_GAS"):
            put(store, "t/large", "x" * 32_000)


def test_a_shard_of_one_cannot_be_verified(engines):
    with running(Design("blockchaindb", nodes=1), {}) as cluster, pytest.raises(Refused, match="NO_WITNESS"):
        cluster.store.verify("t/k", 0)
