"""A workload, and the seeded stream of calls that it makes."""

import json
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, cycle
from random import Random
from string import ascii_letters
from typing import Literal, NamedTuple, TypeAlias

from eovkit.ledger.errors import InputError

Distribution: TypeAlias = Literal["uniform", "zipf", "latest"]

_SCATTER = 2_147_483_647  # a prime above any number of keys, so multiplying by it permutes them


MODULE = "eovkit.workloads.contract"
_OPENING_BALANCE = 10**9
_FIELD_BYTES = 32


@lru_cache(maxsize=8)
def _cumulative_weights(keys: int, skew: float) -> list[float]:
    return list(accumulate(rank**-skew for rank in range(1, keys + 1)))


def pick(random: Random, keys: int, distribution: Distribution, skew: float) -> int:
    """Which of a contract's keys a call picks, by YCSB's distributions (Cooper et al., 2010).

    Zipf's popular keys are scattered. The latest are those that were loaded last.
    """
    if distribution == "uniform":
        return random.randrange(keys)
    weights = _cumulative_weights(keys, skew)
    rank = bisect(weights, random.random() * weights[-1], hi=keys - 1)
    return keys - 1 - rank if distribution == "latest" else rank * _SCATTER % keys


class Call(NamedTuple):
    contract: str
    arguments: tuple[str, ...]
    """The function first."""
    query: bool = False
    """It only reads, and its client has no use for a transaction."""


@dataclass(frozen=True)
class Workload:
    operation: Literal["bank", "write", "update", "amend"]
    """The function of the contract that changes state."""
    keys: int = 100_000
    """In each contract."""
    touched: int = 1
    """The keys in a read, a write or an update."""
    value_bytes: int = 20
    read_share: float = 0
    distribution: Distribution = "uniform"
    skew: float = 0.99
    contracts: int = 1
    crossing: float = 0
    """The share of transactions that call several contracts."""
    crossed: int = 2
    """How many those call."""

    def __post_init__(self) -> None:
        if self.keys < max(self.touched, 2):
            raise InputError(f"this workload needs at least {max(self.touched, 2)} keys")
        if self.crossing and self.contracts < self.crossed:
            raise InputError(f"calls across contracts need at least {self.crossed} contracts")

    @cached_property
    def contract_names(self) -> list[str]:
        return [f"contract{number}" for number in range(1, self.contracts + 1)]

    @cached_property
    def value(self) -> str:
        """What every key holds at the start."""
        if self.operation == "bank":
            return json.dumps({"checking": _OPENING_BALANCE, "savings": _OPENING_BALANCE})
        if self.operation == "amend":
            fields = range(max(self.value_bytes // _FIELD_BYTES, 1))
            return json.dumps({f"field{number:03}": "x" * (_FIELD_BYTES - 16) for number in fields})
        return "x" * self.value_bytes

    @staticmethod
    def key(number: int) -> str:
        return f"key{number:08}"

    def calls(self, random: Random) -> Iterator[Call]:
        # A write that changed nothing would be cheaper in Ethereum.
        for letter in cycle(ascii_letters):
            if random.random() < self.read_share:
                yield Call(random.choice(self.contract_names), ("read", *self._pick(random, self.touched)), True)
            elif random.random() < self.crossing:
                own, *others = random.sample(self.contract_names, self.crossed)
                parts = [self._change(random, letter), *((one, *self._change(random, letter)) for one in others)]
                yield Call(own, ("together", *map(json.dumps, parts)))
            else:
                yield Call(random.choice(self.contract_names), self._change(random, letter))

    def _pick(self, random: Random, count: int) -> list[str]:
        picked: dict[int, None] = {}
        while len(picked) < count:
            picked[pick(random, self.keys, self.distribution, self.skew)] = None
        return [*map(self.key, picked)]

    def _change(self, random: Random, letter: str) -> tuple[str, ...]:
        if self.operation == "amend":
            return "amend", *self._pick(random, 1), "field000", f"{random.getrandbits(64):016x}"
        if self.operation != "bank":
            return self.operation, letter * self.value_bytes, *self._pick(random, self.touched)
        (one, other), amount = self._pick(random, 2), str(random.randint(1, 100))
        return "bank", *random.choice(
            [
                ("balance", one),
                ("deposit_checking", one, amount),
                ("transact_savings", one, amount),
                ("write_check", one, amount),
                ("send_payment", one, other, amount),
                ("amalgamate", one, other),
            ]
        )


WORKLOADS = {
    "smallbank": Workload("bank"),
    "ycsb-a": Workload("write", value_bytes=1000, read_share=0.5, distribution="zipf"),
    "ycsb-b": Workload("write", value_bytes=1000, read_share=0.95, distribution="zipf"),
    "ycsb-c": Workload("write", value_bytes=1000, read_share=1, distribution="zipf"),
    **{f"write-{count}": Workload("write", touched=count) for count in (1, 3, 5)},
    **{f"read-write-{count}": Workload("update", touched=count) for count in (1, 3, 5)},
    "documents": Workload("amend", value_bytes=2730),
}


def workload_named(name: str) -> Workload:
    if name.lower() not in WORKLOADS:
        raise InputError(f"there is no workload {name}, only {', '.join(WORKLOADS)}")
    return WORKLOADS[name.lower()]
