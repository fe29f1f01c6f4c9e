"""Finds endorsers' responses in what users have: bytes, base64, or the text that Fabric prints and logs.

Fabric's `peer` command quotes both payloads in base64 (protoutil/txutils.go). Its gateway logs only where they
differ, in logfmt or JSON (internal/pkg/gateway/diff.go).
"""

import json
import os
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from fabric_protos.peer import chaincode_event_pb2, proposal_pb2, proposal_response_pb2
from google.protobuf.message import DecodeError

from eovkit.forensics.text import one_line
from eovkit.ledger.errors import InputError
from eovkit.wire.envelopes import signer_name
from eovkit.wire.envelopes.rwsets import ReadWriteSet, decode_rwset
from eovkit.wire.protobuf import unmarshal

MAX_BYTES = 64 * 2**20
MISMATCH = "ProposalResponsePayloads do not match"

_HEAD_BYTES, _HASH_BYTES = 4096, 32
_FAILURES = range(400, 600)
_BINARY_START = re.compile(rb"\x0a\x20.{32}\x12|\x08\x01|\x22", re.DOTALL)
_QUOTED_PAIR = re.compile(rf"{MISMATCH} \(base64\): '([^']*)'\s+vs\s+'([^']*)'")
_ENCODED = re.compile(r"[A-Za-z0-9+/_-]{48,}")
_STRING = r'"((?:[^"\\\n]++|\\.)*+)"'
_PRINTED = re.compile(rf"\bpayload: *{_STRING}(?:\s*endorsement:? *[<{{]\s*endorser: *{_STRING})?")
_ESCAPE = re.compile(rb"\\([0-7]{1,3}|x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|.)")
_LOG_FIELD = re.compile(r'(?<!\S)([\w-]++)=(?:"((?:[^"\\]++|\\.)*+)"|(\S*+))')
_LOG_START, _LOG_ENTRY = "Compared to the initial endorser's response", "Proposal response mismatch:"


class Response(NamedTuple):
    """Only a failure can have no `payload`."""

    payload: bytes
    proposal_hash: bytes
    action: Any
    rwset: ReadWriteSet
    event: Any
    endorser: str = ""


class Found(NamedTuple):
    """What one input holds: responses, or else a gateway's log entries. `earlier` mismatches are passed over."""

    responses: list[Response]
    entries: list[dict[str, str]]
    earlier: int = 0


def found_in(source: str) -> Found | None:
    """`source` is a file, or the text itself. None if it is something else, such as a ledger."""
    if not os.path.exists(source):  # noqa: PTH110 (Path.exists fails on a text too long for a name)
        return found_in_text(source, "the text given")
    if not Path(source).is_file():
        return None
    with Path(source).open("rb") as file:
        head = file.read(_HEAD_BYTES)
        is_wide = head.startswith((b"\xff\xfe", b"\xfe\xff"))  # as PowerShell saves what a command prints
        is_text = is_wide or not re.search(rb"[\0-\x08]", head)
        if not is_text and not _BINARY_START.match(head):
            return None
        data = head + file.read(MAX_BYTES)
    if len(data) > MAX_BYTES:
        if is_text:
            raise InputError(f"{source}: is text of over {MAX_BYTES // 2**20} MiB. Cut out the part that matters")
        return None
    if response := response_in(data):
        return Found([response], [])
    return found_in_text(data.decode("utf-16" if is_wide else "utf-8-sig", "replace"), source) if is_text else None


