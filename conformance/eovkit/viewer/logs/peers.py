"""A peer's log: its open transactions, the edges that the spec puts between them, and its events as a chart."""

from collections.abc import Iterator, Sequence
from itertools import islice

from eovkit.checking.logs.reading import Stream
from eovkit.forensics.text import key_text, name_text
from eovkit.ledger.state import LIFECYCLE
from eovkit.node.events import peer_events as events
from eovkit.node.events.log import Event
from eovkit.viewer.areas.sparse import verdict_text
from eovkit.viewer.display import Chip, Panel, Table, Tone, code_chip, row, table
from eovkit.viewer.graph import At, Graph, graph_figures, name_of, reference_edges
from eovkit.viewer.logs.backlog import Backlog, key_range, ledger_key
from eovkit.viewer.logs.chart import Happening, Logged, charts, event_text

_TRANSACTIONS_DRAWN, _OPERATIONS_DRAWN = 6, 6
_UNKNOWN_VOTER = "another peer"
_PIPELINE_LANES = {"start": 0, "deliver": 0, "extract": 0, "commit": 2, "clean_up": 2}
_PIPELINE = ["extractor", "workers", "committer"]


def peer_panels(
    logged: Sequence[Logged], first: int, rejected: bool, streams: Sequence[Stream]
) -> Iterator[list[Panel]]:
    """For each event from the `first` on. The other peers' `streams` tell who cast a vote."""
    backlog, graphs, tables, sparse = Backlog(), [], [], streams[0].area == "sparse"
    for _, line in logged[:first]:
        backlog.follow(line.event)
    # The transactions drawn are those that bear on the last event, so that they stay as one steps towards it.
    subject = next(filter(None, (subject_of(line.event) for _, line in reversed(logged))), None)
    for place, (_, line) in enumerate(logged[first:], start=first):
        backlog.follow(line.event)
        drawn = worth_drawing(backlog, subject, subject_of(line.event))
        culprit = subject_of(line.event) if rejected and place == len(logged) - 1 else None
        graphs.append(graph_of(backlog, drawn, culprit))
        tables.append(backlog_table(backlog, drawn, sparse))
    lanes, happenings = (
        sparse_happenings(logged[first:], streams) if sparse else pipeline_happenings(logged[first:])
    )
    for chart, graph, transactions in zip(
        charts(lanes, happenings, rejected), graph_figures(graphs), tables, strict=True
    ):
        yield [graph, transactions, chart]


def subject_of(event: Event) -> At | None:
    return event.vote.at if isinstance(event, events.Cast | events.Hear) else getattr(event, "at", None)


def worth_drawing(backlog: Backlog, subject: At | None, current: At | None) -> list[At]:
    """The two transactions, what the first waits for, and then the oldest."""
    wanted = [at for at in (subject, current) if at and at in backlog.open]
    undecided = [at for at, one in backlog.open.items() if one.in_graph]
    if subject and subject in backlog.open:
        blockers = (at for at in reversed(undecided) if at < subject and backlog.conflict(subject, at))
        wanted += islice(blockers, _TRANSACTIONS_DRAWN)
    return sorted(list(dict.fromkeys([*wanted, *undecided, *backlog.open]))[:_TRANSACTIONS_DRAWN])


def graph_of(backlog: Backlog, drawn: Sequence[At], culprit: At | None) -> Graph:
    stages = {at: backlog.open[at].stage for at in drawn if backlog.open[at].in_graph}
    tones: dict[At, Tone] = {at: "plain" if stage == "waiting" else "busy" for at, stage in stages.items()}
    nodes: dict[At, tuple[str, Tone]] = {
        at: (stages[at], "alarm" if at == culprit else tones[at]) for at in stages
    }
    left_out = sum(one.in_graph for one in backlog.open.values()) - len(nodes)
    return Graph(nodes, reference_edges({at: backlog.footprint(at) for at in nodes}), left_out=left_out)


def backlog_table(backlog: Backlog, drawn: Sequence[At], sparse: bool) -> Table:
    rows = []
    for at in drawn:
        one = backlog.open[at]
        stage = [Chip(one.stage), *[Chip("deferred", "busy")] * one.deferred]
        votes = [Chip(vote_text(vote), "plain") for vote in backlog.votes.get(at, ())]
        code = code_chip(one.code) if one.code else ""
        rows.append(row(name_of(at), operations_of(one.transaction), stage, *[votes] * sparse, code))
    note = f"{len(backlog.open) - len(drawn):,} more are not listed." if len(backlog.open) > len(drawn) else ""
    return table(
        "Received and not stored", ["tx", "operations", "stage", *["votes"] * sparse, "code"], rows, note, True
    )


def operations_of(tx: events.Transaction) -> list[Chip]:
    texts = [read_text(read) for read in tx.reads[:_OPERATIONS_DRAWN]]
    texts += [
        f"{'put' if value else 'delete'} {key_text(ledger_key(key))}"
        for key, value in tx.writes[:_OPERATIONS_DRAWN]
    ]
    texts += [f"policy of {key_text(ledger_key(key))}" for key, _ in tx.policies[:_OPERATIONS_DRAWN]]
    more = len(tx.reads) + len(tx.writes) + len(tx.policies) - len(texts)
    chips = [Chip(text, "plain") for text in [*texts, *filter(None, [tx.malformed])]]
    return chips + [Chip(f"{more:,} more", "faint")] * (more > 0)


def read_text(read: events.Get | events.Range) -> str:
    if isinstance(read, events.Get):
        key = f"def({read.key.name})" if read.key.namespace == LIFECYCLE else key_text(ledger_key(read.key))
        return f"get {key}@{name_of(read.version) if read.version else 'absent'}"
    start, end = key_range(read)
    return f"range [{name_text(start.name)}, {'no end' if read.end is None else name_text(end.name)})"


def vote_text(vote: events.Vote) -> str:
    return verdict_text(vote.contracts, vote.form, vote.unmet, vote.read)


def pipeline_happenings(logged: Sequence[Logged]) -> tuple[list[str], list[Happening]]:
    lanes = (_PIPELINE[_PIPELINE_LANES.get(line.name.removeprefix("pipeline."), 1)] for _, line in logged)
    return _PIPELINE, [Happening(lane, event_text(line)) for lane, (_, line) in zip(lanes, logged, strict=True)]


def sparse_happenings(logged: Sequence[Logged], streams: Sequence[Stream]) -> tuple[list[str], list[Happening]]:
    peer = logged[0][0]
    organisation = next(stream.lines[0].event.organisation for stream in streams if stream.node == peer)
    voters = {
        line.event.vote: stream.node
        for stream in streams
        if stream.node != peer and stream.lines[0].event.organisation == organisation
        for line in stream.lines
        if isinstance(line.event, events.Cast)
    }
    happenings = [
        Happening(peer, event_text(line), voters.get(line.event.vote, _UNKNOWN_VOTER), vote_text(line.event.vote))
        if isinstance(line.event, events.Hear)
        else Happening(peer, event_text(line))
        for _, line in logged
    ]
    return [peer, *sorted({one.sender for one in happenings} - {"", peer})], happenings
