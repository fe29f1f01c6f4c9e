"""A pipelined peer's log, as steps of TracePipeline.tla."""

from collections.abc import Iterator, Sequence
from typing import Any

from eovkit.areas.validation.logs import LOGGED_RULES, DeliveredBlocks, SettledState, SpecTerms
from eovkit.ledger.errors import InputError
from eovkit.logs.reading import MOST_BLOCKS, MOST_OPEN_TRANSACTIONS, Line, Stream, require_at_most
from eovkit.logs.script import Script, Step, UnmetCondition, sequence, set_of, step, word
from eovkit.node.events import peer_events as events
from eovkit.node.events.log import LARGEST

REPLACEMENTS = LOGGED_RULES | {"EdgesFrom": "NoEdgesYet", "PendingIds": "OwnIdIfPending"}


def scripts(peers: Sequence[Stream], channel: Sequence[Stream]) -> list[Script]:
    """One for each peer."""
    chain = DeliveredBlocks(channel)
    return [pipeline_script(stream, chain) for stream in peers]


def pipeline_script(stream: Stream, chain: DeliveredBlocks) -> Script:
    if stream.lines[0].event.height:
        raise InputError(
            f"{stream.lines[0]}: the log must begin when the peer's store is empty, and this is later"
        )
    terms = SpecTerms(stream.lines)
    # The spec holds for any number of workers and any window.
    constants = terms.constants() | {"Workers": LARGEST, "Window": LARGEST}
    steps = Translation(terms, chain).steps(stream.lines)
    return Script("pipeline", [stream], "TracePipeline", constants, REPLACEMENTS, terms.symbols, steps)


class Translation:
    def __init__(self, terms: SpecTerms, chain: DeliveredBlocks) -> None:
        self.terms, self.chain, self.store = terms, chain, SettledState()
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
            self.store = SettledState()
            for number, updates in enumerate(self.committed):
                self.store.write(updates)
                self.store.use(self.chain.ids[number], number)

    def deliver(self, line: Line[events.Deliver]) -> Iterator[Step]:
        number, transactions = line.event.block, line.event.transactions
        if number != (due := len(self.committed) + len(self.blocks)):
            raise UnmetCondition(line, "Deliver", f"it is the next block, which is {due}")
        self.chain.require_same(line)
        self.blocks[number] = transactions
        require_at_most(MOST_BLOCKS, number, "blocks", line)
        require_at_most(
            MOST_OPEN_TRANSACTIONS, sum(map(len, self.blocks.values())), "uncommitted transactions", line
        )
        yield step(line, "Batch", txs=sequence([self.terms.transaction(one, line) for one in transactions]))
        yield step(line, "Cut")

    def work(self, line: Line[Any]) -> Iterator[Step]:
        event, terms, action = line.event, self.terms, type(line.event).__name__
        (number, slot), at = event.at, terms.position(event.at)
        if slot >= len(self.blocks.get(number, ())):
            raise UnmetCondition(line, action, "the transaction is delivered, and not yet committed")
        transaction = self.blocks[number][slot]
        match event:
            case events.ReadDirty():
                self.store.require_unexpired(terms.footprint(transaction, line), number, line)
                yield step(line, action, at=at, entries=terms.looked_up(event.entries, transaction, line))
            case events.ReadStore():
                stored = self.store.look_up(terms.footprint(transaction, line))
                used = [terms.id(transaction.id)] if transaction.id in self.store.ids else []
                yield step(line, "Recall", state=terms.entries(stored), ids=set_of(used))
                yield step(line, action, at=at, entries=terms.looked_up(event.entries, transaction, line))
            case events.Apply():
                self.applied[event.at] = event
                self.store.note_expiry(event)
                yield step(
                    line,
                    action,
                    at=at,
                    settled=terms.looked_up(event.settled, transaction, line),
                    trusted=terms.trusted(event.trusted),
                    code=word(event.code),
                    updates=terms.entries(event.updates),
                )
            case events.Remove() if event.at in self.applied:
                yield step(line, action, at=at, trusted=terms.trusted(self.applied[event.at].trusted))
            case _:
                yield step(line, action, at=at)

    def commit(self, line: Line[Any], number: int, codes: Sequence[str] | None) -> Iterator[Step]:
        if number != len(self.committed) or number not in self.blocks:
            raise UnmetCondition(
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
            state=self.terms.entries(self.store.look_up(updates)),
        )
