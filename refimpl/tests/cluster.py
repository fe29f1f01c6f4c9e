"""Reference orderers on real folders, with a network and disks that a test can break."""

from contextlib import suppress

from msgspec.structs import replace

from eovkit.areas.ordering.invariants import (
    election_safety,
    leader_completeness,
    log_matching,
    snapshots_are_backed,
)
from eovkit.forensics.audit import audit_ledger
from eovkit.ledger.errors import StepError
from eovkit.ordering.blocks import BatchSize, Settings
from eovkit.ordering.orderer import Orderer
from eovkit.storage.files import DurableFiles
from eovkit.storage.orderer_disk import FolderDisk
from eovkit.storage.state import MemoryStore
from eovkit.suite.forge import Forge
from eovkit.suite.pki import Org
from eovkit.wire.ordering import block_hash, submitted_envelope, tree_root


class Crash(Exception):
    pass


class CrashingFiles(DurableFiles):
    """Crashes at a chosen point: halfway through a write, or just after one. It does not really sync."""

    def __init__(self):
        self.points_left = None

    def _pass_point(self):
        if self.points_left is not None:
            self.points_left -= 1
            if self.points_left < 0:
                self.points_left = None
                raise Crash

    def append(self, path, data):
        with path.open("ab") as file:
            file.write(data[: len(data) // 2])
        self._pass_point()
        super().append(path, data[len(data) // 2 :])

    def sync(self, descriptor):
        self._pass_point()


class Cluster:
    def __init__(self, folder, size, orderer=Orderer, sparse_blocks=False):
        self.folder, self.orderer = folder, orderer
        self.names = [f"n{number}:7050" for number in range(size + 1)]
        """The founders, and one more that a config may add."""
        self.forge = Forge([Org("Org1")], sparse_blocks=sparse_blocks)
        self.forge.settings = Settings(tuple(self.names[:size]), BatchSize(2, 10_000, 100_000))
        self.genesis = self.forge.block(self.forge.config())
        self.files = {name: CrashingFiles() for name in self.names}
        self.nodes, self.network, self.cut_off = {}, [], set()
        self.submitted = set(self.genesis.envelopes)
        self.acknowledged = {name: [] for name in self.names}
        """The blocks that each node has stored, and so may have served."""
        for name in self.names:
            self.start(name)

    def start(self, name):
        with suppress(Crash):
            disk = FolderDisk(self.folder / name[:2], self.genesis, self.forge.orderer, self.files[name])
            self.nodes[name] = self.orderer(name, disk, block_hash, max_entries=2, tree_root=tree_root)
            served = self.acknowledged[name]
            assert [disk.block(number).block for number in range(len(served))] == served

    def step(self, name, action, *arguments):
        """Whether the node was up, and could take the step."""
        if name not in self.nodes:
            return False
        try:
            sent = getattr(self.nodes[name], action)(*arguments)
        except StepError:
            return False
        except Crash:
            del self.nodes[name]
            return False
        self.network += [sent] if sent else []
        self._acknowledge(name)
        return True

    def _acknowledge(self, name):
        disk, served = self.nodes[name].disk, self.acknowledged[name]
        for number in range(len(served), disk.last_number + 1):
            block = disk.block(number).block
            assert block.envelopes
            assert {envelope.data for envelope in block.envelopes} <= self.submitted
            assert all(other[number] == block for other in self.acknowledged.values() if number < len(other))
            assert not served or block.previous_hash == block_hash(served[-1])
            served.append(block)

    def connected(self, one, other):
        return (one in self.cut_off) == (other in self.cut_off)

    def deliver(self, message):
        if self.connected(message.sender, message.receiver):
            self.step(message.receiver, "receive", message)

    def submit(self, name, data=None):
        data = data or self.forge.invoke("cc")
        self.submitted.add(data)
        self.step(name, "submit", submitted_envelope(data))
        return data

    def reconfigure(self, name, toggled):
        """Ask to add a consenter, or to remove it if it is one."""
        if name in self.nodes and (members := set(self.nodes[name].members) ^ {toggled}):
            now = self.nodes[name].log.committed.settings
            self.forge.settings = replace(now, consenters=tuple(sorted(members)), sequence=now.sequence + 1)
            self.submit(name, self.forge.config())

    def tick(self, name):
        """A node does its bookkeeping and writes to its peers."""
        for chore in ("campaign", "lead", "advance_commit", "write_block", "write_block", "start_cutting"):
            self.step(name, chore)
        for peer in self.names:
            _ = self.step(name, "request_vote", peer) or self.step(name, "replicate", peer)
            if {name, peer} <= self.nodes.keys() and self.connected(name, peer):
                wanted, donor = self.nodes[name].disk.last_number + 1, self.nodes[peer].disk
                if not self.nodes[name].is_caught_up() and wanted <= donor.last_number:
                    self.step(name, "catch_up", donor.block(wanted))

    def run(self, rounds):
        for _ in range(rounds):
            for name in self.names:
                self.tick(name)
            while self.network:
                self.deliver(self.network.pop(0))
            self.check_raft()

    def check_raft(self):
        for check in (election_safety, log_matching, leader_completeness, snapshots_are_backed):
            assert check(list(self.nodes.values())) == ""

    def leader(self):
        leaders = [node for node in self.nodes.values() if node.role == "leader"]
        return max(leaders, key=lambda node: node.log.term, default=None)

    def heal_and_commit(self):
        """With the faults over, a new envelope must reach every consenter, behind all that was acknowledged."""
        self.cut_off = set()
        for name in self.names:
            self.files[name].points_left = None
            if name not in self.nodes:
                self.start(name)
        longest, envelope = list(max(self.acknowledged.values(), key=len)), self.forge.invoke("cc")

        def has_it(name):
            return any(one.data == envelope for block in self.acknowledged[name] for one in block.envelopes)

        for attempt in range(30):
            if not (leader := self.leader()) or attempt % 10 == 9:
                self.step(self.names[attempt % len(self.names)], "timeout")
            elif not has_it(leader.name):
                self.submit(leader.name, envelope)
                self.step(leader.name, "cut_on_timeout")
            elif all(map(has_it, leader.members)):
                assert all(self.acknowledged[name][: len(longest)] == longest for name in leader.members)
                report = audit_ledger(self.folder / leader.name[:2], store=MemoryStore())
                assert (report.agrees, report.signed_blocks) == (True, leader.disk.last_number)
                return
            self.run(6)
        raise AssertionError("the healed cluster commits nothing")
