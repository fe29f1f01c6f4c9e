"""A peer's state, compared with its blocks and with another state. Fabric wrote all of them but our own peers'."""

import json
import lzma
import shutil
import tarfile
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path

import pytest
from msgspec import msgpack

from eovkit.api import InputError, audit_ledger
from eovkit.checking.files import LEDGER
from eovkit.forensics.state.snapshots import ADDITIONAL, SIGNABLE, DamagedSnapshot, Snapshot
from eovkit.forensics.state.values import is_same_document
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.tables import LevelDbTable, open_leveldb
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.protobuf import bytes_field, fields_in
from ledger_files import save, unpacked_operation, zip_of

TAMPERED = LEDGER.parents[1] / "tampered"
BLOCKS, SOUND, EDITED = (TAMPERED / name for name in ("org2-blocks.xz", "org1-snapshot", "org2-snapshot"))
ONLY_BLOCKS = "Only the blocks were checked"


@pytest.fixture
def peers(tmp_path):
    return unpacked_operation("peer-folders", tmp_path)


@pytest.fixture
def data(peers):
    return peers / "p1o1/ledgersData"


@pytest.fixture
def base(tmp_path):
    return unpacked_operation("joined", tmp_path) / "p1o1/snapshots/77"


@pytest.fixture
def snapshot(tmp_path):
    return Path(shutil.copytree(SOUND, tmp_path / "snapshot"))


@contextmanager
def opened(store):
    with closing(open_leveldb(store)) as database:
        yield database


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def first_row(database, prefix, wanted=lambda fields: True):
    rows = ((row, {n: bytes(v) for n, v in fields_in(value)}) for row, value in database.iterator(prefix=prefix))
    return next((row, fields) for row, fields in rows if wanted(fields))


def put(database, row, fields):
    database.put(row, b"".join(bytes_field(number, value) for number, value in fields.items()))


def rehash(snapshot, **changes):
    signable = json.loads((snapshot / SIGNABLE).read_text()) | changes
    for name in signable["snapshot_files_raw_hashes"]:
        signable["snapshot_files_raw_hashes"][name] = sha256((snapshot / name).read_bytes()).hexdigest()
    (snapshot / SIGNABLE).write_text(text := json.dumps(signable))
    additional = json.loads((snapshot / ADDITIONAL).read_text())
    (snapshot / ADDITIONAL).write_text(
        json.dumps(additional | {"snapshot_hash": sha256(text.encode()).hexdigest()})
    )


def rewrite(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new, 1))


# Snapshots


def test_all_four_edits_are_found_from_the_one_peer(eovkit):
    run = eovkit("audit", BLOCKS, "--state", EDITED, "--json")
    state = run.json["state"]
    assert (run.status, state["height"], state["keys"]) == (1, 15, 67)
    found = [(one["contract"], one["key"][:5], one["kind"]) for one in state["differences"]]
    assert found == [
        *(("basic", "car17", "missing"), ("basic", "car4", "value"), ("basic", "ghost", "extra")),
        ("erc20", "eDUwO", "value"),
    ]
    balance = state["differences"][3]
    assert (balance["found"]["value"], balance["expected"]["value"]) == ("70000", "50")
    assert balance["last_writer"]["tx_id"] == run.json["blocks"][10]["txs"][0]["tx_id"]
    assert [(one["position"], one["code"]) for one in balance["readers"]] == [("17:0", "VALID")]


def test_the_edits_are_a_finding_before_any_code_differs(eovkit, tmp_path):
    blocks = save(tmp_path / "blocks", list(read_blocks(BLOCKS))[:15])
    edited, sound, none = (
        eovkit("audit", blocks, *flags) for flags in (["--state", EDITED], ["--state", SOUND], [])
    )
    assert (edited.status, sound.status, none.status) == (1, 0, 0)
    assert "Has          70000 at version 10:0\n    Should be    50 at version 10:0" in edited.out
    assert [ONLY_BLOCKS in run.out.splitlines()[-1] for run in (edited, sound, none)] == [False, False, True]
    assert eovkit("audit", blocks, "--json").json["state"] is None


def test_an_index_changes_no_difference(tmp_path):
    plain = audit_ledger(BLOCKS, state=EDITED).state
    assert [audit_ledger(BLOCKS, state=EDITED, index=tmp_path / "index").state for _ in range(2)] == [plain] * 2


def test_a_state_beyond_the_ledger_is_compared_in_part_and_never_passes(eovkit, tmp_path):
    blocks = save(tmp_path / "blocks", list(read_blocks(BLOCKS))[:12])
    assert eovkit("audit", blocks, "--state", SOUND).status == 2
    assert [one.contract for one in audit_ledger(blocks, state=EDITED).state.differences] == ["erc20"]


