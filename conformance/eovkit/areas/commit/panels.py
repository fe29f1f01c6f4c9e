"""Shows sparse peers: the votes between them, what each has deferred, and any snapshot on its way.

The specs of the areas snapshot and system extend this one's, so their traces are shown here too.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise

from eovkit.areas.pipeline.panels import (
    WORKER_COLUMNS,
    Backlog,
    OpenTransaction,
    backlog_panels,
    stalls_at,
    worker_row,
)
from eovkit.areas.validation.panels import (
    ChainTables,
    describe_chain,
    describe_genesis,
    describe_key,
    describe_state,
    entry_chips,
    entry_text,
    keys_shown,
    stored_cell,
)
from eovkit.areas.validation.panels import describe_action as describe_chain_action
from eovkit.areas.validation.replay import NO_VERSION, PRIVATE, to_transaction
from eovkit.checking.itf import Trace
from eovkit.checking.values import State, Value
from eovkit.drivers.variant import Variant
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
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
from eovkit.viewer.lanes import (
    HEAD,
    ROW,
    ChartEvent,
    Lanes,
    charts,
    departed,
    event_text,
    message_places,
    places_needed,
)

_JOB_STEPS = ["ReadDirty", "ReadStore", "Report"]
_BOTH_ENDORSERS = frozenset({"Org1", "Org2"})
_UNKNOWN_VOTER = "another peer"
_MISHAPS_SHOWN = 8


class CommitPanels:
    def __init__(self, trace: Trace, variant: Variant) -> None:
        self.trace, self.chain = trace, ChainTables(_BOTH_ENDORSERS)
        self.mishaps = [
            (step, row(str(step), describe_action(after["action"]), mishap))
            for step, (before, after) in enumerate(pairwise(trace.states), start=1)
            if (mishap := mishap_between(before, after))
        ]
        names = sorted({name for state in trace.states for name in state["peers"]})
        self.lanes = Lanes(names, pitch=320 if len(names) < 3 else 280)
        self.places = message_places(trace.states)
        self.height = HEAD + ROW * max(places_needed(self.places), 1) + 6
        self.senders: dict[Value, str] = {}

    def panels(self, step: int, state: State) -> Iterator[Panel]:
        peers, names = state["peers"], self.lanes.names

        def progress(at: At) -> list[Cell]:
            contracts = contracts_of(to_transaction(state["chain"][at[0] - 1][at[1]]))
            return [cell(describe_contracts(contracts)), *(progress_of(at, peers.get(name)) for name in names)]

        yield self.mail(step, state)
        yield from self.chain.tables(state, ["contracts", *names], progress, partial(self.grounds, state))
        if self.mishaps:
            mishaps = [one for when, one in self.mishaps if when <= step]
            yield table(
                "Mishaps so far", ["step", "action", "what came of it"], mishaps[-_MISHAPS_SHOWN:], wide=True
            )
        if "jobs" in state:
            yield table("Workers", WORKER_COLUMNS, worker_rows(state), wide=True)
            yield table("Blocks on their way", ["node", "has come as far as"], reach_rows(state), wide=True)
        if "transfer" in state:
            yield transfer_table(state)
        stalled = stalls_at(step, self.trace)
        tallies = [dict(tally_of(peers[name], peers, stalled)) if name in peers else {} for name in names]
        yield table(
            "Votes that each peer holds", ["tx", *names], side_by_side(tallies, name_of), wide=len(names) > 2
        )
        entries = [dict(self.entries_of(peers[name], step, state)) if name in peers else {} for name in names]
        yield table("State, dirty over committed", ["key", *names], side_by_side(entries, describe_key))
        if self.trace.states[-1]["codes"]:
            blocks = (row(str(n), map(code_chip, codes)) for n, codes in enumerate(state["codes"], start=1))
            yield table("Blocks assembled from the peers' shares", ["block", "codes"], blocks, wide=True)

    def grounds(self, state: State, at: At, name: str) -> Iterator[str]:
        """What a peer had before it when it last voted on a transaction, and when it decided."""
        grounds: list[str] = []
        for step, (before, after) in enumerate(pairwise(self.trace.states), start=1):
            if not (old := before["peers"].get(name)):
                continue
            new, actor = after["peers"][name], after["action"]["at"]
            if any(vote["at"] == at for vote in new["cast"] - old["cast"]):
                job = before["jobs"][name].get(at) if "jobs" in before else None
                seen = {**job["stored"], **job["dirty"]} if job else {**old["state"], **old["dirty"]}
                grounds = [*self.chain.serial(state).misread(at, seen, partial(holds, old))]
                if actor != at:
                    grounds = [f"not judged: it got its vote at step {step}, when {name_of(actor)} was decided"]
            if at in new["results"] and at not in old["results"]:
                yield from (f"decided at step {step}", *grounds)
                yield from (f"had no vote on {describe_contracts([one])}" for one in unheard(old, at))
                return

    def entries_of(self, peer: Value, step: int, state: State) -> Iterator[tuple[Value, Cell]]:
        """A state with deferred transactions is no serial peer's. Only what a query sees of it must be."""
        dirty, stored, trace = peer["dirty"], peer["state"], self.trace
        decided = min([*peer["blocks"], peer["height"] + 1]) - 1
        queried = step == len(trace.states) - 1 and trace.origin and trace.origin.violates == "QueriesSeeAPrefix"
        right = stored
        if queried or decided == peer["height"]:
            serial = self.chain.serial(state).state_after(decided)
            # A sparse peer keeps what has expired, and hides it as it is read.
            right = {key: entry for key, entry in stored.items() if PRIVATE in key[1]}
            right |= {key: entry for key, entry in serial.items() if holds(peer, key)}
        for key in dirty.keys() | keys_shown(state, stored, right):
            above = [Chip(f"dirty {entry_text(dirty[key])}", "busy")] if key in dirty else []
            demand = "a query should see" if queried else "should be"
            yield key, (*above, *stored_cell(stored.get(key), right.get(key), demand))

    def mail(self, step: int, state: State) -> Figure:
        lanes, peers, action = self.lanes, state["peers"], state["action"]
        # A vote does not name its sender. That is the actor of the step that sent it, or the peer that this asked.
        actor = action["other"] or action["peer"]
        senders = {message: self.senders.get(message, actor) for message in self.places[step]}
        self.senders = {message: senders[message] for message in state["network"]}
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
            sender, vote = senders[message] or message["to"], message["vote"]
            arrow = lanes.message(sender, message["to"], place, f"{name_of(vote['at'])} {vote_text(vote)}")
            shapes.append(arrow if message in state["network"] else departed(arrow, action["name"] == "LoseVote"))
        return Figure("Peers and votes in flight", lanes.width, self.height, tuple(shapes), wide=True)


