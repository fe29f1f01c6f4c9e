"""A channel's genesis block, with the policies that Fabric's samples have."""

from collections.abc import Mapping, Sequence

from fabric_protos.common import configtx_pb2

from eovkit.network.plan import Plan
from eovkit.ordering.blocks import BatchSize
from eovkit.suite.configs import application_group, channel_config, orderer_group
from eovkit.suite.pki import Org
from eovkit.wire.blocks import RawBlock
from eovkit.wire.blocks.integrity import data_hash_of
from eovkit.wire.envelopes import CONFIG
from eovkit.wire.envelopes.requests import signed_envelope

PREFERRED_BYTES, ABSOLUTE_BYTES = 2 * 2**20, 10 * 2**20


def genesis_block(
    plan: Plan,
    channel: str,
    orgs: Sequence[Org],
    orderers: Org,
    consenters: Mapping[str, bytes],
    endpoints: Sequence[str],
) -> RawBlock:
    """`consenters` gives each orderer's cluster address and TLS certificate, and `endpoints` those for clients."""
    size = BatchSize(plan.block_size, PREFERRED_BYTES, ABSOLUTE_BYTES)
    ordering = orderer_group(orderers, consenters, endpoints, size, plan.block_seconds)
    config = channel_config(application_group(orgs), ordering, plan.has_sparse_peers and not plan.full_blocks)
    envelope = configtx_pb2.ConfigEnvelope(config=config)
    envelopes = (signed_envelope(orderers.enrol("admin"), CONFIG, channel, envelope.SerializeToString()),)
    return RawBlock(0, b"", data_hash_of(envelopes, sparse_blocks=False), envelopes, (b"",) * 5)
