"""The suite as its users meet it: reports, shrunk failures, known differences, and the same results anywhere."""

import json
import shlex
import sys
from xml.etree import ElementTree

import pytest
from distributed import LocalCluster

from eovkit.api import Adapter, Nonconforming, conform, load_vectors
from eovkit.areas.table import AREAS, PROFILES, SEEDED_FAULTS, profile_named
from eovkit.areas.validation.chains import Validate
from eovkit.suite.cases import Batch, Shrinker, edge_numbers, edges_of, failure_of
from eovkit.suite.profile import VECTORS
from eovkit.suite.server import Server, Setup

REFERENCE = [sys.executable, "-m", "eovkit.cli", "adapter"]

# The reference, but for one thing: an empty value is stored.
KEEPS_EMPTY_VALUES = """
import sys
from eovkit.suite.server import Server
from eovkit.suite.server import Setup
server = Server(Setup(profiles=["mvcc"]))
for line in sys.stdin.buffer:
    reply = server.answer(line.replace(b'"value":""', b'"value":"EMPTY"')).replace(b"EMPTY", b"")
    print(reply.decode().replace(*sys.argv[1:] or ["", ""]), end="", flush=True)
"""

ONLY_MVCC = """
import sys
from eovkit.suite.server import Server
from eovkit.suite.server import Setup
server = Server(Setup(profiles=["mvcc"]))
for line in sys.stdin.buffer:
    print(server.answer(line).decode(), end="", flush=True)
"""


@pytest.fixture
def no_edges(monkeypatch):
    """For tests of many random cases, which would bring as many edge cases with them."""
    monkeypatch.setattr("eovkit.suite.conform.edge_numbers", lambda profile, cases, seed: [])


def adapter_with_fault(name):
    return shlex.join([*REFERENCE, "--fault", name])


def test_the_reference_passes_every_profile_through_the_protocol(eovkit, tmp_path, no_edges):
    junit = tmp_path / "new folder" / "junit.xml"
    run = eovkit(
        "conform", "--adapter", shlex.join(REFERENCE), "--cases", 10, "--jobs", 1, "--junit", junit, "--json"
    )
    assert (run.status, run.json["failed"], run.json["skipped"]) == (0, [], 0)
    assert [(one["name"], one["random"]) for one in run.json["profiles"]] == [(name, 10) for name in PROFILES]
    assert (
        run.json["cases"]
        == len(load_vectors()) + 10 * len(PROFILES)
        == len(ElementTree.parse(junit).findall("*/testcase"))
    )


@pytest.mark.long
def test_a_default_run_reaches_every_edge_and_the_reference_passes_it():
    report = conform(REFERENCE, jobs=2)
    assert (report.conforms, report.skipped, report.unreached) == (True, 0, 0)
    assert [one.edges for one in report.profiles] == [len(edges_of(name)) for name in PROFILES]


@pytest.mark.parametrize("profile", ["mvcc", "ranges", "endorsement", "envelopes", "full-recovery"])
def test_the_pipelined_reference_passes_each_profile_of_validation(profile):
    server = Server(Setup(engine="pipelined", profiles=[profile]))
    cases = list(Batch(profile, load_vectors(profiles=[profile]), range(30)).cases())
    assert len(cases) > 30, "the vectors, as well as the random cases"
    for case in cases:
        case.check(server)


def test_a_failure_is_shrunk_saved_and_repeated(eovkit, tmp_path, no_edges):
    out, junit = tmp_path / "it's out", tmp_path / "junit.xml"
    run = eovkit(
        "conform",
        "--adapter",
        adapter_with_fault("end-always-included"),
        "--out",
        out,
        "--junit",
        junit,
        "--jobs",
        1,
    )
    assert run.status == 1
    assert "Rule: An exhausted range excludes its end." in run.out
    assert "Smallest case, 1 transaction:" in run.out
    assert "Not claimed, and so skipped: mvcc, policies" in run.out
    first = ElementTree.parse(junit).find("*/testcase/failure")
    assert "should be VALID" in first.get("message")

    repeat = shlex.split(first.text.partition("Repeat: eovkit")[2])
    again = eovkit(*repeat, "--out", out, "--jobs", 1, "--json")
    assert (again.status, again.json["cases"]) == (1, 1)
    assert again.json["failed"][0]["smallest"]["file"] == repeat[-1]
    assert conform(REFERENCE, vectors=[out]).conforms