def holds(peer: Value, key: Value) -> bool:
    return bool(key == CONFIG or key[0] == LIFECYCLE or key[0] in peer["filter"])


def mishap_between(before: State, after: State) -> list[Chip]:
    """What a step lost or falsified. A right protocol survives all of it."""
    action = after["action"]
    if not (old := before["peers"].get(action["peer"])):
        return []
    new, at = after["peers"][action["peer"]], action["at"]
    match action["name"]:
        case "LoseVote":
            return [Chip("the vote never arrives")]
        case "Hear" | "HearTwice" if at[0] > old["received"] and not any(v["at"] == at for v in new["heard"]):
            return [Chip("the vote comes before its block, and is dropped", "alarm")]
        case "HearTwice":
            return [Chip("the vote arrives, and will again")]
        case "Recover":
            lost = sorted(f"{name_of(vote['at'])} {vote_text(vote)}" for vote in old["heard"] - new["heard"])
            return [Chip("it restarts" + ", and forgets" * bool(lost)), *(Chip(one, "ghost") for one in lost)]
        case "Omit" | "Mislabel" as kind:
            lie = f"hides {name_of(at)}" if kind == "Omit" else f"gives {name_of(at)} a false id"
            taken = new["received"] > old["received"]
            fate = (
                Chip("the peer takes the block", "alarm") if taken else Chip("the peer refuses the block", "good")
            )
            return [Chip(f"the sender {lie}"), fate]
    return []


def reach_rows(state: State) -> Iterator[Row]:
    yield from (row(name, f"serves block {last}") for name, last in sorted(state["served"].items()))
    for name, peer in sorted(state["peers"].items()):
        extracted = state["extracted"][name]
        steps = [f"received block {peer['received']}", *[f"extracted {name_of(extracted)}"] * (extracted[0] > 0)]
        yield row(name, map(Chip, steps))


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


def unheard(peer: Value, at: At) -> list[str]:
    """The contracts of a transaction on which a peer has no vote."""
    contracts = peer["blocks"][at[0]]["labels"][at[1]]["contracts"]
    return sorted(contracts.difference(*(vote["contracts"] for vote in peer["heard"] if vote["at"] == at)))


def tally_of(peer: Value, peers: Value, stalled: bool) -> Iterator[tuple[At, Cell]]:
    """The votes on each transaction, with a gap for each contract that it has no vote on."""

    def gap(at: At, contract: str) -> Chip:
        text = f"{describe_contracts([contract])}: no vote"
        if at in peer["results"]:
            return Chip(f"{text}, yet decided", "alarm")
        if not stalled:
            return Chip(text, "ghost")
        held = any(contract in one["filter"] for one in peers.values())
        return Chip(f"{text}, and {'it is stuck without' if held else 'no peer holds it'}", "alarm")

    unstored = {(number, slot) for number, block in peer["blocks"].items() for slot in block["txs"]}
    for at in sorted({*unstored, *(vote["at"] for vote in peer["heard"])}):
        texts = sorted(vote_text(vote) for vote in peer["heard"] if vote["at"] == at)
        chips = [Chip(text, "good" if text.endswith("passes") else "bad") for text in texts]
        if at in unstored:
            chips += [gap(at, contract) for contract in unheard(peer, at)]
        elif at[0] <= peer["height"] and at[0] not in peer["blocks"]:
            chips.append(Chip("kept after its block is stored", "alarm"))
        yield at, tuple(chips)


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
