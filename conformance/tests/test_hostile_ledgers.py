"""Ledgers past a limit are refused in little time and memory, and no changed byte gives a traceback or a pass."""

import gzip
import io
import lzma
import resource
import subprocess
import sys
import tarfile
import tracemalloc
import zipfile
from itertools import islice
from random import Random

import pytest
from msgspec.structs import replace

from eovkit.checking.files import LEDGER
from eovkit.ledger.errors import InputError
from eovkit.wire.blocks import RawBlock, message_of
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.protobuf import varint
from ledger_files import commands_on, stored, tar_of, zip_of

BLOCKS = list(islice(read_blocks(LEDGER), 11))
GENESIS = stored(BLOCKS[:1])

# The imports come first. Then each command has so many seconds of CPU time, and up to one more.
CAPPED = """
import math, resource, sys, time
from typer.testing import CliRunner
from eovkit.api import advise, audit_ledger, diff, explain, view
from eovkit.cli.main import app
for line in sys.stdin:
    cap = math.ceil(time.process_time()) + int(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_CPU, (cap, resource.RLIM_INFINITY))
    run = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    print(run.exit_code, " ".join(run.output.split()), flush=True)
"""


def empty_envelopes(count):
    return RawBlock(0, b"", bytes(32), (b"",) * count, (b"",))


def tar_header(size, kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo("member")
    entry.size, entry.type = size, kind
    return entry.tobuf(tarfile.GNU_FORMAT)


def zeros(mebibytes):
    return gzip.compress(bytes(2**20)) * mebibytes


def zip_that_claims(size):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("blockfile_000000", GENESIS)
        archive.infolist()[0].file_size = size
    return buffer.getvalue()


def nested(depth):
    return zip_of({"inner": nested(depth - 1)}) if depth else GENESIS


# One second is the aim. A busy machine can miss it, so CI's cap only ends a command that would not stop.
@pytest.mark.parametrize("seconds", [20, pytest.param(1, marks=pytest.mark.long)])
def test_every_command_refuses_a_ledger_past_each_limit_under_caps_on_memory_and_cpu_time(tmp_path, seconds):
    fetched_header = message_of(replace(empty_envelopes(0), metadata=()))
    past_a_limit = {
        lzma.compress(stored([empty_envelopes(2**21)]), preset=0): "limit of 100,000 transactions",
        gzip.compress(
            fetched_header + b"\x12" + varint(2**25) + b"\x0a\0" * 2**24
        ): "limit of 100,000 transactions",
        gzip.compress(fetched_header) + zeros(300): "limit for a compressed file",
        gzip.compress(GENESIS + varint(200 * 2**20)) + zeros(200): "limit for a compressed file",
        gzip.compress(tar_header(2**34) + GENESIS) + zeros(100): "limit of 200 times its size",
        gzip.compress(tar_header(2**30) + GENESIS) + zeros(1024): "limit of 200 times its size",
        gzip.compress(tar_header(2**30, tarfile.XHDTYPE)) + zeros(1024): "header is larger than the limit",
        zip_that_claims(2**31): "limit of 200 times its size",
        nested(6): "limit of 4 archives deep",
    }
    causes = {"/dev/zero": "no block starts there", tmp_path / "huge": "limit of 256 MiB"}
    with (tmp_path / "huge").open("wb") as file:
        file.write(fetched_header)
        file.truncate(2**33)
    for number, (content, cause) in enumerate(past_a_limit.items()):
        (tmp_path / str(number)).write_bytes(content)
        causes[tmp_path / str(number)] = cause
    commands = [(command, cause) for path, cause in causes.items() for command in commands_on(path, "0:0")]
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, str(seconds)],
        input="\n".join(" ".join(map(str, command)) for command, _ in commands),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    for (command, cause), line in zip(commands, run.stdout.splitlines(), strict=True):
        assert line.startswith(f"2 eovkit: {command[1]}") and cause in line, line


def test_an_oversized_fetched_block_is_refused_before_it_is_read(tmp_path):
    with (huge := tmp_path / "huge").open("wb") as file:
        file.write(message_of(empty_envelopes(0)))
        file.truncate(2**33)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit of 256 MiB"):
            next(read_blocks(huge))
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def mutated(random, data):
    """Near the start half the time, where the lengths and headers are."""
    at = random.randrange(min(len(data), random.choice([120, len(data)])))
    kinds = [
        data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :],
        data[:at] + random.choice([b"\0", b"\xff" * 5, random.randbytes(9)]) + data[at + 1 :],
        data[:at] + data[at + random.randint(1, 40) :],
        data[:at],
    ]
    return random.choice([kind for kind in kinds if kind != data])


def inside_an_envelope(random):
    """The lengths and the data hash are put right, so that the change reaches the decoders."""
    block = random.choice(BLOCKS)
    envelopes, slot = list(block.envelopes), random.randrange(len(block.envelopes))
    data, at = envelopes[slot], random.randrange(len(envelopes[slot]))
    envelopes[slot] = data[:at] + bytes([data[at] ^ random.randint(1, 255)]) + data[at + 1 :]
    block = replace(block, envelopes=tuple(envelopes))
    block = replace(block, data_hash=block.computed_data_hash())
    return {"blockfile_000000": stored([*BLOCKS[: block.number], block, *BLOCKS[block.number + 1 :]])}


def in_the_framing(random):
    """The last file is changed, since only there can damage pass for the ledger's end."""
    name, tail = random.choice(
        [
            ("blockfile_000001", stored(BLOCKS[9:])),
            ("blockfile_000001.gz", gzip.compress(stored(BLOCKS[9:]), mtime=0)),
            ("blockfile_000001.xz", lzma.compress(stored(BLOCKS[9:]), preset=0)),
            ("tail.tar", tar_of({"blockfile_000001": stored(BLOCKS[9:])})),
            ("tail.zip", zip_of({"blockfile_000001": stored(BLOCKS[9:])})),
            ("10.pb", message_of(BLOCKS[10])),
        ]
    )
    before = {"9.pb": message_of(BLOCKS[9])} if name == "10.pb" else {}
    return {"blockfile_000000": stored(BLOCKS[:9]), **before, name: mutated(random, tail) or b"\0"}


@pytest.mark.parametrize("change", [inside_an_envelope, in_the_framing])
@pytest.mark.parametrize(
    "seeds", [range(12), *(pytest.param(range(n, n + 250), marks=pytest.mark.long) for n in range(12, 1012, 250))]
)
def test_changed_bytes_give_no_traceback_and_no_false_pass(eovkit, tmp_path, change, seeds):
    for seed in seeds:
        (folder := tmp_path / str(seed)).mkdir()
        for name, content in change(Random(seed)).items():
            (folder / name).write_bytes(content)
        runs = [eovkit(*command, "--json") for command in commands_on(folder, "10:1")]
        assert all(run.status in (0, 1, 2) and run.json for run in runs), seed
        if runs[0].status == 0:
            # Nothing checks such bytes as a gzip file's time. All that Fabric recorded must then be unchanged.
            assert change is in_the_framing, seed
            assert runs[0].json["last_hash"] == BLOCKS[10].header_hash().hex(), seed
            assert (runs[0].json["compared_hashes"], runs[0].json["signed_blocks"]) == (10, 10), seed
