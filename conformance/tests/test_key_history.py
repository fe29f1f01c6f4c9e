"""`eovkit history`, and what `explain` lists of a valid transaction."""

import base64
import json
import lzma
from hashlib import sha256
from itertools import islice

import pytest

from eovkit.api import Key, Position, history
from eovkit.checking.files import LEDGER
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.wire.blocks import CODES_SLOT
from eovkit.wire.blocks.files import read_blocks
from ledger_files import HOSTILE, founded, hostile_ledger, records_in, save, with_slot

CAR, PLAIN = Key("cc", "", b"\0car\0red\0002\0"), Key("cc", "", b"a")


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    forge, blocks = founded("cc")
    first = forge.invoke("cc", [Read(PLAIN, None)], {PLAIN: b"one", CAR: b"\xff\x00"}, function=b"make")
    loser = forge.invoke("cc", [Read(PLAIN, None)], {PLAIN: b"lost"})
    reads = [Read(PLAIN, Position(2, 0)), RangeRead("cc", b"x", b"y", True, ())]
    blocks += [forge.block(first, loser), forge.block(forge.invoke("cc", reads, {PLAIN: b"", CAR: b"sold"}))]
    return save(tmp_path_factory.mktemp("history") / "blocks", blocks)


def test_it_lists_the_valid_writes_with_their_values(eovkit, ledger):
    writes = eovkit("history", ledger, "cc", "a", "--json").json["writes"]
    assert [(one["position"], one["value"], one["deleted"]) for one in writes] == [
        ("2:0", "one", False),
        ("3:0", None, True),
    ]
    assert writes[0]["tx_id"] == records_in(ledger)[2].block.transactions[0].tx_id
    told = eovkit("history", ledger, "cc", "a").out
    assert "2 writes in blocks 0 to 3" in told and "cc.make" in told and "(deleted)" in told
    assert "0 writes" in eovkit("history", ledger, "cc", "b").out


@pytest.mark.parametrize(
    "typed",
    [
        "car(red, 2)",
        "car(red,2)",
        r"\x00car\x00red\x002\x00",
        r"\u0000car\u0000red\u00002\u0000",
        "\0car\0red\0002\0",
    ],
)
def test_a_composite_key_in_each_spelling(ledger, typed):
    writes = history(ledger, "cc", typed).writes
    assert [(one.value, one.encoding) for one in writes] == [("ff00", "hex"), ("sold", "text")]


@pytest.mark.live
def test_each_keys_last_write_is_what_the_real_peer_holds(tmp_path):
    expected = json.loads(lzma.decompress(LEDGER.with_name("expected.json.xz").read_bytes()))

    def last_write(contract, key, **options):
        return history(LEDGER, contract, key, index=tmp_path, **options).writes[-1]

    for contract, entries in expected["state"].items():
        for key, entry in list(entries.items())[::8]:
            write = last_write(contract, key)
            value = write.value.encode() if write.encoding == "text" else bytes.fromhex(write.value)
            assert (write.position, value) == (str(Position(*entry["version"])), base64.b64decode(entry["value"]))
    for name, entries in expected["hashed_state"].items():
        contract, collection = name.split("/")
        for digest, entry in list(entries.items())[:2]:
            write = last_write(contract, f"{collection}/#{digest}")
            assert (write.value, write.encoding) == (base64.b64decode(entry["value"]).hex(), "hash")
            assert last_write(contract, digest, collection=collection) == write


def test_a_private_key_is_found_by_its_name(tmp_path):
    """In the real ledger, 220:0 puts "0" there, and 221:0 puts "1"."""
    ledger = save(tmp_path / "blocks", islice(read_blocks(LEDGER), 220, 222))
    found = history(ledger, "ccor", "s101/a", collection="shared")
    assert [one.value for one in found.writes] == [sha256(value).hexdigest() for value in (b"0", b"1")]
    assert history(ledger, "ccor", "shared/s101/a") == found
    assert "Blocks before 220 are not here" in found.unknown[0]


def test_a_wrong_code_and_bad_input_change_the_status(eovkit, ledger, tmp_path):
    blocks = [record.raw for record in records_in(ledger)]
    wrong = save(tmp_path / "blocks", [*blocks[:2], with_slot(blocks[2], CODES_SLOT, bytes(2))])
    run = eovkit("history", wrong, "cc", "a")
    assert run.status == 1 and "2:1 is recorded as VALID" in run.out
    assert "LEDGER CONTRACT KEY" in eovkit("history", ledger, "cc").err
    assert "not UTF-8" in eovkit("history", ledger, "cc", "\udcff").err
    told = eovkit("history", hostile_ledger(tmp_path / "hostile"), HOSTILE, HOSTILE).out
    assert "1 write " in told and "\x1b" not in told


def test_explain_lists_what_a_valid_transaction_read_and_wrote(eovkit, ledger):
    told = eovkit("explain", ledger, "3:0").out
    for line in (
        "cc a, at version 2:0",
        "cc range [x, y), with 0 results",
        "cc a, deleted",
        "cc car(red, 2) = sold",
    ):
        assert line in told
    found = eovkit("explain", ledger, "2:0", "--json").json
    assert [(one["key"], one["version"]) for one in found["reads"]] == [("a", None)]
    assert {one["key"]: one["value"] for one in found["writes"]} == {"a": "one", CAR.name.decode(): "ff00"}
    assert "Wrote" not in eovkit("explain", ledger, "2:1").out
