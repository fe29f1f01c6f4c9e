"""Fabric's Gateway service: a peer takes a client's transaction through the protocol for it.

It finds endorsers and collects what they sign. The client signs the result. The gateway then passes that to an
orderer, and tells the client its code once the block is committed here.
"""

import asyncio
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

from fabric_protos.common import common_pb2
from fabric_protos.gateway import gateway_pb2
from fabric_protos.orderer import ab_pb2
from fabric_protos.peer import proposal_response_pb2

from eovkit.ledger.channel import LIFECYCLE_POLICY, ChannelConfig
from eovkit.ledger.errors import InputError, StepError
from eovkit.ledger.policy import Policy, Reference, Unusable
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import NominalIdentity
from eovkit.ledger.transaction import RangeRead, Read, Signature
from eovkit.node import rpc
from eovkit.node.peer.endorser import Endorser
from eovkit.node.peer.ledger import Ledger
from eovkit.node.peer.system_chaincodes import is_system_call
from eovkit.node.rpc import BROKEN, Detail, Refusal
from eovkit.node.rpc.access import WRITERS, Expired, Untimely, authorize, authorize_resource, started_channel
from eovkit.node.rpc.server import StreamQuota
from eovkit.validation.policies import is_met
from eovkit.wire.envelopes.requests import (
    FAILED,
    OK,
    REFUSED,
    Proposal,
    UnfitProposal,
    action_in,
    contract_in_payload,
    open_proposal,
    opened_envelope,
    prepared_transaction,
    status_name,
)
from eovkit.wire.envelopes.rwsets import decode_rwset
from eovkit.wire.identity.policies import decode_signature_policy
from eovkit.wire.protobuf import unmarshal

_RETRY_SECONDS = (0.02, 0.05, 0.1, 0.2, 0.4)
"""Endorsers at different heights disagree for a moment, so a disagreement must last before it is reported."""
TOO_FEW, NO_ENDORSER = "too few organisations can endorse", "no endorser of"
"""How a refusal starts if endorsers or their chaincode are down. As in Fabric, its status does not tell."""
_UNABLE = ("NOT_FOUND", "FAILED_PRECONDITION")
"""What a peer says that lacks the channel or the contract, or does not endorse. Fabric would not have asked it."""
_DECLINED = "DECLINED"
"""For a peer that answers FAILED and has not run the contract, as when it has yet to see the definition."""
_SHOWN, _VALUE_BYTES = 5, 40
_SUBMIT_SECONDS, _PAUSE_SECONDS = 8.0, 0.2
"""Long enough to sit out an election."""


class Answer(NamedTuple):
    address: str
    msp_id: str
    response: Any

    def failure(self) -> Detail | None:
        status, message = self.response.response.status, self.response.response.message
        if OK <= status < REFUSED:
            return None
        return Detail(self.address, self.msp_id, f"chaincode response {status}, {message}")


class Absence(NamedTuple):
    """Why a peer gave no answer."""

    status: str
    detail: Detail


class Disagreement(Refusal):
    pass


class Statuses(NamedTuple):
    """The gRPC status that one of Fabric's methods gives for each kind of failure."""

    unaddressed: str
    """The proposal names no channel, or no contract."""
    no_channel: str
    no_endorser: str
    """No peer has the contract, or too few organisations do."""
    out_of_date: str
    """The certificate has expired, or the proposal's time is wrong."""
    turned_away: str
    """By an endorser: for its creator, its header or its id."""
    unreachable: str


_EVALUATING = Statuses(
    unaddressed="INVALID_ARGUMENT",
    no_channel="UNAVAILABLE",
    no_endorser="FAILED_PRECONDITION",
    out_of_date="UNAVAILABLE",
    turned_away="FAILED_PRECONDITION",
    unreachable="UNAVAILABLE",
)
_ENDORSING = Statuses(
    unaddressed="FAILED_PRECONDITION",
    no_channel="FAILED_PRECONDITION",
    no_endorser="FAILED_PRECONDITION",
    out_of_date="ABORTED",
    turned_away="ABORTED",
    unreachable="ABORTED",
)
_ENDORSING_BY_NAME = _ENDORSING._replace(
    unaddressed="UNAVAILABLE", no_channel="UNAVAILABLE", no_endorser="UNAVAILABLE"
)


