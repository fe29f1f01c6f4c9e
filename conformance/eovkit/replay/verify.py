"""The whole chain of evidence, from the models to Python and a real ledger: `eovkit verify`."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from eovkit.areas.table import load_variant
from eovkit.checking.check import CheckResult, check_models
from eovkit.checking.files import LEDGER, SPEC
from eovkit.checking.folders import is_full_copy
from eovkit.checking.itf import Trace, read_trace
from eovkit.checking.models import HOLDS, Model, load_models
from eovkit.checking.traces import has_own_traces, write_trace, write_traces
from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.forensics.audit import AuditEngine, audit_ledger
from eovkit.forensics.audit.report import AuditReport
from eovkit.forensics.text import plural
from eovkit.ledger.errors import InputError
from eovkit.replay.player import Mismatch, ReplayReport, replay_paths, replay_traces


@dataclass(frozen=True)
class Verification:
    checks: list[CheckResult]
    replay: ReplayReport
    audits: dict[str, AuditReport]
    seconds: float

    @property
    def problems(self) -> list[str]:
        problems = [f"model {one.model.name}: {fault}" for one in self.checks for fault in faults_of(one)]
        problems += map(describe_mismatch, self.replay.mismatches)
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


def faults_of(result: CheckResult) -> Iterator[str]:
    model = result.model
    if not result.as_expected:
        yield f"expected {model.expected}, found {result.outcome}"
    elif model.states is not None and result.distinct_states != model.states:
        yield f"has {result.distinct_states} states, not {model.states}"
    yield from (f"TLC warns: {warning}" for warning in result.warnings)


def describe_mismatch(mismatch: Mismatch) -> str:
    return (
        f"trace {Path(mismatch.trace).name}, step {mismatch.step} ({mismatch.action}): "
        f"{mismatch.field} is {mismatch.expected} in the spec, and {mismatch.actual} in Python"
    )


# A user's folder: `eovkit verify --spec`

_WALKS = 300
"""A small model's walks are short, and 20 of them can miss a twin that lacks a whole rule."""


@dataclass
class VerifiedModel:
    check: CheckResult
    variant: str
    replay: ReplayReport | None = None
    telling: int = 0
    """Of its traces, those that the reference does not match. Only they say anything of a variant's change."""
    may_be_alike: bool = True
    """A variant that changes no rule, or only keeps variables of its own, need not differ from the reference."""
    to_draw: Trace | None = None
    """Its counterexample, or else the first trace on which Python parts from it."""
    findings: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """What the run says nothing of, and should."""


def verify_models(models: Sequence[Model], variant: str | None) -> Iterator[VerifiedModel]:
    """Check each model, and replay its traces on the `variant`, or else on the one that it names."""
    names = {model.name: variant or model.variant or "reference" for model in models}
    variants = {names[model.name]: variant_for(model, names[model.name]) for model in models}
    for result in check_models(models):
        done = VerifiedModel(result, names[result.model.name], to_draw=result.counterexample)
        done.findings += faults_of(result)
        if is_for_replay(result.model):
            try:
                replay_model(done, variants[done.variant])
            except InputError as error:
                done.unchecked.append(f"is not replayed: {error}")
        yield done


def variant_for(model: Model, name: str) -> Variant:
    """The user gave this folder, so it may name code to import. That may lie beside its models.toml."""
    if ":" in name and (beside := str(model.folder.resolve())) not in sys.path:
        sys.path.extend([str(Path.cwd()), beside])
    try:
        return load_variant(name)
    except InputError as error:
        raise InputError(f"{model.place}: model {model.name}: {error}") from None


def is_for_replay(model: Model) -> bool:
    """All of a user's are. Some shipped ones take steps that the reference never would."""
    is_copied = is_full_copy(model.folder) and any(one.name == model.name for one in load_models())
    return not is_copied or has_own_traces(model)


def replay_model(done: VerifiedModel, variant: Variant) -> None:
    result, model = done.check, done.check.model
    with TemporaryDirectory(prefix="eovkit-") as name:
        if result.counterexample:
            files = [write_trace(result.counterexample, Path(name))]
        elif not result.as_expected:
            return
        else:
            ((_, files, outcome, warnings),) = write_traces(
                [model], Path(name), count=None if model.tour or model.samples else _WALKS
            )
            done.findings += [f"TLC warns: {warning}" for warning in warnings if warning not in result.warnings]
            if outcome != HOLDS:
                done.findings.append(f"one of its traces breaks {outcome}")
                done.to_draw = replace(read_trace(files[-1]), name=result.model.name)
        traces = [replace(read_trace(file), name=file.name.removesuffix(".itf.json")) for file in files]
        done.replay = report = replay_traces(traces, variant)
        if variant.parts:
            done.may_be_alike = bool(variant.variables)
            done.telling = len(replay_traces(traces, REFERENCE).mismatches)
        for first in report.mismatches[:1]:
            done.findings.append(
                f"{len(report.mismatches)} of {plural(report.traces, 'trace')} part from Python, on the variant "
                f"{done.variant}. The first is {describe_mismatch(first)}"
            )
            done.to_draw = done.to_draw or replace(
                read_trace(Path(name, f"{first.trace}.itf.json")), name=first.trace
            )
    done.unchecked += [
        f"its variable {variable} is not compared. Give it in the `variables` of its variant"
        for variable in sorted(report.not_compared)
    ]


def unused_parts(verified: Sequence[VerifiedModel]) -> Iterator[tuple[VerifiedModel, str]]:
    """The parts of a user's variant that no model's traces ran, each with the first model that has the variant."""
    for name in dict.fromkeys(one.variant for one in verified if ":" in one.variant):
        sharing = [one for one in verified if one.variant == name]
        if unused := [one.replay.not_in_force for one in sharing if one.replay]:
            for part in sorted(set.intersection(*unused)):
                yield sharing[0], f"no trace runs the {part} of its variant {name}. Add a model that reaches that"
        if not any(one.telling or one.may_be_alike or one.findings for one in sharing):
            yield sharing[0], f"the reference matches every trace too, so none tests what {name} changes"
