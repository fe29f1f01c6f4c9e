"""The edge cases of `deferred-commit` expect what the spec does, and catch mistakes that small cases cannot."""

from functools import partial
from random import Random

import pytest
from msgspec.structs import replace

from eovkit.areas.commit.authoring import history_of, prefixes
from eovkit.areas.commit.profile import DEFERRED_COMMIT
from eovkit.areas.commit.requests import (
    Organise,
    PeerTimer,
    QueryState,
)
from eovkit.areas.commit.stretches import STRETCHES, history_from
from eovkit.areas.table import SEEDED_FAULTS, VARIANTS
from eovkit.areas.validation.authoring import spec_ledgers
from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.ledger.state import Position
from eovkit.sparse.peer import SparsePeer
from eovkit.suite.cases import Shrinker, edge_case, edges_of, failure_of
from eovkit.suite.server import Server, Setup
from eovkit.suite.vectors import vectors_of

PROFILE = DEFERRED_COMMIT.name
EDGES = [(stretch.name, str(edge)) for stretch, edge in edges_of(PROFILE)]
FIRST_EDGES = [(stretch.name, stretch.edges[0]) for stretch in STRETCHES]


def peers(variant=REFERENCE):
    return Server(Setup(variant, profiles=[PROFILE]))


def case_at(name, edge, seed=0):
    return edge_case(PROFILE, seed, EDGES.index((name, str(edge))))


def test_the_changes_that_follow_from_a_vectors_codes_are_the_specs():
    vectors = vectors_of(PROFILE)
    assert vectors
    for vector in vectors:
        assert history_from(vector.given.chain, vector.expected.codes) == vector.expected, vector.name


@pytest.mark.parametrize(
    ("edges", "seed", "variant"),
    [
        pytest.param(FIRST_EDGES[::2], 0, REFERENCE, id="sample"),
        pytest.param(FIRST_EDGES, 1, VARIANTS["blocking"], id="never-deferring", marks=pytest.mark.long),
        pytest.param(EDGES, 2, REFERENCE, id="all", marks=pytest.mark.long),
    ],
)
def test_an_edge_case_expects_what_the_reference_does_and_right_peers_pass_it(edges, seed, variant):
    server = peers(variant)
    for case in (case_at(*edge, seed) for edge in edges):
        assert DEFERRED_COMMIT.expect(case.given) == case.expected, case.name
        case.check(server)


@pytest.mark.long
def test_the_spec_decides_the_first_edge_of_each_stretch_alike():
    """But for `height`: the specs number blocks from 1."""
    cases = [case_at(name, edge) for name, edge in FIRST_EDGES if name != "height"]
    ledgers = iter(spec_ledgers([prefix for case in cases for prefix in prefixes(case.given.chain)]))
    for case in cases:
        chain = case.given.chain
        assert history_of(chain, [next(ledgers) for _ in chain.blocks]) == case.expected, case.name


class WrongAfterTheScene:
    """Right peers, which take up a wrong rule once the scene is over."""

    def __init__(self, wrong, first_block):
        self.server, self.wrong, self.first_block = peers(), wrong, first_block

    def ask(self, request, reply):
        if getattr(request, "transactions", None) and request.block >= self.first_block:
            organisation = self.server.handlers[Organise].__self__.organisation
            if organisation.start.func is not self.wrong:
                organisation.start = partial(self.wrong, **organisation.start.keywords)
                for name in organisation.peers:
                    organisation.restart(name)
        return self.server.ask(request, reply)


@pytest.mark.parametrize(
    ("fault", "rule"), [("stored-outcomes-forgotten", "restart-after-part"), ("out-of-turn", "own-turn-first")]
)
def test_a_vector_keeps_its_race_after_a_scene(fault, rule):
    variant = SEEDED_FAULTS[fault].variant
    vector = next(one for one in vectors_of(PROFILE) if one.name == f"{PROFILE}/rules/{rule}")
    for stretch in STRETCHES[2::6]:
        given, expected = stretch.apply(vector.given, vector.expected, stretch.edges[0], Random(0))
        first_block = given.chain.first_block + len(given.chain.blocks) - len(vector.given.chain.blocks)
        assert failure_of(
            vector._replace(given=given, expected=expected), WrongAfterTheScene(variant.sparse_peer, first_block)
        )


