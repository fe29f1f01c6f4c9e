"""Orderers on a channel with sparse blocks, their files, and audits of them."""

from hashlib import sha256

import pytest
from msgspec.structs import replace

from cluster import Cluster, CrashingFiles
from eovkit.forensics.audit import audit_ledger
from eovkit.ledger.errors import InputError, StepError
from eovkit.ordering.blocks import Message, Snapshot
from eovkit.ordering.orderer import Orderer
from eovkit.sparse.filters import Filter
from eovkit.storage.block_store import BlockStore
from eovkit.storage.orderer_disk import FolderDisk
from eovkit.storage.state import MemoryStore
from eovkit.suite import configs
from eovkit.suite.forge import Forge, seal
from eovkit.suite.pki import Org
from eovkit.wire.blocks import record_of
from eovkit.wire.envelopes import open_envelope
from eovkit.wire.ordering import block_hash, stored_block, submitted_envelope, tree_root
from eovkit.wire.sparse_blocks import filter_block
from eovkit.wire.verifier import BlockVerifier

A = Filter.of("a")


def is_flat(raw):
    return raw.data_hash == sha256(b"".join(raw.envelopes)).digest()


def led(cluster):
    cluster.step("n0:7050", "timeout")
    cluster.run(6)
    return cluster


def order(cluster, *envelopes):
    for envelope in envelopes:
        cluster.submit(cluster.leader().name, envelope)
    cluster.run(5)


def test_the_leader_builds_the_trees_a_follower_filters_and_a_peer_verifies(tmp_path):
    builders = []

    class Watched(Orderer):
        def __init__(self, name, *arguments, tree_root, **options):
            def watched(batch):
                builders.append(name)
                return tree_root(batch)

            super().__init__(name, *arguments, tree_root=watched, **options)

    cluster = led(Cluster(tmp_path, 3, Watched, sparse_blocks=True))
    envelopes = [cluster.forge.invoke(contract) for contract in "abbbba"]
    order(cluster, *envelopes)
    assert builders == ["n0:7050"] * 3

    cluster.start("n2:7050")
    peer = BlockVerifier.from_genesis(cluster.genesis, A)
    excerpts = [
        peer.accept_sparse(filter_block(cluster.nodes[name].disk.signed_block(number), A))
        for number, name in enumerate(["n1:7050", "n2:7050", "n1:7050"], start=1)
    ]
    assert [list(excerpt.transactions) for excerpt in excerpts] == [[0], [], [1]]
    ids = [label.tx_id for excerpt in excerpts for label in excerpt.labels]
    assert ids == [open_envelope(envelope)[2].tx_id for envelope in envelopes]
    cluster.heal_and_commit()


def test_the_option_goes_on_and_off_and_a_node_catches_up_across_both(tmp_path):
    cluster = led(Cluster(tmp_path, 3))
    forge, cluster.cut_off = cluster.forge, {"n2:7050"}
    for sequence, forge.sparse_blocks in enumerate([True, False], start=1):
        forge.settings = replace(forge.settings, sequence=sequence)
        order(cluster, forge.invoke("a"), forge.config())
    order(cluster, forge.invoke("a"), forge.invoke("b"))
    assert cluster.step("n0:7050", "compact")
    cluster.heal_and_commit()

    cluster.start("n2:7050")
    blocks = [cluster.nodes["n2:7050"].disk.signed_block(number) for number in range(6)]
    assert list(map(is_flat, blocks)) == [True, True, True, False, False, True]
    peer = BlockVerifier.from_genesis(cluster.genesis, A)
    for raw in blocks[1:]:
        excerpt = peer.accept_full(raw) if is_flat(raw) else peer.accept_sparse(filter_block(raw, A))
        assert list(excerpt.transactions) == [0]


def test_a_root_in_flight_survives_a_restart(tmp_path):
    cluster = led(Cluster(tmp_path, 3, sparse_blocks=True))
    for contract in "ab":
        cluster.submit("n0:7050", cluster.forge.invoke(contract))
    (entry,) = cluster.nodes["n0:7050"].log.entries[-1:]
    cluster.start("n0:7050")
    assert len(entry.block.root) == 32
    assert cluster.nodes["n0:7050"].log.entries[-1] == entry


