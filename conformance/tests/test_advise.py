"""`eovkit advise`, on ledgers whose answers can be worked out by hand, and against searches of everything."""

from collections import Counter
from contextlib import closing
from itertools import pairwise, product
from random import Random

import pytest

from eovkit.api import Key, Position, advise, load_vectors
from eovkit.areas.validation.chains import placed, to_transaction
from eovkit.checking.files import LEDGER
from eovkit.forensics.advise import parallelism
from eovkit.forensics.advise.parallelism import CriticalPath
from eovkit.forensics.advise.placement import best_split
from eovkit.forensics.advise.traffic import Rates, Spread, Tally, Traffic
from eovkit.forensics.explain.history import scratch_database
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.validation.dependencies import footprint_of
from ledger_files import founded, records_in, save


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Block 2 has four payments from one till. Block 3 has four orders, a count that misses them, and a refund."""
    forge, blocks = founded("bank", "shop", "mail")
    till = Key("bank", "", b"\0till\0main\0")
    payments = [forge.invoke("bank", [Read(till, None)], {till: b"1"}, function=b"pay") for _ in range(4)]
    orders = [
        forge.invoke("shop", writes={Key("shop", "", b"order%d" % n): b"1"}, function=b"order") for n in range(4)
    ]
    count = forge.invoke("shop", [RangeRead("shop", b"order", b"p", True, ())], function=b"count")
    refund = forge.invoke("mail", [Read(till, None)], function=b"refund")
    blocks += [forge.block(*payments), forge.block(*orders, count, refund)]
    return save(tmp_path_factory.mktemp("shop") / "blocks", blocks)


def test_hot_keys_and_ranges_with_their_functions(eovkit, shop):
    report = eovkit("advise", shop, "--json").json
    key, scan = report["hot_keys"][0], report["hot_ranges"][0]
    assert [key[name] for name in ("contract", "text", "conflicts", "reads", "writes")] == [
        "bank",
        "till(main)",
        4,
        5,
        4,
    ]
    assert [tuple(one.values()) for one in key["collisions"]] == [
        ("bank.pay", "bank.pay", 3),
        ("mail.refund", "bank.pay", 1),
    ]
    assert (scan["text"], scan["collisions"]) == (
        "[order, p)",
        [{"loser": "shop.count", "winner": "shop.order", "count": 1}],
    )
    assert [(one["transactions"], one["valid"]) for one in report["periods"]] == [(1, 1), (3, 3), (4, 1), (6, 4)]
    assert "bank.pay lost to bank.pay: 3" in eovkit("advise", shop).out


def test_the_critical_path_and_the_gain_from_pipelining(shop):
    """The path is the config, a definition, four payments and the refund. The blocks take 1, 1, 4 and 2 steps."""
    found = advise(shop).parallelism
    assert (found.critical_path, found.first, found.last) == (7, "0:0", "3:5")
    assert found.keys["bank till(main)"] == 4
    assert (found.per_block, found.pipelined, found.unlimited) == (14 / 8, 14 / 7, 14 / 7)


def test_the_split_keeps_together_what_is_called_together(shop):
    split = advise(shop, peers=2).split
    assert sorted((peer.contracts, peer.transactions) for peer in split.peers) == [
        (["bank", "mail"], 9),
        (["shop"], 9),
    ]
    assert (split.balance, split.cross_peer_share) == (1, 0)


@pytest.mark.parametrize("cached_keys", [0, parallelism.CACHED_KEYS])
def test_the_critical_path_is_the_longest_in_the_specs_own_graph(monkeypatch, cached_keys):
    monkeypatch.setattr(parallelism, "CACHED_KEYS", cached_keys)
    for vector in load_vectors(profiles=["scheduling", "full-scheduling"]):
        path, lengths = CriticalPath(scratch := scratch_database()), {}
        edges = {(edge.later, edge.earlier) for edge in vector.expected.dependencies}
        for position, tx in placed(vector.given.blocks):
            path.add(Position(*position), footprint_of(to_transaction(tx), SymbolicCodec()))
            lengths[position] = 1 + max(
                (lengths[earlier] for later, earlier in edges if later == position), default=0
            )
        assert len(links := list(path.positions())) == path.longest.length == max(lengths.values()), vector.name
        assert set(pairwise(links)) <= edges
        scratch.close()


def test_the_split_is_near_the_best_of_all():
    for seed in range(30):
        random = Random(seed)
        groups = Counter(
            {frozenset(random.sample("abcdef", random.choice([1, 1, 2]))): random.randint(1, 99) for _ in range(9)}
        )

        def busiest(owners, groups=groups):
            return max(
                sum(n for group, n in groups.items() if any(owners[name] == peer for name in group))
                for peer in range(3)
            )

        split = best_split(groups, 3)
        ours = busiest({name: index for index, peer in enumerate(split.peers) for name in peer.contracts})
        assert ours == max(peer.transactions for peer in split.peers)
        assert ours <= 1.2 * min(
            busiest(dict(zip("abcdef", one, strict=True))) for one in product(range(3), repeat=6)
        )


def test_the_real_ledger_adds_up():
    advice = advise(LEDGER, top=1000)
    assert (advice.transactions, advice.goodput) == (507, 330 / 507)
    assert sum(period.valid for period in advice.periods) == 330
    assert sum(spot.conflicts for spot in advice.hot_ranges) == advice.counts["PHANTOM_READ_CONFLICT"]
    assert advice.parallelism.per_block < advice.parallelism.pipelined <= advice.parallelism.unlimited
    # Every transaction that a real peer endorses reads its contract's row in lscc.
    placed = {name for peer in advice.split.peers for name in peer.contracts}
    assert {"ccor", "ccand"} <= placed and "lscc" not in placed


def test_block_sizes_leave_out_the_config(eovkit, shop):
    sizes = advise(shop).block_sizes
    assert (sizes.blocks, sizes.transactions) == (3, Spread(3, 4, 13 / 3, 6))
    assert sizes.bytes.most == max(sum(map(len, record.raw.envelopes)) for record in records_in(shop)[1:])
    assert "Sizes of 3 blocks" in eovkit("advise", shop).out


def test_rates_count_from_the_first_block_that_a_client_has_timed():
    with closing(scratch_database()) as scratch:
        traffic = Traffic(scratch)
        traffic.add(Tally(0, 5, 9000, 1, 1, 0, True))
        traffic.add(Tally(1, 0, 100, 1, 1, 0, False))
        traffic.add(Tally(2, 1000, 100, 7, 7, 0, False))
        assert traffic.rates() is None
        traffic.add(Tally(3, 1004, 300, 10, 5, 0, False))
        traffic.add(Tally(4, 1010, 500, 30, 15, 0, False))
        assert traffic.rates() == Rates(10, 0.2, 4, 2, 80)
        assert [period.transactions_per_second for period in traffic.periods()] == [None, None, None, 2.5, 5]


def test_one_fetched_block_and_a_wrong_number_of_peers(eovkit):
    assert "taken on trust" in eovkit("advise", LEDGER.with_name("last.block")).out
    assert "from 1 to 32" in eovkit("advise", LEDGER, "--peers", 0).err
