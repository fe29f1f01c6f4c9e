"""The reference's block cutter, behind the protocol."""

from eovkit.suite.profiles.cutting import Cut, batches_of
from eovkit.suite.reference.server import Handlers, Setup


def handlers(setup: Setup) -> Handlers:
    return {Cut: batches_of}
