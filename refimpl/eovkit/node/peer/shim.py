"""The peer's side of Fabric's shim protocol, for one call of a chaincode (core/chaincode/handler.go).

The peer sends TRANSACTION. The chaincode then asks for one thing at a time, and each request gets a RESPONSE or an
ERROR. It ends with COMPLETED. What it asks for is done by the Simulation that a Python contract's stub uses too.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any, Protocol

from fabric_protos.ledger.queryresult.kv_query_result_pb2 import KV, KeyModification
from fabric_protos.peer import chaincode_pb2, proposal_pb2, proposal_response_pb2
from fabric_protos.peer import chaincode_shim_pb2 as shim
from fabric_protos.peer.chaincode_shim_pb2 import ChaincodeMessage
from google.protobuf.message import DecodeError
from msgspec.structs import asdict

from eovkit.contracts.lifecycle import SYSTEM_NAMES
from eovkit.contracts.stub import ContractError
from eovkit.ledger.errors import InputError, StepError
from eovkit.ledger.state import LIFECYCLE, Key
from eovkit.node.peer.isolation import Overtaken
from eovkit.node.peer.ledger import PastWrite
from eovkit.node.rpc import Refusal
from eovkit.validation.submission import Batches, Simulation
from eovkit.wire.envelopes.requests import FAILED, Proposal, Response, enum_name
from eovkit.wire.protobuf import unmarshal

QUERY_LIMIT = 100_000
"""Fabric's totalQueryLimit: a query ends here, with no word to the chaincode."""
MAX_MESSAGE_BYTES = 100 * 2**20
"""As in Fabric and its shims."""
MAX_OPEN_QUERIES, MAX_SIMULATION_BYTES = 100, 128 * 2**20
LAST = (ChaincodeMessage.COMPLETED, ChaincodeMessage.ERROR)

_POLICY = "VALIDATION_PARAMETER"
_FRAMING_BYTES = 10


class Host(Protocol):
    proposal: Proposal
    simulation: Simulation

    def invoke(self, contract: str, arguments: Sequence[bytes]) -> Response: ...

    def past_writes(self, key: Key) -> Iterator[PastWrite]: ...


class Breach(Exception):
    """The chaincode has broken the protocol or a limit, and its call is given up."""


