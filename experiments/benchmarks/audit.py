"""Measures `eovkit audit`, whole process. Every figure is a ratio within this one run.

python experiments/benchmarks/audit.py speed [LEDGER]    its share of the ceiling, and what cannot be spread
python experiments/benchmarks/audit.py growth            time and memory at ten times the size
python experiments/benchmarks/audit.py index [LEDGER]    questions with an index, at one size and at ten times it
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from eovkit.drivers.engines import Engine
from eovkit.drivers.workers import CORES
from eovkit.forensics.reading import opened_ledger
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import Read
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Org
from eovkit.wire.blocks import RawBlock, record_of
from eovkit.wire.envelopes import channel_of, decode_block

ENGINES: tuple[Engine, ...] = ("serial", "pipelined")
BLOCK_SIZE = 100

COMMAND = """
import atexit, os, sys
from eovkit.cli.main import main
atexit.register(lambda: print(sum(os.times()[:2]), sum(os.times()[2:4]), file=sys.stderr))
sys.exit(main())
"""
"""The command `eovkit`, which ends by telling its own processor time and its workers'."""

LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
run = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
if run.returncode:
    sys.exit(run.stderr or f"it ends with status {run.returncode}")
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - started, *run.stderr.split()[-2:], peak)
"""
"""A child inherits its parent's peak of memory, so a bare Python starts it."""


class Cost(NamedTuple):
    seconds: float
    main: float
    """Processor time of the main process, in all its threads. More cores would not share it."""
    workers: float = 0
    """Processor time of the others."""
    mebibytes: float = 0
    """The peak of the largest process."""


