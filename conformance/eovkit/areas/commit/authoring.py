"""Vectors of `deferred-commit`: a small case for each rule, the paper's tables, and the models' counterexamples.

Rules.tla decides the serial result, which holds under every script.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from random import Random

from msgspec.structs import replace

from eovkit.areas.commit.profile import DEFERRED_COMMIT, plain_case
from eovkit.areas.commit.requests import Deferring, SerialHistory, first_state, net_changes, steps_of
from eovkit.areas.validation.authoring import PAPER, chain_in, spec_ledgers
from eovkit.areas.validation.authoring_rules import ORG1, ORG2, START, call, flawed, get, guard, put, scan, tx
from eovkit.areas.validation.chains import Chain, Judge, Ledger, ReportedRow, Row, Tx
from eovkit.checking.files import TRACES
from eovkit.checking.itf import Trace, read_trace
from eovkit.checking.models import HOLDS, load_models
from eovkit.checking.traces import walks_of
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.sparse.filters import UNREADABLE
from eovkit.suite.vectors import Vector

TWO, THREE = {"p1": ("cc",), "p2": ("dd",)}, {"p1": ("cc",), "p2": ("dd",), "p3": ("ee",)}
REPLICAS = {"p1": ("cc",), "p2": ("dd",), "p3": ("cc",)}
JOINED = {"p1": ("cc", "ee"), "p2": ("dd",)}
_GENESIS = (
    Row(*CONFIG, "Org1", START),
    *(Row(LIFECYCLE, *defined, START) for defined in [("cc", "Org1"), ("dd", "Org2"), ("ee", "channel")]),
    Row("cc", "b", "v0", START),
    Row("dd", "b", "v0", START),
)


def case(
    steps: str, *blocks: Sequence[Tx], peers: Mapping[str, tuple[str, ...]] = TWO, seed: int = 0
) -> Deferring:
    """p2 is the catch-all. `cc` needs Org1, `dd` needs Org2, and both have the key b."""
    ids = (f"t{number}" for number in count(1))
    named = tuple(tuple(replace(one, id=one.id or next(ids)) for one in block) for block in blocks)
    return Deferring(Judge(_GENESIS, 1, named, seed), peers, "p2", steps_of(steps))


A, D, E = put("a"), put("a", namespace="dd"), put("a", namespace="ee")
CROSSING, READ_D = call(A, D), get("a", namespace="dd")
REWRITES = [call(put("b", "v1"), A)], [call(put("b", "v2"), put("a", None), put("c"))]

RULES = {
    "crossing": ("A transaction is valid once all its contracts' peers vote for it.", case("", [CROSSING])),
    "one-read-fails": (
        "A read that fails on one peer keeps the writes from all.",
        case("block p1", [call(get("a", START, "dd"), A)]),
    ),
    "one-policy-fails": ("Each contract's peer checks its policy.", case("block p1", [call(A, D, by=ORG1)])),
    "three-votes": (
        "Two votes of three decide nothing.",
        case("block p1; block p2; pass p1; pass p2", [call(get("a", START, "ee"), A, D)], peers=THREE),
    ),
    "repeated-vote": (
        "A vote counts once, however often it comes.",
        case("block p1; block p2; repeat p1; repeat p1", [call(get("a", START, "ee"), A, D)], peers=THREE),
    ),
    "replica-vote": (
        "Two replicas' votes cover one contract.",
        case("block p1; block p3; pass p1", [call(A, D, by=ORG1)], peers=REPLICAS),
    ),
    "own-turn-first": (
        "A peer applies a transaction only in its turn, though a replica's vote covers it.",
        case(
            "block p2; drop p3; block p1; pass p1; drop p3; drop p3; pass p3; block p3",
            [call(put("b"), D), call(get("a"), put("b")), call(A)],
            peers=REPLICAS,
        ),
    ),
    "first-read-decides": (
        "The first read to fail in the whole transaction gives the code.",
        case("", [call(get("b", START), get("c"), scan("a", "b", "a"), get("a", START, "dd"))]),
    ),
    "policy-before-read": (
        "An unmet policy on one peer comes before a stale read on another.",
        case("block p1", [call(get("a", START), D, by=ORG1)]),
    ),
    "unlisted": (
        "The catch-all peer votes on a name that nobody lists.",
        case("", [call(A, E), call(put("a", "v", "zz"))]),
    ),
    "unreadable": (
        "The catch-all peer judges what does not parse, and its id is used on all.",
        case("", [flawed(call(A, id="x"), signature=False)], [call(A, id="x")]),
    ),
    "bad-creator": (
        "A copy with a bad signature leaves its id free in the block, on every peer.",
        case("", [flawed(call(A, id="x"), signature=True), call(D, id="x", contract="dd")]),
    ),
    "copies-apart": (
        "A copy of an id waits for the votes on an earlier copy that other peers judge.",
        case("block p2; block p1; drop p2", [call(A, id="x"), call(D, id="x", contract="dd"), call(A, id="x")]),
    ),
    "copy-in-later-block": (
        "Every peer keeps every id.",
        case("block p2; restart p2", [call(A, id="x")], [call(D, id="x", contract="dd")]),
    ),
    "config": (
        "Every peer applies a config.",
        case("block p1", [CROSSING], [tx(put(CONFIG[1], "Org2", CONFIG[0]))], [call(E, contract="ee", by=ORG1)]),
    ),
    "upgrade-crossing": (
        "A call waits for a deferred change of its contract's definition.",
        case("block p1; block p1; query p1", [call(put("cc", "Org2", LIFECYCLE), D)], [call(A, by=ORG1)]),
    ),
    "guard-of-invalid": (
        "A key's policy is changed only if its own contract's policy is met.",
        case(
            "",
            [call(guard("b", "Org2"), D, by=ORG2), call(put("b"))],
            [call(guard("b", "Org2"), D, by=ORG1), call(put("b"))],
        ),
    ),
    "waits-across-blocks": (
        "A reader waits for a deferred writer of an earlier block.",
        case("block p1; block p1; restart p1; query p1", [CROSSING], [call(get("a", (1, 0)), put("c"))]),
    ),
    "waits-in-turn": (
        "A range waits for a deferred writer, which itself waits for another.",
        case("block p1; restart p1", [CROSSING, call(READ_D, put("c")), call(scan("b", "", "b"), D)]),
    ),
    "restart-after-part": (
        "After a restart, a deferred get still fails on a key that its block has deleted.",
        case("block p1; restart p1", [call(put("a", None)), call(put("b"), D), call(get("a"), put("b"))]),
    ),
    "full-window": (
        "Deferred transactions may fill a peer's window, and are still decided.",
        case("block p1; block p1", [CROSSING, CROSSING, CROSSING], [call(put("c"))], seed=4),
    ),
    "query-behind-writes": (
        "A query does not see the puts and deletes that overtake a deferred transaction.",
        case("block p1; block p1; query p1", [CROSSING, call(put("b", None))], [call(put("c"))]),
    ),
    "query-across-peers": (
        "A query of several peers reads them all as of one block.",
        case("block p1; block p1; query; block p2; query", [call(D, contract="dd"), *REWRITES[0]], REWRITES[1]),
    ),
    "query-not-held": (
        "A peer does not make up the state of a contract that it does not hold.",
        case("block p1; query p1 dd", [call(A)]),
    ),
    "split": (
        "A new peer goes on from a snapshot, and its donor lets the contract go.",
        case(
            "block p1; adopt p3 cc p1; release p1 cc; query p1 cc",
            [call(A, E)],
            [call(get("a", (1, 0)), D, E)],
            peers=JOINED,
        ),
    ),
    "split-behind": (
        "A snapshot of an earlier block has the entries that later blocks replaced.",
        case("block p1; block p1; adopt p3 cc p1 1; query p3; query", *REWRITES),
    ),
    "split-catch-all": (
        "The names that nobody lists can be handed over too.",
        case("block p2; adopt p3 * p2; release p2 *", [call(E, contract="ee")], [call(E, A, D)]),
    ),
    "merge": (
        "A peer takes over another's contract, and that one retires.",
        case("block p1; block p2; adopt p2 cc p1; release p1 cc; query", *REWRITES),
    ),
    "merge-while-deferred": (
        "A peer with a deferred transaction cannot take in a later state.",
        case("block p1; block p2; pass p1; adopt p2 cc p1; query p2", [call(get("a"), A, D)]),
    ),
    "release-while-deferred": (
        "A peer keeps a contract until it has nothing deferred.",
        case("block p1; block p3; release p1 cc", [CROSSING], peers=REPLICAS),
    ),
    "release-to-nobody": ("A peer keeps a contract that no other holds.", case("release p1 cc", [CROSSING])),
    "release-to-late-heir": (
        "A peer keeps a contract while some block would be left without a vote on it.",
        case(
            "block p3; adopt p4 cc p3; release p3 cc; release p1 cc; query p4; query",
            [call(A)],
            [CROSSING],
            peers=REPLICAS,
        ),
    ),
    "retired-vote": (
        "A retired peer still answers for its old votes.",
        case("block p1; block p2; pass p1; drop p2; adopt p3 cc p1; release p1 cc", [CROSSING]),
    ),
    "query-before-snapshot": (
        "A peer cannot tell what held before its snapshot.",
        case("block p1; adopt p3 cc p1; release p1 cc; query; query p2", *REWRITES),
    ),
}


PROFILE = DEFERRED_COMMIT.name
_RANDOM = 40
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
                yield f"paper/{name}", rule, PAPER, replace(given, script=steps_of(steps))
        elif model.expected != HOLDS and not model.deep and model.area in ("commit", "snapshot"):
            yield from findings(model.name, model.about)
    for number in range(_RANDOM):
        given = plain_case(Random(f"vector/{PROFILE}/{number}"))
        yield f"random/{number:03}", DEFERRED_COMMIT.about, "a random case", given


def findings(name: str, about: str) -> Iterator[tuple[str, str, str, Deferring]]:
    """The counterexample's own schedule, and one in which each peer runs alone, restarts, and loses its mail."""
    trace = read_trace(TRACES / "itf" / f"{name}.itf.json")
    given = DEFERRED_COMMIT.reseeded(organisation_in(trace), _SEEDS.get(name, 0))
    rule = f"The serial result stands, on the chain where a wrong rule fails: {about}."
    source = f"the counterexample of the model {name}"
    yield f"findings/{name}", rule, source, replace(given, script=steps_of(";".join(network_steps(trace))))
    if len(given.peers) > 1:
        alone = ["drop", *["block"] * len(given.chain.blocks), "query", "restart", "drop"]
        steps = ";".join(f"{do} {peer}" for peer in given.peers for do in alone)
        yield f"findings/{name}-apart", rule, source, replace(given, script=steps_of(steps))


def prefixes(chain: Chain) -> list[Chain]:
    return [replace(chain, blocks=chain.blocks[:end]) for end in range(1, len(chain.blocks) + 1)]


def history_of(chain: Chain, ledgers: Sequence[Ledger]) -> SerialHistory:
    """From the ledger of each of the chain's prefixes. A key that a ledger does not list is deleted."""
    state = first_state(chain)
    changes = [
        net_changes(state, [*(ReportedRow(*name, "", (0, 0)) for name in state), *ledger.state])
        for ledger in ledgers
    ]
    return SerialHistory(ledgers[-1].codes, tuple(changes))


def deferred_commit_vectors() -> Iterator[Vector]:
    listed = list(cases())
    ledgers = iter(spec_ledgers([prefix for *_, given in listed for prefix in prefixes(given.chain)]))
    for name, rule, source, given in listed:
        history = history_of(given.chain, list(islice(ledgers, len(given.chain.blocks))))
        yield Vector(PROFILE, f"{PROFILE}/{name}", rule, source, "spec", given, history)
