"""Why a transaction got its code: as data, which is `eovkit explain --json`, and as labelled lines.

The terminal and the page show the same lines.
"""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from eovkit.forensics.explain.effects import Seen, Written
from eovkit.forensics.reading.search import Unread
from eovkit.forensics.text import function_text, one_line


class Party(Struct, frozen=True, gc=False):
    position: str
    tx_id: str
    code: str | None
    contract: str
    function: str
    creator: str


class PolicyNode(Struct, frozen=True):
    """`met` is None where the blocks do not show who belongs to the channel."""

    text: str
    met: bool | None
    note: str = ""
    parts: tuple["PolicyNode", ...] = ()
    needed: int = 1


class Signer(Struct, frozen=True):
    name: str
    dropped: str | None
    """Why its signature counts for nothing."""


class Scanned(Struct, frozen=True):
    start: str
    end: str
    exhausted: bool
    text: str


class Reason(Struct, frozen=True):
    """`key` is exact: a public key's text, or a private key's hash in hex. `key_text` is for reading."""

    kind: Literal[
        "stale-read",
        "phantom",
        "unmet-policy",
        "policy-just-changed",
        "duplicate",
        "undefined",
        "malformed",
        "refused-write",
        "unknown",
    ]
    summary: str
    contract: str | None = None
    key: str | None = None
    winner: str | None = None
    collection: str | None = None
    key_text: str | None = None
    read: str | None = None
    found: str | None = None
    change: Literal["came", "went", "purged", "changed", "rewritten", "expired", "unwritten"] | None = None
    range: Scanned | None = None
    winning: Party | None = None
    policy: PolicyNode | None = None
    policy_source: str | None = None
    policy_set_by: Party | None = None
    signers: tuple[Signer, ...] = ()
    missing: tuple[str, ...] = ()
    impossible: tuple[str, ...] = ()
    """One or two reads that no state of the chain gives. `signers` then has its endorsers."""


class Retry(Struct, frozen=True):
    """Whether simply running the same call again can succeed."""

    helps: bool
    advice: str


class Explanation(Struct, frozen=True):
    position: str
    tx_id: str
    code: str | None
    recorded: str | None
    computed: bool
    """Whether the rules gave the code. Otherwise it is the recorded one, and the cause is inferred."""
    contract: str
    function: str
    creator: str
    cause: Reason | None
    retry: Retry | None
    unknown: tuple[str, ...] = ()
    """What these blocks cannot show."""
    damage: str | None = None
    """The first flaw in the ledger's chain, or else a wrong code or commit hash up to this block."""
    unread: tuple[Unread, ...] = ()
    reads: tuple[Seen, ...] = ()
    writes: tuple[Written, ...] = ()
    """Only `explain` lists these two. The writes took effect if the transaction is valid."""

    @property
    def disagrees(self) -> bool:
        return self.recorded is not None and self.recorded != self.code


_MARKS = {True: "✓ ", False: "✗ ", None: ""}
_CHANGES = {
    "came": "was created",
    "went": "was deleted",
    "purged": "was purged",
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
    if party.code == "VALID" and not party.tx_id:
        return "from before the snapshot"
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
    if (winner := reason.winning) and not winner.tx_id and reason.kind != "duplicate":
        yield Line("Winner", f"{winner.position}, from before the snapshot")
    elif winner:
        code = f" ({winner.code})" if winner.code not in ("VALID", None) or reason.kind == "duplicate" else ""
        label = {"duplicate": "First use", "policy-just-changed": "Set by"}.get(reason.kind, "Winner")
        yield Line(label, f"{winner.position}{code}, {call_text(winner)}", winner.position)
        if reason.kind != "duplicate":
            yield Line("", one_line(winner.tx_id))
    if reason.impossible:
        yield from labelled("Impossible", reason.impossible)
        yield from labelled("Endorser", [signer.name for signer in reason.signers if not signer.dropped])
    if reason.kind == "unmet-policy":
        yield from policy_lines(reason)


def policy_lines(reason: Reason) -> Iterator[Line]:
    if reason.policy:
        setter = reason.policy_set_by
        origin = f", set by {setter.position}, {call_text(setter)}" if setter and setter.contract else ""
        origin = origin or (f", from the config in block {setter.position.partition(':')[0]}" if setter else "")
        if setter and not setter.tx_id:
            origin, setter = ", from before the snapshot", None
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
