"""Certificates and revocation lists, read as Go reads them, and the chain from a certificate to a root.

`cryptography` refuses some encodings that Go, and so Fabric, accepts. So `asn1crypto` takes them
apart, and `cryptography` only checks signatures. Threads share these objects, and `asn1crypto` parses
lazily and without locks, so they keep plain values and none of its objects.
"""

import re
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

from asn1crypto import crl, x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from cryptography.hazmat.primitives.serialization import load_der_public_key

from eovkit.wire.encoding import BIT_STRING, INTEGER, SEQUENCE, der, read_der

UNREADABLE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    UnsupportedAlgorithm,
)
"""What the two libraries raise for bytes that they cannot take apart."""

Plain = TypeVar("Plain")

_PEM = re.compile(
    rb"^-----BEGIN ([^\n]*?)-----[ \t\r]*\n(?:[^\n:]*:[^\n]*\n)*([A-Za-z0-9+/=\s]*)^-----END \1-----", re.MULTILINE
)
_HASHES = {"sha256": hashes.SHA256(), "sha384": hashes.SHA384(), "sha512": hashes.SHA512()}
_REVOCATION_HASHES = {**_HASHES, "sha1": hashes.SHA1()}
_MAY_BE_CRITICAL = {
    *("basic_constraints", "key_usage", "extended_key_usage", "subject_alt_name", "name_constraints"),
    *("certificate_policies", "policy_mappings", "policy_constraints", "inhibit_any_policy"),
    "crl_distribution_points",
}


# Fabric asks for no usage, which Go takes to mean a server's.
_USAGES = {"server_auth", "any_extended_key_usage"}
_HOST_NAME = re.compile(r"(\*|[\w:][\w:-]*)(\.[\w:][\w:-]*)*\.?", re.ASCII)


def first_pem_block(text: bytes) -> bytes | None:
    """Whatever its label says."""
    match = _PEM.search(text)
    return b64decode(match[2]) if match else None


class Seal(NamedTuple):
    """The signed part of a certificate or revocation list, and its issuer's signature."""

    message: bytes
    algorithm: bytes
    signature: bytes
    scheme: str
    hash_name: str


def seal_of(signed: Any) -> Seal:
    algorithm = signed[1]
    try:
        scheme, hash_name = algorithm.signature_algo, algorithm.hash_algo
    except ValueError:
        scheme = hash_name = "unknown"
    return Seal(signed[0].dump(), algorithm.dump(), signed[2].native, scheme, hash_name)


class Name(NamedTuple):
    """An alternative name, or the base of a name constraint. Only a DNS name's value is kept."""

    kind: str
    host: str


def name_of(general_name: Any) -> Name:
    kind = general_name.name
    return Name(kind, general_name.chosen.contents.decode("latin-1") if kind == "dns_name" else "")


class Certificate:
    def __init__(self, pem: bytes) -> None:
        if (encoded := first_pem_block(pem)) is None:
            raise ValueError("it is not in PEM form")
        parsed = x509.Certificate.load(encoded, strict=True)
        body = parsed["tbs_certificate"]
        self.encoded, self.seal = encoded, seal_of(parsed)
        if body["signature"].dump() != self.seal.algorithm:
            raise ValueError("it names two different signature algorithms")
        self.serial: int = body["serial_number"].native
        self.subject: bytes = body["subject"].dump()
        self.issuer: bytes = body["issuer"].dump()
        self.not_before, self.not_after = (body["validity"][end].native for end in ("not_before", "not_after"))
        self.public_key = load_der_public_key(body["subject_public_key_info"].dump())

        names = [(part["type"].native, part["value"]) for group in body["subject"].chosen for part in group]
        self.units = [str(value.native) for kind, value in names if kind == "organizational_unit_name"]
        self.common_name = next((str(value.native) for kind, value in names[::-1] if kind == "common_name"), "")
        self._read_extensions(list(body["extensions"] or ()))

    def _read_extensions(self, listed: list[Any]) -> None:
        by_name = {one["extn_id"].native: one for one in listed}
        if self.serial < 0 or len(by_name) < len(listed):
            raise ValueError("its serial number is negative, or it repeats an extension")
        self.has_unknown_critical = any(
            by_name[name]["critical"].native for name in by_name.keys() - _MAY_BE_CRITICAL
        )

        def extension(name: str, plain: Callable[[Any], Plain]) -> Plain | None:
            return plain(by_name[name]["extn_value"].parsed) if name in by_name else None

        def bases(side: str) -> list[Name] | None:
            return extension("name_constraints", lambda both: [name_of(tree["base"]) for tree in both[side] or ()])

        self.is_ca = bool(extension("basic_constraints", lambda value: value["ca"].native))
        self.path_limit = extension("basic_constraints", lambda value: value["path_len_constraint"].native)
        self.key_usages = extension("key_usage", lambda value: frozenset(value.native))
        self.extended_usages = extension("extended_key_usage", lambda value: frozenset(value.native))
        self.key_id = extension("key_identifier", lambda value: bytes(value.native))
        self.alternative_names = extension("subject_alt_name", lambda value: list(map(name_of, value)))
        self.permitted, self.excluded = bases("permitted_subtrees"), bases("excluded_subtrees")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Certificate) and self.encoded == other.encoded

    def __hash__(self) -> int:
        return hash(self.encoded)

    def has_signed(self, seal: Seal, allowed: Mapping[str, hashes.HashAlgorithm] = _HASHES) -> bool:
        """Whether this certificate's key made the seal. SHA-1 counts only on a revocation list."""
        key, digest = self.public_key, allowed.get(seal.hash_name)
        try:
            if seal.scheme == "ed25519" and isinstance(key, ed25519.Ed25519PublicKey):
                key.verify(seal.signature, seal.message)
            elif digest and seal.scheme == "ecdsa" and isinstance(key, ec.EllipticCurvePublicKey):
                key.verify(seal.signature, seal.message, ec.ECDSA(digest))
            elif digest and seal.scheme.startswith("rsassa") and isinstance(key, rsa.RSAPublicKey):
                pss = padding.PSS(padding.MGF1(digest), digest.digest_size)
                fill = pss if seal.scheme == "rsassa_pss" else padding.PKCS1v15()
                key.verify(seal.signature, seal.message, fill, digest)
            else:
                return False
        except InvalidSignature:
            return False
        return True


