"""Edge cases of validation and scheduling: their expected results are right, and a mistake at an edge shows."""

import unicodedata
from functools import partial
from random import Random

import msgspec
import pytest
from msgspec.structs import replace

from eovkit.areas.pipeline.authoring import spec_dependencies
from eovkit.areas.pipeline.profile import Add, Finish, Released, Schedule
from eovkit.areas.table import PROFILES
from eovkit.areas.validation.authoring import spec_ledgers
from eovkit.areas.validation.chains import is_open, ledger_of, outcomes_of
from eovkit.areas.validation.profile_chains import texts_in
from eovkit.areas.validation.stretching import Decided, Renaming, edited, swapping
from eovkit.suite.cases import Shrinker, edge_case, edges_of, failure_of
from eovkit.suite.edges import abridged, name_text, sizes
from eovkit.suite.server import Server, Setup
from eovkit.suite.vectors import encode_vectors, load_vectors

CHAINS, SCHEDULES = ("mvcc", "ranges", "endorsement"), ("scheduling", "full-scheduling")


def case_at(path):
    profile, stretch, edge = path.split("/")
    names = [(one.name, str(size)) for one, size in edges_of(profile)]
    return edge_case(profile, 0, names.index((stretch, edge)))


def smallest_cases(profile, count):
    """Of each stretch, the first few."""
    edges = edges_of(profile)
    numbers = [number for number, (stretch, edge) in enumerate(edges) if edge in stretch.edges[:count]]
    return [edge_case(profile, 0, number) for number in numbers]


def comparable(expected):
    return {
        field: set(value) if field == "state" else value
        for field, value in msgspec.structs.asdict(expected).items()
    }


def assert_right(case):
    profile = PROFILES[case.profile]
    assert case.decided_by == "spec"
    assert comparable(case.expected) == comparable(profile.expect(case.given)), case.name
    assert msgspec.json.decode(msgspec.json.encode(case.given), type=profile.given) == case.given
    profile.require_fit(case.given, case.expected)


@pytest.mark.parametrize("profile", CHAINS + SCHEDULES)
def test_the_smallest_case_of_each_stretch_expects_what_the_reference_gives(profile):
    cases = smallest_cases(profile, 1)
    assert len(cases) == len(PROFILES[profile].stretches()) > 8
    for case in cases:
        assert_right(case)


@pytest.mark.long
@pytest.mark.parametrize("profile", CHAINS + SCHEDULES)
def test_every_edge_case_expects_what_the_reference_gives_and_has_one_right_answer(profile):
    for number in range(len(edges_of(profile))):
        assert_right(case := edge_case(profile, 1, number))
        assert profile != "endorsement" or not is_open(outcomes_of(case.given)[0]), case.name


def from_block_one(chain):
    """The specs number blocks from 1, and let them be empty."""
    return replace(chain, first_block=1, blocks=((),) * (chain.first_block - 1) + chain.blocks)


def is_small(case):
    return len(msgspec.json.encode(case.given)) < 25_000


@pytest.mark.live
def test_the_specs_give_what_small_edge_cases_expect():
    cases = [case for case in smallest_cases("endorsement", 1) + smallest_cases("mvcc", 1) if is_small(case)]
    assert len(cases) > 35
    for case, ledger in zip(cases, spec_ledgers([from_block_one(case.given) for case in cases]), strict=True):
        codes = ledger.codes[case.given.first_block - 1 :]
        assert comparable(replace(ledger, codes=codes)) == comparable(case.expected), case.name

    cases = smallest_cases("full-scheduling", 1)
    assert spec_dependencies([case.given.blocks for case in cases]) == [case.expected for case in cases]


def wrong_codes(case, misread):
    """Whether a validator that takes the chain for another would give other codes. The state would show more."""
    return ledger_of(misread(case.given)).codes != case.expected.codes


def each_transaction(edit):
    return lambda chain: edited(Decided(chain, None), edit).chain


def skipping(part, index):
    def edit(tx):
        items = getattr(tx, part)
        return replace(tx, **{part: items[:index] + items[index + 1 :]})

    return each_transaction(edit)


LISTS = [
    ("mvcc/gets/{}-stale-get", "reads"),
    ("mvcc/read-namespaces/{}-stale-get", "reads"),
    ("ranges/ranges/{}-insert", "ranges"),
    ("endorsement/writes/{}-key-policy-replaces", "writes"),
    ("endorsement/written-namespaces/{}-called-contract", "writes"),
    ("endorsement/key-policies/{}-set-under-the-old-policy", "policies"),
    ("endorsement/endorsers/{}-key-policy-replaces", "endorsers"),
]


