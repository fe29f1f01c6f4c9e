"""The runs of TLC that check all of a model's properties in full, and can name the one that fails."""

from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

from msgspec.structs import replace

from eovkit.checking.influence import Influence, members_of
from eovkit.checking.models import HOLDS, Model, load_models
from eovkit.checking.syntax import ACTION, LEVEL_NAMES, STATE, TEMPORAL, Node, Syntax, level_of, operands_of
from eovkit.checking.tlc import require_constants

Part = Literal["first state", "safety", "liveness"]

_WRAPPER, _VIEW, _NO_BEHAVIOUR = "EovkitSearch", "EovkitView", "EovkitNoBehaviour"


class Search(NamedTuple):
    model: Model
    """With the properties of this run alone."""
    suspect: str = ""
    """TLC names no temporal property, and of a compound one it names a part. So a run has at most one such."""
    wrapper: str = ""
    """The text of its root module, if that is not the user's."""

    def violated(self, named_by_tlc: str) -> str:
        is_listed = named_by_tlc in (*self.model.invariants, *self.model.properties)
        return named_by_tlc if is_listed else self.suspect or named_by_tlc


class Plan(NamedTuple):
    searches: Sequence[Search]
    any_behaviour: Search | None = None
    """It must fail. Otherwise no behaviour is fair, and liveness holds for want of one."""


def plan_for(model: Model) -> Plan:
    if model in shipped_models():  # the tests work out their plans, so that no run has to
        return Plan([Search(model, model.liveness or next(iter(model.properties), ""))])
    return derive_plan(model)


@cache
def shipped_models() -> list[Model]:
    return load_models()


def derive_plan(model: Model) -> Plan:
    syntax = Syntax(model, model.modules())
    require_constants(model)
    for name in model.invariants:
        require_state_predicate(syntax, "invariants", name)
    parts = {name: parts_of(syntax, name) for name in filter(None, (*model.properties, model.liveness))}
    if model.walks and (beyond := [name for name in parts if parts[name] != {"safety"}]):
        raise syntax.refusal(f"random walks cannot check {beyond[0]}, which is more than [][A]_v or []P")

    plain = tuple(name for name in parts if syntax.step_of(syntax.formula(name)) is not None)
    suspects = sorted((name for name in parts if name not in plain), key=lambda name: "liveness" in parts[name])
    searches: list[Search] = []
    for suspect in suspects or [""]:
        liveness = suspect if suspect and "liveness" in parts[suspect] else None
        invariants, properties = ((), ()) if searches else (model.invariants, plain)
        properties += (suspect,) if suspect and not liveness else ()
        part = replace(model, invariants=invariants, properties=properties, liveness=liveness, expected=HOLDS)
        searches.append(
            Search(part, suspect) if liveness or model.walks else with_sound_view(syntax, part, suspect)
        )
    if not any(search.model.liveness for search in searches):
        return Plan(searches)
    variable = min(syntax.variables.values())
    probe = replace(model, invariants=(), properties=(), liveness=_NO_BEHAVIOUR, expected=HOLDS)
    return Plan(searches, wrapped(probe, "", f"{_NO_BEHAVIOUR} == <>(FALSE /\\ {variable} = {variable})"))


def require_state_predicate(syntax: Syntax, field: str, name: str) -> None:
    if (level := level_of(syntax.unfolded(syntax.formula(name)))) > STATE:
        raise syntax.refusal(f"{name} is {LEVEL_NAMES[level]}, and `{field}` takes state predicates")


def parts_of(syntax: Syntax, name: str) -> set[Part]:
    formula = syntax.formula(name)
    if (level := level_of(syntax.unfolded(formula))) <= STATE:
        raise syntax.refusal(
            f"{name} is {LEVEL_NAMES[level]}, so as a property it would be checked in the first state alone. "
            "List it under `invariants`."
        )
    if level == ACTION:
        raise syntax.refusal(f"{name} is an action, and no property. Write it as [][{name}]_vars.")
    return {kind_of(syntax, conjunct) for conjunct in syntax.conjuncts(formula, through_instances=True)}


def kind_of(syntax: Syntax, conjunct: Node) -> Part:
    if level_of(conjunct) < TEMPORAL:
        return "first state"
    always = syntax.built_in(conjunct) == "[]" and level_of(operands_of(conjunct)[0]) <= STATE
    return "safety" if always or syntax.step_of(conjunct) is not None else "liveness"


def with_sound_view(syntax: Syntax, model: Model, suspect: str) -> Search:
    """The model's view, and every variable outside it that can bear on the outcome."""
    needed, partly = Influence(syntax), Influence(syntax)
    needed.follow_specification(syntax.formula(model.specification))
    for name in (*model.invariants, *model.properties):
        needed.read(syntax.formula(name))
    kept = set()
    for member in members_of(syntax, syntax.formula(model.view)):
        kept.add(syntax.variable(member))
        needed.read(member)
        partly.read(member)
    missing = sorted(name for name in needed.variables() if name not in kept)
    if lossy := [name for name in missing if name in partly.variables()]:
        raise syntax.refusal(
            f"its view {model.view} keeps only something worked out from {lossy[0]}, so TLC could pass over "
            "states that matter. Make the view a tuple of whole variables."
        )
    if not missing:
        return Search(model, suspect)
    return wrapped(replace(model, view=_VIEW), suspect, f"{_VIEW} == <<{', '.join([model.view, *missing])}>>")


def wrapped(model: Model, suspect: str, definition: str) -> Search:
    text = f"---- MODULE {_WRAPPER} ----\nEXTENDS {model.module}\n{definition}\n====\n"
    return Search(replace(model, module=_WRAPPER), suspect, text)
