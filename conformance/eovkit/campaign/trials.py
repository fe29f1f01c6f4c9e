"""Puts a chain to a fresh peer, finds where it first differs from the reference, and shrinks it to that."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from eovkit.campaign.chains import Chain, JudgedBlock
from eovkit.campaign.peer import BLOCKS_AHEAD, Peer, Program
from eovkit.campaign.transactions import AnyDraft, Draft, Put, Reconfiguration, Scan, SetMetadata
from eovkit.forensics.text import CODE_NAMES, plural
from eovkit.ledger.codes import Code
from eovkit.ledger.state import LIFECYCLE, Key
from eovkit.ledger.verdict import Verdict
from eovkit.suite.adapter import Breakdown
from eovkit.wire.blocks import RawBlock

Item = TypeVar("Item")

BREAKDOWNS = ("start", "join", "crash", "hang", "rubbish")
MAX_TRIES = 200
_HANG_COST, _HASTY_TIMEOUT = 6, 2.0
"""What a hang costs, in tries, and how many seconds make one while a chain is shrunk."""


class Disagreement(NamedTuple):
    kind: str
    """"code", "commit-hash", "block" or one of BREAKDOWNS."""
    message: str
    block: int
    slot: int | None = None
    codes: tuple[int, Code] | None = None
    """The peer's, and the reference's."""


class Trial(NamedTuple):
    blocks: Sequence[JudgedBlock]
    committed: list[RawBlock]
    """What the peer gave back, as far as it was read."""
    disagreement: Disagreement | None
    log: str

    @property
    def agreed(self) -> Sequence[JudgedBlock]:
        """Without the genesis block."""
        return self.blocks[1 : self.disagreement.block if self.disagreement else None]

    def ledger(self) -> list[RawBlock]:
        """With the peer's own records, or with none if it broke down."""
        if self.disagreement and self.disagreement.kind in (*BREAKDOWNS, "block"):
            return [block.raw for block in self.blocks[: self.disagreement.block + BLOCKS_AHEAD]]
        return self.committed


def trial_of(program: Program, blocks: Sequence[JudgedBlock]) -> Trial:
    """It ends at the first disagreement, since the two states may differ from there on."""
    committed, found = list[RawBlock](), None
    with Peer(program) as peer:
        try:
            for theirs, ours in zip(peer.commit([block.raw for block in blocks]), blocks, strict=True):
                committed.append(theirs)
                if found := disagreement_on(theirs, ours):
                    break
        except Breakdown as breakdown:
            found = Disagreement(breakdown.kind, breakdown.message, len(committed))
        return Trial(blocks, committed, found, peer.log() if found else "")


def disagreement_on(theirs: RawBlock, ours: JudgedBlock) -> Disagreement | None:
    number, codes, verdicts = ours.raw.number, theirs.recorded_codes(), ours.outcome.verdicts
    if (theirs.header(), theirs.envelopes) != (ours.raw.header(), ours.raw.envelopes):
        return Disagreement("block", f"the peer gives back another block {number} than it was sent", number)
    if not number:
        return None
    if len(codes) != len(verdicts):
        message = f"the peer records {plural(len(codes), 'code')} for the {len(verdicts)} in block {number}"
        return Disagreement("block", message, number)
    for slot, (code, verdict) in enumerate(zip(codes, verdicts, strict=True)):
        if code != verdict.code:
            message = f"the peer gives {number}:{slot} {CODE_NAMES[code]}, and the rules give {verdict.code.name}"
            return Disagreement("code", message, number, slot, (code, verdict.code))
    if (digest := theirs.recorded_commit_hash()) != ours.commit_hash:
        told = f"the commit hash {digest[:32].hex()}" if digest else "no commit hash"
        message = f"the peer gives block {number} the right codes and {told}, not {ours.commit_hash.hex()}"
        return Disagreement("commit-hash", message, number)
    return None


class Placed(NamedTuple):
    block: int
    draft: AnyDraft
    is_culprit: bool


