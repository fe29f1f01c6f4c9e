"""How the time of `eovkit check-log` grows with the log: 100,000 events against 10,000, in each area.

    python experiments/benchmarks/check_log.py [ordering] [pipeline] [commit] [outcomes]

The short log is the start of the long one. It is checked before and after that, so that a change in
the machine's load shows. Exits with 1 if a ratio is above twelve.
"""

import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from eovkit.drivers.engines import validate
from eovkit.drivers.sparse import SparseScheduler
from eovkit.drivers.threaded import run_threaded
from eovkit.ledger.state import Key
from eovkit.ledger.transaction import Block, Read
from eovkit.logs.check import check_logs
from eovkit.logs.outcomes import events
from eovkit.node.events import EventLog, logged_orderer, logged_pipeline, logged_sparse_peer
from eovkit.node.events.log import Event
from eovkit.ordering.blocks import BatchSize, CutBlock, Envelope, Settings
from eovkit.ordering.orderer import Orderer
from eovkit.sparse.deferral import Organisation
from eovkit.sparse.filters import directory_of
from eovkit.sparse.peer import SparsePeer
from eovkit.storage.orderer_disk import MemoryDisk
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.state import MemoryStore
from eovkit.storage.tables import MemoryTable
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Org
from eovkit.validation.pipeline import Pipeline
from eovkit.wire.codec import FabricCodec
from eovkit.wire.envelopes import decode_block
from eovkit.wire.ordering import block_hash

SHORT, LONG, MOST_TIMES = 10_000, 100_000, 12
BLOCK_SIZE, ENTRIES_PER_SNAPSHOT = 20, 100
ACCOUNTS = 250
"""In each contract. Few enough to be opened early: an event that reads only absent keys is shorter."""
CONTRACTS = ("savings", "checking")


