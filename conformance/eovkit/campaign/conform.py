"""Runs a campaign: its chains side by side, each on a fresh peer, and what comes of them as one report."""

import math
import shlex
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from fabric_protos.common import configuration_pb2
from msgspec import Struct, field

from eovkit.campaign.chains import Chain, JudgedBlock, judged
from eovkit.campaign.channel import NEWEST_CAPABILITY, Channel
from eovkit.campaign.peer import ORDERER_ADDRESS, Program, home_org
from eovkit.campaign.traffic import ODD_TRAITS, TRAITS, generated_chain
from eovkit.campaign.trials import BREAKDOWNS, ChainShrinker, Trial, trial_of
from eovkit.forensics.text import key_text, name_text, one_line, plural, range_text
from eovkit.ledger.channel import Stranger
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.transaction import Read, Transaction
from eovkit.sparse.filters import EVERYTHING
from eovkit.suite.adapter import DEFAULT_TIMEOUT
from eovkit.suite.cases import Known, Result, load_known
from eovkit.suite.conform import Failure, Smallest, file_stem, require_folder
from eovkit.suite.executors import workers_for
from eovkit.wire.blocks import record_of
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.codec import definition_listing
from eovkit.wire.config import capabilities_of
from eovkit.wire.config.loading import channel_group_of
from eovkit.wire.config.updates import elements_of
from eovkit.wire.verifier import BlockVerifier

DEFAULT_TRANSACTIONS = 10_000
CHAIN_LENGTH = 2_500
"""In transactions."""
MAX_FAILURES = 10
PROFILE = "campaign"

_NEWEST_TRAITS = ("capability-v3", *(trait for trait in ODD_TRAITS if "ed25519" in trait))
_LINES_SHOWN, _KEYS_SHOWN, _KEY_LENGTH = 20, 3, 40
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
    known: Counter[str] = field(default_factory=Counter)
    stopped: str | None = None

    @property
    def transactions(self) -> int:
        return self.totals.codes.total()

    @property
    def conforms(self) -> bool:
        return bool(self.transactions) and not self.failed


class Subject(NamedTuple):
    """The peer under test, and all else that is the same for every chain."""

    program: Program
    typed: str
    """The program as the user named it."""
    known: Known
    left_out: Sequence[str]
    out: Path | None


class ChainReport(NamedTuple):
    result: Result
    sent: int
    totals: Totals
    excuses: Sequence[str]
    """The known differences that it showed."""
    failure: Failure | None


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
    for name, difference in differences.differences.items():
        if stray := [one for one in difference.vectors if not one.lower().startswith(f"{PROFILE}/")]:
            raise InputError(
                f"{known}: {name}: there is no chain {stray[0]}. They are named like campaign/seed-0/1"
            )
    require_folder(out)
    files = {file: capabilities_in(file) for path in saved for file in saved_files(path)}
    with TemporaryDirectory(prefix="eovkit-", ignore_cleanup_errors=True) as scratch, workers_for(jobs) as workers:
        program = Program(str(Path(found).absolute()), timeout, Path(scratch))
        version = program.version()
        left_out = [] if has_newest_capability(program, version) else sorted(_NEWEST_TRAITS)
        if too_new := [file for file in files if left_out and NEWEST_CAPABILITY in files[file]]:
            raise InputError(f"{too_new[0]}: has the capability {NEWEST_CAPABILITY}, which {binary} lacks")
        subject = Subject(program, binary, differences, left_out, out)
        report = CampaignReport(f"{binary} {version}".strip(), [] if files else left_out)
        if files:
            count, chains = len(files), workers.map(partial(run_saved, subject), files)
        else:
            count = math.ceil(transactions / CHAIN_LENGTH)
            chains = workers.map(partial(run_generated, subject, seed, transactions), range(count))
        for result, sent, totals, excuses, failure in chains:
            report.results.append(result)
            report.sent += sent
            report.totals.add(totals)
            report.known.update(excuses)
            report.failed += [failure] if failure else []
            on_progress(len(report.results), count)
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
    found = trial_of(program, chain.blocks).disagreement
    return not (found and found.kind == "join")


