"""Forges signed ledgers in Fabric's format, for cases and sizes that no recorded ledger has.

It gives no verdicts: a forged block records only the codes that its caller says Fabric would give.
"""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from fabric_protos.common import common_pb2, configtx_pb2, configuration_pb2
from fabric_protos.orderer import configuration_pb2 as orderer_pb2
from fabric_protos.orderer.etcdraft import configuration_pb2 as raft_configuration_pb2
from fabric_protos.peer import chaincode_pb2, policy_pb2, proposal_pb2, proposal_response_pb2, transaction_pb2
from msgspec.structs import astuple, replace

from eovkit.ledger.codes import Code
from eovkit.ledger.state import LIFECYCLE, Key
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.ordering.values import BatchSize, Settings
from eovkit.suite.pki import Org
from eovkit.wire.blocks import RawBlock
from eovkit.wire.codec import BUILT_IN_PLUGIN, definition_keys, encode_definition
from eovkit.wire.config import TREE_WIDTH
from eovkit.wire.data_hash import data_hash_of, sparse_after
from eovkit.wire.envelopes import CONFIG, ENDORSER_TRANSACTION
from eovkit.wire.policy_text import signature_policy_from
from eovkit.wire.rwset_encoding import encode_rwset
from eovkit.wire.signing import SigningIdentity


def all_of(*principals: str) -> Any:
    """The signature policy that needs each principal, written like "Org1.peer"."""
    return signature_policy_from(f"AND({', '.join(map(repr, principals))})")


class Forge:
    """A channel in which a majority of the organisations' members may define contracts."""

    def __init__(
        self, orgs: Sequence[Org], channel: str = "forged", capability: str = "V2_5", sparse_blocks: bool = False
    ) -> None:
        self.orgs, self.channel, self.capability = orgs, channel, capability
        self.sparse_blocks = sparse_blocks
        """What the next `config()` says. It governs the blocks after the one that holds that config."""
        self.orderer_org = Org("Orderer")
        self.orderer = self.orderer_org.enrol("orderer")
        self.client = orgs[0].enrol("client")
        self.peers = [org.enrol("peer") for org in orgs]
        self.settings = Settings(("orderer:7050",), BatchSize(10, 2**21, 10 * 2**20))
        self._last: RawBlock | None = None
        self._sparse_in_force = False

    def block(self, *envelopes: bytes, codes: Sequence[Code] = ()) -> RawBlock:
        """The next block of the chain. The first must hold `config()`."""
        number, previous = (self._last.number + 1, self._last.header_hash()) if self._last else (0, b"")
        block = RawBlock(number, previous, data_hash_of(envelopes, self._sparse_in_force), envelopes, ())
        self._sparse_in_force = sparse_after(number, envelopes, self._sparse_in_force)
        self._last = replace(
            block, metadata=(self.orderer.block_signature(block, b""), b"", bytes(codes), b"", b"")
        )
        return self._last

    def config(self) -> bytes:
        """A config transaction, with the organisations and the ordering settings as they are now."""
        envelope = configtx_pb2.ConfigEnvelope()
        envelope.config.sequence = self.settings.sequence
        channel = envelope.config.channel_group
        application, orderer = channel.groups["Application"], channel.groups["Orderer"]
        for group, capability in ((channel, "V2_0"), (application, self.capability)):
            group.values["Capabilities"].value = configuration_pb2.Capabilities(
                capabilities={capability: configuration_pb2.Capability()}
            ).SerializeToString()
        if self.sparse_blocks:
            structure = configuration_pb2.BlockDataHashingStructure(width=TREE_WIDTH)
            channel.values["BlockDataHashingStructure"].value = structure.SerializeToString()
        for group, orgs in ((application, self.orgs), (orderer, [self.orderer_org])):
            for org in orgs:
                group.groups[org.msp_id].values["MSP"].value = org.msp_config().SerializeToString()
        for name, value in ordering_values(self.settings).items():
            orderer.values[name].value = value.SerializeToString()
        signers = orderer.policies["BlockValidation"].policy
        signers.type, signers.value = signers.SIGNATURE, all_of("Orderer.orderer").SerializeToString()
        signature_header, tx_id = self.orderer.new_header()
        header = common_pb2.ChannelHeader(type=CONFIG, channel_id=self.channel, tx_id=tx_id)
        return seal(self.orderer, header.SerializeToString(), signature_header, envelope.SerializeToString())

    def define(self, contract: str, policy: Any, plugin: str = BUILT_IN_PLUGIN) -> bytes:
        parameter = policy_pb2.ApplicationPolicy(signature_policy=policy).SerializeToString()
        return self.invoke(LIFECYCLE, writes={definition_keys(contract)[0]: encode_definition(parameter, plugin)})

    def invoke(
        self,
        contract: str,
        reads: Sequence[Read | RangeRead] = (),
        writes: Mapping[Key, bytes] | None = None,
        policies: Mapping[Key, bytes] | None = None,
        endorsers: Sequence[SigningIdentity] | None = None,
        creator: SigningIdentity | None = None,
        function: bytes = b"invoke",
    ) -> bytes:
        """An envelope that reads and writes public keys. By default, a peer of each organisation endorses."""
        creator, named = creator or self.client, {"name": contract, "version": "1"}
        signature_header, tx_id = creator.new_header()
        extension = proposal_pb2.ChaincodeHeaderExtension(chaincode_id=named).SerializeToString()
        header = common_pb2.ChannelHeader(
            type=ENDORSER_TRANSACTION, channel_id=self.channel, tx_id=tx_id, extension=extension
        ).SerializeToString()
        call = chaincode_pb2.ChaincodeInvocationSpec(chaincode_spec={"input": {"args": [function]}})
        proposal = proposal_pb2.ChaincodeProposalPayload(input=call.SerializeToString()).SerializeToString()
        results = encode_rwset(reads, writes or {}, policies or {})
        response = proposal_response_pb2.ProposalResponsePayload(
            proposal_hash=sha256(header + signature_header + proposal).digest(),
            extension=proposal_pb2.ChaincodeAction(results=results, chaincode_id=named).SerializeToString(),
        ).SerializeToString()

        body = transaction_pb2.ChaincodeActionPayload(chaincode_proposal_payload=proposal)
        body.action.proposal_response_payload = response
        for peer in self.peers if endorsers is None else endorsers:
            body.action.endorsements.add(endorser=peer.serialized, signature=peer.sign(response + peer.serialized))
        transaction = transaction_pb2.Transaction()
        transaction.actions.add(header=signature_header, payload=body.SerializeToString())
        return seal(creator, header, signature_header, transaction.SerializeToString())


def ordering_values(settings: Settings) -> dict[str, Any]:
    raft = raft_configuration_pb2.ConfigMetadata()
    for host, port in (name.split(":") for name in settings.consenters):
        raft.consenters.add(host=host, port=int(port))
    count, preferred, absolute = astuple(settings.batch_size)
    return {
        "ConsensusType": orderer_pb2.ConsensusType(type="etcdraft", metadata=raft.SerializeToString()),
        "BatchSize": orderer_pb2.BatchSize(
            max_message_count=count, preferred_max_bytes=preferred, absolute_max_bytes=absolute
        ),
    }


def seal(creator: SigningIdentity, channel_header: bytes, signature_header: bytes, data: bytes) -> bytes:
    header = common_pb2.Header(channel_header=channel_header, signature_header=signature_header)
    payload = common_pb2.Payload(header=header, data=data).SerializeToString()
    return bytes(common_pb2.Envelope(payload=payload, signature=creator.sign(payload)).SerializeToString())