def test_a_snapshot_with_expiry_and_purges_passes_and_one_before_the_ledger_does_not(data, peers, base):
    assert audit_ledger(data / "chains", channel="prod", state=base).agrees
    later = save(peers / "later", list(read_blocks(data / "chains/chains/prod/blockfile_000000"))[90:])
    assert "before the first block" in audit_ledger(later, state=base).state.unchecked[0]


def test_the_snapshot_that_an_audit_starts_from_is_held_to_the_blocks_before_it():
    assert audit_ledger(TAMPERED / "org1-blocks.xz", snapshot=EDITED).state.difference_count == 4


def test_a_snapshots_commit_hash_is_checked_though_no_hash_covers_it(snapshot):
    rewrite(snapshot / ADDITIONAL, Snapshot(snapshot).commit_hash.hex().encode(), b"ab" * 32)
    assert "the commit hash abab" in audit_ledger(TAMPERED / "org1-blocks.xz", state=snapshot).findings[0].message


def test_an_edited_snapshot_is_found_by_its_hash_and_by_its_key(snapshot):
    rewrite(snapshot / "public_state.data", b'"Size":17', b'"Size":18')
    with pytest.raises(DamagedSnapshot, match=r"public_state\.data: it hashes to"):
        Snapshot(snapshot)
    report = audit_ledger(TAMPERED / "org1-blocks.xz", state=snapshot)
    assert (report.finding_counts, report.state.differences[0].key) == ({"store": 1, "state": 1}, "car17")


@pytest.mark.parametrize("field", ["last_block_hash", "previous_block_hash"])
def test_a_snapshot_of_another_chain_is_a_finding(snapshot, field):
    rehash(snapshot, **{field: "ab" * 32})
    assert "gives block 14 the" in audit_ledger(TAMPERED / "org1-blocks.xz", state=snapshot).findings[0].message


def test_a_snapshot_that_has_lost_a_used_id_is_a_finding(eovkit, snapshot):
    lost = next(Snapshot(snapshot).ids())
    rewrite(snapshot / "txids.data", lost.encode(), b"z" * len(lost))
    rehash(snapshot)
    lacks, has = audit_ledger(TAMPERED / "org1-blocks.xz", state=snapshot).findings
    assert (lost in lacks.message, "zzz" in has.message) == (True, True)
    assert eovkit("diff", SOUND, snapshot).status == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:-3], "cut off"),
        (lambda data: data + b"\0", "goes on"),
        (lambda data: b"\2", "format 1"),
    ],
)
def test_a_snapshots_file_is_read_whole_or_refused(snapshot, change, cause):
    (path := snapshot / "public_state.data").write_bytes(change(path.read_bytes()))
    rehash(snapshot)
    with pytest.raises(DamagedSnapshot, match=cause):
        list(Snapshot(snapshot).entries())


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (b'{"a":1,"b":[2.0]}', b'{ "b": [2], "a": 1e0 }', True),
        (b'{"a":9007199254740993}', b'{"a":9007199254740992}', True),
        (b'{"a":9007199254740995}', b'{"a":9007199254740997}', False),
        (b'{"a":1}', b'{"a":true}', False),
        (b'{"a":1}', b'{"a":"1"}', False),
        (b'{"a":null}', b"{}", False),
        (b'{"a":[1,2]}', b'{"a":[2,1]}', False),
        (b'{"a":{}}', b'{"a":[]}', False),
        (b"[1, 2]", b"[1,2]", False),
        (b"50", b"50.0", False),
        (b'{"a": 1e999}', b'{"a":1e999}', False),
    ],
)
def test_only_what_couchdb_respells_compares_as_json(one, other, same):
    assert is_same_document(one, other) == is_same_document(other, one) == same


# Data directories


@pytest.mark.parametrize(("channel", "height", "packed"), [("prod", 108, False), ("mixed", 13, True)])
def test_a_data_directory_is_checked_unasked_and_left_as_it_is(data, tmp_path, channel, height, packed):
    before = files_in(data)
    (archive := tmp_path / "peer.zip").write_bytes(zip_of(before))
    report = audit_ledger(archive if packed else data, channel=channel)
    assert (report.agrees, report.state.height, files_in(data)) == (True, height, before)
    assert [(store.height, store.blocks) for store in report.stores] == [(height, height)] * 4


