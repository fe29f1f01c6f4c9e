"""Measures how fast a live peer commits a backlog, as a share of the signature ceiling in the same run.

A stand-in orderer serves a ledger's blocks to a real `eovkit peer` over mutual TLS. The peer checks
them, validates them, and syncs each block and its state. The time is from the first block sent
to the last commit, and includes the start of its workers.
"""

import argparse
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from threading import Event
from urllib.request import ProxyHandler, build_opener

import grpc
import psutil
from audit import Cost, compare, forge_ledger
from msgspec.structs import replace

from eovkit.drivers.engines import Engine
from eovkit.forensics.audit import audit_ledger
from eovkit.forensics.reading import opened_ledger
from eovkit.network.plan import Plan
from eovkit.network.supervisor import Network
from eovkit.wire.blocks import RawBlock, message_of
from eovkit.wire.envelopes import channel_of
from eovkit.wire.protobuf import bytes_field

PEER = "peer1.org1"


def height_of(network: Network) -> int:
    url = f"http://{network.members[PEER].settings.metrics_listen}/metrics?name[]=eovkit_height"
    with build_opener(ProxyHandler({})).open(url) as response:
        return int(float(re.findall(rb"} (\S+)", response.read())[0]))


def processor_seconds(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def replies_with(blocks: Sequence[RawBlock]) -> list[bytes]:
    """As an orderer delivers them."""
    return [bytes_field(2, message_of(replace(raw, metadata=raw.metadata[:2]))) for raw in blocks]


@contextmanager
def peer_fed_by(
    replies: Callable[[], Iterator[bytes]], genesis: RawBlock, engine: Engine, folder: Path
) -> Iterator[tuple[Network, psutil.Process]]:
    """A running peer. Its orderer calls `replies` for each request."""
    others = set(psutil.Process().children())
    with closing(Network(folder, Plan(orderers=1, orgs=1, engines=(engine,)))) as network:
        (folder / "mychannel.block").write_bytes(message_of(genesis))
        orderer = network.members["orderer1"].settings
        pair, trusted = (
            (orderer.tls.private_key.read_bytes(), orderer.tls.certificate.read_bytes()),
            orderer.tls.trusted,
        )
        handler = {"Deliver": grpc.stream_stream_rpc_method_handler(lambda requests, context: replies())}
        server = grpc.server(
            ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("orderer.AtomicBroadcast", handler)]
        )
        server.add_secure_port(
            orderer.cluster_listen, grpc.ssl_server_credentials([pair], trusted.read_bytes(), True)
        )
        server.start()
        try:
            network.start(PEER)
            (peer,) = set(psutil.Process().children()) - others
            yield network, peer
        finally:
            server.stop(0)


def commit_cost(chain: list[RawBlock], engine: Engine, folder: Path) -> Cost:
    replies, go = replies_with(chain[1:]), Event()

    def deliver() -> Iterator[bytes]:
        go.wait()
        yield from replies

    with peer_fed_by(deliver, chain[0], engine, folder) as (network, peer):
        stored = network.members[PEER].settings.data / channel_of(chain[0])
        size = sum(len(envelope) for raw in chain for envelope in raw.envelopes)
        idle = processor_seconds(peer)
        go.set()
        started = time.perf_counter()
        # To answer for its metrics would take the peer's time, so the files are watched until near the end.
        while sum(file.stat().st_size for file in stored.glob("blockfile_*")) < size:
            time.sleep(0.01)
        while height_of(network) < len(chain):
            time.sleep(0.005)
        seconds = time.perf_counter() - started
        cost = Cost(seconds, processor_seconds(peer) - idle, processor_seconds(*peer.children()))
    report = audit_ledger(folder / "Org1")
    if not report.agrees or report.compared_hashes != len(chain) - 1:
        raise AssertionError("the peer's ledger does not pass an audit")
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ledger", nargs="?", type=Path, help="by default one is forged")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dir", type=Path, help="where the peer writes: name a real disk if TMPDIR is in memory")
    arguments = parser.parse_args()
    with TemporaryDirectory(dir=arguments.dir) as name:
        ledger = arguments.ledger or forge_ledger(Path(name) / "ledger", 6000, hot=False)
        with opened_ledger(ledger) as source:
            chain = list(source.blocks())
        compare(chain[1:], arguments.rounds, lambda engine: commit_cost(chain, engine, Path(mkdtemp(dir=name))))


if __name__ == "__main__":
    main()
