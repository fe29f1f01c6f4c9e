"""Config updates, against those that Fabric's orderer applied, and on a forged channel for the refusals."""

from itertools import pairwise
from pathlib import Path

import pytest
from fabric_protos.common import common_pb2, configtx_pb2, configuration_pb2, policies_pb2
from fabric_protos.orderer import configuration_pb2 as orderer_pb2
from hypothesis import given
from hypothesis import strategies as st

from eovkit.checking.files import LEDGER
from eovkit.ledger.errors import InputError
from eovkit.suite.forge import Forge, all_of, seal
from eovkit.suite.pki import Org
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.config import decode_config
from eovkit.wire.config.updates import Unauthorized, apply_update, check_replay, signed_update, update_between
from eovkit.wire.envelopes import CONFIG, CONFIG_UPDATE, channel_of, open_envelope

decode = configtx_pb2.ConfigEnvelope.FromString


def real_updates():
    for path in [LEDGER, *sorted(Path(__file__).with_name("ledgers").glob("*.xz"))]:
        configs = []
        for raw in read_blocks(path):
            if len(raw.envelopes) == 1:
                _, payload, header = open_envelope(raw.envelopes[0])
                if header.type == CONFIG:
                    configs.append((raw, payload.data))
        for (_, before), (raw, after) in pairwise(configs):
            yield pytest.param(path.stem, channel_of(raw), before, after, id=f"{path.stem} {raw.number}")


REAL = list(real_updates())


def signed_part(envelope):
    return configtx_pb2.ConfigUpdateEnvelope.FromString(common_pb2.Payload.FromString(envelope.payload).data)


def with_part(envelope, signed):
    """The envelope's own signature no longer fits, which is for Broadcast to notice."""
    payload = common_pb2.Payload.FromString(envelope.payload)
    payload.data = signed.SerializeToString()
    return common_pb2.Envelope(payload=payload.SerializeToString(), signature=b"stale").SerializeToString()


def test_the_real_ledgers_hold_updates():
    assert len(REAL) >= 5


@pytest.mark.parametrize(("ledger", "channel", "before", "after"), REAL)
def test_a_real_update_gives_the_config_that_fabric_computed(ledger, channel, before, after):
    envelope = decode(after).last_update.SerializeToString()
    check_replay(decode_config(before), after, channel)
    if ledger in ("bft", "v142"):
        with pytest.raises(InputError, match=r"no Raft consenter|Fabric 1\.x's rules"):
            apply_update(before, envelope, channel)
    else:
        assert decode(apply_update(before, envelope, channel)) == decode(after)


@pytest.mark.parametrize(("ledger", "channel", "before", "after"), REAL)
def test_the_difference_is_the_update_that_the_ledger_records(ledger, channel, before, after):
    theirs = configtx_pb2.ConfigUpdate.FromString(signed_part(decode(after).last_update).config_update)
    assert configtx_pb2.ConfigUpdate.FromString(update_between(before, decode(after).config, channel)) == theirs


@pytest.mark.parametrize(("ledger", "channel", "before", "after"), REAL)
def test_a_real_update_fails_unsigned_or_a_second_time(ledger, channel, before, after):
    envelope = decode(after).last_update
    unsigned = configtx_pb2.ConfigUpdateEnvelope(config_update=signed_part(envelope).config_update)
    forged = decode(after)
    forged.last_update.ParseFromString(with_part(envelope, unsigned))
    with pytest.raises(Unauthorized):
        check_replay(decode_config(before), forged.SerializeToString(), channel)
    again = decode(after)
    again.config.sequence += 1
    with pytest.raises(InputError, match="version"):
        check_replay(decode_config(after), again.SerializeToString(), channel)


ORGS = {name: Org(name) for name in ("A", "B", "C")}
FORGE = Forge(list(ORGS.values()))
A, B, C = (org.enrol("admin") for org in ORGS.values())
ORDERER = FORGE.orderer_org.enrol("admin")
EVERYONE = [A, B, C, ORDERER]