def test_each_kind_of_edit_in_leveldb_is_named(data):
    with opened(data / "stateLeveldb") as database:
        row, fields = first_row(database, b"prod\0d", lambda fields: 3 in fields)
        put(database, row, fields | {3: b""})
        row, fields = first_row(database, b"prod\0d_lifecycle\0")
        put(database, row, fields | {1: b"\1\1\1\x09"})
        row, fields = first_row(database, b"prod\0d_lifecycle$$h")
        put(database, row, fields | {2: bytes(32)})
        put(database, row[:-1], fields)
        database.delete(first_row(database, b"prod\0d_lifecycle\0namespaces/metadata")[0])
        row, fields = first_row(database, b"prod\0d_lifecycle$$p_implicit_org_Org1MSP\0namespaces/metadata")
        put(database, row, fields | {2: b"secret"})
        database.put(b"prod\0d\xff\0\xff", b"\xff")
    differences = audit_ledger(data, channel="prod").state.differences
    kinds = sorted((one.kind, one.collection is not None) for one in differences)
    assert kinds == [
        *(("extra", False), ("extra", True), ("missing", False), ("policy", True), ("private-value", True)),
        *(("value", True), ("version", False)),
    ]
    assert "secret" not in str(differences)


def test_a_key_that_should_have_expired_is_extra(data, base):
    key, entry = next(pair for pair in Snapshot(base).entries() if 0 < (pair[1].last_block or 0) < 90)
    with opened(data / "stateLeveldb") as database:
        row = f"prod\0d{key.namespace}$$h{key.collection}\0".encode() + key.name
        put(database, row, {1: bytes([1, entry.version.block, 1, entry.version.slot]), 2: entry.value})
    [difference] = audit_ledger(data, channel="prod").state.differences
    assert (difference.kind, difference.expired, difference.last_writer.position) == (
        "extra",
        True,
        str(entry.version),
    )


