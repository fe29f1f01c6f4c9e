"""A variant of the reference: some of its definitions, replaced from outside."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import wraps
from inspect import isfunction
from typing import Any, NamedTuple

from eovkit.drivers.hooks import RULE_OF, Rules, result_kind, view_within_footprint
from eovkit.drivers.stand_ins import place_of, standing_in
from eovkit.drivers.user_code import load_named
from eovkit.ledger.errors import InputError
from eovkit.ordering.blocks import Cutter
from eovkit.ordering.orderer import Orderer
from eovkit.sparse.deferral import Organisation
from eovkit.sparse.peer import PeerState, SparsePeer
from eovkit.sparse.snapshots import Snapshot
from eovkit.validation.pipeline import Pipeline
from eovkit.validation.serial import SerialValidator
from eovkit.validation.submission import Simulation

_RIGHT_CLASSES: dict[str, type] = {
    "pipeline": Pipeline,
    "serial": SerialValidator,
    "orderer": Orderer,
    "sparse_peer": SparsePeer,
    "snapshot": Snapshot,
    "rules": Rules,
    "cutter": Cutter,
    "simulation": Simulation,
    "peer_state": PeerState,
    "organisation": Organisation,
}
_MADE_ANYWHERE = ("simulation", "peer_state", "organisation")
"""No driver is handed these classes, so they are put in place as functions are."""


class Replayed(NamedTuple):
    """The Python side of a replay, after some step."""

    state: Mapping[str, Any]
    """The variables that replay compares already, in the spec's terms."""
    nodes: Mapping[str, Any]
    """Each orderer or sparse peer by its name in the trace, or a full peer's validator as "peer"."""
    cutter: Any
    """The one that arranges the blocks of a trace of peers."""


@dataclass(frozen=True)
class InForce:
    """One run of a variant."""

    variant: "Variant"
    called: set[str] = field(default_factory=set)
    """Those of its `hooks` that it has put in place, and that have run so far."""


_IN_FORCE: dict[int, InForce] = {}
"""By the variant's id. To put one in force again changes nothing."""


@dataclass(frozen=True)
class Variant:
    """With no fields given, it is the reference itself."""

    pipeline: type[Pipeline] = Pipeline
    serial: type[SerialValidator] = SerialValidator
    orderer: type[Orderer] = Orderer
    functions: Mapping[str, Callable[..., object]] = field(default_factory=dict, hash=False)
    """Replacements for any of eovkit's functions or methods, by dotted name."""
    sparse_peer: type[SparsePeer] = SparsePeer
    snapshot: type[Snapshot] = Snapshot
    _: KW_ONLY
    rules: type[Rules] = Rules
    cutter: type[Cutter] = Cutter
    simulation: type[Simulation] = Simulation
    peer_state: type[PeerState] = PeerState
    organisation: type[Organisation] = Organisation
    variables: Mapping[str, Callable[[Replayed], object]] = field(default_factory=dict, hash=False)
    """For each variable that a user's spec adds, how replay finds its value in Python."""

    def __post_init__(self) -> None:
        for part, right in _RIGHT_CLASSES.items():
            require_override(part, getattr(self, part), right)
        for name in self.functions:
            place_of(name)
        for name, value_of in self.variables.items():
            if not callable(value_of):
                raise InputError(f"a variant's variable {name} needs a function, and {value_of!r:.100} is none")

    @property
    def parts(self) -> set[str]:
        """The fields whose class it changes, and the names of the functions that it replaces."""
        classes = (part for part, right in _RIGHT_CLASSES.items() if getattr(self, part) is not right)
        return {*classes, *self.functions}

    @property
    def changed_rules(self) -> list[str]:
        """The methods of `Rules` that it overrides."""
        return overridden(self.rules, Rules, RULE_OF)

    @property
    def stand_ins(self) -> set[str]:
        """The hooks that `in_force` puts in place. A driver makes the other classes itself."""
        rules = (f"rules.{hook}" for hook in self.changed_rules)
        return {*rules, *self.functions, *self.parts.intersection(_MADE_ANYWHERE)}

    @property
    def hooks(self) -> set[str]:
        """Its parts, with the rules, the cutter and the variables taken apart. Each must run to be checked."""
        cutting = (f"cutter.{hook}" for hook in overridden(self.cutter, Cutter, ("add", "cut", "arrange")))
        variables = (f"variables.{name}" for name in self.variables)
        return {*self.parts - {"rules", "cutter"}, *self.stand_ins, *cutting, *variables}

    @contextmanager
    def in_force(self) -> Iterator[InForce]:
        """Put its `stand_ins` in place, for the whole process."""
        if id(self) in _IN_FORCE or not self.stand_ins:
            yield _IN_FORCE.get(id(self)) or InForce(self)
            return
        run, rules = InForce(self), self.rules()
        with ExitStack() as stack:
            _IN_FORCE[id(self)] = run
            stack.callback(_IN_FORCE.pop, id(self))
            if self.functions:
                # The short cut would go round a rule of decoding.
                stack.enter_context(standing_in("eovkit.wire.envelopes.decode_plain_call", lambda *_: None))
            for name, function in self.functions.items():
                stack.enter_context(standing_in(name, noting_calls(name, function, run.called)))
            if self.changed_rules:
                view_of = "eovkit.validation.pipeline.PipelineFront.view_of"
                # Another variant may be in force around this one, and each stand-in is known by its identity.
                stack.enter_context(standing_in(view_of, lambda *given: view_within_footprint(*given)))
            for hook in self.changed_rules:
                stack.enter_context(standing_in(RULE_OF[hook], calling_hook(rules, hook, run.called)))
            for part in self.parts.intersection(_MADE_ANYWHERE):
                name = f"{_RIGHT_CLASSES[part].__module__}.{_RIGHT_CLASSES[part].__name__}"
                stack.enter_context(standing_in(name, noting_instances(part, getattr(self, part), run.called)))
            yield run


