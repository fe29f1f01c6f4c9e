"""`eovkit diff` on two endorsers' responses, in the forms that users have them."""

import json
from base64 import b64encode, encodebytes, urlsafe_b64encode
from pathlib import Path

import pytest
from google.protobuf import json_format, text_format

from eovkit.checking.files import LEDGER
from eovkit.forensics.responses import diff_responses
from eovkit.forensics.responses.forms import MISMATCH, printed
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.suite.forge import all_of
from eovkit.suite.pki import Org
from eovkit.wire.envelopes.requests import (
    Response,
    endorsed_response,
    failed_response,
    open_proposal,
    signed_proposal,
)
from eovkit.wire.envelopes.rwsets import encode_rwset
from ledger_files import HOSTILE

PEER = Org("Org1").enrol("peer")
PROPOSAL, OTHER_PROPOSAL = (
    open_proposal(signed_proposal(PEER, "channel", "cc", [b"f"], {})[0].SerializeToString()) for _ in "ab"
)
X, Y = (Key("cc", "", name) for name in (b"x", b"y"))
PRINTED_BY_FABRIC = [LEDGER.parents[1] / "tampered/error.txt", Path(__file__).with_name("mismatch-3.1.txt")]


def read(key, block):
    return Read(key, Position(block, 0) if block else None)


def response(*reads, value=b"v", result=b"", event=b"", policy=None, proposal=PROPOSAL):
    policies = {X: all_of(policy).SerializeToString()} if policy else {}
    return endorsed_response(
        proposal, Response(payload=result), encode_rwset(reads, {X: value}, policies), event, PEER
    )


def encoded(message):
    return b64encode(message.SerializeToString()).decode()


def scan(*results):
    return RangeRead("cc", b"a", b"z", True, results)


