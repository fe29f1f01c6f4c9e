"""What judging a transaction can touch (Footprint, in Dependencies.tla)."""

from collections.abc import Collection, Set

from msgspec import Struct

from eovkit.ledger.channel import Codec
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Key, KeyRange
from eovkit.ledger.transaction import Read, Transaction
from eovkit.validation.policy_stage import checked_namespaces


class Footprint(Struct, frozen=True):
    transaction: Transaction
    consulted: Collection[Key]
    """Its gets, the definitions that its policies come from, and the configuration."""
    written: Collection[Key]
    ranges: Collection[KeyRange]
    keys: Set[Key]
    """Those consulted or written."""


def footprint_of(transaction: Transaction, codec: Codec) -> Footprint:
    # Everyone consults the configuration, which makes a config block a barrier.
    consulted = {CONFIG_KEY}
    ranges = set()
    for read in transaction.reads:
        if isinstance(read, Read):
            consulted.add(read.key)
        else:
            ranges.add(read.keys)
    for namespace in checked_namespaces(transaction):
        if namespace != LIFECYCLE:
            consulted.update(codec.definition_keys(namespace))
    return Footprint(transaction, consulted, transaction.written, ranges, consulted.union(transaction.written))
