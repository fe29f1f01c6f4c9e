"""A model as files that plain TLC and the TLA+ extension of VS Code run without eovkit."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from eovkit.checking.check import walk_options, wants_all_cores
from eovkit.checking.folders import EXPORT_MARK
from eovkit.checking.models import HOLDS, Model
from eovkit.checking.searches import Search, plan_for, with_sound_view
from eovkit.checking.syntax import Syntax
from eovkit.checking.tlc import STACK_SIZE, require_constants
from eovkit.ledger.errors import InputError


class Export(NamedTuple):
    files: dict[str, str]
    """The text of each, by name."""
    module: str
    config: str
    workspace: str
    options: Sequence[str]
    """For TLC. A configuration cannot ask for random walks."""
    caveats: list[str]
    """How a plain run differs from eovkit's."""


def export(model: Model) -> Export:
    if type(model) is not Model:
        raise InputError(f"{model.name} is no model for TLC, so it has no configuration")
    modules = model.modules()
    syntax, searches = Syntax(model, modules), plan_for(model).searches
    require_constants(model)
    search = searches[0] if len(searches) == 1 else joined(searches, model, syntax)
    root, options = search.model.module, walk_options(model) if model.walks else ()

    files = {f"{name}.tla": text for name, text in modules.items() if name in syntax.modules}
    files |= {f"{root}.tla": search.wrapper} if search.wrapper else {}
    files[f"{root}.cfg"] = plain_configuration(search.model, f"`eovkit specs` wrote this. {claim_of(model)}")
    settings = editor_settings(options or ("-workers", "auto" if wants_all_cores(model) else "1"))
    workspace = f"{root}.code-workspace"
    files[workspace] = json.dumps({"folders": [{"path": "."}], "settings": settings}, indent=2) + "\n"
    files[EXPORT_MARK] = "These modules are copies. `eovkit check --spec` passes over a folder with this file.\n"

    caveats = [f"It takes random walks, so TLC needs the options {shlex.join(options)}."] if options else []
    if len(searches) > 1:
        caveats.append(
            "eovkit gives each of its temporal properties a run of its own. TLC takes them all at once, so it "
            "may count more states, or stop at another of them."
        )
    return Export(files, f"{root}.tla", f"{root}.cfg", workspace, options, caveats)


def joined(searches: Sequence[Search], model: Model, syntax: Syntax) -> Search:
    """One run that leaves out no property of any of them."""
    liveness = next(filter(None, (search.model.liveness for search in searches)), None)
    others = tuple(name for name in (*model.properties, model.liveness) if name and name != liveness)
    whole = replace(model, properties=others, liveness=liveness)
    return Search(whole) if liveness or model.walks else with_sound_view(syntax, whole, "")


def claim_of(model: Model) -> str:
    outcome = "hold" if model.expected == HOLDS else f"break {model.expected}"
    return f"The model {model.name} must {outcome}{f', in {model.states:,} states' if model.states else ''}."


def plain_configuration(model: Model, heading: str) -> str:
    remarks = [heading, "Leave out TLC's option -coverage, with which it may never start on these modules."]
    remarks += [f"Run it with {shlex.join(walk_options(model))}."] if model.walks else []
    comment = "".join(f"\\* {remark}\n" for remark in remarks)
    return f"{comment}{model.configuration(exhaustive=not model.walks)}CHECK_DEADLOCK FALSE\n"


def editor_settings(options: Sequence[str]) -> dict[str, object]:
    """Without options of ours, the extension would give TLC -coverage."""
    return {"tlaplus.tlc.modelChecker.options": " ".join(options), "tlaplus.java.options": STACK_SIZE}


def write_export(exported: Export, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in exported.files.items():
        with (folder / name).open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
