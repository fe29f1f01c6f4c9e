"""A real CouchDB, filled again with the documents that a Fabric peer left in one."""

import json
from urllib.parse import quote

import pytest
import urllib3

from couch import couchdb  # noqa: F401
from eovkit.api import audit_ledger
from eovkit.forensics.state import couchdb as reading
from eovkit.node.settings import PASSWORD_VARIABLE
from eovkit.wire.blocks.files import read_blocks
from ledger_files import save, unpacked_operation

pytestmark = pytest.mark.live

OWN, STORE = "odd$values_", "odd$values_$kv-$store"


class Filled:
    def __init__(self, server, folder):
        self.server, self.folder, self.blocks = server, folder, folder / "values/blockfile_000000"
        self.url = server.url.replace("//", f"//{server.user}@")
        for chain in ("values", "traffic"):
            for database, answer in json.loads((folder / chain / "databases.json").read_text()).items():
                documents = [row["doc"] for row in json.loads(answer)["rows"]]
                self.ask("PUT", database)
                self.ask("POST", database, "_bulk_docs", body={"docs": documents, "new_edits": False})

    def ask(self, method, *path, body=None, query=""):
        headers = urllib3.make_headers(basic_auth=f"{self.server.user}:{self.server.password}")
        url = "/".join([self.server.url, *(quote(part, safe="") for part in path)]) + query
        answer = urllib3.request(method, url, json=body, headers=headers)
        assert answer.status < 300, answer.data
        return answer.json()

    def edit(self, database, name, /, **fields):
        """Until the test ends."""
        [row] = self.ask(
            "POST", database, "_all_docs", body={"keys": [name]}, query="?include_docs=true&attachments=true"
        )["rows"]
        before = row.get("doc") or {"_id": name, "_deleted": True}
        self.edited.append((database, before))
        self.write(database, (row.get("doc") or {"_id": name}) | fields)

    def write(self, database, document):
        [row] = self.ask("POST", database, "_all_docs", body={"keys": [document["_id"]]})["rows"]
        document = {name: value for name, value in document.items() if name != "_rev"}
        revision = {"_rev": row["value"]["rev"]} if "value" in row and not row["value"].get("deleted") else {}
        self.ask("POST", database, body=document | revision)

    def differences(self, blocks=None):
        state = audit_ledger(blocks or self.blocks, state=self.url).state
        return {one.key: one.kind for one in state.differences}, bool(state.unchecked)


@pytest.fixture(scope="module")
def filled(couchdb, tmp_path_factory):  # noqa: F811
    return Filled(couchdb, unpacked_operation("couchdb", tmp_path_factory.mktemp("recorded")))


@pytest.fixture
def peer(filled, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, filled.server.password)
    filled.edited = []
    yield filled
    for database, document in reversed(filled.edited):
        filled.write(database, document)


@pytest.mark.parametrize(("chain", "height", "keys"), [("values", 5, 76), ("traffic", 24, 104)])
def test_what_fabric_wrote_passes(peer, chain, height, keys):
    report = audit_ledger(peer.folder / chain / "blockfile_000000", state=peer.url)
    assert (report.agrees, report.state.height, report.state.keys) == (True, height, keys)


def test_each_kind_of_edit_is_named(peer):
    peer.edit(STORE, "v0", b=2)
    peer.edit(STORE, "v1", big=9007199254740994)
    peer.edit(STORE, "k10", _deleted=True)
    peer.edit(STORE, "k11", _attachments={"valueBytes": {"data": "MTI=", "content_type": "text/plain"}})
    peer.edit(STORE, "k12", **{"~version": peer.ask("GET", STORE, "new")["~version"]})
    peer.edit(STORE, "typed by hand", owner="me")
    peer.edit(STORE, "_design/index", language="query")
    peer.ask("PUT", "odd$values_$unlisted")
    peer.edit("odd$values_$unlisted", "hidden", a=1)
    assert peer.differences()[0] == {
        "v0": "value",
        "v1": "value",
        "k10": "missing",
        "k11": "value",
        "k12": "version",
        "typed by hand": "extra",
        "hidden": "extra",
    }


def test_a_block_that_is_applied_without_its_savepoint_is_no_finding_but_two_are(peer):
    peer.edit(OWN, "statedb_savepoint", BlockNum=3)
    assert peer.differences() == ({}, False)
    peer.edit(OWN, "statedb_savepoint", BlockNum=2)
    assert peer.differences() == ({"k02": "value", "k03": "missing", "new": "extra"}, False)


def test_blocks_that_commit_during_the_read_hide_no_edit(peer, monkeypatch, tmp_path):
    heights = iter([3, 5] * 2)
    monkeypatch.setattr(reading.Server, "_height", lambda self, channel: next(heights))
    peer.edit(STORE, "v0", b=2)
    assert peer.differences() == ({"v0": "value"}, False)
    assert peer.differences(save(tmp_path / "blocks", list(read_blocks(peer.blocks))[:4])) == (
        {"v0": "value"},
        True,
    )


def test_the_password_may_be_in_a_file_and_a_wrong_one_is_not_shown(eovkit, peer, monkeypatch, tmp_path):
    monkeypatch.setenv(PASSWORD_VARIABLE, "hunter2")
    refused = eovkit("audit", peer.blocks, "--state", peer.url, "--json")
    assert (refused.status, "refuses this user" in refused.err, "hunter2" in refused.out) == (2, True, False)
    (file := tmp_path / "password").write_text(f"{peer.server.password}\n")
    assert eovkit("audit", peer.blocks, "--state", peer.url, "--couchdb-password-file", file).status == 0
    whole = peer.url.replace("@", f":{peer.server.password}@")
    run = eovkit("diff", whole, whole, "--channel", "odd.values", "--json")
    assert (run.status, peer.server.password in run.out) == (0, False)
