"""The two encodings that Fabric hashes directly: protobuf's fields, and DER."""

from collections.abc import Iterator

from google.protobuf.message import DecodeError

_VARINT, _BYTES, _GROUP_START, _GROUP_END = 0, 2, 3, 4
_FIXED_SIZES = {1: 8, 5: 4}


def varint(number: int) -> bytes:
    if number < 0x80:
        return bytes((number,))
    return bytes((number & 0x7F | 0x80,)) + varint(number >> 7)


def read_varint(data: bytes | memoryview, offset: int) -> tuple[int, int]:
    """The number at an offset, and the offset after it."""
    number = 0
    for place, byte in enumerate(data[offset : offset + 10]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, offset + place + 1
    raise EOFError("a length is cut off") if len(data) < offset + 10 else ValueError("a length is too long")


def bytes_field(number: int, value: bytes) -> bytes:
    """A protobuf field of bytes, which is left out when empty."""
    return bytes((number << 3 | 2,)) + varint(len(value)) + value if value else b""


def fields_in(message: memoryview) -> Iterator[tuple[int, int | memoryview]]:
    """A message's fields of numbers and of bytes, in order and without copying. Raises DecodeError."""
    offset, open_groups = 0, list[int]()

    def number() -> int:
        nonlocal offset
        try:
            value, offset = read_varint(message, offset)
        except (EOFError, ValueError) as error:
            raise DecodeError(str(error)) from None
        if value >> 64:
            raise DecodeError("a number is too large")
        return value

    while offset < len(message):
        field, kind = divmod(number(), 8)
        value: int | memoryview | None = None
        if kind == _VARINT:
            value = number()
        elif kind == _BYTES:
            size = number()
            value, offset = message[offset : offset + size], offset + size
        elif kind in _FIXED_SIZES:
            offset += _FIXED_SIZES[kind]
        elif kind == _GROUP_START:
            open_groups.append(field)
        elif kind != _GROUP_END or not open_groups or open_groups.pop() != field:
            raise DecodeError("a field is of no known kind")
        if offset > len(message) or not 0 < field < 2**29:
            raise DecodeError("a field is cut off, or has no proper number")
        if value is not None and not open_groups:
            yield field, value
    if open_groups:
        raise DecodeError("a group is not closed")


def int32(number: int) -> int:
    return (number + 2**31) % 2**32 - 2**31


def big_endian(number: int) -> bytes:
    """As few bytes as hold the number: none for zero."""
    return number.to_bytes((number.bit_length() + 7) // 8)


INTEGER, BIT_STRING, OCTET_STRING, SEQUENCE = 0x02, 0x03, 0x04, 0x30


def der(tag: int, content: bytes) -> bytes:
    size = big_endian(len(content))
    length = bytes((len(content),)) if len(content) < 0x80 else bytes((0x80 | len(size),)) + size
    return bytes((tag,)) + length + content


def der_integer(number: int) -> bytes:
    return der(INTEGER, number.to_bytes(number.bit_length() // 8 + 1))


def read_der(tag: int, data: bytes) -> tuple[bytes, bytes]:
    """The content of the element that starts the data, and whatever follows that element."""
    if len(data) < 2:
        raise ValueError("a DER element is cut off")
    start = 2 + (data[1] & 0x7F if data[1] > 0x7F else 0)
    end = start + (int.from_bytes(data[2:start]) if data[1] > 0x7F else data[1])
    if der(tag, data[start:end]) != data[:end]:
        raise ValueError("not the DER element expected")
    return data[start:end], data[end:]
