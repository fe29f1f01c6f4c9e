"""Works out what kind of thing it was given, and draws that."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from eovkit.checking.check import CheckResult, check_model
from eovkit.checking.checkers import checks_named, load_checks
from eovkit.checking.files import SPEC, head_of
from eovkit.checking.itf import Trace, read_trace
from eovkit.checking.models import HOLDS, Model
from eovkit.checking.proofs import Proof, check_proof
from eovkit.checking.smt.evidence import counterexample_of
from eovkit.checking.smt.theorems import Theorem
from eovkit.checking.traces import walks_of
from eovkit.forensics.reading.formats import HEAD_BYTES, content_of, is_text, why_unreadable
from eovkit.forensics.reading.peers import Peer
from eovkit.ledger.errors import InputError
from eovkit.logs.reading import is_log
from eovkit.viewer.event_logs import log_walkthrough
from eovkit.viewer.ledger import ledger_view
from eovkit.viewer.page import View
from eovkit.viewer.traces import UnknownShape, trace_walkthrough
from eovkit.viewer.walkthrough import view_of

Viewable: TypeAlias = Trace | CheckResult | Peer | Path | str | Sequence[Path | str]


def view(
    source: Viewable,
    *,
    variant: str | None = None,
    spec: Path | str | None = None,
    channel: str | None = None,
    step: int | None = None,
    snapshot: Path | str | None = None,
    index: Path | str | None = None,
    state: Path | str | None = None,
    password_file: Path | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> View:
    """Draw a trace, a check's result, a model by its name, event logs or a ledger. Only logs may be several."""

    of_a_ledger = {"snapshot": snapshot, "index": index, "state": state}

    def refuse(what: str, **options: object) -> None:
        for name, value in (options if what == "a ledger" else options | of_a_ledger).items():
            if value is not None:
                raise InputError(f"--{name} does not apply to {what}")

    def ledger(named: Path | Peer) -> View:
        refuse("a ledger", variant=variant, spec=spec, step=step)
        return ledger_view(
            named, channel=channel, password_file=password_file, on_progress=on_progress, **of_a_ledger
        )

    if isinstance(source, Peer):
        return ledger(source)
    if isinstance(source, Trace):
        refuse("a trace", spec=spec, channel=channel)
        return view_of(trace_walkthrough(source, variant), step)
    if isinstance(source, CheckResult):
        refuse("a check's result", spec=spec, channel=channel)
        return model_view(source.model, source.counterexample, variant, step)

    names = [source] if isinstance(source, str | Path) else list(source)
    paths = list(map(Path, names))
    if len(paths) != 1 or holds_logs(paths[0]):
        if others := [path for path in paths if path.exists() and not holds_logs(path)]:
            raise InputError(f"{others[0]}: is no event log, and only logs can be drawn together")
        refuse("event logs", variant=variant, spec=spec)
        return view_of(log_walkthrough(paths, channel, on_progress), step)

    (path,) = paths
    if not path.exists():
        model = model_named(str(names[0]), Path(spec or SPEC))
        refuse("a model", channel=channel)
        if isinstance(model, Theorem):
            model = counterexample_of(model)
        if isinstance(model, Proof):
            return model_view(model, check_proof(model).counterexample, variant, step)
        # The shipped models are known to hold where they say so, and some take many minutes to show it.
        known_to_hold = model.expected == HOLDS and spec is None
        return model_view(model, None if known_to_hold else check_model(model).counterexample, variant, step)
    if path.is_file() and not may_hold_blocks(path):
        trace = read_trace(path)
        refuse("a trace", spec=spec, channel=channel)
        return view_of(trace_walkthrough(trace, variant), step)
    if path.is_dir() and (traces := sorted(path.glob("*.itf.json"))):
        raise InputError(f"{path}: is a folder of traces. Name one, such as {traces[0]}")
    return ledger(path)


def holds_logs(path: Path) -> bool:
    if path.is_file() and is_log(head_of(path)):
        return True
    files = path.rglob("*") if path.is_dir() else [path]
    return any(file.suffix.lower() == ".jsonl" for file in files)


def may_hold_blocks(path: Path) -> bool:
    """Any other text is taken for a trace, whose reader then says what is wrong with it."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    return bool(content_of(head) or why_unreadable(head)) or not (is_text(head) or path.suffix.lower() == ".json")


def model_named(name: str, spec: Path) -> Model:
    if Path(name).name != name or name.lower().endswith((".json", ".xz")):
        raise InputError(f"{name}: there is no such file or folder")
    load_checks(spec)  # so that a fault in models.toml is not taken for a missing name
    try:
        return checks_named(spec, [name])[0]
    except InputError as error:
        raise InputError(f"{name}: there is no such file or folder, and {error}") from None


def model_view(model: Model, counterexample: Trace | None, variant: str | None, step: int | None) -> View:
    if not counterexample and isinstance(model, Proof):
        raise InputError(f"{model.name} holds, so Apalache gives no trace to draw")
    if not counterexample and isinstance(model, Theorem):
        model = counterexample_of(model)
    trace = counterexample or next(walks_of(model, seed=0, count=1), None)
    if trace is None:
        raise InputError(f"model {model.name} has no step to draw")
    try:
        return view_of(trace_walkthrough(trace, variant, model.about), step)
    except UnknownShape:
        # TLC wrote this trace, so it is the spec that differs from ours.
        return view_of(trace_walkthrough(trace, variant, model.about, generic=True), step)
