"""Which blocks a generator may make: only those to which every correct peer gives one and the same answer.

Odd bytes can turn a transaction into anything, so this looks at the finished envelopes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from fabric_protos.common import common_pb2, policies_pb2
from fabric_protos.peer import proposal_pb2, proposal_response_pb2, transaction_pb2
from google.protobuf.message import DecodeError
from msgspec.structs import replace

from eovkit.ledger.channel import Codec
from eovkit.ledger.codes import Code
from eovkit.ledger.state import LIFECYCLE, Entry, Key
from eovkit.ledger.transaction import RangeRead, RangeSummary, Transaction
from eovkit.ledger.verdict import BlockOutcome, Phantom, Verdict
from eovkit.validation.rules import IMPLICIT_COLLECTION, checked_namespaces
from eovkit.wire.blocks import envelope_problem
from eovkit.wire.envelopes import CONFIG
from eovkit.wire.envelopes.rwsets import decode_rwset
from eovkit.wire.protobuf import unmarshal


def is_transaction(envelope: bytes) -> bool:
    """Whether it is of the kind that an ordinary block holds."""
    return not envelope_problem(envelope) and stays_a_transaction(
        common_pb2.Payload, unmarshal(common_pb2.Envelope, envelope).payload
    )


def stays_a_transaction(kind: Any, data: bytes) -> bool:
    """As far as it parses, it has all of a transaction's layers and names a channel."""
    with suppress(DecodeError):
        if kind is common_pb2.Payload:
            payload = unmarshal(kind, data)
            inner = [
                (common_pb2.ChannelHeader, payload.header.channel_header),
                (transaction_pb2.Transaction, payload.data),
            ]
            return all(stays_a_transaction(*layer) for layer in inner)
        if kind is common_pb2.ChannelHeader:
            header = unmarshal(kind, data)
            return bool(header.channel_id and header.type != CONFIG)
        if kind is transaction_pb2.Transaction:
            actions = unmarshal(kind, data).actions
            return all(
                stays_a_transaction(transaction_pb2.ChaincodeActionPayload, action.payload) for action in actions
            )
        if kind is transaction_pb2.ChaincodeActionPayload:
            return bool(unmarshal(kind, data).HasField("action"))
    return True


def slots_out_of_scope(
    envelopes: Sequence[bytes], outcome: BlockOutcome, settled: Callable[[Key], Entry], codec: Codec
) -> Iterator[int]:
    """`settled` is the state before the block."""

    def is_defined(key: Key) -> bool:
        """An endorser writes private data only to a collection that exists."""
        definition = codec.definition(tuple(settled(row).value for row in codec.definition_keys(key.namespace)))
        if key.collection.startswith(IMPLICIT_COLLECTION):
            return bool(definition) or key.namespace == LIFECYCLE
        return bool(definition and key.collection in definition.collections)

    deleted, at_end = set[Key](), False
    for slot, (transaction, verdict) in enumerate(zip(outcome.block.transactions, outcome.verdicts, strict=True)):
        listed = as_listed(envelopes[slot], transaction)
        is_last = goes_last(envelopes[slot], transaction)
        if (
            verdict.alternative
            or (at_end and not is_last)
            or not (
                listed
                and has_plain_ranges(listed, verdict)
                and has_plain_policies(listed, verdict, deleted)
                and all(is_defined(key) for key in listed.written if key.collection)
            )
        ):
            yield slot
        at_end |= is_last
        deleted.difference_update(verdict.updates)
        deleted.update(key for key, entry in verdict.updates.items() if not entry.value)


def results_in(envelope: bytes) -> bytes | None:
    """The read-write set's bytes, whatever else is wrong, if every layer around them parses."""
    with suppress(DecodeError, IndexError):
        payload = unmarshal(common_pb2.Payload, unmarshal(common_pb2.Envelope, envelope).payload)
        action = unmarshal(transaction_pb2.Transaction, payload.data).actions[0].payload
        signed = unmarshal(transaction_pb2.ChaincodeActionPayload, action).action.proposal_response_payload
        result = unmarshal(proposal_response_pb2.ProposalResponsePayload, signed).extension
        return bytes(unmarshal(proposal_pb2.ChaincodeAction, result).results)
    return None


def goes_last(envelope: bytes, transaction: Transaction) -> bool:
    """A block has its readable transactions first."""
    return bool(transaction.defect) and results_in(envelope) is None


def as_listed(envelope: bytes, transaction: Transaction) -> Transaction | None:
    """With the writes that a malformed one lists all the same. None, if it has a collection without a name."""
    if not (transaction.defect or transaction.odd_writes):
        return transaction
    try:
        rwset = decode_rwset(results_in(envelope) or b"")
    except DecodeError:
        return transaction
    return None if rwset.has_unnamed_collection else replace(transaction, **rwset.net_writes()._asdict())


def has_plain_ranges(transaction: Transaction, verdict: Verdict) -> bool:
    for results in (read.results for read in transaction.reads if isinstance(read, RangeRead)):
        if not isinstance(results, RangeSummary):
            if not all(read.version for read in results):
                return False
        elif results.degree < 2 or (isinstance(verdict.cause, Phantom) and len(results.hashes) >= results.degree):
            return False
    return True


def has_plain_policies(transaction: Transaction, verdict: Verdict, deleted: set[Key]) -> bool:
    """A change of key policies is held to the cases that the rules describe in full."""
    if not transaction.policies and not transaction.repolicied:
        return True
    unmet = verdict.code is Code.ENDORSEMENT_POLICY_FAILURE and len(checked_namespaces(transaction)) == 1
    return (
        (verdict.admitted or unmet)
        and deleted.isdisjoint(transaction.policies.keys() - transaction.writes.keys())
        and all(map(is_key_policy, transaction.policies.values()))
    )


def is_key_policy(value: bytes) -> bool:
    try:
        unmarshal(policies_pb2.SignaturePolicyEnvelope, value)
    except DecodeError:
        return False
    return True
