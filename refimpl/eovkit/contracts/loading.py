"""A contract is a module. Each of its public functions takes a Stub, and then the call's arguments."""

import importlib
import inspect
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from eovkit.contracts.stub import ContractError, Stub, as_bytes
from eovkit.ledger.errors import InputError

SHIPPED = {"kv": "eovkit.contracts.kv", "smallbank": "eovkit.contracts.smallbank"}
LOADABLE, LOAD = "+load", "_load"
"""After a module's name, the first gives its contract one more function, by which a measurement loads its keys."""
_WHAT_A_CONTRACT_IS = (
    "A contract is a Python module in the current folder or on PYTHONPATH, given by its name: "
    "cars for cars.py. It cannot be a path, or a chaincode package of Fabric's"
)


class Contract:
    def __init__(self, given: ModuleType | str) -> None:
        """A module that is given by its name may be in the current folder."""
        if not isinstance(given, ModuleType | str):
            raise InputError(f"a contract is a module or a module's name, and {given!r:.100} is neither")
        module_name = given.removesuffix(LOADABLE) if isinstance(given, str) else given.__name__
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        wanted = SHIPPED.get(module_name, module_name.removesuffix(".py"))
        if "/" in wanted or "\\" in wanted or "" in wanted.split("."):
            raise InputError(f"cannot load the contract {module_name!r}. {_WHAT_A_CONTRACT_IS}")
        try:
            module = importlib.import_module(wanted) if isinstance(given, str) else given
            own = inspect.getmembers(
                module, lambda one: inspect.isfunction(one) and one.__module__ == module.__name__
            )
            self.functions = {
                name: (function, inspect.signature(function, eval_str=True))
                for name, function in own
                if name[0] != "_"
            }
        except BaseException as error:  # the user's module may raise anything, or exit
            is_absent = isinstance(error, ModuleNotFoundError) and f"{wanted}.".startswith(f"{error.name}.")
            cause = f"{type(error).__name__}: {error}" + f". {_WHAT_A_CONTRACT_IS}" * is_absent
            raise InputError(f"cannot load the contract {module_name}: {cause}") from None
        local = Path(f"{module.__name__}.py")
        if (
            isinstance(given, str)
            and local.exists()
            and not local.samefile(getattr(module, "__file__", None) or Path.cwd())
        ):
            raise InputError(f"{local}: Python has another module of this name, so give the file another")
        if not self.functions:
            raise InputError(f"the contract {module_name} has no public function")
        self.name = module.__name__
        if isinstance(given, str) and given.endswith(LOADABLE):
            self.functions[LOAD] = load, inspect.signature(load)

    def run(self, stub: Stub, arguments: Sequence[bytes]) -> bytes:
        """An argument is a string, unless its parameter is annotated as bytes or int."""
        name = b"".join(arguments[:1]).decode(errors="replace")
        if name not in self.functions:
            raise ContractError(f"there is no function {name[:100]!r}, only {', '.join(self.functions)}")
        function, signature = self.functions[name]
        try:
            bound = signature.bind(stub, *arguments[1:])
            for parameter in [*signature.parameters.values()][1:]:
                if parameter.name in bound.arguments:
                    bound.arguments[parameter.name] = converted(
                        bound.arguments[parameter.name], parameter.annotation
                    )
        except (TypeError, ValueError) as error:
            raise ContractError(f"{name}({', '.join([*signature.parameters][1:])}): {error}") from None
        result = function(*bound.args)
        return b"" if result is None else as_bytes(str(result) if isinstance(result, int) else result)


def load(stub: Stub, *keys_and_values: bytes) -> None:
    for key, value in zip(keys_and_values[::2], keys_and_values[1::2], strict=True):
        stub.put(key.decode(), value)


def converted(value: bytes | tuple[bytes, ...], annotation: object) -> object:
    if isinstance(value, tuple):
        return tuple(converted(one, annotation) for one in value)
    return value if annotation is bytes else int(value.decode()) if annotation is int else value.decode()
