"""Veritas (Kafka). A node sends its clients' transactions to the log in blocks, and votes on the others'."""

import sys
import time
from collections.abc import Iterator, Mapping
from queue import Empty, SimpleQueue
from threading import Thread

from msgspec import json

from eovkit.hybrids.blueprints import Blueprint
from eovkit.hybrids.layout import Layout, Service
from eovkit.hybrids.rpc import Refused, server_of
from eovkit.hybrids.values import MAX_TRANSACTION_BYTES, Signed
from eovkit.hybrids.veritas import broker, oracle
from eovkit.hybrids.veritas.approval import Approval, Block, Vote
from eovkit.hybrids.veritas.client import Veritas
from eovkit.hybrids.veritas.replica import Proposal, Replica
from eovkit.hybrids.veritas.tables import databases, tables_of

MAX_UNDECIDED_BLOCKS = 1000
_BLOCK_BYTES = broker.MAX_MESSAGE_BYTES - MAX_TRANSACTION_BYTES - 20_000
"""A block this large is cut, so that one more transaction never makes it too large."""


class Node:
    def __init__(self, layout: Layout, index: int) -> None:
        self.design, self.index = layout.design, index
        self.replica, self.log = Replica(tables_of(layout, index)), broker.SharedLog(layout)
        self.approval, self.outbox = Approval(index, self.design.nodes, self.replica.rows), SimpleQueue[Signed]()

    def submit(self, signed: Signed) -> str:
        signed.checked(Proposal)
        if len(self.approval.undecided) > MAX_UNDECIDED_BLOCKS:
            raise Refused("BUSY", "too many blocks wait for a vote")
        self.outbox.put(signed)
        return signed.id

    def ready(self) -> bool:
        return True

    def traffic(self) -> dict[str, int]:
        return {"reads": self.log.reads, "writes": self.log.writes, "blocks": self.replica.last.height}

    def send_blocks(self) -> None:
        while True:
            block, deadline = [self.outbox.get()], time.monotonic() + self.design.block_seconds
            size = len(block[0].encoded)
            while len(block) < self.design.block_size and size < _BLOCK_BYTES:
                try:
                    block.append(self.outbox.get(timeout=max(deadline - time.monotonic(), 0)))
                except Empty:
                    break
                size += len(block[-1].encoded)
            self.log.append(json.encode(Block(self.index, block)))

    def follow_log(self) -> None:
        decoder = json.Decoder(Block | Vote)
        for offset, encoded in self.log.messages(self.replica.last.cursor + 1):
            if isinstance(message := decoder.decode(encoded), Vote):
                self.approval.count(message)
            elif vote := self.approval.check(offset, message):
                self.log.append(json.encode(vote))
            for cursor, decisions in self.approval.decided():
                self.replica.commit(self.replica.prepare(decisions, cursor))


def run_node(layout: Layout, index: int) -> None:
    node = Node(layout, index)
    server_of(layout.ports[f"node{index}"], node.submit, node.ready, node.traffic, *node.replica.methods).start()
    Thread(target=node.send_blocks, daemon=True).start()
    node.follow_log()


def services(layout: Layout, rows: Mapping[str, str]) -> Iterator[Service]:
    yield broker.broker(layout)
    yield Service("oracle", [sys.executable, "-P", "-m", oracle.__name__, str(layout.ports["oracle"]), "bounds"])
    yield from databases(layout)


BLUEPRINT = Blueprint(("oracle", *broker.PORTS), ("redis",), services, run_node, Veritas)
