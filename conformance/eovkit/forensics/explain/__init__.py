"""Finds a transaction in a ledger, and explains its code.

While the ledger is validated up to it, `history` notes who wrote its keys. `reasons` joins the verdict's cause
with that history to make an `Explanation`. Where there is no verdict, `inference` finds the cause.
"""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from eovkit.drivers.variant import Variant
from eovkit.forensics.explain.effects import reads_of, writes_of
from eovkit.forensics.explain.explanation import Explanation
from eovkit.forensics.explain.history import wrong_code_at
from eovkit.forensics.explain.reasons import explanation_of
from eovkit.forensics.index.chain import Chain, opened_chain
from eovkit.forensics.reading import Progress, no_progress
from eovkit.forensics.reading.peers import Ledger
from eovkit.forensics.text import one_line, plural
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import Read, Transaction
from eovkit.wire.envelopes import decode_transaction

SHORTEST_PREFIX, MAX_COPIES = 6, 100
_PLACE = re.compile(r"(\d{1,20}) *: *(\d{1,10})")

HOW_TO_FETCH = (
    "To get the block that holds an id, run `peer chaincode query -C CHANNEL -n qscc --hex "
    """-c '{"Args":["GetBlockByTxID","CHANNEL","ID"]}' | xxd -r -p > found.block`"""
)
_NEVER_ORDERED = (
    "The transaction may be in another block or channel. Or it may never have been ordered: "
    "one that fails at endorsement, is only evaluated or is lost on its way to the orderers is in no block"
)


def explain(
    ledger: Ledger,
    tx: str,
    *,
    channel: str | None = None,
    snapshot: Path | str | None = None,
    index: Path | str | None = None,
    variant: Variant | str | None = None,
    on_progress: Progress = no_progress,
) -> list[Explanation]:
    """`tx` is BLOCK:INDEX, an id, or the start of one. An id may stand in a ledger several times."""
    if not _PLACE.fullmatch(tx := tx.strip()) and (len(tx) < SHORTEST_PREFIX or not tx.isprintable()):
        raise InputError(f"{tx!r} is neither BLOCK:INDEX nor {SHORTEST_PREFIX} or more characters of an id")
    with opened_chain(
        ledger, channel=channel, snapshot=snapshot, index=index, variant=variant, on_progress=on_progress
    ) as chain:
        wanted, past, explanations = find(chain, tx, str(ledger)), chain.past, []
        past.matters = concerns_any_of(list(wanted.values()))
        blocks = chain.blocks({position.block for position in wanted})
        for block, moment in ((each, moment) for each in blocks for moment in past.moments(each)):
            if (position := moment.actor.position) in wanted:
                reads, writes = tuple(reads_of(moment.transaction)), tuple(writes_of(moment.transaction))
                one = explanation_of(moment, past)
                wrong = wrong_code_at(block, position.slot) or chain.misrecorded
                # An index knows of later blocks too. And of a code that the rules gave, the headline tells.
                damage = wrong.message if wrong and wrong.block <= position.block and not one.disagrees else None
                explanations.append(replace(one, reads=reads, writes=writes, damage=damage))
                if len(explanations) == len(wanted):
                    break
        account = chain.finish()
    if not explanations:
        raise InputError(f"{ledger}: {one_line(tx)} cannot be explained, since {account.flaw}")
    return [replace(one, damage=account.flaw or one.damage, unread=tuple(account.unread)) for one in explanations]


def find(chain: Chain, tx: str, ledger: str) -> dict[Position, Transaction]:
    """Before the blocks are judged, so that a slip in the name costs no validation."""
    envelopes = {}
    if not (place := _PLACE.fullmatch(tx)):
        envelopes = dict(islice(chain.ids_starting(tx), MAX_COPIES))
    elif raw := chain.raw(int(place[1])):
        if (slot := int(place[2])) >= len(raw.envelopes):
            held = plural(len(raw.envelopes), "transaction")
            raise InputError(f"{ledger}: block {raw.number} has {held}, counted from 0")
        envelopes = {Position(raw.number, slot): raw.envelopes[slot]}
    found = {position: decode_transaction(envelope, chain.channel) for position, envelope in envelopes.items()}
    if len(ids := {decode_transaction(envelope, "").tx_id.lower() for envelope in envelopes.values()}) > 1:
        raise InputError(f"{ledger}: {tx} starts {len(ids)} ids. Give more of it, or BLOCK:INDEX")
    if not found:
        account, (first, last) = chain.finish(), chain.ends()
        notes = [f"has no transaction {one_line(tx)}", f"Its blocks go from {first} to {last}"]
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
