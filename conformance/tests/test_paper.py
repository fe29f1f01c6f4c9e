"""The worked example of Thakkar and Natarajan, section 3: from Table 1 to Table 2, row by row."""

from eovkit.areas.table import VARIANTS
from eovkit.areas.validation.replay import to_store
from eovkit.drivers.engines import validate
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Key, Position
from eovkit.ledger.symbolic import CONFIG, GOOD, SymbolicCodec
from eovkit.ledger.transaction import Block, RangeRead, Read, Signature, Transaction

INITIAL = Position(0, 0)
NAMES = {(1, 0): "T1", (1, 1): "T2", (1, 2): "T3", (1, 3): "T4", (2, 0): "T5", (2, 1): "T6"}
K = {n: Key("cc", "", b"k%d" % n) for n in range(1, 8)}


def table_1(end_included=True):
    def transaction(name, read, write):
        signed = Signature(b"Org1", b"", GOOD)
        return Transaction(name, "cc", signed, (signed,), (read,) if read else (), {K[write]: b"v"})

    scan = RangeRead("cc", b"k2", b"k5", exhausted=not end_included, results=(Read(K[4], INITIAL),))
    first = [("T1", Read(K[6], INITIAL), 1), ("T2", Read(K[1], INITIAL), 6), ("T3", None, 6), ("T4", None, 5)]
    second = [("T5", scan, 7), ("T6", Read(K[4], INITIAL), 4)]
    return [Block(number, tuple(transaction(*row) for row in rows)) for number, rows in ((1, first), (2, second))]


def initial_store():
    values = {CONFIG: "Org1", ("_lifecycle", "cc"): "Org1", **{("cc", f"k{n}"): "v" for n in (1, 4, 6)}}
    return to_store({key: {"version": INITIAL, "value": value, "policy": ""} for key, value in values.items()})


def counters(entries):
    """The table counts versions per key. No key is validly written twice, so v2 is any rewrite."""
    existed = (K[1], K[4], K[6])
    return " ".join(
        f"{key.name.decode()}:v{2 if key in existed and entry.version != INITIAL else 1}"
        for key, entry in sorted(entries)
        if key.namespace == "cc"
    )


def row_of(pipeline):
    results = [
        (NAMES[b, slot], v.code) for b, block in pipeline.results.items() for slot, v in sorted(block.items())
    ]
    return (
        " ".join(NAMES[position] for position in pipeline.jobs),
        counters(pipeline.dirty.items()),
        counters(pipeline.store.entries()),
        " ".join(name for name, code in results if code is Code.VALID),
        " ".join(name for name, code in results if code is not Code.VALID),
        " ".join(NAMES[position] for position in pipeline.graph.nodes),
    )


def published_pipeline():
    pipeline = VARIANTS["published"].pipeline(initial_store(), SymbolicCodec())
    for block in table_1():
        pipeline.deliver(block)
    while pipeline.can_extract():
        pipeline.extract()
    return pipeline


def test_the_graph_is_the_one_that_the_text_describes():
    edges = {(NAMES[e.later], e.kind, NAMES[e.earlier]) for e in published_pipeline().graph.edges()}
    described = {
        ("T2", "rw", "T1"),
        ("T2", "wr", "T1"),
        ("T3", "ww", "T2"),
        ("T5", "pr", "T4"),
        ("T6", "wr", "T5"),
    }
    # The text leaves this one out, but its definition of wr gives it: T3 writes k6, which T1 reads.
    assert edges == described | {("T3", "wr", "T1")}


def test_the_published_rules_reproduce_table_2():
    pipeline, rows = published_pipeline(), []
    for _ in range(3):
        for job in list(pipeline.jobs.values()):
            for step in (pipeline.read_dirty, pipeline.read_store, pipeline.apply, pipeline.remove):
                step(job)
        for position in pipeline.graph.ready[:3]:
            pipeline.claim(position)
        rows.append(row_of(pipeline))
    assert not pipeline.graph.edges()
    for _ in range(2):
        pipeline.commit()
        pipeline.clean_up()
        rows.append(row_of(pipeline))

    assert rows == [
        # workers, dirty state, state DB, valid, invalid, graph
        ("T1 T4", "", "k1:v1 k4:v1 k6:v1", "", "", "T1 T2 T3 T4 T5 T6"),
        ("T3 T6", "k1:v2 k5:v1", "k1:v1 k4:v1 k6:v1", "T1 T4", "T2 T5", "T3 T6"),
        ("", "k1:v2 k4:v2 k5:v1 k6:v2", "k1:v1 k4:v1 k6:v1", "T1 T3 T4 T6", "T2 T5", ""),
        ("", "k4:v2", "k1:v2 k4:v1 k5:v1 k6:v2", "T6", "T5", ""),
        ("", "", "k1:v2 k4:v2 k5:v1 k6:v2", "", "", ""),
    ]


def outcome_of(blocks, **options):
    store = initial_store()
    codes = [code for outcome in validate(blocks, store, SymbolicCodec(), **options) for code in outcome.codes]
    invalid = {name: code for name, code in zip(NAMES.values(), codes, strict=True) if code is not Code.VALID}
    return invalid, counters(store.entries())


def test_the_reference_reaches_the_same_verdicts_and_state():
    invalid = {"T2": Code.MVCC_READ_CONFLICT, "T5": Code.PHANTOM_READ_CONFLICT}
    for options in [{}, *({"engine": "pipelined", "seed": seed, "workers": 3} for seed in range(20))]:
        assert outcome_of(table_1(), **options) == (invalid, "k1:v2 k4:v2 k5:v1 k6:v2")


def test_with_an_exhausted_range_t5_would_be_valid():
    invalid, state = outcome_of(table_1(end_included=False))
    assert (list(invalid), state) == (["T2"], "k1:v2 k4:v2 k5:v1 k6:v2 k7:v1")
