"""Claims as TraceOutcomes.tla takes them, and what the nodes of one channel have claimed.

No text or number of a log reaches TLC. Each claim numbers its own names, values and versions as they come. So
claims of one shape have one text, which TLC judges once.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from eovkit.checking.values import Value
from eovkit.forensics.text import one_line
from eovkit.logs.outcomes.history import NO_VERSION, Name, Row
from eovkit.logs.reading import Line, Stream
from eovkit.logs.script import Rejection, Tla, function, word

_KNOWN_TO_THE_PROMISE = {
    *("", "channel", "config", "_lifecycle", "VALID", "BAD_CREATOR_SIGNATURE", "DUPLICATE_TXID"),
    *("INVALID_CHAINCODE", "ENDORSEMENT_POLICY_FAILURE", "MVCC_READ_CONFLICT", "PHANTOM_READ_CONFLICT"),
}
ANY = word("any")
"""A contract whose policy every transaction meets, and its one endorser."""

Kind = Literal["shows", "code", "block", "link", "next", "envelopes", "kept", "leader"]


class Terms:
    """The symbols of one claim."""

    def __init__(self, endorsed: bool = False) -> None:
        self._endorsed = endorsed
        self._numbers: dict[Hashable, int] = {}
        self.names: dict[Tla, Name] = {}

    def number(self, thing: Hashable) -> int:
        return self._numbers.setdefault(thing, len(self._numbers))

    def text(self, text: Hashable) -> Tla:
        return word(str(text) if text in _KNOWN_TO_THE_PROMISE else f"t{self.number(text)}")

    def key(self, name: Name) -> Tla:
        """Without policies, no namespace means anything."""
        spelt = self._endorsed and not name.stray
        key = f"<<{self.text(name.namespace)},{self.text(name.key)}>>" if spelt else f"<<{ANY},{self.text(name)}>>"
        self.names[key] = name
        return key

    def version(self, version: tuple[int, int] | None) -> Tla:
        return "NoVersion" if version in (None, NO_VERSION) else f"<<{self.number(version)},0>>"

    def row(self, row: Row) -> Tla:
        if None not in row:
            return f"Row({self.version(row.version)},{self.text(row.value)},{self.text(row.policy)})"
        given = ((part, value) for part, value in row._asdict().items() if value is not None)
        return function((word(part), (self.version if part == "version" else self.text)(it)) for part, it in given)

    def rows(self, rows: Mapping[Name, Row]) -> list[tuple[Tla, Tla]]:
        return [(self.key(name), self.row(row)) for name, row in rows.items() if row.value]


def pair(kind: Kind, ours: Tla | int, theirs: Tla | int) -> Tla:
    return f"Pair({word(kind)},{ours},{theirs})"


@dataclass(frozen=True, kw_only=True)
class Breach(Rejection):
    """The first line of a node's log that breaks a promise. Its `condition` says how."""

    promise: str
    namespace: str | None
    key: str | None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.event} breaks {self.promise}: {self.condition}"


def breach(line: Line[Any], promise: str, reason: str, name: Name | None = None) -> Breach:
    where = str(line.path), line.number, line.name, promise, reason
    return Breach(*where, promise=promise, namespace=name and name.namespace, key=name and name.key)


@dataclass
class Halt(Exception):
    """The rest of a node's log has no meaning."""

    breach: Breach


class Claim(NamedTuple):
    stream: Stream
    line: Line[Any]
    text: Tla
    explain: Callable[[str, Value], Breach]
    """Given the promise and the key that TLC names."""
    witness: "Statement | None" = None
    """What it is held to, if that is another node's word."""


class Statement(NamedTuple):
    """What a node says of something on which all must agree."""

    stream: Stream
    line: Line[Any]
    value: Hashable
    promise: str
    kind: Kind

    @property
    def authority(self) -> tuple[bool, bool]:
        """An orderer's block counts for more than a peer's, and either for more than a link to it."""
        return self.kind != "link", self.stream.prefix == "orderer"


