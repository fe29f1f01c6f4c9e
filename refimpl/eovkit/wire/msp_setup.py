"""Whether Fabric could set up an organisation's MSP (its msp/mspimplsetup.go)."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from fabric_protos.msp import msp_config_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.channel import Stranger
from eovkit.wire.certificates import UNREADABLE, Certificate, RevocationList
from eovkit.wire.chains import UncheckedConstraint, may_issue, normal_form, only_chain
from eovkit.wire.encoding import fields_in
from eovkit.wire.membership import IDEMIX_MSP, X509_MSP, Member, Organization, roles_under

_IDENTIFIER_HASHES = ("", "SHA256", "SHA384", "SHA3_256", "SHA3_384")
_IDEMIX_ATTRIBUTES = [b"OU", b"Role", b"EnrollmentID", b"RevocationHandle"]


class BadSetup(Exception):
    """Its text says what is wrong with the MSP."""


def check_msp(wrapper: Any, capabilities: Collection[str]) -> None:
    """Given an MSPConfig and the channel's capabilities. Raises BadSetup."""
    with blaming("its definition"), suppress(UncheckedConstraint):
        if wrapper.type == X509_MSP:
            check_x509(msp_config_pb2.FabricMSPConfig.FromString(wrapper.config), capabilities)
        elif wrapper.type == IDEMIX_MSP:
            check_idemix(msp_config_pb2.IdemixMSPConfig.FromString(wrapper.config), capabilities)
        else:
            raise BadSetup(f"it has the unknown type {wrapper.type}")


@contextmanager
def blaming(part: str) -> Iterator[None]:
    try:
        yield
    except (DecodeError, *UNREADABLE) as error:
        reason, _, _ = str(error).partition("\n")
        raise BadSetup(f"{part} is unusable: {reason:.200}") from None


def check_x509(config: Any, capabilities: Collection[str]) -> None:
    if not config.root_certs:
        raise BadSetup("it has no root certificate")
    if (name := config.crypto_config.identity_identifier_hash_function) not in _IDENTIFIER_HASHES:
        raise BadSetup(f"it names the unknown hash function {name!r:.100}")
    with blaming("a revocation list"):
        revocations = list(map(RevocationList, config.revocation_list))
        for seal in (one.seal for one in revocations if one.seal.scheme == "ecdsa"):
            if min(decode_dss_signature(seal.signature)) <= 0:
                raise ValueError("its signature is malformed")
    for authority in check_authorities("CA", config.root_certs, config.intermediate_certs, revocations):
        check_importable(authority, is_root=authority in map(Certificate, config.root_certs))
    check_authorities("TLS CA", config.tls_root_certs, config.tls_intermediate_certs, revocations)

    org = Organization(config, capabilities)
    for unit in config.organizational_unit_identifiers:
        check_certifier(org, unit)
    check_roles(org, config, roles_under(capabilities))
    check_admins(org, config.admins, has_admin_role="admin" in roles_under(capabilities))
    if config.HasField("signing_identity"):
        with blaming("its signing identity"):
            org.chain_of(config.signing_identity.public_signer)
        if not config.signing_identity.private_signer.key_material:
            raise BadSetup("it has a signing identity without a key")


def check_authorities(
    kind: str, root_pems: Sequence[bytes], intermediate_pems: Sequence[bytes], revocations: list[RevocationList]
) -> list[Certificate]:
    with blaming(f"the certificate of a {kind}"):
        roots, intermediates = list(map(Certificate, root_pems)), list(map(Certificate, intermediate_pems))
    for authority in (*roots, *intermediates):
        named = f"the {kind} {authority.common_name!r:.100}"
        if not authority.is_ca or authority.key_id is None:
            raise BadSetup(f"{named} is not marked as a CA, or has no subject key identifier")
        with blaming(named):
            chain = only_chain(authority, roots, intermediates)
        for listed in revocations if len(chain) > 1 else ():
            if listed.authority_id is None:
                raise BadSetup(f"{named} cannot be looked up in a revocation list that names no authority")
            if listed.revokes(*chain[:2]):
                raise BadSetup(f"{named} is revoked, and still listed")
    return [*roots, *intermediates]


