"""A variant at work on a real ledger: which engines can run it, and what becomes of a hook that raises."""

import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from inspect import getattr_static, isfunction
from typing import Any, NoReturn

from eovkit.drivers.user_code import digest_of_code, module_in, modules_around, placed
from eovkit.drivers.variant import REFERENCE, Variant, load_variant
from eovkit.ledger.errors import EovkitError, InputError, StepError

CLASS_OF = {"serial": "serial", "pipelined": "pipeline", "sparse": "sparse_peer"}
"""The field of a variant that each engine is made from."""
BEFORE_VALIDATION = frozenset({"simulation", "orderer", "cutter"})
"""The parts that decide what is in a block, and no verdict."""


class HookFault(Exception):
    """Carries a hook's error past the code that would take it for a bad block or a bad request."""


def raise_fault(error: BaseException) -> NoReturn:
    raise HookFault from error


class VariantRun:
    def __init__(
        self, given: Variant | str | None = None, on_fault: Callable[[BaseException], NoReturn] = raise_fault
    ) -> None:
        """`given` may be MODULE:NAME. `on_fault` gets what the user's own code raises in a rule."""
        own = given if isinstance(given, Variant) else load_variant(given) if given else REFERENCE
        self.parts, self._hooks, self._on_fault = own.parts, own.changed_rules, on_fault
        pieces = [own.functions.get(part) or getattr(own, part) for part in sorted(self.parts)]
        homes = {getattr(one, "__module__", "") for piece in pieces for one in getattr(piece, "__mro__", [piece])}
        if given and isinstance(given, str):
            self.name = f"{module_in(given)}:{given.partition(':')[2]}"
            self.modules = modules_around({module_in(given), *homes})
            self.digest: str | None = digest_of_code(self.modules)
            """Tells it from a later edit of itself. An object has none: it may differ from run to run."""
        else:
            self.name = " + ".join(getattr(piece, "__qualname__", repr(piece)) for piece in pieces)
            self.modules, self.digest = modules_around(homes), None if pieces else ""
        with self.placing_faults():
            self.variant = self._guarded(own)

    def _guarded(self, own: Variant) -> Variant:
        for part in self.parts & {"rules", "cutter"}:
            try:
                getattr(own, part)()
            except TypeError as error:
                cause = placed(error, self.modules) or error
                raise InputError(
                    f"the variant {self.name} must make its {part} with no arguments: {cause}"
                ) from None
        if not (self._hooks or own.functions):
            return own
        hooks = {hook: self._guard(getattr_static(own.rules, hook)) for hook in self._hooks}
        functions = {name: self._guard(function) for name, function in own.functions.items()}
        return replace(own, rules=type(own.rules.__name__, (own.rules,), hooks), functions=functions)

    def _guard(self, function: Any) -> Any:
        if not isfunction(function):
            return function  # a wrapper would change how a class or a property behaves

        @wraps(function)
        def guarded(*arguments: object, **options: object) -> object:
            try:
                return function(*arguments, **options)
            except (Exception, SystemExit) as error:
                if is_refusal(error):
                    raise
                self._on_fault(error)

        return guarded

    @property
    def changes_verdicts(self) -> bool:
        return bool(self.parts - BEFORE_VALIDATION)

    def require_runnable(self, engine: str) -> None:
        """Refuses an engine that would run the reference's rule in the place of the variant's."""
        if CLASS_OF[engine] in self.parts:
            return
        refusal = f"the {engine} engine cannot run the variant {self.name}, which"
        if "serial" in self.parts:
            raise InputError(f"{refusal} has a `serial` validator of its own, and no `{CLASS_OF[engine]}`")
        if engine == "sparse" and self._replaces("judge") and not self._replaces("vote_on", "verdict_from"):
            raise InputError(f"{refusal} replaces `judge`, and neither `vote_on` nor `verdict_from`")

    def require_live(self, engine: str) -> None:
        self.require_runnable(engine)
        if engine == "sparse" and "organisation" in self.parts:
            raise InputError(f"live sparse peers cannot run the variant {self.name}, which has an `organisation`")

    def require_effect(self, engines: Collection[str]) -> None:
        """Refuses a run in which only other engines would have differed from the reference."""
        for engine in sorted(engines):
            self.require_runnable(engine)
        fitting = [engine for engine, part in CLASS_OF.items() if part in self.parts]
        if self.parts and self.parts <= {*CLASS_OF.values()} and not {*fitting} & {*engines}:
            raise InputError(
                f"the variant {self.name} changes only --engine {' and '.join(fitting)}, so give that"
            )

    def _replaces(self, *rules: str) -> bool:
        return any(name.rpartition(".")[2] in rules for name in (*self._hooks, *self.parts))

    def idle_classes(self, engines: Collection[str]) -> set[str]:
        """Those that no peer with one of these engines makes."""
        made = {CLASS_OF[engine] for engine in engines} | ({"snapshot"} if "sparse" in engines else set())
        return self.parts & {*CLASS_OF.values(), "snapshot"} - made

    def idle_rules(self) -> set[str]:
        """The hooks and functions that have not been called so far."""
        with self.variant.in_force() as run:
            return self.variant.stand_ins - run.called

    @contextmanager
    def in_force(self) -> Iterator["VariantRun"]:
        with self.placing_faults(), self.variant.in_force():
            yield self

    @contextmanager
    def placing_faults(self) -> Iterator[None]:
        try:
            yield
        except (EovkitError, OSError):
            raise
        except Exception as error:
            cause = error.__cause__ if isinstance(error, HookFault) and error.__cause__ else error
            if where := placed(cause, self.modules):
                raise InputError(f"the variant {self.name} failed: {where}") from cause
            if self.name and (cause is not error or isinstance(error, TypeError | AttributeError | StepError)):
                hint = "Check what its hooks take and return"
                raise InputError(
                    f"the variant {self.name} failed: {type(cause).__name__}: {cause}. {hint}"
                ) from cause
            raise


def is_refusal(error: BaseException) -> bool:
    """Whether a rule may raise this of its own accord: a right one has, below the hook, or it is made for that."""
    below = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)][2:]
    is_made_for_that = type(error).__module__.startswith("eovkit.") and type(error) is not InputError
    return is_made_for_that or any(name.startswith("eovkit.") for name in below)
