"""What an orderer and a peer process share: identity, data directory, servers, metrics, and how they end.

A node has no orderly shutdown. All that it acknowledges is on disk, so every end is like a crash.
"""

import asyncio
import logging
import os
import resource
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from threading import Thread
from typing import Any, NoReturn, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, start_http_server

from eovkit.drivers.user_code import placed
from eovkit.drivers.variant_run import VariantRun
from eovkit.ledger.errors import EovkitError, InputError, StepError
from eovkit.node.events.log import EventLog
from eovkit.node.interrupts import interruptible
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.client import Links
from eovkit.node.rpc.server import Method, TlsFiles, serve
from eovkit.node.settings import NodeSettings, load_identity, read_certificates, read_pem
from eovkit.storage.files import claim_folder
from eovkit.wire.blocks import RawBlock
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.config.loading import CHANNEL_NAME
from eovkit.wire.envelopes import channel_of
from eovkit.wire.verifier import check_joinable

HALTED = 3
_DESCRIPTORS = 10_240

Item = TypeVar("Item")


_BUCKETS = tuple(base * 10.0**power for power in range(-4, 2) for base in (1, 2.5, 5))


class Node:
    def __init__(self, settings: NodeSettings, kind: str, engine: str | None = None) -> None:
        """Call it on the event loop. A variant is in force from here on."""
        self.settings, self.loop = settings, asyncio.get_running_loop()
        self.log = logging.getLogger(settings.name)
        own, tls = settings.identity, settings.tls
        self.identity = load_identity(own.msp_id, own.certificate, own.private_key)
        if (end := self.identity.certificate.not_valid_after_utc) < datetime.now(UTC):
            raise InputError(f"{own.certificate}: expired at {end}, so other nodes would refuse this one")
        load_identity(own.msp_id, tls.certificate, tls.private_key)
        self.tls = TlsFiles(read_pem(tls.private_key), read_pem(tls.certificate), read_certificates(tls.trusted))
        self.genesis_blocks = dict(map(read_genesis, settings.genesis_blocks))
        run = VariantRun(settings.variant, on_fault=self.halt)
        if engine:
            run.require_live(engine)
        self.variant, self.user_modules = run.variant, {*run.modules}
        self._lock = claim_folder(settings.data, kind, run.name, run.digest or "")
        self._in_force = ExitStack()
        self._in_force.enter_context(self.variant.in_force())
        if run.name:
            self.log.info("runs the variant %s, and not Fabric's protocol", run.name)
        self.links = Links(self.tls, self.identity, settings.address_overrides)
        self.metrics = Metrics()
        self.events = EventLog(settings.event_log, settings.name) if settings.event_log else None
        self._running: set[object] = set()

    def folder(self, channel: str) -> Path:
        """Only on joining is the genesis block checked, so that a channel which is stored always opens."""
        if not (path := self.settings.data / channel).exists():
            try:
                check_joinable(self.genesis_blocks[channel])
            except InputError as error:
                raise InputError(f"cannot join the channel {channel}: {error}") from None
            path.mkdir()
        return path

    async def listen(self, public: Mapping[str, Method], internal: Mapping[str, Method]) -> None:
        """Clients need only check the node's certificate. Other nodes must also show theirs."""
        settings = self.settings
        self._running.add(await serve(settings.listen, public, self.tls, settings.limits, mutual=False))
        self._running.add(
            await serve(settings.cluster_listen, {**public, **internal}, self.tls, settings.limits, mutual=True)
        )
        if settings.metrics_listen:
            self.metrics.serve(settings.metrics_listen)
        self.log.info("listening on %s", settings.listen)

    def halt(self, error: BaseException) -> NoReturn:
        """A node that cannot trust its disk or a hook must stop. To go on would turn a fault into a verdict."""
        cause = placed(error, self.user_modules) or f"{type(error).__name__}: {error}"
        self.log.critical("halted, with its data in %s. %s", self.settings.data, cause)
        os._exit(HALTED)

    @contextmanager
    def storage(self) -> Iterator[None]:
        """Around a use of the disk for a request. Only a refusal may come out of it."""
        try:
            with interruptible(False):
                yield
        except (Refusal, StepError):
            raise
        except Exception as error:
            self.halt(error)

    @contextmanager
    def users_code(self) -> Iterator[None]:
        """Around a step whose errors are reported and do not halt the node, unless a variant or a store raised."""
        try:
            yield
        except (EovkitError, Refusal, StepError):
            raise
        except Exception as error:
            if placed(error, self.user_modules):
                self.halt(error)
            raise

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run a task that must not fail."""

        def finished(task: asyncio.Task[None]) -> None:
            self._running.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.halt(error)

        self._running.add(task := self.loop.create_task(work))
        task.add_done_callback(finished)

    def spawn_thread(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                self.halt(error)

        Thread(target=guarded, daemon=True).start()

    def wait_for(self, work: Awaitable[Item]) -> Item:
        """From another thread, have the event loop do something."""

        async def awaited() -> Item:
            return await work

        return asyncio.run_coroutine_threadsafe(awaited(), self.loop).result()

    def pull(self, stream: AsyncIterator[Item]) -> Iterator[Item]:
        """From another thread, read a stream."""
        while (item := self.wait_for(anext(stream, None))) is not None:
            yield item


def read_genesis(path: Path) -> tuple[str, RawBlock]:
    block = next(read_blocks(path), None)
    if block is None or block.number or not CHANNEL_NAME.fullmatch(channel := channel_of(block)):
        raise InputError(f"{path}: is not the genesis block of a channel")
    return channel, block


def run_node(start: Callable[[], Awaitable[object]], until_eof: bool) -> NoReturn:
    """Run until a signal or, if asked, until standard input closes, as it does when the parent process ends."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s: %(message)s")
    # gRPC reports, with a traceback, each caller that has gone before it could be answered.
    logging.getLogger("grpc._cython.cygrpc").addFilter(lambda record: "ExecuteBatchError" not in str(record.msg))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))
    if until_eof:
        Thread(target=lambda: (os.read(sys.stdin.fileno(), 1), os._exit(0)), daemon=True).start()

    # Running out of descriptors would halt the node, so there must be more than its connections can take.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS)), hard))
    # What contracts print goes to the log. Standard output has only the one word, and may be a pipe.
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    async def main() -> None:
        _node = await start()
        print("ready", file=output, flush=True)
        await asyncio.Event().wait()

    asyncio.run(main())
    raise AssertionError("a node runs for ever")


class Metrics:
    """What a node serves to Prometheus."""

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


class ChangeSignal:
    """A signal that something has changed, for tasks to wait on."""

    def __init__(self) -> None:
        self._loop, self._changed = asyncio.get_running_loop(), asyncio.Event()

    def notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def notify_from_thread(self) -> None:
        self._loop.call_soon_threadsafe(self.notify)

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Whether the condition came to hold in time."""
        try:
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._changed.wait()
        except TimeoutError:
            return False
        return True