def govern(group, name=""):
    """As in Fabric's samples: an organisation's admin rules it, and a majority of its groups rule any other."""
    policy = group.policies["Admins"].policy
    if "MSP" in group.values:
        policy.type, policy.value = policy.SIGNATURE, all_of(f"{name}.admin").SerializeToString()
    else:
        majority = policies_pb2.ImplicitMetaPolicy(sub_policy="Admins", rule="MAJORITY")
        policy.type, policy.value = policy.IMPLICIT_META, majority.SerializeToString()
    for element in (group, *group.values.values(), *group.policies.values()):
        element.mod_policy = "Admins"
    for child_name, child in group.groups.items():
        govern(child, child_name)


GENESIS = open_envelope(FORGE.config())[1].data


def at(root, path):
    for name in filter(None, path.split("/")):
        root = root.groups[name]
    return root


def setting(path, name, value=b"", mod_policy="Admins"):
    def edit(root):
        element = at(root, path).values[name]
        element.value = value if isinstance(value, bytes) else value.SerializeToString()
        element.mod_policy = mod_policy

    return edit


def adding_org(name, org):
    def edit(root):
        setting(f"Application/{name}", "MSP", org.msp_config())(root)
        govern(at(root, f"Application/{name}"), org.msp_id or name)

    return edit


def update_for(edit, current=GENESIS):
    wanted = decode(current).config
    edit(wanted.channel_group)
    return update_between(current, wanted, "forged")


def applied(edit, signers, current=GENESIS):
    return apply_update(current, signed_update(update_for(edit, current), "forged", signers), "forged")


def batch_size(count):
    return orderer_pb2.BatchSize(max_message_count=count, preferred_max_bytes=2**20, absolute_max_bytes=2**20)


RESIZE = setting("Orderer", "BatchSize", batch_size(7))


def test_an_organisation_revokes_its_own_admin_who_then_has_no_say():
    revoking = Org("A", ORGS["A"].root, revocations=[ORGS["A"].root.revoke(A)])
    envelope = signed_update(update_for(setting("Application/A", "MSP", revoking.msp_config())), "forged", [A])
    following = apply_update(GENESIS, envelope, "forged")

    result = decode(following)
    org = at(result.config.channel_group, "Application/A")
    assert (result.config.sequence, org.version, org.values["MSP"].version) == (1, 0, 1)
    assert result.last_update.SerializeToString() == envelope
    assert decode_config(following).identify(A.serialized).problem == "is revoked"
    with pytest.raises(Unauthorized):
        applied(setting("Application/A", "AnchorPeers"), [A], following)


def test_the_first_signer_submits_the_envelope():
    envelope, payload, header = open_envelope(signed_update(update_for(RESIZE), "forged", [B, A]))
    assert (header.type, header.channel_id) == (2, "forged")
    assert common_pb2.SignatureHeader.FromString(payload.header.signature_header).creator == B.serialized
    assert decode_config(GENESIS).identify(B.serialized).verifies(envelope.payload, envelope.signature)


@pytest.mark.parametrize(
    ("edit", "enough", "too_few", "policy"),
    [
        (RESIZE, [ORDERER], [A, B, C, FORGE.orderer], "/Channel/Orderer/Admins"),
        (setting("Application/A", "AnchorPeers"), [A], [B, C, FORGE.client], "/Channel/Application/A/Admins"),
        (adding_org("D", Org("D")), [A, C], [A, A, ORGS["A"].enrol("admin")], "/Channel/Application/Admins"),
        (lambda root: at(root, "Application").groups.pop("C"), [A, B], [C], "/Channel/Application/Admins"),
        (setting("", "OrdererAddresses"), [A, B, ORDERER], [A, B, C], "/Channel/Admins"),
    ],
)
def test_each_change_needs_its_own_policy(edit, enough, too_few, policy):
    assert decode(applied(edit, enough)).config.sequence == 1
    with pytest.raises(Unauthorized, match=f"do not meet {policy}"):
        applied(edit, too_few)


