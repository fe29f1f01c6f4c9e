"""Wrong readings of how blocks are cut."""

from msgspec.structs import replace

from eovkit.faults.overriding import Right, faults_in, overriding
from eovkit.ordering.blocks import Batch, BatchSize, Cutter, Envelope

Add = Right[list[Batch]]


@overriding(Cutter.add, "cutting", origin="history")
def large_message_shares_block(right: Add, cutter: Cutter, envelope: Envelope, limits: BatchSize) -> list[Batch]:
    """An envelope above the preferred size is not put in a block of its own (FAB-1733)."""
    large = envelope.size > limits.preferred_bytes
    return right(cutter, replace(envelope, size=0) if large else envelope, limits)


@overriding(Cutter.add, "cutting")
def cut_after_overflow(right: Add, cutter: Cutter, envelope: Envelope, limits: BatchSize) -> list[Batch]:
    """The envelope that passes the preferred size is the last of its batch, not the first of the next."""
    batches = right(cutter, envelope, replace(limits, preferred_bytes=limits.absolute_bytes))
    return (
        [*batches, cutter.cut()] if sum(one.size for one in cutter.pending) > limits.preferred_bytes else batches
    )


@overriding(Cutter.add, "cutting")
def preferred_size_excluded(right: Add, cutter: Cutter, envelope: Envelope, limits: BatchSize) -> list[Batch]:
    """A batch must stay below the preferred size."""
    return right(cutter, envelope, replace(limits, preferred_bytes=limits.preferred_bytes - 1))


@overriding(Cutter.add, "cutting")
def full_batch_waits(right: Add, cutter: Cutter, envelope: Envelope, limits: BatchSize) -> list[Batch]:
    """A batch that has reached its count is cut only when the next envelope comes."""
    full = [cutter.cut()] if len(cutter.pending) == limits.max_count else []
    return [*full, *right(cutter, envelope, replace(limits, max_count=limits.max_count + 1))]


@overriding(Cutter.add, "cutting")
def config_shares_block(right: Add, cutter: Cutter, envelope: Envelope, limits: BatchSize) -> list[Batch]:
    """A config is an envelope like any other."""
    return right(cutter, replace(envelope, settings=None), limits)


@overriding(Cutter.cut, "cutting", origin="slip")
def size_never_reset(right: Right[Batch], cutter: Cutter) -> Batch:
    """A cut empties the batch, but keeps its size."""
    batch, cutter.pending = tuple(cutter.pending), []
    return batch


FAULTS = faults_in(globals())
