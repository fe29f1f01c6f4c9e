"""Puts mutmut's mutants of the core to the shipped vectors, and those that survive to the traces and quick tests.

`mutmut run` starts the tests anew for each mutant. Here everything is loaded once. A mutant gets a forked process,
in which one function's code is swapped, and meets only the checks that reach its statement.
"""

import argparse
import ast
import gc
import json
import os
import pickle
import resource
import signal
import sys
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from dataclasses import asdict, dataclass, field
from functools import partial, reduce
from hashlib import sha256
from importlib import import_module
from itertools import takewhile
from operator import eq
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import libcst
import pytest
from _pytest.runner import runtestprotocol
from hypothesis import Phase, settings
from mutmut.configuration import config
from mutmut.mutation.file_mutation import create_mutations

from eovkit.areas.table import PROFILES
from eovkit.checking.itf import Trace, read_trace
from eovkit.replay.player import replay_traces
from eovkit.suite.profile import VECTORS
from eovkit.suite.server import Server, Setup
from eovkit.suite.vectors import files_in, read_vectors

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / ".benchmarks" / "mutants.json"
PACKAGES = ("ledger", "validation", "ordering", "sparse")
STAGES = ("vectors", "rest")
ON_BOTH_ENGINES = ("mvcc", "ranges", "endorsement", "envelopes")

# Tests of the core that need neither TLC, a server nor threads, and are cheap enough to run for every survivor.
TESTS = [
    "refimpl/tests",
    "--ignore=refimpl/tests/test_couchdb.py",
    *(f"conformance/tests/test_{name}.py" for name in ("paper", "sparse_paper", "sparse_peers")),
    "-k",
    "not (threads or random_faults or both_stores_hold or an_audit_reports or any_one_byte or any_bit_flipped)",
]

MEMORY_BYTES = 4 * 2**30
SPARE_CPU_SECONDS, SLOWDOWN = 2, 10
"""A check hangs once it has taken this many times its usual CPU time, and the spare seconds too."""
WALL_SECONDS = 120

Statement = tuple[str, int, int]
"""A module, a line and a column."""


class Function(NamedTuple):
    module: str
    path: tuple[str, ...]
    """Its class, if it has one, and its name."""
    tree: ast.FunctionDef

    def replace_by(self, tree: ast.FunctionDef) -> None:
        """Change the function object itself, so that every reference to it sees the change."""
        module = import_module(self.module)
        found = reduce(lambda owner, name: vars(owner)[name], self.path, module)
        live = getattr(found, "__func__", found)
        source = ast.parse("class Owner: pass")
        source.body[0].body, tree.decorator_list = [tree], []
        if live.__closure__:
            # The new code must take the same closure, even if it has lost its call of super().
            tree.body += ast.parse("__class__").body
        names = dict(vars(module))
        exec(compile(ast.fix_missing_locations(source), module.__file__, "exec"), names)
        new = vars(names["Owner"])[tree.name]
        live.__code__, live.__defaults__, live.__kwdefaults__ = new.__code__, new.__defaults__, new.__kwdefaults__


class Mutant(NamedTuple):
    function: Function
    statement: Statement
    source: str
    line: int
    change: str

    @property
    def key(self) -> str:
        return digest(f"{self.function.module} {self.function.path} {self.source}".encode())

    def __str__(self) -> str:
        return f"{self.function.module.removeprefix('eovkit.').replace('.', '/')}.py:{self.line}: {self.change}"


@dataclass
class Check:
    stage: str
    name: str
    origin: str
    """The digest of the file that it comes from."""
    run: Callable[[], None]
    seconds: float = 0

    def passes(self) -> bool:
        signal.setitimer(signal.ITIMER_PROF, SPARE_CPU_SECONDS + SLOWDOWN * self.seconds)
        signal.alarm(WALL_SECONDS)
        try:
            self.run()
        except Exception:
            return False
        return True


@dataclass
class History:
    """What the checks of each file made of one mutant, by the file's digest."""

    survived: list[str] = field(default_factory=list)
    caught: dict[str, str] = field(default_factory=dict)


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:12]


# The mutants


def functions_in(path: Path) -> Iterator[Function]:
    module = f"eovkit.{path.parent.name}.{path.stem}"
    for node in ast.parse(path.read_text()).body:
        owner, members = ((node.name,), node.body) if isinstance(node, ast.ClassDef) else ((), [node])
        for member in members:
            if isinstance(member, ast.FunctionDef):
                yield Function(module, (*owner, member.name), member)


