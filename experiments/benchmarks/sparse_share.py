"""Counts what each sparse peer checks and receives, as a share of what a full peer does on the same transactions.

The blocks are forged, signed and filtered, and then verified and committed by the reference. Nothing is timed.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from random import Random
from unittest.mock import patch

from eovkit.drivers.engines import LOOKAHEAD
from eovkit.drivers.sparse import SparseScheduler
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Key
from eovkit.ledger.transaction import Block, Read
from eovkit.sparse.deferral import Organisation
from eovkit.sparse.filters import EVERYTHING, Excerpt, Filter, balanced
from eovkit.sparse.peer import SparsePeer
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.state import MemoryStore
from eovkit.storage.tables import MemoryTable
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Org
from eovkit.validation.pipeline import Job
from eovkit.validation.serial import SerialValidator
from eovkit.wire.blocks import RawBlock, record_of
from eovkit.wire.codec import FabricCodec
from eovkit.wire.envelopes import decode_block
from eovkit.wire.identity.membership import Member
from eovkit.wire.sparse_blocks import decode_sparse_block, filter_block
from eovkit.wire.verifier import BlockVerifier

CONTRACTS = [f"contract{number}" for number in range(8)]
PEERS, CROSS_SHARE, FULL = 4, 0.1, "full"
SETUP_BLOCKS = 2
"""The genesis and the definitions, which every peer takes whole. They are not counted."""


def forge_chain(blocks: int, size: int) -> list[RawBlock]:
    """Each transaction has three signatures, and writes a new key in one contract or, one time in ten, in two."""
    forge, random = Forge([Org("Org1"), Org("Org2")], sparse_blocks=True), Random(0)
    policy = all_of("Org1.peer", "Org2.peer")
    chain = [forge.block(forge.config()), forge.block(*(forge.define(name, policy) for name in CONTRACTS))]
    for number in range(blocks):
        envelopes = []
        for count in range(number * size, (number + 1) * size):
            named = [CONTRACTS[count % len(CONTRACTS)]]
            if count % (len(CONTRACTS) * 10) < len(CONTRACTS) * 10 * CROSS_SHARE:
                named.append(random.choice([other for other in CONTRACTS if other != named[0]]))
            keys = [Key(name, "", b"%d" % count) for name in named]
            envelopes.append(
                forge.invoke(named[0], [Read(key, None) for key in keys], dict.fromkeys(keys, b"v" * 100))
            )
        random.shuffle(envelopes)
        chain.append(forge.block(*envelopes))
    return chain


class Meter:
    def __init__(self) -> None:
        self.signatures: Counter[str] = Counter()
        self.bytes: Counter[str] = Counter()

    @contextmanager
    def counting(self, name: str, number: int) -> Iterator[None]:
        """Count every signature that is verified meanwhile, the orderer's included."""
        verifies = Member.verifies

        def counted(member: Member, message: bytes, signature: bytes) -> bool:
            self.signatures[name] += number >= SETUP_BLOCKS
            return verifies(member, message, signature)

        with patch.object(Member, "verifies", counted):
            yield

    def receive(self, name: str, number: int, message: bytes) -> None:
        self.bytes[name] += len(message) * (number >= SETUP_BLOCKS)


class MeteredPeers(SparseScheduler):
    def __init__(self, chain: list[RawBlock], meter: Meter) -> None:
        directory = balanced(dict.fromkeys(CONTRACTS, 1), PEERS)
        disks = {name: SparseStore(MemoryTable()) for name in directory}
        for name, disk in disks.items():
            disk.set_filter(directory[name])
        super().__init__(Organisation(disks, partial(SparsePeer, codec=FabricCodec())), 0, LOOKAHEAD)
        self.chain, self.meter = chain, meter
        self.verifiers = {name: BlockVerifier.from_genesis(chain[0], wanted) for name, wanted in directory.items()}

    def excerpt_for(self, name: str, block: Block) -> Excerpt:
        if not block.number:
            return super().excerpt_for(name, block)
        message = filter_block(self.chain[block.number], self.verifiers[name].wanted)
        self.meter.receive(name, block.number, message)
        with self.meter.counting(name, block.number):
            return self.verifiers[name].accept_sparse(message)

    def vote(self, name: str, job: Job) -> None:
        with self.meter.counting(name, job.position.block):
            super().vote(name, job)


@dataclass(frozen=True)
class Share:
    signatures: float
    bytes: float


def measure_shares(chain: list[RawBlock]) -> dict[str, Share]:
    meter, blocks = Meter(), [decode_block(raw, "forged") for raw in chain]
    full, verifier = (
        SerialValidator(MemoryStore(), FabricCodec()),
        BlockVerifier.from_genesis(chain[0], EVERYTHING),
    )
    peers = MeteredPeers(chain, meter)
    for raw, together in zip(chain, peers.run(blocks), strict=True):
        meter.receive(FULL, raw.number, record_of(raw))
        with meter.counting(FULL, raw.number):
            if raw.number:
                verifier.accept_full(raw)
            full.deliver(together.block)
            if full.commit() != together or set(together.codes) != {Code.VALID}:
                raise AssertionError(f"block {raw.number} is not valid throughout, on both kinds of peer")
    return {
        name: Share(meter.signatures[name] / meter.signatures[FULL], meter.bytes[name] / meter.bytes[FULL])
        for name in peers.verifiers
    }


def measure_proof(size: int) -> tuple[int, int]:
    """The bytes of the proof and of the ids, for a peer with two contracts, in a block of that size."""
    block = decode_sparse_block(filter_block(forge_chain(1, size)[-1], Filter.of(*CONTRACTS[:2])))
    return sum(map(len, block.proof)), sum(len(label.tx_id) for label in block.labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=40, help="of 100 transactions each")
    blocks = parser.parse_args().blocks
    print(f"{len(CONTRACTS)} contracts on {PEERS} peers, {blocks} blocks of 100; shares of a full peer's")
    for name, share in measure_shares(forge_chain(blocks, 100)).items():
        print(f"  {name}   signature checks {share.signatures:.3f}   block bytes {share.bytes:.3f}")
    print("One block's proof, beside its list of ids")
    for size in (100, 1000, 10_000):
        proof, ids = measure_proof(size)
        print(f"  {size:>6,} transactions   {proof:>7,} and {ids:>7,} bytes   ratio {proof / ids:.2f}")


if __name__ == "__main__":
    main()
