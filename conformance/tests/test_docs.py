"""The docs name things that exist, and their examples run as written."""

import os
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from msgspec import structs
from typer.main import get_command

from eovkit import api
from eovkit.areas.table import SEEDED_FAULTS
from eovkit.campaign.traffic import TRAITS
from eovkit.cli.main import app
from eovkit.contracts.stub import Stub
from eovkit.network.supervisor import Network
from eovkit.node.settings import NodeSettings, Section
from eovkit.studies.catalog import STUDIES

ROOT = Path(__file__).parents[2]
FILES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES = {path.stem: path.read_text() for path in FILES}
NOTEBOOKS = sorted((ROOT / "experiments" / "notebooks").glob("*.ipynb"))
EXAMPLES = ROOT / "experiments" / "examples"
SOURCE_SUFFIXES = (".py", ".tla", ".toml", ".go")
GENERATOR = runpy.run_path(ROOT / "docs" / "generate.py")
MODULES = {path.stem: path.read_text() for path in (ROOT / "spec").rglob("*.tla")}
MAP = re.findall(r"\| `(\w+)!(\w+)` \| `([\w.]+)` \|", PAGES["map"])
ENVIRONMENT = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}


def fenced(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(path):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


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
    assert recorded - {definition for _, definition, _ in MAP} == {"Init"}
    assert len(MAP) == len(re.findall(r"^\|.*`", PAGES["map"], re.MULTILINE))


def test_the_findings_name_real_models_and_leave_out_no_published_rule(models):
    named = set(re.findall(r"`([a-z][a-z0-9]*(?:-[a-z0-9]+)+)`", PAGES["findings"]))
    edges = {"ep-rw", "ep-ww"}
    assert named - edges <= models.keys()
    assert {name for name in models if re.match(r"[hx]\d|without-|published-", name)} <= named


def test_the_generated_files_are_current():
    pages = GENERATOR["pages"]() | GENERATOR["editor_files"]()
    generated = ("docs/generated/*.md", "spec/*/*.cfg", ".vscode/settings.json")
    assert set(pages) == {path for pattern in generated for path in ROOT.glob(pattern)}
    assert {path: path.read_text() for path in pages} == pages, "run `make docs`"


def test_recording_a_run_replaces_its_studies_and_keeps_the_rest(tmp_path, monkeypatch):
    record, before = GENERATOR["record"], GENERATOR["recorded"]()
    monkeypatch.setitem(record.__globals__, "RECORD", shutil.copytree(GENERATOR["RECORD"], tmp_path / "record"))
    (leader,) = (structs.replace(one, commit="another") for one in before if one.study == "leader")

    for wrong in ({"size": "tiny"}, {"parameters": {"clients": 1}}, {"seeds": [7]}):
        structs.replace(leader, **wrong).save(tmp_path)
        with pytest.raises(SystemExit, match="default size"):
            record(tmp_path)
    leader.save(tmp_path)
    record(tmp_path)
    assert GENERATOR["recorded"]() == [leader if one.study == "leader" else one for one in before]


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


@pytest.mark.parametrize("path", FILES + NOTEBOOKS, ids=lambda path: path.stem)
def test_every_relative_link_and_anchor_resolves(path):
    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(path))
    for target, anchor in links:
        file = path.parent / target if target else path
        assert file.exists(), target
        assert not anchor or anchor in anchors(file), f"{target}#{anchor}"


def test_every_page_is_linked_from_the_readme():
    assert [path.name for path in FILES[1:] if f"]({path.relative_to(ROOT)}" not in PAGES["README"]] == []


