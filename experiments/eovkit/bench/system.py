"""All that the load generator asks of a system."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import NamedTuple, Protocol

from eovkit.workloads.calls import Call

SUCCESSES = ("VALID", "ANSWERED")
"""A transaction that took effect, and a query."""


class Receipt(NamedTuple):
    code: "Future[str]"
    """It comes later if the client does not wait for commits."""
    phases: Mapping[str, float]
    """Seconds."""

    @staticmethod
    def of(code: str, phases: Mapping[str, float]) -> "Receipt":
        known: Future[str] = Future()
        known.set_result(code)
        return Receipt(known, phases)


class System(Protocol):
    def perform(self, call: Call) -> Receipt:
        """Returns when a client would go on. Many threads call it at once."""
