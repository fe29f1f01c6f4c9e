"""The validators' steps: what their guards refuse, what the graph holds, and what is left behind."""

import pytest

from eovkit.ledger.codes import Code
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Entry, Key, KeyRange, Position
from eovkit.ledger.transaction import Block, Read
from eovkit.ledger.verdict import Malformed, StaleRead
from eovkit.validation.dependencies import DependencyGraph, Edge, footprint_of
from eovkit.validation.indexes import KeyIndex
from eovkit.validation.pipeline import Pipeline
from eovkit.validation.rules import Credentials
from eovkit.validation.serial import SerialValidator
from small_channel import START, A, B, C, Codec, D, X, genesis, refused, scan, tx

FIRST, SECOND = Position(1, 0), Position(1, 1)
DEFINITION = Key(LIFECYCLE, "", b"cc")


def pipeline_with(*blocks, **options):
    pipeline = Pipeline(genesis(), Codec(), **options)
    for number, transactions in enumerate(blocks, 1):
        pipeline.deliver(Block(number, tuple(transactions)))
    while pipeline.can_extract():
        pipeline.extract()
    return pipeline


def work(pipeline, position):
    job = pipeline.claim(position)
    for step in (pipeline.read_dirty, pipeline.read_store, pipeline.apply, pipeline.remove):
        step(job)
    return job


@pytest.mark.parametrize("engine", [SerialValidator, Pipeline])
def test_blocks_come_in_order_and_none_is_empty(engine):
    validator = engine(genesis(), Codec())
    with refused("block 2 was delivered where block 1 was due"):
        validator.deliver(Block(2, (tx("t"),)))
    with refused("block 1 is empty"):
        validator.deliver(Block(1, ()))


def test_a_serial_validator_takes_the_credentials_that_a_driver_has_checked():
    validator = SerialValidator(genesis(), Codec())
    with refused("no block waits to be committed"):
        validator.commit()
    validator.deliver(Block(1, (tx("t"),)))
    with pytest.raises(ValueError, match="shorter"):
        validator.commit([])
    assert validator.commit([Credentials(Malformed("forged"))]).codes == [Code.BAD_CREATOR_SIGNATURE]
    assert not validator.inbox


@pytest.mark.parametrize("engine", [SerialValidator, Pipeline])
def test_the_journal_hears_of_a_block_before_the_store(engine):
    validator, heard = engine(genesis(), Codec()), []
    validator.journal = lambda outcome: heard.append((outcome, validator.store.height))
    validator.deliver(Block(1, (tx("t", A),)))
    if engine is Pipeline:
        validator.extract()
        work(validator, FIRST)
    outcome = validator.commit()
    assert heard == [(outcome, 1)]


def test_the_window_bounds_the_graph():
    pipeline = pipeline_with([tx("r"), tx("s"), tx("t")], window=2)
    assert list(pipeline.graph.nodes) == [FIRST, SECOND]
    with refused("there is no transaction to extract, or no room for it"):
        pipeline.extract()


def test_a_worker_takes_its_steps_in_order():
    pipeline = pipeline_with([tx("s", A), tx("t", A)])
    with refused("transaction 1:1 is not ready"):
        pipeline.claim(SECOND)
    job = pipeline.claim(FIRST)
    assert pipeline.jobs == {FIRST: job}
    with refused("transaction 1:0 cannot read_store: its next step is read_dirty"):
        pipeline.read_store(job)
    with refused("transaction 1:0 must read_dirty before it is decided"):
        pipeline.apply(job)
    for step in (pipeline.read_dirty, pipeline.read_store, pipeline.apply, pipeline.remove):
        step(job)
    with refused("transaction 1:0 cannot remove: its next step is none"):
        pipeline.remove(job)


