"""What measure.py compares: clients add to counters, by reading them or by increments."""

from collections.abc import Iterator
from random import Random

import counters
import increments

from eovkit.api import Call, Variant, Workload

KEYS = [10, 30, 100, 1000]


def workload(function: str, keys: int) -> Workload:
    def calls(random: Random) -> Iterator[Call]:
        while True:
            yield Call("counters", function, f"counter{random.randrange(keys)}")

    return Workload({"counters": counters}, calls)


def designs(keys: int) -> dict[str, tuple[Workload, Variant]]:
    return {
        "Fabric": (workload("read_and_add", keys), Variant()),
        "increments": (workload("increment", keys), increments.repaired),
    }
