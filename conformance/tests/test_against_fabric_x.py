"""Fabric-X on all processors: its coordinator and validator-committers on PostgreSQL, and its graph alone.

Each runs as released, and with faults planted in a copy of its source, which the adapter must not hide.
"""

import os
import re
import secrets
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pytest

from eovkit.network.layout import free_addresses
from eovkit.suite.adapter import Adapter
from eovkit.suite.cases import failure_of
from eovkit.suite.vectors import vectors_of

pytestmark = pytest.mark.long

ADAPTER = Path(__file__).parents[1] / "adapters" / "fabric-x"
KNOWN = ADAPTER / "committer" / "known.toml"
MODULE = "github.com/hyperledger/fabric-x-committer"
GRAPH, VC = "service/coordinator/dependencygraph", "service/vc"

# Each adds a statement after the first line that matches, and runs it if the variable FAULT names it.
FAULTS = {
    "no-dependency-graph": (f"{GRAPH}/dependency_detector.go", r"^func .* getDependenciesOf\(", "return nil"),
    "no-edges-between-blocks": (f"{GRAPH}/dependency_detector.go", r"^func .* mergeWaitingTx\(", "return"),
    "writes-overtake-reads": (
        f"{GRAPH}/dependency_detector.go",
        r"^func .* getDependenciesOf\(",
        "clear(d.readOnlyKeyToWaitingTxs)",
    ),
    "reads-overtake-writes": (f"{GRAPH}/dependency_detector.go", r"for _, rk := range", "continue"),
    "reads-are-not-checked": (f"{VC}/preparer.go", r"^func .* addReadsOnly\(", "return"),
    "invalid-writes-are-applied": (
        f"{VC}/validator.go",
        r"for _, tID := range txIDs",
        "v.invalidTxStatus[tID] = status; delete(v.newWrites, tID); continue",
    ),
    "blind-writes-keep-the-version": (f"{VC}/committer.go", r"nextVer :=", "nextVer--"),
    "updates-are-lost": (f"{VC}/database.go", r"^func .* updateStates\(", "return nil"),
}
RECOVERY_FAULTS = {
    "statuses-are-not-stored": (f"{VC}/database.go", r"^\) \(\[\]TxID ", "return nil, nil"),
    "a-block-again-is-duplicates": (f"{VC}/committer.go", r"var dupTxIDs ", "return nil"),
}


def go(*arguments):
    if not shutil.which("go"):
        pytest.skip("needs Go")
    return subprocess.run(["go", "-C", ADAPTER, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def postgres():
    """The URL of a new server on loopback."""
    debian = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    if not (initdb := shutil.which("initdb", path=os.pathsep.join([*os.get_exec_path(), *debian]))):
        pytest.skip("needs PostgreSQL's server")
    (address,), password = free_addresses("127.0.0.1", 1), secrets.token_hex()
    settings = {
        "listen_addresses": "127.0.0.1",
        "port": address.rpartition(":")[2],
        "unix_socket_directories": "",
        "fsync": "off",
        # One transaction may touch thousands of namespaces, and each is a table.
        "max_locks_per_transaction": 1024,
    }
    # PostgreSQL refuses to run as root, and no other user can enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user)
        Path(folder, "password").write_text(password)
        shutil.chown(Path(folder, "password"), user)
        run = partial(subprocess.run, user=user, cwd=folder, check=True)
        run([initdb, "--no-sync", "--auth=md5", "--username=eovkit", "--pwfile=password", "data"])
        with Path(folder, "data", "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
        control = [Path(initdb).with_name("pg_ctl"), "--pgdata=data"]
        run([*control, "start"])
        try:
            yield f"postgres://eovkit:{password}@{address}/postgres"
        finally:
            run([*control, "stop", "--mode=immediate"])


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The folder of both adapters."""
    folder = tmp_path_factory.mktemp("released")
    go("build", "-o", folder, "./...")
    return folder


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """As `released`. One build holds all the faults."""
    folder = tmp_path_factory.mktemp("faulty")
    go("mod", "download", MODULE)
    source = Path(go("list", "-m", "-f", "{{.Dir}}", MODULE).strip())
    for file in filter(Path.is_file, source.rglob("*")):  # copytree would keep the cache's read-only modes
        (copy := folder / "source" / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    for name, (path, line, statement) in (FAULTS | RECOVERY_FAULTS).items():
        file = folder / "source" / path
        planted = rf'\g<0>\nif fault == "{name}" {{ {statement} }}'
        text, found = re.subn(f"{line}.*", planted, file.read_text(), count=1, flags=re.MULTILINE)
        assert found, f"{path} has no place for {name}"
        file.write_text(text)
        switch = f'package {file.parent.name}\nimport "os"\nvar fault = os.Getenv("FAULT")\n'
        file.with_name("fault.go").write_text(switch)
    shutil.copy(ADAPTER / "go.sum", folder)
    (folder / "go.mod").write_text(
        f"{(ADAPTER / 'go.mod').read_text()}\nreplace {MODULE} => {folder / 'source'}\n"
    )
    go("build", "-modfile", folder / "go.mod", "-o", folder, "./...")
    return folder


@pytest.fixture
def conform(eovkit, tmp_path):
    """One case makes Fabric-X create thousands of tables, and so the timeout is long."""
    options = "--jobs", 1, "--timeout", 600, "--out", tmp_path, "--json"
    return lambda adapter, *more: eovkit("conform", "--adapter", adapter, *options, *more).json


def test_the_released_committer_conforms(conform, postgres, released):
    report = conform(f"{released}/committer {postgres}", "--profile", "mvcc")
    assert (report["conforms"], report["failed"]) == (True, [])


def test_the_released_committer_recovers(conform, postgres, released):
    """On a sample of the edge cases: all of them would restart its services thousands of times."""
    report = conform(f"{released}/committer {postgres}", "--profile", "recovery", "--cases", 10, "--known", KNOWN)
    assert (report["conforms"], report["failed"]) == (True, [])


@pytest.mark.parametrize("fault", FAULTS | RECOVERY_FAULTS)
def test_the_translation_does_not_hide_a_planted_fault(postgres, faulty, fault, monkeypatch):
    """A crash does not count. The vectors go round several times, since some of the faults are races."""
    monkeypatch.setenv("FAULT", fault)
    vectors = vectors_of("mvcc" if fault in FAULTS else "recovery")
    with Adapter([f"{faulty}/committer", postgres], timeout=30) as adapter:
        failures = (failure_of(vector, adapter) for vector in [*vectors] * 5)
        assert any(failure and failure.kind in {"code", "state"} for failure in failures)


def test_the_copy_conforms_while_no_fault_is_chosen(postgres, faulty):
    with Adapter([f"{faulty}/committer", postgres], timeout=30) as adapter:
        assert [vector.name for vector in vectors_of("mvcc") if failure_of(vector, adapter)] == []


def test_the_released_graph_conforms_on_all_processors(conform, released):
    report = conform(f"{released}/fabric-x --all-processors")
    assert (report["conforms"], report["failed"]) == (True, [])


def test_an_early_release_shows_on_all_processors_wherever_it_does_on_one(faulty, monkeypatch):
    def failing(*options):
        with Adapter([f"{faulty}/fabric-x", *options], timeout=30) as adapter:
            return [vector.name for vector in vectors_of("scheduling") if failure_of(vector, adapter)]

    monkeypatch.setenv("FAULT", "writes-overtake-reads")
    assert failing("--all-processors") == failing() != []
