"""The logs of a channel's orderers, as steps of TraceOrdering.tla."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from msgspec.structs import replace

from eovkit.ledger.errors import InputError
from eovkit.logs.reading import MOST_BLOCKS, MOST_ENTRIES_SINCE_SNAPSHOT, Line, NodeLine, Stream, require_at_most
from eovkit.logs.script import Script, Step, Symbols, Tla, UnmetCondition, record, sequence, set_of, step, word
from eovkit.node.events import ordering_events as events
from eovkit.node.events.log import LARGEST

REPLACEMENTS = {
    "SnapshotAt": "SnapshotFromCommitted",
    "Batched": "BatchedByConfig",
    "Hash": "LoggedHash",
    "Child": "LoggedChild",
}
_EVENTS_PER_SWEEP = 100
_MOST_STEPS_WITHOUT_STATE = 3


Lines: TypeAlias = Sequence[Line[Any]]
Offer: TypeAlias = events.Message | str
"""A message, or the hash of a stored block."""


def scripts(streams: Sequence[Stream], channel: Sequence[Stream]) -> list[Script]:
    """One for them all, since each takes what the others send."""
    logs = {stream.lines[0].event.name: stream.lines for stream in streams}
    require_one_cluster(streams, set(logs))
    first: events.Start = streams[0].lines[0].event
    preamble = preamble_of([lines[0] for lines in logs.values()])
    translation = Translation(first)
    holders = (name for name, lines in logs.items() if lines[0].event.state.term)
    constants: dict[str, Tla | int] = {
        "Nodes": set_of(map(translation.node, logs)),
        "Founders": set_of(map(translation.node, first.config.consenters)),
        "PreambleLength": preamble,
        "PreambleHolders": set_of(map(translation.node, holders)),
        "Envelopes": "{}",
        "GenesisLimits": limits_of(first.config),
        # The limits in force come from the configs.
        **dict.fromkeys(("MaxCount", "PreferredSize", "AbsoluteSize"), LARGEST),
        "MaxUnstored": first.max_unstored,
        "MaxEntries": first.max_entries,
    }
    steps = translation.steps(causal_order(logs))
    return [Script("ordering", streams, "TraceOrdering", constants, REPLACEMENTS, translation.symbols, steps)]


def require_one_cluster(streams: Sequence[Stream], names: set[str]) -> None:
    first, owners = streams[0].lines[0], dict[str, Stream]()
    for stream in streams:
        start = stream.lines[0]
        if (owner := owners.setdefault(start.event.name, stream)) is not stream:
            raise InputError(f"{start}: the orderer {start.event.name} has a log in {owner.lines[0].path} too")
        require_states(stream.lines)
        for line in stream.lines:
            event = line.event
            if isinstance(event, events.Receive) and event.message.sender not in names:
                raise InputError(
                    f"{line}: this message is from {event.message.sender}, whose log is not given. "
                    "Orderers can only be checked together."
                )
            if isinstance(event, events.Start):
                for name in ("genesis", "config", "max_unstored", "max_entries"):
                    if getattr(event, name) != getattr(first.event, name):
                        raise InputError(f"{line}: `{name}` must be the same at every start, as at {first}")


def require_states(lines: Lines) -> None:
    """Steps may leave their state to one that soon follows, so that nothing they did goes unreported."""
    waiting: list[Line[Any]] = []
    for line in lines:
        if not (state := line.event.state):
            waiting.append(line)
        elif waiting and isinstance(line.event, events.Start):
            break
        else:
            waiting.clear()
            entries = state.last_index - state.snapshot_index
            require_at_most(MOST_ENTRIES_SINCE_SNAPSHOT, entries, "entries since the last snapshot", line)
            require_at_most(MOST_BLOCKS, state.last_block, "blocks", line)
        if len(waiting) > _MOST_STEPS_WITHOUT_STATE:
            break
    if waiting:
        raise InputError(
            f"{waiting[0]}: this step has no `state`, so one of the next {_MOST_STEPS_WITHOUT_STATE} steps "
            "must have it, before any restart"
        )


def preamble_of(starts: Sequence[Line[events.Start]]) -> int:
    """How many entries the founders' new disks hold. All are committed, in a term 1 that nobody led."""
    founders = (line.event for line in starts if line.event.name in line.event.config.consenters)
    length = min((start.state.last_index for start in founders), default=0)
    for line in starts:
        state = line.event.state
        primed = length and (state.term, state.vote, state.commit, state.last_index) == (1, None, length, length)
        if state.last_block or (state.term and not primed):
            raise InputError(f"{line}: the log must begin when the orderer's disk is new, and this is later")
        require_at_most(MOST_ENTRIES_SINCE_SNAPSHOT, state.snapshot_index, "entries on a new disk", line)
    return length


def limits_of(config: events.Config) -> Tla:
    sizes = config.max_count, config.preferred_bytes, config.absolute_bytes
    return record(
        **{name: min(size, LARGEST) for name, size in zip(("count", "preferred", "absolute"), sizes, strict=True)}
    )


