"""BlockchainDB's Set, Get and Verify (Table 3). A client trusts no single node, so it asks the shard's chains."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

from eovkit.hybrids.blockchaindb import contract
from eovkit.hybrids.layout import Layout
from eovkit.hybrids.rpc import JsonRpc, Refused, Remote
from eovkit.hybrids.store import Store, Transaction, majority
from eovkit.hybrids.values import Row

Verification: TypeAlias = Literal["none", "online", "offline"]

_BATCH = 200


def get_call(key: str, height: int) -> tuple[str, object]:
    return "eth_call", [{"to": contract.ADDRESS, "data": f"0x{contract.getting(key).hex()}"}, hex(height)]


class Got(NamedTuple):
    key: str
    row: Row

    def calls(self) -> list[tuple[str, object]]:
        return [get_call(self.key, int(self.row.version))]

    def borne_out(self, result: str) -> bool | None:
        return contract.value_in(bytes.fromhex(result[2:])) == self.row.value


class Sent(NamedTuple):
    key: str
    value: str
    tx_id: str

    def calls(self) -> list[tuple[str, object]]:
        return [("eth_getTransactionByHash", [self.tx_id]), ("eth_getTransactionReceipt", [self.tx_id])]

    def borne_out(self, transaction: Any, receipt: Any) -> bool | None:
        if not transaction or not receipt:
            return None
        call = f"0x{contract.setting(self.key, self.value).hex()}"
        return (transaction["to"], transaction["input"], receipt["status"]) == (contract.ADDRESS, call, "0x1")


class TableTransaction(Transaction):
    """Each set is a transaction of its own. Online, each operation is verified before it returns."""

    def __init__(self, node: Remote, store: "BlockchainDb", verification: Verification) -> None:
        super().__init__(node)
        self.store, self.verification = store, verification

    def row(self, key: str) -> Row:
        if key not in self.reads:
            self._note(Got(key, super().row(key)))
        return self.reads[key]

    def send(self) -> list[str]:
        sent = [Sent(key, value, self.node.call(str, "set", key, value)) for key, value in self.writes.items()]
        self._note(*sent)
        return [one.tx_id for one in sent]

    def _note(self, *operations: Got | Sent) -> None:
        if self.verification == "offline":
            self.store.unverified.extend(operations)
        elif self.verification == "online" and not self.store.bears_out(operations):
            raise Refused("NOT_VERIFIED", "a majority of the shard does not bear the node out")


class BlockchainDb(Store):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.chains = [
            [JsonRpc(layout.ports[f"geth{index}"]) for index in layout.design.members(shard)]
            for shard in range(layout.design.shards)
        ]
        self.unverified: list[Got | Sent] = []

    def begin(self, node: int | None = None, verification: Verification = "none") -> Transaction:
        return TableTransaction(self.node(node), self, verification)

    def load(self, rows: Mapping[str, str]) -> None:
        """They are in the genesis block."""

    def verify(self, key: str, node: int) -> bool:
        return self.bears_out([Got(key, self.nodes[node].call(Row, "get", key))])

    def verify_offline(self) -> bool:
        """All that offline transactions have done since the last call, in batches."""
        operations, self.unverified = self.unverified, []
        return self.bears_out(operations)

    def bears_out(self, operations: Sequence[Got | Sent]) -> bool:
        for shard, replicas in enumerate(self.chains):
            held = [one for one in operations if contract.shard_of(one.key, len(self.chains)) == shard]
            if held and len(replicas) < 2:
                raise Refused("NO_WITNESS", "the shard has one replica, which would vouch for itself")
            for batch in (held[first : first + _BATCH] for first in range(0, len(held), _BATCH)):
                if not majority(replicas, partial(confirms, batch)):
                    return False
        return True


def confirms(operations: Sequence[Got | Sent], replica: JsonRpc) -> bool | None:
    results = iter(replica.batch([call for operation in operations for call in operation.calls()]))
    answers = [operation.borne_out(*(next(results) for _ in operation.calls())) for operation in operations]
    return False if False in answers else None if None in answers else True
