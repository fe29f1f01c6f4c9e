"""What the suite makes of edge cases that fail: reports, shrinking, known differences and breakdowns."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from xml.etree import ElementTree

import pytest

from eovkit.api import InputError, conform
from eovkit.areas.table import SEEDED_FAULTS
from eovkit.areas.validation.recovery import CommitBlocks, OpenLedger, ReadLedger, RestartLedger
from eovkit.suite.adapter import Breakdown, Greeting, Hello, Nonconforming
from eovkit.suite.cases import MAX_WIDTH, Subject, edge_case, edges_of
from eovkit.suite.conform import MAX_LINES, Score, briefly
from eovkit.suite.executors import Workers
from eovkit.suite.server import Server, Setup
from eovkit.suite.vectors import vectors_of


class Peer(Server):
    """The reference in this process, which objects to what `trouble` finds in a case's requests so far."""

    def __init__(self, trouble):
        super().__init__(Setup(profiles=["recovery"]))
        self.trouble, self.requests = trouble, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def start(self):
        return super().ask(Hello(), Greeting)

    def ask(self, request, reply):
        self.requests = [request] if isinstance(request, OpenLedger) else [*self.requests, request]
        if isinstance(request, ReadLedger) and (failure := self.trouble(self.requests)):
            raise failure
        return super().ask(request, reply)


@pytest.fixture
def peer_with(monkeypatch):
    """Only the edges up to 20 are run, and a stretch of those is as good as a longer one here."""
    small = [at for at, (_, edge) in enumerate(edges_of("recovery")) if isinstance(edge, int) and edge <= 20]
    monkeypatch.setattr("eovkit.suite.conform.edge_numbers", lambda profile, cases, seed: small)
    monkeypatch.setattr("eovkit.suite.cases.MAX_TRIES", 45)
    monkeypatch.setattr("eovkit.suite.conform.load_vectors", lambda profiles: vectors_of("recovery"))
    return lambda trouble: monkeypatch.setattr(Subject, "adapter", lambda subject: Peer(trouble))


def restarts(requests):
    return sum(isinstance(one, RestartLedger) and not one.crash for one in requests)


def blocks(requests):
    return sum(len(one.blocks) for one in requests if isinstance(one, CommitBlocks))


def after_nine_restarts(requests):
    return restarts(requests) >= 9 and Nonconforming("state", "tired " * 300)


def known_edges(folder, *edges):
    (folder / "known.toml").write_text(
        f'[differences.tired]\nwhy = ""\nsays = "tired"\nedges = {json.dumps(edges)}'
    )
    return folder / "known.toml"


def test_each_stretch_that_fails_is_shrunk_and_named_with_its_first_edge(eovkit, peer_with, tmp_path, monkeypatch):
    peer_with(after_nine_restarts)
    monkeypatch.setattr("eovkit.suite.cases.MAX_TRIES", 600)
    stretches = [word for name in ("restarts", "Idle-Restarts", "checkpoints") for word in ("--stretch", name)]
    junit = tmp_path / "junit.xml"
    run = eovkit(
        "conform", "--adapter", "x", *stretches, "--jobs", 1, "--out", tmp_path, "--junit", junit, "--json"
    )
    assert run.status == 1
    assert "stretch restarts: recovery from 9 (6 of 9)" in run.err
    assert [(one["name"], one["edge"]) for one in run.json["stretches"]] == [
        ("restarts", "9"),
        ("idle-restarts", "17"),
    ]
    shrunk = [one["smallest"] for one in run.json["failed"] if one["smallest"]]
    assert len(shrunk) == 2
    assert shrunk[1]["lines"][-1].endswith("restart 9 times")
    messages = [one.get("message") for one in ElementTree.parse(junit).findall("*/testcase/failure")]
    assert messages == [one["message"] for one in run.json["failed"]]
    assert max(map(len, messages)) <= MAX_WIDTH
    assert "Not reached: " in run.err


def test_shrinking_ends_once_its_work_is_done_and_the_report_keeps_no_case(peer_with):
    tried = []
    peer_with(lambda requests: tried.append(1) or (blocks(requests) > 20 and Nonconforming("state", "full")))
    report = conform("x", stretches=["blocks-replayed"])
    (failure,) = report.failed
    assert failure.smallest.cut_short
    assert 0 < len(tried) - report.cases < 10, "a try of twenty blocks counts as several"
    assert b"filler" not in pickle.dumps(report.results)


def test_a_long_description_keeps_its_ends_and_a_long_name_its_difference():
    lines = briefly(["k" * 4096 + "a\n" + "k" * 4096 + "b", *(f"{number} " * 500 for number in range(4000))])
    assert (len(lines), max(map(len, lines))) == (MAX_LINES, MAX_WIDTH)
    assert lines[0] == "(k 4,096 times)a\\n(k 4,096 times)b"
    assert lines[-1].startswith("3999 ")
    assert "... 3,962 more lines ..." in lines


