"""Proves theorems, and holds their wrong twins to failing.

One thread translates, while the others solve obligations and run TLC. Results are read in the order of the
obligations, so they do not depend on which thread is quicker.
"""

import hashlib
import re
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from threading import Lock, Semaphore
from typing import NamedTuple

import msgspec

from eovkit.checking.check import CheckResult, check_model, cores
from eovkit.checking.models import Model, pick
from eovkit.checking.smt.evidence import misfits, models_of, surprises, wrong_rules
from eovkit.checking.smt.obligations import POSSIBLE, Obligation, Prover, fits
from eovkit.checking.smt.solvers import Answer, ask_cvc5, ask_z3, cvc5_version, z3_version
from eovkit.checking.smt.theorems import UNKNOWN, Theorem, load_theorems
from eovkit.checking.tlc import tlc_jar
from eovkit.ledger.errors import InputError

_MOST_OPEN = 3  # each takes the whole effort
_MOST_WAITING = 64
_EFFORT_TO_RULE_OUT = 0.1
_DEEPEST_CALL = 10_000


@dataclass(frozen=True)
class Solved:
    goal: str
    step: str
    place: str
    answer: Answer
    """Z3's. Only "unsat" is a proof."""
    cvc5: Answer | None
    """None if it was not asked."""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.goal, self.step))) + f" at {self.place}" * bool(self.place)


@dataclass(frozen=True)
class TheoremResult(CheckResult):
    """Its `seconds` are the processor time of translating, and of Z3 on the scripts that were new to the run."""

    obligations: tuple[Solved, ...] = ()
    """Those that were tried."""
    problems: tuple[str, ...] = ()
    """Why it is not as expected."""
    runs: tuple[CheckResult, ...] = ()
    """Of the TLC models that it leans on."""

    @property
    def open(self) -> list[Solved]:
        return [one for one in self.obligations if one.answer != "unsat"]


def check_theorems(
    theorems: Sequence[Theorem], *, goal: str | None = None, cvc5: int = 0, obligations: Path | str | None = None
) -> Iterator[TheoremResult]:
    """Also of those that they build on.

    `goal` is a glob that picks a part of each proof, `cvc5` the percentage of obligations that get a second
    opinion, and `obligations` a folder for their scripts.
    """
    tool = " and ".join([z3_version(), *([cvc5_version()] if cvc5 else [])])
    folder = None if obligations is None else Path(obligations)
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: is there already. Name a new or empty folder for the obligations.")
    tlc_jar()  # fetch it once, before the threads want it
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEEPEST_CALL))
    workers, started, results = Workers(cvc5), deque[Attempt](), dict[tuple[Path, str], TheoremResult]()
    ordered = list(theorems) if goal else with_bases(theorems)
    waiting = deque(ordered)
    try:
        while waiting or started:
            if waiting and not (started and started[0].is_done()):
                earlier, theorem = ordered[: -len(waiting)], waiting.popleft()
                bases = [] if goal else [*bases_of(theorem), *imported_unchanged(theorem, earlier)]
                started.append(Attempt(theorem, bases, workers, goal, folder))
                continue
            theorem = started[0].theorem
            results[theorem.folder, theorem.name] = result = started.popleft().result(tool, results)
            yield result
    finally:
        workers.close()


def bases_of(theorem: Theorem) -> list[Theorem]:
    """A wrong twin proves nothing, and so needs none."""
    if theorem.fails or not theorem.builds_on:
        return []
    return pick(load_theorems(theorem.folder, with_shipped=True), theorem.builds_on)


def imported_unchanged(theorem: Theorem, earlier: Sequence[Theorem]) -> Iterator[Theorem]:
    """Those that the run proves anyway, of the same definitions. Their lemmas need not be proved again."""
    for one in earlier if not theorem.fails else ():
        is_alike = (one.folder, one.replace, one.constants) == (theorem.folder, theorem.replace, theorem.constants)
        if is_alike and one.name in theorem.imports and not one.fails and one.sources()[0] in theorem.sources():
            yield one


def with_bases(theorems: Sequence[Theorem], above: Sequence[Theorem] = ()) -> list[Theorem]:
    ordered: list[Theorem] = []
    for theorem in theorems:
        if theorem in above:
            raise InputError(f"{theorem.place}: model {theorem.name}: `builds_on` goes in a circle")
        ordered += [
            one for one in [*with_bases(bases_of(theorem), [*above, theorem]), theorem] if one not in ordered
        ]
    return ordered


class Job(NamedTuple):
    goal: str
    step: str
    place: str
    script: str


