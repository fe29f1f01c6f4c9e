"""Says how two endorsers' responses to one proposal differ, key by key, and what that suggests.

A contract that reads the same state must give the same response. So the versions that were read come first:
if they differ, the peers stand at different heights, unless no heights could give those reads. If they agree,
then either the contract is not deterministic, or a value was changed under its version.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal, TypeAlias

from msgspec import Struct

from eovkit.forensics.responses.forms import Found, Response, found_in
from eovkit.forensics.text import exact_name, key_text, one_line, principal_text, range_text
from eovkit.ledger.errors import InputError
from eovkit.ledger.policy import OutOf, Policy, SignedBy
from eovkit.ledger.state import LIFECYCLE, OLD_LIFECYCLE, Key, Position
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.wire.envelopes.rwsets import purges_in
from eovkit.wire.identity.policies import decode_signature_policy

Kind: TypeAlias = Literal["proposal", "contract", "read", "range", "write", "policy", "response", "event", "other"]
Suspicion: TypeAlias = Literal[
    "proposal", "a-behind", "b-behind", "edited-state", "nondeterminism", "json-form", "unknown"
]
Versions: TypeAlias = Mapping[Key, Position | None]


class Subject(Struct, frozen=True):
    contract: str
    collection: str | None
    key: str
    key_text: str


class Difference(Struct, frozen=True):
    """`a` and `b` are what each response has there, or None if it has nothing."""

    kind: Kind
    a: str | None
    b: str | None
    contract: str | None = None
    collection: str | None = None
    key: str | None = None
    key_text: str | None = None


class Mismatch(Struct, frozen=True):
    result: Literal["same", "different"]
    endorsers: tuple[str, str]
    differences: list[Difference]
    suggests: list[Suspicion]
    read_alike: list[Subject] | None
    """The keys that both read at one version, and whose values may thus differ. A gateway's log omits them."""
    earlier: int
    """How many earlier mismatches the input holds, which were not compared."""


def diff_responses(a: str, b: str | None = None) -> Mismatch | None:
    """Each is a file or the text itself, and `a` alone may hold both. None if neither holds a response."""
    found = [found_in(source) for source in (a, b) if source is not None]
    if not any(found):
        return None
    if None in found:
        raise InputError(f"{'AB'[found.index(None)]} holds no endorser's response, and the other does")
    first, last = found[0] or Found([], []), found[-1] or Found([], [])
    if b is not None and first == last and len(first.responses) != 1:
        return diff_responses(a)
    if first.entries and b is None:
        return from_log(first)
    if b is not None and (first.entries or last.entries):
        raise InputError("a gateway's log tells of both responses, so give it alone: eovkit diff LOG")
    counts = [len(one.responses) for one in found if one]
    if sum(counts) != 2:
        held = " and ".join(f"{side} holds {count}" for side, count in zip("AB", counts, strict=False))
        raise InputError(f"two responses are needed, but {held}")
    return compare(first.responses[0], last.responses[-1], first.earlier)


def compare(a: Response, b: Response, earlier: int = 0) -> Mismatch:
    differences = [*differences_of(a, b)]
    if not differences and a.payload != b.payload:
        differences.append(Difference("other", a.payload.hex(), b.payload.hex()))
    ours, theirs = versions_of(a, b), versions_of(b, a)
    alike = [
        subject_of(key)
        for key, version in sorted(ours.items())
        if version and theirs.get(key) == version and key.namespace not in (LIFECYCLE, OLD_LIFECYCLE)
    ]
    suggests = (
        suspicions(differences, ours, theirs, bool(alike), not (a.payload and b.payload)) if differences else []
    )
    endorsers = a.endorser, b.endorser
    return Mismatch("different" if differences else "same", endorsers, differences, suggests, alike, earlier)


def differences_of(a: Response, b: Response) -> Iterator[Difference]:
    """A failure without a payload shows nothing but its status and message."""
    if a.payload and b.payload:
        ours, theirs = parts_of(a, b), parts_of(b, a)
        for kind in ours:
            for key in sorted(ours[kind].keys() | theirs[kind].keys()):
                if (sides := (ours[kind].get(key), theirs[kind].get(key)))[0] != sides[1]:
                    yield about(kind, key, *sides)
    for (kind, one), other in zip(wholes_of(a).items(), wholes_of(b).values(), strict=True):
        if one != other and (kind == "response" or (a.payload and b.payload)):
            yield Difference(kind, one, other)


def wholes_of(response: Response) -> dict[Kind, str | None]:
    contract, answer, event = response.action.chaincode_id, response.action.response, response.event
    answered = [f"status {answer.status}", answer.message, text_of(answer.payload)]
    return {
        "proposal": response.proposal_hash.hex(),
        "contract": f"{contract.name}, version {contract.version}",
        "response": ": ".join(filter(None, answered)),
        "event": f"{event.event_name}: {text_of(event.payload)}" if event.ByteSize() else None,
    }


def parts_of(response: Response, other: Response) -> dict[Kind, dict[Key, str]]:
    rwset, purged = response.rwset, purges_in(response.action.results)
    scans = (read for read in rwset.reads if isinstance(read, RangeRead))
    writes = {
        key: f"a value with the hash {value.hex()}" if key.collection else text_of(value)
        for key, value in rwset.values
    }
    writes |= {key: "(purged)" if key in purged else "(deleted)" for key, value in rwset.values if not value}
    return {
        "read": {key: f"version {at}" if at else "absent" for key, at in versions_of(response, other).items()},
        "range": {Key(scan.namespace, "", range_text(scan).encode()): results_text(scan) for scan in scans},
        "write": writes,
        "policy": {
            key: policy_text(decode_signature_policy(policy)) if policy else "(cleared)"
            for key, policy in rwset.metadata
        },
    }


