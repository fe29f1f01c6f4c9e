"""Runs of the three cores that leave event logs behind, with kills at any point."""

import copy
from contextlib import ExitStack, closing, suppress
from random import Random

from msgspec.structs import replace

from cluster import Cluster, Crash
from eovkit.areas.table import area_of
from eovkit.areas.validation.replay import to_key
from eovkit.checking.files import TRACES
from eovkit.checking.itf import read_trace
from eovkit.drivers.engines import validate
from eovkit.drivers.seeded import run_scheduled
from eovkit.drivers.threaded import run_threaded
from eovkit.drivers.variant import REFERENCE
from eovkit.ledger.state import Key
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.ledger.transaction import Block, Read, Transaction
from eovkit.node.events import EventLog, logged_orderer, logged_pipeline, logged_sparse_peer
from eovkit.ordering.blocks import BatchSize
from eovkit.ordering.orderer import Orderer
from eovkit.replay.player import variant_named_in
from eovkit.sparse.deferral import Organisation
from eovkit.sparse.filters import contracts_of, directory_of, excerpt_of
from eovkit.sparse.peer import SparsePeer
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.state import MemoryStore
from eovkit.storage.tables import MemoryTable
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Org
from eovkit.wire.codec import FabricCodec
from eovkit.wire.envelopes import decode_block
from turbulence import Turbulence, serial_run


