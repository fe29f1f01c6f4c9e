"""The reference's orderer and peer of sparse blocks, behind the protocol."""

from eovkit.suite.reference.server import Handlers, Setup
from eovkit.suite.sparse.block_engine import filtered, objection_to
from eovkit.suite.sparse.block_values import FilterBlock, InspectBlock, Inspection


def handlers(setup: Setup) -> Handlers:
    return {FilterBlock: filtered, InspectBlock: lambda offer: Inspection(not objection_to(offer))}
