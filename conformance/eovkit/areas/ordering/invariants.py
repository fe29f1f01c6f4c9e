"""The ordering promise and Raft's invariants, checked on running orderers. Each says what is wrong, or nothing."""

from collections.abc import Callable, Sequence
from itertools import combinations, pairwise, permutations

from eovkit.ordering.blocks import CutBlock
from eovkit.ordering.orderer import Orderer


def blocks_of(node: Orderer) -> list[CutBlock]:
    return [node.disk.block(number).block for number in range(node.disk.last_number + 1)]


def shared_indexes(one: Orderer, other: Orderer) -> range:
    first = max(one.log.snapshot.index, other.log.snapshot.index) + 1
    return range(first, min(one.log.last_index, other.log.last_index) + 1)


def election_safety(nodes: Sequence[Orderer]) -> str:
    for one, other in combinations([node for node in nodes if node.role == "leader"], 2):
        if one.log.term == other.log.term:
            return f"{one.name} and {other.name} both lead term {one.log.term}"
    return ""


def log_matching(nodes: Sequence[Orderer]) -> str:
    for one, other in combinations(nodes, 2):
        differing = None
        for index in shared_indexes(one, other):
            if differing is None and one.log.entry(index) != other.log.entry(index):
                differing = index
            if differing and one.log.term_at(index) == other.log.term_at(index):
                return f"{one.name} and {other.name} agree on the term of entry {index}, but differ at {differing}"
    return ""


def leader_completeness(nodes: Sequence[Orderer]) -> str:
    for leader, node in permutations(nodes, 2):
        if leader.role == "leader" and node.log.term <= leader.log.term:
            committed = [index for index in shared_indexes(leader, node) if index <= node.log.commit]
            lacking = [index for index in committed if leader.log.entry(index) != node.log.entry(index)]
            if lacking or node.log.commit > leader.log.last_index:
                index = min([*lacking, node.log.commit])
                return f"the leader {leader.name} lacks entry {index}, which {node.name} committed"
    return ""


def snapshots_are_backed(nodes: Sequence[Orderer]) -> str:
    lacking = [node for node in nodes if node.disk.last_number < node.log.snapshot.height]
    return f"{lacking[0].name} has neither block {lacking[0].log.snapshot.height} nor its entry" if lacking else ""


def one_change_at_a_time(nodes: Sequence[Orderer]) -> str:
    in_force = max(node.log.committed.settings.sequence for node in nodes)
    for node in nodes:
        for index in range(node.log.commit + 1, node.log.last_index + 1):
            if (block := node.log.entry(index).block) and node.log.snapshot_at(
                index - 1
            ).settings.sequence > in_force:
                return f"{node.name} has block {block.number} behind a config that has not committed"
    return ""


def same_chain(nodes: Sequence[Orderer]) -> str:
    for (one, ours), (other, theirs) in combinations([(node.name, blocks_of(node)) for node in nodes], 2):
        for number, (left, right) in enumerate(zip(ours, theirs, strict=False)):
            if left != right:
                return f"{one} and {other} store different blocks {number}"
    return ""


def linked(nodes: Sequence[Orderer]) -> str:
    for node in nodes:
        for parent, block in pairwise(blocks_of(node)):
            if (block.number, block.previous_hash) != (parent.number + 1, node.block_hash(parent)):
                return f"at {node.name}, block {block.number} is no child of the block {parent.number} before it"
    return ""


def no_empty_block(nodes: Sequence[Orderer]) -> str:
    empty = [(node.name, block.number) for node in nodes for block in blocks_of(node) if not block.envelopes]
    return "at {}, block {} is empty".format(*empty[0]) if empty else ""


CHECKS: dict[str, Callable[[Sequence[Orderer]], str]] = {
    "ElectionSafety": election_safety,
    "LogMatching": log_matching,
    "LeaderCompleteness": leader_completeness,
    "SnapshotsAreBacked": snapshots_are_backed,
    "OneChangeAtATime": one_change_at_a_time,
    "SameChain": same_chain,
    "Linked": linked,
    "OnlySubmitted": no_empty_block,
}
