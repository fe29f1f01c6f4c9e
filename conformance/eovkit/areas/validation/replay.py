"""Performs the actions of Validation.tla on the serial validator.

Below the driver stand the converters between the models' values and the reference's, which the other areas of
peers use too. Replay swaps Fabric's bytes for symbols, and nothing else.
"""

from collections.abc import Mapping
from functools import cache

from msgspec.structs import replace

from eovkit.checking.values import State, Value
from eovkit.drivers.variant import Replayed, Variant
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Entry, Key, Position
from eovkit.ledger.symbolic import BAD, CONFIG, GOOD, SymbolicCodec, parse_definition
from eovkit.ledger.transaction import Block, Defect, Layer, RangeRead, Read, Signature, Transaction
from eovkit.ledger.verdict import BlockOutcome
from eovkit.ordering.blocks import Envelope, arranged
from eovkit.storage.state import MemoryStore
from eovkit.suite.history import Breach, Chain
from eovkit.validation.pipeline import Pipeline
from eovkit.validation.serial import SerialValidator
from eovkit.validation.submission import Simulation

NO_VERSION = (-1, -1)
PRIVATE = "$$"


class ValidationDriver:
    def __init__(self, first: State, constants: Mapping[str, Value], variant: Variant) -> None:
        self.variant = variant
        self.parts: set[str] = set()
        self.genesis = first["genesis"]
        self.store = to_store(self.genesis)
        self.peer = self.make_peer(constants)
        self.chain: tuple[Value, ...] = ()
        self.batch: tuple[Value, ...] = ()
        self.blocks: list[Block] = []
        self.codes: tuple[tuple[str, ...], ...] = ()
        self.cutter = variant.cutter()
        for block in first["chain"]:
            self.deliver(block)

    def make_peer(self, constants: Mapping[str, Value]) -> SerialValidator | Pipeline:
        return self.variant.serial(self.store, SymbolicCodec())

    def perform(self, action: Value) -> None:
        match action["name"]:
            case "Endorse":
                (request,) = action["request"]
                self.endorse(request, action["height"])
            case "Cut":
                if not self.batch:
                    raise StepError("no transaction waits for a block")
                self.cut()
            case "Commit":
                self.codes += (code_names(self.peer.commit()),)
                self.parts.add("serial" if isinstance(self.peer, SerialValidator) else "pipeline")
            case unknown:
                raise StepError(f"the reference has no action {unknown}")

    def endorse(self, request: Value, height: int) -> None:
        """Run the request's reads on another peer, which has committed that many blocks."""
        if not 0 <= height <= len(self.blocks):
            raise StepError(f"no endorser can be at height {height}")
        endorser, _ = self.run_serially(self.variant.serial, height)
        simulation = Simulation(endorser)
        for read in request["reads"]:
            if read["kind"] == "get":
                simulation.get(to_key(*read["seen"]))
            else:
                simulation.scan(*bounds_of(read["seen"]))
        reads = []
        for asked, made in zip(request["reads"], simulation.reads, strict=True):
            results = (made,) if isinstance(made, Read) else made.results
            assert isinstance(results, tuple)
            found = {from_key(result.key): result.version for result in results if result.version}
            seen = dict.fromkeys(asked["seen"], NO_VERSION) | found
            reads.append({"kind": "get" if isinstance(made, Read) else "range", "seen": seen})
        self.batch += ({**request, "reads": tuple(reads)},)

    def cut(self) -> None:
        waiting = {Envelope(b"%d" % place, 0): tx for place, tx in enumerate(self.batch)}
        envelopes = tuple(waiting)
        if not to_transaction(self.batch[0]).is_config:
            envelopes = arranged(self.cutter, envelopes, lambda envelope: to_transaction(waiting[envelope]))
            self.parts.add("cutter.arrange")
        self.batch = ()
        if envelopes:
            self.deliver(tuple(waiting[envelope] for envelope in envelopes))

    def deliver(self, txs: tuple[Value, ...]) -> None:
        block = Block(len(self.blocks) + 1, tuple(map(to_transaction, txs)))
        self.peer.deliver(block)
        self.blocks.append(block)
        self.chain += (txs,)

    def objects(self, state: State) -> Replayed:
        return Replayed(state, {"peer": self.peer}, self.cutter)

    def run_serially(
        self, validator: type[SerialValidator], height: int
    ) -> tuple[MemoryStore, list[BlockOutcome]]:
        store = to_store(self.genesis)
        peer, outcomes = validator(store, SymbolicCodec()), []
        if height and validator is self.variant.serial:
            self.parts.add("serial")
        for block in self.blocks[:height]:
            peer.deliver(block)
            outcomes.append(peer.commit())
        return store, outcomes

    def project(self) -> State:
        return {
            "genesis": self.genesis,
            "chain": self.chain,
            "batch": self.batch,
            "codes": self.codes,
            "state": from_entries(dict(self.store.entries())),
            "ids": set(map(int, self.store.ids)),
        }

    def derive(self, state: State) -> State:
        return {}

    def honest_validator(self) -> type[SerialValidator]:
        return SerialValidator

    def breaches(self) -> list[Breach]:
        return list(Chain(self.genesis, self.chain, self.codes).breaches(self.state_shown()))

    def state_shown(self) -> Value:
        """A store hides expired data as it is read, so the variant has a say in what it shows."""
        with self.variant.in_force():
            return from_entries(dict(self.store.entries()))

    def describe_failure(self, violated: str) -> str:
        if violated in ("Authorised", "ValidOnce", "Justified"):
            return "; ".join(breach.what for breach in self.breaches() if breach.claim == violated)
        store, outcomes = self.run_serially(self.honest_validator(), len(self.codes))
        forks = [
            f"transaction {outcome.block.number}:{slot} is {ours}, but {serial} on a serial peer"
            for outcome, codes in zip(outcomes, self.codes, strict=True)
            for slot, (ours, serial) in enumerate(zip(codes, code_names(outcome), strict=True))
            if ours != serial
        ]
        serial_state = from_entries(dict(store.entries()))
        return "; ".join(forks or state_forks(self.state_shown(), serial_state, len(self.codes)))


