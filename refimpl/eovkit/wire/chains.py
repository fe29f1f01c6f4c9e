"""The chain from a certificate to a root, as Fabric's MSP and Go's x509 package build it."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature

from eovkit.wire.certificates import Certificate
from eovkit.wire.encoding import BIT_STRING, SEQUENCE, der

Chain = tuple[Certificate, ...]
"""A certificate, its issuer, and so on up to a root."""

# Fabric asks for no usage, which Go takes to mean a server's.
_USAGES = {"server_auth", "any_extended_key_usage"}
_HOST_NAME = re.compile(r"(\*|[\w:][\w:-]*)(\.[\w:][\w:-]*)*\.?", re.ASCII)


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
