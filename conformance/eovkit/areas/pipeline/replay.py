"""Performs the actions of Pipeline.tla on the pipelined validator."""

from collections.abc import Mapping
from random import Random

from eovkit.areas.validation.replay import ValidationDriver, from_entries, from_key
from eovkit.checking.values import Record, State, Value
from eovkit.drivers.seeded import enabled_steps
from eovkit.drivers.variant import Variant
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Position
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.validation.pipeline import DEFAULT_WINDOW, Job, Notes, Pipeline
from eovkit.validation.serial import SerialValidator

JOB_STEPS = {"ReadDirty": "read_dirty", "ReadStore": "read_store", "Apply": "apply", "Remove": "remove"}
_ACTION_OF = {method: action for action, method in JOB_STEPS.items()}


class PipelineDriver(ValidationDriver):
    peer: Pipeline

    def make_peer(self, constants: Mapping[str, Value]) -> Pipeline:
        return self.variant.pipeline(self.store, SymbolicCodec(), constants.get("Window", DEFAULT_WINDOW))

    def perform(self, action: Value) -> None:
        name, position = action["name"], Position(*action["at"])
        if name == "Extract":
            if position != self.peer.cursor:
                raise StepError(f"the next transaction to extract is {self.peer.cursor}")
            self.peer.extract()
            self.parts.add("pipeline")
        elif name == "Claim":
            self.peer.claim(position)
        elif name in JOB_STEPS:
            if position not in self.peer.jobs:
                raise StepError(f"no worker has claimed transaction {position}")
            getattr(self.peer, JOB_STEPS[name])(self.peer.jobs[position])
        elif name == "CleanUp":
            self.peer.clean_up()
        else:
            super().perform(action)

    def project(self) -> State:
        peer, graph = self.peer, self.peer.graph
        return super().project() | {
            "cursor": peer.cursor,
            "waiting": set(graph.nodes),
            "edges": {Record(edge._asdict()) for edge in graph.edges()},
            "jobs": {position: project_job(job) for position, job in peer.jobs.items()},
            "dirty": from_entries(peer.dirty),
            "notes": {number: project_notes(notes) for number, notes in peer.notes.items()},
            "results": {
                (number, slot): {"code": verdict.code.name, "updates": from_entries(verdict.updates)}
                for number, verdicts in peer.results.items()
                for slot, verdict in verdicts.items()
            },
            "ready": set(graph.ready),
            "indexesEmpty": graph.is_empty(),
        }

    def derive(self, state: State) -> State:
        blocked = {edge["later"] for edge in state["edges"]}
        return {"ready": state["waiting"] - blocked - state["jobs"].keys(), "indexesEmpty": not state["waiting"]}

    def honest_validator(self) -> type[SerialValidator]:
        """The variant's own, since it may be the serial rules that differ."""
        return self.variant.serial

    def describe_failure(self, violated: str) -> str:
        peer = self.peer
        if violated == "EdgesPointBack":
            wrong = sorted(edge for edge in peer.graph.edges() if edge.earlier >= edge.later)
            return f"transaction {wrong[0].later} waits for {wrong[0].earlier}" if wrong else ""
        if violated == "NothingLeftBehind":
            left = ", ".join(map(str, peer.dirty))
            return f"every block is stored, yet the dirty state holds {left}" if left and peer.is_idle() else ""
        if violated in ("NeverStuck", "EveryBlockCommits"):
            stuck = not peer.is_idle() and not enabled_steps(peer, len(peer.jobs) + 1, Random())
            return f"no step is possible, and block {self.store.height} never commits" if stuck else ""
        with Variant(rules=self.variant.rules).in_force():  # the serial peer has those too
            return super().describe_failure(violated)


def project_job(job: Job) -> Value:
    return project_reading(job) | {"due": _ACTION_OF[job.due], "admitted": set(map(int, job.admitted))}


def project_reading(job: Job) -> State:
    return {
        "dirty": from_entries(job.dirty),
        "stored": from_entries(job.stored),
        "before": from_entries(job.before),
        "repolicied": set(map(from_key, job.repolicied)),
        "used": set(map(int, job.used)),
    }


def project_notes(notes: Notes) -> Value:
    return {
        "before": from_entries(notes.before),
        "repolicied": set(map(from_key, notes.repolicied)),
        "admitted": set(map(int, notes.admitted)),
        "ids": set(map(int, notes.ids)),
    }
