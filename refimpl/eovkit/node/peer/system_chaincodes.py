"""Fabric's built-in chaincodes, through which its `peer` command asks a peer about its channels and ledgers.

`cscc` tells of channels, `qscc` of blocks and transactions, and `_lifecycle` of the contracts' definitions.
Only queries are served. Any peer answers them, whether or not it endorses.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from fabric_protos.common import common_pb2, configtx_pb2, configuration_pb2, ledger_pb2
from fabric_protos.peer import collection_pb2, query_pb2, transaction_pb2
from fabric_protos.peer.lifecycle import chaincode_definition_pb2, lifecycle_pb2
from google.protobuf.message import DecodeError

from eovkit.contracts.lifecycle import SYSTEM_NAMES
from eovkit.ledger.policy import Role
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, MAX_BLOCK, Key, KeyRange, Position, StateReader
from eovkit.ledger.transaction import Signature
from eovkit.node.peer.ledger import Ledger
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.access import authenticate, authorize_resource, started_channel
from eovkit.wire.blocks import message_of
from eovkit.wire.codec import definition_field, definition_listing, field_value
from eovkit.wire.config import FLAT_WIDTH
from eovkit.wire.envelopes import CONFIG
from eovkit.wire.envelopes.requests import FAILED, Proposal, Response, endorsed_response
from eovkit.wire.identity.signing import SigningIdentity
from eovkit.wire.protobuf import bytes_field, unmarshal

_NOT_FOUND = 404

_INSTEAD = {
    "cscc": "A peer joins the channels of genesis_blocks in its settings, which `eovkit net up --channel` sets",
    "lscc": "It belongs to Fabric 1.x. Use `peer lifecycle chaincode querycommitted`",
    LIFECYCLE: "Nothing is installed or approved here. Run the chaincode as a server, and give it to "
    "`eovkit net up --chaincode NAME=HOST:PORT`. An admin changes its policy by invoking `define NAME POLICY`",
}


class QueryFailed(Exception):
    def __init__(self, message: str, status: int = FAILED) -> None:
        super().__init__(message)
        self.status = status


def is_system_call(proposal: Proposal) -> bool:
    """Fabric's functions of `_lifecycle` have capitals. Ours are an ordinary contract."""
    if proposal.contract == LIFECYCLE:
        return not b"".join(proposal.arguments[:1])[:1].islower()
    return proposal.contract in SYSTEM_NAMES


class SystemChaincodes:
    def __init__(self, identity: SigningIdentity, ledgers: Mapping[str, Ledger]) -> None:
        self.identity, self.ledgers = identity, ledgers

    def require_colleague(self, signed: Signature) -> None:
        """Fabric asks its local MSP. Here that is the peer's organisation, as any of its channels defines it."""
        own = self.identity.msp_id
        refusal = Refusal("PERMISSION_DENIED", f"access denied: only members of {own} may ask that of this peer")
        for ledger in self.ledgers.values():
            try:
                if authenticate(signed, ledger.config).satisfies(Role(own, "member")):
                    return
            except Refusal as other:
                refusal = other
        raise refusal

    async def respond(self, proposal: Proposal) -> bytes:
        """A ProposalResponse, which is endorsed only if the proposal names a channel."""
        try:
            answer = Response(payload=await self._answer(proposal))
        except QueryFailed as failure:
            answer = Response(failure.status, str(failure))
        return bytes(endorsed_response(proposal, answer, b"", b"", self.identity, "syscc").SerializeToString())

    async def _answer(self, proposal: Proposal) -> bytes:
        if not proposal.arguments:
            raise QueryFailed("Incorrect number of arguments, 0")
        contract, (function, *arguments) = proposal.contract, proposal.arguments
        resource = f"{contract}/{shown(function)}"
        if resource == "cscc/GetChannels":
            return self._channels(proposal.signed)
        if resource not in _QUERIES:
            raise QueryFailed(not_served(contract, shown(function)))
        query, count = _QUERIES[resource]
        if contract == LIFECYCLE:
            arguments = [proposal.channel.encode(), *arguments]
        if len(arguments) <= count:
            raise QueryFailed(f"Incorrect number of arguments, {len(proposal.arguments)}")
        if (channel := shown(arguments[0])) not in self.ledgers:
            raise QueryFailed(f"Invalid chain ID, {channel}")
        try:
            authorize_resource(proposal.signed, self.ledgers[channel].config, resource)
        except Refusal as refusal:
            raise QueryFailed(str(refusal)) from None
        if query is channel_config and is_from_peer_command(proposal):
            query = loadable_config
        return await query(started_channel(self.ledgers, channel), *arguments[1 : count + 1])

    def _channels(self, signed: Signature) -> bytes:
        try:
            self.require_colleague(signed)
        except Refusal as refusal:
            raise QueryFailed(str(refusal)) from None
        listed = [{"channel_id": name} for name in sorted(self.ledgers)]
        return bytes(query_pb2.ChannelQueryResponse(channels=listed).SerializeToString())


