"""Validates a real ledger again, and compares the result with what it records.

Each block takes one path, as a stream:

1. It is read and decoded, and its hashes and orderers' signatures are checked (`reading`). That makes a `Record`.
2. The engine validates it (`judged`), as a peer with the `database` that the codes show. Where the state is
   unknown, it is checked against the blocks of its `stretch` instead. That makes a `JudgedBlock`.
3. What is wrong with it, and what was not checked, is added up (`Auditor`). That makes its `BlockReport`.

A damaged ledger raises no error. What is wrong with a block travels with it, and what is wrong with a file is
in the reader's `Account` at the end. `explain`, `diff` and `advise` share the first two steps.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain, groupby, zip_longest
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from msgspec.structs import asdict, replace

from eovkit.drivers.engines import LOOKAHEAD, Engine, validate
from eovkit.drivers.sparse import SparsePeers
from eovkit.drivers.variant import Variant
from eovkit.drivers.variant_run import BEFORE_VALIDATION, VariantRun
from eovkit.forensics.audit.database import READ_CODES, Database, DatabaseInference
from eovkit.forensics.audit.report import AuditReport, BlockReport, Finding, TransactionReport, VariantReport
from eovkit.forensics.audit.snapshots import check_start, scratch_store, start_of
from eovkit.forensics.audit.sparse_peers import DEFAULT_PEERS, sparse_peers, with_shares
from eovkit.forensics.audit.states import state_check
from eovkit.forensics.audit.stretch import Stretch
from eovkit.forensics.reading import Account, LedgerReader, Progress, Record, no_progress, opened_ledger
from eovkit.forensics.reading.chain import Start
from eovkit.forensics.state.snapshots import DamagedSnapshot, Snapshot
from eovkit.forensics.text import CODE_NAMES, describe_cause
from eovkit.ledger.channel import Codec
from eovkit.ledger.codes import Code, recorded_code
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import StateStore, require_store
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome, Unsupported
from eovkit.wire.blocks import commit_hash

AuditEngine: TypeAlias = Literal[Engine, "sparse"]


def audit_ledger(
    ledger: Path | str,
    *,
    channel: str | None = None,
    snapshot: Path | str | None = None,
    index: Path | str | None = None,
    state: Path | str | None = None,
    password_file: Path | None = None,
    engine: AuditEngine = "serial",
    seed: int | None = None,
    peers: int = DEFAULT_PEERS,
    store: StateStore | None = None,
    variant: Variant | str | None = None,
    on_block: Callable[[BlockReport], None] = lambda block: None,
    on_progress: Progress = no_progress,
) -> AuditReport:
    """Audit every copy of a channel's blocks that a file, a folder or an archive holds.

    The blocks after a `snapshot` are judged from its state. Those in an `index` are not judged again.
    A peer's LevelDB beside them is compared with what they give. So is `state`: the folder of a snapshot or
    of a LevelDB, or the URL of a CouchDB, whose password is in `password_file` or EOVKIT_COUCHDB_PASSWORD.
    State goes to `store`, which must be empty, or else to a LevelDB that is deleted afterwards.
    The sparse engine spreads the contracts over that many `peers`, and gives `store` the sum of their states.
    A `variant`, or its MODULE:NAME, judges in the place of Fabric's rules. With an index, it must be named.
    `on_progress` hears how many bytes have been read, out of how many.
    """
    if store is not None:
        require_store(store)
        if store.height:
            raise InputError(f"the store holds {store.height} blocks already, and an audit starts from genesis")
    if (snapshot is not None or index is not None) and (engine == "sparse" or store is not None):
        raise InputError("an audit with a snapshot or an index cannot use the sparse engine, or a given store")
    with ExitStack() as stack:
        rules = stack.enter_context(judging_by(variant, engine))
        source = stack.enter_context(opened_ledger(ledger, channel))
        running = stack.enter_context(sparse_peers(source, peers)) if engine == "sparse" else engine
        auditor = Auditor(source.found.channel)
        base = auditor.sound_snapshot(snapshot)
        states = stack.enter_context(state_check(source, base, state, password_file))
        # With a damaged snapshot, the verdicts are not those that an index should have.
        if index is not None and engine != "sparse" and (base or snapshot is None):
            from eovkit.forensics.index import opened_index, updating  # which are built on this file

            update = updating.Update(stack.enter_context(opened_index(index, rules)), source, base, on_progress)
            blocks, finish = update.blocks(engine, seed), partial(update.finish, auditor.report.note_in_place)
        else:
            reader = source.reader(on_progress, start_of(base, source.found))
            store = stack.enter_context(scratch_store(base)) if base else store
            blocks, finish = (
                judged(reader, reader.codec, running, store, seed, reader.start, rules=rules),
                partial(reader.finish),
            )
        for block in stack.enter_context(closing(blocks)):
            on_block(auditor.add(block))
            # Without the state, only Fabric's rules say what a block's writes leave.
            codes = block.codes if block.outcome or not rules.changes_verdicts else []
            states.add(block.record, codes, block.outcome, block.commit_hash)
        report = auditor.finish(finish())
        check_start(report, source.found, base)
        states.finish(report)
        if rules.name:
            idle = rules.parts & {*BEFORE_VALIDATION, "snapshot"} | rules.idle_classes([engine])
            # An index may have all the verdicts, and then no rule is asked.
            report.variant = VariantReport(
                rules.name, sorted(idle | rules.idle_rules() if index is None else idle)
            )
        return with_shares(report, running) if isinstance(running, SparsePeers) else report


FABRICS_RULES = VariantRun()


@contextmanager
def judging_by(variant: Variant | str | None, engine: str = "serial") -> Iterator[VariantRun]:
    """For the whole of a command, since reading a ledger takes rules too."""
    with VariantRun(variant).in_force() as rules:
        rules.require_effect([engine])
        yield rules


class JudgedBlock(NamedTuple):
    record: Record
    outcome: BlockOutcome | None
    """None where the state is unknown."""
    unjudged: str
    """Why there is no outcome, from some block on."""
    codes: list[Code]
    """The codes that stand: the verdicts', or the recorded one where Fabric may give either of two.

    With no outcome they are the recorded ones, and so there are none in an orderer's file.
    """
    commit_hash: bytes | None
    """Computed. Empty for block 0, and None where the blocks do not show all that it covers."""
    taken: dict[int, str]
    """By slot, why a check of the transaction was taken as recorded."""
    objections: dict[int, str]
    """By slot, why the recorded code is wrong."""
    database: Database | None
    """The peer's, if a code up to this block shows it."""


