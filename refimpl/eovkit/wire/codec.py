"""What the bytes in a Fabric peer's state mean."""

from collections.abc import Sequence
from functools import lru_cache, partial
from hashlib import sha256

from fabric_protos.ledger.rwset.kvrwset import kv_rwset_pb2
from fabric_protos.peer import collection_pb2
from fabric_protos.peer.lifecycle import chaincode_definition_pb2, db_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.channel import Collection, Definition
from eovkit.ledger.policy import Unusable
from eovkit.ledger.state import LIFECYCLE, Key
from eovkit.ledger.transaction import RangeSummary, Read
from eovkit.wire.config import IDENTITY_CACHE_SIZE, decode_config
from eovkit.wire.policies import application_policy, decode_application_policy, decode_signature_policy

BUILT_IN_PLUGIN = "vscc"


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


def encode_definition(policy: bytes, plugin: str = BUILT_IN_PLUGIN) -> bytes:
    """The value of the first of those keys, given an ApplicationPolicy."""
    info = chaincode_definition_pb2.ChaincodeValidationInfo(validation_plugin=plugin, validation_parameter=policy)
    return bytes(db_pb2.StateData(Bytes=info.SerializeToString()).SerializeToString())


def decode_definition(values: tuple[bytes, ...]) -> Definition | None:
    try:
        validation_bytes, collection_bytes = (db_pb2.StateData.FromString(value).Bytes for value in values)
        validation = chaincode_definition_pb2.ChaincodeValidationInfo.FromString(validation_bytes)
        package = collection_pb2.CollectionConfigPackage.FromString(collection_bytes)
    except DecodeError:
        return Definition(Unusable("it does not parse"), unsupported="has a definition that does not parse")
    plugin = validation.validation_plugin
    if not plugin or not validation.validation_parameter:
        return None

    collections: dict[str, Collection] = {}
    for config in (entry.static_collection_config for entry in package.config):
        collection = Collection(application_policy(config.endorsement_policy), config.block_to_live)
        collections.setdefault(config.name, collection)
    unsupported = "" if plugin == BUILT_IN_PLUGIN else f"uses the custom validation plugin {plugin!r}"
    return Definition(decode_application_policy(validation.validation_parameter), collections, unsupported)


def summarize(results: Sequence[Read], degree: int) -> RangeSummary | None:
    """Hash the results in groups of degree + 1, and those hashes likewise, until few enough are left."""
    if len(results) <= degree or degree < 2:
        return None
    size, level = degree + 1, 1
    hashes = [hash_of_reads(results[start : start + size]) for start in range(0, len(results), size)]
    while len(hashes) > degree:
        groups = [hashes[start : start + size] for start in range(0, len(hashes), size)]
        hashes = [group[0] if len(group) == 1 else sha256(b"".join(group)).digest() for group in groups]
        level += 1
    return RangeSummary(degree, level, tuple(hashes))


def hash_of_reads(reads: Sequence[Read]) -> bytes:
    message = kv_rwset_pb2.QueryReads()
    for read in reads:
        block, slot = read.version or (0, 0)
        message.kv_reads.add(key=read.key.name, version=kv_rwset_pb2.Version(block_num=block, tx_num=slot))
    return sha256(message.SerializeToString()).digest()
