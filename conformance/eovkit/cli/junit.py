"""JUnit XML, which most CI systems can show."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from typer import Option

from eovkit.forensics.text import printable
from eovkit.ledger.errors import InputError

Junit = Annotated[Path | None, Option(metavar="FILE", help="Also write the results as JUnit XML.")]


class Case(NamedTuple):
    suite: str
    name: str
    seconds: float = 0
    problem: Literal["failure", "skipped"] | None = None
    message: str = ""
    details: str = ""
    warnings: str = ""


def require_place(path: Path | None) -> None:
    """Before the run, so that its result is not lost to a slip in the name."""
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            raise InputError(f"{path}: is a folder, and --junit takes the name of a file")


def write_junit(path: Path, title: str, cases: Sequence[Case]) -> None:
    """XML cannot hold control characters, even as references, so they are spelt out."""
    root = Element("testsuites", totals(title, cases))
    for name, group in groupby(sorted(cases, key=lambda case: case.suite), lambda case: case.suite):
        own = list(group)
        suite = SubElement(root, "testsuite", totals(name, own))
        for case in own:
            test = SubElement(
                suite, "testcase", classname=name, name=printable(case.name), time=f"{case.seconds:.3f}"
            )
            if case.problem:
                SubElement(test, case.problem, message=printable(case.message)).text = printable(case.details)
            if case.warnings:
                SubElement(test, "system-err").text = printable(case.warnings)
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def totals(name: str, cases: Sequence[Case]) -> dict[str, str]:
    problems = [case.problem for case in cases]
    return {
        "name": printable(name),
        "tests": str(len(cases)),
        "failures": str(problems.count("failure")),
        "errors": "0",
        "skipped": str(problems.count("skipped")),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }
