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
from eovkit.ledger.errors import StepError
from eovkit.ledger.policy import Policy, Reference, Unusable
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import NominalIdentity
from eovkit.ledger.transaction import RangeRead, Read, Signature
from eovkit.node import rpc
from eovkit.node.peer.endorser import Endorser
from eovkit.node.peer.ledger import Ledger
from eovkit.node.rpc import Detail, Refusal
from eovkit.node.rpc.access import APPLICATION_READERS, WRITERS, authorize, started_channel
from eovkit.node.rpc.server import StreamQuota
from eovkit.validation.policies import is_met
from eovkit.wire.envelopes.requests import REFUSED, Proposal, action_in, opened_envelope, prepared_transaction
from eovkit.wire.envelopes.rwsets import decode_rwset
from eovkit.wire.identity.policies import decode_signature_policy
from eovkit.wire.protobuf import unmarshal

_RETRY_SECONDS = (0.02, 0.05, 0.1, 0.2, 0.4)
"""Endorsers at different heights disagree for a moment, so a disagreement must last before it is reported."""
_TRY_ANOTHER = ("UNAVAILABLE", "FAILED_PRECONDITION", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "NOT_FOUND")


_SHOWN, _VALUE_BYTES = 5, 40
_SUBMIT_SECONDS, _PAUSE_SECONDS = 8.0, 0.2
"""Long enough to sit out an election."""
_FINAL = {common_pb2.BAD_REQUEST: "ABORTED", common_pb2.FORBIDDEN: "PERMISSION_DENIED"}


class Answer(NamedTuple):
    address: str
    msp_id: str
    response: Any

    def failure(self) -> Detail | None:
        status, message = self.response.response.status, self.response.response.message
        return (
            None
            if status < REFUSED
            else Detail(self.address, self.msp_id, f"chaincode response {status}, {message}")
        )


class Disagreement(Refusal):
    pass


class EndorsementCollector:
    """Evaluate and Endorse."""

    def __init__(self, endorser: Endorser) -> None:
        self.endorser, self.settings, self.node = endorser, endorser.settings, endorser.node
        self.own = self.settings.identity.msp_id

    async def evaluate(self, data: bytes, context: object) -> bytes:
        request = unmarshal(gateway_pb2.EvaluateRequest, data)
        ledger, proposal = self.endorser.admit(request.proposed_transaction.SerializeToString())
        named = request.target_organizations
        answer = await self.first_answer(ledger, proposal, self.candidates(ledger, named), bool(named))
        if failure := answer.failure():
            raise Refusal("UNKNOWN", f"evaluate call to endorser returned error: {failure.message}", [failure])
        return bytes(gateway_pb2.EvaluateResponse(result=answer.response.response).SerializeToString())

    async def endorse(self, data: bytes, context: object) -> bytes:
        request = unmarshal(gateway_pb2.EndorseRequest, data)
        ledger, proposal = self.endorser.admit(request.proposed_transaction.SerializeToString())
        named, pauses = request.endorsing_organizations, iter(_RETRY_SECONDS)
        # One order for all the tries, or each would show the proposal to further organisations.
        candidates = self.candidates(ledger, named)
        with ledger.timing("collect"):
            while True:
                try:
                    answers = await self.collect(ledger, proposal, candidates, bool(named))
                    break
                except Disagreement:
                    if (pause := next(pauses, None)) is None:
                        raise
                    await asyncio.sleep(pause)
        envelope = prepared_transaction(proposal, [answer.response for answer in answers])
        return bytes(gateway_pb2.EndorseResponse(prepared_transaction=envelope).SerializeToString())

    def candidates(self, ledger: Ledger, named: Sequence[str]) -> list[str]:
        """This organisation first, and then the others in any order, to spread the load."""
        known = list(dict.fromkeys(named or ledger.config.organizations))
        return sorted(random.sample(known, len(known)), key=lambda msp_id: msp_id != self.own)

    async def collect(
        self, ledger: Ledger, proposal: Proposal, candidates: Sequence[str], named: bool
    ) -> list[Answer]:
        """Organisations that the client names all endorse. Otherwise, enough do to meet the policies."""
        first = await self.first_answer(ledger, proposal, candidates, named)
        if failure := first.failure():
            raise Refusal("ABORTED", f"failed to endorse transaction: {failure.message}", [failure])

        answers, down = {first.msp_id: first}, list[Detail]()
        while True:
            up = [one for one in dict.fromkeys([*answers, *candidates]) if one not in {d.msp_id for d in down}]
            plan = (
                (None if down else up)
                if named
                else fewest_endorsers(policies_in(first.response.interest, ledger), up, ledger.config)
            )
            if plan is None:
                raise no_plan(down)
            if not (lacking := [one for one in plan if one not in answers]):
                return require_agreement([answers[one] for one in plan], first)
            for outcome in await asyncio.gather(*(self.answer_from(ledger, proposal, one) for one in lacking)):
                if isinstance(outcome, Answer):
                    answers[outcome.msp_id] = outcome
                else:
                    down += outcome

    async def first_answer(
        self, ledger: Ledger, proposal: Proposal, candidates: Sequence[str], named: bool
    ) -> Answer:
        """As in Fabric, transient data stays in this organisation until a first run shows who else is needed."""
        down: list[Detail] = []
        protected = bool(proposal.transient) and not named
        for msp_id in [self.own] if protected else candidates:
            if isinstance(outcome := await self.answer_from(ledger, proposal, msp_id), Answer):
                return outcome
            down += outcome
        if protected:
            advice = "To send the transient data to other organisations, name them in the request"
            raise Refusal(
                "FAILED_PRECONDITION", f"no endorser of {self.own} answers: {down[0].message}. {advice}", down
            )
        raise no_plan(down)

    async def answer_from(self, ledger: Ledger, proposal: Proposal, msp_id: str) -> Answer | list[Detail]:
        """From this peer if it can, or else from any other of that organisation."""
        here = self.settings.advertise
        others = [one.address for one in self.settings.peers if one.msp_id == msp_id and one.address != here]
        failures = []
        for address in [here] * (msp_id == self.own) + random.sample(others, len(others)):
            try:
                if address == here:
                    reply = await self.endorser.respond(ledger, proposal)
                else:
                    seconds = self.endorser.patience
                    reply = await self.node.links.call(address, rpc.PROCESS_PROPOSAL, proposal.message, seconds)
                return Answer(address, msp_id, unmarshal(proposal_response_pb2.ProposalResponse, reply))
            except (Refusal, StepError) as error:
                if isinstance(error, Refusal) and error.status not in _TRY_ANOTHER:
                    raise
                failures.append(Detail(address, msp_id, str(error)))
        return failures or [Detail("", msp_id, "the gateway knows no peer of this organisation")]


