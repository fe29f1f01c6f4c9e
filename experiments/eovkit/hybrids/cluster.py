"""Starts a design's engines and nodes on loopback, and stops them."""

import socket
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path

from eovkit.bench.load import new_folder
from eovkit.hybrids.layout import HOST, NODE_STAGE, Design, Layout, Service
from eovkit.hybrids.node import blueprint_of
from eovkit.hybrids.rpc import Refused
from eovkit.network.layout import free_addresses
from eovkit.network.supervisor import Supervisor, tethered


class Cluster:
    def __init__(self, design: Design, folder: Path, rows: Mapping[str, str]) -> None:
        blueprint, nodes = blueprint_of(design), range(design.nodes)
        names = [*blueprint.shared, *(f"{part}{index}" for part in ("node", *blueprint.parts) for index in nodes)]
        ports = [int(address.rpartition(":")[2]) for address in free_addresses(HOST, len(names))]
        self.layout = Layout(design, str(folder.resolve()), dict(zip(names, ports, strict=True)))
        self.layout.save()
        command = [sys.executable, "-P", "-m", "eovkit.hybrids.node", self.layout.root]
        self.services = [
            *blueprint.services(self.layout, rows),
            *(Service(f"node{index}", [*command, str(index)], index, NODE_STAGE) for index in nodes),
        ]
        self.supervisor, self.store = Supervisor(), blueprint.store(self.layout)

    def start(self) -> None:
        """Whatever is not running. Returns once every node can take transactions."""
        stopped = [one for one in self.services if one.name not in self.supervisor.processes]
        start_services(self.supervisor, self.layout, stopped)
        self.supervisor.wait_until("every node is ready", self._is_ready)

    def _is_ready(self) -> bool:
        try:
            return all(node.call(bool, "ready") for node in self.store.nodes)
        except Refused:
            return False

    def kill(self, node: int) -> None:
        """With its database and its consensus engine, and with no warning."""
        for service in self.services:
            if service.node == node:
                self.supervisor.kill(service.name)

    def replicas_agree(self) -> bool:
        design, digests = self.layout.design, [node.call(str, "digest") for node in self.store.nodes]
        return all(len({digests[index] for index in design.members(shard)}) == 1 for shard in range(design.shards))

    def settle(self) -> None:
        self.supervisor.wait_until("the replicas are equal", self.replicas_agree)

    def close(self) -> None:
        self.store.close()
        self.supervisor.close()


@contextmanager
def running(design: Design, rows: Mapping[str, str], folder: Path | None = None) -> Iterator[Cluster]:
    """A new cluster that holds the rows. Without a folder, it leaves nothing behind."""
    with new_folder(folder) as root, closing(Cluster(design, root, rows)) as cluster:
        cluster.start()
        cluster.store.load(rows)
        cluster.settle()
        yield cluster


def start_services(supervisor: Supervisor, layout: Layout, services: Iterable[Service]) -> None:
    """Stage by stage. Returns once each listens."""
    for _, stage in groupby(sorted(services, key=lambda one: one.stage), lambda one: one.stage):
        commands = {service.name: service.command for service in stage}
        for name, command in commands.items():
            supervisor.spawn(name, tethered(command), layout.folder(name) / "output.log", layout.folder(name))
        for name in commands:
            supervisor.wait_until(f"{name} listens", partial(listens, layout.ports[name]))


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
