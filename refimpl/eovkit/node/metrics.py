"""A node's Prometheus metrics."""

from contextlib import AbstractContextManager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, start_http_server

from eovkit.ledger.errors import InputError

_BUCKETS = tuple(base * 10.0**power for power in range(-4, 2) for base in (1, 2.5, 5))


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.phases = Histogram(
            "eovkit_phase_seconds", "Time in each phase", ["channel", "phase"], buckets=_BUCKETS, registry=registry
        )
        self.height = Gauge("eovkit_height", "Blocks stored and wholly decided", ["channel"], registry=registry)
        self.codes = Counter("eovkit_transactions", "Transactions judged", ["channel", "code"], registry=registry)
        self.deferred = Gauge("eovkit_deferred", "Transactions deferred now", ["channel"], registry=registry)
        self.leads = Gauge("eovkit_is_leader", "Whether this orderer leads", ["channel"], registry=registry)

    def timing(self, channel: str, phase: str) -> AbstractContextManager[object]:
        return self.phases.labels(channel, phase).time()

    def serve(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        try:
            start_http_server(int(port), host.strip("[]"), self.registry)
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot serve metrics on {address}: {error}") from None
