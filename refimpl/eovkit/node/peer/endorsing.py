"""The gateway's Evaluate and Endorse: finds endorsers, and collects what they sign."""

import asyncio
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

from fabric_protos.gateway import gateway_pb2
from fabric_protos.peer import proposal_response_pb2

from eovkit.ledger.errors import StepError
from eovkit.node.peer.differences import describe_difference
from eovkit.node.peer.endorser import Endorser
from eovkit.node.peer.ledger import Ledger
from eovkit.node.peer.planning import fewest, policies_in
from eovkit.node.rpc import methods
from eovkit.node.rpc.refusal import Detail, Refusal
from eovkit.wire.envelopes.requests import OK, Proposal, prepared_transaction

_RETRY_SECONDS = (0.02, 0.05, 0.1, 0.2, 0.4)
"""Endorsers at different heights disagree for a moment, so a disagreement must last before it is reported."""
_TRY_ANOTHER = ("UNAVAILABLE", "FAILED_PRECONDITION", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "NOT_FOUND")


class Answer(NamedTuple):
    address: str
    msp_id: str
    response: Any

    def failure(self) -> Detail | None:
        status, message = self.response.response.status, self.response.response.message
        return (
            None if status == OK else Detail(self.address, self.msp_id, f"chaincode response {status}, {message}")
        )


class Disagreement(Refusal):
    pass


class Endorsing:
    def __init__(self, endorser: Endorser) -> None:
        self.endorser, self.settings, self.node = endorser, endorser.settings, endorser.node
        self.own = self.settings.identity.msp_id

    async def evaluate(self, data: bytes, context: object) -> bytes:
        request = gateway_pb2.EvaluateRequest.FromString(data)
        ledger, proposal = self.endorser.admit(request.proposed_transaction.SerializeToString())
        named = request.target_organizations
        answer = await self.first_answer(ledger, proposal, self.candidates(ledger, named), bool(named))
        if failure := answer.failure():
            raise Refusal("UNKNOWN", f"evaluate call to endorser returned error: {failure.message}", [failure])
        return bytes(gateway_pb2.EvaluateResponse(result=answer.response.response).SerializeToString())

    async def endorse(self, data: bytes, context: object) -> bytes:
        request = gateway_pb2.EndorseRequest.FromString(data)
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
                else fewest(policies_in(first.response.interest, ledger), up, ledger.config)
            )
            if plan is None:
                raise no_plan(down)
            if not (lacking := [one for one in plan if one not in answers]):
                return agreed([answers[one] for one in plan], first)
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
                    reply = await self.node.links.call(
                        address, methods.PROCESS_PROPOSAL, proposal.message, seconds
                    )
                return Answer(address, msp_id, proposal_response_pb2.ProposalResponse.FromString(reply))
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


def agreed(answers: list[Answer], first: Answer) -> list[Answer]:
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
