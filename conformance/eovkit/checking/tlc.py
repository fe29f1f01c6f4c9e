"""Runs TLC on a model, in a scratch folder that holds a copy of the specs."""

import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from eovkit.checking.models import Model
from eovkit.checking.tlc_output import Output, parse_output
from eovkit.checking.tools import java, tlc_jar
from eovkit.ledger.errors import InputError, ToolError

# A false ASSUME or Assert, a failed evaluation, and a spec or configuration that does not parse.
_SPEC_AT_FAULT = (10, 14, 75, 76, 77, 150, 151)

QUICK_START = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")


def require_constants(model: Model) -> None:
    """A checker passes over a setting for a name that the spec lacks, so a misspelt bound would go unnoticed."""
    text = re.sub(r"\(\*.*?\*\)|\\\*[^\n]*", " ", "\n".join(model.sources()), flags=re.DOTALL)
    if unknown := sorted({*model.constants, *model.replace} - set(re.findall(r"\w+", text))):
        raise InputError(
            f"{model.folder}: model {model.name} sets {unknown[0]}, which {model.module} does not have"
        )


@contextmanager
def workspace(model: Model) -> Iterator[Path]:
    require_constants(model)
    with scratch_folder(model.modules()) as folder:
        yield folder


@contextmanager
def scratch_folder(modules: Mapping[str, str]) -> Iterator[Path]:
    with TemporaryDirectory(prefix="eovkit-") as name:
        folder = Path(name)
        for module, text in modules.items():
            (folder / f"{module}.tla").write_text(text, encoding="utf-8")
        # This folder is TLC's home, and the file turns its usage statistics off.
        (folder / ".tlaplus").mkdir()
        (folder / ".tlaplus" / "esc.txt").write_text("NO_STATISTICS\n")
        (folder / "tmp").mkdir()
        yield folder


def java_command(folder: Path, tuning: Sequence[str]) -> list[str]:
    return [
        *(str(java()), "-Xss16m", *tuning, "-Dfile.encoding=UTF-8", "-Duser.language=en"),
        *(f"-Duser.home={folder}", f"-Djava.io.tmpdir={folder / 'tmp'}", "-cp", str(tlc_jar())),
    ]


def tlc_command(folder: Path, module: str, tuning: Sequence[str], options: Sequence[str] = ()) -> list[str]:
    """To be run in the folder, whose model.cfg it reads. `tuning` is for Java, and `options` for TLC."""
    # A finished run has no next state, so deadlock is left to the models' own invariants.
    fixed = ("-tool", "-deadlock", "-fp", "0", "-config", "model.cfg")
    return [*java_command(folder, tuning), "tlc2.TLC", *fixed, *options, module]


def run_tlc(model: Model, folder: Path, configuration: str, *options: str, brief: bool = False) -> Output:
    """Run to the end. A `brief` run favours a quick start over top speed."""
    (folder / "model.cfg").write_text(configuration, encoding="utf-8")
    tuning = QUICK_START if brief else ["-XX:+UseParallelGC"]
    command = tlc_command(folder, model.module, tuning, options)
    try:
        process = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise ToolError(f"cannot run Java at {java()}: {error.strerror}") from None

    output = parse_output(process.stdout)
    if output.violated is not None or (process.returncode == 0 and output.finished and not output.errors):
        return output
    complaint = complaint_in(output)
    out_of_room = re.search(r"out of memory|OutOfMemory|No space left", complaint)
    if (process.returncode in _SPEC_AT_FAULT or (output.finished and output.errors)) and not out_of_room:
        raise InputError(f"{model.folder}: TLC cannot check model {model.name}:\n{complaint}")
    raise ToolError(f"TLC failed on model {model.name}, with status {process.returncode}:\n{complaint}")


def complaint_in(output: Output) -> str:
    """What went wrong, without the parser's list of files or its repeats."""
    routine = ("Parsing file", "Semantic processing", "Linting of")
    lines = [*output.unframed.splitlines(), *"\n".join([*output.errors, *output.warnings]).splitlines()]
    kept = [line.rstrip() for line in dict.fromkeys(lines) if line.strip() and not line.startswith(routine)]
    return "\n".join(f"  {line[:300]}" for line in kept[:20])
