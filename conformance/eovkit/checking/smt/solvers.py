"""Puts a script to Z3 or cvc5. Limits count a solver's own steps, so a busy machine gives the same answer.

Each is imported when first asked, since Z3 is slow to load and cvc5 is an extra.
"""

import signal
import subprocess
import sys
from typing import Literal

from eovkit.ledger.errors import ToolError

Answer = Literal["unsat", "sat", "unknown"]

_MILLION = 10**6
_LAST_RESORT_MILLISECONDS = 600_000  # for the parts of a solver that count no steps
_CVC5_STEPS, _CVC5_SECONDS = 200_000, 5.0
_STRATEGIES: list[tuple[float, dict[str, bool | int]]] = [
    (0.1, {"mbqi": False}),
    (0.1, {"mbqi": False, "relevancy": 0}),
    (0.1, {"mbqi": True}),
    (0.1, {"ematching": False}),
    (1, {"mbqi": False, "random_seed": 1}),
    (1, {"mbqi": True, "random_seed": 1}),
]
"""Each with its share of the effort. Quantifiers are instantiated by matching terms, from models, or both."""


def z3_version() -> str:
    try:
        import z3
    except Exception as error:  # it raises a kind of its own if its library does not load
        raise ToolError(f"Z3 does not load: {error}") from None
    return f"Z3 {z3.get_version_string()}"


def cvc5_version() -> str:
    try:
        import cvc5
    except ImportError:
        raise ToolError("cvc5 is not installed. In eovkit's folder, run: pip install '.[cvc5]'") from None
    return f"cvc5 {cvc5.__version__}"


def ask_z3(script: str, effort: float) -> Answer:
    """Threads can do this side by side. Z3 must not catch Ctrl-C, which it would pass off as "unknown"."""
    import z3

    for share, options in _STRATEGIES:
        solver = z3.SimpleSolver(ctx=z3.Context())
        solver.set(auto_config=False, ctrl_c=False, timeout=_LAST_RESORT_MILLISECONDS)
        solver.set(rlimit=int(share * effort * _MILLION), **options)
        try:
            solver.from_string(script)
            answer = solver.check()
        except z3.Z3Exception as error:
            raise ToolError(f"Z3 failed: {error}") from None
        if answer != z3.unknown:
            return "unsat" if answer == z3.unsat else "sat"
    return "unknown"


def ask_cvc5(script: str) -> Answer:
    """In its own process: cvc5 holds the interpreter's lock, and on some scripts heeds none of its limits."""
    command = [sys.executable, "-P", "-m", __name__, str(_CVC5_SECONDS)]
    process = subprocess.run(command, input=script, capture_output=True, text=True)
    printed = process.stdout.strip()
    if process.returncode == -signal.SIGPROF or printed.startswith("unknown"):
        return "unknown"
    if process.returncode or printed not in ("unsat", "sat"):
        raise ToolError(f"cvc5 failed, with status {process.returncode}: {(printed + process.stderr)[-300:]}")
    return "unsat" if printed == "unsat" else "sat"


def run_cvc5(script: str, seconds: float) -> None:
    """The system ends this process once it has used so much processor time."""
    import cvc5

    signal.setitimer(signal.ITIMER_PROF, seconds)
    solver = cvc5.Solver(cvc5.TermManager())
    solver.setOption("rlimit-per", str(_CVC5_STEPS))
    solver.setOption("enum-inst", "true")
    parser = cvc5.InputParser(solver)
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, script, "obligation")
    while not (command := parser.nextCommand()).isNull():
        print(command.invoke(solver, parser.getSymbolManager()), end="", flush=True)


if __name__ == "__main__":
    run_cvc5(sys.stdin.read(), float(sys.argv[1]))
