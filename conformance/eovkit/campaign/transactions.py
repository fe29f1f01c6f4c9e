"""A transaction before it has bytes: what it will read and write, who will sign it, and what will be odd in it.

A draft names no versions. It is run against the chain that it lands in, as an endorser would run it. So
anything can be taken out of a chain, and the rest still means what it did. That is what lets a failure shrink.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from random import Random
from typing import Any, Literal, Protocol, TypeAlias

from fabric_protos.common import common_pb2
from fabric_protos.ledger.rwset import rwset_pb2
from fabric_protos.ledger.rwset.kvrwset import kv_rwset_pb2
from fabric_protos.peer import (
    chaincode_event_pb2,
    proposal_pb2,
    proposal_response_pb2,
    transaction_pb2,
)
from msgspec import Struct

from eovkit.campaign.credentials import Signer
from eovkit.ledger.state import LIFECYCLE, Key, KeyRange, Position
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.wire.envelopes import ENDORSER_TRANSACTION
from eovkit.wire.envelopes.rwsets import summarize
from eovkit.wire.identity.signing import NONCE_BYTES, SigningIdentity

_CALL = bytes.fromhex("0a0a1a080a06696e766f6b65")
"""A ChaincodeInvocationSpec with the one argument "invoke". No validator looks inside it."""
_TIME = 1_800_000_000

Skew: TypeAlias = Literal["", "absent", "last", "next-slot", "next-block", "zero", "own-block"]
"""A version other than the one that the endorser saw. The `last` is of the key's last put, even if it is gone."""
RangeSkew: TypeAlias = Literal["", "fewer", "more", "version", "exhausted", "reversed", "level", "hash"]


class Get(Struct, frozen=True):
    key: Key
    lag: int = 0
    """How many blocks its endorser is behind."""
    skew: Skew = ""
    spelt: Key | None = None
    """The name that it is recorded under, if that is not the key's own."""


class Scan(Struct, frozen=True):
    namespace: str
    start: bytes
    end: bytes
    limit: int | None = None
    """It stops after this many results, and then records the last as its end."""
    degree: int = 50
    lag: int = 0
    skew: RangeSkew = ""


class Put(Struct, frozen=True):
    """In a collection, the key's name and the value are hashes."""

    key: Key
    value: bytes
    is_delete: bool = False
    is_purge: bool = False


class SetMetadata(Struct, frozen=True):
    key: Key
    entries: tuple[tuple[str, bytes], ...]


Step: TypeAlias = Get | Scan | Put | SetMetadata


class Edit(Struct, frozen=True):
    """Turns one layer's message into bytes, in place of serialising it. All that lies around it is still sound."""

    trait: str
    layer: str
    spell: Callable[[Any, Random], bytes]


class Draft(Struct, frozen=True):
    seed: int
    """Gives its nonce, and so its id, and the choices of its edits."""
    contract: str
    steps: tuple[Step, ...]
    creator: Signer
    endorsers: tuple[Signer, ...]
    edits: tuple[Edit, ...] = ()
    marks: frozenset[str] = frozenset()
    """The traits that cannot be told from its steps and edits."""
    sorts_namespaces: bool = True

    @property
    def traits(self) -> frozenset[str]:
        return self.unedited_traits().union(edit.trait for edit in self.edits)

    def unedited_traits(self) -> frozenset[str]:
        writes = [(type(step), step.key) for step in self.steps if isinstance(step, Put | SetMetadata)]
        repeated = ["repeated-writes"] * (len(set(writes)) < len(writes))
        return self.marks.union(
            repeated, (trait for step in self.steps for trait in traits_of(step, self.contract))
        )


STEP_TRAITS = (
    *("ranges", "key-policies", "collections", "purges", "several-contracts", "forged-reads"),
    *("repeated-writes", "odd-namespaces"),
)


def traits_of(step: Step, contract: str) -> Iterator[str]:
    if (step.namespace if isinstance(step, Scan) else step.key.namespace) not in (contract, LIFECYCLE):
        yield "several-contracts"
    if isinstance(step, Get | Scan) and step.skew:
        yield "forged-reads"
    if isinstance(step, Scan):
        yield "ranges"
    elif step.key.collection:
        yield "collections"
    match step:
        case Get(spelt=Key()):
            yield "odd-namespaces"
        case Put(is_purge=True):
            yield "purges"
        case SetMetadata():
            yield "key-policies"


class Reconfiguration(Struct, frozen=True):
    """The whole Config that is wanted, whichever is in force, and those who sign for the change."""

    config: Any
    admins: Sequence[SigningIdentity]
    traits: frozenset[str]


AnyDraft: TypeAlias = Draft | Reconfiguration


class Past(Protocol):
    """What an endorser can know of the chain."""

    def version(self, get: Get) -> Position | None: ...

    def scan(self, keys: KeyRange, lag: int) -> list[Read]: ...


class Speller:
    """Serialises each layer of one transaction. Of several layers with one name, an edit changes the first."""

    def __init__(self, draft: Draft) -> None:
        self.random, self.edits = Random(draft.seed), {edit.layer: edit for edit in draft.edits}
        self.applied: set[str] = set()

    def __call__(self, message: Any, layer: str = "") -> bytes:
        if not (self.edits and (edit := self.edits.pop(layer or message.DESCRIPTOR.name, None))):
            return bytes(message.SerializeToString())
        self.applied.add(edit.trait)
        return edit.spell(message, self.random)


