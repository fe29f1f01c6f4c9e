"""DER, in which Fabric hashes a block's header and signatures are written."""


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
