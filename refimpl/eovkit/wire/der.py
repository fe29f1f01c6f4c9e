"""DER, the encoding of certificates, signatures and block headers. It is read as Go reads it.

Go has two readers. Both insist on the shortest form of each length and number, and neither looks at what
follows the last element that it is asked for. All that they refuse raises ValueError here.
"""

import re
from collections.abc import Iterator
from datetime import date
from typing import Self

BOOLEAN, INTEGER, BIT_STRING, OCTET_STRING, OBJECT_ID, SEQUENCE, SET = 0x01, 0x02, 0x03, 0x04, 0x06, 0x30, 0x31
UTF8, NUMERIC, PRINTABLE, TELETEX, IA5, BMP = 0x0C, 0x12, 0x13, 0x14, 0x16, 0x1E
UTC_TIME, GENERALIZED_TIME = 0x17, 0x18
IMPLICIT, CONSTRUCTED = 0x80, 0xA0
"""Add a field's number to get its tag: the first for a plain value, the second for one made of elements."""

NULL = b"\x05\x00"

_NUMBER_31_BITS = rb"(?:[\x81-\x87][\x80-\xff]{3}|[\x81-\xff][\x80-\xff]{0,2})?[\x00-\x7f]"
_OBJECT_ID = re.compile(rb"(?:%s)+" % _NUMBER_31_BITS)
_LONG_TAG = re.compile(rb"(?![\x00-\x1e])" + _NUMBER_31_BITS)

_ZONE = rb"(?:Z|(?![+-]0000)([+-])([01]\d|2[0-4])([0-5]\d))"
_UTC_TIME = re.compile(rb"(\d\d)(\d\d)(\d\d)([01]\d|2[0-3])([0-5]\d)([0-5]\d)?" + _ZONE)
_GENERALIZED_TIME = rb"(\d{4})(\d\d)(\d\d)([01]\d|2[0-3])([0-5]\d)([0-5]\d)"
_DAYS_IN_400_YEARS, _EPOCH = 146_097, date(1970, 1, 1).toordinal()

STRINGS = {
    UTF8: ("utf-8", re.compile(r".*", re.DOTALL)),
    TELETEX: ("latin-1", re.compile(r".*", re.DOTALL)),
    IA5: ("ascii", re.compile(r".*", re.DOTALL)),
    NUMERIC: ("ascii", re.compile(r"[0-9 ]*")),
    PRINTABLE: ("ascii", re.compile(r"[A-Za-z0-9 &'()*+,./:=?-]*")),
    BMP: ("utf-16-be", re.compile(r"[\0-\ufdcf\ufdf0-\ufffd]*")),
}
"""The types of string that Go knows, each with its encoding and its alphabet."""


