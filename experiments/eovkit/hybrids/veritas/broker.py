"""One Kafka broker in KRaft mode, and a node's connection to the shared log on it."""

from base64 import urlsafe_b64encode
from collections.abc import Iterator
from time import sleep
from uuid import uuid4

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from eovkit.checking.tlc import java
from eovkit.hybrids import engines
from eovkit.hybrids.layout import HOST, Layout, Service
from eovkit.hybrids.processes import run_once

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


def broker(layout: Layout) -> Service:
    folder, ports = layout.folder("kafka"), {name: layout.ports[name] for name in PORTS}
    (folder / "server.properties").write_text(_PROPERTIES.format(host=HOST, **ports))
    jvm = [str(java()), "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", engines.find("Kafka")]
    cluster_id = urlsafe_b64encode(uuid4().bytes).decode().rstrip("=")
    formatting = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "--config=server.properties"]
    run_once(*jvm, *formatting, folder=folder)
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
