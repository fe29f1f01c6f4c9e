"""The papers' workloads: each is a mix of calls of one contract, on keys that all start with one value."""

import json
from bisect import bisect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, cycle
from random import Random
from string import ascii_letters
from typing import Literal, TypeAlias

from eovkit.ledger.errors import InputError
from eovkit.workloads.calls import Call
from eovkit.workloads.numbers import require_choice, require_numbers

Distribution: TypeAlias = Literal["uniform", "zipf", "latest"]
Operation: TypeAlias = Literal["bank", "write", "update", "amend"]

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


def key_name(number: int) -> str:
    return f"key{number:08}"


@dataclass(frozen=True)
class Filled(Mapping[str, str]):
    """So many keys with one value. It takes no memory."""

    count: int
    value: str

    def __getitem__(self, key: str) -> str:
        if (
            key[3:].isdecimal()
            and len(key) < 20
            and (number := int(key[3:])) < self.count
            and key == key_name(number)
        ):
            return self.value
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return map(key_name, range(self.count))

    def __len__(self) -> int:
        return self.count


@dataclass(frozen=True)
class Mix:
    operation: Operation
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
        require_numbers(self, keys=0, touched=1, value_bytes=1, contracts=1, crossed=2)
        require_numbers(self, read_share=0.0, skew=0.0, crossing=0.0)
        if max(self.read_share, self.crossing) > 1:
            raise InputError("`read_share` and `crossing` are shares, from 0 to 1")
        require_choice(self.operation, Operation)
        require_choice(self.distribution, Distribution)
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

    def __call__(self, random: Random) -> Iterator[Call]:
        # A write that changed nothing would be cheaper in Ethereum.
        for letter in cycle(ascii_letters):
            if random.random() < self.read_share:
                yield Call(
                    random.choice(self.contract_names), "read", *self._pick(random, self.touched), query=True
                )
            elif random.random() < self.crossing:
                own, *others = random.sample(self.contract_names, self.crossed)
                parts = [self._change(random, letter), *((one, *self._change(random, letter)) for one in others)]
                yield Call(own, "together", *map(json.dumps, parts))
            else:
                yield Call(random.choice(self.contract_names), *self._change(random, letter))

    def _pick(self, random: Random, count: int) -> list[str]:
        picked: dict[int, None] = {}
        while len(picked) < count:
            picked[pick(random, self.keys, self.distribution, self.skew)] = None
        return [*map(key_name, picked)]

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


MIXES = {
    "smallbank": Mix("bank"),
    "ycsb-a": Mix("write", value_bytes=1000, read_share=0.5, distribution="zipf"),
    "ycsb-b": Mix("write", value_bytes=1000, read_share=0.95, distribution="zipf"),
    "ycsb-c": Mix("write", value_bytes=1000, read_share=1, distribution="zipf"),
    **{f"write-{count}": Mix("write", touched=count) for count in (1, 3, 5)},
    **{f"read-write-{count}": Mix("update", touched=count) for count in (1, 3, 5)},
    "documents": Mix("amend", value_bytes=2730),
}


def mix_named(name: str) -> Mix:
    if name.lower() not in MIXES:
        raise InputError(f"there is no workload {name}, only {', '.join(MIXES)}. Give your own as MODULE:NAME")
    return MIXES[name.lower()]
