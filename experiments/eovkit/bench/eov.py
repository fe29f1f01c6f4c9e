"""The reference network as a system to measure."""

import re
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from pathlib import Path
from threading import Event, Lock, Thread
from typing import IO, TypeAlias

import grpc
from fabric_protos.common import common_pb2
from fabric_protos.orderer import ab_pb2
from fabric_protos.peer import events_pb2
from msgspec.structs import replace

from eovkit.bench.load import (
    SHOWN,
    SUCCESSES,
    UNANSWERED,
    Load,
    Measurement,
    Receipt,
    Route,
    Wait,
    measure,
    new_folder,
    threads,
)
from eovkit.bench.names import module_folders, require_importable
from eovkit.contracts.loading import LOAD, LOADABLE
from eovkit.drivers.user_code import discarded_afterwards, load_store
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError, ToolError
from eovkit.network.plan import Plan
from eovkit.network.supervisor import Network, readings
from eovkit.node import rpc
from eovkit.node.orderer.chain import DROPPED
from eovkit.node.peer.gateway import NO_ENDORSER, TOO_FEW
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.client import Client, Endorsed, load_connection, refusal_from
from eovkit.node.settings import OrdererSettings, PeerSettings, Tuning
from eovkit.wire.envelopes.requests import seek, status_name
from eovkit.workloads.calls import Call
from eovkit.workloads.workload import Workload, calls_of

_PATIENCE, _LOG_SECONDS = 30, 0.01
_DROP = re.compile(re.escape(DROPPED).encode() + rb" '(\w+)'")
_LOADED_KEYS, _LOADED_BYTES, _LOADERS = 1000, 400_000, 8
_SET_UP_AT_ONCE, _ERROR_LENGTH = 100, 500
_TELLING_CALLS = 10
"""A function that is called less often may be refused each time by chance."""

Gateways: TypeAlias = Iterator[tuple[Client, str]]
"""Clients without end, each with its MSP id."""


def bench_eov(
    plan: Plan,
    workload: Workload,
    load: Load,
    wait: Wait = "org-any",
    route: Route = "gateway",
    folder: Path | None = None,
    client_org: str | None = None,
) -> Measurement:
    """One measurement, from an empty folder to its figures."""
    if client_org not in (None, *plan.org_names):
        raise InputError(f"the clients' organisation is {client_org}, and there are {', '.join(plan.org_names)}")
    with running(plan, workload, folder) as network, closing(Eov(network, wait, route, client_org)) as system:
        system.load(workload)
        measurement = system.measure(workload, load)
    if workload.chaincodes:
        require_working(measurement)
    return measurement


def require_working(measurement: Measurement) -> None:
    """What is left of a run whose chaincode went away, or refused all calls of a function, measures nothing."""
    counts = Counter[tuple[str, str]]()
    for one in measurement.refused:
        counts[one.contract, one.function] += one.count
    failed = [
        one
        for one in measurement.refused
        if one.code in UNANSWERED
        or not measurement.goodput
        or counts[one.contract, one.function] == one.calls >= _TELLING_CALLS
    ]
    if failed:
        raise ToolError("\n  ".join(["calls failed, so there are no figures:", *map(str, failed[:SHOWN])]))


@contextmanager
def running(plan: Plan, workload: Workload, folder: Path | None = None) -> Iterator[Network]:
    """A new network with the workload's contracts. Without a folder, it leaves nothing behind."""
    plan = replace(
        plan, contracts=plan.contracts | modules_of(workload), chaincodes=plan.chaincodes | workload.chaincodes
    )
    store = load_store(plan.store) if plan.store and not folder else None
    with new_folder(folder) as root, discarded_afterwards(store, root), closing(Network(root, plan)) as network:
        network.module_folders = module_folders()
        network.up()
        yield network


def modules_of(workload: Workload) -> dict[str, str]:
    """For a plan."""
    for name, contract in workload.code.items():
        require_importable(f"the contract {name}", contract.name, [one for one, _ in contract.functions.values()])
    return {name: contract.name + LOADABLE for name, contract in workload.code.items()}


def loading_calls(workload: Workload) -> Iterator[Call]:
    for contract, values in workload.state.items():
        rows, size = list[str | bytes](), 0
        for key, value in values.items():
            if rows and (len(rows) == 2 * _LOADED_KEYS or size + len(value) > _LOADED_BYTES):
                yield Call(contract, LOAD, *rows)
                rows, size = [], 0
            rows += key, value
            size += len(key) + len(value)
        if rows:
            yield Call(contract, LOAD, *rows)


