"""The five ways of waiting for a commit (Chung et al., section 6.4), on every peer's stream of events."""

from collections.abc import Collection, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Event, Lock, Thread
from typing import Literal, TypeAlias

import grpc
from fabric_protos.peer import events_pb2

from eovkit.ledger.codes import Code
from eovkit.node import rpc
from eovkit.node.rpc.client import Client
from eovkit.wire.envelopes.requests import seek

Wait: TypeAlias = Literal["none", "network-any", "org-any", "org-all", "network-all"]


@dataclass
class Watch:
    """One transaction."""

    peers: Collection[str]
    needed: int
    """How many more of those must commit it before its client goes on."""
    unheard: int
    code: "Future[str]" = field(default_factory=Future)
    enough: Event = field(default_factory=Event)


class Commits:
    def __init__(self, organisations: Mapping[str, str]) -> None:
        """`organisations` gives each peer's."""
        self.organisations = organisations
        self._watches: dict[str, Watch] = {}
        self._lock = Lock()
        self.fork = ""
        """How two peers disagreed on a code, if any did."""

    def watch(self, tx_id: str, wait: Wait, organisation: str) -> Watch:
        """Call it before the transaction is submitted. `organisation` is the client's."""
        scope, _, quorum = wait.partition("-")
        peers = [peer for peer, its in self.organisations.items() if scope == "network" or its == organisation]
        watch = Watch(peers, {"": 0, "any": 1, "all": len(peers)}[quorum], unheard=len(self.organisations))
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
