"""Walks two ledgers of a channel side by side to where they part, and says which side follows the rules."""

from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Literal, TypeAlias

from msgspec import Struct, field
from msgspec.structs import replace

from eovkit.drivers.variant import Variant
from eovkit.drivers.variant_run import VariantRun
from eovkit.forensics.audit import judged_in_order, judging_by
from eovkit.forensics.audit.snapshots import start_of
from eovkit.forensics.explain import concerns_any_of
from eovkit.forensics.explain.explanation import Explanation
from eovkit.forensics.explain.history import LedgerHistory
from eovkit.forensics.explain.reasons import explanation_of
from eovkit.forensics.reading import LedgerReader, Progress, Record, Source, no_progress, opened_ledger
from eovkit.forensics.reading.chain import Start
from eovkit.forensics.reading.search import Unread
from eovkit.forensics.state.snapshots import Snapshot
from eovkit.forensics.text import CODE_NAMES, exact_name, key_text, one_line
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import Key
from eovkit.ledger.verdict import BlockOutcome
from eovkit.validation.rules import OLD_POLICY_CODES
from eovkit.wire.blocks import commit_hash
from eovkit.wire.blocks.integrity import signature_problem

Relation: TypeAlias = Literal["same", "behind", "forked"]
Side: TypeAlias = Literal["A", "B"]
SIDES: tuple[Side, Side] = ("A", "B")

MAX_WRITES_SEARCHED = 1000

_TAKEN_CODES = {code.name for code in (*OLD_POLICY_CODES, Code.BAD_CREATOR_SIGNATURE, Code.NOT_VALIDATED)}
"""Those that a check can give which is taken as recorded."""


class Extent(Struct):
    first_block: int
    last_block: int
    damage: str | None = None
    unread: list[Unread] = field(default_factory=list)


class Fork(Struct, frozen=True):
    """`a` and `b` are what each side has there. `follows_rules` is None where that cannot be told."""

    kind: Literal["network", "transaction", "header", "code", "commit-hash"]
    block: int
    a: str
    b: str
    tx: str | None = None
    contract: str | None = None
    key: str | None = None
    key_text: str | None = None
    follows_rules: Literal["A", "B", "both", "neither"] | None = None
    why: str = ""
    may_be_earlier: bool = False
    """The block before was not compared, since one side lacks it."""
    explanation: Explanation | None = None


class Comparison(Struct, frozen=True):
    channel: str
    result: Relation
    behind: Side | None
    compared_blocks: int
    compared_codes: bool
    """Whether both sides record codes. An orderer's does not."""
    a: Extent
    b: Extent
    fork: Fork | None


def diff(
    a: Path | str,
    b: Path | str,
    *,
    channel: str | None = None,
    snapshot: Path | str | None = None,
    variant: Variant | str | None = None,
    on_progress: Progress = no_progress,
) -> Comparison:
    """Only the blocks that both hold are compared. They are validated only if they differ, from `snapshot` on."""
    base = None if snapshot is None else Snapshot(snapshot)
    with judging_by(variant) as rules, opened_ledger(a, channel) as first, opened_ledger(b, channel) as second:
        start = start_of(base, first.found, second.found)
        readers = first.reader(on_progress, start), second.reader(start=start)
        extents, fork, count, with_codes = (Extent(-1, -1), Extent(-1, -1)), None, 0, False
        if readers[0].channel != readers[1].channel:
            raise InputError(f"{a} holds the channel {readers[0].channel}, and {b} holds {readers[1].channel}")
        agreed = -1
        for ours, theirs in side_by_side(*map(noting_extent, readers, extents)):
            if ours and theirs and not fork:
                count += 1
                with_codes |= bool(ours.block.number and ours.codes and theirs.codes)
                if fork := fork_between(ours, theirs):
                    fork = replace(fork, may_be_earlier=fork.block != agreed + 1)
                    fork = with_ruling(fork, (ours, theirs), (first, second), base, start, rules)
                agreed = ours.block.number
        for extent, reader in zip(extents, readers, strict=True):
            account = reader.finish()
            extent.damage, extent.unread = account.flaw, account.unread
    if not count:
        held = [
            f"{path} has blocks {one.first_block} to {one.last_block}"
            for path, one in zip((a, b), extents, strict=True)
        ]
        raise InputError(f"{held[0]}, and {held[1]}, so they have no block in common")
    lead = extents[0].last_block - extents[1].last_block
    behind = SIDES[lead > 0] if lead else None
    result: Relation = "forked" if fork else "behind" if behind else "same"
    return Comparison(readers[0].channel, result, None if fork else behind, count, with_codes, *extents, fork)


