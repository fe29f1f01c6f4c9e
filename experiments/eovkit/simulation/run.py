"""One run: the machines, the channels on them, and the clients."""

from math import inf
from random import Random

from simpy import Environment, Event

from eovkit.ledger.errors import InputError
from eovkit.simulation.channel import Channel
from eovkit.simulation.engines import ENGINES
from eovkit.simulation.peer import Machine, Pace, Peer, Process
from eovkit.simulation.record import Fate, PeerRecord, Result, Unordered, summarize
from eovkit.simulation.setup import Setup, variant_of
from eovkit.simulation.variants import alone_in_force
from eovkit.workloads.workload import calls_of

# To find the peak, there are clients for so many blocks, and they rest for the time that so many take.
# Without the rest they would all come back at once, and a peer would never endorse while it commits.
_CLIENT_BLOCKS, _RESTING_BLOCKS = 8, 3


def run(setup: Setup) -> Result:
    with alone_in_force(variant_of(setup.peers[0])):
        return Run(setup).measure()


class Run:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.clock, self.random = setup, Environment(), Random(setup.seed)
        self.calls = calls_of(setup.loaded_workload, setup.seed)
        self.picks = Random(f"{setup.seed} channels")
        self.machines = [
            Machine(self.clock, node.vcpus, Pace(node, f"{setup.seed} {place}"))
            for place, node in enumerate(setup.peers)
        ]
        self.records = [PeerRecord() for _ in setup.peers]
        self.channels = [
            Channel(self.clock, setup, n, self.new_peers(), self.ended) for n in range(setup.channels)
        ]
        self.fates: list[Fate] = []
        self.unordered: list[Unordered] = []
        self.ends: list[float] = []
        self.shed: list[float] = []
        self.started = 0
        self.warm, self.done = self.clock.event(), self.clock.event()

    def new_peers(self) -> list[Peer]:
        parts = zip(self.setup.peers, self.machines, self.records, strict=True)
        return [
            ENGINES[node.engine](self.clock, self.setup, node, machine, record) for node, machine, record in parts
        ]

    def measure(self) -> Result:
        if self.setup.rate:
            self.clock.process(self.arrive(self.setup.rate))
        else:
            for _ in range(self.setup.clients or _CLIENT_BLOCKS * self.setup.block_size * self.setup.channels):
                self.start()
        self.run_until(self.warm)
        warm, before = self.clock.now, [machine.cpus.worked() for machine in self.machines]
        self.run_until(self.done)
        cpu = [
            (machine.cpus.worked() - worked) / machine.vcpus / (self.clock.now - warm or 1)
            for machine, worked in zip(self.machines, before, strict=True)
        ]
        result = summarize(self.fates, self.unordered, self.shed, self.records, warm, self.clock.now, cpu)
        if result.codes.keys() == {"REFUSED"}:
            why = next(call.why for call in reversed(self.unordered) if call.how == "REFUSED")
            raise InputError(f"no call came through. The last was refused: {why}")
        # A goodput of 0 would pass for a result, where blocks are only slow to commit.
        if not result.codes or (not result.throughput and self.is_waiting()):
            raise InputError(
                f"no block was committed in the {self.clock.now - warm:.3g} s after the warm-up. "
                "Give more `transactions`, or a lower `rate`"
            )
        return result

    def is_waiting(self) -> bool:
        return any(ticket.awaited for channel in self.channels for ticket in channel.ordered.values())

    def run_until(self, event: Event) -> None:
        while not event.processed:
            if self.clock.peek() == inf:
                raise InputError(
                    f"after {len(self.ends):,} calls, the variant's cutter or engine holds all the rest"
                )
            self.clock.step()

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
            if self.started - len(self.ends) < (self.setup.clients or inf):
                self.start()
            else:
                self.shed.append(self.clock.now)
            self.passed(self.started + len(self.shed))

    def ended(self, fate: Fate | Unordered) -> None:
        self.ends.append(self.clock.now)
        if isinstance(fate, Fate):
            self.fates.append(fate)
        else:
            self.unordered.append(fate)
        if not self.setup.rate:
            self.passed(len(self.ends))
            self.clock.process(self.rest())

    def passed(self, count: int) -> None:
        if count == self.setup.transactions // 3:
            self.warm.succeed()
        if count == self.setup.transactions:
            self.done.succeed()

    def rest(self) -> Process:
        if self.fates and not self.setup.clients:
            block = self.setup.block_size * self.setup.channels
            # Where few calls commit, the time of three blocks would be so long a rest that the load died away.
            since = max(
                self.fates[max(len(self.fates) - _RESTING_BLOCKS * block - 1, 0)].committed,
                self.ends[max(len(self.ends) - (_RESTING_BLOCKS + 1) * block - 1, 0)],
            )
            if seconds := self.clock.now - since:
                yield self.clock.timeout(self.random.expovariate(1 / seconds))
        self.start()