def envelope_of(draft: Draft, channel: str, past: Past) -> tuple[bytes, frozenset[str]]:
    """The signed envelope, and the traits that it came to have."""
    spell, creator, named = Speller(draft), draft.creator, {"name": draft.contract, "version": "1"}
    nonce = spell.random.randbytes(NONCE_BYTES)
    signer = {"creator": creator.serialized, "nonce": nonce}
    tx_id = sha256(nonce + creator.serialized).hexdigest()
    about = common_pb2.ChannelHeader(
        type=ENDORSER_TRANSACTION,
        timestamp={"seconds": _TIME},
        channel_id=channel,
        tx_id=tx_id,
        extension=spell(proposal_pb2.ChaincodeHeaderExtension(chaincode_id=named)),
    )
    header = common_pb2.Header(
        channel_header=spell(about), signature_header=spell(common_pb2.SignatureHeader(**signer))
    )
    action_header = spell(common_pb2.SignatureHeader(**signer), "ActionHeader")
    proposal = spell(proposal_pb2.ChaincodeProposalPayload(input=_CALL))

    result = proposal_pb2.ChaincodeAction(
        results=rwset_of(draft, past, spell), response={"status": 200}, chaincode_id=named
    )
    if "ChaincodeEvent" in spell.edits or draft.seed % 8 == 0:
        event = chaincode_event_pb2.ChaincodeEvent(chaincode_id=draft.contract, tx_id=tx_id, event_name="done")
        result.events = spell(event)
    proposal_hash = sha256(header.channel_header + action_header + proposal).digest()
    response = spell(
        proposal_response_pb2.ProposalResponsePayload(proposal_hash=proposal_hash, extension=spell(result))
    )

    body = transaction_pb2.ChaincodeActionPayload(chaincode_proposal_payload=proposal)
    body.action.proposal_response_payload = response
    for endorser in draft.endorsers:
        signature = endorser.sign(response + endorser.serialized)
        body.action.endorsements.add(endorser=endorser.serialized, signature=signature)
    transaction = transaction_pb2.Transaction()
    transaction.actions.add(header=action_header, payload=spell(body))
    payload = spell(common_pb2.Payload(header=header, data=spell(transaction)))
    envelope = spell(common_pb2.Envelope(payload=payload, signature=creator.sign(payload)))
    return envelope, draft.unedited_traits().union(spell.applied)


def rwset_of(draft: Draft, past: Past, spell: Speller) -> bytes:
    """Steps keep their order, and one key may be in several."""
    public: dict[str, Any] = defaultdict(kv_rwset_pb2.KVRWSet)
    private: dict[str, dict[str, Any]] = defaultdict(lambda: defaultdict(kv_rwset_pb2.HashedRWSet))
    for step in draft.steps:
        if isinstance(step, Scan):
            public[step.namespace].range_queries_info.add(**range_of(step, past))
            continue
        key = step.spelt if isinstance(step, Get) and step.spelt else step.key
        part = public[key.namespace]
        part = private[key.namespace][key.collection] if key.collection else part
        name = {"key_hash" if key.collection else "key": key.name}
        match step:
            case Get():
                reads = part.hashed_reads if key.collection else part.reads
                reads.add(**name, version=version_fields(past.version(step)))
            case Put(_, value, is_delete, is_purge) if key.collection:
                part.hashed_writes.add(**name, value_hash=value, is_delete=is_delete, is_purge=is_purge)
            case Put(_, value, is_delete):
                part.writes.add(**name, value=value, is_delete=is_delete)
            case SetMetadata(_, entries):
                part.metadata_writes.add(**name, entries=[{"name": one, "value": value} for one, value in entries])

    rwset = rwset_pb2.TxReadWriteSet()
    for namespace in sorted(public) if draft.sorts_namespaces else public:
        part = rwset.ns_rwset.add(namespace=namespace, rwset=spell(public[namespace]))
        for collection, hashed in private[namespace].items():
            part.collection_hashed_rwset.add(collection_name=collection, hashed_rwset=(data := spell(hashed)))
            if hashed.hashed_writes or hashed.metadata_writes:
                part.collection_hashed_rwset[-1].pvt_rwset_hash = sha256(data).digest()
    return spell(rwset)


def version_fields(version: Position | None) -> dict[str, int] | None:
    return version and {"block_num": version.block, "tx_num": version.slot}


def range_of(scan: Scan, past: Past) -> dict[str, Any]:
    found = past.scan(RangeRead(scan.namespace, scan.start, scan.end, True, ()).keys, scan.lag)
    results, exhausted = found[: scan.limit], scan.limit is None or len(found) < scan.limit
    end = scan.end if exhausted else results[-1].key.name
    place = len(scan.start + scan.end) * 7919 % len(results) if results else 0
    match scan.skew:
        case "fewer":
            del results[place : place + 1]
        case "more":
            results.append(
                Read(Key(scan.namespace, "", (results[-1].key.name if results else b"") + b"0"), Position(1, 0))
            )
        case "version" if results and (version := results[place].version):
            results[place] = Read(results[place].key, Position(version.block, version.slot + 1))
        case "reversed":
            results.reverse()
    fields = {"start_key": scan.start, "end_key": end, "itr_exhausted": exhausted != (scan.skew == "exhausted")}
    if not (summary := summarize(results, scan.degree)):
        reads = [{"key": read.key.name, "version": version_fields(read.version)} for read in results]
        return fields | {"raw_reads": {"kv_reads": reads}}
    hashes = [*summary.hashes[:-1], bytes(32)] if scan.skew == "hash" else summary.hashes
    level = summary.level + (scan.skew == "level")
    return fields | {
        "reads_merkle_hashes": {"max_degree": scan.degree, "max_level": level, "max_level_hashes": hashes}
    }
