"""A user's code, which a command names as MODULE:NAME: finding it, knowing it again, and placing its faults."""

import ast
import importlib
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from importlib.util import find_spec
from inspect import isclass, isfunction, ismodule, signature
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias, cast

from eovkit.ledger.errors import InputError, ToolError
from eovkit.ledger.state import StateStore

if TYPE_CHECKING:
    from eovkit.storage.postgres import PostgresStore

OpenStore: TypeAlias = Callable[[Path], StateStore]


def load_named(what: str, name: str) -> object:
    """This runs the module, which may lie in the current folder."""
    module, attribute = module_in(name), name.partition(":")[2]
    if not all(part.isidentifier() for part in (*module.replace("-", "_").split("."), attribute)):
        raise InputError(f"there is no {what} {name}. Give MODULE:NAME, such as mine:{what} for the file mine.py")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return getattr(importlib.import_module(module), attribute)
    except (Exception, SystemExit) as error:  # the user's module may raise anything
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            cause = f"there is no module {error.name} in the current folder, {here}, or on PYTHONPATH"
        else:
            cause = placed(error, {module}) or f"{type(error).__name__}: {error}"
        raise InputError(f"cannot load the {what} {name}: {cause}") from None


def load_store(name: str) -> OpenStore:
    if is_postgres(name):
        require_extra("postgres", "psycopg_pool", "PostgreSQL")
        from eovkit.storage.postgres import PostgresStore, server_at

        server_at(None)
        return PostgresStore
    opener = load_named("store", name)
    try:
        signature(opener).bind(Path())  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be a class or a function that takes a folder, and gives a StateStore"
        ) from None
    return cast(OpenStore, opener)


def is_postgres(store: str) -> bool:
    return store.lower() in ("postgres", "postgresql")


def open_postgres(folder: Path | str, url: str | None = None) -> "PostgresStore":
    """A store in PostgreSQL, whose table this folder names. The server is by default that in EOVKIT_POSTGRES."""
    require_extra("postgres", "psycopg_pool", "PostgreSQL")
    from eovkit.storage.postgres import PostgresStore

    return PostgresStore(folder, url)


@contextmanager
def discarded_afterwards(opener: OpenStore | None, root: Path) -> Iterator[Path]:
    """For a scratch folder, whose stores may keep their state elsewhere."""
    try:
        yield root
    finally:
        if discard := getattr(opener, "discard", None):
            discard(root)


def require_extra(extra: str, module: str, purpose: str) -> None:
    if not find_spec(module):
        raise ToolError(f"{purpose} needs the extra `{extra}`. In eovkit's folder, run: pip install '.[{extra}]'")


def module_in(name: str) -> str:
    return name.partition(":")[0].removesuffix(".py")


def modules_around(names: Iterable[str]) -> set[str]:
    """These loaded modules, and those that they import from their own package or folder. None is eovkit's."""
    found, waiting = set[str](), [*names]
    while waiting:
        name = waiting.pop()
        if name in found or name.partition(".")[0] in ("eovkit", *sys.stdlib_module_names):
            continue
        found.add(name)
        if module := sys.modules.get(name):
            waiting += [other.__name__ for other in imported_by(module) if are_together(module, other)]
    return found


def imported_by(module: ModuleType) -> Iterable[ModuleType]:
    for held in [*vars(module).values()]:
        if ismodule(held):
            yield held
        elif (isclass(held) or isfunction(held)) and held.__module__ in sys.modules:
            yield sys.modules[held.__module__]
    # A constant does not say where it came from.
    package = getattr(module, "__package__", None) or ""
    for node in ast.walk(syntax_of(module)):
        if isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            if other := sys.modules.get(".".join(filter(None, [base, node.module]))):
                yield other


def are_together(one: ModuleType, other: ModuleType) -> bool:
    files = [getattr(module, "__file__", None) for module in (one, other)]
    is_beside = files[0] and files[1] and Path(files[0]).parent == Path(files[1]).parent
    return bool(is_beside) or one.__name__.partition(".")[0] == other.__name__.partition(".")[0]


def syntax_of(module: ModuleType) -> ast.Module:
    """Empty if it has no source."""
    file = Path(getattr(module, "__file__", None) or "")
    return ast.parse(file.read_bytes() if file.suffix == ".py" and file.is_file() else b"")


def digest_of_code(modules: Iterable[str]) -> str:
    """Comments and layout do not count."""
    sources = [ast.unparse(syntax_of(sys.modules[name])) for name in sorted(modules) if name in sys.modules]
    return sha256(ascii(sources).encode()).hexdigest()


def placed(error: BaseException, modules: set[str]) -> str:
    """The error, with the last line of these modules that it passed through. Empty if there is none."""
    places = [
        f"{frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") in modules
    ]
    return f"{places[-1]}: {type(error).__name__}: {error}" if places else ""
