"""An explanation as labelled lines, for the terminal and for the page alike."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from eovkit.forensics.explanation import Explanation, Party, PolicyNode, Reason, Retry
from eovkit.forensics.wording import function_text, one_line

_MARKS = {True: "✓ ", False: "✗ ", None: ""}
_CHANGES = {
    "came": "was created",
    "went": "was deleted",
    "changed": "was updated",
    "rewritten": "was written",
    "expired": "has expired",
    "unwritten": "never had that version",
}


class Line(NamedTuple):
    label: str
    text: str
    link: str | None = None
    """The position of the transaction that it speaks of."""


def headline(explanation: Explanation) -> str:
    verdict = f"is {explanation.code}" if explanation.code else "has no recorded code"
    recorded = f" by the rules, but is recorded as {explanation.recorded}" if explanation.disagrees else ""
    return f"Transaction {explanation.position} {verdict}{recorded}"


def call_text(party: Party | Explanation) -> str:
    return f"{function_text(party.contract, party.function)}, by {one_line(party.creator) or 'nobody'}"


def lines_of(explanation: Explanation) -> Iterator[Line]:
    """All but who made the call."""
    if reason := explanation.cause:
        yield Line("Cause", reason.summary)
        yield from details_of(reason)
    if explanation.retry:
        yield retry_line(explanation.retry)
    yield from labelled("Not shown", explanation.unknown)
    if explanation.damage:
        yield Line("Damaged", explanation.damage)


def retry_line(retry: Retry) -> Line:
    return Line("Retry", f"{'Yes' if retry.helps else 'No'}. {retry.advice}")


def labelled(label: str, texts: Iterable[str]) -> Iterator[Line]:
    return (Line("" if index else label, text) for index, text in enumerate(texts))


def details_of(reason: Reason) -> Iterator[Line]:
    if reason.contract and reason.kind not in ("duplicate", "malformed", "unknown"):
        yield Line("Contract", one_line(reason.contract))
    if reason.range:
        yield Line("Range", reason.range.text)
    if reason.key_text:
        yield Line(
            "Key", f"{reason.key_text}, which {_CHANGES[reason.change]}" if reason.change else reason.key_text
        )
    if reason.change:
        yield Line("Read", f"version {reason.read}" if reason.read else "absent", reason.read)
        same = ", but any write earlier in the block fails a get" if reason.change == "rewritten" else ""
        yield Line("Found", (f"version {reason.found}" if reason.found else "absent") + same)
    if winner := reason.winning:
        code = f" ({winner.code})" if winner.code not in ("VALID", None) or reason.kind == "duplicate" else ""
        label = {"duplicate": "First use", "policy-just-changed": "Set by"}.get(reason.kind, "Winner")
        yield Line(label, f"{winner.position}{code}, {call_text(winner)}", winner.position)
        if reason.kind != "duplicate":
            yield Line("", one_line(winner.tx_id))
    if reason.kind == "unmet-policy":
        yield from policy_lines(reason)


def policy_lines(reason: Reason) -> Iterator[Line]:
    if reason.policy:
        setter = reason.policy_set_by
        origin = f", set by {setter.position}, {call_text(setter)}" if setter and setter.contract else ""
        origin = origin or (f", from the config in block {setter.position.partition(':')[0]}" if setter else "")
        yield Line("Policy", f"the {reason.policy_source}'s{origin}", setter.position if setter else None)
        yield from labelled("", tree_lines(reason.policy))
    signed = [signer.name for signer in reason.signers if not signer.dropped]
    yield from labelled("Signed", signed or ["nobody"])
    yield from labelled("Dropped", (signer.dropped for signer in reason.signers if signer.dropped))
    if reason.policy and reason.missing:
        yield Line("Missing", shortfall_of(reason.policy))


def shortfall_of(node: PolicyNode, nested: bool = False) -> str:
    unmet = [part for part in node.parts if part.met is False]
    if len(unmet) < 2:
        return shortfall_of(unmet[0], nested) if unmet else node.text
    more, texts = (
        node.needed - sum(part.met is True for part in node.parts),
        [shortfall_of(one, True) for one in unmet],
    )
    text = (
        " or ".join(texts)
        if more == 1
        else " and ".join(texts)
        if more == len(texts)
        else f"{more} of {', '.join(texts)}"
    )
    return f"({text})" if nested else text


def tree_lines(node: PolicyNode, depth: int = 0) -> Iterator[str]:
    yield f"{'  ' * depth}{_MARKS[node.met]}{node.text}{f': {node.note}' if node.note else ''}"
    for part in node.parts:
        yield from tree_lines(part, depth + 1)
