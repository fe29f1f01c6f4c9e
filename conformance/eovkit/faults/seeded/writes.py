"""Wrong readings of what a valid transaction leaves, and of the hashes over it."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from eovkit.faults.overriding import Right, faults_in, overriding
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Entry, Key, Position
from eovkit.ledger.transaction import Transaction
from eovkit.ledger.verdict import Verdict
from eovkit.validation.rules import Credentials, View, judge, updates_of
from eovkit.wire.blocks import RawBlock, commit_hash
from eovkit.wire.encoding import varint
from eovkit.wire.envelopes.rwsets import ReadWriteSet, add_public

Updates = dict[Key, Entry]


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


@overriding(add_public, "envelopes", origin="history")
def empty_value_kept(right: Right[None], rwset: ReadWriteSet, namespace: str, public: Any) -> None:
    """An empty value without the delete flag is not taken for a delete (after FAB-18386)."""
    for write in public.writes:
        write.value = write.value or b"\0"
    right(rwset, namespace, public)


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


@overriding(commit_hash, "envelopes")
def deletes_not_hashed(
    right: Right[bytes], codes: Sequence[Code], updates: Mapping[Key, Entry], last: bytes
) -> bytes:
    """The commit hash covers only the keys that remain."""
    return right(codes, {key: entry for key, entry in updates.items() if entry.value}, last)


@overriding(commit_hash, "envelopes")
def validity_hashed(
    right: Right[bytes], codes: Sequence[Code], updates: Mapping[Key, Entry], last: bytes
) -> bytes:
    """The commit hash covers whether each transaction is valid, and not its code."""
    return right([Code(code is not Code.VALID) for code in codes], updates, last)


@overriding(RawBlock.computed_data_hash, "envelopes")
def lengths_hashed(right: Right[bytes], block: RawBlock) -> bytes:
    """The data hash covers each envelope's length too."""
    return sha256(b"".join(varint(len(envelope)) + envelope for envelope in block.envelopes)).digest()


@overriding(RawBlock.header, "envelopes")
def header_in_file_order(right: Right[bytes], block: RawBlock) -> bytes:
    """A header's two hashes are taken in the order that a block file has them."""
    return right(replace(block, previous_hash=block.data_hash, data_hash=block.previous_hash))


FAULTS = faults_in(globals())
