"""Lays the vectors out as files, with their index and schemas."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path

import msgspec

from eovkit.authoring.schemas import protocol_schema, vector_schema
from eovkit.suite.profiles import MODULES, profile_named
from eovkit.suite.vectors import FORMAT, Vector, encode_vectors, read_vectors

_SHARED = {"envelopes": ("config",)}


def write_vectors(folder: Path, modules: Sequence[str] = ()) -> None:
    """Each module's `vectors()` yields those of its profiles, named PROFILE/FILE/NAME."""
    for module in modules or dict.fromkeys(MODULES.values()):
        files: dict[str, list[Vector]] = defaultdict(list)
        for vector in distinct(import_module(f"{__package__}.{module}").vectors()):
            files["/".join(vector.name.split("/")[:2])].append(vector)
        for profile in (name for name in MODULES if MODULES[name] == module):
            shutil.rmtree(folder / profile, ignore_errors=True)
            (folder / profile).mkdir(parents=True)
        for name, vectors in files.items():
            (folder / f"{name}.json").write_bytes(encode_vectors(vectors, _SHARED.get(vectors[0].profile, ())))
    if not modules:
        write_index(folder)


def distinct(vectors: Iterable[Vector]) -> Iterable[Vector]:
    """The first of each case. Another seed does not make another case."""
    first: dict[bytes, Vector] = {}
    for vector in vectors:
        first.setdefault(msgspec.json.encode(profile_named(vector.profile).reseeded(vector.given, 0)), vector)
    return first.values()


def write_index(folder: Path) -> None:
    profiles = [
        {"name": name, "about": profile_named(name).about, "files": [entry_for(file) for file in sorted(files)]}
        for name in MODULES
        for files in [(folder / name).glob("*.json")]
    ]
    documents = {
        "index.json": {"version": FORMAT, "profiles": profiles},
        "schema.json": vector_schema(),
        "protocol.schema.json": protocol_schema(),
    }
    for name, document in documents.items():
        (folder / name).write_bytes(msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n")


def entry_for(file: Path) -> dict[str, object]:
    deciders = Counter(vector.decided_by for vector in read_vectors(file))
    return {"path": f"{file.parent.name}/{file.name}", "vectors": deciders.total(), "decided_by": deciders}