def test_every_page_that_the_source_names_exists():
    folders = ("refimpl", "conformance", "experiments", "spec")
    sources = [path for name in folders for path in (ROOT / name).rglob("*") if path.suffix in SOURCE_SUFFIXES]
    named = {page for path in sources for page in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_the_readme_shows_a_real_explanation(eovkit):
    assert dict(fenced("README"))["text"] == eovkit("explain", ROOT / "traces" / "ledger", "273:1").out


def test_the_readme_counts_the_recorded_claims():
    results = [result for result in GENERATOR["recorded"]() if STUDIES[result.study].paper != "eovkit"]
    counts = Counter(row.outcome for result in results for row in result.claims if row.paper is not None)
    readme = " ".join(PAGES["README"].split())
    assert f"Of [{counts.total()} claims" in readme
    assert [outcome for outcome, count in counts.items() if f"{count} {outcome}" not in readme] == []


def test_the_table_of_implementations_counts_the_shipped_vectors():
    counts = Counter(vector.profile for vector in api.load_vectors())
    assert [name for name, count in counts.items() if f"| `{name}` | {count} |" not in PAGES["conformance"]] == []
    readme = " ".join(PAGES["README"].split())
    assert f"has {counts.total():,} vectors, and catches all of {len(SEEDED_FAULTS)} seeded" in readme


def test_the_sparse_block_example_prints_what_it_says(capsys):
    ((_, example),) = fenced("sparse-blocks")
    exec(example)
    assert example.endswith(f"# {capsys.readouterr().out}")


def test_the_guides_and_examples_name_only_the_public_api():
    guides = "".join(path.read_text() for path in (ROOT / "docs" / "guides").glob("*.md"))
    assert set(re.findall(r"^(?:from|import) (eovkit\S*)", guides, re.MULTILINE)) == {"eovkit.api"}
    examples = "".join(path.read_text() for path in EXAMPLES.rglob("*.py"))
    assert set(re.findall(r"eovkit[.\w]*|\._\w+", examples)) == {"eovkit.api"}


@pytest.mark.parametrize("page", ["library", "variants", "studies"])
def test_a_pages_python_runs_and_prints_what_it_says(page, capsys):
    names = {}
    for language, body in fenced(page):
        if language == "python":
            exec(body, names)
        elif language == "text":
            assert capsys.readouterr().out == body


def test_the_api_example_runs_as_written(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    ((_, example),) = fenced("api")
    exec(example)
    assert capsys.readouterr().out.splitlines()[-1] == "33 17:0"


@pytest.mark.parametrize(
    ("page", "ends_with"),
    [
        pytest.param("designers", "lacks pw", marks=pytest.mark.live),
        ("implementers", "cases failed"),
        ("operators", "Hottest keys"),
        ("researchers", "as it should"),
    ],
)
def test_a_guide_runs_as_written(tmp_path, page, ends_with):
    (tmp_path / "traces").symlink_to(ROOT / "traces")
    (tmp_path / "examples").symlink_to(EXAMPLES)
    printed = ""
    for language, body in fenced(page):
        if language == "sh":
            run = subprocess.run(
                ["sh", "-ec", body], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True
            )
            assert run.returncode == ("# exits with 1" in body), run.stderr
            printed = run.stdout
        elif page == "designers" and language in ("tla", "toml", "python"):
            assert any(body in path.read_text() for path in (EXAMPLES / "increments").glob("*.[tp][loy]*"))
        elif language == "python":
            (tmp_path / "adapter.py").write_text(body)
        elif language == "diff":
            name, old, new = body.splitlines()
            file = tmp_path / name.removeprefix("--- ")
            file.write_text(file.read_text().replace(old[1:], new[1:]))
        elif language not in ("yaml", "console"):
            assert [line for line in body.splitlines() if line not in printed] == []
    assert ends_with in printed


def test_the_guide_for_applications_uses_real_options_and_variables(tmp_path):
    """Its commands need Fabric's samples and fixed ports, so they are not run here."""
    lines = "".join(body for _, body in fenced("applications")).replace("\\\n", "").splitlines()
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("eovkit ")]
    assert len(commands) == 5
    for words in commands:
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("eovkit", words)
    with closing(Network(tmp_path)) as network:
        network.write_fabric_files()
    exported = re.findall(r"^export (\w+)", (tmp_path / "env.sh").read_text(), re.MULTILINE)
    assert set(re.findall(r"\$(\w+)", PAGES["applications"])) <= {"PWD", *exported}


def test_the_pytest_example_passes_the_documented_adapter(tmp_path):
    programs = [body for language, body in fenced("implementers") if language == "python"]
    for name, program in zip(("adapter.py", "test_mine.py"), programs, strict=True):
        (tmp_path / name).write_text(program)
    command = [sys.executable, "-m", "pytest", "-q"]
    run = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert f"{len(api.load_vectors(profiles=['mvcc', 'ranges'])) + 1} passed" in run.stdout


def test_the_traits_of_a_campaign_are_those_that_its_page_lists():
    table = PAGES["campaigns"].partition("| Group | Traits |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`([\w-]+)`", table)) == TRAITS
