"""A workload from the command line, whose calls are written as for Fabric's `peer chaincode invoke -c`."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from random import Random

from eovkit.contracts.loading import SHIPPED
from eovkit.ledger.errors import InputError
from eovkit.workloads.calls import Call
from eovkit.workloads.mixes import Distribution, pick
from eovkit.workloads.workload import Workload

MAX_SET_UP_KEYS = 100_000
"""Each is a transaction."""

_PLACEHOLDER = re.compile(r"\{([A-Za-z]\w*)\}")
_KEYS, _FRESH = ("key", "key2"), "n"
_EXAMPLE = """'{"Args":["ReadAsset","asset{key}"]}'"""


@dataclass(frozen=True)
class Template:
    contract: str
    arguments: Sequence[str]
    """The function first."""
    query: bool

    @property
    def placeholders(self) -> set[str]:
        return {name for argument in self.arguments for name in _PLACEHOLDER.findall(argument)}

    def filled(self, values: Mapping[str, int]) -> Call:
        arguments = [_PLACEHOLDER.sub(lambda found: str(values[found[1]]), one) for one in self.arguments]
        return Call(self.contract, *arguments, query=self.query)


def template_from(flag: str, text: str, chaincodes: Collection[str]) -> Template:
    """From [NAME=]JSON. The name may be left out if there is one chaincode."""
    try:
        named = re.match(r"\s*([\w-]+)\s*=", text)
        template = Template(
            contract_of(named[1] if named else "", chaincodes),
            arguments_in(text[named.end() if named else 0 :]),
            query=flag == "--query",
        )
        known = [_KEYS[0], _FRESH] if flag == "--setup" else [*_KEYS, _FRESH]
        if unknown := template.placeholders - {*known}:
            raise ValueError(f"{flag} has no placeholder {{{min(unknown)}}}, only {{{'}, {'.join(known)}}}")
    except ValueError as error:
        raise InputError(f"{flag} {text:.200}: {error}") from None
    return template


def contract_of(name: str, chaincodes: Collection[str]) -> str:
    if not name and len(chaincodes) == 1:
        return next(iter(chaincodes))
    if name not in (known := [*chaincodes, *SHIPPED]):
        problem = f"there is no contract {name}" if name else "put NAME= before it, to say what it calls"
        raise ValueError(f"{problem}. Name a --chaincode, or one of {', '.join(known)}")
    return name


def arguments_in(text: str) -> list[str]:
    """As in Fabric, the names of the fields have no case, and a `function` goes before the `Args`."""
    try:
        given = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}. Write a call as {_EXAMPLE}") from None
    fields = {name.lower(): value for name, value in given.items()} if isinstance(given, dict) else {}
    function, rest = fields.get("function", ""), fields.get("args")
    if not isinstance(rest, list) or fields.keys() - {"function", "args"} or len(fields) < len(given):
        raise ValueError(f"a call has a list `Args`, and at most a `function` beside it, as in {_EXAMPLE}")
    if not (arguments := [function] * (function != "") + rest):
        raise ValueError("it names no function")
    for argument in arguments:
        if not isinstance(argument, str):
            raise ValueError(f"{json.dumps(argument):.100} is no string. Put each argument in double quotes")
        argument.encode()  # refuses half a surrogate pair
    return arguments


def workload_from(
    chaincodes: Mapping[str, str],
    setup: Sequence[Template],
    templates: Sequence[Template],
    keys: int,
    distribution: Distribution,
    skew: float,
) -> Workload:
    """A set-up call with {key} is made for every key. Each measured call is any of the templates."""
    if keys > MAX_SET_UP_KEYS and any(_KEYS[0] in one.placeholders for one in setup):
        raise InputError(f"--setup makes a transaction for each key, so --keys is at most {MAX_SET_UP_KEYS:,}")
    fresh = count()
    steps = [
        [one.filled({_KEYS[0]: key, _FRESH: next(fresh)}) for key in range(keys if uses_keys([one]) else 1)]
        for one in setup
    ]
    first = next(fresh)

    def calls(random: Random) -> Iterator[Call]:
        for number in count(first):
            template, picked = random.choice(templates), dict[int, None]()
            while len(picked) < 1 + (_KEYS[1] in template.placeholders):
                picked[pick(random, keys, distribution, skew)] = None
            yield template.filled({_FRESH: number, **dict(zip(_KEYS, picked, strict=False))})

    shipped = {one.contract: one.contract for one in (*setup, *templates)}
    return Workload(shipped | dict(chaincodes), calls, setup=steps)


def uses_keys(templates: Sequence[Template]) -> bool:
    return any(template.placeholders & {*_KEYS} for template in templates)