def test_listed_edges_are_excused_and_no_others(peer_with, tmp_path):
    peer_with(after_nine_restarts)
    known = known_edges(tmp_path, "recovery/restarts/10..", "recovery/idle-restarts/17")
    report = conform("x", stretches=["restarts", "idle-restarts"], known=known)
    assert [failure.name for failure in report.failed] == ["recovery/seed-0/restarts/9"]
    assert report.known == {"tired": 6}


def test_a_listed_edge_that_fails_in_another_way_is_not_excused(peer_with, tmp_path):
    peer_with(lambda requests: restarts(requests) > 9 and Nonconforming("state", "a second fault"))
    report = conform("x", stretches=["idle-restarts"], known=known_edges(tmp_path, "recovery/idle-restarts/17"))
    assert [failure.message for failure in report.failed] == ["a second fault"]


def test_a_trait_excuses_an_edge_case_only_if_that_passes_without_it(peer_with, tmp_path):
    def trouble(requests):
        txs = [tx for one in requests if isinstance(one, CommitBlocks) for block in one.blocks for tx in block]
        return (
            Nonconforming("error", "no ranges") if any(tx.ranges for tx in txs) else after_nine_restarts(requests)
        )

    peer_with(trouble)
    (known := tmp_path / "known.toml").write_text('[differences.gets-only]\nwhy = ""\ntrait = "ranges"')
    report = conform("x", stretches=["restarts"], known=known)
    assert report.known == {"gets-only": 3}
    assert {failure.kind for failure in report.failed} == {"state"}
    assert "tired" in report.failed[0].smallest.message


def test_a_listed_edge_that_passes_must_be_struck_out(peer_with, tmp_path):
    peer_with(lambda requests: None)
    report = conform("x", stretches=["restarts"], known=known_edges(tmp_path, "recovery/restarts/10"))
    assert [(one.edge, one.kind) for one in report.failed] == [("10", "stale")]


@pytest.mark.parametrize(("edge", "says"), [("recovery/restarts/7", "no edge"), ("typo/a/1", "no profile 'typo'")])
def test_an_edge_that_does_not_exist_is_refused(tmp_path, edge, says):
    with pytest.raises(InputError, match=f"known.toml: tired: there is {says}"):
        conform("x", known=known_edges(tmp_path, edge))


def test_a_listed_vector_does_not_excuse_the_edge_cases_made_from_it(peer_with, tmp_path):
    peer_with(after_nine_restarts)
    (known := tmp_path / "known.toml").write_text(
        '[differences.x]\nwhy = ""\nvectors = ["recovery/rules/all-at-once"]'
    )
    report = conform("x", stretches=["idle-restarts"], known=known)
    assert [(one.source, one.status) for one in report.results] == [("recovery/rules/all-at-once", "failed")]


def test_a_vector_that_is_known_to_differ_is_stretched_only_if_no_other_suits():
    number = next(at for at, (stretch, _) in enumerate(edges_of("recovery")) if stretch.name == "keys")
    first = edge_case("recovery", 0, number).source
    assert edge_case("recovery", 0, number, {first}).source != first


def test_a_crash_ends_its_stretch_and_not_the_run(peer_with, tmp_path):
    peer_with(lambda requests: blocks(requests) > 19 and Breakdown("crash", "it is tired"))
    stretches = ["blocks-replayed", "checkpoints", "restarts", "crashes", "idle-restarts"]
    report = conform("x", stretches=stretches, known=known_edges(tmp_path, "recovery/restarts/4.."))
    assert [(one.name, one.failed) for one in report.stretches] == [(name, 1) for name in stretches[:4]]
    assert (report.stopped, report.skipped, report.results[-1].status) == (None, 2, "passed")


def test_a_stretch_that_does_not_exist_is_refused_with_those_that_do(peer_with):
    peer_with(lambda requests: None)
    with pytest.raises(InputError, match=r"no stretch typo\. There are blocks-replayed, "):
        conform("x", stretches=["typo"])


@pytest.mark.live
def test_the_score_takes_a_large_case_only_for_a_fault_that_needs_one(eovkit, monkeypatch):
    monkeypatch.setattr(
        "eovkit.areas.table.SEEDED_FAULTS", {"replay-reads-one-page": SEEDED_FAULTS["replay-reads-one-page"]}
    )
    run = eovkit("conform", "--faults", "--jobs", 1, "--json")
    (fault,) = run.json["faults"]
    assert (run.status, fault["caught_by"], fault["size"]) == (0, "recovery/seed-0/blocks-replayed/101", 102)
    assert not Score(**fault | {"stretch": None}).as_expected


def test_a_slow_batch_does_not_keep_the_other_workers_idle():
    last_has_run = Event()

    def work(number):
        return last_has_run.wait(60) if number == 0 else last_has_run.set() if number == 9 else number

    with ThreadPoolExecutor(2) as pool:
        assert list(Workers(2, pool.submit).map(work, range(10))) == [True, *range(1, 9), None]
