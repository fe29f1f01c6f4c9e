"""Veritas (Kafka). A node sends its clients' transactions to the log in blocks, and votes on the others'.

The log is on one Kafka broker, in KRaft mode.
"""

import sys
import time
from base64 import urlsafe_b64encode
from collections.abc import Iterator, Mapping
from queue import Empty, SimpleQueue
from threading import Thread
from time import sleep
from uuid import uuid4

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from msgspec import json

from eovkit.checking.tlc import java
from eovkit.hybrids import engines
from eovkit.hybrids.layout import HOST, Blueprint, Layout, Service
from eovkit.hybrids.rpc import Refused, server_of
from eovkit.hybrids.values import MAX_TRANSACTION_BYTES, Signed
from eovkit.hybrids.veritas import oracle
from eovkit.hybrids.veritas.approval import Approval, Block, Vote
from eovkit.hybrids.veritas.client import Veritas
from eovkit.hybrids.veritas.replica import Proposal, Replica
from eovkit.hybrids.veritas.tables import databases, tables_of

PORTS = ("kafka", "controller")
MAX_MESSAGE_BYTES = 1_000_000

_TOPIC = "log"
_PROPERTIES = """\
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://{host}:{kafka},CONTROLLER://{host}:{controller}
controller.listener.names=CONTROLLER
controller.quorum.voters=1@{host}:{controller}
log.dirs=data
num.partitions=1
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
log.cleaner.dedupe.buffer.size=4194304
"""


MAX_UNDECIDED_BLOCKS = 1000
_BLOCK_BYTES = MAX_MESSAGE_BYTES - MAX_TRANSACTION_BYTES - 20_000
"""A block this large is cut, so that one more transaction never makes it too large."""


def broker(layout: Layout) -> Service:
    folder, ports = layout.folder("kafka"), {name: layout.ports[name] for name in PORTS}
    (folder / "server.properties").write_text(_PROPERTIES.format(host=HOST, **ports))
    jvm = [str(java()), "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", engines.find("Kafka")]
    cluster_id = urlsafe_b64encode(uuid4().bytes).decode().rstrip("=")
    formatting = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "--config=server.properties"]
    engines.run_once(*jvm, *formatting, folder=folder)
    return Service("kafka", [*jvm, "kafka.Kafka", "server.properties"])


class SharedLog:
    """A topic with one partition, so that all nodes read one order."""

    def __init__(self, layout: Layout) -> None:
        common = {"bootstrap.servers": f"{HOST}:{layout.ports['kafka']}", "enable.metrics.push": False}
        self._producer = Producer(common | {"enable.idempotence": True, "linger.ms": 0})
        self._consumer = Consumer(common | {"group.id": "unused", "enable.auto.commit": False})
        self.reads = self.writes = 0
        # A producer's question makes the topic.
        while self._producer.list_topics(_TOPIC, timeout=60).topics[_TOPIC].error:
            sleep(0.1)

    def append(self, message: bytes) -> None:
        self._producer.produce(_TOPIC, message, on_delivery=_raise_if_lost)
        self._producer.poll(0)
        self.writes += 1

    def messages(self, start: int) -> Iterator[tuple[int, bytes]]:
        self._consumer.assign([TopicPartition(_TOPIC, 0, start)])
        while True:
            if (message := self._consumer.poll(1)) is not None:
                _raise_if_lost(message.error(), message)
                self.reads += 1
                yield message.offset() or 0, message.value() or b""


def _raise_if_lost(error: KafkaError | None, message: object) -> None:
    if error:
        raise KafkaException(error)


class Node:
    def __init__(self, layout: Layout, index: int) -> None:
        self.design, self.index = layout.design, index
        self.replica, self.log = Replica(tables_of(layout, index)), SharedLog(layout)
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
    yield broker(layout)
    yield Service("oracle", [sys.executable, "-P", "-m", oracle.__name__, str(layout.ports["oracle"]), "bounds"])
    yield from databases(layout)


BLUEPRINT = Blueprint(("oracle", *PORTS), ("redis",), services, run_node, Veritas)
