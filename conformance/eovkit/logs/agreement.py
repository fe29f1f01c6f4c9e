"""What all of a channel's peers must find alike, since it follows from the chain alone.

Each peer's own check takes on trust what needs cryptography, so it cannot see that another peer found otherwise.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import json

from eovkit.logs.reading import Line, Stream, filter_of, transactions_in
from eovkit.logs.script import Rejection
from eovkit.node.events import ordering_events
from eovkit.node.events import peer_events as events
from eovkit.sparse.filters import Filter


class Fact(NamedTuple):
    subject: Hashable
    what: str
    """The subject in words."""
    value: object


def disagreements(streams: Iterable[Stream]) -> dict[tuple[str, str], Rejection]:
    """By node and prefix, the first event that contradicts one before it, in its own log or an earlier one."""
    known: dict[Hashable, tuple[object, Line[Any], str]] = {}
    found = {}
    for stream in sorted(streams, key=lambda stream: stream.prefix != "ordering"):
        for line, (subject, what, value) in facts_in(stream):
            first, source, node = known.setdefault(subject, (value, line, stream.node))
            if value != first:
                condition = (
                    f"the nodes agree on {what} ({show(value)} on {stream.node}, "
                    f"and {show(first)} on {node} at {source})"
                )
                action = "Vote" if isinstance(line.event, events.Cast) else type(line.event).__name__
                action = action.removesuffix("Excerpt")
                found[stream.node, stream.prefix] = Rejection(
                    str(line.path), line.number, line.name, action, condition
                )
                break
    return found


def facts_in(stream: Stream) -> Iterator[tuple[Line[Any], Fact]]:
    held: Filter | None = None
    cut: dict[str, ordering_events.Block] = {}
    written: dict[events.Position, list[events.Key]] = {}
    for line in stream.lines:
        facts: Iterable[Fact] = ()
        match event := line.event:
            case ordering_events.Step():
                cut |= {block.hash: block for block in event.cut}
                if event.stored in cut:
                    facts = [size_of(cut[event.stored].number, len(cut[event.stored].envelopes))]
            case events.SparseStart():
                held = filter_of(event)
            case events.Deliver() | events.DeliverExcerpt():
                facts = block_facts(event)
                for slot, one in transactions_in(event):
                    keys = (key for key, _ in (*one.writes, *one.policies))
                    written[event.block, slot] = [key for key in keys if held is None or held.holds(key.namespace)]
            case events.Apply() | events.Decide():
                facts = verdict_facts(event, written.get(event.at, ()))
            case events.Cast() | events.Hear() | events.Answer() if vote := event.vote:
                what = f"the vote for {', '.join(sorted(vote.contracts))} on {name_of(vote.at)}"
                facts = [Fact(("vote", vote.at, vote.contracts), what, vote)]
        yield from ((line, fact) for fact in facts)


def size_of(number: int, size: int) -> Fact:
    return Fact(("size", number), f"how many transactions block {number} has", size)


def block_facts(event: events.Deliver | events.DeliverExcerpt) -> Iterator[Fact]:
    """The transactions themselves are compared as they are delivered."""
    labels = event.labels if isinstance(event, events.DeliverExcerpt) else ()
    yield size_of(event.block, len(labels or event.transactions))
    for slot, label in enumerate(labels):
        at = event.block, slot
        yield Fact(("contracts", at), f"the contracts of {name_of(at)}", label.contracts)
    for contract, keys in event.definitions.items():
        yield Fact(("definition", event.block, contract), f"the keys that define {contract}", frozenset(keys))


def verdict_facts(event: events.Apply | events.Decide, keys: Iterable[events.Key]) -> Iterator[Fact]:
    """`keys` are those that the transaction writes and the peer holds."""
    name, updates, expiries = name_of(event.at), {entry.key: entry for entry in event.updates}, dict(event.expires)
    yield Fact(("code", event.at), f"the code of {name}", event.code)
    if isinstance(event, events.Apply) and event.trusted.unmet:
        # Which policies fail decides which of the block's later writers are barred.
        failed = frozenset(namespace for namespace, _ in event.trusted.unmet)
        yield Fact(("unmet", event.at), f"the contracts whose policy {name} fails", failed)
    for key in keys if event.code == "VALID" else ():
        yield Fact(("update", event.at, key), f"what {name} leaves in {key.name!r}", updates.get(key))
        yield Fact(("expiry", event.at, key), f"when {key.name!r} expires after {name}", expiries.get(key))


def name_of(at: events.Position) -> str:
    return f"transaction {at[0]}:{at[1]}"


def show(value: object) -> str:
    return value if isinstance(value, str) else json.encode(value, order="deterministic").decode()[:300]
