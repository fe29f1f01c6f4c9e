"""The chain from a certificate to a root, as Go's x509 package builds it and Fabric's MSP narrows it."""

import re
import time
from collections.abc import Iterable, Iterator
from itertools import count

from eovkit.wire.der import object_id
from eovkit.wire.identity.certificates import Certificate

Chain = tuple[Certificate, ...]
"""A certificate, its issuer, and so on up to a root."""

_MOST_CANDIDATES = 100
"""Go tries no more issuers than this for one certificate, and keeps the chains that it has by then."""
_YEAR_ONE = -62_135_596_800
"""Go's zero time, which it takes to mean now."""
_USAGES = {object_id("1.3.6.1.5.5.7.3.1"), object_id("2.5.29.37.0")}
"""Fabric asks for no usage, which Go takes to mean a server's. The other one allows any."""
_ANY_POLICY = object_id("2.5.29.32.0")
_HOST_NAME = re.compile(r"(\*|[\w:][\w:-]*)(\.[\w:][\w:-]*)*\.?", re.ASCII)


class Authorities:
    """The CAs that an organisation lists."""

    def __init__(self, roots: Iterable[Certificate], intermediates: Iterable[Certificate] = ()) -> None:
        self.roots, self.intermediates = dict.fromkeys(roots), dict.fromkeys(intermediates)
        self._by_name: dict[bytes, list[tuple[Certificate, bool]]] = {}
        for listed in (self.roots, self.intermediates):
            for authority in listed:
                self._by_name.setdefault(authority.subject, []).append((authority, listed is self.roots))

    def chains(self, certificate: Certificate) -> list[Chain]:
        """All that held a second after the certificate began. So expiry never changes a verdict."""
        moment = time.time() if certificate.not_before + 1 == _YEAR_ONE else certificate.not_before + 1
        tried = count(1)

        def is_usable(one: Certificate) -> bool:
            return one.not_before <= moment <= one.not_after and not one.has_unknown_critical

        def extend(chain: Chain) -> Iterator[Chain]:
            for issuer, is_root in self._candidates(chain[-1]):
                if next(tried) > _MOST_CANDIDATES:
                    return
                is_new = all(issuer.identity != below.identity for below in chain)
                too_deep = 0 <= issuer.path_limit < len(chain) - 1
                if is_new and not too_deep and is_usable(issuer) and issuer.has_issued(chain[-1]):
                    yield from [(*chain, issuer)] if is_root else extend((*chain, issuer))

        if not is_usable(certificate):
            return []
        found = [(certificate,)] if certificate in self.roots else extend((certificate,))
        return [chain for chain in found if usages_hold(chain) and names_hold(chain) and policies_hold(chain)]

    def _candidates(self, child: Certificate) -> list[tuple[Certificate, bool]]:
        """Roots come first. Key ids rule out no issuer, and only put the likelier ones ahead."""

        def rank(candidate: tuple[Certificate, bool]) -> tuple[bool, ...]:
            key_id = candidate[0].key_id or b""
            return not candidate[1], key_id != child.authority_id, bool(key_id and child.authority_id)

        return sorted(self._by_name.get(child.issuer, ()), key=rank)

    def only_chain(self, certificate: Certificate) -> Chain:
        chains = self.chains(certificate)
        if len(chains) != 1:
            raise ValueError(f"{len(chains) or 'no'} chains lead from the certificate to a root")
        is_constrained = any(authority.name_constraints for authority in chains[0][1:])
        if is_constrained and not certificate.alternative_names and _HOST_NAME.fullmatch(certificate.common_name):
            raise ValueError("its CA constrains names, and it has a host name only as its common name")
        return chains[0]

    def adopt(self, pem: bytes) -> Chain:
        """The certificate in the form by which Fabric knows it, and its chain if it has one.

        Fabric needs the issuer to turn an ECDSA signature to low S. For other signatures it asks only later.
        """
        certificate = Certificate.from_pem(pem)
        if certificate.public_key is None:
            raise ValueError("it has a kind of key that Fabric does not know")
        if certificate.seal.scheme != "ecdsa":
            try:
                return self.only_chain(certificate)
            except ValueError:
                return (certificate,)
        if certificate.has_issued(certificate):
            root = certificate.with_low_s(certificate)
            return Authorities([root]).only_chain(root)
        if not (issuers := self.only_chain(certificate)[1:]):
            raise ValueError("it is listed as a root, and has not issued its own certificate")
        return (certificate.with_low_s(issuers[0]), *issuers)


def usages_hold(chain: Chain) -> bool:
    return all(not one.extended_usages or one.extended_usages & _USAGES for one in chain)


def names_hold(chain: Chain) -> bool:
    """A CA's constraints bind the alternative names of every certificate below it."""
    return all(
        authority.name_constraints.allow(below.alternative_names)
        for place, authority in enumerate(chain)
        if authority.name_constraints
        for below in chain[:place]
        if below.alternative_names
    )


def policies_hold(chain: Chain) -> bool:
    """Where a certificate demands it, some policy must run through the whole chain (RFC 5280, section 6.1).

    Fabric asks for no policy in particular, so the last level of the RFC's tree is all that matters. The three
    counts say how many more certificates may do without a policy, map policies, and claim any policy.
    """
    if len(chain) == 1:
        return True
    without = mapping = claiming = len(chain)
    expected, is_unbroken = {_ANY_POLICY}, True
    for authority in reversed(chain[1:-1]):
        self_issued = authority.issuer == authority.subject
        held = policies_held(authority, expected, claiming > 0 or self_issued)
        is_unbroken &= bool(authority.policies)
        pairs = authority.policy_mappings
        if mapping and is_unbroken and any(_ANY_POLICY in pair for pair in pairs):
            return False
        expected = held - {own for own, _ in pairs}
        expected |= {mapped for own, mapped in pairs if mapping and (own in held or _ANY_POLICY in held)}
        step = 0 if self_issued else 1
        without = tightened(without - step, authority.require_explicit_policy)
        mapping = tightened(mapping - step, authority.inhibit_policy_mapping)
        claiming = tightened(claiming - step, authority.inhibit_any_policy)
    is_required = without <= 1 or chain[0].require_explicit_policy == 0
    return not is_required or bool(policies_held(chain[0], expected, claiming > 0))


def policies_held(certificate: Certificate, expected: set[bytes], may_claim_any: bool) -> set[bytes]:
    named = {one for one in certificate.policies - {_ANY_POLICY} if one in expected or _ANY_POLICY in expected}
    return named | expected if may_claim_any and _ANY_POLICY in certificate.policies else named


def tightened(allowance: int, limit: int) -> int:
    return max(0, allowance if limit < 0 else min(allowance, limit))
