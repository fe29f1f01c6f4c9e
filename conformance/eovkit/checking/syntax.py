"""A module's definitions, as the trees that SANY, the parser of TLA+, exports in XML."""

import re
import subprocess
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias
from xml.etree import ElementTree

from eovkit.checking.folders import with_places
from eovkit.checking.models import Model
from eovkit.checking.tlc import QUICK_START, Output, complaint_in, java_command, scratch_folder
from eovkit.ledger.errors import InputError, ToolError

Node: TypeAlias = ElementTree.Element

CONSTANT, STATE, ACTION, TEMPORAL = range(4)
LEVEL_NAMES = ("a constant", "a state predicate", "an action", "a temporal formula")
CONJUNCTIONS = ("$ConjList", "\\land")

_VARIABLE_KIND = "3"
_ERRORS = re.compile(r"\*\*\* ?(Errors|Parse Error|Abort)|Fatal errors|Lexical error")
# The prover comes back to the same nodes so often that finding their parts would be half its work.
_remembered = lru_cache(maxsize=2**15)


class Syntax:
    """The root module of a model, with its `replace` applied."""

    def __init__(self, model: Model, modules: Mapping[str, str]) -> None:
        self.model = model
        try:
            tree = exported(model.module, tuple(modules.items()))
        except InputError as error:
            complaint = with_places(str(error), model.folder)
            raise InputError(f"{model.place}: model {model.name} does not parse:\n{complaint}") from None
        self._symbols = {entry.findtext("UID"): entry[1] for entry in tree.iterfind("context/entry")}
        self.modules = {name_of(one): one for one in self._symbols.values() if one.tag == "ModuleNode"}
        own = (self.declared(child) for child in self.modules[model.module] if child.tag.endswith("Ref"))
        self.named = {name_of(symbol): symbol for symbol in own}
        self.variables = {symbol: name for name, symbol in self.named.items() if is_variable(symbol)}

    def symbol(self, reference: Node) -> Node:
        return self.replaced(self.declared(reference))

    def declared(self, reference: Node) -> Node:
        return self._symbols[reference.findtext("UID")]

    def replaced(self, symbol: Node) -> Node:
        other = self.model.replace.get(name := name_of(symbol))
        return self.named.get(other, symbol) if other and self.named.get(name) is symbol else symbol

    def formula(self, name: str) -> Node:
        """The body of a definition without parameters."""
        symbol = self.replaced(self.named[name]) if name in self.named else None
        if symbol is None or (body := body_of(symbol)) is None or symbol.findtext("arity") != "0":
            raise self.refusal(f"{self.model.module} has no definition of {name} without parameters")
        if name in self.model.constants:
            raise self.refusal(f"`constants` would put a value in the place of {name}")
        return body

    def operator(self, node: Node) -> Node | None:
        reference = None if node.tag == "OpArgNode" else reference_in(node)
        return None if reference is None else self.symbol(reference)

    def built_in(self, node: Node) -> str:
        """The name of the operator that a node applies, if TLA+ has it built in."""
        symbol = self.operator(node)
        return name_of(symbol) if symbol is not None and symbol.tag == "BuiltInKind" else ""

    def variable(self, node: Node) -> str | None:
        symbol = self.operator(node)
        return None if symbol is None else self.variables.get(symbol)

    def unfolded(self, node: Node, through_instances: bool = False) -> Node:
        """What a node comes to without labels, LETs and names that take no arguments."""
        wrappers, seen = ("LabelNode", "LetInNode", *["SubstInNode"] * through_instances), set()
        while node not in seen:
            seen.add(node)
            holder = node if node.tag in wrappers else None if operands_of(node) else self.operator(node)
            if holder is not None and (body := body_of(holder)) is not None:
                node = body
        return node

    def conjuncts(self, node: Node, through_instances: bool = False) -> Iterator[Node]:
        """Of a temporal formula, as TLC splits it."""
        inner = self.unfolded(node, through_instances)
        if level_of(inner) == TEMPORAL and self.built_in(inner) in CONJUNCTIONS:
            for operand in operands_of(inner):
                yield from self.conjuncts(operand, through_instances)
        else:
            yield inner

    def step_of(self, node: Node) -> Node | None:
        """The A of [][A]_v."""
        if self.built_in(node) == "[]" and self.built_in(square := operands_of(node)[0]) == "$SquareAct":
            return operands_of(square)[0]
        return None

    def refusal(self, cause: str) -> InputError:
        return InputError(f"{self.model.place}: model {self.model.name}: {cause}")


def name_of(symbol: Node) -> str:
    return symbol.findtext("uniquename", "")


def is_variable(symbol: Node) -> bool:
    return symbol.tag == "OpDeclNode" and symbol.findtext("kind") == _VARIABLE_KIND


@_remembered
def reference_in(node: Node) -> Node | None:
    """To the operator that a node applies, or passes on as an argument."""
    return node.find("argument/*" if node.tag == "OpArgNode" else "operator/*")


@_remembered
def body_of(node: Node) -> Node | None:
    return node.find("body/*")


@_remembered
def operands_of(node: Node) -> list[Node]:
    return node.findall("operands/*")


def level_of(node: Node) -> int:
    return int(node.findtext("level", CONSTANT))


@lru_cache(maxsize=4)
def exported(module: str, modules: tuple[tuple[str, str], ...]) -> Node:
    with scratch_folder(dict(modules)) as folder:
        # Without -o, it would validate its output against a schema that some versions fetch.
        process = run_java(folder, "tla2sany.xml.XMLExporter", "-o", f"{module}.tla")
        before, start, document = process.stdout.partition("<?xml")
        if process.returncode or not start or _ERRORS.search(before + process.stderr):
            # The exporter does not say where a module goes wrong.
            parsed = run_java(folder, "tla2sany.SANY", f"{module}.tla")
            if _ERRORS.search(parsed.stdout):
                raise InputError(complaint_in(Output(unframed=parsed.stdout)))
            complaint = complaint_in(Output(unframed=process.stderr))
            raise ToolError(f"TLC's parser failed on {module}, with status {process.returncode}:\n{complaint}")
    # Strings may hold control characters, which XML forbids. They must stay unlike any other text.
    return ElementTree.fromstring(start + document.replace("&#", "\N{REPLACEMENT CHARACTER}#"))


def run_java(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [*java_command(folder, QUICK_START), *arguments]
    try:
        return subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
        )
    except OSError as error:
        raise ToolError(f"cannot run Java at {command[0]}: {error.strerror}") from None
