"""Plants one small bug at a time in the protocol modules, and asks whether the quick models notice.

A mutant is caught only if a named property fails in a quick model of its own area that should hold. A changed
number of states does not count. One that TLC cannot evaluate is no test of the properties, so it is set aside,
and another is drawn.
"""

import argparse
import re
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from eovkit.checking.check import cores, explore
from eovkit.checking.files import SPEC
from eovkit.checking.models import HOLDS, Model, load_models
from eovkit.checking.searches import plan_for
from eovkit.checking.syntax import ACTION, CONJUNCTIONS, Node, Syntax, body_of, level_of, name_of, operands_of
from eovkit.checking.tlc import share_classes
from eovkit.ledger.errors import InputError
from eovkit.storage.text import read_toml

EQUIVALENT = Path(__file__).with_name("equivalent_spec_mutants.toml")
TARGET = 0.9

# Each area's root module and definitions. What they reach is its protocol, unless an earlier area's reach it too.
PROTOCOLS = {
    "validation": ("Validation", "Spec"),
    "pipeline": ("Pipeline", "Spec"),
    "ordering": ("Ordering", "Spec", "Campaign", "Replicate", "AdvanceCommit", "Receive", "Compact", "CatchUp"),
    "sparse-block": ("Relay", "Spec"),
    "commit": ("Deferral", "Spec", "StateAsOf"),
    "snapshot": ("Snapshots", "ScalingSpec"),
    "system": ("System", "SystemSpec"),
}
# No quick model takes the steps of Ordering that the reference does not.
ALL_OF_RAFT = ("ordering-own-choices", "any-raft-steps", "any-raft-elections")
# Data, the faulty sender, and TLC's fold.
NOT_PROTOCOL = ("Values", "Tampering", "Apalache")

OFF_BY_ONE = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
ORDER_MATTERS = ("@@", "\\", "-", "\\o", "\\subseteq", "=>")
NUMERIC = re.compile(r"^\d+$|^Len\(|^Cardinality\(|[+-] 1$|\[[12]\]$|(term|number|height|index|commit|applied)$")

Span = tuple[int, int]
Edit = tuple[Span, str]


@dataclass(frozen=True)
class Mutant:
    area: str
    module: str
    name: str
    text: str
    """Its whole module."""


def all_mutants(seed: int) -> list[Mutant]:
    """One for each place that can be changed, in an order that a change elsewhere in the specs does not upset."""

    def rank(name: str) -> bytes:
        return sha256(f"{seed} {name}".encode()).digest()

    base = replace(load_models()[0], replace={})
    texts, seen = base.modules(), set[tuple[str, Span]]()
    mutants: dict[str, Mutant] = {}
    for area, (root, *names) in PROTOCOLS.items():
        model = replace(base, module=root)
        syntax, types = Syntax(model, texts), "\n".join([*model.sources(), texts["Policies"]])
        for node in nodes_under(syntax, [syntax.named[name] for name in names]):
            module = node.findtext("location/filename", "")
            if module not in texts or module in NOT_PROTOCOL:
                continue
            text = texts[module]
            if (place := (module, span_of(node, text))) in seen:
                continue
            seen.add(place)
            for choices in changes_to(node, syntax, text, types):
                named = {describe(module, text, edits): edits for edits in choices}
                name = first = min(named, key=rank)
                while name in mutants:
                    name += "'"
                mutants[name] = Mutant(area, module, name, edited(text, named[first]))
    return [mutants[name] for name in sorted(mutants, key=rank)]


def nodes_under(syntax: Syntax, definitions: list[Node]) -> Iterator[Node]:
    """Every application and string in these definitions, and in all that they use."""
    for definition in definitions:
        if (body := body_of(definition)) is not None:
            yield from (node for node in body.iter() if node.tag in ("OpApplNode", "StringNode"))
            used = dict.fromkeys(map(syntax.symbol, body.iter("UserDefinedOpKindRef")))
            definitions += [symbol for symbol in used if symbol not in definitions]


