"""Runs a campaign: its chains side by side, each on a fresh peer, and what comes of them as one report."""

import shlex
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec import Struct, field

from eovkit.campaign.chains import Chain, JudgedBlock, judged
from eovkit.campaign.channel import NEWEST_CAPABILITY, Channel
from eovkit.campaign.peer import Program, home_org
from eovkit.campaign.traffic import ODD_TRAITS, TRAITS, generated_chain
from eovkit.campaign.trials import BREAKDOWNS, ChainShrinker, Trial, trial_of
from eovkit.forensics.text import key_text, name_text, one_line, plural, range_text
from eovkit.ledger.channel import Stranger
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.transaction import Read, Transaction
from eovkit.suite.adapter import DEFAULT_TIMEOUT
from eovkit.suite.cases import Known, Result, load_known
from eovkit.suite.conform import Failure, Smallest, file_stem, require_folder
from eovkit.suite.executors import workers_for
from eovkit.wire.blocks import record_of
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.codec import definition_listing
from eovkit.wire.config import decode_config
from eovkit.wire.verifier import genesis_config

DEFAULT_TRANSACTIONS = 10_000
CHAIN_LENGTH = 2_500
"""In transactions."""
MAX_FAILURES = 10
PROFILE = "campaign"

_NEWEST_TRAITS = ("capability-v3", *(trait for trait in ODD_TRAITS if "ed25519" in trait))
_LINES_SHOWN, _KEYS_SHOWN, _KEY_LENGTH = 20, 3, 30
_LISTING = definition_listing("")[0].name


class Totals(Struct):
    """Of the blocks on which the peer agreed, in every code and in the commit hash."""

    blocks: int = 0
    codes: Counter[str] = field(default_factory=Counter)
    traits: Counter[str] = field(default_factory=Counter)
    odd: int = 0
    """The transactions with odd bytes."""

    def add(self, other: "Totals") -> None:
        self.blocks, self.odd = self.blocks + other.blocks, self.odd + other.odd
        self.codes += other.codes
        self.traits += other.traits


class CampaignReport(Struct):
    implementation: str
    left_out: list[str]
    """Traits that the peer is too old for."""
    sent: int = 0
    totals: Totals = field(default_factory=Totals)
    results: list[Result] = field(default_factory=list)
    """One for each chain."""
    failed: list[Failure] = field(default_factory=list)
    stopped: str | None = None

    @property
    def transactions(self) -> int:
        return self.totals.codes.total()

    @property
    def known(self) -> dict[str, int]:
        return dict(Counter(result.difference for result in self.results if result.difference))

    @property
    def conforms(self) -> bool:
        return bool(self.transactions) and not self.failed


class Setting(NamedTuple):
    """What is the same for every chain."""

    program: Program
    typed: str
    """The program as the user named it."""
    known: Known
    left_out: Sequence[str]
    out: Path | None


class Finished(NamedTuple):
    result: Result
    sent: int
    totals: Totals
    failure: Failure | None = None


