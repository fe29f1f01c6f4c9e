"""A sparse peer in the terms of SparsePeer.tla."""

from collections.abc import Collection

from eovkit.checking.values import Map, Record, Value
from eovkit.ledger.codes import Code
from eovkit.ledger.state import LIFECYCLE, Position
from eovkit.replay.symbols import from_entries, from_key
from eovkit.sparse.filters import UNREADABLE, Filter
from eovkit.sparse.peer import Outcome, SparsePeer
from eovkit.sparse.votes import Vote, place_of


def to_filter(contracts: Collection[str], universe: Collection[str]) -> Filter:
    """A model lists all that the catch-all peer covers, since it has only so many contracts."""
    if UNREADABLE in contracts:
        return ~Filter.of(*(name for name in universe if name not in contracts))
    return Filter.of(*contracts)


def from_filter(wanted: Filter, universe: Collection[str]) -> Value:
    return frozenset(name for name in universe if name != LIFECYCLE and wanted.covers(name))


def from_vote(vote: Vote) -> Value:
    return Record(
        {
            "at": vote.position,
            "contracts": vote.contracts,
            "form": (vote.form.code if vote.form else Code.VALID).name,
            "unmet": Map({namespace: failure.code.name for namespace, failure in vote.policies.items()}),
            "read": place_of(vote.read) + 1 if vote.read else 0,
        }
    )


def from_outcome(outcome: Outcome) -> Value:
    return {
        "code": outcome.verdict.code.name,
        "vote": from_vote(outcome.vote),
        "updates": from_entries(outcome.verdict.updates),
        "found": from_entries(outcome.found),
        "repolicied": set(map(from_key, outcome.verdict.repolicied)),
    }


def stored_outcomes(peer: SparsePeer) -> dict[Position, Outcome]:
    disk = peer.store
    positions = (Position(n, slot) for n in range(disk.height) for slot in range(disk.block_size(n) or 0))
    return {position: outcome for position in positions if (outcome := disk.outcome(position))}


def from_open_blocks(peer: SparsePeer, chain: Value) -> Value:
    return {
        number: {
            "labels": tuple({"id": int(label.tx_id), "contracts": label.contracts} for label in block.labels),
            "txs": {slot: chain[number - 1][slot] for slot in peer.unstored[number]},
        }
        for number, block in peer.blocks.items()
    }


def from_peer(peer: SparsePeer, universe: Collection[str], chain: Value) -> Value:
    """The specs number a block where the reference counts the blocks up to it, the genesis included."""
    disk = peer.store
    heard = (vote for tally in peer.tallies.values() for votes in tally.votes.values() for vote in votes.values())
    return {
        "filter": from_filter(disk.standing.filter, universe),
        "base": disk.standing.base - 1,
        "height": disk.height - 1,
        "state": from_entries({key: e for name in disk.namespaces() for key, e in disk.entries_of(name)}),
        "ids": {int(tx_id): position.block for tx_id, position in disk.ids()},
        "outcomes": {position: from_outcome(outcome) for position, outcome in stored_outcomes(peer).items()},
        "blocks": from_open_blocks(peer, chain),
        "received": peer.expected - 1,
        "cast": {from_vote(ballot.vote) for ballot in peer.ballots.values()},
        "heard": set(map(from_vote, heard)),
        "results": {position: from_outcome(outcome) for position, outcome in peer.results.items()},
        "dirty": from_entries(peer.dirty),
    }
