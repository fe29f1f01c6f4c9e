"""The reference's policy evaluator, behind the protocol."""

from eovkit.suite.profiles.policies import Evaluate, evaluate
from eovkit.suite.reference.server import Handlers, Setup


def handlers(setup: Setup) -> Handlers:
    return {Evaluate: evaluate}
