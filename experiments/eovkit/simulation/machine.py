"""A node's CPUs, disk and link."""

from heapq import heapify, heapreplace

from simpy import Environment, Event


class Servers:
    """Equal servers with one queue, first come first served. A job is one event, where a Resource needs three."""

    def __init__(self, clock: Environment, count: int = 1) -> None:
        self.clock = clock
        self.free_at = [0.0] * count
        self.given = 0.0
        """Seconds of work so far, done or queued."""

    def use(self, seconds: float, for_real: bool = True) -> Event:
        """A job that is not for real takes as long, and holds nobody up: it runs on an equal machine."""
        now = self.clock.now
        end = max(now, self.free_at[0]) + seconds
        if for_real:
            heapreplace(self.free_at, end)
            self.given += seconds
        return self.clock.timeout(end - now)

    def worked(self) -> float:
        return self.given - sum(max(end - self.clock.now, 0) for end in self.free_at)

    def grow(self, count: int) -> None:
        self.free_at += [0.0] * (count - len(self.free_at))
        heapify(self.free_at)


class Machine:
    def __init__(self, clock: Environment, vcpus: int) -> None:
        self.cpus, self.disk, self.link = Servers(clock, vcpus), Servers(clock), Servers(clock)

    @property
    def vcpus(self) -> int:
        return len(self.cpus.free_at)