class Workers:
    """Each script is solved once at each effort, and each model is checked once."""

    def __init__(self, cvc5_percent: int) -> None:
        self.threads, self.room = ThreadPoolExecutor(cores()), Semaphore(_MOST_WAITING)
        self._cvc5_percent, self._is_closed = cvc5_percent, False
        self._answers: dict[tuple[bytes, float], tuple[Answer, Answer | None]] = {}
        self._locks: dict[tuple[bytes, float], Lock] = {}
        self._runs: dict[tuple[Path, str], Future[CheckResult]] = {}

    def run(self, model: Model) -> Future[CheckResult]:
        if (key := (model.folder, model.name)) not in self._runs:
            self._runs[key] = self.threads.submit(check_model, model)
        return self._runs[key]

    def solve(self, job: Job, effort: float) -> Solved:
        key = (digest := hashlib.sha256(job.script.encode()).digest(), effort)
        with self._locks.setdefault(key, Lock()):
            if key not in self._answers and not self._is_closed:
                answer = ask_z3(job.script, effort)
                is_picked = answer == "unsat" and int.from_bytes(digest) % 100 < self._cvc5_percent
                self._answers[key] = answer, ask_cvc5(job.script) if is_picked else None
        return Solved(job.goal, job.step, job.place, *self._answers.get(key, ("unknown", None)))

    def close(self) -> None:
        self._is_closed = True
        self.threads.shutdown(cancel_futures=True)


@dataclass
class Series:
    """Obligations that are tried until so many are open."""

    most_open: int
    tasks: list[Future[list[Solved]]] = field(default_factory=list)
    opened: list[int] = field(default_factory=list)
    """For each that is open so far, the place of its task."""

    def is_over(self, place: int = sys.maxsize) -> bool:
        return sum(one <= place for one in self.opened) >= self.most_open

    def solved(self) -> list[Solved]:
        """Later ones may have been tried too, by a quicker thread."""
        solved = [one for task in self.tasks for one in task.result()]
        ends = [place + 1 for place, one in enumerate(solved) if one.answer != "unsat"]
        return solved[: ends[self.most_open - 1]] if len(ends) >= self.most_open else solved


