"""What the rules need to know about a channel, and the little that depends on Fabric's bytes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct, field

from eovkit.ledger.policy import Policy, Principal
from eovkit.ledger.state import Key
from eovkit.ledger.transaction import RangeSummary, Read

LIFECYCLE_POLICY = "/Channel/Application/LifecycleEndorsement"


class Identity(Protocol):
    """A signer that one of the channel's organisations vouches for."""

    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> Hashable:
        """Equal for two spellings of one certificate."""

    @property
    def problem(self) -> str:
        """Why it is no longer a valid member, such as revocation. Empty if it is one."""

    def verifies(self, message: bytes, signature: bytes) -> bool: ...

    def satisfies(self, principal: Principal) -> bool: ...


class Stranger(Struct, frozen=True):
    """A signer that no organisation vouches for or, if `unsupported`, one we cannot check."""

    reason: str
    unsupported: bool = False


class ChannelConfig(Struct, frozen=True):
    identify: Callable[[bytes], Identity | Stranger]
    policies: Mapping[str, Policy]
    """By full path, such as /Channel/Application/Endorsement."""
    organizations: Mapping[str, str] = field(default_factory=dict)
    """The name of each application organisation, by MSP id."""
    unsupported: str = ""
    """Why this channel's transactions follow other rules than ours, if they do."""
    allows_repeats: bool = False
    """Under Fabric 1.0's rules, an id may be valid twice in one block."""


class Collection(Struct, frozen=True):
    policy: Policy | None
    """None where the contract's applies."""
    blocks_to_live: int = 0
    """A key written in block n is last seen by block n + this + 1. Zero is for ever."""


class Definition(Struct, frozen=True):
    policy: Policy
    collections: Mapping[str, Collection] = field(default_factory=dict)
    unsupported: str = ""


class Codec(Protocol):
    """Gives meaning to the bytes in state: Fabric's own, or a model's symbols."""

    def config(self, value: bytes) -> ChannelConfig: ...

    def definition_keys(self, contract: str) -> tuple[Key, ...]:
        """The keys that hold a contract's definition."""

    def definition(self, values: tuple[bytes, ...]) -> Definition | None:
        """The definition that those keys hold, if there is one."""

    def key_policy(self, value: bytes) -> Policy: ...

    def summarize(self, results: Sequence[Read], degree: int) -> RangeSummary | None:
        """A range's summary, or None where an endorser would list the results."""
