"""Fabric's policy language: AND('Org1.peer', OR('Org2.member', 'Org3.admin')), and OutOf(2, ...)."""

import ast
from typing import Any

from fabric_protos.common import policies_pb2
from fabric_protos.msp import msp_principal_pb2
from fabric_protos.peer import policy_pb2

from eovkit.ledger.errors import InputError

MAX_LENGTH, MAX_DEPTH = 65_536, 16
ROLES = ("member", "admin", "client", "peer", "orderer")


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
            case ast.Call(ast.Name(gate), arguments, []) if depth < MAX_DEPTH:
                rule.n_out_of.n, parts = threshold_of(gate, arguments)
                for part in parts:
                    fill(rule.n_out_of.rules.add(), part, depth + 1)
            case _:
                raise ValueError(f"it needs a gate, or a principal in quotes, at column {node.col_offset + 1}")

    try:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"it is longer than {MAX_LENGTH} characters")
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