def hearing(change):
    """Peers that change each vote of another before they take it. None loses it."""

    class Peer(SparsePeer):
        def hear(self, vote):
            is_own = all(map(self.filter.covers, vote.contracts))
            if vote := vote if is_own else change(vote):
                super().hear(vote)

    return lambda: peers(Variant(sparse_peer=Peer))


def with_position(change):
    return hearing(lambda vote: replace(vote, position=Position(*change(*vote.position))))


def with_place(change):
    def changed(vote):
        cause = vote.read and vote.read.cause
        return (
            replace(vote, read=vote.read._replace(cause=replace(cause, index=change(cause.index))))
            if cause
            else vote
        )

    return hearing(changed)


class Tampered:
    """The reference, behind a function that may change a request or its reply."""

    def __init__(self, change):
        self.server, self.change, self.count = peers(), change, 0

    def ask(self, request, reply):
        self.count = 0 if isinstance(request, Organise) else self.count
        return self.change(self, request, lambda request: self.server.ask(request, reply))


def first_rows_only(adapter, request, ask):
    answer = ask(request)
    return replace(answer, rows=answer.rows[:250]) if isinstance(request, QueryState) else answer


def gives_up_asking(adapter, request, ask):
    answer = ask(request)
    if isinstance(request, PeerTimer) and request.peer == "p1":
        adapter.count += 1
        return replace(answer, messages=()) if adapter.count > 200 else answer
    return answer


def first_peers_only(adapter, request, ask):
    answer = ask(request)
    if not hasattr(answer, "messages"):
        return answer
    return replace(answer, messages=tuple(one for one in answer.messages if int(one.to[1:]) <= 32))


def renaming_transactions(change):
    def tamper(adapter, request, ask):
        if hasattr(request, "transactions"):
            request = replace(request, transactions=tuple(map(change, request.transactions)))
        return ask(request)

    return lambda: Tampered(tamper)


def addresses_in_lower_case(adapter, request, ask):
    answer = ask(request)
    if not hasattr(answer, "messages"):
        return answer
    return replace(answer, messages=tuple(replace(one, to=one.to.lower()) for one in answer.messages))


SLOT_IN_ONE_BYTE = with_position(lambda block, slot: (block, slot % 256))
WRONG = {
    "slot-in-one-byte": (SLOT_IN_ONE_BYTE, "slot", 256),
    "position-packed": (with_position(lambda block, slot: divmod(block * 100 + slot, 100)), "slot", 100),
    "block-in-32-bits": (with_position(lambda block, slot: (block % 2**32, slot)), "height", 2**32),
    "place-in-one-byte": (with_place(lambda place: place % 256), "read-place", 256),
    "vote-of-32-contracts": (hearing(lambda vote: vote if len(vote.contracts) <= 32 else None), "contracts", 64),
    "contracts-in-lower-case": (
        hearing(lambda vote: replace(vote, contracts=frozenset(map(str.lower, vote.contracts)))),
        "near-contracts",
        "letter-case",
    ),
    "ids-trimmed": (renaming_transactions(lambda tx: replace(tx, id=tx.id.strip())), "near-ids", "trailing-space"),
    "one-page-of-rows": (lambda: Tampered(first_rows_only), "keys", 100),
    "gives-up-asking": (lambda: Tampered(gives_up_asking), "faults", 256),
    "first-peers-only": (lambda: Tampered(first_peers_only), "peers", 33),
    "addresses-in-lower-case": (lambda: Tampered(addresses_in_lower_case), "near-peers", "letter-case"),
}


@pytest.mark.parametrize(("adapter", "name", "edge"), WRONG.values(), ids=WRONG)
def test_a_mistake_at_an_edge_is_caught_by_the_scene_and_not_by_the_vector(adapter, name, edge):
    case = case_at(name, edge)
    assert failure_of(case, adapter())
    assert not failure_of(next(one for one in vectors_of(PROFILE) if one.name == case.source), adapter())


@pytest.mark.long
def test_a_large_failure_shrinks_and_prints_briefly():
    case, adapter = case_at("slot", 256), SLOT_IN_ONE_BYTE()
    small, _ = Shrinker(adapter, case, failure_of(case, adapter)).shrink()
    assert DEFERRED_COMMIT.size(small.given) <= 258
    assert len("\n".join(DEFERRED_COMMIT.describe(small.given))) < 1500
