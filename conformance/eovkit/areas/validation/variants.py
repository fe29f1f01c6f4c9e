"""Wrong rules of validation itself (WrongValidation.tla), and Fabric 1.4's rule on upgrades."""

from msgspec.structs import replace

from eovkit.drivers.variant import Variant
from eovkit.ledger.codes import Code
from eovkit.ledger.state import LIFECYCLE, Entry, Key, Position
from eovkit.ledger.transaction import Block, Defect, Layer, RangeRead, Read, Transaction
from eovkit.ledger.verdict import Phantom
from eovkit.validation.rules import Failure, View, check_range, check_reads, describe, updates_of
from eovkit.validation.serial import SerialValidator


def check_range_ignoring_inserts(index: int, scan: RangeRead, view: View) -> Phantom | None:
    """Only the keys that the range returned are checked again."""
    returned = {read.key for read in scan.results} if isinstance(scan.results, tuple) else set()
    narrowed = replace(view, scan=lambda keys: (row for row in view.scan(keys) if row[0] in returned))
    return check_range(index, scan, narrowed)


def check_reads_ignoring_the_block(transaction: Transaction, view: View) -> Failure | None:
    """Reads are checked against the previous block's state alone."""
    settled = replace(
        view,
        current=view.settled,
        scan=lambda keys: ((key, view.settled(key)) for key, _ in view.scan(keys)),
        written=(),
    )
    return check_reads(transaction, settled)


def refuse_every_read(transaction: Transaction, view: View) -> Failure | None:
    reads = [read for read in transaction.reads if isinstance(read, Read)]
    return Failure(Code.MVCC_READ_CONFLICT, describe(0, reads[0], view)) if reads else None


def updates_keeping_versions(transaction: Transaction, position: Position, view: View) -> dict[Key, Entry]:
    """A key that exists keeps its version, so that updates are lost."""
    updates = updates_of(transaction, position, view).items()
    return {key: replace(entry, version=view.current(key).live_version or position) for key, entry in updates}


class ForgottenIds(SerialValidator):
    """An id is checked within its block alone."""

    def first_use(self, tx_id: str) -> Position | None:
        return None


class QueuedIds(SerialValidator):
    """Ids count as used once their block arrives, so later blocks count as well."""

    def first_use(self, tx_id: str) -> Position | None:
        queued = (block.ids().get(tx_id) for block in self.inbox.values() if block.number != self.store.height)
        return super().first_use(tx_id) or next(filter(None, queued), None)


class Fabric14(SerialValidator):
    """A block's last upgrade of a contract rejects its other upgrades and all its calls.

    It knows an upgrade as the models write one: by a `_lifecycle` key with the contract's name.
    """

    def deliver(self, block: Block) -> None:
        upgrades = [
            {key.name.decode() for key in transaction.written if key.namespace == LIFECYCLE}
            for transaction in block.transactions
        ]
        conflict = Defect(
            Layer.RESPONSE, Code.CHAINCODE_VERSION_CONFLICT, "its contract is upgraded in this block"
        )
        marked = [
            replace(transaction, defect=conflict)
            if any(transaction.contract in upgraded for upgraded in upgrades)
            or any(upgrades[slot] & later for later in upgrades[slot + 1 :])
            else transaction
            for slot, transaction in enumerate(block.transactions)
        ]
        super().deliver(Block(block.number, tuple(marked)))


VARIANTS = {
    "fabric-1.4": Variant(serial=Fabric14),
    "any-endorser": Variant(
        functions={"eovkit.validation.policies.is_met": lambda _, signers, *rest: bool(signers)}
    ),
    "forgotten-ids": Variant(serial=ForgottenIds),
    "lost-update": Variant(functions={"eovkit.validation.rules.updates_of": updates_keeping_versions}),
    "never-expires": Variant(functions={"eovkit.ledger.state.Entry.seen_from": lambda entry, block: entry}),
    "refuses-everything": Variant(functions={"eovkit.validation.rules.check_reads": refuse_every_read}),
    "queued-ids": Variant(serial=QueuedIds),
    "unseen-inserts": Variant(functions={"eovkit.validation.rules.check_range": check_range_ignoring_inserts}),
    "unseen-block": Variant(functions={"eovkit.validation.rules.check_reads": check_reads_ignoring_the_block}),
}
