"""Seeded faults: the wrong sparse peers of the models, and likely slips in votes and hand-overs.

Two variants are not here, since no reply shows them: `blocking` is only slow, and `late-votes-kept` only leaks.
"""

from collections.abc import Iterable, Mapping

from eovkit.areas.commit.variants import VARIANTS, OutOfTurn
from eovkit.drivers.variant import Variant
from eovkit.ledger.state import Position
from eovkit.ledger.verdict import Phantom, StaleRead
from eovkit.sparse.deferral import Organisation, OrganisationState
from eovkit.sparse.filters import Filter
from eovkit.sparse.peer import PeerDisk, PeerState
from eovkit.sparse.votes import Tally, Vote, placed
from eovkit.suite.profile import Fault, Origin, Right, faults_in, overriding

_PROFILE = "deferred-commit"

_MODELLED: dict[str, tuple[Origin, str]] = {
    "out-of-turn": ("published", "A peer applies a transaction on others' votes, ahead of its own graph."),
    "votes-sent-once": ("published", "A vote that is lost is never sent again."),
    "early-votes-dropped": ("published", "A vote that comes before its block is dropped, and not sent again."),
    "votes-not-stored": ("published", "A peer that has committed no longer has its vote."),
    "first-invalid-wins": ("published", "The first vote against decides, whichever failure it names."),
    "votes-without-places": ("published", "A vote does not say which read failed."),
    "foreign-copy-wins": ("published", "A block's first copy of an id takes it, whatever other peers find."),
    "stored-outcomes-forgotten": ("published", "A deferred transaction forgets what its block has stored."),
    "sparse-fate": ("published", "A valid writer aborts the waiting readers of its keys, on one peer."),
    "no-catch-all": ("published", "No peer votes on a contract that no filter lists."),
    "upgrades-unseen": ("published", "A filter matches only the contract that is invoked."),
    "newest-state": ("published", "A query sees writes that have overtaken a deferred transaction."),
    "late-commits-reordered": ("slip", "Deferred transactions are stored in another order than they are decided."),
    "own-id-stored": ("slip", "A deferred transaction finds its own id on disk."),
}


def listed_alone(listed: Mapping[str, Iterable[str]], catch_all: str) -> dict[str, Filter]:
    return {peer: Filter.of(*contracts) for peer, contracts in listed.items()}


class EagerlyOutOfTurn(OutOfTurn):
    """The variant only allows the wrong step, for a trace to take. This one offers it to its workers."""

    def extract(self) -> None:
        position = self.queue[0]
        super().extract()
        if position.slot in self.tallies[position.block].complete:
            self.graph.ready.add(position)


def variant_named(name: str) -> Variant:
    variant = VARIANTS[name]
    if name == "out-of-turn":
        return Variant(sparse_peer=EagerlyOutOfTurn)
    if name == "no-catch-all":
        return Variant(functions={**variant.functions, "eovkit.sparse.filters.directory_of": listed_alone})
    return variant


@overriding(Tally.lacking, _PROFILE, origin="slip")
def voters_counted(right: Right[frozenset[str]], tally: Tally, slot: int) -> frozenset[str]:
    """Two votes are taken to be all, as they are with two peers."""
    return frozenset() if len(tally.votes.get(slot, ())) >= 2 else right(tally, slot)


@overriding(placed, _PROFILE, origin="slip")
def read_counted_in_share(right: Right[object], cause: StaleRead | Phantom, index: int) -> StaleRead | Phantom:
    """A vote gives a read's place among the voter's own reads."""
    return cause


@overriding(Tally.holding_up, _PROFILE, origin="slip")
def earlier_copies_not_asked_for(right: Right[list[int]], tally: Tally, slot: int) -> list[int]:
    """A peer asks again only for the votes on its own transactions."""
    return [copy for copy in right(tally, slot) if copy == slot]


@overriding(Organisation.vote_of, _PROFILE, origin="slip")
def retired_votes_lost(
    right: Right[Vote | None], peers: Organisation, voter: str, position: Position
) -> Vote | None:
    """A retired peer's disk is thrown away."""
    return None if voter in peers.retired else right(peers, voter, position)


@overriding(Organisation.can_adopt, _PROFILE, origin="slip")
def merge_while_deferred(right: Right[bool], peers: Organisation, disk: PeerDisk, height: int) -> bool:
    """A peer takes in a snapshot of the block that it stands at, though it has something deferred."""
    return right(peers, disk, height) or disk.height == height


@overriding(OrganisationState.holder, _PROFILE, origin="slip")
def each_peer_at_its_own_height(right: Right[PeerState], state: OrganisationState, namespace: str) -> PeerState:
    """A query of several peers reads each as of its own last decided block."""
    return PeerState(right(state, namespace).disk)


FAULTS = [
    *(Fault(name, about, origin, (_PROFILE,), variant_named(name)) for name, (origin, about) in _MODELLED.items()),
    *faults_in(globals()),
]
