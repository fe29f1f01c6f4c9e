"""The TLC models that a theorem leans on, and whether each is about what the theorem says.

A solver that finds no proof has shown nothing, and one that finds a proof may have had false hypotheses. So real
runs must show that a wrong twin is wrong, that a theorem is about something, and that what it trusts is true.
"""

import re
from collections.abc import Iterator, Mapping

from eovkit.checking.check import CheckResult
from eovkit.checking.models import HOLDS, Model, load_models, pick
from eovkit.checking.smt.theorems import Theorem
from eovkit.checking.syntax import Node, Syntax, name_of
from eovkit.ledger.errors import InputError

WITNESSED = "NothingInteresting"


def models_of(theorem: Theorem) -> dict[str, Model]:
    """By the names that the theorem gives them."""
    checks = [theorem.checked_by.get(name) for name in trusted_steps(theorem)]
    names = [theorem.counterexample] if theorem.fails else [theorem.witness, *checks]
    known = load_models(theorem.folder, with_shipped=True)
    try:
        return {name: pick(known, [name])[0] for name in names if name}
    except InputError as error:
        raise InputError(f"{theorem.place}: model {theorem.name}: {error}") from None


def counterexample_of(theorem: Theorem) -> Model:
    """The model whose run stands for a wrong twin."""
    if not theorem.fails:
        instead = f" Its witness, {theorem.witness}, has one." * bool(theorem.witness)
        raise InputError(f"{theorem.name} is a proof, and has no trace.{instead}")
    model = models_of(theorem)[theorem.counterexample]
    if misfit := next(misfits_of_counterexample(theorem, model), None):
        raise InputError(f"{theorem.place}: model {theorem.name}: {misfit}")
    return model


def trusted_steps(theorem: Theorem) -> list[str]:
    """The lemmas that it does not prove, and the definitions that it replaces."""
    return [] if theorem.fails else [*theorem.trusted, *theorem.replace]


def wrong_rules(twin: Theorem, model: Model) -> set[str]:
    """The definitions that both replace by the very same one."""
    alike = (name for name, other in twin.replace.items() if model.replace.get(name) == other)
    return {name for name in alike if share(twin, model, twin.replace[name])}


def share(one: Model, other: Model, definition: str) -> bool:
    """Two modules may give one name to different things."""
    head = re.compile(rf"^ *{definition} *(\([^=]*\))?\s*==", re.MULTILINE)
    return any(map(head.search, {*one.sources()} & {*other.sources()}))


def misfits(theorem: Theorem, models: Mapping[str, Model]) -> Iterator[str]:
    """Why these models would not back the theorem, even if each had its expected outcome."""
    if theorem.fails:
        yield from misfits_of_counterexample(theorem, models[theorem.counterexample])
    elif theorem.witness:
        yield from misfits_of_witness(theorem, models[theorem.witness])
    else:
        yield "it names no `witness`, so it may hold of nothing"
    for name in trusted_steps(theorem):
        if name in theorem.checked_by:
            yield from misfits_of_check(theorem, name, models[theorem.checked_by[name]])
        else:
            yield f"it takes {name} on trust, and `checked_by` names no model that checks it"


def misfits_of_counterexample(twin: Theorem, model: Model) -> Iterator[str]:
    if model.expected != twin.expected:
        yield f"its counterexample {model.name} does not expect {twin.expected} to fail"
    if not (wrong := wrong_rules(twin, model)):
        yield f"its counterexample {model.name} shares no wrong rule with it"
    elif others := twin.replace.keys() - wrong - twin.checked_by.keys():
        yield f"its counterexample {model.name} does not replace {min(others)} as it does"


def misfits_of_witness(theorem: Theorem, model: Model) -> Iterator[str]:
    hypotheses = [*theorem.assumptions, *theorem.conjuncts]
    if theorem.sources()[0] not in model.sources():
        yield f"its witness {model.name} does not extend {theorem.module}"
    # TLC stops at the first invariant that fails, so only this order checks the others in the last state.
    if model.expected != WITNESSED or model.invariants[-1:] != (WITNESSED,):
        yield f"its witness {model.name} must list {WITNESSED} last, and expect it to fail"
    if lacking := [name for name in hypotheses if name not in model.invariants]:
        yield f"its witness {model.name} does not check {', '.join(lacking)}"
    if changed := {*hypotheses, theorem.init, theorem.next} & {*model.replace, *model.constants}:
        yield f"its witness {model.name} replaces {min(changed)}"


def misfits_of_check(theorem: Theorem, name: str, model: Model) -> Iterator[str]:
    if model.expected != HOLDS:
        yield f"{model.name} is expected to fail, and so does not check {name}"
    reached = definitions_checked_by(model)
    for needed in filter(None, (name, theorem.replace.get(name))):
        if needed not in reached or not share(theorem, model, needed):
            yield f"no invariant or property of {model.name} uses {theorem.module}'s {needed}"


def definitions_checked_by(model: Model) -> set[str]:
    syntax, reached = Syntax(model, model.modules()), set[Node]()
    waiting = [syntax.named[name] for name in (*model.invariants, *model.properties) if name in syntax.named]
    while waiting:
        if (symbol := syntax.replaced(waiting.pop())) not in reached and name_of(symbol) not in model.constants:
            reached.add(symbol)
            waiting += map(syntax.declared, symbol.iter("UserDefinedOpKindRef"))
    return {name_of(symbol) for symbol in reached if syntax.named.get(name_of(symbol)) is symbol}


def surprises(theorem: Theorem, runs: Mapping[str, CheckResult]) -> Iterator[str]:
    for run in runs.values():
        if not run.as_expected:
            yield f"TLC's outcome for {run.model.name} is {run.outcome}, and should be {run.model.expected}"
    trace = runs[theorem.witness].counterexample if theorem.witness in runs else None
    if trace and theorem.conjuncts and len(trace.states) < 2:
        yield f"its witness {theorem.witness} takes no step"
