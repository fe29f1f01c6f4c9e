"""The hybrids on up to 64 machines, under YCSB A. It models messages and time, and runs none of their code.

As in Ge et al., a client goes on once a node has taken its write, and a write counts when it is committed.
docs/reference/simulator.md derives the costs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from simpy import Container, Environment, Event

from eovkit.simulation.peer import Machine, Process, Servers

RECORD_BYTES = 1000
BROKER_MESSAGE = 1 / 200_000
TENDERMINT_MESSAGE, TENDERMINT_APPLY = 0.207e-3, 0.516e-3


class Costs(NamedTuple):
    protocol: str
    clients: int
    block_size: int
    serve: float = 0
    """Processor time for a call, at its node."""
    apply: float = 0
    """Processor time for a write, at every node."""
    read_wait: float = 0
    write_wait: float = 0


COSTS = {
    "veritas-kafka": Costs("kafka", 256, 100, serve=80e-6, apply=33e-6),
    "veritas-tendermint": Costs("tendermint", 256, 530, apply=TENDERMINT_APPLY),
    "bigchaindb": Costs("tendermint", 4, 530, apply=TENDERMINT_APPLY, read_wait=0.0156, write_wait=0.030),
    "blockchaindb": Costs("clique", 256, 15, serve=4 / 13_124),
}


@dataclass(frozen=True)
class Deployment:
    system: str
    nodes: int = 4
    round_trip: float = 0.0002
    bits_a_second: float = 10e9


class Result(NamedTuple):
    throughput: float
    messages: float
    """For each block."""


class Run:
    def __init__(self, deployment: Deployment, seed: int) -> None:
        self.deployment, self.costs, self.random = deployment, COSTS[deployment.system], Random(seed)
        self.clock = Environment()
        self.machines = [Machine(self.clock, 1) for _ in range(deployment.nodes)]
        self.broker = Machine(self.clock, 1)
        # Clients are held up once two blocks' worth of writes wait.
        self.waiting = Container(self.clock, 2 * self.costs.block_size)
        self.commits: list[tuple[float, int, int]] = []
        """Each block's time, writes and messages."""

    def finish(self, writes: int) -> Result:
        protocols: dict[str, tuple[Callable[[], Process], int]] = {
            "kafka": (self.kafka, 2 * len(self.machines)),
            "tendermint": (self.tendermint, 1),
            "clique": (self.clique, 1),
        }
        protocol, blocks_at_once = protocols[self.costs.protocol]
        for process in [self.client] * self.costs.clients + [protocol] * blocks_at_once:
            self.clock.process(process())
        committed = 0
        while committed < writes or len(self.commits) < 6 * blocks_at_once:
            before = len(self.commits)
            self.clock.step()
            committed += sum(size for _, size, _ in self.commits[before:])
        (start, _, _), *counted = self.commits[len(self.commits) // 3 :]
        # There is a read for every write.
        throughput = 2 * sum(size for _, size, _ in counted) / (counted[-1][0] - start)
        return Result(throughput, sum(messages for _, _, messages in counted) / len(counted))

    def client(self) -> Process:
        while True:
            writes = self.random.random() < 0.5
            wait = self.costs.write_wait if writes else self.costs.read_wait
            yield self.clock.timeout(self.deployment.round_trip + wait)
            if self.costs.serve:
                yield self.random.choice(self.machines).cpus.use(self.costs.serve)
            if writes:
                yield self.waiting.put(1)

    def hop(self) -> Event:
        return self.clock.timeout(self.deployment.round_trip / 2)

    def carry(self, link: Servers, records: int) -> Event:
        return link.use(8 * RECORD_BYTES * records / self.deployment.bits_a_second)

    def everywhere(self, seconds: float) -> Event:
        return self.clock.all_of([machine.cpus.use(seconds) for machine in self.machines])

    def kafka(self) -> Process:
        """A block and the others' votes go to the broker, and every node reads each of them."""
        nodes, size = len(self.machines), self.costs.block_size
        while True:
            yield self.waiting.get(size)
            yield self.hop()
            yield self.broker.cpus.use((1 + nodes) * BROKER_MESSAGE)
            yield self.carry(self.broker.link, nodes * size)
            yield self.hop()
            yield self.everywhere(size * self.costs.apply)
            yield self.hop()
            yield self.broker.cpus.use((nodes - 1) * (1 + nodes) * BROKER_MESSAGE)
            yield self.hop()
            self.commits.append((self.clock.now, size, nodes * (1 + nodes)))

    def tendermint(self) -> Process:
        """Gossip brings each node every transaction, prevote and precommit from each of its peers."""
        nodes = len(self.machines)
        while True:
            yield self.waiting.get(size := max(min(int(self.waiting.level), self.costs.block_size), 1))
            yield self.clock.all_of([self.carry(machine.link, size * nodes) for machine in self.machines])
            for items in (size, nodes, nodes):
                yield self.hop()
                yield self.everywhere(items * (nodes - 1) * TENDERMINT_MESSAGE)
            yield self.everywhere(size * self.costs.apply)
            self.commits.append((self.clock.now, size, nodes * (nodes - 1) * (size + 2 * nodes)))

    def clique(self) -> Process:
        """The signer sends a block to the others once a second, without waiting for them."""
        nodes, size = len(self.machines), self.costs.block_size
        while True:
            yield self.waiting.get(size)
            yield self.clock.timeout(1) & self.carry(self.machines[0].link, size * (nodes - 1))
            self.commits.append((self.clock.now, size, nodes - 1))


def simulate_hybrid(deployment: Deployment, blocks: int, seed: int) -> Result:
    return Run(deployment, seed).finish(blocks * COSTS[deployment.system].block_size)
