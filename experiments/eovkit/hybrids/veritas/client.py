"""Veritas's Begin, Set, Get, Commit, Query and Verify (Table 2), on either log."""

import secrets

from eovkit.hybrids.layout import Layout
from eovkit.hybrids.rpc import Remote
from eovkit.hybrids.store import Store, Transaction, majority
from eovkit.hybrids.values import User
from eovkit.hybrids.veritas.merkle import implied_root
from eovkit.hybrids.veritas.replica import Evidence, Proposal, content_of


class VeritasTransaction(Transaction):
    def __init__(self, node: Remote, user: User, timestamp: int) -> None:
        super().__init__(node)
        self.user, self.timestamp = user, timestamp

    def send(self) -> list[str]:
        versions = {key: int(row.version) for key, row in self.reads.items()}
        return [self.node.call(str, "submit", self.user.sign(Proposal(self.timestamp, versions, self.writes)))]


class Veritas(Store):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.oracle = Remote(layout.ports["oracle"]) if "oracle" in layout.ports else None

    def begin(self, node: int | None = None) -> Transaction:
        """On Tendermint, the timestamp only keeps two equal transactions apart."""
        timestamp = self.oracle.call(int, "timestamp") if self.oracle else secrets.randbits(63)
        return VeritasTransaction(self.node(node), self.user, timestamp)

    def verify(self, key: str, node: int) -> bool:
        """The row, or its absence, must lead to the root that a majority has at that height."""
        evidence = self.nodes[node].call(Evidence, "verify", key)
        content = None if evidence.row.value is None else content_of(evidence.row)

        def has_that_root(witness: Remote) -> bool | None:
            return root == evidence.root if (root := witness.call(bytes, "root_at", evidence.height)) else None

        return implied_root(key, content, evidence.proof) == evidence.root and majority(self.nodes, has_that_root)

    def close(self) -> None:
        super().close()
        if self.oracle:
            self.oracle.close()
