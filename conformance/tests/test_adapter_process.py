"""Whatever an adapter does, the report is clear and comes in bounded time."""

import os
import shlex
import signal
import subprocess
import sys
from textwrap import dedent

import pytest

from eovkit.api import Adapter, InputError, Nonconforming, ToolError, conform, load_vectors
from eovkit.areas.ordering.profile_cutting import Batches, Cut, Event
from eovkit.suite.cases import edge_numbers

GREETS = """
import json, os, subprocess, sys, time
sys.stdin.readline()
print(json.dumps({"protocol": 1, "name": "odd", "profiles": ["cutting"]}), flush=True)
"""
ONE_ENVELOPE = Cut(1, 1, (Event("envelope", 1),))
REPLY = '{"batches": [{"after": 0, "envelopes": [0]}]}'


def after_greeting(body):
    return [sys.executable, "-c", GREETS + dedent(body)]


def replying(data):
    return after_greeting(f"for _ in sys.stdin: sys.stdout.buffer.write({data!r}); sys.stdout.flush()")


@pytest.mark.parametrize(
    ("command", "kind", "says"),
    [
        (
            after_greeting("sys.stdin.readline(); raise KeyError('my own bug')"),
            "crash",
            "status 1.*KeyError: 'my own bug'",
        ),
        (after_greeting("sys.stdin.readline(); os.kill(os.getpid(), 9)"), "crash", "signal 9"),
        (after_greeting("os.close(1); time.sleep(60)"), "crash", "closed its standard output"),
        (after_greeting("time.sleep(60)"), "hang", "flush"),
        (after_greeting("input(); print('{}', end='', flush=True); time.sleep(60)"), "hang", "newline"),
        (after_greeting("while True: sys.stderr.write('log ' * 1000)"), "hang", "standard error ends"),
        (replying(b"debug: hello\n"), "rubbish", "'debug: hello'.*Logs go to standard error"),
        (replying(b"\xff\xfe\x1b[2J\n"), "rubbish", "no JSON object"),
        (replying(b"[1]\n"), "rubbish", "no JSON object"),
        (replying(b'{"batches":' + b"[" * 9000 + b"\n"), "rubbish", "no JSON object"),
        (replying(b"{}\n{}\n"), "rubbish", "after its reply"),
        (replying(b'{"batches": [{"after": "0"}]}\n'), "shape", r"batches\[0\].after"),
        (replying(b'{"error": "disk full"}\n'), "error", "disk full"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_reply_is_named(command, kind, says):
    with Adapter(command, timeout=20) as adapter, pytest.raises(Nonconforming, match=f"(?s){says}") as caught:
        adapter.start()
        adapter.timeout = 0.3 if kind == "hang" else 20
        adapter.ask(ONE_ENVELOPE, Batches)
    assert caught.value.kind == kind
    assert len(caught.value.message) < 2000


@pytest.mark.parametrize("byte", ["x", "\\n"])
def test_a_flood_is_cut_off(byte):
    flooding = after_greeting(f"input()\nwhile True: sys.stdout.write('{byte}' * 65536)")
    with Adapter(flooding, 60) as adapter, pytest.raises(Nonconforming, match="more than 16 MiB"):
        adapter.ask(ONE_ENVELOPE, Batches)


def test_an_adapter_that_does_not_read_cannot_block_the_suite():
    with (
        Adapter(after_greeting("time.sleep(60)"), 20) as adapter,
        pytest.raises(Nonconforming, match="no whole line"),
    ):
        adapter.start()
        adapter.timeout = 0.3
        adapter.ask(Cut(1, 1, ONE_ENVELOPE.events * 50_000), Batches)


@pytest.mark.parametrize("form", ["\ufeff{}\n", "{}\r\n", "\n\r\n{}\n\n"])
def test_a_reply_may_be_written_as_other_platforms_do(form):
    with Adapter(replying(form.replace("{}", REPLY).encode())) as adapter:
        assert [adapter.ask(ONE_ENVELOPE, Batches).batches[0].envelopes for _ in range(3)] == [(0,)] * 3


def test_an_empty_list_may_be_null_at_any_depth():
    with Adapter(
        replying(b'{"batches": [{"after": 0, "envelopes": null}], "error": null, "mine": 1}\n')
    ) as adapter:
        assert adapter.ask(ONE_ENVELOPE, Batches).batches[0].envelopes == ()


def test_what_the_adapter_started_ends_with_it(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    child = f"subprocess.Popen(['sleep', '600'], stdout=open({str(pipe)!r}, 'w')); print({REPLY!r}, flush=True)"
    reading = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with Adapter(after_greeting(f"sys.stdin.readline(); {child}")) as adapter:
        adapter.ask(ONE_ENVELOPE, Batches)
    os.set_blocking(reading, True)
    assert os.read(reading, 1) == b"", "the last writer is gone"
    os.close(reading)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_and_its_hanging_adapters(tmp_path, number):
    os.mkfifo(pipe := tmp_path / "pipe")
    hangs = after_greeting(
        f"input(); held = open({str(pipe)!r}, 'w'); print('hanging', file=held, flush=True); time.sleep(600)"
    )
    options = ["--adapter", shlex.join(hangs), "--timeout", "600", "--jobs", "2", "--profile", "cutting"]
    command = [sys.executable, "-m", "eovkit.cli", "conform", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as run, pipe.open() as held:
        assert held.readline() == "hanging\n"
        run.send_signal(number)
        assert b"Traceback" not in run.communicate(timeout=120)[1]
        assert set(held.read().split()) <= {"hanging"}, "it returns once the last adapter is gone"


def test_a_breakdown_is_never_a_known_difference(tmp_path):
    (known := tmp_path / "known.toml").write_text('[differences.x]\nwhy = ""\nvectors = ["cutting/rules/count"]')
    assert (
        conform(replying(b"rubbish\n"), profiles=["cutting"], known=known).failed[0].name == "cutting/rules/count"
    )


def test_a_huge_wrong_reply_gives_a_short_message():
    huge = after_greeting(
        "input(); print(json.dumps({'batches': [{'after': 0, 'envelopes': [7] * 99999}]}), flush=True)"
    )
    with Adapter(huge) as adapter, pytest.raises(Nonconforming, match=r"should cut nothing$") as caught:
        load_vectors(profiles=["cutting"])[0].check(adapter)
    assert len(str(caught.value)) <= 2000


def test_a_run_stops_after_three_breakdowns():
    report = conform(after_greeting("sys.stdin.readline(); sys.exit(7)"), cases=50)
    assert [failure.kind for failure in report.failed] == ["crash"] * 3
    assert "broke down 3 times" in report.stopped
    assert report.skipped == len(load_vectors()) + 50 + len(edge_numbers("cutting", 50, 0)) - 3
    assert report.failed[0].smallest.size == 0


@pytest.mark.parametrize(
    ("command", "error", "says"),
    [
        ("no-such-program --flag", ToolError, "cannot start the adapter no-such-program"),
        ("python 'unclosed", InputError, "cannot be split"),
        ("  ", InputError, "empty"),
        ("true", ToolError, "does not answer hello: it exited with status 0"),
        ("""echo '{"protocol": 2, "name": "x", "profiles": []}'""", ToolError, "speaks protocol 2"),
        ("""echo '{"protocol": 1, "name": "x", "profiles": ["mvc"]}'""", InputError, "no profile 'mvc'"),
        ("""echo '{"protocol": 1, "name": "x", "profiles": []}'""", InputError, "claims no profile"),
    ],
)
def test_an_adapter_that_cannot_begin_is_an_error_and_no_pass(command, error, says):
    with pytest.raises(error, match=says):
        conform(command, profiles=["cutting"])
