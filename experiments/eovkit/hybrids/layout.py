"""What a cluster is to be, and where its parts are."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, TypeAlias

import msgspec
from msgspec import Meta, Struct

if TYPE_CHECKING:
    from eovkit.hybrids.store import Store

HOST = "127.0.0.1"
MAX_NODES = 16

System: TypeAlias = Literal["veritas-kafka", "veritas-tendermint", "bigchaindb", "bigchaindb-pv", "blockchaindb"]


class Design(Struct, frozen=True):
    system: System
    nodes: Annotated[int, Meta(ge=1, le=MAX_NODES)] = 4
    block_size: Annotated[int, Meta(ge=1, le=10_000)] = 100
    block_seconds: Annotated[float, Meta(ge=0.001, le=10)] = 0.1
    storage: Literal["redis", "sql"] = "redis"
    shards: Annotated[int, Meta(ge=1)] = 1

    def __post_init__(self) -> None:
        if self.storage != "redis" and not self.system.startswith("veritas"):
            raise ValueError("only Veritas has a choice of --storage")
        if self.shards > 1 and self.system != "blockchaindb":
            raise ValueError("only blockchaindb has --shards")
        if self.shards > self.nodes:
            raise ValueError("there are more --shards than --nodes")

    def members(self, shard: int) -> range:
        return range(shard, self.nodes, self.shards)


class Layout(Struct, frozen=True):
    """The nodes read it from cluster.json."""

    design: Design
    root: str
    ports: dict[str, int]
    """By service, such as redis0."""
    version: Literal[1] = 1

    def folder(self, service: str) -> Path:
        (path := Path(self.root) / service).mkdir(exist_ok=True)
        return path

    def save(self) -> None:
        (Path(self.root) / "cluster.json").write_bytes(msgspec.json.encode(self))

    @staticmethod
    def load(root: str) -> "Layout":
        return msgspec.json.decode((Path(root) / "cluster.json").read_bytes(), type=Layout)


class Service(NamedTuple):
    """A process, which is up once it listens on the port of its name."""

    name: str
    command: list[str]
    node: int | None = None
    """The node that it stops and starts with."""
    stage: int = 0
    """Earlier stages are up before it starts."""


NODE_STAGE = 2


class Blueprint(NamedTuple):
    """A design's parts."""

    shared: tuple[str, ...]
    """The names of the ports that the cluster has once."""
    parts: tuple[str, ...]
    """And of those that each node has."""
    services: Callable[[Layout, Mapping[str, str]], Iterable[Service]]
    """Writes the engines' files. It is told the first rows, for an engine that takes them in its genesis."""
    run_node: Callable[[Layout, int], None]
    store: Callable[[Layout], "Store"]
