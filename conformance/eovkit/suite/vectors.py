"""Vector files: cases with their expected results, as JSON. docs/reference/adapters.md gives the format."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from eovkit.areas.table import PROFILES, profile_named
from eovkit.checking.files import TOO_DEEP, files_under, head_of, require_shallow
from eovkit.ledger.errors import InputError
from eovkit.storage.text import as_ascii, read_text
from eovkit.suite.adapter import Implementation, Value
from eovkit.suite.profile import VECTORS

FORMAT = max(profile.FORMAT for profile in PROFILES.values())
"""The newest. Each profile's files have the format in which that profile last changed."""
MAX_BYTES = 64 * 2**20

_VECTORS = re.compile(rb'\{[^{\[]*"profile"\s*:\s*"|\{[^{]*"vectors"\s*:\s*\[\s*\{[^{]*"(rule|given)"')

Authority = Literal["spec", "fabric", "paper", "reference"]


class Vector(NamedTuple):
    profile: str
    name: str
    rule: str
    source: str
    decided_by: Authority
    given: Any
    expected: Any

    def __str__(self) -> str:
        return self.name

    def check(self, adapter: Implementation) -> None:
        """Raises Nonconforming, an AssertionError, unless the implementation does as expected."""
        profile_named(self.profile).run(adapter, self.given, self.expected)


class StoredVector(Value, frozen=True):
    name: str
    rule: str
    source: str
    decided_by: Authority
    given: dict[str, Any]
    expected: dict[str, Any]


class Header(msgspec.Struct):
    version: int


class VectorFile(Value, frozen=True):
    version: int
    profile: str
    vectors: list[StoredVector]
    shared: dict[str, Any] = msgspec.field(default_factory=dict)
    """Fields of `given` that are large, and the same in all the file's vectors."""


def load_vectors(*paths: Path | str, profiles: Iterable[str] = PROFILES) -> list[Vector]:
    """The shipped vectors of these profiles, or those in files and folders of your own."""
    wanted = [profile_named(name).name for name in ([profiles] if isinstance(profiles, str) else profiles)]
    files = [file for path in paths or [VECTORS / name for name in wanted] for file in files_in(Path(path))]
    return [vector for file in dict.fromkeys(files) for vector in read_vectors(file) if vector.profile in wanted]


@cache
def vectors_of(profile: str) -> list[Vector]:
    return load_vectors(profiles=[profile])


def files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in files_under(path, ".json", _VECTORS.match)
        if not file.name.endswith(("index.json", "schema.json")) or _VECTORS.match(as_ascii(head_of(file)))
    ]
    if not files:
        raise InputError(f"{path}: holds no vector file (*.json)")
    # The first failure is the one that is shown, and a case written for one rule says most.
    return sorted(
        files, key=lambda file: (file.stem != "rules", file.stem.startswith(("random", "walks", "campaign")))
    )


def read_vectors(path: Path) -> list[Vector]:
    text, place = read_text(path, MAX_BYTES), "not a vector file"
    try:
        if not 1 <= (version := msgspec.json.decode(text, type=Header).version) <= FORMAT:
            raise InputError(f"has vector format {version}, and this eovkit reads 1 to {FORMAT}")
        file = msgspec.json.decode(text, type=VectorFile)
        profile, vectors = profile_named(file.profile), []
        if version > profile.FORMAT:
            raise InputError(f"has vector format {version}, and the newest of {profile.name} is {profile.FORMAT}")
        if not file.vectors:
            raise InputError("holds no vector")
        require_shallow(file.shared)
        for one in file.vectors:
            place = f"vector {one.name}"
            require_shallow([one.given, one.expected])
            place = f"vector {one.name}, in `given`"
            given = msgspec.convert(file.shared | one.given, profile.given)
            place = f"vector {one.name}, in `expected`"
            expected = msgspec.convert(one.expected, profile.expected)
            if unknown := one.expected.keys() - set(profile.expected.__struct_encode_fields__):
                raise ValueError(f"there is no field `{min(unknown)}`")
            profile.require_fit(given, expected)
            if version < profile.FORMAT:
                given, expected = profile.migrated(given, expected)
            vectors.append(Vector(profile.name, one.name, one.rule, one.source, one.decided_by, given, expected))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: {place}: {TOO_DEEP}") from None
    except ValueError as error:
        raise InputError(f"{path}: {place}: {error}") from None
    return vectors


def encode_vectors(vectors: Sequence[Vector], shared: Sequence[str] = ()) -> bytes:
    """One vector to a line. They are of one profile, and agree in the `shared` fields of `given`."""
    common = {name: getattr(vectors[0].given, name) for name in shared}
    lines = []
    for vector in vectors:
        given = {name: value for name, value in msgspec.to_builtins(vector.given).items() if name not in common}
        lines.append(msgspec.json.encode(StoredVector(*vector[1:5], given, vector.expected)))
    profile = profile_named(vectors[0].profile)
    head = {"version": profile.FORMAT, "profile": profile.name} | ({"shared": common} if common else {})
    return msgspec.json.encode(head)[:-1] + b',"vectors":[\n' + b",\n".join(lines) + b"\n]}\n"
