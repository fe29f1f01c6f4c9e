"""`view` marks the event that the specs reject, and draws the events that led to it."""

import json
import re
from random import Random

import pytest

from eovkit.ledger.errors import InputError
from eovkit.logs.check import Check, LogReport
from eovkit.logs.reading import log_files, read_streams
from eovkit.logs.script import Rejection
from eovkit.viewer.event_logs import EVENTS_DRAWN, report_walkthrough
from eovkit.viewer.inputs import view
from eovkit.viewer.walkthrough import view_of
from eovkit.wire.codec import FabricCodec
from logged_runs import Logs, logged_cluster, replay_logged, run_organisation, run_pipeline, shake, transfers
from viewed import HOSTILE


def as_if_checked(folder, area, node=None, rejected_line=None):
    """Draws without TLC, on a verdict that the test makes up."""
    streams = read_streams(log_files([folder]), [])
    own = [stream for stream in streams if node in (None, stream.node)]
    rejection = rejected_line and Rejection(str(own[0].lines[0].path), rejected_line, "event", "Action", "it may")
    nodes, events = tuple(stream.node for stream in own), sum(len(stream.lines) for stream in own)
    report = LogReport([Check(area, own[0].channel, nodes, events, rejection)], [])
    return view_of(report_walkthrough(streams, report, None), None)


def test_a_claim_that_passes_an_edge_is_drawn_as_rejected(tmp_path):
    log = replay_logged("h3b-insert-overtakes-range", tmp_path) / "peer.jsonl"
    log.write_text(log.read_text().replace('"","a"]', f'"",{json.dumps("a" + HOSTILE)}]'))
    page = view(tmp_path)
    assert (page.kind, page.step) == ("rejected-log", page.steps)
    text = page.text()
    assert "pipeline.claim is no step of Claim" in text
    assert f"{log}:17" in text
    assert re.search(r"peer:17 claim 1:1 +<- rejected", text)
    assert "1:1 waits for 1:0: pw" in text
    assert "put a</script><img src=x onerror=alert(1)>\\x1b[2J\\n" in text
    assert "<img" not in page.html()


def test_orderers_are_drawn_with_their_messages(tmp_path):
    text = as_if_checked(replay_logged("commit-by-counting", tmp_path), "ordering", rejected_line=25).text()
    assert re.search(r"n1:25 advance_commit +<- rejected", text)
    assert "n1: receive Accepted from n2" in text
    assert re.search(r"~ n1 +leader +3 +n1 +0 +2 t3 +1", text)


def test_a_vote_is_drawn_from_the_peer_whose_log_has_it(tmp_path):
    replay_logged("h8d-votes-without-places", tmp_path)
    assert "p2: hear 1:1 from p1: cc: read 1 fails" in as_if_checked(tmp_path, "commit", "p2", 14).text()
    assert "hear 1:1 from another peer" in as_if_checked(tmp_path / "p2.jsonl", "commit", "p2", 14).text()


@pytest.mark.parametrize("area", ["ordering", "pipeline", "commit"])
def test_of_a_long_log_with_kills_only_the_end_is_drawn(area, tmp_path):
    with Logs(tmp_path / "logs", 1, kills=0.01) as logs:
        if area == "ordering":
            shake(logged_cluster(logs, tmp_path / "disks"), Random(1), rounds=100)
        elif area == "pipeline":
            run_pipeline(logs, transfers(blocks=4, size=20, accounts=6), FabricCodec(), 0)
        else:
            run_organisation(logs, transfers(6, 10, 6), FabricCodec(), {"p1": ["cc"], "p2": ["dd"]}, 1)
    page = as_if_checked(logs.folder, area, "p1" if area == "commit" else None)
    assert (page.kind, page.steps + 1) == ("log", EVENTS_DRAWN)
    assert f"the last {EVENTS_DRAWN} of" in page.text()
    assert len(page.html()) < 1_000_000


def test_view_refuses_an_unknown_channel_or_event(tmp_path):
    replay_logged("h3b-insert-overtakes-range", tmp_path)
    with pytest.raises(InputError, match="no channel other, only h3b"):
        view(tmp_path, channel="other")
    with (tmp_path / "peer.jsonl").open("a") as log:
        log.write('{"event": "pipeline.dance"}\n')
    with pytest.raises(InputError, match=r"peer.jsonl:\d+: not an event"):
        view(tmp_path)
