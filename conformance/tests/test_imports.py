"""The API and the command load only what is used, and a module that loads late still obeys variants."""

import subprocess
import sys

import pytest

from eovkit import api

# Every free function of the core is replaced, and then the rest of eovkit is imported.
LATE_IMPORTS = """
import gc, pkgutil, sys, weakref
from functools import partial
from importlib import import_module
from inspect import isfunction
from eovkit.api import Variant

def import_all(*names):
    packages = [import_module(f"eovkit.{name}") for name in names]
    walks = [pkgutil.walk_packages(package.__path__, f"{package.__name__}.") for package in packages]
    return [import_module(one.name) for walk in walks for one in walk]

def holders(functions):
    wanted = set(map(id, functions))
    ours = [module for name, module in sys.modules.items() if name.startswith("eovkit.")]
    return {(one.__name__, name) for one in ours for name, held in vars(one).items() if id(held) in wanted}

core = import_all("ledger", "validation", "ordering", "sparse")
rules = {
    f"{module.__name__}.{name}": held
    for module in core for name, held in vars(module).items()
    if isfunction(held) and held.__module__ == module.__name__
}
stand_ins = {name: partial(rule) for name, rule in rules.items()}
early = holders(rules.values())
with Variant(functions=stand_ins).in_force():
    exec("from eovkit.api import *", {})
    import_all("node")
    replaced = holders(stand_ins.values())
    assert replaced > early, "no late module imports a rule"
    assert not holders(rules.values()), holders(rules.values())
assert holders(rules.values()) == replaced

# A table or a default argument could keep a stand-in, although no module's name does.
alive = weakref.WeakValueDictionary(stand_ins)
del stand_ins
gc.collect()
assert not alive, list(alive)
"""


def run_python(program):
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    return run.stdout


def modules_loaded_by(statement):
    return set(run_python(f"{statement}\nimport sys; print(*sys.modules)").split())


@pytest.mark.parametrize("name", ["Stub", "Variant", "Code"])
def test_a_public_name_loads_its_own_module_and_nothing_more(name):
    direct = modules_loaded_by(f"import eovkit.api, {getattr(api, name).__module__}")
    assert modules_loaded_by(f"from eovkit.api import {name}") == direct


def test_importing_the_api_loads_no_other_part_of_eovkit():
    ours = {name for name in modules_loaded_by("import eovkit.api") if name.startswith("eovkit.")}
    assert ours == {"eovkit.api"}


def test_the_api_gives_the_names_that_it_lists_and_no_others():
    assert dir(api) == sorted(api.__all__) == sorted(api._MODULES)
    assert len({id(getattr(api, name)) for name in api.__all__}) == len(api.__all__)
    with pytest.raises(ImportError, match="cannot import name 'Stubb'"):
        exec("from eovkit.api import Stubb", {})


def test_the_command_starts_without_the_code_that_does_the_work():
    loaded = modules_loaded_by("import eovkit.cli.main")
    assert "eovkit.cli.ledgers" in loaded
    assert loaded & {"cryptography", "fabric_protos", "grpc", "jgo", "matplotlib", "eovkit.validation"} == set()


def test_z3_is_loaded_only_to_prove():
    assert "z3" not in modules_loaded_by("import eovkit.checking.smt.proving, eovkit.checking.doctor")


def test_a_module_imported_while_a_variant_is_in_force_gets_the_variant_and_then_loses_it():
    run_python(LATE_IMPORTS)
