"""Scores the suite's default run on the bugs of an adapter that was written from the docs alone.

Each case is made once, and put to the correct adapter and to each bug that no case has caught yet.
"""

import argparse
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from eovkit.suite.adapter import Adapter
from eovkit.suite.cases import DEFAULT_CASES, failure_of
from eovkit.suite.conform import batches_for
from eovkit.suite.vectors import load_vectors

SOURCE = Path(__file__).parents[2] / "conformance/adapters/from-docs"
PATIENCE = 120
"""Seconds, so that a busy machine cannot pass for a bug that hangs."""


def score(program: str, seed: int, only: list[str]) -> None:
    listing = subprocess.run([program, "-list"], capture_output=True, text=True, check=True).stdout
    rows = [line.split("\t") for line in listing.splitlines()]
    bugs = {name: profiles.split(",") for name, profiles, _ in rows if not only or name in only}
    with ExitStack() as running:
        correct = running.enter_context(Adapter([program], PATIENCE))
        left = {name: running.enter_context(Adapter([program, "-bug", name], PATIENCE)) for name in bugs}
        profiles = [one for one in correct.start().profiles if any(one in own for own in bugs.values())]
        for batch in batches_for(profiles, load_vectors(profiles=profiles), DEFAULT_CASES, seed):
            for single in batch.singly():
                if not (names := [name for name in left if batch.profile in bugs[name]]):
                    break
                (case,) = single.cases()
                for name in (name for name in names if failure_of(case, left[name])):
                    if failure := failure_of(case, correct):
                        sys.exit(f"The adapter fails {case} with no bug planted: {failure.message}")
                    print(f"{name:<36} {'edge' if single.edges else 'small':<6} {case}", flush=True)
                    del left[name]
    print(f"Caught {len(bugs) - len(left)} of {len(bugs)}.", *(f"Missed: {name}" for name in left), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bugs", nargs="*", help="by default, all")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        subprocess.run(["go", "build", "-C", SOURCE, "-o", program := f"{folder}/adapter", "."], check=True)
        score(program, arguments.seed, arguments.bugs)


if __name__ == "__main__":
    main()
