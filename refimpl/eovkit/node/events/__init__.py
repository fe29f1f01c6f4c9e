"""Event logs: what a node writes down so that `eovkit check-log` can hold it to the specs."""

from eovkit.node.events.log import EventLog
from eovkit.node.events.orderer import logged_orderer
from eovkit.node.events.peers import logged_pipeline, logged_sparse_peer

__all__ = ["EventLog", "logged_orderer", "logged_pipeline", "logged_sparse_peer"]
