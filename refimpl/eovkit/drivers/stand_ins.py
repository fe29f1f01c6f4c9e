"""Puts a stand-in in the place of one of eovkit's definitions, for the whole process.

So the core calls its rules by their plain names, and pays nothing for hooks that nobody uses.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from inspect import ismodule
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

from eovkit.ledger.errors import InputError

Rule = TypeVar("Rule")

_displaced: dict[int, Any] = {}
"""The right rule, by the id of each stand-in that is in force."""


def right_rule(rule: Rule) -> Rule:
    """For code that keeps a rule. While a variant is in force, the rule's name may mean a stand-in."""
    return cast(Rule, _displaced.get(id(rule), rule))


def place_of(name: str) -> tuple[object, str]:
    """The module or class that holds a rule, and its name there."""
    path, _, attribute = name.rpartition(".")
    try:
        rule = getattr(owner := resolve_name(path), attribute)
    except (ImportError, AttributeError, ValueError):
        raise InputError(
            f"there is no rule {name}. Name one in full, like eovkit.validation.rules.judge"
        ) from None
    if ismodule(owner) and not callable(rule):
        raise InputError(f"{name} is no function, so a variant cannot replace it")
    return owner, attribute


def rule_at(name: str) -> Any:
    """What a dotted name means now."""
    return getattr(*place_of(name))


@contextmanager
def standing_in(name: str, stand_in: object) -> Iterator[None]:
    from unittest.mock import patch  # it is slow to load, and the reference replaces nothing

    owner, attribute = place_of(name)
    right = getattr(owner, attribute)
    with ExitStack() as stack:
        _displaced[id(stand_in)] = right_rule(right)
        stack.callback(_displaced.pop, id(stand_in), None)
        if ismodule(owner):
            stack.enter_context(under_every_name(right, stand_in))
        stack.enter_context(patch.object(owner, attribute, stand_in))
        yield


@contextmanager
def under_every_name(right: object, stand_in: object) -> Iterator[None]:
    """Each of eovkit's modules that imports a function has its own name for it, and all of them are rebound.

    Only the module that defines the stand-in keeps the right rule, so that the stand-in can call it.
    """
    home = getattr(stand_in, "__module__", None)

    def names_of(value: object, modules: set[str]) -> list[tuple[dict[str, object], str]]:
        ours = (name for name in modules if name.startswith("eovkit.") and name != home)
        spaces = [vars(sys.modules[name]) for name in ours]
        return [(space, name) for space in spaces for name, held in space.items() if held is value]

    names = names_of(right, loaded := {*sys.modules})
    for space, name in names:
        space[name] = stand_in
    try:
        yield
    finally:
        for space, name in names + names_of(stand_in, sys.modules.keys() - loaded):
            space[name] = right
