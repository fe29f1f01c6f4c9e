"""An organisation's membership service (MSP): who belongs to it, in which role, and how it must be set up."""

import hashlib
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key
from fabric_protos.msp import msp_config_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.channel import Identity, Stranger
from eovkit.ledger.policy import Anyone, Combined, Individual, Principal, Role, Unit
from eovkit.wire.identity.certificates import (
    UNREADABLE,
    Certificate,
    Chain,
    RevocationList,
    UncheckedConstraint,
    low_s_signature,
    may_issue,
    normal_form,
    only_chain,
)
from eovkit.wire.identity.ecdsa import Check
from eovkit.wire.protobuf import fields_in, unmarshal

X509_MSP, IDEMIX_MSP = 0, 1


_IDENTIFIER_HASHES = ("", "SHA256", "SHA384", "SHA3_256", "SHA3_384")
_IDEMIX_ATTRIBUTES = [b"OU", b"Role", b"EnrollmentID", b"RevocationHandle"]


def roles_under(capabilities: Collection[str]) -> tuple[str, ...]:
    """The roles that a certificate's unit can give, by the channel's capabilities."""
    if not {"V1_4_3", "V2_0", "V3_0"}.isdisjoint(capabilities):
        return ("client", "peer", "admin", "orderer")
    return () if {"V1_1", "V1_3", "V1_4_2"}.isdisjoint(capabilities) else ("client", "peer")


class Organization:
    def __init__(self, config: Any, capabilities: Collection[str]) -> None:
        """From a FabricMSPConfig and the channel's capabilities. Raises one of UNREADABLE."""
        self.msp_id: str = config.name
        self.roots = list(map(Certificate, config.root_certs))
        self.intermediates = list(map(Certificate, config.intermediate_certs))
        self.revocations = list(map(RevocationList, config.revocation_list))
        sha3 = config.crypto_config.signature_hash_family == "SHA3"
        self.algorithm = ec.ECDSA(hashes.SHA3_256() if sha3 else hashes.SHA256())
        self.digest = hashlib.sha3_256 if sha3 else hashlib.sha256
        self.identifier_hash = config.crypto_config.identity_identifier_hash_function.lower() or "sha256"
        self.allows_ed25519 = "V3_0" in capabilities
        self.admins = {normal_form(self.chain_of(pem)) for pem in config.admins}
        self.parents_of_cas = {parent for pem in config.intermediate_certs for parent in self.chain_of(pem)[1:]}
        self.required_units = {self.unit_of(unit) for unit in config.organizational_unit_identifiers}

        nodes = config.fabric_node_ous
        self.role_units = {
            role: self.unit_of(getattr(nodes, f"{role}_ou_identifier"))
            for role in roles_under(capabilities)
            if nodes.enable and nodes.HasField(f"{role}_ou_identifier")
        }

    def chain_of(self, pem: bytes) -> Chain:
        return only_chain(Certificate(pem), self.roots, self.intermediates)

    def certifiers(self, authorities: Chain) -> bytes:
        forms = b"".join(normal_form(authorities[index:]) for index in range(len(authorities)))
        return hashlib.new(self.identifier_hash, forms).digest()

    def unit_of(self, message: Any) -> Unit:
        """A unit without certifiers may come from any of the organisation's CAs."""
        certifiers = self.certifiers(self.chain_of(message.certificate)) if message.certificate else b""
        return Unit(self.msp_id, message.organizational_unit_identifier, certifiers)

    def identify(self, pem: bytes, lookup: Callable[[bytes], Identity | Stranger]) -> Identity | Stranger:
        try:
            certificate = Certificate(pem)
            try:
                chain = only_chain(certificate, self.roots, self.intermediates)
            except ValueError:
                # Fabric needs the chain to turn an ECDSA signature to low S. Otherwise it asks only later.
                if certificate.seal.scheme == "ecdsa":
                    raise
                chain = (certificate,)
            return Member(self, chain, lookup)
        except UncheckedConstraint as error:
            return Stranger(f"has a certificate of {self.msp_id} under {error}", unsupported=True)
        except UNREADABLE as error:
            reason, _, _ = str(error).partition("\n")
            return Stranger(f"has no usable certificate of {self.msp_id}: {reason}")


