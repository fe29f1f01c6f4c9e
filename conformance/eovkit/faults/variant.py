"""A wrong variant of the reference: one definition, replaced from outside."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from unittest.mock import patch

from eovkit.ordering.orderer import Orderer
from eovkit.sparse.peer import SparsePeer
from eovkit.sparse.snapshots import Snapshot
from eovkit.validation.pipeline import Pipeline
from eovkit.validation.serial import SerialValidator


@dataclass(frozen=True)
class Variant:
    """With no fields given, it is the reference itself."""

    pipeline: type[Pipeline] = Pipeline
    serial: type[SerialValidator] = SerialValidator
    orderer: type[Orderer] = Orderer
    functions: Mapping[str, Callable[..., object]] = field(default_factory=dict)
    """Replacements for rules that are free functions, by dotted name."""
    sparse_peer: type[SparsePeer] = SparsePeer
    snapshot: type[Snapshot] = Snapshot

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Put the replaced functions in place, for the whole process."""
        with ExitStack() as stack:
            for name, function in self.functions.items():
                stack.enter_context(patch(name, function))
            yield


REFERENCE = Variant()