def judged(
    records: Iterable[Record],
    codec: Codec,
    engine: Engine | SparsePeers = "serial",
    store: StateStore | None = None,
    seed: int | None = None,
    start: Start | None = None,
    database: Database | None = None,
    stretch: Stretch | None = None,
    rules: VariantRun = FABRICS_RULES,
) -> Generator[JudgedBlock, None, None]:
    """Every block in order, with all that can be said of it.

    With a `start`, the `store` holds the state at that height, and the records come from a reader with the same
    start. Any blocks before it are judged on their own. `database` is what blocks that are not given have shown.
    A `stretch` takes over if the state after the start becomes unknown, or at once if it has begun already.
    """
    inference = DatabaseInference(database, (start and start.commit_hash) or b"")
    run, highest = Run(codec, engine, seed, inference, rules), -1

    def is_after_start(record: Record) -> bool:
        nonlocal highest
        highest = max(highest, record.block.number)
        return not start or highest >= start.height

    for is_after, part in groupby(records, is_after_start):
        if is_after and stretch and stretch.unjudged:
            yield from run.without_state(part, stretch.unjudged, stretch)
        else:
            yield from run.judge(part, *((store, start, stretch) if is_after else (None, None, None)))


class Run(NamedTuple):
    """How blocks are judged: by the engine for as long as the state is known, and as stretches from there."""

    codec: Codec
    engine: Engine | SparsePeers
    seed: int | None
    inference: DatabaseInference
    rules: VariantRun

    def judge(
        self, records: Iterator[Record], store: StateStore | None, start: Start | None, stretch: Stretch | None
    ) -> Iterator[JudgedBlock]:
        in_engine, unjudged = deque[Record](), ""
        digest = start.commit_hash if start else b""

        def blocks() -> Iterator[Block]:
            for record in records:
                in_engine.append(record)
                self.inference.learn(record)
                if record.obstacle:
                    return
                yield with_record(record, self.inference.is_couchdb(record.block.number))

        with ExitStack() as stack:
            if store is None and not isinstance(self.engine, SparsePeers):
                store = stack.enter_context(scratch_store())
            # The serial engine takes one block at a time. The others' point is to work on several at once.
            lookahead = 1 if self.engine == "serial" else LOOKAHEAD
            outcomes = validate(
                blocks(), store, self.codec, self.engine, self.rules.variant, seed=self.seed, lookahead=lookahead
            )
            for outcome in stack.enter_context(closing(outcomes)):
                if unjudged := beyond_the_rules(outcome):
                    break
                block = self.compared(in_engine.popleft(), outcome, digest)
                digest = (block.record.commit_hash or None) if block.commit_hash is None else block.commit_hash
                yield block
        if in_engine:
            yield from self.without_state(chain(in_engine, records), unjudged or in_engine[0].obstacle, stretch)

    def compared(self, record: Record, outcome: BlockOutcome, hash_before: bytes | None) -> JudgedBlock:
        number, codes, objections = record.block.number, outcome.codes, {}
        database = self.inference.shown_by(number)
        for slot, (verdict, recorded) in enumerate(zip(outcome.verdicts, record.codes, strict=False)):
            if recorded == verdict.alternative:
                codes[slot] = Code(recorded)
            elif recorded != verdict.code:
                why = f": {describe_cause(verdict.cause)}" if verdict.cause else ""
                if database and Code.INVALID_WRITESET in (recorded, verdict.code):
                    why += f"; {database}"
                objections[slot] = (
                    f"{'the variant gives' if self.rules.name else 'the rules give'} {verdict.code.name}{why}"
                )
        digest = (
            None if hash_before is None else commit_hash(codes, outcome.updates, hash_before) if number else b""
        )
        taken = {slot: verdict.taken for slot, verdict in enumerate(outcome.verdicts) if verdict.taken}
        return JudgedBlock(record, outcome, "", codes, digest, taken, objections, database)

    def without_state(
        self, records: Iterable[Record], unjudged: str, stretch: Stretch | None
    ) -> Iterator[JudgedBlock]:
        with ExitStack() as stack:
            stretch = stretch or Stretch(stack.enter_context(scratch_store()))
            stretch.unjudged = unjudged
            for record in records:
                self.inference.learn(record)
                database = self.inference.shown_by(record.block.number)
                codes, digest, objections = stretch.check(record, database)
                if self.rules.changes_verdicts:  # a stretch knows Fabric's rules alone
                    digest, objections = None, {}
                taken = dict.fromkeys(range(len(codes)), unjudged)
                yield JudgedBlock(record, None, unjudged, codes, digest, taken, objections, database)