class EndorsementCollector:
    """Evaluate and Endorse."""

    def __init__(self, endorser: Endorser) -> None:
        self.endorser = endorser

    async def evaluate(self, data: bytes, context: object) -> bytes:
        request = unmarshal(gateway_pb2.EvaluateRequest, data)
        canvass = Canvass(self.endorser, request.proposed_transaction, request.target_organizations, _EVALUATING)
        answer = await canvass.first_answer()
        if failure := answer.failure():
            raise Refusal("UNKNOWN", f"evaluate call to endorser returned error: {failure.message}", [failure])
        return bytes(gateway_pb2.EvaluateResponse(result=answer.response.response).SerializeToString())

    async def endorse(self, data: bytes, context: object) -> bytes:
        request = unmarshal(gateway_pb2.EndorseRequest, data)
        named, pauses = request.endorsing_organizations, iter(_RETRY_SECONDS)
        statuses = _ENDORSING_BY_NAME if named else _ENDORSING
        canvass = Canvass(self.endorser, request.proposed_transaction, named, statuses)
        with canvass.ledger.timing("collect"):
            while True:
                try:
                    answers = await canvass.collect()
                    break
                except Disagreement:
                    if (pause := next(pauses, None)) is None:
                        raise
                    await asyncio.sleep(pause)
        envelope = prepared_transaction(canvass.proposal, [answer.response for answer in answers])
        return bytes(gateway_pb2.EndorseResponse(prepared_transaction=envelope).SerializeToString())