def any_in_force() -> bool:
    """Whether some function is replaced now. A worker, which only decodes, runs no hook of `Rules`."""
    return any(run.variant.functions for run in _IN_FORCE.values())


def load_variant(name: str) -> Variant:
    """A user's variant, as MODULE:NAME."""
    variant = load_named("variant", name)
    if not isinstance(variant, Variant):
        raise InputError(f"{name} is not an eovkit.api.Variant")
    return variant


def overridden(own: type, right: type, methods: Iterable[str]) -> list[str]:
    return [name for name in methods if getattr(own, name) is not getattr(right, name)]


def require_override(part: str, given: object, right: type) -> None:
    if not (isinstance(given, type) and issubclass(given, right)):
        raise InputError(f"a variant's `{part}` must be a subclass of {right.__name__}, and {given!r} is none")
    added = {name: value for own in given.__mro__ if own not in right.__mro__ for name, value in vars(own).items()}
    methods = sorted(name for name, value in added.items() if isfunction(value))
    if methods and not any(hasattr(right, name) for name in added if name in methods or name[0] != "_"):
        raise InputError(f"{given.__name__} changes no rule: {right.__name__} has no {' or '.join(methods)}")
    for name in methods if right in (Rules, Cutter) else ():
        if name[0] != "_" and not hasattr(right, name):
            problem = f"{right.__name__} has no such method. If it is a helper, begin its name with _"
            raise InputError(f"{given.__name__}.{name} replaces no rule: {problem}")
        if name[0] != "_" and getattr(given, name) is getattr(right, name):
            raise InputError(
                f"{given.__name__} keeps the reference's {name}. List {right.__name__} last of its bases"
            )


def noting_calls(name: str, function: Any, called: set[str]) -> Any:
    if not isfunction(function):
        called.add(name)  # a wrapper would change how a class or a property behaves
        return function

    @wraps(function)
    def stand_in(*arguments: object, **options: object) -> object:
        called.add(name)
        return function(*arguments, **options)

    return stand_in


def calling_hook(rules: Rules, hook: str, called: set[str]) -> Callable[..., object]:
    method, name, kind = getattr(rules, hook), f"rules.{hook}", result_kind(hook)

    def stand_in(*arguments: object, **options: object) -> object:
        called.add(name)
        if not isinstance(result := method(*arguments, **options), kind):
            wanted = getattr(kind, "__name__", kind)
            raise TypeError(f"{type(rules).__name__}.{hook} returned {result!r:.100}, and must return {wanted}")
        return result

    return stand_in


def noting_instances(part: str, own: Any, called: set[str]) -> type:
    return type(own.__name__, (own,), {"__init__": noting_calls(part, own.__init__, called)})


REFERENCE = Variant()
