"""Event logs as files: how they are written and resumed, and which are refused before TLC starts."""

import gzip
import json
import re
from pathlib import Path
from typing import get_args

import pytest

from eovkit.ledger.errors import InputError
from eovkit.logs.check import check_logs
from eovkit.logs.reading import MOST_BYTES, MOST_OPEN_TRANSACTIONS, log_files, read_streams
from eovkit.node.events import EventLog, ordering_events, peer_events
from eovkit.node.events.peer_events import Extract, PipelineStart

HEADER = b'{"format":1,"node":"peer"}\n'
START = b'{"event":"pipeline.start","channel":"ch","height":0,"blocks":0}\n'
EXTRACT = b'{"event":"pipeline.extract","channel":"ch","at":[0,0]}\n'
PAGE = (Path(__file__).parents[2] / "docs" / "reference" / "event-logs.md").read_text()


def events_of(path, notes=None):
    return [line.event for stream in read_streams([path], [] if notes is None else notes) for line in stream.lines]


@pytest.mark.parametrize("size", range(len(HEADER + START) + 1))
def test_a_log_cut_off_anywhere_is_resumed_at_its_last_whole_line(size, tmp_path):
    (path := tmp_path / "peer.jsonl").write_bytes((HEADER + START)[:size])
    start = PipelineStart(0, 0, channel="ch")
    with EventLog(path, "peer") as log:
        log.writer("pipeline", "ch")(start)
    assert events_of(path) == [start] * (1 + (size == len(HEADER + START)))


@pytest.mark.parametrize("content", [HEADER.replace(b"peer", b"other"), b"my notes"])
def test_a_node_leaves_another_file_alone(content, tmp_path):
    (path := tmp_path / "peer.jsonl").write_bytes(content)
    with pytest.raises(InputError, match="is not an event log of format 1 for the node peer"):
        EventLog(path, "peer")
    assert path.read_bytes() == content


def test_a_new_instance_silences_the_old_one_of_its_channel_only(tmp_path):
    with EventLog(tmp_path / "peer.jsonl", "peer") as log:
        old, other, new = (log.writer("pipeline", channel) for channel in ("a", "b", "a"))
        new(PipelineStart(0, 0, channel="a"))
        old(Extract((0, 0), channel="a"))
        other(PipelineStart(0, 0, channel="b"))
    assert events_of(log.path) == [PipelineStart(0, 0, channel=channel) for channel in "ab"]


def test_a_log_reads_the_same_as_editors_save_it(tmp_path):
    (plain := tmp_path / "plain.jsonl").write_bytes(HEADER + START + EXTRACT)
    (saved := tmp_path / "saved.jsonl").write_bytes(
        b"\xef\xbb\xbf" + (HEADER + START + EXTRACT).replace(b"\n", b" \r\n\r\n").rstrip()
    )
    assert events_of(saved) == events_of(plain)


