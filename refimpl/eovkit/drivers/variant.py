"""A variant of the reference: some of its definitions, replaced from outside."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import wraps
from inspect import isfunction, ismodule
from pkgutil import resolve_name
from typing import Any

from eovkit.ledger.errors import InputError
from eovkit.ordering.orderer import Orderer
from eovkit.sparse.peer import SparsePeer
from eovkit.sparse.snapshots import Snapshot
from eovkit.validation.pipeline import Pipeline
from eovkit.validation.serial import SerialValidator

_RIGHT_CLASSES: dict[str, type] = {
    "pipeline": Pipeline,
    "serial": SerialValidator,
    "orderer": Orderer,
    "sparse_peer": SparsePeer,
    "snapshot": Snapshot,
}

_IN_FORCE: dict[int, set[str]] = {}
"""By a variant's id, its functions that have been called. To put it in force again changes nothing."""

_displaced: dict[int, Any] = {}
"""The right rule, by the id of each stand-in that is in force."""


@dataclass(frozen=True)
class Variant:
    """With no fields given, it is the reference itself."""

    pipeline: type[Pipeline] = Pipeline
    serial: type[SerialValidator] = SerialValidator
    orderer: type[Orderer] = Orderer
    functions: Mapping[str, Callable[..., object]] = field(default_factory=dict)
    """Replacements for rules that are free functions or methods, by dotted name."""
    sparse_peer: type[SparsePeer] = SparsePeer
    snapshot: type[Snapshot] = Snapshot

    def __post_init__(self) -> None:
        for part, right in _RIGHT_CLASSES.items():
            require_override(part, getattr(self, part), right)
        for name in self.functions:
            place_of(name)

    @property
    def parts(self) -> set[str]:
        """The fields whose class it changes, and the names of the functions that it replaces."""
        classes = (part for part, right in _RIGHT_CLASSES.items() if getattr(self, part) is not right)
        return {*classes, *self.functions}

    @contextmanager
    def in_force(self) -> Iterator[set[str]]:
        """Put the replaced functions in place, for the whole process. Yields the names of those called so far."""
        if id(self) in _IN_FORCE:
            yield _IN_FORCE[id(self)]
            return
        called: set[str] = set()
        with ExitStack() as stack:
            if self.functions:
                from unittest.mock import patch  # it is slow to load, and the reference replaces nothing

                _IN_FORCE[id(self)] = called
                stack.callback(_IN_FORCE.pop, id(self))
                # The short cut would go round a rule of decoding.
                stack.enter_context(patch("eovkit.wire.envelopes.decode_plain_call", lambda data, channel: None))
            for name, function in self.functions.items():
                owner, attribute = place_of(name)
                stand_in = noting_calls(name, function, called)
                right = getattr(owner, attribute)
                stack.enter_context(patch.dict(_displaced, {id(stand_in): right_rule(right)}))
                if ismodule(owner):
                    stack.enter_context(under_every_name(right, stand_in))
                stack.enter_context(patch.object(owner, attribute, stand_in))
            yield called


def any_in_force() -> bool:
    """Whether some function is replaced now. Another process would not know of it."""
    return bool(_IN_FORCE)


def right_rule(rule: Any) -> Any:
    """For code that keeps a rule. While a variant is in force, the rule's name may mean a stand-in."""
    return _displaced.get(id(rule), rule)


def require_override(part: str, given: object, right: type) -> None:
    if not (isinstance(given, type) and issubclass(given, right)):
        raise InputError(f"a variant's `{part}` must be a subclass of {right.__name__}, and {given!r} is none")
    added = {name: value for own in given.__mro__ if own not in right.__mro__ for name, value in vars(own).items()}
    methods = sorted(name for name, value in added.items() if isfunction(value))
    if methods and not any(hasattr(right, name) for name in added if name in methods or name[0] != "_"):
        raise InputError(f"{given.__name__} changes no rule: {right.__name__} has no {' or '.join(methods)}")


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


def noting_calls(name: str, function: Any, called: set[str]) -> Any:
    if not isfunction(function):
        called.add(name)  # a wrapper would change how a class or a property behaves
        return function

    @wraps(function)
    def stand_in(*arguments: object, **options: object) -> object:
        called.add(name)
        return function(*arguments, **options)

    return stand_in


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


REFERENCE = Variant()
