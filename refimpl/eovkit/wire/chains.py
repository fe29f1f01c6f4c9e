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
        usages = last.extension("extended_key_usage")
        wrong_use = usages is not None and _USAGES.isdisjoint(usages.native)
        if not last.not_before <= moment <= last.not_after or wrong_use or last.has_unknown_critical:
            return
        if last in roots:
            yield chain
            return
        for issuer in dict.fromkeys([*roots, *intermediates]):
            is_parent = issuer.subject == last.issuer and issuer not in chain and issuer.has_signed(last.parsed)
            if is_parent and may_issue(issuer, len(chain) - 1) and permits_names(issuer, certificate):
                yield from extend((*chain, issuer))

    chains = list(extend((certificate,)))
    if len(chains) != 1:
        raise ValueError(f"{len(chains) or 'no'} chains lead from the certificate to a root")
    return chains[0]


def may_issue(issuer: Certificate, authorities_below: int) -> bool:
    usage = issuer.extension("key_usage")
    if not issuer.is_ca or (usage is not None and "key_cert_sign" not in usage.native):
        return False
    limit = issuer.extension("basic_constraints")["path_len_constraint"].native
    return limit is None or authorities_below <= limit


def permits_names(authority: Certificate, certificate: Certificate) -> bool:
    constraints, names = authority.extension("name_constraints"), certificate.extension("subject_alt_name")
    if constraints is None:
        return True
    if names is None:
        # Fabric refuses a host name that would slip past the constraints as a common name.
        return not _HOST_NAME.fullmatch(certificate.common_name)

    for name in names:
        permitted, excluded = (
            [tree["base"].native for tree in constraints[side] or () if tree["base"].name == name.name]
            for side in ("permitted_subtrees", "excluded_subtrees")
        )
        if name.name != "dns_name" and (permitted or excluded):
            raise UncheckedConstraint(f"a constraint on its {name.name}, which eovkit does not check")
        if any(is_under(name.native, domain) for domain in excluded):
            return False
        if permitted and not any(is_under(name.native, domain) for domain in permitted):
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
    certificate, key = chain[0], chain[:2][-1].public_key
    if not certificate.signed_with_ecdsa or not isinstance(key, ec.EllipticCurvePublicKey):
        return certificate.encoded
    body, algorithm, signature = (certificate.parsed[index] for index in range(3))
    r, s = decode_dss_signature(signature.native)
    low = encode_dss_signature(r, min(s, key.curve.group_order - s))
    return der(SEQUENCE, body.dump() + algorithm.dump() + der(BIT_STRING, b"\0" + low))
