"""One verdict, in parts. This is the twin of spec/commit/Votes.tla.

Each sparse peer makes the checks of `rules.judge` on its own contracts, and votes. A vote of yes or
no would not do: Fabric's code is that of the first check to fail, and two peers may each find a
different failure. So a vote says which check failed, and `verdict_from` picks the first.
"""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from eovkit.ledger.codes import Code
from eovkit.ledger.policy import Unusable
from eovkit.ledger.state import Entry, Key, Position
from eovkit.ledger.transaction import Transaction
from eovkit.ledger.verdict import Duplicate, Phantom, StaleRead, UnmetPolicy, Verdict
from eovkit.sparse.filters import Filter, Label, share_of
from eovkit.validation.rules import (
    Credentials,
    Failure,
    View,
    check_form,
    check_policies,
    check_reads,
    check_writes,
    checked_namespaces,
    policies_as_recorded,
    policy_verdict,
    why_taken,
)

MAX_POLICY_SIZE = 2**15


class Vote(Struct, frozen=True, omit_defaults=True):
    """What is wrong with a transaction, as far as some of its contracts go.

    It follows from the chain alone. So any peer that holds these contracts casts the same vote, at
    any time, and a vote may be sent before it is stored.
    """

    position: Position
    contracts: frozenset[str]
    form: Failure | None = None
    policies: Mapping[str, Failure] = field(default_factory=dict)
    """The namespaces whose policy is not met."""
    read: Failure | None = None
    """The first of its reads there that fails, unless CouchDB refuses one of its writes before that."""
    taken: str = ""
    """As in a verdict."""

    @property
    def admits(self) -> bool:
        """Whether the transaction passes the policy stage."""
        return not (self.form or self.policies)


class Ballot(Struct, frozen=True):
    """A peer's own vote, with what it keeps to itself until the transaction is decided."""

    vote: Vote
    updates: Mapping[Key, Entry]
    found: Mapping[Key, Entry]
    repolicied: tuple[Key, ...]


def vote_on(transaction: Transaction, blank: Vote, own: Filter, credentials: Credentials, view: View) -> Vote:
    """VoteOn: fill in a vote, by the checks of `rules.judge` on the keys that this peer holds."""
    config = view.config()
    if failure := check_form(transaction, credentials, config, view):
        return replace(blank, form=failure, taken=why_taken(transaction, credentials, [failure]))

    held = {name: written for name, written in checked_namespaces(transaction).items() if own.holds(name)}
    unmet = check_policies(held, credentials, config, view)
    if taken := why_taken(transaction, credentials, unmet.values()):
        blank, unmet = replace(blank, taken=taken), policies_as_recorded(transaction, unmet, config)
    if unmet:
        return replace(blank, policies={namespace: abridged(failure) for namespace, failure in unmet.items()})

    if failure := check_writes(transaction):
        return replace(blank, read=failure)
    places = [place for place, read in enumerate(transaction.reads) if own.holds(read.namespace)]
    if failure := check_reads(share_of(transaction, own), view):
        if isinstance(failure.cause, StaleRead | Phantom):  # a variant's rule may have another cause
            failure = failure._replace(cause=placed(failure.cause, places[failure.cause.index]))
        return replace(blank, read=failure)
    return blank


def abridged(failure: Failure) -> Failure:
    """A policy may name one long principal thousands of times, and a stored vote would spell out each."""
    cause = failure.cause
    if isinstance(cause, UnmetPolicy) and any(
        size > MAX_POLICY_SIZE for size in accumulate(sizes_in(cause.policy))
    ):
        return failure._replace(cause=replace(cause, policy=Unusable("it is too large to keep"), missing=()))
    return failure


def sizes_in(value: object) -> Iterator[int]:
    yield len(value) if isinstance(value, bytes | str) else 1
    for part in astuple(value) if isinstance(value, Struct) else value if isinstance(value, tuple) else ():
        yield from sizes_in(part)


