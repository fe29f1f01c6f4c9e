"""A node's process, of any design: `python -m eovkit.hybrids.node FOLDER INDEX`."""

import os
import sys
import threading

from eovkit.hybrids import engines
from eovkit.hybrids.layout import Blueprint, Design, Layout, System

_ENGINES: dict[System, list[str]] = {
    "veritas-kafka": ["Kafka", "Redis"],
    "veritas-tendermint": ["CometBFT", "Redis"],
    "bigchaindb": ["CometBFT", "MongoDB"],
    "bigchaindb-pv": ["CometBFT", "MongoDB"],
    "blockchaindb": ["geth"],
}


def blueprint_of(design: Design) -> Blueprint:
    for engine in _ENGINES[design.system]:
        if engine != "Redis" or design.storage == "redis":
            engines.find(engine)
    try:
        # Each design has its own client libraries, so only the one that runs is imported.
        match design.system:
            case "veritas-kafka":
                from eovkit.hybrids.veritas.kafka import BLUEPRINT
            case "veritas-tendermint":
                from eovkit.hybrids.veritas.tendermint import BLUEPRINT
            case "bigchaindb" | "bigchaindb-pv":
                from eovkit.hybrids.bigchaindb.node import BLUEPRINT
            case "blockchaindb":
                from eovkit.hybrids.blockchaindb.node import BLUEPRINT
    except ModuleNotFoundError as error:
        raise engines.MissingEngine(
            f"{design.system} needs {error.name}. In eovkit's folder, run: pip install '.[hybrids]'"
        ) from None
    return BLUEPRINT


def halt(failure: threading.ExceptHookArgs) -> None:
    """A node that has lost a thread would hang, and its cluster would not learn why."""
    threading.__excepthook__(failure)
    os._exit(1)


if __name__ == "__main__":
    threading.excepthook = halt
    layout = Layout.load(sys.argv[1])
    blueprint_of(layout.design).run_node(layout, int(sys.argv[2]))
