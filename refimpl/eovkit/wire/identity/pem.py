"""PEM, the text around a certificate, as Go's encoding/pem reads it."""

import re
from binascii import a2b_base64
from typing import NamedTuple

_BEGIN, _END, _DASHES = b"-----BEGIN ", b"\n-----END ", b"-----"
_BASE64 = re.compile(rb"[A-Za-z0-9+/]*={0,2}")


class PemBlock(NamedTuple):
    label: bytes
    content: bytes


def first_block(text: bytes) -> PemBlock | None:
    """Each END line is tried with the last BEGIN line before it. A faulty block is passed over."""
    start = 0
    while (end := text.find(_END, start)) >= 0:
        begin = text.rfind(_BEGIN, start, end)
        starts_line = begin == start or (begin > start and text[begin - 1 : begin] == b"\n")
        start = end + len(_END)
        if not starts_line:
            continue
        title, after_title = line_at(text, begin + len(_BEGIN))
        if not title.endswith(_DASHES):
            continue
        body = after_headers(text, after_title)
        if body > start:
            return None
        only_headers = body > max(after_title, end)
        if only_headers or not text.startswith(title, start) or line_at(text, start + len(title))[0]:
            continue
        encoded = text[body:end].translate(None, b" \t\r\n")
        if len(encoded) % 4 == 0 and _BASE64.fullmatch(encoded):
            return PemBlock(title.removesuffix(_DASHES), a2b_base64(encoded))
    return None


def content_of(text: bytes) -> bytes:
    """Of the first block, whatever its label says."""
    if (block := first_block(text)) is None:
        raise ValueError("it is not in PEM form")
    return block.content


def line_at(text: bytes, start: int) -> tuple[bytes, int]:
    """The line without the blanks at its end, and where the next one starts."""
    if (end := text.find(b"\n", start)) < 0:
        return text[start:].rstrip(b" \t"), len(text)
    return text[start:end].removesuffix(b"\r").rstrip(b" \t"), end + 1


def after_headers(text: bytes, start: int) -> int:
    """Any line with a colon is a header."""
    while True:
        line, following = line_at(text, start)
        if b":" not in line:
            return start
        start = following
