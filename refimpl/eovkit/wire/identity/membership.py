"""An organisation's membership service (MSP): who belongs to it, in which role, and how it must be set up."""

import hashlib
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_der_private_key
from fabric_protos.msp import msp_config_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.channel import Identity, Stranger
from eovkit.ledger.policy import Anyone, Combined, Individual, Principal, Role, Unit
from eovkit.wire.der import Reader
from eovkit.wire.identity.algorithms import read_public_key
from eovkit.wire.identity.certificates import Certificate
from eovkit.wire.identity.chains import Authorities, Chain
from eovkit.wire.identity.keys import SignerKey
from eovkit.wire.identity.pem import content_of
from eovkit.wire.identity.revocations import RevocationList
from eovkit.wire.protobuf import fields_in, unmarshal

X509_MSP, IDEMIX_MSP = 0, 1


_IDENTIFIER_HASHES = ("", "SHA256", "SHA384", "SHA3_256", "SHA3_384")
_SIGNATURE_HASHES = {"": hashlib.sha256, "SHA2": hashlib.sha256, "SHA3": hashlib.sha3_256}
_IDEMIX_ATTRIBUTES = [b"OU", b"Role", b"EnrollmentID", b"RevocationHandle"]


def roles_under(capabilities: Collection[str]) -> tuple[str, ...]:
    """The roles that a certificate's unit can give, by the channel's capabilities."""
    if not {"V1_4_3", "V2_0", "V3_0"}.isdisjoint(capabilities):
        return ("client", "peer", "admin", "orderer")
    return () if {"V1_1", "V1_3", "V1_4_2"}.isdisjoint(capabilities) else ("client", "peer")


class Organization:
    def __init__(self, config: Any, capabilities: Collection[str]) -> None:
        """From a FabricMSPConfig and the channel's capabilities. Raises ValueError."""
        self.msp_id: str = config.name
        listed = (config.root_certs, config.intermediate_certs)
        as_given = Authorities(*(map(Certificate.from_pem, pems) for pems in listed))
        self.authorities = Authorities(*([as_given.adopt(pem)[0] for pem in pems] for pems in listed))
        self.parents_of_cas = {
            parent for one in self.authorities.intermediates for parent in self.authorities.only_chain(one)[1:]
        }
        self.revocations = list(map(RevocationList, config.revocation_list))
        self.signature_hash = _SIGNATURE_HASHES.get(config.crypto_config.signature_hash_family)
        """An MSP that names an unknown family loads, and none of its ECDSA signatures verifies."""
        if (name := config.crypto_config.identity_identifier_hash_function) not in _IDENTIFIER_HASHES:
            raise ValueError(f"it names the unknown hash function {name!r:.100}")
        self.identifier_hash = name.lower() or "sha256"
        self.allows_ed25519 = "V3_0" in capabilities
        self.knows_all_principals = not {"V1_3", "V1_4_2", "V1_4_3", "V2_0", "V3_0"}.isdisjoint(capabilities)
        self.admins = {self.authorities.adopt(pem)[0] for pem in config.admins}
        self.required_units = {self.unit_of(unit) for unit in config.organizational_unit_identifiers}

        nodes = config.fabric_node_ous
        self.role_units = {
            role: self.unit_of(getattr(nodes, f"{role}_ou_identifier"))
            for role in roles_under(capabilities)
            if nodes.enable and nodes.HasField(f"{role}_ou_identifier")
        }
        # Where two roles share a unit, the last says who may give it. Before V1_4_3 it was the first.
        step = 1 if "admin" in roles_under(capabilities) else -1
        self.role_certifiers = {unit.unit: unit.certifiers for unit in [*self.role_units.values()][::step]}

    def chain_of(self, pem: bytes) -> Chain:
        return self.authorities.only_chain(self.authorities.adopt(pem)[0])

    def certifiers(self, authorities: Chain) -> bytes:
        return hashlib.new(self.identifier_hash, b"".join(one.encoded for one in authorities)).digest()

    def unit_of(self, message: Any) -> Unit:
        """A unit without certifiers may come from any of the organisation's CAs."""
        certifiers = self.certifiers(self.chain_of(message.certificate)) if message.certificate else b""
        return Unit(self.msp_id, message.organizational_unit_identifier, certifiers)

    def identify(self, pem: bytes, lookup: Callable[[bytes], Identity | Stranger]) -> Identity | Stranger:
        try:
            return Member(self, self.authorities.adopt(pem), lookup)
        except ValueError as error:
            return Stranger(f"has no usable certificate of {self.msp_id}: {error}")