def with_record(record: Record, on_couchdb: bool) -> Block:
    """The block, with what the rules may need to know of the peer that stored it."""
    transactions = list(record.block.transactions)
    for slot, (transaction, code) in enumerate(zip_longest(transactions, record.codes[: len(transactions)])):
        if code == Code.NOT_VALIDATED:
            transaction = transaction.as_first_released()
        transactions[slot] = replace(transaction, recorded=recorded_code(code), on_couchdb=on_couchdb)
    return Block(record.block.number, tuple(transactions))


@contextmanager
def judged_in_order(
    reader: LedgerReader, snapshot: Snapshot | None = None, rules: VariantRun = FABRICS_RULES
) -> Iterator[Iterator[JudgedBlock]]:
    """For the commands that need one chain. A block that stands after a later one, or twice, is left out.

    With a snapshot, the reader must have its start.
    """

    def ascending() -> Iterator[Record]:
        last = -1
        for record in reader:
            if record.block.number > last:
                last = record.block.number
                yield record

    with (
        scratch_store(snapshot) as store,
        closing(judged(ascending(), reader.codec, store=store, start=reader.start, rules=rules)) as blocks,
    ):
        yield blocks


def beyond_the_rules(outcome: BlockOutcome) -> str:
    """Why a block cannot be judged, if it cannot. The state after it is then unknown as well."""
    for slot, verdict in enumerate(outcome.verdicts):
        if isinstance(verdict.cause, Unsupported) and not verdict.taken:
            return f"at transaction {outcome.block.number}:{slot}, {verdict.cause.reason}, and no code is recorded"
    return ""


