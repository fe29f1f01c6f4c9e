"""The `check` command."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from typer import Argument, Option

from eovkit.cli.junit import Case, Junit, require_place, write_junit
from eovkit.cli.output import AS_EXPECTED, FINDING, UNUSABLE_INPUT, Json, note, print_json, say
from eovkit.cli.pages import Page, Pages, require_folder, write_page
from eovkit.forensics.text import plural
from eovkit.ledger.errors import InputError

if TYPE_CHECKING:
    from eovkit.checking.check import CheckResult
    from eovkit.checking.checkers import Checker
    from eovkit.checking.models import Model

Names = Annotated[list[str] | None, Argument(metavar="[MODEL]...", show_default=False)]
Spec = Annotated[Path | None, Option(metavar="DIR", help="A folder with your models.toml and modules.")]
Deep = Annotated[bool, Option("--deep", help="Add the larger scopes.")]


class LeftOut(NamedTuple):
    """What a folder lists, and a run without names does not check."""

    deep: list[str]
    by_checker: dict[str, list[str]]
    """The user's own checks that are for another checker."""

    def lines(self) -> list[str]:
        deep = f"Not run without --deep: {plural(len(self.deep), 'model')}, which `eovkit models` marks."
        others = [
            f"Not run: {', '.join(names)}, for `check --checker {key}`." for key, names in self.by_checker.items()
        ]
        return [deep] * bool(self.deep) + others

    def fields(self) -> dict[str, object]:
        return {"not_run": self.deep, "for_other_checkers": self.by_checker}


def check(
    names: Names = None,
    checker: Annotated[
        Literal["tlc", "smt", "apalache"], Option(case_sensitive=False, help="smt runs the proofs for any size.")
    ] = "tlc",
    deep: Deep = False,
    spec: Spec = None,
    goal: Annotated[str | None, Option(metavar="GOAL[/STEP]", help="Try only this part of a proof.")] = None,
    cvc5: Annotated[
        int, Option(min=0, max=100, metavar="PERCENT", help="Have cvc5 confirm so many of the obligations.")
    ] = 0,
    obligations: Annotated[Path | None, Option(metavar="DIR", help="Write the obligations as SMT-LIB.")] = None,
    pages: Pages = None,
    variant: Annotated[
        str | None, Option(metavar="NAME", help="Replay each page's trace on this variant.")
    ] = None,
    junit: Junit = None,
    json: Json = False,
) -> int:
    """Model-check all the quick models, or those named, or run the proofs."""
    from eovkit.checking.apalache import program, version_of
    from eovkit.checking.check import check_models
    from eovkit.checking.proofs import Proof, check_proofs
    from eovkit.checking.smt.proving import check_theorems
    from eovkit.checking.smt.solvers import z3_version
    from eovkit.checking.smt.theorems import Theorem

    require_place(junit)
    chosen, left_out = choose(names, checker, deep, spec)
    theorems = [one for one in chosen if isinstance(one, Theorem)]
    proofs = [one for one in chosen if isinstance(one, Proof)]
    models = [one for one in chosen if not isinstance(one, Theorem | Proof)]
    if not theorems and (goal or cvc5 or obligations):
        raise InputError("--goal, --cvc5 and --obligations are for --checker smt")
    if variant:
        from eovkit.areas.table import load_variant

        if not pages:
            raise InputError("--variant goes with --pages. To replay every trace, run `eovkit verify --spec`.")
        load_variant(variant)
    require_folder(pages)
    if theorems and checker != "smt":
        note(f"{', '.join(one.name for one in theorems)}: proved by --checker smt, which is run instead")
    tools = ["TLC"] * bool(models) + [
        *([z3_version()] if theorems else []),
        *([version_of(program())] if proofs else []),
    ]
    note(f"Checking {plural(len(chosen), 'model')} with {' and '.join(tools)}")
    show, results, drawn = note if json else say, list["CheckResult"](), dict[str, Page]()
    for result in chain(
        check_models(models) if models else (),
        check_theorems(theorems, goal=goal, cvc5=cvc5, obligations=obligations) if theorems else (),
        check_proofs(proofs),
    ):
        results.append(result)
        show(describe_result(result))
        if result.counterexample and (names or not result.as_expected):
            show("\n".join(indented(counterexample_lines(result))))
        if result.counterexample and pages:
            drawn[result.model.name] = page = write_page(pages, result.model, result.counterexample, variant)
            show("\n".join(indented(page.lines())))

    if junit:
        write_junit(junit, "models", list(map(junit_case, results)))
    surprises = [result.model.name for result in results if not result.as_expected]
    unplayed = [name for name, page in drawn.items() if page.refusal]
    status = FINDING if surprises else UNUSABLE_INPUT if unplayed else AS_EXPECTED
    if json:
        results.sort(key=lambda result: chosen.index(result.model) if result.model in chosen else len(chosen))
        used = ", ".join(dict.fromkeys(result.tool for result in results))
        fields = [result_fields(result, drawn.get(result.model.name)) for result in results]
        print_json({"models": fields, "checker": used, **left_out.fields()})
        return status
    say("\n".join(["", *([proof_totals(results, cvc5 > 0)] if any(not one.fails for one in theorems) else [])]))
    if surprises:
        say(f"Not as expected: {', '.join(surprises)}.")
    else:
        say(f"{plural(len(results), 'model')} checked, with the expected outcome.")
    if unplayed:
        say(f"Not replayed on {variant}: {', '.join(unplayed)}.")
    for line in left_out.lines():
        say(line)
    return status


