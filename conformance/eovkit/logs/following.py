"""Runs TLC over a script, a segment at a time, so that time is linear in the log and memory is bounded.

Each segment is a module of its own. Parsing one takes TLC longer than following it, so they are kept short.
"""

import re
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from threading import Event

from eovkit.checking.files import SPEC
from eovkit.checking.tlc import Output, complaint_in, parse_output, scratch_folder, tlc_command
from eovkit.checking.values import Record, State, Value, format_value, parse_value
from eovkit.ledger.errors import ToolError
from eovkit.logs.script import Rejection, Script, Step, Symbols, UnmetCondition
from eovkit.storage.text import read_text

_TUNING = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xss256m", "-Xms1g", "-Xmn256m"]
_PRINTED = re.compile(r'^<< ?"(?:unmet|differs|ended)",.*(?:\n .*)*', re.MULTILINE)
_BROKEN = re.compile(r'^<< ?"broken",.*(?:\n .*)*', re.MULTILINE)
_NOTHING = "nothing"


SEGMENT_BYTES = 2_000_000
_SEGMENT_STEPS = 30_000
"""Some versions of TLC take behaviours of at most 32,767 states."""
_SHARED = re.compile(r"#(\d+)")
_RECORD = re.compile(r"\bR__\w+")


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
        except UnmetCondition as unmet:
            line = unmet.line
            return Rejection(str(line.path), line.number, line.name, unmet.action, unmet.condition)
    return None


def spec_modules() -> dict[str, str]:
    return {path.stem: read_text(path) for path in SPEC.rglob("*.tla")}


def remarks_on(
    script: Script, progress: Callable[[int], None], segment_bytes: int, notes: list[str]
) -> Iterator[tuple[Step, Value]]:
    """For a script whose steps stand alone. TLC takes them all, and says which are broken."""
    done = 0
    with scratch_folder(spec_modules()) as folder:
        (folder / "model.cfg").write_text(configuration_of(script), encoding="ascii")
        for segment in segments_of(script, segment_bytes):
            (folder / "Segment.tla").write_text(segment.module(None), encoding="ascii")
            output = _run(folder, Event())
            notes += [f"TLC warns: {warning}" for warning in output.warnings]
            if output.distinct_states != len(segment.steps) + 1:
                raise ToolError(f"TLC did not take every step up to {segment.steps[-1].line}")
            for _, index, *remark in map(parse_value, _BROKEN.findall(output.unframed)):
                yield segment.steps[index], remark
            progress(done := done + len(segment.steps))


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


class Segment:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.steps: list[Step] = []
        self.size = 0
        self._mentions: Counter[int] = Counter()

    def add(self, step: Step) -> None:
        self.steps.append(step)
        self._count(step.text)

    def _count(self, text: str) -> None:
        self.size += len(text)
        for number in map(int, _SHARED.findall(text)):
            self._mentions[number] += 1
            if self._mentions[number] == 1:
                self._count(self.script.symbols.shared[number])

    def _spelt(self, text: str) -> str:
        """A value that comes twice goes by the name of a definition."""

        def spell(mention: re.Match[str]) -> str:
            number = int(mention[1])
            return f"d{number}" if self._mentions[number] > 1 else self._spelt(self.script.symbols.shared[number])

        return _SHARED.sub(spell, text)

    def module(self, carried: State | None) -> str:
        """`carried` is the state in which the segment before ended."""
        script = self.script
        for value in script.constants.values():
            self._count(str(value))
        repeated = sorted(number for number, count in self._mentions.items() if count > 1)
        start = (
            [f"{name} = {format_value(value)}" for name, value in carried.items()] if carried else ["TraceInit"]
        )
        body = "\n".join(
            [
                *(f"d{number} == {self._spelt(script.symbols.shared[number])}" for number in repeated),
                # TLC evaluates a definition once, and what stands for a constant at each use.
                *(
                    f"The{c} == {self._spelt(str(value))}\nGiven{c} == The{c}"
                    for c, value in script.constants.items()
                ),
                "ASSUME TLCSet(1, <<\n" + ",\n".join([self._spelt(step.text) for step in self.steps]) + ">>)",
                "SegmentInit == " + " /\\ ".join(["done = 0", *start]),
            ]
        )
        makers = "\n".join(map(_maker, sorted(set(_RECORD.findall(body)))))
        return f"---- MODULE Segment ----\nEXTENDS {script.module}\n{makers}\n{body}\n====\n"


def _maker(name: str) -> str:
    fields = name.split("__")[1:]
    parameters, pairs = (f"{field}_" for field in fields), (f"{field} |-> {field}_" for field in fields)
    return f"{name}({', '.join(parameters)}) == [{', '.join(pairs)}]"


def segments_of(script: Script, most_bytes: int) -> Iterator[Segment]:
    segment, unmet = Segment(script), None
    try:
        for step in script.steps:
            if segment.size >= most_bytes or len(segment.steps) >= _SEGMENT_STEPS:
                yield segment
                segment = Segment(script)
            segment.add(step)
    except UnmetCondition as raised:
        # It counts only if TLC allows all that came before.
        unmet = raised
    if segment.steps:
        yield segment
    if unmet:
        raise unmet


def configuration_of(script: Script) -> str:
    replaced = {name: f"Given{name}" for name in script.constants} | dict(script.replacements)
    lines = ["INIT SegmentInit", "NEXT TraceNext", "VIEW Place"]
    return "\n".join([*lines, *(f"CONSTANT {old} <- {new}" for old, new in replaced.items()), ""])
