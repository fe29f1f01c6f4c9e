"""The modules of a spec folder: the user's own, over the shipped ones."""

import os
import re
from pathlib import Path

from eovkit.checking.files import SPEC, every_file
from eovkit.ledger.errors import InputError

EXPORT_MARK = ".eovkit-export"
"""A file in each folder that `eovkit specs --model` writes."""

# Folders with one of these hold copies of modules, which are not the user's.
_MARKS = (EXPORT_MARK, "pyvenv.cfg", "conda-meta")

# How TLC and its parser say where they stopped. An error of syntax has its line and its module far apart.
_PLACE = re.compile(r"[Ll]ine (\d+), col.*? (?:of module|in) (\w+)")
_SYNTAX_ERROR = re.compile(r"at line (\d+), column.*?Could not parse module (\w+)", re.DOTALL)


def module_paths(folder: Path) -> dict[str, Path]:
    """Every module that a model of the folder can use, by name."""
    own = modules_under(folder)
    return own if is_full_copy(folder) else modules_under(SPEC) | own


def is_full_copy(folder: Path) -> bool:
    """Such a folder may be of another version, so a module that it lacks must not be made up from ours."""
    shipped = modules_under(SPEC).keys()
    return len(shipped & modules_under(folder).keys()) > len(shipped) / 2


def replacements(folder: Path) -> list[str]:
    """Says which modules take the place of shipped ones, since a user may have hit on such a name by chance."""
    own, shipped = {} if is_full_copy(folder) else modules_under(folder), modules_under(SPEC)
    return [
        f"{path} takes the place of the shipped module {name}." for name, path in own.items() if name in shipped
    ]


def with_places(complaint: str, folder: Path) -> str:
    """Adds the files and lines that a complaint means, since the tools only saw copies."""
    paths, found = module_paths(folder), _SYNTAX_ERROR.findall(complaint) or _PLACE.findall(complaint)
    places = dict.fromkeys(f"{paths[module]}:{line}" for line, module in found if module in paths)
    lines = [complaint, *(f"  See {place}" for place in places)]
    if "Cannot find source file" in complaint and is_full_copy(folder):
        lines.append(f"  {folder} is a full copy of the specs, so it takes no module from eovkit.")
    return "\n".join(lines + [f"  {remark}" for remark in replacements(folder)])


def modules_under(folder: Path) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for path in sorted(every_file(folder, is_a_tools), key=str):
        if path.suffix != ".tla" or path.name.startswith(".") or "_TTrace_" in path.name:
            continue
        if (first := paths.setdefault(path.stem, path)) != path:
            raise InputError(f"{path}: a module of this name is also in {first}")
    return paths


def is_a_tools(folder: Path) -> bool:
    """Whether a tool made the folder, for its own use."""
    name = folder.name
    is_named_so = name.startswith(".") or name.endswith(".toolbox") or name in ("site-packages", "node_modules")
    return is_named_so or any(os.access(folder / mark, os.F_OK) for mark in _MARKS)
