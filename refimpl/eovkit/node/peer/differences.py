"""Says how two endorsers' results differ."""

from collections.abc import Iterator

from eovkit.ledger.transaction import RangeRead, Read
from eovkit.wire.envelopes.requests import action_in
from eovkit.wire.envelopes.rwsets import decode_rwset

_SHOWN, _VALUE_BYTES = 5, 40


def describe_difference(left_name: str, left: bytes, right_name: str, right: bytes) -> str:
    """Given the payloads of their responses."""
    ours, theirs = dict(facts_in(left)), dict(facts_in(right))
    differing = [what for what in ours | theirs if ours.get(what) != theirs.get(what)]
    lines = [
        f"{what}: {shown(ours.get(what), theirs.get(what))} on {left_name}, "
        f"{shown(theirs.get(what), ours.get(what))} on {right_name}"
        for what in differing[:_SHOWN]
    ]
    more = [f"and {len(differing) - _SHOWN} more"] if len(differing) > _SHOWN else []
    return "; ".join([*lines, *more]) or "they encode the same results differently"


def facts_in(payload: bytes) -> Iterator[tuple[str, str | bytes]]:
    action = action_in(payload)
    rwset = decode_rwset(action.results)
    for read in rwset.reads:
        if isinstance(read, Read):
            yield f"read {read.key}", f"version {read.version}" if read.version else "absent"
        else:
            yield from facts_in_range(read)
    yield from ((f"write {key}", value or "a delete") for key, value in rwset.writes.items())
    yield from ((f"policy of {key}", policy or "cleared") for key, policy in rwset.policies.items())
    yield "result", action.response.payload
    yield "event", action.events or "none"


def facts_in_range(scan: RangeRead) -> Iterator[tuple[str, str | bytes]]:
    what = f"range {scan.keys.start} to {scan.end.decode(errors='replace') or 'the end'}"
    if isinstance(scan.results, tuple):
        yield what, f"{len(scan.results)} keys"
        yield from ((f"{read.key} in a range", f"version {read.version}") for read in scan.results)
    else:
        yield f"hash of the {what}", b"".join(scan.results.hashes).hex().encode()


def shown(fact: str | bytes | None, other: str | bytes | None) -> str:
    """A long value is shown from just before it parts from the other."""
    if not isinstance(fact, bytes):
        return fact or "nothing"
    pairs = enumerate(zip(fact, other, strict=False)) if isinstance(other, bytes) else ()
    parting = next((place for place, (one, two) in pairs if one != two), min(len(fact), len(other or "")))
    start = max(parting - _VALUE_BYTES // 2, 0) if len(fact) > _VALUE_BYTES else 0
    piece = repr(fact[start : start + _VALUE_BYTES].decode(errors="backslashreplace"))
    return "..." * bool(start) + piece + "..." * (start + _VALUE_BYTES < len(fact))