def not_served(contract: str, function: str) -> str:
    served = [
        name.partition("/")[2] for name in ("cscc/GetChannels", *_QUERIES) if name.startswith(f"{contract}/")
    ]
    listing = f"Of {contract}, it serves {', '.join(served)}" if served else ""
    return ". ".join(
        filter(None, [f"{contract} {function} is not served by eovkit", _INSTEAD.get(contract), listing])
    )


def shown(argument: bytes) -> str:
    return argument[:300].decode(errors="replace")


# cscc


async def config_block(ledger: Ledger) -> bytes:
    def number() -> int:
        with ledger.node.storage():
            version = ledger.store.get(CONFIG_KEY).version
        return version.block if version else 0

    return message_of(await ledger.block(await asyncio.to_thread(number)))


async def channel_config(ledger: Ledger) -> bytes:
    return bytes(unmarshal(configtx_pb2.ConfigEnvelope, ledger.config.envelope).config.SerializeToString())


def is_from_peer_command(proposal: Proposal) -> bool:
    """It alone gives a query the type of a config, when it looks for the channel's orderers."""
    return bool(unmarshal(common_pb2.ChannelHeader, proposal.header.channel_header).type == CONFIG)


async def loadable_config(ledger: Ledger) -> bytes:
    """Fabric refuses to load a configuration with sparse blocks, so this one does not show them."""
    config = unmarshal(configtx_pb2.ConfigEnvelope, ledger.config.envelope).config
    flat = configuration_pb2.BlockDataHashingStructure(width=FLAT_WIDTH)
    config.channel_group.values["BlockDataHashingStructure"].value = flat.SerializeToString()
    return bytes(config.SerializeToString())


# qscc


async def chain_info(ledger: Ledger) -> bytes:
    last = await ledger.header(ledger.height - 1)
    info = ledger_pb2.BlockchainInfo(
        height=last.number + 1, currentBlockHash=last.header_hash(), previousBlockHash=last.previous_hash
    )
    return bytes(info.SerializeToString())


async def block_by_number(ledger: Ledger, digits: bytes) -> bytes:
    """As in Fabric, the largest number stands for the newest block."""
    if not (found := re.fullmatch(rb"0*([0-9]{1,20})", digits)) or (number := int(found[1])) > MAX_BLOCK:
        raise QueryFailed(f"Failed to parse block number {shown(digits)!r}")
    if ledger.height <= number < MAX_BLOCK:
        raise QueryFailed(f"Failed to get block number {number}, error no such block number [{number}] in index")
    return message_of(await ledger.block(min(number, ledger.height - 1)))


async def block_by_hash(ledger: Ledger, digest: bytes) -> bytes:
    if (number := await ledger.number_of(digest)) is None:
        raise QueryFailed(f"Failed to get block hash, error no such block hash [{digest[:64].hex()}] in index")
    return message_of(await ledger.block(number))


async def block_by_transaction(ledger: Ledger, tx_id: bytes) -> bytes:
    return message_of(await ledger.block((await position_of(ledger, tx_id, "block for txID")).block))


