"""Symbols in place of Fabric's bytes, as in Values.tla. A signer is the name of its organisation.

A policy is an organisation, "channel", or a gate such as "OutOf(2, Org1, Org2, Org3)". A definition is
a policy and then any collections: in "Org1; secret: Org2, lives 1; kept:", the collection `secret` needs
Org2 and expires, and `kept` leaves all to its contract.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from eovkit.ledger.channel import LIFECYCLE_POLICY, ChannelConfig, Collection, Definition
from eovkit.ledger.policy import OutOf, Policy, Principal, Reference, Role, SignedBy
from eovkit.ledger.state import LIFECYCLE, Key
from eovkit.ledger.transaction import RangeSummary, Read

GOOD, BAD = b"good", b"bad"
"""The only two signatures."""


class NominalIdentity(Struct, frozen=True):
    """An identity without a certificate: for models, for vectors, and for asking who would have to sign."""

    name: str
    msp_id: str
    role: str = "member"
    problem: str = ""

    @property
    def fingerprint(self) -> str:
        return self.name

    def verifies(self, message: bytes, signature: bytes) -> bool:
        return signature == GOOD

    def satisfies(self, principal: Principal) -> bool:
        return principal in (Role(self.msp_id, self.role), Role(self.msp_id, "member"))


CONFIG = ("", "config")
CHANNEL_POLICY = "/Channel/Application/Endorsement"


class SymbolicCodec:
    def config(self, value: bytes) -> ChannelConfig:
        policy = self.key_policy(value)
        policies = {CHANNEL_POLICY: policy, LIFECYCLE_POLICY: policy}
        return ChannelConfig(lambda name: NominalIdentity(name.decode(), name.decode()), policies)

    def definition_keys(self, contract: str) -> tuple[Key, ...]:
        return (Key(LIFECYCLE, "", contract.encode()),)

    def definition(self, values: tuple[bytes, ...]) -> Definition | None:
        return parse_definition(values[0]) if values[0] else None

    def key_policy(self, value: bytes) -> Policy:
        return parse_policy(value)

    def summarize(self, results: Sequence[Read], degree: int) -> RangeSummary | None:
        """Every range lists its results."""
        return None


@lru_cache(maxsize=256)
def parse_definition(text: bytes) -> Definition:
    policy, *listed = text.split(b"; ")
    collections = {}
    for name, _, terms in (one.partition(b":") for one in listed):
        own, _, lives = terms.strip().partition(b", lives ")
        collections[name.decode()] = Collection(parse_policy(own) if own else None, int(lives or 0))
    return Definition(parse_policy(policy), collections)


@lru_cache(maxsize=256)
def parse_policy(text: bytes) -> Policy:
    if text == b"channel":
        return Reference(CHANNEL_POLICY)
    if not text.startswith(b"OutOf("):
        return SignedBy(Role(text.decode(), "member"))
    gates: list[tuple[int, list[SignedBy | OutOf]]] = [(1, [])]
    for needed, name in re.findall(r"OutOf\((\d+)|([^,() ]+)|\)", text.decode()):
        if needed:
            gates.append((int(needed), []))
        elif name:
            gates[-1][1].append(SignedBy(Role(name, "member")))
        else:
            count, rules = gates.pop()
            gates[-1][1].append(OutOf(count, tuple(rules)))
    return gates[0][1][0]
