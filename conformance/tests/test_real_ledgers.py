"""Each engine against ledgers that Fabric wrote, and against the state read from its peer's database."""

import json
import lzma
from base64 import b64decode
from pathlib import Path

import pytest

from eovkit.api import Entry, Key, LevelDbStore, MemoryStore, Position, audit_ledger
from eovkit.checking.files import LEDGER
from eovkit.ledger.state import CONFIG_KEY

ENGINES = [
    pytest.param({}, id="serial"),
    pytest.param({"engine": "pipelined"}, id="threads"),
    *(
        pytest.param(
            {"engine": "pipelined", "seed": seed}, id=f"seed {seed}", marks=[pytest.mark.long] * (seed >= 3)
        )
        for seed in range(20)
    ),
]

SPARSE = [
    pytest.param(
        {"engine": "sparse", "peers": peers, "seed": seed},
        id=f"{peers} peers, seed {seed}",
        marks=[pytest.mark.long] * (seed >= 3),
    )
    for peers in (2, 3, 4)
    for seed in range(20)
]


def state_in(expected):
    tables = {(contract, ""): keys for contract, keys in expected["state"].items()}
    tables |= {tuple(name.split("/")): keys for name, keys in expected["hashed_state"].items()}
    tables["_lifecycle", ""] = expected["lifecycle_state"]
    return {
        Key(namespace, collection, bytes.fromhex(name) if collection else name.encode()): Entry(
            Position(*row["version"]), b64decode(row["value"]), b64decode(row["validation_parameter"] or "")
        )
        for (namespace, collection), keys in tables.items()
        for name, row in keys.items()
    }


@pytest.mark.parametrize("options", ENGINES)
@pytest.mark.parametrize("kind", ["memory", "leveldb"])
@pytest.mark.parametrize("name", ["scripted", "scripted, from the orderer", "random"])
def test_every_code_commit_hash_and_key(name, kind, options, request, tmp_path):
    check_against_the_peer(name, MemoryStore() if kind == "memory" else LevelDbStore(tmp_path), options, request)


@pytest.mark.parametrize("options", SPARSE)
@pytest.mark.parametrize("name", ["scripted", "random"])
def test_sparse_peers_together_give_the_same_and_each_holds_its_own(name, options, request):
    report, expected = check_against_the_peer(name, MemoryStore(), options, request)
    held = [contract for peer in report.peers for contract in peer.contracts]
    assert len(report.peers) == options["peers"]
    assert len(held) == len(set(held))
    assert {contract for contract, keys in expected["state"].items() if keys} <= set(held)
    assert all(peer.work_share < 1 for peer in report.peers)
    assert 0 < report.deferred_share < 1


def check_against_the_peer(name, store, options, request):
    folder = request.getfixturevalue("more_ledgers") / name if name == "random" else LEDGER.parent
    from_orderer = name.endswith("orderer")
    expected = json.loads(lzma.decompress((folder / "expected.json.xz").read_bytes()))
    blocks = []

    file = folder / f"{'orderer-' if from_orderer else ''}blockfile_000000.xz"
    report = audit_ledger(file, store=store, on_block=blocks.append, **options)

    assert report.agrees
    assert report.signed_blocks == expected["height"] - 1
    assert report.counts == expected["counts"]
    assert [(b.number, b.commit_hash, [(tx.tx_id, tx.code, tx.recorded) for tx in b.txs]) for b in blocks] == [
        (
            b["number"],
            b["commit_hash"],
            [(t["tx_id"], t["code"], None if from_orderer else t["code"]) for t in b["txs"]],
        )
        for b in expected["blocks"]
    ]
    assert {key: entry for key, entry in store.entries() if key != CONFIG_KEY} == state_in(expected)
    return report, expected


@pytest.mark.parametrize("options", [*ENGINES, *SPARSE[20:40]])
@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("ledgers").glob("*.xz")), ids=lambda path: path.stem
)
def test_small_ledgers_of_rarer_features(path, options):
    report = audit_ledger(path, **options)
    assert (report.findings, report.signed_blocks) == ([], report.block_count - 1)
    if path.stem == "v142":
        assert ["Fabric 1.x's rules" in reason for reason in report.taken_as_recorded] == [True]
        assert (report.judged_blocks, report.compared_hashes) == (report.block_count, report.block_count - 1)
    else:
        assert (report.compared_codes, report.compared_hashes) == (
            report.transaction_count,
            report.block_count - 1,
        )


def test_expired_private_data_is_gone_from_both_stores(tmp_path):
    ledger, memory = Path(__file__).with_name("ledgers") / "block-to-live.xz", MemoryStore()
    with LevelDbStore(tmp_path) as on_disk:
        assert audit_ledger(ledger, store=memory).agrees
        assert audit_ledger(ledger, store=on_disk).agrees
        assert dict(on_disk.entries()) == dict(memory.entries())
    assert all(entry.last_block is None or entry.last_block >= memory.height for _, entry in memory.entries())


@pytest.mark.parametrize("engine", ["serial", "pipelined"])
@pytest.mark.parametrize(("name", "transactions"), [("backlog", 6005), ("public/sample_prod", 8)])
def test_other_sound_ledgers(more_ledgers, name, transactions, engine):
    report = audit_ledger(more_ledgers / name, engine=engine)
    assert report.agrees
    assert (report.compared_codes, report.compared_hashes) == (transactions, report.block_count - 1)


def test_fabrics_own_bad_ledger(more_ledgers):
    first, second = audit_ledger(more_ledgers / "public/sample_bad_ledger").findings[:2]
    assert (first.block, second.block) == (0, 1)
    assert first.message.startswith("its data hash is")
    assert second.message.startswith("its previous hash is")


def test_fabrics_own_ledger_from_a_snapshot(more_ledgers):
    report = audit_ledger(more_ledgers / "public/sample_ledger_from_snapshot")
    assert "starts at block 3" in report.unjudged
    assert (report.block_count, report.judged_blocks, report.findings) == (4, 0, [])
