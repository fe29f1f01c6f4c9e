"""Fabric's own validator: one block at a time, one transaction after another.

This is the twin of spec/validation/Validation.tla. It says what a chain means: every other engine
is right exactly when it gives the same codes and state.
"""

from collections.abc import Callable, Iterable
from functools import cache

from eovkit.ledger.channel import Codec
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Entry, Key, Position, StateStore
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome
from eovkit.validation.indexes import KeyIndex, overlaid
from eovkit.validation.rules import Credentials, View, check_signatures, judge
from eovkit.validation.submission import Inbox


class SerialValidator:
    def __init__(self, store: StateStore, codec: Codec) -> None:
        self.store = store
        self.codec = codec
        self.inbox = Inbox(store.height)
        self.journal: Callable[[BlockOutcome], None] = lambda outcome: None
        """Hears of each block just before the store does, so that a peer can write its block file first."""

    def deliver(self, block: Block) -> None:
        """Cut, in Submission.tla: receive the block that the orderer cut next."""
        self.inbox.add(block)

    def commit(self, credentials: Iterable[Credentials] | None = None) -> BlockOutcome:
        """Commit: validate the next block, and store its valid writes and all its ids in one step.

        A driver that has checked the block's signatures already, under the configuration now in force,
        passes the `credentials` in order.
        """
        block = self.inbox.get(self.store.height)
        if block is None:
            raise StepError("no block waits to be committed")
        outcome = self.validate_block(block, credentials)
        self.journal(outcome)
        self.store.commit(outcome.updates, block.ids())
        del self.inbox[block.number]
        return outcome

    def validate_block(self, block: Block, credentials: Iterable[Credentials] | None) -> BlockOutcome:
        """ValidateBlock, in Rules.tla: judge each transaction in turn, and change nothing in the store.

        The view is built once (FirstView). It looks through an overlay of the block's writes, so that adding
        a verdict to the overlay gives the next transaction its view (NextView).
        """
        overlay: KeyIndex[Entry] = KeyIndex()
        repolicied: dict[Key, Position] = {}
        admitted: dict[str, Position] = {}
        settled = cache(self.store.get)
        view = View(
            self.codec,
            block.number,
            settled=settled,
            current=lambda key: overlay.get(key) or settled(key),
            scan=lambda keys: overlaid(overlay.within(keys), self.store.scan(keys)),
            written=overlay,
            repolicied=repolicied,
            admitted=admitted,
            used=self.first_use,
        )
        if credentials is None:
            config = view.config()
            credentials = (check_signatures(transaction, config) for transaction in block.transactions)

        verdicts = []
        for slot, (transaction, signers) in enumerate(zip(block.transactions, credentials, strict=True)):
            position = Position(block.number, slot)
            verdict = judge(transaction, position, signers, view)
            for key, entry in verdict.updates.items():
                overlay[key] = entry
            for key in verdict.repolicied:
                repolicied.setdefault(key, position)
            if verdict.admitted:
                admitted.setdefault(transaction.tx_id, position)
            verdicts.append(verdict)
        return BlockOutcome(block, tuple(verdicts), dict(overlay))

    def first_use(self, tx_id: str) -> Position | None:
        """Where a committed block used an id."""
        return self.store.first_use(tx_id)
