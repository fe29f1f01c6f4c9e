"""Traces in the Informal Trace Format (Apalache's ADR 015). docs/reference/traces.md gives our `#meta`."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from eovkit.checking.files import HEAD_BYTES, MAX_NESTING, TOO_DEEP
from eovkit.checking.values import Map, Record, State, Tup, Value
from eovkit.ledger.errors import InputError
from eovkit.storage.text import TLC_TRACE_ADVICE, is_tlc_trace

FORMAT = 1
MAX_BYTES = 256 * 2**20

_ITF = re.compile(rb'\{.*"(#meta|vars|states)"\s*:', re.DOTALL)


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which model a trace came from: `#meta.eovkit`."""

    version: int
    model: str
    area: str
    constants: dict[str, bool | int | str] = {}
    violates: str = ""
    variant: str = ""


@dataclass(frozen=True)
class Trace:
    name: str
    states: list[State]
    origin: Origin | None
    types: dict[str, str]
    loop: int | None = None
    warnings: tuple[str, ...] = ()
    """Those of the checker's run that gave it. They are not stored."""


class _Meta(msgspec.Struct, rename={"types": "varTypes"}):
    eovkit: Origin | None = None
    types: dict[str, str] = {}


class _Document(msgspec.Struct, rename={"meta": "#meta"}):
    vars: list[str]
    states: list[dict[str, msgspec.Raw]]
    meta: _Meta = msgspec.field(default_factory=_Meta)
    loop: int | None = None


def encode_trace(trace: Trace) -> bytes:
    """One state to a line, and the same bytes for the same trace."""
    names = sorted(trace.states[0])
    meta = {"format": "ITF", "eovkit": trace.origin, "varTypes": dict(sorted(trace.types.items()))}
    head = {"#meta": meta, "vars": names} | ({} if trace.loop is None else {"loop": trace.loop})
    lines = []
    encoded: dict[str, msgspec.Raw] = {}
    previous: State = {}
    for index, state in enumerate(trace.states):
        for name in names:
            if not previous or state[name] is not previous[name]:
                encoded[name] = msgspec.Raw(msgspec.json.encode(to_json(state[name])))
        lines.append(msgspec.json.encode({"#meta": {"index": index}, **encoded}))
        previous = state
    return msgspec.json.encode(head)[:-1] + b',"states":[\n' + b",\n".join(lines) + b"\n]}\n"


def to_json(value: Value) -> Any:
    if isinstance(value, bool | str):
        return value
    if isinstance(value, int):
        return {"#bigint": str(value)}
    if isinstance(value, Record):
        return {name: to_json(value[name]) for name in sorted(value)}
    if isinstance(value, Map):
        pairs = ([to_json(key), to_json(image)] for key, image in value.items())
        return {"#map": sorted(pairs, key=msgspec.json.encode)}
    if isinstance(value, frozenset):
        return {"#set": sorted(map(to_json, value), key=msgspec.json.encode)}
    items = [to_json(item) for item in value]
    return {"#tup": items} if isinstance(value, Tup) else items


def is_trace(head: bytes) -> bool:
    return bool(_ITF.match(head)) or is_tlc_trace(head)


def read_trace(path: Path) -> Trace:
    too_large = InputError(f"{path}: larger than the {MAX_BYTES // 2**20} MiB that a trace may have")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        with path.open("rb") as file:
            data = bytearray(head := file.read(HEAD_BYTES).removeprefix(codecs.BOM_UTF8))
            if is_tlc_trace(head):
                raise InputError(f"{path}: {TLC_TRACE_ADVICE}")
            # A device or a pipe has no size, and what does not start as JSON is not worth reading on.
            while head.lstrip()[:1] in b"{" and (more := file.read(2**20)):
                data += more
                if len(data) > MAX_BYTES:
                    raise too_large
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return decode_trace(str(path), data)


def decode_trace(name: str, data: bytes | bytearray) -> Trace:
    try:
        document = msgspec.json.decode(data, type=_Document)
    except RecursionError:
        raise InputError(f"{name}: {TOO_DEEP}") from None
    except ValueError as error:
        raise InputError(f"{name}: not an ITF trace in UTF-8: {error}") from None
    origin = document.meta.eovkit
    if origin and origin.version != FORMAT:
        raise InputError(f"{name}: has trace format {origin.version}, and this eovkit reads {FORMAT}")

    states: list[State] = []
    for index, raw in enumerate(document.states):
        state = {}
        for variable in document.vars:
            if variable not in raw:
                raise InputError(f"{name}: state {index} does not set the variable {variable}")
            try:
                unchanged = index and raw[variable] == document.states[index - 1][variable]
                state[variable] = (
                    states[-1][variable] if unchanged else from_json(msgspec.json.decode(raw[variable]))
                )
            except (TypeError, ValueError, RecursionError) as error:
                raise InputError(f"{name}: state {index}, variable {variable}: {error}") from None
        states.append(state)
    return Trace(name, states, origin, document.meta.types, document.loop)


def from_json(value: Any, room: int = MAX_NESTING) -> Value:
    """`room` is for so many more levels of values."""
    if isinstance(value, str | int):
        return value  # older tools write small integers bare
    if not isinstance(value, list | dict):
        raise ValueError(f"ITF has no value {msgspec.json.encode(value).decode()}")
    if isinstance(value, dict) and "#bigint" in value:
        return int(value["#bigint"])
    if (room := room - 1) < 0:
        raise ValueError(TOO_DEEP)
    if isinstance(value, list):
        return tuple([from_json(item, room) for item in value])
    if "#tup" in value:
        return Tup([from_json(item, room) for item in value["#tup"]])
    if "#set" in value:
        return frozenset([from_json(item, room) for item in value["#set"]])
    if "#map" in value:
        return Map([(from_json(key, room), from_json(image, room)) for key, image in value["#map"]])
    return Record([(name, from_json(field, room)) for name, field in value.items()])
