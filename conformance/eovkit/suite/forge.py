"""Forges signed ledgers in Fabric's format, for cases and sizes that no recorded ledger has.

It gives no verdicts: a forged block records only the codes that its caller says Fabric would give.
"""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from cryptography.hazmat.primitives.serialization import Encoding
from fabric_protos.common import common_pb2, configtx_pb2
from fabric_protos.peer import chaincode_pb2, policy_pb2, proposal_pb2, proposal_response_pb2, transaction_pb2
from msgspec.structs import replace

from eovkit.ledger.codes import Code
from eovkit.ledger.state import LIFECYCLE, Key
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.ordering.blocks import BatchSize, Settings
from eovkit.suite.configs import application_group, channel_config, orderer_group
from eovkit.suite.pki import Authority, Org
from eovkit.wire.blocks import RawBlock
from eovkit.wire.blocks.integrity import data_hash_of, sparse_after
from eovkit.wire.codec import BUILT_IN_PLUGIN, definition_rows
from eovkit.wire.config.updates import config_after, difference, read_update, signed_update, update_between
from eovkit.wire.envelopes import CONFIG, ENDORSER_TRANSACTION
from eovkit.wire.envelopes.rwsets import encode_rwset
from eovkit.wire.identity.policies import signature_policy_from
from eovkit.wire.identity.signing import SigningIdentity


def all_of(*principals: str) -> Any:
    """The signature policy that needs each principal, written like "Org1.peer"."""
    return signature_policy_from(f"AND({', '.join(map(repr, principals))})")


class Epoch(NamedTuple):
    """A configuration, and those whose signatures can change all of it."""

    sequence: int
    envelope: bytes
    admins: list[SigningIdentity]


class Forge:
    """A channel in which a majority of the organisations' members may define contracts.

    Fabric could load its configurations, unless the caller asks for what Fabric refuses, such as sparse blocks.
    """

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
        self._tls, self._tls_certificates = Authority("TLS"), dict[str, bytes]()
        self._epochs: dict[bytes, Epoch] = {}
        """By the transaction that `config()` returned."""
        self._in_force: Epoch | None = None
        self._definitions = Counter[str]()

    def block(self, *envelopes: bytes, codes: Sequence[Code] = ()) -> RawBlock:
        """The next block of the chain. The first must hold `config()`."""
        number, previous = (self._last.number + 1, self._last.header_hash()) if self._last else (0, b"")
        block = RawBlock(number, previous, data_hash_of(envelopes, self._sparse_in_force), envelopes, ())
        self._sparse_in_force = sparse_after(number, envelopes, self._sparse_in_force)
        for envelope in envelopes:
            self._in_force = self._epochs.get(envelope, self._in_force)
        self._last = replace(
            block, metadata=(self.orderer.block_signature(block, b""), b"", bytes(codes), b"", b"")
        )
        return self._last

    def config(self) -> bytes:
        """A config transaction, with the organisations and the ordering settings as they are now.

        Once a block holds one, the next carries the update from it, signed by every organisation's admin.
        Where orderers cut the blocks, `settings.sequence` says which configuration it is to follow.
        """
        wanted, sequence = self._wanted(), self.settings.sequence
        if before := self._in_force:
            proposed = (one for one in reversed(self._epochs.values()) if one.sequence == sequence - 1)
            before = next(proposed, before) if sequence > before.sequence + 1 else before
            update = signed_update(self._update(before.envelope, wanted), self.channel, before.admins)
            following = config_after(before.envelope, read_update(before.envelope, update, self.channel))
            envelope = configtx_pb2.ConfigEnvelope.FromString(following)
        else:
            envelope = configtx_pb2.ConfigEnvelope(config=wanted)
        envelope.config.sequence = max(envelope.config.sequence, sequence)
        transaction = self.config_transaction(data := envelope.SerializeToString())
        admins = [org.administrator() for org in (*self.orgs, self.orderer_org)]
        self._epochs[transaction] = Epoch(envelope.config.sequence, data, admins)
        return transaction

    def config_transaction(self, config: bytes) -> bytes:
        """Any ConfigEnvelope, as the orderer puts it in a block."""
        signature_header, tx_id = self.orderer.new_header()
        header = common_pb2.ChannelHeader(type=CONFIG, channel_id=self.channel, tx_id=tx_id)
        return seal(self.orderer, header.SerializeToString(), signature_header, config)

    def _wanted(self) -> Any:
        names, size = self.settings.consenters, self.settings.batch_size
        for name in set(names) - self._tls_certificates.keys():
            self._tls_certificates[name] = self._tls.enrol("", name=name).certificate.public_bytes(Encoding.PEM)
        org = dataclasses.replace(self.orderer_org, tls_roots=[*self.orderer_org.tls_roots, self._tls.pem])
        consenters = {name: self._tls_certificates[name] for name in names}
        ordering = orderer_group(org, consenters, names, size, 2, f"AND('{org.msp_id}.orderer')")
        application = application_group(self.orgs, self.capability, endorsement_policies=False)
        return channel_config(application, ordering, self.sparse_blocks)

    def _update(self, current: bytes, wanted: Any) -> bytes:
        """An update must write something, so where nothing changes it writes the batch size again."""
        old = configtx_pb2.ConfigEnvelope.FromString(current)
        if not difference(old.config.channel_group, wanted.channel_group):
            old.config.channel_group.groups["Orderer"].values["BatchSize"].value = b""
        return update_between(old.SerializeToString(), wanted, self.channel)

    def define(self, contract: str, policy: Any, plugin: str = BUILT_IN_PLUGIN) -> bytes:
        parameter = policy_pb2.ApplicationPolicy(signature_policy=policy).SerializeToString()
        self._definitions[contract] += 1
        rows = definition_rows(contract, self._definitions[contract], parameter, plugin)
        return self.invoke(LIFECYCLE, writes=rows)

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


def seal(creator: SigningIdentity, channel_header: bytes, signature_header: bytes, data: bytes) -> bytes:
    header = common_pb2.Header(channel_header=channel_header, signature_header=signature_header)
    payload = common_pb2.Payload(header=header, data=data).SerializeToString()
    return bytes(common_pb2.Envelope(payload=payload, signature=creator.sign(payload)).SerializeToString())