def test_the_mod_policy_in_force_judges_its_own_change():
    hand_over = setting("Orderer", "BatchSize", batch_size(5), "/Channel/Application/B/Admins")
    with pytest.raises(Unauthorized):
        applied(hand_over, [B])
    current = applied(hand_over, [ORDERER])
    applied(RESIZE, [B], current)
    with pytest.raises(Unauthorized, match="/Channel/Application/B/Admins"):
        applied(RESIZE, [ORDERER], current)


def test_an_element_whose_mod_policy_is_missing_is_frozen():
    current = applied(setting("Orderer", "BatchSize", batch_size(5), "Gone/Admins"), [ORDERER])
    with pytest.raises(InputError, match="/Channel/Orderer/Gone/Admins does not exist"):
        applied(RESIZE, EVERYONE, current)


@pytest.mark.parametrize(("has_capabilities", "mod_policy"), [(True, "Admins"), (False, "")])
def test_an_empty_mod_policy_is_repaired_as_fabric_does(has_capabilities, mod_policy):
    old = decode(GENESIS)
    setting("", "Old", mod_policy="")(old.config.channel_group)
    if not has_capabilities:
        del at(old.config.channel_group, "Orderer").values["Capabilities"]
    result = decode(applied(RESIZE, [ORDERER], old.SerializeToString()))
    assert result.config.channel_group.values["Old"].mod_policy == mod_policy


def test_a_signature_on_another_update_does_not_count():
    envelope = common_pb2.Envelope.FromString(signed_update(update_for(RESIZE), "forged", [ORDERER]))
    signed = signed_part(envelope)
    signed.config_update = update_for(setting("Orderer", "BatchSize", batch_size(8)))
    with pytest.raises(Unauthorized, match="the signature of Orderer:admin does not verify"):
        apply_update(GENESIS, with_part(envelope, signed), "forged")


def test_content_under_an_unchanged_version_is_ignored():
    update = configtx_pb2.ConfigUpdate.FromString(update_for(adding_org("D", Org("D"))))
    setting("Application", "Capabilities", b"smuggled")(update.write_set)
    following = apply_update(GENESIS, signed_update(update.SerializeToString(), "forged", [A, B]), "forged")
    assert b"smuggled" not in decode(following).config.SerializeToString()


def versioned(part, path, name, version):
    return lambda update: setattr(at(getattr(update, part), path).values[name], "version", version)


def adding_unasked(update):
    setting("Orderer", "Extra")(update.write_set)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda update: setattr(update, "channel_id", "other"), "for the channel 'other'"),
        (versioned("read_set", "Orderer", "ConsensusType", 3), "ConsensusType at version 3, but it is at 0"),
        (versioned("read_set", "Orderer", "Nothing", 0), "/Channel/Orderer/Nothing, which does not exist"),
        (versioned("write_set", "Orderer", "BatchSize", 2), "/Channel/Orderer/BatchSize at version 2, not 1"),
        (versioned("write_set", "Orderer", "BatchSize", 0), "at version 0, not 1"),
        (lambda update: update.ClearField("write_set"), "changes nothing"),
        (lambda update: update.write_set.CopyFrom(update.read_set), "changes nothing"),
        (lambda update: update.ClearField("read_set"), "the group /Channel the illegal mod_policy ''"),
        (adding_unasked, "adds the value /Channel/Orderer/Extra without raising"),
        (lambda update: [adding_unasked(update), versioned("write_set", "Orderer", "Extra", 1)(update)], "not 0"),
        *(
            (versioned("write_set", "Orderer", name, 0), "illegal name")
            for name in ("", "..", "a/b", "a_b", "a\n", "é", "a" * 250)
        ),
        (lambda update: at(update.write_set, "g/" * 20).SetInParent(), "nested more than 16 deep"),
        (lambda update: at(update.write_set, "g/" * 200).SetInParent(), "nested more than 16 deep"),
    ],
)
def test_a_malformed_update_is_refused_whoever_signs(spoil, cause):
    update = configtx_pb2.ConfigUpdate.FromString(update_for(RESIZE))
    spoil(update)
    with pytest.raises(InputError, match=cause) as caught:
        apply_update(GENESIS, signed_update(update.SerializeToString(), "forged", EVERYONE), "forged")
    assert not isinstance(caught.value, Unauthorized)