def saved_files(path: Path) -> list[Path]:
    files = sorted(one for one in path.iterdir() if one.suffix.lower() != ".log") if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: holds no chain that a campaign saved")
    return files


def capabilities_in(file: Path) -> set[str]:
    """Those that a saved chain's channel ever has. Refuses a damaged chain, or one that names other nodes."""
    blocks = list(read_blocks(file))
    if len(blocks) < 2 or blocks[0].number:
        raise InputError(f"{file}: is not a chain from its genesis block on, as a campaign saves one")
    try:
        verifier = BlockVerifier.from_genesis(blocks[0], EVERYTHING)
        is_ours = not isinstance(verifier.config.identify(home_org().enrol("client").serialized), Stranger)
        configs = {verifier.config.envelope}
        for block in blocks[1:] if is_ours else ():
            verifier.accept_whole(block)
            configs.add(verifier.config.envelope)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    channels = [*map(channel_group_of, configs)]
    if not is_ours or any(map(names_other_nodes, channels)):
        raise InputError(
            f"{file}: was not saved by a campaign, so the peer would be no member, or call other nodes"
        )
    return {name for channel in channels for name in capabilities_of(channel)}


def names_other_nodes(channel: Any) -> bool:
    ours = configuration_pb2.OrdererAddresses(addresses=[ORDERER_ADDRESS]).SerializeToString()
    addresses = ("/Endpoints", "/OrdererAddresses", "/AnchorPeers", "/Orderers")
    values = ((place.path, element) for place, element in elements_of(channel).items() if place.kind == "value")
    return any(path.endswith(addresses) and element.value != ours for path, element in values)


def run_saved(subject: Subject, file: Path) -> ChainReport:
    started, trial = time.monotonic(), trial_of(subject.program, list(judged(list(read_blocks(file)))))
    report = report_of(subject, f"{PROFILE}/{file.stem}", started, trial, trial, [])
    if report.failure:
        report.failure.smallest = smallest_of(subject, trial, file)
    return report


def run_generated(subject: Subject, seed: int, transactions: int, number: int) -> ChainReport:
    """A disagreement is put down to a trait if its smallest case has that, and the chain passes without it."""
    started, name = time.monotonic(), f"{PROFILE}/seed-{seed}/{number}"
    chain = generated_chain(
        seed, number, min(CHAIN_LENGTH, transactions - number * CHAIN_LENGTH), subject.left_out
    )
    first = trial = smallest = trial_of(subject.program, chain.blocks)
    excuses: list[str] = []
    while (found := trial.disagreement) and found.block:
        smallest = ChainShrinker(subject.program, chain, trial).shrink()
        traits = {trait for block in smallest.blocks for one in block.traits for trait in one}
        fitting = [(key, one.trait) for key, one in subject.known.differences.items() if one.trait in traits]
        if found.kind in BREAKDOWNS or not fitting:
            break
        excuse, trait = fitting[0]
        excuses.append(excuse)
        chain = chain.like(
            [draft for draft in block.drafts if trait not in draft.traits] for block in chain.blocks
        )
        trial = trial_of(subject.program, chain.blocks)
    report = report_of(subject, name, started, first, trial, excuses)
    if report.failure and found and found.block:
        file, remark = None, ""
        try:
            file = save(smallest, subject.out, name) if subject.out else None
        except OSError as error:
            remark = f"\nIt could not be saved in {subject.out}: {error.strerror}"
        report.failure.smallest = smallest_of(subject, smallest, file, remark)
    return report


