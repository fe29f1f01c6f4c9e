"""A client's view of any of the designs: transactions on keys, and Verify."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import TypeVar

from eovkit.bench.load import threads
from eovkit.hybrids.layout import Layout
from eovkit.hybrids.rpc import Refused, Remote
from eovkit.hybrids.values import VALID, Row, Status, User
from eovkit.ledger.errors import ToolError

T = TypeVar("T")

PATIENCE = 30
_LOADED_KEYS, _LOADED_BYTES, _LOADERS = 100, 100_000, 8


class Transaction(ABC):
    """It talks to one node, and keeps its writes until the commit."""

    def __init__(self, node: Remote) -> None:
        self.node = node
        self.reads: dict[str, Row] = {}
        self.writes: dict[str, str] = {}

    def get(self, key: str) -> str | None:
        return self.writes[key] if key in self.writes else self.row(key).value

    def row(self, key: str) -> Row:
        if key not in self.reads:
            self.reads[key] = self.node.call(Row, "get", key)
        return self.reads[key]

    def set(self, key: str, value: str) -> None:
        self.writes[key] = value

    def commit(self, wait: bool = True) -> list[Status]:
        """One status, or one for each key where the design has no transactions on several."""
        return [self.query(tx_id, PATIENCE) if wait else Status(tx_id) for tx_id in self.send()]

    def query(self, tx_id: str, seconds: float = 0) -> Status:
        return self.node.call(Status, "query", tx_id, seconds)

    @abstractmethod
    def send(self) -> list[str]:
        """The ids, once the node has taken the writes."""


class Store(ABC):
    def __init__(self, layout: Layout) -> None:
        self.layout, self.user, self._turns = layout, User(), count()
        self.nodes = [Remote(layout.ports[f"node{index}"]) for index in range(layout.design.nodes)]

    def node(self, index: int | None) -> Remote:
        """Without an index, each in turn."""
        return self.nodes[next(self._turns) % len(self.nodes) if index is None else index]

    @abstractmethod
    def begin(self, node: int | None = None) -> Transaction: ...

    @abstractmethod
    def verify(self, key: str, node: int) -> bool:
        """Whether a majority bears out what that node serves for the key."""

    def load(self, rows: Mapping[str, str]) -> None:
        def write(keys: list[str]) -> set[str]:
            transaction = self.begin()
            transaction.writes = {key: rows[key] for key in keys}
            return {status.code for status in transaction.commit()}

        keys, size = list(rows), max(min(_LOADED_KEYS, _LOADED_BYTES // max([1, *map(len, rows.values())])), 1)
        with threads(_LOADERS) as loaders:
            for codes in loaders.map(write, [keys[first : first + size] for first in range(0, len(keys), size)]):
                if codes != {VALID}:
                    raise ToolError(f"a transaction that loads the keys got {min(codes - {VALID})}")

    def close(self) -> None:
        for node in self.nodes:
            node.close()


def majority(witnesses: Sequence[T], confirms: Callable[[T], bool | None]) -> bool:
    """A witness that is behind answers None. It is asked again, as is one that is down."""
    needed, undecided, deadline = len(witnesses) // 2 + 1, list(witnesses), time.monotonic() + PATIENCE
    while 0 < needed <= len(undecided) and time.monotonic() < deadline:
        witness = undecided.pop(0)
        try:
            answer = confirms(witness)
        except Refused:
            answer = None
        if answer is None:
            undecided.append(witness)
            time.sleep(0.02)
        needed -= answer is True
    return not needed
