"""`Rules`: a hook for each rule of docs/map.md that is not a method of a class that a variant may subclass."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from types import UnionType
from typing import Any, get_origin, get_type_hints

from msgspec.structs import replace

from eovkit.drivers.stand_ins import right_rule
from eovkit.ledger.channel import ChannelConfig, Codec, Definition, Identity
from eovkit.ledger.policy import Policy
from eovkit.ledger.state import Entry, Key, KeyRange, Position
from eovkit.ledger.transaction import Transaction
from eovkit.ledger.verdict import Verdict
from eovkit.sparse import blocks, filters, merkle, votes
from eovkit.sparse.blocks import Header, Reader, SparseBlock, Tip
from eovkit.sparse.filters import Excerpt, Filter, Label
from eovkit.sparse.votes import Ballot, Vote
from eovkit.validation import dependencies, policies, rules
from eovkit.validation.dependencies import DependencyGraph, Footprint
from eovkit.validation.pipeline import Job, PipelineFront
from eovkit.validation.policies import Evaluation
from eovkit.validation.rules import Credentials, Failure, View

_HOOKS_OF = {
    "validation.rules": ("judge", "check_form", "check_namespace", "policy_for", "check_reads", "updates_of"),
    "validation.policies": ("is_met",),
    "ledger.state.Entry": ("seen_from",),
    "validation.dependencies": ("footprint_of",),
    "validation.dependencies.DependencyGraph": ("conflicts",),
    "sparse.blocks": ("sparse_block_for", "verify", "join_roots", "slots_to_send", "check_selection"),
    "sparse.merkle": ("proof_for",),
    "sparse.filters": ("contracts_of", "directory_of"),
    "sparse.votes": ("vote_on", "verdict_from"),
}
RULE_OF = {hook: f"eovkit.{owner}.{hook}" for owner, hooks in _HOOKS_OF.items() for hook in hooks}
"""The definition that each hook replaces."""


class Rules:
    """Override a method to replace that rule for every caller. `super()` is the reference's rule.

    Each run makes one instance, with no arguments. An engine may call it from several threads, and in any
    order that the dependency graph allows, so a result should follow from the arguments alone.
    """

    # One transaction

    def judge(self, transaction: Transaction, position: Position, credentials: Credentials, view: View) -> Verdict:
        """Rules!Judge: the whole verdict. A sparse peer has `vote_on` and `verdict_from` in its place."""
        return right_rule(rules.judge)(transaction, position, credentials, view)

    def check_form(
        self, transaction: Transaction, credentials: Credentials, config: ChannelConfig | None, view: View
    ) -> Failure | None:
        """Rules!FormCode: it parses, its creator signed it, and no earlier block has its id."""
        return right_rule(rules.check_form)(transaction, credentials, config, view)

    def check_namespace(
        self, namespace: str, written: list[Key], credentials: Credentials, config: ChannelConfig, view: View
    ) -> Failure | None:
        """Rules!NamespaceCode: the endorsers meet the policy of each key written in one contract."""
        return right_rule(rules.check_namespace)(namespace, written, credentials, config, view)

    def policy_for(
        self, key: Key | None, definition: Definition, config: ChannelConfig, view: View
    ) -> tuple[str, Policy]:
        """Rules!MayWrite: whose policy a written key needs ("key", "collection" or "contract"), and the policy."""
        return right_rule(rules.policy_for)(key, definition, config, view)

    def is_met(
        self, policy: Policy, signers: Sequence[Identity], config: ChannelConfig, reasons: list[Evaluation]
    ) -> bool:
        """Policies!IsMet. The reference adds to `reasons` how each part fared, which only explanations need."""
        return right_rule(policies.is_met)(policy, signers, config, reasons)

    def check_reads(self, transaction: Transaction, view: View) -> Failure | None:
        """Rules!ReadCode: the first read that no longer holds."""
        return right_rule(rules.check_reads)(transaction, view)

    def updates_of(self, transaction: Transaction, position: Position, view: View) -> dict[Key, Entry]:
        """Ledger!Updates: the entries that a valid transaction leaves."""
        return right_rule(rules.updates_of)(transaction, position, view)

    def seen_from(self, entry: Entry, block: int) -> Entry:
        """Ledger!Unexpired: an entry as a block sees it, which is not at all once it has expired."""
        return right_rule(Entry.seen_from)(entry, block)

    # The dependency graph

    def footprint_of(self, transaction: Transaction, codec: Codec) -> Footprint:
        """Dependencies!Footprint: the keys that the rules may look at and change. A pipeline reads no others."""
        return right_rule(dependencies.footprint_of)(transaction, codec)

    def conflicts(
        self, graph: DependencyGraph, position: Position, footprint: Footprint
    ) -> Iterable[tuple[str, tuple[Position, ...]]]:
        """Dependencies!Conflicts: each kind of edge, with those of `graph.nodes` that a new one must follow."""
        return right_rule(DependencyGraph.conflicts)(graph, position, footprint)

    # Sparse blocks

    def sparse_block_for(
        self, header: Header, signatures: bytes, labels: Sequence[Label], bodies: Sequence[bytes], wanted: Filter
    ) -> SparseBlock:
        """Relay!Offer: a block, cut down to what a filter matches."""
        return right_rule(blocks.sparse_block_for)(header, signatures, labels, bodies, wanted)

    def slots_to_send(self, labels: Sequence[Label], wanted: Filter) -> set[int]:
        """SparseBlock!SlotsToSend: the transactions that are sent whole."""
        return right_rule(blocks.slots_to_send)(labels, wanted)

    def proof_for(self, items: Sequence[bytes], shown: Collection[int]) -> tuple[bytes, ...]:
        """Merkle!MerkleProof: the hashes that stand in for the others."""
        return right_rule(merkle.proof_for)(items, shown)

    def join_roots(self, of_labels: bytes, of_bodies: bytes) -> bytes:
        """SparseBlock!DataHash: one hash over both trees."""
        return right_rule(blocks.join_roots)(of_labels, of_bodies)

    def verify(self, block: SparseBlock, tip: Tip, wanted: Filter, reader: Reader) -> Excerpt:
        """Relay!Inspect: what a peer takes from the next block. It raises RejectedBlock to take nothing."""
        return right_rule(blocks.verify)(block, tip, wanted, reader)

    def check_selection(self, block: SparseBlock, wanted: Filter) -> None:
        """SparseBlock!HoldsWhatMatches: raises RejectedBlock unless just the matching bodies are there."""
        right_rule(blocks.check_selection)(block, wanted)

    # Sparse peers

    def contracts_of(self, transaction: Transaction) -> frozenset[str]:
        """Filters!ContractsOf: the contracts whose peers get a transaction, and vote on it."""
        return right_rule(filters.contracts_of)(transaction)

    def directory_of(self, listed: Mapping[str, Iterable[str]], catch_all: str) -> dict[str, Filter]:
        """Deferral!FilterOf: each peer's filter, given the contracts that it lists."""
        return right_rule(filters.directory_of)(listed, catch_all)

    def vote_on(
        self, transaction: Transaction, blank: Vote, own: Filter, credentials: Credentials, view: View
    ) -> Vote:
        """Votes!VoteOn: `blank`, with what is wrong in the contracts that this peer holds."""
        return right_rule(votes.vote_on)(transaction, blank, own, credentials, view)

    def verdict_from(self, heard: Collection[Vote], ballot: Ballot, first_use: Position | None) -> Verdict:
        """Votes!CodeFrom: the votes, added up. `first_use` is an earlier copy of the id in the block."""
        return right_rule(votes.verdict_from)(heard, ballot, first_use)