def found_in_text(text: str, name: str) -> Found | None:
    if pairs := _QUOTED_PAIR.findall(text):
        responses = [response for quoted in pairs[-1] for response in decoded("".join(quoted.split()))]
        if len(responses) < 2:
            raise InputError(f"{name}: a payload in its last mismatch does not parse. Was it copied whole?")
        # The error goes on to print one of the two in full, and so names its endorser.
        named = {response.payload: response for response in printed(text)}
        return Found([named.get(one.payload, one) for one in responses], [], len(pairs) - 1)
    if _LOG_START in text or _LOG_ENTRY in text:
        lines = [line for line in text.splitlines() if _LOG_START in line or _LOG_ENTRY in line]
        starts = [index for index, line in enumerate(lines) if _LOG_START in line] or [0]
        return Found([], [log_fields(line, name) for line in lines[starts[-1] :]], len(starts) - 1)
    responses = [*decoded("".join(text.split()))] or [
        *(response for run in _ENCODED.findall(text) for response in decoded(run)),
        *printed(text),
    ]
    if not responses and MISMATCH in text:
        raise InputError(
            f"{name}: says that the payloads do not match, and does not hold both whole. A gateway tells its "
            "client no more, but logs the details: give the lines of gateway.responsechecker from that peer's log"
        )
    return Found(responses, []) if responses else None


def decoded(text: str) -> Iterator[Response]:
    """From hex, or from base64 in either alphabet."""
    with suppress(ValueError):
        if re.fullmatch("[0-9a-fA-F]+", text):
            data = bytes.fromhex(text)
        else:
            digits = text.rstrip("=").replace("-", "+").replace("_", "/")
            data = b64decode(digits + "=" * (-len(digits) % 4), validate=True)
        yield from filter(None, [response_in(data)])


def printed(text: str) -> Iterator[Response]:
    """From ProposalResponses in protobuf's text form."""
    for payload, endorser in _PRINTED.findall(text):
        if response := response_in(unescaped(payload)):
            yield response._replace(endorser=one_line(signer_name(unescaped(endorser))))


def unescaped(quoted: str) -> bytes:
    """A field of bytes as Go prints it: in octal under Fabric 2, and in hex or as UTF-8 under Fabric 3."""

    def meaning(escape: re.Match[bytes]) -> bytes:
        code = escape[1]
        if code[:1] in b"01234567":
            return bytes([int(code, 8) % 256])
        if len(code) == 1:
            return {b"n": b"\n", b"r": b"\r", b"t": b"\t"}.get(code, code)
        number = int(code[1:], 16)
        return bytes([number]) if code[:1] == b"x" else chr(number).encode(errors="replace")

    return _ESCAPE.sub(meaning, quoted.encode(errors="replace"))


def response_in(data: bytes) -> Response | None:
    """A ProposalResponse, or its payload alone."""
    with suppress(DecodeError):
        return opened(data)
    with suppress(DecodeError):
        whole = unmarshal(proposal_response_pb2.ProposalResponse, data)
        if whole.payload or whole.response.status not in _FAILURES:
            return opened(whole.payload)._replace(endorser=one_line(signer_name(whole.endorsement.endorser)))
        action = proposal_pb2.ChaincodeAction(response=whole.response)
        return Response(b"", b"", action, ReadWriteSet(), chaincode_event_pb2.ChaincodeEvent())
    return None


def opened(payload: bytes) -> Response:
    message = unmarshal(proposal_response_pb2.ProposalResponsePayload, payload)
    if len(message.proposal_hash) != _HASH_BYTES or not message.extension:
        raise DecodeError("it answers no proposal")
    action = unmarshal(proposal_pb2.ChaincodeAction, message.extension)
    event = unmarshal(chaincode_event_pb2.ChaincodeEvent, action.events)
    return Response(payload, message.proposal_hash, action, decode_rwset(action.results), event)


def log_fields(line: str, name: str) -> dict[str, str]:
    with suppress(ValueError, RecursionError):
        fields = json.loads(line[line.index("{") :] if '"invoked-endorser":' in line else line)
        # Docker's own log files wrap each line in JSON.
        return log_fields(str(fields["log"]), name) if "log" in fields else {k: str(v) for k, v in fields.items()}
    try:
        return {key: json.loads(f'"{quoted or bare}"') for key, quoted, bare in _LOG_FIELD.findall(line)}
    except ValueError:
        raise InputError(f"{name}: this line of the gateway's log does not parse: {one_line(line)}") from None
