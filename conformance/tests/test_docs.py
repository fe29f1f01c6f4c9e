"""The docs name things that exist, and their examples run as written."""

import os
import pkgutil
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from typer.main import get_command

from eovkit import api
from eovkit.checking.models import HOLDS
from eovkit.cli.main import app
from eovkit.contracts.stub import Stub
from eovkit.faults.seeded import seeded_faults
from eovkit.node.settings import NodeSettings, Section

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path.read_text() for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
MODULES = {path.stem: path.read_text() for path in (ROOT / "spec").rglob("*.tla")}
MAP = re.findall(r"\| `(\w+)!(\w+)` \| `([\w.]+)` \|", PAGES["map"])
ENVIRONMENT = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}


def fenced(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(("module", "definition", "python"), MAP)
def test_the_map_names_what_exists(module, definition, python):
    assert re.search(rf"^{definition}(\(.*\))? ==", MODULES[module], re.MULTILINE)
    assert callable(pkgutil.resolve_name(f"eovkit.{python}"))


def test_the_map_has_every_action_and_no_unread_row():
    recorded = {
        name
        for module, text in MODULES.items()
        if module.startswith("MC")
        for name in re.findall(r'(?:Named\(|Did\(|step.name = )"(\w+)"', text)
    }
    # Advance moves a proof's history variable and nothing of the protocol, so no Python performs it.
    assert recorded - {definition for _, definition, _ in MAP} == {"Init", "Advance"}
    assert len(MAP) == len(re.findall(r"^\|.*`", PAGES["map"], re.MULTILINE))


def test_the_findings_name_real_models_and_leave_out_no_published_rule(models):
    named = set(re.findall(r"`([a-z][a-z0-9]*(?:-[a-z0-9]+)+)`", PAGES["findings"]))
    assert named <= models.keys()
    assert {name for name in models if re.match(r"[hx]\d|without-|published-", name)} <= named


def test_the_scopes_are_the_models_own(models):
    for model in models.values():
        if model.expected == HOLDS:
            size = f"{model.walks} walks" if model.walks else f"{model.states:,}"
            assert f"| `{model.name}`{' (deep)' * model.deep} | {model.about} | {size} |" in PAGES["models"]


def test_every_command_and_public_name_is_documented():
    for name, command in get_command(app).commands.items():
        for words in [f"{name} {part}" for part in getattr(command, "commands", ())] or [name]:
            assert f"`eovkit {words}" in PAGES["commands"]
    for option in get_command(app).commands["net"].commands["up"].params:
        assert f"`{option.opts[0]}" in PAGES["network"] + "`--json"
    for section in Section.__subclasses__() + NodeSettings.__subclasses__():
        assert [
            name for name in section.__struct_fields__ if not re.search(rf"[`.\[]{name}[`.\]]", PAGES["nodes"])
        ] == []
    for name in vars(Stub).keys() - vars(object).keys():
        assert name.startswith("_") or f"`{name}" in PAGES["contracts"]
    for name in api.__all__:
        assert re.search(rf"`{name}\b", PAGES["api"])


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README" else ROOT / "docs"
    for target in re.findall(r"\]\((?!https:)([^)#]+)", PAGES[page]):
        assert (folder / target).exists()


def test_the_readme_shows_a_real_explanation(eovkit):
    assert dict(fenced("README"))["text"] == eovkit("explain", ROOT / "traces" / "ledger", "273:1").out


def test_the_table_of_implementations_counts_the_shipped_vectors():
    counts = Counter(vector.profile for vector in api.load_vectors())
    assert [name for name, count in counts.items() if f"| `{name}` | {count} |" not in PAGES["conformance"]] == []
    assert f"has {counts.total():,} vectors, and catches all of {len(seeded_faults())} seeded" in PAGES["README"]


def test_the_api_example(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    ((_, example),) = fenced("api")
    exec(example)
    assert capsys.readouterr().out.splitlines()[-1] == "33 17:0"


@pytest.mark.parametrize(
    ("page", "ends_with"),
    [("tutorial", "no mismatch"), ("adapters", "cases failed"), ("debugging", "expected outcome")],
)
def test_a_page_runs_as_written(tmp_path, page, ends_with):
    printed = ""
    for language, body in fenced(page):
        if language == "sh":
            run = subprocess.run(
                ["sh", "-ec", body], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True
            )
            assert run.returncode == ("# exits with 1" in body), run.stderr
            printed = run.stdout
        elif language == "python":
            (tmp_path / "adapter.py").write_text(body)
        elif language == "diff":
            name, old, new = body.splitlines()
            file = tmp_path / name.removeprefix("--- ")
            file.write_text(file.read_text().replace(old[1:], new[1:]))
        else:
            assert [line for line in body.splitlines() if line not in printed] == []
    assert ends_with in printed


def test_the_pytest_example_passes_the_documented_adapter(tmp_path):
    for name, page in (("adapter.py", "adapters"), ("test_mine.py", "conformance")):
        (tmp_path / name).write_text(dict(fenced(page))["python"])
    command = [sys.executable, "-m", "pytest", "-q"]
    run = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert f"{len(api.load_vectors(profiles=['mvcc', 'ranges'])) + 1} passed" in run.stdout
