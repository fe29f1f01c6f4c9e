"""The profiles `mvcc`, `ranges` and `endorsement`: from a state and blocks to codes and a state."""

from collections.abc import Iterator
from random import Random

from msgspec.structs import replace

from eovkit.suite.chain.comparing import compare_codes, compare_state, require_code_for_each
from eovkit.suite.chain.engine import ledger_of
from eovkit.suite.chain.generator import ChainGenerator
from eovkit.suite.chain.smaller import smaller_chains
from eovkit.suite.chain.text import chain_lines
from eovkit.suite.chain.values import Chain, Judge, Ledger, Tx, Validate
from eovkit.suite.profile import Profile
from eovkit.suite.protocol import Asked


class Chains(Profile[Chain, Ledger]):
    def run(self, adapter: Asked, given: Chain, expected: Ledger) -> None:
        found = adapter.ask(given, Ledger)
        compare_codes(given.first_block, found.codes, expected.codes)
        compare_state(found.state, expected.state, lambda row: f"{row.namespace}/{row.key}")

    def expect(self, given: Chain) -> Ledger:
        return ledger_of(given)

    def generate(self, random: Random) -> Chain:
        return ChainGenerator(random, ranges=self.name != "mvcc", endorsed=self.given is Judge).chain()

    def smaller(self, given: Chain) -> Iterator[Chain]:
        return smaller_chains(given)

    def size(self, given: Chain) -> int:
        return sum(map(len, given.blocks))

    def describe(self, given: Chain) -> list[str]:
        return chain_lines(given)

    def require_fit(self, given: Chain, expected: Ledger) -> None:
        require_code_for_each(given.blocks, expected.codes)

    def reseeded(self, given: Chain, seed: int) -> Chain:
        return replace(given, seed=seed)


def with_flagged_deletes(chain: Chain) -> Chain:
    def flagged(tx: Tx) -> Tx:
        return replace(tx, writes=tuple(replace(put, value=put.value or None) for put in tx.writes))

    return replace(chain, blocks=tuple(tuple(map(flagged, block)) for block in chain.blocks))


PROFILES = [
    Chains(name, about, request, Ledger, {request: Ledger}, traits={"empty-value": with_flagged_deletes})
    for name, request, about in [
        ("mvcc", Validate, "Gets are checked against versions, and valid writes are applied."),
        ("ranges", Validate, "As mvcc, with range queries and their phantoms."),
        ("endorsement", Judge, "As ranges, with ids, contract definitions, key policies and config changes."),
    ]
]