async def transaction_by_id(ledger: Ledger, tx_id: bytes) -> bytes:
    envelope, code = await ledger.transaction(await position_of(ledger, tx_id, "transaction with id"))
    verdict = transaction_pb2.ProcessedTransaction(validationCode=code)
    return bytes_field(1, envelope) + bytes(verdict.SerializeToString())


async def position_of(ledger: Ledger, tx_id: bytes, wanted: str) -> Position:
    """Of the first transaction with that id."""
    with suppress(UnicodeDecodeError):
        if (
            position := await asyncio.to_thread(ledger.first_use, tx_id.decode())
        ) and position.block < ledger.height:
            return position
    name = shown(tx_id)
    raise QueryFailed(f"Failed to get {wanted} {name}, error no such transaction ID [{name}] in index")


# _lifecycle


async def one_definition(ledger: Ledger, request: bytes) -> bytes:
    def read(state: StateReader) -> bytes:
        name = unmarshal(lifecycle_pb2.QueryChaincodeDefinitionArgs, request).name
        if not state.get(definition_listing(name)[0]).value:
            raise QueryFailed(f"namespace {name[:300]} is not defined", _NOT_FOUND)
        result = lifecycle_pb2.QueryChaincodeDefinitionResult(**definition_of(name, state))
        return bytes(result.SerializeToString())

    return await read_definitions(ledger, read)


async def all_definitions(ledger: Ledger, request: bytes) -> bytes:
    def read(state: StateReader) -> bytes:
        start, _ = definition_listing("")
        rows = state.scan(KeyRange(start, Key(LIFECYCLE, "", start.name + b"\xff")))
        names = [key.name.removeprefix(start.name).decode() for key, _ in rows]
        listed = [{"name": name, **definition_of(name, state)} for name in names]
        return bytes(
            lifecycle_pb2.QueryChaincodeDefinitionsResult(chaincode_definitions=listed).SerializeToString()
        )

    return await read_definitions(ledger, read)


async def read_definitions(ledger: Ledger, read: Callable[[StateReader], bytes]) -> bytes:
    try:
        return await asyncio.to_thread(ledger.read, read)
    except DecodeError:
        raise QueryFailed("the request, or a definition, does not parse") from None


def definition_of(contract: str, state: StateReader) -> dict[str, Any]:
    def field(name: str, kind: str = "Bytes") -> Any:
        return field_value(state.get(definition_field(contract, name)).value, kind)

    endorsement = unmarshal(chaincode_definition_pb2.ChaincodeEndorsementInfo, field("EndorsementInfo"))
    validation = unmarshal(chaincode_definition_pb2.ChaincodeValidationInfo, field("ValidationInfo"))
    return {
        "sequence": field("Sequence", "Int64"),
        "version": endorsement.version,
        "init_required": endorsement.init_required,
        "endorsement_plugin": endorsement.endorsement_plugin,
        "validation_plugin": validation.validation_plugin,
        "validation_parameter": validation.validation_parameter,
        "collections": unmarshal(collection_pb2.CollectionConfigPackage, field("Collections")),
    }


_QUERIES: Mapping[str, tuple[Callable[..., Awaitable[bytes]], int]] = {
    "cscc/GetConfigBlock": (config_block, 0),
    "cscc/GetChannelConfig": (channel_config, 0),
    "qscc/GetChainInfo": (chain_info, 0),
    "qscc/GetBlockByNumber": (block_by_number, 1),
    "qscc/GetBlockByHash": (block_by_hash, 1),
    "qscc/GetBlockByTxID": (block_by_transaction, 1),
    "qscc/GetTransactionByID": (transaction_by_id, 1),
    "_lifecycle/QueryChaincodeDefinition": (one_definition, 1),
    "_lifecycle/QueryChaincodeDefinitions": (all_definitions, 1),
}
"""By the name that ACLs give it: each query of one channel, and how many arguments follow the channel's name."""
