"""`check`, `models` and `specs`."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from eovkit.checking.apalache import program, version_of
from eovkit.checking.check import CheckResult
from eovkit.checking.locations import SPEC
from eovkit.checking.models import HOLDS, Model, load_models, pick
from eovkit.checking.proofs import Proof, check_all, load_proofs
from eovkit.cli.junit import Case, require_place, write_junit
from eovkit.cli.output import AS_EXPECTED, FINDING, note, print_json, say
from eovkit.forensics.wording import plural
from eovkit.ledger.errors import InputError
from eovkit.replay.story import tell


def check(as_json: bool, names: list[str], checker: str, deep: bool, spec: Path | None, junit: Path | None) -> int:
    require_place(junit)
    models, proofs = load_models(spec or SPEC), load_proofs(spec or SPEC)
    known: Sequence[Model] = proofs if checker == "apalache" else models
    chosen = pick([*models, *proofs], names) if names else [model for model in known if deep or not model.deep]
    if stray := next((model for model in chosen if model not in known), None):
        raise InputError(f"{stray.name} is for --checker {'apalache' if stray in proofs else 'tlc'}")
    if not chosen:
        raise InputError(f"{spec}: models.toml lists nothing for {checker} to check")
    note(
        f"Checking {plural(len(chosen), 'model')} with {version_of(program()) if checker == 'apalache' else 'TLC'}"
    )
    show, results = note if as_json else say, []
    for result in check_all(chosen):
        results.append(result)
        show(describe_result(result))
        if result.counterexample and (names or not result.as_expected):
            show("\n".join(f"        {line}" for line in tell(result.counterexample)))

    if junit:
        write_junit(junit, "models", list(map(junit_case, results)))
    left_out = [] if names else [model.name for model in known if model not in chosen]
    surprises = [result.model.name for result in results if not result.as_expected]
    if as_json:
        results.sort(key=lambda result: chosen.index(result.model))
        print_json({"models": list(map(result_fields, results)), "checker": results[0].tool, "not_run": left_out})
    elif surprises:
        say(f"\nNot as expected: {', '.join(surprises)}.")
    else:
        say(f"\n{plural(len(results), 'model')} checked, with the expected outcome.")
    if left_out and not as_json:
        say(f"Not run without --deep: {plural(len(left_out), 'model')}, which `eovkit models` marks.")
    return FINDING if surprises else AS_EXPECTED


def describe_result(result: CheckResult) -> str:
    model = result.model
    size = plural(model.walks, "walk") if model.walks else plural(result.distinct_states or 0, "state")
    if isinstance(model, Proof):
        size = model.kind if model.length is None else plural(model.length, "step")
    outcome = HOLDS if result.outcome == HOLDS else f"breaks {result.outcome}"
    if not result.as_expected:
        outcome += f", but should {'hold' if model.expected == HOLDS else f'break {model.expected}'}"
    elif result.outcome != HOLDS:
        outcome += ", as it should"
    mark = "ok" if result.as_expected else "FAIL"
    line = f"  {mark:<5} {model.name:<34} {size:>16} {result.seconds:5.0f} s  {outcome}"
    return "\n".join([line, *warning_lines(result.warnings)])


def warning_lines(warnings: Sequence[str]) -> list[str]:
    return [f"        warning: {warning}" for warning in warnings]


def junit_case(result: CheckResult) -> Case:
    model, story = result.model, tell(result.counterexample) if result.counterexample else []
    problem = f"expected {model.expected}, found {result.outcome}"
    return Case(
        model.area,
        model.name,
        result.seconds,
        None if result.as_expected else "failure",
        problem,
        "\n".join(story),
        "\n".join(result.warnings),
    )


def result_fields(result: CheckResult) -> dict[str, object]:
    return {
        "name": result.model.name,
        "area": result.model.area,
        "method": result.model.kind
        if isinstance(result.model, Proof)
        else "walks"
        if result.model.walks
        else "search",
        "expected": result.model.expected,
        "outcome": result.outcome,
        "distinct_states": result.distinct_states,
        "seconds": round(result.seconds, 2),
    } | ({"warnings": result.warnings} if result.warnings else {})


def list_models(as_json: bool, spec: Path | None) -> int:
    models, proofs = load_models(spec or SPEC), load_proofs(spec or SPEC)
    if as_json:
        fields = ("name", "area", "expected", "deep", "about")
        tables: dict[str, Sequence[Model]] = {"models": models, "proofs": proofs}
        print_json(
            {name: [{f: getattr(one, f) for f in fields} for one in table] for name, table in tables.items()}
        )
    else:
        for model in [*models, *proofs]:
            marks = "(Apalache) " * isinstance(model, Proof) + "(deep) " * model.deep
            say(f"{model.name:<34} {model.expected:<23} {marks}{model.about}")
    return AS_EXPECTED


def copy_specs(as_json: bool, folder: Path) -> int:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: is there already. Name a new or empty folder, so that no edit is lost.")
    # copyfile leaves out the permissions, which may be read-only in an installed package.
    shutil.copytree(SPEC, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    if as_json:
        print_json({"spec": str(folder)})
    else:
        say(f"Copied the specs. After editing them, run: eovkit check --spec {folder}")
    return AS_EXPECTED
