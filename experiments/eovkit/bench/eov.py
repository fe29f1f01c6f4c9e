"""The reference network as a system to measure."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import cycle
from pathlib import Path
from typing import Literal, TypeAlias

import grpc
from fabric_protos.common import common_pb2
from fabric_protos.orderer import ab_pb2
from msgspec.structs import replace

from eovkit.bench.commits import Commits, Wait
from eovkit.bench.folder import new_folder
from eovkit.bench.load import threads
from eovkit.bench.system import Receipt
from eovkit.ledger.errors import InputError, ToolError
from eovkit.network.plan import ORDERER_MSP, Plan
from eovkit.network.readings import readings
from eovkit.network.supervisor import Network
from eovkit.node import rpc
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.client import Client, Endorsed, load_connection, refusal_from
from eovkit.node.settings import PeerSettings
from eovkit.wire.envelopes.requests import status_name
from eovkit.workloads.calls import MODULE, Call, Workload

Route: TypeAlias = Literal["gateway", "leader", "follower"]

_PATIENCE = 30
_LOADED_KEYS, _LOADED_BYTES, _LOADERS = 1000, 400_000, 8


@contextmanager
def running(plan: Plan, workload: Workload, folder: Path | None = None) -> Iterator[Network]:
    """A new network with the workload's contracts. Without a folder, it leaves nothing behind."""
    plan = replace(plan, contracts=plan.contracts | dict.fromkeys(workload.contract_names, MODULE))
    with new_folder(folder) as root, closing(Network(root, plan)) as network:
        network.up()
        yield network


class Eov:
    """Calls go to the endorsing peers in turn, each from a client of that peer's organisation."""

    def __init__(self, network: Network, wait: Wait = "org-any", route: Route = "gateway") -> None:
        self.network, self.wait, self._resources = network, wait, ExitStack()
        peers = {name: one.settings for name, one in network.members.items() if one.is_serving_peer}
        self.commits = Commits({name: settings.identity.msp_id for name, settings in peers.items()})
        self.orderer = None if route == "gateway" else self._keep(self._orderer(leading=route == "leader"))
        gateways = []
        for name, settings in peers.items():
            self.commits.listen(name, client := self._keep(network.client(name, seconds=_PATIENCE)))
            if isinstance(settings, PeerSettings) and settings.endorses:
                gateways.append((client, settings.identity.msp_id))
        self.gateways = cycle(gateways)

    def _keep(self, client: Client) -> Client:
        return self._resources.enter_context(closing(client))

    def close(self) -> None:
        self._resources.close()
        self.commits.abandon()

    def _orderer(self, leading: bool) -> Client:
        for member in self.network.members.values():
            settings = member.settings
            if settings.identity.msp_id == ORDERER_MSP and readings(settings)["eovkit_is_leader"] == leading:
                connection = load_connection(self.network.folder, endpoint=settings.listen)
                return Client(replace(connection, tls_ca=settings.tls.trusted), _PATIENCE)
        raise InputError(f"no orderer is a {'leader' if leading else 'follower'}")

    def load(self, workload: Workload) -> None:
        """Give every key its first value, on every peer."""
        count = max(min(_LOADED_KEYS, _LOADED_BYTES // len(workload.value)), 1)
        calls = [
            Call(
                contract,
                ("write", workload.value, *map(workload.key, range(workload.keys)[first : first + count])),
            )
            for contract in workload.contract_names
            for first in range(0, workload.keys, count)
        ]
        with threads(_LOADERS) as loaders:
            for receipt in loaders.map(lambda call: self._transact(call, "network-all"), calls):
                if (code := receipt.code.result()) != "VALID":
                    raise ToolError(f"a transaction that loads the keys got {code}")

    def perform(self, call: Call) -> Receipt:
        try:
            return self._query(call) if call.query else self._transact(call, self.wait)
        except Refusal as refusal:
            return Receipt.of(f"REFUSED_{refusal.status}", {})

    def _query(self, call: Call) -> Receipt:
        started = time.monotonic()
        next(self.gateways)[0].evaluate(call.contract, *call.arguments)
        return Receipt.of("ANSWERED", {"query": time.monotonic() - started})

    def _transact(self, call: Call, wait: Wait) -> Receipt:
        (gateway, organisation), started = next(self.gateways), time.monotonic()
        transaction, endorsed = gateway.endorse(call.contract, *call.arguments), time.monotonic()
        watch = self.commits.watch(transaction.tx_id, wait, organisation)
        if self.orderer:
            broadcast(self.orderer, transaction)
        else:
            gateway.submit(transaction)
        submitted = time.monotonic()
        watch.enough.wait(_PATIENCE + self.network.plan.block_seconds)
        if watch.needed > 0:
            return Receipt.of("NO_STATUS", {})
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
