"""A variant of the reference: some of its definitions, replaced from outside."""

import importlib
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import wraps
from inspect import isfunction
from pathlib import Path
from typing import Any

from eovkit.drivers.hooks import RULE_OF, Rules
from eovkit.drivers.stand_ins import place_of, standing_in
from eovkit.ledger.errors import InputError
from eovkit.ordering.blocks import Cutter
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
    "rules": Rules,
    "cutter": Cutter,
}


@dataclass(frozen=True)
class InForce:
    """One run of a variant."""

    variant: "Variant"
    rules: Rules
    called: set[str] = field(default_factory=set)
    """Those of its `hooks` that have run so far."""


_IN_FORCE: dict[int, InForce] = {}
"""By the variant's id. To put one in force again changes nothing."""


@dataclass(frozen=True)
class Variant:
    """With no fields given, it is the reference itself."""

    pipeline: type[Pipeline] = Pipeline
    serial: type[SerialValidator] = SerialValidator
    orderer: type[Orderer] = Orderer
    functions: Mapping[str, Callable[..., object]] = field(default_factory=dict)
    """Replacements for any of eovkit's functions or methods, by dotted name."""
    sparse_peer: type[SparsePeer] = SparsePeer
    snapshot: type[Snapshot] = Snapshot
    _: KW_ONLY
    rules: type[Rules] = Rules
    cutter: type[Cutter] = Cutter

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

    @property
    def changed_rules(self) -> list[str]:
        """The methods of `Rules` that it overrides."""
        return [hook for hook in RULE_OF if getattr(self.rules, hook) is not getattr(Rules, hook)]

    @contextmanager
    def in_force(self) -> Iterator[InForce]:
        """Put its rules and functions in place, for the whole process. A driver makes its classes itself."""
        if id(self) in _IN_FORCE:
            yield _IN_FORCE[id(self)]
            return
        run = InForce(self, self.rules())
        with ExitStack() as stack:
            if self.functions or self.changed_rules:
                _IN_FORCE[id(self)] = run
                stack.callback(_IN_FORCE.pop, id(self))
            if self.functions:
                # The short cut would go round a rule of decoding.
                stack.enter_context(standing_in("eovkit.wire.envelopes.decode_plain_call", lambda *_: None))
            for name, function in self.functions.items():
                stack.enter_context(standing_in(name, noting_calls(name, function, run.called)))
            for hook in self.changed_rules:
                stack.enter_context(standing_in(RULE_OF[hook], calling_hook(hook, run)))
            yield run


def any_in_force() -> bool:
    """Whether some function is replaced now. A worker, which only decodes, runs no hook of `Rules`."""
    return any(run.variant.functions for run in _IN_FORCE.values())


def load_variant(name: str) -> Variant:
    """A user's variant, as MODULE:NAME. This runs the module, which may lie in the current folder."""
    module, colon, attribute = name.partition(":")
    if not colon:
        raise InputError(f"there is no variant {name}. Give MODULE:NAME")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        variant = getattr(importlib.import_module(module.removesuffix(".py")), attribute)
    except Exception as error:  # the user's module may raise anything
        raise InputError(f"cannot load the variant {name}: {type(error).__name__}: {error}") from None
    if not isinstance(variant, Variant):
        raise InputError(f"{name} is not an eovkit.api.Variant")
    return variant


def require_override(part: str, given: object, right: type) -> None:
    if not (isinstance(given, type) and issubclass(given, right)):
        raise InputError(f"a variant's `{part}` must be a subclass of {right.__name__}, and {given!r} is none")
    added = {name: value for own in given.__mro__ if own not in right.__mro__ for name, value in vars(own).items()}
    methods = sorted(name for name, value in added.items() if isfunction(value))
    if methods and not any(hasattr(right, name) for name in added if name in methods or name[0] != "_"):
        raise InputError(f"{given.__name__} changes no rule: {right.__name__} has no {' or '.join(methods)}")


def noting_calls(name: str, function: Any, called: set[str]) -> Any:
    if not isfunction(function):
        called.add(name)  # a wrapper would change how a class or a property behaves
        return function

    @wraps(function)
    def stand_in(*arguments: object, **options: object) -> object:
        called.add(name)
        return function(*arguments, **options)

    return stand_in


def calling_hook(hook: str, run: InForce) -> Callable[..., object]:
    method = getattr(run.rules, hook)

    def stand_in(*arguments: object) -> object:
        run.called.add("rules")
        return method(*arguments)

    return stand_in


REFERENCE = Variant()
