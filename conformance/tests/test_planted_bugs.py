"""Cases for caches, pages, backlogs and restarts catch such bugs in an adapter with none of our code."""

import shutil
import subprocess
from pathlib import Path

import pytest

from eovkit.suite.adapter import Adapter
from eovkit.suite.cases import edge_case, edge_name, edges_of, failure_of
from eovkit.suite.vectors import vectors_of

SOURCE = Path(__file__).parents[1] / "adapters" / "from-docs"
CATCHERS = {
    "json-value-rewritten": "mvcc/formats/json-objects",
    "page-resumes-past-children": "ranges/page-ends/trailing-nul",
    "namespaces-in-encoded-order": "ranges/namespace-order/punctuation",
    "definition-cache-misses-delete": "endorsement/lifetimes/used-between-definition",
    "backlog-overtaken": "scheduling/backlog/1030",
    "vote-synced-with-term-only": "raft/rules/vote-in-a-known-term",
    "replay-keeps-overwritten-tail": "raft/rules/tail-stays-gone",
    "snapshot-has-pending-voters": "raft/rules/snapshot-before-a-change",
    "match-survives-election": "raft/rules/leader-again",
    "change-before-first-commit": "raft/rules/rival-additions",
    "block-files-in-name-order": "recovery/large-blocks/4096",
    "long-record-taken-as-torn": "recovery/large-blocks/65536",
    "recent-codes-wrap": "recovery/old-codes/17",
    "rebuilt-ids-skip-malformed": "full-recovery/used-ids/BAD_RWSET",
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not shutil.which("go"):
        pytest.skip("it needs Go")
    built = tmp_path_factory.mktemp("go") / "from-docs"
    subprocess.run(["go", "build", "-buildvcs=false", "-o", built], cwd=SOURCE, check=True)
    return str(built)


def case_named(name):
    profile = name.partition("/")[0]
    edges = [edge_name(profile, number) for number in range(len(edges_of(profile)))]
    if name in edges:
        return edge_case(profile, 0, edges.index(name))
    return next(vector for vector in vectors_of(profile) if vector.name == name)


@pytest.mark.live
@pytest.mark.parametrize(("bug", "name"), CATCHERS.items())
def test_a_case_fails_with_the_bug_and_passes_without_it(program, bug, name):
    case = case_named(name)
    with Adapter([program], 120) as right, Adapter([program, "-bug", bug], 120) as wrong:
        assert not failure_of(case, right)
        assert failure_of(case, wrong)