def changes_to(node: Node, syntax: Syntax, text: str, types: str) -> Iterator[list[list[Edit]]]:
    """For each thing in a node that can be changed, the ways to change it."""
    start, end = span_of(node, text)
    if node.tag == "StringNode":
        if text[start - 1] == "." and (others := fields_like(text, start, end, types)):
            yield [[((start, end), other)] for other in others]
        return
    symbol, operands = syntax.operator(node), operands_of(node)
    operator, spans = "" if symbol is None else name_of(symbol), [span_of(one, text) for one in operands]
    parts = [text[slice(*span)] for span in spans]

    def swap(i: int, j: int, form: str) -> list[Edit]:
        return [(spans[i], form.format(parts[j])), (spans[j], form.format(parts[i]))]

    if operator in CONJUNCTIONS:
        # To drop what gives a variable its first or next value would only make TLC stop.
        if not definition_at(text, start).endswith(("Init", "Spec")):
            for span, one in zip(spans, operands, strict=True):
                inner = syntax.operator(one)
                if level_of(one) < ACTION and (inner is None or name_of(inner) not in CONJUNCTIONS):
                    yield [[(span, "TRUE")]]
    elif "\n" in text[start:end]:
        return
    elif operator == "$FcnApply" and parts[1] in ("1", "2"):
        yield [[(spans[1], "2" if parts[1] == "1" else "1")]]
    elif operator in ORDER_MATTERS and len(parts) == 2:
        yield [swap(0, 1, "({})")]
    elif len(parts) == 2 and (sign := re.search(r"(?<= )(<=?|>=?|=)(?= )", text[spans[0][1] : spans[1][0]])):
        span = (spans[0][1] + sign.start(), spans[0][1] + sign.end())
        if sign[0] in OFF_BY_ONE:
            yield [[(span, OFF_BY_ONE[sign[0]])]]
        elif level_of(node) < ACTION and any(map(NUMERIC.search, parts)):
            yield [[(span, "<=")], [(span, ">=")]]
    elif declared := re.search(rf"@type: \((.*)\) => .*;\n\s*{re.escape(operator)}\(", types):
        kinds = items_of(declared[1])
        alike = [(i, j) for i, j in combinations(range(len(kinds)), 2) if kinds[i] == kinds[j]]
        if swaps := [swap(i, j, "{}") for i, j in alike if parts[i] != parts[j]]:
            yield swaps


def fields_like(text: str, start: int, end: int, types: str) -> list[str]:
    """The other fields of the same type. The record is guessed from what else the module takes from that name."""
    field, subject = text[start:end], re.split(r"[ (<{.]", text[: start - 1])[-1]
    scope = text[text.rfind("\n\n", 0, start) : text.find("\n\n", end)] if subject[0] == "!" else text
    taken = set(re.findall(rf"(?<!\w){re.escape(subject)}\.(\w+)", scope))
    records = [
        dict(item.split(": ", 1) for item in items_of(" ".join(record.split())) if ": " in item)
        for record in re.findall(r"@type(?:Alias)?:(?: \w+ =)? \{([^;]*)\};", types)
    ]
    fields = max((one for one in records if field in one), key=lambda one: len(taken & one.keys()), default={})
    return [other for other, kind in fields.items() if kind == fields[field] and other != field]


def definition_at(text: str, offset: int) -> str:
    return str(re.findall(r"^(\w+)(?:\(.*\))? ==", text[:offset], re.MULTILINE)[-1])


def items_of(listed: str) -> list[str]:
    """Split at the commas that no bracket holds."""
    items, depth = [""], 0
    for piece in re.split(r"(, |[(){}]|<<|>>)", listed):
        depth += (piece in ("(", "{", "<<")) - (piece in (")", "}", ">>"))
        items[-1:] = [items[-1], ""] if piece == ", " and not depth else [items[-1] + piece]
    return items


def span_of(node: Node, text: str) -> Span:
    def offset(edge: str) -> int:
        line, column = (int(node.findtext(f"location/{axis}/{edge}", 0)) for axis in ("line", "column"))
        return sum(map(len, text.splitlines(keepends=True)[: line - 1])) + column

    start, end = offset("begin") - 1, offset("end")
    # The parser gives an @ the place of its whole clause.
    if node.tag == "AtNode" and (sign := re.search(r"(?<!@)@(?!@)", text[start:end])):
        return start + sign.start(), start + sign.end()
    return start, end


def edited(text: str, edits: Sequence[Edit]) -> str:
    """In TLA+, columns group the bullets of a list. So lines that hang to the right of an edit move with it."""
    for (start, end), new in sorted(edits, reverse=True):
        column = end - text.rfind("\n", 0, end) - 1
        moved = start - text.rfind("\n", 0, start) - 1 + len(new)
        line, *later = text[end:].split("\n")
        for index, hanging in enumerate(later):
            if not hanging.startswith(" " * column):
                break
            later[index] = " " * moved + hanging[column:]
        text = text[:start] + new + "\n".join([line, *later])
    return text


