"""Has TLC decide the expected results of vectors, by evaluating a definition of the specs on many values."""

from collections.abc import Mapping, Sequence

from eovkit.checking.files import SPEC
from eovkit.checking.models import Model
from eovkit.checking.tlc import QUICK_START, run_tlc, scratch_folder
from eovkit.checking.values import Value, format_value, parse_value, split_state

# The answers come as a counterexample, since that is where TLC prints values whole.
_MODULE = """---- MODULE Oracle ----
EXTENDS {extends}
VARIABLES number, answer
{definitions}
Cases == <<{cases}>>
Answer(case) == {expression}
NextCase == number' = number + 1 /\\ answer' = Answer(Cases[number'])
MCSpec == number = 0 /\\ answer = 0 /\\ [][NextCase]_<<number, answer>>
Unfinished == number < Len(Cases)
vars == number
====
"""


def evaluate(
    extends: str, expression: str, cases: Sequence[Value], constants: Mapping[str, Value] | None = None
) -> list[Value]:
    """The value of an expression in `case`, for each case. The module that it extends has no variables."""
    named = {name: f"Given{name}" for name in constants or {}}
    definitions = [f"{named[name]} == {format_value(value)}" for name, value in (constants or {}).items()]
    text = _MODULE.format(
        extends=extends,
        definitions="\n".join(definitions),
        cases=",\n".join(map(format_value, cases)),
        expression=expression,
    )
    model = Model("oracle", SPEC, "validation", "Oracle", replace=named, invariants=("Unfinished",))
    modules = {path.stem: path.read_text(encoding="utf-8") for path in SPEC.rglob("*.tla")}
    with scratch_folder(modules | {"Oracle": text}) as folder:
        output = run_tlc(model, folder, model.configuration(), tuning=QUICK_START)
    return [parse_value(split_state(state)["answer"]) for _, state in zip(cases, output.states[1:], strict=True)]
