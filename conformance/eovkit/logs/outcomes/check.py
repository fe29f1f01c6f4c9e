"""Has TLC judge the claims of every channel, and finds each node's first breach."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eovkit.checking.values import Value
from eovkit.ledger.errors import InputError
from eovkit.logs.following import remarks_on
from eovkit.logs.outcomes.claims import Breach, Claim, Claims
from eovkit.logs.outcomes.events import shows_a_transaction
from eovkit.logs.outcomes.orderers import claim_orderers
from eovkit.logs.outcomes.peers import Shared, claim_peers
from eovkit.logs.reading import Stream, grouped
from eovkit.logs.script import Script, Step, Symbols, Tla

Broken = Mapping[Tla, Sequence[tuple[str, Value]]]
"""By a claim's text, the promises that it breaks, each with a key."""


@dataclass(frozen=True)
class Unchecked:
    channel: str
    what: str
    count: int
    file: str
    line: int
    """That of the first."""

    def __str__(self) -> str:
        return f"Not checked on {self.channel}: {self.what}: {self.count:,}, the first at {self.file}:{self.line}"


class Channel(NamedTuple):
    streams: Sequence[Stream]
    claims: Claims
    agreements: Sequence[Claim]
    shared: Sequence[Shared]


def check_outcomes(
    streams: Sequence[Stream], progress: Callable[[int, int], None], segment_bytes: int, notes: list[str]
) -> tuple[list[tuple[Stream, Breach | None]], list[Unchecked]]:
    channels = list(map(read_channel, grouped(streams, lambda stream: stream.channel)))
    count_unmatched_channels(channels)
    steps = {
        claim.text: Step(claim.line, "", claim.text)
        for one in channels
        for claim in (*one.claims.own, *one.agreements, *(it for part in one.shared for it in part.refusals))
    }
    script = Script("outcomes", streams, "TraceOutcomes", {}, {}, Symbols(), steps.values())
    broken: dict[Tla, list[tuple[str, Value]]] = {}
    for step, (promise, key) in remarks_on(script, lambda done: progress(done, len(steps)), segment_bytes, notes):
        broken.setdefault(step.text, []).append((promise, key))

    verdicts = [verdict for channel in channels for verdict in first_breaches(channel, broken)]
    shown = (shows_a_transaction(line.event) for stream in streams for line in stream.lines)
    if not any(shown) and not any(found for _, found in verdicts):
        raise InputError(f"{streams[0].lines[0].path}: the logs show no transaction that was committed or stored")
    notes += [note for channel in channels for note in channel.claims.notes]
    return verdicts, [
        Unchecked(channel.streams[0].channel, what, len(lines), str(lines[0].path), lines[0].number)
        for channel in channels
        for what, lines in channel.claims.unchecked.items()
    ]


def read_channel(streams: Sequence[Stream]) -> Channel:
    claims = Claims()
    orderers, peers = ([one for one in streams if one.prefix == prefix] for prefix in ("orderer", "peer"))
    if orderers:
        claim_orderers(orderers, peers, claims)
    shared = list(claim_peers(peers, claims))
    return Channel(streams, claims, list(claims.agreements()), shared)


def count_unmatched_channels(channels: Sequence[Channel]) -> None:
    """Peers and orderers that name their channel differently would pass without being compared."""
    peers, orderers = (
        {stream.channel: one for one in channels for stream in one.streams if stream.prefix == prefix}
        for prefix in ("peer", "orderer")
    )
    if orderers and peers.keys().isdisjoint(orderers):
        for one in peers.values():
            one.claims.leave_unchecked("channels of peers that no orderer's log names", one.streams[0].lines[0])


def first_breaches(channel: Channel, broken: Broken) -> Iterator[tuple[Stream, Breach | None]]:
    """Of two on one line, what a node got wrong by itself goes first. From there on it is no witness."""

    def firsts(found: Iterable[tuple[Stream, Breach]]) -> dict[int, Breach]:
        latest_first = sorted(found, key=lambda one: one[1].line)[::-1]
        return {id(stream): one for stream, one in latest_first}

    def breaches(claims: Iterable[Claim]) -> list[tuple[Stream, Breach]]:
        return [(one.stream, one.explain(*broken[one.text][0])) for one in claims if one.text in broken]

    def is_sound(claim: Claim) -> bool:
        fault = claim.witness and alone.get(id(claim.witness.stream))
        return not (claim.witness and fault and fault.line <= claim.witness.line.number)

    own = breaches([*channel.claims.own, *without_reason(channel, broken)])
    alone = firsts([*own, *channel.claims.halts])
    first = firsts([*own, *breaches(filter(is_sound, channel.agreements)), *channel.claims.halts])
    return ((stream, first.get(id(stream))) for stream in channel.streams)


def without_reason(channel: Channel, broken: Broken) -> Iterator[Claim]:
    """Refusals for which no sparse peer's share shows a reason."""
    for shared in channel.shared:
        if all(claim.text in broken for claim in shared.refusals):
            if shared.unheld or not shared.is_known:
                channel.claims.leave_unchecked("codes that depend on a namespace of no peer's log", shared.line)
            else:
                yield from shared.refusals
