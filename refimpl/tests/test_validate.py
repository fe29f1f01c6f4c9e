"""One function runs every engine, and any variant of it."""

import pytest

from eovkit.drivers.engines import validate
from eovkit.drivers.sparse import SparsePeers
from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Key
from eovkit.ledger.transaction import Read
from eovkit.sparse.filters import balanced
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.state import MemoryStore
from eovkit.storage.tables import MemoryTable
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Org
from eovkit.validation import rules
from eovkit.wire.codec import FabricCodec
from eovkit.wire.envelopes import decode_block

RUNS = {
    "serial": ("serial", {"lookahead": 1}),
    "serial, on threads": ("serial", {}),
    "serial, seeded": ("serial", {"seed": 0}),
    "pipelined, on threads": ("pipelined", {}),
    "pipelined, seeded": ("pipelined", {"seed": 0}),
    "sparse": ("sparse", {}),
}
CLASS_OF = {"serial": "serial", "pipelined": "pipeline", "sparse": "sparse_peer"}
EVERY_RUN = pytest.mark.parametrize(("engine", "options"), RUNS.values(), ids=RUNS)
BLIND = Variant(functions={"eovkit.validation.rules.check_reads": lambda *_: None})


@pytest.fixture(scope="module")
def blocks():
    """From block 2 on, each reads one key as absent and writes it. So only the first is valid."""
    forge, key = Forge([Org("Org1")]), Key("cc", "", b"key")
    raws = [forge.block(forge.config()), forge.block(forge.define("cc", all_of("Org1.peer")))]
    raws += [forge.block(forge.invoke("cc", [Read(key, None)], {key: b"v"})) for _ in range(8)]
    return [decode_block(raw, forge.channel) for raw in raws]


def codes_of(blocks, engine, options, variant=REFERENCE):
    if engine == "sparse":
        engine = SparsePeers({name: SparseStore(MemoryTable()) for name in ("peer1", "peer2")})
        for name, wanted in balanced({"cc": 1}, 2).items():
            engine.disks[name].set_filter(wanted)
    outcomes = list(validate(blocks, store := MemoryStore(), FabricCodec(), engine, variant, **options))
    assert store.height == len(blocks)
    return [code for outcome in outcomes for code in outcome.codes]


@EVERY_RUN
@pytest.mark.parametrize("count", [0, 3, 10])
def test_every_engine_gives_the_serial_codes(blocks, engine, options, count):
    expected = [Code.VALID] * 3 + [Code.MVCC_READ_CONFLICT] * 7
    assert codes_of(blocks[:count], engine, options) == expected[:count]


@EVERY_RUN
def test_a_variants_functions_are_in_force_for_the_run_alone(blocks, engine, options):
    right = rules.check_reads
    assert codes_of(blocks, engine, options, BLIND) == [Code.VALID] * 10
    assert rules.check_reads is right


@EVERY_RUN
def test_a_variants_class_is_the_one_that_runs(blocks, engine, options):
    class Refusing(getattr(REFERENCE, CLASS_OF[engine])):
        def deliver(self, block):
            raise LookupError("the variant ran")

    with pytest.raises(LookupError, match="the variant ran"):
        codes_of(blocks, engine, options, Variant(**{CLASS_OF[engine]: Refusing}))


def test_a_variant_that_is_in_force_already_stays_so_and_notes_the_calls(blocks):
    with BLIND.in_force() as force:
        stand_in = rules.check_reads
        codes_of(blocks, "serial", {}, BLIND)
        assert rules.check_reads is stand_in
    assert force.called == BLIND.parts


@pytest.mark.parametrize(
    ("options", "says"),
    [({"engine": "fast"}, "not 'fast'"), ({"lookahead": 0}, "at least 1"), ({"store": None}, "needs a store")],
)
def test_a_run_that_makes_no_sense_is_refused(options, says):
    with pytest.raises(ValueError, match=says):
        list(validate([], **{"store": MemoryStore(), "codec": FabricCodec(), **options}))
