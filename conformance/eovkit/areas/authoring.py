"""`make vectors`: lays out the areas' vectors as files, with their index and their JSON Schemas.

The spec or real Fabric decides each expected result, and never the reference. Given the names of some areas,
it writes only their vectors. No module whose name starts with `authoring` is in the wheel.
"""

import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from eovkit.areas.commit.authoring import deferred_commit_vectors
from eovkit.areas.ordering.authoring import cutting_vectors, raft_vectors
from eovkit.areas.pipeline.authoring import scheduling_vectors
from eovkit.areas.sparse_block.authoring import sparse_block_vectors
from eovkit.areas.table import PROFILES, profile_named
from eovkit.areas.validation.authoring_envelopes import envelope_vectors
from eovkit.areas.validation.authoring_policies import policy_vectors
from eovkit.areas.validation.authoring_recovery import chain_and_recovery_vectors
from eovkit.logs.outcomes.events import line_schema
from eovkit.suite.adapter import PROTOCOL, Greeting, Hello
from eovkit.suite.profile import VECTORS
from eovkit.suite.vectors import FORMAT, Vector, VectorFile, encode_vectors, read_vectors

AUTHORS: dict[str, list[Callable[[], Iterable[Vector]]]] = {
    "validation": [chain_and_recovery_vectors, policy_vectors, envelope_vectors],
    "pipeline": [scheduling_vectors],
    "ordering": [cutting_vectors, raft_vectors],
    "sparse-block": [sparse_block_vectors],
    "commit": [deferred_commit_vectors],
}
"""They are not in the table of areas, since an installed eovkit has none of them."""

_SHARED = {"envelopes": ("config",)}
_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def write_vectors(folder: Path, areas: Sequence[str] = ()) -> None:
    """A vector's name is PROFILE/FILE/NAME, which says where it goes."""
    for area in areas or AUTHORS:
        files: dict[Path, list[Vector]] = defaultdict(list)
        for vector in distinct(vector for author in AUTHORS[area] for vector in author()):
            files[folder / vector.profile / f"{vector.name.split('/')[1]}.json"].append(vector)
        for profile_folder in {file.parent for file in files}:
            shutil.rmtree(profile_folder, ignore_errors=True)
            profile_folder.mkdir(parents=True)
        for file, vectors in files.items():
            file.write_bytes(encode_vectors(vectors, _SHARED.get(vectors[0].profile, ())))
    if not areas:
        write_index(folder)


def distinct(vectors: Iterable[Vector]) -> Iterable[Vector]:
    """The first of each case. Another seed does not make another case."""
    first: dict[bytes, Vector] = {}
    for vector in vectors:
        first.setdefault(msgspec.json.encode(profile_named(vector.profile).reseeded(vector.given, 0)), vector)
    return first.values()


def write_index(folder: Path) -> None:
    profiles = [
        {"name": name, "about": profile.about, "files": [entry_for(file) for file in sorted(files)]}
        for name, profile in PROFILES.items()
        for files in [(folder / name).glob("*.json")]
    ]
    documents = {
        "index.json": {"version": FORMAT, "profiles": profiles},
        "schema.json": vector_schema(),
        "protocol.schema.json": protocol_schema(),
        "outcomes.schema.json": _DIALECT | line_schema(),
    }
    for name, document in documents.items():
        (folder / name).write_bytes(msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n")


def entry_for(file: Path) -> dict[str, object]:
    deciders = Counter(vector.decided_by for vector in read_vectors(file))
    return {"path": f"{file.parent.name}/{file.name}", "vectors": deciders.total(), "decided_by": deciders}


def vector_schema() -> dict[str, Any]:
    profiles = PROFILES.values()
    types = [VectorFile, *(part for profile in profiles for part in (profile.given, profile.expected))]
    (file, *parts), definitions = msgspec.json.schema_components(types)
    definitions["VectorFile"]["properties"] |= {"profile": {"enum": list(PROFILES)}}
    by_profile = []
    for profile, given, expected in zip(profiles, parts[::2], parts[1::2], strict=True):
        whole = definitions[given["$ref"].rpartition("/")[2]]
        # With `shared`, a required field may stand in either place.
        partial = {name: part for name, part in whole.items() if name != "required"}
        by_profile.append(
            {
                "if": {"properties": {"profile": {"const": profile.name}}},
                "then": {
                    "properties": {"version": {"minimum": 1, "maximum": profile.FORMAT}},
                    "if": {"required": ["shared"]},
                    "then": {"properties": {"shared": partial, "vectors": list_schema(partial, expected)}},
                    "else": {"properties": {"vectors": list_schema(given, expected)}},
                },
            }
        )
    return _DIALECT | {"title": "An eovkit vector file", "allOf": [file, *by_profile], "$defs": definitions}


def list_schema(given: object, expected: object) -> dict[str, Any]:
    return {"items": {"properties": {"given": given, "expected": expected}}}


def protocol_schema() -> dict[str, Any]:
    """It accepts any request. `replies` has the schema of the reply to each `op`."""
    messages: dict[Any, Any] = {Hello: Greeting}
    for profile in PROFILES.values():
        messages |= profile.messages
    schemas, definitions = msgspec.json.schema_components([*messages, *messages.values()])
    ops = [request.__struct_config__.tag for request in messages]
    return _DIALECT | {
        "title": f"A request of eovkit's adapter protocol {PROTOCOL}",
        "oneOf": schemas[: len(ops)],
        "replies": dict(zip(ops, schemas[len(ops) :], strict=True)),
        "$defs": definitions,
    }


if __name__ == "__main__":
    write_vectors(VECTORS, sys.argv[1:])
