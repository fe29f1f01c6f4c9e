"""Fabric's N-out-of is greedy. Each expectation was observed on a real peer, in the scripted ledger."""

import pytest

from eovkit.ledger.channel import ChannelConfig
from eovkit.ledger.policy import OutOf, Quorum, Reference, Role, SignedBy, Unusable
from eovkit.validation.policies import Evaluation, is_met, missing_principals


class Signer:
    def __init__(self, name):
        self.msp_id, self.role = name.split(".")

    def satisfies(self, principal):
        return principal.msp_id == self.msp_id and principal.role in ("member", self.role)


A, B, C = (SignedBy(Role(org, "member")) for org in "ABC")
A_PEER = SignedBy(Role("A", "peer"))
CONFIG = ChannelConfig(None, {"/Channel/Majority": Quorum(2, (A, B, C)), "/Channel/Twice": Quorum(2, (A, A))})


def every(*rules):
    return OutOf(len(rules), rules)


def either(*rules):
    return OutOf(1, rules)


@pytest.mark.parametrize(
    ("policy", "signers", "met"),
    [
        pytest.param(every(either(A, B), B), "A.peer B.peer", False, id="a gate takes more than it needs"),
        pytest.param(every(B, either(A, B)), "A.peer B.peer", True, id="the same rules, the other way round"),
        pytest.param(every(A, A_PEER), "A.peer A.client", False, id="a leaf takes the first that fits"),
        pytest.param(every(A, A_PEER), "A.client A.peer", True, id="the same signers, the other way round"),
        pytest.param(either(every(A, B), A), "A.peer", True, id="a failed branch gives its signers back"),
        pytest.param(every(A, A), "A.peer", False, id="no signer counts twice"),
        pytest.param(OutOf(0, (A,)), "", True, id="none out of one"),
        pytest.param(Reference("/Channel/Majority"), "A.peer C.peer", True, id="a majority"),
        pytest.param(Reference("/Channel/Majority"), "A.peer A.client", False, id="a minority"),
        pytest.param(Reference("/Channel/Twice"), "A.peer", True, id="each part of a quorum starts afresh"),
        pytest.param(Reference("/Channel/Missing"), "A.peer", False, id="a path to nowhere"),
        pytest.param(Unusable("garbage"), "A.peer", False, id="garbage"),
    ],
)
def test_a_policy_is_met_by_the_right_signers_only(policy, signers, met):
    assert is_met(policy, [Signer(name) for name in signers.split()], CONFIG, []) is met


def test_the_missing_principal_is_named():
    reasons = []
    assert not is_met(every(A, B), [Signer("A.peer")], CONFIG, reasons)
    assert list(missing_principals(reasons)) == [Role("B", "member")]


def test_an_evaluation_shows_the_signer_that_each_leaf_took():
    reasons, signer, policy = [], Signer("A.peer"), every(A, A)
    is_met(policy, [signer], CONFIG, reasons)
    assert reasons == [Evaluation(policy, False, [Evaluation(A, True, signer=signer), Evaluation(A, False)])]