class Verified(bytes):
    """A signature that was found good. That counts only for the same member, and so under the same config."""

    signer: "Member"

    @staticmethod
    def by(signer: "Member", signature: bytes) -> "Verified":
        verified = Verified(signature)
        verified.signer = signer
        return verified


class Member:
    """A certificate that chains to an organisation's root. It is valid unless it has a `problem`."""

    def __init__(self, org: Organization, chain: Chain, lookup: Callable[[bytes], Identity | Stranger]) -> None:
        certificate, form = chain[0], normal_form(chain)
        self._org, self._lookup = org, lookup
        key = certificate.public_key
        self._ecdsa = key if isinstance(key, ec.EllipticCurvePublicKey) else None
        self._eddsa = key if isinstance(key, ed25519.Ed25519PublicKey) else None
        self._half_order = self._ecdsa.curve.group_order // 2 if self._ecdsa else 0
        self._encoded_key = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo) if key else b""
        certifiers = org.certifiers(chain[1:])
        self._units = [Unit(org.msp_id, unit, certifiers) for unit in certificate.units]
        self.name = f"{org.msp_id}:{certificate.common_name or f'{certificate.serial:x}'}"
        self.fingerprint: Hashable = (org.msp_id, form)
        self.problem = self._find_problem(chain)

        names = {unit.unit for unit in self._units}
        by_unit = {role for role, unit in org.role_units.items() if unit.unit in names}
        # A listed admin is one by its bytes, with no further check.
        self._roles = (set() if self.problem else {"member", *by_unit}) | (
            {"admin"} if form in org.admins else set()
        )

    def _find_problem(self, chain: Chain) -> str:
        org = self._org
        if not self._ecdsa and not (self._eddsa and org.allows_ed25519):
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
        certifiers = {unit.unit: unit.certifiers for unit in org.role_units.values()}
        roles = [unit for unit in self._units if unit.unit in certifiers]
        if certifiers and len(roles) != 1:
            return f"has {len(roles)} roles, and needs exactly one"
        if roles and certifiers[roles[0].unit] not in (b"", roles[0].certifiers):
            return f"has the role {roles[0].unit} from a CA that may not give it"
        return ""

    def verifies(self, message: bytes, signature: bytes) -> bool:
        if isinstance(signature, Verified) and signature.signer is self:
            return True
        try:
            if self._ecdsa:
                self._ecdsa.verify(low_s_signature(signature, self._half_order), message, self._org.algorithm)
            elif self._eddsa:
                self._eddsa.verify(signature, message)
            else:
                return False
        except (InvalidSignature, ValueError):
            return False
        return True

    def as_check(self, message: bytes, signature: bytes) -> Check | None:
        """The arithmetic of `verifies`, for another process. None, if there is no such arithmetic to do."""
        if not self._ecdsa:
            return None
        try:
            plain = low_s_signature(signature, self._half_order)
        except ValueError:
            return None
        return self._encoded_key, plain, self._org.digest(message).digest()

    def satisfies(self, principal: Principal) -> bool:
        if isinstance(principal, Role):
            return principal.msp_id == self._org.msp_id and principal.role in self._roles
        if isinstance(principal, Unit):
            return not self.problem and principal in self._units
        if isinstance(principal, Individual):
            other = self._lookup(principal.identity)
            return not self.problem and not isinstance(other, Stranger) and other.fingerprint == self.fingerprint
        if isinstance(principal, Combined):
            return all(map(self.satisfies, principal.principals))
        return isinstance(principal, Anyone)


# Whether Fabric could set up an MSP (its msp/mspimplsetup.go)


class BadSetup(Exception):
    """Its text says what is wrong with the MSP."""


def check_msp(wrapper: Any, capabilities: Collection[str]) -> None:
    """Given an MSPConfig and the channel's capabilities. Raises BadSetup."""
    with blaming("its definition"), suppress(UncheckedConstraint):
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
