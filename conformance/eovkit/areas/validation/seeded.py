"""Seeded faults in the rules of validation: how reads are checked, what is written, and which policy applies."""

from collections.abc import Iterable

from msgspec.structs import replace

from eovkit.areas.validation.variants import VARIANTS
from eovkit.ledger.channel import ChannelConfig, Definition
from eovkit.ledger.codes import Code
from eovkit.ledger.policy import Policy, Quorum
from eovkit.ledger.state import LIFECYCLE, Entry, Key, KeyRange, Position
from eovkit.ledger.transaction import Block, RangeRead, RangeSummary, Read, Transaction
from eovkit.ledger.verdict import BlockOutcome, Phantom, StaleRead, Verdict
from eovkit.suite.profile import Fault, Origin, Right, faults_in, overriding
from eovkit.validation.rules import (
    IMPLICIT_COLLECTION,
    Credentials,
    Failure,
    View,
    check_form,
    check_get,
    check_range,
    check_reads,
    checked_namespaces,
    judge,
    policy_for,
    updates_of,
)
from eovkit.validation.serial import SerialValidator

Reads = Right[Failure | None]
Get = Right[StaleRead | None]
Range = Right[Phantom | None]


Updates = dict[Key, Entry]


Judge = Right[Verdict]
Namespaces = dict[str, list[Key]]
Chosen = tuple[str, Policy]

_MODELLED: dict[str, tuple[Origin, str]] = {
    "fabric-1.4": ("misreading", "An upgrade rejects every call of its contract in the block, as in Fabric 1.4."),
    "queued-ids": ("misreading", "Ids count as used once their block arrives."),
    "unseen-block": ("misreading", "Reads are checked against the previous block's state alone."),
    "unseen-inserts": ("history", "Only the keys that a range returned are checked again (Fabric, 163721769)."),
}


# How gets and ranges are checked


def is_private(read: Read | RangeRead) -> bool:
    return isinstance(read, Read) and bool(read.key.collection)


def with_reads(transaction: Transaction, reads: Iterable[Read | RangeRead]) -> Transaction:
    return replace(transaction, reads=tuple(reads))


@overriding(check_reads, "ranges")
def ranges_before_gets(right: Reads, tx: Transaction, view: View) -> Failure | None:
    """A namespace's ranges are checked before its gets."""
    return right(with_reads(tx, sorted(tx.reads, key=lambda read: (read.namespace, isinstance(read, Read)))), view)


@overriding(check_reads, "ranges")
def all_gets_first(right: Reads, tx: Transaction, view: View) -> Failure | None:
    """The gets of every namespace are checked before any range."""
    return right(with_reads(tx, sorted(tx.reads, key=lambda read: isinstance(read, RangeRead))), view)


@overriding(check_reads, "envelopes")
def private_gets_first(right: Reads, tx: Transaction, view: View) -> Failure | None:
    """Private gets are checked before ranges."""
    return right(with_reads(tx, sorted(tx.reads, key=is_private, reverse=True)), view)


@overriding(check_reads, "envelopes")
def private_gets_unchecked(right: Reads, tx: Transaction, view: View) -> Failure | None:
    """Reads of private data are left to the peers that hold it."""
    return right(with_reads(tx, (read for read in tx.reads if not is_private(read))), view)


@overriding(check_reads, "endorsement")
def definition_reads_unchecked(right: Reads, tx: Transaction, view: View) -> Failure | None:
    """A call's read of its contract's definition is not checked."""
    return right(with_reads(tx, (read for read in tx.reads if read.namespace != LIFECYCLE)), view)


@overriding(check_reads, "ranges")
def phantom_called_mvcc(right: Reads, tx: Transaction, view: View) -> Failure | None:
    """A range's results count as gets, so that an update of one is a read conflict."""
    scans = [read.results for read in tx.reads if isinstance(read, RangeRead) and isinstance(read.results, tuple)]
    failure = right(with_reads(tx, (result for results in scans for result in results)), view)
    return failure if failure and failure.code is Code.MVCC_READ_CONFLICT else right(tx, view)


@overriding(check_get, "mvcc")
def absent_gets_unchecked(right: Get, index: int, read: Read, view: View) -> StaleRead | None:
    """A get that found nothing has no version to check."""
    return right(index, read, view) if read.version else None


@overriding(check_get, "mvcc")
def block_boundaries_ignored(right: Get, index: int, read: Read, view: View) -> StaleRead | None:
    """A get passes if the versions agree, even after a write in its block."""
    return right(index, read, replace(view, written=()))


