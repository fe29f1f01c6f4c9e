"""Fabric's block cutter (Batched, in Blocks.tla)."""

from eovkit.ordering.values import BatchSize, Envelope

Batch = tuple[Envelope, ...]


class Cutter:
    """A driver runs the batch timer for as long as something is pending, and calls `cut` when it fires."""

    def __init__(self) -> None:
        self.pending: list[Envelope] = []
        self._pending_bytes = 0

    def add(self, envelope: Envelope, limits: BatchSize) -> list[Batch]:
        """The batches that one more envelope completes.

        A config, or an envelope above the preferred size, flushes the batch and goes alone.
        """
        alone = envelope.settings is not None or envelope.size > limits.preferred_bytes
        overflows = self._pending_bytes + envelope.size > limits.preferred_bytes
        batches = [self.cut()] if self.pending and (alone or overflows) else []
        self.pending.append(envelope)
        self._pending_bytes += envelope.size
        if alone or len(self.pending) >= limits.max_count:
            batches.append(self.cut())
        return batches

    def cut(self) -> Batch:
        batch, self.pending, self._pending_bytes = tuple(self.pending), [], 0
        return batch
