"""Sparse peers: the votes between them, what each has deferred, and any snapshot on its way."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from eovkit.checking.itf import Trace
from eovkit.checking.values import State, Value, format_value
from eovkit.replay.sparse_story import describe_contracts
from eovkit.replay.story import describe_key
from eovkit.replay.symbols import to_transaction
from eovkit.sparse.filters import contracts_of
from eovkit.viewer.areas.chain import Chain, entry_chips, entry_text, is_scenery
from eovkit.viewer.areas.pipeline import WORKER_COLUMNS, worker_row
from eovkit.viewer.display import Cell, Chip, Figure, Panel, Row, Shape, Table, cell, code_chip, row, table
from eovkit.viewer.graph import At, name_of
from eovkit.viewer.lanes import HEAD, ROW, Lanes, places_needed, steady_places

_JOB_STEPS = ["ReadDirty", "ReadStore", "Report"]


class SparseArea:
    """For the areas commit, snapshot and system."""

    def __init__(self, trace: Trace) -> None:
        self.chain = Chain()
        names = sorted({name for state in trace.states for name in state["peers"]})
        self.lanes = Lanes(names, pitch=320 if len(names) < 3 else 280)
        self.places = steady_places(sorted(state["network"], key=format_value) for state in trace.states)
        self.height = HEAD + ROW * max(places_needed(self.places), 1) + 6
        self.senders: dict[Value, str] = {}

    def panels(self, step: int, state: State) -> Iterator[Panel]:
        peers, names = state["peers"], self.lanes.names

        def standing(at: At) -> list[Cell]:
            contracts = contracts_of(to_transaction(state["chain"][at[0] - 1][at[1]]))
            return [cell(describe_contracts(contracts)), *(standing_of(at, peers.get(name)) for name in names)]

        yield self.mail(step, state)
        yield self.chain.table(state, ["contracts", *names], standing)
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


def standing_of(at: At, peer: Value) -> Cell:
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
    for key in dirty.keys() | {key for key, entry in stored.items() if not is_scenery(key, entry, state)}:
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
