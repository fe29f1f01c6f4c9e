"""The chains that the models reach: the findings, the paper's tables, and TLC's random walks."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from eovkit.authoring.serial import chain_in
from eovkit.checking.itf import read_trace
from eovkit.checking.locations import TRACES
from eovkit.checking.models import HOLDS, load_models
from eovkit.checking.traces import walks_of
from eovkit.suite.chain.values import Chain

_TABLES = {
    "pipeline-table-1": ("table-1", "The worked example of pipelined validation, with its range's end included."),
    "commit-table-3": ("table-3", "The worked example of distributed commit, over three contracts."),
    "published-table-6": ("table-6", "The worked example of a snapshot."),
}
_PAPER = "Thakkar and Natarajan, Scaling Hyperledger Fabric Using Pipelined Execution and Sparse Peers"
_WALKS = 60


class Sourced(NamedTuple):
    """`name` is FILE/NAME. Without a `rule`, the codes will say which rules it meets."""

    name: str
    rule: str
    source: str
    chain: Chain


@cache
def modelled_chains() -> list[Sourced]:
    return list(_modelled_chains())


def _modelled_chains() -> Iterator[Sourced]:
    for model in load_models():
        if model.name in _TABLES:
            name, rule = _TABLES[model.name]
            yield Sourced(f"paper/{name}", rule, _PAPER, chain_in(next(walks_of(model, 0, 1))))
        elif model.expected != HOLDS and model.area in ("validation", "pipeline", "commit"):
            chain = chain_in(read_trace(TRACES / "itf" / f"{model.name}.itf.json"))
            rule = f"The serial result stands, on the chain where a wrong rule fails: {model.about}."
            yield Sourced(f"findings/{model.name}", rule, f"the counterexample of the model {model.name}", chain)
        elif model.name == "validation-walks":
            for number, trace in enumerate(walks_of(model, 0, _WALKS)):
                yield Sourced(
                    f"walks/{number:03}", "", f"a random walk of the model {model.name}", chain_in(trace)
                )