def versions_of(response: Response, other: Response) -> Versions:
    """What it saw of each key. Its ranges also saw as absent the keys in them that only the `other` found."""
    seen = dict(listed_reads(response))
    scans = [
        read.keys
        for read in response.rwset.reads
        if isinstance(read, RangeRead) and isinstance(read.results, tuple)
    ]
    unseen = (key for key, _ in listed_reads(other) if key not in seen)
    return seen | {key: None for key in unseen if any(start <= key < end for start, end in scans)}


def listed_reads(response: Response) -> Iterator[tuple[Key, Position | None]]:
    for read in response.rwset.reads:
        listed = [read] if isinstance(read, Read) else read.results if isinstance(read.results, tuple) else ()
        yield from ((one.key, one.version) for one in listed)


def results_text(scan: RangeRead) -> str:
    """Results that are listed are told key by key, as reads."""
    if isinstance(scan.results, tuple):
        return "results that are listed"
    return f"results with the hash {b''.join(scan.results.hashes).hex()}"


def policy_text(policy: Policy) -> str:
    if isinstance(policy, OutOf):
        return f"{policy.needed} of ({', '.join(map(policy_text, policy.rules))})"
    return principal_text(policy.principal) if isinstance(policy, SignedBy) else "a policy that cannot be shown"


def text_of(value: bytes) -> str:
    return value.decode(errors="backslashreplace")


def subject_of(key: Key) -> Subject:
    name = exact_name(key) if key.collection else text_of(key.name)
    return Subject(key.namespace, key.collection or None, name, key_text(key))


def about(kind: Kind, key: Key, a: str | None, b: str | None) -> Difference:
    subject = subject_of(key)
    return Difference(kind, a, b, subject.contract, subject.collection, subject.key, subject.key_text)


def suspicions(
    differences: list[Difference], ours: Versions, theirs: Versions, may_be_edited: bool, is_partial: bool = False
) -> list[Suspicion]:
    """The likeliest first. `is_partial` if one side's reads are unknown."""
    kinds = {one.kind for one in differences}
    if "proposal" in kinds:
        return ["proposal"]
    if apart := [key for key in ours.keys() & theirs.keys() if ours[key] != theirs[key]]:
        sides: list[tuple[Suspicion, Versions, Versions]] = [
            ("a-behind", ours, theirs),
            ("b-behind", theirs, ours),
        ]
        behind = [name for name, older, newer in sides if may_lag(older, newer, apart)]
        # A key that is there on one side only may as well have been put in or taken out by hand.
        return behind if behind and all(ours[key] and theirs[key] for key in apart) else [*behind, "edited-state"]
    if is_partial or any(one.kind in ("range", "contract") and one.a and one.b for one in differences):
        return ["a-behind", "b-behind", "edited-state"]
    if all(is_same_json(one) for one in differences):
        return ["json-form"]
    return ["edited-state", "nondeterminism"] if may_be_edited else ["nondeterminism"]


def may_lag(older: Versions, newer: Versions, apart: list[Key]) -> bool:
    """Whether all that only the `newer` saw may have happened after all that the `older` saw."""
    height = max((version.block for version in older.values() if version), default=-1)
    return all(version is None or version.block > height for version in map(newer.get, apart))


def is_same_json(difference: Difference) -> bool:
    """A response or an event has its status or name in front."""
    if difference.a is None or difference.b is None:
        return False
    with suppress(ValueError, RecursionError):
        start = min(at for mark in "{[" if (at := difference.a.find(mark)) >= 0)
        ours, theirs = (
            json.dumps(json.loads(one[start:]), sort_keys=True) for one in (difference.a, difference.b)
        )
        return difference.a[:start] == difference.b[:start] and ours == theirs
    return False


def from_log(log: Found) -> Mismatch:
    """The gateway gives a version's block alone, and 0 both for an absent key and for one that was not read."""
    differences, versions = [], (dict[Key, Position | None](), dict[Key, Position | None]())
    for entry in (entry for entry in log.entries if "type" in entry):
        kind = logged_kind(entry["type"])
        key = Key(entry.get("namespace", ""), "", entry.get("key", "").encode(errors="replace"))
        sides = [
            next((text for name, text in entry.items() if name.startswith(f"{side}-endorser-")), "")
            for side in ("initial", "invoked")
        ]
        if kind == "read":
            if not all(text.isascii() and text.isdigit() and len(text) <= 20 for text in sides):
                raise InputError(f"the gateway's log gives no block numbers for the read of {key_text(key)}")
            for seen, block in zip(versions, map(int, sides), strict=True):
                seen[key] = Position(block, 0) if block else None
            sides = [f"a version of block {text}" if int(text) else "absent, or not read" for text in sides]
        if "key" in entry:
            differences.append(about(kind, key, sides[0] or None, sides[1] or None))
        else:
            differences.append(
                Difference(
                    kind, sides[0] or None, sides[1] or None, entry.get("namespace"), entry.get("collection")
                )
            )
    suggests: list[Suspicion] = (
        suspicions(differences, *versions, may_be_edited=True) if differences else ["unknown"]
    )
    if any(None in seen.values() for seen in versions):
        suggests.append("nondeterminism")
    ours, theirs = (one_line(log.entries[-1].get(f"{side}-endorser", "")) for side in ("initial", "invoked"))
    return Mismatch("different", (ours, theirs), differences, suggests, None, log.earlier)


def logged_kind(description: str) -> Kind:
    kinds: dict[str, Kind] = {"metadata": "policy", "read": "read", "event": "event", "response": "response"}
    return next((kind for word, kind in kinds.items() if word in description), "write")
