"""Starts an audit from a Fabric snapshot, and checks how a peer that joined from one links its chain to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from google.protobuf.message import DecodeError

from eovkit.forensics.audit.report import AuditReport, Finding, SnapshotReport
from eovkit.forensics.reading.chain import Start
from eovkit.forensics.reading.search import Found, LedgerFile, Unread
from eovkit.forensics.state.snapshots import Snapshot
from eovkit.forensics.text import one_line
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import BEFORE_SNAPSHOT, CONFIG_KEY
from eovkit.storage.state import LevelDbStore
from eovkit.wire.protobuf import fields_in


def start_of(snapshot: Snapshot | None, *ledgers: Found) -> Start | None:
    """Raises InputError unless it is of these ledgers' channel, and one of them goes back to it."""
    if not snapshot:
        return None
    folder, channel = snapshot.folder, ledgers[0].channel
    if snapshot.channel != channel:
        raise InputError(
            f"{folder}: is a snapshot of the channel {one_line(snapshot.channel)}, not {one_line(channel)}"
        )
    if (first := min(file.first_block for found in ledgers for file in found.files)) > snapshot.height:
        gap = f"ends with block {snapshot.last_block}, and the ledger starts at block {first}"
        raise InputError(f"{folder}: this snapshot {gap}. Give the blocks between, or a later snapshot")
    if not (config := next((entry.value for key, entry in snapshot.entries() if key == CONFIG_KEY), None)):
        raise InputError(f"{folder}: this snapshot holds no channel configuration")
    return Start(snapshot.height, snapshot.last_hash, snapshot.commit_hash or None, config)


@contextmanager
def scratch_store(snapshot: Snapshot | None = None) -> Iterator[LevelDbStore]:
    """Empty, or with a snapshot's state. It is deleted afterwards."""
    with TemporaryDirectory(prefix="eovkit-") as scratch, LevelDbStore(Path(scratch, "state")) as store:
        if snapshot:
            ids = ((tx_id, BEFORE_SNAPSHOT) for tx_id in snapshot.ids())
            store.start_from(snapshot.entries(), ids, snapshot.height)
        yield store


def check_start(report: AuditReport, found: Found, snapshot: Snapshot | None) -> None:
    """Add to the finished report what its blocks start from."""
    if snapshot:
        report.snapshot = SnapshotReport(str(snapshot.folder), snapshot.last_block, snapshot.hash)
        if report.last_block < snapshot.last_block or (report.unjudged and report.last_block < snapshot.height):
            reason = (
                f"it is of block {snapshot.last_block}, and the ledger ends at block {report.last_block}, so no "
                "block can be judged from it. Give an earlier one, and check this one with `audit --state`"
            )
            report.unread.append(Unread(str(snapshot.folder), reason))
    for name, data in found.links.items():
        if beside := [file for file in found.files if file.name.parent == name.parent]:
            check_link(report, name, data, min(beside, key=lambda file: file.first_block), snapshot)


def check_link(
    report: AuditReport, name: PurePosixPath, data: bytes, first: LedgerFile, snapshot: Snapshot | None
) -> None:
    """A peer that joins from a snapshot keeps this much of it: its last block's number, hash and previous hash."""
    try:
        number, last_hash, previous_hash = link_in(data)
    except DecodeError:
        report.note(Finding("damage", first.first_block, f"{name}: it does not parse."))
        return
    problem = ""
    if first.first_block > number + 1 and first.previous_hash != last_hash:
        reason = f"it links to block {number + 1}, and the files beside it start at block {first.first_block}"
        report.unread.append(Unread(str(name), reason))
    elif first.first_block != number + 1:
        problem = f"the peer's files start, but {name} says that it joined after block {number}"
    elif first.previous_hash != last_hash:
        problem = f"its previous hash is {first.previous_hash.hex()}, but {name} has {last_hash.hex()}"
    elif snapshot and snapshot.last_block == number and snapshot.previous_hash != previous_hash:
        problem = f"{name} and the snapshot give block {number} different previous hashes"
    else:
        report.checked_links += 1
    if problem:
        report.note(Finding("chain", first.first_block, problem))


def link_in(data: bytes) -> tuple[int, bytes, bytes]:
    """The message bootstrappingSnapshotInfo, of common/ledger/blkstorage/storage.proto."""
    fields = {number: value for number, value in fields_in(data) if isinstance(value, int) == (number == 1)}
    number, last_hash, previous_hash = int(fields.get(1, 0)), bytes(fields.get(2, b"")), bytes(fields.get(3, b""))
    if len(last_hash) != 32:
        raise DecodeError("it has no hash")
    return number, last_hash, previous_hash