def big_endian(number: int) -> bytes:
    """As few bytes as hold the number: none for zero."""
    return number.to_bytes((number.bit_length() + 7) // 8)


def der(tag: int, content: bytes) -> bytes:
    size = big_endian(len(content))
    length = bytes((len(content),)) if len(content) < 0x80 else bytes((0x80 | len(size),)) + size
    return bytes((tag,)) + length + content


def der_integer(number: int) -> bytes:
    return der(INTEGER, number.to_bytes(max(number, ~number).bit_length() // 8 + 1, signed=True))


def object_id(dotted: str) -> bytes:
    """The content of an object identifier. Each has one spelling, so they are compared as bytes."""
    first, second, *rest = map(int, dotted.split("."))
    return bytes(
        number >> shift & 0x7F | (0x80 if shift else 0)
        for number in (40 * first + second, *rest)
        for shift in reversed(range(0, number.bit_length() or 1, 7))
    )


class Reader:
    """Takes elements from the front of some bytes, as Go's cryptobyte does for certificates."""

    _generalized_time = re.compile(_GENERALIZED_TIME + _ZONE)

    def __init__(self, data: bytes) -> None:
        self.data, self.offset = data, 0

    def __bool__(self) -> bool:
        return self.offset < len(self.data)

    def has(self, tag: int) -> bool:
        return self.offset < len(self.data) and self.data[self.offset] == tag

    def _after_long_tag(self) -> int:
        raise ValueError("a DER tag is too long")

    def _bounds(self) -> tuple[int, int]:
        """Where the next element's content starts, and where it claims to end."""
        data, start = self.data, self.offset + 1
        if start < len(data) and data[start - 1] & 0x1F == 0x1F:
            start = self._after_long_tag()
        if start >= len(data):
            raise ValueError("a DER element is missing or cut off")
        length, start = data[start], start + 1
        if length >= 0x80:
            size = length & 0x7F
            length, start = int.from_bytes(data[start : start + size]), start + size
            if not 0x80 <= length < 2**31 or length.bit_length() <= 8 * (size - 1):
                raise ValueError("a DER length is not in its shortest form")
        return start, start + length

    def any(self) -> tuple[int, bytes]:
        """The next element's tag and content."""
        start, end = self._bounds()
        if end > len(self.data):
            raise ValueError("a DER element is cut off")
        tag, self.offset = self.data[self.offset], end
        return tag, self.data[start:end]

    def content(self, tag: int) -> bytes:
        found, content = self.any()
        if found != tag:
            raise ValueError(f"a DER element has the tag {found:#04x} where {tag:#04x} belongs")
        return content

    def optional(self, tag: int) -> bytes:
        return self.content(tag) if self.has(tag) else b""

    def whole(self) -> bytes:
        """The next element, with its tag and length."""
        start = self.offset
        self.any()
        return self.data[start : self.offset]

    def inside(self, tag: int = SEQUENCE) -> Self:
        return type(self)(self.content(tag))

    def each(self, tag: int = SEQUENCE) -> Iterator[Self]:
        """A reader inside each of the remaining elements."""
        while self:
            yield self.inside(tag)

    def end(self) -> None:
        if self:
            raise ValueError("bytes follow the last DER element")

    def flag(self) -> bool:
        """A boolean that is false if left out."""
        content = self.content(BOOLEAN) if self.has(BOOLEAN) else b"\0"
        if content not in (b"\0", b"\xff"):
            raise ValueError("a DER boolean is neither 00 nor FF")
        return content != b"\0"

    def integer(self, tag: int = INTEGER) -> int:
        content = self.content(tag)
        if not content or (len(content) > 1 and (content[0], content[1] >> 7) in ((0, 0), (0xFF, 1))):
            raise ValueError("a DER integer is not in its shortest form")
        return int.from_bytes(content, signed=True)

    def int64(self, tag: int = INTEGER) -> int:
        if not -(2**63) <= (number := self.integer(tag)) < 2**63:
            raise ValueError("a DER integer is too large")
        return number

    def object_id(self) -> bytes:
        if not _OBJECT_ID.fullmatch(content := self.content(OBJECT_ID)):
            raise ValueError("an object identifier is malformed")
        return content

    def bits(self, tag: int = BIT_STRING) -> tuple[bytes, int]:
        """A bit string's bytes, and how many bits at their end are padding."""
        content = self.content(tag)
        if not content or content[0] > (7 if len(content) > 1 else 0) or content[-1] % (1 << content[0]):
            raise ValueError("a DER bit string is wrongly padded")
        return content[1:], content[0]

    def aligned_bits(self) -> bytes:
        bits, padding = self.bits()
        return (int.from_bytes(bits) >> padding).to_bytes(len(bits)) if padding else bits

    def string(self) -> str:
        tag, content = self.any()
        if tag not in STRINGS:
            raise ValueError(f"a string has the unknown type {tag:#04x}")
        encoding, alphabet = STRINGS[tag]
        if not alphabet.fullmatch(text := content.decode(encoding)):
            raise ValueError("a string has a character that its type forbids")
        return text.removesuffix("\0") if tag == BMP else text

    def time(self) -> int:
        """In seconds since 1970."""
        tag, content = self.any()
        form = {UTC_TIME: _UTC_TIME, GENERALIZED_TIME: self._generalized_time}.get(tag)
        if not form or not (match := form.fullmatch(content)):
            raise ValueError("a time is malformed")
        year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
        if tag == UTC_TIME:
            year += 2000 if year < 50 else 1900
        # Python has no year 0, but the calendar repeats itself.
        cycles, year = divmod(year, 400)
        days = date(year + 400, month, day).toordinal() + (cycles - 1) * _DAYS_IN_400_YEARS - _EPOCH
        ahead = int(match[7] + b"1") * (60 * int(match[8]) + int(match[9])) if match[7] else 0
        return ((24 * days + hour) * 60 + minute - ahead) * 60 + second


class FieldReader(Reader):
    """As Go's encoding/asn1 fills a structure, for signatures and revocation lists.

    It knows long tags and fractions of a second, and reads an element's header even to pass it over.
    """

    _generalized_time = re.compile(_GENERALIZED_TIME + rb"(?:\.\d{0,8}[1-9])?" + _ZONE)

    def has(self, tag: int) -> bool:
        if self and self._bounds()[0] > len(self.data):
            raise ValueError("a DER length is cut off")
        return super().has(tag)

    def _after_long_tag(self) -> int:
        if not (match := _LONG_TAG.match(self.data, self.offset + 1)):
            raise ValueError("a DER tag is malformed")
        return match.end()

    def unwrap(self, number: int, tag: int) -> bool:
        """Steps into an explicitly tagged field, if it is next and starts with that tag."""
        if not self:
            return False
        before, (start, end) = self.offset, self._bounds()
        if start >= len(self.data) or (start == end and self.data[before] | 0x20 == CONSTRUCTED + number):
            raise ValueError("an explicit DER tag is empty")
        if self.has(CONSTRUCTED + number):
            self.offset = start
            if self.has(tag):
                return True
        self.offset = before
        return False
