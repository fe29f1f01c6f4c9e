"""Odd spellings of a protobuf message, on both sides of each limit of Go's parser.

Some keep the message's meaning, some change it, and some do not parse. Each changes one place: the message itself,
or one embedded in it at any depth. What a field of bytes holds is another layer, which the caller respells apart.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any, NamedTuple, TypeAlias

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from eovkit.suite.scope import stays_a_transaction
from eovkit.wire.protobuf import (
    BYTES,
    FIXED32,
    FIXED64,
    FIXED_SIZES,
    GROUP_END,
    GROUP_START,
    MAX_GROUP_DEPTH,
    MAX_NUMBER,
    MAX_NUMBER_IN_GROUP,
    VARINT,
    fields_of,
    tag,
    unmarshal,
    varint,
)


class Part(NamedTuple):
    """A field of a plainly spelt message. Its value is a number or bytes."""

    number: int
    wire_type: int
    value: Any

    def __bytes__(self) -> bytes:
        return tag(self.number, self.wire_type) + self.after_tag()

    def after_tag(self) -> bytes:
        return varint(self.value) if self.wire_type == VARINT else sized(self.value)


class Site(NamedTuple):
    """The message to respell: its type, and its fields."""

    descriptor: Any
    parts: list[Part]

    def spelt(self) -> list[bytes]:
        return [bytes(part) for part in self.parts]

    def replacing(self, index: int, *spellings: bytes) -> bytes:
        spelt = self.spelt()
        return b"".join([*spelt[:index], *spellings, *spelt[index + 1 :]])

    def adding(self, spelling: bytes, random: Random) -> bytes:
        spelt = self.spelt()
        spelt.insert(random.randint(0, len(spelt)), spelling)
        return b"".join(spelt)

    def unknown_number(self, random: Random) -> int:
        last: int = max(self.descriptor.fields_by_number, default=0)
        return random.choice([last + 1, last + 1, max(15, last + 1), 100, 2047, 2048, 19_000, 2**28, MAX_NUMBER])

    def embedded(self) -> list[int]:
        declared = self.descriptor.fields_by_number
        return [
            index
            for index, part in enumerate(self.parts)
            if part.wire_type == BYTES and part.number in declared and declared[part.number].message_type
        ]

    def strings(self) -> list[int]:
        return [field.number for field in self.descriptor.fields if field.type == FieldDescriptor.TYPE_STRING]


Change: TypeAlias = Callable[[Site, Random], bytes]

_VALUE_TYPES = (VARINT, FIXED64, BYTES, FIXED32)
_NUMBERS = (0, 1, 2, 3, 127, 128, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**32 + 1, 2**63, 2**64 - 1)
_BAD_TEXTS = (
    *(b"\xff", b"\x80", b"\xc3", b"\xe2\x82", b"\xf0\x9f\x98", b"\xc3\x28"),  # stray or missing bytes
    *(b"\xc0\x80", b"\xc1\xbf", b"\xe0\x9f\xbf", b"\xf0\x8f\xbf\xbf"),  # longer than needed
    *(b"\xed\xa0\x80", b"\xed\xbf\xbf", b"\xed\xa0\xbd\xed\xb8\x80"),  # surrogates
    *(b"\xf4\x90\x80\x80", b"\xf5\x80\x80\x80", b"\xf8\x88\x80\x80\x80"),  # past the last code point
)
_RARE_TEXTS = tuple(
    text.encode() for text in "\x7f\x80\u07ff\u0800\ud7ff\ue000\ufeff\ufffd\uffff\U00010000\U0010ffff"
)


def long_tags(site: Site, random: Random) -> bytes:
    if not site.parts:
        return stretched(site.unknown_number(random) << 3 | VARINT, random) + b"\0"
    index = random.randrange(len(site.parts))
    part = site.parts[index]
    key = part.number << 3 | part.wire_type
    # A parser that keeps only 32 bits of a tag would see the same field.
    spelling = (
        varint(key | 1 << random.choice([32, 34, 35, 63])) if random.random() < 0.15 else stretched(key, random)
    )
    return site.replacing(index, spelling, part.after_tag())


def long_varints(site: Site, random: Random) -> bytes:
    """A value or a length, padded or with high bits set. A field of 32 bits drops those, and a length does not."""
    if not site.parts:
        return tag(site.unknown_number(random), VARINT) + stretched(0, random)
    numeric = [index for index, part in enumerate(site.parts) if part.wire_type == VARINT]
    index = random.choice(numeric) if numeric and random.random() < 0.6 else random.randrange(len(site.parts))
    part = site.parts[index]
    number, rest = (part.value, b"") if part.wire_type == VARINT else (len(part.value), part.value)
    if random.random() < (0.4 if part.wire_type == VARINT else 0.1):
        spelling = varint(number | 1 << random.choice([31, 32, 33, 62, 63]))
    else:
        spelling = stretched(number, random)
    return site.replacing(index, tag(part.number, part.wire_type), spelling, rest)


def unknown_fields(site: Site, random: Random) -> bytes:
    number, wire_type = site.unknown_number(random), random.choice(_VALUE_TYPES)
    match random.randrange(10):
        case 0:
            number = random.choice([0, MAX_NUMBER + 1, MAX_NUMBER_IN_GROUP, 2**32 + 1, 2**61 - 1])
        case 1:
            return site.adding(tag(number, random.choice([GROUP_END, 6, 7])), random)
        case 2:
            return site.adding(tag(number, VARINT) + stretched(random.choice(_NUMBERS), random), random)
        case 3:
            return site.adding(tag(number, BYTES) + stretched(1, random) + b"\xff", random)
    return site.adding(any_field(number, wire_type, random), random)


def groups(site: Site, random: Random) -> bytes:
    return site.adding(any_group(site, random), random)


def repeated_fields(site: Site, random: Random) -> bytes:
    """A field comes again, before or after, with its own value or another. So may a rival in its oneof."""
    rivals = [field for oneof in site.descriptor.oneofs for field in oneof.fields]
    if rivals and random.random() < 0.5:
        return site.adding(bytes(other_value(random.choice(rivals), random)), random)
    if not site.parts:
        return explicit_defaults(site, random) + explicit_defaults(site, random)
    index = random.randrange(len(site.parts))
    part = site.parts[index]
    declared = site.descriptor.fields_by_number.get(part.number)
    again = other_value(declared, random) if declared and random.random() < 0.7 else part
    return site.replacing(index, *map(bytes, (again, part) if random.random() < 0.65 else (part, again)))


def split_messages(site: Site, random: Random) -> bytes:
    """An embedded message comes in pieces. They merge, unless the field is a list or the cut is inside a field."""
    if not (embedded := site.embedded()):
        return repeated_fields(site, random)
    index = random.choice(embedded)
    number, _, value = site.parts[index]
    if random.random() < 0.1:
        inner = [value[place : place + 1] for place in range(len(value))]
    else:
        inner = [bytes(part) for part in parts_of(value)]
    cuts = sorted(random.randint(0, len(inner)) for _ in range(random.randint(1, 2)))
    spans = zip([0, *cuts], [*cuts, len(inner)], strict=True)
    first, *others = (bytes(Part(number, BYTES, b"".join(inner[start:end]))) for start, end in spans)
    if random.random() < 0.5:
        return site.replacing(index, first, *others)
    return site.replacing(index, first) + b"".join(others)


def field_order(site: Site, random: Random) -> bytes:
    spelt = site.spelt()
    if random.random() < 0.5:  # each list keeps its order
        return b"".join(map(bytes, sorted(site.parts, key=lambda part: -part.number)))
    random.shuffle(spelt)
    return b"".join(spelt)


def wrong_wire_types(site: Site, random: Random) -> bytes:
    """A declared number with another wire type is an unknown field. It joins the real one, or replaces it."""
    if not site.descriptor.fields:
        return unknown_fields(site, random)
    declared = default_of(random.choice(site.descriptor.fields))
    wire_type = random.choice([one for one in (*_VALUE_TYPES, GROUP_START) if one != declared.wire_type])
    spelling = any_field(declared.number, wire_type, random)
    present = [index for index, part in enumerate(site.parts) if part.number == declared.number]
    if not present or random.random() < 0.6:
        return site.adding(spelling, random)
    index = random.choice(present)
    if random.random() < 0.3:
        spelling = tag(declared.number, wire_type) + site.parts[index].after_tag()
    return site.replacing(index, spelling)


def explicit_defaults(site: Site, random: Random) -> bytes:
    """A zero or an empty value is written out. An empty message is then present, where it was absent."""
    present = {part.number for part in site.parts}
    absent = [field for field in site.descriptor.fields if field.number not in present]
    if not (declared := absent if absent and random.random() < 0.8 else list(site.descriptor.fields)):
        return unknown_fields(site, random)
    return site.adding(bytes(default_of(random.choice(declared))), random)


def bad_utf8(site: Site, random: Random) -> bytes:
    """Every string must be UTF-8, even one that a later field overrides. An unknown field need not be."""
    text = random.choice(_BAD_TEXTS if random.random() < 0.6 else _RARE_TEXTS)
    number = random.choice(site.strings() or [site.unknown_number(random)])
    present = [index for index, part in enumerate(site.parts) if part.number == number]
    if not present:
        return site.adding(bytes(Part(number, BYTES, text)), random)
    index = random.choice(present)
    part = site.parts[index]
    if random.random() < 0.5:
        return site.replacing(index, bytes(Part(number, BYTES, text)), bytes(part))
    return site.replacing(index, bytes(Part(number, BYTES, part.value + text)))


def cut_short(site: Site, random: Random) -> bytes:
    spelt = site.spelt()
    whole = b"".join(spelt)
    match random.randrange(4):
        case 0:
            return b"".join(spelt[: random.randint(0, max(len(spelt) - 1, 0))])
        case 1:
            return whole[:-1]
        case 2:
            return whole + any_field(site.unknown_number(random), random.choice(_VALUE_TYPES), random)[:-1]
    return whole[: random.randint(0, len(whole))]


def flipped_bits(site: Site, random: Random) -> bytes:
    """Mostly in a tag or a length, since nearly all other bytes are opaque."""
    if not site.parts:
        return random.randbytes(random.randint(1, 3))
    index = random.randrange(len(site.parts))
    spelling = bytearray(bytes(site.parts[index]))
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        reach = min(3, len(spelling)) if random.random() < 0.6 else len(spelling)
        spelling[random.randrange(reach)] ^= 1 << random.randrange(8)
    return site.replacing(index, bytes(spelling))


def odd_envelope(envelope: Any, random: Random) -> bytes:
    """A peer takes a block only if Go would write each envelope back as it came.

    So unknown fields may follow the signature. Their tags must be short, but Go keeps the rest as it is.
    """
    site, extra = Site(envelope.DESCRIPTOR, []), []
    for _ in range(random.choice([1, 1, 2, 3])):
        number, size = site.unknown_number(random), random.randint(2, 10)
        match random.randrange(6):
            case 0:
                extra.append(
                    any_field(random.randint(1, 2), random.choice([VARINT, FIXED32, GROUP_START]), random)
                )
            case 1:
                extra.append(tag(number, VARINT) + padded(random.choice(_NUMBERS), size))
            case 2:
                extra.append(tag(number, BYTES) + padded(1, size) + b"x")
            case 3:
                while not parses(group := any_group(site, random)):
                    continue
                extra.append(group)
            case _:
                extra.append(any_field(number, random.choice(_VALUE_TYPES), random))
    return bytes(envelope.SerializeToString()) + b"".join(extra)


# Pieces of spellings


def sized(data: bytes) -> bytes:
    return varint(len(data)) + data


def padded(number: int, size: int) -> bytes:
    plain = varint(number)
    if size <= len(plain):
        return plain
    return plain[:-1] + bytes([plain[-1] | 0x80]) + b"\x80" * (size - len(plain) - 1) + b"\0"


def stretched(number: int, random: Random) -> bytes:
    """A varint may take ten bytes, of which the last holds one bit."""
    if random.random() < 0.15:
        return varint(number | random.choice([1, 2, 32, 63]) << 64)
    return padded(number, random.choice([len(varint(number)) + 1, 3, 4, 5, 5, 6, 6, 9, 10, 10, 11]))


def any_field(number: int, wire_type: int, random: Random) -> bytes:
    if wire_type == VARINT:
        value = varint(random.choice(_NUMBERS))
    elif wire_type == BYTES:
        value = sized(random.randbytes(random.choice([0, 1, 5, 130])))
    elif wire_type == GROUP_START:
        value = tag(number, GROUP_END)
    else:
        value = random.randbytes(FIXED_SIZES[wire_type])
    return tag(number, wire_type) + value


def any_group(site: Site, random: Random) -> bytes:
    number = site.unknown_number(random) if random.random() < 0.7 else random.randint(1, 3)
    content, end = b"", tag(number, GROUP_END)
    match random.randrange(8):
        case 0 | 1:
            deepest = [MAX_GROUP_DEPTH - 1, MAX_GROUP_DEPTH, MAX_GROUP_DEPTH + 1]
            depth = random.choice(deepest if random.random() < 0.2 else [2, 63, 65, 99, 100, 101, 102, 300])
            content = tag(1, GROUP_START) * (depth - 1) + tag(1, GROUP_END) * (depth - 1)
        case 2 | 3:
            inner = random.choice([0, 1, MAX_NUMBER, MAX_NUMBER + 1, MAX_NUMBER_IN_GROUP, MAX_NUMBER_IN_GROUP + 1])
            content = any_field(inner, random.choice([*_VALUE_TYPES, GROUP_START]), random)
        case 4:
            content = random.choice([stretched(8, random) + b"\0", b"\x08" + stretched(1, random), tag(1, 6)])
        case 5:
            end = random.choice(
                [b"", tag(number + 1, GROUP_END), end + end, stretched(number << 3 | GROUP_END, random)]
            )
        case 6:  # which must not be taken for the message's own
            content = b"".join(spelling for spelling in site.spelt() if len(spelling) < 200)
    return tag(number, GROUP_START) + content + end


def default_of(field: Any) -> Part:
    if field.type in (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES, FieldDescriptor.TYPE_MESSAGE):
        return Part(field.number, BYTES, b"")
    return Part(field.number, VARINT, 0)


def other_value(field: Any, random: Random) -> Part:
    part = default_of(field)
    if part.wire_type == VARINT:
        return part._replace(value=random.choice(_NUMBERS))
    if field.message_type and field.message_type.fields and random.random() < 0.6:
        return part._replace(value=bytes(other_value(random.choice(field.message_type.fields), random)))
    return part._replace(value=random.choice([b"", b"", b"other", b"\x08"]))


def parts_of(data: bytes) -> list[Part]:
    return [
        Part(number, wire_type, value if wire_type == VARINT else bytes(value))
        for number, wire_type, value, _ in fields_of(data)
    ]


def parses(data: bytes) -> bool:
    with suppress(DecodeError):
        return bool(list(fields_of(data)))
    return False


# Choosing the place


def sites_in(descriptor: Any, data: bytes, rebuild: Callable[[bytes], bytes]) -> Iterator[tuple[Site, Any]]:
    """Each message in the data, with the function that gives the whole for another spelling of it."""
    site = Site(descriptor, parts_of(data))
    yield site, rebuild

    def around(index: int, inner: bytes) -> bytes:
        return rebuild(site.replacing(index, bytes(site.parts[index]._replace(value=inner))))

    for index in site.embedded():
        number, _, value = site.parts[index]
        yield from sites_in(descriptor.fields_by_number[number].message_type, value, partial(around, index))


def respelt(change: Change, suits: Callable[[Site], object], message: Any, random: Random) -> bytes:
    """Each type in the message is as likely a place as any other, however many there are of it."""
    plain: bytes = message.SerializeToString(deterministic=True)
    sites = list(sites_in(message.DESCRIPTOR, plain, bytes))
    by_type: dict[str, list[tuple[Site, Callable[[bytes], bytes]]]] = {}
    for site, rebuild in [one for one in sites if suits(one[0])] or sites:
        by_type.setdefault(site.descriptor.full_name, []).append((site, rebuild))
    for _ in range(_TRIES):
        site, rebuild = random.choice(random.choice(list(by_type.values())))
        spelling = rebuild(change(site, random))
        if spelling != plain and is_in_scope(message, spelling):
            return spelling
    return plain + tag(MAX_NUMBER, VARINT) + b"\0"


_TRIES = 8
_DEFINITION_PARTS = (
    "StateData",
    "StateMetadata",
    "ChaincodeEndorsementInfo",
    "ChaincodeValidationInfo",
    "CollectionConfigPackage",
)


def is_in_scope(message: Any, spelling: bytes) -> bool:
    """A campaign changes definitions and the configuration on purpose only, and never by a spelling."""
    kind = type(message)
    if kind.DESCRIPTOR.name not in _DEFINITION_PARTS:
        return stays_a_transaction(kind, spelling)
    try:
        read = unmarshal(kind, spelling)
    except DecodeError:
        return False
    read.DiscardUnknownFields()
    return bool(read == message)


def anywhere(site: Site) -> bool:
    return True


ODD_ENCODINGS: Mapping[str, Callable[[Any, Random], bytes]] = {
    "long-tags": partial(respelt, long_tags, anywhere),
    "long-varints": partial(respelt, long_varints, anywhere),
    "unknown-fields": partial(respelt, unknown_fields, anywhere),
    "groups": partial(respelt, groups, anywhere),
    "repeated-fields": partial(respelt, repeated_fields, anywhere),
    "split-messages": partial(respelt, split_messages, Site.embedded),
    "field-order": partial(respelt, field_order, lambda site: len(site.parts) > 1),
    "wrong-wire-types": partial(respelt, wrong_wire_types, anywhere),
    "explicit-defaults": partial(respelt, explicit_defaults, anywhere),
    "bad-utf8": partial(respelt, bad_utf8, Site.strings),
    "cut-short": partial(respelt, cut_short, anywhere),
    "flipped-bits": partial(respelt, flipped_bits, anywhere),
}
"""By trait. Each takes a message without unknown fields, and gives another spelling than its plain one."""
