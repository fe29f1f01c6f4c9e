"""Writes the pages in docs/generated, and the files with which VS Code checks the specs. `make docs` runs it.

The claims take half an hour to run, so their figures are recorded in claims.jsonl. Give the folder that
`eovkit reproduce` wrote, to record its studies in place of the earlier ones.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import msgspec
from eovkit.studies.report import cells

from eovkit.api import Model, load_models
from eovkit.checking.export import claim_of, editor_settings, plain_configuration
from eovkit.checking.files import SPEC
from eovkit.checking.folders import module_paths
from eovkit.checking.models import HOLDS
from eovkit.studies.catalog import STUDIES
from eovkit.studies.study import Finding

FOLDER = Path(__file__).parent / "generated"
RECORD = FOLDER / "claims.jsonl"


class StudyFile(msgspec.Struct):
    size: str
    claims: list[Finding]


def pages() -> dict[Path, str]:
    lines = {"scopes.md": scopes_page(load_models()), "claims.md": claims_page(recorded_claims())}
    return {FOLDER / name: "\n".join(page) + "\n" for name, page in lines.items()}


def editor_files() -> dict[Path, str]:
    """The extension takes the .cfg beside a module, and runs TLC there. A main model has its area's name."""
    paths, files = module_paths(SPEC), {}
    for model in load_models():
        if model.name == model.area:
            heading = f"`make docs` writes this from models.toml. {claim_of(model)}"
            files[paths[model.module].with_suffix(".cfg")] = plain_configuration(model, heading)
    folders = sorted({f"../{path.parent.name}" for path in paths.values()})
    settings = editor_settings(["-workers", "auto"]) | {"tlaplus.moduleSearchPaths": folders}
    return files | {SPEC.parent / ".vscode" / "settings.json": json.dumps(settings, indent=2) + "\n"}


def scopes_page(models: list[Model]) -> Iterator[str]:
    yield "# The models' scopes\n\n`make docs` writes this page from `spec/models.toml`."
    yield "It lists the models that hold. [Models](../reference/models.md#what-a-scope-means) says how to read it."
    for area in dict.fromkeys(model.area for model in models):
        yield f"\n## {area}\n\n| Model | Scope | Distinct states |\n|---|---|--:|"
        for model in models:
            if model.area == area and model.expected == HOLDS:
                size = f"{model.walks} walks" if model.walks else f"{model.states:,}"
                yield f"| `{model.name}`{' (deep)' * model.deep} | {model.about} | {size} |"


def claims_page(findings: list[Finding]) -> Iterator[str]:
    counts = Counter(finding.agrees for finding in findings if STUDIES[finding.study].paper != "eovkit")
    yield "# The papers' claims beside our results\n\n`make docs` writes this page from a recorded run."
    yield "[Studies](../reference/studies.md#method) gives the method and the machine, and says how to read it.\n"
    yield f"Of the papers' {counts[True] + counts[False]} claims, {counts[True]} agree."
    yield f"Another {counts[None]} rows are our own questions, and the last two studies check the simulator."
    for name, rows in groupby(findings, lambda finding: finding.study):
        study = STUDIES[name]
        yield f"\n## {name}\n\n{study.about}. It is {study.source}, and part of `{study.paper}`.\n"
        yield "| Claim | Paper | Ours | Over seeds | Agrees |\n|---|--:|--:|--:|---|"
        for _, claim, paper, ours, spread, _, agrees in map(cells, rows):
            yield f"| {claim} | {paper} | {ours} | {spread} | {agrees} |"


def recorded_claims() -> list[Finding]:
    return msgspec.json.Decoder(Finding).decode_lines(RECORD.read_bytes())


def record(results: Path) -> None:
    files = {path.stem: msgspec.json.decode(path.read_bytes(), type=StudyFile) for path in results.glob("*.json")}
    if {file.size for file in files.values()} != {"default"}:
        sys.exit(f"{results} must hold the results of `eovkit reproduce`, at the default size")
    claims = {name: list(rows) for name, rows in groupby(recorded_claims(), lambda finding: finding.study)}
    claims |= {name: file.claims for name, file in files.items()}
    findings = [finding for name in STUDIES for finding in claims.get(name, [])]
    RECORD.write_bytes(msgspec.json.Encoder().encode_lines(findings))


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        record(Path(folder))
    for path, text in (pages() | editor_files()).items():
        path.write_text(text, encoding="utf-8")
