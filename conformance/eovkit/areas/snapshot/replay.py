"""Performs the actions of Snapshots.tla."""

from collections.abc import Mapping

from eovkit.areas.commit.replay import CommitDriver, from_filter, to_filter
from eovkit.areas.validation.replay import from_entries
from eovkit.checking.values import State, Value
from eovkit.drivers.variant import Variant
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Entry, Key
from eovkit.sparse.snapshots import Snapshot
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.tables import MemoryTable


class SnapshotDriver(CommitDriver):
    def __init__(self, first: State, constants: Mapping[str, Value], variant: Variant) -> None:
        super().__init__(first, constants, variant)
        self.end_transfer()

    def end_transfer(self) -> None:
        self.snapshot: Snapshot | None = None
        self.donor, self.copied = "", 0
        self.entries: dict[Key, Entry] = {}

    def under_way(self) -> Snapshot:
        if self.snapshot is None:
            raise StepError("no transfer is under way")
        return self.snapshot

    def perform(self, action: Value) -> None:
        organisation, name = self.organisation, action["peer"]
        contracts = to_filter(action["contracts"], self.universe)
        match action["name"]:
            case "Donate":
                self.snapshot = self.variant.snapshot(
                    organisation.peers[name].store, contracts, action["height"] + 1
                )
                self.donor = name
                self.parts.add("snapshot")
            case "Copy":
                self.entries.update(self.under_way().sources()[self.copied]())
                self.copied += 1
            case "Adopt":
                snapshot = self.under_way()
                disk = organisation.peers[name].store if name in organisation.peers else SparseStore(MemoryTable())
                organisation.adopt(name, disk, snapshot, self.entries.items())
                self.end_transfer()
            case "Release":
                organisation.release(name, contracts)
            case _:
                super().perform(action)

    def project(self) -> State:
        snapshot = self.snapshot
        transfer = {
            "donor": self.donor,
            "contracts": from_filter(snapshot.contracts, self.universe) if snapshot else set(),
            "number": snapshot.height - 1 if snapshot else 0,
            "copied": self.copied,
            "entries": from_entries(self.entries),
        }
        return super().project() | {"transfer": transfer}
