"""The writes of one key, with their values. This is `eovkit history`."""

from collections import deque
from pathlib import Path

from msgspec import Struct

from eovkit.drivers.variant import Variant
from eovkit.forensics.explain.effects import Encoding, keys_meant, named, value_text
from eovkit.forensics.explain.history import Change
from eovkit.forensics.explain.reasons import party_of
from eovkit.forensics.index.chain import opened_chain
from eovkit.forensics.reading import Progress, no_progress
from eovkit.forensics.reading.peers import Ledger
from eovkit.forensics.reading.search import Unread
from eovkit.forensics.text import key_text, one_line, printable, time_text
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import Key


class Write(Struct, frozen=True):
    position: str
    tx_id: str | None
    """None for a write that only a snapshot shows."""
    value: str | None
    """What the key holds after it. None after a delete, and where the blocks do not show it."""
    encoding: Encoding | None
    deleted: bool
    purged: bool
    sets_policy: bool
    code: str | None
    """VALID, or None where the block records no codes and the rules cannot be run."""
    contract: str
    function: str
    creator: str
    time: str | None


class KeyHistory(Struct, frozen=True):
    contract: str
    collection: str | None
    key: str
    key_text: str
    first_block: int
    last_block: int
    writes: list[Write]
    """The oldest first."""
    unknown: list[str]
    """What these blocks cannot show."""
    damage: str | None
    unread: list[Unread]


def history(
    ledger: Ledger,
    contract: str,
    key: str,
    *,
    collection: str | None = None,
    channel: str | None = None,
    snapshot: Path | str | None = None,
    index: Path | str | None = None,
    variant: Variant | str | None = None,
    on_progress: Progress = no_progress,
) -> KeyHistory:
    """`key` is a name, or is spelt as `explain` prints one. With a `collection`, it is a private key."""
    if any(text != text.encode(errors="replace").decode() for text in (contract, key, collection or "")):
        raise InputError(printable(f"{contract} {key}: is not UTF-8, as every contract's and key's name is"))
    meant = keys_meant(contract, key, collection)
    with opened_chain(
        ledger, channel=channel, snapshot=snapshot, index=index, variant=variant, on_progress=on_progress
    ) as chain:
        past = chain.past
        past.matters = meant.__contains__
        for block in chain.blocks(wanted=()):
            deque(past.moments(block), maxlen=0)
        account, (first, last) = chain.finish(), chain.ends()
        found, *others = [one for one in meant if past.last_change(one)] or meant[:1]
        writes = [
            write_of(found, change) for change in past.changes_after(found) if change.by.position.block <= last
        ]
        unknown = [f"Blocks before {first} are not here, and may hold earlier writes."] if first else []
        unknown += ["Some blocks are missing, and may hold more writes."] if past.has_gaps else []
    if any(write.code is None for write in writes):
        unknown.append("Some blocks record no codes, so those of their writes that failed are listed too.")
    elif chain.taken:
        unknown.append(f"Some recorded codes are taken on trust, because {one_line(chain.taken)}.")
    for other in others:
        spelt = key_text(other) if other.collection else other.name.decode().replace("\0", "\\0")
        unknown.append(f"That spelling fits another key too. Ask for it as {one_line(spelt)}")
    damage = account.flaw or (chain.misrecorded.message if chain.misrecorded else None)
    return KeyHistory(*named(found), first, last, writes, unknown, damage, account.unread)


def write_of(key: Key, change: Change) -> Write:
    party, (value, encoding) = party_of(change.by), value_text(key, change.value) if change.value else (None, None)
    return Write(
        party.position,
        party.tx_id or None,
        value,
        encoding,
        not change.exists,
        change.purges,
        change.policy is not None,
        party.code,
        party.contract,
        party.function,
        party.creator,
        time_text(change.by.call.time),
    )
