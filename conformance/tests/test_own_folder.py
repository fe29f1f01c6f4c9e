"""A folder with only a user's files, and the files that plain TLC runs."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from eovkit.api import InputError, load_models
from eovkit.checking.files import SPEC
from eovkit.checking.tlc import java, tlc_jar

REORDERING = SPEC.parent / "experiments" / "examples" / "reordering"


@pytest.fixture
def mine(tmp_path):
    return shutil.copytree(REORDERING, tmp_path / "mine", ignore=shutil.ignore_patterns("__pycache__"))


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def tlc(folder, *arguments, options=()):
    command = [java(), "-XX:+UseSerialGC", *options, "-cp", tlc_jar(), "tlc2.TLC", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def verify(folder, *arguments):
    """In a process of its own, which imports the folder's modules afresh."""
    command = [sys.executable, "-m", "eovkit.cli", "verify", "--spec", folder, "--json", *arguments]
    run = subprocess.run(command, capture_output=True, text=True)
    return run.returncode, " ".join(json.loads(run.stdout)["problems"])


def test_a_folder_lists_its_own_models_which_are_like_shipped_ones(models):
    own = {model.name: model for model in load_models(REORDERING)}
    assert own.keys() == {"reordering", "reordering-key-policies", "somebody-gains", "first-attempt"}
    assert own["reordering"].constants == models["validation"].constants | {"MaxBlocks": 2}
    assert own["reordering"].states is None


def test_a_slip_in_models_toml_is_placed(mine):
    edit(mine / "models.toml", 'like = "validation"', 'like = "validaton"')
    with pytest.raises(InputError, match=r"models\.toml:3: model reordering: .*validaton"):
        load_models(mine)


def test_a_slip_in_a_module_is_placed_in_the_users_file(mine, eovkit):
    edit(mine / "Reordering.tla", "one.id = other.id", "one.id = another.id")
    run = eovkit("check", "reordering", "--spec", mine)
    assert (run.status, f"See {mine / 'Reordering.tla'}:15" in run.err) == (2, True), run.err


def test_plain_tlc_runs_a_written_model_as_it_is(mine, eovkit):
    flat = mine / "flat"
    written = eovkit("specs", flat, "--model", "first-attempt", "--spec", mine, "--json").json
    assert Path(written["tlc"]) == tlc_jar()
    assert re.search(r"property \w+ is violated", tlc(flat, "-config", written["config"], written["module"]))
    assert len(load_models(mine)[0].modules()) == len(load_models(REORDERING)[0].modules())


@pytest.mark.long
@pytest.mark.parametrize("config", sorted(SPEC.glob("*/*.cfg")), ids=lambda path: path.parent.name)
def test_each_areas_main_model_runs_as_the_editor_would_run_it(config, models, tmp_path):
    settings = json.loads((SPEC.parent / ".vscode" / "settings.json").read_text())
    options = [
        settings["tlaplus.java.options"],
        f"-DTLA-Library={':'.join(settings['tlaplus.moduleSearchPaths'])}",
    ]
    arguments = [config.stem, "-metadir", tmp_path, *settings["tlaplus.tlc.modelChecker.options"].split()]
    output = tlc(config.parent, *arguments, options=options)
    assert "No error has been found" in output
    assert f" {models[config.parent.name].states} distinct states found" in output


@pytest.mark.parametrize(
    ("old", "new", "model", "status", "says"),
    [
        pytest.param(
            "waiting.pop()", "waiting.pop(0)", "first-attempt", 1, "(Cut): chain", marks=pytest.mark.live
        ),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [
                ("or scans_writes_of(other, one)", "", "reordering", 1, "(Cut): chain"),
                ("or scans_writes_of(one, other)", "", "reordering", 1, "(Cut): chain"),
                ("or one.tx_id == other.tx_id", "", "reordering-key-policies", 1, "(Cut): chain"),
                (
                    "or any(key in other.written for key in one.policies)",
                    "",
                    "reordering-key-policies",
                    1,
                    "(Cut): chain",
                ),
                ("self.moved +=", "self.moved -=", "somebody-gains", 1, "(Cut): moved"),
                (
                    ', variables={"moved": lambda run: run.cutter.moved}',
                    "",
                    "somebody-gains",
                    2,
                    "moved is not compared",
                ),
                (
                    "moved = 0",
                    "def cut(self): return super().cut()\n    moved = 0",
                    "somebody-gains",
                    2,
                    "cutter.cut",
                ),
            ]
        ),
    ],
)
def test_python_that_is_not_the_specs_twin_is_not_verified(mine, old, new, model, status, says):
    edit(mine / "reordering.py", old, new)
    found, problems = verify(mine, model, "--pages", mine / "pages")
    assert (found, says in problems) == (status, True), problems
    assert (mine / "pages" / f"{model}.html").exists()


@pytest.mark.long
def test_traces_that_the_reference_matches_too_verify_no_variant(tmp_path):
    shutil.copy(Path(__file__).with_name("own_variants.py"), tmp_path)
    model = (
        'like = "validation"\nabout = ""\nconstants = { MaxTransactions = 1 }\nvariant = "own_variants:unchanged"'
    )
    (tmp_path / "models.toml").write_text(f"version = 1\n[models.mine]\n{model}")
    assert verify(tmp_path) == (
        2,
        "model mine: the reference matches every trace too, so none tests what own_variants:unchanged changes",
    )
