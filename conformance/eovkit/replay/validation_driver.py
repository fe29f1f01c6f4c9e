"""Performs the actions of Validation.tla on the serial validator."""

from collections.abc import Mapping

from eovkit.checking.values import State, Value
from eovkit.drivers.variant import Variant
from eovkit.ledger.errors import StepError
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.ledger.transaction import Block, Read
from eovkit.ledger.verdict import BlockOutcome
from eovkit.replay import symbols
from eovkit.storage.state import MemoryStore
from eovkit.validation.pipeline import Pipeline
from eovkit.validation.serial import SerialValidator
from eovkit.validation.submission import Simulation


class ValidationDriver:
    def __init__(self, first: State, constants: Mapping[str, Value], variant: Variant) -> None:
        self.variant = variant
        self.parts: set[str] = set()
        """The variant's classes that have run."""
        self.genesis = first["genesis"]
        self.store = symbols.to_store(self.genesis)
        self.peer = self.make_peer(constants)
        self.chain: tuple[Value, ...] = ()
        self.batch: tuple[Value, ...] = ()
        self.blocks: list[Block] = []
        self.codes: tuple[tuple[str, ...], ...] = ()
        for self.batch in first["chain"]:
            self.cut()

    def make_peer(self, constants: Mapping[str, Value]) -> SerialValidator | Pipeline:
        return self.variant.serial(self.store, SymbolicCodec())

    def perform(self, action: Value) -> None:
        match action["name"]:
            case "Endorse":
                (request,) = action["request"]
                self.endorse(request, action["height"])
            case "Cut":
                self.cut()
            case "Commit":
                self.codes += (names_of(self.peer.commit()),)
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
                simulation.get(symbols.to_key(*read["seen"]))
            else:
                simulation.scan(*symbols.bounds_of(read["seen"]))
        reads = []
        for asked, made in zip(request["reads"], simulation.reads, strict=True):
            results = (made,) if isinstance(made, Read) else made.results
            assert isinstance(results, tuple)
            found = {symbols.from_key(result.key): result.version for result in results if result.version}
            seen = dict.fromkeys(asked["seen"], symbols.NO_VERSION) | found
            reads.append({"kind": "get" if isinstance(made, Read) else "range", "seen": seen})
        self.batch += ({**request, "reads": tuple(reads)},)

    def cut(self) -> None:
        block = Block(len(self.blocks) + 1, tuple(map(symbols.to_transaction, self.batch)))
        self.peer.deliver(block)
        self.blocks.append(block)
        self.chain, self.batch = (*self.chain, self.batch), ()

    def run_serially(
        self, validator: type[SerialValidator], height: int
    ) -> tuple[MemoryStore, list[BlockOutcome]]:
        store = symbols.to_store(self.genesis)
        peer, outcomes = validator(store, SymbolicCodec()), []
        if height and validator is self.variant.serial:
            self.parts.add("serial")
        for block in self.blocks[:height]:
            peer.deliver(block)
            outcomes.append(peer.commit())
        return store, outcomes

    def project(self) -> State:
        """The reference's state, in the spec's terms."""
        return {
            "genesis": self.genesis,
            "chain": self.chain,
            "batch": self.batch,
            "codes": self.codes,
            "state": symbols.from_entries(dict(self.store.entries())),
            "ids": set(map(int, self.store.ids)),
        }

    def derive(self, state: State) -> State:
        """What the spec leaves implicit in a state, and the reference keeps explicitly."""
        return {}

    def honest_validator(self) -> type[SerialValidator]:
        return SerialValidator

    def symptom(self, violated: str) -> str:
        """How the peer has gone wrong, in the reference's own terms. Empty if it has not."""
        store, outcomes = self.run_serially(self.honest_validator(), len(self.codes))
        forks = [
            f"transaction {outcome.block.number}:{slot} is {ours}, but {serial} on a serial peer"
            for outcome, codes in zip(outcomes, self.codes, strict=True)
            for slot, (ours, serial) in enumerate(zip(codes, names_of(outcome), strict=True))
            if ours != serial
        ]
        ours, serial = (symbols.from_entries(dict(one.entries())) for one in (self.store, store))
        return "; ".join(forks or state_forks(ours, serial, len(self.codes)))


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


def names_of(outcome: BlockOutcome) -> tuple[str, ...]:
    return tuple(code.name for code in outcome.codes)
