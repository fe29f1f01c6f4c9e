"""The most that a check takes on. Past these, it would run out of memory or seem to hang."""

from eovkit.ledger.errors import InputError

BYTES = 2**30
LINE_BYTES = 2**26
CONTRACTS = 1_000
KEYS_IN_A_RANGE = 5_000
OPEN_TRANSACTIONS = 5_000
ENTRIES_SINCE_SNAPSHOT = 5_000
BLOCKS = 100_000


def within(limit: int, count: int, what: str, where: object) -> None:
    if count > limit:
        raise InputError(f"{where}: there are {count:,} {what}, and check-log takes at most {limit:,}")
