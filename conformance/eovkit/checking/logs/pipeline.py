"""A pipelined peer's log, as steps of TracePipeline.tla."""

from collections.abc import Iterator, Sequence
from typing import Any

from eovkit.checking.logs import limits, vocabulary
from eovkit.checking.logs.notation import sequence, set_of, word
from eovkit.checking.logs.reading import Line, Stream
from eovkit.checking.logs.script import Objection, Script, Step, step
from eovkit.checking.logs.settled import Chain, Store
from eovkit.checking.logs.vocabulary import Vocabulary
from eovkit.ledger.errors import InputError
from eovkit.node.events import peer_events as events
from eovkit.node.events.log import LARGEST

REPLACEMENTS = vocabulary.REPLACEMENTS | {"EdgesFrom": "NoEdgesYet", "PendingIds": "OwnIdIfPending"}


def pipeline_script(stream: Stream, chain: Chain) -> Script:
    if stream.lines[0].event.height:
        raise InputError(
            f"{stream.lines[0]}: the log must begin when the peer's store is empty, and this is later"
        )
    words = Vocabulary(stream.lines)
    # The spec holds for any number of workers and any window.
    constants = words.constants() | {"Workers": LARGEST, "Window": LARGEST}
    steps = Translation(words, chain).steps(stream.lines)
    about = "pipeline", stream.channel, (stream.node,), len(stream.lines)
    return Script(*about, "TracePipeline", constants, REPLACEMENTS, words.symbols, steps)


class Translation:
    def __init__(self, words: Vocabulary, chain: Chain) -> None:
        self.words, self.chain, self.store = words, chain, Store()
        self.committed: list[list[events.Entry]] = []
        """Each block's updates."""
        self.blocks: dict[int, Sequence[events.Transaction]] = {}
        """Those delivered and not yet committed."""
        self.applied: dict[events.Position, events.Apply] = {}

    def steps(self, lines: Sequence[Line[Any]]) -> Iterator[Step]:
        for line in lines:
            match event := line.event:
                case events.PipelineStart():
                    yield from self.restart(line)
                case events.Deliver():
                    yield from self.deliver(line)
                case events.Commit():
                    yield from self.commit(line, event.block, event.codes)
                case events.CleanUp():
                    yield step(line, "CleanUp", block=event.block, dirty=event.dirty)
                    yield step(line, "Drop")
                case _:
                    yield from self.work(line)

    def restart(self, line: Line[events.PipelineStart]) -> Iterator[Step]:
        height = line.event.height
        if height == len(self.committed) + 1:
            # It was killed between the commit and its line.
            yield from self.commit(line, height - 1, None)
        yield step(line, "Restart", height=height, blocks=line.event.blocks)
        self.blocks, self.applied = {}, {}
        if height < len(self.committed):
            del self.committed[height:]
            self.store = Store()
            for number, updates in enumerate(self.committed):
                self.store.write(updates)
                self.store.use(self.chain.ids[number], number)

    def deliver(self, line: Line[events.Deliver]) -> Iterator[Step]:
        number, transactions = line.event.block, line.event.transactions
        if number != (due := len(self.committed) + len(self.blocks)):
            raise Objection(line, "Deliver", f"it is the next block, which is {due}")
        self.chain.require_same(line)
        self.blocks[number] = transactions
        limits.within(limits.BLOCKS, number, "blocks", line)
        limits.within(
            limits.OPEN_TRANSACTIONS, sum(map(len, self.blocks.values())), "uncommitted transactions", line
        )
        yield step(line, "Batch", txs=sequence([self.words.transaction(one, line) for one in transactions]))
        yield step(line, "Cut")

    def work(self, line: Line[Any]) -> Iterator[Step]:
        event, words, action = line.event, self.words, type(line.event).__name__
        (number, slot), at = event.at, words.position(event.at)
        if slot >= len(self.blocks.get(number, ())):
            raise Objection(line, action, "the transaction is delivered, and not yet committed")
        transaction = self.blocks[number][slot]
        match event:
            case events.ReadDirty():
                self.store.require_unexpired(words.footprint(transaction, line), number, line)
                yield step(line, action, at=at, entries=words.entries(event.entries))
            case events.ReadStore():
                stored = self.store.look_up(words.footprint(transaction, line))
                used = [words.id(transaction.id)] if transaction.id in self.store.ids else []
                yield step(line, "Recall", state=words.entries(stored), ids=set_of(used))
                yield step(line, action, at=at, entries=words.entries(event.entries))
            case events.Apply():
                self.applied[event.at] = event
                self.store.note_expiry(event)
                yield step(
                    line,
                    action,
                    at=at,
                    settled=words.entries(event.settled),
                    trusted=words.trusted(event.trusted),
                    code=word(event.code),
                    updates=words.entries(event.updates),
                )
            case events.Remove() if event.at in self.applied:
                yield step(line, action, at=at, trusted=words.trusted(self.applied[event.at].trusted))
            case _:
                yield step(line, action, at=at)

    def commit(self, line: Line[Any], number: int, codes: Sequence[str] | None) -> Iterator[Step]:
        if number != len(self.committed) or number not in self.blocks:
            raise Objection(
                line, "Commit", f"it is the next block, which is {len(self.committed)}, and is delivered"
            )
        slots = range(len(self.blocks.pop(number)))
        verdicts = [self.applied.pop((number, slot)) for slot in slots if (number, slot) in self.applied]
        updates = {entry.key: entry for verdict in verdicts for entry in verdict.updates}
        self.committed.append(list(updates.values()))
        self.store.write(updates.values())
        self.store.use(self.chain.ids[number], number)
        yield step(line, "Recall", state="<<>>", ids="{}")
        yield step(
            line,
            "Commit",
            codes=sequence(map(word, [verdict.code for verdict in verdicts] if codes is None else codes)),
            state=self.words.entries(self.store.look_up(updates)),
        )
