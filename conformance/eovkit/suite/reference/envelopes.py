"""The reference's validators on Fabric's own bytes, behind the protocol."""

from eovkit.suite.profiles.envelopes import Commit, commit
from eovkit.suite.reference.server import Handlers, Setup


def handlers(setup: Setup) -> Handlers:
    return {Commit: lambda given: commit(given, setup.variant, setup.engine)[0]}
