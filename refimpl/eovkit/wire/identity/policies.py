"""Fabric's policies: from their messages to our values, and from their text to their messages.

A message that cannot be read becomes Unusable.
A text is like AND('Org1.peer', OR('Org2.member', 'Org3.admin')), or OutOf(2, ...).
"""

import ast
from collections.abc import Sequence
from typing import Any

from fabric_protos.common import policies_pb2
from fabric_protos.msp import msp_principal_pb2
from fabric_protos.peer import policy_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.errors import InputError
from eovkit.ledger.policy import (
    Anyone,
    Combined,
    DeepPolicy,
    Gate,
    Individual,
    Nobody,
    OutOf,
    Policy,
    Principal,
    Reference,
    Role,
    SignedBy,
    Unit,
    Unusable,
)
from eovkit.wire.protobuf import MAX_DEPTH, fields_in, int32, unmarshal

MAX_TREE_DEPTH = 64
"""A policy with more gates than this, one inside the other, becomes a DeepPolicy."""

MAX_TEXT_LENGTH, MAX_TEXT_DEPTH = 65_536, 16

ROLES = ("member", "admin", "client", "peer", "orderer")
_ROLES = dict(enumerate(ROLES))
_Kind = msp_principal_pb2.MSPPrincipal


def decode_signature_policy(data: bytes) -> Policy:
    """A key's policy. Fabric wraps it in an ApplicationPolicy, and reads it again."""
    try:
        return signature_policy(unmarshal(policies_pb2.SignaturePolicyEnvelope, data), wrappers=1)
    except DecodeError:
        return Unusable("it does not parse as a signature policy")


def decode_config_policy(data: bytes) -> Policy:
    """A signature policy of the channel's configuration. Only there does Fabric look at the version."""
    try:
        envelope = unmarshal(policies_pb2.SignaturePolicyEnvelope, data)
    except DecodeError:
        return Unusable("it does not parse as a signature policy")
    return (
        Unusable(f"its version is {envelope.version}, not 0") if envelope.version else signature_policy(envelope)
    )


def decode_application_policy(data: bytes) -> Policy:
    try:
        return application_policy(unmarshal(policy_pb2.ApplicationPolicy, data)) or Unusable("it is empty")
    except DecodeError:
        return Unusable("it does not parse as an application policy")


def application_policy(message: Any) -> Policy | None:
    if message.HasField("signature_policy"):
        return signature_policy(message.signature_policy)
    if message.HasField("channel_config_policy_reference"):
        path = message.channel_config_policy_reference
        return Reference(policy_path("/Channel", path) or f"/Channel/{path}")
    return None


def policy_path(group: str, name: str) -> str:
    """The full path of the policy that a name means in a group. Empty, if it lies outside the group."""
    if not name.startswith("/"):
        return f"{group}/{name}"
    # Fabric skips one byte for the separator, whatever it is.
    skips_a_letter = name.startswith(group) and name[len(group) : len(group) + 1].isascii()
    return f"{group}/{name[len(group) + 1 :]}" if skips_a_letter else ""


def signature_policy(envelope: Any, wrappers: int = 0) -> Policy:
    """Raises DecodeError if it would be too deep to parse inside that many more messages."""
    leaves = [SignedBy(principal_of(principal)) for principal in envelope.identities]
    steps, deepest = list[SignedBy | Gate](), 0
    pending = [(envelope.rule, 0)]
    while pending:
        rule, gates_above = pending.pop()
        is_gate = rule.HasField("n_out_of")
        if wrappers + 2 + 2 * gates_above + is_gate > MAX_DEPTH:  # a gate takes two messages
            raise DecodeError("it is nested too deep")
        if is_gate:
            gate = rule.n_out_of
            steps.append(Gate(gate.n, len(gate.rules)))
            pending += [(part, gates_above + 1) for part in reversed(gate.rules)]
        elif rule.HasField("signed_by") and 0 <= rule.signed_by < len(leaves):
            steps.append(leaves[rule.signed_by])
        else:
            return Unusable("one of its rules is empty, or names a principal that it does not list")
        deepest = max(deepest, gates_above)
    return DeepPolicy(tuple(steps)) if deepest > MAX_TREE_DEPTH else tree_of(steps)


def tree_of(steps: Sequence[SignedBy | Gate]) -> SignedBy | OutOf:
    built: list[SignedBy | OutOf] = []
    for step in reversed(steps):
        built.append(
            OutOf(step.needed, tuple([built.pop() for _ in range(step.size)])) if isinstance(step, Gate) else step
        )
    return built[0]


