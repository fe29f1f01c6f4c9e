"""Ledgers on disk, as operators have them: cut, tampered with, fetched, or made up."""

import io
import tarfile
import zipfile
from pathlib import Path

from msgspec.structs import replace

from eovkit.forensics.reading import opened_ledger
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Key
from eovkit.ledger.transaction import Read
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Org
from eovkit.wire.blocks import message_of, record_of

HOSTILE = '</script><img src=x onerror=alert(1)>\x1b[2J\u202e"\n'


def stored(blocks):
    return b"".join(map(record_of, blocks))


def tar_of(files, compress=bytes):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return compress(buffer.getvalue())


def zip_of(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def save(path, blocks):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(stored(blocks))
    return path


def save_fetched(path, block):
    path.write_bytes(message_of(block))
    return path


def unpacked_operation(name, folder):
    """The network's folder, from an archive in ledgers/operations."""
    with tarfile.open(Path(__file__).with_name("ledgers") / f"operations/{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
        return folder / Path(archive.getnames()[0]).parts[0]


def records_in(ledger):
    with opened_ledger(ledger) as source:
        return list(source.reader())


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


def commands_on(ledger, tx):
    """The five commands that read a ledger."""
    return [
        ["audit", ledger],
        ["explain", ledger, tx],
        ["diff", ledger, ledger],
        ["advise", ledger],
        ["view", ledger],
    ]
