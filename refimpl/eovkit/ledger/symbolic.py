"""Symbols in place of Fabric's bytes: a policy is the name of an organisation, and so is a signer."""

from collections.abc import Sequence

from msgspec import Struct

from eovkit.ledger.channel import LIFECYCLE_POLICY, ChannelConfig, Definition
from eovkit.ledger.policy import Policy, Principal, Reference, Role, SignedBy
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
        return Definition(self.key_policy(values[0])) if values[0] else None

    def key_policy(self, value: bytes) -> Policy:
        return Reference(CHANNEL_POLICY) if value == b"channel" else SignedBy(Role(value.decode(), "member"))

    def summarize(self, results: Sequence[Read], degree: int) -> RangeSummary | None:
        """Every range lists its results."""
        return None
