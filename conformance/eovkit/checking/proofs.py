"""Apalache's checks, from the `proofs` of models.toml: of types, of bounded runs, and by induction."""

import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal, NamedTuple

import msgspec

from eovkit.checking.apalache import labelled, program, run_apalache, version_of
from eovkit.checking.check import CheckResult, cores
from eovkit.checking.files import SPEC
from eovkit.checking.itf import FORMAT, Origin, Trace, read_trace
from eovkit.checking.models import HOLDS, Identifier, Model, load_table
from eovkit.checking.searches import require_state_predicate
from eovkit.checking.syntax import Syntax
from eovkit.checking.tlc import require_constants, scratch_folder
from eovkit.ledger.errors import InputError

_MOST_AT_ONCE = 4  # each may take 4 GB

# Enough of Apalache's own modules for SANY to tell the level of a formula that uses them.
_SIGNATURES = {
    "Apalache": """---- MODULE Apalache ----
a := b == a = b
Gen(a) == a  Guess(a) == a  Skolem(a) == a  Expand(a) == a  ConstCardinality(a) == a  SetAsFun(a) == a
FunAsSeq(a, b, c) == <<a, b, c>>  MkSeq(a, F(_)) == F(a)  Repeat(F(_, _), a, b) == F(a, b)
ApaFoldSet(F(_, _), a, b) == F(a, b)  ApaFoldSeqLeft(F(_, _), a, b) == F(a, b)
====
""",
    "Variants": """---- MODULE Variants ----
UNIT == 0  VariantTag(a) == a  Variant(a, b) == <<a, b>>  VariantFilter(a, b) == <<a, b>>
VariantGetUnsafe(a, b) == <<a, b>>  VariantGetOrElse(a, b, c) == <<a, b, c>>
====
""",
}