@pytest.mark.parametrize("at_genesis", [False, True])
def test_an_orderer_that_cannot_build_trees_says_so(tmp_path, at_genesis):
    def without_trees(name, disk, block_hash, **options):
        return Orderer(name, disk, block_hash)

    cluster = led(Cluster(tmp_path, 1, without_trees, sparse_blocks=at_genesis))
    forge = cluster.forge
    forge.sparse_blocks, forge.settings = True, replace(forge.settings, sequence=1)
    with pytest.raises(StepError, match="given a tree_root"):
        cluster.leader().submit(submitted_envelope(forge.invoke("a") if at_genesis else forge.config()))


def test_a_config_that_peers_would_skip_is_refused():
    forge = Forge([Org("Org1")], sparse_blocks=True)
    _, payload, header = open_envelope(forge.config())
    header.epoch = 1
    with pytest.raises(InputError, match="its epoch is 1"):
        submitted_envelope(
            seal(forge.orderer, header.SerializeToString(), payload.header.signature_header, payload.data)
        )


def test_an_unknown_width_is_refused_by_orderers_and_stops_a_peer(monkeypatch):
    forge = Forge([Org("Org1")])
    peer = BlockVerifier.from_genesis(forge.block(forge.config()), A)
    monkeypatch.setattr(configs, "TREE_WIDTH", 3)
    forge.sparse_blocks = True
    with pytest.raises(InputError, match="has width 3"):
        submitted_envelope(config := forge.config())
    with pytest.raises(InputError, match=r"block 1 is rejected: .* has width 3"):
        peer.accept_full(forge.block(config))


FORGE = Forge([Org("Org1")], sparse_blocks=True)
CHAIN = [FORGE.block(FORGE.config()), *(FORGE.block(FORGE.invoke("a"), FORGE.invoke("b")) for _ in range(2))]
SWAPPED = replace(CHAIN[2], envelopes=CHAIN[2].envelopes[::-1])


def flattened(raw):
    """As an orderer that ignores the option would have cut it."""
    raw = replace(raw, data_hash=sha256(b"".join(raw.envelopes)).digest())
    return replace(raw, metadata=(FORGE.orderer.block_signature(raw, b""),))


def written(folder, blocks):
    (folder / "blockfile_000000").write_bytes(b"".join(map(record_of, blocks)))
    return folder


@pytest.mark.parametrize(
    ("blocks", "broken"),
    [
        (CHAIN, []),
        (CHAIN[1:], []),
        ([*CHAIN[:2], SWAPPED], [2]),
        ([CHAIN[1], SWAPPED], [2]),
        ([*CHAIN[:2], flattened(CHAIN[2])], [2]),
    ],
)
def test_audit_checks_each_data_hash_by_the_config_in_force(tmp_path, blocks, broken):
    report = audit_ledger(written(tmp_path, blocks), store=MemoryStore())
    assert report.block_count == len(blocks)
    assert [(one.block, one.message[:16]) for one in report.findings] == [(n, "its data hash is") for n in broken]


@pytest.mark.parametrize("last", [SWAPPED, flattened(CHAIN[2])])
def test_the_block_store_checks_each_data_hash_by_the_config_in_force(tmp_path, last):
    with pytest.raises(InputError, match="block 2 is damaged"):
        BlockStore(written(tmp_path, [*CHAIN[:2], last]), CrashingFiles(), lambda block: None)


def test_a_fetched_block_must_match_its_root(tmp_path):
    disk = FolderDisk(tmp_path, CHAIN[0], FORGE.orderer, CrashingFiles())
    orderer = Orderer("new:1", disk, block_hash, tree_root=tree_root)
    orderer.receive(Message("Snapshot", "old:1", "new:1", 1, snapshot=Snapshot(3, 1, 2, FORGE.settings)))
    orderer.catch_up(stored_block(CHAIN[1]))
    with pytest.raises(StepError, match="block 2 does not match its data hash"):
        orderer.catch_up(stored_block(SWAPPED))
    orderer.catch_up(stored_block(CHAIN[2]))
    assert disk.signed_block(2).header() == CHAIN[2].header()