class Recording(ExitStack):
    """Logs a run's first events twice: a few to the folder `short`, and many to `long`."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self.events = folder, 0

    def log(self, name: str) -> EventLog:
        recording = self
        short = self.enter_context(EventLog(self.folder / "short" / f"{name}.jsonl", name))

        class Twice(EventLog):
            def writer(self, area: str, channel: str) -> Callable[[Event], None]:
                writers = {SHORT: short.writer(area, channel), LONG: super().writer(area, channel)}
                return lambda event: recording.write(event, writers)

        return self.enter_context(Twice(self.folder / "long" / f"{name}.jsonl", name))

    def write(self, event: Event, writers: dict[int, Callable[[Event], None]]) -> None:
        self.events = place = self.events + 1
        for size, write in writers.items():
            if place <= size:
                write(event)

    @property
    def is_full(self) -> bool:
        return self.events >= LONG


def transfers() -> Iterator[Block]:
    """Signed, and endorsed as of the block before. Half of them span both contracts."""
    random, forge, codec, store = Random(0), Forge([Org("Org1")]), FabricCodec(), MemoryStore()
    keys = [Key(contract, "", b"account%d" % number) for contract in CONTRACTS for number in range(ACCOUNTS)]

    def transfer() -> bytes:
        pair = sorted(random.sample(keys, 2))
        reads = [Read(key, store.get(key).version) for key in pair]
        return forge.invoke(pair[0].namespace, reads, {key: random.randbytes(4) for key in pair})

    opening = [[forge.config()], [forge.define(contract, all_of("Org1.peer")) for contract in CONTRACTS]]
    while True:
        envelopes = opening.pop(0) if opening else [transfer() for _ in range(BLOCK_SIZE)]
        block = decode_block(forge.block(*envelopes), forge.channel)
        list(validate([block], store, codec, workers=1))
        yield block


def ordering(recording: Recording) -> None:
    names = ("n1", "n2", "n3")
    genesis = CutBlock(0, b"", (Envelope(b"config", 1, Settings(names, BatchSize(BLOCK_SIZE, 2**20, 2**20))),))
    nodes = {
        name: logged_orderer(Orderer, recording.log(name), "bench")(name, MemoryDisk(genesis), block_hash)
        for name in names
    }
    leader, ids = nodes["n1"], count()

    def exchange(ask: Callable[[str], object]) -> None:
        for peer in names[1:]:
            leader.receive(nodes[peer].receive(ask(peer)))

    leader.timeout()
    exchange(leader.request_vote)
    leader.campaign()
    exchange(leader.request_vote)
    leader.lead()
    while not recording.is_full:
        exchange(leader.replicate)
        if leader.committable():
            leader.advance_commit()
        for node in nodes.values():
            while node.can_write_block():
                node.write_block()
            if node.applied >= node.log.snapshot.index + ENTRIES_PER_SNAPSHOT:
                node.compact()
        if leader.can_start_cutting():
            leader.start_cutting()
        for _ in range(BLOCK_SIZE // 2 if leader.tip else 0):
            leader.submit(Envelope(b"%d" % next(ids), 3_000))


def pipeline(recording: Recording) -> None:
    peer = logged_pipeline(Pipeline, recording.log("peer"), "bench")(MemoryStore(), FabricCodec())
    with closing(run_threaded(peer, transfers(), workers=2, lookahead=6)) as blocks:
        while not recording.is_full:
            next(blocks)


def commit(recording: Recording) -> None:
    disks, cores = {}, {}
    for name, held in directory_of({contract: [contract] for contract in CONTRACTS}, CONTRACTS[0]).items():
        disks[name] = disk = SparseStore(MemoryTable())
        disk.set_filter(held)
        cores[disk] = logged_sparse_peer(SparsePeer, recording.log(name), "bench", "Org1")
    organisation = Organisation(disks, lambda disk: cores[disk](disk, FabricCodec()))
    blocks = SparseScheduler(organisation, seed=0, lookahead=6).run(transfers())
    while not recording.is_full:
        next(blocks)


def outcomes(recording: Recording) -> None:
    """An orderer and two peers. The state keeps growing, and each query sees an older height."""
    random, versions = Random(0), dict[str, events.Version]()
    orderer, *peers = (recording.log(name).writer("outcomes", "default") for name in ("n0", "p0", "p1"))
    orderer(events.OrdererStart(1))
    for peer in peers:
        peer(events.PeerStart(1))
    for number in count(1):
        before, transactions, codes, writes = {}, [], [], []
        for slot in range(4):
            keys = [f"account{random.randrange(ACCOUNTS)}", f"receipt{number}.{slot}"]
            is_stale = keys[0] in before
            reads = tuple(events.Get(key=key, version=before.setdefault(key, versions.get(key))) for key in keys)
            transactions.append(
                events.Transaction(keys[1], reads, (), tuple(events.Put(key=key, value="1") for key in keys))
            )
            codes.append("MVCC_READ_CONFLICT" if is_stale else "VALID")
            for key in () if is_stale else keys:
                versions[key] = number, slot
                writes.append(events.Written(key=key, value="1", version=(number, slot)))
            orderer(events.OrdererSubmit(keys[1]))
        orderer(events.OrdererStore(number, tuple(one.id for one in transactions), str(number), str(number - 1)))
        for peer in peers:
            peer(events.PeerBlock(number, tuple(transactions)))
            peer(events.PeerCommit(number, tuple(codes), tuple(writes)))
            peer(events.PeerQuery(tuple(events.Seen(key=key, version=seen) for key, seen in before.items())))
        if recording.is_full:
            return


def processor_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(folder: Path) -> tuple[float, float]:
    started, used = time.perf_counter(), processor_seconds()
    report = check_logs([folder])
    if not report.accepted:
        sys.exit(str(report.rejections[0]))
    seconds = time.perf_counter() - started, processor_seconds() - used
    print(f"  {report.events:>7,} events  {seconds[0]:6.1f} s  {seconds[1]:6.1f} s of processor", flush=True)
    return seconds


def main(names: list[str]) -> int:
    areas = {run.__name__: run for run in (ordering, pipeline, commit, outcomes)}
    if not areas.keys() >= set(names):
        sys.exit(__doc__)
    ratios = []
    for name in names or areas:
        print(name, flush=True)
        with TemporaryDirectory() as scratch:
            with Recording(Path(scratch)) as recording:
                areas[name](recording)
            before, long, after = (timed(Path(scratch, size)) for size in ("short", "long", "short"))
        elapsed, processor = (2 * long[clock] / (before[clock] + after[clock]) for clock in (0, 1))
        print(f"  ratio {elapsed:.1f}, and {processor:.1f} by processor time", flush=True)
        ratios.append(elapsed)
    return int(max(ratios) > MOST_TIMES)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
