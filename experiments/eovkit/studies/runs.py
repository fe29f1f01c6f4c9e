"""`simulate`, `sweep`, `bench` and `run_study`: from keywords to records."""

from __future__ import annotations

import inspect
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import msgspec

from eovkit.bench.load import Load, Route, Wait, distribution, require_few_clients
from eovkit.bench.names import name_of
from eovkit.drivers.user_code import require_extra
from eovkit.ledger.errors import InputError, ToolError
from eovkit.simulation.setup import Experiment, Setup
from eovkit.simulation.variants import ALONE
from eovkit.studies.records import Record, figures, parameters, simulated_figures
from eovkit.studies.results import StudyResult
from eovkit.workloads.numbers import require_choice, require_numbers

if TYPE_CHECKING:
    from eovkit.network.plan import Plan

_MAX_JOBS = 256

Fields = ParamSpec("Fields")
Kind = TypeVar("Kind")


def with_fields_of(kind: Callable[Fields, Kind]) -> Callable[[Callable[[Kind], Record]], Callable[Fields, Record]]:
    """The function takes a dataclass's fields in place of its instance, as type checkers and `help` both see."""
    signature = inspect.signature(kind).replace(return_annotation=Record)

    def decorate(function: Callable[[Kind], Record]) -> Callable[Fields, Record]:
        @wraps(function)
        def taking_fields(*arguments: Fields.args, **options: Fields.kwargs) -> Record:
            if unknown := options.keys() - signature.parameters.keys():
                known = ", ".join(signature.parameters)
                raise InputError(f"{function.__name__} has no parameter `{min(unknown)}`, only {known}")
            return function(kind(*arguments, **options))

        vars(taking_fields)["__signature__"] = signature
        return taking_fields

    return decorate


@with_fields_of(Setup)
def simulate(setup: Setup) -> Record:
    """Run a workload on the simulator. The same parameters always give the same record."""
    require_extra("experiments", "simpy", "the simulator")
    from eovkit.simulation.run import run

    result = run(setup)
    latency = distribution([1000 * one for one in result.latencies]) if result.latencies else {}
    shared = figures(result.seconds, result.codes, result.shed, latency, 1000 * result.latency["endorse"])
    engines = {"engine": "+".join(sorted({str(node.engine) for node in setup.peers}))}
    return parameters(setup, "simulated") | engines | shared | simulated_figures(setup, result)


def sweep(runs: Iterable[Mapping[str, Any]], *, jobs: int = 1, scheduler: str | None = None) -> list[Record]:
    """`simulate` with each set of keywords, in `jobs` processes or on a Dask cluster. The records are in order."""
    require_extra("experiments", "cloudpickle", "a sweep")
    from cloudpickle import dumps  # it can send what a notebook defines

    from eovkit.suite.executors import workers_for

    runs = list(runs)
    if not runs or not all(isinstance(run, Mapping) for run in runs):
        raise InputError('`sweep` takes a list of `simulate`\'s keywords, as in [{"rate": 100}, {"rate": 200}]')
    if not isinstance(jobs, int) or not 1 <= jobs <= _MAX_JOBS:
        raise InputError(f"`jobs` is a number from 1 to {_MAX_JOBS}, and not {jobs!r:.100}")
    for number, run in enumerate(runs, 1):  # a slip in the last would otherwise lose all the others
        try:
            _ = Setup(**run).peers
        except (InputError, TypeError) as error:
            raise InputError(f"run {number} of the sweep: {error}") from None
    if jobs == 1 and not scheduler:
        return [simulate(**run) for run in runs]
    with workers_for(jobs, scheduler) as workers:
        return list(workers.map(simulate_sent, map(dumps, runs)))


def simulate_sent(keywords: bytes) -> Record:
    try:
        run = pickle.loads(keywords)
    except ImportError as error:
        raise InputError(
            f"a worker cannot import {error.name}. Install it on each, or upload it with Dask"
        ) from None
    return simulate(**run)


