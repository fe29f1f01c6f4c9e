"""Differences that an implementation is known to have, each by name. None of them loosens a check."""

from pathlib import Path

from msgspec import convert, field

from eovkit.ledger.errors import InputError
from eovkit.storage.text import read_toml
from eovkit.suite.profiles import MODULES, profile_named
from eovkit.suite.protocol import Value

FORMAT = 1


class Difference(Value, frozen=True):
    why: str
    vectors: tuple[str, ...] = ()
    """Those that must fail. One that passes is a finding, so the list stays true."""
    trait: str = ""
    """A case with the trait is put down to this only if it passes without it. A random case needs no listing."""


class Known(Value, frozen=True):
    version: int = FORMAT
    differences: dict[str, Difference] = field(default_factory=dict)

    def of_vector(self, name: str) -> str:
        return next(
            (key for key, one in self.differences.items() if name.lower() in map(str.lower, one.vectors)), ""
        )


def load_known(path: Path) -> Known:
    try:
        known = convert(read_toml(path), Known)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if known.version != FORMAT:
        raise InputError(f"{path}: has format {known.version}, and this eovkit reads {FORMAT}")
    for name, difference in known.differences.items():
        if difference.trait and not any(difference.trait in profile_named(one).traits for one in MODULES):
            raise InputError(f"{path}: {name}: no profile has the trait {difference.trait!r}")
        if not difference.vectors and not difference.trait:
            raise InputError(f"{path}: {name}: names no vector and no trait")
    return known
