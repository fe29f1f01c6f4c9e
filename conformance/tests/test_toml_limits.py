"""Every command that reads TOML refuses a file past the stated limits, in little memory and time."""

import os
import resource
import subprocess
import sys

import pytest

from eovkit.ledger.errors import InputError
from eovkit.storage.text import read_toml

MEMORY_BYTES = 2**30
# The imports come first, and the cap gives the reader one to two seconds of CPU time after them.
CAPPED = """
import math, resource, sys, time
from pathlib import Path
from eovkit.ledger.errors import InputError
from eovkit.storage.text import read_toml
for name in sys.argv[1:]:
    resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(time.process_time()) + 1, resource.RLIM_INFINITY))
    try:
        read_toml(Path(name))
    except InputError as error:
        print(error)
"""
DOTTED = "a" + ".a" * 20_000 + " = 1"
PAST_A_LIMIT = {
    DOTTED: "a key has more than 32 parts (at line 1)",
    "\n[" + "'a' . " * 20_000 + "a]": "a key has more than 32 parts (at line 2)",
    "x = {" + '"#".' * 20_000 + "a = 1}": "a key has more than 32 parts",
    'x = """a""""\ny = \'\\\'\n' + DOTTED: "a key has more than 32 parts (at line 3)",
    "#\n" * 400_000 + DOTTED: "a key has more than 32 parts (at line 400001)",
    "x = " + "[" * 100_000: "nested more than 32 deep",
    "x = " + "{a = " * 100_000: "nested more than 32 deep",
    "".join(f"k{n}{'.a' * 30} = 1\n" for n in range(14_000)): "more than 100,000 keys and values",
    "x = [" + "1," * 400_000 + "]": "more than 100,000 keys and values",
    "#" * (2**20 + 1): "larger than the 1 MiB",
}


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (5, resource.RLIM_INFINITY))

    return subprocess.run([sys.executable, *arguments], preexec_fn=cap, capture_output=True, text=True, timeout=60)


def test_toml_past_each_limit_is_refused_under_caps_on_memory_and_cpu_time(tmp_path):
    paths = [tmp_path / f"{number}.toml" for number in range(len(PAST_A_LIMIT))]
    for path, text in zip(paths, PAST_A_LIMIT, strict=True):
        path.write_text(text)
    run = capped("-c", CAPPED, *paths)
    assert run.returncode == 0, run.stderr
    for path, cause, line in zip(paths, PAST_A_LIMIT.values(), run.stdout.splitlines(), strict=True):
        assert line.startswith(f"{path}: ") and cause in line


@pytest.mark.parametrize(
    "command", ["peer {}/models.toml", "models --spec {}", "conform --known {}/models.toml --adapter true"]
)
def test_each_command_refuses_a_key_with_many_dots(tmp_path, command):
    (tmp_path / "models.toml").write_text(DOTTED)
    run = capped("-m", "eovkit.cli", *command.format(tmp_path).split())
    assert run.returncode == 2 and "more than 32 parts" in run.stderr


def test_a_peer_refuses_settings_that_never_end():
    run = capped("-m", "eovkit.cli", "peer", "/dev/zero")
    assert run.returncode == 2 and "/dev/zero: larger than the 1 MiB" in run.stderr


def test_a_pipe_without_a_writer_is_read_as_empty(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert capped("-m", "eovkit.cli", "orderer", tmp_path / "pipe").returncode == 2


def test_marks_in_strings_and_comments_count_against_no_limit(tmp_path):
    marks = "a.[{" * 100
    lines = [f'a = "\\"{marks}"', f"b = '{marks}' # {marks}", f'c = """\n""{marks}"""', f"d = '''\n'{marks}'''"]
    (path := tmp_path / "x.toml").write_text("\r\n".join([*lines, f"e = {[0.5] * 100}"]), encoding="utf-8-sig")
    assert read_toml(path) == {"a": f'"{marks}', "b": marks, "c": f'""{marks}', "d": f"'{marks}", "e": [0.5] * 100}


def test_a_key_may_have_32_parts_and_not_33(tmp_path):
    (path := tmp_path / "x.toml").write_text("x = 0.5\n" + ".".join("a" * 32) + " = 0.5")
    assert set(read_toml(path)) == {"x", "a"}
    path.write_text(".".join("a" * 33) + " = 1")
    with pytest.raises(InputError, match="more than 32 parts"):
        read_toml(path)
