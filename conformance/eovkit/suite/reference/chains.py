"""The reference's validators, behind the protocol."""

from functools import partial

from eovkit.suite.chain.engine import ledger_of
from eovkit.suite.chain.values import Judge, Validate
from eovkit.suite.reference.server import Handlers, Setup


def handlers(setup: Setup) -> Handlers:
    return dict.fromkeys((Validate, Judge), partial(ledger_of, variant=setup.variant, engine=setup.engine))
