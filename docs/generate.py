"""Writes the pages in docs/generated, and the files with which VS Code checks the specs. `make docs` runs it.

The studies take an hour to run, so their results are recorded in experiments/results. Give the folder that
`eovkit reproduce` wrote, to record its studies in place of the earlier ones.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from eovkit.api import Model, StudyResult, load_models
from eovkit.checking.export import claim_of, editor_settings, plain_configuration
from eovkit.checking.files import SPEC
from eovkit.checking.folders import module_paths
from eovkit.checking.models import HOLDS
from eovkit.studies.catalog import STUDIES
from eovkit.studies.plots import picture_of
from eovkit.studies.results import counted

FOLDER = Path(__file__).parent / "generated"
RECORD = Path(__file__).parents[1] / "experiments" / "results"
HEADLINE = "vertical"
"""The study whose plot the README shows."""


def pages() -> dict[Path, str]:
    lines = {"scopes.md": scopes_page(load_models()), "claims.md": claims_page(recorded())}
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


def claims_page(results: list[StudyResult]) -> Iterator[str]:
    rows = [row for result in results if STUDIES[result.study].paper != "eovkit" for row in result.claims]
    yield "# The papers' claims beside our results\n\n`make docs` writes this page from a recorded run."
    yield "[Studies](../reference/studies.md#outcomes) gives the method, and says how to read it.\n"
    yield f"The papers' {sum(bool(row.outcome) for row in rows)} claims: {counted(rows)}."
    yield "A row with no paper's value is our own question. The studies of `eovkit` check the simulator."
    for result in results:
        study = STUDIES[result.study]
        about = study.about + "." * (study.about[-1] != "?")
        yield f"\n## {study.name}\n\n{about} It is part of `{study.paper}`.\n"
        yield result.table()


def recorded() -> list[StudyResult]:
    return [StudyResult.load(RECORD / f"{name}.json") for name in STUDIES]


def record(folder: Path) -> None:
    results = [StudyResult.load(path) for path in folder.glob("*.json")]
    if not results or any(one.size != "default" or one.parameters or one.seeds[:1] != [0] for one in results):
        sys.exit(f"{folder} must hold the results of `eovkit reproduce`, at the default size and seed")
    for result in results:
        result.save(RECORD)


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        record(Path(folder))
    for path, text in (pages() | editor_files()).items():
        path.write_text(text, encoding="utf-8")
    headline = StudyResult.load(RECORD / f"{HEADLINE}.json")
    (FOLDER / f"{HEADLINE}.png").write_bytes(picture_of(headline.plot()))
