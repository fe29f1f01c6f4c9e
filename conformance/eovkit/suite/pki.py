"""Throwaway certificate authorities and organisations, for local networks and forged ledgers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import NameOID
from fabric_protos.msp import msp_config_pb2

from eovkit.wire.identity.signing import SigningIdentity

ROLES = ("client", "peer", "admin", "orderer")
_START = datetime(2020, 1, 1, tzinfo=UTC)
_LIFETIME_DAYS = 100 * 365


class Authority:
    def __init__(self, name: str, parent: "Authority | None" = None, random: Random | None = None) -> None:
        """With a seeded `random`, all that it makes is the same on every run, and none of it is secret."""
        self.random: Random | None = random or (parent.random if parent else None)
        self.key = self.new_key()
        self.name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        key_id = x509.SubjectKeyIdentifier.from_public_key(self.key.public_key())
        marks = [x509.BasicConstraints(ca=True, path_length=None), key_id]
        self.certificate = (parent or self).certify(self.name, self.key, marks, _LIFETIME_DAYS)
        self.pem = self.certificate.public_bytes(Encoding.PEM)

    def new_key(self) -> ec.EllipticCurvePrivateKey:
        curve = ec.SECP256R1()
        if self.random:
            return ec.derive_private_key(self.random.randrange(1, curve.group_order), curve)
        return ec.generate_private_key(curve)

    def certify(
        self,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        extensions: Sequence[x509.ExtensionType],
        days: int,
    ) -> x509.Certificate:
        serial = self.random.randrange(1, 2**159) if self.random else x509.random_serial_number()
        builder = x509.CertificateBuilder(
            self.name, subject, key.public_key(), serial, _START, _START + timedelta(days)
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(self.key, hashes.SHA256(), ecdsa_deterministic=bool(self.random))

    def enrol(
        self,
        msp_id: str,
        *units: str,
        extensions: Sequence[x509.ExtensionType] = (),
        days: int = _LIFETIME_DAYS,
        name: str = "",
    ) -> SigningIdentity:
        key = self.new_key()
        attributes = [x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, unit) for unit in units]
        subject = x509.Name(
            [*attributes, x509.NameAttribute(NameOID.COMMON_NAME, name or "-".join(units) or "member")]
        )
        return SigningIdentity(msp_id, self.certify(subject, key, extensions, days), key, self.random)

    def revoke(self, identity: "SigningIdentity | Authority") -> bytes:
        """A revocation list that names the identity's certificate."""
        entry = x509.RevokedCertificateBuilder(identity.certificate.serial_number, _START).build()
        builder = x509.CertificateRevocationListBuilder(self.name, _START, _START + timedelta(_LIFETIME_DAYS))
        key_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        revocations = builder.add_revoked_certificate(entry).add_extension(key_id, critical=False)
        signed = revocations.sign(self.key, hashes.SHA256(), ecdsa_deterministic=bool(self.random))
        return signed.public_bytes(Encoding.PEM)


@dataclass
class Org:
    msp_id: str
    root: Authority = field(default_factory=lambda: Authority("root"))
    intermediates: list[Authority] = field(default_factory=list)
    revocations: list[bytes] = field(default_factory=list)
    admins: list[SigningIdentity] = field(default_factory=list)
    has_roles: bool = True
    tls_roots: list[bytes] = field(default_factory=list)
    settings: Any = field(default_factory=msp_config_pb2.FabricMSPConfig)
    """A FabricMSPConfig that is merged into what the other fields give."""

    def enrol(self, *units: str) -> SigningIdentity:
        """A new member, from the last intermediate CA or else the root."""
        return [self.root, *self.intermediates][-1].enrol(self.msp_id, *units)

    def administrator(self) -> SigningIdentity:
        """A listed admin, or else a new member in that role."""
        return self.admins[0] if self.admins else self.enrol("admin")

    def msp_config(self) -> Any:
        config = msp_config_pb2.FabricMSPConfig(
            name=self.msp_id,
            root_certs=[self.root.pem],
            intermediate_certs=[authority.pem for authority in self.intermediates],
            tls_root_certs=self.tls_roots,
            revocation_list=self.revocations,
            admins=[admin.certificate.public_bytes(Encoding.PEM) for admin in self.admins],
        )
        config.fabric_node_ous.enable = self.has_roles
        for role in ROLES:
            getattr(config.fabric_node_ous, f"{role}_ou_identifier").organizational_unit_identifier = role
        config.MergeFrom(self.settings)
        return msp_config_pb2.MSPConfig(config=config.SerializeToString())
