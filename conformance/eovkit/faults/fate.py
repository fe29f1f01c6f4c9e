"""Pipelines in which a valid writer aborts its readers unjudged (RemoveWithFate, in Published.tla)."""

from eovkit.faults.edges import LastWriterOnly, RangesWithoutGaps, Rewired
from eovkit.ledger.codes import Code
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.ledger.verdict import Verdict
from eovkit.validation.dependencies import Edge
from eovkit.validation.pipeline import Job


class FateByKey(Rewired):
    """As the paper detects edges: by key alone."""

    def is_fate(self, edge: Edge) -> bool:
        return edge.kind in ("rw", "pr", "ep-rw")

    def remove(self, job: Job) -> None:
        if job.due == "remove" and self.decide(job).code is Code.VALID:
            fatal = [edge for edge in self.graph.edges() if edge.earlier == job.position and self.is_fate(edge)]
            for victim in sorted({edge.later for edge in fatal}):
                # The paper has no codes, so a victim gets that of its edge.
                by_get = any(edge.later == victim and edge.kind != "pr" for edge in fatal)
                self.record(victim, Verdict(Code.MVCC_READ_CONFLICT if by_get else Code.PHANTOM_READ_CONFLICT))
                self.graph.remove(victim)
        super().remove(job)


class FateByVersion(FateByKey):
    """As the paper defines edges: the reader saw a previous version."""

    def is_fate(self, edge: Edge) -> bool:
        return super().is_fate(edge) and bool(self.older_versions(edge, Read, RangeRead))


class FateWhereCertain(FateByKey):
    """Only where the reader is certain to be invalid."""

    def is_fate(self, edge: Edge) -> bool:
        get_in_block = edge.earlier.block == edge.later.block and bool(self.older_versions(edge, Read))
        return super().is_fate(edge) and (get_in_block or any(self.older_versions(edge, Read, RangeRead)))


class Published(FateByVersion, RangesWithoutGaps):
    """The paper's edges and fate together, as in its worked example."""


class LastWriterWithFate(FateWhereCertain, LastWriterOnly):
    """Fate removes the last writer early, and its readers no longer wait for the one before."""
