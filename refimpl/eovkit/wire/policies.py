"""From Fabric's policy messages to policies. One that cannot be read becomes Unusable."""

from typing import Any

from fabric_protos.common import policies_pb2
from fabric_protos.msp import msp_principal_pb2
from fabric_protos.peer import policy_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.policy import (
    Anyone,
    Combined,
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

MAX_COMBINED_DEPTH = 32
_ROLES = dict(enumerate(["member", "admin", "client", "peer", "orderer"]))
_Kind = msp_principal_pb2.MSPPrincipal


def decode_signature_policy(data: bytes) -> Policy:
    try:
        return signature_policy(policies_pb2.SignaturePolicyEnvelope.FromString(data))
    except DecodeError:
        return Unusable("it does not parse as a signature policy")


def decode_application_policy(data: bytes) -> Policy:
    try:
        message = policy_pb2.ApplicationPolicy.FromString(data)
    except DecodeError:
        return Unusable("it does not parse as an application policy")
    return application_policy(message) or Unusable("it is empty")


def application_policy(message: Any) -> Policy | None:
    if message.HasField("signature_policy"):
        return signature_policy(message.signature_policy)
    if message.HasField("channel_config_policy_reference"):
        path = message.channel_config_policy_reference
        if path.startswith("/Channel"):
            path = path[len("/Channel/") :]  # Fabric skips the separator, whatever it is
        return Reference(f"/Channel/{path}")
    return None


def signature_policy(envelope: Any) -> Policy:
    principals = [principal_of(principal) for principal in envelope.identities]

    def rule_of(rule: Any) -> SignedBy | OutOf:
        if rule.HasField("n_out_of"):
            return OutOf(rule.n_out_of.n, tuple(map(rule_of, rule.n_out_of.rules)))
        if not rule.HasField("signed_by") or not 0 <= rule.signed_by < len(principals):
            raise ValueError("one of its rules is empty, or names a principal that it does not list")
        return SignedBy(principals[rule.signed_by])

    try:
        return rule_of(envelope.rule)
    except ValueError as error:
        return Unusable(str(error))


def principal_of(message: Any, depth: int = 0) -> Principal:
    kind, data = message.principal_classification, message.principal
    try:
        if kind == _Kind.ROLE:
            role = msp_principal_pb2.MSPRole.FromString(data)
            return Role(role.msp_identifier, _ROLES[role.role]) if role.role in _ROLES else Nobody()
        if kind == _Kind.ORGANIZATION_UNIT:
            unit = msp_principal_pb2.OrganizationUnit.FromString(data)
            return Unit(unit.msp_identifier, unit.organizational_unit_identifier, unit.certifiers_identifier)
        if kind == _Kind.IDENTITY:
            return Individual(data)
        if kind == _Kind.ANONYMITY:
            anonymity = msp_principal_pb2.MSPIdentityAnonymity.FromString(data)
            return Anyone() if anonymity.anonymity_type == anonymity.NOMINAL else Nobody()
        if kind == _Kind.COMBINED and depth < MAX_COMBINED_DEPTH:
            parts = msp_principal_pb2.CombinedPrincipal.FromString(data).principals
            return Combined(tuple(principal_of(part, depth + 1) for part in parts)) if parts else Nobody()
    except DecodeError:
        pass
    return Nobody()
