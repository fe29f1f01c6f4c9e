"""What measure.py compares: clients copy one key to another, with and without reordering."""

from collections.abc import Iterator
from random import Random

import copies
import reordering

from eovkit.api import Call, Variant, Workload

KEYS = [30, 100, 300, 1000]


def designs(keys: int) -> dict[str, tuple[Workload, Variant]]:
    def calls(random: Random) -> Iterator[Call]:
        while True:
            yield Call("copies", "copy", *(f"key{number}" for number in random.sample(range(keys), 2)))

    workload = Workload({"copies": copies}, calls, {"copies": {f"key{number}": "v" for number in range(keys)}})
    return {"Fabric": (workload, Variant()), "reordering": (workload, reordering.repaired)}