def test_stores_that_a_crash_left_behind_are_no_finding(data):
    for store in ("stateLeveldb", "historyLeveldb", "chains/index"):
        (log := data / store / "000001.log").write_bytes(log.read_bytes()[: log.stat().st_size * 3 // 5])
    report = audit_ledger(data, channel="prod")
    assert report.agrees
    assert 1 < report.state.height < 108


@pytest.mark.parametrize("wiped", [False, True])
def test_a_peer_with_no_state_is_named_beside_one_that_has_it(eovkit, data, tmp_path, wiped):
    for name in "ab":
        shutil.copytree(data, tmp_path / "two" / name)
    shutil.rmtree(store := tmp_path / "two/b/stateLeveldb")
    if wiped:
        with closing(open_leveldb(store)):
            pass
        alone = eovkit("audit", store.parent, "--channel", "mixed").out
        assert ("3 of 4 at the height" in alone, "database is empty or damaged" in alone) == (True, True)
    last = eovkit("audit", tmp_path / "two", "--channel", "mixed").out.splitlines()[-1]
    assert f"{ONLY_BLOCKS} in {tmp_path}/two/b/chains/chains/mixed," in last


def test_stores_ahead_of_their_blocks_are_a_finding(data):
    save(file := data / "chains/chains/mixed/blockfile_000000", list(read_blocks(file))[:-2])
    messages = [finding.message for finding in audit_ledger(data, channel="mixed").findings]
    assert [message.split(":")[0].rpartition("/")[2] for message in messages] == [
        "index",
        "historyLeveldb",
        "stateLeveldb",
    ]


@pytest.mark.parametrize("file", ["000001.log", "MANIFEST-000000", "CURRENT", "table"])
def test_a_damaged_store_is_a_finding(eovkit, data, file):
    if file == "table":
        with opened(data / "stateLeveldb") as database:
            database.compact_range()
    path = next((data / "stateLeveldb").glob("*.ldb" if file == "table" else file))
    path.write_bytes((content := path.read_bytes())[:12] + b"damage" + content[18:])
    run = eovkit("audit", data, "--channel", "mixed")
    assert (run.status, f"Unsound: {data}/stateLeveldb: " in run.out, "eovkit-" in run.out) == (1, True, False)


def test_a_peer_that_joined_is_checked_from_its_snapshot_and_in_part_without(peers, base):
    assert audit_ledger(peers / "p1o2", snapshot=base).agrees
    alone = audit_ledger(peers / "p1o2")
    assert (alone.findings, len(alone.state.unchecked)) == ([], 1)
    with opened(peers / "p1o2/ledgersData/stateLeveldb") as database:
        for is_new in (False, True):
            row, fields = first_row(database, b"prod\0dbasic\0", lambda one, new=is_new: (one[1][1] > 77) == new)
            put(database, row, fields | {2: b"forged"})
    assert [audit_ledger(peers / "p1o2", snapshot=one).state.difference_count for one in (base, None)] == [2, 1]


def test_our_own_full_and_sparse_peers_are_checked(tmp_path):
    with tarfile.open(Path(__file__).with_name("network-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    report = audit_ledger(tmp_path)
    assert (report.agrees, len(report.state.sources)) == (True, 3)
    for store in (stores := sorted(tmp_path.glob("*/*/data/*/state"))):
        with opened(store) as database:
            row, value = next(database.iterator(prefix=b"s", reverse=True))
            entry = msgpack.decode(value)
            entry["value" if isinstance(entry, dict) else 1] = b"forged"
            database.put(row, msgpack.encode(entry))
    found = audit_ledger(tmp_path).state.differences
    assert [(one.source, one.kind) for one in found] == [(str(store), "value") for store in stores]


@pytest.mark.live
def test_a_sparse_peer_with_deferred_transactions_is_compared_at_its_last_decided_block(tmp_path):
    disks, lags = msgpack.decode(lzma.decompress(Path(__file__).with_name("sparse-disks-1.xz").read_bytes())), []
    for name, rows in disks.items():
        with closing(LevelDbTable(tmp_path / name)) as table:
            table.write(rows)
            standing = SparseStore(table).standing
        report = audit_ledger(LEDGER, state=tmp_path / name)
        assert (report.agrees, report.state.height) == (True, standing.decided)
        lags.append(standing.height - standing.decided)
    assert any(lags)


def test_what_is_no_state_of_the_channel_is_refused(data, base, tmp_path):
    causes = {
        base: "a snapshot of the channel prod, not tamper",
        base.parent: "holds snapshots",
        data: "holds no state of the channel tamper",
        tmp_path / "nowhere": "there is no such folder",
        BLOCKS: "is no state",
    }
    for state, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            audit_ledger(BLOCKS, state=state)


@pytest.mark.parametrize(
    "url", ["admin:hunter2@127.0.0.1:1", "htp://a:hunter2@h", "http://a:hunter2/#@127.0.0.1:x"]
)
def test_a_mistyped_url_does_not_show_its_password(eovkit, url):
    for run in (eovkit("audit", BLOCKS, "--state", url, "--json"), eovkit("diff", url, SOUND)):
        assert (run.status, "hunter2" in run.out + run.err) == (2, False)


# Two states


def test_diff_lists_where_two_snapshots_differ(eovkit):
    run = eovkit("diff", SOUND, EDITED, "--json")
    assert (run.status, run.json["result"]) == (1, "forked")
    assert [one["kind"] for one in run.json["differences"]] == ["missing", "value", "extra", "value"]
    assert "A has        50 at version 10:0\n    B has        70000" in eovkit("diff", SOUND, EDITED).out


def test_diff_passes_equal_states_and_no_others(eovkit, peers, base):
    one, other = (peers / name / "ledgersData/stateLeveldb" for name in ("p1o1", "p1o2"))
    assert eovkit("diff", one, other, "--channel", "prod").status == 0
    assert "holds the channels mixed, prod" in eovkit("diff", one, other).err
    assert "not prod" in eovkit("diff", base, SOUND).err
    behind = eovkit("diff", one, base, "--json")
    assert (behind.status, behind.json["behind"], behind.json["differences"]) == (2, "B", [])


# Further recordings


@pytest.mark.live
@pytest.mark.parametrize("network", ["snapshot-1", "tamper-1", "bad-endorser-1"])
def test_every_snapshot_differs_just_where_ledgerutil_says(more_ledgers, tmp_path, network):
    with tarfile.open(more_ledgers / f"operations/{network}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder, edited = tmp_path / network, {}
    for path in folder.glob("ledgerutil-compare/*/all_pub_diffs_by_key.json"):
        records = json.loads(path.read_text())["diffRecords"]
        edited[path.parent.name.split("_")[1]] = {(one["namespace"], one["key"]) for one in records}
    snapshots = sorted(folder.glob("*/snapshots/*"))
    assert snapshots
    for snapshot in snapshots:
        report = audit_ledger(folder / "p0o2/blocks", state=snapshot)
        found = {(one.contract, one.key) for one in report.state.differences}
        if network == "snapshot-1" or "p0o1" in snapshot.parts:
            assert (found, report.state.unchecked, report.finding_counts["store"]) == (set(), [], 0)
        elif snapshot.name in edited:
            assert found == edited[snapshot.name]
