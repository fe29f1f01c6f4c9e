"""Which sparse peer should hold which contracts, so that the busiest has least to do."""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct

from eovkit.ledger.state import LIFECYCLE
from eovkit.sparse.filters import UNREADABLE, balanced

MAX_EFFORT = 2_000_000
"""How many groups of contracts the search may look at, in all."""

Groups = Mapping[frozenset[str], int]
"""For each set of contracts, how many transactions name just those."""


class PeerShare(Struct, frozen=True):
    name: str
    contracts: list[str]
    transactions: int
    share: float


class Split(Struct, frozen=True):
    peers: list[PeerShare]
    balance: float
    """The mean load over the largest: 1 is even."""
    cross_peer_share: float
    """The transactions that need several peers' votes, out of all."""


def best_split(groups: Groups, peers: int) -> Split:
    """From an even split by load, it moves one contract or one group at a time, while that helps."""
    loads: Counter[str] = Counter()
    for group, count in groups.items():
        loads.update(dict.fromkeys(group - {LIFECYCLE, UNREADABLE}, count))
    directory = balanced(loads, peers)
    owners = {
        name: next(peer for peer, held in directory.items() if held.covers(name)) for name in [*loads, UNREADABLE]
    }
    moves = [frozenset({name}) for name in sorted(loads)]
    moves += sorted((group for group in groups if len(group) > 1 and LIFECYCLE not in group), key=sorted)

    def cost(tried: Mapping[str, str]) -> tuple[int, int, list[int]]:
        work, crossing = work_under(tried, groups, list(directory))
        return max(work.values()), crossing, sorted(work.values(), reverse=True)

    best, effort, improved = cost(owners), 0, True
    while improved:
        improved = False
        for move, peer in ((move, peer) for move in moves for peer in directory):
            if (effort := effort + len(groups) + len(owners)) > MAX_EFFORT:
                break
            if (new := cost(tried := owners | dict.fromkeys(move, peer))) < best:
                owners, best, improved = tried, new, True

    (work, crossing), total = work_under(owners, groups, list(directory)), sum(groups.values())
    shares = [
        PeerShare(peer, sorted(name for name in loads if owners[name] == peer), count, count / total)
        for peer, count in work.items()
    ]
    return Split(shares, sum(work.values()) / peers / max(work.values()), crossing / total)


def work_under(owners: Mapping[str, str], groups: Groups, peers: list[str]) -> tuple[dict[str, int], int]:
    """Every peer validates a config or a definition, and needs no vote for that."""
    work, crossing = dict.fromkeys(peers, 0), 0
    for group, count in groups.items():
        voters = {owners[name] for name in group if name != LIFECYCLE}
        crossing += count * (len(voters) > 1)
        for peer in peers if LIFECYCLE in group else voters:
            work[peer] += count
    return work, crossing