class Eov:
    """Calls go to the endorsing peers in turn, each from a client of that peer's organisation."""

    def __init__(
        self, network: Network, wait: Wait = "org-any", route: Route = "gateway", client_org: str | None = None
    ) -> None:
        """With a `client_org`, only that organisation's peers and clients are used."""
        self.network, self._resources = network, ExitStack()
        peers = {name: one.settings for name, one in network.members.items() if one.is_serving_peer}
        self.commits = Commits({name: settings.identity.msp_id for name, settings in peers.items()})
        self.use(wait, route)
        self._contract_seconds: float = network.plan.tuning.get("contract_seconds", Tuning().contract_seconds)
        gateways = []
        for name, settings in peers.items():
            self.commits.listen(name, client := self._keep(network.client(name, seconds=_PATIENCE)))
            if isinstance(settings, PeerSettings) and settings.endorses:
                gateways.append((client, settings.identity.msp_id))
        wanted = [network.plan.msp_id_of(client_org)] if client_org else network.plan.msp_ids
        gateways = [(client, msp_id) for client, msp_id in gateways if msp_id in wanted]
        self.gateways = cycle(gateways)
        self.first_gateways = cycle([one for one in gateways if one[1] == wanted[0]])
        """Of one organisation, since a chaincode may care who sets it up."""
        if network.plan.variant:
            self._resources.callback((closed := Event()).set)
            for member in network.members.values():
                if isinstance(member.settings, OrdererSettings):
                    Thread(
                        target=self.commits.follow_drops, args=(member.log.open("rb"), closed), daemon=True
                    ).start()

    def use(self, wait: Wait, route: Route) -> None:
        self.wait = wait
        self.orderer = None if route == "gateway" else self._keep(self._orderer(leading=route == "leader"))

    def measure(self, workload: Workload, load: Load) -> Measurement:
        """It fails if a node has stopped, or if two peers disagree."""
        measurement = measure(self, calls_of(workload, load.seed), load)
        self.network.require_running()
        if self.commits.fork:
            raise ToolError(self.commits.fork)
        return measurement

    def _keep(self, client: Client) -> Client:
        return self._resources.enter_context(closing(client))

    def close(self) -> None:
        self._resources.close()
        self.commits.abandon()

    def _orderer(self, leading: bool) -> Client:
        for member in self.network.members.values():
            settings = member.settings
            if isinstance(settings, OrdererSettings) and readings(settings)["eovkit_is_leader"] == leading:
                connection = load_connection(self.network.folder, endpoint=settings.listen)
                return Client(replace(connection, tls_ca=settings.tls.trusted), _PATIENCE)
        raise InputError(f"no orderer is a {'leader' if leading else 'follower'}")

    def load(self, workload: Workload) -> None:
        """Give every key its first value, and then make the set-up calls. Every peer commits all that."""
        with threads(_LOADERS) as loaders:
            for code in loaders.map(self._load, loading_calls(workload)):
                if code != "VALID":
                    raise ToolError(f"a transaction that loads the keys got {code}")
        with threads(_SET_UP_AT_ONCE) as callers:
            for step in workload.setup_steps:
                for start in range(0, len(step), _SET_UP_AT_ONCE):
                    self._set_up(step[start : start + _SET_UP_AT_ONCE], callers)

    def _set_up(self, calls: Sequence[Call], callers: Executor) -> None:
        """Calls that are made together may conflict, so one that fails is made again alone."""
        attempt = partial(self._perform, wait="network-all", gateways=self.first_gateways)
        for call, receipt in zip(calls, list(callers.map(attempt, calls)), strict=True):
            # Without an answer, it may have committed.
            may_repeat = len(calls) > 1 and receipt.code.result() not in (*SUCCESSES, *UNANSWERED)
            code, _, error = attempt(call) if may_repeat else receipt
            if code.result() not in SUCCESSES:
                self.network.require_running()
                shown = f"{call.contract} {list(call.arguments)!r:.200}"
                raise ToolError(f"the set-up call {shown} got {code.result()}" + f": {error}" * bool(error))

    def _load(self, call: Call) -> str:
        """Raft may lose a transaction, as when the leader changes. A blind write can safely be made again."""
        code = self._transact(call, "network-all", self.gateways).code.result()
        return self._transact(call, "network-all", self.gateways).code.result() if code == "NO_STATUS" else code

    def perform(self, call: Call) -> Receipt:
        return self._perform(call, self.wait, self.gateways)

    def _perform(self, call: Call, wait: Wait, gateways: Gateways) -> Receipt:
        started = time.monotonic()
        try:
            return self._query(call, gateways) if call.query else self._transact(call, wait, gateways)
        except Refusal as refusal:
            error = str(refusal)[:_ERROR_LENGTH] + "..." * (len(str(refusal)) > _ERROR_LENGTH)
            status = self._status_of(refusal, time.monotonic() - started)
            return Receipt.of(f"REFUSED_{status}", {}, error or "no reason is given")

    def _status_of(self, refusal: Refusal, seconds: float) -> str:
        """A gateway gives the status of a contract's own refusal also if that hangs, or cannot be reached."""
        if str(refusal).startswith((TOO_FEW, NO_ENDORSER)):
            return "UNAVAILABLE"
        return "DEADLINE_EXCEEDED" if seconds >= self._contract_seconds else refusal.status

    def _query(self, call: Call, gateways: Gateways) -> Receipt:
        started = time.monotonic()
        next(gateways)[0].evaluate(call.contract, *call.arguments, transient=call.transient)
        return Receipt.of("ANSWERED", {"query": time.monotonic() - started})

    def _transact(self, call: Call, wait: Wait, gateways: Gateways) -> Receipt:
        (gateway, organisation), started = next(gateways), time.monotonic()
        transaction = gateway.endorse(call.contract, *call.arguments, transient=call.transient)
        endorsed = time.monotonic()
        watch = self.commits.watch(transaction.tx_id, wait, organisation)
        if self.orderer:
            broadcast(self.orderer, transaction)
        else:
            gateway.submit(transaction)
        submitted = time.monotonic()
        watch.enough.wait(_PATIENCE + self.network.plan.block_seconds)
        if watch.needed > 0:
            return Receipt.of("NO_STATUS", {})
        if wait != "none" and watch.code.result() == "DROPPED":
            return Receipt.of("DROPPED", {})
        phases = {"endorse": endorsed - started, "submit": submitted - endorsed}
        return Receipt(watch.code, phases if wait == "none" else phases | {"commit": time.monotonic() - submitted})