def still_to_come(order: Sequence[NodeLine]) -> list[tuple[bool, bool]]:
    """For each event, whether the message that it receives, and the one that it sends, will yet be received."""
    wanted: set[events.Message | None] = set()
    fates = []
    for _, (event, *_) in reversed(order):
        sent, received = getattr(event, "sent", None), getattr(event, "message", None)
        fates.append((received in wanted, sent in wanted))
        wanted.discard(sent)
        if received:
            wanted.add(received)
    return fates[::-1]


class Translation:
    def __init__(self, first: events.Start) -> None:
        self.symbols = Symbols()
        self.symbols.fix("h", first.genesis, "genesis")
        self.first_sequence = first.config.sequence
        self.configs: dict[str, events.Envelope] = {}
        self.blocks: dict[str, events.Block] = {}
        self.holders: dict[str, list[str]] = {}
        """Who has stored each block."""
        self.undropped: dict[str, set[int]] = {}
        self.last_block: dict[str, int] = {}
        self.snapshot_index: dict[str, int] = {}

    def steps(self, order: Sequence[NodeLine]) -> Iterator[Step]:
        for index, ((name, line), (again, arrives)) in enumerate(zip(order, still_to_come(order), strict=True)):
            if isinstance(line.event, events.Start):
                yield from self.restart(name, line)
            else:
                yield from self.action(name, line, again)
                if line.event.sent and not arrives:
                    yield step(line, "Lose", message=self.message(line.event.sent))
            if state := line.event.state:
                self.snapshot_index[name] = state.snapshot_index
            if index % _EVENTS_PER_SWEEP == 0:
                yield self.sweep(line)

    def restart(self, name: str, line: Line[events.Start]) -> Iterator[Step]:
        """A disk may hold a snapshot in place of its preamble, or of entries that were kept only in memory."""
        start, index = line.event, line.event.state.snapshot_index
        quiet: dict[str, Tla] = {"node": self.node(name), "sent": "{}", "cut": "<<>>", "stored": '""'}
        if name not in self.snapshot_index:
            yield from [step(line, "WriteBlock", state="{}", **quiet)] * index
        if index > self.snapshot_index.get(name, 0):
            yield step(line, "Compact", index=index, state="{}", **quiet)
        yield step(
            line,
            "Restart",
            snapshot=self.snapshot(start.snapshot),
            entries=self.entries(start.entries),
            last_hash=self.hash(start.last_hash),
            state=self.state(start.state),
            **quiet,
        )

    def action(self, name: str, line: Line[events.Step], again: bool) -> Iterator[Step]:
        event, action = line.event, type(line.event).__name__
        given: dict[str, Tla | int] = {}
        match event:
            case events.RequestVote() | events.Replicate() | events.TellTerm():
                given = {"peer": self.node(event.peer)}
            case events.AdvanceCommit():
                given = {"index": event.state.commit}
            case events.Compact():
                given = {"index": event.state.snapshot_index}
            case events.Submit():
                given = {"envelope": self.envelope(event.envelope)}
            case events.Receive():
                if event.message.receiver != name:
                    raise UnmetCondition(line, action, "the message is addressed to this node")
                given = {"message": self.message(event.message), "again": "TRUE" if again else "FALSE"}
            case events.CatchUp():
                donor = next((other for other in self.holders.get(event.block, ()) if other != name), None)
                if donor is None:
                    raise UnmetCondition(line, action, "another orderer has stored the block")
                number = self.blocks[event.block].number
                self.undropped[donor].add(number)
                yield step(line, "Swap", slots=sequence([self.slot(donor, number, self.block(event.block))]))
                given = {"peer": self.node(donor), "number": number}
        for block in event.cut:
            if self.blocks.setdefault(block.hash, block) != block:
                raise UnmetCondition(line, action, "no other block has this block's hash")
        taken = step(
            line,
            action,
            node=self.node(name),
            **given,
            state=self.state(event.state),
            sent=set_of([self.message(event.sent)] if event.sent else []),
            cut=sequence(map(self.cut, event.cut)),
            stored='""' if event.stored is None else self.hash(event.stored),
        )
        # Heartbeats are all alike.
        yield taken._replace(text=self.symbols.share(taken.text))
        if event.stored in self.blocks:
            self.holders.setdefault(event.stored, []).append(name)
            self.last_block[name] = self.blocks[event.stored].number
            self.undropped.setdefault(name, set()).add(self.last_block[name])

    def sweep(self, line: Line[Any]) -> Step:
        slots = []
        for name, numbers in self.undropped.items():
            slots += [self.slot(name, number, "Dropped") for number in numbers - {self.last_block[name]}]
            numbers.intersection_update({self.last_block[name]})
        return step(line, "Swap", slots=sequence(slots))

    def slot(self, name: str, number: int, block: Tla) -> Tla:
        return record(node=self.node(name), number=number, block=block)

    # Values

    def node(self, name: str) -> Tla:
        return self.symbols.of("n", name)

    def hash(self, name: str) -> Tla:
        return self.symbols.of("h", name)

    def sequence_number(self, logged: int) -> int:
        """The spec counts configs from the genesis block's."""
        return max(-1, min(logged - self.first_sequence, LARGEST))

    def state(self, state: events.State | None) -> Tla:
        if state is None:
            return "{}"
        fields = record(
            term=state.term,
            vote='""' if state.vote is None else self.node(state.vote),
            commit=state.commit,
            snapshot_index=state.snapshot_index,
            last_index=state.last_index,
            last_term=state.last_term,
            last_block=state.last_block,
            role=word(state.role),
            applied=state.applied,
        )
        return self.symbols.share(set_of([fields]))

    def envelope(self, envelope: events.Envelope) -> Tla:
        name = self.symbols.of("e", envelope.id)
        if not (config := envelope.config):
            return record(id=name, size=envelope.size, members="{}", sequence=0)
        self.configs[envelope.id] = envelope
        members, number = set_of(map(self.node, config.consenters)), self.sequence_number(config.sequence)
        return record(id=name, size=envelope.size, members=members, sequence=number, limits=limits_of(config))

    def cut(self, block: events.Block) -> Tla:
        envelopes = sequence([self.symbols.of("e", envelope) for envelope in block.envelopes])
        previous = self.hash(block.previous)
        return record(number=block.number, previous=previous, hash=self.hash(block.hash), envelopes=envelopes)

    def block(self, name: str | None) -> Tla:
        if name is None:
            return "NoBlock"
        # One that nobody has cut is none of the spec's.
        block = self.blocks.get(name) or events.Block(0, name, name, ())
        data = sequence([self.envelope(self.configs[one]) for one in block.envelopes[:1] if one in self.configs])
        previous = self.hash(block.previous)
        return self.symbols.share(record(number=block.number, previous=previous, hash=self.hash(name), data=data))

    def entries(self, entries: Sequence[events.Entry]) -> Tla:
        return sequence([record(term=entry.term, block=self.block(entry.block)) for entry in entries])

    def snapshot(self, snapshot: events.Snapshot) -> Tla:
        return record(
            index=snapshot.index,
            term=snapshot.term,
            height=snapshot.height,
            members=set_of(map(self.node, snapshot.consenters)),
            sequence=self.sequence_number(snapshot.sequence),
        )

    def message(self, message: events.Message) -> Tla:
        fields = record(
            kind=word(message.kind),
            sender=self.node(message.sender),
            receiver=self.node(message.receiver),
            term=message.term,
            index=message.index,
            logTerm=message.log_term,
            commit=message.commit,
            entries=self.entries(message.entries),
            snapshot=set_of([self.snapshot(message.snapshot)] if message.snapshot else []),
            envelope=set_of([self.envelope(message.envelope)] if message.envelope else []),
        )
        return self.symbols.share(fields)


