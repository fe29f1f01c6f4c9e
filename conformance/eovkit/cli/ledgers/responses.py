"""What `diff` prints for two endorsers' responses."""

from collections.abc import Iterator
from itertools import zip_longest
from textwrap import wrap

from eovkit.cli.ledgers import ledger_status
from eovkit.cli.output import print_json, say
from eovkit.forensics.responses import Difference, Mismatch, Subject
from eovkit.forensics.text import one_line, plural

_SHOWN, _BEFORE, _WIDTH = 20, 60, 100
_TITLES = {
    "proposal": "The hash of the proposal",
    "contract": "The contract",
    "read": "The read of",
    "range": "The range read of",
    "write": "The write of",
    "policy": "The new policy of",
    "response": "The contract's answer",
    "event": "The event",
    "other": "Only the bytes, in their order or in a field that is not compared by key",
}
_BEHIND = "{}'s peer is behind the other. Compare their heights with `peer channel getinfo`, and try again."
_SUSPICIONS = {
    "proposal": "They answer different proposals. Send one and the same signed proposal to each endorser.",
    "a-behind": _BEHIND.format("A"),
    "b-behind": _BEHIND.format("B"),
    "edited-state": "One peer's state was edited or is damaged. Check each peer with `eovkit audit --state`.",
    "nondeterminism": "The contract is not deterministic, or the peers run different builds of it. Look for "
    "clocks, random numbers, the order of a map, outside calls, and rich queries, whose results are not recorded.",
    "json-form": "The same JSON is spelt in two ways. The contract may not sort its fields, or may pass on "
    "a value that CouchDB has respelt and LevelDB has not.",
    "unknown": "They differ in what a gateway does not log: a range, a private read, or the contract's version.",
}


def report_mismatch(mismatch: Mismatch, json: bool) -> int:
    if json:
        print_json(mismatch)
    else:
        say("\n".join(mismatch_lines(mismatch)))
    return ledger_status(finding=mismatch.result == "different", unchecked=False)


def mismatch_lines(mismatch: Mismatch) -> Iterator[str]:
    yield from (f"{side}: {name}" for side, name in zip("AB", mismatch.endorsers, strict=True) if name)
    if mismatch.result == "same":
        yield "The two responses have the same payload."
        return
    count = len(mismatch.differences)
    yield f"The responses differ in {plural(count, 'place')}." if count else "The responses differ."
    for difference in mismatch.differences[:_SHOWN]:
        yield from ["", " ".join(filter(None, [_TITLES[difference.kind], name_of(difference)]))]
        yield from sides_of(difference)
    if mismatch.differences[_SHOWN:]:
        yield f"... and {count - _SHOWN:,} more, which --json lists."
    if mismatch.read_alike and mismatch.suggests[0] == "edited-state":
        yield from [
            "",
            "Both read these keys at the same version. An edit can change a value and leave its version:",
        ]
        yield from (f"  {name_of(subject)}" for subject in mismatch.read_alike[:_SHOWN])
        yield from (
            [f"  ... and {len(mismatch.read_alike) - _SHOWN:,} more"] if mismatch.read_alike[_SHOWN:] else []
        )
    yield from ["", "This suggests one of these:" if mismatch.suggests[1:] else "This suggests:"]
    for suspicion in mismatch.suggests:
        yield from wrap(_SUSPICIONS[suspicion], _WIDTH, initial_indent="  - ", subsequent_indent="    ")
    if mismatch.earlier:
        yield f"\nThis is the last mismatch in the text. Not compared: {mismatch.earlier:,} before it."


def name_of(subject: Difference | Subject) -> str:
    return f"{one_line(subject.contract or '')} {subject.key_text or one_line(subject.collection or '')}".strip()


def sides_of(difference: Difference) -> Iterator[str]:
    """Of a long value, the part where the two first differ."""
    a, b = difference.a or "", difference.b or ""
    same = next((at for at, pair in enumerate(zip_longest(a, b)) if pair[0] != pair[1]), 0)
    start = max(same - _BEFORE, 0) if max(len(a), len(b)) > _WIDTH else 0
    end = start + _WIDTH
    for side, text in zip("AB", (difference.a, difference.b), strict=True):
        shown = "(none)" if text is None else "..." * (start > 0) + text[start:end] + "..." * (len(text) > end)
        yield f"  {side}  {one_line(shown)}"
