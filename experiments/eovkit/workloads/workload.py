"""A workload: a user's own, or one of the papers'."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from random import Random
from types import ModuleType
from typing import TypeAlias, cast

from eovkit.contracts.lifecycle import CONTRACT_NAME
from eovkit.contracts.loading import Contract
from eovkit.drivers.user_code import load_named
from eovkit.ledger.errors import InputError
from eovkit.workloads.calls import Call
from eovkit.workloads.mixes import MODULE, Filled, Mix, mix_named

Modules: TypeAlias = Mapping[str, ModuleType | str]
"""Each contract's module, that module's name, or the HOST:PORT of its chaincode server."""
Values: TypeAlias = Mapping[str, Mapping[str, bytes | str]]
"""Each contract's keys, with their values."""

KEYS = 10_000
"""In each contract of a shipped workload that is asked for by name."""


@dataclass(frozen=True)
class Workload:
    contracts: Modules = field(hash=False)
    calls: Callable[[Random], Iterable[Call]]
    """Yields calls without end. All that is random in them comes from the generator that it is given."""
    state: Values = field(default_factory=dict, hash=False)
    name: str = ""
    """For records. By default, they have the names of the contracts."""
    setup: Sequence[Call | Sequence[Call]] = field(default=(), hash=False)
    """Made in order, before a live measurement. The calls of an inner list may be made at the same time."""

    def __post_init__(self) -> None:
        if not isinstance(self.contracts, Mapping) or not self.contracts:
            raise InputError("a workload's `contracts` gives each one's module, as in {\"cars\": cars}")
        if not callable(self.calls):
            raise InputError("a workload's `calls` is a function that takes a Random, and yields each Call")
        require_state(self.state, self.contracts)
        if stray := self.state.keys() - self.contracts.keys():
            raise InputError(
                f"the state has a contract {min(stray)}, and the workload {', '.join(self.contracts)}"
            )
        if loaded := self.state.keys() & self.chaincodes.keys():
            raise InputError(
                f"only {min(loaded)} itself can write its keys, so give it `setup` calls, not a state"
            )
        if not isinstance(self.setup, Sequence):
            raise InputError("a workload's `setup` is a list, of calls or of lists of calls")
        for step in self.setup_steps:
            for call in step:
                require_call(self, call, "a set-up call")

    @property
    def setup_steps(self) -> list[Sequence[Call]]:
        return [step if isinstance(step, list | tuple) else [cast(Call, step)] for step in self.setup]

    @property
    def chaincodes(self) -> dict[str, str]:
        """Each one's server."""
        return chaincodes_in(self.contracts)

    def require_simulable(self) -> None:
        require_python(self.contracts)
        if self.setup:
            raise InputError("only `bench` makes a workload's `setup` calls. Give the simulator a `state` instead")

    @staticmethod
    def named(name: str, **changes: float | str) -> "Workload":
        """A shipped workload, with any changes to its parameters. Or a user's, as MODULE:NAME."""
        if ":" in name:
            if changes:
                raise InputError(f"only a shipped workload has `{min(changes)}`, and {name} is none")
            return load_workload(name)
        known = [one.name for one in fields(Mix)]
        if unknown := changes.keys() - known:
            raise InputError(f"a shipped workload has no `{min(unknown)}`, only {', '.join(known)}")
        implied = {"keys": KEYS, "distribution": "zipf"} if "skew" in changes else {"keys": KEYS}
        mix = replace(mix_named(name), **implied | changes)
        if "skew" in changes and mix.distribution == "uniform":
            raise InputError("a uniform `distribution` has no `skew`")
        changed = ", ".join(f"{parameter}={value}" for parameter, value in changes.items())
        return replace(workload_of(mix), name=name.lower() + f"({changed})" * bool(changes))

    def __str__(self) -> str:
        return self.name or "+".join(self.contracts)

    @cached_property
    def code(self) -> dict[str, Contract]:
        """Of the Python contracts. It is loaded late, since a workload may stand in the module of its own."""
        return code_of({name: one for name, one in self.contracts.items() if name not in self.chaincodes})

    def __getstate__(self) -> dict[str, object]:
        """Another process gets the contracts' functions, since it may be unable to import them."""
        names = {name: one.name for name, one in self.code.items()}
        return vars(self) | {"code": self.code, "contracts": {**self.contracts, **names}}


def chaincodes_in(modules: Modules) -> dict[str, str]:
    return {name: given for name, given in modules.items() if isinstance(given, str) and ":" in given}


def require_python(modules: Modules) -> None:
    for name, address in chaincodes_in(modules).items():
        raise InputError(f"{name} is a chaincode at {address}, and only the live peers of `bench` can call one")


def code_of(modules: Modules) -> dict[str, Contract]:
    require_python(modules)
    load = cache(Contract)
    return {name: load(module) for name, module in modules.items()}


def require_state(state: Values, contracts: Iterable[str]) -> None:
    if not isinstance(state, Mapping) or not all(isinstance(values, Mapping) for values in state.values()):
        raise InputError('a state gives the keys of each contract, as in {"cars": {"car1": "Org1"}}')
    for name in (*state, *contracts):
        if not isinstance(name, str) or not CONTRACT_NAME.fullmatch(name):
            raise InputError(f"{name!r} is not a contract's name: letters and digits, joined by - or _")
    for name, values in state.items():
        for key, value in () if isinstance(values, Filled) else values.items():
            if not (isinstance(key, str) and key and isinstance(value, bytes | str) and value):
                raise InputError(
                    f"the state of {name} has {key!r:.100}: {value!r:.100}. "
                    "A key is a string, a value is bytes or a string, and neither is empty"
                )


def workload_of(mix: Mix) -> Workload:
    names = mix.contract_names
    return Workload(dict.fromkeys(names, MODULE), mix, dict.fromkeys(names, Filled(mix.keys, mix.value)))


def as_workload(given: Workload | str) -> Workload:
    if not isinstance(given, Workload | str):
        raise InputError(f"a workload is a Workload or a name, and {given!r:.100} is neither")
    return Workload.named(given) if isinstance(given, str) else given


def load_workload(name: str) -> Workload:
    workload = load_named("workload", name)
    if not isinstance(workload, Workload):
        raise InputError(f"{name} is not an eovkit.api.Workload")
    return workload


def require_call(workload: Workload, call: object, which: str) -> None:
    if not isinstance(call, Call):
        raise InputError(f"{which} of the workload {workload} is {call!r:.100}, and no eovkit.api.Call")
    if call.contract not in workload.contracts:
        raise InputError(f"{which} is of {call.contract}, and the workload has {', '.join(workload.contracts)}")


def calls_of(workload: Workload, seed: int) -> Iterator[Call]:
    """The same seed gives the simulator and a live network the same calls."""
    calls: object = workload.calls(Random(f"{seed} calls"))
    if not isinstance(calls, Iterable):
        raise InputError(f"the `calls` of the workload {workload} must yield calls, and returned {calls!r:.100}")
    count = 0
    for count, call in enumerate(calls, 1):
        require_call(workload, call, f"call {count}")
        yield call
    raise InputError(
        f"the workload {workload} ends after {count:,} calls, and the run needs more. Yield without end"
    )