class MortalLog(EventLog):
    """Its process may be killed just before a line, in the middle of it, or just after it."""

    def __init__(self, path, name, dies=lambda line: None):
        self.dies, self.is_dead = lambda line: None, False
        super().__init__(path, name)
        self.dies = dies

    def _append(self, line):
        if self.is_dead:
            raise Crash
        if (moment := self.dies(line)) is None:
            return super()._append(line)
        self._file.write({"before": b"", "during": line[: len(line) // 2], "after": line + b"\n"}[moment])
        self.is_dead = True
        raise Crash


class Logs(ExitStack):
    """Opens a node's log afresh each time that the node starts."""

    def __init__(self, folder, seed=0, kills=0.0):
        super().__init__()
        self.folder, self.random, self.kills, self.killed_at = folder, Random(seed), kills, set()

    def open(self, name):
        return self.enter_context(MortalLog(self.folder / f"{name.partition(':')[0]}.jsonl", name, self.dies))

    def dies(self, line):
        """Commits are few, and the hardest to be killed in."""
        event = line.split(b'"')[3].decode()
        if self.random.random() >= self.kills * (15 if ".commit" in event else 1):
            return None
        moment = self.random.choice(["before", "during", "after"])
        self.killed_at.add((event, moment))
        return moment


def logged_cluster(logs, disks, core=Orderer, channel="ch"):
    def start(name, *arguments, **options):
        return logged_orderer(core, logs.open(name), channel)(name, *arguments, **options)

    return Cluster(disks, 3, start)


def shake(cluster, random, rounds):
    """Load, elections, partitions, lost and repeated messages, snapshots, configs, and kills within writes."""
    names = cluster.names
    for _ in range(rounds):
        leader = cluster.leader()
        name = leader.name if leader and random.random() < 0.5 else random.choice(names)
        match random.choice(["submit"] * 4 + ["cut", "compact", "timeout", "split", "kill", "config", "noise"]):
            case "submit":
                for _ in range(random.randint(1, 4)):
                    cluster.submit(name)
            case "cut":
                cluster.step(name, "cut_on_timeout")
            case "compact":
                for one in names:
                    cluster.step(one, "compact")
            case "timeout":
                cluster.step(random.choice(names), "timeout")
            case "split":
                cluster.cut_off = set() if cluster.cut_off else {name}
            case "kill":
                cluster.files[name].points_left = random.randrange(4)
            case "config" if name in cluster.nodes and random.random() < 0.5:
                now = cluster.nodes[name].log.committed.settings
                size = BatchSize(random.randint(1, 4), random.choice([3_000, 10_000]), 100_000)
                cluster.forge.settings = replace(now, batch_size=size, sequence=now.sequence + 1)
                cluster.submit(name, cluster.forge.config())
            case "config":
                cluster.reconfigure(name, names[-1])
            case "noise":
                cluster.tick(name)
                cluster.network = [one for one in cluster.network for _ in range(random.randrange(3))]
                random.shuffle(cluster.network)
        if not leader:
            cluster.step(random.choice(names), "timeout")
        cluster.run(random.randrange(4))
        for name in names:
            if name not in cluster.nodes:
                cluster.start(name)


class MortalStore(MemoryStore):
    """A kill ends every thread, the committer too."""

    def commit(self, updates, ids):
        if self.log.is_dead:
            raise Crash
        super().commit(updates, ids)


def run_pipeline(logs, blocks, codec, seed=None, variant=REFERENCE, name="peer", channel="ch"):
    """On a seeded schedule, or else on threads. After a kill it goes on from its store."""
    store = MortalStore()
    while store.height < len(blocks):
        with suppress(Crash), variant.in_force():
            store.log = logs.open(name)
            pipeline = logged_pipeline(variant.pipeline, store.log, channel)(store, codec)
            rest = blocks[store.height :]
            run = run_threaded(pipeline, rest, 3, 6) if seed is None else run_scheduled(pipeline, rest, 4, 4, seed)
            with closing(run):
                list(run)
    return store


class LoggedOrganisation(Organisation):
    def __init__(self, logs, listed, codec, core, channel):
        self.logs, self.codec, self.core, self.channel = logs, codec, core, channel
        disks = {name: SparseStore(MemoryTable()) for name in listed}
        self.names = {disk.table: name for name, disk in disks.items()}
        for name, wanted in directory_of(listed, "p2").items():
            disks[name].set_filter(wanted)
        super().__init__(disks, self.start_logged)

    def start_logged(self, disk):
        while True:
            with suppress(Crash):
                log = self.logs.open(self.names[disk.table])
                return logged_sparse_peer(self.core, log, self.channel, "Org1")(disk, self.codec)

    def adopt(self, name, disk, *arguments):
        self.names[disk.table] = name
        super().adopt(name, disk, *arguments)


class MortalTurbulence(Turbulence):
    def step(self):
        try:
            super().step()
        except Crash:
            for name, peer in list(self.organisation.peers.items()):
                if peer.event_log.is_dead:
                    self.crash(name, peer.store)


def run_organisation(logs, blocks, codec, listed, seed, variant=REFERENCE, odds=0.04, channel="ch"):
    contracts = sorted({name for block in blocks for tx in block.transactions for name in contracts_of(tx)})
    _, states = serial_run(blocks, MemoryStore(), codec)
    with variant.in_force():
        organisation = LoggedOrganisation(logs, listed, codec, variant.sparse_peer, channel)
        run = MortalTurbulence(organisation, seed, contracts, states, odds, variant.snapshot)
        list(run.run(blocks))
    return run


def block_zero(genesis):
    """Writes a model's genesis state."""
    writes = {to_key(key): entry["value"].encode() for key, entry in genesis.items()}
    policies = {to_key(key): entry["policy"].encode() for key, entry in genesis.items() if entry["policy"]}
    return Block(0, (Transaction("genesis", writes=writes, policies=policies),))


def transfers(blocks, size, accounts, seed=0):
    """Signed transfers within and between two contracts, endorsed a block or two before they are ordered."""
    random, forge, codec, store = Random(seed), Forge([Org("Org1")]), FabricCodec(), MemoryStore()
    keys = [Key(contract, "", b"account%d" % n) for contract in ("cc", "dd") for n in range(accounts)]
    chain = []

    def add(*envelopes):
        chain.append(decode_block(forge.block(*envelopes), forge.channel))
        if len(chain) > 1:
            list(validate(chain[-2:-1], store, codec, workers=1))

    def transfer():
        pair = sorted(random.sample(keys, 2))
        reads = [Read(key, store.get(key).version) for key in pair]
        return forge.invoke(pair[0].namespace, reads, {key: random.randbytes(4) for key in pair})

    add(forge.config())
    add(*[forge.define(contract, all_of("Org1.peer")) for contract in ("cc", "dd")])
    for _ in range(blocks):
        add(*[transfer() for _ in range(size)])
    return chain


def replay_logged(name, folder):
    """Play a shipped trace, on the wrong variant that it names if any, and keep the nodes' logs."""
    trace = read_trace(TRACES / "itf" / f"{name}.itf.json")
    first, variant, codec = trace.states[0], variant_named_in(trace), SymbolicCodec()
    with Logs(folder) as logs, variant.in_force():

        def orderer(node, *arguments):
            return logged_orderer(variant.orderer, logs.open(node), name)(node, *arguments)

        def pipeline(*arguments):
            # The models start after block 0, and a log before it.
            run_pipeline(logs, [block_zero(first["genesis"])], codec, 0, channel=name)
            return logged_pipeline(variant.pipeline, logs.open("peer"), name)(*arguments)

        names, unnamed = {}, list(first.get("peers", ()))

        def sparse_peer(disk, **options):
            if disk not in names:
                names[disk] = unnamed.pop(0)
                new = SparseStore(MemoryTable())
                new.set_filter(disk.standing.filter)
                early = logged_sparse_peer(SparsePeer, logs.open(names[disk]), name, "Org1")(new, codec)
                work_alone(early, [block_zero(first["genesis"])])
            return logged_sparse_peer(variant.sparse_peer, logs.open(names[disk]), name, "Org1")(disk, **options)

        logged = copy.copy(variant)  # these are factories, which a Variant's constructor would refuse
        vars(logged).update(orderer=orderer, pipeline=pipeline, sparse_peer=sparse_peer)
        driver = area_of(trace).driver(first, trace.origin.constants, logged)
        for state in trace.states[1:]:
            driver.perform(state["action"])
    return folder


def work_alone(peer, blocks):
    """Commit blocks that need no other peer's vote."""
    for block in blocks:
        peer.deliver(excerpt_of(block, peer.filter))
        while peer.can_extract():
            peer.extract()
            job = peer.claim(peer.graph.ready[0])
            peer.read_dirty(job)
            peer.read_store(job)
            peer.vote(job, peer.examine(job))
            peer.decide(job.position)
        peer.commit()