class Member:
    """A certificate that chains to an organisation's root. It is valid unless it has a `problem`."""

    def __init__(self, org: Organization, chain: Chain, lookup: Callable[[bytes], Identity | Stranger]) -> None:
        certificate = chain[0]
        self._org, self._lookup = org, lookup
        self._key = SignerKey(certificate, org.signature_hash)
        certifiers = org.certifiers(chain[1:])
        self._units = [Unit(org.msp_id, unit, certifiers) for unit in certificate.units]
        self.name = f"{org.msp_id}:{certificate.common_name or f'{certificate.serial:x}'}"
        self.fingerprint: Hashable = (org.msp_id, certificate.encoded)
        self.problem = self._find_problem(chain)

        names = {unit.unit for unit in self._units}
        by_unit = {role for role, unit in org.role_units.items() if unit.unit in names}
        # A listed admin is one by its bytes, with no further check.
        self._roles = (set() if self.problem else {"member", *by_unit}) | (
            {"admin"} if certificate in org.admins else set()
        )

    def _find_problem(self, chain: Chain) -> str:
        org = self._org
        if not self._key.ecdsa and not (self._key.eddsa and org.allows_ed25519):
            return "has a kind of key that the channel does not allow"
        if chain[0].is_ca:
            return "is a CA"
        if len(chain) < 2:
            return "has no single chain to a root"
        if chain[1] in org.parents_of_cas:
            return "was issued by a CA that has intermediate CAs below it"
        if any(revocations.authority_id is None for revocations in org.revocations):
            return "is void, as is its whole organisation, whose revocation list names no authority"
        if any(revocations.revokes(*chain[:2]) for revocations in org.revocations):
            return "is revoked"
        if org.required_units and org.required_units.isdisjoint(self._units):
            return "is in none of the organisation's units"
        certifiers = org.role_certifiers
        roles = [unit for unit in self._units if unit.unit in certifiers]
        if certifiers and len(roles) != 1:
            return f"has {len(roles)} roles, and needs exactly one"
        if roles and certifiers[roles[0].unit] not in (b"", roles[0].certifiers):
            return f"has the role {roles[0].unit} from a CA that may not give it"
        return ""

    def verifies(self, message: bytes, signature: bytes) -> bool:
        return self._key.verifies(message, signature)

    def satisfies(self, principal: Principal) -> bool:
        if isinstance(principal, Role):
            return principal.msp_id == self._org.msp_id and principal.role in self._roles
        if isinstance(principal, Unit):
            return not self.problem and principal in self._units
        if isinstance(principal, Individual):
            other = self._lookup(principal.identity)
            return not self.problem and not isinstance(other, Stranger) and other.fingerprint == self.fingerprint
        if not self._org.knows_all_principals:
            return False
        if isinstance(principal, Combined):
            return all(map(self.satisfies, principal.principals))
        return isinstance(principal, Anyone)


# Whether Fabric could set up an MSP (its msp/mspimplsetup.go)


class BadSetup(Exception):
    """Its text says what is wrong with the MSP."""


def check_msp(wrapper: Any, capabilities: Collection[str]) -> None:
    """Given an MSPConfig and the channel's capabilities. Raises BadSetup."""
    with blaming("its definition"):
        if wrapper.type == X509_MSP:
            check_x509(unmarshal(msp_config_pb2.FabricMSPConfig, wrapper.config), capabilities)
        elif wrapper.type == IDEMIX_MSP:
            check_idemix(unmarshal(msp_config_pb2.IdemixMSPConfig, wrapper.config), capabilities)
        else:
            raise BadSetup(f"it has the unknown type {wrapper.type}")


