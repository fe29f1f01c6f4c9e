"""The logs of sparse peers, as steps of TraceDeferral.tla."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from eovkit.areas.validation.logs import LOGGED_RULES, DeliveredBlocks, SettledState, SpecTerms
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import LIFECYCLE
from eovkit.logs.reading import (
    MOST_BLOCKS,
    MOST_OPEN_TRANSACTIONS,
    Line,
    Stream,
    filter_of,
    grouped,
    require_at_most,
)
from eovkit.logs.script import Script, Step, Tla, UnmetCondition, function, record, sequence, set_of, step, word
from eovkit.node.events import peer_events as events
from eovkit.node.events.peer_events import Entry, Key, Position, Vote
from eovkit.sparse.filters import NOTHING, Filter

REPLACEMENTS = LOGGED_RULES | {
    "Waiting": "WaitingNearby",
    "Voted": "VotedNearby",
    "KindsAt": "KindsUnlessApart",
    "DoneIn": "DoneNearby",
    "OpenIds": "OwnIdIfOpen",
    "CopiesOf": "CopiesIfAny",
    "MayCommit": "MayCommitOrWhyNot",
}


def scripts(peers: Sequence[Stream], channel: Sequence[Stream]) -> Iterator[Script]:
    """One for each peer."""
    chain = DeliveredBlocks(channel)
    for members in grouped(peers, lambda stream: stream.lines[0].event.organisation):
        organisation = OrganisationLogs(members)
        yield from (deferral_script(stream, chain, organisation) for stream in members)


def deferral_script(stream: Stream, chain: DeliveredBlocks, organisation: "OrganisationLogs") -> Script:
    terms = SpecTerms(stream.lines, organisation.written_keys())
    constants = terms.constants() | {"Listed": function([('"others"', "{}")]), "CatchAll": '"others"'}
    steps = Translation(stream.node, terms, chain, organisation).steps(stream)
    return Script(
        "commit", [stream], "TraceDeferral", constants, REPLACEMENTS, terms.symbols, steps, organisation.notes
    )


class Translation:
    def __init__(
        self, name: str, terms: SpecTerms, chain: DeliveredBlocks, organisation: "OrganisationLogs"
    ) -> None:
        self.name, self.terms, self.chain, self.organisation = name, terms, chain, organisation
        self.store, self.filter = SettledState(), NOTHING
        self.base = self.height = self.received = 0
        self.unstored: dict[Position, events.Transaction] = {}
        self.cast: dict[Position, events.Vote] = {}
        self.results: dict[Position, events.Decide] = {}
        self.stored_votes: dict[Position, events.Vote] = {}

    def steps(self, stream: Stream) -> Iterator[Step]:
        for line in stream.lines:
            match event := line.event:
                case events.SparseStart():
                    yield from self.start(line, is_first=line is stream.lines[0])
                case events.DeliverExcerpt():
                    yield from self.deliver(line)
                case events.Cast():
                    yield from self.vote(line)
                case events.Hear():
                    self.organisation.require_cast(line, self.name)
                    yield step(line, "Send", vote=self.described(event.vote))
                    yield step(line, "Hear", vote=self.described(event.vote))
                case events.Answer():
                    recalled, vote = (
                        self.at_most_one(self.stored_votes.get(event.at)),
                        self.at_most_one(event.vote),
                    )
                    yield step(line, "Resend", at=self.terms.position(event.at), recalled=recalled, vote=vote)
                case events.Decide():
                    yield from self.decide(line)
                case events.CommitPartly():
                    yield from self.commit(line, event.block, event.stored, event.deferred)
                case events.CommitLate():
                    yield from self.flush(line, "CommitLate", event.stored)

    # Starting

    def start(self, line: Line[events.SparseStart], is_first: bool) -> Iterator[Step]:
        start, wanted = line.event, filter_of(line.event)
        require_at_most(MOST_BLOCKS, start.height, "blocks", line)
        if is_first and start.height != start.base:
            raise InputError(f"{line}: the log must begin with an empty disk or a snapshot, and this is later")
        if not is_first:
            yield from self.unlogged_commit(line)
            yield step(line, "Recover")
        self.cast, self.results = {}, {}
        self.unstored = {at: one for at, one in self.unstored.items() if at[0] < self.height}
        if not self.height or start.base > self.base or not wanted <= self.filter:
            yield step(line, "Offer", contracts=self.contracts(wanted), height=start.base)
            yield step(line, "Adopt")
            self.adopt(line, wanted)
        if not self.filter <= wanted:
            yield step(line, "Release", contracts=self.contracts(self.filter - wanted))
            self.store.entries = {entry.key: entry for entry in held_by(wanted, [*self.store.entries.values()])}
        self.filter, self.received = wanted, self.height
        contracts, deferred = self.contracts(wanted), self.terms.positions(start.deferred)
        yield step(line, "Started", height=start.height, base=start.base, contracts=contracts, deferred=deferred)
        yield step(line, "Drop")

    def unlogged_commit(self, line: Line[events.SparseStart]) -> Iterator[Step]:
        """The disk may be one write ahead of the log, if the peer was killed between the two."""
        start = line.event
        stored = frozenset(at for at in self.unstored if at[0] < start.height) - start.deferred
        if start.height == self.height + 1:
            deferred = frozenset(at for at in start.deferred if at[0] == self.height)
            yield from self.commit(line, self.height, stored, deferred)
        elif start.height == self.height and stored:
            yield from self.flush(line, "CommitLate", stored)

    def adopt(self, line: Line[events.SparseStart], wanted: Filter) -> None:
        """The snapshot is not in the log. What it must hold is, and each later read is compared with that."""
        is_new = not self.height
        self.base = self.height = line.event.base
        gained = wanted if is_new else wanted - self.filter
        for decision in self.organisation.decisions_below(self.height, gained, line):
            self.store.write(held_by(gained, decision.updates))
            self.store.note_expiry(decision)
        for number in range(self.height if is_new else 0):
            self.store.use(self.chain.ids[number], number)
        self.filter = wanted if is_new else self.filter | wanted

    # Blocks and transactions

    def deliver(self, line: Line[events.DeliverExcerpt]) -> Iterator[Step]:
        event, terms = line.event, self.terms
        if event.block != self.received:
            raise UnmetCondition(line, "Deliver", f"it is the next block, which is {self.received}")
        self.chain.require_same(line)
        self.received += 1
        own = dict(event.transactions)
        self.unstored |= {(event.block, slot): transaction for slot, transaction in own.items()}
        require_at_most(MOST_BLOCKS, event.block, "blocks", line)
        require_at_most(MOST_OPEN_TRANSACTIONS, len(self.unstored), "undecided or unstored transactions", line)
        labels = [
            terms.symbols.share(record(id=terms.id(tx_id), contracts=terms.contracts(named)))
            for tx_id, named in event.labels
        ]
        transactions = [
            terms.transaction(own[slot], line) if slot in own else f"Foreign({label})"
            for slot, label in enumerate(labels)
        ]
        yield step(line, "Batch", txs=sequence(transactions))
        yield step(line, "Cut")
        yield step(line, "Deliver", labels=sequence(labels), slots=set_of(map(str, own)))
        yield step(line, "Drop")

    def recall(self, line: Line[Any], action: str, at: Position) -> Step:
        if (transaction := self.unstored.get(at)) is None:
            raise UnmetCondition(line, action, "the transaction is delivered to this peer, and not yet stored")
        keys, first_use = self.terms.footprint(transaction, line), self.store.ids.get(transaction.id)
        if action == "Vote":
            self.store.require_unexpired(keys, at[0], line)
        ids = function([] if first_use is None else [(self.terms.id(transaction.id), str(first_use + 1))])
        return step(line, "Recall", state=self.terms.entries(self.store.look_up(keys)), ids=ids)

    def vote(self, line: Line[events.Cast]) -> Iterator[Step]:
        event, terms, at = line.event, self.terms, line.event.vote.at
        yield self.recall(line, "Vote", at)
        self.cast[at] = event.vote
        yield step(
            line,
            "Vote",
            at=self.terms.position(at),
            settled=terms.looked_up(event.settled, self.unstored[at], line),
            current=terms.looked_up(event.current, self.unstored[at], line),
            trusted=terms.trusted(event.trusted),
            vote=self.described(event.vote),
        )

    def decide(self, line: Line[events.Decide]) -> Iterator[Step]:
        event = line.event
        yield self.recall(line, "Decide", event.at)
        self.results[event.at] = event
        self.store.note_expiry(event)
        updates = self.terms.entries(event.updates)
        yield step(line, "Decide", at=self.terms.position(event.at), code=word(event.code), updates=updates)

    def commit(
        self, line: Line[Any], number: int, stored: frozenset[Position], deferred: frozenset[Position]
    ) -> Iterator[Step]:
        if number != self.height or number >= self.received:
            raise UnmetCondition(
                line, "CommitPartly", f"it is the next block, which is {self.height}, and is delivered"
            )
        self.height += 1
        self.store.use(self.chain.ids[number], number)
        yield from self.flush(line, "CommitPartly", stored, deferred=self.terms.positions(deferred))

    def flush(self, line: Line[Any], action: str, stored: frozenset[Position], **more: Tla) -> Iterator[Step]:
        updates: dict[events.Key, events.Entry] = {}
        for at in sorted(stored & self.results.keys() & self.cast.keys()):
            updates |= {entry.key: entry for entry in self.results.pop(at).updates}
            self.stored_votes[at] = self.cast.pop(at)
            del self.unstored[at]
        self.store.write(updates.values())
        yield step(line, "Recall", state="<<>>", ids="<<>>")
        yield step(
            line,
            action,
            stored=self.terms.positions(stored),
            state=self.terms.entries(self.store.look_up(updates)),
            **more,
        )
        yield step(line, "Drop")

    # Values

    def contracts(self, held: Filter) -> Tla:
        return self.terms.contracts(
            name for name in self.terms.namespaces if name != LIFECYCLE and held.covers(name)
        )

    def described(self, vote: events.Vote) -> Tla:
        contracts, unmet = self.terms.contracts(vote.contracts), self.terms.unmet(vote.unmet)
        at, form = self.terms.position(vote.at), word(vote.form)
        return self.terms.symbols.share(record(at=at, contracts=contracts, form=form, unmet=unmet, read=vote.read))

    def at_most_one(self, vote: events.Vote | None) -> Tla:
        return set_of([self.described(vote)] if vote else [])


class OrganisationLogs:
    """What the logs of an organisation's peers say to each other: their votes, and their snapshots.

    Each peer's own check vouches for what is taken from its log here.
    """

    def __init__(self, streams: Sequence[Stream]) -> None:
        start = streams[0].lines[0].event
        self.name = f"{start.organisation} on {start.channel}"
        self.labels: dict[int, Sequence[events.Label]] = {}
        self.receivers: dict[int, set[tuple[str, Filter]]] = defaultdict(set)
        self.votes: set[Vote] = set()
        self.decisions: dict[Position, dict[Filter, events.Decide]] = defaultdict(dict)
        self.unmatched: set[Vote] = set()
        """Votes that were heard from a peer whose log is not given."""
        for stream in streams:
            held = NOTHING
            for event, *_ in stream.lines:
                match event:
                    case events.SparseStart():
                        held = filter_of(event)
                    case events.DeliverExcerpt():
                        self.labels.setdefault(event.block, event.labels)
                        self.receivers[event.block].add((stream.node, held))
                    case events.Cast():
                        self.votes.add(event.vote)
                    case events.Decide():
                        self.decisions[event.at][held] = event

    def notes(self) -> Iterator[str]:
        if count := len(self.unmatched):
            yield f"{self.name}: votes from peers whose logs are not given were taken on trust: {count:,}"

    def written_keys(self) -> set[Key]:
        return {entry.key for all_ in self.decisions.values() for one in all_.values() for entry in one.updates}

    def require_cast(self, line: Line[events.Hear], hearer: str) -> None:
        vote = line.event.vote
        if vote in self.votes:
            return
        number, slot = vote.at
        labels = self.labels.get(number, ())
        named = labels[slot].contracts if slot < len(labels) else frozenset()
        for name, held in sorted(self.receivers.get(number, ()), key=str):
            if name != hearer and set(filter(held.covers, named)) == vote.contracts:
                raise UnmetCondition(
                    line, "Hear", f"a peer has cast this vote ({name} holds its contracts, and has not)"
                )
        self.unmatched.add(vote)

    def decisions_below(self, height: int, wanted: Filter, line: Line[Any]) -> Iterator[events.Decide]:
        """In block order, all that make up a snapshot of some contracts."""
        for number in range(height):
            if number not in self.labels:
                raise _no_donor(line, f"block {number}")
            for slot, label in enumerate(self.labels[number]):
                decisions = self.decisions.get((number, slot), {})
                for contract in filter(wanted.covers, label.contracts):
                    if not any(held.covers(contract) for held in decisions):
                        raise _no_donor(line, f"the outcome of transaction {number}:{slot} for {contract!r}")
                yield from decisions.values()


def held_by(wanted: Filter, entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if wanted.holds(entry.key.namespace)]


def _no_donor(line: Line[Any], lacking: str) -> InputError:
    return InputError(
        f"{line}: the peer starts from a snapshot, and none of its organisation's logs has {lacking}. "
        "Give the donor's log too."
    )