FORMS = {
    "bytes": lambda one: one.SerializeToString(),
    "payload": lambda one: one.payload,
    "base64": lambda one: b64encode(one.SerializeToString()) + b"\n",
    "wrapped": lambda one: encodebytes(one.payload),
    "url": lambda one: urlsafe_b64encode(one.payload).rstrip(b"="),
    "utf-16": lambda one: b64encode(one.payload).decode().encode("utf-16"),
    "hex": lambda one: one.payload.hex().encode(),
    "text": lambda one: text_format.MessageToString(one).encode(),
    "json": lambda one: json_format.MessageToJson(one).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_response_is_read(eovkit, tmp_path, form):
    for name, block in (("a", 3), ("b", 4)):
        (tmp_path / name).write_bytes(FORMS[form](response(read(X, block))))
    run = eovkit("diff", tmp_path / "a", tmp_path / "b", "--json")
    (difference,) = run.json["differences"]
    assert (run.status, [difference[name] for name in ("key", "a", "b")]) == (
        1,
        ["x", "version 3:0", "version 4:0"],
    )
    assert eovkit("diff", tmp_path / "a", tmp_path / "a").status == 0


@pytest.mark.parametrize("file", PRINTED_BY_FABRIC, ids=["2.5", "3.1"])
def test_the_error_that_fabrics_command_prints_gives_the_key_and_one_endorser(file):
    mismatch = diff_responses(str(file))
    (difference,) = mismatch.differences
    assert (difference.kind, difference.key, mismatch.read_alike[0].key) == ("write", "car4", "car4")
    (whole,) = printed(file.read_text())
    assert mismatch.endorsers == ("", whole.endorser)
    assert ("999999" in difference.b) == ("Org2MSP" in whole.endorser)


@pytest.mark.parametrize(
    ("a", "b", "kinds", "suggests"),
    [
        (response(read(X, 3)), response(read(X, 4), value=b"w"), "read write", "a-behind"),
        (response(read(X, 4)), response(read(X, 3)), "read", "b-behind"),
        (response(read(X, 3), read(Y, 6)), response(read(X, 4), read(Y, 5)), "read read", "edited-state"),
        (response(read(X, 3), read(Y, 6)), response(read(X, 4), read(Y, 6)), "read", "edited-state"),
        (response(read(X, 0), read(Y, 6)), response(read(X, 4), read(Y, 6)), "read", "b-behind edited-state"),
        (
            response(scan(read(X, 3))),
            response(scan(read(X, 3), read(Y, 4))),
            "read",
            "a-behind b-behind edited-state",
        ),
        (response(read(X, 3)), response(read(X, 3), value=b"w"), "write", "edited-state nondeterminism"),
        (response(), response(read(Y, 3)), "read", "nondeterminism"),
        (response(), response(result=b"r"), "response", "nondeterminism"),
        (response(), response(event=b"\x1a\x01e"), "event", "nondeterminism"),
        (response(policy="Org1.peer"), response(policy="Org2.peer"), "policy", "nondeterminism"),
        (response(value=b'{"a":1,"b":2}'), response(value=b'{"b": 2, "a": 1}'), "write", "json-form"),
        (response(value=b'{"a":1}'), response(value=b'{"a":true}'), "write", "nondeterminism"),
        (response(), response(proposal=OTHER_PROPOSAL), "proposal", "proposal"),
        (
            response(read(X, 3), read(Y, 3)),
            response(read(Y, 3), read(X, 3)),
            "other",
            "edited-state nondeterminism",
        ),
        (response(read(X, 3)), failed_response("x does not exist"), "response", "a-behind b-behind edited-state"),
    ],
)
def test_what_a_difference_suggests(a, b, kinds, suggests):
    mismatch = diff_responses(encoded(a), encoded(b))
    assert ([one.kind for one in mismatch.differences], mismatch.suggests) == (kinds.split(), suggests.split())


def test_a_long_or_hostile_value_is_shown_as_text_where_it_differs(eovkit):
    a, b = (encoded(response(value=b"x" * 5000 + end.encode() + b"x" * 5000)) for end in ("ours", HOSTILE))
    out = eovkit("diff", a, b).out
    assert "xours" in out and "x</script>" in out
    assert all(line.isprintable() and len(line) < 200 for line in out.splitlines())


# The fields are those of internal/pkg/gateway/diff.go.
ENDORSERS = {"initial-endorser": "peer0:7051 (Org1MSP)", "invoked-endorser": "peer0:9051 (Org2MSP)"}
START = "Compared to the initial endorser's response, the following log entries detail the differences."
ENTRIES = [
    {"type": "read value mismatch", "namespace": "cc", "key": "\0car\0red\0"}
    | {"initial-endorser-value": "7", "invoked-endorser-value": "5"},
    {"type": "write value mismatch", "namespace": "cc", "key": "x"}
    | {"initial-endorser-value": '{"key":"a b"}', "invoked-endorser-value": "key=1"},
]


def logfmt(message, fields):
    pairs = " ".join(f"{name}={text if text.isalnum() else json.dumps(text)}" for name, text in fields.items())
    return f"\x1b[33m2026-01-01 WARN\x1b[0m [gateway.responsechecker] processEndorsement -> {message} {pairs}"


@pytest.mark.parametrize(
    "line",
    [
        logfmt,
        lambda message, fields: json.dumps({"msg": message} | fields),
        lambda message, fields: json.dumps({"log": logfmt(message, fields), "stream": "stderr"}),
    ],
    ids=["logfmt", "json", "docker"],
)
def test_a_gateways_log_gives_its_last_mismatch(tmp_path, line):
    entries = [line("Proposal response mismatch:", ENDORSERS | entry) for entry in ENTRIES]
    start = line(START, ENDORSERS)
    (log := tmp_path / "log").write_text("\n".join([start, entries[1], "other", start, *entries]))
    mismatch = diff_responses(str(log))
    assert (mismatch.endorsers, mismatch.earlier, mismatch.suggests) == (
        tuple(ENDORSERS.values()),
        1,
        ["b-behind"],
    )
    assert [(one.key_text, one.b) for one in mismatch.differences] == [
        ("car(red)", "a version of block 5"),
        ("x", "key=1"),
    ]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([f"failed to collect enough transaction endorsements: {MISMATCH}"], "gateway.responsechecker"),
        ([f"{MISMATCH} (base64): 'CiA' vs 'CiB'"], "copied whole"),
        ([encoded(response())], "two responses are needed"),
        ([encoded(response()), LEDGER], "holds no endorser's response"),
        ([LEDGER], "give a second"),
    ],
)
def test_what_is_not_two_responses_is_refused_with_the_cause(eovkit, arguments, says):
    run = eovkit("diff", *arguments)
    assert (run.status, says in run.err) == (2, True)