def mutants_of(path: Path) -> Iterator[Mutant]:
    module, mutations, *_ = create_mutations(str(path), path.read_text())
    functions = list(functions_in(path))
    for mutation in mutations:
        # As in `mutmut run`, a change outside any function makes no mutant.
        if isinstance(original := mutation.contained_by_top_level_function, libcst.FunctionDef):
            line, column = mutation.source_span.start_line, mutation.source_span.start_column
            function = next(one for one in functions if one.tree.lineno <= line <= one.tree.end_lineno)
            starts = [
                (node.lineno, node.col_offset)
                for node in ast.walk(function.tree)
                if isinstance(node, ast.stmt)
                if (node.lineno, node.col_offset) <= (line, column) < (node.end_lineno, node.end_col_offset)
            ]
            source = module.code_for_node(original.deep_replace(mutation.original_node, mutation.mutated_node))
            change = difference(module.code_for_node(original), source)
            yield Mutant(function, (function.module, *max(starts)), source, line, change)


def difference(old: str, new: str) -> str:
    """The words that differ, with one more on each side."""
    before, after = old.split(), new.split()
    start = sum(takewhile(bool, map(eq, before, after)))
    end = sum(takewhile(bool, map(eq, reversed(before[start:]), reversed(after[start:]))))
    return "  ->  ".join(" ".join(words[start - 1 : len(words) - end + 1]) for words in (before, after))


def generate(packages: Sequence[str]) -> list[Mutant]:
    # mutmut reads its settings from the working directory. In this one it finds none, and keeps its defaults.
    with TemporaryDirectory() as empty, chdir(empty):
        Path("src").mkdir()
        config()
    paths = [path for package in packages for path in sorted((ROOT / "refimpl/eovkit" / package).glob("*.py"))]
    return [mutant for path in paths for mutant in mutants_of(path)]


# The checks


def load_checks(tests: Sequence[pytest.Item]) -> Iterator[Check]:
    """Nothing is run here, so no cache holds a result of the unchanged code when a mutant's process forks."""
    for profile in PROFILES:
        engines = ("serial", "pipelined") if profile in ON_BOTH_ENGINES else ("serial",)
        servers = {engine: Server(Setup(engine=engine, profiles=[profile])) for engine in engines}
        for path in files_in(VECTORS / profile):
            origin = digest(path.read_bytes())
            for vector in read_vectors(path):
                for engine, server in servers.items():
                    yield Check("vectors", f"{vector}, {engine}", origin, partial(vector.check, server))
    for path in sorted((ROOT / "traces/itf").glob("*.itf.json")):
        yield Check("rest", path.name, digest(path.read_bytes()), partial(replay, read_trace(path)))
    origins = {path: digest(path.read_bytes()) for path in {test.path for test in tests}}
    for test in tests:
        yield Check("rest", test.nodeid, origins[test.path], partial(run_test, test))


def replay(trace: Trace) -> None:
    assert not replay_traces([trace]).mismatches


def run_test(test: pytest.Item) -> None:
    assert not any(report.failed for report in runtestprotocol(test, log=False))


# Running them