FUTURE = configuration_pb2.Capabilities(capabilities={"V9": configuration_pb2.Capability()})


def rewriting_policy(**fields):
    return lambda root: root.policies["Admins"].policy.CopyFrom(policies_pb2.Policy(**fields))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        *((setting("", "New", mod_policy=name), "illegal mod_policy") for name in ("", "/", "a//b", "../Admins")),
        (setting("Orderer", "BatchSize", batch_size(0)), "batch size has a zero"),
        (setting("Orderer", "BatchSize", b"\xff"), "/Channel/Orderer/BatchSize does not parse"),
        (setting("Application/A", "MSP", b"\xff"), "/Channel/Application/A/MSP does not parse"),
        (setting("Application/A", "MSP", Org("B").msp_config()), "cannot change its MSP id from 'A' to 'B'"),
        (adding_org("D", Org("A")), "gives the MSP 'A' a second, different definition"),
        (adding_org("D", Org("")), "/Channel/Application/D has no MSP id"),
        (setting("Application", "Capabilities", FUTURE), "V9"),
        (lambda root: root.groups.pop("Orderer"), "/Channel/Orderer is removed"),
        (lambda root: root.groups.pop("Application"), "unusable"),
        (rewriting_policy(type=1, value=b"\xff"), "the policy /Channel/Admins is unusable"),
        (rewriting_policy(type=2), "unknown type 2"),
        (setting("", "Large", bytes(11 * 2**20)), "the config update has 115\\d+ bytes"),
        (setting("", "Large", bytes(6 * 2**20)), "the new configuration has 125\\d+ bytes"),
    ],
)
def test_an_unusable_configuration_is_refused_whoever_signs(edit, cause):
    with pytest.raises(InputError, match=cause) as caught:
        applied(edit, EVERYONE)
    assert not isinstance(caught.value, Unauthorized)


def sealed(data, kind=CONFIG_UPDATE, channel="forged"):
    header = common_pb2.ChannelHeader(type=kind, channel_id=channel).SerializeToString()
    return seal(A, header, A.new_header()[0], data)


def with_signatures(signatures, edit=RESIZE):
    signed = configtx_pb2.ConfigUpdateEnvelope(config_update=update_for(edit), signatures=signatures)
    return signed.SerializeToString()


@pytest.mark.parametrize(
    ("envelope", "cause"),
    [
        (lambda: b"\xff", "malformed"),
        (lambda: sealed(b"", kind=CONFIG), "no config update"),
        (lambda: sealed(b"\xff"), "ConfigUpdateEnvelope does not parse"),
        (lambda: sealed(with_signatures([]), channel="other"), "for the channel 'other'"),
        (lambda: sealed(with_signatures([{"signature_header": b"\xff"}])), "SignatureHeader does not parse"),
        (lambda: sealed(with_signatures([{}] * 1001)), "too many"),
        (lambda: sealed(with_signatures([{}] * 300, setting("", "Large", bytes(2**20)))), "too many"),
    ],
)
def test_a_malformed_envelope_is_refused(envelope, cause):
    with pytest.raises(InputError, match=cause):
        apply_update(GENESIS, envelope(), "forged")


@given(st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), min_size=1, max_size=3))
def test_whatever_admins_sign_gives_a_configuration_or_a_refusal(damage):
    update = bytearray(update_for(adding_org("D", Org("D"))))
    for index, byte in damage:
        update[index % len(update)] = byte
    try:
        following = apply_update(GENESIS, signed_update(bytes(update), "forged", [A, B]), "forged")
    except InputError:
        return
    assert (decode(following).config.sequence, decode_config(following).unsupported) == (1, "")


def test_there_is_no_update_without_a_difference_or_a_signer():
    with pytest.raises(InputError, match="is the current one"):
        update_for(lambda root: setattr(root, "version", 9))
    with pytest.raises(InputError, match="at least one signer"):
        signed_update(update_for(RESIZE), "forged", [])
