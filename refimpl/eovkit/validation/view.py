"""All that the rules may ask about the ledger before a transaction."""

from collections.abc import Callable, Container, Iterable, Mapping

from msgspec import Struct

from eovkit.ledger.channel import ChannelConfig, Codec, Definition
from eovkit.ledger.state import CONFIG_KEY, Entry, Key, KeyRange, Position


class View(Struct, frozen=True):
    """The `view` of Rules.tla. Entries may be tombstones."""

    codec: Codec
    block: int
    settled: Callable[[Key], Entry]
    """State at the end of the previous block."""
    current: Callable[[Key], Entry]
    """That state, with this block's valid transactions so far."""
    scan: Callable[[KeyRange], Iterable[tuple[Key, Entry]]]
    """A range of the current state, in key order."""
    written: Container[Key]
    """The keys that this block has changed."""
    repolicied: Mapping[Key, Position]
    """The keys whose policy this block has set, and who set it."""
    admitted: Mapping[str, Position]
    """The ids in this block that passed the policy stage."""
    used: Callable[[str], Position | None]
    """Where an earlier block used an id."""

    def config(self) -> ChannelConfig | None:
        """The configuration in force. There is none before the genesis block."""
        value = self.settled(CONFIG_KEY).value
        return self.codec.config(value) if value else None

    def definition(self, contract: str) -> Definition | None:
        keys = self.codec.definition_keys(contract)
        return self.codec.definition(tuple([self.settled(key).value for key in keys]))
