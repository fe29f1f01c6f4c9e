"""A sparse peer's log, as steps of TraceDeferral.tla."""

from collections.abc import Iterator
from typing import Any

from eovkit.checking.logs import limits, vocabulary
from eovkit.checking.logs.notation import Tla, function, record, sequence, set_of, word
from eovkit.checking.logs.organisation import Testimony, filter_of, held_by
from eovkit.checking.logs.reading import Line, Stream
from eovkit.checking.logs.script import Objection, Script, Step, step
from eovkit.checking.logs.settled import Chain, Store
from eovkit.checking.logs.vocabulary import Vocabulary
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import LIFECYCLE
from eovkit.node.events import peer_events as events
from eovkit.node.events.peer_events import Position
from eovkit.sparse.filters import NOTHING, Filter

REPLACEMENTS = vocabulary.REPLACEMENTS | {
    "Waiting": "WaitingNearby",
    "Voted": "VotedNearby",
    "KindsAt": "KindsUnlessApart",
    "DoneIn": "DoneNearby",
    "OpenIds": "OwnIdIfOpen",
    "CopiesOf": "CopiesIfAny",
    "MayCommit": "MayCommitOrWhyNot",
}


def deferral_script(stream: Stream, chain: Chain, testimony: Testimony) -> Script:
    words = Vocabulary(stream.lines, testimony.written_keys())
    constants = words.constants() | {"Listed": function([('"others"', "{}")]), "CatchAll": '"others"'}
    steps = Translation(stream.node, words, chain, testimony).steps(stream)
    about = "commit", stream.channel, (stream.node,), len(stream.lines)
    return Script(*about, "TraceDeferral", constants, REPLACEMENTS, words.symbols, steps)


class Translation:
    def __init__(self, name: str, words: Vocabulary, chain: Chain, testimony: Testimony) -> None:
        self.name, self.words, self.chain, self.testimony = name, words, chain, testimony
        self.store, self.filter = Store(), NOTHING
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
                    self.testimony.require_cast(line, self.name)
                    yield step(line, "Send", vote=self.described(event.vote))
                    yield step(line, "Hear", vote=self.described(event.vote))
                case events.Answer():
                    recalled, vote = (
                        self.at_most_one(self.stored_votes.get(event.at)),
                        self.at_most_one(event.vote),
                    )
                    yield step(line, "Resend", at=self.words.position(event.at), recalled=recalled, vote=vote)
                case events.Decide():
                    yield from self.decide(line)
                case events.CommitPartly():
                    yield from self.commit(line, event.block, event.stored, event.deferred)
                case events.CommitLate():
                    yield from self.flush(line, "CommitLate", event.stored)

    # Starting

    def start(self, line: Line[events.SparseStart], is_first: bool) -> Iterator[Step]:
        start, wanted = line.event, filter_of(line.event)
        limits.within(limits.BLOCKS, start.height, "blocks", line)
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
        contracts, deferred = self.contracts(wanted), self.words.positions(start.deferred)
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
        for decision in self.testimony.decisions_below(self.height, gained, line):
            self.store.write(held_by(gained, decision.updates))
            self.store.note_expiry(decision)
        for number in range(self.height if is_new else 0):
            self.store.use(self.chain.ids[number], number)
        self.filter = wanted if is_new else self.filter | wanted

    # Blocks and transactions

    def deliver(self, line: Line[events.DeliverExcerpt]) -> Iterator[Step]:
        event, words = line.event, self.words
        if event.block != self.received:
            raise Objection(line, "Deliver", f"it is the next block, which is {self.received}")
        self.chain.require_same(line)
        self.received += 1
        own = dict(event.transactions)
        self.unstored |= {(event.block, slot): transaction for slot, transaction in own.items()}
        limits.within(limits.BLOCKS, event.block, "blocks", line)
        limits.within(limits.OPEN_TRANSACTIONS, len(self.unstored), "undecided or unstored transactions", line)
        labels = [
            words.symbols.share(record(id=words.id(tx_id), contracts=words.contracts(named)))
            for tx_id, named in event.labels
        ]
        transactions = [
            words.transaction(own[slot], line) if slot in own else f"Foreign({label})"
            for slot, label in enumerate(labels)
        ]
        yield step(line, "Batch", txs=sequence(transactions))
        yield step(line, "Cut")
        yield step(line, "Deliver", labels=sequence(labels), slots=set_of(map(str, own)))
        yield step(line, "Drop")

    def recall(self, line: Line[Any], action: str, at: Position) -> Step:
        if (transaction := self.unstored.get(at)) is None:
            raise Objection(line, action, "the transaction is delivered to this peer, and not yet stored")
        keys, first_use = self.words.footprint(transaction, line), self.store.ids.get(transaction.id)
        if action == "Vote":
            self.store.require_unexpired(keys, at[0], line)
        ids = function([] if first_use is None else [(self.words.id(transaction.id), str(first_use + 1))])
        return step(line, "Recall", state=self.words.entries(self.store.look_up(keys)), ids=ids)

    def vote(self, line: Line[events.Cast]) -> Iterator[Step]:
        event, words, at = line.event, self.words, line.event.vote.at
        yield self.recall(line, "Vote", at)
        self.cast[at] = event.vote
        yield step(
            line,
            "Vote",
            at=self.words.position(at),
            settled=words.entries(event.settled),
            current=words.entries(event.current),
            trusted=words.trusted(event.trusted),
            vote=self.described(event.vote),
        )

    def decide(self, line: Line[events.Decide]) -> Iterator[Step]:
        event = line.event
        yield self.recall(line, "Decide", event.at)
        self.results[event.at] = event
        self.store.note_expiry(event)
        updates = self.words.entries(event.updates)
        yield step(line, "Decide", at=self.words.position(event.at), code=word(event.code), updates=updates)

    def commit(
        self, line: Line[Any], number: int, stored: frozenset[Position], deferred: frozenset[Position]
    ) -> Iterator[Step]:
        if number != self.height or number >= self.received:
            raise Objection(
                line, "CommitPartly", f"it is the next block, which is {self.height}, and is delivered"
            )
        self.height += 1
        self.store.use(self.chain.ids[number], number)
        yield from self.flush(line, "CommitPartly", stored, deferred=self.words.positions(deferred))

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
            stored=self.words.positions(stored),
            state=self.words.entries(self.store.look_up(updates)),
            **more,
        )
        yield step(line, "Drop")

    # Values

    def contracts(self, held: Filter) -> Tla:
        return self.words.contracts(
            name for name in self.words.namespaces if name != LIFECYCLE and held.covers(name)
        )

    def described(self, vote: events.Vote) -> Tla:
        contracts, unmet = self.words.contracts(vote.contracts), self.words.unmet(vote.unmet)
        at, form = self.words.position(vote.at), word(vote.form)
        return self.words.symbols.share(record(at=at, contracts=contracts, form=form, unmet=unmet, read=vote.read))

    def at_most_one(self, vote: events.Vote | None) -> Tla:
        return set_of([self.described(vote)] if vote else [])
