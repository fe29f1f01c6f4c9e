"""The threaded drivers: faults halt them, and they leave no thread behind."""

import threading

import pytest

from eovkit.drivers.engines import LOOKAHEAD, validate
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import Block
from eovkit.storage.state import MemoryStore
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Org
from eovkit.wire.codec import FabricCodec
from eovkit.wire.envelopes import decode_block

HOT = Key("cc", "", b"hot")
pytestmark = pytest.mark.parametrize("engine", ["serial", "pipelined"])


@pytest.fixture(scope="module")
def blocks():
    forge = Forge([Org("Org1")])
    raws = [forge.block(forge.config()), forge.block(forge.define("cc", all_of("Org1.peer")))]
    raws += [forge.block(*[forge.invoke("cc", writes={HOT: b"%d" % n}) for n in range(10)]) for _ in range(20)]
    return [decode_block(raw, forge.channel) for raw in raws]


def test_the_last_write_to_a_hot_key_stays(engine, blocks):
    store = MemoryStore()
    outcomes = list(validate(blocks, store, FabricCodec(), engine=engine, workers=8, window=7))
    assert [outcome.block.number for outcome in outcomes] == list(range(22))
    assert (store.get(HOT).version, store.get(HOT).value) == (Position(21, 9), b"9")


def test_a_storage_fault_halts_validation_and_never_becomes_a_code(engine, blocks):
    class Failing(MemoryStore):
        def first_use(self, tx_id):
            if tx_id == blocks[5].transactions[3].tx_id:
                raise OSError("the disk is gone")
            return super().first_use(tx_id)

    store, threads = Failing(), threading.active_count()
    with pytest.raises(OSError, match="the disk is gone"):
        list(validate(blocks, store, FabricCodec(), engine=engine))
    assert store.height <= 5
    assert threading.active_count() == threads


def test_it_reads_only_a_few_blocks_ahead_and_can_be_left_early(engine, blocks):
    source, threads = iter(blocks), threading.active_count()
    outcomes = validate(source, MemoryStore(), FabricCodec(), engine=engine)
    assert [next(outcomes).block.number for _ in range(3)] == [0, 1, 2]
    outcomes.close()
    assert next(source).number <= 2 + LOOKAHEAD
    assert threading.active_count() == threads


@pytest.mark.parametrize("skip", [True, False], ids=["a gap", "an empty block"])
def test_a_broken_stream_is_refused(engine, blocks, skip):
    with pytest.raises(StepError, match=r"block 1 (was due|is empty)"):
        list(
            validate([blocks[0], blocks[2] if skip else Block(1, ())], MemoryStore(), FabricCodec(), engine=engine)
        )
