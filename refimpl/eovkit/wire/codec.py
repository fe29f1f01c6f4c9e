"""What the bytes in a Fabric peer's state mean."""

from functools import lru_cache, partial
from typing import Any

from fabric_protos.peer import collection_pb2
from fabric_protos.peer.lifecycle import chaincode_definition_pb2, db_pb2
from google.protobuf.message import DecodeError
from msgspec.structs import replace

from eovkit.ledger.channel import Collection, Definition
from eovkit.ledger.policy import Policy, Unusable
from eovkit.ledger.state import LIFECYCLE, OLD_LIFECYCLE, Key
from eovkit.wire.config import IDENTITY_CACHE_SIZE, decode_config
from eovkit.wire.envelopes.rwsets import summarize
from eovkit.wire.identity.policies import (
    application_policy,
    decode_application_policy,
    decode_signature_policy,
)
from eovkit.wire.protobuf import unmarshal

BUILT_IN_PLUGIN = "vscc"
_DATATYPE = "ChaincodeDefinition"
_FIELDS = ("Sequence", "EndorsementInfo", "ValidationInfo", "Collections")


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


def definition_listing(contract: str) -> tuple[Key, bytes]:
    """The metadata row, without which Fabric does not look at a definition's fields."""
    listing = db_pb2.StateMetadata(datatype=_DATATYPE, fields=_FIELDS)
    return Key(LIFECYCLE, "", f"namespaces/metadata/{contract}".encode()), listing.SerializeToString()


def definition_keys(contract: str) -> tuple[Key, ...]:
    """The metadata row, the fields, and the two rows of Fabric 1.x that Fabric falls back on."""
    fields = [definition_field(contract, name) for name in _FIELDS]
    old_rows = [Key(OLD_LIFECYCLE, "", name.encode()) for name in (contract, f"{contract}~collection")]
    return definition_listing(contract)[0], *fields, *old_rows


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
    return rows | dict([definition_listing(contract)])


def decode_definition(values: tuple[bytes, ...]) -> Definition | None:
    listing, *fields, old_row, old_package = values
    try:
        validation, collections = (
            definition_parts(listing, fields) if listing else (None, collections_in(old_package))
        )
    except DecodeError:
        return unsupported_definition("has a definition that does not parse")
    plugin, policy = (validation.validation_plugin, validation.validation_parameter) if validation else ("", b"")
    if old_row and not plugin and not policy:
        return replace(
            unsupported_definition("is defined only by Fabric 1.x's lifecycle"), collections=collections
        )
    if not plugin or not policy:
        return None
    unsupported = ""
    if plugin != BUILT_IN_PLUGIN:
        unsupported = f"uses the custom validation plugin {plugin!r}"
    elif any("\0" in name for name in collections):
        unsupported = "has a collection whose name Fabric's database uses for other keys"
    return Definition(decode_application_policy(policy), collections, unsupported)


def unsupported_definition(reason: str) -> Definition:
    return Definition(Unusable(f"it {reason}"), unsupported=reason)


def definition_parts(listing: bytes, fields: list[bytes]) -> tuple[Any, dict[str, Collection]]:
    """The ChaincodeValidationInfo, and the collections. Raises DecodeError."""
    if unmarshal(db_pb2.StateMetadata, listing).datatype != _DATATYPE:
        raise DecodeError("it is of another type")
    _, endorsement, validation, package = map(field_value, fields, ("Int64", "Bytes", "Bytes", "Bytes"))
    unmarshal(chaincode_definition_pb2.ChaincodeEndorsementInfo, endorsement)
    return unmarshal(chaincode_definition_pb2.ChaincodeValidationInfo, validation), collections_in(package)


def collections_in(package: bytes) -> dict[str, Collection]:
    """The first of each name. Raises DecodeError."""
    collections: dict[str, Collection] = {}
    for entry in unmarshal(collection_pb2.CollectionConfigPackage, package).config:
        if entry.HasField("static_collection_config"):
            config = entry.static_collection_config
            collections.setdefault(config.name, Collection(collection_policy_in(config), config.block_to_live))
    return collections


def field_value(row: bytes, kind: str) -> Any:
    """A row that is missing, or has no value, counts as zero or empty."""
    data = unmarshal(db_pb2.StateData, row)
    if data.WhichOneof("Type") not in (kind, None):
        raise DecodeError("a field is of another type")
    return getattr(data, kind)


def collection_policy_in(config: Any) -> Policy | None:
    """Only a policy of no bytes at all leaves the matter to the contract."""
    policy = application_policy(config.endorsement_policy)
    return policy or (Unusable("it is of no known kind") if config.endorsement_policy.ByteSize() else None)
