"""JSON Schemas of the vector files and of the adapter protocol, from the types that read them."""

from typing import Any

import msgspec

from eovkit.suite.profiles import MODULES, profile_named
from eovkit.suite.protocol import PROTOCOL, Greeting, Hello
from eovkit.suite.vectors import FORMAT, VectorFile

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def vector_schema() -> dict[str, Any]:
    profiles = [profile_named(name) for name in MODULES]
    types = [VectorFile, *(part for profile in profiles for part in (profile.given, profile.expected))]
    (file, *parts), definitions = msgspec.json.schema_components(types)
    definitions["VectorFile"]["properties"] |= {"version": {"const": FORMAT}, "profile": {"enum": list(MODULES)}}
    by_profile = []
    for profile, given, expected in zip(profiles, parts[::2], parts[1::2], strict=True):
        whole = definitions[given["$ref"].rpartition("/")[2]]
        # With `shared`, a required field may stand in either place.
        partial = {name: part for name, part in whole.items() if name != "required"}
        by_profile.append(
            {
                "if": {"properties": {"profile": {"const": profile.name}}},
                "then": {
                    "if": {"required": ["shared"]},
                    "then": {"properties": {"shared": partial, "vectors": each(partial, expected)}},
                    "else": {"properties": {"vectors": each(given, expected)}},
                },
            }
        )
    return _DIALECT | {"title": "An eovkit vector file", "allOf": [file, *by_profile], "$defs": definitions}


def each(given: object, expected: object) -> dict[str, Any]:
    return {"items": {"properties": {"given": given, "expected": expected}}}


def protocol_schema() -> dict[str, Any]:
    """It accepts any request. `replies` has the schema of the reply to each `op`."""
    messages: dict[Any, Any] = {Hello: Greeting}
    for name in MODULES:
        messages |= profile_named(name).messages
    schemas, definitions = msgspec.json.schema_components([*messages, *messages.values()])
    ops = [request.__struct_config__.tag for request in messages]
    return _DIALECT | {
        "title": f"A request of eovkit's adapter protocol {PROTOCOL}",
        "oneOf": schemas[: len(ops)],
        "replies": dict(zip(ops, schemas[len(ops) :], strict=True)),
        "$defs": definitions,
    }
