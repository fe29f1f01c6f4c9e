"""Seeded faults in recovery. Each does no harm to a peer that never restarts, and gets no block twice."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from eovkit.areas.validation.recovery import Machine, RecoveringPeer, RestartLedger, Standing, UnsyncedTable
from eovkit.ledger.codes import Code
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Entry, Key, Position
from eovkit.ledger.transaction import Block, Transaction
from eovkit.suite.profile import Right, faults_in, overriding

Step = Right[None]
Restart = Right[Standing]

in_recovery = partial(overriding, origin="slip")


# What a restart finds on the disk


@in_recovery(UnsyncedTable.sync, "recovery")
def checkpoint_drops_tombstones(right: Step, table: UnsyncedTable) -> None:
    """A checkpoint writes no deletes, so the value of the one before comes back."""
    table.write({key: old for key, old in table.replaced.items() if table.get(key) is None})
    right(table)


@in_recovery(UnsyncedTable.crash, "recovery")
def savepoint_ahead_of_state(right: Step, table: UnsyncedTable) -> None:
    """The state's height is durable before its writes are."""
    table.replaced.pop(b"height", None)
    right(table)


@in_recovery(UnsyncedTable.crash, "recovery")
def savepoint_behind_state(right: Step, table: UnsyncedTable) -> None:
    """The writes are durable before the state's height is, so blocks are judged against their own writes."""
    table.replaced = {key: old for key, old in table.replaced.items() if not key.startswith(b"s")}
    right(table)


@in_recovery(UnsyncedTable.crash, "full-recovery")
def ids_ahead_of_state(right: Step, table: UnsyncedTable) -> None:
    """The ids are durable with the blocks, so a replayed transaction is its own duplicate."""
    table.replaced = {key: old for key, old in table.replaced.items() if not key.startswith(b"i")}
    right(table)


def restart_changing(
    change: Callable[[Key, Entry], Entry], right: Restart, machine: Machine, request: RestartLedger
) -> Standing:
    """Each row is read back as `change` has it."""
    right(machine, request)
    store = machine.peer.store
    store.start_from([(key, change(key, entry)) for key, entry in store.entries()], (), store.height)
    return machine.start()


def restart_forgetting(ids: Iterable[str], right: Restart, machine: Machine, request: RestartLedger) -> Standing:
    right(machine, request)
    machine.disk.state.write({b"i" + tx_id.encode(): None for tx_id in ids})
    return machine.start()


def stored(peer: RecoveringPeer, first: int = 0) -> list[tuple[Transaction, Code]]:
    numbers = range(max(first, peer.disk.first_block), peer.height)
    return [
        pair for n in numbers for pair in zip(peer.stored_block(n).transactions, peer.stored_codes(n), strict=True)
    ]


def with_version(entry: Entry, change: Callable[[int, int], tuple[int, int]]) -> Entry:
    return replace(entry, version=entry.version and Position(*change(*entry.version)))


@in_recovery(Machine.restart, "recovery")
def stored_version_lacks_index(right: Restart, machine: Machine, request: RestartLedger) -> Standing:
    """Of a version, only the block is stored."""
    return restart_changing(
        lambda _, entry: with_version(entry, lambda block, _: (block, 0)), right, machine, request
    )


@in_recovery(Machine.restart, "full-recovery")
def key_policies_not_stored(right: Restart, machine: Machine, request: RestartLedger) -> Standing:
    """Key policies are kept in memory alone."""
    return restart_changing(lambda _, entry: replace(entry, policy=b""), right, machine, request)


@in_recovery(Machine.restart, "full-recovery")
def ids_not_stored(right: Restart, machine: Machine, request: RestartLedger) -> Standing:
    """The used ids are kept in memory alone."""
    return restart_forgetting((tx.tx_id for tx, _ in stored(machine.peer)), right, machine, request)


@in_recovery(Machine.restart, "full-recovery")
def only_valid_ids_recovered(right: Restart, machine: Machine, request: RestartLedger) -> Standing:
    """The used ids are gathered again from the valid transactions."""
    ids = {tx.tx_id for tx, _ in stored(machine.peer)}
    valid = {tx.tx_id for tx, code in stored(machine.peer) if code is Code.VALID}
    return restart_forgetting(ids - valid, right, machine, request)


# What is built again in memory


@in_recovery(Machine.restart, "full-recovery")
def definitions_not_reloaded(right: Restart, machine: Machine, request: RestartLedger) -> Standing:
    """The cache of definitions is filled only by commits, so it is empty after a restart."""
    standing, store = right(machine, request), machine.peer.store
    store._definitions = {key: Entry(None, b"") for key, _ in store.entries() if key.namespace == LIFECYCLE}
    return standing


@in_recovery(RecoveringPeer.recover, "full-recovery")
def config_read_before_replay(right: Step, peer: RecoveringPeer) -> None:
    """The configuration is read at the start, and a replayed config block does not replace it."""
    config = peer.store.get(CONFIG_KEY)
    right(peer)
    peer.store._config = config


# How the state catches up