def describe(module: str, text: str, edits: Sequence[Edit]) -> str:
    """The definition, and the changed piece with a little of its line."""
    start, end = min(edits)[0][0], max(edits)[0][1]
    before, after = text[:start].rsplit("\n", 1)[1][-18:], text[end:].split("\n")[0][:12]
    new = text[start:end]
    for (first, last), piece in sorted(edits, reverse=True):
        new = new[: first - start] + piece + new[last - start :]
    return " ".join(
        f"{module}!{definition_at(text, start)}: {before}«{text[start:end][:60]} → {new}»{after}".split()
    )


def outcome_of(mutant: Mutant, models: Sequence[Model], seconds: int) -> tuple[str, str]:
    """Either caught, survived or broken, and why."""
    with TemporaryDirectory(prefix="eovkit-") as folder:
        shutil.copytree(SPEC, folder, dirs_exist_ok=True)
        next(Path(folder).rglob(f"{mutant.module}.tla")).write_text(mutant.text, encoding="utf-8")
        differing = []
        for model in (model for model in models if model.area == mutant.area):
            (search,) = plan_for(model).searches
            changed = replace(model, folder=Path(folder))
            try:
                output = explore(changed, search._replace(model=changed), workers=1, seconds=seconds)
            except InputError:
                return "broken", model.name
            if output.violated is not None:
                return "caught", f"{search.violated(output.violated)} in {model.name}"
            if model.states and output.distinct_states != model.states:
                differing.append(model.name)
    return "survived", f"other states in {', '.join(differing)}" if differing else "as many states in each model"


def report(outcomes: Mapping[Mutant, str], equivalent: Mapping[str, str]) -> float:
    tally: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for mutant, outcome in outcomes.items():
        for area in (mutant.area, "all"):
            tally[area]["equivalent" if outcome == "survived" and mutant.name in equivalent else outcome] += 1
    columns = ("caught", "survived", "equivalent", "broken")
    print(f"\n{'':14}" + "".join(f"{column:>12}" for column in columns))
    for area in (*PROTOCOLS, "all"):
        print(f"{area:14}" + "".join(f"{tally[area][column]:12}" for column in columns))
    caught, scored = tally["all"]["caught"], tally["all"]["caught"] + tally["all"]["survived"]
    score = caught / max(scored, 1)
    print(f"\nCaught {caught} of {scored} ({score:.0%}), equivalent and broken mutants aside.")
    return score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=120, help="how many mutants that are not broken")
    parser.add_argument("--skip", type=int, default=0, help="pass over so many first, for a fresh sample")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a regular expression, on the area and the mutant's name")
    parser.add_argument("--under", type=int, help="leave out the models with more states, for a quick look")
    parser.add_argument("--seconds", type=int, default=300, help="stop a model that has grown after so long")
    options = parser.parse_args()

    quick = [one for one in load_models() if one.expected == HOLDS and (not one.deep or one.name in ALL_OF_RAFT)]
    # Those that check the most for their size come first. That changes only how soon a mutant is caught.
    models = sorted(quick, key=lambda one: (one.states or 5_000) / len([*one.invariants, *one.properties]) ** 3)
    models = [model for model in models if not options.under or (model.states or 0) <= options.under]
    share_classes()
    mutants = all_mutants(options.seed)
    print(f"The protocol modules have {len(mutants)} mutants.")
    queue = [one for one in mutants[options.skip :] if re.search(options.only, f"{one.area} {one.name}")]
    outcomes: dict[Mutant, str] = {}

    def run(mutant: Mutant) -> None:
        outcomes[mutant], reason = outcome_of(mutant, models, options.seconds)
        print(f"{outcomes[mutant]:9} {mutant.name}  [{reason}]", flush=True)

    with ThreadPoolExecutor(cores()) as pool:
        while queue and (lacking := options.count - sum(one != "broken" for one in outcomes.values())):
            list(pool.map(run, queue[:lacking]))
            del queue[:lacking]
    sys.exit(report(outcomes, read_toml(EQUIVALENT)["equivalent"]) < TARGET)


if __name__ == "__main__":
    main()
