"""Checks of a user's parameters. A number may be NumPy's."""

from math import inf
from numbers import Integral, Real
from typing import get_args

from eovkit.ledger.errors import InputError


def require_numbers(owner: object, **least: float) -> None:
    """Each named field of a dataclass is None, or at least so much. It takes the type of its bound."""
    for name, bound in least.items():
        if (value := getattr(owner, name)) is None:
            continue
        kind, words = (Integral, "a whole number") if isinstance(bound, int) else (Real, "a number")
        if not isinstance(value, kind) or not bound <= float(value) < inf:
            raise InputError(f"`{name}` must be {words} of at least {bound:g}, and is {value!r:.100}")
        object.__setattr__(owner, name, type(bound)(getattr(owner, name)))


def require_choice(given: object, literal: object) -> None:
    if given not in get_args(literal):
        raise InputError(f"{given!r:.100} is none of {', '.join(get_args(literal))}")