class Canvass:
    """Takes one proposal round the organisations: those that the client has `named`, or else any."""

    def __init__(self, endorser: Endorser, signed: Any, named: Sequence[str], statuses: Statuses) -> None:
        self.endorser, self.settings, self.named, self.statuses = endorser, endorser.settings, named, statuses
        self.own = self.settings.identity.msp_id
        self.ledger, self.proposal = self._admit(signed)
        # This organisation first, and then the others in any order, to spread the load. It is one order for all
        # the tries, or each would show the proposal to further organisations.
        known = list(dict.fromkeys(named or self.ledger.config.organizations))
        self.candidates = sorted(random.sample(known, len(known)), key=lambda msp_id: msp_id != self.own)

    def _admit(self, signed: Any) -> tuple[Ledger, Proposal]:
        statuses = self.statuses
        if not signed.proposal_bytes:
            raise InputError("a signed proposal is required")
        try:
            proposal = open_proposal(signed.SerializeToString())
            if not proposal.channel or not contract_in_payload(proposal):
                lacking = "chaincode name in its payload" if proposal.channel else "channel id"
                raise Refusal(statuses.unaddressed, f"the proposal has no {lacking}")
            ledger = self.endorser.ledger_for(proposal)
        except (Expired, Untimely) as error:
            raise self._turned_away(statuses.out_of_date, error) from None
        except UnfitProposal as error:
            raise self._turned_away(statuses.turned_away, error) from None
        except Refusal as refusal:
            if refusal.status == "PERMISSION_DENIED":
                raise self._turned_away(statuses.turned_away, refusal) from None
            if refusal.status == "NOT_FOUND":
                raise Refusal(statuses.no_channel, str(refusal)) from None
            raise
        if not is_system_call(proposal) and not ledger.defines(proposal.contract):
            message = f"the contract {proposal.contract[:100]!r} is not defined on {ledger.name}"
            raise Refusal(statuses.no_endorser, message)
        return ledger, proposal

    def _turned_away(self, status: str, cause: Exception) -> Refusal:
        return Refusal(status, str(cause), [Detail(self.settings.advertise, self.own, str(cause))])

    async def collect(self) -> list[Answer]:
        """Organisations that the client names all endorse. Otherwise, enough do to meet the policies.

        Another takes the place of one that gives no answer, or a different one. But an answer that differs does
        not send transient data any further.
        """
        first = await self.first_answer()
        if failure := first.failure():
            raise Refusal("ABORTED", f"failed to endorse transaction: {failure.message}", [failure])

        answers, absent, dissent = {first.msp_id: first}, list[Absence](), list[Detail]()
        while True:
            out = {detail.msp_id for detail in [*dissent, *(one.detail for one in absent)]}
            plan = self._plan(
                first, [one for one in dict.fromkeys([*answers, *self.candidates]) if one not in out]
            )
            if dissent and (plan is None or self.proposal.transient):
                message = (
                    f"failed to collect enough transaction endorsements. {dissent[0].msp_id}: {dissent[0].message}"
                )
                raise Disagreement("ABORTED", message, [*dissent, *(one.detail for one in absent)])
            if plan is None:
                refusal = self._too_few(absent)
                may_pass = any(one.status == _DECLINED for one in absent)
                raise Disagreement(refusal.status, str(refusal), refusal.details) if may_pass else refusal
            if not (lacking := [one for one in plan if one not in answers]):
                return [answers[one] for one in plan]
            for outcome in await asyncio.gather(*map(self._answer_from, lacking)):
                if not isinstance(outcome, Answer):
                    absent += outcome
                elif objection := outcome.failure() or difference_from(first, outcome):
                    dissent.append(objection)
                else:
                    answers[outcome.msp_id] = outcome

    def _plan(self, first: Answer, willing: list[str]) -> list[str] | None:
        if self.named:
            return willing if len(willing) == len(self.candidates) else None
        return fewest_endorsers(
            policies_in(first.response.interest, self.proposal, self.ledger), willing, self.ledger.config
        )

    async def first_answer(self) -> Answer:
        """As in Fabric, transient data stays in this organisation until a first run shows who else is needed."""
        absent: list[Absence] = []
        protected = bool(self.proposal.transient) and not self.named
        for msp_id in [self.own] if protected else self.candidates:
            if isinstance(outcome := await self._answer_from(msp_id), Answer):
                return outcome
            absent += outcome
        if protected and not any(one.status in (BROKEN, _DECLINED) for one in absent):
            details = [one.detail for one in absent]
            advice = "To send the transient data to other organisations, name them in the request"
            message = f"{NO_ENDORSER} {self.own} answers: {details[0].message}. {advice}"
            raise Refusal("FAILED_PRECONDITION", message, details)
        raise self._too_few(absent)

    async def _answer_from(self, msp_id: str) -> Answer | list[Absence]:
        """From this peer if it can, or else from any other of that organisation."""
        here, endorser = self.settings.advertise, self.endorser
        others = [one.address for one in self.settings.peers if one.msp_id == msp_id and one.address != here]
        absent = []
        for address in [here] * (msp_id == self.own) + random.sample(others, len(others)):
            try:
                if address == here:
                    reply = await endorser.respond(self.ledger, self.proposal)
                else:
                    message, seconds = self.proposal.message, endorser.patience
                    reply = await endorser.node.links.call(address, rpc.PROCESS_PROPOSAL, message, seconds)
                response = unmarshal(proposal_response_pb2.ProposalResponse, reply)
                if response.payload or response.response.status != FAILED:
                    return Answer(address, msp_id, response)
                absent.append(Absence(_DECLINED, Detail(address, msp_id, response.response.message)))
            except (Refusal, StepError) as error:
                status = error.status if isinstance(error, Refusal) else "FAILED_PRECONDITION"
                detail = Detail(address, msp_id, str(error))
                # Any other peer would find the id used, or the contract too slow or beyond what is supported.
                if status in ("ALREADY_EXISTS", "ABORTED", "UNIMPLEMENTED"):
                    status = self.statuses.turned_away if status == "ALREADY_EXISTS" else "ABORTED"
                    raise Refusal(status, str(error), [detail]) from None
                absent.append(Absence(status, detail))
        unknown = Detail("", msp_id, "the gateway knows no peer of this organisation")
        return absent or [Absence("NOT_FOUND", unknown)]

    def _too_few(self, absent: Sequence[Absence]) -> Refusal:
        """The status is that of the peer which came nearest to an answer, and its reason stands first."""
        if not absent:
            message = "no combination of peers can be derived which satisfy the endorsement policy"
            return Refusal("FAILED_PRECONDITION", message)
        ranked = sorted(absent, key=lambda one: (one.status not in (BROKEN, _DECLINED), one.status in _UNABLE))
        nearest, details = ranked[0].status, [one.detail for one in ranked]
        status = self.statuses.no_endorser if nearest in _UNABLE else self.statuses.unreachable
        status = "ABORTED" if nearest in (BROKEN, _DECLINED) else status
        reasons = "; ".join(f"{detail.msp_id}: {detail.message}" for detail in details)
        return Refusal(status, f"{TOO_FEW}. {reasons}", () if nearest in _UNABLE else details)


# Which organisations must endorse


def policies_in(interest: Any, proposal: Proposal, ledger: Ledger) -> list[Policy]:
    """Those that the first endorser found: each written key's own, or else its contract's."""
    policies: list[Policy] = [] if interest.chaincodes else [policy_of(proposal.contract, ledger)]
    for call in interest.chaincodes:
        policies += [decode_signature_policy(one.SerializeToString()) for one in call.key_policies]
        if not call.disregard_namespace_policy:
            policies.append(policy_of(call.name, ledger))
    return policies