def forked(work: Callable[[], Iterator[Any]]) -> tuple[list[Any], bool]:
    """What `work` yields in a process of its own, and whether a signal ended that."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
            for item in work():
                os.write(writing, pickle.dumps(item))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(writing)
    items = []
    with os.fdopen(reading, "rb") as pipe:
        while pipe.peek(1):
            items.append(pickle.load(pipe))
    if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) > 0:
        sys.exit("A forked process failed outside any check.")
    return items, status < 0


class Probes(ast.NodeTransformer):
    """Makes each statement note that it is reached."""

    def __init__(self, function: Function) -> None:
        self.function = function

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        if not isinstance(node, ast.stmt):
            return node
        probe = ast.parse(f"_reached.add({(self.function.module, node.lineno, node.col_offset)})").body
        if node is not self.function.tree:
            return [*probe, node]
        node.body[:0] = probe
        return node


def control_run(functions: Sequence[Function], checks: Sequence[Check]) -> dict[Statement, list[Check]]:
    """With no mutation every check must pass. Returns those that reach each statement, the cheapest first."""

    def work() -> Iterator[tuple[float, set[Statement]]]:
        reached: set[Statement] = set()
        for function in functions:
            vars(import_module(function.module))["_reached"] = reached
            function.replace_by(Probes(function).visit(function.tree))
        for check in checks:
            started = time.process_time()
            reached.clear()
            check.run()
            yield time.process_time() - started, reached

    reaching = defaultdict(list)
    for check, (seconds, statements) in zip(checks, forked(work)[0], strict=True):
        check.seconds = seconds
        for statement in statements:
            reaching[statement].append(check)
    for listed in reaching.values():
        listed.sort(key=lambda check: check.seconds)
    return reaching


def first_failure(checks: Sequence[Check], mutant: Mutant | None) -> Check | None:
    def work() -> Iterator[bool]:
        if mutant:
            mutant.function.replace_by(ast.parse(mutant.source).body[0])
        for check in checks:
            yield (passed := check.passes())
            if not passed:
                return

    passed = sum(forked(work)[0]) if checks else 0
    return checks[passed] if passed < len(checks) else None


def stage_that_catches(mutant: Mutant, checks: Sequence[Check], history: History, catchers: list[Check]) -> str:
    """`catchers` have caught other mutants of the function. They go first, and a new one joins them."""
    for stage in STAGES:
        staged = [check for check in checks if check.stage == stage]
        if any(check.origin in history.caught for check in staged):
            return stage
        survived, proven = set(history.survived), set(map(id, catchers))
        untried = [check for check in staged if check.origin not in survived]
        if catcher := first_failure(sorted(untried, key=lambda check: id(check) not in proven), mutant):
            if id(catcher) not in proven:
                if first_failure([catcher], None):
                    sys.exit(f"{catcher.name} fails on its own, with no mutation.")
                catchers.append(catcher)
            history.caught[catcher.origin] = catcher.name
            return stage
        history.survived = sorted(survived | {check.origin for check in untried})
    return "survived"


@dataclass
class Campaign:
    """A plugin, since it takes the place of pytest's loop once the tests are collected."""

    packages: Sequence[str]
    resume: bool

    def pytest_sessionstart(self) -> None:
        settings.register_profile("mutants", settings.default, phases=[Phase.explicit, Phase.generate])
        settings.load_profile("mutants")

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed:
            sys.exit("Some tests cannot be collected.")
        mutants, checks = generate(self.packages), list(load_checks(session.items))
        gc.freeze()
        reaching = control_run(list({mutant.function: None for mutant in mutants}), checks)
        saved = json.loads(RESULTS.read_text()) if self.resume and RESULTS.exists() else {}
        histories = defaultdict(History, {key: History(**fields) for key, fields in saved.items()})
        catchers: dict[Function, list[Check]] = defaultdict(list)
        table = {package: Counter[str]() for package in self.packages}
        try:
            for mutant in mutants:
                relevant = reaching[mutant.statement]
                stage = stage_that_catches(mutant, relevant, histories[mutant.key], catchers[mutant.function])
                table[mutant.function.module.split(".")[1]][stage] += 1
                if stage == "survived":
                    print(mutant, "" if relevant else "(not reached)", flush=True)
        finally:
            RESULTS.parent.mkdir(exist_ok=True)
            RESULTS.write_text(json.dumps({key: asdict(history) for key, history in histories.items()}))
        print_table(table | {"all": sum(table.values(), Counter())})
        stages = Counter(check.stage for check in checks)
        print(f"{stages['vectors']} runs of vectors, and {stages['rest']} traces and tests.", end=" ")
        print(f"{sum(os.times()[:4]) / 60:.1f} minutes of CPU time.")
        return True


def print_table(table: dict[str, Counter[str]]) -> None:
    print("\n| Package | Generated | Caught by vectors | Caught by the rest | Survived | Caught |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, counts in table.items():
        cells = [name, counts.total(), counts["vectors"], counts["rest"], counts["survived"]]
        print("|", " | ".join(map(str, cells)), f"| {1 - counts['survived'] / counts.total():.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", action="append", choices=PACKAGES, help="only this one; may be repeated")
    parser.add_argument(
        "--resume",
        action="store_true",
        help="skip what earlier runs tried; sound if only vectors, traces and test files have changed since",
    )
    arguments = parser.parse_args()
    campaign = Campaign(arguments.package or PACKAGES, arguments.resume)
    with chdir(ROOT), TemporaryDirectory() as scratch:
        options = ["-qq", "-s", "--tb=no", "--disable-warnings", "-pno:cacheprovider", f"--basetemp={scratch}/t"]
        sys.exit(pytest.main([*TESTS, *options], plugins=[campaign]))


if __name__ == "__main__":
    main()
