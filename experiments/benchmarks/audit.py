"""Measures `eovkit audit`, whole process. Every figure is a ratio within this one run.

python experiments/benchmarks/audit.py speed [LEDGER]    its share of the signature ceiling
python experiments/benchmarks/audit.py growth            time and memory at ten times the size
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from eovkit.forensics.reading import opened_ledger
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import Read
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Org
from eovkit.wire.blocks import record_of
from eovkit.wire.envelopes import channel_of, decode_block

ENGINES = ("serial", "pipelined")
THREADS, BLOCK_SIZE = 2, 100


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


def run_audit(ledger: Path, engine: str) -> tuple[float, float]:
    """Seconds, and peak memory in MiB. A child inherits its parent's peak, so a bare Python starts it."""
    launcher = (
        "import resource, subprocess, sys, time; started = time.perf_counter();"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    audit = [str(Path(sys.executable).with_name("eovkit")), "audit", str(ledger), "--engine", engine]
    seconds, peak = subprocess.check_output([sys.executable, "-c", launcher, *audit]).split()
    return float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def ceiling_seconds(signatures: int) -> float:
    """How long two threads take to verify that many P-256 signatures, and do nothing else."""
    key, algorithm, message = ec.generate_private_key(ec.SECP256R1()), ec.ECDSA(hashes.SHA256()), os.urandom(1000)
    public, signature = key.public_key(), key.sign(message, algorithm)

    def verify(count: int) -> None:
        for _ in range(count):
            public.verify(signature, message, algorithm)

    started = time.perf_counter()
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(verify, [signatures // THREADS] * THREADS))
    return time.perf_counter() - started


def speed(ledger: Path, rounds: int) -> None:
    with opened_ledger(ledger) as source:
        raws = list(source.blocks())
    transactions = [tx for raw in raws for tx in decode_block(raw, channel_of(raw)).transactions]
    signatures = sum(1 + len(tx.endorsements) for tx in transactions)
    ceilings, times = [], {engine: list[float]() for engine in ENGINES}
    for _ in range(rounds):
        ceilings.append(ceiling_seconds(signatures))
        for engine in ENGINES:
            times[engine].append(run_audit(ledger, engine)[0])
    print(f"{len(transactions):,} transactions, {signatures:,} signatures; medians of {rounds} rounds")
    print_rates(len(transactions), ceilings, times)


def print_rates(transactions: int, ceilings: list[float], times: dict[str, list[float]]) -> None:
    ceiling = statistics.median(ceilings)
    print(f"  ceiling    {transactions / ceiling:7,.0f} a second")
    for engine, rounds in times.items():
        seconds = statistics.median(rounds)
        print(f"  {engine:<10} {transactions / seconds:7,.0f} a second, {ceiling / seconds:.2f} of the ceiling")


def growth(folder: Path, size: int) -> None:
    print(f"From {size:,} to {10 * size:,} transactions")
    for hot in (False, True):
        ledgers = [forge_ledger(folder / f"ledger-{count}", count, hot) for count in (size, 10 * size)]
        for engine in ENGINES:
            (short, small), (long, large) = (run_audit(ledger, engine) for ledger in ledgers)
            print(
                f"  {'one hot key' if hot else 'distinct keys':<14} {engine:<10} "
                f"time x{long / short:.1f} ({short:.1f} to {long:.1f} s), memory {small:.0f} to {large:.0f} MiB"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["speed", "growth"])
    parser.add_argument("ledger", nargs="?", type=Path, help="for speed; by default one is forged")
    parser.add_argument("--transactions", type=int, default=6000, help="in the smaller forged ledger")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        if arguments.measure == "growth":
            growth(Path(name), arguments.transactions)
        else:
            ledger = arguments.ledger or forge_ledger(Path(name) / "ledger", arguments.transactions, hot=False)
            speed(ledger, arguments.rounds)


if __name__ == "__main__":
    main()
