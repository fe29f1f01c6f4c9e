"""Vectors of `recovery` and `full-recovery`. A restart changes nothing, so a chain's own result is expected."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from eovkit.areas.validation.authoring import chain_vectors, spec_ledgers
from eovkit.areas.validation.authoring_rules import (
    DELETE,
    ORG1,
    ORG2,
    START,
    UPGRADE,
    call,
    flawed,
    get,
    guard,
    put,
    scan,
    tx,
)
from eovkit.areas.validation.chains import Judge, Row, Tx, Validate
from eovkit.areas.validation.recovery import InterruptedChain, Interruption
from eovkit.areas.validation.stretches_recovery import stopped_throughout
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.suite.vectors import Vector

Story = Sequence[Tx | list[Tx] | str]
"""Blocks, and the interruptions between them. A `stop` is a restart in one vector and a crash in another."""

STALE = tx(get("b"), put("d", "stale"))
_KEYS = (Row("cc", "b", "v0", START), Row("cc", "d", "v0", START))
_GUARDED = (
    Row(*CONFIG, "Org1", START),
    Row(LIFECYCLE, "cc", "Org1", START),
    replace(_KEYS[0], policy="Org2"),
    _KEYS[1],
)

READ_RULES: dict[str, tuple[str, Story]] = {
    "write": (
        "A write and its version outlive a restart.",
        [tx(put("b")), "stop", [tx(get("b", START)), tx(get("b", (1, 0)))]],
    ),
    "opening": ("A peer may restart before its first block.", ["stop", tx(scan("a", "e", "b", "d"))]),
    "delete": (
        "A deleted key stays deleted.",
        [tx(put("b", DELETE)), "stop", [tx(get("b")), tx(scan("a", "e", "d"))]],
    ),
    "delete-of-a-checkpoint": (
        "A delete hides a value that an earlier checkpoint has stored.",
        [tx(put("a")), "checkpoint", tx(put("a", DELETE)), "checkpoint", tx(put("c")), "stop", tx(get("a"))],
    ),
    "created-again": (
        "A delete does not hide a later write.",
        [tx(put("b", DELETE)), "checkpoint", tx(put("b")), "stop", tx(get("b", (2, 0)))],
    ),
    "new-key-in-a-range": (
        "A range finds a key from before a restart.",
        [tx(put("c")), "stop", tx(scan("a", "e", "b", "d"))],
    ),
    "invalid-writer": (
        "An invalid transaction writes nothing in recovery either, yet counts in later versions.",
        [[STALE, tx(put("a"))], "stop", tx(get("a", (1, 1)), get("d", START))],
    ),
    "no-writes": (
        "A block that writes nothing counts in the height.",
        [STALE, "stop", tx(), "stop", tx(put("a"))],
    ),
    "last-write": (
        "Recovery applies blocks, and the writes in each, in order.",
        [tx(put("b", "1")), [tx(put("b", "2")), tx(put("b", "3"))], "stop", tx(get("b", (2, 1)))],
    ),
    "applied-once": (
        "A block that the state has is not validated again, against its own writes.",
        [tx(get("b", START), put("b")), "checkpoint", "stop", tx(get("b", (1, 0)), put("b", "2")), "stop"],
    ),
    "block-ends": (
        "What a replayed block wrote does not count as written in the next.",
        [tx(put("a", DELETE)), "stop", tx(get("a"), put("c")), "stop"],
    ),
    "stops-in-turn": (
        "A peer that has recovered can recover again.",
        [
            tx(put("a")),
            "crash",
            tx(put("b")),
            "stop",
            "stop",
            tx(put("c")),
            "checkpoint",
            tx(put("d")),
            "crash",
            tx(get("a", (1, 0))),
        ],
    ),
    "old-block": (
        "A block that is delivered again changes nothing, and keeps its codes.",
        [
            tx(get("b", START), put("b", "1")),
            tx(put("b", "2")),
            "stop",
            "repeat 1",
            "repeat 2",
            tx(get("b", (2, 0))),
        ],
    ),
    "old-and-new-blocks": (
        "New blocks may follow those that are delivered again.",
        [tx(put("a")), [STALE, tx(get("b", START), put("b"))], "stop", "rewind 2", tx(put("c")), "stop"],
    ),
    "all-at-once": (
        "Writes, deletes and refusals outlive a restart together.",
        [
            tx(put("a"), put("e")),
            "checkpoint",
            [STALE, tx(put("a", DELETE), put("b")), tx(get("e", (1, 0)), put("c"))],
            "stop",
            [tx(get("a", (1, 0))), tx(get("a"), get("b", (2, 1)), scan("a", "b"), scan("d", "e", "d"))],
        ],
    ),
}
ENDORSEMENT_RULES: dict[str, tuple[str, Story]] = {
    "first-key-policy": (
        "A key policy of the starting state outlives a restart.",
        ["stop", call(put("b"), by=ORG1)],
    ),
    "key-policy": (
        "A key policy outlives a restart.",
        [call(guard("d", "Org2")), "stop", call(put("d"), by=ORG1)],
    ),
    "kept-key-policy": (
        "A write keeps its key's policy in recovery too.",
        [call(put("b")), "stop", call(put("b"), by=ORG1)],
    ),
    "cleared-key-policy": (
        "A cleared key policy stays cleared.",
        [call(guard("b", "")), "stop", call(put("b"), by=ORG1)],
    ),
    "deleted-key-policy": (
        "The policy of a deleted key stays deleted.",
        [call(put("b", DELETE)), "stop", call(put("b"), by=ORG1), "stop", call(put("b"), by=ORG1)],
    ),
    "refused-key-policy": (
        "A key policy that an invalid transaction set is not recovered.",
        [call(get("d"), guard("d", "Org2")), "stop", call(put("d"), by=ORG1)],
    ),
    "unendorsed-writer": (
        "Recovery does not apply a transaction that lacked an endorsement.",
        [call(put("d"), by=ORG2), "stop", call(get("d", START))],
    ),
    "id": ("An id stays used.", [call(put("a"), id="x"), "stop", call(put("c"), id="x"), "stop"]),
    "id-of-a-checkpoint": (
        "An id stays used, though recovery does not replay its block.",
        [call(id="x"), "checkpoint", call(), "stop", call(id="x")],
    ),
    "ids-of-the-invalid": (
        "The id of an invalid transaction stays used.",
        [
            [call(get("b"), id="x"), call(by=ORG2, id="y"), flawed(call(id="z"), signature=True)],
            "stop",
            [call(id="x"), call(id="y"), call(id="z")],
        ],
    ),
    "definition": (
        "A new definition outlives a restart, and does not judge the blocks before it.",
        [call(put("a"), by=ORG1), UPGRADE, "stop", [call(put("c"), by=ORG1), call(put("d"), by=ORG2)]],
    ),
    "new-contract": (
        "A contract stays defined.",
        [
            call(put("dd", "Org1", LIFECYCLE), contract=LIFECYCLE),
            "stop",
            call(put("a", namespace="dd"), contract="dd"),
        ],
    ),
    "config": (
        "A new configuration outlives a restart.",
        [
            tx(put(CONFIG[1], "Org2", CONFIG[0])),
            "stop",
            [replace(UPGRADE, endorsers=ORG1), replace(UPGRADE, endorsers=ORG2)],
        ],
    ),
    "all-at-once": (
        "Ids, key policies, definitions and the configuration outlive a restart together.",
        [
            [call(put("a"), id="x"), call(guard("d", "Org1"))],
            "checkpoint",
            tx(put(CONFIG[1], "Org2", CONFIG[0])),
            [call(get("b"), put("c"), id="y"), call(put("a", DELETE)), call(guard("b", "")), UPGRADE],
            "stop",
            [
                call(id="x"),
                call(id="y"),
                call(put("d"), by=ORG2),
                call(put("c"), by=ORG1),
                call(get("a"), get("b", (3, 2)), by=ORG2),
                replace(UPGRADE, endorsers=ORG1),
            ],
        ],
    ),
}


def chain_and_recovery_vectors() -> Iterator[Vector]:
    """The chains that are written for one rule are played again. Random ones are drawn in each run anyway."""
    yield from (chains := list(chain_vectors()))
    told = [
        (f"{profile}/rules/{name}{'-in-a-crash' * (stop == 'crash')}", rule, interrupted(kind, state, story, stop))
        for profile, kind, state, rules in (
            ("recovery", Validate, _KEYS, READ_RULES),
            ("full-recovery", Judge, _GUARDED, ENDORSEMENT_RULES),
        )
        for name, (rule, story) in rules.items()
        for stop in ("restart", "crash")
    ]
    for (name, rule, given), ledger in zip(told, spec_ledgers([given.chain for *_, given in told]), strict=True):
        yield Vector(name.partition("/")[0], name, rule, "a peer's recovery", "spec", given, ledger)
    for vector in chains:
        if vector.name.split("/")[1] in ("rules", "paper", "scripted"):
            profile = "full-recovery" if isinstance(vector.given, Judge) else "recovery"
            name = f"{profile}/shared/{vector.name.replace('/', '-')}"
            yield vector._replace(
                profile=profile, name=name, source=vector.name, given=stopped_throughout(vector.given)
            )


def interrupted(kind: type[Validate | Judge], state: tuple[Row, ...], story: Story, stop: str) -> InterruptedChain:
    blocks, interruptions, count = list[tuple[Tx, ...]](), [], 0
    for part in story:
        if isinstance(part, str):
            words: list[Any] = part.replace("stop", stop).split()
            interruptions.append(Interruption(len(blocks), words[0], *map(int, words[1:])))
        else:
            txs = part if isinstance(part, list) else [part]
            blocks.append(tuple(replace(one, id=one.id or f"t{n}") for n, one in enumerate(txs, count + 1)))
            count += len(txs)
    return InterruptedChain(kind(state, 1, tuple(blocks), 0), tuple(interruptions))
