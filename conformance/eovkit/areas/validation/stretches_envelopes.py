"""How the vectors of `envelopes` grow.

A read's version is signed, so a recorded envelope cannot move. The vector's calls are therefore signed again, in a
channel whose keys are known, and keep the codes that Fabric gave them. Filler has its own contracts, and codes
that one rule each settles, which no peer has recorded. The state and the hashes follow from the codes, and are
worked out here without the reference.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cache, partial
from hashlib import sha256
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple

from fabric_protos.common import configtx_pb2
from fabric_protos.peer import policy_pb2
from msgspec.structs import replace

from eovkit.areas.validation.profile_envelopes import Commit, Committed, Hashes, StoredKey, stored_keys
from eovkit.ledger.codes import Code
from eovkit.ledger.state import ABSENT, LIFECYCLE, Entry, Key, Position
from eovkit.ledger.transaction import RangeRead, RangeSummary, Read
from eovkit.ordering.blocks import BatchSize
from eovkit.suite.configs import application_group, channel_config, orderer_group
from eovkit.suite.edges import LONGEST, MOST_EXACT, Edge, Halves, Pair, Stretch, name_pairs, powers, sizes
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Authority, Org
from eovkit.wire.codec import definition_rows
from eovkit.wire.envelopes import decode_transaction
from eovkit.wire.identity.signing import SigningIdentity
from eovkit.wire.protobuf import bytes_field, varint

HIGHEST = 2**32
"""The most that `first_block` may be."""

_FILLER, _STORED = "filler", Position(1, 0)
_OF_READS = {Code.VALID.name, Code.MVCC_READ_CONFLICT.name, Code.PHANTOM_READ_CONFLICT.name}


@dataclass(frozen=True, eq=False)
class Call:
    """A transaction before it is signed. Where the same one stands twice, it is the same envelope."""

    code: Code = Code.VALID
    reads: Sequence[Read | RangeRead] = ()
    writes: Mapping[Key, bytes] = field(default_factory=dict)
    contract: str = _FILLER
    endorsers: int = 1
    """With none, its creator is a stranger. Such an envelope is small, and cheap to refuse."""
    channel: str = ""
    """If not the peer's."""


class Grown(NamedTuple):
    """A vector's blocks with their filler, which comes before or after each of its own calls."""

    blocks: Sequence[Sequence[Call]]
    first_block: int = 2
    rows: Mapping[Key, Position] = {}
    needs: Mapping[str, int] = {}
    """The endorsers that a contract needs, if not one."""
    guarded: Key | None = None
    """A row whose own policy needs two endorsers."""
    channel: str = "forged"
    used_ids: Callable[[Callable[[Call], str]], Iterable[str]] = lambda id_of: ()


# Signing


class Signers(NamedTuple):
    forge: Forge
    config: bytes
    enrol: Callable[[int], SigningIdentity]


@cache
def signers() -> Signers:
    """They are the same in every process, so a case depends on its seed alone."""
    org, orderers = (Org(name, Authority("root", random=Random(name))) for name in ("Org1", "Orderer"))
    orderers.tls_roots.append(orderers.root.pem)
    address, size = "orderer:7050", BatchSize(2 * LONGEST, 2**26, 2**26)
    ordering = orderer_group(orderers, {address: orderers.root.pem}, [address], size, 2)
    config = configtx_pb2.ConfigEnvelope(config=channel_config(application_group([org]), ordering, False))

    @cache
    def enrol(number: int) -> SigningIdentity:
        org.root.random = Random(number)
        return org.enrol("peer" if number else "client")

    return Signers(Forge([org]), config.SerializeToString(deterministic=True), enrol)


@cache
def policy_needing(peers: int) -> Any:
    return policy_pb2.ApplicationPolicy(signature_policy=all_of(*["Org1.peer"] * peers))


def envelope_of(call: Call, reads: Sequence[Read | RangeRead], client: SigningIdentity, channel: str) -> bytes:
    forge, endorsers = copy(signers().forge), [signers().enrol(number + 1) for number in range(call.endorsers)]
    forge.channel = call.channel or channel
    if not endorsers:
        client = copy(client)
        client.serialized = bytes_field(1, b"Stranger") + bytes_field(2, b"no certificate")
    return forge.invoke(call.contract, reads, call.writes, endorsers=endorsers, creator=client)


# What a peer makes of blocks with these codes


