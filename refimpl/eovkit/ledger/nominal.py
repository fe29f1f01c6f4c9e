"""An identity without a certificate: for models, for vectors, and for asking who would have to sign."""

from msgspec import Struct

from eovkit.ledger.policy import Principal, Role

GOOD, BAD = b"good", b"bad"
"""Its two signatures."""


class NominalIdentity(Struct, frozen=True):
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