@pytest.mark.parametrize("size", [16, 100, pytest.param(1024, marks=pytest.mark.long)])
@pytest.mark.parametrize(("path", "part"), LISTS)
def test_the_one_item_that_matters_is_the_last_of_a_page_or_the_first_past_it(path, part, size):
    for index, place in [(size - 1, f"{size}-of-{size + 1}"), (size, f"{size + 1}-of-{size + 1}")]:
        case = case_at(path.format(place))
        assert wrong_codes(case, skipping(part, index))
        assert not wrong_codes(case, skipping(part, index - 1))


@pytest.mark.parametrize("size", sizes(100)[1:])
@pytest.mark.parametrize("rule", ["update", "delete", "insert-at-the-back", "insert-at-the-back-in-one-block"])
def test_a_range_differs_first_just_past_each_page(rule, size):
    case = case_at(f"ranges/results/{size + 1}-of-{size + 1}-{rule}")
    (scan,) = case.given.blocks[-1][-1].ranges
    now = sorted((row.key, row.version) for row in case.expected.state if scan.covers((row.namespace, row.key)))
    seen = [(one.key, one.version) for one in scan.results]
    assert now[:size] == seen[:size]
    assert now[size : size + 1] != seen[size : size + 1]


def misreading(**renaming):
    return Renaming(**renaming).chain


def misordering(keys):
    """A range that is not exhausted would be ill formed in another order."""
    whole = each_transaction(lambda tx: replace(tx, ranges=tuple(scan for scan in tx.ranges if scan.exhausted)))
    return lambda chain: Renaming(keys=keys).chain(whole(chain))


