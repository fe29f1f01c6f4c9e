"""`_lifecycle`, cut down to one step: an admin defines a contract, and most organisations endorse that."""

import re

from fabric_protos.peer.lifecycle import chaincode_definition_pb2, db_pb2

from eovkit.node.contracts.stub import ContractError, Stub
from eovkit.wire.codec import definition_field, encode_definition
from eovkit.wire.policy_text import application_policy_from

CONTRACT_NAME = re.compile(r"[a-zA-Z0-9]+([-_][a-zA-Z0-9]+)*")
DEFAULT_POLICY = "/Channel/Application/Endorsement"


def sequence(stub: Stub, contract: str) -> int:
    """How often the contract has been defined."""
    return int(db_pb2.StateData.FromString(stub.get(_field(contract, "Sequence")) or b"").Int64)


def define(stub: Stub, contract: str, policy: str = DEFAULT_POLICY) -> None:
    if not CONTRACT_NAME.fullmatch(contract):
        raise ContractError(f"{contract!r} is not a contract's name: letters and digits, joined by - or _")
    # We read only two of these fields. A Fabric peer that follows the channel needs them all.
    endorsement = chaincode_definition_pb2.ChaincodeEndorsementInfo(version="1", endorsement_plugin="escc")
    fields = {
        "Sequence": db_pb2.StateData(Int64=sequence(stub, contract) + 1).SerializeToString(),
        "EndorsementInfo": db_pb2.StateData(Bytes=endorsement.SerializeToString()).SerializeToString(),
        "ValidationInfo": encode_definition(application_policy_from(policy)),
        "Collections": db_pb2.StateData(Bytes=b"").SerializeToString(),
    }
    for name, value in fields.items():
        stub.put(_field(contract, name), value)
    listing = db_pb2.StateMetadata(datatype="ChaincodeDefinition", fields=fields)
    stub.put(f"namespaces/metadata/{contract}", listing.SerializeToString())


def _field(contract: str, name: str) -> str:
    return definition_field(contract, name).name.decode()
