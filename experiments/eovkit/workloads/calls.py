"""One call of a contract."""

from collections.abc import Mapping
from dataclasses import dataclass

from eovkit.ledger.errors import InputError


@dataclass(init=False, slots=True)
class Call:
    contract: str
    arguments: tuple[str | bytes, ...]
    """The function first."""
    query: bool
    """It only reads, and its client has no use for a transaction."""
    transient: Mapping[str, bytes]

    def __init__(
        self,
        contract: str,
        function: str,
        *arguments: str | bytes | int,
        query: bool = False,
        transient: Mapping[str, bytes] | None = None,
    ) -> None:
        self.contract, self.query, self.transient = contract, query, transient or {}
        self.arguments = tuple([str(one) if isinstance(one, int) else one for one in (function, *arguments)])
        for one in self.arguments:
            if not isinstance(one, str | bytes):
                raise InputError(f"a call of {contract} has {one!r:.100}, which is no string, bytes or integer")

    @property
    def function(self) -> str:
        name = self.arguments[0]
        return name if isinstance(name, str) else name.decode(errors="replace")