def check_importable(authority: Certificate, is_root: bool) -> None:
    """Fabric turns each ECDSA signature to low S, for which it needs the signer. A root has none above it."""
    named, seal = f"the CA {authority.common_name!r:.100}", authority.seal
    if not isinstance(
        authority.public_key, ec.EllipticCurvePublicKey | ed25519.Ed25519PublicKey | rsa.RSAPublicKey
    ):
        raise BadSetup(f"{named} has a kind of key that Fabric does not know")
    if is_root and seal.scheme == "ecdsa" and not (may_issue(authority, 0) and authority.has_signed(seal)):
        raise BadSetup(f"{named} is listed as a root, and has not issued its own certificate")


def check_certifier(org: Organization, unit: Any) -> None:
    """A unit is tied to a root, or to a listed intermediate CA with none below it."""
    named = f"the certificate of the unit {unit.organizational_unit_identifier!r:.100}"
    with blaming(named):
        chain = org.chain_of(unit.certificate)
    listed = {
        normal_form(only_chain(one, org.roots, org.intermediates)) for one in (*org.roots, *org.intermediates)
    }
    if normal_form(chain) not in listed:
        raise BadSetup(f"{named} is not that of a listed CA")
    if len(chain) > 1 and chain[0] in org.parents_of_cas:
        raise BadSetup(f"{named} is that of a CA with intermediate CAs below it")


def check_roles(org: Organization, config: Any, roles: Sequence[str]) -> None:
    """Fabric reads the roles' units even where they are not enabled."""
    for role in roles if config.HasField("fabric_node_ous") else ():
        unit = getattr(config.fabric_node_ous, f"{role}_ou_identifier")
        if "admin" not in roles and not unit.organizational_unit_identifier:
            raise BadSetup(f"it has no unit for the role {role}, which a channel before V1_4_3 needs")
        if unit.certificate:
            check_certifier(org, unit)


def check_admins(org: Organization, pems: Sequence[bytes], has_admin_role: bool) -> None:
    """Where there is a role for admins, Fabric asks of a listed one only that it has a fitting unit."""
    if has_admin_role and not pems and "admin" not in org.role_units:
        raise BadSetup("it has no admins: it lists none, and has no unit for that role")
    units = {org.role_units[role].unit for role in ("client", "admin") if role in org.role_units}
    for chain in map(org.chain_of, pems):
        named = f"its admin {chain[0].common_name!r:.100}"
        if chain[0].is_ca or len(chain) < 2 or chain[1] in org.parents_of_cas:
            raise BadSetup(f"{named} is a CA, or was issued by one that has intermediate CAs below it")
        if org.role_units and units.isdisjoint(chain[0].units):
            raise BadSetup(f"{named} has the role of neither a client nor an admin")
        problem = Member(org, chain, lambda _: Stranger("")).problem
        if problem and not (has_admin_role and org.role_units):
            raise BadSetup(f"{named} {problem}")


def check_idemix(config: Any, capabilities: Collection[str]) -> None:
    """All but the proof in the issuer's key, which needs a pairing curve."""
    if "V3_0" in capabilities or not roles_under(capabilities):
        raise BadSetup("it uses Idemix, which needs a channel capability from V1_1 to V2_0")
    with blaming("its issuer's key"):
        attributes: list[object] = [value for number, value in fields_in(memoryview(config.ipk)) if number == 1]
    if attributes[:4] != _IDEMIX_ATTRIBUTES:
        raise BadSetup("its issuer's key lacks the attributes OU, Role, EnrollmentID and RevocationHandle")
    with blaming("its revocation key"):
        if not isinstance(load_pem_public_key(config.revocation_pk), ec.EllipticCurvePublicKey):
            raise ValueError("it is no ECDSA key")
