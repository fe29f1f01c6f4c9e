"""A serial peer's state at each block boundary, and whether what sparse peers show agrees with it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise, zip_longest
from typing import TypeAlias

from msgspec.structs import astuple, replace

from eovkit.suite.chain.comparing import compare_codes, compare_state
from eovkit.suite.chain.text import at
from eovkit.suite.chain.values import Chain, Ledger, Name, ReportedRow
from eovkit.suite.protocol import Nonconforming, Version
from eovkit.suite.sparse.peer_values import (
    DEFERRED,
    FOREIGN,
    AssembledBlock,
    QueryAnswer,
    QueryState,
    SerialHistory,
)

State: TypeAlias = dict[Name, ReportedRow]


def changed(state: State, changes: Iterable[ReportedRow]) -> State:
    merged = state | {(row.namespace, row.key): row for row in changes}
    return {name: row for name, row in sorted(merged.items()) if row.value}


def first_state(chain: Chain) -> State:
    return changed({}, (ReportedRow(*astuple(row)) for row in chain.state))


def prefixes(chain: Chain) -> list[Chain]:
    return [replace(chain, blocks=chain.blocks[:end]) for end in range(1, len(chain.blocks) + 1)]


def history_of(chain: Chain, ledgers: Sequence[Ledger]) -> SerialHistory:
    """From the ledger of each of the chain's prefixes."""
    states = [first_state(chain), *(changed({}, ledger.state) for ledger in ledgers)]
    changes = [
        tuple(
            after.get(name, ReportedRow(*name, "", (0, 0)))
            for name in sorted(before | after)
            if before.get(name) != after.get(name)
        )
        for before, after in pairwise(states)
    ]
    return SerialHistory(ledgers[-1].codes, tuple(changes))


class Boundaries:
    """Boundary n is after the chain's first n blocks."""

    def __init__(self, chain: Chain, history: SerialHistory) -> None:
        self.chain, self.codes = chain, history.codes
        self.states = list(accumulate(history.changes, changed, initial=first_state(chain)))

    def require_report(
        self, peer: str, start: int, found: Sequence[Sequence[str]], before: Mapping[Version, str]
    ) -> dict[Version, str]:
        """A peer's codes for the blocks after `start`, by position. Those of its last report must stand."""
        serial = self.codes[start + 1 - self.chain.first_block :]
        if (sizes := list(map(len, found))) != (wanted := list(map(len, serial)))[: len(found)]:
            lists = f"lists of {sizes[:20]} codes, for blocks of {wanted} transactions"
            raise Nonconforming("shape", f"{peer} has {lists}")
        codes = {}
        for number, (theirs, ours) in enumerate(zip(found, serial, strict=False), start + 1):
            for slot, (code, right) in enumerate(zip(theirs, ours, strict=True)):
                if code not in (right, DEFERRED, FOREIGN):
                    raise Nonconforming(
                        "code", f"{peer} makes {number}:{slot} {code[:60]}, and it should be {right}"
                    )
                codes[number, slot] = code
        for position, old in before.items():
            if old != DEFERRED and (new := codes.get(position, "no code")) != old:
                raise Nonconforming(
                    "changed", f"{peer} gave {at(position)} the code {old}, and now gives it {new}"
                )
        return codes

    def answer(self, query: QueryState, boundary: int) -> QueryAnswer:
        state = self.states[boundary]
        names = [name for name in query.keys if name in state]
        for keys in query.ranges:
            inside = (name for name in state if name[0] == keys.namespace and keys.start <= name[1])
            names += [name for name in inside if not keys.end or name[1] < keys.end]
        used = {tx.id for block in self.chain.blocks[:boundary] for tx in block}
        return QueryAnswer(tuple(state[name] for name in names), tuple(one for one in query.ids if one in used))

    def require_any(self, query: QueryState, found: QueryAnswer) -> None:
        if not found.refused and all(found != self.answer(query, count) for count in range(len(self.states))):
            rows = dict.fromkeys(
                row_text(row) for row in found.rows[:100] if row.version[0] >= self.chain.first_block
            )
            shown = f"{len(found.rows)} rows, with the writes {list(rows)} and the ids {list(found.used[:20])}"
            raise Nonconforming("query", f"{asked(query)} shows {shown[:600]}: the state after no block")

    def require_last(self, query: QueryState, found: QueryAnswer) -> None:
        if found.refused:
            raise Nonconforming("refused", f"{asked(query)} is refused, though all is decided")
        right = self.answer(query, len(self.codes))
        for theirs, ours in zip_longest(found.rows, right.rows):
            if theirs != ours:
                shown = [row_text(row) if row else "nothing more" for row in (theirs, ours)]
                raise Nonconforming(
                    "state", f"in the end {asked(query)} shows {shown[0]}, where {shown[1]} is due"
                )
        if found.used != right.used:
            used = f"the ids {str(list(found.used))[:400]} used, and should find {list(right.used)}"
            raise Nonconforming("ids", f"in the end {asked(query)} finds {used}")

    def require_block(self, index: int, found: AssembledBlock) -> None:
        number = self.chain.first_block + index
        try:
            compare_codes(number, [found.codes], [self.codes[index]])
            after = changed(self.states[index], found.changes)
            compare_state(
                [*after.values()], [*self.states[index + 1].values()], lambda row: f"{row.namespace}/{row.key}"
            )
        except Nonconforming as failure:
            raise Nonconforming("assembled", f"in block {number} as assembled, {failure}") from None


def asked(query: QueryState) -> str:
    return f"a query of {query.peer or 'the organisation'}"


def row_text(row: ReportedRow) -> str:
    policy = f" (policy {row.policy})" if row.policy else ""
    return f"{row.namespace}/{row.key}={row.value}@{at(row.version)}{policy}"[:200]
