"""Runs TLC over a script, a segment at a time, so that time is linear in the log and memory is bounded."""

import re
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from threading import Event

from eovkit.checking.logs.notation import Symbols
from eovkit.checking.logs.script import Objection, Rejection, Script, Step
from eovkit.checking.logs.segments import configuration_of, segments_of
from eovkit.checking.tlc import complaint_in, scratch_folder, tlc_command
from eovkit.checking.tlc_output import Output, parse_output
from eovkit.checking.values import Record, State, Value, parse_value
from eovkit.ledger.errors import ToolError

_TUNING = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xss256m", "-Xms1g", "-Xmn256m"]
_PRINTED = re.compile(r'^<< ?"(?:unmet|differs|ended)",.*(?:\n .*)*', re.MULTILINE)
_NOTHING = "nothing"


class Cancelled(Exception):
    pass


def follow(
    script: Script,
    modules: Mapping[str, str],
    advance: Callable[[int], None],
    stop: Event,
    segment_bytes: int,
    notes: list[str],
) -> Rejection | None:
    """`advance` hears how many more events are accepted."""
    carried: State | None = None
    with scratch_folder(modules) as folder:
        (folder / "model.cfg").write_text(configuration_of(script), encoding="ascii")
        try:
            for segment in segments_of(script, segment_bytes):
                steps = segment.steps
                (folder / "Segment.tla").write_text(segment.module(carried), encoding="ascii")
                output = _run(folder, stop)
                notes += [f"TLC warns: {warning}" for warning in output.warnings]
                said = _PRINTED.search(output.unframed)
                remark: Value = parse_value(said[0]) if said else ("unmet", "the action is enabled")
                taken = (output.distinct_states or 0) - 1
                if taken < len(steps):
                    return _rejection(steps[taken], remark, script.symbols)
                if remark[0] != "ended":
                    raise ToolError(f"TLC took every step up to {steps[-1].line}, and yet said {remark}")
                carried = remark[1]
                advance(len({(one.line.path, one.line.number) for one in steps}))
        except Objection as objection:
            line = objection.line
            return Rejection(str(line.path), line.number, line.name, objection.action, objection.condition)
    return None


def _run(folder: Path, stop: Event) -> Output:
    command = tlc_command(folder, "Segment", _TUNING, ["-checkpoint", "0", "-fpmem", "0.01", "-metadir", "states"])
    try:
        process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        raise ToolError(f"cannot run Java at {command[0]}: {error.strerror}") from None
    with process:
        while not stop.is_set():
            try:
                printed, _ = process.communicate(timeout=0.2)
                break
            except subprocess.TimeoutExpired:
                continue
        else:
            process.kill()
            raise Cancelled
    output = parse_output(printed.decode(errors="replace"))
    if (
        process.returncode
        or output.errors
        or output.left_unchecked
        or not output.finished
        or not output.distinct_states
    ):
        raise ToolError(f"TLC failed on the log, with status {process.returncode}:\n{complaint_in(output)}")
    return output


def _rejection(failed: Step, remark: Value, symbols: Symbols) -> Rejection:
    where = str(failed.line.path), failed.line.number, failed.line.name, failed.action
    if remark[0] == "unmet":
        _, condition, *culprits = remark
        return Rejection(*where, condition + "".join(f" (see {symbols.show(one)})" for one in culprits))
    _, field, allowed, logged = remark
    field, allowed, logged = _innermost(field, allowed, logged, symbols)
    return Rejection(*where, None, field, symbols.show(allowed), symbols.show(logged))


def _innermost(field: str, allowed: Value, logged: Value, symbols: Symbols) -> tuple[str, Value, Value]:
    """Narrow a difference down to the first part that differs."""
    if isinstance(allowed, frozenset) and isinstance(logged, frozenset) and len(allowed) == len(logged) == 1:
        (allowed,), (logged,) = allowed, logged
    left, right = _parts(allowed, symbols), _parts(logged, symbols)
    if left is not None and right is not None:
        for selector in left | right:
            if (ours := left.get(selector, _NOTHING)) != (theirs := right.get(selector, _NOTHING)):
                return _innermost(field + selector, ours, theirs, symbols)
    return field, allowed, logged


def _parts(value: Value, symbols: Symbols) -> dict[str, Value] | None:
    if isinstance(value, dict):
        shape = ".{}" if isinstance(value, Record) else "[{}]"
        return {shape.format(symbols.show(key)): part for key, part in value.items()}
    if isinstance(value, tuple) and isinstance(symbols.plain(value), list):
        return {f"[{index}]": part for index, part in enumerate(value)}
    return None
