"""The wrong snapshots of the models, as seeded faults. The profile `deferred-commit` meets them in hand-overs."""

from collections.abc import Iterator
from dataclasses import replace

from eovkit.areas.snapshot.variants import VARIANTS, FromWriteSets
from eovkit.drivers.variant import Variant
from eovkit.ledger.state import Entry, Key
from eovkit.sparse.snapshots import Snapshot
from eovkit.suite.profile import Fault, Origin

_MODELLED: dict[str, tuple[Origin, str]] = {
    "printed-range": ("published", "A snapshot misses the block that it is of."),
    "deferred-skipped": ("published", "A snapshot leaves out a deferred write."),
    "deferred-included": ("published", "A snapshot takes in a deferred write."),
    "invalid-indexed": ("published", "A snapshot takes in the writes of invalid transactions."),
    "write-sets": ("published", "A snapshot rebuilds an old entry from its write set, without the key's policy."),
    "no-old-ids": ("published", "A snapshot has the state, and not the ids that are used."),
    "index-first": ("slip", "A donor reads its index before its state, and races with its own commits."),
}


class WithStartingState(Snapshot):
    """A copy from write sets would lack the state that a case starts with, and fail for that alone."""

    def entries(self) -> Iterator[tuple[Key, Entry]]:
        for source in (Snapshot.copy_state, Snapshot.copy_index):
            found = source(self)
            yield from (one for one in found if one[1].version and not self.donor.block_size(one[1].version.block))
        yield from super().entries()


def variant_named(name: str) -> Variant:
    variant = VARIANTS[name]
    if issubclass(variant.snapshot, FromWriteSets):
        return replace(variant, snapshot=type(name, (WithStartingState, variant.snapshot), {}))
    return variant


FAULTS = [
    Fault(name, about, origin, ("deferred-commit",), variant_named(name))
    for name, (origin, about) in _MODELLED.items()
]
