"""Where a ledger's contention lies, and what pipelining and sparse peers could do for it."""

from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from itertools import chain
from pathlib import Path
from sqlite3 import Connection
from statistics import median_low

from msgspec import Struct

from eovkit.drivers.variant import Variant
from eovkit.forensics.advise.contention import Contention, HotSpot
from eovkit.forensics.advise.parallelism import CriticalPath
from eovkit.forensics.advise.placement import Split, best_split
from eovkit.forensics.advise.traffic import BlockSizes, Period, Rates, Tally, Traffic
from eovkit.forensics.audit import JudgedBlock
from eovkit.forensics.audit.sparse_peers import DEFAULT_PEERS, MAX_PEERS
from eovkit.forensics.explain.history import LedgerHistory, scratch_database
from eovkit.forensics.explain.reasons import explanation_of, party_of
from eovkit.forensics.index.chain import opened_chain
from eovkit.forensics.reading import Progress, no_progress
from eovkit.forensics.reading.peers import Ledger
from eovkit.forensics.reading.search import Unread
from eovkit.forensics.text import key_text, one_line
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import LIFECYCLE, OLD_LIFECYCLE, Position
from eovkit.ledger.transaction import Transaction
from eovkit.sparse.filters import contracts_of
from eovkit.validation.dependencies import Footprint, footprint_of, waves
from eovkit.validation.pipeline import DEFAULT_WINDOW

DEFAULT_TOP = 10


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
    block_sizes: BlockSizes | None
    rates: Rates | None
    periods: list[Period]
    parallelism: Parallelism
    split: Split
    unjudged: str | None
    damage: str | None
    unread: list[Unread]


def advise(
    ledger: Ledger,
    *,
    peers: int = DEFAULT_PEERS,
    top: int = DEFAULT_TOP,
    channel: str | None = None,
    snapshot: Path | str | None = None,
    index: Path | str | None = None,
    variant: Variant | str | None = None,
    on_progress: Progress = no_progress,
) -> Advice:
    if not 1 <= peers <= MAX_PEERS:
        raise InputError(f"a split takes from 1 to {MAX_PEERS} sparse peers, not {peers}")
    with (
        opened_chain(
            ledger, channel=channel, snapshot=snapshot, index=index, variant=variant, on_progress=on_progress
        ) as opened,
        closing(scratch_database()) as scratch,
    ):
        survey = Survey(opened.past, scratch)
        pipelined_steps = steps_for(chain.from_iterable(map(survey.add, opened.blocks())))
        account = opened.finish()
        if not survey.groups:
            raise InputError(f"{ledger}: its blocks hold no transaction")
        whole = survey.traffic.whole()
        return Advice(
            channel=opened.channel,
            transactions=whole.transactions,
            counts={code: count for code, count in survey.codes.most_common() if code},
            goodput=whole.goodput,
            hot_keys=survey.contention.hottest(top, ranges=False),
            hot_ranges=survey.contention.hottest(top, ranges=True),
            block_sizes=survey.traffic.sizes(),
            rates=survey.traffic.rates(),
            periods=survey.traffic.periods(),
            parallelism=parallelism_of(whole.transactions, survey.path, pipelined_steps, survey.steps_by_block),
            split=best_split(survey.groups, peers),
            unjudged=opened.taken,
            damage=account.flaw or (opened.misrecorded.message if opened.misrecorded else None),
            unread=account.unread,
        )


class Survey:
    """What has been counted in the blocks so far."""

    def __init__(self, past: LedgerHistory, scratch: Connection) -> None:
        self.past, self.contention, self.path = past, Contention(scratch), CriticalPath(scratch)
        self.groups, self.codes, self.traffic = Counter[frozenset[str]](), Counter[str | None](), Traffic(scratch)
        self.steps_by_block = 0

    def add(self, block: JudgedBlock) -> list[tuple[Position, Footprint]]:
        """Returns the block's footprints, since the pipeline's steps are counted across blocks."""
        codes, times, footprints = Counter[str | None](), [], []
        for moment in self.past.moments(block):
            actor, transaction = moment.actor, moment.transaction
            reason = explanation_of(moment, self.past).cause if actor.code not in ("VALID", None) else None
            self.contention.add(transaction, party_of(actor), reason)
            footprints.append((actor.position, footprint_of(transaction, self.past.codec)))
            self.path.add(*footprints[-1])
            self.groups[contracts_to_place(transaction)] += 1
            codes[actor.code] += 1
            times.append(actor.call.time)
        self.steps_by_block += steps_for(footprints)
        self.codes += codes
        number, size = block.record.block.number, sum(map(len, block.record.raw.envelopes))
        is_config = any(transaction.is_config for transaction in block.record.block.transactions)
        self.traffic.add(
            Tally(number, median_low(times or [0]), size, codes.total(), codes["VALID"], codes[None], is_config)
        )
        return footprints


def steps_for(footprints: Iterable[tuple[Position, Footprint]]) -> int:
    return sum(1 for _ in waves(footprints, DEFAULT_WINDOW))


def contracts_to_place(transaction: Transaction) -> frozenset[str]:
    """Fabric 1.x kept its definitions in lscc, and every endorser still looks there. All peers need those."""
    contracts = contracts_of(transaction)
    defines = transaction.contract == OLD_LIFECYCLE or any(
        k.namespace == OLD_LIFECYCLE for k in transaction.written
    )
    return contracts - {OLD_LIFECYCLE} | ({LIFECYCLE} if defines and OLD_LIFECYCLE in contracts else set())


def parallelism_of(count: int, path: CriticalPath, pipelined: int, per_block: int) -> Parallelism:
    named = {f"{one_line(key.namespace)} {key_text(key)}".strip(): n for key, n in path.busiest_keys(3).items()}
    length, ends = path.longest.length, (str(min(path.positions())), str(next(path.positions())))
    return Parallelism(length, *ends, named, count / length, count / pipelined, count / per_block)
