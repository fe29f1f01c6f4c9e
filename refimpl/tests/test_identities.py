"""Who counts as a member. The expectations are those of Fabric's msp package."""

from ssl import DER_cert_to_PEM_cert

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID
from fabric_protos.msp.identities_pb2 import SerializedIdentity
from hypothesis import given
from hypothesis import strategies as st

from eovkit.ledger.channel import Stranger
from eovkit.ledger.policy import Anyone, Combined, Individual, Nobody, Role
from eovkit.ledger.state import CONFIG_KEY
from eovkit.ledger.transaction import Signature
from eovkit.suite.forge import Forge
from eovkit.suite.pki import Authority, Org
from eovkit.validation.rules import accept_signers
from eovkit.wire.config import decode_config
from eovkit.wire.der import BIT_STRING, SEQUENCE, Reader, der
from eovkit.wire.envelopes import decode_transaction
from eovkit.wire.identity.signing import SigningIdentity


def config_of(org):
    return decode_config(decode_transaction(Forge([org]).config(), "forged").writes[CONFIG_KEY])


def identify(org, signer):
    return config_of(org).identify(signer.serialized)


def roles_of(identity):
    return {role for role in ("member", "admin", "client", "peer") if identity.satisfies(Role("Org1", role))}


def flipped(signature, key):
    r, s = decode_dss_signature(signature)
    return encode_dss_signature(r, key.curve.group_order - s)


@pytest.fixture
def org():
    """An organisation whose members come from a CA two levels below its root."""
    org = Org("Org1")
    org.intermediates.append(Authority("upper", org.root))
    org.intermediates.append(Authority("lower", org.intermediates[0]))
    return org


def test_a_member_under_intermediate_cas_has_its_role(org):
    assert roles_of(identify(org, org.enrol("peer"))) == {"member", "peer"}


def test_only_the_lowest_ca_may_issue_members(org):
    for authority in (org.root, org.intermediates[0]):
        identity = identify(org, authority.enrol("Org1", "peer"))
        assert "intermediate CAs below it" in identity.problem
        assert not roles_of(identity)


def test_a_ca_that_the_channel_does_not_list_vouches_for_nobody(org):
    for authority in (Authority("lower", org.intermediates[0]), Authority("root")):
        assert isinstance(identify(org, authority.enrol("Org1", "peer")), Stranger)


def test_only_the_issuer_can_revoke(org):
    peer, other = org.enrol("peer"), org.enrol("peer")
    org.revocations.append(org.root.revoke(peer))
    assert identify(org, peer).problem == ""
    org.revocations.append(org.intermediates[1].revoke(peer))
    assert identify(org, peer).problem == "is revoked"
    assert not roles_of(identify(org, peer))
    assert identify(org, other).problem == ""


def test_expiry_is_not_checked(org):
    assert identify(org, org.intermediates[1].enrol("Org1", "peer", days=1)).problem == ""


@pytest.mark.parametrize("units", [(), ("sales",), ("peer", "client")])
def test_a_member_needs_exactly_one_role(org, units):
    assert "exactly one" in identify(org, org.enrol(*units)).problem


def test_without_roles_there_are_only_members_and_listed_admins():
    org = Org("Org1", has_roles=False)
    org.admins.append(org.enrol())
    assert roles_of(identify(org, org.enrol("peer"))) == {"member"}
    assert roles_of(identify(org, org.admins[0])) == {"member", "admin"}


def test_a_ca_is_no_member(org):
    lower = org.intermediates[1]
    assert identify(org, SigningIdentity("Org1", lower.certificate, lower.key)).problem == "is a CA"


def test_a_certificate_for_clients_of_tls_alone_is_unusable(org):
    usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
    assert isinstance(identify(org, org.intermediates[1].enrol("Org1", "peer", extensions=[usage])), Stranger)


def test_a_certificate_with_its_s_flipped_is_the_same_endorser(org):
    peer = org.enrol("peer")
    certificate = peer.certificate
    content = Reader(certificate.public_bytes(Encoding.DER)).content(SEQUENCE)
    old, new = certificate.signature, flipped(certificate.signature, peer.key)
    twin_der = der(SEQUENCE, content.removesuffix(der(BIT_STRING, b"\0" + old)) + der(BIT_STRING, b"\0" + new))
    twin = SigningIdentity("Org1", x509.load_der_x509_certificate(twin_der), peer.key)
    assert twin.serialized != peer.serialized

    signatures = [Signature(signer.serialized, b"m", signer.sign(b"m")) for signer in (twin, peer)]
    credentials = accept_signers(signatures, config_of(org))
    assert len(credentials.endorsers) == 1
    assert "has signed already" in credentials.dropped[0].reason


def test_a_signature_may_have_trailing_bytes_but_no_high_s(org):
    peer = org.enrol("peer")
    identity, signature = identify(org, peer), peer.sign(b"m")
    assert identity.verifies(b"m", signature)
    assert identity.verifies(b"m", signature + b"ignored by Go")
    for wrong in (flipped(signature, peer.key), signature[:-1], b"", b"\x30\x00", peer.sign(b"other")):
        assert not identity.verifies(b"m", wrong)


def test_a_member_satisfies_individual_and_combined_principals(org):
    peer, other = org.enrol("peer"), org.enrol("peer")
    identity = identify(org, peer)
    assert identity.satisfies(Individual(peer.serialized))
    assert not identity.satisfies(Individual(other.serialized))
    assert identity.satisfies(Combined((Anyone(), Role("Org1", "peer"))))
    assert not identity.satisfies(Combined((Role("Org1", "peer"), Nobody())))


ORG = Org("Org1")
PEER, CONFIG = ORG.enrol("peer"), config_of(ORG)


@given(st.integers(0, 10_000), st.integers(1, 255))
def test_a_certificate_with_a_byte_changed_is_nobody_new(place, change):
    encoded = bytearray(PEER.certificate.public_bytes(Encoding.DER))
    encoded[place % len(encoded)] ^= change
    pem = DER_cert_to_PEM_cert(bytes(encoded)).encode()
    identity = CONFIG.identify(SerializedIdentity(mspid="Org1", id_bytes=pem).SerializeToString())
    assert isinstance(identity, Stranger) or identity.problem