def choose(
    names: Sequence[str] | None, checker: Checker, deep: bool, spec: Path | None
) -> tuple[list[Model], LeftOut]:
    """A theorem goes with any checker."""
    from eovkit.checking.checkers import checks_named, load_checks
    from eovkit.checking.files import SPEC
    from eovkit.checking.folders import is_full_copy, replacements

    checks = load_checks(folder := spec or SPEC, with_shipped=bool(names))
    for remark in replacements(folder):
        note(remark)
    if not names:
        if not (chosen := [one for one in checks[checker] if deep or not one.deep]):
            advice = "Add --deep" if checks[checker] else "List a model, or name a shipped one"
            raise InputError(f"{spec}: models.toml lists nothing for {checker} to check. {advice}.")
        others = [] if is_full_copy(folder) else [other for other in checks if other != checker and checks[other]]
        deep_ones = [one.name for one in checks[checker] if one not in chosen]
        return chosen, LeftOut(deep_ones, {other: [one.name for one in checks[other]] for other in others})
    chosen = checks_named(folder, names, checker)
    if stray := next((one for one in chosen if one not in (*checks[checker], *checks["smt"])), None):
        raise InputError(f"{stray.name} is for --checker {'tlc' if stray in checks['tlc'] else 'apalache'}")
    return chosen, LeftOut([], {})


def describe_result(result: CheckResult) -> str:
    from eovkit.checking.models import HOLDS
    from eovkit.checking.proofs import Proof
    from eovkit.checking.smt.proving import TheoremResult
    from eovkit.checking.smt.theorems import UNKNOWN

    model = result.model
    size = plural(model.walks, "walk") if model.walks else plural(result.distinct_states or 0, "state")
    outcome = HOLDS if result.outcome == HOLDS else f"breaks {result.outcome}"
    if isinstance(model, Proof):
        size = model.kind if model.length is None else plural(model.length, "step")
    elif isinstance(result, TheoremResult):
        size = plural(len(result.obligations), "obligation")
        outcome = UNKNOWN if result.outcome == UNKNOWN else outcome
    if not result.as_expected:
        outcome += f", but should {'hold' if model.expected == HOLDS else f'break {model.expected}'}"
    elif result.outcome != HOLDS:
        outcome += ", as it should"
    mark = "ok" if result.as_expected else "FAIL"
    line = f"  {mark:<5} {model.name:<34} {size:>16} {result.seconds:5.0f} s  {outcome}"
    return "\n".join([line, *indented(proof_lines(result)), *warning_lines(result.warnings)])


