"""Shows the pipelined validator: its graph, its workers, and its dirty state over the committed one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise
from typing import ClassVar

from eovkit.areas.pipeline.replay import JOB_STEPS
from eovkit.areas.validation.logs import logged_footprint
from eovkit.areas.validation.panels import ChainTables, committed_code, entry_chips, entry_text, state_rows
from eovkit.areas.validation.replay import to_transaction
from eovkit.checking.itf import Trace
from eovkit.checking.values import State, Value
from eovkit.drivers.variant import Variant
from eovkit.forensics.text import key_text, name_text
from eovkit.ledger.state import LIFECYCLE, Key
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.logs.reading import NodeLine, Stream, transactions_in
from eovkit.node.events import peer_events as events
from eovkit.node.events.log import Event
from eovkit.validation.dependencies import Footprint, footprint_of
from eovkit.viewer.display import Cell, Chip, Figure, Panel, Row, Table, Tone, code_chip, row, table
from eovkit.viewer.graph import MOST_NODES, At, Edge, Graph, Pair, graph_figures, name_of, reference_edges
from eovkit.viewer.lanes import ChartEvent, charts, event_text, places_needed, steady_places

STALLS = ("NeverStuck", "EveryBlockCommits", "EveryTransactionIsDecided", "NeverBlocked")
"""The properties that break when something waits in vain."""
WORKER_COLUMNS = ["worker", "tx", "steps done", "copied from dirty", "found in the store"]


_TRANSACTIONS_DRAWN, _OPERATIONS_DRAWN = 6, 6
_PIPELINE_LANES = {"start": 0, "deliver": 0, "extract": 0, "commit": 2, "clean_up": 2}
_ABSENT: tuple[str, Tone] = "", "ghost"
_PIPELINE = ["extractor", "workers", "committer"]


class PipelinePanels:
    def __init__(self, trace: Trace, variant: Variant) -> None:
        self.trace, self.chain = trace, ChainTables(validator=variant.serial)
        self.figures = list(graph_figures(list(graphs_in(trace.states))))
        # The spec's workers have no names, so a job takes the first that is free.
        self.workers = steady_places(sorted(state["jobs"]) for state in trace.states)
        self.worker_count = max(places_needed(self.workers), 1)

    def panels(self, step: int, state: State) -> Iterator[Panel]:
        stalled = stalls_at(step, self.trace)
        yield from self.chain.tables(
            state,
            ["stage", "code"],
            lambda at: self.stall_of(at, state) if stalled and is_held_up(at, state) else progress_of(at, state),
            lambda at, _: self.grounds(at, state),
        )
        yield self.figures[step]
        keys = state_rows(state, self.chain.serial(state), state["dirty"], lambda key: dirty_chip(key, state))
        yield table("State", ["key", "dirty", "committed"], keys, "A worker looks in the dirty state first.")
        jobs = {place: at for at, place in self.workers[step].items()}
        rows = (
            worker_row(str(place + 1), jobs.get(place), state["jobs"], list(JOB_STEPS), state)
            for place in range(self.worker_count)
        )
        yield table("Workers", WORKER_COLUMNS, rows, wide=True)

    def grounds(self, at: At, state: State) -> Iterator[str]:
        """How a transaction came by its code."""
        for step, (before, after) in enumerate(pairwise(self.trace.states), start=1):
            if at in after["results"]:
                if (actor := after["action"]["at"]) != at:
                    yield f"not judged: it got this code at step {step}, when {name_of(actor)} left the graph"
                elif job := before["jobs"].get(at):
                    yield f"decided at step {step}"
                    yield from self.chain.serial(state).misread(at, {**job["stored"], **job["dirty"]})
                return

    def stall_of(self, at: At, state: State) -> list[Cell]:
        window = self.trace.origin and self.trace.origin.constants.get("Window")
        if at == state["cursor"] and window and len(state["waiting"]) + len(state["results"]) >= int(window):
            stage = f"stuck outside the window of {window}"
        else:
            stage = f"stuck: {progress_of(at, state)[0][0].text}"
        return [(Chip(stage, "alarm"),), ()]


def stalls_at(step: int, trace: Trace) -> bool:
    return bool(step == len(trace.states) - 1 and trace.origin and trace.origin.violates in STALLS)


def is_held_up(at: At, state: State) -> bool:
    return at[0] == len(state["codes"]) + 1 and at not in state["results"]


def dirty_chip(key: Value, state: State) -> Chip:
    if not (entry := state["dirty"].get(key)):
        return Chip("none", "faint")
    if entry["version"][0] <= len(state["codes"]) and entry["version"][0] not in state["notes"]:
        return Chip(f"{entry_text(entry)}, left by the clean-up", "alarm")
    return Chip(entry_text(entry), "plain")


def worker_row(name: str, at: At | None, jobs: Value, steps: Sequence[str], state: State) -> Row:
    if at is None:
        return row(name, Chip("idle", "faint"), "", "", "")
    job = jobs[at]
    done = steps.index(job["due"])
    progress = (Chip(step, "busy" if place < done else "ghost") for place, step in enumerate(steps))
    reads = (
        entry_chips(job[source], state) or ([Chip("no data", "faint")] if place < done else [])
        for place, source in enumerate(["dirty", "stored"])
    )
    return row(name, name_of(at), progress, *reads)


def progress_of(at: At, state: State) -> list[Cell]:
    if code := committed_code(state, at):
        return [
            (Chip("committed" if at in state["results"] else "cleaned up"),),
            (code_chip(code),),
        ]
    if at in state["results"]:
        return [(Chip("decided"),), (code_chip(state["results"][at]["code"]),)]
    if at in state["waiting"]:
        return [(Chip(activity_of(at, state)[0]),), ()]
    return [(Chip("delivered" if at >= state["cursor"] else "no result", "faint"),), ()]


def activity_of(at: At, state: State) -> tuple[str, Tone]:
    if at in state["jobs"]:
        return "claimed", "busy"
    return "waiting" if any(edge["later"] == at for edge in state["edges"]) else "ready", "plain"


def graphs_in(states: Iterable[State]) -> Iterator[Graph]:
    """A lacking edge stays while there is room for it, since its harm shows only after both ends have left."""
    lacked: list[Edge] = []
    for graph in map(graph_in, states):
        nodes, past, lacked = dict(graph.nodes), lacked, [*graph.lacking]
        for edge in past:
            if not graph.nodes.keys() >= set(edge[:2]) and len(nodes.keys() | edge[:2]) <= MOST_NODES:
                nodes = dict.fromkeys(edge[:2], _ABSENT) | nodes
                lacked.append(edge)
        yield Graph(nodes, graph.edges, lacked, graph.left_out)


def graph_in(state: State) -> Graph:
    waiting = sorted(state["waiting"])
    drawn = waiting[:MOST_NODES]
    edges = {(edge["later"], edge["earlier"], str(edge["kind"])) for edge in state["edges"]}
    joined = {edge[:2] for edge in edges}
    footprints = {(number, slot): footprint(state["chain"][number - 1][slot]) for number, slot in drawn}
    lacking = [edge for edge in reference_edges(footprints) if edge[:2] not in joined]
    return Graph({at: activity_of(at, state) for at in drawn}, edges, lacking, len(waiting) - len(drawn))


@lru_cache(maxsize=256)
def footprint(tx: Value) -> Footprint:
    return footprint_of(to_transaction(tx), SymbolicCodec())


# Event logs: a peer's open transactions, the edges that the spec puts between them, and its events as a chart


def log_panels(
    logged: Sequence[NodeLine], first: int, rejected: bool, streams: Sequence[Stream]
) -> Iterator[list[Panel]]:
    charted = [
        ChartEvent(_PIPELINE[_PIPELINE_LANES.get(line.name.removeprefix("pipeline."), 1)], event_text(line))
        for _, line in logged[first:]
    ]
    return backlog_panels(Backlog(), logged, first, rejected, charts(_PIPELINE, charted, rejected))


@dataclass
class OpenTransaction:
    transaction: events.Transaction
    stage: str
    code: str = ""
    deferred: bool = False

    @property
    def in_graph(self) -> bool:
        return self.stage not in ("delivered", "decided")


class Backlog:
    """The transactions that a peer has received and not yet stored. It believes even a rejected event."""

    EXTRA_COLUMNS: ClassVar[Sequence[str]] = ()

    def __init__(self) -> None:
        self.open: dict[At, OpenTransaction] = {}
        self.definitions: events.Definitions = {}
        self._conflicts: dict[Pair, bool] = {}

    def follow(self, event: Event) -> None:
        match event:
            case events.PipelineStart():
                self.open = {}
            case events.Deliver():
                self.deliver(event, "delivered")
            case events.Extract():
                self.advance(event.at, "waiting")
            case events.Claim():
                self.advance(event.at, "claimed")
            case events.ReadDirty() | events.ReadStore():
                self.advance(event.at, "read dirty" if isinstance(event, events.ReadDirty) else "read store")
            case events.Apply():
                self.advance(event.at, "applied", event.code)
            case events.Remove():
                self.advance(event.at, "decided")
            case events.Commit():
                for slot in range(len(event.codes)):
                    self.open.pop((event.block, slot), None)

    def deliver(self, event: events.Deliver | events.DeliverExcerpt, stage: str) -> None:
        self.definitions |= event.definitions
        self.open |= {(event.block, slot): OpenTransaction(tx, stage) for slot, tx in transactions_in(event)}

    def advance(self, at: At, stage: str, code: str = "") -> None:
        if one := self.open.get(at):
            one.stage, one.code = stage, code or one.code

    def extra_cells(self, at: At) -> list[Cell]:
        return []

    def conflict(self, later: At, earlier: At) -> bool:
        if (pair := (later, earlier)) not in self._conflicts:
            self._conflicts[pair] = bool(reference_edges({at: self.footprint(at) for at in pair}))
        return self._conflicts[pair]

    def footprint(self, at: At) -> Footprint:
        return logged_footprint(self.open[at].transaction, self.definitions)


def backlog_panels(
    backlog: Backlog, logged: Sequence[NodeLine], first: int, rejected: bool, event_charts: Iterable[Figure]
) -> Iterator[list[Panel]]:
    """For each event from the `first` on."""
    graphs, tables = [], []
    for _, line in logged[:first]:
        backlog.follow(line.event)
    # The transactions drawn are those that bear on the last event, so that they stay as one steps towards it.
    subject = next(filter(None, (subject_of(line.event) for _, line in reversed(logged))), None)
    for place, (_, line) in enumerate(logged[first:], start=first):
        backlog.follow(line.event)
        drawn = worth_drawing(backlog, subject, subject_of(line.event))
        culprit = subject_of(line.event) if rejected and place == len(logged) - 1 else None
        graphs.append(graph_of(backlog, drawn, culprit))
        tables.append(backlog_table(backlog, drawn))
    return map(list, zip(graph_figures(graphs), tables, event_charts, strict=True))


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


def backlog_table(backlog: Backlog, drawn: Sequence[At]) -> Table:
    rows = []
    for at in drawn:
        one = backlog.open[at]
        stage = [Chip(one.stage), *[Chip("deferred", "busy")] * one.deferred]
        code = code_chip(one.code) if one.code else ""
        rows.append(row(name_of(at), operations_of(one.transaction), stage, *backlog.extra_cells(at), code))
    note = f"{len(backlog.open) - len(drawn):,} more are not listed." if len(backlog.open) > len(drawn) else ""
    return table(
        "Received and not stored", ["tx", "operations", "stage", *backlog.EXTRA_COLUMNS, "code"], rows, note, True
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
    start, end = (name_text(bytes_of(name or "")) for name in (read.start, read.end))
    return f"range [{start}, {'no end' if read.end is None else end})"


def ledger_key(key: events.Key) -> Key:
    return Key(key.namespace, key.collection, bytes_of(key.name))


def bytes_of(name: str) -> bytes:
    return name.encode("latin-1", "backslashreplace")
