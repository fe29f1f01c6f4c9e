"""The blocks that a peer has received and not yet finished with."""

from eovkit.ledger.errors import StepError
from eovkit.ledger.transaction import Block


class Inbox(dict[int, Block]):
    """Blocks by number. They must arrive in order, with no gap."""

    def __init__(self, height: int) -> None:
        self.expected = height

    def add(self, block: Block) -> None:
        if block.number != self.expected:
            raise StepError(f"block {block.number} was delivered where block {self.expected} was due")
        if not block.transactions:
            raise StepError(f"block {block.number} is empty")
        self[block.number] = block
        self.expected += 1