# What keeps a slip in a hook from passing for a verdict


def result_kind(hook: str) -> Any:
    """What `isinstance` can tell of the type that a hook returns."""
    hint = get_type_hints(getattr(Rules, hook))["return"]
    kind = hint if isinstance(hint, UnionType) else get_origin(hint) or hint
    return Mapping if kind is dict else Set if kind in (set, frozenset) else kind


def view_within_footprint(pipeline: PipelineFront, job: Job) -> View:
    """A worker copies only a footprint's keys, so any other would look absent, where a serial peer finds it."""
    view = right_rule(PipelineFront.view_of)(pipeline, job)

    def is_covered(wanted: Key | KeyRange, footprint: Footprint) -> bool:
        if isinstance(wanted, KeyRange):
            return any(start <= wanted.start and wanted.end <= end for start, end in footprint.ranges)
        return wanted in footprint.keys or any(start <= wanted < end for start, end in footprint.ranges)

    def guarded(look_up: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def look_up_within(wanted: Key | KeyRange) -> object:
            # A variant may leave a key out on purpose, to show what then goes wrong.
            if is_covered(wanted, job.footprint) or is_covered(
                wanted, right_rule(dependencies.footprint_of)(job.footprint.transaction, view.codec)
            ):
                return look_up(wanted)
            raise LookupError(
                f"a rule asks for {wanted}, which this engine has not read for transaction {job.position}. "
                "Add it in `Rules.footprint_of`"
            )

        return look_up_within

    return replace(view, settled=guarded(view.settled), current=guarded(view.current), scan=guarded(view.scan))