def save(trial: Trial, folder: Path, name: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (file := folder / f"{file_stem(name)}.blocks").write_bytes(b"".join(map(record_of, trial.ledger())))
    file.with_suffix(".log").write_text(trial.log, encoding="utf-8")
    return file


def report_of(
    subject: Subject, name: str, started: float, first: Trial, last: Trial, excuses: list[str]
) -> ChainReport:
    """`last` is the `first` trial again, without the traits of the `excuses`."""
    result, listed = Result(name, PROFILE, "passed", time.monotonic() - started), subject.known.of_vector(name)
    if found := last.disagreement or first.disagreement:
        result.kind, result.message = found.kind, found.message
        is_excused = not last.disagreement or (listed and found.kind not in BREAKDOWNS)
        excuses = list(dict.fromkeys(filter(None, [*excuses, listed]))) if is_excused else []
        result.status, result.difference = "known" if is_excused else "failed", ", ".join(excuses)
    elif listed:
        result.status, result.kind = "failed", "stale"
        result.message = f"it passes, though the known difference {listed} lists it"
    failure = Failure(name, PROFILE, result.kind, result.message, "") if result.status == "failed" else None
    sent = sum(len(block.raw.envelopes) for block in first.blocks[1:])
    return ChainReport(result, sent, totals_of(last.agreed), excuses, failure)


def totals_of(blocks: Sequence[JudgedBlock]) -> Totals:
    codes = Counter(code.name for block in blocks for code in block.outcome.codes)
    traits = Counter(trait for block in blocks for one in block.traits for trait in one)
    odd = sum(not ODD_TRAITS.isdisjoint(one) for block in blocks if not block.is_config for one in block.traits)
    return Totals(len(blocks), codes, traits, odd)


def smallest_of(subject: Subject, trial: Trial, file: Path | None, remark: str = "") -> Smallest | None:
    if not (found := trial.disagreement) or not found.block:
        return None
    lines, timeout = list(described(trial.blocks[1 : len(trial.ledger())])), subject.program.timeout
    shown = lines if len(lines) <= _LINES_SHOWN else ["...", *lines[-_LINES_SHOWN:]]
    patience = ["--timeout", f"{timeout:g}"] if timeout != DEFAULT_TIMEOUT else []
    repeat = shlex.join(["eovkit", "conform", "--fabric-peer", subject.typed, *patience, str(file)])
    return Smallest(
        found.message + remark, len(lines), "transaction", shown, *((str(file), repeat) if file else (None, None))
    )


def described(blocks: Sequence[JudgedBlock]) -> Iterator[str]:
    """Each transaction, with its traits and the reference's code."""
    for block in blocks:
        for slot, (transaction, code) in enumerate(
            zip(block.outcome.block.transactions, block.outcome.codes, strict=True)
        ):
            traits = f" [{', '.join(sorted(block.traits[slot]))}]" if block.traits and block.traits[slot] else ""
            yield f"{block.raw.number}:{slot} {one_line('; '.join(phrases_for(transaction)))}{traits}: {code.name}"


def phrases_for(transaction: Transaction) -> Iterator[str]:
    rows = [key.name for key in transaction.writes if key.namespace == LIFECYCLE]
    if transaction.defect or transaction.is_config:
        yield transaction.defect.reason if transaction.defect else "changes the configuration"
    elif defined := [row.removeprefix(_LISTING) for row in rows if row.startswith(_LISTING)]:
        yield f"defines {name_text(defined[0])}"
    else:
        yield f"calls {transaction.contract} with {plural(len(transaction.endorsements), 'endorsement')}"
        named = {
            "gets": [key_text(read.key) for read in transaction.reads if isinstance(read, Read)],
            "scans": [range_text(read) for read in transaction.reads if not isinstance(read, Read)],
            "puts": [key_text(key) for key, value in transaction.writes.items() if value],
            "deletes": [key_text(key) for key, value in transaction.writes.items() if not value],
            "sets the policy of": [key_text(key) for key in transaction.policies],
        }
        for verb, keys in named.items():
            if shown := ", ".join(
                key[:_KEY_LENGTH] + "..." * (len(key) > _KEY_LENGTH) for key in keys[:_KEYS_SHOWN]
            ):
                yield f"{verb} {shown}" + f" and {len(keys) - _KEYS_SHOWN:,} more" * (len(keys) > _KEYS_SHOWN)
