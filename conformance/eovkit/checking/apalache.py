"""Finds Apalache, which is the user's own, and runs it in a scratch folder."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

from eovkit.checking.tlc import java, scratch_folder
from eovkit.ledger.errors import InputError, ToolError

VARIABLE = "EOVKIT_APALACHE"
HOW_TO_GET = (
    "Unpack its official release (0.62.1 or later, from github.com/apalache-mc/apalache/releases), "
    f"and put bin/apalache-mc on PATH or name it in {VARIABLE}."
)

_VIOLATED = 12
# A failed evaluation, a type error, and a spec that does not parse.
_SPEC_AT_FAULT = (75, 120, 150)
_ROUTINE = re.compile(r"^(#|Output directory|Parsing file|No source location for|EXITCODE|\s*$)| I@[\d:.]+$")
# That an inlined expression has no place in the source is no remark on the model.
_WARNING = re.compile(r"^(?!No source location for)(.*?) *W@[\d:.]+$", re.MULTILINE)
_BAD_INPUT = re.compile(r"Configuration error|Input error|Parsing error|Error by TLA\+ parser")


class Violation(NamedTuple):
    invariant: str
    trace: Path


def program() -> str:
    if not (found := shutil.which(named := os.environ.get(VARIABLE) or "apalache-mc")):
        raise ToolError(f"Apalache is not found: there is no program {named}. {HOW_TO_GET}")
    return str(Path(found).absolute())


def launch(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Its launcher takes Java from PATH, and needs a newer one than many systems have, so it gets ours."""
    environment = os.environ | {"PATH": os.pathsep.join([str(java().parent), os.environ.get("PATH", "")])}
    # With the folder as its home, it finds usage statistics turned off, and no settings of the user's.
    environment |= {"TMPDIR": "tmp", "JVM_ARGS": f"{os.environ.get('JVM_ARGS', '')} -Xss16m -Duser.home=."}
    try:
        return subprocess.run(
            [program(), *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise ToolError(f"cannot run Apalache at {program()}: {error.strerror}") from None


@cache
def version_of(path: str) -> str:
    with scratch_folder({}) as folder:
        process = launch(folder, "version")
    if process.returncode or not (found := re.search(r"^\d+\.\d+\S*", process.stdout, re.MULTILINE)):
        raise ToolError(f"{path} does not give Apalache's version: {process.stdout.strip()[-300:]}\n{HOW_TO_GET}")
    return f"Apalache {found[0]}"


def labelled(invariant: str) -> str:
    """Apalache splits invariants into numbered conditions. Only a label says which one a condition came from."""
    return f"Label_{invariant}:: {invariant}"


def run_apalache(folder: Path, subject: str, warnings: list[str], *arguments: str) -> Violation | None:
    """`subject` names what is checked, for errors. What Apalache warns of is added to `warnings`."""
    process = launch(folder, arguments[0], "--run-dir=run", *arguments[1:])
    output, status = process.stdout, process.returncode
    warnings += _WARNING.findall(output)
    if status == _VIOLATED and (found := re.search(r"invariant \d+ \[.*?\bLabel_(\w+).*\] violated", output)):
        return Violation(found[1], folder / "run" / "violation1.itf.json")
    if status == 0 and re.search(r"The outcome is: NoError|Type checker \[OK\]", output):
        return None
    if re.search(r"The outcome is: (ExecutionsTooShort|Deadlock)", output):
        raise InputError(f"{subject} has no state or no step, so it checks nothing")
    said = [re.sub(r" *[EW]@[\d:.]+$", "", line) for line in output.splitlines() if not _ROUTINE.search(line)]
    complaint = "\n".join(f"  {line[:400]}" for line in said[:20])
    if status in _SPEC_AT_FAULT or _BAD_INPUT.search(output):
        raise InputError(f"Apalache cannot check {subject}:\n{complaint}")
    raise ToolError(f"Apalache failed on {subject}, with status {status}:\n{complaint}")