def header_hash(number: int, previous: bytes, envelopes: Iterable[bytes]) -> bytes:
    """Of an ASN.1 sequence, whose integer is signed."""
    digits = number.to_bytes(number.bit_length() // 8 + 1)
    fields = [(2, digits), (4, previous), (4, sha256(b"".join(envelopes)).digest())]
    body = b"".join(bytes([tag, len(value)]) + value for tag, value in fields)
    return sha256(bytes([0x30, len(body)]) + body).digest()


def commit_hash(codes: Sequence[Code], updates: Mapping[Key, Entry], previous: bytes) -> bytes:
    """As in Fabric's addBlockCommitHash and deterministicBytesForPubAndHashUpdates."""
    parts = [varint(len(codes)), bytes(codes)]
    for before, key in pairwise([Key("", "", b""), *sorted(updates)]):
        entry = updates[key]
        halves = [half.to_bytes(8).lstrip(b"\0") for half in entry.version or ()]
        fields = [
            b"" if key.namespace == before.namespace else bytes_field(1, key.namespace.encode()),
            b"" if key[:2] == before[:2] else bytes_field(2, key.collection.encode()),
            bytes_field(3, key.name),
            bytes_field(5, entry.value) if entry.value else bytes([4 << 3, True]),
            bytes_field(6, b"".join(bytes([len(half)]) + half for half in halves)),
        ]
        parts.append(bytes_field(1, b"".join(fields)))
    return sha256(b"".join([*parts, previous])).digest()


def applied(
    given: Commit, writes: Sequence[Sequence[Mapping[Key, bytes]]], codes: Sequence[Sequence[str]]
) -> Committed:
    """Each valid transaction's writes take effect, and keep their keys' policies."""
    state, hashes = dict(row.as_entry() for row in given.state), list[Hashes]()
    header, commit = bytes.fromhex(given.previous.header), bytes.fromhex(given.previous.commit)
    for index, envelopes in enumerate(given.blocks):
        number, verdicts = given.first_block + index, [Code[name] for name in codes[index]]
        updates = {
            key: Entry(Position(number, slot), value, state.get(key, ABSENT).policy)
            for slot, written in enumerate(writes[index])
            if verdicts[slot] is Code.VALID
            for key, value in written.items()
        }
        state |= updates
        header, commit = header_hash(number, header, envelopes), commit_hash(verdicts, updates, commit)
        hashes.append(Hashes(header.hex(), commit.hex()))
    rows = stored_keys(row for row in state.items() if row[1].value)
    return Committed(tuple(map(tuple, codes)), tuple(hashes), rows)


def recorded_writes(given: Commit) -> list[list[Mapping[Key, bytes]]]:
    return [[transaction.writes for transaction in block.transactions] for block in given.decoded()]


# From a vector to a case


def calls_in(given: Commit, expected: Committed) -> list[list[Call]] | None:
    """If only its reads decided its codes, and it starts with no key of its own and is plain and small."""
    if not _OF_READS.issuperset(code for codes in expected.codes for code in codes):
        return None
    if sum(map(len, given.blocks)) > 4 or any(row.namespace != LIFECYCLE for row in given.state):
        return None
    blocks = []
    for block, codes in zip(given.decoded(), expected.codes, strict=True):
        calls = []
        for transaction, code in zip(block.transactions, codes, strict=True):
            reads = [read for read in transaction.reads if read.namespace != LIFECYCLE]
            keys = [*transaction.writes, *(read.key for read in reads if isinstance(read, Read))]
            if transaction.policies or transaction.odd_writes or len(keys) > 8:
                return None
            if any(key.collection or key.namespace != transaction.contract for key in keys):
                return None
            if any(isinstance(read, RangeRead) and isinstance(read.results, RangeSummary) for read in reads):
                return None
            calls.append(Call(Code[code], reads, transaction.writes, transaction.contract))
        blocks.append(calls)
    return blocks


def moved(read: Any, places: Mapping[Position, Position]) -> Any:
    if isinstance(read, RangeRead):
        assert isinstance(read.results, tuple)
        return replace(read, results=tuple(moved(result, places) for result in read.results))
    return replace(read, version=read.version and places[read.version])


def growing(
    grow: Callable[[list[list[Call]], Edge], Grown], given: Commit, expected: Committed, edge: Edge, random: Random
) -> Halves | None:
    """For a vector whose first block writes, and whose second reads that and then has a conflict."""
    if [[code == "VALID" for code in codes] for codes in expected.codes] != [[True], [True, False]]:
        return None
    if not (own := calls_in(given, expected)) or not any(versions_in(own[1][0].reads)):
        return None
    return signed(grow(own, edge), first_places(own, given.first_block), given.previous, random)


def first_places(blocks: Sequence[Sequence[Call]], first_block: int) -> dict[Call, Position]:
    places = dict[Call, Position]()
    for number, block in enumerate(blocks, first_block):
        for slot, call in enumerate(block):
            places.setdefault(call, Position(number, slot))
    return places


def signed(grown: Grown, recorded: Mapping[Call, Position], previous: Hashes, random: Random) -> Halves:
    """The versions that the recorded calls have read move with their writers."""
    places, member = first_places(grown.blocks, grown.first_block), signers().enrol(0)
    moves = {position: places[call] for call, position in recorded.items()}
    client = SigningIdentity(member.msp_id, member.certificate, member.key, random)

    def sign(call: Call) -> bytes:
        reads = [moved(read, moves) for read in call.reads] if call in recorded else call.reads
        return envelope_of(call, reads, client, grown.channel)

    def code_of(call: Call, position: Position) -> str:
        is_repeat = places[call] != position and call.code is not Code.BAD_CREATOR_SIGNATURE
        return (Code.DUPLICATE_TXID if is_repeat else call.code).name

    envelopes = {call: sign(call) for call in places}
    used = grown.used_ids(lambda call: decode_transaction(envelopes[call], grown.channel).tx_id)
    blocks = tuple(tuple(envelopes[call] for call in block) for block in grown.blocks)
    start = grown.channel, signers().config, state_before(grown), tuple(used), previous, grown.first_block
    given = Commit(*start, blocks, random.randrange(2**16))
    codes = [
        [code_of(call, Position(number, slot)) for slot, call in enumerate(block)]
        for number, block in enumerate(grown.blocks, grown.first_block)
    ]
    return given, applied(given, [[call.writes for call in block] for block in grown.blocks], codes)


def state_before(grown: Grown) -> tuple[StoredKey, ...]:
    guard = policy_needing(2).signature_policy.SerializeToString()
    rows = {key: Entry(version, b"stored", guard * (key == grown.guarded)) for key, version in grown.rows.items()}
    calls = {call for block in grown.blocks for call in block}
    for contract in {name for call in calls for name in (call.contract, *(key.namespace for key in call.writes))}:
        policy = policy_needing(grown.needs.get(contract, 1)).SerializeToString()
        rows |= {key: Entry(_STORED, value) for key, value in definition_rows(contract, 1, policy).items()}
    return stored_keys(rows.items())


def versions_in(reads: Iterable[Read | RangeRead]) -> Iterator[Position]:
    for read in reads:
        if isinstance(read, Read):
            yield from [read.version] if read.version else ()
        elif not isinstance(read.results, RangeSummary):
            yield from versions_in(read.results)


def expiring_at(given: Commit, expected: Committed, power: int, _: Random) -> Halves | None:
    """Recorded envelopes can move if they read no version of their own. The last block gets that number."""
    if all(row.last_block is None for row in given.state):
        return None
    reads = [read for block in given.decoded() for transaction in block.transactions for read in transaction.reads]
    if any(version.block >= given.first_block for version in versions_in(reads)):
        return None
    by = power - (given.first_block + len(given.blocks) - 1)

    def later(row: StoredKey) -> StoredKey:
        block, slot = row.version
        version = block + by * (block >= given.first_block), slot
        return replace(row, version=version, last_block=row.last_block and row.last_block + by)

    shifted = replace(given, first_block=given.first_block + by, state=tuple(map(later, given.state)))
    hashes = applied(shifted, recorded_writes(given), expected.codes).hashes
    return shifted, Committed(expected.codes, hashes, tuple(map(later, expected.state)))


# The stretches


def key_of(name: str, namespace: str = _FILLER) -> Key:
    return Key(namespace, "", name.encode())


def stale(*reads: Read) -> Call:
    return Call(Code.MVCC_READ_CONFLICT, reads)


def scan_of(rows: Mapping[Key, Position], start: bytes = b"", end: bytes = b"") -> RangeRead:
    return RangeRead(_FILLER, start, end, True, tuple(Read(*row) for row in sorted(rows.items())))


def stranger() -> Call:
    return Call(Code.BAD_CREATOR_SIGNATURE, writes={key_of("refused"): b"v"}, endorsers=0)


def across_a_number(own: list[list[Call]], power: int) -> Grown:
    """Three blocks write, of which the middle one has that number."""
    return Grown([*own, [Call(writes={key_of("after"): b"v"})]], power - 1)


def versions_apart(own: list[list[Call]], power: int) -> Grown:
    """Reads that are off by just so much in either half. A range sums up enough such versions to be hashed."""
    low, high = key_of("low"), key_of("high")
    block, slot = min(power, HIGHEST - 1), min(power, MOST_EXACT)
    rows = {key_of(f"row{index:02}"): Position(block - index % 2, slot - index % 3 // 2) for index in range(51)}
    rows |= {low: Position(1, 1), high: Position(block, slot)}
    calls = [
        Call(reads=[Read(high, rows[high]), scan_of(rows)]),
        stale(Read(low, Position(1 + power, 1))),
        stale(Read(low, Position(1, 1 + power))),
        stale(Read(high, Position(block, slot + 1))),
    ]
    return Grown([[*calls, *own[0]], own[1]], HIGHEST, rows)


def late_in_a_block(own: list[list[Call]], length: int) -> Grown:
    """The first write is the last of so many, and the next block reads its version."""
    return Grown([[*[stranger()] * (length - 1), *own[0]], own[1]])


def apart_in_a_block(own: list[list[Call]], count: int) -> Grown:
    """So many valid calls stand between a write and the read that it makes stale, or the repeat of its id."""
    writer, reader = own[1]
    between = [Call(writes={key_of(f"k{index:04}"): b"v"}) for index in range(count)]
    return Grown([own[0], [writer, *between, reader, writer]])


def blocks_apart(own: list[list[Call]], count: int) -> Grown:
    """So many blocks, each with a new id, stand between a write and its read, or the repeat of its id."""
    return Grown([own[0], *([stranger()] for _ in range(count)), [*own[1], *own[0]]])


def many_used_ids(own: list[list[Call]], count: int) -> Grown:
    """The first id is used, and those on both sides of that many. Some differ from a new one in a single digit."""
    first, last, past = (Call(Code.DUPLICATE_TXID, writes={key_of("repeated"): b"v"}) for _ in range(3))

    def used(id_of: Callable[[Call], str]) -> list[str]:
        new = id_of(own[0][0])
        near = [f"{new[:at]}{int(new[at], 16) ^ 1:x}{new[at + 1 :]}" for at in (63, 0, 32)]
        others = [*near, *(sha256(b"%d" % index).hexdigest() for index in range(count))][: count - 2]
        return [id_of(first), *others, id_of(last), id_of(past)]

    return Grown([[first, last, past, *own[0]], own[1]], used_ids=used)


def many_keys(own: list[list[Call]], count: int) -> Grown:
    """One call reads, scans and writes them all. Three before it fail by the last alone."""
    rows = {key_of(f"k{index:04}"): _STORED for index in range(count + 1)}
    wrong, writes = rows | {max(rows): Position(1, 1)}, dict.fromkeys(rows, b"v")
    calls = [
        stale(*(Read(*row) for row in wrong.items())),
        Call(Code.PHANTOM_READ_CONFLICT, [scan_of(dict(list(rows.items())[:-1]))]),
        Call(Code.ENDORSEMENT_POLICY_FAILURE, writes=writes),
        Call(reads=[*(Read(*row) for row in rows.items()), scan_of(rows)], writes=writes, endorsers=2),
    ]
    return Grown([[*calls, *own[0]], own[1]], rows=rows, guarded=max(rows))


def many_contracts(own: list[list[Call]], count: int) -> Grown:
    """Only the last has a policy that one endorser does not meet."""
    writes = {key_of("k", f"c{index:04}"): b"v" for index in range(count + 1)}
    calls = [Call(Code.ENDORSEMENT_POLICY_FAILURE, writes=writes), Call(writes=writes, endorsers=2)]
    return Grown([[*calls, *own[0]], own[1]], needs={max(writes).namespace: 2})


def many_endorsers(own: list[list[Call]], count: int) -> Grown:
    calls = [Call(Code.ENDORSEMENT_POLICY_FAILURE, endorsers=count), Call(endorsers=count + 1)]
    return Grown([[*calls, *own[0]], own[1]], needs={_FILLER: count + 1})


def long_values(own: list[list[Call]], power: int) -> Grown:
    writes = {key_of(f"k{step}"): b"v" * (power + step) for step in (-1, 0, 1)}
    return Grown([[Call(writes=writes), *own[0]], own[1]])


def long_keys(own: list[list[Call]], power: int) -> Grown:
    writes = {key_of("k" * (power + step)): b"v" for step in (-1, 0, 1)}
    return Grown([[Call(writes=writes), *own[0]], [stale(Read(max(writes), None)), *own[1]]])


def twins(own: list[list[Call]], first: Key, second: Key, *before: Call) -> Grown:
    """Only the first is stored. Each is read after the other is written, and one commit hash has both."""
    contract = first.namespace
    calls = [
        *before,
        Call(reads=[Read(second, None)], writes={second: b"second"}, contract=contract, endorsers=2),
        Call(reads=[Read(first, _STORED)], writes={first: b"first"}, contract=contract, endorsers=2),
    ]
    return Grown([[*calls, *own[0]], own[1]], rows={first: _STORED})


def twin_keys(own: list[list[Call]], pair: Pair) -> Grown:
    first, second = key_of(pair.first), key_of(pair.second)
    scans = [scan_of({first: _STORED}, end=second.name), scan_of({}, start=second.name)]
    return twins(own, first, second, Call(reads=scans))


def twin_contracts(own: list[list[Call]], pair: Pair) -> Grown:
    """They differ in their policies too."""
    calls = Call(contract=pair.first), Call(Code.ENDORSEMENT_POLICY_FAILURE, contract=pair.second)
    return twins(own, key_of("k", pair.first), key_of("k", pair.second), *calls)._replace(needs={pair.second: 2})


_SEPARATORS = {"nothing": "", "dash": "-", "underscore": "_"}


def equal_once_joined(own: list[list[Call]], separator: str) -> Grown:
    between = _SEPARATORS[separator]
    return twins(own, key_of(f"y{between}z", "x"), key_of("z", f"x{between}y"))


def twin_channels(joined_second: bool, own: list[list[Call]], pair: Pair) -> Grown:
    """The peer has joined one of them, and knows no member of the other."""
    ours, other = (pair.second, pair.first) if joined_second else (pair.first, pair.second)
    return Grown([[Call(Code.BAD_CREATOR_SIGNATURE, channel=other), *own[0]], own[1]], channel=ours)


def stretch(
    name: str, grow: Callable[[list[list[Call]], Edge], Grown], edges: Sequence[Edge], about: str
) -> Stretch[Edge]:
    return Stretch(name, about, edges, partial(growing, grow))


_CONTRACTS = name_pairs(re.compile("[a-zA-Z0-9]+([-_][a-zA-Z0-9]+)*").fullmatch)
_CHANNELS = name_pairs(re.compile("[a-z][a-z0-9.-]{,248}").fullmatch)
_ONE_CHANNEL = "An envelope is of one channel."
_LENGTHS = sorted({size + step for size in sizes() for step in (0, 1)})
STRETCHES: list[Stretch[Any]] = [
    stretch("block-number", across_a_number, powers(HIGHEST)[1:], "A block's number is hashed and stored whole."),
    stretch("version", versions_apart, powers(2**63), "Each half of a version is a 64-bit integer."),
    stretch("block-length", late_in_a_block, _LENGTHS, "A block may be long, and an index in it large."),
    stretch(
        "calls-apart", apart_in_a_block, [16, 128, 1024, 2048], "A write and an id count for all of their block."
    ),
    stretch(
        "blocks-apart", blocks_apart, [16, 128, 1024, LONGEST], "A write and an id count for all later blocks."
    ),
    stretch("used-ids", many_used_ids, sizes(), "Each used id counts, however many there are."),
    stretch(
        "keys",
        many_keys,
        [*sizes(256), 500, 1000, 1024, LONGEST],
        "Each row, read and write counts, however many.",
    ),
    stretch("contracts", many_contracts, [4, 16, 64, 256], "Each contract that is written to has its policy."),
    stretch("endorsers", many_endorsers, [4, 16, 64, 256], "Each endorser counts once, however many there are."),
    stretch("value-length", long_values, powers(2**20), "A value is stored and hashed whole."),
    stretch("key-length", long_keys, powers(2**16), "A key is stored and hashed whole."),
    stretch("key-names", twin_keys, name_pairs(), "Keys that differ at all are two, in the order of their bytes."),
    stretch("contract-names", twin_contracts, _CONTRACTS, "Contracts that differ at all are two."),
    stretch("joined-names", equal_once_joined, [*_SEPARATORS], "A key is of one contract."),
    stretch("first-channel", partial(twin_channels, False), _CHANNELS, _ONE_CHANNEL),
    stretch("second-channel", partial(twin_channels, True), _CHANNELS, _ONE_CHANNEL),
    Stretch("expiry", "Private data expires alike at any height.", powers(HIGHEST)[2:], expiring_at),
]