def causal_order(logs: Mapping[str, Lines]) -> list[NodeLine]:
    """The orderers' events in one order, in which nothing is taken before it is offered.

    If the logs have no such order, the last event is one that takes what nobody has offered.
    A message may come twice, so an offer stands for good, and no choice here can block a later event.
    """
    received = {
        line.event.message for lines in logs.values() for line in lines if isinstance(line.event, events.Receive)
    }
    queues = {name: deque(without_lost_steps(lines, received)) for name, lines in logs.items()}
    order: list[NodeLine] = []
    offered: set[Offer | None] = {None}
    while ready := [name for name, queue in queues.items() if queue and needed_by(queue[0]) in offered]:
        for name in ready:
            order.append((name, line := queues[name].popleft()))
            offered.update(offers_of(line))
    # Most of those that are stuck only wait for another that is.
    to_come = {offer for queue in queues.values() for line in queue for offer in offers_of(line)}
    stuck = [(name, queue[0]) for name, queue in queues.items() if queue]
    return order + sorted(stuck, key=lambda head: needed_by(head[1]) in to_come)[:1]


def needed_by(line: Line[Any]) -> Offer | None:
    event = line.event
    return (
        event.message
        if isinstance(event, events.Receive)
        else event.block
        if isinstance(event, events.CatchUp)
        else None
    )


def offers_of(line: Line[Any]) -> list[Offer]:
    event = line.event
    return (
        [offer for offer in (event.sent, event.stored) if offer is not None]
        if isinstance(event, events.Step)
        else []
    )


def shows(start: events.Start, state: events.State | None) -> bool:
    """Whether the disk may be as a step left it, but for entries that a later snapshot replaces."""
    if state is None:
        return True
    index = min(max(start.state.snapshot_index, state.snapshot_index), state.applied)
    return replace(state, snapshot_index=index).durable == start.state.durable


def without_lost_steps(lines: Lines, received: set[events.Message]) -> Iterator[Line[Any]]:
    """Leave out a step that was logged, and then killed before its write: the next start shows the one before.

    That excuses only the very last step, and only if nobody has heard of it.
    """
    sends = Counter(line.event.sent for line in lines if isinstance(line.event, events.Step))
    before = None
    for line, following in pairwise(lines):
        event, start = line.event, following.event
        was_killed = isinstance(event, events.Step) and isinstance(start, events.Start)
        if was_killed and shows(start, before) and not shows(start, event.state):
            sends[event.sent] -= 1
            if event.sent not in received or sends[event.sent]:
                continue
        before = event.state
        yield line
    yield lines[-1]
