"""Where a ledger's contention lies, and what pipelining and sparse peers could do for it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from pathlib import Path
from statistics import median_low

from msgspec import Struct

from eovkit.forensics.advise.contention import Contention, HotSpot
from eovkit.forensics.advise.parallelism import CriticalPath
from eovkit.forensics.advise.placement import Split, best_split
from eovkit.forensics.audit import JudgedBlock, judged_in_order
from eovkit.forensics.audit.sparse_peers import DEFAULT_PEERS, MAX_PEERS
from eovkit.forensics.explain.history import LedgerHistory
from eovkit.forensics.explain.reasons import explanation_of, party_of
from eovkit.forensics.reading import Progress, no_progress, opened_ledger
from eovkit.forensics.reading.search import Unread
from eovkit.forensics.text import key_text, one_line, time_text
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import Position
from eovkit.sparse.filters import contracts_of
from eovkit.validation.dependencies import Footprint, footprint_of, waves
from eovkit.validation.pipeline import DEFAULT_WINDOW

PERIODS, DEFAULT_TOP = 10, 10


class Period(Struct, frozen=True):
    """`time` is the middle one of the times that the clients claim, in its first block."""

    first_block: int
    last_block: int
    time: str | None
    transactions: int
    valid: int
    goodput: float | None


class Parallelism(Struct, frozen=True):
    """The last three are transactions per step: with no limit, in the pipeline's window, and a block at a time."""

    critical_path: int
    first: str
    last: str
    keys: dict[str, int]
    """Those on which most of the path's edges lie."""
    unlimited: float
    pipelined: float
    per_block: float


class Advice(Struct, frozen=True):
    channel: str
    transactions: int
    counts: dict[str, int]
    goodput: float | None
    hot_keys: list[HotSpot]
    hot_ranges: list[HotSpot]
    periods: list[Period]
    parallelism: Parallelism
    split: Split
    unjudged: str | None
    damage: str | None
    unread: list[Unread]


class Tally(Struct):
    """One block."""

    number: int
    time: int
    codes: Counter[str | None]


def advise(
    ledger: Path | str,
    *,
    peers: int = DEFAULT_PEERS,
    top: int = DEFAULT_TOP,
    channel: str | None = None,
    on_progress: Progress = no_progress,
) -> Advice:
    if not 1 <= peers <= MAX_PEERS:
        raise InputError(f"a split takes from 1 to {MAX_PEERS} sparse peers, not {peers}")
    with (
        opened_ledger(ledger, channel) as source,
        judged_in_order(reader := source.reader(on_progress)) as blocks,
    ):
        survey = Survey(LedgerHistory(reader.codec))
        pipelined_steps = steps_for(chain.from_iterable(map(survey.add, blocks)))
        account = reader.finish()
    if not survey.groups:
        raise InputError(f"{ledger}: its blocks hold no transaction")

    tallies = survey.tallies
    whole, counts = period_of(tallies), sum((tally.codes for tally in tallies), Counter())
    cuts = sorted({len(tallies) * part // PERIODS for part in range(PERIODS + 1)})
    return Advice(
        channel=reader.channel,
        transactions=whole.transactions,
        counts={code: count for code, count in counts.most_common() if code},
        goodput=whole.goodput,
        hot_keys=survey.contention.hottest(top, ranges=False),
        hot_ranges=survey.contention.hottest(top, ranges=True),
        periods=[period_of(tallies[start:end]) for start, end in pairwise(cuts)],
        parallelism=parallelism_of(whole.transactions, survey.path, pipelined_steps, survey.steps_by_block),
        split=best_split(survey.groups, peers),
        unjudged=survey.unjudged or None,
        damage=account.flaw or survey.misrecorded or None,
        unread=account.unread,
    )


class Survey:
    """What has been counted in the blocks so far."""

    def __init__(self, past: LedgerHistory) -> None:
        self.past, self.contention, self.path = past, Contention(), CriticalPath()
        self.groups, self.tallies = Counter[frozenset[str]](), list[Tally]()
        self.steps_by_block, self.unjudged, self.misrecorded = 0, "", ""

    def add(self, block: JudgedBlock) -> list[tuple[Position, Footprint]]:
        """Returns the block's footprints, since the pipeline's steps are counted across blocks."""
        codes, times, footprints = Counter[str | None](), [], []
        for moment in self.past.moments(block):
            actor, transaction = moment.actor, moment.transaction
            reason = explanation_of(moment, self.past).cause if actor.code not in ("VALID", None) else None
            self.contention.add(transaction, party_of(actor), reason)
            footprints.append((actor.position, footprint_of(transaction, self.past.codec)))
            self.path.add(*footprints[-1])
            self.groups[contracts_of(transaction)] += 1
            codes[actor.code] += 1
            times.append(actor.call.time)
            if moment.recorded not in (None, actor.code) and not self.misrecorded:
                recorded = f"is recorded as {moment.recorded}, and is {actor.code}"
                self.misrecorded = f"transaction {actor.position} {recorded}"
        self.steps_by_block += steps_for(footprints)
        self.tallies.append(Tally(block.record.block.number, median_low(times or [0]), codes))
        self.unjudged = block.unjudged
        return footprints


def steps_for(footprints: Iterable[tuple[Position, Footprint]]) -> int:
    return sum(1 for _ in waves(footprints, DEFAULT_WINDOW))


def period_of(tallies: Sequence[Tally]) -> Period:
    codes = sum((tally.codes for tally in tallies), Counter[str | None]())
    total, valid, unknown = codes.total(), codes["VALID"], codes[None]
    goodput = valid / (total - unknown) if total > unknown else None
    return Period(tallies[0].number, tallies[-1].number, time_text(tallies[0].time), total, valid, goodput)


def parallelism_of(count: int, path: CriticalPath, pipelined: int, per_block: int) -> Parallelism:
    links = path.links()
    keys = Counter(link.key for link in links if link.key).most_common(3)
    named = {f"{one_line(key.namespace)} {key_text(key)}".strip(): edges for key, edges in keys}
    ends = str(links[0].position), str(links[-1].position)
    return Parallelism(len(links), *ends, named, count / len(links), count / pipelined, count / per_block)
