"""Certificates, read as Go's x509.ParseCertificate reads them. What it refuses raises ValueError.

Go takes some encodings that stricter parsers refuse, and checks extensions that decide nothing for Fabric.
Either can change a transaction's code, so no other parser will do. Threads share these objects, so nothing in
them is parsed lazily.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature

from eovkit.wire.der import (
    BIT_STRING,
    CONSTRUCTED,
    IMPLICIT,
    INTEGER,
    OBJECT_ID,
    OCTET_STRING,
    SEQUENCE,
    SET,
    FieldReader,
    Reader,
    der,
    object_id,
)
from eovkit.wire.identity.algorithms import Seal, ecdsa_numbers, read_algorithm, read_public_key
from eovkit.wire.identity.names import URI, AlternativeNames, NameConstraints
from eovkit.wire.identity.pem import content_of

_COMMON_NAME, _UNIT = object_id("2.5.4.3"), object_id("2.5.4.11")
_KEY_ID, _KEY_USAGE, _ALTERNATIVE_NAMES, _BASIC_CONSTRAINTS, _NAME_CONSTRAINTS, _LIST_LOCATIONS = (
    object_id(f"2.5.29.{number}") for number in (14, 15, 17, 19, 30, 31)
)
_POLICIES, _POLICY_MAPPINGS, AUTHORITY_KEY_ID, _POLICY_CONSTRAINTS, _EXTENDED_USAGE, _INHIBIT_ANY_POLICY = (
    object_id(f"2.5.29.{number}") for number in (32, 33, 35, 36, 37, 54)
)
_AUTHORITY_ACCESS = object_id("1.3.6.1.5.5.7.1.1")
_NEVER_CRITICAL = (_KEY_ID, AUTHORITY_KEY_ID, _AUTHORITY_ACCESS)
_SIGNS_CERTIFICATES = 1 << 3
"""Among the nine key usages, of which the first is the highest bit."""

_POLICY_ID = re.compile(rb"(?:(?:[\x81-\xff][\x80-\xff]*)?[\x00-\x7f])+")
"""Unlike other object identifiers, its numbers may be of any size."""


class Extension(NamedTuple):
    identifier: bytes
    critical: bool
    value: bytes


def read_extensions(listed: Reader) -> list[Extension]:
    return [Extension(one.object_id(), one.flag(), one.content(OCTET_STRING)) for one in listed.each()]


def attributes_in(name: Reader) -> Iterator[tuple[bytes, Reader]]:
    """Each attribute's type, and a reader at its value."""
    for group in name.inside().each(SET):
        for attribute in group.each():
            yield attribute.object_id(), attribute


def texts_in(name: bytes) -> list[tuple[bytes, str]]:
    return [(kind, value.string()) for kind, value in attributes_in(Reader(name))]