class Proof(Model, frozen=True):
    """docs/reference/apalache.md explains each field."""

    table: ClassVar[str] = "proofs"

    init: Identifier = "ProofInit"
    next: Identifier = "ProofNext"
    any: Identifier = "AnyState"
    witness: Identifier = "Interesting"
    conjuncts: tuple[Identifier, ...] = ()
    length: Annotated[int, msgspec.Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        if self.liveness or self.walks:
            raise ValueError("Apalache checks no liveness, and takes no random walks")
        if HOLDS in (*self.conjuncts, *self.invariants, *self.properties):
            raise ValueError(f"no property may be named {HOLDS}, which is the outcome when none fails")
        if self.properties and self.length == 0:
            raise ValueError("a length of 0 has no step on which to check its properties")
        if self.conjuncts and (self.length is not None or self.properties):
            raise ValueError("an induction has no length, and no properties")
        if (self.kind == "types") == bool(self.invariants or self.properties):
            raise ValueError("invariants go with either conjuncts or a length")
        if self.expected not in (HOLDS, *self.conjuncts, *self.invariants, *self.properties):
            raise ValueError(f"it expects {self.expected} to fail, but does not check it")

    @property
    def kind(self) -> Literal["induction", "bounded", "types"]:
        return "induction" if self.conjuncts else "types" if self.length is None else "bounded"


class Obligation(NamedTuple):
    init: str
    length: int
    invariants: Sequence[str]


def load_proofs(folder: Path | str = SPEC, *, with_shipped: bool = False) -> list[Proof]:
    return load_table(Path(folder), Proof, with_shipped)


def check_proofs(proofs: Sequence[Proof]) -> Iterator[CheckResult]:
    """Apalache's solver uses one core, so its checks run side by side."""
    with ThreadPoolExecutor(min(cores(), _MOST_AT_ONCE)) as pool:
        yield from pool.map(check_proof, proofs)


def check_proof(proof: Proof) -> CheckResult:
    tool, started = version_of(program()), time.monotonic()
    require_constants(proof)
    require_levels(proof)
    warnings: list[str] = []
    # Apalache has its own module of that name, whose operators ours only imitates.
    modules = {name: text for name, text in proof.modules().items() if name != "Apalache"}
    modules["Obligations"] = obligations_of(proof)
    with scratch_folder(modules) as folder:
        trace = next(filter(None, counterexamples(proof, folder, warnings)), None)
    said = tuple(dict.fromkeys(warnings))
    outcome, counterexample = (trace[0], replace(trace[1], warnings=said)) if trace else (HOLDS, None)
    return CheckResult(proof, outcome, None, time.monotonic() - started, tool, counterexample, said)


def require_levels(proof: Proof) -> None:
    """Apalache takes an action for an invariant too, and then passes it in a run that has no step."""
    if proof.kind != "types" and not proof.length:
        syntax = Syntax(proof, proof.modules() | _SIGNATURES)
        for field in ("conjuncts", "invariants"):
            for name in getattr(proof, field):
                require_state_predicate(syntax, field, name)


def obligations_of(proof: Proof) -> str:
    """The module that Apalache checks."""
    lines, checked = [f"EXTENDS {proof.module}"], [*proof.conjuncts, *proof.invariants, *proof.properties]
    for name, count in overridden(proof).items():
        parameters = ", ".join(f"argument{number}" for number in range(count))
        lines.append(f"OVERRIDE_{name}({parameters}) == {proof.replace[name]}({parameters})")
    if proof.conjuncts:
        lines.append("AnyInductiveState == " + " /\\ ".join([proof.any, *proof.conjuncts]))
        lines.append(f"NothingInteresting == ~{proof.witness}")
        checked.append("NothingInteresting")
    lines += [f"Check_{name} == {labelled(name)}" for name in dict.fromkeys(checked)]
    return "\n".join(["---- MODULE Obligations ----", *lines, "====\n"])


def overridden(proof: Proof) -> dict[str, int]:
    """The replaced operators with parameters, and how many. A configuration cannot replace those."""
    text = "\n".join(proof.sources())
    heads = dict(re.findall(r"^(\w+)\((\w+(?:, *\w+)*)\) *==", text, re.MULTILINE))
    return {name: heads[name].count(",") + 1 for name in proof.replace if name in heads}


def counterexamples(proof: Proof, folder: Path, warnings: list[str]) -> Iterator[tuple[str, Trace] | None]:
    def tried(init: str, length: int, invariants: Sequence[str]) -> tuple[str, Trace] | None:
        return attempt(proof, folder, Obligation(init, length, invariants), warnings)

    if proof.kind == "types":
        run_apalache(folder, f"{proof.place}: {proof.name}", warnings, "typecheck", f"{proof.module}.tla")
    elif proof.length is not None:
        # In one run with both kinds, Apalache reports an action's violation under a state invariant's label.
        for names in filter(None, (proof.invariants, proof.properties)):
            yield tried(proof.init, proof.length, names)
    else:
        # The step comes first, since that is where a wrong rule shows.
        yield tried("AnyInductiveState", 1, proof.conjuncts)
        yield tried(proof.init, 0, proof.conjuncts)
        yield tried("AnyInductiveState", 0, proof.invariants)
        if not tried("AnyInductiveState", 0, ["NothingInteresting"]):
            raise InputError(f"{proof.place}: {proof.name} is vacuous: no starting state is {proof.witness}")


def attempt(proof: Proof, folder: Path, obligation: Obligation, warnings: list[str]) -> tuple[str, Trace] | None:
    """The first invariant that fails, and how."""
    plain = {name: proof.replace[name] for name in sorted(proof.replace.keys() - overridden(proof))}
    lines = [
        *msgspec.structs.replace(proof, replace=plain).constant_lines(),
        f"INIT {obligation.init}",
        f"NEXT {proof.next}",
    ]
    (folder / "model.cfg").write_text("\n".join(lines) + "\n", encoding="utf-8")
    checks = ",".join(f"Check_{name}" for name in obligation.invariants)
    options = ["--config=model.cfg", f"--length={obligation.length}", f"--inv={checks}"]
    if proof.conjuncts and obligation.length:
        options.append("--tuning-options=search.invariantFilter=1->.*")  # they hold before the step by choice
    violation = run_apalache(
        folder, f"{proof.place}: {proof.name}", warnings, "check", "--no-deadlock", *options, "Obligations.tla"
    )
    if not violation:
        return None
    trace = read_trace(violation.trace)
    # The start of an induction step is no run of the protocol, so there is nothing to replay.
    origin = Origin(FORMAT, proof.name, proof.area, proof.constants, violation.invariant, proof.variant)
    return violation.invariant, replace(trace, name=proof.name, origin=None if proof.conjuncts else origin)
