"""Ledgers on disk, as operators have them: cut, tampered with, fetched, or made up."""

from fabric_protos.common import common_pb2
from msgspec.structs import replace

from eovkit.ledger.codes import Code
from eovkit.ledger.state import Key
from eovkit.ledger.transaction import Read
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Org
from eovkit.wire.blocks import record_of

HOSTILE = '</script><img src=x onerror=alert(1)>\x1b[2J\u202e"\n'


def save(path, blocks):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(map(record_of, blocks)))
    return path


def save_fetched(path, block):
    header = {"number": block.number, "previous_hash": block.previous_hash, "data_hash": block.data_hash}
    message = common_pb2.Block(
        header=header, data={"data": block.envelopes}, metadata={"metadata": block.metadata}
    )
    path.write_bytes(message.SerializeToString())
    return path


def with_slot(block, index, value):
    return replace(block, metadata=(*block.metadata[:index], value, *block.metadata[index + 1 :]))


def founded(*contracts):
    """A forge, and blocks 0 and 1 of a channel with these contracts."""
    forge = Forge([Org("Org1")])
    genesis = forge.block(forge.config())
    return forge, [genesis, forge.block(*(forge.define(name, all_of("Org1.peer")) for name in contracts))]


def hostile_ledger(path):
    """Transaction 2:1 loses to 2:0. Their contract, function and key all try to be more than text."""
    forge, blocks = founded(HOSTILE)
    key = Key(HOSTILE, "", HOSTILE.encode())
    calls = [
        forge.invoke(HOSTILE, [Read(key, None)], {key: b"v"}, function=HOSTILE.encode() + b"\xff") for _ in "ab"
    ]
    return save(path, [*blocks, forge.block(*calls)])


def contended_blocks(forge, count, size):
    """In each block, every other transaction loses to the one before. They are unendorsed, to be quick to make."""
    for number in range(count):
        keys = [Key("cc", "", b"account-%d" % ((number * size + slot) // 2)) for slot in range(size)]
        envelopes = [forge.invoke("cc", [Read(key, None)], {key: b"v"}, endorsers=[]) for key in keys]
        yield forge.block(*envelopes, codes=[Code.VALID, Code.MVCC_READ_CONFLICT] * (size // 2))
