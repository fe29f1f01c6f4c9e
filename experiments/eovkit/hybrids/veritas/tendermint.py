"""Veritas (Tendermint). Every node applies the writes in the order of the blocks, and checks no reads."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from eovkit.hybrids import cometbft
from eovkit.hybrids.cometbft import abci_server
from eovkit.hybrids.layout import Blueprint, Layout, Service
from eovkit.hybrids.rpc import Refused, server_of
from eovkit.hybrids.values import VALID, Signed, decoded
from eovkit.hybrids.veritas.client import Veritas
from eovkit.hybrids.veritas.replica import Decision, Proposal, Replica
from eovkit.hybrids.veritas.tables import databases, tables_of


@lru_cache(maxsize=1024)
def opened(transaction: bytes) -> tuple[str, Proposal]:
    """The cache spares a block the signatures that the mempool has checked."""
    signed = decoded(transaction, Signed)
    return signed.id, signed.checked(Proposal)


class Application:
    def __init__(self, replica: Replica, block_size: int) -> None:
        self.replica, self.block_size = replica, block_size

    def last_block(self) -> tuple[int, bytes]:
        return self.replica.last.height, self.replica.last.root

    def check(self, transaction: bytes) -> None:
        opened(transaction)

    def propose(self, transactions: list[bytes]) -> list[bytes]:
        return transactions[: self.block_size]

    def votes_for(self, transactions: list[bytes]) -> bool:
        return True

    def finalize(self, height: int, transactions: list[bytes]) -> bytes:
        """With no oracle, a version is the height. What only a faulty proposer would send is passed over."""
        decisions = []
        for transaction in transactions:
            with suppress(Refused):
                tx_id, proposal = opened(transaction)
                decisions.append(Decision(tx_id, VALID, height, proposal.writes))
        self._prepared = self.replica.prepare(decisions, height)
        return self._prepared.page.root

    def commit(self) -> None:
        self.replica.commit(self._prepared)


def run_node(layout: Layout, index: int) -> None:
    replica, validator = Replica(tables_of(layout, index)), cometbft.Validator(layout, index)

    def submit(signed: Signed) -> str:
        return validator.broadcast(signed)

    abci_server(layout.ports[f"abci{index}"], Application(replica, layout.design.block_size)).start()
    server_of(layout.ports[f"node{index}"], submit, validator.ready, *replica.methods).serve_forever()


def services(layout: Layout, rows: Mapping[str, str]) -> Iterator[Service]:
    yield from databases(layout)
    yield from cometbft.validators(layout)


BLUEPRINT = Blueprint((), ("redis", *cometbft.PORTS), services, run_node, Veritas)
