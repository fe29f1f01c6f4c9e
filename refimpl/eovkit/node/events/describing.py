"""A validator's values, as its events give them."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from hashlib import blake2b

from eovkit.ledger.channel import Codec
from eovkit.ledger.codes import Code
from eovkit.ledger.state import LIFECYCLE, Entry, Key
from eovkit.ledger.transaction import Layer, RangeRead, RangeSummary, Read, Transaction
from eovkit.ledger.verdict import Cause, Malformed, Phantom, Unsupported
from eovkit.node.events import peer_events as events
from eovkit.validation.rules import checked_namespaces

_LONG_VALUE = 1024


def digest(data: bytes) -> str:
    if len(data) > _LONG_VALUE:
        return _remembered_digest(data)
    return _digest(data) if data else ""


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=8).hexdigest()


# Every transaction consults the channel's configuration, which is long.
_remembered_digest = lru_cache(maxsize=8)(_digest)


def text(name: bytes) -> str:
    return name.decode("latin-1")


def key(known: Key) -> events.Key:
    return events.Key(known.namespace, known.collection, text(known.name))


def entries(table: Mapping[Key, Entry]) -> tuple[events.Entry, ...]:
    listed = table.items()
    return tuple(
        [events.Entry(key(k), e.version, digest(e.value), digest(e.policy)) for k, e in listed if e.version]
    )


def live_entries(keys: Iterable[Key], look_up: Callable[[Key], Entry]) -> tuple[events.Entry, ...]:
    return entries({one: entry for one in keys if (entry := look_up(one)).value})


def expiries(updates: Mapping[Key, Entry]) -> tuple[tuple[events.Key, int], ...]:
    return tuple([(key(k), entry.last_block) for k, entry in updates.items() if entry.last_block is not None])


def read(one: Read | RangeRead) -> events.Get | events.Range:
    if isinstance(one, Read):
        return events.Get(key(one.key), one.version)
    start, end = one.keys
    results = None
    if not isinstance(one.results, RangeSummary):
        results = tuple([(text(result.key.name), result.version) for result in one.results])
    return events.Range(one.namespace, text(start.name), text(end.name) if one.end else None, results)


def is_irregular(one: Read | RangeRead) -> bool:
    return one.is_aliased or (isinstance(one, RangeRead) and one.last is not None)


def transaction(one: Transaction) -> events.Transaction:
    return events.Transaction(
        one.tx_id,
        one.contract,
        one.defect.code.name if one.defect else None,
        tuple(map(read, one.reads)),
        tuple([(key(written), digest(value)) for written, value in one.writes.items()]),
        tuple([(key(written), digest(policy)) for written, policy in one.policies.items()]),
        one.named_policies is not None or any(map(is_irregular, one.reads)),
    )


def definitions(transactions: Iterable[Transaction], codec: Codec) -> events.Definitions:
    contracts = {namespace for one in transactions for namespace in checked_namespaces(one)} - {LIFECYCLE}
    return {contract: tuple(map(key, codec.definition_keys(contract))) for contract in sorted(contracts)}


def refusal(one: Transaction, code: Code, cause: Cause | None) -> str | None:
    """The code, if it comes from a check that precedes the look-up of the id."""
    after_the_id = one.defect and one.defect.layer is Layer.RESPONSE and one.defect.code is code
    return code.name if isinstance(cause, Malformed | Unsupported) and not after_the_id else None


def stale_summary(cause: Cause | None) -> int:
    return cause.index + 1 if isinstance(cause, Phantom) and isinstance(cause.scan.results, RangeSummary) else 0
