"""Why a transaction got its code. These fields are also those of `eovkit explain --json`."""

from typing import Literal

from msgspec import Struct

from eovkit.forensics.report import Unread


class Party(Struct, frozen=True, gc=False):
    position: str
    tx_id: str
    code: str | None
    contract: str
    function: str
    creator: str


class PolicyNode(Struct, frozen=True):
    """`met` is None where the blocks do not show who belongs to the channel."""

    text: str
    met: bool | None
    note: str = ""
    parts: tuple["PolicyNode", ...] = ()
    needed: int = 1


class Signer(Struct, frozen=True):
    name: str
    dropped: str | None
    """Why its signature counts for nothing."""


class Scanned(Struct, frozen=True):
    start: str
    end: str
    exhausted: bool
    text: str


class Reason(Struct, frozen=True):
    """`key` is exact: a public key's text, or a private key's hash in hex. `key_text` is for reading."""

    kind: Literal[
        "stale-read",
        "phantom",
        "unmet-policy",
        "policy-just-changed",
        "duplicate",
        "undefined",
        "malformed",
        "unknown",
    ]
    summary: str
    contract: str | None = None
    key: str | None = None
    winner: str | None = None
    collection: str | None = None
    key_text: str | None = None
    read: str | None = None
    found: str | None = None
    change: Literal["came", "went", "changed", "rewritten", "expired", "unwritten"] | None = None
    range: Scanned | None = None
    winning: Party | None = None
    policy: PolicyNode | None = None
    policy_source: str | None = None
    policy_set_by: Party | None = None
    signers: tuple[Signer, ...] = ()
    missing: tuple[str, ...] = ()


class Retry(Struct, frozen=True):
    """Whether simply running the same call again can succeed."""

    helps: bool
    advice: str


class Explanation(Struct, frozen=True):
    position: str
    tx_id: str
    code: str | None
    recorded: str | None
    computed: bool
    """Whether the rules gave the code. Otherwise it is the recorded one, and the cause is inferred."""
    contract: str
    function: str
    creator: str
    cause: Reason | None
    retry: Retry | None
    unknown: tuple[str, ...] = ()
    """What these blocks cannot show."""
    damage: str | None = None
    """The first flaw in the ledger's chain."""
    unread: tuple[Unread, ...] = ()

    @property
    def disagrees(self) -> bool:
        return self.recorded is not None and self.recorded != self.code