def no_plan(down: Sequence[Detail]) -> Refusal:
    if down:
        reasons = "; ".join(f"{detail.msp_id}: {detail.message}" for detail in down)
        return Refusal("UNAVAILABLE", f"too few organisations can endorse. {reasons}", down)
    return Refusal("FAILED_PRECONDITION", "no combination of peers can meet the endorsement policy")


def require_agreement(answers: list[Answer], first: Answer) -> list[Answer]:
    for other in answers:
        if failure := other.failure():
            raise Disagreement(
                "ABORTED", f"failed to endorse transaction on {other.msp_id}: {failure.message}", [failure]
            )
        if other.response.payload != first.response.payload:
            how = describe_difference(first.msp_id, first.response.payload, other.msp_id, other.response.payload)
            message = f"ProposalResponsePayloads do not match. {how}"
            raise Disagreement("ABORTED", message, [Detail(other.address, other.msp_id, message)])
    return answers


# Which organisations must endorse


def policies_in(interest: Any, ledger: Ledger) -> list[Policy]:
    """Those that the first endorser found: each written key's own, or else its contract's."""
    policies: list[Policy] = []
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
        envelope = unmarshal(gateway_pb2.SubmitRequest, data).prepared_transaction.SerializeToString()
        signed, header, _ = opened_envelope(envelope)
        ledger = started_channel(self.ledgers, header.channel_id)
        authorize(signed, ledger.config, WRITERS)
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
                    if response.status in _FINAL:
                        raise Refusal(
                            _FINAL[response.status], f"the orderer refused: {response.info}", [failures[address]]
                        )
                await asyncio.sleep(_PAUSE_SECONDS)
        raise Refusal("UNAVAILABLE", "no orderers could successfully process transaction", [*failures.values()])

    async def status(self, data: bytes, context: object) -> bytes:
        """Waits for as long as the client does. By the time it answers, queries here see the transaction."""
        signed = unmarshal(gateway_pb2.SignedCommitStatusRequest, data)
        request = unmarshal(gateway_pb2.CommitStatusRequest, signed.request)
        ledger = started_channel(self.ledgers, request.channel_id)
        asker = authorize(
            Signature(request.identity, signed.request, signed.signature), ledger.config, APPLICATION_READERS
        )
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


async def broadcast(ledger: Ledger, address: str, envelope: bytes) -> Any:
    try:
        async with aclosing(
            ledger.node.links.stream(address, rpc.BROADCAST, envelope, _SUBMIT_SECONDS)
        ) as replies:
            return unmarshal(ab_pb2.BroadcastResponse, await anext(replies, b""))
    except Refusal as error:
        return ab_pb2.BroadcastResponse(status=common_pb2.SERVICE_UNAVAILABLE, info=str(error))
