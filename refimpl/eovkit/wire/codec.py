"""What the bytes in a Fabric peer's state mean."""

from functools import lru_cache, partial

from fabric_protos.peer.lifecycle import chaincode_definition_pb2, db_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.channel import Collection, Definition
from eovkit.ledger.policy import Unusable
from eovkit.ledger.state import LIFECYCLE, Key
from eovkit.wire.config import IDENTITY_CACHE_SIZE, decode_config
from eovkit.wire.envelopes.rwsets import summarize
from eovkit.wire.identity.policies import (
    CollectionPackage,
    application_policy,
    decode_application_policy,
    decode_signature_policy,
)
from eovkit.wire.protobuf import unmarshal

BUILT_IN_PLUGIN = "vscc"
_COLLECTION_POLICY_DEPTH = 4
"""The package, a collection, its static part, and the policy."""


class FabricCodec:
    """Implements ledger.channel.Codec. Its caches are bounded, and keyed by the bytes themselves."""

    def __init__(self, identity_cache_size: int = IDENTITY_CACHE_SIZE) -> None:
        self.config = lru_cache(maxsize=4)(partial(decode_config, identity_cache_size=identity_cache_size))
        self.definition_keys = lru_cache(maxsize=1024)(definition_keys)
        self.definition = lru_cache(maxsize=1024)(decode_definition)
        self.key_policy = lru_cache(maxsize=1024)(decode_signature_policy)
        self.summarize = summarize


def definition_field(contract: str, name: str) -> Key:
    return Key(LIFECYCLE, "", f"namespaces/fields/{contract}/{name}".encode())


def definition_keys(contract: str) -> tuple[Key, ...]:
    return definition_field(contract, "ValidationInfo"), definition_field(contract, "Collections")


def definition_rows(
    contract: str, sequence: int, policy: bytes, plugin: str = BUILT_IN_PLUGIN
) -> dict[Key, bytes]:
    """All that Fabric's `_lifecycle` writes for a contract without collections, given an ApplicationPolicy."""
    endorsement = chaincode_definition_pb2.ChaincodeEndorsementInfo(version="1", endorsement_plugin="escc")
    validation = chaincode_definition_pb2.ChaincodeValidationInfo(
        validation_plugin=plugin, validation_parameter=policy
    )
    fields = {
        "Sequence": db_pb2.StateData(Int64=sequence),
        "EndorsementInfo": db_pb2.StateData(Bytes=endorsement.SerializeToString()),
        "ValidationInfo": db_pb2.StateData(Bytes=validation.SerializeToString()),
        "Collections": db_pb2.StateData(Bytes=b""),
    }
    rows = {definition_field(contract, name): value.SerializeToString() for name, value in fields.items()}
    listing = db_pb2.StateMetadata(datatype="ChaincodeDefinition", fields=fields)
    return rows | {Key(LIFECYCLE, "", f"namespaces/metadata/{contract}".encode()): listing.SerializeToString()}


def decode_definition(values: tuple[bytes, ...]) -> Definition | None:
    collections: dict[str, Collection] = {}
    try:
        validation_bytes, collection_bytes = (unmarshal(db_pb2.StateData, value).Bytes for value in values)
        validation = unmarshal(chaincode_definition_pb2.ChaincodeValidationInfo, validation_bytes)
        for entry in unmarshal(CollectionPackage, collection_bytes).config:
            config = entry.static_collection_config
            policy = application_policy(config.endorsement_policy, _COLLECTION_POLICY_DEPTH)
            collections.setdefault(config.name, Collection(policy, config.block_to_live))
    except DecodeError:
        return Definition(Unusable("it does not parse"), unsupported="has a definition that does not parse")
    plugin = validation.validation_plugin
    if not plugin or not validation.validation_parameter:
        return None
    unsupported = "" if plugin == BUILT_IN_PLUGIN else f"uses the custom validation plugin {plugin!r}"
    return Definition(decode_application_policy(validation.validation_parameter), collections, unsupported)