def broadcast(orderer: Client, transaction: Endorsed) -> None:
    try:
        send = orderer.link.unary_stream(rpc.BROADCAST)
        (reply,) = map(
            ab_pb2.BroadcastResponse.FromString, send(transaction.envelope.SerializeToString(), _PATIENCE)
        )
    except grpc.RpcError as error:
        raise refusal_from(error, orderer.address) from None
    if reply.status != common_pb2.SUCCESS:
        raise Refusal(status_name(reply.status), reply.info)


@dataclass
class AwaitedCommit:
    """One transaction."""

    peers: Collection[str]
    needed: int
    """How many more of those must commit it before its client goes on."""
    unheard: int
    code: "Future[str]" = field(default_factory=Future)
    enough: Event = field(default_factory=Event)


class Commits:
    """The five ways of waiting for a commit (Chung et al., section 6.4), on every peer's stream of events."""

    def __init__(self, organisations: Mapping[str, str]) -> None:
        """`organisations` gives each peer's."""
        self.organisations = organisations
        self._watches: dict[str, AwaitedCommit] = {}
        self._lock = Lock()
        self.fork = ""
        """How two peers disagreed on a code, if any did."""

    def watch(self, tx_id: str, wait: Wait, organisation: str) -> AwaitedCommit:
        """Call it before the transaction is submitted. `organisation` is the client's."""
        scope, _, quorum = wait.partition("-")
        peers = [peer for peer, its in self.organisations.items() if scope == "network" or its == organisation]
        watch = AwaitedCommit(peers, {"": 0, "any": 1, "all": len(peers)}[quorum], unheard=len(self.organisations))
        if not watch.needed:
            watch.enough.set()
        with self._lock:
            self._watches[tx_id] = watch
        return watch

    def hear(self, peer: str, tx_id: str, code: str) -> None:
        with self._lock:
            if not (watch := self._watches.get(tx_id)):
                return
            if not watch.code.done():
                watch.code.set_result(code)
            elif code != watch.code.result():
                self.fork = f"transaction {tx_id} is {code} on {peer}, and {watch.code.result()} on another peer"
            watch.needed -= peer in watch.peers
            watch.unheard -= 1
            if not watch.needed:
                watch.enough.set()
            if not watch.unheard:
                del self._watches[tx_id]

    def follow_drops(self, log: IO[bytes], closed: Event) -> None:
        """A transaction that an orderer says it has dropped will be in no block."""
        with log:
            rest = b""
            while not closed.wait(_LOG_SECONDS):
                lines, _, rest = (rest + log.read()).rpartition(b"\n")
                for tx_id in _DROP.findall(lines):
                    with self._lock:
                        if (watch := self._watches.pop(tx_id.decode(), None)) and not watch.code.done():
                            watch.code.set_result("DROPPED")
                            watch.needed = 0
                            watch.enough.set()

    def abandon(self) -> None:
        """Wake all who wait."""
        with self._lock:
            for watch in self._watches.values():
                watch.enough.set()

    def listen(self, peer: str, client: Client) -> None:
        """Until the client is closed."""
        replies = client.link.unary_stream(rpc.DELIVER_FILTERED)(seek(client.identity, client.channel, 0))

        def follow() -> None:
            # A peer that stops is then missed by those who wait for it.
            with suppress(grpc.RpcError):
                for reply in replies:
                    for one in events_pb2.DeliverResponse.FromString(reply).filtered_block.filtered_transactions:
                        self.hear(peer, one.txid, Code(one.tx_validation_code).name)

        Thread(target=follow, daemon=True).start()