def test_a_torn_last_line_is_left_out_and_noted(tmp_path):
    (path := tmp_path / "peer.jsonl").write_bytes(HEADER + START + EXTRACT[:-9])
    assert len(events_of(path, notes := [])) == 1
    assert notes == [f"{path}:3: the last line is cut off, as by a kill, and was left out"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", ": the log is empty"),
        (b"\r\n\n", ": the log is empty"),
        (HEADER, ": the log has no events"),
        (HEADER + START + START, ": the logs have no events but starts"),
        (START, ":1: an event log begins with"),
        (b"\x00\xff\x01", ":1: an event log begins with"),
        ((HEADER + START).decode().encode("utf-16"), ":1: the log is in UTF-16"),
        (HEADER.replace(b"1", b"2") + START, ":1: the log has format 2, and this eovkit reads 1"),
        (HEADER + EXTRACT, ":2: a channel's events must begin with pipeline.start"),
        (HEADER + START[:-9] + b"\n" + EXTRACT, ":2: .*truncated"),
        (HEADER + START.replace(b'"ch"', b'"\xff"'), ":2: not UTF-8"),
        (HEADER + START.replace(b"start", b"begin"), ":2: .*pipeline.begin"),
        (HEADER + START.replace(b"height", b"hight"), ":2: .*unknown field `hight`"),
        (HEADER + START + b"\n" + EXTRACT.replace(b"[0,", b"[-1,"), r":4: .*>= 0.*\$.at\[0\]"),
        (HEADER + START + EXTRACT.replace(b"[0,", b"[4294967296,"), ":3: .*<= 1073741823"),
        (HEADER + START.replace(b":0", b":5") + EXTRACT, ":2: the log must begin when the peer's store is empty"),
        (HEADER + START[:-2] + b',"note":' + b"[" * 100_000 + b"\n", ":2: .*nested more than 200 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_input_is_refused_with_its_place_and_cause(content, complaint, tmp_path, eovkit):
    (path := tmp_path / "peer.jsonl").write_bytes(content)
    run = eovkit("check-log", path, "--json")
    assert run.status == 2
    assert re.match(re.escape(str(path)) + complaint, run.json["error"])


def test_missing_logs_and_two_logs_of_one_node_are_refused(tmp_path, eovkit):
    assert "there is no such file" in eovkit("check-log", tmp_path / "none.jsonl").err
    assert "holds no *.jsonl log" in eovkit("check-log", tmp_path).err
    for name in "ab":
        (tmp_path / f"{name}.jsonl").write_bytes(HEADER + START + EXTRACT)
    assert "the node peer has a log in" in eovkit("check-log", tmp_path).err


@pytest.mark.parametrize("name", ["peer.log", "peer.jsonl.1", "deep/down/peer"])
def test_a_log_in_a_folder_is_known_by_its_content(name, tmp_path):
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(HEADER + START + EXTRACT)
    (tmp_path / "notes.txt").write_text("not a log")
    assert log_files([tmp_path]) == [path]


def test_a_packed_log_is_not_passed_over(tmp_path, eovkit):
    (tmp_path / "peer.jsonl").write_bytes(HEADER + START + EXTRACT)
    (tmp_path / "older.gz").write_bytes(gzip.compress(HEADER.replace(b"peer", b"other") + START + EXTRACT))
    run = eovkit("check-log", tmp_path)
    assert run.status == 2
    assert "older.gz: is packed" in run.err


def test_a_log_past_a_limit_is_refused(tmp_path):
    block = {"event": "pipeline.deliver", "channel": "ch", "block": 0, "definitions": {}}
    block["transactions"] = [{"id": str(n), "contract": "_lifecycle"} for n in range(MOST_OPEN_TRANSACTIONS + 1)]
    (path := tmp_path / "peer.jsonl").write_bytes(HEADER + START + json.dumps(block).encode())
    with pytest.raises(InputError, match=r":3: there are 5,001 uncommitted transactions.* at most 5,000"):
        check_logs([path])
    with path.open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    with pytest.raises(InputError, match="bytes in the logs"):
        check_logs([path])


def test_a_missing_tool_is_not_a_verdict(tmp_path, eovkit, monkeypatch):
    (tmp_path / "peer.jsonl").write_bytes(HEADER + START + EXTRACT)
    monkeypatch.setenv("EOVKIT_TLA2TOOLS", str(tmp_path / "none.jar"))
    assert eovkit("check-log", tmp_path).status == 3


def test_the_docs_list_every_event_and_field():
    unions = ordering_events.OrderingEvent, peer_events.PipelineEvent, peer_events.SparseEvent
    assert all(f"`{kind.__struct_config__.tag}`" in PAGE for union in unions for kind in get_args(union))
    for kind in (*vars(ordering_events).values(), *vars(peer_events).values()):
        if isinstance(kind, type) and kind.__module__.startswith("eovkit.node.events"):
            assert [name for name in getattr(kind, "__struct_fields__", ()) if f"`{name}`" not in PAGE] == []


def test_the_example_log_in_the_docs_is_accepted(tmp_path, eovkit):
    (example,) = re.findall(r"^```json\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    (tmp_path / "peer.jsonl").write_text(example)
    run = eovkit("check-log", tmp_path)
    assert (run.status, run.out.splitlines()[-1]) == (0, "The specs allow all 10 events.")