class Attempt:
    """Making one translates a theorem, and hands all its work to the workers."""

    def __init__(
        self, theorem: Theorem, bases: Sequence[Theorem], workers: Workers, goal: str | None, folder: Path | None
    ) -> None:
        self._bases, self._borrowed = bases, {lemma for base in bases for lemma in base.lemmas}
        self.theorem, self._workers, self._goal = theorem, workers, None if theorem.fails else goal
        self._folder, self._written, started = folder, 0, time.thread_time()
        self._seconds: list[float] = []
        self._own, self._control = Series(1 if theorem.fails else _MOST_OPEN), Series(1)
        self._ways: dict[str, Series] = {}
        """By action: the attempts to rule out its ways, which end at the first that is possible."""
        models = {} if self._goal else models_of(theorem)
        self._misfits = [] if self._goal else list(misfits(theorem, models))
        self._runs = {name: workers.run(model) for name, model in models.items()}
        if theorem.fails:
            self._start_twin(models[theorem.counterexample])
        else:
            self._start_proof()
        self._seconds.append(time.thread_time() - started)

    def _start_proof(self) -> None:
        for obligation in Prover(self.theorem).obligations(self._wants):
            if self._own.is_over():
                break
            if obligation.goal == POSSIBLE:
                ways = self._ways.setdefault(action_of(obligation.step), Series(1))
                self._submit(ways, [job_of(obligation)], _EFFORT_TO_RULE_OUT)
            else:
                self._submit(self._own, [self._saved(job_of(obligation))], self.theorem.effort)

    def _wants(self, name: str) -> bool:
        goal, _, step = name.partition("/")
        if self._goal:
            return goal != POSSIBLE and fits(name, self._goal)
        if goal != POSSIBLE:
            return name not in self._borrowed
        if any(fnmatchcase(action_of(step), one) for one in self.theorem.impossible):
            return False
        return action_of(step) not in self._ways or are_proved(self._ways[action_of(step)].solved())

    def _start_twin(self, model: Model) -> None:
        """Without the wrong rule the same goals must be proved, or their failure would not be its doing."""
        twin, wrong = self.theorem, wrong_rules(self.theorem, model)

        def wanted(name: str) -> bool:
            return name.partition("/")[0] != POSSIBLE and fits(name, twin.fails)

        self._submit(
            self._own, [self._saved(job_of(one)) for one in Prover(twin).obligations(wanted)], twin.effort
        )
        if wrong:
            kept = {name: other for name, other in twin.replace.items() if name not in wrong}
            # The right rule may lack the step that `fails` names.
            for obligation in Prover(msgspec.structs.replace(twin, replace=kept, fails="*")).obligations(wanted):
                self._submit(self._control, [job_of(obligation)], twin.effort)

    def _saved(self, job: Job) -> Job:
        if self._folder:
            self._written += 1
            name = re.sub(r"[^\w.]", "-", "-".join(filter(None, (job.goal, job.step))))[:150]
            path = self._folder / self.theorem.name / f"{self._written:04}-{name}.smt2"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(job.script, encoding="utf-8")
        return job

    def _submit(self, series: Series, jobs: Sequence[Job], effort: float) -> None:
        waiting, place = deque(jobs), len(series.tasks)

        def solve_in_turn() -> list[Solved]:
            started, solved = time.thread_time(), []
            while waiting and not series.is_over(place):
                solved.append(self._workers.solve(waiting.popleft(), effort))
                series.opened += [place] * (solved[-1].answer != "unsat")
            self._seconds.append(time.thread_time() - started)
            return solved

        self._workers.room.acquire()
        series.tasks.append(self._workers.threads.submit(solve_in_turn))
        series.tasks[-1].add_done_callback(lambda _: self._workers.room.release())

    def is_done(self) -> bool:
        tasks = [task for series in (self._own, self._control, *self._ways.values()) for task in series.tasks]
        return all(task.done() for task in tasks) and all(run.done() for run in self._runs.values())

    def result(self, tool: str, earlier: Mapping[tuple[Path, str], TheoremResult]) -> TheoremResult:
        theorem, solved = self.theorem, self._own.solved()
        runs = {name: run.result() for name, run in self._runs.items()}
        bases = [earlier[base.folder, base.name] for base in self._bases]
        problems = [
            *(self._faults_of_twin(solved) if theorem.fails else self._faults_of_proof(solved)),
            *(f"Z3 proves {one}, and cvc5 refutes it" for one in solved if one.cvc5 == "sat"),
            *(f"it rests on {base.model.name}, which is not proved" for base in bases if not base.as_expected),
            *self._misfits,
            *surprises(theorem, runs),
        ]
        outcome, trace = UNKNOWN if problems else theorem.expected, None
        # Of a right theorem, only a run that breaks one of its own claims is a counterexample.
        claims = {*theorem.conjuncts, *theorem.invariants, *theorem.properties, *theorem.trusted}
        for run in runs.values():
            if run.counterexample and (theorem.fails or (run.outcome in claims and not self._misfits)):
                outcome, trace = outcome if theorem.fails else run.outcome, run.counterexample
        warnings = tuple(dict.fromkeys(warning for run in runs.values() for warning in run.warnings))
        common = (theorem, outcome, None, sum(self._seconds), tool, trace and replace(trace, name=theorem.name))
        return TheoremResult(*common, warnings, tuple(solved), tuple(problems), tuple(runs.values()))

    def _faults_of_proof(self, solved: Sequence[Solved]) -> Iterator[str]:
        opened = [one for one in solved if one.answer != "unsat"]
        for one in opened:
            cause = "it does not follow from its hypotheses" if one.answer == "sat" else "Z3 finds no proof"
            yield f"{one} is open: {cause}"
        if len(opened) == _MOST_OPEN:
            yield f"no obligation was tried after these {_MOST_OPEN}"
        elif self._goal:
            yield f"only the goals that fit {self._goal} were tried"
        elif ruled_out := [action for action, ways in self._ways.items() if are_proved(ways.solved())]:
            yield f"its hypotheses rule out {', '.join(ruled_out)}. If that is meant, say so in `impossible`"
        elif self.theorem.conjuncts and not self._ways:
            yield "it calls every step `impossible`"
        if not solved:
            yield "it has no obligation"

    def _faults_of_twin(self, solved: Sequence[Solved]) -> Iterator[str]:
        if are_proved(solved):
            yield f"{self.theorem.fails} is proved in spite of the wrong rule"
        if not are_proved(control := self._control.solved()):
            yield f"{control[-1]} is open without the wrong rule too"


def job_of(obligation: Obligation) -> Job:
    return Job(obligation.goal, obligation.step, obligation.place, obligation.script())


def action_of(step: str) -> str:
    """The ways through one action differ only in their numbers."""
    return re.sub(r"\.\d+$", "", step)


def are_proved(solved: Sequence[Solved]) -> bool:
    return all(one.answer == "unsat" for one in solved)
