"""Each design's parts. A design is imported only when it runs, since each has its own client libraries."""

from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import NamedTuple

from eovkit.hybrids import engines
from eovkit.hybrids.layout import Design, Layout, Service
from eovkit.hybrids.store import Store


class Blueprint(NamedTuple):
    shared: tuple[str, ...]
    """The names of the ports that the cluster has once."""
    parts: tuple[str, ...]
    """And of those that each node has."""
    services: Callable[[Layout, Mapping[str, str]], Iterable[Service]]
    """Writes the engines' files. It is told the first rows, for an engine that takes them in its genesis."""
    run_node: Callable[[Layout, int], None]
    store: Callable[[Layout], Store]


_DESIGNS = {
    "veritas-kafka": ("veritas.kafka", ["Kafka", "Redis"]),
    "veritas-tendermint": ("veritas.tendermint", ["CometBFT", "Redis"]),
    "bigchaindb": ("bigchaindb.node", ["CometBFT", "MongoDB"]),
    "bigchaindb-pv": ("bigchaindb.node", ["CometBFT", "MongoDB"]),
    "blockchaindb": ("blockchaindb.node", ["geth"]),
}


def blueprint_of(design: Design) -> Blueprint:
    module, needed = _DESIGNS[design.system]
    for engine in needed:
        if engine != "Redis" or design.storage == "redis":
            engines.find(engine)
    try:
        blueprint: Blueprint = import_module(f"eovkit.hybrids.{module}").BLUEPRINT
    except ModuleNotFoundError as error:
        raise engines.MissingEngine(
            f"{design.system} needs {error.name}. In eovkit's folder, run: pip install '.[hybrids]'"
        ) from None
    return blueprint