class ChainShrinker:
    """Takes transactions out of a chain, and parts out of the rest, while the peer still fails in that way."""

    def __init__(self, program: Program, chain: Chain, trial: Trial) -> None:
        found = trial.disagreement
        assert found
        self.program, self.chain, self.trial, self.found, self.tries_left = program, chain, trial, found, MAX_TRIES
        last = found.block + BLOCKS_AHEAD * (found.kind in BREAKDOWNS)
        self.drafts = [
            Placed(number, draft, (number, slot) == (found.block, found.slot))
            for number, block in enumerate(trial.blocks[1 : last + 1], 1)
            for slot, draft in enumerate(block.drafts)
        ]

    def shrink(self) -> Trial:
        whole, patient = self.trial, self.program
        if self.found.kind == "hang":
            self.program = patient._replace(timeout=min(patient.timeout, _HASTY_TIMEOUT))
        # A peer that dies may have been some blocks ahead of what was read back.
        for last in sorted({one.block for one in self.drafts if one.block >= self.found.block})[:-1]:
            if self._fails([one for one in self.drafts if one.block <= last]):
                break
        if not self._fails(self._related(blind=True)):
            self._fails(self._related(blind=False))
        self._remove_runs()
        self._simplify_each()
        self._remove_runs()
        if self.program == patient:
            return self.trial
        confirmed = trial_of(patient, self.trial.blocks)
        return confirmed if confirmed.disagreement else whole

    def _related(self, blind: bool) -> list[Placed]:
        """A first guess: the suspects, the definitions and configurations, and the writers of what they touch.

        If `blind`, those writers keep only their writes, and so need nothing that came before them.
        """
        found, drafts = self.found, self.drafts
        suspects = [
            one for one in drafts if one.is_culprit or (found.slot is None and one.block == drafts[-1].block)
        ]
        steps = [step for one in suspects if isinstance(one.draft, Draft) for step in one.draft.steps]
        keys = {step.key for step in steps if not isinstance(step, Scan)}
        spans = {step.namespace for step in steps if isinstance(step, Scan)} | {LIFECYCLE}
        seeds = {one.draft.seed for one in suspects if isinstance(one.draft, Draft)}

        def bears(key: Key) -> bool:
            return key in keys or key.namespace in spans

        kept = []
        for one in drafts:
            draft = one.draft
            if isinstance(draft, Reconfiguration) or one in suspects or draft.seed in seeds:
                kept.append(one)
            elif writes := [
                step for step in draft.steps if isinstance(step, Put | SetMetadata) and bears(step.key)
            ]:
                verdict = self._verdict_of(one)
                if not blind or (verdict.admitted and not verdict.updates and one.block == drafts[-1].block):
                    kept.append(one)
                elif verdict.updates:
                    kept.append(one._replace(draft=replace(draft, steps=tuple(writes))))
        return kept

    def _verdict_of(self, one: Placed) -> Verdict:
        block = self.chain.blocks[one.block]
        return block.outcome.verdicts[[id(draft) for draft in block.drafts].index(id(one.draft))]

    def _remove_runs(self) -> None:
        size = len(self.drafts)
        while size > 1 and self.tries_left > 0:
            size, end = (size + 1) // 2, len(self.drafts)
            while end > 0:
                start, drafts = max(end - size, 0), self.drafts
                self._fails(
                    [one for index, one in enumerate(drafts) if one.is_culprit or not start <= index < end]
                )
                end = start
            size = min(size, len(self.drafts))

    def _simplify_each(self) -> None:
        for index in reversed(range(len(self.drafts))):
            while any(
                self._fails(
                    [*self.drafts[:index], self.drafts[index]._replace(draft=draft), *self.drafts[index + 1 :]]
                )
                for draft in simpler(self.drafts[index].draft)
            ):
                pass

    def _fails(self, drafts: list[Placed]) -> bool:
        """If so, they take the place of the chain. The reference turns most candidates down without a peer."""
        if self.tries_left <= 0 or not drafts or drafts == self.drafts:
            return False
        grouped = ([one.draft for one in block] for _, block in groupby(drafts, lambda one: one.block))
        blocks, found = self.chain.like([self.chain.blocks[0].drafts, *grouped]).blocks, self.found
        culprit = next((one.draft for one in drafts if one.is_culprit), None)
        codes = [
            code
            for draft, code in zip(blocks[-1].drafts, blocks[-1].outcome.codes, strict=True)
            if draft is culprit
        ]
        if found.codes and found.codes[1] not in codes:
            return False
        trial = trial_of(self.program, blocks)
        now = trial.disagreement
        self.tries_left -= _HANG_COST if now and now.kind == "hang" else 1
        if not now or (now.kind, now.codes) != (found.kind, found.codes):
            return False
        self.drafts, self.trial = drafts, trial
        return True


def simpler(draft: AnyDraft) -> Iterator[Draft]:
    """A definition stays whole. Long lists lose halves, and short ones single items."""
    if isinstance(draft, Reconfiguration):
        return
    yield from (replace(draft, edits=fewer) for fewer in without_some(draft.edits))
    if draft.contract != LIFECYCLE:
        yield from (replace(draft, steps=fewer) for fewer in without_some(draft.steps))
        yield from (replace(draft, endorsers=fewer) for fewer in without_some(draft.endorsers))


def without_some(items: tuple[Item, ...]) -> Iterator[tuple[Item, ...]]:
    size = 1 if len(items) <= 6 else (len(items) + 1) // 2
    return (items[:start] + items[start + size :] for start in range(0, len(items), size))
