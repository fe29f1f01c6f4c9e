"""A real CouchDB for the tests. `.ci/couchdb PREFIX` installs one, and EOVKIT_TEST_COUCHDB=PREFIX names it."""

import os
import secrets
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
import urllib3

STARTUP_SECONDS = 180

SETTINGS = """
[couchdb]
database_dir = {folder}/data
view_index_dir = {folder}/data
uri_file = {folder}/uri
single_node = true
[cluster]
q = 2
n = 1
[chttpd]
bind_address = 127.0.0.1
port = 0
[smoosh]
state_dir = {folder}/data
[log]
level = warning
[admins]
{user} = {password}
"""

# With no node name Erlang starts neither distribution nor epmd. Its schedulers would spin while idle.
ERLANG_FLAGS = "+Bd -noinput +S 2 +sbwt none +sbwtdcpu none +sbwtdio none\n"


class Server(NamedTuple):
    url: str
    user: str
    password: str


@pytest.fixture(scope="session")
def couchdb(tmp_path_factory):
    if not (prefix := os.environ.get("EOVKIT_TEST_COUCHDB")):
        pytest.skip("EOVKIT_TEST_COUCHDB names no CouchDB installation (.ci/couchdb makes one)")
    with running_couchdb(Path(prefix).resolve(), tmp_path_factory.mktemp("couchdb")) as server:
        yield server


@contextmanager
def running_couchdb(prefix, folder):
    home, user, password = prefix / "lib/couchdb", "tester", secrets.token_hex(16)
    (folder / "local.ini").write_text(SETTINGS.format(folder=folder, user=user, password=password))
    (folder / "vm.args").write_text(ERLANG_FLAGS)
    environment = os.environ | {
        "COUCHDB_ARGS_FILE": str(folder / "vm.args"),
        "COUCHDB_INI_FILES": f"{home / 'etc/default.ini'} {folder / 'local.ini'}",
        "ERL_CRASH_DUMP": str(folder / "crash.dump"),
    }
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen([home / "bin/couchdb"], env=environment, stdout=log, stderr=log)
    try:
        yield Server(url_once_up(process, folder), user, password)
    finally:
        process.kill()
        process.wait()


def url_once_up(process, folder):
    """The server picks its own port, and writes its address to a file."""
    deadline = time.monotonic() + STARTUP_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            url = (folder / "uri").read_text().strip().rstrip("/")
            if url and urllib3.request("GET", f"{url}/_up", retries=False, timeout=5).status == 200:
                return url
        except (FileNotFoundError, urllib3.exceptions.HTTPError):
            pass
        time.sleep(0.1)
    pytest.fail(f"CouchDB did not start:\n{(folder / 'log').read_text()[-3000:]}")
