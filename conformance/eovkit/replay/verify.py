"""The whole chain of evidence, from the models to a real ledger: `eovkit verify`."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from eovkit.checking.check import CheckResult, check_models
from eovkit.checking.files import LEDGER, SPEC
from eovkit.checking.models import HOLDS, load_models
from eovkit.checking.traces import has_own_traces, write_trace, write_traces
from eovkit.forensics.audit import AuditEngine, audit_ledger
from eovkit.forensics.audit.report import AuditReport
from eovkit.ledger.errors import InputError
from eovkit.replay.player import ReplayReport, replay_paths


@dataclass(frozen=True)
class Verification:
    checks: list[CheckResult]
    replay: ReplayReport
    audits: dict[str, AuditReport]
    seconds: float

    @property
    def problems(self) -> list[str]:
        problems = []
        for result in self.checks:
            model = result.model
            if not result.as_expected:
                problems.append(f"model {model.name}: expected {model.expected}, found {result.outcome}")
            elif model.states is not None and result.distinct_states != model.states:
                problems.append(f"model {model.name}: has {result.distinct_states} states, not {model.states}")
            problems += [f"model {model.name}: TLC warns: {warning}" for warning in result.warnings]
        for mismatch in self.replay.mismatches:
            problems.append(
                f"trace {Path(mismatch.trace).name}, step {mismatch.step} ({mismatch.action}): "
                f"{mismatch.field} is {mismatch.expected} in the spec, and {mismatch.actual} in Python"
            )
        for engine, audit in self.audits.items():
            reasons = [f"block {finding.block}: {finding.message}" for finding in audit.findings[:1]]
            reasons = list(filter(None, [*reasons, audit.unjudged]))
            if not reasons and not (audit.agrees and audit.compared_codes):
                reasons = ["it did not compare the whole ledger"]
            problems += [f"{engine} audit: {reason}" for reason in reasons]
        return problems


def verify(
    every_model: bool, on_check: Callable[[CheckResult], None], on_stage: Callable[[str], None]
) -> Verification:
    """Check one passing and one failing model of each area, or every quick model."""
    started, models = time.monotonic(), load_models()
    chosen = [model for model in models if (not model.deep if every_model else model.showcase)]
    if not chosen:
        raise InputError(f"{SPEC}: models.toml lists no model to verify")
    on_stage(f"Checking {len(chosen)} models with TLC")
    checks = []
    for result in check_models(chosen):
        on_check(result)
        checks.append(result)

    on_stage("Generating traces, and replaying them on the Python reference")
    sources = list(filter(has_own_traces, models)) if every_model else chosen
    with TemporaryDirectory(prefix="eovkit-") as name:
        folder = Path(name)
        failing = [write_trace(result.counterexample, folder) for result in checks if result.counterexample]
        passing = write_traces([model for model in sources if model.expected == HOLDS], folder)
        # Each model's traces are replayed while TLC writes the next one's.
        replay = replay_paths(chain((file for written in passing for file in written.files), failing))

    on_stage("Auditing a ledger that real Fabric wrote")
    audits = {engine: audit_ledger(LEDGER, engine=engine) for engine in get_args(AuditEngine)}
    return Verification(checks, replay, audits, time.monotonic() - started)