@dataclass(frozen=True, kw_only=True)
class Trial(Experiment):
    """A measurement. The options that shape its network are those of `eovkit net up`."""

    seconds: float = 10
    orderers: int = 3
    orgs: int = 2
    peers: int = 0
    """In each organisation: by default one, or two if they are sparse."""
    policy: str | None = None
    test_network: bool = False
    """The MSP ids are those of Fabric's test network."""
    client_org: str | None = None
    """Makes all the calls. By default, each organisation does in turn."""
    wait: Wait = "org-any"
    submit_to: Route = "gateway"
    store: str | None = None
    """`postgres`, `couchdb`, or a user's own as MODULE:NAME."""
    folder: Path | str | None = None
    """Keeps the network's files."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_numbers(self, seconds=0.1, orderers=1, orgs=1, peers=0)
        require_choice(self.wait, Wait)
        require_choice(self.submit_to, Route)
        require_few_clients(self.clients or 0)


def plan_of(trial: Trial, couchdb: tuple[str, str] | None) -> Plan:
    """`couchdb` is a server's URL, and a name for the channel."""
    from eovkit.bench.eov import modules_of
    from eovkit.network.plan import Plan

    named = isinstance(trial.variant, str) and ":" in trial.variant
    fields = {
        "contracts": modules_of(trial.loaded_workload),
        "chaincodes": trial.loaded_workload.chaincodes,
        "test_network": trial.test_network,
        "ports": {"": 0} if trial.test_network else {},
        "variant": trial.variant if named and trial.loaded_variant else name_of(trial.loaded_variant),
        "engines": [trial.engine],
        "peers": trial.peers or None,
        "policies": {"": trial.policy} if trial.policy else {},
        **({"couchdb": couchdb[0], "channels": couchdb[1:]} if couchdb else {"store": trial.store or ""}),
        **{name: getattr(trial, name) for name in ("orderers", "orgs", "block_size", "block_seconds")},
    }
    return converted(fields, Plan)


def converted(fields: object, kind: type[Kind]) -> Kind:
    """A Struct's constructor does not check its fields' bounds."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("at `$.", "for `")) from None


@with_fields_of(Trial)
def bench(trial: Trial) -> Record:
    """Start a network on loopback, measure a workload on it, and stop it."""
    from eovkit.bench.eov import bench_eov
    from eovkit.studies.servers import scratch_prefix

    load = Load(trial.seconds, trial.rate or None, trial.clients or Load.clients, trial.seed)
    folder = Path(trial.folder) if trial.folder else None
    on_couchdb = str(trial.store).lower() == "couchdb"
    if on_couchdb and folder:
        raise InputError("a run on `couchdb` deletes its databases, so it keeps no `folder`")
    with ALONE, scratch_prefix() if on_couchdb else nullcontext() as couchdb:
        result = bench_eov(
            plan_of(trial, couchdb),
            trial.loaded_workload,
            load,
            trial.wait,
            trial.submit_to,
            folder,
            trial.client_org,
        )
    if result.unanswered:
        raise ToolError(f"{result.unanswered:,} calls got no status, or no answer, so the figures would mislead")
    latency, endorsing = result.latency.get("total", {}), result.mean_latency("endorse")
    return parameters(trial, "measured") | figures(result.seconds, result.codes, result.shed, latency, endorsing)


def run_study(name: str, /, *, size: str | None = None, seed: int = 0, **parameters: Any) -> StudyResult:
    """Run one of the papers' experiments, with any changes to its set-up. A notebook shows its plot and claims."""
    for module in ("simpy", "scipy", "matplotlib", "py_arkworks_bls12381"):
        require_extra("experiments", module, "a study")
    from eovkit.checking.check import cores
    from eovkit.studies.catalog import STUDIES
    from eovkit.studies.running import Runner, seeds_of, size_named
    from eovkit.suite.executors import workers_for

    if not (study := STUDIES.get(str(name).lower())):
        raise InputError(f"there is no study {name}, only {', '.join(STUDIES)}")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"`seed` must be a whole number of at least 0, and is {seed!r:.100}")
    size = size_named(size or os.environ.get("EOVKIT_SIZE") or "default")
    if (folder := os.environ.get("EOVKIT_RESULTS")) and study.jobs_with(parameters) == study.jobs:
        stored = StudyResult.load(Path(folder, f"{study.name}.json"))
        if (stored.size, stored.seeds, stored.parameters) == (size, [*seeds_of(study, size, seed)], {}):
            return stored
    # A worker process would run a script again from its top, which a notebook does not have.
    in_script = hasattr(sys.modules["__main__"], "__file__")
    with workers_for(1 if in_script else cores()) as workers:
        return Runner(size, workers, seed, {}).run(study, parameters)
