"""Vectors of deferred commit. Rules.tla decides the serial result, which holds under every script."""

from collections.abc import Iterator
from itertools import islice
from random import Random

from msgspec.structs import replace

from eovkit.authoring.deferral_rules import RULES, script
from eovkit.authoring.serial import chain_in, spec_ledgers
from eovkit.checking.itf import Trace, read_trace
from eovkit.checking.locations import TRACES
from eovkit.checking.models import HOLDS, load_models
from eovkit.checking.traces import walks_of
from eovkit.sparse.filters import UNREADABLE
from eovkit.suite.profiles import profile_named
from eovkit.suite.sparse.history import history_of, prefixes
from eovkit.suite.sparse.peer_values import Deferring
from eovkit.suite.vectors import Vector

PROFILE = "deferred-commit"
_RANDOM = 40
_PAPER = "Thakkar and Natarajan, Scaling Hyperledger Fabric Using Pipelined Execution and Sparse Peers"
_STEPS = {"Deliver": "block", "Hear": "pass", "HearTwice": "repeat", "LoseVote": "drop", "Recover": "restart"}
_TABLES = {
    "commit-table-3": {
        "table-5": "block p1; block p2; block p3; query p1; pass p1; pass p2; query; pass p1; pass p2; pass p3",
        "table-3-slow-peer": "block p1; block p3; pass p1; pass p3; query p1; restart p1; timer p1; query",
        "table-3-lost-votes": "block p3; drop p1; drop p2; block p2; drop p1; drop p1; block p1; restart p2",
    },
    "published-table-6": {
        "table-6": "block p1; block p1; block p1; block p1; adopt p3 cc p1 1; query p3; release p1 cc",
    },
}
_SEEDS = {"h8g-late-commits-reordered": 16, "index-before-state": 5}
"""Under these the reference's inner steps race as they do in the counterexample."""


def organisation_in(trace: Trace) -> Deferring:
    """The trace's chain and peers, without a script. Where it has no catch-all peer, the last is one."""
    filters = {name: peer["filter"] for name, peer in sorted(trace.states[0]["peers"].items())}
    catch_all = next((name for name in filters if UNREADABLE in filters[name]), max(filters))
    peers = {name: tuple(sorted(contracts - {UNREADABLE})) for name, contracts in filters.items()}
    return Deferring(chain_in(trace), peers, catch_all, ())


def network_steps(trace: Trace) -> Iterator[str]:
    """What the trace's network does. A peer is queried wherever it commits."""
    for state in trace.states:
        name, peer = state["action"]["name"], state["action"]["peer"]
        if name in _STEPS:
            yield f"{_STEPS[name]} {peer}"
        elif name in ("CommitPartly", "CommitLate"):
            yield f"query {peer}"
        elif name == "Donate":
            donor, behind = peer, state["peers"][peer]["height"] - state["action"]["height"]
        elif name == "Adopt":
            yield f"adopt {peer} cc {donor} {behind}; query {peer}"


def cases() -> Iterator[tuple[str, str, str, Deferring]]:
    for name, (rule, given) in RULES.items():
        yield f"rules/{name}", rule, "the rules of sparse peers", given
    for model in load_models():
        if model.name in _TABLES:
            given = organisation_in(next(walks_of(model, 0, 1)))
            for name, steps in _TABLES[model.name].items():
                rule = "The paper's worked example comes out as on a serial peer."
                yield f"paper/{name}", rule, _PAPER, replace(given, script=script(steps))
        elif model.expected != HOLDS and model.area in ("commit", "snapshot"):
            yield from findings(model.name, model.about)
    for number in range(_RANDOM):
        given = profile_named(PROFILE).generate(Random(f"vector/{PROFILE}/{number}"))
        yield f"random/{number:03}", profile_named(PROFILE).about, "a random case", given


def findings(name: str, about: str) -> Iterator[tuple[str, str, str, Deferring]]:
    """The counterexample's own schedule, and one in which each peer runs alone, restarts, and loses its mail."""
    trace = read_trace(TRACES / "itf" / f"{name}.itf.json")
    given = profile_named(PROFILE).reseeded(organisation_in(trace), _SEEDS.get(name, 0))
    rule = f"The serial result stands, on the chain where a wrong rule fails: {about}."
    source = f"the counterexample of the model {name}"
    yield f"findings/{name}", rule, source, replace(given, script=script(";".join(network_steps(trace))))
    if len(given.peers) > 1:
        alone = ["drop", *["block"] * len(given.chain.blocks), "query", "restart", "drop"]
        steps = ";".join(f"{do} {peer}" for peer in given.peers for do in alone)
        yield f"findings/{name}-apart", rule, source, replace(given, script=script(steps))


def vectors() -> Iterator[Vector]:
    listed = list(cases())
    ledgers = iter(spec_ledgers([prefix for *_, given in listed for prefix in prefixes(given.chain)]))
    for name, rule, source, given in listed:
        history = history_of(given.chain, list(islice(ledgers, len(given.chain.blocks))))
        yield Vector(PROFILE, f"{PROFILE}/{name}", rule, source, "spec", given, history)
