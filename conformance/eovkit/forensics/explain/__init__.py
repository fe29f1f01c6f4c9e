"""Finds a transaction in a ledger, and explains its code.

While the ledger is validated up to it, `history` notes who wrote its keys. `reasons` joins the verdict's cause
with that history to make an `Explanation`. Where there is no verdict, `inference` finds the cause.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from eovkit.forensics.audit import judged_in_order
from eovkit.forensics.explain.explanation import Explanation
from eovkit.forensics.explain.history import LedgerHistory
from eovkit.forensics.explain.reasons import explanation_of
from eovkit.forensics.reading import Progress, Source, no_progress, opened_ledger
from eovkit.forensics.text import one_line, plural
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import Read, Transaction
from eovkit.wire.envelopes import decode_transaction

SHORTEST_PREFIX, MAX_COPIES = 6, 100

HOW_TO_FETCH = (
    "To get the block that holds an id, run `peer chaincode query -C CHANNEL -n qscc --hex "
    """-c '{"Args":["GetBlockByTxID","CHANNEL","ID"]}' | xxd -r -p > found.block`"""
)
_NEVER_ORDERED = (
    "The transaction may be in another block or channel. Or it may never have been ordered: "
    "one that fails at endorsement, is only evaluated or is lost on its way to the orderers is in no block"
)


def explain(
    ledger: Path | str, tx: str, *, channel: str | None = None, on_progress: Progress = no_progress
) -> list[Explanation]:
    """`tx` is BLOCK:INDEX, an id, or the start of one. An id may stand in a ledger several times."""
    with opened_ledger(ledger, channel) as source:
        wanted = find(source, tx.strip(), str(ledger))
        reader, explanations = source.reader(on_progress), []
        past = LedgerHistory(reader.codec, concerns_any_of(list(wanted.values())))
        with judged_in_order(reader) as blocks:
            for moment in (moment for block in blocks for moment in past.moments(block)):
                if moment.actor.position in wanted:
                    explanations.append(explanation_of(moment, past))
                    if len(explanations) == len(wanted):
                        break
        account = reader.finish()
    if not explanations:
        raise InputError(f"{ledger}: {one_line(tx)} cannot be explained, since {account.flaw}")
    return [replace(one, damage=account.flaw, unread=tuple(account.unread)) for one in explanations]


def find(source: Source, tx: str, ledger: str) -> dict[Position, Transaction]:
    """A quick first pass, so that a slip in the name costs no validation."""
    place = re.fullmatch(r"(\d{1,20}) *: *(\d{1,10})", tx)
    if not place and len(tx) < SHORTEST_PREFIX:
        raise InputError(f"{tx!r} is neither BLOCK:INDEX nor {SHORTEST_PREFIX} or more characters of an id")
    found, numbers = dict[Position, Transaction](), list[int]()
    for raw in source.blocks():
        numbers = [min([raw.number, *numbers]), max([raw.number, *numbers])]
        if place and raw.number == int(place[1]):
            if (slot := int(place[2])) >= len(raw.envelopes):
                held = plural(len(raw.envelopes), "transaction")
                raise InputError(f"{ledger}: block {raw.number} has {held}, counted from 0")
            return {Position(raw.number, slot): decode_transaction(raw.envelopes[slot], source.found.channel)}
        for slot, envelope in enumerate(() if place else raw.envelopes):
            transaction = decode_transaction(envelope, "")
            if transaction.tx_id.lower().startswith(tx.lower()) and len(found) < MAX_COPIES:
                found[Position(raw.number, slot)] = transaction
    if len(ids := {transaction.tx_id.lower() for transaction in found.values()}) > 1:
        raise InputError(f"{ledger}: {tx} starts {len(ids)} ids. Give more of it, or BLOCK:INDEX")
    if not found:
        account = source.reader().finish()
        notes = [f"has no transaction {one_line(tx)}", f"Its blocks go from {numbers[0]} to {numbers[-1]}"]
        notes += [f"It is damaged: {account.flaw}"] if account.flaw else []
        notes += [f"{one.file} was not read: {one.reason}" for one in account.unread[:1]]
        notes += [] if place else [_NEVER_ORDERED]
        raise InputError(f"{ledger}: {'. '.join(notes)}.")
    return found


def concerns_any_of(transactions: Sequence[Transaction]) -> Callable[[Key | str], bool]:
    reads = [read for transaction in transactions for read in transaction.reads]
    ranges = {read.keys for read in reads if not isinstance(read, Read)}
    named: set[Key | str] = {read.key for read in reads if isinstance(read, Read)}
    for transaction in transactions:
        named |= {transaction.tx_id, *transaction.written}
    return lambda one: one in named or (isinstance(one, Key) and any(low <= one < high for low, high in ranges))