class Certificate:
    # What holds where an extension is absent. A negative count sets no limit.
    is_ca = False
    path_limit = -1
    key_usages = 0
    extended_usages: frozenset[bytes] = frozenset()
    key_id: bytes | None = None
    authority_id = b""
    alternative_names: AlternativeNames | None = None
    name_constraints: NameConstraints | None = None
    policies: frozenset[bytes] = frozenset()
    policy_mappings: tuple[tuple[bytes, bytes], ...] = ()
    require_explicit_policy = inhibit_policy_mapping = inhibit_any_policy = -1
    has_unknown_critical = False

    @staticmethod
    def from_pem(pem: bytes) -> "Certificate":
        return Certificate(content_of(pem))

    def __init__(self, encoded: bytes) -> None:
        self.encoded, outer = encoded, Reader(encoded)
        parts = outer.inside()
        outer.end()
        signed_part, algorithm = parts.whole(), parts.content(SEQUENCE)
        self.seal = Seal.of(signed_part, read_algorithm(Reader(algorithm)), parts.aligned_bits())

        body = Reader(signed_part).inside()
        version = read_version(body)
        self.serial = body.integer()
        if self.serial < 0:
            raise ValueError("its serial number is negative")
        if body.content(SEQUENCE) != algorithm:
            raise ValueError("it names two different signature algorithms")
        self.issuer, validity, self.subject, self.key_info = (
            body.whole(),
            body.inside(),
            body.whole(),
            body.whole(),
        )
        self.not_before, self.not_after = validity.time(), validity.time()
        self.public_key = read_public_key(Reader(self.key_info).inside())

        texts_in(self.issuer)
        texts = texts_in(self.subject)
        self.units = [text for kind, text in texts if kind == _UNIT]
        self.common_name = dict(texts).get(_COMMON_NAME, "")

        for unique_id in (IMPLICIT + 1, IMPLICIT + 2) if version > 1 else ():
            body.optional(unique_id)
        has_extensions = version == 3 and body.has(CONSTRUCTED + 3)
        extensions = read_extensions(body.inside(CONSTRUCTED + 3).inside()) if has_extensions else []
        values = {extension.identifier: extension.value for extension in extensions}
        if len(values) < len(extensions):
            raise ValueError("it repeats an extension")
        self.identity = (self.subject, self.key_info, values.get(_ALTERNATIVE_NAMES))
        """No two certificates of a chain may share it."""
        for identifier, critical, value in extensions:
            if critical and identifier in _NEVER_CRITICAL:
                raise ValueError("it marks a key identifier or its authority's location as critical")
            if not self._read_extension(identifier, Reader(value)) and critical:
                self.has_unknown_critical = True

    def _read_extension(self, identifier: bytes, value: Reader) -> bool:
        """Whether Go understands it."""
        if identifier == _KEY_USAGE:
            self.key_usages = int.from_bytes(value.bits()[0][:2].ljust(2, b"\0")) >> 7
        elif identifier == _BASIC_CONSTRAINTS:
            self.is_ca, self.path_limit = read_basic_constraints(value.inside())
        elif identifier == _KEY_ID:
            self.key_id = value.content(OCTET_STRING)
        elif identifier == AUTHORITY_KEY_ID:
            self.authority_id = value.inside().optional(IMPLICIT)
        elif identifier == _EXTENDED_USAGE:
            self.extended_usages = frozenset(read_usages(value.inside()))
        elif identifier == _ALTERNATIVE_NAMES:
            self.alternative_names = AlternativeNames(value.data)
            return self.alternative_names.has_known_kind()
        elif identifier == _NAME_CONSTRAINTS:
            self.name_constraints = NameConstraints(value.data)
            return not self.name_constraints.has_unknown_kind()
        elif identifier == _POLICIES:
            self.policies = read_policies(value.inside())
        elif identifier == _POLICY_MAPPINGS:
            pairs = value.inside().each()
            self.policy_mappings = tuple((pair.content(OBJECT_ID), pair.content(OBJECT_ID)) for pair in pairs)
        elif identifier == _POLICY_CONSTRAINTS:
            counts = value.inside()
            self.require_explicit_policy, self.inhibit_policy_mapping = (
                counts.int64(tag) if counts.has(tag) else -1 for tag in (IMPLICIT, IMPLICIT + 1)
            )
        elif identifier == _INHIBIT_ANY_POLICY:
            self.inhibit_any_policy = value.int64()
        elif identifier == _LIST_LOCATIONS:
            check_list_locations(value.inside())
        elif identifier == _AUTHORITY_ACCESS:
            for access in value.inside().each():
                access.object_id()
                access.optional(URI)
        else:
            return False
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Certificate) and self.encoded == other.encoded

    def __hash__(self) -> int:
        return hash(self.encoded)

    def has_issued(self, other: "Certificate") -> bool:
        """Whether it may sign certificates, and has signed that one. SHA-1 counts only on a revocation list."""
        may_sign = self.is_ca and (not self.key_usages or bool(self.key_usages & _SIGNS_CERTIFICATES))
        return may_sign and not isinstance(other.seal.digest, hashes.SHA1) and other.seal.is_by(self.public_key)

    def with_low_s(self, issuer: "Certificate") -> "Certificate":
        """Anyone can flip the S of the issuer's ECDSA signature, so Fabric knows a certificate by the low one."""
        assert isinstance(issuer.public_key, ec.EllipticCurvePublicKey)
        order, (r, s) = issuer.public_key.curve.group_order, ecdsa_numbers(self.seal.signature)
        if s <= order // 2:
            return self
        parts = FieldReader(self.encoded).inside()
        check_fields(parts.inside())
        identifier, parameters = read_algorithm(parts.inside())
        algorithm = der(SEQUENCE, der(OBJECT_ID, identifier) + parameters)
        signature = der(BIT_STRING, b"\0" + encode_dss_signature(r, order - s))
        return Certificate(der(SEQUENCE, self.seal.message + algorithm + signature))


def read_version(body: Reader) -> int:
    if not body.has(CONSTRUCTED):
        return 1
    tagged = body.inside(CONSTRUCTED)
    if (version := tagged.integer() + 1) not in (1, 2, 3) or tagged:
        raise ValueError("its version is not 1, 2 or 3")
    return version


def read_basic_constraints(parts: Reader) -> tuple[bool, int]:
    is_ca = parts.flag()
    if not parts.has(INTEGER):
        return is_ca, -1
    if (limit := parts.int64()) < 0:
        raise ValueError("its limit on the length of a chain is negative")
    return is_ca, limit


def read_usages(listed: Reader) -> Iterator[bytes]:
    while listed:
        yield listed.object_id()


def read_policies(listed: Reader) -> frozenset[bytes]:
    policies = [policy.content(OBJECT_ID) for policy in listed.each()]
    if len(set(policies)) < len(policies) or not all(map(_POLICY_ID.fullmatch, policies)):
        raise ValueError("one of its policies is repeated or malformed")
    return frozenset(policies)


def check_list_locations(points: Reader) -> None:
    for point in points.each():
        if point.has(CONSTRUCTED):
            names = point.inside(CONSTRUCTED).inside(CONSTRUCTED)
            while names.has(URI):
                names.any()


def check_fields(body: FieldReader) -> None:
    """To write a certificate again, Fabric reads it with Go's other reader, which looks further after the key."""
    body.optional(CONSTRUCTED)
    for _ in ("serial", "algorithm", "issuer", "validity", "subject", "key"):
        body.any()
    for unique_id in (IMPLICIT + 1, IMPLICIT + 2):
        if body.has(unique_id):
            body.bits(unique_id)
    if body.unwrap(3, SEQUENCE):
        read_extensions(body.inside())