def policy_of(contract: str, ledger: Ledger) -> Policy:
    if contract == LIFECYCLE:
        return Reference(LIFECYCLE_POLICY)
    with ledger.node.storage():
        values = tuple(ledger.store.get(key).value for key in ledger.codec.definition_keys(contract))
    definition = ledger.codec.definition(values)
    return definition.policy if definition else Unusable(f"{contract} is not defined")


def fewest_endorsers(
    policies: Sequence[Policy], preferred: Sequence[str], config: ChannelConfig
) -> list[str] | None:
    """Organisations that meet the policies, none of them needlessly. The last preferred are the first left out."""

    def suffice(organisations: Sequence[str]) -> bool:
        peers = [NominalIdentity(msp_id, msp_id, "peer") for msp_id in organisations]
        return all(is_met(policy, peers, config, []) for policy in policies)

    chosen = list(preferred)
    if not suffice(chosen):
        return None
    for candidate in reversed(preferred):
        if (others := [one for one in chosen if one != candidate]) and suffice(others):
            chosen = others
    return chosen


# When endorsers disagree


def difference_from(first: Answer, other: Answer) -> Detail | None:
    if other.response.payload == first.response.payload:
        return None
    how = describe_difference(first.msp_id, first.response.payload, other.msp_id, other.response.payload)
    return Detail(other.address, other.msp_id, f"ProposalResponsePayloads do not match. {how}")


def describe_difference(left_name: str, left: bytes, right_name: str, right: bytes) -> str:
    """How two endorsers' results differ, given the payloads of their responses."""
    ours, theirs = dict(facts_in(left)), dict(facts_in(right))
    differing = [what for what in ours | theirs if ours.get(what) != theirs.get(what)]
    lines = [
        f"{what}: {describe_fact(ours.get(what), theirs.get(what))} on {left_name}, "
        f"{describe_fact(theirs.get(what), ours.get(what))} on {right_name}"
        for what in differing[:_SHOWN]
    ]
    more = [f"and {len(differing) - _SHOWN} more"] if len(differing) > _SHOWN else []
    return "; ".join([*lines, *more]) or "they encode the same results differently"


def facts_in(payload: bytes) -> Iterator[tuple[str, str | bytes]]:
    action = action_in(payload)
    rwset = decode_rwset(action.results)
    for read in rwset.reads:
        if isinstance(read, Read):
            yield f"read {read.key}", f"version {read.version}" if read.version else "absent"
        else:
            yield from facts_in_range(read)
    yield from ((f"write {key}", value or "a delete") for key, value in rwset.values)
    yield from ((f"policy of {key}", policy or "cleared") for key, policy in rwset.metadata)
    yield "status", str(action.response.status)
    yield "message", action.response.message.encode() or "none"
    yield "result", action.response.payload
    yield "event", action.events or "none"


def facts_in_range(scan: RangeRead) -> Iterator[tuple[str, str | bytes]]:
    what = f"range {scan.keys.start} to {scan.end.decode(errors='replace') or 'the end'}"
    if isinstance(scan.results, tuple):
        yield what, f"{len(scan.results)} keys"
        yield from ((f"{read.key} in a range", f"version {read.version}") for read in scan.results)
    else:
        yield f"hash of the {what}", b"".join(scan.results.hashes).hex().encode()


