"""Finds the states to compare: the one that the user names, and those that lie beside a ledger's block files."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from eovkit.forensics.reading.copies import CopyReport
from eovkit.forensics.reading.search import Found, Unread
from eovkit.forensics.state.copies import Scratch, State
from eovkit.forensics.state.leveldb import DamagedStore, Files, joined_from_couchdb, read_height, read_state
from eovkit.forensics.state.report import StoreHeight
from eovkit.forensics.state.snapshots import SIGNABLE, Snapshot, is_snapshot
from eovkit.forensics.text import one_line
from eovkit.ledger.errors import InputError
from eovkit.storage.part_store import read_parts

_INSIDE = ("", "stateLeveldb", "ledgersData/stateLeveldb", "state")
_STORES: dict[str, Literal["state", "history", "block index", "private data"]] = {
    "stateLeveldb": "state",
    "historyLeveldb": "history",
    "index": "block index",
    "pvtdataStore": "private data",
    "state": "state",
    "history": "history",
}


def is_url(place: Path | str) -> bool:
    return isinstance(place, str) and bool(re.match("https?://", place, re.IGNORECASE))


def is_state(place: Path | str) -> bool:
    """As against a ledger. A peer's whole data directory counts as its ledger."""
    return is_url(place) or is_snapshot(Path(place)) or Path(place, "CURRENT").is_file()


def require_place(place: Path | str) -> None:
    """A mistyped URL may hold a password, and so must not be repeated as the name of a missing file."""
    if not is_url(place) and "@" in str(place) and not Path(place).exists():
        raise InputError(
            "a name with @ is no file, and no CouchDB's URL, which has the form http://USER@HOST:PORT"
        )


def read_named(place: Path | str, channel: str | None, password_file: Path | None, scratch: Scratch) -> State:
    require_place(place)
    if is_url(place):
        from eovkit.forensics.state.couchdb import read_couchdb  # its HTTP client is slow to import

        return read_couchdb(str(place), password_file, channel, scratch)
    if is_snapshot(folder := Path(place)):
        return read_snapshot(folder, channel, scratch)
    for store in (folder / inner for inner in _INSIDE if (folder / inner / "CURRENT").is_file()):
        if not (state := read_state(str(store), store, channel, scratch)):
            raise InputError(f"{store}: holds no state{f' of the channel {channel}' if channel else ''}")
        if (ledgers := store.parent / "ledgerProvider").is_dir() and state.channel:
            state.as_json = joined_from_couchdb(str(ledgers), ledgers, state.channel, scratch)
        return state
    if inner := next(folder.glob(f"*/{SIGNABLE}"), None):
        raise InputError(f"{folder}: holds snapshots. Name one, such as {inner.parent}")
    what = "is no state" if folder.exists() else "there is no such folder"
    raise InputError(
        f"{folder}: {what}. Name a snapshot's folder, a LevelDB's, or http://USER@HOST:PORT for CouchDB. "
        "To compare a state with blocks, use `eovkit audit LEDGER --state STATE`"
    )


def read_snapshot(folder: Path, channel: str | None, scratch: Scratch) -> State:
    """A wrong hash is a finding. The keys are compared all the same, which may show what was changed."""
    problems: list[str] = []
    snapshot = Snapshot(folder, problems.append)
    if channel not in (None, snapshot.channel):
        raise InputError(f"{folder}: is a snapshot of the channel {one_line(snapshot.channel)}, not {channel}")
    state = scratch.state(str(folder), "CouchDB" if snapshot.is_couchdb else "LevelDB", snapshot.height)
    state.channel, state.snapshot, state.problems = snapshot.channel, snapshot, problems
    state.add_all(snapshot.entries())
    return state


class Store(NamedTuple):
    name: PurePosixPath
    height: int
    blocks: PurePosixPath
    """The folder in which the same node keeps the channel's blocks."""


@dataclass
class DataDirectories:
    """The stores that the search for a ledger came upon.

    They are read before any block. A node stores a block first, so a running one's then cannot be ahead.
    """

    found: Found
    states: list[State] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)

    def read(self, scratch: Scratch) -> None:
        folders = {file.name.parent for file in self.found.files}
        for name, files in sorted(self.found.stores.items()):
            blocks = blocks_folder(name, self.found.channel)
            # Other programs' folders have these names too.
            is_doubtful = name.name in ("state", "history", "index") and blocks not in folders
            if name.name not in _STORES or (
                is_doubtful and name.parent.name not in (self.found.channel, "chains")
            ):
                continue
            try:
                if (height := self._read_store(name, files, scratch)) is not None:
                    self.stores.append(Store(name, height, blocks))
            except DamagedStore as error:
                self.problems.append(str(error))
            except (InputError, OSError) as error:
                why = getattr(error, "strerror", None) or str(error).removeprefix(f"{name}: ")
                self.unread.append(Unread(str(name), why))
        self.states.sort(key=lambda state: -state.height)

    def _read_store(self, name: PurePosixPath, files: Files, scratch: Scratch) -> int | None:
        channel = self.found.channel
        if _STORES[name.name] != "state":
            return read_height(str(name), name.name, files, channel, scratch)
        if not (state := read_state(str(name), files, channel, scratch)):
            blocks = blocks_folder(name, channel)
            return 0 if any(file.name.parent == blocks for file in self.found.files) else None
        self.states.append(state)
        if ledgers := self.found.stores.get(sibling := name.with_name("ledgerProvider")):
            state.as_json = joined_from_couchdb(str(sibling), ledgers, channel, scratch)
        return state.height

    def without_state(self) -> list[str]:
        """The block folders of peers whose state is not among the `states`, such as those that use CouchDB."""
        names = {state.name for state in self.states}
        peers = {one.blocks for one in self.stores if one.name.name != "index"}
        return sorted(map(str, peers - {one.blocks for one in self.stores if str(one.name) in names}))

    def heights(self, copies: list[CopyReport]) -> list[StoreHeight]:
        """For once the blocks are read. It adds to `problems` each store that a node cannot start with."""
        heights = []
        for name, height, folder in self.stores:
            kind, blocks = _STORES[name.name], self._blocks_in(folder, copies)
            heights.append(StoreHeight(str(name), kind, height, blocks.stop if blocks else None))
            # A rollback leaves the private data in place, since no block can bring it back.
            if blocks and height > blocks.stop and kind != "private data":
                self.problems.append(
                    f"{name}: stands at height {height:,}, ahead of its block files at {blocks.stop:,}. "
                    "Blocks are lost, or were rolled back without it"
                )
            elif blocks and height < blocks.start and name.name in ("stateLeveldb", "index"):
                self.problems.append(
                    f"{name}: stands at height {height:,}, and cannot catch up from block files "
                    f"that start at block {blocks.start:,}"
                )
        return heights

    def _blocks_in(self, folder: PurePosixPath, copies: list[CopyReport]) -> range:
        files = [file for file in self.found.files if file.name.parent == folder and not file.fetched]
        for file in files:
            # A sparse peer's blocks were read only as far as its colleagues have them too.
            with suppress(InputError, ValueError):
                if file.codes:
                    return range(
                        file.first_block, file.first_block + sum(1 for _ in read_parts(file.path, file.codes))
                    )
        names = {str(folder), *(str(file.name) for file in files)}
        own = [copy for copy in copies if copy.path in names]
        return (
            range(min(one.first_block for one in own), max(one.last_block for one in own) + 1) if own else range(0)
        )


def blocks_folder(store: PurePosixPath, channel: str) -> PurePosixPath:
    if store.name in ("state", "history"):
        return store.parent
    return store.parent / ("chains" if store.name == "index" else "chains/chains") / channel
