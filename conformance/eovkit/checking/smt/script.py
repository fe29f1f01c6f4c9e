"""Writes formulas as an SMT-LIB script. The same formulas always give the same text."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from eovkit.checking.smt.terms import Binder, Constant, Symbol, Term, Variable, place_of


def uses_in(formulas: Iterable[Term], uses: Counter[Term] | None = None) -> Counter[Term]:
    """How often each part is used, in the formulas and in their symbols' axioms."""
    uses, waiting = Counter[Term]() if uses is None else uses, list(formulas)
    while waiting:
        uses[one := waiting.pop()] += 1
        if uses[one] == 1:
            waiting += one.arguments
            if isinstance(one.head, Symbol):
                waiting += [axiom for axiom in one.head.axioms if axiom not in uses]
    return uses


def script(formulas: Sequence[tuple[str, Term]]) -> str:
    """It is unsatisfiable if these formulas, each under a comment, cannot all hold."""
    uses = uses_in(formula for _, formula in formulas)
    symbols = dict.fromkeys(one.head for one in uses if isinstance(one.head, Symbol))
    axioms = dict.fromkeys(axiom for one in symbols for axiom in one.axioms)
    writer = Writer(lambda one: uses[one] > 1)
    named = [*formulas, *(("an axiom of CHOOSE or Len", axiom) for axiom in axioms)]
    assertions = [f"; {comment}\n(assert {writer.text(formula)})" for comment, formula in named]
    if len(writer.strings) > 1:
        assertions.append(f"(assert (distinct {' '.join(writer.strings)}))")
    head = ["(set-logic UFLIA)", "(declare-sort Str 0)", "(declare-sort Index 0)"]
    return "\n".join([*head, *writer.declarations, *assertions, "(check-sat)\n"])


class Writer:
    def __init__(self, is_shared: Callable[[Term], bool]) -> None:
        self.declarations: list[str] = []
        self.strings: list[str] = []
        self._is_shared, self._texts, self._names = is_shared, dict[Term, str](), dict[Symbol, str]()

    def text(self, one: Term) -> str:
        if one not in self._texts:
            text = self._spelt_out(one)
            if len(text) > 60 and self._is_shared(one):
                bound = sorted((part for part in one.free if place_of(part)[0]), key=place_of)
                name = self._declare("define-fun", "shared", f"({self._sorted(bound)}) {one.sort} {text}")
                text = applied(name, map(self.text, bound))
            self._texts[one] = text
        return self._texts[one]

    def _spelt_out(self, one: Term) -> str:
        head, arguments = one.head, [self.text(part) for part in one.arguments]
        if isinstance(head, str):
            return applied(head, arguments)
        if isinstance(head, Symbol):
            if head not in self._names:
                self._names[head] = self._declare("declare-fun", head.name, f"({' '.join(head.sorts)}) {one.sort}")
            return applied(self._names[head], arguments)
        if isinstance(head, Binder):
            body = f"(! {arguments[0]} :pattern ({arguments[1]}))" if arguments[1:] else arguments[0]
            return f"({head.kind} ({self._sorted(head.variables)}) {body})"
        if isinstance(head, Variable):
            name = f"{one.sort.lower()}_{head.level}_{head.number}"
            return name if head.level else self._declare("declare-const", "some", one.sort)
        assert isinstance(head, Constant)
        if isinstance(head.value, int):
            return str(head.value) if head.value >= 0 else f"(- {-head.value})"
        self.strings.append(self._declare("declare-const", f"text.{head.value[:40]}", "Str"))
        return self.strings[-1]

    def _sorted(self, variables: Iterable[Term]) -> str:
        return " ".join(f"({self.text(one)} {one.sort})" for one in variables)

    def _declare(self, command: str, hint: str, rest: str) -> str:
        """The number alone keeps names apart, so a spec's text cannot become a command."""
        name = f"${re.sub(r'[^A-Za-z0-9.]', '_', hint)}!{len(self.declarations)}"
        self.declarations.append(f"({command} {name} {rest})")
        return name


def applied(name: str, arguments: Iterable[str]) -> str:
    listed = " ".join(arguments)
    return f"({name} {listed})" if listed else name
