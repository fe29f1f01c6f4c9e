"""BigchainDB without its engines: its checks, parallel validation and pipelining."""

from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Event

import pytest
from msgspec.structs import replace

from eovkit.hybrids.bigchaindb.node import Pipeline
from eovkit.hybrids.bigchaindb.rules import Operation, Recent, judge, judge_block
from eovkit.hybrids.rpc import Refused
from eovkit.hybrids.values import User

ANN, BOB = User(), User()
CREATE = ANN.sign(Operation("car", None, ANN.name, ""))


def transfer(source, giver=ANN, taker=BOB, asset="car"):
    return giver.sign(Operation(asset, source.id, taker.name, ""))


SALE, THEFT = transfer(CREATE), transfer(CREATE, giver=BOB)


class Nothing:
    def entry(self, tx_id):
        return None

    def is_claimed(self, claim):
        return False


@pytest.mark.parametrize(
    ("block", "codes"),
    [
        ([SALE, transfer(SALE, BOB, ANN)], ["VALID", "VALID"]),
        ([SALE, transfer(CREATE, taker=ANN)], ["VALID", "DOUBLE_SPEND"]),
        ([BOB.sign(Operation("car", None, BOB.name, ""))], ["DOUBLE_SPEND"]),
        ([THEFT, transfer(THEFT, BOB), SALE], ["NOT_THE_OWNER", "NO_SUCH_INPUT", "VALID"]),
        ([transfer(CREATE, asset="house")], ["NO_SUCH_INPUT"]),
        ([CREATE, SALE, SALE], ["VALID"]),
        ([replace(SALE, signature=CREATE.signature), SALE], ["VALID"]),
    ],
)
def test_transactions_after_a_create_get_their_codes(block, codes):
    history = Recent(Nothing(), judge_block(1, [CREATE], Nothing()))
    assert [entry.code for entry in judge_block(2, block, history)] == codes


@pytest.mark.parametrize("seed", range(5))
def test_assets_in_parallel_get_the_codes_of_one_at_a_time(seed):
    random, block = Random(seed), []
    for number in range(60):
        spends = random.choice(block[-6:]).id if number > 2 else None
        owner, signer = random.choices([ANN, BOB], [9, 1], k=2)
        block.append(signer.sign(Operation(random.choice("aab"), spends, owner.name, str(number))))
    serial = Recent(Nothing())
    for signed in block:
        serial.add(*judge_block(1, [signed], serial))
    with ThreadPoolExecutor(4) as pool:
        entries = judge_block(1, block, Nothing(), pool.map)
    assert [entry.code for entry in entries] == [entry.code for entry in serial.entries.values()]


@pytest.mark.parametrize(
    ("signed", "code"),
    [
        (replace(SALE, user="zz"), "BAD_SIGNATURE"),
        (ANN.sign({"asset": {"$ne": ""}, "spends": None, "owner": "", "data": ""}), "MALFORMED"),
        (ANN.sign(Operation("car", None, ANN.name, "x" * 500_000)), "TOO_LARGE"),
    ],
)
def test_a_bad_transaction_is_refused_before_any_block(signed, code):
    with pytest.raises(Refused, match=code):
        judge(signed, Nothing())


def test_a_block_is_decided_while_its_parent_is_unsettled_but_may_not_depend_on_it():
    class Slow(Nothing):
        def last_block(self):
            return 0, b""

        def block(self, height):
            return []

        def store(self, height, digest, entries):
            released.wait()
            stored.extend(entry.code for entry in entries)
            if height == 2:
                finished.set()

    released, finished, stored, pipeline = Event(), Event(), [], Pipeline(Slow(), 100, parallel=False)
    rival = BOB.sign(Operation("car", None, BOB.name, "")).encoded
    try:
        pipeline.finalize(1, [CREATE.encoded])
        pipeline.commit()
        assert pipeline.propose([SALE.encoded, rival]) == [rival]
        assert [pipeline.votes_for([one]) for one in (SALE.encoded, b"\xff", rival)] == [False, False, True]
        pipeline.finalize(2, [rival])
        assert stored == []
    finally:
        released.set()
    pipeline.commit()
    assert (finished.wait(60), stored) == (True, ["VALID", "DOUBLE_SPEND"])
    assert pipeline.votes_for([SALE.encoded])
