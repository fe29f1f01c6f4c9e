"""A network under load, through kills, partitions, a split and new orderers. Faults are seeded, timing is not."""

import time
from collections import Counter
from contextlib import suppress
from random import Random
from threading import Event, Thread

import pytest

from eovkit.api import Code, audit_ledger
from eovkit.node.rpc import Refusal
from live import Switchboard, edit_config, eventually, gauge, running
from rotation import new_orderers, set_consenters

ORDERERS, SUCCESSORS = ["orderer1", "orderer2", "orderer3"], ["orderer4", "orderer5", "orderer6"]
SPARSE, SPARE, FULL = ["peer1.org1", "peer2.org1"], "peer3.org1", ["peer1.org2", "peer2.org2"]
BANKS, CUSTOMERS, OPENING = ["smallbank", "bank2"], [f"c{number}" for number in range(12)], 1000
ROUNDS = 11


class Load:
    def __init__(self, network):
        self.network, self.stopped, self.reported = network, Event(), {}
        self.threads = [Thread(target=self.pay, args=(gateway,)) for gateway in (*SPARSE, *FULL, *FULL)]

    def pay(self, gateway):
        client, random = self.network.client(gateway, seconds=2), Random()
        while not self.stopped.wait(0.05):
            with suppress(Refusal):
                batch = []
                for _ in range(3):
                    bank, other = random.sample(BANKS, 2)
                    call = ["send_payment", *random.sample(CUSTOMERS, 2), "1", *[other] * random.randrange(2)]
                    client.submit(endorsed := client.endorse(bank, *call))
                    batch.append(endorsed.tx_id)
                for tx_id in batch:
                    self.reported[tx_id] = client.status(tx_id)

    def goes_on(self):
        before = len(self.reported)
        eventually(lambda: len(self.reported) > before + 5)

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *error):
        self.stopped.set()
        for thread in self.threads:
            thread.join()


def leader_of(network):
    """Just after a partition, the old leader may not know that it is deposed."""

    def sole():
        leaders = [name for name in ORDERERS if gauge(network, name, "is_leader")]
        return len(leaders) == 1 and leaders[0]

    return eventually(sole)


def make_trouble(network, links, load, eovkit, seed):
    random, kills = Random(seed), Counter()

    def crash(name, kind):
        network.kill(name)
        kills[kind] += 1
        time.sleep(random.random() / 2)
        network.start(name)

    for number in range(ROUNDS):
        crash(leader_of(network), "leader")
        load.goes_on()
        crash(random.choice(FULL), "full peer")

        victim, other = random.sample([SPARSE[0], SPARE if number > ROUNDS // 2 else SPARSE[1]], 2)
        links.partition(other)
        eventually(lambda victim=victim: gauge(network, victim, "deferred"))
        crash(victim, "sparse peer with deferred work")
        links.partition()

        if number % 3 == 0:
            links.partition(leader_of(network), *random.sample(FULL, 1))
            time.sleep(1)
            load.goes_on()
            links.partition()
        if number == ROUNDS // 2:
            split = ["admin", "split", network.folder / "Org1", "--from", SPARSE[1], "--to", SPARE, "bank2"]
            eventually(lambda split=split: eovkit(*split).status == 0)
    return kills


def replace_the_founders(network, successors, load):
    """The last newcomer finds no consenter that its genesis block names."""
    consenters = list(ORDERERS)
    for name in ["orderer4", "orderer1", "orderer5", "orderer2", "orderer3", "orderer6"]:
        if name in successors:
            network.members[name] = successors[name]
            set_consenters(network, consenters := [*consenters, name], FULL[0])
            network.start(name)
            height = gauge(network, FULL[0], "height")
            eventually(lambda name=name, height=height: gauge(network, name, "height") >= height)
        else:
            set_consenters(network, consenters := [one for one in consenters if one != name], FULL[0])
            network.kill(name)
        load.goes_on()


@pytest.mark.live
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.long)])
def test_under_faults_no_commit_is_lost_and_all_nodes_agree(tmp_path, eovkit, seed):
    boards, successors = [], {}
    options = {
        "peers": 2,
        "spares": 1,
        "engines": ("sparse", "pipelined"),
        "filters": (("smallbank",), ("bank2",)),
        "contracts": {"bank2": "smallbank"},
        "policies": {"": "OR('Org1.peer', 'Org2.peer')"},
        "block_size": 10,
        "block_seconds": 0.2,
        "event_logs": True,
    }

    def prepare(network):
        for name in ORDERERS:
            edit_config(network, name, snapshot_entries=10)
        successors.update(new_orderers(network, *SUCCESSORS))
        boards.append(Switchboard(network))

    with running(tmp_path, prepare, **options) as network:
        client = network.client(FULL[0])
        accounts = [
            client.endorse(bank, "create_account", name, str(OPENING), "0") for bank in BANKS for name in CUSTOMERS
        ]
        for account in accounts:
            client.submit(account)
        assert {client.status(account.tx_id).code for account in accounts} == {Code.VALID}

        with Load(network) as load:
            kills = make_trouble(network, boards[0], load, eovkit, seed)
            replace_the_founders(network, successors, load)
        time.sleep(1)
        eventually(lambda: len({gauge(network, name, "height") for name in network.processes}) == 1)
        assert all(process.poll() is None for process in network.processes.values())
        money = [
            [int(reader.evaluate(bank, "balance", name)) for bank in BANKS for name in CUSTOMERS]
            for reader in map(network.client, [*SPARSE, SPARE, *FULL])
        ]

    chains = {}
    for folder in ["Org1", *(f"Org2/{name}" for name in FULL), *(f"Orderer/{name}" for name in SUCCESSORS)]:
        chains[folder] = []
        assert audit_ledger(tmp_path / folder, on_block=chains[folder].append).agrees
    assert chains["Org1"] == chains[f"Org2/{FULL[0]}"] == chains[f"Org2/{FULL[1]}"]
    assert len({tuple(block.commit_hash for block in chain) for chain in chains.values()}) == 1

    for name in ORDERERS:
        assert audit_ledger(tmp_path / "Orderer" / name, on_block=(chain := []).append).agrees
        assert chain == chains[f"Orderer/{SUCCESSORS[0]}"][: len(chain)]

    recorded = {}
    for block in chains["Org1"]:
        for transaction in block.txs:
            recorded.setdefault(transaction.tx_id, (Code[transaction.recorded], block.number))
    assert load.reported.items() <= recorded.items()
    assert {Code.VALID, Code.MVCC_READ_CONFLICT} <= {status.code for status in load.reported.values()}
    assert money == [money[0]] * 5
    assert sum(money[0]) == OPENING * len(accounts) and set(money[0]) != {OPENING}
    assert kills.total() >= 30 and len(kills) == 3

    checked = eovkit("check-log", tmp_path, "--json")
    print(
        f"{kills.total()} kills, {len(recorded):,} transactions in {len(chains['Org1']):,} blocks, {checked.out}"
    )
    assert (checked.status, checked.json["accepted"]) == (0, True)
