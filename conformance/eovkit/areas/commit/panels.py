"""Shows sparse peers: the votes between them, what each has deferred, and any snapshot on its way.

The specs of the areas snapshot and system extend this one's, so their traces are shown here too.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial

from eovkit.areas.pipeline.panels import WORKER_COLUMNS, Backlog, OpenTransaction, backlog_panels, worker_row
from eovkit.areas.validation.panels import (
    ChainTable,
    describe_chain,
    describe_genesis,
    describe_key,
    describe_state,
    entry_chips,
    entry_text,
    is_genesis_setting,
)
from eovkit.areas.validation.panels import describe_action as describe_chain_action
from eovkit.areas.validation.replay import NO_VERSION, to_transaction
from eovkit.checking.itf import Trace
from eovkit.checking.values import State, Value, format_value
from eovkit.logs.reading import NodeLine, Stream
from eovkit.node.events import peer_events as events
from eovkit.node.events.log import Event
from eovkit.sparse.filters import UNREADABLE, contracts_of
from eovkit.viewer.display import (
    Cell,
    Chip,
    Figure,
    Panel,
    Row,
    Shape,
    Table,
    cell,
    code_chip,
    row,
    schedule_lines,
    table,
)
from eovkit.viewer.graph import At, name_of
from eovkit.viewer.lanes import HEAD, ROW, ChartEvent, Lanes, charts, event_text, places_needed, steady_places

_JOB_STEPS = ["ReadDirty", "ReadStore", "Report"]
_BOTH_ENDORSERS = frozenset({"Org1", "Org2"})
_UNKNOWN_VOTER = "another peer"


class CommitPanels:
    def __init__(self, trace: Trace) -> None:
        self.chain = ChainTable(_BOTH_ENDORSERS)
        names = sorted({name for state in trace.states for name in state["peers"]})
        self.lanes = Lanes(names, pitch=320 if len(names) < 3 else 280)
        self.places = steady_places(sorted(state["network"], key=format_value) for state in trace.states)
        self.height = HEAD + ROW * max(places_needed(self.places), 1) + 6
        self.senders: dict[Value, str] = {}

    def panels(self, step: int, state: State) -> Iterator[Panel]:
        peers, names = state["peers"], self.lanes.names

        def progress(at: At) -> list[Cell]:
            contracts = contracts_of(to_transaction(state["chain"][at[0] - 1][at[1]]))
            return [cell(describe_contracts(contracts)), *(progress_of(at, peers.get(name)) for name in names)]

        yield self.mail(step, state)
        yield self.chain.table(state, ["contracts", *names], progress)
        if "jobs" in state:
            served = ", ".join(
                f"{name} serves up to block {last}" for name, last in sorted(state["served"].items())
            )
            yield table("Workers", WORKER_COLUMNS, worker_rows(state), f"Of the orderers, {served}.", wide=True)
        if "transfer" in state:
            yield transfer_table(state)
        tallies = [dict(tally_of(peers[name])) if name in peers else {} for name in names]
        yield table(
            "Votes that each peer holds", ["tx", *names], side_by_side(tallies, name_of), wide=len(names) > 2
        )
        entries = [dict(entries_of(peers[name], state)) if name in peers else {} for name in names]
        yield table("State, dirty over committed", ["key", *names], side_by_side(entries, describe_key))

    def mail(self, step: int, state: State) -> Figure:
        lanes, peers, action = self.lanes, state["peers"], state["action"]
        # A vote does not name its sender. That is the actor of the step that sent it, or the peer that this asked.
        actor = action["other"] or action["peer"]
        self.senders = {message: self.senders.get(message, actor) for message in state["network"]}
        shapes: list[Shape] = [*lanes.lifelines(self.height)]
        for name in lanes.names:
            if peer := peers.get(name):
                deferred = " ".join(map(name_of, deferred_by(peer)))
                detail = f"height {peer['height']}, {f'defers {deferred}' if deferred else 'nothing deferred'}"
                title = f"{name} holds {describe_contracts(peer['filter']) or 'nothing'}"
                shapes.append(lanes.heading(name, title, detail, "busy" if deferred else "plain"))
            else:
                shapes.append(lanes.heading(name, name, "has not joined", "ghost"))
        for message, place in self.places[step].items():
            sender, vote = self.senders[message] or message["to"], message["vote"]
            shapes.append(lanes.message(sender, message["to"], place, f"{name_of(vote['at'])} {vote_text(vote)}"))
        return Figure("Peers and votes in flight", lanes.width, self.height, tuple(shapes), wide=True)


def deferred_by(peer: Value) -> list[At]:
    committed = (number for number in peer["blocks"] if number <= peer["height"])
    return sorted((number, slot) for number in committed for slot in peer["blocks"][number]["txs"])


def progress_of(at: At, peer: Value) -> Cell:
    if peer is None:
        return ()
    number, slot = at
    if at in peer["outcomes"]:
        return code_chip(peer["outcomes"][at]["code"]), Chip("stored", "faint")
    if number > peer["received"]:
        return (Chip("not received", "faint"),)
    if number not in peer["blocks"] or slot not in peer["blocks"][number]["txs"]:
        return (Chip("not held", "faint"),)
    deferred = [Chip("deferred", "busy")] if number <= peer["height"] else []
    if at in peer["results"]:
        return code_chip(peer["results"][at]["code"]), *deferred
    return Chip("voted" if any(vote["at"] == at for vote in peer["cast"]) else "waiting"), *deferred


def verdict_text(contracts: Collection[str], form: str, unmet: Iterable[tuple[str, str]], read: int) -> str:
    faults = [form] if form != "VALID" else [f"policy of {name} fails" for name, _ in sorted(unmet)]
    faults += [f"read {read} fails"] if read else []
    return f"{describe_contracts(contracts)}: {', '.join(faults) or 'passes'}"


def vote_text(vote: Value) -> str:
    return verdict_text(vote["contracts"], vote["form"], vote["unmet"].items(), vote["read"])


def side_by_side(columns: Sequence[Mapping[Value, Cell]], name: Callable[[Value], str]) -> Iterator[Row]:
    for subject in sorted({subject for column in columns for subject in column}):
        yield row(name(subject), *(column.get(subject, ()) for column in columns))


def entries_of(peer: Value, state: State) -> Iterator[tuple[Value, Cell]]:
    dirty, stored = peer["dirty"], peer["state"]
    for key in dirty.keys() | {key for key, entry in stored.items() if not is_genesis_setting(key, entry, state)}:
        above = [Chip(f"dirty {entry_text(dirty[key])}", "busy")] if key in dirty else []
        yield key, (*above, Chip(entry_text(stored[key]), "plain") if key in stored else Chip("none", "faint"))


def tally_of(peer: Value) -> Iterator[tuple[At, Cell]]:
    """The votes on each transaction, with a gap for each contract that it has no vote on."""
    undecided = {
        (number, slot): block["labels"][slot]["contracts"]
        for number, block in peer["blocks"].items()
        for slot in block["txs"]
        if (number, slot) not in peer["results"]
    }
    for at in sorted({*undecided, *(vote["at"] for vote in peer["heard"])}):
        votes = [vote for vote in peer["heard"] if vote["at"] == at]
        lacking = set(undecided.get(at, ())).difference(*(vote["contracts"] for vote in votes))
        chips = [
            Chip(text, "good" if text.endswith("passes") else "bad") for text in sorted(map(vote_text, votes))
        ]
        gaps = (Chip(f"{describe_contracts([name])}: no vote", "ghost") for name in sorted(lacking))
        yield at, (*chips, *gaps)


def worker_rows(state: State) -> Iterator[Row]:
    for name, jobs in sorted(state["jobs"].items()):
        for place, at in enumerate(sorted(jobs) or [None], start=1):
            yield worker_row(f"{name} #{place}", at, jobs, _JOB_STEPS, state)


def transfer_table(state: State) -> Table:
    transfer, rows = state["transfer"], []
    if transfer["donor"]:
        sources = enumerate(["state", "index"])
        copied = (Chip(source, "busy" if place < transfer["copied"] else "ghost") for place, source in sources)
        contracts, entries = describe_contracts(transfer["contracts"]), entry_chips(transfer["entries"], state)
        rows.append(
            row(
                str(transfer["donor"]),
                contracts,
                str(transfer["number"]),
                copied,
                entries or Chip("no data", "faint"),
            )
        )
    return table(
        "Snapshot under way", ["donor", "contracts", "as of block", "sources read", "copied"], rows, wide=True
    )


# A trace in a few lines


def summarise(trace: Trace) -> list[str]:
    last = trace.states[-1]
    peers = sorted(last["peers"].items())
    filters = "; ".join(f"{name}: {describe_contracts(peer['filter']) or 'none'}" for name, peer in peers)
    settled = [
        (f"on {name}, ", peer["state"], peer["height"], peer["filter"])
        for name, peer in peers
        if all(number > peer["height"] for number in peer["blocks"])
    ]
    return [
        *describe_genesis(last),
        f"filters   {filters}",
        *describe_chain(last, partial(describe_codes, last["peers"]), _BOTH_ENDORSERS),
        *describe_state(last, settled),
        *schedule_lines(", ".join(describe_action(state["action"]) for state in trace.states[1:])),
    ]


def describe_action(action: Value) -> str:
    if not action.get("peer"):
        return describe_chain_action(action)
    words = [f"{action['peer']}:{action['name']}"]
    if action["at"] != NO_VERSION:
        words.append("{}:{}".format(*action["at"]))
    if action["contracts"]:
        words.append(f"({describe_contracts(action['contracts'])})")
    if action["height"]:
        words.append(f"as of block {action['height']}")
    return " ".join(words)


def describe_contracts(contracts: Value) -> str:
    return " ".join(
        "unlisted" if name == UNREADABLE else name for name in sorted(contracts, key=lambda n: (not n, n))
    )


def describe_codes(peers: Value, position: Value) -> tuple[str, set[str]]:
    """What each peer has made of a transaction, and the codes among that."""
    by_code = defaultdict(list)
    for name, peer in sorted(peers.items()):
        block = peer["blocks"].get(position[0])
        if outcome := peer["results"].get(position) or peer["outcomes"].get(position):
            by_code[outcome["code"]].append(name)
        elif block and position[1] in block["txs"]:
            by_code["undecided"].append(name)
    text = ", ".join(f"{code} on {' and '.join(names)}" for code, names in by_code.items())
    return text or "not received", by_code.keys() - {"undecided"}


# Event logs


def log_panels(
    logged: Sequence[NodeLine], first: int, rejected: bool, streams: Sequence[Stream]
) -> Iterator[list[Panel]]:
    """The other peers' `streams` tell who cast a vote."""
    chart = charts(*charted_events(logged[first:], streams), rejected)
    return backlog_panels(SparseBacklog(), logged, first, rejected, chart)


