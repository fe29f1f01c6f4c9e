"""What an endorser records while a contract runs."""

from itertools import islice

import pytest

from eovkit.ledger.errors import InputError
from eovkit.ledger.state import Entry, Key, Position
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.storage.state import MemoryStore
from eovkit.validation.submission import Batches, Simulation
from small_channel import START, A, B, D, X, genesis, scan


def numbered(count):
    """A simulation over that many keys, and the read of each."""
    reads = tuple(Read(Key("cc", "", b"k%03d" % number), Position(0, number)) for number in range(count))
    store = MemoryStore()
    entries = {read.key: Entry(read.version, b"of " + read.key.name) for read in reads}
    store.commit(entries | {A: Entry(START, b"before"), Key("cc", "", b"z"): Entry(START, b"after")}, {})
    return Simulation(store), reads


def recorded(reads, exhausted):
    return RangeRead("cc", b"k", b"l" if exhausted else reads[-1].key.name, exhausted, reads)


def pairs(reads):
    return [(read.key.name, b"of " + read.key.name) for read in reads]


def test_a_transaction_does_not_see_its_own_writes():
    simulation = Simulation(genesis())
    simulation.put(A, b"new")
    simulation.put(B, b"")
    simulation.set_policy(B, b"Org2")
    assert (simulation.get(A), simulation.get(B)) == (b"", b"b0")
    assert simulation.reads == (Read(A, None), Read(B, START))
    assert (simulation.writes, simulation.policies) == ({A: b"new", B: b""}, {B: b"Org2"})


@pytest.mark.parametrize(
    ("size", "fetched", "exhausted", "bookmark"), [(4, 3, True, b""), (3, 3, False, b""), (1, 1, False, b"k001")]
)
def test_a_page_that_is_full_ends_at_its_last_key(size, fetched, exhausted, bookmark):
    simulation, reads = numbered(3)
    assert simulation.page("cc", b"k", b"l", size) == (dict(pairs(reads[:fetched])), bookmark)
    assert simulation.reads == (recorded(reads[:fetched], exhausted),)


@pytest.mark.parametrize("write", [Simulation.put, Simulation.set_policy])
def test_a_transaction_either_writes_or_reads_pages(write):
    paging, writing = numbered(3)[0], numbered(3)[0]
    paging.page("cc", b"k", b"l", 1)
    with pytest.raises(InputError, match="writes are not allowed"):
        write(paging, A, b"new")
    write(writing, A, b"new")
    with pytest.raises(InputError, match="only in a read-only transaction"):
        writing.page("cc", b"k", b"l", 1)
    assert (paging.writes, paging.policies, writing.reads) == ({}, {}, ())


def test_a_range_that_is_read_twice_stands_once():
    simulation, reads = numbered(3)
    assert simulation.scan("cc", b"k", b"l") == simulation.scan("cc", b"k", b"l") == dict(pairs(reads))
    assert simulation.reads == (recorded(reads, exhausted=True),)


@pytest.mark.parametrize(
    ("keys", "taken", "fetched", "exhausted"),
    [
        (0, 0, 0, True),
        (100, 0, 100, True),
        (100, 100, 100, True),
        (101, 0, 101, False),
        (101, 101, 101, True),
        (350, 1, 101, False),
        (350, 100, 101, False),
        (350, 101, 201, False),
        (350, 200, 201, False),
        (350, 201, 301, False),
        (350, 350, 350, True),
    ],
)
def test_all_that_was_fetched_counts_as_read_101_at_first_and_then_100_at_a_time(keys, taken, fetched, exhausted):
    simulation, reads = numbered(keys)
    assert list(islice(iter(Batches(simulation.cursor("cc", b"k", b"l"))), taken)) == pairs(reads[:taken])
    assert simulation.reads == (recorded(reads[:fetched], exhausted),)


def test_ranges_stand_in_the_order_that_they_were_opened():
    simulation, reads = numbered(150)
    first = iter(Batches(simulation.cursor("cc", b"k", b"l")))
    iter(Batches(simulation.cursor("cc", b"a", b"b")))
    assert list(first) == pairs(reads)
    assert simulation.reads == (recorded(reads, exhausted=True), scan(A, B, A))


def test_reads_go_by_namespace_and_there_gets_then_ranges_then_private_gets():
    simulation, private = Simulation(genesis()), Key("cc", "own", b"k")
    simulation.get(X)
    simulation.get(private)
    simulation.scan("cc", b"a", b"d")
    simulation.get(B)
    simulation.get(A)
    assert simulation.reads == (Read(A, None), Read(B, START), scan(A, D, B), Read(private, None), Read(X, None))


def test_a_called_contracts_reads_are_added_and_the_first_read_of_a_key_stays():
    simulation = Simulation(genesis())
    simulation.get(B)
    simulation.absorb([Read(X, START), Read(B, Position(5, 0)), scan(A, D, B)])
    assert simulation.reads == (Read(B, START), scan(A, D, B), Read(X, START))