@dataclass
class Claims:
    """Those of one channel."""

    own: list[Claim] = field(default_factory=list)
    halts: list[tuple[Stream, Breach]] = field(default_factory=list)
    statements: dict[str, list[Statement]] = field(default_factory=dict)
    """By what they are about, in words."""
    unchecked: dict[str, list[Line[Any]]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _made: set[tuple[str, str, Tla]] = field(default_factory=set)

    def add(self, claim: Claim) -> None:
        """If a node's claim is broken, then so was its first of that shape."""
        if (shape := (claim.stream.node, claim.stream.prefix, claim.text)) not in self._made:
            self._made.add(shape)
            self.own.append(claim)

    def leave_unchecked(self, what: str, line: Line[Any], count: int = 1) -> None:
        self.unchecked.setdefault(what, []).extend([line] * count)

    def agreements(self) -> Iterator[Claim]:
        """A node is held to its own first word, and that to the word of most of those with the best authority."""
        for subject, statements in self.statements.items():
            firsts: dict[tuple[str, str], Statement] = {}
            for one in statements:
                if (first := firsts.setdefault((one.stream.node, one.stream.prefix), one)) is not one:
                    yield _agreement(subject, one, first)
            best = max(one.authority for one in firsts.values())
            witnesses = [one for one in firsts.values() if one.authority == best]
            votes = Counter(one.value for one in witnesses)
            witness = max(witnesses, key=lambda one: votes[one.value])
            yield from (_agreement(subject, one, witness) for one in firsts.values() if one is not witness)


def _agreement(subject: str, ours: Statement, theirs: Statement) -> Claim:
    def explain(*_: object) -> Breach:
        where, mine, other, name = _difference(ours.value, theirs.value)
        here = "by this `previous`" if ours.kind == "link" else "here"
        reason = f"{subject}{where} is {mine} {here}, and {other} on {theirs.stream.node} at {theirs.line}"
        return breach(ours.line, ours.promise, reason, name)

    terms = Terms()
    text = pair(ours.kind, terms.text(ours.value), terms.text(theirs.value))
    return Claim(ours.stream, ours.line, text, explain, None if theirs.stream is ours.stream else theirs)


def _difference(ours: object, theirs: object) -> tuple[str, str, str, Name | None]:
    """Where two lists of ids first differ, or a part that each of two transactions has alone."""
    if isinstance(ours, tuple) and isinstance(theirs, tuple):
        slot = next(i for i in range(len(ours) + 1) if ours[i : i + 1] != theirs[i : i + 1])
        return f" at index {slot}", _first(ours[slot:]), _first(theirs[slot:]), None
    if isinstance(ours, frozenset) and isinstance(theirs, frozenset):
        mine, other = sorted(ours - theirs, key=str), sorted(theirs - ours, key=str)
        mine_text, other_text = ([f"one that {' '.join(map(str, part))}" for part in it] for it in (mine, other))
        names = (it for part in mine + other for it in part if isinstance(it, Name))
        return "", _first(mine_text, "one without that"), _first(other_text, "one without that"), next(names, None)
    return "", _first([ours]), _first([theirs]), None


def _first(things: Iterable[object], otherwise: str = "nothing") -> str:
    return next((one_line(str(one)) or '""' for one in things), otherwise)


class Node:
    """What peers and orderers have in common: a chain that grows block by block, and keeps what is synced."""

    def __init__(self, stream: Stream, claims: Claims) -> None:
        self.stream, self.claims = stream, claims
        self.line = stream.lines[0]
        self.height: int = self.line.event.height
        self.synced = self.height

    def read(self) -> None:
        try:
            for line in self.stream.lines:
                self.line = line
                self.take(line.event)
        except Halt as halt:
            self.claims.halts.append((self.stream, halt.breach))

    def take(self, event: Any) -> None:
        raise NotImplementedError

    def claim(self, text: Tla, promise: str, reason: Callable[[], str], name: Name | None = None) -> None:
        line = self.line
        self.claims.add(Claim(self.stream, line, text, lambda *_: breach(line, promise, reason(), name)))

    def say(self, subject: str, value: Hashable, promise: str = "SameChain", kind: Kind = "block") -> None:
        statement = Statement(self.stream, self.line, value, promise, kind)
        self.claims.statements.setdefault(subject, []).append(statement)

    def say_block(self, number: int, ids: tuple[str, ...], block_hash: str | None) -> None:
        self.say(f"the id in block {number}", ids)
        if block_hash is not None:
            self.say(f"the hash of block {number}", block_hash)

    def halt(self, promise: str, reason: str, name: Name | None = None) -> Halt:
        return Halt(breach(self.line, promise, reason, name))

    def append(self, number: int, synced: bool, promise: str) -> None:
        terms, reason = Terms(), f"block {number} comes where block {self.height} is due"
        self.claim(pair("next", terms.number(number), terms.number(self.height)), promise, lambda: reason)
        if number != self.height:
            raise self.halt(promise, reason)
        self.height += 1
        if synced:
            self.synced = max(self.synced, self.height)

    def sync(self, height: int | None) -> None:
        if height is not None and height > self.height:
            raise self.halt("Grows", f"it syncs up to height {height}, and is at height {self.height}")
        self.synced = max(self.synced, self.height if height is None else height)

    def restart(self, height: int) -> None:
        reason = f"it restarts at height {height}, and so has lost block {self.synced - 1}, which was synced"
        self.claim(kept(height >= self.synced), "Grows", lambda: reason)
        if height < self.synced:
            raise self.halt("Grows", reason)
        self.height = height


def kept(is_there: bool) -> Tla:
    """A block that a chain must have, beside what the chain has in its place."""
    return pair("kept", "<<1>>", "<<1>>" if is_there else "<<>>")
