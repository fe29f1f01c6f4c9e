"""Who counts as a member. The expectations are those of Fabric's msp package."""

from contextlib import nullcontext
from ipaddress import ip_address, ip_network
from ssl import DER_cert_to_PEM_cert

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID
from fabric_protos.msp.identities_pb2 import SerializedIdentity
from fabric_protos.msp.msp_config_pb2 import FabricMSPConfig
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
from eovkit.wire.identity.algorithms import low_s_signature
from eovkit.wire.identity.membership import Organization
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


def member_under(org, capability, signer):
    loaded = Organization(FabricMSPConfig.FromString(org.msp_config().config), [capability])
    return loaded.identify(signer.certificate.public_bytes(Encoding.PEM), lambda _: Stranger(""))


@pytest.mark.parametrize(("capability", "known"), [("V1_1", False), ("V1_3", True), ("V3_0", True)])
def test_combined_and_anonymity_principals_need_v1_3(org, capability, known):
    identity = member_under(org, capability, org.enrol("peer"))
    assert identity.satisfies(Role("Org1", "peer"))
    assert identity.satisfies(Anyone()) == identity.satisfies(Combined((Role("Org1", "peer"),))) == known


@pytest.mark.parametrize(("capability", "valid"), [("V1_3", False), ("V1_4_3", True)])
def test_of_two_roles_with_one_unit_the_capability_says_whose_ca_counts(capability, valid):
    org, other = Org("Org1"), Authority("other")
    org.settings.root_certs.append(other.pem)
    for_clients = org.settings.fabric_node_ous.client_ou_identifier
    for_clients.organizational_unit_identifier, for_clients.certificate = "peer", other.pem
    assert (member_under(org, capability, org.enrol("peer")).problem == "") == valid


def test_under_an_unknown_hash_family_a_valid_member_can_sign_nothing(org):
    org.settings.crypto_config.signature_hash_family = "SHA256"
    peer = org.enrol("peer")
    identity, signature = identify(org, peer), peer.sign(b"m")
    assert identity.problem == ""
    assert not identity.verifies(b"m", signature)


def test_an_unknown_hash_for_identifiers_makes_a_config_unreadable(org):
    org.settings.crypto_config.identity_identifier_hash_function = "shake_128"
    assert "unknown hash function 'shake_128'" in config_of(org).unsupported


@pytest.mark.parametrize(
    ("kind", "base", "inside", "outside"),
    [
        (x509.DNSName, "a.example", "B.A.example", "ba.example"),
        (x509.DNSName, ".a.example", "b.a.example", "a.example"),
        (x509.RFC822Name, "me@a.example", "me@A.example", "Me@a.example"),
        (x509.RFC822Name, "a.example", "me@b.a.example", "me@example"),
        (x509.UniformResourceIdentifier, "a.example", "x://me@a.example:80/b", "x://z.test/a.example"),
        (x509.IPAddress, ip_network("10.1.0.0/16"), ip_address("10.1.2.3"), ip_address("10.2.0.0")),
    ],
)
@pytest.mark.parametrize("excludes", [False, True])
def test_a_ca_can_permit_or_exclude_each_kind_of_name(kind, base, inside, outside, excludes):
    org = Org("Org1")
    root = org.root
    constraints = x509.NameConstraints(*([None, [kind(base)]] if excludes else [[kind(base)], None]))
    marks = [constraints, *(extension.value for extension in root.certificate.extensions)]
    root.pem = root.certify(root.name, root.key, marks, 9).public_bytes(Encoding.PEM)

    def is_refused(name):
        peer = root.enrol("Org1", "peer", extensions=[x509.SubjectAlternativeName([kind(name)])])
        return isinstance(member_under(org, "V2_0", peer), Stranger)

    assert (is_refused(inside), is_refused(outside)) == (excludes, not excludes)


ORG = Org("Org1")
PEER, CONFIG = ORG.enrol("peer"), config_of(ORG)


@given(st.integers(0, 10_000), st.integers(1, 255))
def test_a_certificate_with_a_byte_changed_is_nobody_new(place, change):
    encoded = bytearray(PEER.certificate.public_bytes(Encoding.DER))
    encoded[place % len(encoded)] ^= change
    pem = DER_cert_to_PEM_cert(bytes(encoded)).encode()
    identity = CONFIG.identify(SerializedIdentity(mspid="Org1", id_bytes=pem).SerializeToString())
    assert isinstance(identity, Stranger) or identity.problem


@pytest.mark.parametrize("curve", [ec.SECP224R1(), ec.SECP256R1(), ec.SECP384R1()], ids=lambda curve: curve.name)
def test_a_signature_is_refused_exactly_if_its_s_is_above_half_the_order(curve):
    half = curve.group_order // 2
    for r in (1, 2**248, 2**255 - 1, 2**255):
        for s in (1, 2**248, (0x7F << 248) - 1, 0x7F << 248, 2**255 - 1, half, half + 1):
            signature = encode_dss_signature(r, s)
            with pytest.raises(ValueError, match="S is high") if s > half else nullcontext():
                assert low_s_signature(signature, half) == low_s_signature(signature + b"\0", half) == signature