def charted_events(logged: Sequence[NodeLine], streams: Sequence[Stream]) -> tuple[list[str], list[ChartEvent]]:
    peer = logged[0][0]
    organisation = next(stream.lines[0].event.organisation for stream in streams if stream.node == peer)
    voters = {
        line.event.vote: stream.node
        for stream in streams
        if stream.node != peer and stream.lines[0].event.organisation == organisation
        for line in stream.lines
        if isinstance(line.event, events.Cast)
    }
    charted = [
        ChartEvent(
            peer, event_text(line), voters.get(line.event.vote, _UNKNOWN_VOTER), logged_vote_text(line.event.vote)
        )
        if isinstance(line.event, events.Hear)
        else ChartEvent(peer, event_text(line))
        for _, line in logged
    ]
    return [peer, *sorted({one.sender for one in charted} - {"", peer})], charted


class SparseBacklog(Backlog):
    EXTRA_COLUMNS = ("votes",)

    def __init__(self) -> None:
        super().__init__()
        self.votes: dict[At, dict[events.Vote, None]] = {}

    def follow(self, event: Event) -> None:
        match event:
            case events.SparseStart():
                kept = (at for at in sorted(event.deferred) if at in self.open)
                self.open = {
                    at: OpenTransaction(self.open[at].transaction, "waiting", deferred=True) for at in kept
                }
                self.votes = {}
            case events.DeliverExcerpt():
                self.deliver(event, "waiting")
            case events.Decide():
                self.advance(event.at, "decided", event.code)
            case events.Cast() | events.Hear():
                self.votes.setdefault(event.vote.at, {})[event.vote] = None
                if isinstance(event, events.Cast):
                    self.advance(event.vote.at, "voted")
            case events.CommitLate():
                self.close(event.stored)
            case events.CommitPartly():
                self.close(event.stored)
                for at in event.deferred & self.open.keys():
                    self.open[at].deferred = True

    def close(self, stored: Iterable[At]) -> None:
        for at in stored:
            self.open.pop(at, None)
            self.votes.pop(at, None)

    def extra_cells(self, at: At) -> list[Cell]:
        return [tuple(Chip(logged_vote_text(vote), "plain") for vote in self.votes.get(at, ()))]


def logged_vote_text(vote: events.Vote) -> str:
    return verdict_text(vote.contracts, vote.form, vote.unmet, vote.read)
