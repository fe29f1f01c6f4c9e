"""`_lifecycle`, cut down to one step: an admin defines a contract, and most organisations endorse that."""

import re

from fabric_protos.peer.lifecycle import db_pb2

from eovkit.contracts.stub import ContractError, Stub
from eovkit.wire.codec import definition_field, definition_rows
from eovkit.wire.identity.policies import application_policy_from
from eovkit.wire.protobuf import unmarshal

CONTRACT_NAME = re.compile(r"[a-zA-Z0-9]+([-_][a-zA-Z0-9]+)*")
SYSTEM_NAMES = ("cscc", "escc", "lscc", "qscc", "vscc")
DEFAULT_POLICY = "/Channel/Application/Endorsement"


def sequence(stub: Stub, contract: str) -> int:
    """How often the contract has been defined."""
    return int(
        unmarshal(db_pb2.StateData, stub.get(definition_field(contract, "Sequence").name.decode()) or b"").Int64
    )


def define(stub: Stub, contract: str, policy: str = DEFAULT_POLICY) -> None:
    if not CONTRACT_NAME.fullmatch(contract):
        raise ContractError(f"{contract!r} is not a contract's name: letters and digits, joined by - or _")
    for key, value in definition_rows(
        contract, sequence(stub, contract) + 1, application_policy_from(policy)
    ).items():
        stub.put(key.name.decode(), value)
