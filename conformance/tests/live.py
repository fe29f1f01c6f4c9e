"""Helpers for tests that run real nodes, all on loopback."""

import asyncio
import re
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import chdir, closing, contextmanager, suppress
from pathlib import Path
from threading import Thread
from urllib.request import ProxyHandler, build_opener

import tomli_w
from cryptography import x509

from eovkit.ledger.codes import Code
from eovkit.network.plan import Plan
from eovkit.network.supervisor import Network
from eovkit.node.settings import load_identity
from eovkit.suite.pki import Authority


@contextmanager
def running(folder, prepare=lambda network: None, **options):
    """The nodes find probe_contract.py in the current folder."""
    with (
        chdir(Path(__file__).parent),
        closing(Network(folder, Plan(**{"block_seconds": 0.02} | options))) as network,
    ):
        prepare(network)
        network.up()
        yield network


@contextmanager
def net_up(folder, *options, ending=signal.SIGINT):
    command = [sys.executable, "-m", "eovkit.cli", "net", "up", "--dir", folder, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
        finally:
            process.send_signal(ending)


def commit(client, *call, **options):
    status = client.commit(endorsed := client.endorse(*call, **options))
    assert status.code is Code.VALID
    return endorsed


def eventually(condition, seconds=90):
    """The deadline only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came to that"
        time.sleep(0.05)
    return value


def metrics_of(network, name):
    address = network.members[name].settings.metrics_listen
    with build_opener(ProxyHandler({})).open(f"http://{address}/metrics", timeout=10) as response:
        return response.read().decode()


def gauge(network, name, metric):
    found = re.search(rf'^eovkit_{metric}{{channel="mychannel"}} (\S+)', metrics_of(network, name), re.MULTILINE)
    return int(float(found[1])) if found else 0


def edit_config(network, name, **changes):
    path = network.members[name].config
    path.write_text(tomli_w.dumps(tomllib.loads(path.read_text()) | changes))


def authority_of(network, msp_id):
    authority = Authority(f"{msp_id} CA")
    root = load_identity(msp_id, network.folder / msp_id / "ca.pem", network.folder / msp_id / "ca.key")
    authority.key, authority.name = root.key, x509.Name(root.certificate.subject)
    return authority


class Switchboard:
    """Carries every connection between two nodes, so that a test can cut them. A cut link swallows all."""

    def __init__(self, network):
        self.loop, self.cut_off, self.writers = asyncio.new_event_loop(), set(), {}
        for source in network.members:
            overrides = {}
            for target, member in network.members.items():
                address = member.settings.cluster_listen
                server = self.loop.run_until_complete(
                    asyncio.start_server(self.relay(source, target, address), "127.0.0.1")
                )
                overrides[address] = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
            edit_config(network, source, address_overrides=overrides)
        Thread(target=self.loop.run_forever, daemon=True).start()

    def crosses(self, link):
        return (link[0] in self.cut_off) != (link[1] in self.cut_off)

    def relay(self, source, target, address):
        async def pump(reader, writer):
            with suppress(OSError), closing(writer):
                self.writers[writer] = source, target
                while data := await reader.read(2**16):
                    if not self.crosses((source, target)):
                        writer.write(data)
                        await writer.drain()
            self.writers.pop(writer)

        async def connected(reader, writer):
            with suppress(OSError), closing(writer):
                far_reader, far_writer = await asyncio.open_connection(*address.split(":"))
                await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

        return connected

    def partition(self, *names):
        """Put these nodes on one side and all others on the other. With no names, mend it."""

        async def switch():
            for writer, link in list(self.writers.items()):
                if self.crosses(link):
                    writer.transport.abort()
            self.cut_off = set(names)

        asyncio.run_coroutine_threadsafe(switch(), self.loop).result()
