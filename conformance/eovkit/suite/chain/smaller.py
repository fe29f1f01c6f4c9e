"""Simpler chains. Versions are positions, so those that were read move with the transactions that wrote them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeAlias, TypeVar

from msgspec.structs import astuple, replace

from eovkit.suite.chain.engine import is_open, ledger_of, outcomes_of
from eovkit.suite.chain.values import Chain, Found, Name, Row, Tx
from eovkit.suite.profile import replaced, shortened
from eovkit.suite.protocol import Version

Kind = TypeVar("Kind", bound=Chain)
Placed: TypeAlias = tuple[Version, Tx]


def smaller_chains(chain: Kind) -> Iterator[Kind]:
    for make in attempts(chain):
        with suppress(ValueError):  # it is not well formed
            if (candidate := make()).blocks and not is_open(outcomes_of(candidate)[0]):
                yield candidate


def attempts(chain: Kind) -> Iterator[Callable[[], Kind]]:
    placed = list(chain.transactions())
    for kept in shortened(placed):
        yield partial(rebuilt, chain, kept)
    if len(chain.blocks) > 1:
        yield partial(after_first_block, chain)
    for number in range(chain.first_block + 1, chain.first_block + len(chain.blocks)):
        yield partial(rebuilt, chain, placed, number)
    for index, (position, tx) in enumerate(placed):
        for simpler in simpler_transactions(tx):
            yield partial(rebuilt, chain, replaced(placed, index, (position, simpler)))
    states = [*shortened(chain.state)]
    states += [
        replaced(chain.state, at, replace(row, policy="")) for at, row in enumerate(chain.state) if row.policy
    ]
    for state in states:
        yield partial(type(chain), state, *astuple(chain)[1:])


def simpler_transactions(tx: Tx) -> Iterator[Tx]:
    for part in ("reads", "ranges", "writes", "policies"):
        yield from (replace(tx, **{part: fewer}) for fewer in shortened(getattr(tx, part)))
    if tx.flaw:
        yield replace(tx, flaw="")


def after_first_block(chain: Kind) -> Kind:
    first = ledger_of(type(chain)(chain.state, chain.first_block, chain.blocks[:1], 0))
    return type(chain)(
        tuple(Row(*astuple(row)) for row in first.state), chain.first_block + 1, chain.blocks[1:], chain.seed
    )


def rebuilt(chain: Kind, kept: Sequence[Placed], joined: int = 0) -> Kind:
    """The chain with only these transactions, and with block `joined` added to the one before."""
    groups: dict[int, list[Placed]] = {}
    for position, tx in kept:
        groups.setdefault(position[0] - (position[0] == joined), []).append((position, tx))
    moved = {
        old: (number, slot)
        for number, group in enumerate(groups.values(), chain.first_block)
        for slot, (old, _) in enumerate(group)
    }
    start = {row.name: row.version for row in chain.state}

    def version_of(name: Name, old: Version | None) -> Version | None:
        """A read of what a dropped transaction wrote sees the starting state instead."""
        return old if old is None or old[0] < chain.first_block else moved.get(old, start.get(name))

    def renumbered(tx: Tx) -> Tx:
        ranges = []
        for scan in tx.ranges:
            found = [(one.key, version_of((scan.namespace, one.key), one.version)) for one in scan.results]
            ranges.append(replace(scan, results=tuple(Found(key, version) for key, version in found if version)))
        reads = [replace(get, version=version_of(get.name, get.version)) for get in tx.reads]
        return replace(tx, reads=tuple(reads), ranges=tuple(ranges))

    blocks = [tuple(renumbered(tx) for _, tx in group) for group in groups.values()]
    return type(chain)(chain.state, chain.first_block, tuple(blocks), chain.seed)
