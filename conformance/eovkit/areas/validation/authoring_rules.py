"""A small chain for each rule of validation. These say what is asked; the spec says what the answer is."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from eovkit.areas.validation.chains import Chain, Found, Get, Judge, Put, Row, Scan, SetPolicy, Tx, Validate
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.suite.adapter import Version


class SourcedChain(NamedTuple):
    """`name` is FILE/NAME. Without a `rule`, the codes will say which rules it meets."""

    name: str
    rule: str
    source: str
    chain: Chain


Part = Get | Scan | Put | SetPolicy
START, BOTH = (0, 0), ("Org1", "Org2")


def get(key: str, version: Version | None = None, namespace: str = "cc") -> Get:
    return Get(namespace, key, version)


def put(key: str, value: str | None = "v", namespace: str = "cc") -> Put:
    return Put(namespace, key, value)


def scan(start: str, end: str, *found: str, exhausted: bool = True, namespace: str = "cc") -> Scan:
    return Scan(namespace, start, end, exhausted, tuple(Found(key, START) for key in found))


def guard(key: str, policy: str, namespace: str = "cc") -> SetPolicy:
    return SetPolicy(namespace, key, policy)


def tx(*parts: Part, id: str = "", contract: str = "", by: tuple[str, ...] = ()) -> Tx:
    return Tx(
        id,
        tuple(part for part in parts if isinstance(part, Get)),
        tuple(part for part in parts if isinstance(part, Scan)),
        tuple(part for part in parts if isinstance(part, Put)),
        contract,
        by,
        tuple(part for part in parts if isinstance(part, SetPolicy)),
    )


def call(*parts: Part, id: str = "", contract: str = "cc", by: tuple[str, ...] = BOTH) -> Tx:
    return tx(*parts, id=id, contract=contract, by=by)


def flawed(sound: Tx, signature: bool) -> Tx:
    return replace(sound, flaw="BAD_CREATOR_SIGNATURE" if signature else "BAD_RWSET")


ORG1, ORG2, DELETE = ("Org1",), ("Org2",), None
# Fabric records more than 50 results as a hash.
LONG_SCAN = Scan("cc", "k", "l", True, tuple(Found(f"k{n:02}", (1, 0)) for n in range(60)))
UPGRADE = call(put("cc", "Org2", LIFECYCLE), contract=LIFECYCLE)

# Each starts with the keys b and d, and runs as one block and as a block for each transaction.
READ_RULES = {
    "stale-get": ("A get fails once its key has a newer version.", [tx(put("b")), tx(get("b", START))]),
    "fresh-get": (
        "A get of the new version passes in a later block, and never in the writer's.",
        [tx(put("b")), tx(get("b", (1, 0)))],
    ),
    "index-counts": ("A version is a block and an index, and both are compared.", [tx(get("b", (0, 1)))]),
    "no-keys": ("A transaction that touches no key is valid.", [tx()]),
    "same-value": ("Versions are compared, not values.", [tx(put("b", "v0")), tx(get("b", START))]),
    "created": ("A get of an absent key fails once the key exists.", [tx(put("a")), tx(get("a"))]),
    "deleted": ("A get fails once its key is deleted.", [tx(put("b", DELETE)), tx(get("b", START))]),
    "idle-delete": (
        "Deleting an absent key fails a get of it, in that block alone.",
        [tx(put("a", DELETE)), tx(get("a"))],
    ),
    "absent-again": (
        "A key that came and went fails a get in that block alone.",
        [tx(put("a")), tx(put("a", DELETE)), tx(get("a"))],
    ),
    "blind-writes": (
        "Writes are never checked against each other, and the later wins.",
        [tx(put("b", "1")), tx(put("b", "2"))],
    ),
    "invalid-writer": (
        "An invalid transaction writes nothing, yet counts in later versions.",
        [tx(get("b"), put("d")), tx(get("d", START), put("a"))],
    ),
    "empty-value": (
        "An empty value deletes the key, even without the delete flag.",
        [tx(put("b", "")), tx(get("b"))],
    ),
    "two-namespaces": (
        "A key belongs to its namespace, and a stale get in any namespace fails.",
        [tx(put("b", namespace="dd")), tx(get("b", START)), tx(get("b", START), get("b", namespace="dd"))],
    ),
    "insert": ("An insert into a range is a phantom.", [tx(put("c")), tx(scan("a", "e", "b", "d"))]),
    "insert-at-the-back": (
        "An insert after the last result of a range is a phantom.",
        [tx(put("e")), tx(scan("a", "f", "b", "d"))],
    ),
    "update": (
        "An update in a range is a phantom, not a stale get.",
        [tx(put("b")), tx(scan("a", "e", "b", "d"))],
    ),
    "delete": ("A delete in a range is a phantom.", [tx(put("d", DELETE)), tx(scan("a", "e", "b", "d"))]),
    "start-included": ("A range includes its start.", [tx(put("a")), tx(scan("a", "c", "b"))]),
    "end-excluded": ("An exhausted range excludes its end.", [tx(put("d")), tx(scan("a", "d", "b"))]),
    "end-included": (
        "A range that stopped early includes its last key.",
        [tx(put("b")), tx(scan("a", "b", "b", exhausted=False))],
    ),
    "beyond-the-page": (
        "A range that stopped early includes nothing after its last key.",
        [tx(put("ba")), tx(scan("a", "b", "b", exhausted=False))],
    ),
    "last-key-gone": (
        "A range that stopped early fails once its last key is deleted.",
        [tx(put("d", DELETE)), tx(scan("a", "d", "b", "d", exhausted=False))],
    ),
    "open-end": ("An empty end is unbounded.", [tx(put("z")), tx(scan("c", "", "d"))]),
    "own-namespace": (
        "An unbounded range ends with its namespace.",
        [tx(put("z", namespace="dd")), tx(scan("c", "", "d"))],
    ),
    "long-range": (
        "A long range is checked as a short one is.",
        [tx(*(put(one.key) for one in LONG_SCAN.results)), tx(LONG_SCAN, put("k59")), tx(LONG_SCAN)],
    ),
    "cancelled": (
        "Changes that cancel out are no phantom, even in one block.",
        [tx(put("c")), tx(put("c", DELETE)), tx(scan("a", "e", "b", "d"))],
    ),
    "get-before-range": (
        "In one namespace, gets are checked before ranges.",
        [tx(put("b")), tx(get("b", START), scan("a", "c", "b"))],
    ),
    "namespace-order": (
        "Namespaces are checked by name, so a phantom can come before a stale get.",
        [tx(put("c"), put("b", namespace="dd")), tx(get("b", namespace="dd"), scan("c", "d"))],
    ),
    "utf-8-order": (
        "Keys are in the order of their UTF-8 bytes, not of UTF-16.",
        [tx(put("\U0001f600")), tx(scan("e", "\uff5e")), tx(scan("\uff5e", ""))],
    ),
}

# Here b has the policy Org2. The contract cc has the policy Org1, and dd the channel's, which is Org1.
ENDORSEMENT_RULES = {
    "policy-before-reads": ("The policy is checked before the reads.", [call(get("d"), by=ORG2)]),
    "read-only": (
        "The invoked contract's policy applies even if nothing is written.",
        [call(get("d", START), by=ORG2)],
    ),
    "called-contract": (
        "Another contract's policy applies only if it is written to.",
        [call(put("b"), get("a", namespace="dd"), by=ORG2), call(put("b"), put("a", namespace="dd"), by=ORG2)],
    ),
    "invoked-contract": (
        "The invoked contract's policy applies even if only another is written to.",
        [call(put("b"), contract="dd", by=ORG2)],
    ),
    "undefined": (
        "A contract needs a definition, from an earlier block.",
        [call(put("ee", "Org1", LIFECYCLE), contract=LIFECYCLE), call(contract="ee")],
    ),
    "key-policy-replaces": (
        "A key's policy replaces its contract's.",
        [call(put("b"), by=ORG1), call(put("b"), by=ORG2)],
    ),
    "every-key": (
        "Each written key must meet its own policy.",
        [call(put("b"), put("d"), by=ORG2), call(put("a"), put("b"), by=ORG1)],
    ),
    "reads-need-no-key-policy": ("Reading a key never calls for its policy.", [call(get("b", START), by=ORG1)]),
    "set-under-the-old-policy": (
        "A policy is set under the policy in force before.",
        [call(guard("d", "Org2"), by=ORG2), call(guard("d", "Org2"), by=ORG1)],
    ),
    "just-changed": (
        "A key whose policy was set may not be written again in that block.",
        [call(guard("d", "Org2")), call(put("d"))],
    ),
    "changed-by-invalid": (
        "A policy update bars later writers even if it fails on its reads.",
        [call(get("d"), guard("d", "Org2")), call(put("d"))],
    ),
    "changed-by-unendorsed": (
        "A policy update that is not endorsed bars nobody.",
        [call(guard("d", "Org2"), by=ORG2), call(put("d"))],
    ),
    "changed-in-one-namespace": (
        "A policy update bars later writers if it is endorsed for the key's own namespace.",
        [call(guard("b", "Org1"), put("a", namespace="dd"), by=ORG2), call(put("b"))],
    ),
    "same-policy": (
        "Setting the same policy again counts as a change.",
        [call(guard("b", "Org2")), call(put("b"))],
    ),
    "cleared": (
        "A cleared policy gives way to the contract's, from the next block.",
        [call(guard("b", "")), call(put("b"), by=ORG1)],
    ),
    "absent-key": (
        "A policy for an absent key is dropped, and bars writers but not readers.",
        [call(guard("a", "Org2")), call(get("a")), call(put("a"), by=ORG1)],
    ),
    "bumps-version": (
        "A policy alone keeps the value, and gives a new version.",
        [call(guard("d", "Org2")), call(get("d", START))],
    ),
    "deleted-with-key": (
        "A delete removes the policy, but the old one judges the rest of the block.",
        [call(put("b", DELETE)), call(put("b"), by=ORG1), call(put("b"), by=ORG2)],
    ),
    "delete-wins": (
        "A delete wins over a policy set in the same transaction.",
        [call(put("d", DELETE), guard("d", "Org2")), call(get("d"))],
    ),
    "upgrade": ("A new contract policy applies from the next block.", [UPGRADE, call(by=ORG1), call(by=ORG2)]),
    "stale-definition": (
        "A call that read the old definition fails after an upgrade.",
        [UPGRADE, call(get("cc", START, LIFECYCLE))],
    ),
    "upgrade-and-write": (
        "One transaction may change a contract's policy and write in it.",
        [call(put("cc", "Org2", LIFECYCLE), put("a"), by=ORG1), call(put("a"), by=ORG1)],
    ),
    "duplicate": ("An id may be used once.", [call(put("a"), id="x"), call(put("d"), id="x")]),
    "duplicate-of-stale": (
        "A copy that fails on its reads has used up the id.",
        [call(get("d"), id="x"), call(id="x")],
    ),
    "duplicate-of-unendorsed": (
        "A copy that fails its policy has used up its id for later blocks alone.",
        [call(id="x", by=ORG2), call(id="x")],
    ),
    "duplicate-of-forged": (
        "A copy with a bad signature has used up its id for later blocks alone.",
        [flawed(call(id="x"), signature=True), call(id="x")],
    ),
    "unendorsed-duplicate": (
        "An earlier block's id is looked up before the policy, and the same block's after.",
        [call(id="x"), call(id="x", by=ORG2)],
    ),
    "malformed-duplicates": (
        "The signature is checked before the id, and the body after.",
        [call(id="x"), flawed(call(id="x"), signature=True), flawed(call(id="x"), signature=False)],
    ),
    "duplicate-before-reads": (
        "A repeated id is found before a stale get.",
        [call(put("d"), id="x"), call(get("d", START), id="x")],
    ),
    "config": (
        "A config governs the blocks after it.",
        [tx(Put(*CONFIG, "Org2")), call(contract="dd", by=ORG1), call(contract="dd", by=ORG2)],
    ),
}


def rule_chains() -> Iterator[SourcedChain]:
    plain = (Row("cc", "b", "v0", START), Row("cc", "d", "v0", START))
    defined = (
        Row(*CONFIG, "Org1", START),
        Row(LIFECYCLE, "cc", "Org1", START),
        Row(LIFECYCLE, "dd", "channel", START),
    )
    guarded = (*defined, replace(plain[0], policy="Org2"), plain[1])
    for kind, state, cases in ((Validate, plain, READ_RULES), (Judge, guarded, ENDORSEMENT_RULES)):
        for name, (rule, listed) in cases.items():
            txs = tuple(replace(one, id=one.id or f"t{number}") for number, one in enumerate(listed, 1))
            apart = tuple((one,) for one in txs)
            if len(txs) > 1 and not txs[0].is_config:
                yield SourcedChain(f"rules/{name}-in-one-block", rule, "Fabric's rules", kind(state, 1, (txs,), 0))
            yield SourcedChain(f"rules/{name}", rule, "Fabric's rules", kind(state, 1, apart, 0))
