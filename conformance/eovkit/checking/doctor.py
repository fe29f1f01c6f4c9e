"""Which tools are there, in which version, and how to get the rest. Each is found by running it."""

import platform
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from eovkit.checking import apalache
from eovkit.checking.check import check_model
from eovkit.checking.models import Model
from eovkit.checking.smt import solvers
from eovkit.checking.tlc import java, tlc_jar
from eovkit.ledger.errors import EovkitError, ToolError

_PROBE = """---- MODULE Probe ----
VARIABLE x
vars == <<x>>
MCSpec == x = 0 /\\ [][x' = x]_vars
Zero == x = 0
====
"""
_CONTRADICTION = "(set-logic UFLIA) (assert (< 1 0)) (check-sat)"
_REINSTALL = "Install eovkit again: it comes with the package."


@dataclass(frozen=True)
class Tool:
    name: str
    needed_for: str
    required: bool
    found: bool
    detail: str
    """Its version and place, or else what is wrong and how to get it."""


def examine() -> list[Tool]:
    return [
        probe("Python", "everything", platform.python_version, ""),
        probe("Java", "TLC", lambda: f"{first_line(str(java()), '-version')}, at {java()}", _REINSTALL),
        probe("TLC", "check, traces, verify", tlc_version, ""),
        probe("Z3", "check --checker smt", z3_at_work, _REINSTALL),
        probe("LevelDB", "audit, verify", leveldb_version, _REINSTALL),
        probe("Fabric's messages", "audit, verify", protos_version, _REINSTALL),
        probe("cvc5", "check --cvc5", cvc5_at_work, "", required=False),
        probe("Apalache", "check --checker apalache", apalache_version, "", required=False),
    ]


def probe(name: str, needed_for: str, version: Callable[[], str], advice: str, required: bool = True) -> Tool:
    try:
        return Tool(name, needed_for, required, True, version())
    except (EovkitError, ImportError, OSError, subprocess.SubprocessError) as error:
        return Tool(name, needed_for, required, False, f"{str(error).rstrip('.')}. {advice}".strip())


def first_line(*command: str) -> str:
    process = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    return (process.stdout + process.stderr).strip().partition("\n")[0]


def tlc_version() -> str:
    with TemporaryDirectory(prefix="eovkit-") as name:
        (Path(name) / "Probe.tla").write_text(_PROBE)
        result = check_model(Model("probe", Path(name), "system", "Probe", invariants=("Zero",), states=1))
    return f"{result.tool}, at {tlc_jar()}"


def z3_at_work() -> str:
    version = solvers.z3_version()
    if solvers.ask_z3(_CONTRADICTION, 1) != "unsat":
        raise ToolError(f"{version} cannot prove the simplest claim")
    return version


def cvc5_at_work() -> str:
    version = solvers.cvc5_version()
    if solvers.ask_cvc5(_CONTRADICTION) != "unsat":
        raise ToolError(f"{version} cannot prove the simplest claim")
    return version


def leveldb_version() -> str:
    from eovkit.storage import state as leveldb
    from eovkit.storage import tables

    with TemporaryDirectory(prefix="eovkit-") as name, leveldb.LevelDbStore(name):
        return tables.LEVELDB_VERSION


def protos_version() -> str:
    import eovkit.wire.envelopes  # noqa: F401  (it is the import that can fail)

    return f"hyperledger-fabric-protos {metadata.version('hyperledger-fabric-protos')}"


def apalache_version() -> str:
    return f"{apalache.version_of(program := apalache.program())}, at {program}"
