"""BigchainDB's Create, Transfer and Query (Table 4). A key is an asset, and a set transfers it to oneself."""

from msgspec import Struct

from eovkit.hybrids.bigchaindb.rules import Entry, Operation
from eovkit.hybrids.rpc import Remote
from eovkit.hybrids.store import Store, Transaction, majority
from eovkit.hybrids.values import Signed, User


class Evidence(Struct, frozen=True):
    height: int
    latest: Signed | None


class AssetTransaction(Transaction):
    def __init__(self, node: Remote, user: User) -> None:
        super().__init__(node)
        self.user = user

    def create(self, asset: str, data: str) -> str:
        return self.node.call(str, "submit", self.user.sign(Operation(asset, None, self.user.name, data)))

    def transfer(self, asset: str, spends: str, owner: str, data: str) -> str:
        return self.node.call(str, "submit", self.user.sign(Operation(asset, spends, owner, data)))

    def details(self, tx_id: str) -> Entry:
        return self.node.call(Entry, "transaction", tx_id)

    def send(self) -> list[str]:
        return [
            self.transfer(key, str(spends), self.user.name, value)
            if (spends := self.row(key).version)
            else self.create(key, value)
            for key, value in self.writes.items()
        ]


class BigchainDb(Store):
    def begin(self, node: int | None = None, user: User | None = None) -> AssetTransaction:
        return AssetTransaction(self.node(node), user or self.user)

    def verify(self, key: str, node: int) -> bool:
        """A majority must have the same signed transaction as the asset's latest, as of that node's height."""
        served, answers = (
            self.nodes[node].call(Evidence, "evidence", key),
            {"yes": True, "no": False, "behind": None},
        )
        return majority(self.nodes, lambda witness: answers[witness.call(str, "bears_out", key, served)])