@in_recovery(RecoveringPeer.recover, "recovery")
def last_block_not_replayed(right: Step, peer: RecoveringPeer) -> None:
    """Replay stops one block short of the height."""
    peer.validate(map(peer.stored_block, range(peer.store.height, peer.height - 1)))


@in_recovery(RecoveringPeer.recover, "recovery")
def only_one_block_replayed(right: Step, peer: RecoveringPeer) -> None:
    """The state is taken to be at most one block behind."""
    peer.validate(map(peer.stored_block, range(peer.store.height, peer.height)[:1]))


@in_recovery(Machine.restart, "recovery")
def height_from_newest_version(right: Restart, machine: Machine, request: RestartLedger) -> Standing:
    """The height is worked out from the state, where a block that writes nothing leaves no trace."""
    right(machine, request)
    blocks = [entry.version.block for _, entry in machine.peer.store.entries() if entry.version]
    return Standing(max(machine.disk.first_block, max(blocks) + 1))


def replay_writes(
    peer: RecoveringPeer, chosen: Callable[[Block, list[Code]], Iterable[tuple[int, Transaction]]]
) -> None:
    """Recovery that trusts the stored codes. `chosen` gives the transactions to apply, each with its index."""
    for number in range(peer.store.height, peer.height):
        block = peer.stored_block(number)
        updates = {
            key: Entry(Position(number, slot), value)
            for slot, tx in chosen(block, peer.stored_codes(number))
            for key, value in tx.writes.items()
        }
        peer.store.commit(updates, block.ids())
    peer.validator.inbox.expected = peer.height


def valid_in(block: Block, codes: Sequence[Code]) -> list[tuple[int, Transaction]]:
    return [(slot, tx) for slot, tx in enumerate(block.transactions) if codes[slot] is Code.VALID]


@in_recovery(RecoveringPeer.recover, "recovery")
def replay_ignores_codes(right: Step, peer: RecoveringPeer) -> None:
    """Replay applies the writes of invalid transactions too."""
    replay_writes(peer, lambda block, codes: enumerate(block.transactions))


@in_recovery(RecoveringPeer.recover, "recovery")
def replay_counts_only_the_valid(right: Step, peer: RecoveringPeer) -> None:
    """In replay, a version's index counts only the valid transactions."""
    replay_writes(peer, lambda block, codes: enumerate(tx for _, tx in valid_in(block, codes)))


@in_recovery(RecoveringPeer.recover, "recovery")
def replay_keeps_first_write(right: Step, peer: RecoveringPeer) -> None:
    """In replay, the first of a block's writes to a key wins."""
    replay_writes(peer, lambda block, codes: reversed(valid_in(block, codes)))


@in_recovery(RecoveringPeer.recover, "full-recovery")
def replay_drops_key_policies(right: Step, peer: RecoveringPeer) -> None:
    """Replay applies values, and neither keeps nor sets the policies of their keys."""
    replay_writes(peer, valid_in)


# Blocks that come again


@in_recovery(RecoveringPeer.receive, "recovery")
def old_block_applied_again(right: Step, peer: RecoveringPeer, blocks: Sequence[Block]) -> None:
    """A block that comes again has its valid writes applied again."""
    for block in (block for block in blocks if block.number < peer.height):
        for slot, tx in valid_in(block, peer.stored_codes(block.number)):
            rows = [(key, Entry(Position(block.number, slot), value)) for key, value in tx.writes.items()]
            peer.store.start_from(rows, (), peer.height)
    right(peer, blocks)


@in_recovery(RecoveringPeer.receive, "recovery")
def delivery_dropped_for_its_first_block(right: Step, peer: RecoveringPeer, blocks: Sequence[Block]) -> None:
    """A delivery that starts with an old block is dropped whole."""
    right(peer, blocks if blocks[0].number == peer.height else [])


# What only a large case shows


@in_recovery(RecoveringPeer.recover, "recovery")
def replay_reads_one_page(right: Step, peer: RecoveringPeer) -> None:
    """Replay asks the block store for the first 100 blocks that the state lacks, and never for more."""
    peer.validate(map(peer.stored_block, range(peer.store.height, peer.height)[:100]))


@in_recovery(UnsyncedTable.sync, "recovery")
def compaction_drops_tombstones(right: Step, table: UnsyncedTable) -> None:
    """Every 32nd checkpoint merges the ones before it, and brings back the values that they deleted."""
    count = int(table.get(b"checkpoints") or 0) + 1
    buried = {b"x" + key: old for key, old in table.replaced.items() if old and table.get(key) is None}
    table.write({**buried, b"checkpoints": b"%d" % count})
    if count % 32 == 0:
        table.write({key[1:]: old for key, old in table.scan(b"x", b"y") if table.get(key[1:]) is None})
    right(table)


@in_recovery(Machine.restart, "recovery")
def stored_index_in_one_byte(right: Restart, machine: Machine, request: RestartLedger) -> Standing:
    """On the disk, a version's index has one byte."""
    return restart_changing(
        lambda _, entry: with_version(entry, lambda block, index: (block, index % 256)), right, machine, request
    )


FAULTS = faults_in(globals())
