"""Turns the states that TLC prints into a model's traces."""

from collections.abc import Sequence
from functools import lru_cache

from eovkit.checking.annotations import Type, declared_types, typed
from eovkit.checking.itf import FORMAT, Origin, Trace
from eovkit.checking.models import Model
from eovkit.checking.values import State, Value, parse_value, split_state
from eovkit.ledger.errors import ToolError


class StateReader:
    def __init__(self, model: Model, warnings: Sequence[str]) -> None:
        self.model, self.warnings = model, tuple(warnings)
        self._types: dict[str, Type] | None = None
        # A step changes few variables, so most of a state has been parsed before.
        self._value = lru_cache(maxsize=4096)(self._parse)

    def read(self, text: str) -> State:
        variables = split_state(text)
        if self._types is None:
            self._types = declared_types(self.model.sources(), variables)
        return {name: self._value(name, value) for name, value in variables.items()}

    def _parse(self, name: str, text: str) -> Value:
        try:
            return typed(parse_value(text), (self._types or {}).get(name))
        except ValueError as error:
            raise ToolError(f"model {self.model.name}: cannot read TLC's value of {name}: {error}") from None

    def trace(self, name: str, states: Sequence[State], violates: str = "", loop: int | None = None) -> Trace:
        model = self.model
        origin = Origin(FORMAT, model.name, model.area, model.constants, violates, model.variant)
        types = {variable: str(declared) for variable, declared in (self._types or {}).items()}
        return Trace(name, list(states), origin, types, loop, self.warnings)