@overriding(check_get, "mvcc")
def versions_by_block_alone(right: Get, index: int, read: Read, view: View) -> StaleRead | None:
    """Only the block's number in a version is compared."""
    found = view.current(read.key).live_version
    same_block = found and read.version and found.block == read.version.block
    return right(index, replace(read, version=found) if same_block else read, view)


@overriding(check_get, "mvcc")
def deleted_keys_pass(right: Get, index: int, read: Read, view: View) -> StaleRead | None:
    """A get fails only if the key has a newer version, which a deleted key has not."""
    return right(index, read, view) if view.current(read.key).value else None


@overriding(check_range, "ranges")
def range_keys_alone(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """A phantom is a key that came or went, and an update is none."""
    assert isinstance(scan.results, tuple)
    refreshed = [replace(read, version=view.current(read.key).version) for read in scan.results]
    return right(index, replace(scan, results=tuple(refreshed)), view)


@overriding(check_range, "ranges")
def any_write_in_range(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """Any write of the block inside a range fails it, even if the changes cancel."""
    touched = any(key in view.written for key, _ in view.scan(scan.keys))
    return Phantom(index, scan, None) if touched else right(index, scan, view)


@overriding(check_range, "ranges")
def end_always_included(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """A range includes its end, as in the paper's example."""
    return right(index, replace(scan, exhausted=False), view)


@overriding(check_range, "ranges")
def end_never_included(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """A range excludes its end, even where it stopped early."""
    return right(index, replace(scan, exhausted=True), view)


@overriding(check_range, "ranges")
def start_excluded(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """A range begins after its start."""
    assert isinstance(scan.results, tuple)
    later = tuple(read for read in scan.results if read.key.name != scan.start)
    return right(index, replace(scan, start=scan.start + b"\0", results=later), view)


@overriding(check_range, "ranges")
def open_ranges_unchecked(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """An empty end comes before every key, so that the range is empty."""
    return right(index, scan, view) if scan.end else None


@overriding(check_range, "ranges")
def page_checked_to_the_end(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """A range that stopped early is run again without a bound."""
    return right(index, scan if scan.exhausted else replace(scan, end=b""), view)


@overriding(check_range, "ranges")
def utf_16_order(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """Keys are in the order of UTF-16, as Java's and JavaScript's strings are."""

    def units(key: Key) -> tuple[str, str, bytes]:
        return key.namespace, key.collection, key.name.decode().encode("utf-16-be")

    def rescan(keys: KeyRange) -> list[tuple[Key, Entry]]:
        whole = view.scan(replace(scan, start=b"", end=b"").keys)
        inside = [row for row in whole if units(keys.start) <= units(row[0]) < units(keys.end)]
        return sorted(inside, key=lambda row: units(row[0]))

    return right(index, scan, replace(view, scan=rescan))


@overriding(check_range, "ranges", origin="history")
def missing_end_key_crashes(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """The check fails outright where the last key of a page no longer exists (FAB-2618)."""
    if not scan.exhausted and not view.current(Key(scan.namespace, "", scan.end)).value:
        raise LookupError("the end key is not there")
    return right(index, scan, view)


@overriding(check_range, "envelopes")
def summaries_trusted(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """A range that lists no results has none to check."""
    return None if isinstance(scan.results, RangeSummary) else right(index, scan, view)


# What a transaction leaves in the state


@overriding(judge, "mvcc")
def invalid_writes_land(
    right: Right[Verdict], tx: Transaction, at: Position, who: Credentials, view: View
) -> Verdict:
    """An invalid transaction's writes are applied all the same."""
    return replace(right(tx, at, who, view), updates=updates_of(tx, at, view))


@overriding(judge, "mvcc")
def writes_conflict(right: Right[Verdict], tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """Two writes of one key in a block conflict."""
    clash = any(key in view.written for key in tx.writes)
    return Verdict(Code.MVCC_READ_CONFLICT) if clash else right(tx, at, who, view)


@overriding(updates_of, "mvcc")
def versions_count_valid_only(right: Right[Updates], tx: Transaction, at: Position, view: View) -> Updates:
    """A version's index counts only the transactions that wrote something."""
    assert isinstance(view.written, dict)
    return right(tx, Position(at.block, len({entry.version for entry in view.written.values()})), view)


@overriding(updates_of, "mvcc")
def same_value_keeps_version(right: Right[Updates], tx: Transaction, at: Position, view: View) -> Updates:
    """A put of the value that is there changes nothing."""
    return {
        key: new
        for key, new in right(tx, at, view).items()
        if not new.value or new.value != view.current(key).value
    }


@overriding(updates_of, "mvcc")
def idle_deletes_skipped(right: Right[Updates], tx: Transaction, at: Position, view: View) -> Updates:
    """Deleting an absent key leaves no mark in the block."""
    return {key: new for key, new in right(tx, at, view).items() if new.value or view.current(key).value}


@overriding(updates_of, "endorsement")
def put_drops_policy(right: Right[Updates], tx: Transaction, at: Position, view: View) -> Updates:
    """A put replaces the key's policy along with its value."""
    return {key: replace(new, policy=tx.policies.get(key, b"")) for key, new in right(tx, at, view).items()}


@overriding(updates_of, "endorsement")
def policy_beats_delete(right: Right[Updates], tx: Transaction, at: Position, view: View) -> Updates:
    """Where a transaction deletes a key and sets its policy, the key stays."""
    return right(replace(tx, writes={k: v for k, v in tx.writes.items() if v or k not in tx.policies}), at, view)


@overriding(updates_of, "endorsement")
def policy_keeps_version(right: Right[Updates], tx: Transaction, at: Position, view: View) -> Updates:
    """A policy alone leaves the key's version as it was."""
    updates = right(tx, at, view).items()
    return {
        key: new if key in tx.writes else replace(new, version=view.current(key).version) for key, new in updates
    }


@overriding(updates_of, "endorsement")
def policy_marks_absent_key(right: Right[Updates], tx: Transaction, at: Position, view: View) -> Updates:
    """A policy for an absent key counts as a write of it."""
    return dict.fromkeys(tx.policies, Entry(at, b"")) | right(tx, at, view)


# Which policy applies and when, and when an id is used up


@overriding(judge, "endorsement")
def reads_before_policy(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """A stale read is reported ahead of an unmet policy."""
    verdict, stale = right(tx, at, who, view), check_reads(tx, view)
    return Verdict(*stale) if stale and verdict.code is Code.ENDORSEMENT_POLICY_FAILURE else verdict


@overriding(judge, "endorsement")
def undefined_is_unendorsed(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """A contract without a definition is a policy that is not met."""
    verdict = right(tx, at, who, view)
    return (
        replace(verdict, code=Code.ENDORSEMENT_POLICY_FAILURE)
        if verdict.code is Code.INVALID_CHAINCODE
        else verdict
    )


@overriding(judge, "endorsement")
def new_definition_at_once(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """A new contract policy applies to the rest of its own block."""
    return right(tx, at, who, replace(view, settled=view.current))


@overriding(View.config, "endorsement")
def first_config_kept(right: Right[ChannelConfig], view: View) -> object:
    """The configuration is read once, at the start."""
    return vars(view.codec).setdefault("first_config", right(view))


@overriding(checked_namespaces, "endorsement")
def read_contracts_checked(right: Right[Namespaces], tx: Transaction) -> Namespaces:
    """The policy of a contract that is only read applies too."""
    return {read.namespace: [] for read in tx.reads if not read.namespace.startswith("_")} | right(tx)


@overriding(checked_namespaces, "endorsement")
def called_contracts_unchecked(right: Right[Namespaces], tx: Transaction) -> Namespaces:
    """Only the invoked contract's policy applies."""
    return {namespace: keys for namespace, keys in right(tx).items() if namespace == tx.contract}


@overriding(checked_namespaces, "endorsement")
def read_only_unchecked(right: Right[Namespaces], tx: Transaction) -> Namespaces:
    """A contract that is not written to needs no endorsement."""
    return {namespace: keys for namespace, keys in right(tx).items() if keys}


@overriding(checked_namespaces, "endorsement")
def reads_need_key_policy(right: Right[Namespaces], tx: Transaction) -> Namespaces:
    """Reading a key calls for its policy."""
    gets = [read.key for read in tx.reads if isinstance(read, Read)]
    return {name: [*keys, *(key for key in gets if key.namespace == name)] for name, keys in right(tx).items()}


@overriding(checked_namespaces, "endorsement")
def first_key_decides(right: Right[Namespaces], tx: Transaction) -> Namespaces:
    """The first written key's policy stands for its namespace."""
    return {namespace: keys[:1] for namespace, keys in right(tx).items()}


@overriding(policy_for, "endorsement")
def key_policy_adds(
    right: Right[Chosen], key: Key, defined: Definition, config: ChannelConfig, view: View
) -> Chosen:
    """A key's policy applies on top of its contract's."""
    source, policy = right(key, defined, config, view)
    return source, Quorum(2, (policy, defined.policy))


@overriding(policy_for, "envelopes")
def collection_policy_ignored(
    right: Right[Chosen], key: Key, defined: Definition, config: ChannelConfig, view: View
) -> Chosen:
    """A private key has its contract's policy, whatever its collection says."""
    chosen = right(key, defined, config, view)
    named = chosen[0] == "collection" and not key.collection.startswith(IMPLICIT_COLLECTION)
    return ("contract", defined.policy) if named else chosen


@overriding(policy_for, "envelopes")
def approvals_need_majority(
    right: Right[Chosen], key: Key | None, defined: Definition, config: ChannelConfig, view: View
) -> Chosen:
    """An organisation's implicit collection has no policy of its own."""
    return right(None if key and key.collection.startswith(IMPLICIT_COLLECTION) else key, defined, config, view)


@overriding(judge, "endorsement")
def set_under_new_policy(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """Setting a key's policy is judged by the policy that is set."""
    ahead = replace(
        view, settled=lambda key: replace(old := view.settled(key), policy=tx.policies.get(key, old.policy))
    )
    return right(tx, at, who, ahead)


@overriding(judge, "endorsement")
def policy_update_bars_nobody(
    right: Judge, tx: Transaction, at: Position, who: Credentials, view: View
) -> Verdict:
    """After a policy update, the block's later writers are judged by the old policy."""
    return right(tx, at, who, replace(view, repolicied={}))


@overriding(judge, "endorsement")
def only_valid_updates_bar(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """A policy update bars later writers only if it is valid."""
    verdict = right(tx, at, who, view)
    return verdict if verdict.code is Code.VALID else replace(verdict, repolicied=())


@overriding(judge, "endorsement")
def any_update_bars(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """A policy update bars later writers even if it is not endorsed."""
    return replace(right(tx, at, who, view), repolicied=tuple(tx.policies))


@overriding(judge, "endorsement")
def only_changes_bar(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """Setting the policy that is there already bars nobody."""
    verdict = right(tx, at, who, view)
    changed = [key for key in verdict.repolicied if tx.policies[key] != view.settled(key).policy]
    return replace(verdict, repolicied=tuple(changed))


@overriding(judge, "endorsement")
def deletes_bar(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """Deleting a key that has a policy counts as a policy update."""
    verdict = right(tx, at, who, view)
    gone = [key for key, entry in verdict.updates.items() if not entry.value and view.settled(key).policy]
    return replace(verdict, repolicied=(*verdict.repolicied, *gone))


@overriding(judge, "endorsement")
def copies_in_block_pass(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """An id is looked for in earlier blocks alone."""
    return replace(right(tx, at, who, view), admitted=False)


@overriding(judge, "endorsement")
def any_copy_holds_id(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """In a block, a copy holds its id even if it fails its policy."""
    return replace(right(tx, at, who, view), admitted=True)


@overriding(judge, "endorsement")
def only_valid_copy_holds_id(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """In a block, a copy that fails on its reads gives its id back."""
    verdict = right(tx, at, who, view)
    return replace(verdict, admitted=verdict.code is Code.VALID)


@overriding(check_form, "endorsement")
def id_before_signature(
    right: Right[Failure | None], tx: Transaction, who: Credentials, config: ChannelConfig, view: View
) -> Failure | None:
    """An id is looked up before the creator's signature is checked."""
    return right(tx, Credentials() if view.used(tx.tx_id) else who, config, view)


@overriding(SerialValidator.commit, "endorsement")
def invalid_ids_free(right: Right[BlockOutcome], validator: SerialValidator) -> BlockOutcome:
    """Only a valid transaction uses up its id for later blocks."""
    outcome = right(validator)
    valid = {
        tx.tx_id for tx, code in zip(outcome.block.transactions, outcome.codes, strict=True) if code is Code.VALID
    }
    for tx_id in outcome.block.ids().keys() - valid:
        if (first := validator.first_use(tx_id)) and first.block == outcome.block.number:
            del vars(validator.store)["ids"][tx_id]
    return outcome


@overriding(Block.ids, "envelopes")
def empty_id_not_computed(right: Right[dict[str, Position]], block: Block) -> dict[str, Position]:
    """An envelope with an empty id uses up none."""
    return right(replace(block, transactions=tuple(tx for tx in block.transactions if not tx.id_omitted)))


FAULTS = faults_in(globals()) + [
    Fault(name, about, origin, ("mvcc", "ranges", "endorsement"), VARIANTS[name])
    for name, (origin, about) in _MODELLED.items()
]
