"""Which of a contract's keys a call picks, by YCSB's distributions (Cooper et al., 2010)."""

from bisect import bisect
from functools import lru_cache
from itertools import accumulate
from random import Random
from typing import Literal, TypeAlias

Distribution: TypeAlias = Literal["uniform", "zipf", "latest"]

_SCATTER = 2_147_483_647  # a prime above any number of keys, so multiplying by it permutes them


@lru_cache(maxsize=8)
def _cumulative_weights(keys: int, skew: float) -> list[float]:
    return list(accumulate(rank**-skew for rank in range(1, keys + 1)))


def pick(random: Random, keys: int, distribution: Distribution, skew: float) -> int:
    """Zipf's popular keys are scattered. The latest are those that were loaded last."""
    if distribution == "uniform":
        return random.randrange(keys)
    weights = _cumulative_weights(keys, skew)
    rank = bisect(weights, random.random() * weights[-1], hi=keys - 1)
    return keys - 1 - rank if distribution == "latest" else rank * _SCATTER % keys
