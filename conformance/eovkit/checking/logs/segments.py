"""Cuts a script into modules for TLC. Parsing them takes it longer than following them, so they are kept short."""

import re
from collections import Counter
from collections.abc import Iterator

from eovkit.checking.logs.script import Objection, Script, Step
from eovkit.checking.values import State, format_value

SEGMENT_BYTES = 2_000_000
_SEGMENT_STEPS = 30_000
"""Some versions of TLC take behaviours of at most 32,767 states."""

_SHARED = re.compile(r"#(\d+)")
_RECORD = re.compile(r"\bR__\w+")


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
    segment, objection = Segment(script), None
    try:
        for step in script.steps:
            if segment.size >= most_bytes or len(segment.steps) >= _SEGMENT_STEPS:
                yield segment
                segment = Segment(script)
            segment.add(step)
    except Objection as raised:
        # It counts only if TLC allows all that came before.
        objection = raised
    if segment.steps:
        yield segment
    if objection:
        raise objection


def configuration_of(script: Script) -> str:
    replaced = {name: f"Given{name}" for name in script.constants} | dict(script.replacements)
    lines = ["INIT SegmentInit", "NEXT TraceNext", "VIEW Place"]
    return "\n".join([*lines, *(f"CONSTANT {old} <- {new}" for old, new in replaced.items()), ""])
