"""The orderer's envelopes and blocks, to and from Fabric's bytes."""

from contextlib import suppress

from fabric_protos.common import common_pb2, configtx_pb2
from fabric_protos.orderer import configuration_pb2
from fabric_protos.orderer.etcdraft import configuration_pb2 as raft_configuration_pb2
from fabric_protos.orderer.etcdraft import metadata_pb2
from google.protobuf.message import DecodeError
from msgspec import Struct
from msgspec.structs import replace

from eovkit.ledger.errors import InputError
from eovkit.ledger.transaction import Transaction
from eovkit.ordering.blocks import BatchSize, CutBlock, Envelope, Settings, StoredBlock
from eovkit.wire.blocks import SIGNATURES_SLOT, RawBlock, envelope_of, envelope_parts, envelope_problem
from eovkit.wire.blocks.integrity import data_hash_of
from eovkit.wire.config import hashes_by_tree
from eovkit.wire.envelopes import CONFIG, Defective, decode_transaction, open_envelope
from eovkit.wire.identity.signing import SigningIdentity
from eovkit.wire.protobuf import first_release_parsing, unmarshal


class Lineage(Struct, frozen=True):
    """What a block's metadata says of the chain up to it. Fabric numbers consenters as they join."""

    last_config: int
    consenter_ids: dict[str, int]
    next_id: int

    def after(self, block: CutBlock) -> "Lineage":
        if block.settings is None:
            return self
        joining = [name for name in block.settings.consenters if name not in self.consenter_ids]
        ids = self.consenter_ids | {name: self.next_id + index for index, name in enumerate(joining)}
        staying = {name: ids[name] for name in block.settings.consenters}
        return Lineage(block.number, staying, self.next_id + len(joining))


BEFORE_GENESIS = Lineage(0, {}, 1)


def submitted_envelope(data: bytes) -> Envelope:
    """A client's envelope, spelt as Fabric's orderer would store it. One that would spoil its block is refused."""
    with suppress(DecodeError):
        data = envelope_of(*envelope_parts(data))
    if problem := envelope_problem(data):
        raise InputError(f"the envelope {problem}")
    envelope = to_envelope(data)
    # Peers would skip such a config, and then disagree with the orderers on how blocks are hashed.
    if envelope.settings and (defect := decode_transaction(data, "").defect):
        raise InputError(f"the envelope is malformed: {defect.reason}")
    return envelope


def to_envelope(data: bytes) -> Envelope:
    try:
        envelope, payload, header = open_envelope(data)
        settings = settings_in(payload.data) if header.type == CONFIG else None
    except Defective as found:
        raise InputError(f"the envelope is malformed: {found.defect.reason}") from None
    except DecodeError:
        raise InputError("the envelope's configuration does not parse") from None
    # None counts as less than half its length, which bounds the length of a block.
    return Envelope(data, max(len(envelope.payload) + len(envelope.signature), len(data) // 2), settings)


def transaction_in(channel: str, envelope: Envelope) -> Transaction:
    """What a variant's cutter sees of an envelope. No signature of it is checked."""
    return decode_transaction(envelope.data, channel)


def settings_in(config: bytes) -> Settings:
    """A consenter goes by its host and port."""
    decoded = unmarshal(configtx_pb2.ConfigEnvelope, config).config
    values = decoded.channel_group.groups["Orderer"].values
    size = unmarshal(configuration_pb2.BatchSize, values["BatchSize"].value)
    consensus = unmarshal(configuration_pb2.ConsensusType, values["ConsensusType"].value)
    consenters = unmarshal(raft_configuration_pb2.ConfigMetadata, consensus.metadata).consenters
    if consensus.type != "etcdraft" or not consenters:
        raise InputError("the envelope's configuration names no Raft consenter")
    if not size.max_message_count or not 0 < size.preferred_max_bytes <= size.absolute_max_bytes:
        raise InputError("the envelope's batch size has a zero, or prefers more bytes than it allows")
    limits = BatchSize(size.max_message_count, size.preferred_max_bytes, size.absolute_max_bytes)
    try:
        sparse_blocks = hashes_by_tree(decoded.channel_group)
    except ValueError as error:
        raise InputError(f"the envelope's configuration is unusable: {error}") from None
    names = tuple(f"{consenter.host}:{consenter.port}" for consenter in consenters)
    return Settings(names, limits, decoded.sequence, sparse_blocks)


def tree_root(batch: tuple[Envelope, ...]) -> bytes:
    return data_hash_of([envelope.data for envelope in batch], sparse_blocks=True)


def unsigned_block(block: CutBlock) -> RawBlock:
    envelopes = tuple(envelope.data for envelope in block.envelopes)
    data_hash = block.root or data_hash_of(envelopes, sparse_blocks=False)
    return RawBlock(block.number, block.previous_hash, data_hash, envelopes, ())


def block_hash(block: CutBlock) -> bytes:
    return unsigned_block(block).header_hash()


def signed_block(stored: StoredBlock, lineage: Lineage, signer: SigningIdentity) -> RawBlock:
    """Each orderer signs its own copy. `lineage` includes this block."""
    raft = metadata_pb2.BlockMetadata(
        consenter_ids=lineage.consenter_ids.values(),
        next_consenter_id=lineage.next_id,
        raft_index=stored.raft_index,
    )
    last_config = common_pb2.LastConfig(index=lineage.last_config)
    value = common_pb2.OrdererBlockMetadata(
        last_config=last_config, consenter_metadata=metadata_slot(raft.SerializeToString())
    )
    raw = unsigned_block(stored.block)
    signature = signer.block_signature(raw, value.SerializeToString())
    return replace(raw, metadata=(signature, metadata_slot(last_config.SerializeToString()), b"", b"", b""))


def metadata_slot(value: bytes) -> bytes:
    return bytes(common_pb2.Metadata(value=value).SerializeToString())


def stored_block(raw: RawBlock) -> StoredBlock:
    try:
        value = unmarshal(
            common_pb2.OrdererBlockMetadata, unmarshal(common_pb2.Metadata, raw.slot(SIGNATURES_SLOT)).value
        )
        raft = unmarshal(
            metadata_pb2.BlockMetadata, unmarshal(common_pb2.Metadata, value.consenter_metadata).value
        )
    except DecodeError:
        raise InputError("its metadata does not parse") from None
    root = b"" if raw.data_hash == raw.computed_data_hash() else raw.data_hash
    with first_release_parsing(only=False):
        envelopes = tuple(map(to_envelope, raw.envelopes))
    return StoredBlock(CutBlock(raw.number, raw.previous_hash, envelopes, root), raft.raft_index)