class Auditor:
    """Adds up the report."""

    def __init__(self, channel: str) -> None:
        self.report = AuditReport(channel)
        self.diverged = False

    def sound_snapshot(self, folder: Path | str | None) -> Snapshot | None:
        """A damaged one is a finding, and the blocks are then checked without it."""
        try:
            return None if folder is None else Snapshot(folder)
        except DamagedSnapshot as error:
            self.report.note(Finding("damage", 0, f"{error}. The snapshot was not used."))
            return None

    def add(self, judged_block: JudgedBlock) -> BlockReport:
        record, codes, digest, report = (
            judged_block.record,
            judged_block.codes,
            judged_block.commit_hash,
            self.report,
        )
        block = record.block
        for problem in record.problems:
            report.note(Finding("chain", block.number, problem))
        for slot, objection in judged_block.objections.items():
            subject = f"transaction {block.number}:{slot} ({block.transactions[slot].tx_id})"
            message = f"{subject} is recorded as {CODE_NAMES[record.codes[slot]]}, but {objection}"
            report.note(Finding("code", block.number, message + record.origin))
        self.compare_commit_hash(record, digest)
        if judged_block.outcome:
            report.judged_blocks += 1
            report.compared_codes += min(len(record.codes), len(codes)) - len(judged_block.taken)
            if not judged_block.database:
                judgements = zip(block.transactions, codes, strict=True)
                report.assumed_leveldb += sum(code in READ_CODES for one, code in judgements if one.refused_write)
        else:
            report.unjudged = judged_block.unjudged
        report.counts.update([CODE_NAMES[code] for code in codes])
        report.taken_as_recorded.update(judged_block.taken.values())
        report.database = judged_block.database or report.database
        report.last_block, report.last_hash = block.number, record.raw.header_hash().hex()
        if not report.block_count:
            report.first_block, report.first_hash = report.last_block, report.last_hash
        report.block_count += 1
        report.transaction_count += len(block.transactions)
        txs = [
            TransactionReport(
                "" if transaction.id_omitted else transaction.tx_id,
                CODE_NAMES[codes[slot]] if codes else None,
                CODE_NAMES[record.codes[slot]] if slot < len(record.codes) else None,
            )
            for slot, transaction in enumerate(block.transactions)
        ]
        return BlockReport(block.number, None if digest is None else digest.hex(), txs)

    def compare_commit_hash(self, record: Record, digest: bytes | None) -> None:
        if not record.commit_hash:
            return
        if digest is None:
            self.report.unchecked_hashes += 1
            return
        self.report.compared_hashes += 1
        differs = record.commit_hash != digest
        # Each hash covers the one before, so only the start of a run of differences is news.
        if differs and not self.diverged:
            message = f"its commit hash is recorded as {record.commit_hash.hex()}, but is {digest.hex()}"
            self.report.note(Finding("commit-hash", record.block.number, message + record.origin))
        self.diverged = differs

    def finish(self, account: Account) -> AuditReport:
        for message, last_good in account.damage:
            self.report.note(Finding("damage", last_good + 1, f"{message}. The last good block is {last_good}."))
        return replace(self.report, copies=account.copies, unread=account.unread, **asdict(account.checked))
