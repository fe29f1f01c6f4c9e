"""One run: the machines, the channels on them, and the clients."""

from random import Random

from simpy import Environment

from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.ledger.errors import InputError
from eovkit.simulation.channel import Channel
from eovkit.simulation.engines import ENGINES
from eovkit.simulation.peer import Machine, Peer, Process
from eovkit.simulation.record import Fate, PeerRecord, Result, summarize
from eovkit.simulation.setup import Setup

# To find the peak, there are clients for so many blocks, and they rest for the time that so many take.
# Without the rest they would all come back at once, and a peer would never endorse while it commits.
_CLIENT_BLOCKS, _RESTING_BLOCKS = 8, 3

_CLASS_OF = {"serial": "serial", "pipelined": "pipeline", "sparse": "sparse_peer"}


def simulate(setup: Setup) -> Result:
    return Run(setup).finish()


def common_functions(setup: Setup) -> Variant:
    """The variant whose functions every node runs. A variant that would not be wholly in force is refused."""
    for node in setup.nodes:
        rules = node.rules
        alike = [other for other in setup.nodes if other.rules == rules]
        if unused := rules.parts - rules.functions.keys() - {_CLASS_OF[other.engine] for other in alike}:
            raise InputError(f"the variant {node.variant} changes the {min(unused)}, which none of its nodes runs")
        if rules.functions and len(alike) < len(setup.nodes):
            raise InputError(
                f"the variant {node.variant} replaces functions, which all nodes share. Give it to every node."
            )
    return next((node.rules for node in setup.nodes if node.rules.functions), REFERENCE)


class Run:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.clock, self.random = setup, Environment(), Random(setup.seed)
        self.variant = common_functions(setup)
        self.calls = setup.workload.calls(Random(f"{setup.seed} calls"))
        self.picks = Random(f"{setup.seed} channels")
        self.machines = [Machine(self.clock, node.vcpus) for node in setup.nodes]
        self.records = [PeerRecord() for _ in setup.nodes]
        self.channels = [
            Channel(self.clock, setup, n, self.new_peers(), self.ended) for n in range(setup.channels)
        ]
        self.fates: list[Fate] = []
        self.started = self.lost = 0
        self.warm, self.done = self.clock.event(), self.clock.event()

    def new_peers(self) -> list[Peer]:
        parts = zip(self.setup.nodes, self.machines, self.records, strict=True)
        return [ENGINES[node.engine](self.clock, self.setup, node, *rest) for node, *rest in parts]

    def finish(self) -> Result:
        with self.variant.in_force():
            return self.measure()

    def measure(self) -> Result:
        if self.setup.rate:
            self.clock.process(self.arrive(self.setup.rate))
        else:
            for _ in range(self.setup.clients or _CLIENT_BLOCKS * self.setup.block_size * self.setup.channels):
                self.start()
        self.clock.run(self.warm)
        warm, before = self.clock.now, [machine.cpus.worked() for machine in self.machines]
        self.clock.run(self.done)
        cpu = [
            (machine.cpus.worked() - worked) / machine.vcpus / (self.clock.now - warm)
            for machine, worked in zip(self.machines, before, strict=True)
        ]
        return summarize(self.fates, self.records, warm, cpu, self.lost)

    def start(self) -> None:
        self.started += 1
        # Arrivals dealt out in turn would make all the channels cut their blocks at once.
        channel = (
            self.picks.choice(self.channels)
            if self.setup.rate
            else self.channels[self.started % len(self.channels)]
        )
        self.clock.process(channel.transact(next(self.calls), str(self.started)))

    def arrive(self, rate: float) -> Process:
        while True:
            yield self.clock.timeout(self.random.expovariate(rate))
            self.start()
            self.passed(self.started)

    def ended(self, fate: Fate | None) -> None:
        if fate:
            self.fates.append(fate)
        else:
            self.lost += 1
        if not self.setup.rate:
            self.passed(len(self.fates) + self.lost)
            self.clock.process(self.rest())

    def passed(self, count: int) -> None:
        if count == self.setup.transactions // 3:
            self.warm.succeed()
        if count == self.setup.transactions:
            self.done.succeed()

    def rest(self) -> Process:
        recent = self.fates[-_RESTING_BLOCKS * self.setup.block_size * self.setup.channels - 1 :]
        if recent and not self.setup.clients and (seconds := self.clock.now - recent[0].committed):
            yield self.clock.timeout(self.random.expovariate(1 / seconds))
        self.start()