def proof_lines(result: CheckResult) -> list[str]:
    """What a theorem rests on or where its twin fails, and all that is wrong with it."""
    from eovkit.checking.smt.evidence import trusted_steps
    from eovkit.checking.smt.proving import TheoremResult
    from eovkit.checking.smt.theorems import Theorem

    if not isinstance(result, TheoremResult) or not isinstance(theorem := result.model, Theorem):
        return []
    if theorem.fails:
        found = f"no proof of {{}}, and a run of {theorem.counterexample} shows why"
        return list(result.problems or map(found.format, result.open))
    assumed = [*theorem.assumptions, *theorem.constant_lines()[: len(theorem.constants)]]
    lines = [f"assumes {', '.join(assumed).replace('CONSTANT ', '')}"] * bool(assumed)
    lines += [f"leaves out the steps {', '.join(theorem.impossible)}"] * bool(theorem.impossible)
    for name in filter(theorem.checked_by.get, trusted_steps(theorem)):
        step = f"{theorem.replace[name]} for {name}" if name in theorem.replace else name
        lines.append(f"trusts {step}, which TLC checks in {theorem.checked_by[name]}")
    return [*lines, *result.problems]


def proof_totals(results: Sequence[CheckResult], with_cvc5: bool) -> str:
    from eovkit.checking.models import HOLDS
    from eovkit.checking.smt.proving import TheoremResult

    right = [one for one in results if isinstance(one, TheoremResult) and one.model.expected == HOLDS]
    opinions = Counter(one.cvc5 for result in right for one in result.obligations if one.answer == "unsat")
    opened, asked = sum(len(result.open) for result in right), opinions.total() - opinions[None]
    second = f" cvc5 was asked about {asked:,}, and confirmed {opinions['unsat']:,}." * with_cvc5
    return f"Z3 proved {plural(opinions.total(), 'obligation')}, and left {opened} open.{second}"


def counterexample_lines(result: CheckResult) -> list[str]:
    if not result.counterexample:
        return []
    from eovkit.viewer.traces import summarise

    return summarise(result.counterexample)


def warning_lines(warnings: Sequence[str]) -> list[str]:
    return indented([f"warning: {warning}" for warning in warnings])


def indented(lines: Sequence[str]) -> list[str]:
    return [f"        {line}" for line in lines]


def junit_case(result: CheckResult) -> Case:
    model = result.model
    return Case(
        model.area,
        model.name,
        result.seconds,
        None if result.as_expected else "failure",
        f"expected {model.expected}, found {result.outcome}",
        "\n".join([*proof_lines(result), *counterexample_lines(result)]),
        "\n".join(result.warnings),
    )


def result_fields(result: CheckResult, page: Page | None = None) -> dict[str, object]:
    from eovkit.checking.proofs import Proof
    from eovkit.checking.smt.evidence import trusted_steps
    from eovkit.checking.smt.proving import TheoremResult
    from eovkit.checking.smt.theorems import Theorem

    model = result.model
    fields: dict[str, object] = {
        "name": model.name,
        "area": model.area,
        "method": model.kind if isinstance(model, Proof) else "walks" if model.walks else "search",
        "expected": model.expected,
        "outcome": result.outcome,
        "distinct_states": result.distinct_states,
        "seconds": round(result.seconds, 2),
    }
    if isinstance(result, TheoremResult) and isinstance(model, Theorem):
        opinions = Counter(one.cvc5 for one in result.obligations)
        fields |= {
            "method": "proof",
            "obligations": len(result.obligations),
            "open": [{f: getattr(one, f) for f in ("goal", "step", "place", "answer")} for one in result.open],
            "problems": result.problems,
            "assumptions": model.assumptions,
            "constants": model.constants,
            "impossible": model.impossible,
            "trusted": {name: model.checked_by.get(name) for name in trusted_steps(model)},
            "runs": list(map(result_fields, result.runs)),
            "cvc5": {"asked": opinions.total() - opinions[None], "confirmed": opinions["unsat"]},
        }
    fields |= {"page": str(page.path)} if page else {}
    return fields | ({"warnings": result.warnings} if result.warnings else {})
