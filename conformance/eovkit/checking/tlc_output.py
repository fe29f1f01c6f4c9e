"""Reads what TLC prints in its `-tool` mode. The numbers are those of tlc2.output.EC."""

import re
from dataclasses import dataclass, field

_FRAME = re.compile(r"@!@!@STARTMSG (\d+):(\d+) @!@!@\n(.*?)\n?@!@!@ENDMSG \1 @!@!@\n?", re.DOTALL)
_NAMED_VIOLATION = re.compile(r"(?:Invariant|[Pp]roperty) (.+?) is violated")
_PARSER_WARNINGS = re.compile(r"\*\*\* Warnings: \d+\n(.*?)(?=^Semantic |^Linting |\Z)", re.DOTALL | re.MULTILINE)

ERROR_CLASSES, WARNING_CLASS = (1, 2), 3
INITIAL_VIOLATIONS, LATER_VIOLATIONS, TEMPORAL_VIOLATION = (2107, 2108), (2110, 2112), 2116
TRACE_HEADERS, STATES, STUTTERING, BACK_TO_STATE = (2121, 2264), (2216, 2217), 2218, 2122
VERSION, TOTALS, FINISHED = 2262, 2199, 2186
INITIAL_STATES, WALKS_SO_FAR = (2190, 2191, 2269), 2209
# A step dropped for changing what is UNCHANGED, a feature that is not supported, and liveness that is not checked.
LEFT_UNCHECKED = (2143, 2156, 2255, 2258, 2279, 2284)
# Advice on a choice of Java's options that is ours, and no remark on the model.
PREFER_PARALLEL_COLLECTOR = 2401


@dataclass
class Output:
    version: str = ""
    finished: bool = False
    initial_states: int = 0
    generated_states: int | None = None
    """The initial states, and one for each step."""
    distinct_states: int | None = None
    unexplored_states: int = 0
    violated: str | None = None
    """The invariant or action property that failed. TLC names no temporal property, so that is ""."""
    states: list[str] = field(default_factory=list)
    loop: int | None = None
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    left_unchecked: bool = False
    """Whether a warning means that part of the model was passed over."""
    unframed: str = ""
    """What the parser or Java wrote outside any frame."""


def parse_output(text: str) -> Output:
    output = Output(unframed=_FRAME.sub("", text))
    output.warnings += [" ".join(said.split()) for said in _PARSER_WARNINGS.findall(output.unframed)]
    for match in _FRAME.finditer(text):
        code, severity, body = int(match[1]), int(match[2]), match[3]
        if code in INITIAL_VIOLATIONS + LATER_VIOLATIONS and (named := _NAMED_VIOLATION.search(body)):
            output.violated = named[1]
            if code in INITIAL_VIOLATIONS:
                output.states.append(body.partition("\n")[2])
        elif code == TEMPORAL_VIOLATION:
            output.violated = ""
        elif code in STATES:
            output.states.append(body.partition("\n")[2])
        elif code == STUTTERING:
            output.loop = len(output.states) - 1
        elif code == BACK_TO_STATE and (number := re.search(r"\d+", body)):
            output.loop = int(number[0]) - 1
        elif code == TOTALS and (totals := re.match(r"(\d+) states generated, (\d+) .*?, (\d+)", body)):
            output.generated_states, output.distinct_states, output.unexplored_states = map(int, totals.groups())
        elif code in INITIAL_STATES and (number := re.search(r"\d+", body)):
            output.initial_states = int(number[0])
        elif code == WALKS_SO_FAR and (number := re.search(r"([\d,]+) states (?:generated|checked)", body)):
            output.generated_states = int(number[1].replace(",", ""))
        elif code == VERSION:
            output.version = body.strip()
        elif code == FINISHED:
            output.finished = True
        elif severity in ERROR_CLASSES and code not in TRACE_HEADERS:
            output.errors.append(body.strip())
        elif severity == WARNING_CLASS and code != PREFER_PARALLEL_COLLECTOR:
            output.warnings.append(" ".join(body.split()))
            output.left_unchecked |= code in LEFT_UNCHECKED
    return output
