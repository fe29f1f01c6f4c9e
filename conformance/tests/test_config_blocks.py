"""A configuration that Fabric halts on is a finding, and our peer and orderer refuse it too."""

import pytest
from fabric_protos.common import configtx_pb2
from msgspec.structs import replace

from config_changes import (
    ACCEPTED,
    REFUSED,
    REFUSED_AS_UPDATES,
    config_in,
    edited,
    ordered,
    policy,
    timeout,
    update_for,
)
from eovkit.api import InputError, audit_ledger
from eovkit.sparse.filters import EVERYTHING
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Org
from eovkit.wire.config.updates import MAX_SIGNATURES, apply_update
from eovkit.wire.verifier import BlockVerifier, check_joinable
from ledger_files import save

ORGS = [Org("Org1"), Org("Org2")]


class Channel:
    """Its orderer signs whatever configuration it is given."""

    def __init__(self, folder):
        self.folder, self.forge = folder, Forge(ORGS)
        self.config = config_in(self.forge.config())
        self.admins = [org.administrator() for org in (*ORGS, self.forge.orderer_org)]

    def chain(self, *configs):
        return [self.forge.block(self.forge.config_transaction(config)) for config in configs]

    def audit(self, blocks):
        return audit_ledger(save(self.folder / "ledger", blocks))

    def assert_refused(self, blocks, cause):
        """By an audit, and by a peer."""
        findings = self.audit(blocks).findings
        assert cause in " ".join(one.message for one in findings if one.block == blocks[-1].number)
        with pytest.raises(InputError, match=f"block {blocks[-1].number}"):
            follow(blocks)


def follow(blocks):
    """As a peer does that joins the channel."""
    check_joinable(blocks[0])
    verifier = BlockVerifier.from_genesis(blocks[0], EVERYTHING)
    for block in blocks[1:]:
        verifier.accept_whole(block)
    return verifier


@pytest.fixture
def channel(tmp_path):
    return Channel(tmp_path)


@pytest.mark.parametrize("name", REFUSED | REFUSED_AS_UPDATES)
def test_an_update_that_fabric_cannot_load_is_refused_whoever_signs(channel, name):
    edit, cause = (REFUSED | REFUSED_AS_UPDATES)[name]
    update = update_for(channel.config, edit, channel.admins)
    with pytest.raises(InputError, match="unusable"):
        apply_update(channel.config, update, "forged")
    channel.assert_refused(channel.chain(channel.config, ordered(channel.config, update)), cause)


@pytest.mark.parametrize("name", REFUSED)
def test_a_genesis_block_that_fabric_cannot_load_is_refused(channel, name):
    edit, cause = REFUSED[name]
    channel.assert_refused(channel.chain(edited(channel.config, edit).SerializeToString()), cause)


@pytest.mark.parametrize("name", ACCEPTED)
def test_an_update_that_fabric_loads_is_no_finding(channel, name):
    update = update_for(channel.config, ACCEPTED[name], channel.admins)
    report = channel.audit(blocks := channel.chain(channel.config, ordered(channel.config, update)))
    assert (report.findings, report.checked_updates) == ([], 1)
    assert follow(blocks).tip.height == 2


def test_one_organisations_admin_cannot_change_anothers_policy(channel):
    takeover = policy("Application/Org2", "Admins", 1, all_of("Org1.admin").SerializeToString())
    blocks = channel.chain(
        channel.config, ordered(channel.config, update_for(channel.config, takeover, channel.admins[:1]))
    )
    channel.assert_refused(blocks, "its signatures do not meet /Channel/Application/Org2/Admins")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda envelope: timeout("9s")(envelope.config.channel_group), "differs in the value /Channel/Orderer"),
        (lambda envelope: envelope.ClearField("last_update"), "carries no config update"),
        (lambda envelope: setattr(envelope.config, "sequence", 2), "sequence number 2, not 1"),
    ],
)
def test_an_orderer_cannot_put_in_what_the_update_does_not_give(channel, spoil, cause):
    update = update_for(channel.config, timeout("3s"), channel.admins)
    spoil(envelope := configtx_pb2.ConfigEnvelope.FromString(ordered(channel.config, update)))
    channel.assert_refused(channel.chain(channel.config, envelope.SerializeToString()), cause)


def test_an_update_that_cannot_be_checked_is_no_pass(channel, eovkit):
    envelope = configtx_pb2.ConfigEnvelope.FromString(
        ordered(channel.config, update_for(channel.config, timeout("3s"), channel.admins))
    )
    envelope.last_update.ParseFromString(
        update_for(channel.config, timeout("3s"), channel.admins[-1:] * (MAX_SIGNATURES + 1))
    )
    blocks = channel.chain(channel.config, envelope.SerializeToString())
    run = eovkit("audit", save(channel.folder / "ledger", blocks), "--json")
    assert (run.status, run.json["agrees"], run.json["checked_updates"]) == (2, False, 0)
    assert "the config update in block 1 cannot be checked" in run.err


@pytest.mark.parametrize(
    "edit",
    [
        lambda root: root.groups["Orderer"].groups.clear(),
        policy("Orderer", "BlockValidation", 1, b"\x12\x02\x12\x00"),
    ],
    ids=["no orderer organisation", "a policy of none out of none"],
)
def test_a_genesis_block_under_which_nobody_need_sign_is_a_finding(channel, edit):
    blocks = channel.chain(edited(channel.config, edit).SerializeToString())
    unsigned = replace(channel.forge.block(channel.forge.define("cc", all_of("Org1.peer"))), metadata=())
    report = channel.audit([*blocks, unsigned])
    assert (report.findings[0].kind, report.signed_blocks) == ("chain", 0)


@pytest.mark.parametrize("sparse_blocks", [False, True])
def test_forges_configurations_are_authorised_and_sound(tmp_path, sparse_blocks):
    forge = Forge(ORGS[:1], sparse_blocks=sparse_blocks)
    blocks = [forge.block(forge.config())]
    forge.orgs = ORGS
    blocks += [forge.block(forge.config()) for _ in range(2)]
    report = audit_ledger(save(tmp_path / "ledger", blocks))
    assert (report.agrees, report.checked_updates) == (True, 2)