class ShimCall:
    def __init__(self, host: Host, contract: str, arguments: Sequence[bytes]) -> None:
        self.host, self.simulation, self.contract, self.arguments = host, host.simulation, contract, arguments
        self.id = host.proposal.channel, host.proposal.tx_id
        self._ids = {"txid": host.proposal.tx_id, "channel_id": host.proposal.channel}
        self._queries: dict[str, Batches[bytes]] = {}
        self._unsent_bytes = 0
        """Of the results that have been fetched."""
        self._query_numbers = count(1)
        self._fault: BaseException | None = None

    def converse(self, exchange: Callable[[Any], Any]) -> Any:
        """Returns the chaincode's last message. `exchange` sends a message, and reads the next."""
        outgoing = ChaincodeMessage(
            type="TRANSACTION",
            payload=chaincode_pb2.ChaincodeInput(args=self.arguments).SerializeToString(),
            proposal=unmarshal(proposal_pb2.SignedProposal, self.host.proposal.message),
            **self._ids,
        )
        while (message := exchange(outgoing)).type not in LAST:
            self._unsent_bytes = sum(len(result) for one in self._queries.values() for result in one.ahead)
            outgoing = self._reply(message)
            if self.simulation.size > MAX_SIMULATION_BYTES:
                raise Breach(f"read and wrote more than {MAX_SIMULATION_BYTES // 2**20} MiB in one transaction")
        return message

    def outcome(self, last: Any) -> tuple[Response, tuple[str, bytes] | None]:
        """The response and the event. If the peer failed the chaincode, what that made of it does not count."""
        if self._fault:
            raise self._fault
        if last.type == ChaincodeMessage.ERROR:
            cause = last.payload.decode(errors="replace")
            return Response(FAILED, f"transaction returned with failure: {cause}"), None
        try:
            response = unmarshal(proposal_response_pb2.Response, last.payload)
        except DecodeError:
            raise Breach("sent a response that does not parse") from None
        event = last.chaincode_event.event_name, last.chaincode_event.payload
        has_event = last.HasField("chaincode_event")
        return Response(response.status, response.message, response.payload), event if has_event else None

    def _reply(self, request: Any) -> Any:
        kind, handle = REQUESTS[request.type]
        try:
            if self._fault:
                raise self._fault.with_traceback(None)
            fields = unmarshal(kind, request.payload)
            if getattr(fields, "collection", ""):
                self.private_data(fields)
            reply = handle(self, fields) or b""
            payload = reply if isinstance(reply, bytes) else reply.SerializeToString()
            return ChaincodeMessage(type="RESPONSE", payload=payload, **self._ids)
        except (Refusal, StepError, Overtaken) as fault:
            self._fault = fault
            return error_for(request, str(fault) or "the peer cannot read its state at this height")
        except (ContractError, InputError, DecodeError) as error:
            return error_for(request, str(error))

    def _unsupported(self, what: str) -> Refusal:
        """A Fabric peer would have served it, so no result that does without it may be endorsed."""
        return Refusal(
            "UNIMPLEMENTED", f"the chaincode {self.contract} {what}, which eovkit's peers do not support"
        )

    def private_data(self, request: Any) -> None:
        raise self._unsupported(f"uses private data (the collection {request.collection[:100]!r})")

    # Keys

    def _key(self, request: Any) -> Key:
        return Key(self.contract, "", request.key.encode())

    def get(self, request: Any) -> bytes:
        return self.simulation.get(self._key(request))

    def put(self, request: Any) -> None:
        self.simulation.put(self._key(request), request.value)

    def delete(self, request: Any) -> None:
        self.simulation.put(self._key(request), b"")

    def get_metadata(self, request: Any) -> Any:
        policy = self.simulation.get_policy(self._key(request))
        return shim.StateMetadataResult(entries=[{"metakey": _POLICY, "value": policy}] if policy else [])

    def put_metadata(self, request: Any) -> None:
        if request.metadata.metakey != _POLICY:
            raise self._unsupported("sets other metadata of a key than its endorsement policy")
        self.simulation.set_policy(self._key(request), request.metadata.value)

    # Queries

    def range(self, request: Any) -> Any:
        paging = unmarshal(shim.QueryMetadata, request.metadata)
        start, end = (paging.bookmark or request.startKey).encode(), request.endKey.encode()
        if not (paging.pageSize or paging.bookmark):
            return self._open(self._pairs(self.simulation.cursor(self.contract, start, end)))
        size = paging.pageSize if 0 < paging.pageSize < QUERY_LIMIT else QUERY_LIMIT
        found, bookmark = self.simulation.page(self.contract, start, end, size)
        metadata = shim.QueryResponseMetadata(fetched_records_count=len(found), bookmark=bookmark)
        results, name = self._encoded(self._pairs(found.items())), str(next(self._query_numbers))
        return query_response(name, results, metadata=metadata.SerializeToString())

    def _pairs(self, found: Iterable[tuple[bytes, bytes]]) -> Iterator[Any]:
        return (KV(namespace=self.contract, key=name, value=value) for name, value in found)

    def history(self, request: Any) -> Any:
        try:
            writes = self.host.past_writes(self._key(request))
        except ContractError as lack:
            # Another peer may have it, so the chaincode must not do without.
            raise Refusal("FAILED_PRECONDITION", str(lack)) from None
        return self._open(
            KeyModification(
                tx_id=tx_id, value=value, timestamp={"seconds": seconds, "nanos": nanos}, is_delete=not value
            )
            for tx_id, seconds, nanos, value in writes
        )

    def rich_query(self, request: Any) -> None:
        """Fabric's LevelDB peers refuse it too, so a chaincode may fall back on a range."""
        raise ContractError("rich queries are not supported: eovkit's peers answer as Fabric's do on LevelDB")

    def _open(self, results: Iterator[Any]) -> Any:
        if len(self._queries) >= MAX_OPEN_QUERIES:
            raise Breach(f"left more than {MAX_OPEN_QUERIES} queries open in one call")
        self._queries[name := str(next(self._query_numbers))] = Batches(
            self._encoded(islice(results, QUERY_LIMIT))
        )
        return self.next_results(shim.QueryStateNext(id=name))

    def _encoded(self, results: Iterable[Any]) -> Iterator[bytes]:
        """A shim that got too large a message would end the stream, and all its calls."""
        for result in results:
            encoded = result.SerializeToString()
            self._unsent_bytes += len(encoded) + _FRAMING_BYTES
            if self._unsent_bytes > MAX_MESSAGE_BYTES - 2**20:
                raise Breach("asked for more than 99 MiB of query results at once")
            yield encoded

    def next_results(self, request: Any) -> Any:
        if not (batches := self._queries.pop(request.id, None)):
            raise ContractError("query iterator not found")
        results = batches.take()
        if batches.ahead:
            self._queries[request.id] = batches
        return query_response(request.id, results, has_more=bool(batches.ahead))

    def close_query(self, request: Any) -> Any:
        self._queries.pop(request.id, None)
        return query_response(request.id, ())

    # Other contracts

    def invoke(self, request: Any) -> Any:
        """The callee is NAME, perhaps with :VERSION and then /CHANNEL."""
        callee, _, channel = request.chaincode_id.name.partition("/")
        if channel not in ("", self.host.proposal.channel):
            raise self._unsupported(f"calls a contract on another channel ({channel[:100]!r})")
        if (callee := callee.partition(":")[0]) in (LIFECYCLE, *SYSTEM_NAMES):
            raise self._unsupported(f"calls the system chaincode {callee}")
        response = self.host.invoke(callee, tuple(request.input.args))
        payload = proposal_response_pb2.Response(**asdict(response)).SerializeToString()
        return ChaincodeMessage(type="COMPLETED", payload=payload, **self._ids)


