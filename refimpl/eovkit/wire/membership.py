"""An organisation's membership service (MSP): who belongs to it, and in which role."""

import hashlib
from collections.abc import Callable, Collection, Hashable
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from eovkit.ledger.channel import Identity, Stranger
from eovkit.ledger.policy import Anyone, Combined, Individual, Principal, Role, Unit
from eovkit.wire.certificates import UNREADABLE, Certificate, RevocationList, low_s_signature
from eovkit.wire.chains import Chain, UncheckedConstraint, normal_form, only_chain
from eovkit.wire.ecdsa import Check

X509_MSP, IDEMIX_MSP = 0, 1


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