def test_a_vector_is_a_pytest_case():
    vector = next(one for one in load_vectors(profiles=["mvcc"]) if str(one) == "mvcc/rules/created")
    with (
        Adapter(adapter_with_fault("absent-gets-unchecked")) as adapter,
        pytest.raises(AssertionError, match="2:0 is VALID"),
    ):
        vector.check(adapter)


def test_the_results_are_the_same_on_one_core_on_two_and_on_a_cluster(monkeypatch):
    monkeypatch.setattr("eovkit.suite.conform.edge_numbers", lambda name, _, seed: edge_numbers(name, 10, seed))
    monkeypatch.setattr("eovkit.suite.conform.BATCH_SIZE", 200)

    def run(**where):
        report = conform(
            adapter_with_fault("cut-after-overflow"), profiles=["cutting"], cases=450, seed=7, **where
        )
        return report.failed, report.profiles, [(result.name, result.status) for result in report.results]

    alone = run()
    assert any("seed-7/44" in failure.name for failure in alone[0])
    assert run(jobs=2) == alone
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        assert run(scheduler=cluster.scheduler_address) == alone


def test_the_seed_alone_decides_the_random_cases():
    def cases(seed):
        return [case.given for name in PROFILES for case in Batch(name, numbers=range(3), seed=seed).cases()]

    assert cases(1) == cases(1) != cases(2)


@pytest.fixture(scope="module")
def with_empty_values():
    """The vectors that have the trait, by the text of their requests."""
    vectors = load_vectors(profiles=["mvcc"])
    server = Server(Setup(profiles=["mvcc"]))
    marked = [
        one for one in vectors if any(put.value == "" for _, tx in one.given.transactions() for put in tx.writes)
    ]
    assert marked and not any(failure_of(one, server) for one in marked)
    report = conform([sys.executable, "-c", KEEPS_EMPTY_VALUES], cases=0)
    assert report.failed
    assert {failure.name for failure in report.failed} <= {one.name for one in marked}
    return [failure.name for failure in report.failed]


def known_file(folder, vectors, trait="empty-value"):
    path = folder / "known.toml"
    path.write_text(
        f'version = 1\n[differences.old]\nwhy = "old"\ntrait = "{trait}"\nvectors = {json.dumps(vectors)}\n'
    )
    return path


def test_a_known_difference_excuses_only_itself(tmp_path, with_empty_values, no_edges):
    command, known = [sys.executable, "-c", KEEPS_EMPTY_VALUES], known_file(tmp_path, with_empty_values)
    report = conform(command, known=known, cases=100)
    assert report.conforms
    assert report.known["old"] > len(with_empty_values) > 0

    worse = conform([*command, "MVCC_READ", "PHANTOM_READ"], known=known, cases=100)
    conflicts = [
        case.name
        for case in Batch("mvcc", load_vectors(profiles=["mvcc"]), range(100)).cases()
        if any("MVCC_READ_CONFLICT" in block for block in case.expected.codes)
    ]
    assert conflicts
    assert {failure.name for failure in worse.failed} == set(conflicts), "even those that are listed"


def test_a_vector_is_not_excused_by_its_trait_alone(tmp_path, with_empty_values):
    known = known_file(tmp_path, with_empty_values[1:])
    report = conform([sys.executable, "-c", KEEPS_EMPTY_VALUES], known=known, cases=0)
    assert [(one.name, one.kind) for one in report.failed] == [(with_empty_values[0], "unlisted")]


def test_vectors_that_the_adapter_does_not_claim_are_no_pass(eovkit):
    given = [VECTORS / profile / "rules.json" for profile in ("mvcc", "ranges")]
    adapter = shlex.join([sys.executable, "-c", ONLY_MVCC])
    run = eovkit("conform", "--adapter", adapter, *given, "--jobs", 1, "--json")
    assert (run.status, run.json["conforms"], run.json["unchecked"]) == (2, False, ["ranges"])


def test_a_claimed_profile_with_no_case_is_no_pass(eovkit):
    only = VECTORS / "mvcc" / "paper.json"
    run = eovkit("conform", "--adapter", shlex.join(REFERENCE), only, "--profile", "mvcc", "--profile", "ranges")
    assert run.status == 2
    assert "Nothing was checked of ranges" in run.out