def forge_ledger(path: Path, transactions: int, hot: bool) -> Path:
    """Each transaction has three signatures, and reads and writes one key: its own, or the one hot key."""
    forge = Forge([Org("Org1"), Org("Org2")])
    with path.open("wb") as file:
        file.write(record_of(forge.block(forge.config())))
        file.write(record_of(forge.block(forge.define("cc", all_of("Org1.peer", "Org2.peer")))))
        for number in range(2, 2 + transactions // BLOCK_SIZE):
            version = Position(number - 1, 0) if hot and number > 2 else None
            keys = [Key("cc", "", b"hot" if hot else b"%d-%d" % (number, slot)) for slot in range(BLOCK_SIZE)]
            envelopes = [forge.invoke("cc", [Read(key, version)], {key: b"v" * 100}) for key in keys]
            file.write(record_of(forge.block(*envelopes)))
    return path


def run_command(*arguments: object) -> Cost:
    command = [sys.executable, "-c", LAUNCHER, sys.executable, "-c", COMMAND, *map(str, arguments)]
    seconds, main, workers, peak = map(float, subprocess.check_output(command).split())
    return Cost(seconds, main, workers, peak / (2**20 if sys.platform == "darwin" else 2**10))


def ceiling_cost(signatures: int) -> Cost:
    """What a thread on each core takes to verify that many P-256 signatures, and do nothing else."""
    key, algorithm, message = ec.generate_private_key(ec.SECP256R1()), ec.ECDSA(hashes.SHA256()), os.urandom(1000)
    public, signature = key.public_key(), key.sign(message, algorithm)

    def verify(count: int) -> None:
        for _ in range(count):
            public.verify(signature, message, algorithm)

    started, used = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(verify, [signatures // CORES] * CORES))
    return Cost(time.perf_counter() - started, time.process_time() - used)


def compare(raws: list[RawBlock], rounds: int, measure: Callable[[Engine], Cost]) -> None:
    """Each round measures the ceiling and then each engine, so that each ratio is of neighbours in time."""
    counts = [1 + len(tx.endorsements) for raw in raws for tx in decode_block(raw, channel_of(raw)).transactions]
    ceilings, costs = list[Cost](), {engine: list[Cost]() for engine in ENGINES}
    for _ in range(rounds):
        ceilings.append(ceiling_cost(sum(counts)))
        for engine in ENGINES:
            costs[engine].append(measure(engine))

    print(f"{len(counts):,} transactions, {sum(counts):,} signatures, {CORES} cores; medians of {rounds} rounds")
    print(f"  ceiling    {len(counts) / median(one.seconds for one in ceilings):7,.0f} a second")
    for engine, runs in costs.items():
        pairs = list(zip(ceilings, runs, strict=True))
        signatures = median(ceiling.main / (run.main + run.workers) for ceiling, run in pairs)
        unspread = median(run.main / (run.main + run.workers) for run in runs)
        print(
            f"  {engine:<10} {len(counts) / median(run.seconds for run in runs):7,.0f} a second, "
            f"{median(ceiling.seconds / run.seconds for ceiling, run in pairs):.2f} of the ceiling. "
            f"Of its processor time, {signatures:.2f} is signatures and {unspread:.2f} cannot be spread"
        )
    gain = median(serial.seconds / piped.seconds for serial, piped in zip(*costs.values(), strict=True))
    print(f"  pipelined is {gain:.2f} times as fast as serial")


def speed(ledger: Path, rounds: int) -> None:
    with opened_ledger(ledger) as source:
        raws = list(source.blocks())
    compare(raws, rounds, lambda engine: run_command("audit", ledger, "--engine", engine))


def growth(folder: Path, size: int) -> None:
    print(f"From {size:,} to {10 * size:,} transactions")
    for hot in (False, True):
        ledgers = [forge_ledger(folder / f"ledger-{count}", count, hot) for count in (size, 10 * size)]
        for engine in ENGINES:
            (short, *_, small), (long, *_, large) = (
                run_command("audit", one, "--engine", engine) for one in ledgers
            )
            print(
                f"  {'one hot key' if hot else 'distinct keys':<14} {engine:<10} "
                f"time x{long / short:.1f} ({short:.1f} to {long:.1f} s), memory {small:.0f} to {large:.0f} MiB"
            )


def index(ledgers: Iterable[Path], folder: Path, rounds: int) -> None:
    """`explain` is set against an audit of the first ledger, since it should not grow with the others."""

    def show(name: str, cost: Cost, note: str = "") -> None:
        used = f"{cost.seconds:7.2f} s, {cost.main + cost.workers:7.2f} s of CPU, {cost.mebibytes:4.0f} MiB"
        print(f"  {name:<24} {used}{note}", flush=True)

    audit = None
    for place, ledger in enumerate(ledgers):
        kept, count = ("--index", folder / f"index-{place}"), 0
        with opened_ledger(ledger) as source:
            for last in source.blocks():
                count += len(last.envelopes)
        tx_id = decode_block(last, channel_of(last)).transactions[-1].tx_id
        print(f"{count:,} transactions; `explain` is the median of {rounds} rounds")
        if not audit:
            show("audit, with no index", audit := run_command("audit", ledger))
        show("audit, making the index", run_command("audit", ledger, *kept))
        show("audit again", run_command("audit", ledger, *kept))
        runs = []
        for _ in range(rounds):
            if ledger.is_relative_to(folder):
                os.utime(ledger)  # or it would be spared a look at the file
            runs.append(run_command("explain", ledger, tx_id, *kept))
        cost = Cost(*map(median, zip(*runs, strict=True)))
        shares = audit.seconds / cost.seconds, (audit.main + audit.workers) / (cost.main + cost.workers)
        show(
            "explain",
            cost,
            "; 1/{:.0f} of the first audit's time, and 1/{:.0f} of its CPU time".format(*shares),
        )
        show("advise", run_command("advise", ledger, *kept))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["speed", "growth", "index"])
    parser.add_argument("ledger", nargs="?", type=Path, help="for speed or index; by default one is forged")
    parser.add_argument(
        "--transactions", type=int, default=60_000, help="in the largest forged ledger; for index, the smaller"
    )
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        if arguments.measure == "growth":
            growth(Path(name), arguments.transactions // 10)
        elif arguments.measure == "index":
            sizes = arguments.transactions, arguments.transactions * 10
            forged = (forge_ledger(Path(name) / f"ledger-{count}", count, hot=False) for count in sizes)
            index([arguments.ledger] if arguments.ledger else forged, Path(name), arguments.rounds)
        else:
            ledger = arguments.ledger or forge_ledger(Path(name) / "ledger", arguments.transactions, hot=False)
            speed(ledger, arguments.rounds)


if __name__ == "__main__":
    main()
