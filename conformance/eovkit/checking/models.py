"""The list of models in models.toml, and the TLC configuration of each."""

import difflib
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import msgspec

from eovkit.checking.files import SPEC
from eovkit.checking.folders import is_full_copy, module_paths
from eovkit.checking.values import format_value
from eovkit.ledger.errors import InputError
from eovkit.storage.text import read_text, read_toml

FORMAT = 1
HOLDS = "holds"

# These go into a TLC configuration or a file name, so they must be names and nothing more.
Identifier = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z][A-Za-z0-9_]*\Z")]
Slug = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.-]*\Z", max_length=100)]
PlainText = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9 _.,:/+-]*\Z")]  # a configuration has no escapes
Fields = dict[str, Any]
AreaName = Literal["ordering", "validation", "pipeline", "commit", "sparse-block", "snapshot", "system"]


class Model(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """docs/reference/models.md explains each field."""

    table: ClassVar[str] = "models"

    name: Slug
    folder: Path
    area: AreaName
    module: Identifier
    about: str = ""
    expected: Identifier = HOLDS
    specification: Identifier = "MCSpec"
    view: Identifier = "vars"
    constants: dict[Identifier, bool | int | PlainText] = {}
    replace: dict[Identifier, Identifier] = {}
    invariants: tuple[Identifier, ...] = ()
    properties: tuple[Identifier, ...] = ()
    liveness: Identifier | None = None
    states: int | None = None
    variant: str = ""
    walks: Annotated[int, msgspec.Meta(ge=0)] = 0
    samples: Annotated[int, msgspec.Meta(ge=0)] = 0
    depth: Annotated[int, msgspec.Meta(ge=1)] = 400
    tour: bool = False
    deep: bool = False
    showcase: bool = False

    def __post_init__(self) -> None:
        checked = [*self.invariants, *self.properties, *filter(None, [self.liveness])]
        if not checked:
            raise ValueError("it checks no invariant or property")
        if HOLDS in checked:
            raise ValueError(f"no property may be named {HOLDS}, which is the outcome when none fails")
        if self.walks and self.liveness:
            raise ValueError("random walks cannot check liveness")
        if self.expected not in (HOLDS, *checked):
            raise ValueError(f"it expects {self.expected} to fail, but checks only {', '.join(checked)}")

    @property
    def place(self) -> str:
        """Where it is listed, for a message."""
        return place_of(self.folder, self.table, self.name)

    def configuration(self, exhaustive: bool = True) -> str:
        """A search that is not `exhaustive` keeps `action` in its states, and leaves liveness out."""
        lines = [f"SPECIFICATION {self.specification}", *self.constant_lines()]
        lines += [f"INVARIANT {name}" for name in self.invariants]
        lines += [f"PROPERTY {name}" for name in self.properties]
        if exhaustive:
            lines.append(f"PROPERTY {self.liveness}" if self.liveness else f"VIEW {self.view}")
        return "\n".join(lines) + "\n"

    def constant_lines(self) -> list[str]:
        lines = [f"CONSTANT {name} = {format_value(value)}" for name, value in self.constants.items()]
        return lines + [f"CONSTANT {name} <- {other}" for name, other in self.replace.items()]

    def modules(self) -> dict[str, str]:
        """The text of every module that it can use, by name."""
        paths = module_paths(self.folder)
        if self.module not in paths:
            raise InputError(f"{self.place}: model {self.name} needs {self.module}.tla, which is not there")
        return {name: read_text(path) for name, path in paths.items()}

    def sources(self) -> list[str]:
        """The text of its module, and of all that this extends."""
        modules, names = self.modules(), [self.module]
        for name in names:
            for extended in re.findall(r"\bEXTENDS\s+(\w+(?:\s*,\s*\w+)*)", without_comments(modules[name])):
                names += [other for other in re.findall(r"\w+", extended) if other in modules.keys() - names]
        return [modules[name] for name in names]


def without_comments(text: str) -> str:
    return re.sub(r"\(\*.*?\*\)|\\\*[^\n]*", " ", text, flags=re.DOTALL)


def place_of(folder: Path, table: str, name: str) -> str:
    """The line of models.toml that starts an entry, or else the folder. TOML's parser keeps no lines."""
    if not (path := folder / "models.toml").is_file():
        return str(folder)
    entry = rf"""["']?{re.escape(name)}["']?[ \t]*"""
    for start in (rf"\[[ \t]*{table}[ \t]*\.[ \t]*{entry}[].]", rf"({table}\.)?{entry}=[ \t]*{{"):
        if found := re.search(rf"^[ \t]*{start}", text := read_text(path), re.MULTILINE):
            return f"{path}:{len(text[: found.end()].splitlines())}"
    return str(folder)


class _Manifest(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    models: dict[str, Fields] = {}
    templates: dict[str, Fields] = {}
    proofs: dict[str, Fields] = {}
    theorems: dict[str, Fields] = {}


Listed = TypeVar("Listed", bound=Model)

_NOT_INHERITED = ("about", "states", "showcase", "tour", "samples")


def load_models(folder: Path | str = SPEC, *, with_shipped: bool = False) -> list[Model]:
    """The models that a spec folder lists. `with_shipped` adds the other shipped ones, on the folder's modules."""
    return load_table(Path(folder), Model, with_shipped)


def load_table(folder: Path, kind: type[Listed], with_shipped: bool) -> list[Listed]:
    table, shipped = kind.table, shipped_manifest()
    if folder.is_file():
        raise InputError(f"{folder}: is a file. Name the folder that holds models.toml")
    manifest = shipped if folder == SPEC else read_manifest(folder / "models.toml")
    models, own_bases, shipped_bases = [], bases_in(manifest, table), bases_in(shipped, table)
    for name, fields in getattr(manifest, table).items():
        try:
            settings = inherit(fields, own_bases, shipped_bases, ())
            models.append(msgspec.convert(settings | {"name": name, "folder": folder}, kind))
        except ValueError as error:
            raise InputError(f"{place_of(folder, table, name)}: model {name}: {error}") from None
    if not with_shipped or is_full_copy(folder):
        return models
    taken = {model.name.lower() for model in models}
    others = (one for one in load_table(SPEC, kind, with_shipped=False) if one.name.lower() not in taken)
    return [*(msgspec.structs.replace(one, folder=folder) for one in others), *models]


@cache
def shipped_manifest() -> _Manifest:
    return read_manifest(SPEC / "models.toml")


def read_manifest(path: Path) -> _Manifest:
    try:
        manifest = msgspec.convert(read_toml(path), _Manifest)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if manifest.version != FORMAT:
        raise InputError(f"{path}: has format {manifest.version}, and this eovkit reads {FORMAT}")
    return manifest


def bases_in(manifest: _Manifest, table: str) -> dict[str, Fields]:
    return {**getattr(manifest, table), **manifest.templates}


def inherit(fields: Fields, own: dict[str, Fields], shipped: dict[str, Fields], seen: tuple[str, ...]) -> Fields:
    """An entry's fields over those of the one that it is `like`. Tables merge, and all else replaces."""
    if "like" not in fields:
        return fields
    base = str(fields["like"])
    if base in shipped and own.get(base, fields) is fields:
        # Only the user may leave a model of theirs out of a check.
        taken = inherit(shipped[base], shipped, {}, ()) | {"deep": False}
    elif base not in own:
        close = difflib.get_close_matches(base, own | shipped)
        hint = f". Did you mean {' or '.join(close)}?" * bool(close)
        raise ValueError(f"it is like {base}, which is neither a template nor a model{hint}")
    elif base in seen:
        raise ValueError(f"`like` goes in a circle, through {base}")
    else:
        taken = inherit(own[base], own, shipped, (*seen, base))
    merged = {key: value for key, value in taken.items() if key not in _NOT_INHERITED}
    for key, value in fields.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_tables else value
    del merged["like"]
    return merged


def pick(models: Sequence[Listed], names: Sequence[str]) -> list[Listed]:
    """The models with these names, in any letter case."""
    by_name = {model.name.lower(): model for model in models}
    for name in names:
        if name.lower() not in by_name:
            close = [known for known in by_name if known.startswith(name.lower())]
            close = close or difflib.get_close_matches(name.lower(), by_name)
            hint = f"Did you mean {' or '.join(close[:4])}?" if close else "`eovkit models` lists them."
            raise InputError(f"there is no model {name}. {hint}")
    return [by_name[name] for name in dict.fromkeys(name.lower() for name in names)]