@contextmanager
def blaming(part: str) -> Iterator[None]:
    try:
        yield
    except (DecodeError, ValueError) as error:
        raise BadSetup(f"{part} is unusable: {error!s:.200}") from None


def check_x509(config: Any, capabilities: Collection[str]) -> None:
    if not config.root_certs:
        raise BadSetup("it has no root certificate")
    with blaming("a revocation list"):
        revocations = list(map(RevocationList, config.revocation_list))
    marked_authorities("CA", config.root_certs, config.intermediate_certs)
    org = Organization(config, capabilities)
    check_authorities("CA", org.authorities, revocations)
    tls = marked_authorities("TLS CA", config.tls_root_certs, config.tls_intermediate_certs)
    check_authorities("TLS CA", tls, revocations)
    for unit in config.organizational_unit_identifiers:
        check_certifier(org, unit)
    check_roles(org, config, roles_under(capabilities))
    check_admins(org, config.admins, has_admin_role="admin" in roles_under(capabilities))
    if config.HasField("signing_identity"):
        check_signer(org, config.signing_identity)


def marked_authorities(kind: str, roots: Sequence[bytes], intermediates: Sequence[bytes]) -> Authorities:
    with blaming(f"the certificate of a {kind}"):
        listed = Authorities(map(Certificate.from_pem, roots), map(Certificate.from_pem, intermediates))
    for authority in (*listed.roots, *listed.intermediates):
        if not authority.is_ca or authority.key_id is None:
            named = f"the {kind} {authority.common_name!r:.100}"
            raise BadSetup(f"{named} is not marked as a CA, or has no subject key identifier")
    return listed


def check_authorities(kind: str, authorities: Authorities, revocations: list[RevocationList]) -> None:
    for authority in (*authorities.roots, *authorities.intermediates):
        named = f"the {kind} {authority.common_name!r:.100}"
        with blaming(named):
            chain = authorities.only_chain(authority)
        for listed in revocations if len(chain) > 1 else ():
            if listed.authority_id is None:
                raise BadSetup(f"{named} cannot be looked up in a revocation list that names no authority")
            if listed.revokes(*chain[:2]):
                raise BadSetup(f"{named} is revoked, and still listed")


def check_certifier(org: Organization, unit: Any) -> None:
    """A unit is tied to a root, or to a listed intermediate CA with none below it."""
    named = f"the certificate of the unit {unit.organizational_unit_identifier!r:.100}"
    with blaming(named):
        chain = org.chain_of(unit.certificate)
    if chain[0] not in org.authorities.roots and chain[0] not in org.authorities.intermediates:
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


def check_signer(org: Organization, signer: Any) -> None:
    """A channel has no use for one, but Fabric loads it. It also holds it to the clock, which an audit cannot."""
    with blaming("its signing identity"):
        org.authorities.adopt(signer.public_signer)
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        key = load_der_private_key(content_of(signer.private_signer.key_material), password=None)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return
    raise BadSetup("it has a signing identity without a key for ECDSA")


def check_idemix(config: Any, capabilities: Collection[str]) -> None:
    """All but the proof in the issuer's key, which needs a pairing curve."""
    if "V3_0" in capabilities or not roles_under(capabilities):
        raise BadSetup("it uses Idemix, which needs a channel capability from V1_1 to V2_0")
    with blaming("its issuer's key"):
        attributes: list[object] = [value for number, value in fields_in(memoryview(config.ipk)) if number == 1]
    if attributes[:4] != _IDEMIX_ATTRIBUTES:
        raise BadSetup("its issuer's key lacks the attributes OU, Role, EnrollmentID and RevocationHandle")
    with blaming("its revocation key"):
        if not isinstance(
            read_public_key(Reader(content_of(config.revocation_pk)).inside()), ec.EllipticCurvePublicKey
        ):
            raise ValueError("it is no ECDSA key")
