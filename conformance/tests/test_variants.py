"""A variant is in force in every driver, under every name, or it is refused."""

import gc
import pkgutil
import shlex
import sys
from importlib import import_module
from inspect import isfunction
from types import ModuleType

import pytest

from eovkit.api import InputError, Pipeline, SerialValidator, Variant, replay_paths
from eovkit.areas.table import SEEDED_FAULTS
from eovkit.checking.files import TRACES
from eovkit.validation import rules, serial

JUDGE = "eovkit.validation.rules.judge"
PIPELINE_TRACE, SERIAL_TRACE, ORDERING_TRACE = (
    TRACES / "itf" / f"{model}-0000.itf.json"
    for model in ("pipeline-walks", "validation-walks", "ordering-scenarios")
)

MINE = """
from eovkit.api import Code, Pipeline, Variant
from eovkit.ledger.verdict import Verdict

class FlushAll(Pipeline):
    def flushed(self, number):
        return list(self.dirty)

flushes = Variant(pipeline=FlushAll)
refuses = Variant(functions={"eovkit.validation.rules.judge": lambda *_: Verdict(Code.BAD_RWSET)})
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "my_variants.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.mark.parametrize("trace", [SERIAL_TRACE, PIPELINE_TRACE], ids=["serial", "pipeline"])
@pytest.mark.parametrize("name", [JUDGE, "eovkit.validation.serial.judge"])
def test_a_rule_is_replaced_whatever_name_its_caller_has_for_it(trace, name):
    right = rules.judge
    with pytest.raises(SystemExit):
        replay_paths([trace], Variant(functions={name: lambda *_: sys.exit()}))
    assert rules.judge is serial.judge is right


def test_only_the_module_that_defines_a_replacement_keeps_the_right_rule(monkeypatch):
    right, modules = rules.judge, {}
    for name in ("home", "neighbour"):
        modules[name] = module = ModuleType(f"eovkit.some_area.{name}")
        exec("from eovkit.validation.rules import judge\ndef wrong(): return judge", vars(module))
        monkeypatch.setitem(sys.modules, module.__name__, module)
    with Variant(functions={JUDGE: modules["home"].wrong}).in_force():
        assert modules["neighbour"].judge is rules.judge is not right
        assert rules.judge() is right
    assert modules["neighbour"].judge is right


def test_no_rule_of_the_core_is_held_where_a_variant_cannot_reach_it():
    exec("from eovkit.api import *", {})
    gc.collect()  # what other tests left behind holds nothing
    packages = (import_module(f"eovkit.{name}") for name in ("ledger", "validation", "ordering", "sparse"))
    found = (
        one for package in packages for one in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    )
    modules = [import_module(one.name) for one in found]
    functions = [value for module in modules for value in vars(module).values() if isfunction(value)]
    functions = tuple(one for one in functions if one.__module__.startswith("eovkit."))
    namespaces = {id(vars(module)) for module in sys.modules.values() if hasattr(module, "__dict__")}
    # A seeded fault wraps the right rule, so its replacement alone may hold that.
    replacements = (one for fault in SEEDED_FAULTS.values() for one in fault.variant.functions.values())
    allowed = namespaces | {id(cell) for one in replacements for cell in getattr(one, "__closure__", None) or ()}
    holders = [one for one in gc.get_referrers(*functions) if id(one) not in allowed]
    held = {id(value) for one in holders if one is not functions for value in gc.get_referents(one)}
    assert rules.judge in functions
    assert {f"{one.__module__}.{one.__name__}" for one in functions if id(one) in held} == set()


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"functions": {"eovkit.validation.rules.jugde": print}}, "there is no rule"),
        ({"functions": {"judge": print}}, "Name one in full"),
        ({"pipeline": SerialValidator}, "must be a subclass of Pipeline"),
        ({"pipeline": type("Typo", (Pipeline,), {"flushd": lambda self: []})}, "Pipeline has no flushd"),
    ],
)
def test_a_variant_that_would_change_nothing_is_refused(fields, says):
    with pytest.raises(InputError, match=says):
        Variant(**fields)


@pytest.mark.usefixtures("mine")
@pytest.mark.parametrize("command", ["replay", "view"])
@pytest.mark.parametrize(
    ("trace", "name", "part"), [(SERIAL_TRACE, "flushes", "pipeline"), (ORDERING_TRACE, "refuses", JUDGE)]
)
def test_traces_that_never_run_the_variant_are_no_pass(eovkit, command, trace, name, part):
    run = eovkit(command, trace, "--variant", f"my_variants:{name}")
    assert run.status == 2
    assert f"runs the variant's {part}" in run.err


@pytest.mark.usefixtures("mine")
@pytest.mark.parametrize("name", ["flushes", "refuses"])
def test_the_adapter_runs_the_variant(eovkit, name):
    adapter = shlex.join([sys.executable, "-m", "eovkit.cli", "adapter", "--variant", f"my_variants:{name}"])
    assert eovkit("conform", "--adapter", adapter, "--profile", "mvcc", "--cases", 0, "--jobs", 1).status == 1


def test_the_adapter_refuses_an_engine_that_would_run_without_the_variant(eovkit):
    run = eovkit("adapter", "--variant", "fate-by-key", "--engine", "serial")
    assert run.status == 2
    assert "would run without it" in run.err
