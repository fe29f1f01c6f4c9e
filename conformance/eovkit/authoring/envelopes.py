"""Vectors of whole envelopes, decided by real Fabric."""

from collections.abc import Iterator

from eovkit.authoring.recorded import Piece, Step, piece_of, scenarios
from eovkit.checking.locations import LEDGER, TRACES
from eovkit.ledger.state import CONFIG_KEY
from eovkit.suite.profiles.envelopes import Commit, Committed, Hashes, stored_keys
from eovkit.suite.vectors import Vector
from eovkit.wire.envelopes import channel_of

SOURCE = "a ledger recorded from Fabric v3.1.5"
_MORE_LEDGERS = TRACES.parent / "conformance" / "tests" / "ledgers"

# The ledger, its first and last block, and the vector's name and rule.
MORE = [
    ("block-to-live", 3, 10, "expiry", "Private data written in block n is last seen by block n + BTL + 1."),
    ("block-to-live", 6, 7, "expiry-of-stored-keys", "Private data that was stored earlier expires too."),
    ("fallbacks", 1, 4, "lifecycle", "With no LifecycleEndorsement policy, most organisations must endorse."),
    ("fallbacks", 5, 7, "implicit", "With no Endorsement policy, any member signs for its implicit collection."),
    ("removed-org", 3, 5, "former-member", "An organisation that has left can neither endorse nor submit."),
    ("empty-key", 4, 4, "empty-key", "The empty key can be read, and is the first of its namespace."),
    ("ranges", 4, 4, "summaries", "A range may record the top of a Merkle tree in place of its results."),
    ("ranges", 6, 7, "odd-ranges", "A write is a phantom only to the ranges and summaries that cover it."),
    ("policies", 3, 3, "references", "A policy or implicit collection that the config lacks is never met."),
    ("policies", 4, 7, "keys", "Private keys and key policies are endorsed and versioned as others are."),
    ("policies", 13, 13, "collection-gone", "A key's policy does not outlive its implicit collection."),
]


def vectors() -> Iterator[Vector]:
    rule = "An organisation approves a definition in its implicit collection, and a majority commits it."
    yield vector_of("scripted", piece_of(LEDGER, "first-definition", rule, 1, 2))
    for piece, _ in scenarios():
        yield vector_of("scripted", piece)
    for ledger, first, last, name, rule in MORE:
        yield vector_of(ledger, piece_of(_MORE_LEDGERS / f"{ledger}.xz", name, rule, first, last))


def hashes_of(step: Step) -> Hashes:
    return Hashes(step.raw.header_hash().hex(), step.raw.recorded_commit_hash().hex())


def vector_of(ledger: str, piece: Piece) -> Vector:
    """Those that start from one config share a file."""
    start, ids = piece.before[-1], {tx_id for step in piece.steps for tx_id in step.block.ids()}
    config = start.state[CONFIG_KEY]
    given = Commit(
        channel=channel_of(piece.before[0].raw),
        config=config.value,
        state=stored_keys(piece.entries(start)),
        used_ids=tuple(sorted(ids & {tx_id for step in piece.before for tx_id in step.block.ids()})),
        previous=hashes_of(start),
        first_block=len(piece.before),
        blocks=tuple(tuple(step.raw.envelopes) for step in piece.steps),
        seed=0,
    )
    expected = Committed(
        tuple(step.codes for step in piece.steps),
        tuple(map(hashes_of, piece.steps)),
        stored_keys(piece.entries(piece.steps[-1])),
    )
    assert config.version
    file = f"{ledger}-{config.version.block}" if config.version.block else ledger
    return Vector("envelopes", f"envelopes/{file}/{piece.name}", piece.rule, SOURCE, "fabric", given, expected)
