"""A live node is another process, so it gets a user's code by name."""

import sys
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path

from eovkit.drivers.variant import Variant
from eovkit.ledger.errors import InputError

_ADVICE = "A live node is another process, so put it in a module of its own, and import that"


def is_importable(module: str) -> bool:
    """Whether its name leads to a file, and to the one that this process has."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file or module in ("__main__", "__mp_main__"):
        return False
    if "." in module:
        return module.partition(".")[0] in sys.modules
    found = PathFinder.find_spec(module, [*sys.path, str(Path.cwd())])
    return found is None or found.origin == file


def module_folders() -> list[str]:
    """Where this process finds modules, such as beside its script."""
    return [str(Path(folder).absolute()) for folder in sys.path]


def require_importable(what: str, module: str, functions: Iterable[object]) -> None:
    names = vars(sys.modules[module]).values() if is_importable(module) else ()
    if not {*map(id, functions)} <= {*map(id, names)}:
        place = "a script or notebook" if module == "__main__" else f"{module}, which cannot be imported as it is"
        raise InputError(f"{what} is defined in {place}. {_ADVICE}")


def name_of(variant: Variant) -> str:
    """As MODULE:NAME, or empty for the reference."""
    if not variant.parts:
        return ""
    for module, held in list(sys.modules.items()):
        for name, value in list(getattr(held, "__dict__", {}).items()):
            if value is variant and is_importable(module):
                return f"{module}:{name}"
    raise InputError(f"the variant has no name at the top of a module, other than a script or notebook. {_ADVICE}")