@pytest.mark.parametrize(
    ("path", "misread"),
    [
        ("mvcc/versions/256", misreading(versions=lambda version: (version[0], version[1] % 256))),
        ("mvcc/versions/1000", misreading(versions=lambda version: (0, version[0] * 1000 + version[1]))),
        ("mvcc/versions/10", misreading(versions=lambda version: (0, int("{}{}".format(*version))))),
        (f"ranges/versions/{2**52}", misreading(versions=lambda version: (version[0] % 2**52, version[1]))),
        (f"mvcc/height/{2**32}", misreading(versions=lambda version: (version[0] % 2**32, version[1]))),
        ("mvcc/long-block/256", misreading(versions=lambda version: (version[0], version[1] % 255))),
        (f"mvcc/versions/{2**32}", misreading(versions=lambda version: (version[0] % 2**32, version[1]))),
        ("ranges/keys/utf-16-order", misordering(lambda key: key.encode("utf-16-be").hex())),
        ("ranges/keys/numeric-order", misordering(lambda key: key.zfill(9))),
        ("endorsement/ids/letter-case", misreading(ids=str.lower)),
        ("endorsement/ids-in-two-blocks/cut-at-64", misreading(ids=lambda name: name[:64])),
        ("endorsement/organisations/trailing-space", misreading(organisations=str.strip)),
        ("endorsement/organisations/composed", misreading(organisations=partial(unicodedata.normalize, "NFC"))),
        ("mvcc/values/like-nothing-6e756c6c", misreading(values=swapping({"null": ""}))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_number_or_a_name_that_is_misread_changes_a_code(path, misread):
    assert wrong_codes(case_at(path), misread)


def sees_a_false_conflict(case, join):
    """Of a validator whose state is right, but which notes a block's writes under joined names."""
    for block, codes in zip(case.given.blocks, case.expected.codes, strict=True):
        written = set()
        for tx in (tx for tx, code in zip(block, codes, strict=True) if code == "VALID"):
            if written & {join(get.name) for get in tx.reads}:
                return True
            written |= {join(put.name) for put in tx.writes}
    return False


@pytest.mark.parametrize(
    ("path", "join"),
    [
        ("joined-names/by-nothing", "".join),
        ("joined-names/by-5f", "_".join),
        ("joined-names/by-2f", "/".join),
        ("keys/letter-case", lambda name: (name[0], name[1].lower())),
        ("keys/cut-at-256", lambda name: (name[0], name[1][:255])),
        ("namespaces/dash-or-underscore", lambda name: (name[0].replace("-", "_"), name[1])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_near_equal_names_meet_in_one_block(path, join):
    case = case_at(f"mvcc/{path}")
    assert sees_a_false_conflict(case, join)
    assert not sees_a_false_conflict(case, tuple)


class Forgetful:
    """A scheduler of gets and writes that remembers only some of those that a new transaction must follow."""

    def __init__(self, remembered):
        self.remembered = remembered

    def ask(self, request, reply):
        if isinstance(request, Schedule):
            self.keys, self.awaited = {}, {}
        elif isinstance(request, Finish):
            del self.keys[request.position]
        elif isinstance(request, Add):
            for slot, tx in enumerate(request.transactions):
                writes, names = {put.name for put in tx.writes}, tx.names()
                earlier = [at for at, (own, used) in self.keys.items() if own & names or used & writes]
                self.awaited[request.block, slot] = self.remembered((request.block, slot), earlier)
                self.keys[request.block, slot] = writes, names
        free = [at for at, earlier in self.awaited.items() if self.keys.keys().isdisjoint(earlier)]
        self.awaited = {at: earlier for at, earlier in self.awaited.items() if at not in free}
        return Released(tuple(free))


@pytest.mark.parametrize(
    ("path", "remembered"),
    [
        ("fan-in/65-of-65-wr", lambda _, earlier: earlier[:64]),
        ("fan-in/1-of-65-wr", lambda _, earlier: earlier[-64:]),
        ("fan-in/100-of-101-wr", lambda _, earlier: earlier[:99] + earlier[100:]),
        ("far-in-a-block/256", lambda at, earlier: [one for one in earlier if at[1] - one[1] <= 256]),
        ("far-in-a-chain/256", lambda at, earlier: [one for one in earlier if at[0] - one[0] < 256]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_scheduler_that_forgets_past_a_size_is_caught(path, remembered):
    case = case_at(f"scheduling/{path}")
    assert failure_of(case, Forgetful(remembered)).kind == "early"
    assert not failure_of(case, Forgetful(lambda _, earlier: earlier))


class Misreading:
    """The reference, on what it takes each chain for."""

    def __init__(self, misread):
        self.misread, self.server, self.tries = misread, Server(Setup(profiles=CHAINS)), 0

    def ask(self, request, reply):
        self.tries += 1
        return self.server.ask(self.misread(request), reply)


def shrunk(path, adapter):
    case = case_at(path)
    small, _ = Shrinker(adapter, case, failure_of(case, adapter)).shrink()
    return small, PROFILES[case.profile].describe(small.given)


def test_a_long_list_shrinks_to_the_edge_in_few_tries_and_prints_briefly():
    adapter = Misreading(each_transaction(lambda tx: replace(tx, reads=tx.reads[:100])))
    small, lines = shrunk("mvcc/gets/257-of-257-stale-get", adapter)
    assert [len(tx.reads) for _, tx in small.given.transactions()] == [101]
    assert adapter.tries < 400
    assert len("\n".join(lines)) < 400


class NarrowIndexes(Misreading):
    """It stores five bits of an index."""

    def ask(self, request, reply):
        ledger, narrow = super().ask(request, reply), Renaming(versions=lambda at: (at[0], at[1] % 32))
        return replace(ledger, state=tuple(map(narrow.row, ledger.state)))


def test_a_long_block_shrinks_to_the_edge_in_few_tries_and_prints_briefly():
    small, lines = shrunk("mvcc/long-block/100", adapter := NarrowIndexes(misreading()))
    assert PROFILES["mvcc"].size(small.given) == 33
    assert adapter.tries < 400
    assert len(lines) < 10


def test_shrinking_lowers_numbers_and_shortens_names():
    adapter = Misreading(misreading(versions=lambda version: (version[0] % 1000, version[1])))
    small, _ = shrunk("mvcc/height/65536", adapter)
    assert small.given.first_block <= 1001

    small, _ = shrunk("endorsement/ids/cut-at-1000", Misreading(misreading(ids=lambda name: name[:40])))
    assert [len(name) for name in texts_in(small.given.blocks, (), "ids")] == [41, 41]


def test_a_wide_workload_shrinks_with_what_it_holds_and_can_be_saved(tmp_path):
    adapter = Forgetful(lambda _, earlier: earlier[:32])
    small, lines = shrunk("scheduling/fan-in/65-of-65-wr", adapter)
    assert PROFILES["scheduling"].size(small.given) == 34
    assert len(lines) < 10
    (tmp_path / "saved.json").write_bytes(encode_vectors([small]))
    (saved,) = load_vectors(tmp_path)
    assert failure_of(saved, adapter).kind == "early"


def test_random_cases_have_large_numbers_and_odd_names_too():
    chains = [PROFILES["endorsement"].generate(Random(seed)) for seed in range(30)]
    assert max(chain.first_block for chain in chains) > 2**16
    assert not all(tx.id.startswith("t") for chain in chains for _, tx in chain.transactions())
    assert not any(is_open(outcomes_of(chain)[0]) for chain in chains)


def test_long_lists_and_odd_names_are_printed_briefly_and_apart():
    assert abridged(["a", *(f"k{number}" for number in range(99))]) == ["a", "k0", "(97 more like it)", "k98"]
    assert len(abridged(["a", "b"] * 99)) == 17
    names = ["a", "a ", "\u00e9", "e\u0301", "k" * 999 + "a"]
    assert list(map(name_text, names)) == ["a", "'a '", r"'\xe9'", r"'e\u0301'", "(k 999 times)a"]
