"""The campaign's odd identities can be repeated from their seed, and fall on both sides of the rules."""

from random import Random

import pytest
from fabric_protos.msp.identities_pb2 import SerializedIdentity
from fabric_protos.msp.msp_config_pb2 import FabricMSPConfig

from eovkit.campaign.credentials import ODD_ORGS, ODD_SIGNERS
from eovkit.ledger.channel import Stranger
from eovkit.suite.pki import Authority, Org
from eovkit.wire.identity.membership import Organization, check_msp


def signers_of(trait, count):
    random = Random(1)
    org = Org("Org", Authority("root", random=random))
    member = org.enrol("peer")
    return org, [ODD_SIGNERS[trait](org, member, random) for _ in range(count)]


def bytes_of(org, signers):
    return org.msp_config().config, [(signer.serialized, signer.sign(b"m")) for signer in signers]


def verdicts_on(org, signers):
    loaded = Organization(FabricMSPConfig.FromString(org.msp_config().config), ["V3_0"])
    for signer in signers:
        found = loaded.identify(SerializedIdentity.FromString(signer.serialized).id_bytes, lambda _: Stranger(""))
        yield not isinstance(found, Stranger) and not found.problem and found.verifies(b"m", signer.sign(b"m"))


@pytest.mark.parametrize("trait", ODD_SIGNERS)
def test_odd_signers_repeat_and_get_both_verdicts(trait):
    assert bytes_of(*signers_of(trait, 8)) == bytes_of(*signers_of(trait, 8))
    assert set(verdicts_on(*signers_of(trait, 40))) == ({False} if trait == "rsa-keys" else {False, True})


@pytest.mark.parametrize("trait", ODD_ORGS)
def test_odd_organisations_repeat_and_load_and_their_members_get_both_verdicts(trait):
    founded = [ODD_ORGS[trait]("Org", Random(seed)) for seed in range(6)]
    assert bytes_of(*founded[0]) == bytes_of(*ODD_ORGS[trait]("Org", Random(0)))
    for org, _ in founded:
        check_msp(org.msp_config(), ["V2_0"])
        check_msp(org.msp_config(), ["V3_0"])
    assert {verdict for one in founded for verdict in verdicts_on(*one)} == {False, True}