class RevocationList:
    def __init__(self, data: bytes) -> None:
        parsed = crl.CertificateList.load(first_pem_block(data) or data)
        self.seal = seal_of(parsed)
        names_authority = parsed.authority_key_identifier_value is not None
        self.authority_id: bytes | None = (parsed.authority_key_identifier or b"") if names_authority else None
        body = parsed["tbs_cert_list"]
        entries = body["revoked_certificates"] or ()
        self.serials = {entry["user_certificate"].native for entry in entries}
        # Go refuses a list whose dates do not parse, though they decide nothing.
        dates = (body["this_update"], body["next_update"], *(entry["revocation_date"] for entry in entries))
        self.dates = [date.native for date in dates]

    def revokes(self, certificate: Certificate, issuer: Certificate) -> bool:
        """Only a list that the certificate's own issuer signed counts."""
        return (
            certificate.serial in self.serials
            and issuer.key_id == self.authority_id
            and issuer.has_signed(self.seal, _REVOCATION_HASHES)
        )


def low_s_signature(signature: bytes, half_order: int) -> bytes:
    """The signature in plain DER. Raises ValueError if Fabric would refuse its form."""
    try:
        r, s = decode_dss_signature(signature)
    except ValueError:
        # Go reads the two integers and ignores whatever follows them.
        first, rest = read_der(INTEGER, read_der(SEQUENCE, signature)[0])
        signature = der(SEQUENCE, der(INTEGER, first) + der(INTEGER, read_der(INTEGER, rest)[0]))
        r, s = decode_dss_signature(signature)
    if r <= 0 or not 0 < s <= half_order:
        raise ValueError("S is high")
    return signature


# Chains, as Fabric's MSP and Go's x509 package build them


Chain = tuple[Certificate, ...]
"""A certificate, its issuer, and so on up to a root."""


class UncheckedConstraint(Exception):
    """A CA limits a kind of name other than DNS names, and the certificate has such a name."""


def only_chain(
    certificate: Certificate, roots: Sequence[Certificate], intermediates: Sequence[Certificate]
) -> Chain:
    """The one chain that held when the certificate began. So expiry never changes a verdict."""
    moment = certificate.not_before + timedelta(seconds=1)

    def extend(chain: Chain) -> Iterator[Chain]:
        last = chain[-1]
        wrong_use = last.extended_usages is not None and _USAGES.isdisjoint(last.extended_usages)
        if not last.not_before <= moment <= last.not_after or wrong_use or last.has_unknown_critical:
            return
        if last in roots:
            yield chain
            return
        for issuer in dict.fromkeys([*roots, *intermediates]):
            is_parent = issuer.subject == last.issuer and issuer not in chain and issuer.has_signed(last.seal)
            if is_parent and may_issue(issuer, len(chain) - 1) and permits_names(issuer, certificate):
                yield from extend((*chain, issuer))

    chains = list(extend((certificate,)))
    if len(chains) != 1:
        raise ValueError(f"{len(chains) or 'no'} chains lead from the certificate to a root")
    return chains[0]


def may_issue(issuer: Certificate, authorities_below: int) -> bool:
    if not issuer.is_ca or (issuer.key_usages is not None and "key_cert_sign" not in issuer.key_usages):
        return False
    return issuer.path_limit is None or authorities_below <= issuer.path_limit


def permits_names(authority: Certificate, certificate: Certificate) -> bool:
    if authority.permitted is None:
        return True
    if certificate.alternative_names is None:
        # Fabric refuses a host name that would slip past the constraints as a common name.
        return not _HOST_NAME.fullmatch(certificate.common_name)

    for kind, host in certificate.alternative_names:
        permitted, excluded = (
            [base.host for base in bases or () if base.kind == kind]
            for bases in (authority.permitted, authority.excluded)
        )
        if kind != "dns_name" and (permitted or excluded):
            raise UncheckedConstraint(f"a constraint on its {kind}, which eovkit does not check")
        if any(is_under(host, domain) for domain in excluded):
            return False
        if permitted and not any(is_under(host, domain) for domain in permitted):
            return False
    return True


def is_under(host: str, domain: str) -> bool:
    """A domain that starts with a dot covers only the names below it."""
    host, domain = host.lower(), domain.lower()
    return not domain or host == domain or host.endswith(domain if domain.startswith(".") else f".{domain}")


def normal_form(chain: Chain) -> bytes:
    """The first certificate's DER, with its issuer's signature turned to low S.

    Anyone can flip S, so without this one certificate could endorse twice.
    """
    seal, key = chain[0].seal, chain[:2][-1].public_key
    if seal.scheme != "ecdsa" or not isinstance(key, ec.EllipticCurvePublicKey):
        return chain[0].encoded
    r, s = decode_dss_signature(seal.signature)
    low = encode_dss_signature(r, min(s, key.curve.group_order - s))
    return der(SEQUENCE, seal.message + seal.algorithm + der(BIT_STRING, b"\0" + low))
