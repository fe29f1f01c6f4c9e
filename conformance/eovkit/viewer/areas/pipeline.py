"""The pipelined validator: its graph, its workers, and its dirty state over the committed one."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from eovkit.checking.itf import Trace
from eovkit.checking.values import State, Value
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.replay.pipeline_driver import JOB_STEPS
from eovkit.replay.symbols import to_transaction
from eovkit.validation.dependencies import Footprint, footprint_of
from eovkit.viewer.areas.chain import Chain, committed_code, entry_chips, state_rows
from eovkit.viewer.display import Cell, Chip, Panel, Row, Tone, code_chip, row, table
from eovkit.viewer.graph import MOST_NODES, At, Graph, graph_figures, name_of, reference_edges
from eovkit.viewer.lanes import places_needed, steady_places

WORKER_COLUMNS = ["worker", "tx", "steps done", "copied from dirty", "found in the store"]


class PipelineArea:
    def __init__(self, trace: Trace) -> None:
        self.chain = Chain()
        self.figures = list(graph_figures([graph_in(state) for state in trace.states]))
        # The spec's workers have no names, so a job takes the first that is free.
        self.workers = steady_places(sorted(state["jobs"]) for state in trace.states)
        self.worker_count = max(places_needed(self.workers), 1)

    def panels(self, step: int, state: State) -> Iterator[Panel]:
        yield self.chain.table(state, ["stage", "code"], lambda at: standing_of(at, state))
        yield self.figures[step]
        note = "A worker looks in the dirty state first."
        yield table(
            "State", ["key", "dirty", "committed"], state_rows(state, state["dirty"], state["state"]), note
        )
        jobs = {place: at for at, place in self.workers[step].items()}
        rows = (
            worker_row(str(place + 1), jobs.get(place), state["jobs"], list(JOB_STEPS), state)
            for place in range(self.worker_count)
        )
        yield table("Workers", WORKER_COLUMNS, rows, wide=True)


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


def standing_of(at: At, state: State) -> list[Cell]:
    if code := committed_code(state, at):
        return [(Chip("committed"),), (code_chip(code),)]
    if at in state["results"]:
        return [(Chip("decided"),), (code_chip(state["results"][at]["code"]),)]
    if at in state["waiting"]:
        return [(Chip(activity_of(at, state)[0]),), ()]
    return [(Chip("delivered" if at >= state["cursor"] else "no result", "faint"),), ()]


def activity_of(at: At, state: State) -> tuple[str, Tone]:
    if at in state["jobs"]:
        return "claimed", "busy"
    return "waiting" if any(edge["later"] == at for edge in state["edges"]) else "ready", "plain"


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