def principal_of(message: Any) -> Principal:
    """Combinations may nest to any depth, and mean the same as one list."""
    if message.principal_classification != _Kind.COMBINED:
        return simple_principal(message.principal_classification, message.principal)
    found, pending = [], [(_Kind.COMBINED, memoryview(message.principal))]
    while pending:
        kind, data = pending.pop()
        if kind != _Kind.COMBINED:
            found.append(simple_principal(kind, bytes(data)))
            continue
        try:
            parts = [part for number, part in fields_in(data) if number == 1 and isinstance(part, memoryview)]
            pending += map(kind_and_content, reversed(parts))
        except DecodeError:
            return Nobody()
        if not parts:
            return Nobody()
    return Combined(tuple(found))


def kind_and_content(principal: memoryview) -> tuple[int, memoryview]:
    """An MSPPrincipal, read in place. A copy at each level of a combination would take quadratic time."""
    kind, content = 0, memoryview(b"")
    for number, value in fields_in(principal):
        if number == 1 and isinstance(value, int):
            kind = int32(value)
        elif number == 2 and isinstance(value, memoryview):
            content = value
    return kind, content


def simple_principal(kind: int, data: bytes) -> Principal:
    try:
        if kind == _Kind.ROLE:
            role = unmarshal(msp_principal_pb2.MSPRole, data)
            return Role(role.msp_identifier, _ROLES[role.role]) if role.role in _ROLES else Nobody()
        if kind == _Kind.ORGANIZATION_UNIT:
            unit = unmarshal(msp_principal_pb2.OrganizationUnit, data)
            return Unit(unit.msp_identifier, unit.organizational_unit_identifier, unit.certifiers_identifier)
        if kind == _Kind.IDENTITY:
            return Individual(data)
        if kind == _Kind.ANONYMITY:
            anonymity = unmarshal(msp_principal_pb2.MSPIdentityAnonymity, data)
            return Anyone() if anonymity.anonymity_type == anonymity.NOMINAL else Nobody()
    except DecodeError:
        pass
    return Nobody()


# Fabric's policy language


def signature_policy_from(text: str) -> Any:
    """A SignaturePolicyEnvelope. The text is parsed as a Python expression, and never run."""
    envelope = policies_pb2.SignaturePolicyEnvelope()

    def fill(rule: Any, node: ast.expr, depth: int) -> None:
        match node:
            case ast.Constant(str(principal)):
                msp_id, _, role = principal.rpartition(".")
                if not msp_id or role.lower() not in ROLES:
                    raise ValueError(f"{principal!r} is not MSP.ROLE, with a role of {', '.join(ROLES)}")
                rule.signed_by = len(envelope.identities)
                named = msp_principal_pb2.MSPRole(msp_identifier=msp_id, role=role.upper())
                envelope.identities.add(principal=named.SerializeToString())
            case ast.Call(ast.Name(gate), arguments, []) if depth < MAX_TEXT_DEPTH:
                rule.n_out_of.n, parts = threshold_of(gate, arguments)
                for part in parts:
                    fill(rule.n_out_of.rules.add(), part, depth + 1)
            case _:
                raise ValueError(f"it needs a gate, or a principal in quotes, at column {node.col_offset + 1}")

    try:
        if len(text) > MAX_TEXT_LENGTH:
            raise ValueError(f"it is longer than {MAX_TEXT_LENGTH} characters")
        fill(envelope.rule, ast.parse(" ".join(text.split()), mode="eval").body, 0)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else error
        raise InputError(f"the policy {text[:200]!r} is not like AND('Org1.peer', 'Org2.peer'): {cause}") from None
    return envelope


def threshold_of(gate: str, arguments: list[ast.expr]) -> tuple[int, list[ast.expr]]:
    match gate.upper(), arguments:
        case "AND", [_, *_]:
            return len(arguments), arguments
        case "OR", [_, *_]:
            return 1, arguments
        case "OUTOF", [ast.Constant(int(needed)), *parts] if 0 <= needed <= len(parts):
            return needed, parts
    raise ValueError(f"{gate} is not AND, OR or OutOf with enough parts")


def application_policy_from(text: str) -> bytes:
    """A contract's policy: such a text, or the path of one of the channel's policies."""
    if text.startswith("/Channel/"):
        policy = policy_pb2.ApplicationPolicy(channel_config_policy_reference=text)
    else:
        policy = policy_pb2.ApplicationPolicy(signature_policy=signature_policy_from(text))
    return bytes(policy.SerializeToString())