def describe_fact(fact: str | bytes | None, other: str | bytes | None) -> str:
    """A long value is shown from just before it parts from the other."""
    if not isinstance(fact, bytes):
        return fact or "nothing"
    pairs = enumerate(zip(fact, other, strict=False)) if isinstance(other, bytes) else ()
    parting = next((place for place, (one, two) in pairs if one != two), min(len(fact), len(other or "")))
    start = max(parting - _VALUE_BYTES // 2, 0) if len(fact) > _VALUE_BYTES else 0
    piece = repr(fact[start : start + _VALUE_BYTES].decode(errors="backslashreplace"))
    return "..." * bool(start) + piece + "..." * (start + _VALUE_BYTES < len(fact))


# Ordering and committing


class Submitter:
    """Submit and CommitStatus."""

    def __init__(self, ledgers: Mapping[str, Ledger], waits: StreamQuota) -> None:
        self.ledgers, self.waits = ledgers, waits
        self._last_good: dict[str, str] = {}

    async def submit(self, data: bytes, context: object) -> bytes:
        """Success means that a leader has the envelope. If that one fails, the client must submit again."""
        ledger, envelope = self._admit(unmarshal(gateway_pb2.SubmitRequest, data))
        loop, failures = ledger.node.loop, dict[str, Detail]()
        deadline = loop.time() + _SUBMIT_SECONDS
        with ledger.timing("submit"):
            while loop.time() < deadline:
                shuffled = random.sample(orderers := ledger.orderers, len(orderers))
                for address in sorted(shuffled, key=lambda one: one != self._last_good.get(ledger.name)):
                    response = await broadcast(ledger, address, envelope)
                    if response.status == common_pb2.SUCCESS:
                        self._last_good[ledger.name] = address
                        return b""
                    self._last_good.pop(ledger.name, None)
                    failures[address] = Detail(address, "", response.info)
                    if common_pb2.BAD_REQUEST <= response.status < common_pb2.INTERNAL_SERVER_ERROR:
                        raise unordered(response.status, response.info)
                await asyncio.sleep(_PAUSE_SECONDS)
        raise Refusal("UNAVAILABLE", "no orderers could successfully process transaction", [*failures.values()])

    def _admit(self, request: Any) -> tuple[Ledger, bytes]:
        """What no orderer would take is refused here, in an orderer's words, and is passed on to none."""
        if not request.HasField("prepared_transaction"):
            raise InputError("a prepared transaction is required")
        if not request.prepared_transaction.signature:
            raise InputError("prepared transaction must be signed")
        if request.channel_id not in self.ledgers:
            raise Refusal("FAILED_PRECONDITION", f"this node has no channel {request.channel_id[:250]!r}")
        ledger = started_channel(self.ledgers, request.channel_id)
        try:
            signed, header, _ = opened_envelope(envelope := request.prepared_transaction.SerializeToString())
            ledger = self.ledgers.get(header.channel_id, ledger)
            authorize(signed, ledger.config, WRITERS)
        except (InputError, Expired) as error:
            raise unordered(common_pb2.BAD_REQUEST, str(error)) from None
        except Refusal as refusal:
            raise unordered(common_pb2.FORBIDDEN, str(refusal)) from None
        return ledger, envelope

    async def status(self, data: bytes, context: object) -> bytes:
        """Waits for as long as the client does. By the time it answers, queries here see the transaction."""
        signed = unmarshal(gateway_pb2.SignedCommitStatusRequest, data)
        if not signed.request:
            raise InputError("a commit status request is required")
        request = unmarshal(gateway_pb2.CommitStatusRequest, signed.request)
        if not request.identity or not request.channel_id:
            raise InputError(f"no {'channel ID' if request.identity else 'identity'} provided")
        if not request.transaction_id:
            raise InputError("transaction ID should not be empty")
        ledger = ledger_to_read(self.ledgers, request.channel_id)
        signature = Signature(request.identity, signed.request, signed.signature)
        asker = authorize_resource(signature, ledger.config, "gateway/CommitStatus")
        with self.waits.held_by(asker.fingerprint), ledger.timing("commit_status"):
            while True:
                height = ledger.height
                position = await asyncio.to_thread(ledger.first_use, request.transaction_id)
                if position and position.block < height:
                    code = await ledger.code(position)
                    return bytes(
                        gateway_pb2.CommitStatusResponse(
                            result=code, block_number=position.block
                        ).SerializeToString()
                    )
                await ledger.changes.until(lambda: ledger.height > height)  # noqa: B023


def ledger_to_read(ledgers: Mapping[str, Ledger], channel: str) -> Ledger:
    """For statuses and events, Fabric takes an unknown channel for one whose policy nobody meets."""
    if channel not in ledgers:
        raise Refusal("PERMISSION_DENIED", f"this node has no channel {channel[:250]!r}")
    return started_channel(ledgers, channel)


def unordered(status: int, info: str) -> Refusal:
    answer = f"status={status_name(status)}, info={info}"
    return Refusal("ABORTED", f"received unsuccessful response from orderer: {answer}")


async def broadcast(ledger: Ledger, address: str, envelope: bytes) -> Any:
    try:
        async with aclosing(
            ledger.node.links.stream(address, rpc.BROADCAST, envelope, _SUBMIT_SECONDS)
        ) as replies:
            return unmarshal(ab_pb2.BroadcastResponse, await anext(replies, b""))
    except Refusal as error:
        return ab_pb2.BroadcastResponse(status=common_pb2.SERVICE_UNAVAILABLE, info=str(error))