def noting_extent(reader: LedgerReader, extent: Extent) -> Iterator[Record]:
    for record in reader:
        extent.first_block = record.block.number if extent.first_block < 0 else extent.first_block
        extent.last_block = record.block.number
        yield record


def side_by_side(
    first: Iterator[Record], second: Iterator[Record]
) -> Iterator[tuple[Record | None, Record | None]]:
    ours, theirs = next(first, None), next(second, None)
    while numbers := [record.block.number for record in (ours, theirs) if record]:
        due = [record if record and record.block.number == min(numbers) else None for record in (ours, theirs)]
        yield due[0], due[1]
        ours, theirs = next(first, None) if due[0] else ours, next(second, None) if due[1] else theirs


def fork_between(ours: Record, theirs: Record) -> Fork | None:
    """Orderers' signatures may rightly differ, and so are not compared."""
    number = ours.block.number
    for slot, (one, other) in enumerate(zip_longest(ours.raw.envelopes, theirs.raw.envelopes)):
        if one != other:
            txs = [
                side.block.transactions[slot] if slot < len(side.raw.envelopes) else None
                for side in (ours, theirs)
            ]
            a, b = (f"id {one_line(tx.tx_id)}" if tx else "no transaction" for tx in txs)
            writes = [tx.written if tx else {} for tx in txs]
            differing = sorted({key for key, _ in writes[0].items() ^ writes[1].items()})
            return at_key(
                Fork("transaction", number, a, b + ", with other bytes" * (a == b), f"{number}:{slot}"), differing
            )
    if (headers := [side.raw.header_hash().hex() for side in (ours, theirs)])[0] != headers[1]:
        return Fork("header", number, headers[0], headers[1])
    if ours.codes and theirs.codes and ours.codes != theirs.codes:
        slot, codes = next(
            pair for pair in enumerate(zip_longest(ours.codes, theirs.codes)) if len(set(pair[1])) > 1
        )
        a, b = ("no code" if code is None else CODE_NAMES[code] for code in codes)
        written = [key for tx in ours.block.transactions[slot : slot + 1] for key in sorted(tx.written)]
        return at_key(Fork("code", number, a, b, f"{number}:{slot}"), written if Code.VALID in codes else [])
    if ours.commit_hash and theirs.commit_hash and ours.commit_hash != theirs.commit_hash:
        return Fork("commit-hash", number, ours.commit_hash.hex(), theirs.commit_hash.hex())
    return None


def at_key(fork: Fork, keys: Sequence[Key]) -> Fork:
    if not keys:
        return fork
    return replace(fork, contract=keys[0].namespace, key=exact_name(keys[0]), key_text=key_text(keys[0]))


def with_ruling(
    fork: Fork,
    records: tuple[Record, Record],
    sources: tuple[Source, Source],
    base: Snapshot | None,
    start: Start | None,
    rules: VariantRun,
) -> Fork:
    if fork.kind in ("transaction", "header"):
        return by_the_chain(fork, records) if fork.block else by_the_genesis(fork, records, sources)
    # Up to here the two hold the same transactions, so either will do that starts from genesis.
    attempts = (by_the_rules(fork, records, source.reader(start=start), base, rules) for source in sources)
    first = next(attempts)
    if fork.kind == "code" and Code.INVALID_WRITESET.name in (fork.a, fork.b):
        txs = records[0].block.transactions
        if any(tx.refused_write and fork.tx == f"{fork.block}:{slot}" for slot, tx in enumerate(txs)):
            return by_the_databases(first, next(attempts))
    return first if first.follows_rules else next(attempts)


def by_the_databases(a: Fork, b: Fork) -> Fork:
    """Each is the ruling by one side's own ledger, which shows what kind of database that peer has."""
    if (a.follows_rules, b.follows_rules) == SIDES:
        couch, level = SIDES if a.a == Code.INVALID_WRITESET.name else SIDES[::-1]
        why = (
            f"The databases differ: {couch} has CouchDB and {level} has LevelDB. A channel's peers need one kind."
        )
        return replace(a if couch == "A" else b, follows_rules="both", why=why)
    if not a.follows_rules or not b.follows_rules:
        unknown = b if a.follows_rules else a
        return replace(
            unknown, why=f"The databases may differ, since only CouchDB refuses its write. {unknown.why}"
        )
    return replace(a, follows_rules=sound_side([a.follows_rules == "A", b.follows_rules == "B"]))


