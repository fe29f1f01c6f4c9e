"""A BlockchainDB node: the database layer, with a shard manager and a connector to each shard's chain."""

import time
from contextlib import suppress
from functools import cached_property
from threading import Thread
from typing import Any

from eovkit.hybrids.blockchaindb import contract, geth
from eovkit.hybrids.blockchaindb.client import BlockchainDb, get_call
from eovkit.hybrids.layout import Blueprint, Layout
from eovkit.hybrids.rpc import JsonRpc, Refused, server_of
from eovkit.hybrids.values import VALID, Row, Status, Waiters

_POLL_SECONDS, _RESEND_SECONDS, _TRIES = 0.05, 2, 20


def status_of(receipt: Any) -> Status:
    position = int(receipt["blockNumber"], 16), int(receipt["transactionIndex"], 16)
    return Status(receipt["transactionHash"], VALID if receipt["status"] == "0x1" else "OUT_OF_GAS", position)


class Connector:
    """A node's connection to one shard's chain, through one geth."""

    def __init__(self, port: int, signer: int, waiters: Waiters) -> None:
        self.rpc, self.signer, self.waiters = JsonRpc(port), JsonRpc(signer), waiters
        self.announced = self.height()

    def height(self) -> int:
        return int(self.rpc.call("eth_blockNumber"), 16)

    @cached_property
    def account(self) -> str:
        return str(self.rpc.call("eth_accounts")[0])

    def get(self, key: str) -> Row:
        height = self.height()
        return Row(contract.value_in(bytes.fromhex(self.rpc.call(*get_call(key, height))[2:])), height)

    def set(self, key: str, value: str) -> str:
        call = contract.setting(key, value)
        fees = {"gas": hex(contract.gas_for(call)), "gasPrice": hex(10**9)}
        transaction = {"from": self.account, "to": contract.ADDRESS, "data": f"0x{call.hex()}", **fees}
        for _ in range(_TRIES):
            try:
                return str(self.rpc.call("eth_sendTransaction", [transaction]))
            except Refused as refusal:
                if "gas limit" in refusal.reason:
                    raise Refused("OUT_OF_GAS", refusal.reason) from None
                # While its pool takes in a block, geth can pick a nonce that is in use.
                if not any(words in refusal.reason for words in ("underpriced", "already known", "nonce too low")):
                    raise
            time.sleep(_POLL_SECONDS)
        raise Refused("BUSY", "geth found no free nonce")

    def status(self, tx_id: str) -> Status | None:
        with suppress(Refused):
            return status_of(receipt) if (receipt := self.rpc.call("eth_getTransactionReceipt", [tx_id])) else None
        return None

    def follow(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            # Another node's geth may be down for a while.
            with suppress(Refused):
                while (receipts := self.rpc.call("eth_getBlockReceipts", [hex(self.announced + 1)])) is not None:
                    self.waiters.announce(map(status_of, receipts))
                    self.announced += 1

    def resend(self) -> None:
        """A geth passes a transaction on only once. If the signer then restarts, all later nonces are stuck."""
        while True:
            time.sleep(_RESEND_SECONDS)
            with suppress(Refused):
                asking = "eth_getTransactionCount", [self.account, "pending"]
                if (ours := int(self.rpc.call(*asking), 16)) > (theirs := int(self.signer.call(*asking), 16)):
                    for pending in self.rpc.call("eth_pendingTransactions"):
                        if theirs <= int(pending["nonce"], 16) < ours:
                            self._send_to_signer(pending["hash"])

    def _send_to_signer(self, tx_id: str) -> None:
        with suppress(Refused):  # it may have come meanwhile
            self.signer.call("eth_sendRawTransaction", [self.rpc.call("eth_getRawTransactionByHash", [tx_id])])


class Node:
    def __init__(self, layout: Layout, index: int) -> None:
        """It uses its own geth for its own shard, and one of the members' for each other."""
        design, self.waiters = layout.design, Waiters(self._status)
        ports = [[layout.ports[f"geth{one}"] for one in design.members(shard)] for shard in range(design.shards)]
        self.connectors = [
            Connector(its[index // design.shards % len(its)], its[0], self.waiters) for its in ports
        ]
        self.own = self.connectors[index % design.shards]

    def _connector(self, key: str) -> Connector:
        return self.connectors[contract.shard_of(key, len(self.connectors))]

    def get(self, key: str) -> Row:
        return self._connector(key).get(key)

    def set(self, key: str, value: str) -> str:
        return self._connector(key).set(key, value)

    def _status(self, tx_id: str) -> Status | None:
        return next(filter(None, (connector.status(tx_id) for connector in self.connectors)), None)

    def ready(self) -> bool:
        """A geth that is behind would use a nonce again."""
        return 0 < int(self.own.signer.call("eth_blockNumber"), 16) <= self.own.height()

    def digest(self) -> str:
        return str(self.own.rpc.call("eth_getBlockByNumber", ["latest", False])["stateRoot"])


def run_node(layout: Layout, index: int) -> None:
    node = Node(layout, index)
    for connector in node.connectors:
        Thread(target=connector.follow, daemon=True).start()
    Thread(target=node.own.resend, daemon=True).start()
    methods = node.get, node.set, node.waiters.query, node.ready, node.digest
    server_of(layout.ports[f"node{index}"], *methods).serve_forever()


BLUEPRINT = Blueprint((), geth.PORTS, geth.chains, run_node, BlockchainDb)