def conform_peer(
    binary: str,
    *,
    saved: Sequence[Path] = (),
    transactions: int = DEFAULT_TRANSACTIONS,
    seed: int = 0,
    known: Path | None = None,
    out: Path | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    jobs: int = 1,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> CampaignReport:
    """Test a program that behaves as Fabric's `peer`, on generated chains or on those `saved` by a campaign."""
    if not (found := shutil.which(binary)):
        raise InputError(f"{binary}: is no program that can be run. Give the path of Fabric's `peer`")
    differences = load_known(known, TRAITS) if known else Known()
    require_folder(out)
    files = [file for path in saved for file in saved_files(path)]
    with TemporaryDirectory(prefix="eovkit-", ignore_cleanup_errors=True) as scratch, workers_for(jobs) as workers:
        program = Program(str(Path(found).absolute()), timeout, Path(scratch))
        version = program.version()
        left_out = [] if files or has_newest_capability(program, version) else sorted(_NEWEST_TRAITS)
        setting = Setting(program, binary, differences, left_out, out)
        report = CampaignReport(f"{binary} {version}".strip(), left_out)
        starts = range(0, transactions, CHAIN_LENGTH)
        sizes = [(number, min(CHAIN_LENGTH, transactions - start)) for number, start in enumerate(starts)]
        chains = (
            workers.map(partial(run_saved, setting), files)
            if files
            else workers.map(partial(run_generated, setting, seed), sizes)
        )
        for result, sent, totals, failure in chains:
            report.results.append(result)
            report.sent += sent
            report.totals.add(totals)
            report.failed += [failure] if failure else []
            on_progress(len(report.results), count := len(files or sizes))
            if len(report.failed) == MAX_FAILURES and len(report.results) < count:
                report.stopped = (
                    f"{MAX_FAILURES} chains have failed, so {count - len(report.results):,} were not run"
                )
                break
    return report


def has_newest_capability(program: Program, version: str) -> bool:
    """A peer that says it is v3 must have it. Any other is asked to join such a channel."""
    if version.removeprefix("v").startswith("3."):
        return True
    channel = Channel(Random(0), ())
    channel.capability = NEWEST_CAPABILITY
    chain = Chain("newest", channel.orderer)
    chain.add([channel.configuration()])
    return not trial_of(program, chain.blocks).disagreement


def saved_files(path: Path) -> list[Path]:
    """Any other chain could send the peer to orderers that are not ours."""
    files = sorted(path.glob("*.blocks")) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: holds no chain that a campaign saved (*.blocks)")
    for file in files:
        blocks = list(read_blocks(file))
        if len(blocks) < 2 or [block.number for block in blocks] != list(range(len(blocks))):
            raise InputError(f"{file}: is not a chain from its genesis block on, as a campaign saves one")
        if isinstance(
            decode_config(genesis_config(blocks[0])).identify(home_org().enrol("client").serialized), Stranger
        ):
            raise InputError(f"{file}: was not saved by a campaign, so the peer would be no member of its channel")
    return files


def run_saved(setting: Setting, file: Path) -> Finished:
    started, trial = time.monotonic(), trial_of(setting.program, list(judged(list(read_blocks(file)))))
    finished = finish(setting, f"{PROFILE}/{file.stem}", started, trial)
    if finished.failure:
        finished.failure.smallest = smallest_of(setting, trial, file)
    return finished


def run_generated(setting: Setting, seed: int, size: tuple[int, int]) -> Finished:
    started, name = time.monotonic(), f"{PROFILE}/seed-{seed}/{size[0]}"
    chain = generated_chain(seed, *size, setting.left_out)
    trial = first = trial_of(setting.program, chain.blocks)
    excuse = ""
    # A disagreement is put down to a trait only if the chain passes without it.
    for difference, listed in setting.known.differences.items():
        drafts = [block.drafts for block in chain.blocks]
        rest = [[draft for draft in block if listed.trait not in draft.traits] for block in drafts]
        if trial.disagreement and trial.disagreement.kind not in BREAKDOWNS and rest != drafts:
            chain, excuse = chain.like(rest), difference
            trial = trial_of(setting.program, chain.blocks)
    finished = finish(setting, name, started, trial)
    if finished.result.status == "passed" and first.disagreement:
        result = finished.result
        result.status, result.difference, result.message = "known", excuse, first.disagreement.message
    if finished.failure and trial.disagreement and trial.disagreement.kind != "start":
        trial, file = ChainShrinker(setting.program, chain, trial).shrink(), None
        if setting.out:
            setting.out.mkdir(parents=True, exist_ok=True)
            (file := setting.out / f"{file_stem(name)}.blocks").write_bytes(
                b"".join(map(record_of, trial.ledger()))
            )
            file.with_suffix(".log").write_text(trial.log, encoding="utf-8")
        finished.failure.smallest = smallest_of(setting, trial, file)
    return finished


def finish(setting: Setting, name: str, started: float, trial: Trial) -> Finished:
    found, listed = trial.disagreement, setting.known.of_vector(name)
    result = Result(name, PROFILE, "passed", time.monotonic() - started)
    if found:
        excused = listed and found.kind not in BREAKDOWNS
        result.status, result.difference = ("known", listed) if excused else ("failed", "")
        result.kind, result.message = found.kind, found.message
    elif listed:
        result.status, result.kind = "failed", "stale"
        result.message = f"it passes, though the known difference {listed} lists it"
    failure = Failure(name, PROFILE, result.kind, result.message, "") if result.status == "failed" else None
    sent = sum(len(block.raw.envelopes) for block in trial.blocks[1:])
    return Finished(result, sent, totals_of(trial.agreed), failure)


def totals_of(blocks: Sequence[JudgedBlock]) -> Totals:
    codes = Counter(code.name for block in blocks for code in block.outcome.codes)
    traits = Counter(trait for block in blocks for one in block.traits for trait in one)
    odd = sum(not ODD_TRAITS.isdisjoint(one) for block in blocks if not block.is_config for one in block.traits)
    return Totals(len(blocks), codes, traits, odd)


def smallest_of(setting: Setting, trial: Trial, file: Path | None) -> Smallest | None:
    if not (found := trial.disagreement) or found.kind == "start":
        return None
    lines, timeout = list(described(trial.blocks[1 : len(trial.ledger())])), setting.program.timeout
    shown = lines if len(lines) <= _LINES_SHOWN else ["...", *lines[-_LINES_SHOWN:]]
    patience = ["--timeout", f"{timeout:g}"] if timeout != DEFAULT_TIMEOUT else []
    repeat = shlex.join(["eovkit", "conform", "--fabric-peer", setting.typed, *patience, str(file)])
    return Smallest(
        found.message, len(lines), "transaction", shown, *((str(file), repeat) if file else (None, None))
    )


def described(blocks: Sequence[JudgedBlock]) -> Iterator[str]:
    """Each transaction, with its traits and the reference's code."""
    for block in blocks:
        for slot, (transaction, code) in enumerate(
            zip(block.outcome.block.transactions, block.outcome.codes, strict=True)
        ):
            traits = f" [{', '.join(sorted(block.traits[slot]))}]" if block.traits and block.traits[slot] else ""
            yield f"{block.raw.number}:{slot} {one_line('; '.join(deeds_of(transaction)))}{traits}: {code.name}"


def deeds_of(transaction: Transaction) -> Iterator[str]:
    rows = [key.name for key in transaction.writes if key.namespace == LIFECYCLE]
    if transaction.defect or transaction.is_config:
        yield transaction.defect.reason if transaction.defect else "changes the configuration"
    elif defined := [row.removeprefix(_LISTING) for row in rows if row.startswith(_LISTING)]:
        yield f"defines {name_text(defined[0])}"
    else:
        yield f"calls {transaction.contract} with {plural(len(transaction.endorsements), 'endorsement')}"
        deeds = {
            "gets": [key_text(read.key) for read in transaction.reads if isinstance(read, Read)],
            "scans": [range_text(read) for read in transaction.reads if not isinstance(read, Read)],
            "puts": [key_text(key) for key, value in transaction.writes.items() if value],
            "deletes": [key_text(key) for key, value in transaction.writes.items() if not value],
            "sets the policy of": [key_text(key) for key in transaction.policies],
        }
        for verb, keys in deeds.items():
            if shown := ", ".join(key[:_KEY_LENGTH] for key in keys[:_KEYS_SHOWN]):
                yield f"{verb} {shown}" + f" and {len(keys) - _KEYS_SHOWN:,} more" * (len(keys) > _KEYS_SHOWN)