def state_forks(ours: Value, serial: Value, height: int) -> list[str]:
    """Each key in which two states differ. They are in the spec's terms."""

    def describe(entry: Value) -> str:
        if not entry:
            return "absent"
        policy = f" with the policy {entry['policy']}" if entry["policy"] else ""
        return f'"{entry["value"]}" at {entry["version"][0]}:{entry["version"][1]}{policy}'

    return [
        f"the key {key[0]}/{key[1]} is {describe(ours.get(key))}, "
        f"but {describe(serial.get(key))} on a serial peer after block {height}"
        for key in sorted({*ours, *serial})
        if ours.get(key) != serial.get(key)
    ]


def code_names(outcome: BlockOutcome) -> tuple[str, ...]:
    return tuple(code.name for code in outcome.codes)


def to_key(key: Value) -> Key:
    """A private key's name begins with its collection's."""
    collection, _, name = key[1].rpartition(PRIVATE)
    return CONFIG_KEY if key == CONFIG else Key(key[0], collection, name.encode())


def to_version(version: Value) -> Position | None:
    return None if version == NO_VERSION else Position(*version)


def to_store(genesis: Value) -> MemoryStore:
    """A store that holds block 0."""
    store = MemoryStore()
    entries = {
        to_key(key): Entry(to_version(entry["version"]), entry["value"].encode(), entry["policy"].encode())
        for key, entry in genesis.items()
    }
    for key, entry in entries.items():
        if key.collection:
            collections = parse_definition(genesis[LIFECYCLE, key.namespace]["value"].encode()).collections
            lives = collections[key.collection].blocks_to_live
            entries[key] = replace(entry, last_block=lives + 1 if lives else None)
    store.commit(entries, {})
    return store


def bounds_of(keys: Value) -> tuple[str, bytes, bytes]:
    """A range's namespace, its first key, and the name that comes right after its last: "c" after "b"."""
    first, last = to_key(min(keys)), to_key(max(keys)).name
    return first.namespace, first.name, last[:-1] + bytes([last[-1] + 1])


def to_read(read: Value) -> Read | RangeRead:
    seen = [Read(to_key(key), to_version(version)) for key, version in sorted(read["seen"].items())]
    if read["kind"] == "get":
        (only,) = seen
        return only
    namespace, start, end = bounds_of(read["seen"])
    results = tuple(result for result in seen if result.version)
    # A scan that found its last key could have stopped there. Saying so exercises both kinds of end.
    if seen[-1].version:
        return RangeRead(namespace, start, seen[-1].key.name, False, results)
    return RangeRead(namespace, start, end, True, results)


def to_transaction(tx: Value) -> Transaction:
    forged = tx["flaw"] == Code.BAD_CREATOR_SIGNATURE.name
    return Transaction(
        tx_id=str(tx["id"]),
        contract=tx["contract"],
        creator=Signature(b"client", b"", BAD if forged else GOOD),
        endorsements=tuple(Signature(name.encode(), b"", GOOD) for name in sorted(tx["endorsers"])),
        reads=tuple(map(to_read, tx["reads"])),
        writes={to_key(key): value.encode() for key, value in tx["writes"].items()},
        policies={to_key(key): policy.encode() for key, policy in tx["policies"].items()},
        defect=Defect(Layer.RESPONSE, Code[tx["flaw"]], "it is malformed") if tx["flaw"] and not forged else None,
    )


@cache
def from_key(key: Key) -> Value:
    prefix = key.collection and key.collection + PRIVATE
    return CONFIG if key == CONFIG_KEY else (key.namespace, prefix + key.name.decode())


def from_entries(entries: Mapping[Key, Entry]) -> Value:
    return {
        from_key(key): {"version": e.version or NO_VERSION, "value": e.value.decode(), "policy": e.policy.decode()}
        for key, e in entries.items()
    }