REQUESTS: dict[int, tuple[Any, Callable[[ShimCall, Any], Any]]] = {
    ChaincodeMessage.GET_STATE: (shim.GetState, ShimCall.get),
    ChaincodeMessage.PUT_STATE: (shim.PutState, ShimCall.put),
    ChaincodeMessage.DEL_STATE: (shim.DelState, ShimCall.delete),
    ChaincodeMessage.GET_STATE_METADATA: (shim.GetStateMetadata, ShimCall.get_metadata),
    ChaincodeMessage.PUT_STATE_METADATA: (shim.PutStateMetadata, ShimCall.put_metadata),
    ChaincodeMessage.GET_STATE_BY_RANGE: (shim.GetStateByRange, ShimCall.range),
    ChaincodeMessage.GET_HISTORY_FOR_KEY: (shim.GetHistoryForKey, ShimCall.history),
    ChaincodeMessage.GET_QUERY_RESULT: (shim.GetQueryResult, ShimCall.rich_query),
    ChaincodeMessage.QUERY_STATE_NEXT: (shim.QueryStateNext, ShimCall.next_results),
    ChaincodeMessage.QUERY_STATE_CLOSE: (shim.QueryStateClose, ShimCall.close_query),
    ChaincodeMessage.INVOKE_CHAINCODE: (chaincode_pb2.ChaincodeSpec, ShimCall.invoke),
    ChaincodeMessage.GET_PRIVATE_DATA_HASH: (shim.GetState, ShimCall.private_data),
    ChaincodeMessage.PURGE_PRIVATE_DATA: (shim.PurgePrivateState, ShimCall.private_data),
}
"""READY offers no batches of writes or reads, so a shim sends those one by one."""


def error_for(request: Any, cause: str) -> Any:
    text = f"{name_of(request.type)} failed: transaction ID: {request.txid}: {cause}".encode(errors="replace")
    return ChaincodeMessage(type="ERROR", payload=text, txid=request.txid, channel_id=request.channel_id)


def query_response(name: str, results: Iterable[bytes], **fields: object) -> Any:
    return shim.QueryResponse(id=name, results=[{"resultBytes": result} for result in results], **fields)


def name_of(kind: int) -> str:
    return enum_name(ChaincodeMessage.Type, kind)