def test_a_block_commits_once_it_is_decided_and_the_last_is_cleaned_up():
    pipeline = pipeline_with([tx("s", A, C)], [tx("t", A)])
    with refused("block 1 is not ready to commit"):
        pipeline.commit()
    with refused("no committed block waits to be cleaned up"):
        pipeline.clean_up()
    work(pipeline, FIRST)
    work(pipeline, Position(2, 0))
    pipeline.commit()
    with refused("block 2 is not ready to commit"):
        pipeline.commit()
    pipeline.clean_up()
    assert pipeline.dirty == {A: Entry(Position(2, 0), b"v")}
    assert not pipeline.is_idle()
    pipeline.commit()
    pipeline.clean_up()
    assert pipeline.is_idle()
    assert not (pipeline.dirty or pipeline.notes or pipeline.results or pipeline.jobs)


@pytest.mark.parametrize(
    ("earlier", "later", "kinds"),
    [
        (tx("s", A), tx("t", reads=[Read(A, None)]), {"rw"}),
        (tx("s", reads=[Read(A, None)]), tx("t", A), {"wr"}),
        (tx("s", A), tx("t", A), {"ww"}),
        (tx("s", C), tx("t", reads=[scan(A, D)]), {"pr"}),
        (tx("s", reads=[scan(A, D)]), tx("t", C), {"pw"}),
        (tx("s", DEFINITION), tx("t"), {"ep-rw"}),
        (tx("s"), tx("t", DEFINITION), {"ep-wr"}),
        (tx("s", DEFINITION), tx("t", DEFINITION), {"ep-ww"}),
        (tx("t"), tx("t"), {"id"}),
        (tx("s", CONFIG_KEY), tx("t"), {"config"}),
        (tx("s", A, reads=[scan(A, D)]), tx("t", D, X), set()),
    ],
)
def test_each_kind_of_edge_and_that_nothing_stays_in_the_indexes(earlier, later, kinds):
    pipeline = pipeline_with([earlier, later])
    assert pipeline.graph.edges() == {Edge(SECOND, FIRST, kind) for kind in kinds}
    work(pipeline, FIRST)
    assert pipeline.graph.edges() == set()
    work(pipeline, SECOND)
    assert pipeline.graph.is_empty()


def test_a_finished_scan_holds_up_nobody_while_another_covers_its_range():
    pipeline = pipeline_with([tx("r", reads=[scan(A, D, B)]), tx("s", reads=[scan(A, D, B)])])
    work(pipeline, FIRST)
    writer = footprint_of(tx("t", C), Codec())
    assert list(pipeline.graph.conflicts(Position(2, 0), writer)) == [("pw", (SECOND,))]


@pytest.mark.parametrize("part", ["nodes", "ready", "_readers", "_writers", "_scanners", "_copies"])
def test_a_leak_in_any_one_index_shows(part):
    full, leaking = pipeline_with([tx("t", A, reads=[scan(A, D)])]).graph, DependencyGraph()
    setattr(leaking, part, getattr(full, part))
    assert not leaking.is_empty()


def test_a_key_index_stays_in_order_after_its_first_scan():
    index, span = KeyIndex({D: 4, B: 2}), KeyRange(A, D)
    assert list(index.within(span)) == [(B, 2)]
    index[C], index[A], index[B] = 3, 1, 20
    del index[C]
    assert list(index.within(span)) == [(A, 1), (B, 20)]


def test_a_job_knows_the_entry_that_a_write_replaces():
    pipeline = pipeline_with([tx("r", B, value=b""), tx("s", B), tx("t", B)])
    found = [work(pipeline, Position(1, slot)).found(B) for slot in range(3)]
    assert found == [Entry(START, b"b0"), Entry(None, b""), Entry(SECOND, b"v")]


def test_an_earlier_blocks_delete_names_no_winner_even_before_it_is_stored():
    pipeline = pipeline_with([tx("s", B, value=b"")], [tx("t", reads=[Read(B, START)])])
    work(pipeline, FIRST)
    assert work(pipeline, Position(2, 0)).verdict.cause == StaleRead(0, B, START, None, None)