def placed(cause: StaleRead | Phantom, index: int) -> StaleRead | Phantom:
    """The cause, with its read counted in the whole transaction."""
    if isinstance(cause, Phantom) and cause.change:
        cause = replace(cause, change=replace(cause.change, index=index))
    return replace(cause, index=index)


def place_of(failure: Failure) -> int:
    return failure.cause.index if isinstance(failure.cause, StaleRead | Phantom) else -1


def verdict_from(votes: Collection[Vote], ballot: Ballot, first_use: Position | None) -> Verdict:
    """CodeFrom: add up votes that cover all of a transaction's contracts. The first failure wins.

    `first_use` is an earlier copy of its id in the block that passed the policy stage.
    """
    taken = min((vote.taken for vote in votes if vote.taken), default="")
    if ballot.vote.form:
        return Verdict(*ballot.vote.form, taken=taken)
    if unmet := {namespace: failure for vote in votes for namespace, failure in vote.policies.items()}:
        return replace(policy_verdict(unmet, ballot.repolicied), taken=taken)
    duplicate = first_use and Failure(Code.DUPLICATE_TXID, Duplicate(first_use))
    stale = min((vote.read for vote in votes if vote.read), key=place_of, default=None)
    if failure := duplicate or stale:
        return Verdict(*failure, admitted=True, repolicied=ballot.repolicied, taken=taken)
    return Verdict(Code.VALID, None, ballot.updates, True, ballot.repolicied, taken=taken)


class Tally:
    """The votes heard on one block: the spec's `heard`. They may come before the block does.

    A slot is complete once the votes cover its contracts, and those of every earlier copy of its id.
    The copies matter because the first that passes the policy stage makes the others duplicates.
    """

    def __init__(self) -> None:
        self.labels: Sequence[Label] = ()
        self.votes: dict[int, dict[frozenset[str], Vote]] = {}
        self.complete: set[int] = set()
        self.admitted: dict[str, int] = {}
        """For each id, its first complete copy that passed the policy stage."""
        self._last_naming: dict[str, dict[str, int]] = {}
        """For each id and contract, the last copy of the id that names the contract."""
        self._incomplete: dict[str, deque[int]] = {}

    def open(self, labels: Sequence[Label]) -> None:
        """Learn what the block holds."""
        self.labels = labels
        for slot, label in enumerate(labels):
            self._incomplete.setdefault(label.tx_id, deque()).append(slot)
            self._last_naming.setdefault(label.tx_id, {}).update(dict.fromkeys(label.contracts, slot))
        for slot in self.votes:
            self._count(slot)

    def add(self, vote: Vote) -> list[int]:
        """Returns the slots that this vote completes."""
        self.votes.setdefault(vote.position.slot, {})[vote.contracts] = vote
        return self._count(vote.position.slot)

    def audience(self, slot: int) -> frozenset[str]:
        """The contracts whose peers need the votes on a slot: its own, and those of later copies of its id."""
        return frozenset(name for name, last in self._last_naming[self.labels[slot].tx_id].items() if last >= slot)

    def lacking(self, slot: int) -> frozenset[str]:
        """The contracts on which nobody has voted yet."""
        return self.labels[slot].contracts.difference(*self.votes.get(slot, ()))

    def holding_up(self, slot: int) -> list[int]:
        """The slots whose missing votes keep this one from being complete."""
        copies = self._incomplete[self.labels[slot].tx_id]
        return [copy for copy in copies if copy <= slot and self.lacking(copy)]

    def _count(self, slot: int) -> list[int]:
        if slot >= len(self.labels):
            return []
        tx_id, completed = self.labels[slot].tx_id, []
        copies = self._incomplete[tx_id]
        while copies and not self.lacking(copies[0]):
            completed.append(copy := copies.popleft())
            if all(vote.admits for vote in self.votes[copy].values()):
                self.admitted.setdefault(tx_id, copy)
        self.complete.update(completed)
        return completed