def by_the_chain(fork: Fork, records: tuple[Record, Record]) -> Fork:
    """A side that lacks the configuration has its signatures checked by the other's."""
    config = records[0].config or records[1].config
    flaws = [next(iter(one.problems), config and signature_problem(one.raw, config)) for one in records]
    why = " ".join(f"In {side}, {flaw}." for side, flaw in zip(SIDES, flaws, strict=True) if flaw)
    if not config:
        unchecked = "No config block comes before it, so the orderers' signatures cannot be checked."
        follows = sound_side([not flaw for flaw in flaws]) if any(flaws) else None
        return replace(fork, follows_rules=follows, why=f"{why} {unchecked}".strip())
    why = why or "The orderers signed both blocks, so ordering itself forked."
    return replace(fork, follows_rules=sound_side([not flaw for flaw in flaws]), why=why)


def by_the_genesis(fork: Fork, records: tuple[Record, Record], sources: tuple[Source, Source]) -> Fork:
    """No orderer signs a genesis block. Only its own data hash, and the link from block 1, vouch for it."""
    hashes, flaws = [one.raw.header_hash() for one in records], []
    for record, digest, source in zip(records, hashes, sources, strict=True):
        links = [raw.previous_hash for raw in islice(source.blocks(), 2) if raw.number == 1]
        unlinked = "block 1 follows another genesis block" if links and links[0] != digest else ""
        flaws.append(next(iter(record.problems), unlinked))
    if not any(flaws):
        why = "Two networks may each have a channel of this name, and a channel that is made again starts anew."
        return Fork("network", 0, hashes[0].hex(), hashes[1].hex(), why=why)
    why = " ".join(f"In {side}, {flaw}." for side, flaw in zip(SIDES, flaws, strict=True) if flaw)
    return replace(fork, follows_rules=sound_side([not flaw for flaw in flaws]), why=why)


def by_the_rules(
    fork: Fork, records: tuple[Record, Record], reader: LedgerReader, base: Snapshot | None, rules: VariantRun
) -> Fork:
    digest = b""
    past = LedgerHistory(reader.codec, concerns_any_of(records[0].block.transactions))
    past.start_from(base.entries() if base else ())
    with judged_in_order(reader, base, rules) as blocks:
        for block in blocks:
            if base and block.record.block.number == base.height:
                digest = base.commit_hash
            if not block.outcome:
                if base and block.record.block.number < base.height <= fork.block:
                    continue
                return replace(fork, why=f"The rules cannot be run, because {one_line(block.unjudged)}.")
            codes = []
            for moment in past.moments(block):
                codes.append(Code[moment.actor.code or ""])
                if moment.verdict and str(moment.actor.position) == fork.tx:
                    if moment.verdict.taken and not _TAKEN_CODES.isdisjoint((fork.a, fork.b)):
                        why = "They differ in a check that cannot be made again, because"
                        return replace(fork, why=f"{why} {one_line(moment.verdict.taken)}.")
                    allowed = {
                        code.name for code in (moment.verdict.code, moment.verdict.alternative) if code is not None
                    }
                    follows = sound_side([code in allowed for code in (fork.a, fork.b)])
                    explanation = replace(explanation_of(moment, past), recorded=None)
                    return replace(
                        fork,
                        follows_rules=follows,
                        why=f"The rules give {' or '.join(sorted(allowed))}.",
                        explanation=explanation,
                    )
            if block.record.block.number == fork.block:
                return by_commit_hash(fork, block.outcome, codes, digest)
            digest = commit_hash(codes, block.outcome.updates, digest) if block.record.block.number else b""
    return fork


def by_commit_hash(fork: Fork, outcome: BlockOutcome, codes: list[Code], previous: bytes) -> Fork:
    """A hash does not say what went into it. The one guess made is that a single key was left out."""
    if fork.kind == "code":
        return replace(
            fork, follows_rules=SIDES[fork.b == "no code"], why="A block has one code for each transaction."
        )
    right, updates = commit_hash(codes, outcome.updates, previous).hex(), outcome.updates
    fork = replace(fork, follows_rules=sound_side([digest == right for digest in (fork.a, fork.b)]))
    if fork.may_be_earlier:
        return replace(fork, why="A commit hash covers every block before it, so the cause may be in any of them.")
    for key in sorted(updates) if len(updates) <= MAX_WRITES_SEARCHED else ():
        if commit_hash(codes, {k: v for k, v in updates.items() if k != key}, previous).hex() in (fork.a, fork.b):
            why = "The codes agree. The wrong hash is what the block would have without its write of this key."
            return replace(at_key(fork, [key]), tx=str(updates[key].version), why=why)
    return replace(
        fork, why="The codes agree, so one side wrote other state. A block does not hold what its peer wrote."
    )


def sound_side(sound: list[bool]) -> Literal["A", "B", "both", "neither"]:
    return "both" if all(sound) else SIDES[sound[1]] if any(sound) else "neither"