def test_a_known_difference_that_is_mended_must_be_struck_out(tmp_path, with_empty_values):
    report = conform(REFERENCE, profiles=["mvcc"], known=known_file(tmp_path, with_empty_values), cases=0)
    assert [(one.name, one.kind) for one in report.failed] == [(name, "stale") for name in with_empty_values]


@pytest.mark.parametrize(
    ("vectors", "trait", "says"),
    [
        (["mvcc/rules/typo"], "", "no vector mvcc/rules/typo"),
        ([], "typo", "the trait 'typo'"),
        ([], "", "names no"),
    ],
)
def test_a_wrong_list_of_differences_is_refused(eovkit, tmp_path, vectors, trait, says):
    run = eovkit(
        "conform", "--adapter", "true", "--known", known_file(tmp_path, vectors, trait), "--profile", "mvcc"
    )
    assert run.status == 2
    assert "known.toml: old" in run.err
    assert says in run.err


def test_a_folder_that_cannot_be_made_is_refused_before_the_run(eovkit):
    assert (
        "is a file, so failures cannot be saved" in eovkit("conform", "--adapter", "true", "--out", __file__).err
    )


def test_a_profile_that_is_asked_for_must_be_claimed(eovkit):
    run = eovkit(
        "conform",
        "--adapter",
        adapter_with_fault("size-never-reset"),
        "--profile",
        "MVCC",
        "--profile",
        "cutting",
        "--jobs",
        1,
    )
    assert run.status == 2
    assert "claims cutting, and not mvcc" in run.err


def test_control_characters_from_an_adapter_are_escaped_in_the_output_and_in_junit(eovkit, tmp_path):
    name = "<b>&\x1b[2J\x00"
    reply = json.dumps({"protocol": 1, "name": name, "profiles": ["cutting"]})
    script = f"import sys\nfor _ in sys.stdin: print({reply!r}, flush=True)"
    junit = tmp_path / "junit.xml"
    adapter = shlex.join([sys.executable, "-c", script])
    run = eovkit("conform", "--adapter", adapter, "--cases", 0, "--out", tmp_path, "--junit", junit, "--jobs", 1)
    assert run.status == 1
    assert "\x1b" not in run.out
    assert ElementTree.parse(junit).getroot().get("name") == "<b>&\\x1b[2J\\x00"


def test_the_score_counts_each_seeded_fault_of_a_profile_as_caught(eovkit):
    run = eovkit("conform", "--faults", "--profile", "cutting", "--jobs", 1, "--json")
    assert run.status == 0
    assert run.json["caught"] == len(run.json["faults"]) >= 5
    assert all(fault["caught_by"].startswith("cutting/") for fault in run.json["faults"])
    assert len(SEEDED_FAULTS) >= 60


def test_no_two_seeded_faults_or_profiles_have_one_name():
    assert [fault.name for area in AREAS.values() for fault in area.seeded_faults] == list(SEEDED_FAULTS)
    assert [profile.name for area in AREAS.values() for profile in area.profiles] == list(PROFILES)


def test_a_fault_that_is_not_caught_fails_the_score(eovkit, monkeypatch):
    monkeypatch.setattr("eovkit.suite.conform.vectors_of", lambda profile: load_vectors(profiles=[profile])[:1])
    run = eovkit("conform", "--faults", "--profile", "cutting", "--cases", 0, "--jobs", 1)
    assert run.status == 1
    assert "not caught" in run.out


@pytest.mark.parametrize("name", ["store-first", "clean-up-by-key", "last-writer-only", "fate-where-certain"])
def test_random_cases_alone_find_races_and_shrink_them(name):
    fault = SEEDED_FAULTS[name]
    server = Server(Setup(fault.variant, fault.engine, ["ranges"]))
    cases = Batch("ranges", numbers=range(3000)).cases()
    case, failure = next((case, failure) for case in cases if (failure := failure_of(case, server)))
    small, _ = Shrinker(server, case, failure).shrink()
    assert isinstance(small.given, Validate)
    assert profile_named("ranges").size(small.given) <= 5
    with pytest.raises(Nonconforming):
        small.check(server)
