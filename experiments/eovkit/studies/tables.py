"""The table of claims, as text."""

from collections.abc import Iterable
from math import isnan

from eovkit.studies.running import Finding

HEADINGS = ("Study", "Claim", "Paper", "Ours", "Over seeds", "Source", "Agrees")


def figure(number: float) -> str:
    return "none" if isnan(number) else f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def cells(finding: Finding) -> tuple[str, ...]:
    paper = finding.paper
    if isinstance(paper, tuple):
        stated = " to ".join(map(figure, paper))
    else:
        stated = "" if paper is None else paper if isinstance(paper, str) else figure(paper)
    low, high = map(figure, finding.spread)
    verdict = {None: "", True: "yes", False: f"no. {finding.cause}".removesuffix(". ")}[finding.agrees]
    spread = f"{low} to {high}" if low != high else ""
    return finding.study, finding.claim, stated, figure(finding.ours), spread, finding.source, verdict


def markdown(findings: Iterable[Finding]) -> str:
    rows = [HEADINGS, ("---", "---", "--:", "--:", "--:", "---", "---"), *map(cells, findings)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
