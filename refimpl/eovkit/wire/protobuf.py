"""Protobuf's wire format, read as Fabric reads it: by the rules of Go's google.golang.org/protobuf v1.36.

A message is a run of fields. Each is a tag, which holds a field number and a wire type, and then a value. One
message has many spellings, and parsers disagree on the odd ones. Python's refuses long tags and deep nesting that
Go's takes, takes numbers that overflow, and drops a map's entry for an unknown field in it. A member of a channel
chooses its own spelling, so Python's parser is trusted only with the plain one, and all others are read here.
"""

from collections.abc import Callable, Iterator, Mapping, MutableSequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from enum import Enum, auto
from functools import cache, lru_cache
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

VARINT, FIXED64, BYTES, GROUP_START, GROUP_END, FIXED32 = range(6)
FIXED_SIZES = {FIXED64: 8, FIXED32: 4}

MAX_DEPTH = 10_000
"""Of messages, one inside the other. A map's entry counts as one."""
MAX_GROUP_DEPTH = 10_001
"""Counted afresh in each message. No message of Fabric's has a group, so every group is an unknown field."""
MAX_NUMBER, MAX_NUMBER_IN_GROUP = 2**29 - 1, 2**31 - 1

Field: TypeAlias = tuple[int, int, Any, memoryview]
"""Its number, its wire type, its value (an int or a memoryview), and all that follows its tag."""

_parsers = ContextVar[tuple[Callable[[Any, bytes], Any], ...]]("parsers", default=())


def unmarshal(kind: Any, data: bytes) -> Any:
    """The message of this class that the bytes hold. Raises DecodeError exactly if Go's proto.Unmarshal fails."""
    if _is_shallow(kind) and (message := if_plain(kind, data)) is not None:
        return message
    *earlier, last = _parsers.get() or (_read_message,)
    for parser in earlier:
        with suppress(DecodeError):
            return parser(kind, data)
    return last(kind, data)


def if_plain(kind: Any, data: bytes) -> Any:
    """Bytes that come back as they were, with no unknown field, are the plain spelling. Others give None."""
    try:
        message = kind.FromString(data)
        message.DiscardUnknownFields()
        return message if message.SerializeToString() == data else None
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return None


def nested(outermost: Any, layers: Mapping[str, Any]) -> Any:
    """A copy of a class, in which some fields of bytes, at any depth, are the messages that they hold.

    `layers` gives their classes, by each field's full name. None may hold itself, or have a map.
    """
    file = FileDescriptorProto(name="nested", syntax="proto3")

    @cache
    def copy_of(descriptor: Any) -> str:
        descriptor.CopyToProto(copy := file.message_type.add())
        copy.name = descriptor.full_name.replace(".", "_")
        for field, copied in zip(descriptor.fields, copy.field, strict=True):
            if inner := layers[field.full_name].DESCRIPTOR if field.full_name in layers else field.message_type:
                copied.type, copied.type_name = FieldDescriptorProto.TYPE_MESSAGE, copy_of(inner)
            elif field.enum_type:
                copied.type = FieldDescriptorProto.TYPE_INT32
                copied.ClearField("type_name")
        return str(copy.name)

    name, pool = copy_of(outermost.DESCRIPTOR), DescriptorPool()
    pool.Add(file)
    return GetMessageClass(pool.FindMessageTypeByName(name))


@contextmanager
def first_release_parsing(*, only: bool) -> Iterator[None]:
    """The first release left odd spellings to Python's parser, and its stored labels and codes rest on that.

    Within this, so does `unmarshal`: all of them if `only`, and otherwise those that Go refuses.
    """

    def natively(kind: Any, data: bytes) -> Any:
        return kind.FromString(data)

    token = _parsers.set((natively,) if only else (_read_message, natively))
    try:
        yield
    finally:
        _parsers.reset(token)


# Writing


@lru_cache(maxsize=4096)
def varint(number: int) -> bytes:
    if number < 0x80:
        return bytes((number,))
    return bytes((number & 0x7F | 0x80,)) + varint(number >> 7)


def tag(number: int, wire_type: int) -> bytes:
    return varint(number << 3 | wire_type)


def bytes_field(number: int, value: bytes) -> bytes:
    """A field of bytes, which is left out when empty."""
    return varint(number << 3 | BYTES) + varint(len(value)) + value if value else b""


# Reading fields


def read_varint(data: bytes | memoryview, offset: int) -> tuple[int, int]:
    """The number at an offset, and the offset after it. It may be padded to ten bytes, but must fit 64 bits."""
    number = 0
    for place, byte in enumerate(data[offset : offset + 10]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80 and not number >> 64:
            return number, offset + place + 1
    raise EOFError("a length is cut off") if len(data) < offset + 10 else ValueError("a length is too long")


def int32(number: int) -> int:
    return (number + 2**31) % 2**32 - 2**31


def fields_of(message: bytes | memoryview) -> Iterator[Field]:
    """A message's fields, in order and without copying. Raises DecodeError on reaching a bad one."""
    data, offset = memoryview(message), 0
    while offset < len(data):
        key, start = _number_at(data, offset)
        number, wire_type = key >> 3, key & 7
        if not 0 < number <= MAX_NUMBER:
            raise DecodeError("a field's number is out of range")
        value, offset = _group_at(data, start, number) if wire_type == GROUP_START else _value_at(data, start, key)
        yield number, wire_type, value, data[start:offset]


def fields_in(message: bytes | memoryview) -> Iterator[tuple[int, int | memoryview]]:
    """The number and value of each field that holds a varint or bytes."""
    return ((number, value) for number, wire_type, value, _ in fields_of(message) if wire_type in (VARINT, BYTES))


def _number_at(data: memoryview, offset: int) -> tuple[int, int]:
    if offset < len(data) and (byte := data[offset]) < 0x80:
        return byte, offset + 1
    try:
        return read_varint(data, offset)
    except (EOFError, ValueError):
        raise DecodeError("a number is cut off, or too large") from None


def _value_at(data: memoryview, offset: int, key: int) -> tuple[int | memoryview, int]:
    wire_type = key & 7
    if wire_type == VARINT:
        return _number_at(data, offset)
    if wire_type == BYTES:
        size, offset = _number_at(data, offset)
    elif not (size := FIXED_SIZES.get(wire_type, 0)):
        raise DecodeError("a field is of no known wire type, or closes no group")
    if offset + size > len(data):
        raise DecodeError("a field is cut off")
    return data[offset : offset + size], offset + size


def _group_at(data: memoryview, start: int, number: int) -> tuple[memoryview, int]:
    offset = end = start
    open_groups = [number]
    while open_groups:
        end = offset
        key, offset = _number_at(data, offset)
        if not 0 < key >> 3 <= MAX_NUMBER_IN_GROUP:
            raise DecodeError("a field's number is out of range")
        if key & 7 == GROUP_START:
            open_groups.append(key >> 3)
            if len(open_groups) > MAX_GROUP_DEPTH:
                raise DecodeError("its groups are nested too deep")
        elif key == open_groups[-1] << 3 | GROUP_END:
            open_groups.pop()
        else:
            _, offset = _value_at(data, offset, key)
    return data[start:end], offset


# Reading messages


def _text(value: memoryview) -> str:
    try:
        return str(value, "utf-8")
    except UnicodeDecodeError:
        raise DecodeError("a string is not UTF-8") from None


_TYPES: Mapping[int, tuple[int, Callable[[Any], Any] | None]] = {
    FieldDescriptor.TYPE_MESSAGE: (BYTES, None),
    FieldDescriptor.TYPE_BYTES: (BYTES, bytes),
    FieldDescriptor.TYPE_STRING: (BYTES, _text),
    FieldDescriptor.TYPE_BOOL: (VARINT, bool),
    FieldDescriptor.TYPE_ENUM: (VARINT, int32),
    FieldDescriptor.TYPE_INT32: (VARINT, int32),
    FieldDescriptor.TYPE_UINT32: (VARINT, lambda number: number % 2**32),
    FieldDescriptor.TYPE_INT64: (VARINT, lambda number: (number + 2**63) % 2**64 - 2**63),
    FieldDescriptor.TYPE_UINT64: (VARINT, int),
}
"""The wire type of each type that Fabric's messages use, and what makes its value. Spare high bits are dropped."""


class _Shape(Enum):
    SINGLE = auto()
    LIST = auto()
    MAP = auto()


class _Known(NamedTuple):
    """A field that a message's type declares."""

    name: str
    shape: _Shape
    wire_type: int
    convert: Callable[[Any], Any] | None
    """None for an embedded message."""


@cache
def _is_shallow(kind: Any) -> bool:
    """Whether no type in it can hold itself. Beyond some depth, Python's library overlooks unknown fields."""

    def ends(descriptor: Any, above: tuple[str, ...]) -> bool:
        inner = (field.message_type for field in descriptor.fields if field.message_type)
        return descriptor.full_name not in above and all(
            ends(one, (*above, descriptor.full_name)) for one in inner
        )

    return ends(kind.DESCRIPTOR, ())


@cache
def _known_fields(kind: Any) -> dict[int, _Known]:
    def shape_of(empty: object) -> _Shape:
        if isinstance(empty, Mapping):
            return _Shape.MAP
        return _Shape.LIST if isinstance(empty, MutableSequence) else _Shape.SINGLE

    return {
        field.number: _Known(field.name, shape_of(getattr(kind(), field.name)), *_TYPES[field.type])
        for field in kind.DESCRIPTOR.fields
    }


def _read_message(kind: Any, data: bytes) -> Any:
    """Keeps its own stack, since messages may nest deeper than Python's calls."""
    whole = kind()
    unfinished = [(whole, fields_of(data), 1)]
    while unfinished:
        message, fields, depth = unfinished[-1]
        if depth > MAX_DEPTH:
            raise DecodeError("it is nested too deep")
        if embedded := _read_until_embedded(message, fields, depth):
            unfinished.append(embedded)
        else:
            unfinished.pop()
    return whole


def _read_until_embedded(
    message: Any, fields: Iterator[Field], depth: int
) -> tuple[Any, Iterator[Field], int] | None:
    """Of a field that comes again, the last value counts, but the pieces of an embedded message are merged."""
    kind: Any = type(message)
    known_fields = _known_fields(kind)
    for number, wire_type, value, _ in fields:
        if not (known := known_fields.get(number)):
            _keep_unknown(message, number, wire_type, value)
            continue
        name, shape, expected, convert = known
        if shape is _Shape.MAP and depth == MAX_DEPTH:  # whatever its wire type
            raise DecodeError("it is nested too deep")
        if wire_type != expected:
            if wire_type == BYTES and shape is _Shape.LIST and convert:
                getattr(message, name).extend(map(convert, _packed_numbers(value)))
            else:
                _keep_unknown(message, number, wire_type, value)
        elif shape is _Shape.MAP:
            if entry := _read_entry(getattr(message, name), value):
                return *entry, depth + 2
        elif not convert and shape is _Shape.LIST:
            return getattr(message, name).add(), fields_of(value), depth + 1
        elif not convert:
            embedded = getattr(message, name)
            embedded.SetInParent()
            return embedded, fields_of(value), depth + 1
        elif shape is _Shape.LIST:
            getattr(message, name).append(convert(value))
        else:
            setattr(message, name, convert(value))
    return None


def _read_entry(table: Any, data: memoryview) -> tuple[Any, Iterator[Field]] | None:
    """An entry replaces an earlier one of its key. If its value is a message, that is still to be read."""
    kind = table.GetEntryClass()
    known_fields, empty = _known_fields(kind), kind()
    parts, pieces = {1: empty.key, 2: empty.value}, []
    for number, wire_type, value, _ in fields_of(data):
        if (known := known_fields.get(number)) and wire_type == known.wire_type:
            if known.convert:
                parts[number] = known.convert(value)
            else:
                pieces.append(value)
    key = parts[1]
    if known_fields[2].convert:
        table[key] = parts[2]
        return None
    if key in table:
        del table[key]
    embedded = table[key]
    return (embedded, chain.from_iterable(map(fields_of, pieces))) if pieces else None


def _packed_numbers(data: memoryview) -> Iterator[int]:
    offset = 0
    while offset < len(data):
        number, offset = _number_at(data, offset)
        yield number


def _keep_unknown(message: Any, number: int, wire_type: int, value: Any) -> None:
    """In a spelling that any parser takes. So a group's content is kept as one field of bytes within it."""
    if wire_type == VARINT:
        spelling = varint(value)
    elif wire_type == GROUP_START:
        spelling = bytes_field(1, bytes(value)) + tag(number, GROUP_END)
    else:
        spelling = (varint(len(value)) if wire_type == BYTES else b"") + value
    message.MergeFromString(tag(number, wire_type) + spelling)
