"""What the hybrids share: calls, child processes, and the reading of a history."""

import json
import socket
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from eovkit.hybrids.cluster import listens, start_services
from eovkit.hybrids.isolation import isolation_of
from eovkit.hybrids.layout import Design, Layout, Service
from eovkit.hybrids.rpc import Refused, Remote, server_of
from eovkit.hybrids.values import Row
from eovkit.ledger.errors import ToolError
from eovkit.network.layout import free_addresses
from eovkit.network.supervisor import Supervisor


@pytest.fixture
def supervisor():
    with closing(Supervisor()) as supervisor:
        yield supervisor


@pytest.fixture
def layout(tmp_path):
    port = int(next(free_addresses("127.0.0.1", 1)).rpartition(":")[2])
    return Layout(Design("veritas-kafka"), str(tmp_path), {"oracle": port})


def oracle(layout):
    port = layout.ports["oracle"]
    return Service("oracle", [sys.executable, "-m", "eovkit.hybrids.veritas.oracle", str(port), "bounds"]), port


def test_a_client_carries_on_after_a_restart(supervisor, layout):
    service, port = oracle(layout)
    remote, stamps = Remote(port), []
    for _ in range(2):
        start_services(supervisor, layout, [service])
        stamps.append(remote.call(int, "timestamp"))
        supervisor.kill("oracle")
    assert stamps[0] < stamps[1]
    with pytest.raises(Refused, match="UNAVAILABLE"):
        remote.call(int, "timestamp")


def test_a_call_whose_answer_is_lost_on_a_pooled_connection_is_not_sent_again():
    applied = []

    def add(amount: int) -> int:
        applied.append(amount)
        if amount == 2:
            raise ConnectionError  # the server hangs up, with the call carried out
        return sum(applied)

    with server_of(0, add) as server:
        server.start()
        remote = Remote(server.server_address[1])
        assert remote.call(int, "add", 1) == 1
        with pytest.raises(Refused, match="may have taken effect"):
            remote.call(int, "add", 2)
        assert remote.call(int, "add", 4) == 7
        server.shutdown()


def test_a_bad_call_is_answered_and_the_next_is_served(supervisor, layout):
    service, port = oracle(layout)
    start_services(supervisor, layout, [service])
    with socket.create_connection(("127.0.0.1", port), 60) as connection, connection.makefile("rwb", 0) as stream:
        for line in (b"\xff", b"", b'["__init__", []]', b'["timestamp", [1]]', b'["x", ' + b"[" * 10**5):
            connection.sendall(line + b"\n")
            assert json.loads(stream.readline())[1][0] == "BAD_CALL"
        connection.sendall(b'["timestamp", []]\r\n')
        assert json.loads(stream.readline()) == [1, None]


def test_a_service_that_stops_is_named_with_its_last_words(supervisor, layout):
    with pytest.raises(ToolError, match=r"(?s)oracle has stopped.*no room"):
        start_services(supervisor, layout, [Service("oracle", ["sh", "-c", "echo no room"])])


def test_a_service_ends_with_a_parent_that_is_killed(supervisor, layout):
    service, port = oracle(layout)
    script = f"""
import os
from eovkit.hybrids.layout import *
from eovkit.hybrids.cluster import start_services
from eovkit.network.supervisor import Supervisor
start_services(supervisor := Supervisor(), {layout!r}, [{service!r}])
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    supervisor.wait_until("the oracle is gone", lambda: not listens(port))


@pytest.mark.parametrize(
    ("reads", "written", "level"),
    [
        ({"x": "first", "y": None}, "y", "serializable"),
        ({"x": None, "y": None}, "y", "no lost updates"),
        ({"x": None}, "x", "read committed"),
        ({"x": "aborted"}, "y", "none"),
    ],
)
def test_the_isolation_level_follows_from_what_a_second_transaction_read(reads, written, level):
    first = SimpleNamespace(reads={"x": Row(), "y": Row()}, writes={"x": "first"})
    second = SimpleNamespace(reads={key: Row(value) for key, value in reads.items()}, writes={written: "second"})
    assert isolation_of([((1, 0), first), ((1, 1), second)]).level == level
