"""Where the shipped specs and traces are: inside an installed wheel, or at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parents[1]

SPEC = _ROOT / "spec"
TRACES = _ROOT / "traces"
LEDGER = TRACES / "ledger" / "blockfile_000000.xz"
